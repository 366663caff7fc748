"""Cutting long documents, so that time and memory grow only in step with their length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import Array
from mboe_core.native.frames import texts_of

SECTION_CHARACTERS = 20_000
BATCH_CHARACTERS = 400_000
# A fit scans this much at once, so that the tokens stay in the processor's cache.
SLICE_BYTES = 500_000
_BREAKS = ("\n", ". ", "。", " ")


def _cuts(text: str, limit: int) -> Iterator[tuple[int, int]]:
    start = 0
    while len(text) - start > limit:
        places = (text.rfind(mark, start + limit // 2, start + limit) + 1 for mark in _BREAKS)
        stop = next(filter(None, places), start + limit)
        yield start, stop
        start = stop
    yield start, len(text)


def sections(texts: Iterable[str], limit: int = SECTION_CHARACTERS) -> pl.DataFrame:
    """Rows of `source` (the text's position), `offset` and `text`, cut between lines or sentences if possible."""
    rows = [(source, a, text[a:b]) for source, text in enumerate(texts) for a, b in _cuts(text, limit)]
    return pl.DataFrame(rows, {"source": pl.Int32, "offset": pl.Int32, "text": pl.String}, orient="row")


def batched(parts: pl.DataFrame, characters: int = BATCH_CHARACTERS) -> Sequence[pl.DataFrame]:
    """The sections in order, in batches of about this size. There is at least one."""
    batch = pl.col("text").str.len_chars().cast(pl.Int64).add(1).cum_sum() // characters
    return parts.with_columns(batch=batch).partition_by("batch", include_key=False) or [parts]


class Batch(NamedTuple):
    """Sections, each with its text's position and its own offset in that text."""

    texts: pa.Array
    sources: Array
    offsets: Array

    @classmethod
    def of(cls, rows: list[tuple[str, int, int]]) -> "Batch":
        texts, sources, offsets = zip(*rows, strict=True)
        return cls(texts_of(texts), np.array(sources), np.array(offsets))


def in_batches(texts: Sequence[str]) -> Iterator[Batch]:
    """What `sections` and `batched` give, without their fixed cost. There is at least one section."""
    rows = list[tuple[str, int, int]]()
    size = 0
    for source, text in enumerate(texts or [""]):
        for start, stop in _cuts(text, SECTION_CHARACTERS):
            if size >= BATCH_CHARACTERS:
                yield Batch.of(rows)
                rows = []
                size = 0
            rows.append((text[start:stop], source, start))
            size += stop - start + 1
    yield Batch.of(rows)


def slices(texts: pa.Table) -> Iterator[pa.Table]:
    """Whole rows of a wiki's texts, about SLICE_BYTES at a time."""
    part = pc.binary_length(texts["text"]).to_numpy().cumsum(dtype=np.int64) // SLICE_BYTES
    for start, stop in pairwise([*np.flatnonzero(np.diff(part, prepend=-1)), len(texts)]):
        yield texts[start:stop]


def in_sources(rows: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """Turn the `doc`, `start` and `stop` of rows found in sections into those of the whole texts."""
    offset = parts["offset"].gather(rows["doc"])
    return rows.with_columns(
        doc=parts["source"].gather(rows["doc"]), start=rows["start"] + offset, stop=rows["stop"] + offset
    )
