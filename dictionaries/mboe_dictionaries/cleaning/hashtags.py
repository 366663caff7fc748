"""The step of cleaning that removes the addresses that `addresses.py` finds, and splits its hashtags into words.

An address is replaced by BREAK, a mark that no name can match across. A hashtag's *words* are its text without the #,
and with spaces put in. A *tag* is that same text before it is split.
"""

import numpy as np

from mboe_core.native import strings
from mboe_core.native.edits import NOTHING, Edits, begin_text, replace
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.scanning import DIGIT, LETTER, LOWER, UPPER, traits_at, traits_before, traits_within
from mboe_core.native.string_views import string_views
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import ASCII_SPACE, LINE_FEED, ascii_array, character_count, copy, decode, find
from mboe_core.readers.markup import BREAK_BYTES
from mboe_dictionaries.cleaning.addresses import find_addresses
from mboe_dictionaries.cleaning.vocabulary import Vocabulary, is_name
from mboe_dictionaries.own_names.matching import NameMatcher
from mboe_dictionaries.truecasing.case_tables import Casing
from mboe_dictionaries.truecasing.restoring import truecase

_ONE_SPACE = ascii_array(" ")


@inlined
def _opens_word(tag: Array, position: int, after: int) -> bool:
    """Return whether the character `tag[position:after]` starts a new word, by a change of case or as a number."""
    previous = traits_before(tag, position)
    own = traits_at(tag, position)
    follows_acronym = previous & UPPER != 0 and traits_at(tag, after) & LOWER != 0  # as at the F of NBAFinals
    is_new_capital = own & UPPER != 0 and (previous & (LOWER | DIGIT) != 0 or follows_acronym)
    return is_new_capital or (own & DIGIT != 0 and previous & LETTER != 0)


@routine
def _split_into_name(vocabulary: Vocabulary, tag: Array) -> int:
    """Return the first place at which a space makes a tag a name, as in "new york", or 0. A word has two letters."""
    if not traits_within(tag, 0, len(tag)) & (LOWER | UPPER):
        return 0
    position = decode(tag, 0)[1]
    for _ in range(character_count(tag, 0, len(tag)) - 3):
        position = decode(tag, position)[1]
        if is_name(vocabulary, tag[:position], _ONE_SPACE, tag[position:]):
            return position
    return 0


@routine
def _write_words(vocabulary: Vocabulary, tag: Array, out: Array, out_start: int) -> int:
    """Write a tag's words to `out[out_start:]`, and return where they end.

    A tag that is itself a name stays whole. Any other is split at underscores, at changes of case and before numbers.
    If it has none of those, it is split in two if that makes it a name.
    """
    if is_name(vocabulary, tag, NOTHING, tag[:0]):
        return copy(tag, 0, len(tag), out, out_start)
    written = out_start
    is_split = False
    position = 0
    while position < len(tag):
        after = decode(tag, position)[1]
        is_underscore = tag[position] == ord("_")
        if is_underscore or _opens_word(tag, position, after):
            written = copy(_ONE_SPACE, 0, 1, out, written)
            is_split = True
        if not is_underscore:
            written = copy(tag, position, after, out, written)
        position = after
    split = 0 if is_split else _split_into_name(vocabulary, tag)
    if split:
        written = copy(_ONE_SPACE, 0, 1, out, out_start + split)
        written = copy(tag, split, len(tag), out, written)
    return written


@kernel
def _split_hashtags(vocabulary: Vocabulary, texts: Strings, found: Array, words: Strings) -> None:
    """Write the words of each of the ADDRESS records `found`. One that is no hashtag has none."""
    written = 0
    for row, address in enumerate(found):
        if address.is_hashtag:
            text = texts.data[texts.offsets[address.doc] :]
            written = _write_words(vocabulary, text[address.start + 1 : address.stop], words.data, written)
        words.offsets[row + 1] = written


@routine
def _list_differences(text: Array, start: int, words: Array, edits: Edits) -> None:
    """List the edits that turn the tag at `start` into `words`, which differ from it only in spaces and in case."""
    position = 0
    while position < len(words):
        point, after = decode(words, position)
        tag_point, stop = decode(text, start)
        if point == ASCII_SPACE and tag_point != ord("_"):
            stop = start  # The space is inserted.
        if point != tag_point:
            replace(edits, start, stop, words[position:after])
        position = after
        start = stop


@kernel
def _list_edits(texts: Strings, found: Array, words: Strings, truecased_words: Strings, edits: Edits) -> None:
    """List the edits for the ADDRESS records `found`. A lower-case hashtag in a line with capitals gets its own."""
    # These describe the line of the latest such hashtag, so that a line with many is read only once.
    line_doc = line_stop = -1
    line_has_capitals = False
    for row, address in enumerate(found):
        text = begin_text(edits, texts, address.doc)
        start = signed(address.start)
        stop = signed(address.stop)
        if not address.is_hashtag:
            replace(edits, start, stop, BREAK_BYTES)
            continue
        is_lower_case = traits_within(text, start, stop) & (LOWER | UPPER) == LOWER
        if is_lower_case and (address.doc != line_doc or start >= line_stop):
            line_start = start
            while line_start > 0 and text[line_start - 1] != LINE_FEED:
                line_start -= 1
            line_doc = address.doc
            line_stop = find(text, LINE_FEED, start, len(text))
            line_has_capitals = traits_within(text, line_start, line_stop) & UPPER != 0
        # A line with no capitals is truecased as a whole later, with its hashtags.
        chosen = truecased_words if is_lower_case and line_has_capitals else words
        _list_differences(text, start + 1, chosen.data[chosen.offsets[row] : chosen.offsets[row + 1]], edits)


def _without_own_names(texts: Strings, found: Array, own_names: NameMatcher) -> Array:
    """Return the ADDRESS records that are none of the user's own names, with or without a closing bracket."""
    starts = texts.offsets[found["doc"]] + found["start"]
    stops = texts.offsets[found["doc"]] + found["stop"]
    stops -= texts.data[stops - 1] == ord(")")
    return np.asarray(found[~own_names.has(string_views(texts.data, starts, stops))])


def list_addresses(
    vocabulary: Vocabulary,
    casing: Casing | None,
    own_names: NameMatcher | None,
    texts: Strings,
    docs: Array,
    edits: Edits,
) -> None:
    """Add the edits that remove the addresses of the texts `docs`, and that split their hashtags. Own names stay."""
    found = find_addresses(texts, docs)
    if own_names and len(found):
        found = _without_own_names(texts, found, own_names)
    # A space may go before each character.
    room = 2 * int(((found["stop"] - found["start"]) * found["is_hashtag"]).sum())
    split = strings.allocate(len(found), room)
    _split_hashtags(vocabulary, texts, found, split)
    words = Strings(readonly(split.data), readonly(split.offsets))
    truecased = truecase(casing, words).texts if casing and room else None
    _list_edits(texts, found, words, words if truecased is None else strings.from_arrow(truecased), edits)
