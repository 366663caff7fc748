"""Cutting long documents into sections, so that time and memory grow only in step with their length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import Array
from mboe_core.native.strings import arrow_strings

SECTION_CHARACTERS = 20_000
BATCH_CHARACTERS = 400_000
# Fitting scans this much of a wiki's text at once. More spreads polars' cost per call, and less saves memory.
SLICE_BYTES = 4_000_000
# The places to cut a text, best first.
_BREAKS = ("\n", ". ", "。", " ")


class Section(NamedTuple):
    """A piece of a text."""

    text: str
    source: int  # the position of the whole text among those that were cut
    offset: int  # where the section starts in the whole text


def _section_end(text: str, start: int, limit: int) -> int:
    """Return where to end a section: after the best break in the second half of its `limit` characters."""
    for mark in _BREAKS:
        place = text.rfind(mark, start + limit // 2, start + limit)
        if place >= 0:
            return place + 1
    return start + limit


def sections(texts: Iterable[str], limit: int = SECTION_CHARACTERS) -> Iterator[Section]:
    """Cut texts into sections of at most `limit` characters, between lines or sentences if possible.

    Every text gives at least one section, even an empty text.
    """
    for source, text in enumerate(texts):
        start = 0
        while len(text) - start > limit:
            stop = _section_end(text, start, limit)
            yield Section(text[start:stop], source, start)
            start = stop
        yield Section(text[start:], source, start)


class Batch(NamedTuple):
    """Some sections, with a column for each field of `Section`."""

    texts: pa.Array
    sources: Array
    offsets: Array

    @classmethod
    def of(cls, rows: list[Section]) -> "Batch":
        """Turn a non-empty list of sections into columns."""
        texts, sources, offsets = zip(*rows, strict=True)
        return cls(arrow_strings(texts), np.array(sources), np.array(offsets))


def in_batches(texts: Sequence[str]) -> Iterator[Batch]:
    """Yield the sections of the texts in order, about BATCH_CHARACTERS at a time.

    If there are no texts, this yields one batch with one empty section.
    """
    rows: list[Section] = []
    size = 0
    for section in sections(texts or [""]):
        if size >= BATCH_CHARACTERS:
            yield Batch.of(rows)
            rows = []
            size = 0
        rows.append(section)
        size += len(section.text) + 1
    yield Batch.of(rows)


def slices(texts: pa.Table) -> Iterator[pa.Table]:
    """Yield a table of articles in slices of whole rows, each with about SLICE_BYTES in its column `text`."""
    slice_numbers = pc.binary_length(texts["text"]).to_numpy().cumsum(dtype=np.int64) // SLICE_BYTES
    starts = np.flatnonzero(np.diff(slice_numbers, prepend=-1))  # the rows at which the number changes
    for start, stop in pairwise([*starts, len(texts)]):
        yield texts[start:stop]
