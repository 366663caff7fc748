"""Where a command's results go."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal

from mboe_core.errors import MboeError, writing_to
from mboe_core.flags import Flag
from mboe_core.folder import user_path
from mboe_core.results.user_files import INCOMPLETE, writing
from mboe_core.runtime.machine import is_main_process

SUFFIXES = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


@dataclass(frozen=True)
class Stream:
    """Polars frames that share their columns, to be written as they come. There must be at least one."""

    frames: Iterable[Any]
    kept: Sequence[str] = ()  # the columns that the documents have carried along
    is_feed: bool = False  # whether it may never end
    afterwards: Callable[[], None] = lambda: None  # what may fail the command once its rows are safe


@dataclass(frozen=True, kw_only=True)
class Output:
    format: Annotated[Literal["table", "jsonl", "csv"] | None, Flag("[default: table on a terminal, else jsonl]")] = (
        None
    )
    output: Annotated[str | None, Flag("Write a .parquet, .csv or .jsonl file.", "FILE", is_written=True)] = None

    def __post_init__(self) -> None:
        self.chosen_format()

    def chosen_format(self, is_feed: bool = False) -> str:
        if not self.output:
            # A table is drawn at the end, which a feed never reaches.
            return self.format or ("table" if sys.stdout.isatty() and not is_feed else "jsonl")
        if (path := user_path(self.output)).is_dir():
            raise MboeError(f"--output {path} is a folder. Name a file, such as {path / 'results.parquet'}.")
        by_name = SUFFIXES.get(path.suffix.lower())
        if by_name is None and self.format is None:
            raise MboeError(f"--output {path} names no format. End it in .parquet, .csv or .jsonl, or add --format.")
        if by_name and self.format and by_name != self.format:
            raise MboeError(f"--format {self.format} and --output {path} disagree. Leave out --format.")
        return by_name or str(self.format)

    def write(self, result: Any) -> None:
        """A frame or a Stream. A file appears when it is complete, but a feed's is written from its first row."""
        from mboe.commands.writers import WRITERS
        from mboe_core.results.rows import with_kept_names

        if not is_main_process():
            return
        stream = result if isinstance(result, Stream) else Stream([result])
        frames = with_kept_names(stream.frames, stream.kept)
        write = WRITERS[self.chosen_format(stream.is_feed)]
        if self.output:
            first = _first_with_rows(frames)
            if first.is_empty():
                # A failure that has found nothing leaves the earlier result.
                stream.afterwards()
            with writing(user_path(self.output), in_place=stream.is_feed) as file:
                write(chain([first], frames), file)
        else:
            with writing_to("standard output", INCOMPLETE):
                write(frames, sys.stdout.buffer)
                sys.stdout.flush()
        stream.afterwards()


def _first_with_rows(frames: Iterator[Any]) -> Any:
    """Wait for a frame that has rows, or for the last one."""
    for frame in frames:
        if len(frame):
            break
    return frame
