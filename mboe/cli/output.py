"""Where a command's results go."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.user_files import writing

SUFFIXES = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


def chosen_format(asked: str | None, output: Path | None) -> str:
    if output is None:
        return asked or ("table" if sys.stdout.isatty() else "jsonl")
    if output.is_dir():
        raise MboeError(f"--output {output} is a folder. Name a file, such as {output / 'results.parquet'}.")
    by_name = SUFFIXES.get(output.suffix.lower())
    if by_name is None and asked is None:
        raise MboeError(f"--output {output} names no format. End it in .parquet, .csv or .jsonl, or add --format.")
    if by_name and asked and by_name != asked:
        raise MboeError(f"--format {asked} and --output {output} disagree. Leave out --format.")
    return by_name or str(asked)


def emit(
    frames: Iterable[Any], asked: str | None, output: Path | None, is_feed: bool = False, kept: Sequence[str] = ()
) -> None:
    """Write polars frames that share their columns, as they come. There must be at least one.

    A file appears when it is complete. That of a feed, which may never end, is written in place from its first row.
    `kept` names the columns that the documents have carried along.
    """
    from mboe.cli.writers import WRITERS
    from mboe_core.rows import with_kept_names

    frames = with_kept_names(frames, kept)
    write = WRITERS[chosen_format(asked, output)]
    if output is None:
        write(iter(frames), sys.stdout.buffer)
        sys.stdout.flush()
        return
    if is_feed:
        frames = _from_first_row(frames)
    with writing(output, in_place=is_feed) as file:
        write(iter(frames), file)


def _from_first_row(frames: Iterator[Any]) -> Iterator[Any]:
    """Wait for a frame that has rows, or for the last one."""
    for frame in frames:
        if len(frame):
            break
    return chain([frame], frames)
