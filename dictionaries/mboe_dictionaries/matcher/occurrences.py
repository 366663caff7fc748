"""Every token of some texts, and every occurrence of a key among them. Only an inexact one must pass a threshold."""

from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import PUNCTUATION, UPPER, WORD, first_unit, kind_of
from mboe_dictionaries.matcher.index import Index, first_key, key_spelled, key_with_letters, whole_form
from mboe_dictionaries.matcher.matching import Matcher, find_matches, read_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, Search, inexact_probability, key_as_spelled
from mboe_dictionaries.matcher.tokens import in_capitals, token_buffer, tokenise
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

# A token's shape. One in a script without spaces is a single character, and punctuation has neither of the first two.
IS_WORD = 1
IS_CHARACTER = 2
HAS_CAPITAL = 4
IS_NUMBER = 8
OPENS_SENTENCE = 16
# How an occurrence is written. INITIAL has one capital, which the start of its sentence would explain.
CASES = LOWER_CASE, CAPITALISED, IN_CAPITALS, INITIAL = range(4)
_SENTENCE_ENDS = tuple(map(ord, ".!?。！？"))


class Tokens(NamedTuple):
    """An empty token stands before each text and after the last, so that every real one has two neighbours."""

    doc: Array
    word: Array  # a hash of the folded token
    shape: Array
    start: Array  # in code points
    stop: Array
    first_byte: Array  # in the data of all the texts
    last_byte: Array


class Occurrences(NamedTuple):
    first: Array
    last: Array  # the token after it
    key: Array
    case: Array
    skipped: Array  # the characters of a prefix, which is in the first token and no part of the mention


_TOKEN_TYPES = (np.int32, np.uint64, np.uint8, np.int32, np.int32, np.int64, np.int64)
_OCCURRENCE_TYPES = (np.int32, np.int32, np.int32, np.uint8, np.uint8)


@routine
def write_tokens(alphabet: Array, data: Array, origin: int, tokens: Array, out: Tokens, base: int) -> None:
    opens = True
    previous = origin
    for number, token in enumerate(tokens):
        at = base + number
        first_byte = origin + token.first_byte
        point = decode(data, first_byte)[0]
        unit = first_unit(alphabet, point)[0]
        for byte in range(previous, first_byte):
            opens |= data[byte] == 10
        kind = kind_of(unit)
        shape = IS_WORD if kind == WORD else 0 if kind == PUNCTUATION else IS_CHARACTER
        shape |= HAS_CAPITAL * bool(unit & UPPER) | IS_NUMBER * (48 <= point <= 57) | OPENS_SENTENCE * opens
        opens = point in _SENTENCE_ENDS or (opens and kind == PUNCTUATION)
        previous = origin + token.last_byte
        out.word[at] = scramble(token.hash)
        out.shape[at] = shape
        out.start[at] = token.start
        out.stop[at] = token.stop
        out.first_byte[at] = first_byte
        out.last_byte[at] = previous


@routine
def case_of(shapes: Array, is_in_capitals: bool) -> int:
    if is_in_capitals:
        return IN_CAPITALS
    for shape in shapes[1:]:
        if shape & HAS_CAPITAL:
            return CAPITALISED
    return LOWER_CASE if not shapes[0] & HAS_CAPITAL else INITIAL if shapes[0] & OPENS_SENTENCE else CAPITALISED


@kernel
def _scan(
    matcher: Matcher, inexact: Array, texts: Strings, search: Search, out: Tokens, found: Occurrences
) -> tuple[int, int]:
    """Write tokens and occurrences while there is room, and return how many there are of each."""
    index = matcher.keys
    tokens = search.tokens
    base = 1
    total = 0
    for doc in range(len(texts.offsets) - 1):
        origin = texts.offsets[doc]
        text = texts.data[origin : texts.offsets[doc + 1]]
        count = read_text(matcher, text, search)
        if base + count < len(out.doc):
            out.doc[base : base + count + 1] = doc
            write_tokens(index.alphabet, texts.data, origin, tokens[:count], out, base)
            for window in range(0, count, WINDOW):
                for match in search.matches[: find_matches(matcher, text, search, count, window)]:
                    if match.kind != EXACT and inexact_probability(inexact, match) < MIN_LINK_PROBABILITY:
                        continue
                    first = signed(match.first)
                    last = signed(match.last)
                    key = key_as_spelled(index, match, tokens, text)
                    if total < len(found.key):
                        found.first[total] = base + first
                        found.last[total] = base + last
                        found.key[total] = key
                        shapes = out.shape[base + first : base + last]
                        found.case[total] = case_of(shapes, in_capitals(tokens, first, last))
                        found.skipped[total] = match.skipped
                    total += 1
        base += count + 1
    return base, total


def scan(matcher: Matcher, inexact: Array, texts: Strings) -> tuple[Tokens, Occurrences]:
    """`inexact` is the link probability of each key's variants and word forms."""
    search = Search.of(strings.longest(texts))
    room = spare = int(texts.offsets[-1] - texts.offsets[0]) // 2 + 2 * len(texts.offsets)
    while True:
        tokens = Tokens._make(np.zeros(room, kind) for kind in _TOKEN_TYPES)
        found = Occurrences._make(np.empty(spare, kind) for kind in _OCCURRENCE_TYPES)
        count, total = _scan(matcher, inexact, texts, search, tokens, found)
        if count <= room and total <= spare:
            return Tokens._make(part[:count] for part in tokens), Occurrences._make(part[:total] for part in found)
        room = max(room, count)
        spare = max(spare, total)


@kernel
def _look_up(index: Index, phrases: Strings, tokens: Array, keys: Array) -> None:
    for row in range(len(keys)):
        start = phrases.offsets[row]
        stop = phrases.offsets[row + 1]
        key = first_key(index, whole_form(tokens, tokenise(index.alphabet, phrases.data, start, stop, tokens)))
        if key >= 0:
            key = max(key, key_with_letters(index, key, phrases.data, start, stop))
            key = max(key, key_spelled(index, key, phrases.data, start, stop))
        keys[row] = key


def look_up(index: Index, phrases: Strings) -> Array:
    """The key that each whole phrase is, or -1."""
    keys = np.empty(len(phrases.offsets) - 1, np.int32)
    _look_up(index, phrases, token_buffer(strings.longest(phrases)), keys)
    return keys
