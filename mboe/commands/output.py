"""Where a command's results go: the flags `--format` and `--output`, and writing rows as they say."""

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
    kept: Sequence[str] = ()  # the names of the input's columns that `--keep` copies into the rows
    is_feed: bool = False  # whether the input is a live feed, which may never end
    # This is called once the rows are written. It may raise, to fail the command without losing them. If there are no
    # rows for an output file, it is also called before that file is opened.
    afterwards: Callable[[], None] = lambda: None


@dataclass(frozen=True, kw_only=True)
class Output:
    """The flags that say where a command's rows go. A command that shows its result differently has a subclass."""

    format: Annotated[
        Literal["table", "jsonl", "csv"] | None,
        Flag("How to write the rows. [default: table on a terminal, else jsonl]"),
    ] = None
    output: Annotated[str | None, Flag("Write a .parquet, .csv or .jsonl file.", "FILE", is_written=True)] = None

    def __post_init__(self) -> None:
        # Flags that disagree are refused now, before the command does its work.
        self.chosen_format()

    def chosen_format(self, is_feed: bool = False) -> str:
        """Return "table", "jsonl", "csv" or "parquet", from the flags, the file's suffix and the terminal.

        Raise an error if `--output` is a folder, names no format, or disagrees with `--format`.
        """
        if not self.output:
            # A table is drawn at the end, which a feed never reaches.
            return self.format or ("table" if sys.stdout.isatty() and not is_feed else "jsonl")
        path = user_path(self.output)
        if path.is_dir():
            raise MboeError(f"--output {path} is a folder. Name a file, such as {path / 'results.parquet'}.")
        suffix_format = SUFFIXES.get(path.suffix.lower())
        if suffix_format is None and self.format is None:
            raise MboeError(f"--output {path} names no format. End it in .parquet, .csv or .jsonl, or add --format.")
        if suffix_format and self.format and suffix_format != self.format:
            raise MboeError(f"--format {self.format} and --output {path} disagree. Leave out --format.")
        return suffix_format or str(self.format)

    def write(self, result: Any) -> None:
        """Write a polars frame or a `Stream`.

        A file appears only when it is complete, but a live feed's file is written from its first row. Of several
        processes that train together, only the main one writes.
        """
        from mboe.commands.writers import WRITERS
        from mboe_core.results.rows import with_kept_names

        if not is_main_process():
            return
        stream = result if isinstance(result, Stream) else Stream([result])
        # The kept columns travel under temporary names. This restores the user's, and moves those columns to the end.
        frames = with_kept_names(stream.frames, stream.kept)
        write_frames = WRITERS[self.chosen_format(stream.is_feed)]
        if self.output:
            first = _first_with_rows(frames)
            if first.is_empty():
                # There are no rows. If `afterwards` is going to raise, let it do so before the file is replaced.
                stream.afterwards()
            with writing(user_path(self.output), in_place=stream.is_feed) as file:
                write_frames(chain([first], frames), file)
        else:
            # On a full disk, this raises an error which says that the output is incomplete.
            with writing_to("standard output", INCOMPLETE):
                write_frames(frames, sys.stdout.buffer)
                sys.stdout.flush()
        stream.afterwards()


def _first_with_rows(frames: Iterator[Any]) -> Any:
    """Return the first frame that has rows, or the last frame if none has. The later frames stay in `frames`."""
    for frame in frames:
        if len(frame):
            break
    return frame
