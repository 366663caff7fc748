"""Applying edits to texts, and mapping spans in the edited texts back to the originals.

Cleaning edits a batch of texts in *rounds*, one for each step. A round's edits are sorted by text and offset, and do
not overlap. Their offsets refer to the texts as the previous round left them. Offsets count code points, and `doc` is a
text's position in the batch.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.frames import arrow_strings, as_arrow
from mboe_core.native.spans import Spans
from mboe_core.native.string_views import string_views
from mboe_dictionaries.truecasing.restoring import NO_GUESSES


class Edit(NamedTuple):
    """An instruction to replace `texts[doc][start:stop]` with `replacement`."""

    doc: int
    start: int
    stop: int
    replacement: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    """Return one text with its edits applied. They must be in order, and must not overlap."""
    pieces = []
    copied = 0  # the text has been dealt with up to this offset
    for _, start, stop, replacement in edits:
        pieces += [text[copied:start], replacement]
        copied = stop
    return "".join([*pieces, text[copied:]])


def replaced(texts: pa.Array, new: Mapping[int, str]) -> pa.Array:
    """Return the texts, with the one at each position `doc` in `new` replaced by `new[doc]`."""
    parts = []
    first = 0  # the first text that is not yet in `parts`
    for doc in sorted(new):
        parts += [texts[first:doc], arrow_strings([new[doc]])]
        first = doc + 1
    return pa.concat_arrays([*parts, texts[first:]])


def edited(texts: pa.Array, edits: Sequence[Edit]) -> pa.Array:
    """Return the texts with one round of edits applied."""
    by_doc = groupby(edits, lambda edit: edit.doc)
    return replaced(texts, {doc: applied(texts[doc].as_py(), of_doc) for doc, of_doc in by_doc})


def _extents(edits: Sequence[Edit]) -> tuple[Array, Spans, Spans]:
    """Return each edit's text, its start and stop before the round, and the start and stop of its replacement."""
    columns = np.array([(edit.doc, edit.start, edit.stop, len(edit.replacement)) for edit in edits], np.int64).T
    edit_docs, old_start, old_stop, new_length = columns
    growth = new_length - (old_stop - old_start)
    # `shift` is how far the text after an edit has moved: the running sum of growth, which restarts in each text.
    total_growth = growth.cumsum()
    first_edit_of_doc = np.searchsorted(edit_docs, edit_docs)
    shift = total_growth - (total_growth - growth)[first_edit_of_doc]
    return edit_docs, (old_start, old_stop), (old_start + shift - growth, old_stop + shift)


def _moved(
    edit_docs: Array, source: Spans, target: Spans, docs: Array, starts: Array, stops: Array
) -> tuple[Array, Array]:
    """Move spans across one round of edits, which must not be empty, in either direction.

    `source` has the edits' starts and stops in the texts that the spans are in, and `target` those in the other texts.
    A span that begins or ends inside an edit is widened to all of it.
    """
    source_start, source_stop = source
    target_start, target_stop = target

    def moved_offsets(offsets: Array, if_edited: Array) -> Array:
        """Return where each character goes. For one inside an edit, return that edit's `if_edited`."""
        # Find the last edit that starts at or before each character, with the text and the offset as one sort key.
        last_edit = np.searchsorted(edit_docs << 32 | source_start, docs << 32 | offsets, "right") - 1
        is_inside_edit = offsets < source_stop[last_edit]
        moved = np.where(is_inside_edit, if_edited[last_edit], offsets + (target_stop - source_stop)[last_edit])
        # The edit that was found may be in an earlier text, or be -1 for none. The character has then not moved.
        has_earlier_edit = (last_edit >= 0) & (edit_docs[last_edit] == docs)
        return np.where(has_earlier_edit, moved, offsets)

    # A stop is mapped through the last character of its span.
    return moved_offsets(starts, target_start), moved_offsets(stops - 1, target_stop - 1) + 1


def first_bytes(data: Array) -> Array:
    """Return the byte at which each character of some UTF-8 starts, and then the end of the data."""
    begins_character = data & 0xC0 != 0x80  # every byte but 10xxxxxx
    return np.flatnonzero(np.append(begins_character, True))


def _substrings(texts: pa.Array, docs: Array, starts: Array, stops: Array) -> pa.Array:
    """Return `texts[doc][start:stop]` for each span."""
    data, offsets = strings.from_arrow(texts)  # the UTF-8 of all the texts, and the byte at which each text starts
    character_starts = first_bytes(data)
    characters_before_text = np.searchsorted(character_starts, offsets)[docs]
    byte_starts = character_starts[characters_before_text + starts]
    byte_stops = character_starts[characters_before_text + stops]
    return string_views(data, byte_starts, byte_stops)  # copies each range of bytes into an Arrow array of strings


@dataclass(frozen=True)
class Cleaned:
    """A batch of cleaned texts, with what is needed to map their spans back to the originals."""

    texts: pa.Array  # the same object as `originals` if nothing has changed
    originals: pa.Array
    rounds: Sequence[Sequence[Edit]]  # truecasing moves no offsets, so it has no round
    is_changed: Array  # [texts]: whether an edit or truecasing changed the text
    guesses: Array  # how sure the truecaser is of each word, as in `Truecased`

    @classmethod
    def as_given(cls, texts: pa.Array) -> "Cleaned":
        """Wrap texts that need no cleaning."""
        return cls(texts, texts, (), np.zeros(len(texts), np.bool_), NO_GUESSES)

    def original_spans(self, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Return the starts and stops that some spans of the cleaned texts have in the originals."""
        for edits in reversed(self.rounds):
            edit_docs, before, after = _extents(edits)
            starts, stops = _moved(edit_docs, after, before, docs.astype(np.int64), starts, stops)
        return starts, stops

    def cleaned_spans(self, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Return the starts and stops that some spans of the originals have in the cleaned texts. They may be empty."""
        for edits in self.rounds:
            starts, stops = _moved(*_extents(edits), docs.astype(np.int64), starts, stops)
        return starts, stops

    def restore(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows about the cleaned texts the start, stop and text that they have in the originals.

        A frame that has no column `start`, and so no spans, is returned as it is.
        """
        if self.texts is self.originals or "start" not in rows.columns:
            return rows
        docs = rows["doc"].cast(pl.Int64).to_numpy()
        affected = self.is_changed[docs].nonzero()[0]  # the rows of changed texts
        starts = rows["start"].to_numpy().astype(np.int64)
        stops = rows["stop"].to_numpy().astype(np.int64)
        starts[affected], stops[affected] = self.original_spans(docs[affected], starts[affected], stops[affected])

        # Cut those rows' texts out again, reading only the originals that were changed.
        changed_originals = self.originals.take(as_arrow(self.is_changed.nonzero()[0]))
        # The position of each affected row's text in `changed_originals`.
        rank_among_changed = (self.is_changed.cumsum() - 1)[docs[affected]]
        texts = _substrings(changed_originals, rank_among_changed, starts[affected], stops[affected])
        restored = {
            "start": pl.Series("start", starts),
            "stop": pl.Series("stop", stops),
            "text": rows["text"].clone().scatter(affected, pl.Series(texts)),
        }
        return pl.DataFrame([restored.get(column.name, column) for column in rows])
