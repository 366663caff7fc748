"""Changing texts before they are matched, while the offsets in the results stay those of the user's strings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_dictionaries.lexicon import Lexicon


class Edit(NamedTuple):
    doc: int
    start: int
    stop: int
    replacement: str


# Each gives its edits in order, with no overlap, and reads the texts as those before it have left them.
CLEANERS: list[Callable[[Lexicon, pa.Array], Iterable[Edit]]] = []


@dataclass(frozen=True)
class Edited:
    before: list[str]
    edits: list[Edit]

    def texts(self) -> pa.Array:
        pieces: list[list[str]] = [[] for _ in self.before]
        done = [0] * len(self.before)
        for doc, start, stop, replacement in self.edits:
            pieces[doc] += [self.before[doc][done[doc] : start], replacement]
            done[doc] = stop
        texts = ["".join(pieces[doc]) + text[done[doc] :] for doc, text in enumerate(self.before)]
        return pl.Series(texts, dtype=pl.String).to_arrow()

    def restore(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows the start, stop and text that they have before the edits. A span takes in a replacement whole."""
        growth = pl.col("replacement").str.len_chars().cast(pl.Int64) - (pl.col("stop") - pl.col("start"))
        edits = pl.DataFrame(self.edits, Edit._fields, orient="row")
        edits = edits.with_columns(shift=growth.cum_sum().over("doc"), growth=growth)
        doc, old_start, old_stop, shift, grown = edits.drop("replacement").to_numpy().T
        new_start, new_stop = old_start + shift - grown, old_stop + shift
        row_docs = rows["doc"].cast(pl.Int64).to_numpy()

        def earlier(character: pl.Series, if_replaced: np.ndarray) -> pl.Series:
            """Where a character was. `if_replaced` is the answer for one inside each edit."""
            place = character.fill_null(0).to_numpy()
            last = np.searchsorted(doc << 32 | new_start, row_docs << 32 | place, "right") - 1
            moved = np.where(place < new_stop[last], if_replaced[last], place - shift[last])
            return character - pl.Series(np.where((last >= 0) & (doc[last] == row_docs), place - moved, 0))

        start, stop = earlier(rows["start"], old_start), earlier(rows["stop"] - 1, old_stop - 1) + 1
        spans = zip(row_docs.tolist(), start, stop, strict=True)
        text = [None if first is None else self.before[at][first:last] for at, first, last in spans]
        return rows.with_columns(start=start, stop=stop, text=pl.Series(text, dtype=pl.String))


def cleaned(lexicon: Lexicon, texts: pa.Array) -> tuple[pa.Array, list[Edited]]:
    """The texts to match, and what leads back from them, in the order in which it is to be restored."""
    history: list[Edited] = []
    for cleaner in CLEANERS:
        if edits := list(cleaner(lexicon, texts)):
            history.insert(0, Edited(texts.to_pylist(), edits))
            texts = history[0].texts()
    return texts, history
