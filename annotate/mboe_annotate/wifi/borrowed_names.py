"""The generator of borrowed names.

Each word of the text gets a few *readings*, which are words of the lender that it may spell. Then a beam search joins
the readings of consecutive words into the forms of names. A name's entity is this wiki's own if it has a page for it,
so this also finds the spellings and endings that the wiki's dictionary lacks.
"""

from typing import Any, NamedTuple

import numpy as np

from mboe_annotate.linking.linker import FIRST_BORROWED
from mboe_annotate.wifi.borrowing.loan import Loan, beginning_bit, rows_of
from mboe_annotate.wifi.borrowing.readings import (
    INITIALS,
    LOWER_CASE,
    MARKED,
    MOST_READINGS,
    READING,
    UNMARKED,
    Word,
    list_readings,
)
from mboe_annotate.wifi.borrowing.transliteration import fold_word
from mboe_annotate.wifi.candidates import CANDIDATE, Evidence, concatenated, set_prior, start_candidate
from mboe_annotate.wifi.settings import BORROWING, SETTINGS
from mboe_annotate.wifi.words import (
    CASELESS,
    FULL_STOP,
    HANGUL,
    KATAKANA,
    Reading,
    Text,
    is_in_capitals,
    is_sign,
    opens_line,
    touches_previous,
)
from mboe_core.arrays import scratch_array
from mboe_core.native.hashing import MULTIPLIER, extend, signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import POINT_MASK, first_unit
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, IS_WORD

_BEAM = 8
_MOST_AT_ONE_TOKEN = 2 * BORROWING.longest_name * BORROWING.max_senses  # candidates
_HYPHEN = ord("-")
_APOSTROPHE = ord("'")
_MOST_SLOTS = 1 << 16
_SLOT = np.dtype([("key", np.uint64), ("start", np.int32), ("stop", np.int32)])


class _Reader(NamedTuple):
    """What the search needs to read words, with a direct-mapped cache of their readings."""

    alphabet: Array
    word_counts: Array
    word: Word
    slots: Array  # each has a word's key, and its range of `readings`. They start as zeros
    readings: Array
    used: Array  # [1]: how many of the `readings` are taken
    beams: Array  # [2, _BEAM + 1] readings


@inlined
def _word_end(text: Text, first: int) -> int:
    """Return the end of the word that starts at a token. In katakana and Hangul, each character is a token."""
    script = text.words[first].script
    last = first + 1
    while script in (KATAKANA, HANGUL) and text.words[last].script == script and touches_previous(text.tokens, last):
        last += 1
    return last


@inlined
def _marking(text: Text, token: int) -> int:
    """Return how far the way in which a word is written marks it as a name."""
    word = text.words[token]
    if text.tokens.shape[token] & HAS_CAPITAL:
        return MARKED if word.is_inner else UNMARKED
    if word.script == KATAKANA:
        return MARKED
    return UNMARKED if word.script in (HANGUL, CASELESS) else LOWER_CASE


@inlined
def _readings_of(loan: Loan, reader: _Reader, text: Text, first: int, last: int) -> slice:
    """Return the slice of `reader.readings` that has those of a word. It holds until the next call."""
    marking = INITIALS if is_in_capitals(reader.alphabet, text, first) else _marking(text, first)
    key = np.uint64(marking)
    for token in range(first, last):
        key = key * MULTIPLIER + text.tokens.word[token]
    slot = reader.slots[(key >> np.uint64(32)) & np.uint64(len(reader.slots) - 1)]
    if slot.key != key:
        if reader.used[0] + MOST_READINGS >= len(reader.readings):
            for other in reader.slots:
                other.key = 0
            reader.used[0] = 0
        start = text.tokens.first_byte[first]
        length = fold_word(reader.alphabet, text.data, start, text.tokens.last_byte[last - 1], reader.word.points)
        slot.key = key
        slot.start = reader.used[0]
        free = reader.readings[slot.start :]
        reader.used[0] += list_readings(loan, reader.word_counts, reader.word, length, marking, free)
        slot.stop = reader.used[0]
    return slice(slot.start, slot.stop)


@inlined
def _next_word(alphabet: Array, text: Text, last: int) -> int:
    """Return the first token of the word with which a name that ends at `last` may go on, or 0.

    A hyphen, an apostrophe or an initial's stop may come first.
    """
    tokens = text.tokens
    if opens_line(text.data, tokens, last):
        return 0
    sign = first_unit(alphabet, decode(text.data, tokens.first_byte[last])[0])[0] & POINT_MASK
    is_initial = is_sign(text.data, tokens, last, FULL_STOP) and tokens.stop[last - 1] - tokens.start[last - 1] <= 2
    following = last + (is_initial or sign in (_HYPHEN, _APOSTROPHE))
    is_word = tokens.shape[following] & IS_WORD or _marking(text, following) != LOWER_CASE
    return following if is_word and not opens_line(text.data, tokens, following) else 0


@inlined
def _add_senses(loan: Loan, name: Any, word_count: int, first: int, last: int, out: Array, count: int) -> int:
    """Append a candidate for each likely sense of a reading that is a whole form, and return the new count."""
    forms = loan.forms
    rows = rows_of(forms.keys, name.state)
    for row in range(rows.start, min(rows.stop, rows.start + BORROWING.max_senses)):
        # Several words are evidence for each other. These odds are their pointwise mutual information as a name.
        odds = forms.frequency[row] * name.lift
        commonness = forms.commonness[row] / 255
        prior = commonness * (name.posterior if word_count == 1 else odds / (1 + odds))
        if prior >= BORROWING.min_prior:
            lent = forms.entity[row]
            local = loan.entities.local[lent]
            candidate = out[count]
            count += 1
            entity = local if local >= 0 else FIRST_BORROWED + lent
            start_candidate(candidate, first, last, entity, loan.entities.kind[lent])
            set_prior(candidate, Evidence.BORROWED, prior)
            evidence = candidate.evidence
            evidence[Evidence.LENDER_SHARE] = loan.entities.share[lent]
            evidence[Evidence.LENDER_COMMONNESS] = commonness
            evidence[Evidence.LENDER_LINK_PROBABILITY] = forms.link_probability[row] / 255
            evidence[Evidence.LENDER_FORM_SHARE] = forms.frequency[row]
            evidence[Evidence.IS_LENDER_TITLE] = forms.is_title[row]
            evidence[Evidence.NAME_ODDS] = odds
            evidence[Evidence.SPELLING_COST] = name.cost
            evidence[Evidence.IS_TRANSLATED] = name.is_translated
            evidence[Evidence.COMMON_USES] = name.common_uses
    return count


@inlined
def _join(begun: Any, word: Any, out: Any) -> None:
    """Write the READING of a name that has `begun`, and goes on with the reading of one more word."""
    out.state = extend(begun.state, signed(word.state))
    out.posterior = begun.posterior * word.posterior
    out.lift = begun.lift * word.lift
    out.cost = max(begun.cost, word.cost)
    out.common_uses = min(begun.common_uses, word.common_uses)
    out.is_translated = begun.is_translated or word.is_translated


@inlined
def _list_names_at(loan: Loan, text: Text, first: int, reader: _Reader, out: Array) -> int:
    """Write the candidates of the names that start at a token, and return their number."""
    beam = reader.beams[0]
    longer = reader.beams[1]
    beam[0].state = 0
    beam[0].posterior = beam[0].lift = 1
    beam[0].cost = 0
    beam[0].common_uses = np.inf
    beam[0].is_translated = False
    beam_size = 1
    count = 0
    word = first
    for word_count in range(1, BORROWING.longest_name + 1):
        last = _word_end(text, word)
        following = _next_word(reader.alphabet, text, last)
        longer_size = 0
        span_start = count
        for reading in reader.readings[_readings_of(loan, reader, text, word, last)]:
            for begun in beam[:beam_size]:
                name = longer[longer_size]
                _join(begun, reading, name)
                may_be_whole = word_count > 1 or name.posterior >= BORROWING.min_prior
                if may_be_whole and count - span_start < BORROWING.max_senses:
                    count = _add_senses(loan, name, word_count, first, last, out, count)
                if following and longer_size < _BEAM:
                    byte, bit = beginning_bit(loan.forms.beginnings, name.state)
                    longer_size += loan.forms.beginnings[byte] & bit > 0
        # A particle may join two words here that the lender's name has side by side, as in "Afrika di Sur".
        adds_nothing = not longer_size and count == span_start
        may_be_particle = word_count > 1 and adds_nothing and _marking(text, word) == LOWER_CASE
        if may_be_particle:
            if text.words[word].bridging < BORROWING.min_bridging:
                break
        else:
            for row in range(longer_size):
                beam[row] = longer[row]
            beam_size = longer_size
        if not following or not beam_size:
            break
        word = following
    return count


@kernel
def _mark_settled(text: Text, known: Array, is_settled: Array) -> None:
    """Mark the tokens of the whole names that the dictionary is sure of, where the lender has nothing to add."""
    for name in known:
        is_sure = name.evidence[Evidence.LINKS] >= BORROWING.settled_links and name.prior >= SETTINGS.firm_prior
        if is_sure and name.evidence[Evidence.COMMONNESS] > 0.5 and text.words[name.last - 1].run_last <= name.last:
            is_settled[name.first : name.last] = True


@kernel
def _list_borrowed(
    loan: Loan, text: Text, is_settled: Array, first: int, reader: _Reader, out: Array
) -> tuple[int, int]:
    """Write the candidates from the token `first` on, until `out` is full. Return their number, and the next token."""
    count = 0
    while first < len(text.words) - 1 and count + _MOST_AT_ONE_TOKEN <= len(out):
        if _marking(text, first) != LOWER_CASE and not is_settled[first]:
            count += _list_names_at(loan, text, first, reader, out[count:])
        first = _word_end(text, first)
    return count, first


def borrowed(reading: Reading, known: Array) -> Array:
    """Propose the lender's names, as this language spells them. `known` has the dictionary's candidates."""
    wiki = reading.wiki
    if not wiki.loan:
        return np.empty(0, CANDIDATE)
    token_count = len(reading.text.words)
    slot_count = min(1 << (token_count // 4).bit_length(), _MOST_SLOTS)
    reader = _Reader(
        alphabet=wiki.lexicon.matcher.keys.alphabet,
        word_counts=wiki.counts.words,
        word=Word.empty(),
        slots=np.zeros(slot_count, _SLOT),
        readings=scratch_array(2 * slot_count + 2 * MOST_READINGS, READING),
        used=np.zeros(1, np.int64),
        beams=np.empty((2, _BEAM + 1), READING),
    )
    is_settled = np.zeros(token_count, np.bool_)
    _mark_settled(reading.text, known, is_settled)
    parts: list[Array] = []
    first = 1
    while not parts or first < token_count - 1:
        out = scratch_array(token_count + _MOST_AT_ONE_TOKEN, CANDIDATE)
        count, first = _list_borrowed(wiki.loan, reading.text, is_settled, first, reader, out)
        parts.append(out[:count])
    return concatenated(parts)
