"""The generators, which propose candidates for spans. None of them decides anything, or removes another's candidate.

A generator is a function from a `Reading` to CANDIDATE records, with a prior and any other evidence that it has. To add
one, give it a member of `Evidence`, and call it in `propose`. Those that look for full names in the document are in
`coreference.py`, and that of another wiki's names is in `borrowed_names.py`.

A *key* is a phrase of the dictionary, and a *sense* pairs a key with an entity that it may mean.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, ORG, PER, PREDICTED_KIND_COUNT
from mboe_annotate.entity_types.name_parts import LONGEST_ENDING, SHORTEST_STEM
from mboe_annotate.entity_types.saved import NameStatistics
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.borrowed_names import borrowed
from mboe_annotate.wifi.candidates import CANDIDATE, Evidence, add_document_evidence, merged, set_prior, start_candidate
from mboe_annotate.wifi.coreference import referring_back
from mboe_annotate.wifi.counts import Counts, Senses, capitalised_share
from mboe_annotate.wifi.preferences import Preferences
from mboe_annotate.wifi.settings import GIVEN, SETTINGS
from mboe_annotate.wifi.words import (
    CASELESS,
    FULL_STOP,
    HAN,
    HANGUL,
    MAX_PLAIN_SHARE,
    Reading,
    Text,
    is_in_capitals,
    is_sign,
    kind_probabilities,
    opens_line,
    position_in,
    touches_previous,
)
from mboe_core.arrays import scratch_array
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.utf8 import ascii_array, character_before, copy, decode, encode
from mboe_dictionaries.matcher.alphabet import UPPER, first_unit
from mboe_dictionaries.matcher.index import Index, loose_hash_of
from mboe_dictionaries.matcher.occurrences import (
    CAPITALISED,
    CASES,
    HAS_CAPITAL,
    IN_CAPITALS,
    IS_CHARACTER,
    IS_NUMBER,
    IS_WORD,
    LOWER_CASE,
    Occurrences,
    key_of_phrase,
)
from mboe_dictionaries.matcher.tokens import token_buffer, tokenise

_CASE_COUNT = len(CASES)
_LONGEST_PHRASE_BYTES = 200  # of a span that is spelled anew and looked up
_LONGEST_DAY = 4  # the tokens in a day of a month, as in 5月13日
_HYPHEN = ord("-")
_SPACE = ord(" ")
_MOST_INITIALS = 3
_LONGEST_SUFFIX = 4  # in tokens, as in "& Co, Inc"
_LONGEST_UNSPACED_SURNAME = 3
# A day that every month has, and one that none has.
_TWENTY_EIGHTH = ascii_array("28")
_THIRTY_SECOND = ascii_array("32")

# An occurrence of a key that is likely enough to be a link.
MENTION = np.dtype(
    [
        ("first", np.int32),
        ("last", np.int32),
        ("key", np.int32),
        ("case", np.uint8),
        ("skipped", np.uint8),
        ("is_exact", np.bool_),
        ("is_date", np.bool_),
        ("is_padded_acronym", np.bool_),
    ],
    align=True,
)
Mention = Any  # one MENTION record


def _ranking_type(senses: int) -> np.dtype[Any]:
    """Return a record of one key's senses: their summed weight, their capitalised links, and the heaviest in order."""
    # The key is plus one, so that zeros are a ranking of no key. The last of `best` is scratch space.
    counts = [(name, np.int32) for name in ("key", "weight", "capitalised", "count")]
    return np.dtype([*counts, ("best", np.int32, senses + 1)])


_RANKING = _ranking_type(SETTINGS.max_senses)
_GIVEN_RANKING = _ranking_type(GIVEN.max_senses)


class Speller(NamedTuple):
    """What a kernel needs to spell a phrase anew and look it up."""

    keys: Index  # of the dictionary
    data: Array  # scratch space for the phrase's UTF-8
    tokens: Array  # and for its tokens

    @classmethod
    def of(cls, keys: Index) -> "Speller":
        most_bytes = 2 * _LONGEST_PHRASE_BYTES  # with a stop after every letter
        return cls(keys, np.empty(most_bytes + 1, np.uint8), token_buffer(most_bytes))


@inlined
def can_respell(text: Text, first: int, last: int) -> bool:
    """Return whether a span fits in a `Speller`."""
    return bool(text.tokens.last_byte[last - 1] - text.tokens.first_byte[first] <= _LONGEST_PHRASE_BYTES)


# The dictionary.


@inlined
def _link_probabilities(counts: Counts, key: int, case: int) -> tuple[float, float, int]:
    """Return a key's link probability, the same in one letter case, and the number of articles that have the key.

    Both are smoothed. The first has a prior of a half, with the weight of half an article. The second has the first as
    its prior, with the weight of one article.
    """
    row = key * _CASE_COUNT
    seen = linked = 0
    for other_case in range(_CASE_COUNT):
        seen += counts.seen[row + other_case]
        linked += counts.linked[row + other_case]
    overall = (linked + 0.25) / (seen + 0.5)
    return overall, (counts.linked[row + case] + overall) / (counts.seen[row + case] + 1), seen


@routine
def _key_with_day(speller: Speller, text: Text, first: int, last: int, number: int, day: Array) -> int:
    """Return the key of a span in which the token `number` is replaced by `day`, or -1."""
    tokens = text.tokens
    length = copy(text.data, tokens.first_byte[first], tokens.first_byte[number], speller.data, 0)
    length = copy(day, 0, len(day), speller.data, length)
    length = copy(text.data, tokens.last_byte[number], tokens.last_byte[last - 1], speller.data, length)
    return key_of_phrase(speller.keys, speller.data, 0, length, speller.tokens)


@inlined
def _has_any_capital(alphabet: Array, text: Text, token: int) -> bool:
    offset = text.tokens.first_byte[token]
    while offset < text.tokens.last_byte[token]:
        point, offset = decode(text.data, offset)
        if first_unit(alphabet, point)[0] & UPPER:
            return True
    return False


@inlined
def _is_date(speller: Speller, text: Text, first: int, last: int, case: int) -> bool:
    """Return whether a span has no word, is a number with one lower-case word after it, or is a day of a month.

    It is a day if the dictionary has the same phrase with the number 28, and not with 32. So "May 13" is one in any
    language, and "Apollo 13" is not. "1990s" is a number, and "3M" is a word.
    """
    shape = text.tokens.shape
    has_word = False
    number = 0  # the last token that is one
    for token in range(first, last):
        if shape[token] & IS_NUMBER and not _has_any_capital(speller.keys.alphabet, text, token):
            number = token
        elif shape[token] & (IS_WORD | IS_CHARACTER | IS_NUMBER):
            has_word = True
    if not has_word or (number == first and last - first <= 2 and case == LOWER_CASE):
        return True
    if not number or last - first > _LONGEST_DAY or not can_respell(text, first, last):
        return False
    has_twenty_eighth = _key_with_day(speller, text, first, last, number, _TWENTY_EIGHTH) >= 0
    return has_twenty_eighth and _key_with_day(speller, text, first, last, number, _THIRTY_SECOND) < 0


@inlined
def _joins_list_items(text: Text, first: int, last: int) -> bool:
    """Return whether a span starts a line and goes on to the next, so that the line break is not word wrap."""
    has_break = False
    for token in range(first + 1, last):
        has_break |= opens_line(text.data, text.tokens, token)
    return has_break and opens_line(text.data, text.tokens, first)


@inlined
def _is_padded_acronym(counts: Counts, alphabet: Array, text: Text, first: int, last: int) -> bool:
    """Return whether a span is a plain word and an acronym, like "the WHO". As a name, it is the acronym's alone."""
    if last - first != 2 or text.tokens.stop[first + 1] - text.tokens.start[first + 1] < 2:
        return False
    is_acronym = is_in_capitals(alphabet, text, first + 1) and not is_in_capitals(alphabet, text, first)
    return is_acronym and capitalised_share(counts.words, text.tokens.word[first]) < MAX_PLAIN_SHARE


@kernel
def _list_mentions(counts: Counts, speller: Speller, text: Text, found: Occurrences, out: Array) -> int:
    """Write a MENTION for each occurrence whose link probability is not hopeless, and return their number."""
    count = 0
    for at in range(len(found.key)):
        first = found.first[at]
        last = found.last[at]
        _, in_case, _ = _link_probabilities(counts, found.key[at], found.case[at])
        if in_case >= SETTINGS.min_prior and not _joins_list_items(text, first, last):
            mention = out[count]
            mention.first = first
            mention.last = last
            mention.key = found.key[at]
            mention.case = found.case[at]
            mention.skipped = found.skipped[at]
            mention.is_exact = found.is_exact[at]
            mention.is_date = _is_date(speller, text, first, last, mention.case)
            mention.is_padded_acronym = _is_padded_acronym(counts, speller.keys.alphabet, text, first, last)
            count += 1
    return count


@inlined
def _rank_senses(counts: Counts, senses: Senses, key: int, ranking: Any) -> None:
    """Fill in a key's _RANKING, by insertion sort. A sense's weight is its links, plus 1 if the key is its title.

    Ties go by the entity's number, because the dictionary's own order would leak the links of held-out articles.
    """
    ranking.key = key + 1
    ranking.weight = ranking.capitalised = ranking.count = 0
    for sense in range(senses.starts[key], senses.starts[key + 1]):
        weight = counts.links[sense] + counts.is_name[sense]
        if weight > 0:
            ranking.weight += weight
            ranking.capitalised += counts.capitalised[sense]
            place = ranking.count
            ranking.count = min(ranking.count + 1, len(ranking.best) - 1)
            while place:
                other = ranking.best[place - 1]
                lead = counts.links[other] + counts.is_name[other] - weight
                if lead > 0 or (lead == 0 and senses.entity[other] < senses.entity[sense]):
                    break
                ranking.best[place] = other
                place -= 1
            ranking.best[place] = sense


@kernel
def _list_senses(counts: Counts, senses: Senses, mentions: Array, is_given: bool, rankings: Array, out: Array) -> int:
    """Write a candidate for each likely sense of each mention, or for every ranked one if it `is_given`.

    Return their number. `rankings` starts as zeros, and is a cache, since a common phrase may have thousands of senses.
    """
    count = 0
    for mention in mentions:
        ranking = rankings[mention.key % len(rankings)]
        if ranking.key != mention.key + 1:
            _rank_senses(counts, senses, mention.key, ranking)
        overall, in_case, seen = _link_probabilities(counts, mention.key, mention.case)
        for place in range(min(ranking.count, 1) if mention.is_date else ranking.count):
            sense = ranking.best[place]
            commonness = (counts.links[sense] + counts.is_name[sense]) / ranking.weight
            if in_case * commonness < SETTINGS.min_prior and not is_given:
                break
            entity = senses.entity[sense]
            if senses.kinds[entity] == COMMON:
                is_wanted = is_given or senses.describes_people[entity] >= 255 * SETTINGS.role_share
                if in_case * commonness < SETTINGS.firm_prior and mention.case == LOWER_CASE and not is_wanted:
                    continue
            elif mention.is_padded_acronym:
                continue
            candidate = out[count]
            count += 1
            kind = CALENDAR if mention.is_date else senses.kinds[entity]
            start_candidate(candidate, mention.first, mention.last, entity, kind)
            set_prior(candidate, Evidence.DICTIONARY, in_case * commonness)
            candidate.skipped = mention.skipped
            evidence = candidate.evidence
            evidence[Evidence.LINK_PROBABILITY] = overall
            evidence[Evidence.CASE_LINK_PROBABILITY] = in_case
            evidence[Evidence.CASE_SEEN] = counts.seen[mention.key * _CASE_COUNT + mention.case]
            evidence[Evidence.LOWER_CASE_SHARE] = counts.seen[mention.key * _CASE_COUNT + LOWER_CASE] / (seen + 1)
            evidence[Evidence.PHRASE_LINKS] = ranking.weight
            evidence[Evidence.IS_EXACT] = mention.is_exact
            evidence[Evidence.COMMONNESS] = commonness
            evidence[Evidence.LINKS] = counts.links[sense]
            evidence[Evidence.IS_TITLE] = counts.is_name[sense]
            evidence[Evidence.CAPITALISED_SHARE] = (counts.capitalised[sense] + 0.5) / (counts.links[sense] + 1)
            evidence[Evidence.SHARE_IN_PROSE] = counts.capitalised[sense] / (ranking.capitalised + 1)
    return count


def _senses_of(reading: Reading, mentions: Array, is_given: bool = False) -> Array:
    """Return the candidates of some MENTION records."""
    rankings = np.zeros(min(len(mentions), 1 << 14), _GIVEN_RANKING if is_given else _RANKING)
    out = scratch_array(len(mentions) * (GIVEN if is_given else SETTINGS).max_senses, CANDIDATE)
    return out[: _list_senses(reading.wiki.counts, reading.wiki.senses, mentions, is_given, rankings, out)]


def every_sense(reading: Reading, mentions: Array) -> Array:
    """Return the candidates of the MENTION records of given spans, which need not be likely links."""
    return _senses_of(reading, mentions, is_given=True)


def dictionary(reading: Reading, speller: Speller) -> Array:
    """Propose the senses of each phrase that the dictionary has."""
    mentions = np.empty(len(reading.occurrences.key), MENTION)
    count = _list_mentions(reading.wiki.counts, speller, reading.text, reading.occurrences, mentions)
    return _senses_of(reading, mentions[:count])


# Respellings.


@inlined
def _are_initials(alphabet: Array, text: Text, token: int) -> bool:
    """Return whether a token is a few capitals, with no stop after them."""
    is_short = text.tokens.stop[token] - text.tokens.start[token] <= _MOST_INITIALS
    return bool(
        is_short and is_in_capitals(alphabet, text, token) and not is_sign(text.data, text.tokens, token + 1, FULL_STOP)
    )


@routine
def _key_with_stops(speller: Speller, text: Text, first: int, last: int, at_end: bool) -> int:
    """Return the key of a span with more full stops, or -1.

    The stops go after its initials, so that "JK Rowling" is "J.K. Rowling", and with `at_end` also after its last word.
    """
    tokens = text.tokens
    length = 0
    copied = tokens.first_byte[first]
    for token in range(first, last - 1):
        if _are_initials(speller.keys.alphabet, text, token):
            offset = tokens.first_byte[token]
            while offset < tokens.last_byte[token]:
                offset = decode(text.data, offset)[1]
                length = copy(text.data, copied, offset, speller.data, length)
                length = encode(FULL_STOP, speller.data, length)
                copied = offset
    if not length and not at_end:
        return -1
    length = copy(text.data, copied, tokens.last_byte[last - 1], speller.data, length)
    if at_end:
        length = encode(FULL_STOP, speller.data, length)
    return key_of_phrase(speller.keys, speller.data, 0, length, speller.tokens)


@routine
def _key_with_hyphen(speller: Speller, text: Text, first: int, last: int) -> int:
    """Return the key of a span in which one space is a hyphen, or one hyphen a space, or -1."""
    tokens = text.tokens
    for token in range(first + 1, last):
        is_hyphen = is_sign(text.data, tokens, token, _HYPHEN)
        if is_hyphen or tokens.shape[token - 1] & tokens.shape[token] & HAS_CAPITAL:
            length = copy(text.data, tokens.first_byte[first], tokens.last_byte[token - 1], speller.data, 0)
            length = encode(_SPACE if is_hyphen else _HYPHEN, speller.data, length)
            length = copy(
                text.data, tokens.first_byte[token + is_hyphen], tokens.last_byte[last - 1], speller.data, length
            )
            key = key_of_phrase(speller.keys, speller.data, 0, length, speller.tokens)
            if key >= 0:
                return key
    return -1


@routine
def _add_respelling(speller: Speller, text: Text, first: int, last: int, out: Array, count: int) -> int:
    """Append a MENTION if a span is a key with other stops or hyphens, and return the new count."""
    key = _key_with_stops(speller, text, first, last, False)
    if key < 0 and not is_sign(text.data, text.tokens, last, FULL_STOP):
        key = _key_with_stops(speller, text, first, last, True)
    if key < 0:
        key = _key_with_hyphen(speller, text, first, last)
    if key < 0:
        return count
    mention = out[count]
    mention.first = first
    mention.last = last
    mention.key = key
    is_abbreviation = text.tokens.stop[last - 1] - text.tokens.start[last - 1] == 1
    mention.case = IN_CAPITALS if is_abbreviation else CAPITALISED
    mention.skipped = 0
    mention.is_exact = True
    mention.is_date = mention.is_padded_acronym = False
    return count + 1


@kernel
def _list_respellings(speller: Speller, text: Text, names: Array, out: Array) -> int:
    """Write a MENTION for each name, core or side of a bridge that can be respelled, and return their number."""
    count = 0
    for name in names:
        if not text.words[name.first].is_capital or not can_respell(text, name.first, name.last):
            continue
        count = _add_respelling(speller, text, name.first, name.last, out, count)
        if name.core > name.first:
            count = _add_respelling(speller, text, name.core, name.last, out, count)
        # A word in lower case may stand between two names, as in "U.S for China".
        first = name.first
        for token in range(name.first + 1, name.last + 1):
            if token == name.last or text.tokens.shape[token] & (IS_WORD | HAS_CAPITAL) == IS_WORD:
                if 1 < token - first < name.last - name.first:
                    count = _add_respelling(speller, text, first, token, out, count)
                first = token + 1
    return count


def respellings(reading: Reading, speller: Speller) -> Array:
    """Propose the senses of names whose stops or hyphens are not the wiki's: "U.S", "JK Rowling" and "Jay Z"."""
    mentions = scratch_array(len(reading.names) * (2 + SETTINGS.longest_name // 2), MENTION)
    count = _list_respellings(speller, reading.text, reading.names, mentions)
    if not count:
        return np.empty(0, CANDIDATE)
    candidates = _senses_of(reading, mentions[:count])
    candidates["evidence"][:, Evidence.RESPELLING] = candidates["prior"]
    return candidates


# Suffixes.


@inlined
def _suffix_after(text: Text, last: int) -> tuple[int, float]:
    """Return the end of the suffix that follows a name, or else `last`, and the least probability of its words."""
    tokens = text.tokens
    end = last
    least = 1.0
    for token in range(last, last + _LONGEST_SUFFIX):
        if opens_line(text.data, tokens, token):
            break
        if tokens.shape[token] & HAS_CAPITAL:
            probability = text.words[token].suffix
            if probability < SETTINGS.suffix_probability or not text.words[token].is_inner:
                break
            end = token + 1
            least = min(least, probability)
        elif token > end or tokens.shape[token] & IS_WORD:  # only one sign, such as a comma, may come before each word
            break
    return end, least


@kernel
def _list_suffixed(text: Text, known: Array, out: Array) -> int:
    """Copy to `out` each known organisation that has a suffix, extended over it, and return their number."""
    tokens = text.tokens
    count = 0
    for name in known:
        if name.kind == ORG and tokens.shape[name.first] & HAS_CAPITAL:
            last, probability = _suffix_after(text, name.last)
            if last > name.last:
                out[count] = name
                candidate = out[count]
                count += 1
                # A stop that ends no sentence belongs to the suffix.
                has_stop = is_sign(text.data, tokens, last, FULL_STOP)
                has_stop = has_stop and tokens.stop[last + 1] > 0 and not tokens.shape[last + 1] & HAS_CAPITAL
                candidate.last = last + has_stop
                # With a suffix the phrase is surely a name, however seldom editors link it alone.
                evidence = candidate.evidence
                evidence[Evidence.LINK_PROBABILITY] = evidence[Evidence.CASE_LINK_PROBABILITY] = probability
                evidence[Evidence.LOWER_CASE_SHARE] = 0
                set_prior(candidate, Evidence.DICTIONARY, probability * evidence[Evidence.COMMONNESS])
                set_prior(candidate, Evidence.SUFFIX, candidate.prior)
    return count


def suffixed(reading: Reading, known: Array) -> Array:
    """Propose the `known` names again with the words after them that editors' links show to add nothing, as "Corp"."""
    out = scratch_array(len(known), CANDIDATE)
    return out[: _list_suffixed(reading.text, known, out)]


# Surnames.


@inlined
def _copy_stem(text: Text, token: int, cut: int, out: Array, length: int) -> int:
    """Copy a token without its last `cut` letters to `out[length:]`, and return the new length."""
    stop = text.tokens.last_byte[token]
    for _ in range(cut):
        stop = character_before(text.data, stop)
    return copy(text.data, text.tokens.first_byte[token], stop, out, length)


@routine
def _find_surname(surnames: Array, speller: Speller, text: Text, first: int, last: int, longest_cut: int) -> int:
    """Return the position of a span among the `surnames`, or -1. Its first and last words may lose an ending."""
    tokens = text.tokens
    end = last - 1
    spare_at_end = tokens.stop[end] - tokens.start[end] - SHORTEST_STEM
    spare_at_start = tokens.stop[first] - tokens.start[first] - SHORTEST_STEM if first < end else 0
    for end_cut in range(max(min(longest_cut, spare_at_end), 0) + 1):
        for start_cut in range(max(min(longest_cut, spare_at_start), 0) + 1 if end_cut else 1):
            length = 0
            if first < end:
                length = _copy_stem(text, first, start_cut, speller.data, length)
                length = copy(text.data, tokens.last_byte[first], tokens.first_byte[end], speller.data, length)
            length = _copy_stem(text, end, end_cut, speller.data, length)
            token_count = tokenise(speller.keys.alphabet, speller.data, 0, length, speller.tokens)
            position = position_in(surnames, loose_hash_of(speller.tokens, token_count))
            if position >= 0:
                return position
    return -1


class Bearers(NamedTuple):
    """The people whom short names most often mean, and how far a name's words may be inflected."""

    names: NameStatistics
    page_ids: Array  # of the lexicon's entities
    longest_cut: int


@routine
def _add_bearer(bearers: Bearers, speller: Speller, text: Text, first: int, last: int, out: Array, count: int) -> int:
    """Append a candidate for the person whom a span most often means, if there is one, and return the new count."""
    if not can_respell(text, first, last):
        return count
    names = bearers.names
    position = _find_surname(names.surnames, speller, text, first, last, bearers.longest_cut)
    entity = position_in(bearers.page_ids, names.bearers[position]) if position >= 0 else NO_ENTITY
    if entity == NO_ENTITY:
        return count
    start_candidate(out[count], first, last, entity, PER)
    set_prior(out[count], Evidence.SURNAME, names.bearer_shares[position])
    out[count].evidence[Evidence.BEARER_LINKS] = names.bearer_links[position]
    return count + 1


@kernel
def _list_surnames(bearers: Bearers, speller: Speller, text: Text, names: Array, out: Array) -> int:
    """Write a candidate for each span that may be a person's short name, and return their number."""
    count = 0
    for name in names:
        count = _add_bearer(bearers, speller, text, name.core, name.last, out, count)
    # Nothing marks a name in the other scripts. It may be any caseless word, or open any stretch of Han or Hangul.
    words = text.words
    for token in range(1, len(words)):
        script = words[token].script
        if script == CASELESS:
            count = _add_bearer(bearers, speller, text, token, token + 1, out, count)
        elif script in (HAN, HANGUL) and not (
            words[token - 1].script == script and touches_previous(text.tokens, token)
        ):
            for end in range(token + 1, token + _LONGEST_UNSPACED_SURNAME):
                if words[end].script != script or not touches_previous(text.tokens, end):
                    break
                count = _add_bearer(bearers, speller, text, token, end + 1, out, count)
    return count


def surnames(reading: Reading, speller: Speller) -> Array:
    """Propose the person who has most of the links among those with a surname, or with a given name and a surname."""
    lexicon = reading.wiki.lexicon
    bearers = Bearers(reading.wiki.names, lexicon.page_ids, LONGEST_ENDING if lexicon.is_inflected else 0)
    out = scratch_array(len(reading.names) + len(reading.text.words), CANDIDATE)
    return out[: _list_surnames(bearers, speller, reading.text, reading.names, out)]


# Names that the wiki lacks.


@inlined
def _add_new_name(first: int, last: int, probabilities: Array, share: float, out: Array, count: int) -> int:
    """Append a candidate with no entity and the likeliest kind of name, unless it is hopeless. Return the new count."""
    kind = PER
    for other in range(PER + 1, PREDICTED_KIND_COUNT):
        kind = other if probabilities[other] > probabilities[kind] else kind
    prior = share * (1 - probabilities[COMMON])
    if prior < SETTINGS.min_prior:
        return count
    start_candidate(out[count], first, last, NO_ENTITY, kind)
    set_prior(out[count], Evidence.NEW_NAME, prior)
    return count + 1


@kernel
def _list_new_names(statistics: NameStatistics, text: Text, names: Array, probabilities: Array, out: Array) -> int:
    """Write a candidate for each name and for its core, and return their number. `probabilities` is scratch space."""
    count = 0
    for name in names:
        kind_probabilities(statistics, text, name.core, name.last, probabilities)
        if text.words[name.core].follows_honorific:
            probabilities[:] = 0
            probabilities[PER] = 1
        whole_share = 1.0
        if name.core > name.first:
            # What comes before the core is a title only if the core is a person.
            count = _add_new_name(name.core, name.last, probabilities, probabilities[PER], out, count)
            whole_share -= probabilities[PER]
            kind_probabilities(statistics, text, name.first, name.last, probabilities)
        count = _add_new_name(name.first, name.last, probabilities, whole_share, out, count)
    return count


def new_names(reading: Reading) -> Array:
    """Propose that each span that is written as a name is one that the wiki has no page for."""
    out = scratch_array(2 * len(reading.names), CANDIDATE)
    probabilities = np.empty(PREDICTED_KIND_COUNT)
    return out[: _list_new_names(reading.wiki.names, reading.text, reading.names, probabilities, out)]


def known_phrases(reading: Reading) -> Array:
    """Return the merged candidates of the dictionary alone, for the baseline."""
    return merged([dictionary(reading, Speller.of(reading.wiki.lexicon.matcher.keys))])


def propose(
    reading: Reading, as_antecedents: Callable[[Array], Array] | None = None, preferences: Preferences | None = None
) -> Array:
    """Return the merged candidates of all the generators.

    `as_antecedents` changes the candidates that short forms may refer back to, as a user's own names do. `preferences`
    are those of a user's gold links.
    """
    lexicon = reading.wiki.lexicon
    speller = Speller.of(lexicon.matcher.keys)
    known = dictionary(reading, speller)
    variants = [respellings(reading, speller), suffixed(reading, known), surnames(reading, speller)]
    names = merged([known, *variants, new_names(reading), borrowed(reading, known)])
    antecedents = as_antecedents(names) if as_antecedents else names
    short_forms = referring_back(lexicon, reading.text, antecedents, reading.wiki.names.shortened_lengths)
    candidates = merged([names, short_forms]) if len(short_forms) else names
    if preferences:
        candidates = merged([candidates, preferences.propose(reading, candidates)])
    add_document_evidence(reading.text.tokens, candidates)
    return candidates
