"""Keeping to some types."""

from collections.abc import Sequence

import polars as pl

from mboe_annotate.methods import NO_TYPE, TYPES
from mboe_annotate.saved_fits import NotFitted
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_dictionaries.own_names.reading import OwnNames


def chosen_types(
    given: str | Sequence[str], own_names: OwnNames | None = None, is_open: bool = False
) -> tuple[str, ...]:
    """From `per`, `PER,ORG` or a list. The user's own names may have types of their own."""
    parts = (part.strip() for text in ([given] if isinstance(given, str) else given) for part in str(text).split(","))
    chosen = tuple(dict.fromkeys(part.upper() for part in parts if part))
    known = [*TYPES, *sorted(set(own_names.types.values()) - set(TYPES) if own_names else ()), NO_TYPE]
    if not is_open and (unknown := [name for name in chosen if name not in map(str.upper, known)]):
        raise MboeError(f"Unknown type {unknown[0][:60]!r}. Use {', '.join(known[:20])}.")
    return chosen


def of_types(rows: pl.DataFrame, chosen: tuple[str, ...]) -> pl.DataFrame:
    return rows.filter(pl.col("type").fill_null(NO_TYPE).str.to_uppercase().is_in(chosen)) if chosen else rows


def without_types(folder: DataFolder, lang: str) -> NotFitted:
    command = folder.command(f"fit types --lang {lang}")
    return NotFitted(f"The entities of '{lang}' have no types yet in {folder.root}. Run {command}.", command)
