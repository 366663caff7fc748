"""Where a command's results go."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mboe_core.artifacts import replacing
from mboe_core.errors import MboeError, writing_to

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

    A file appears when it is complete. That of a feed, which ends only when it is interrupted, is written in place.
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
    with (
        writing_to(output.parent),
        nullcontext(output) if is_feed else replacing(output) as draft,
        draft.open("wb") as file,
    ):
        write(iter(frames), file)
