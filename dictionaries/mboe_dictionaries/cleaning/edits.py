"""Replacing parts of texts, and the way back from the results to the texts as they were."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.native.frames import as_arrow, texts_of
from mboe_core.native.string_views import string_views


class Edit(NamedTuple):
    doc: int
    start: int
    stop: int
    replacement: str


def edited(texts: Sequence[str], edits: Sequence[Edit]) -> pa.Array:
    """The edits are in order, and do not overlap."""
    pieces: list[list[str]] = [[] for _ in texts]
    done = [0] * len(texts)
    for doc, start, stop, replacement in edits:
        pieces[doc] += [texts[doc][done[doc] : start], replacement]
        done[doc] = stop
    return texts_of(["".join(pieces[doc]) + text[done[doc] :] for doc, text in enumerate(texts)])


def _spans_before(edits: Sequence[Edit], docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """A span takes in a replacement whole."""
    doc, old_start, old_stop, length = np.array([(*edit[:3], len(edit.replacement)) for edit in edits], np.int64).T
    growth = length - (old_stop - old_start)
    shift = growth.cumsum()
    shift -= (shift - growth)[np.searchsorted(doc, doc)]
    new_start, new_stop = old_start + shift - growth, old_stop + shift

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


def restored(rows: pl.DataFrame, texts: pa.Array, rounds: Sequence[Sequence[Edit]]) -> pl.DataFrame:
    """Give rows the start, stop and text that they have in `texts`, which then had these rounds of edits."""
    if "start" not in rows.columns:
        return rows
    docs = rows["doc"].cast(pl.Int64).to_numpy()
    starts, stops = (rows[name].to_numpy().astype(np.int64) for name in ("start", "stop"))
    for edits in reversed(rounds):
        starts, stops = _spans_before(edits, docs, starts, stops)
    new = {"start": as_arrow(starts), "stop": as_arrow(stops), "text": _cut_out(texts, docs, starts, stops)}
    return pl.DataFrame([pl.Series(column.name, new[column.name]) if column.name in new else column for column in rows])
