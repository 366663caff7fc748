"""The generators that refer back to a full name in the same document: by a part of it, or by its acronym.

"Curie" after "Marie Curie" gets the candidates of that full name, its *antecedent*. Two antecedents may be proposed for
a span: the nearest person's name that has it as a part, and the nearest other name. An antecedent may be a name that
the wiki lacks. The method `nea` uses these generators too, so they need no counts from a wiki.
"""

from typing import Any

import numpy as np

from mboe_annotate.batches.columns import groups_of
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, PER
from mboe_annotate.entity_types.name_parts import LONGEST_ENDING, SHORTEST_STEM, UNSPACED_LENGTHS
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import CANDIDATE, Candidate, Evidence, group_end, set_prior, start_candidate
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.words import (
    HAN,
    HANGUL,
    KATAKANA,
    MAX_PLAIN_SHARE,
    PLAIN,
    Text,
    is_in_capitals,
    is_sign,
    position_in,
    script_at,
    touches_previous,
)
from mboe_core.arrays import scratch_array
from mboe_core.native.hashing import extend
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import readonly
from mboe_core.native.utf8 import decode
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.alphabet import POINT_MASK, first_unit
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, IS_CHARACTER, IS_WORD

# The sorts of antecedent.
PERSON, THING = _SORTS = range(2)
_SORT_COUNT = len(_SORTS)
_NONE = -1
_FEWEST_INITIALS = 3  # two would match too much by chance
_MOST_SENSES = 3  # of an antecedent, which bounds the work for each span
_SHORTEST_UNSPACED = UNSPACED_LENGTHS[0]
_ALL_LENGTHS = readonly(np.array(UNSPACED_LENGTHS, np.int32))
_OPENING_BRACKET = ord("(")

# A full name, whose candidates are the rows from `start` to `stop`.
_ANTECEDENT = np.dtype(
    [(name, np.int32) for name in ("first", "last", "start", "stop")]
    + [("sort", np.int16), ("kind", np.int8), ("is_known", np.bool_)],
    align=True,
)
Antecedent = Any  # one such record


@inlined
def _is_firm_name(candidate: Candidate) -> bool:
    return bool(candidate.prior >= SETTINGS.firm_prior and COMMON < candidate.kind < CALENDAR)


@inlined
def _rank(candidate: Candidate) -> float:
    """Return a sort key, by which candidates with a page come first, and then those with a higher prior."""
    return float(candidate.prior + (candidate.entity != NO_ENTITY))


@inlined
def _is_word_part(text: Text, token: int) -> bool:
    """Return whether a token starts a word that may be a part of a name."""
    tokens = text.tokens
    if tokens.shape[token] & HAS_CAPITAL:
        # An initial is none, and neither is a word that has a capital only to open a sentence, such as "The".
        word = text.words[token]
        is_plain_word = word.is_ordinary and not word.is_inner and word.name_like < MAX_PLAIN_SHARE
        return bool(tokens.stop[token] - tokens.start[token] > 1 and not is_plain_word)
    script = script_at(text.data, tokens, token)
    if script == PLAIN or tokens.shape[token] & IS_WORD:
        return script != PLAIN
    # In a script without spaces, a part has at least two characters, and opens a stretch of that script.
    opens = not touches_previous(tokens, token) or script_at(text.data, tokens, token - 1) != script
    return opens and touches_previous(tokens, token + 1)


@inlined
def _has_parts(shortened_lengths: Array, text: Text, name: Candidate) -> bool:
    """Return whether a name is more than one word. In a script without spaces, each character is a token."""
    script = script_at(text.data, text.tokens, name.first)
    for token in range(name.first + 1, name.last):
        is_character = text.tokens.shape[token] & IS_CHARACTER
        if not (is_character and touches_previous(text.tokens, token)):
            return True
        if script_at(text.data, text.tokens, token) != script:
            return True
    if script not in (HAN, HANGUL) or name.last - name.first < _SHORTEST_UNSPACED:
        return False
    # Nothing marks the parts there. Japanese uses a surname of two characters alone, and Chinese has few such.
    return position_in(shortened_lengths, name.last - name.first) >= 0 if name.kind == PER else True


@routine
def _list_antecedents(shortened_lengths: Array, text: Text, candidates: Array, out: Array, antecedent_of: Array) -> int:
    """Write an _ANTECEDENT for each span of several words that is firmly a name, and return their number.

    `antecedent_of` gets the one that each token is in. A known name comes before an unknown one, and then the longest.
    """
    count = 0
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        first = candidates[start].first
        last = candidates[start].last
        best = _NONE
        for row in range(start, stop):
            if _is_firm_name(candidates[row]) and (best == _NONE or _rank(candidates[row]) > _rank(candidates[best])):
                best = row
        is_name = best != _NONE and last - first <= SETTINGS.longest_name
        if is_name and _has_parts(shortened_lengths, text, candidates[best]):
            antecedent = out[count]
            antecedent.first = first
            antecedent.last = last
            antecedent.start = start
            antecedent.stop = stop
            antecedent.kind = candidates[best].kind
            antecedent.sort = PERSON if candidates[best].kind == PER else THING
            antecedent.is_known = candidates[best].entity != NO_ENTITY
            for token in range(first, last):
                if antecedent_of[token] == _NONE or _outranks(antecedent, out[antecedent_of[token]]):
                    antecedent_of[token] = count
            count += 1
        start = stop
    return count


@inlined
def _outranks(new: Antecedent, old: Antecedent) -> bool:
    if new.is_known != old.is_known:
        return bool(new.is_known)
    return bool(new.last - new.first > old.last - old.first)


@inlined
def _stem_hash(alphabet: Array, text: Text, token: int) -> np.uint64:
    """Return a hash of the first letters of a part, which all its inflected forms share, and of its document."""
    tokens = text.tokens
    state = extend(np.uint64(0), tokens.doc[token])
    if tokens.shape[token] & IS_CHARACTER:
        return np.uint64(extend(state + tokens.word[token], 0) + tokens.word[token + 1])
    offset = tokens.first_byte[token]
    for _ in range(min(SHORTEST_STEM, tokens.stop[token] - tokens.start[token])):
        point, offset = decode(text.data, offset)
        state = extend(state, first_unit(alphabet, point)[0] & POINT_MASK)
    return state


@inlined
def _acronym_hash(alphabet: Array, text: Text, token: int) -> np.uint64:
    """Return a hash of a word in capitals and of its document, or 0 for any other token."""
    if not is_in_capitals(alphabet, text, token):
        return np.uint64(0)
    state = extend(np.uint64(0), text.tokens.doc[token])
    offset = text.tokens.first_byte[token]
    while offset < text.tokens.last_byte[token]:
        point, offset = decode(text.data, offset)
        state = extend(state, point)
    return state


@inlined
def _initials_hash(alphabet: Array, text: Text, antecedent: Antecedent) -> np.uint64:
    """Return the `_acronym_hash` of a full name: of the acronym in brackets after it, or else of its initials, or 0."""
    tokens = text.tokens
    # Brackets after a place mostly hold something else, as in "New York (AP)".
    has_bracket = antecedent.kind != LOC and is_sign(text.data, tokens, antecedent.last, _OPENING_BRACKET)
    if has_bracket and _is_word_part(text, antecedent.last + 1):
        defined = _acronym_hash(alphabet, text, antecedent.last + 1)
        if defined:
            return defined
    state = extend(np.uint64(0), tokens.doc[antecedent.first])
    initials = 0
    for token in range(antecedent.first, antecedent.last):
        if tokens.shape[token] & HAS_CAPITAL:
            state = extend(state, decode(text.data, tokens.first_byte[token])[0])
            initials += 1
    return state if initials >= _FEWEST_INITIALS else np.uint64(0)


@kernel
def _index_names(
    alphabet: Array,
    shortened_lengths: Array,
    text: Text,
    candidates: Array,
    antecedents: Array,
    antecedent_of: Array,
    parts: Array,
    hashes: Array,
) -> tuple[int, int]:
    """List the antecedents, and the tokens that start `parts` of names. Return the numbers of both.

    `hashes[a]` gets antecedent a's acronym. After the n antecedents, part p has its stem at n + 2p, then its acronym.
    """
    antecedent_count = _list_antecedents(shortened_lengths, text, candidates, antecedents, antecedent_of)
    for row in range(antecedent_count):
        is_person = antecedents[row].sort == PERSON and antecedents[row].is_known
        hashes[row] = np.uint64(0) if is_person else _initials_hash(alphabet, text, antecedents[row])
    part_count = 0
    if not antecedent_count:
        return 0, 0
    for token in range(1, len(antecedent_of) - 1):
        if _is_word_part(text, token):
            parts[part_count] = token
            # Adding 1 keeps a stem apart from an acronym with the same letters.
            hashes[antecedent_count + 2 * part_count] = _stem_hash(alphabet, text, token) + np.uint64(1)
            hashes[antecedent_count + 2 * part_count + 1] = _acronym_hash(alphabet, text, token)
            part_count += 1
    return antecedent_count, part_count


@inlined
def _changed_letters(text: Text, one: int, other: int, longest_ending: int) -> int:
    """Return by how many last letters two tokens differ, or _NONE if they are not forms of one word."""
    tokens = text.tokens
    if tokens.word[one] == tokens.word[other]:
        return 0
    one_length = tokens.stop[one] - tokens.start[one]
    other_length = tokens.stop[other] - tokens.start[other]
    one_offset = tokens.first_byte[one]
    other_offset = tokens.first_byte[other]
    shared = 0
    while shared < min(one_length, other_length):
        one_point, one_offset = decode(text.data, one_offset)
        other_point, other_offset = decode(text.data, other_offset)
        if one_point != other_point:
            break
        shared += 1
    changed = max(one_length, other_length) - shared
    return changed if shared >= SHORTEST_STEM and changed <= longest_ending else _NONE


@inlined
def _add_senses(
    candidates: Array, antecedent: Antecedent, first: int, last: int, generator: Evidence, out: Array, count: int
) -> int:
    """Append a candidate on a span for each firm sense of an antecedent, and return the new count."""
    most = count + _MOST_SENSES
    for sense in candidates[antecedent.start : antecedent.stop]:
        if count < most and _is_firm_name(sense) and (sense.entity != NO_ENTITY) == antecedent.is_known:
            candidate = out[count]
            count += 1
            start_candidate(candidate, first, last, sense.entity, sense.kind)
            set_prior(candidate, generator, sense.prior)
            candidate.antecedent = antecedent.first
            candidate.evidence[Evidence.CLOSENESS] = 1 / max(first - antecedent.last, antecedent.first - last, 1)
            candidate.evidence[Evidence.FOLLOWS_FULL_NAME] = antecedent.first < first
    return count


@routine
def _shared_span(
    text: Text, token: int, part: int, antecedent: Antecedent, longest_ending: int
) -> tuple[int, int, int]:
    """Return the longest span around `token` that matches the antecedent around its `part`, and the changed letters.

    The span takes in a particle, such as "de" in "de Gaulle". It is empty if the two do not match.
    """
    tokens = text.tokens
    shift = part - token
    changed = 0
    last = token
    scanned = token
    while scanned + shift < antecedent.last and tokens.stop[scanned] > 0:
        letters = _changed_letters(text, scanned, scanned + shift, longest_ending)
        if letters == _NONE:
            break
        # The span ends on a word of the name, and not on a sign or a particle.
        if tokens.shape[scanned] & HAS_CAPITAL or script_at(text.data, tokens, scanned) != PLAIN:
            last = scanned + 1
            changed += letters
        scanned += 1
    first = token
    while (
        first + shift > antecedent.first and _changed_letters(text, first - 1, first + shift - 1, longest_ending) >= 0
    ):
        first -= 1
    while first < token and not tokens.shape[first] & (IS_WORD | IS_CHARACTER):
        first += 1
    ends_inside_word = touches_previous(tokens, last) and script_at(text.data, tokens, last) == KATAKANA
    if last == token or (ends_inside_word and script_at(text.data, tokens, last - 1) == KATAKANA):
        return token, token, 0
    return first, last, changed


@routine
def _list_short_forms(
    text: Text,
    candidates: Array,
    antecedents: Array,
    antecedent_of: Array,
    parts: Array,
    stems: Array,
    longest_ending: int,
    latest: Array,
    out: Array,
) -> int:
    """Write the candidates of the spans that are a part of an antecedent, and return their number.

    `stems` has a number for the stem of each of the `parts`. `latest` is [stems, sorts], and is scratch space for the
    part of the nearest earlier antecedent with that stem, or else of the first in the document.
    """
    for row in range(len(parts) - 1, -1, -1):
        if antecedent_of[parts[row]] != _NONE:
            latest[stems[row], antecedents[antecedent_of[parts[row]]].sort] = parts[row]
    count = 0
    for row, token in enumerate(parts):
        own = antecedent_of[token]
        nearest = latest[stems[row]]
        is_repeated = False  # whether the token's own name is another form of a known one, which stays the antecedent
        if own != _NONE and antecedents[own].is_known:  # a word of a known full name is no short form
            nearest[antecedents[own].sort] = token
            continue
        for sort in range(_SORT_COUNT):
            part = nearest[sort]
            if not part:
                continue
            antecedent = antecedents[antecedent_of[part]]
            first, last, changed = _shared_span(text, token, part, antecedent, longest_ending)
            is_apart = last <= antecedent.first or antecedent.last <= first
            is_repeat = last - first == antecedent.last - antecedent.first and not changed
            if first < last and is_apart and (antecedent.is_known or not is_repeat):
                is_repeated |= own != _NONE and last - first == antecedents[own].last - antecedents[own].first
                start = count
                count = _add_senses(candidates, antecedent, first, last, Evidence.SHORT_FORM, out, count)
                for candidate in out[start:count]:
                    candidate.evidence[Evidence.TOKENS_BEFORE] = part - antecedent.first - (token - first)
                    candidate.evidence[Evidence.TOKENS_AFTER] = antecedent.last - part - (last - token)
                    candidate.evidence[Evidence.CHANGED_LETTERS] = changed
        if own != _NONE and not is_repeated:
            nearest[antecedents[own].sort] = token
    return count


@kernel
def _list_references(
    text: Text,
    candidates: Array,
    antecedents: Array,
    antecedent_of: Array,
    parts: Array,
    hashes: Array,
    groups: Array,
    longest_ending: int,
    latest: Array,
    out: Array,
) -> int:
    """Write the candidates of short forms and of acronyms, and return their number.

    `hashes` is from `_index_names`, and `groups` has the position of the first hash that equals each.
    """
    offset = len(antecedents)
    count = _list_short_forms(
        text, candidates, antecedents, antecedent_of, parts, groups[offset::2], longest_ending, latest, out
    )
    for row, token in enumerate(parts):
        first_alike = groups[offset + 2 * row + 1]
        if first_alike < offset and hashes[first_alike]:
            count = _add_senses(candidates, antecedents[first_alike], token, token + 1, Evidence.ACRONYM, out, count)
    return count


def referring_back(lexicon: Lexicon, text: Text, candidates: Array, shortened_lengths: Array = _ALL_LENGTHS) -> Array:
    """Propose the spans that are a part or the acronym of a full name among the merged `candidates`.

    A person's name without spaces has parts only if its length is among the `shortened_lengths`.
    """
    token_count = len(text.tokens.doc)
    antecedents = np.empty(len(candidates), _ANTECEDENT)
    antecedent_of = np.full(token_count, _NONE, np.int32)
    parts = np.empty(token_count, np.int32)
    hashes = np.empty(len(candidates) + 2 * token_count, np.uint64)
    alphabet = lexicon.matcher.keys.alphabet
    antecedent_count, part_count = _index_names(
        alphabet, shortened_lengths, text, candidates, antecedents, antecedent_of, parts, hashes
    )
    if not antecedent_count:
        return np.empty(0, CANDIDATE)
    hashes = hashes[: antecedent_count + 2 * part_count]
    out = scratch_array(part_count * (_SORT_COUNT + 1) * _MOST_SENSES, CANDIDATE)
    count = _list_references(
        text,
        candidates,
        antecedents[:antecedent_count],
        antecedent_of,
        parts[:part_count],
        hashes,
        groups_of(hashes.view(np.int64)),
        LONGEST_ENDING if lexicon.is_inflected else 0,
        np.zeros((len(hashes), _SORT_COUNT), np.int32),
        out,
    )
    return out[:count]
