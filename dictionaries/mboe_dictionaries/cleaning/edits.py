"""Replacing parts of texts, and the way back from the results to the texts as they were."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.frames import as_arrow, texts_of
from mboe_core.native.string_views import string_views


class Edit(NamedTuple):
    doc: int
    start: int
    stop: int
    replacement: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    pieces = []
    done = 0
    for _, start, stop, replacement in edits:
        pieces += [text[done:start], replacement]
        done = stop
    return "".join([*pieces, text[done:]])


def replaced(texts: pa.Array, new: Mapping[int, str]) -> pa.Array:
    parts = []
    first = 0
    for doc in sorted(new):
        parts += [texts[first:doc], texts_of([new[doc]])]
        first = doc + 1
    return pa.concat_arrays([*parts, texts[first:]])


def edited(texts: pa.Array, edits: Sequence[Edit]) -> pa.Array:
    by_doc = groupby(edits, lambda edit: edit.doc)
    return replaced(texts, {doc: applied(texts[doc].as_py(), of_doc) for doc, of_doc in by_doc})


def _spans_before(edits: Sequence[Edit], docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """A span takes in a replacement whole."""
    doc, old_start, old_stop, length = np.array([(*edit[:3], len(edit.replacement)) for edit in edits], np.int64).T
    growth = length - (old_stop - old_start)
    shift = growth.cumsum()
    shift -= (shift - growth)[np.searchsorted(doc, doc)]
    new_start = old_start + shift - growth
    new_stop = old_stop + shift

    def earlier(place: Array, if_replaced: Array) -> Array:
        """Where a character was. `if_replaced` is the answer for one inside each edit."""
        last = np.searchsorted(doc << 32 | new_start, docs << 32 | place, "right") - 1
        moved = np.where(place < new_stop[last], if_replaced[last], place - shift[last])
        return np.where((last >= 0) & (doc[last] == docs), moved, place)

    return earlier(starts, old_start), earlier(stops - 1, old_stop - 1) + 1


def _cut_out(texts: pa.Array, docs: Array, starts: Array, stops: Array) -> pa.Array:
    data, offsets = strings.from_arrow(texts)
    # A character begins at every byte that is not the second, third or fourth of one.
    first_bytes = np.flatnonzero(np.append(data & 0xC0 != 0x80, True))
    origins = np.searchsorted(first_bytes, offsets)[docs]
    return string_views(data, first_bytes[origins + starts], first_bytes[origins + stops])


@dataclass(frozen=True)
class Cleaned:
    texts: pa.Array
    originals: pa.Array
    rounds: Sequence[Sequence[Edit]]  # the edits that moved offsets
    is_changed: Array  # for each text

    def restore(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows the start, stop and text that they have in the originals."""
        if self.texts is self.originals or "start" not in rows.columns:
            return rows
        docs = rows["doc"].cast(pl.Int64).to_numpy()
        changed = self.is_changed.nonzero()[0]
        at = self.is_changed[docs].nonzero()[0]
        starts, stops = (rows[name].to_numpy().astype(np.int64) for name in ("start", "stop"))
        for edits in reversed(self.rounds):
            starts[at], stops[at] = _spans_before(edits, docs[at], starts[at], stops[at])
        among_changed = (self.is_changed.cumsum() - 1)[docs[at]]
        texts = _cut_out(self.originals.take(as_arrow(changed)), among_changed, starts[at], stops[at])
        new = {"start": pl.Series("start", starts), "stop": pl.Series("stop", stops)}
        new["text"] = rows["text"].clone().scatter(at, pl.Series(texts))
        return pl.DataFrame([new.get(old.name, old) for old in rows])
