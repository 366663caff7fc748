"""Cleaning a batch of texts: screening them, running the steps in order, and truecasing the result.

A *step* lists the edits that one text needs, such as the removal of its markup, in one linear pass. Steps run in
Python, so a kernel first *screens* every text for pairs of bytes that hint at a need for them. Plain text has no
*hints*, and costs next to nothing.

A `Lexicon` is one language's dictionary, and *own names* are those that the user gives with `--names`.
"""

import string
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.frames import arrow_strings
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import byte_at
from mboe_dictionaries.cleaning.edits import Cleaned, Edit, applied, edited, first_bytes, replaced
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


# A step gives the start, stop and replacement of each of its edits to one text, in order.
Step = Callable[[str], Iterable[tuple[int, int, str]]]


class Vocabulary(NamedTuple):
    """What the steps ask about words. By default nothing is known, as for a language with no dictionary."""

    is_name: Callable[[str], bool] = lambda phrase: False  # whether the dictionary has a phrase
    is_own_name: Callable[[str], bool] = lambda phrase: False  # whether the user's own names have it
    in_usual_case: Callable[[str], str] = lambda words: words  # truecases some words


def _vocabulary_of(lexicon: Lexicon, own_names: NameMatcher | None) -> Vocabulary:
    """Return the vocabulary of a dictionary and the user's own names. The dictionary's answers are cached."""

    @cache
    def is_name(phrase: str) -> bool:
        """Return whether the dictionary has a phrase. `keys_of` gives -1 for one that it lacks."""
        return bool(lexicon.keys_of(arrow_strings([phrase]))[0] >= 0)

    def is_own_name(phrase: str) -> bool:
        return own_names is not None and own_names.has(phrase)

    @cache
    def in_usual_case(words: str) -> str:
        """Return the words truecased. `truecase` takes a column of texts, and gives none if it changes nothing."""
        changed = truecase(lexicon.casing, strings.from_arrow(arrow_strings([words]))).texts
        return words if changed is None else str(changed[0].as_py())

    return Vocabulary(is_name, is_own_name, in_usual_case)


def _steps(vocabulary: Vocabulary) -> list[tuple[int, Step]]:
    """Return each step with its hints from screening. A text that has none of them skips the step."""
    # Plain text never gets here, so it does not wait for these patterns to compile.
    from mboe_core.readers.markup import without_escaped_markup, without_markup
    from mboe_dictionaries.cleaning.addresses import without_addresses
    from mboe_dictionaries.cleaning.layout import (
        decoded_quoted_printable,
        unwrapped,
        without_headers,
        without_invisibles,
        without_quoting,
    )

    return [
        (LAYOUT, decoded_quoted_printable),
        (LAYOUT | ADDRESSES, without_headers),
        (MARKUP, without_markup),
        (MARKUP, without_escaped_markup),
        (INVISIBLES, without_invisibles),
        (LAYOUT, without_quoting),
        (LAYOUT, partial(unwrapped, is_name=vocabulary.is_name)),
        (ADDRESSES, partial(without_addresses, **vocabulary._asdict())),  # this also splits hashtags into words
    ]


def _run_steps(texts: pa.Array, make_vocabulary: Callable[[], Vocabulary]) -> tuple[dict[int, str], list[list[Edit]]]:
    """Run the steps. Return the texts that changed, by position, and the edits of each step that made any.

    `make_vocabulary` is called only if some text has a hint.
    """
    hints = hints_of(strings.from_arrow(texts))
    current = {doc: texts[doc].as_py() for doc in hints.nonzero()[0].tolist()}
    if not current:
        return {}, []
    is_changed = np.zeros(len(texts), np.bool_)
    rounds = []
    for needed_hints, step in _steps(make_vocabulary()):
        edits = []
        # A text that has been edited goes through every later step, since an edit may uncover what screening missed.
        may_need_step = (hints & needed_hints > 0) | is_changed
        for doc in may_need_step.nonzero()[0].tolist():
            edits_of_doc = [Edit(doc, *edit) for edit in step(current[doc])]
            if edits_of_doc:
                current[doc] = applied(current[doc], edits_of_doc)
                is_changed[doc] = True
                edits += edits_of_doc
        if edits:
            rounds.append(edits)
    return {doc: text for doc, text in current.items() if is_changed[doc]}, rounds


def _with_own_capitals(own_names: NameMatcher, before: pa.Array, after: pa.Array, guesses: Array) -> Truecased:
    """Undo truecasing wherever one of the user's names had a capital, since the wiki does not know how it is written.

    `before` and `after` are the texts before and after truecasing, which have the same offsets in characters.
    """
    edits = []
    previous_end = (0, 0)  # the text and the offset at which the latest edit ends
    for doc, start, stop, text in own_names.find(before).with_capitals():
        # Names may overlap, but edits may not.
        if (doc, start) >= previous_end:
            edits.append(Edit(doc, start, stop, text))
            previous_end = (doc, stop)
    if not edits:
        return Truecased(after, guesses)
    texts = edited(after, edits)
    # A letter's two cases may differ in bytes, so each guess is moved to where its character now starts.
    old_starts, new_starts = (first_bytes(strings.from_arrow(column).data) for column in (after, texts))
    moved = np.zeros(new_starts[-1], GUESS)
    moved[new_starts[:-1]] = guesses[old_starts[:-1]]
    return Truecased(texts, moved)


def cleaned(lexicon: Lexicon, own_names: NameMatcher | None, originals: pa.Array) -> Cleaned:
    """Clean and truecase texts for matching, and keep the edits, by which a span is traced back to `originals`."""
    changed, rounds = _run_steps(originals, partial(_vocabulary_of, lexicon, own_names))
    texts = replaced(originals, changed) if changed else originals
    is_changed = np.zeros(len(originals), np.bool_)
    is_changed[list(changed)] = True
    # `truecase` marks the texts that it changes in `is_changed`.
    truecased = truecase(lexicon.casing, strings.from_arrow(texts), is_changed)
    if own_names and truecased.texts is not None:
        truecased = _with_own_capitals(own_names, texts, truecased.texts, truecased.guesses)
    return Cleaned(truecased.texts or texts, originals, rounds, is_changed, truecased.guesses)


def plain_texts(texts: Sequence[str]) -> list[str]:
    """Return the cleaned texts, as a text encoder should read them.

    No dictionary is asked and the case is kept, so the result does not depend on which languages are built.
    """
    # Called with no arguments, `Vocabulary` makes one that knows no words.
    changed, _ = _run_steps(arrow_strings(texts), Vocabulary)
    if not changed:
        return list(texts)

    from mboe_core.readers.markup import without_breaks

    # The steps leave marks that keep a name from matching across removed text. An encoder must not see those.
    return [without_breaks(changed[doc]) if doc in changed else text for doc, text in enumerate(texts)]
