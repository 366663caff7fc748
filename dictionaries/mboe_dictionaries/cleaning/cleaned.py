"""A batch of cleaned texts, and the way from their spans back to the user's strings.

Cleaning edits a batch in *rounds*, one for each step that changes anything (see `mboe_core.native.edits`). Offsets
count code points, and `doc` is a text's position in the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.edits import Round, byte_spans, moved_spans
from mboe_core.native.frames import frame
from mboe_core.native.string_views import string_views
from mboe_dictionaries.matcher.detection import Detected
from mboe_dictionaries.truecasing.restoring import NO_GUESSES


@dataclass(frozen=True)
class Cleaned:
    """A batch of cleaned texts, with what is needed to map their spans back to the originals."""

    texts: pa.Array  # the same object as `originals` if nothing has changed
    originals: pa.Array
    rounds: Sequence[Round]  # truecasing moves no offsets, so it has no round
    is_changed: Array  # [texts]: whether an edit or truecasing changed the text
    guesses: Array  # how sure the truecaser is of each word, as in `Truecased`

    @classmethod
    def as_given(cls, texts: pa.Array) -> "Cleaned":
        """Wrap texts that need no cleaning."""
        return cls(texts, texts, (), np.zeros(len(texts), np.bool_), NO_GUESSES)

    def original_spans(self, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Return the starts and stops that some spans of the cleaned texts have in the originals."""
        return moved_spans(self.rounds, docs, starts, stops, backwards=True)

    def cleaned_spans(self, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Return the starts and stops that some spans of the originals have in the cleaned texts. They may be empty."""
        return moved_spans(self.rounds, docs, starts, stops, backwards=False)

    def restore(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows about the cleaned texts the start, stop and text that they have in the originals.

        A frame that has no column `start`, and so no spans, is returned as it is.
        """
        if self.texts is self.originals or "start" not in rows.columns:
            return rows
        docs = rows["doc"].cast(pl.Int64).to_numpy()
        starts, stops = self.original_spans(docs, rows["start"].to_numpy(), rows["stop"].to_numpy())
        originals = strings.from_arrow(self.originals)
        texts = string_views(originals.data, *byte_spans(originals, docs, starts, stops))
        restored = frame({"start": starts.astype(np.int64), "stop": stops.astype(np.int64), "text": texts})
        return pl.DataFrame([restored.get_column(column.name, default=column) for column in rows])

    def restore_detected(self, found: Detected) -> None:
        """Do the same for the arrays of detection, in place. This is quick if few texts have changed."""
        if self.texts is self.originals:
            return
        originals = strings.from_arrow(self.originals)
        row_counts = np.diff(np.searchsorted(found.doc, np.arange(len(originals.offsets), dtype=found.doc.dtype)))
        # The mentions of a text that has not changed only move with it.
        shifts = np.repeat((originals.offsets - strings.from_arrow(self.texts).offsets)[:-1], row_counts)
        np.add(found.first_byte, shifts, out=found.first_byte)
        np.add(found.last_byte, shifts, out=found.last_byte)
        rows = slice(None) if self.is_changed.all() else np.repeat(self.is_changed, row_counts).nonzero()[0]
        docs = found.doc[rows].astype(np.int64)
        starts, stops = self.original_spans(docs, found.start[rows], found.stop[rows])
        found.start[rows] = starts
        found.stop[rows] = stops
        found.first_byte[rows], found.last_byte[rows] = byte_spans(originals, docs, starts, stops)
