"""Compute the features of candidates: the generators' evidence, and a group of features from each function here.

Candidates come merged, so those of one span are adjacent, and in whole passages. A *passage* is a stretch of a few
hundred tokens that shares one context. A *run* is a sequence of tokens that looks like one name. Tokens are numbered
across the batch, and a span from token `first` to `last` excludes `last`. A model is saved with its features' names.
"""

import math
from itertools import pairwise

import numpy as np

from mboe_annotate.entity_types.context_words import FEATURE_COUNT, word_beside
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, MISC, ORG, PER, PREDICTED_KIND_COUNT
from mboe_annotate.entity_types.saved import NameStatistics
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import EVIDENCE_COUNT, Evidence, group_end
from mboe_annotate.wifi.counts import (
    BESIDE_LINK,
    BESIDE_PHRASE,
    LEFT,
    RIGHT,
    WORD_CAPITALISED,
    Counts,
    Graph,
    Senses,
    capitalised_share,
    count_of,
    links_beside,
)
from mboe_annotate.wifi.relatedness import RELATEDNESS_FEATURES, add_relatedness
from mboe_annotate.wifi.words import (
    FULL_STOP,
    Reading,
    Text,
    is_person_cue,
    is_sign,
    kind_probabilities,
    kinds_by_context,
    opens_line,
    touches_previous,
)
from mboe_core.native.hashing import scramble
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import POINT_MASK, UPPER, first_unit
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, IS_CHARACTER, IS_NUMBER, IS_WORD
from mboe_dictionaries.matcher.tokens import token_buffer, tokenise
from mboe_dictionaries.truecasing.case_tables import STEPS
from mboe_dictionaries.truecasing.restoring import ALL_LOWER

_ENTITY_FEATURES = (
    "prior",
    "is_known",  # whether the candidate has a page
    *("is_common", "is_person", "is_organisation", "is_place", "is_other_name", "is_calendar"),
    "describes_people",  # the share of its links that are in the leads of biographies, as for "composer"
)
_SPAN_FEATURES = (
    *("tokens", "characters", "script"),
    *("first_shape", "last_shape"),  # such as a lower-case word, a number or a sign
    "is_inner",  # whether it is inside a sentence
    "name_like",  # the share of capitals among the uses of its last word
    "capitalised_uses",  # how often its last word has a capital in the wiki
    "uses_per_link",  # those uses for each link to the bearer of a surname
    "case_fit",  # the share of the sense's links that are written in this case
)
_BOUNDARY_FEATURES = (
    *("shape_before", "shape_after", "touches_before", "touches_after"),
    *("run_before", "run_after"),  # the tokens of its run on each side
    *("name_like_before", "name_like_after"),  # that of a capitalised neighbour, or how far a bridge leads to one
    *("linked_before", "linked_after"),  # the share of phrases beside this word that are links
    *("follows_title", "follows_given_name", "opens_with_given_name"),
    "suffix_after",  # the probability that the next word adds nothing to a name
)
_CONTEXT_FEATURES = (
    *("word_before", "word_after"),  # the share of the entity's links that have the same neighbour
    "words_fit",  # the log of how much more often than by chance they have these neighbours
    "kind_fit",  # the log of how much likelier the neighbours make the entity's kind
    "kind_lead",  # kind_fit minus that of the best other kind
    *("person_fit", "common_fit"),  # the same log ratio for PER and for COMMON
    "beside_person",  # whether a neighbour mostly stands beside people's names
    "kind_probability",  # that of the entity's kind, by the span's own words and its neighbours
)
_CASE_FEATURES = (
    "capital_log_odds",  # how sure it is that the span has a capital, by the truecaser and by the words beside it
    "line_style",  # where that is in doubt, whether its line was in lower case, in capitals or in Title Case
    "chat_doubt",  # in lower case, the log odds that the neighbours give for a common word and against this name
)
_TITLE_FEATURES = (
    "title_case_differs",  # the span's words that the title writes in another case, as in "Islamic State"
    "title_capitals_differ",  # those that only one of the two writes in capitals, as with "The WHO" and The Who
    "title_words",  # the words of the entity's title that the span lacks
    "title_in_passage",  # the share of those that the passage has, as "Texas" supports Paris, Texas
    "title_numbers_missing",
    "title_goes_on",  # whether the next word is the title's, or is short for it, as in "Paris, TX"
    "has_qualifier",  # whether the title ends in brackets
)
_RIVAL_FEATURES = (
    "longer_new_name",  # the highest prior of a name that the wiki lacks, on a longer span that overlaps this one
    "shorter_prior",  # the highest prior from either wiki's dictionary on an overlapping span that is no longer
    "shorter_name_odds",  # and the highest NAME_ODDS of a borrowed name there
    "shorter_reference",  # and for a short form or an acronym there
    # The same prior for a shorter span that starts or ends where this one does, and for a span right beside it. These
    # show that a run of capitals is several names, as it often is in a language that has no prepositions.
    *("name_at_start", "name_at_end", "name_before", "name_after"),
    *("rival_prior", "rival_links"),  # the highest prior and the most links of the span's other dictionary senses
    *("rival_person", "rival_thing"),  # the highest prior of a full name that gives the span another meaning
    "rival_borrowed",  # the highest prior of the span's other borrowed senses
    "rival_title_goes_on",
    *("relatedness_behind", "given_terms_behind", "best_article_behind"),  # how far under the span's best it is
)
_COMPUTED = (
    *_ENTITY_FEATURES,
    *_SPAN_FEATURES,
    *_BOUNDARY_FEATURES,
    *_CONTEXT_FEATURES,
    *_CASE_FEATURES,
    *_TITLE_FEATURES,
    *RELATEDNESS_FEATURES,
    *_RIVAL_FEATURES,
)
FEATURES = (*(evidence.name.lower() for evidence in Evidence), *_COMPUTED)
_ROW = np.dtype([("evidence", np.float32, EVIDENCE_COUNT), *((name, np.float32) for name in _COMPUTED)])

# The shapes of a token.
_EDGE, _SIGN, _COMMA, _NUMBER, _CHARACTER, _LOWER_WORD, _CAPITALISED_WORD = range(7)
_COMMA_BYTE = ord(",")
_CLOSING_BRACKET = ord(")")
# The log odds of a capital that the writer put there. A guess that is as sure gets the very same features.
_WRITTEN_CASE = 5.0
LONGEST_TITLE_BYTES = 255  # MediaWiki's limit
_SLICE_CANDIDATES = 4096
_WORD_SLOTS = 1 << 13  # of the table of a passage's words


@routine
def _entity_features(senses: Senses, candidates: Array, out: Array) -> None:
    """Copy the generators' evidence, and describe each candidate's entity."""
    for row, candidate in enumerate(candidates):
        features = out[row]
        for column in range(EVIDENCE_COUNT):
            features.evidence[column] = candidate.evidence[column]
        features.prior = candidate.prior
        features.is_common = candidate.kind == COMMON
        features.is_person = candidate.kind == PER
        features.is_organisation = candidate.kind == ORG
        features.is_place = candidate.kind == LOC
        features.is_other_name = candidate.kind == MISC
        features.is_calendar = candidate.kind == CALENDAR
        if candidate.entity >= 0:
            features.is_known = True
            features.describes_people = senses.describes_people[candidate.entity] / 255


@inlined
def _shape_of(text: Text, token: int) -> int:
    shape = text.tokens.shape[token]
    if shape & IS_NUMBER:
        return _NUMBER
    if shape & IS_WORD:
        return _CAPITALISED_WORD if text.words[token].is_capital else _LOWER_WORD
    if shape & IS_CHARACTER:
        return _CHARACTER
    return _COMMA if is_sign(text.data, text.tokens, token, _COMMA_BYTE) else _SIGN


@routine
def _span_features(counts: Counts, text: Text, candidates: Array, out: Array) -> None:
    """Describe how each candidate's span is written."""
    tokens = text.tokens
    for row, candidate in enumerate(candidates):
        features = out[row]
        first = candidate.first
        end = candidate.last - 1
        features.tokens = candidate.last - first
        features.characters = tokens.stop[end] - tokens.start[first]
        features.script = text.words[first].script
        # A person's name may open with a particle in lower case, as "de Gaulle" does.
        features.first_shape = _shape_of(text, end if candidate.kind == PER else first)
        features.last_shape = _shape_of(text, end)
        features.is_inner = text.words[first].is_inner
        features.name_like = capitalised_share(counts.words, tokens.word[end])
        features.capitalised_uses = count_of(counts.words, WORD_CAPITALISED, tokens.word[end], LEFT, 0)
        if candidate.evidence[Evidence.SURNAME]:
            features.uses_per_link = features.capitalised_uses / (candidate.evidence[Evidence.BEARER_LINKS] + 1)
        has_capital = (tokens.shape[first] | tokens.shape[end]) & HAS_CAPITAL > 0
        capitalised = candidate.evidence[Evidence.CAPITALISED_SHARE]
        features.case_fit = capitalised if has_capital else 1 - capitalised


@inlined
def _linked_share(counts: Counts, word: np.uint64, side: int, is_lower: bool) -> float:
    """Return the smoothed share of the phrases beside a word that are links."""
    linked = count_of(counts.words, BESIDE_LINK, word, side, is_lower)
    return (linked + 1) / (count_of(counts.words, BESIDE_PHRASE, word, side, is_lower) + 5)


@inlined
def _before_titles(text: Text, first: int) -> int:
    """Return where a person's name starts if its title, such as "Mr." or "Prime Minister", counts as part of it."""
    if text.words[first].follows_honorific:
        first -= 1 + is_sign(text.data, text.tokens, first - 1, FULL_STOP)
    elif text.words[first - 1].is_title:
        first = text.words[first].run_first
    return first


@routine
def _boundary_features(counts: Counts, text: Text, candidates: Array, out: Array) -> None:
    """Describe the evidence that each span is a whole name, and not part of a longer one."""
    tokens = text.tokens
    for row, candidate in enumerate(candidates):
        features = out[row]
        last = candidate.last
        features.opens_with_given_name = text.words[candidate.first].is_given
        is_lower = not (tokens.shape[candidate.first] | tokens.shape[last - 1]) & HAS_CAPITAL
        first = _before_titles(text, candidate.first) if candidate.kind == PER else candidate.first
        features.follows_title = first < candidate.first
        opening = text.words[first]
        before = text.words[first - 1]
        after = text.words[last]
        if not opens_line(text.data, tokens, first):
            features.shape_before = _shape_of(text, first - 1)
            is_opener = before.is_ordinary and not before.is_inner
            features.name_like_before = max(before.name_like * (before.is_capital and not is_opener), before.bridging)
            features.follows_given_name = before.is_given
        if not opens_line(text.data, tokens, last):
            features.shape_after = _shape_of(text, last)
            features.name_like_after = max(after.name_like * after.is_capital, after.bridging)
            features.suffix_after = after.suffix
        features.touches_before = touches_previous(tokens, first)
        features.touches_after = touches_previous(tokens, last)
        features.run_before = first - opening.run_first
        features.run_after = text.words[last - 1].run_last - last
        features.linked_before = _linked_share(counts, tokens.word[first - 1], LEFT, is_lower)
        features.linked_after = _linked_share(counts, tokens.word[last], RIGHT, is_lower)


@routine
def _word_features(counts: Counts, graph: Graph, text: Text, candidates: Array, out: Array) -> None:
    """Describe how well the word on each side suits each candidate's entity. This needs its `generality`."""
    tokens = text.tokens
    for row, candidate in enumerate(candidates):
        if candidate.entity < 0:
            continue
        features = out[row]
        is_lower = not tokens.shape[candidate.first] & HAS_CAPITAL
        for side in (LEFT, RIGHT):
            word = tokens.word[candidate.first - 1 if side == LEFT else candidate.last]
            links = links_beside(counts, word, side, candidate.entity)
            phrases = count_of(counts.words, BESIDE_PHRASE, word, side, is_lower)
            by_chance = features.generality * phrases / (len(graph.inlinks) + 1)
            features.words_fit += math.log((links + 0.5) / (by_chance + 0.5))
            if side == LEFT:
                features.word_before = links / (features.generality + 2)
            else:
                features.word_after = links / (features.generality + 2)


@routine
def _kind_features(names: NameStatistics, text: Text, candidates: Array, by_kind: Array, out: Array) -> None:
    """Describe how well each candidate's kind suits its span and the words beside it. `by_kind` is scratch space."""
    tokens = text.tokens
    log_ratios = by_kind[:PREDICTED_KIND_COUNT]
    probabilities = by_kind[PREDICTED_KIND_COUNT:]
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        first = candidates[start].first
        last = candidates[start].last
        kinds_by_context(names, tokens, first, last, log_ratios)
        kind_probabilities(names, text, first, last, probabilities)
        cues = 0
        for feature in range(FEATURE_COUNT):
            cues += is_person_cue(names.beside_people, word_beside(tokens, first, last, feature))
        for row in range(start, stop):
            features = out[row]
            kind = COMMON if candidates[row].kind == CALENDAR else candidates[row].kind  # dates have no column
            best_other = -np.inf
            for other in range(PREDICTED_KIND_COUNT):
                best_other = best_other if other == kind else max(best_other, log_ratios[other])
            features.kind_fit = log_ratios[kind]
            features.kind_lead = log_ratios[kind] - best_other
            features.person_fit = log_ratios[PER]
            features.common_fit = log_ratios[COMMON]
            features.beside_person = cues
            features.kind_probability = probabilities[kind]
        start = stop


@routine
def _case_features(text: Text, guesses: Array, candidates: Array, out: Array) -> None:
    """Describe how far each span's capitals are only the truecaser's guess. This needs the features of kinds."""
    tokens = text.tokens
    for row, candidate in enumerate(candidates):
        features = out[row]
        features.capital_log_odds = _WRITTEN_CASE
        features.chat_doubt = -_WRITTEN_CASE
        if not len(guesses) or not tokens.shape[candidate.first] & HAS_CAPITAL:
            continue
        guess = guesses[tokens.first_byte[candidate.first]]
        name_fit = features.kind_fit - features.common_fit
        log_odds = guess.log_odds / STEPS + name_fit
        # A word that the wiki never has in lower case is in no doubt.
        is_word = candidate.last - candidate.first == 1
        has_lower_case = candidate.evidence[Evidence.LOWER_CASE_SHARE] > 0
        is_only_capitalised = is_word and candidate.evidence[Evidence.DICTIONARY] and not has_lower_case
        if guess.style and log_odds < _WRITTEN_CASE and not is_only_capitalised:
            features.capital_log_odds = log_odds
            features.line_style = guess.style
            if guess.style == ALL_LOWER and candidate.kind != COMMON:
                if has_lower_case:
                    features.chat_doubt = -name_fit
                elif text.words[candidate.first + 1].bridging:
                    # The first word of "president of turkey" may be a common one before a name.
                    features.chat_doubt = 2 - log_odds


@inlined
def _case_of(alphabet: Array, data: Array, start: int, stop: int) -> int:
    """Return how many of a word's first two letters are capitals."""
    capitals = 0
    for _ in range(2):
        if start < stop:
            point, start = decode(data, start)
            capitals += first_unit(alphabet, point)[0] & UPPER > 0
    return capitals


@inlined
def _is_short_for(alphabet: Array, text: Text, token: int, data: Array, offset: int, stop: int) -> bool:
    """Return whether a token starts as the word `data[offset:stop]` does, and has only its letters, in order."""
    position = text.tokens.first_byte[token]
    is_first = True
    while position < text.tokens.last_byte[token] and offset < stop:
        point, after = decode(text.data, position)
        letter, offset = decode(data, offset)
        if first_unit(alphabet, point)[0] & POINT_MASK == first_unit(alphabet, letter)[0] & POINT_MASK:
            position = after
        elif is_first:
            return False
        is_first = False
    return bool(position == text.tokens.last_byte[token])


@kernel
def _title_features(
    alphabet: Array, titles: Strings, text: Text, candidates: Array, title: Array, passage_of_word: Array, out: Array
) -> None:
    """Describe how much of each entity's title is in the text around its span.

    `title` is scratch space for tokens. `passage_of_word` starts as zeros, and is a hash table of a passage's words.
    """
    tokens = text.tokens
    passage = 0
    for row, candidate in enumerate(candidates):
        if text.words[candidate.first].passage != passage:
            passage = token = text.words[candidate.first].passage
            while text.words[token].passage == passage:
                passage_of_word[tokens.word[token] % np.uint64(_WORD_SLOTS)] = passage
                token += 1
        if candidate.entity < 0:
            continue
        features = out[row]
        start = titles.offsets[candidate.entity]
        stop = titles.offsets[candidate.entity + 1]
        if not 0 < stop - start <= LONGEST_TITLE_BYTES:
            continue
        features.has_qualifier = titles.data[stop - 1] == _CLOSING_BRACKET
        following = candidate.last + is_sign(text.data, tokens, candidate.last, _COMMA_BYTE)
        found = 0
        for part in title[: tokenise(alphabet, titles.data, start, stop, title)]:
            word = scramble(part.hash)
            lead_byte = titles.data[start + part.first_byte]
            is_new = part.stop - part.start > 1 or lead_byte > 0x7F
            for token in range(candidate.first, candidate.last):
                if tokens.word[token] == word:
                    is_new = False
                    written = _case_of(alphabet, text.data, tokens.first_byte[token], tokens.last_byte[token])
                    in_title = _case_of(alphabet, titles.data, start + part.first_byte, start + part.last_byte)
                    # A title's first letter is always a capital.
                    features.title_case_differs += written != in_title and part.start > 0
                    features.title_capitals_differ += (written == 2) != (in_title == 2)
            if is_new:
                features.title_words += 1
                is_in_passage = passage_of_word[word % np.uint64(_WORD_SLOTS)] == passage
                found += is_in_passage
                features.title_numbers_missing += not is_in_passage and 0x30 <= lead_byte <= 0x39
                is_long_name = (
                    tokens.shape[following] & HAS_CAPITAL and tokens.stop[following] - tokens.start[following] > 1
                )
                if is_long_name and _is_short_for(
                    alphabet, text, following, titles.data, start + part.first_byte, start + part.last_byte
                ):
                    features.title_goes_on = True
                    found += not is_in_passage
        features.title_in_passage = found / features.title_words if features.title_words else 1


@routine
def _overlap_features(text: Text, candidates: Array, out: Array) -> None:
    """Describe the candidates on other spans that overlap or touch each candidate's, within its passage."""
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        one = candidates[start]
        later = stop
        while later < len(candidates) and candidates[later].first <= one.last:
            other = candidates[later]
            if text.words[other.first].passage == text.words[one.first].passage:
                for row in range(start, stop):
                    if other.first < one.last:
                        _add_overlap(out[row], one, other)
                        _add_overlap(out[later], other, candidates[row])
                    else:
                        out[row].name_after = max(out[row].name_after, _name_prior(other))
                        out[later].name_before = max(out[later].name_before, _name_prior(candidates[row]))
            later += 1
        start = stop


@inlined
def _name_prior(candidate: np.record) -> float:
    """Return a candidate's prior in either wiki's dictionary."""
    return float(max(candidate.evidence[Evidence.DICTIONARY], candidate.evidence[Evidence.BORROWED]))


@inlined
def _add_overlap(features: np.record, own: np.record, other: np.record) -> None:
    is_longer = other.last - other.first > own.last - own.first
    if is_longer and other.entity == NO_ENTITY:
        features.longer_new_name = max(features.longer_new_name, other.prior)
    elif not is_longer and other.entity != NO_ENTITY:
        reference = max(other.evidence[Evidence.SHORT_FORM], other.evidence[Evidence.ACRONYM])
        features.shorter_reference = max(features.shorter_reference, reference)
        prior = _name_prior(other)
        features.shorter_prior = max(features.shorter_prior, prior)
        features.shorter_name_odds = max(features.shorter_name_odds, other.evidence[Evidence.NAME_ODDS])
        features.name_at_start = max(features.name_at_start, prior * (other.first == own.first))
        features.name_at_end = max(features.name_at_end, prior * (other.last == own.last))


@kernel
def _rival_features(candidates: Array, out: Array) -> None:
    """Compare each candidate with the others of its span. This needs their relatedness."""
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        for row in range(start, stop):
            features = out[row]
            for other_row in range(start, stop):
                if other_row != row:
                    other = out[other_row]
                    features.rival_prior = max(features.rival_prior, other.evidence[Evidence.DICTIONARY])
                    features.rival_links = max(features.rival_links, other.evidence[Evidence.LINKS])
                    features.rival_borrowed = max(features.rival_borrowed, other.evidence[Evidence.BORROWED])
                    features.rival_title_goes_on = max(features.rival_title_goes_on, other.title_goes_on)
                    full_name = max(other.evidence[Evidence.SHORT_FORM], other.evidence[Evidence.ACRONYM])
                    if other.is_person:
                        features.rival_person = max(features.rival_person, full_name)
                    else:
                        features.rival_thing = max(features.rival_thing, full_name)
                    features.relatedness_behind = max(
                        features.relatedness_behind, other.relatedness - features.relatedness
                    )
                    features.given_terms_behind = max(
                        features.given_terms_behind, other.given_terms - features.given_terms
                    )
                    features.best_article_behind = max(
                        features.best_article_behind, other.best_article - features.best_article
                    )
        start = stop


@kernel
def _local_features(
    counts: Counts,
    graph: Graph,
    senses: Senses,
    names: NameStatistics,
    text: Text,
    guesses: Array,
    candidates: Array,
    by_kind: Array,
    out: Array,
) -> None:
    """Compute the groups of features that read only a span and its neighbours. One kernel saves calls from Python."""
    _entity_features(senses, candidates, out)
    _span_features(counts, text, candidates, out)
    _boundary_features(counts, text, candidates, out)
    _word_features(counts, graph, text, candidates, out)
    _kind_features(names, text, candidates, by_kind, out)
    _case_features(text, guesses, candidates, out)
    _overlap_features(text, candidates, out)


def whole_passages(reading: Reading, candidates: Array) -> list[slice]:
    """Cut merged candidates into slices of whole passages, to bound their features' memory. There is at least one."""
    if len(candidates) <= _SLICE_CANDIDATES:
        return [slice(None)]
    passages = reading.text.words["passage"][candidates["first"]]
    starts = np.unique(passages.searchsorted(passages[::_SLICE_CANDIDATES])).tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(candidates)])]


def features_of(reading: Reading, candidates: Array) -> Array:
    """Return [candidates, FEATURES] for the merged candidates of some whole passages."""
    wiki = reading.wiki
    text = reading.text
    out = np.zeros(len(candidates), _ROW)
    add_relatedness(wiki.graph, text, candidates, out)
    by_kind = np.empty(2 * PREDICTED_KIND_COUNT)
    _local_features(wiki.counts, wiki.graph, wiki.senses, wiki.names, text, reading.guesses, candidates, by_kind, out)
    title = token_buffer(LONGEST_TITLE_BYTES)
    passage_of_word = np.zeros(_WORD_SLOTS, np.int32)
    _title_features(
        wiki.lexicon.matcher.keys.alphabet, wiki.lexicon.titles, text, candidates, title, passage_of_word, out
    )
    _rival_features(candidates, out)
    return out.view(np.float32).reshape(len(candidates), len(FEATURES))
