"""Cleaning a batch of texts: screening them, running the steps in order, and truecasing the result.

A *step* lists the edits that some texts need, such as the removal of their markup, in one linear pass. A kernel first
*screens* every text for pairs of bytes that hint at a need for the steps. Plain text has no *hints*, and costs next to
nothing.

A `Lexicon` is one language's dictionary, and *own names* are those that the user gives with `--names`.
"""

import string
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.edits import Edits, Round, apply_edits
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings, arrow_strings, readonly
from mboe_core.native.utf8 import byte_at
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher
from mboe_dictionaries.truecasing.restoring import GUESS, Truecased, truecase

# The hints, as bit flags.
MARKUP = 1  # HTML, Markdown or a forum's tags
LAYOUT = 2  # wrapped lines, or the headers, quoting and encoding of mail
ADDRESSES = 4  # URLs, mail addresses, handles, paths or hashtags
INVISIBLES = 8  # soft hyphens, zero-width spaces and the like


def _hint_table() -> Array:
    """Return the hints that each pair of neighbouring bytes gives, as a flattened table of [256, 256]."""
    ascii_letters = string.ascii_letters.encode()
    non_ascii = bytes(range(0x80, 0x100))
    table = np.zeros((256, 256), np.uint8)
    # Any byte of `firsts` gives the hint when any byte of `seconds` follows it.
    for hint, firsts, seconds in (
        (MARKUP, b"<", ascii_letters + b"/!?"),  # a tag or a comment
        (MARKUP, b"&", ascii_letters + b"#"),  # a character reference, such as &amp;
        (MARKUP, b"]", b"("),  # a Markdown link
        (MARKUP, b"[", b"/"),  # a forum's closing tag, such as [/b]
        (LAYOUT, b"\n", string.ascii_lowercase.encode() + non_ascii + b"> "),  # a wrapped or quoted line
        (LAYOUT, b"\0", b">"),  # a quoted first line, since `_screen` reads a zero byte before each text
        (LAYOUT, b"=", b"\r\n"),  # a soft line break of quoted-printable
        (LAYOUT, b"-", b"TIV\r\n"),  # Content-Type, Message-ID, MIME-Version, or a hyphen that ends a line
        (ADDRESSES, b"@#/\\", ascii_letters + non_ascii + b"0123456789_"),
        (ADDRESSES, b"wW", b"wW"),  # www, in any case
        (INVISIBLES, b"\r", b"\r"),  # two carriage returns, which stand for a paragraph break
        # Pairs in the UTF-8 of U+00AD, U+200B, U+200E, U+200F, U+2028 to U+202E, U+2060 to U+2069, and U+FEFF.
        (INVISIBLES, b"\xc2", b"\xad"),
        (INVISIBLES, b"\x80", b"\x8b\x8e\x8f\xa8\xa9\xaa\xab\xac\xad\xae"),
        (INVISIBLES, b"\xe2", b"\x81"),
        (INVISIBLES, b"\xef", b"\xbb"),
    ):
        table[np.ix_(list(firsts), list(seconds))] |= hint
    return table.ravel()


_HINT_TABLE = _hint_table()


@kernel
def _screen(texts: Strings, hint_table: Array, out: Array) -> None:
    """Write to `out[doc]` the union of the hints of every pair of neighbouring bytes in each text."""
    for doc in range(len(out)):
        hints = pair = 0  # `pair` has the previous byte in its high half, and the current byte in its low half
        for offset in range(texts.offsets[doc], texts.offsets[doc + 1]):
            pair = (pair << 8 | byte_at(texts.data, offset)) & 0xFFFF
            hints |= hint_table[np.uint64(pair)]
        out[doc] = hints


def hints_of(texts: Strings) -> Array:
    """Return each text's hints: the flags of what it may need cleaning of."""
    out = np.empty(len(texts.offsets) - 1, np.uint8)
    _screen(texts, _HINT_TABLE, out)
    return out


# A step adds the edits to some texts, which are given by their positions, to a list.
Step = Callable[[Strings, Array, Edits], None]
# A step in Python gives the start, stop and replacement of each of its edits to one text, in order.
PythonStep = Callable[[str], Iterable[tuple[int, int, str]]]


class _Batch:
    """Texts that are being cleaned, with the rounds of edits that they have had."""

    def __init__(self, texts: Strings) -> None:
        self.texts = texts
        self.rounds: list[Round] = []
        self.hints = hints_of(texts)
        self.is_changed = np.zeros(len(self.hints), np.bool_)

    def docs_with(self, hints: int) -> Array:
        """Return the texts that have one of the hints. Edited ones count, since an edit may uncover a hint."""
        return readonly(((self.hints & hints > 0) | self.is_changed).nonzero()[0])

    def _apply(self, edits: Edits) -> None:
        if len(edits.listed):
            self.texts, changes = apply_edits(self.texts, edits)
            self.rounds.append(changes)
            self.is_changed |= changes.is_edited

    def run(self, step: Step, hints: int) -> None:
        """Run a step on the texts that may need it."""
        docs = self.docs_with(hints)
        if len(docs):
            edits = Edits.with_room(int((self.texts.offsets[docs + 1] - self.texts.offsets[docs]).sum()))
            step(self.texts, docs, edits)
            self._apply(edits)

    def run_in_python(self, step: PythonStep, docs: Array) -> None:
        if len(docs):
            texts = strings.to_arrow(self.texts)
            edits = [(doc, *edit) for doc in docs.tolist() for edit in step(texts[doc].as_py())]
            self._apply(Edits.of(self.texts, edits))


def _run_steps(texts: pa.Array, lexicon: Lexicon | None, own_names: NameMatcher | None) -> _Batch:
    """Clean the texts. Without a `lexicon`, the steps know no names and no word's case."""
    batch = _Batch(strings.from_arrow(texts))
    if not batch.hints.any():
        return batch
    # Plain text never gets here, so it does not wait for these modules' tables to be made.
    from mboe_core.readers.markup import list_markup
    from mboe_dictionaries.cleaning.hashtags import list_addresses
    from mboe_dictionaries.cleaning.layout import list_invisibles, list_quoting, list_wrapping
    from mboe_dictionaries.cleaning.mail import decoded_quoted_printable, may_be_mail, without_headers
    from mboe_dictionaries.cleaning.vocabulary import NO_INDEX, Vocabulary

    vocabulary = Vocabulary.of(lexicon.matcher.keys if lexicon else NO_INDEX)
    mail = may_be_mail(batch.texts, batch.docs_with(LAYOUT | ADDRESSES))
    batch.run_in_python(decoded_quoted_printable, mail)
    batch.run_in_python(without_headers, mail)
    batch.run(list_markup, MARKUP)
    batch.run(partial(list_markup, is_escaped=True), hints=0)  # only on the texts that have been edited
    batch.run(list_invisibles, INVISIBLES)
    batch.run(list_quoting, LAYOUT)
    batch.run(partial(list_wrapping, vocabulary), LAYOUT)
    batch.run(partial(list_addresses, vocabulary, lexicon.casing if lexicon else None, own_names), ADDRESSES)
    return batch


def _first_bytes(data: Array) -> Array:
    """Return the byte at which each character of some UTF-8 starts, and then the end of the data."""
    begins_character = data & 0xC0 != 0x80  # every byte but 10xxxxxx
    return np.flatnonzero(np.append(begins_character, True))


def _with_own_capitals(own_names: NameMatcher, before: pa.Array, after: pa.Array, guesses: Array) -> Truecased:
    """Undo truecasing wherever one of the user's names had a capital, since the wiki does not know how it is written.

    `before` and `after` are the texts before and after truecasing, which have the same offsets in characters.
    """
    edits = []
    previous_end = (0, 0)  # the text and the offset at which the latest edit ends
    for doc, start, stop, text in own_names.find(before).with_capitals():
        # Names may overlap, but edits may not.
        if (doc, start) >= previous_end:
            edits.append((doc, start, stop, text))
            previous_end = (doc, stop)
    if not edits:
        return Truecased(after, guesses)
    truecased = strings.from_arrow(after)
    texts, _ = apply_edits(truecased, Edits.of(truecased, edits))
    # A letter's two cases may differ in bytes, so each guess is moved to where its character now starts.
    old_starts, new_starts = (_first_bytes(column.data) for column in (truecased, texts))
    moved = np.zeros(new_starts[-1], GUESS)
    moved[new_starts[:-1]] = guesses[old_starts[:-1]]
    return Truecased(strings.to_arrow(texts), moved)


def cleaned(lexicon: Lexicon, own_names: NameMatcher | None, originals: pa.Array) -> Cleaned:
    """Clean and truecase texts for matching, and keep the edits, by which a span is traced back to `originals`."""
    batch = _run_steps(originals, lexicon, own_names)
    texts = strings.to_arrow(batch.texts) if batch.rounds else originals
    # `truecase` marks the texts that it changes in `is_changed`.
    truecased = truecase(lexicon.casing, batch.texts, batch.is_changed)
    if own_names and truecased.texts is not None:
        truecased = _with_own_capitals(own_names, texts, truecased.texts, truecased.guesses)
    return Cleaned(truecased.texts or texts, originals, batch.rounds, batch.is_changed, truecased.guesses)


def plain_texts(texts: Sequence[str]) -> list[str]:
    """Return the cleaned texts, as a text encoder should read them.

    No dictionary is asked and the case is kept, so the result does not depend on which languages are built.
    """
    batch = _run_steps(arrow_strings(texts), lexicon=None, own_names=None)
    if not batch.rounds:
        return list(texts)

    from mboe_core.readers.markup import without_breaks

    # The steps leave marks that keep a name from matching across removed text. An encoder must not see those.
    edited = strings.to_arrow(batch.texts)
    return [without_breaks(edited[doc].as_py()) if batch.is_changed[doc] else text for doc, text in enumerate(texts)]
