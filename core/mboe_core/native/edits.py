"""Editing a batch of texts, and moving spans between the texts as they were and as they have become.

An *edit* replaces a span of one text. A kernel lists edits in the order of the texts and of their spans, which must not
overlap. `apply_edits` makes the new texts, and a `Round` that remembers where everything went. An edit's span counts
bytes, while a round's spans count code points, as all results do. `doc` is a text's position in the batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import byte_at, character_count, copy

EDIT = np.dtype([("doc", np.int32), ("start", np.int32), ("stop", np.int32), ("replacement_size", np.int32)])
_STATE = np.dtype([("doc", np.int64), ("edit_count", np.int64), ("replacement_bytes", np.int64)])
# The most edits, and the most bytes of replacements, that a kernel lists for each byte of text.
EDITS_PER_BYTE = 2
REPLACEMENT_BYTES_PER_BYTE = 4
NOTHING = np.empty(0, np.uint8)  # the replacement that deletes a span
START, STOP = range(2)


class Edits(NamedTuple):
    """A list of edits that a kernel can add to."""

    records: Array  # EDIT
    replacements: Array  # the UTF-8 of the edits' replacements, end to end
    state: Array  # one record: the text that is being edited, and how much of the two arrays is filled

    @classmethod
    def with_room(cls, text_bytes: int) -> "Edits":
        """Return an empty list, with room for the edits of texts that have this many bytes."""
        records = np.empty(EDITS_PER_BYTE * text_bytes, EDIT)
        return cls(records, np.empty(REPLACEMENT_BYTES_PER_BYTE * text_bytes, np.uint8), np.zeros(1, _STATE))

    @classmethod
    def of(cls, texts: Strings, edits: Sequence[tuple[int, int, int, str]]) -> "Edits":
        """Return the list of some edits that Python has made, as doc, start, stop (in code points) and replacement."""
        replacements = [replacement.encode() for *_, replacement in edits]
        docs, starts, stops = np.array([edit[:3] for edit in edits], np.int64).reshape(-1, 3).T
        first_bytes, last_bytes = byte_spans(texts, docs, starts, stops)
        records = np.empty(len(edits), EDIT)
        records["doc"] = docs
        records["start"] = first_bytes - texts.offsets[docs]
        records["stop"] = last_bytes - texts.offsets[docs]
        records["replacement_size"] = list(map(len, replacements))
        joined = np.frombuffer(b"".join(replacements), np.uint8).copy()
        return cls(records, joined, np.array([(0, len(edits), len(joined))], _STATE))

    @property
    def listed(self) -> Array:
        """The records of the edits so far."""
        return self.records[: self.state["edit_count"][0]]


# Compiled code may not return a slice, unless numba itself inlines it.
@partial(routine, inline="always")
def begin_text(edits: Edits, texts: Strings, doc: int) -> Array:
    """Return the bytes of one text. Later edits are to that text."""
    edits.state[0].doc = doc
    return texts.data[texts.offsets[doc] : texts.offsets[doc + 1]]


@routine
def replace(edits: Edits, start: int, stop: int, replacement: Array) -> None:
    """Add an edit that puts some bytes in the place of the current text's bytes `start:stop`."""
    state = edits.state[0]
    if state.edit_count == len(edits.records):
        raise IndexError("too many edits")
    edit = edits.records[state.edit_count]
    edit.doc = state.doc
    edit.start = start
    edit.stop = stop
    edit.replacement_size = len(replacement)
    state.edit_count += 1
    state.replacement_bytes = copy(replacement, 0, len(replacement), edits.replacements, state.replacement_bytes)


class Round(NamedTuple):
    """Where one list of edits has changed the texts."""

    first_edit: Array  # [texts + 1]: a text's edits are those from its entry up to the next
    before: Array  # [edits, 2]: the START and STOP of what each edit replaced
    after: Array  # [edits, 2]: the same for its replacement, in the new text

    @property
    def is_edited(self) -> Array:
        """Whether each text has an edit."""
        return np.asarray(self.first_edit[1:] > self.first_edit[:-1])


@kernel
def _apply(texts: Strings, records: Array, replacements: Array, out: Strings, changes: Round) -> None:
    """Write the edited texts to `out`, and fill `changes`."""
    edit = written = replacement_start = 0
    for doc in range(len(texts.offsets) - 1):
        changes.first_edit[doc] = edit
        text = texts.data[texts.offsets[doc] : texts.offsets[doc + 1]]
        copied = 0  # the text has been dealt with up to this byte
        old_position = new_position = 0  # the same place in code points, before the edits and after them
        while edit < len(records) and records[edit].doc == doc:
            record = records[edit]
            kept_count = character_count(text, copied, signed(record.start))
            changes.before[edit, START] = old_position + kept_count
            changes.after[edit, START] = new_position + kept_count
            replacement_stop = replacement_start + record.replacement_size
            old_position += kept_count + character_count(text, signed(record.start), signed(record.stop))
            new_position += kept_count + character_count(replacements, replacement_start, replacement_stop)
            changes.before[edit, STOP] = old_position
            changes.after[edit, STOP] = new_position
            written = copy(text, copied, signed(record.start), out.data, written)
            written = copy(replacements, replacement_start, replacement_stop, out.data, written)
            copied = signed(record.stop)
            replacement_start = replacement_stop
            edit += 1
        written = copy(text, copied, len(text), out.data, written)
        out.offsets[doc + 1] = written
    changes.first_edit[-1] = edit


def apply_edits(texts: Strings, edits: Edits) -> tuple[Strings, Round]:
    """Return the texts with the edits made, and the round that maps between the two."""
    records = edits.listed
    most_bytes = int(texts.offsets[-1] - texts.offsets[0] + edits.state["replacement_bytes"][0])
    out = strings.allocate(len(texts.offsets) - 1, most_bytes)
    changes = Round(np.empty(len(texts.offsets), np.int64), *np.empty((2, len(records), 2), np.int64))
    _apply(texts, records, readonly(edits.replacements), out, changes)
    return Strings(readonly(out.data[: out.offsets[-1]]), readonly(out.offsets)), changes


@inlined
def _last_edit_by(source: Array, first: int, last: int, guess: int, offset: int) -> int:
    """Of the edits from `first` up to `last`, return the last that starts at or before an offset, or `first - 1`.

    Spans mostly come in order, so the answer for the previous one is tried as a `guess` before a binary search.
    """
    if first <= guess < last and source[guess, START] <= offset:
        first = guess + 1
        if first == last or source[first, START] > offset:
            return guess
    while first < last:
        middle = (first + last) // 2
        if source[middle, START] <= offset:
            first = middle + 1
        else:
            last = middle
    return first - 1


@kernel
def _move(first_edit: Array, source: Array, target: Array, docs: Array, starts: Array, stops: Array) -> None:
    """Move spans in place across a round, in either direction. One that ends inside an edit is widened to all of it.

    `source` has the edits' spans in the texts that the spans are in, and `target` those in the other texts.
    """
    edit = 0
    for row, doc in enumerate(docs):
        first = first_edit[doc]
        last = first_edit[doc + 1]
        if first == last:
            continue
        start = starts[row]
        edit = _last_edit_by(source, first, last, edit, start)
        if edit >= first:
            shift = target[edit, STOP] - source[edit, STOP]
            starts[row] = target[edit, START] if start < source[edit, STOP] else start + shift
        # A stop goes where the last character of its span does.
        stop = stops[row]
        edit = _last_edit_by(source, first, last, edit, stop - 1)
        if edit >= first:
            stops[row] = target[edit, STOP] + max(stop - source[edit, STOP], 0)


def moved_spans(
    rounds: Sequence[Round], docs: Array, starts: Array, stops: Array, backwards: bool
) -> tuple[Array, Array]:
    """Return the starts and stops that spans have after the rounds, or with `backwards` had before them."""
    if not rounds:
        return starts, stops
    docs = readonly(np.ascontiguousarray(docs, np.int64))
    starts = starts.astype(np.int64)
    stops = stops.astype(np.int64)
    for first_edit, before, after in reversed(rounds) if backwards else rounds:
        source, target = (after, before) if backwards else (before, after)
        _move(first_edit, source, target, docs, starts, stops)
    return starts, stops


@kernel
def _find_bytes(texts: Strings, docs: Array, spans: Array, places: Array, is_indexed: Array) -> None:
    """Turn `spans` [2, n] from code points of their texts into bytes of `texts.data`, in place.

    `places` is scratch space, which gets the byte of each character of a text when that text is first met.
    """
    for row, doc in enumerate(docs):
        text_start = texts.offsets[doc]
        size = texts.offsets[doc + 1] - text_start
        own_places = places[text_start - texts.offsets[0] + doc :]
        if not is_indexed[doc]:
            is_indexed[doc] = True
            count = 0
            for offset in range(size):
                # To avoid a branch, each byte is written, but only one that begins a character is counted.
                own_places[np.uint64(count)] = offset
                count += byte_at(texts.data, text_start + offset) & 0xC0 != 0x80
            own_places[count : size + 1] = size
        for edge in range(2):
            spans[edge, row] = text_start + own_places[np.uint64(max(min(spans[edge, row], size), 0))]


def byte_spans(texts: Strings, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return where spans, which count code points in their own texts, start and stop in `texts.data`."""
    spans = np.array([starts, stops], np.int64)
    places = np.empty(texts.offsets[-1] - texts.offsets[0] + len(texts.offsets), np.int32)
    docs = readonly(np.ascontiguousarray(docs, np.int64))
    _find_bytes(texts, docs, spans, places, np.zeros(len(texts.offsets), np.bool_))
    return spans[START], spans[STOP]
