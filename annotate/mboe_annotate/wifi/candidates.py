"""The record that passes between the wikifier's steps: a *candidate*, which is a span with one thing that it may mean.

Generators propose candidates, `merged` joins them, the model scores them, and one pass selects among them. A span is
the tokens from `first` up to `last`. Merged candidates are sorted by span, and those of one span are a *group*.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from mboe_annotate.batches.columns import groups_of, hash_pairs
from mboe_annotate.entity_types.context_words import token_spans
from mboe_annotate.entity_types.kinds import MISC, NAMES
from mboe_annotate.linking.linker import Links
from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import Array, inlined, kernel
from mboe_dictionaries.matcher.occurrences import Tokens


class Evidence(IntEnum):
    """What the generators say of a candidate. Each value is at least 0, is 0 if nothing is said, and is a feature."""

    # The prior that each generator gives it.
    DICTIONARY = 0
    RESPELLING = auto()
    SUFFIX = auto()
    SURNAME = auto()
    NEW_NAME = auto()
    BORROWED = auto()
    GOLD_LINKS = auto()
    SHORT_FORM = auto()
    ACRONYM = auto()
    # From the dictionary, of the phrase.
    LINK_PROBABILITY = auto()  # the share of the articles with the phrase that link it
    CASE_LINK_PROBABILITY = auto()  # the same for the phrase in this letter case
    CASE_SEEN = auto()  # the articles that have it in this case
    LOWER_CASE_SHARE = auto()  # the share of the articles with it that have it in lower case
    PHRASE_LINKS = auto()
    IS_EXACT = auto()  # whether it is neither a spelling variant nor a word form
    # From the dictionary, of the sense.
    COMMONNESS = auto()  # its share of the phrase's links
    LINKS = auto()
    IS_TITLE = auto()  # whether the phrase is the entity's title or one of its redirects
    CAPITALISED_SHARE = auto()  # the share of its links that are capitalised in prose
    # Its share of the phrase's capitalised links in prose. In tables, "US" mostly leads to a music chart.
    SHARE_IN_PROSE = auto()
    # Of a surname.
    BEARER_LINKS = auto()  # the links to the person's page
    # Of a borrowed name. The first five are the lending wiki's.
    LENDER_SHARE = auto()  # the entity's share of the links
    LENDER_COMMONNESS = auto()
    LENDER_LINK_PROBABILITY = auto()
    LENDER_FORM_SHARE = auto()  # the share of the links that are from this form of the name to the entity
    IS_LENDER_TITLE = auto()  # whether the name is the entity's whole title, which then needs no qualifier
    NAME_ODDS = auto()  # that the span's words are this name, and not words that meet by chance
    SPELLING_COST = auto()  # the negative log probability of the least likely spelling among its words
    IS_TRANSLATED = auto()  # whether a word is read by the titles that the wikis share, and not letter by letter
    COMMON_USES = auto()  # how often this wiki has the rarest of its words without a capital
    # From coreference.
    CLOSENESS = auto()  # one over the distance to the full name, in tokens
    FOLLOWS_FULL_NAME = auto()
    TOKENS_BEFORE = auto()  # how much of the full name is left out on each side
    TOKENS_AFTER = auto()
    CHANGED_LETTERS = auto()  # in the endings of an inflected name
    # From the rest of the document.
    ELSEWHERE = auto()  # the highest prior with which another phrase of the dictionary names the entity


GENERATORS = tuple(Evidence)[: Evidence.ACRONYM + 1]
EVIDENCE_COUNT = len(Evidence)

SPAN = np.dtype([("first", np.int32), ("last", np.int32)])
CANDIDATE = np.dtype(
    [
        ("first", np.int32),
        ("last", np.int32),
        ("entity", np.int32),  # as in `linker.Links`: the lexicon's number, NO_ENTITY, a borrowed one or an own name's
        ("antecedent", np.int32),  # for a short form, the first token of its full name
        ("prior", np.float32),  # the highest of its generators'
        ("kind", np.int8),  # the entity's type. Numbers and dates are CALENDAR, and are never linked
        ("skipped", np.uint8),  # the characters of a prefix that is in the first token but is no part of the mention
        ("evidence", np.float32, EVIDENCE_COUNT),
    ],
    align=True,
)
Candidate = Any  # one CANDIDATE record
_TYPES = np.array(NAMES, object)
_LEADER = np.dtype([("phrase", np.uint64), ("prior", np.float32), ("runner_up", np.float32)])


@inlined
def start_candidate(candidate: Candidate, first: int, last: int, entity: int, kind: int) -> None:
    """Write a candidate with no evidence into an uninitialised record."""
    candidate.first = first
    candidate.last = last
    candidate.entity = entity
    candidate.kind = kind
    candidate.antecedent = 0
    candidate.skipped = 0
    candidate.prior = 0
    candidate.evidence[:] = 0


@inlined
def set_prior(candidate: Candidate, generator: Evidence, prior: float) -> None:
    """Record that a generator proposes the candidate, with this prior."""
    candidate.evidence[generator] = prior
    candidate.prior = prior


@inlined
def group_end(candidates: Array, start: int) -> int:
    """Return the end of the group that starts at `start`."""
    opening = candidates[start]
    stop = start + 1
    while stop < len(candidates) and candidates[stop].first == opening.first and candidates[stop].last == opening.last:
        stop += 1
    return stop


@kernel
def _merge(proposed: Array, order: Array, out: Array) -> int:
    """Copy the candidates to `out` in `order`, joining those with the same span and entity. Return their number."""
    count = 0
    group = 0  # where the current span's candidates start in `out`
    for index in order:
        new = proposed[index]
        if count and (new.first != out[group].first or new.last != out[group].last):
            group = count
        same = group
        while same < count and out[same].entity != new.entity:
            same += 1
        if same == count:
            out[count] = new
            count += 1
        else:
            kept = out[same]
            kept.prior = max(kept.prior, new.prior)
            kept.antecedent = kept.antecedent or new.antecedent
            for column in range(EVIDENCE_COUNT):
                kept.evidence[column] = max(kept.evidence[column], new.evidence[column])
    return count


def spans_at(tokens: Tokens, docs: Array, starts: Array, stops: Array) -> Array:
    """Return a SPAN of the tokens that each span of characters touches."""
    spans = np.empty(len(docs), SPAN)
    spans["first"], spans["last"] = token_spans(tokens, docs, starts, stops)
    return spans


def candidates_on(spans: Array, entities: Array, kinds: Array) -> Array:
    """Return a candidate for each of some records that have a span, with no evidence yet."""
    candidates = np.zeros(len(spans), CANDIDATE)
    candidates["first"] = spans["first"]
    candidates["last"] = spans["last"]
    candidates["entity"] = entities
    candidates["kind"] = kinds
    return candidates


def span_keys(candidates: Array) -> Array:
    """Return each candidate's span as one number, which sorts by `first` and then by `last`."""
    return np.asarray(candidates["first"].astype(np.int64) << 32 | candidates["last"])


def concatenated(parts: Sequence[Array]) -> Array:
    """Join arrays of candidates. A single array is returned itself, and is not copied."""
    if len(parts) == 1:
        return parts[0]
    # NumPy would copy records a field at a time, which is far slower than copying their bytes.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(CANDIDATE)


def merged(parts: Sequence[Array]) -> Array:
    """Sort candidates by span. Those with the same span and entity become one, with the evidence of them all."""
    proposed = concatenated(parts)
    order = span_keys(proposed).argsort(kind="stable")
    out = np.empty(len(proposed), CANDIDATE)
    return out[: _merge(proposed, order, out)]


def opens_span(candidates: Array) -> Array:
    """Return whether each candidate is the first of its group."""
    is_first = np.ones(len(candidates), np.bool_)
    is_first[1:] = candidates["first"][1:] != candidates["first"][:-1]
    is_first[1:] |= candidates["last"][1:] != candidates["last"][:-1]
    return is_first


def group_starts(candidates: Array) -> Array:
    """Return the index of each group's first candidate."""
    return opens_span(candidates).nonzero()[0]


def group_numbers(candidates: Array) -> Array:
    """Return the number of each candidate's group."""
    return np.asarray(opens_span(candidates).cumsum() - 1)


def best_in_group(candidates: Array, values: Array) -> Array:
    """Return, for each candidate, the index of the one in its group that has the highest of the `values`."""
    group = group_numbers(candidates)
    return np.asarray(np.lexsort((-values, group))[group_starts(candidates)][group])


@inlined
def phrase_hash(tokens: Tokens, first: int, last: int) -> np.uint64:
    """Return a hash of a span's words, in any letter case."""
    state = np.uint64(0)
    for token in range(first, last):
        state = state * MULTIPLIER + tokens.word[token]
    return state


@kernel
def _list_phrases(tokens: Tokens, candidates: Array, out: Array) -> None:
    for row, candidate in enumerate(candidates):
        out[row] = phrase_hash(tokens, candidate.first, candidate.last)


def phrase_hashes(tokens: Tokens, candidates: Array) -> Array:
    """Return each candidate's `phrase_hash`."""
    out = np.empty(len(candidates), np.uint64)
    _list_phrases(tokens, candidates, out)
    return out


@kernel
def _add_elsewhere(tokens: Tokens, candidates: Array, groups: Array, leaders: Array) -> None:
    """Set each candidate's ELSEWHERE. `groups` numbers the pairs of a document and an entity.

    `leaders` starts as zeros, and gets each group's likeliest phrase, its prior, and the best prior of another phrase.
    """
    for row, candidate in enumerate(candidates):
        leader = leaders[groups[row]]
        prior = candidate.evidence[Evidence.DICTIONARY]
        phrase = phrase_hash(tokens, candidate.first, candidate.last)
        if phrase != leader.phrase:
            leader.runner_up = max(leader.runner_up, min(prior, leader.prior))
        if prior > leader.prior:
            leader.phrase = phrase
            leader.prior = prior
    for row, candidate in enumerate(candidates):
        leader = leaders[groups[row]]
        is_leader = phrase_hash(tokens, candidate.first, candidate.last) == leader.phrase
        candidate.evidence[Evidence.ELSEWHERE] = leader.runner_up if is_leader else leader.prior


def add_document_evidence(tokens: Tokens, candidates: Array) -> None:
    """Tell each candidate how firmly other phrases of its document name the same entity."""
    groups = groups_of(hash_pairs(tokens.doc[candidates["first"]], candidates["entity"]))
    _add_elsewhere(tokens, candidates, groups, np.zeros(len(candidates), _LEADER))


def as_links(tokens: Tokens, candidates: Array, confidence: Array) -> Links:
    """Return the candidates' spans in characters, with their entities and types."""
    first = candidates["first"]
    start = tokens.start[first] + candidates["skipped"]
    stop = tokens.stop[candidates["last"] - 1]
    return Links(tokens.doc[first], start, stop, candidates["entity"], _TYPES[candidates["kind"]], confidence)


def of_links(tokens: Tokens, links: Links) -> Array:
    """Return a candidate for each link, on the tokens that it touches, with its confidence as the prior.

    A link without a type is COMMON, and one whose type is not a standard one is MISC.
    """
    candidates = np.zeros(len(links.doc), CANDIDATE)
    candidates["first"], candidates["last"] = token_spans(tokens, links.doc, links.start, links.stop)
    candidates["entity"] = links.entity
    candidates["kind"] = [NAMES.index(name) if name in NAMES else MISC for name in links.type]
    candidates["prior"] = links.confidence
    return candidates


class Decision(NamedTuple):
    """All that the three steps produced for a batch of texts."""

    tokens: Tokens
    candidates: Array
    confidence: Array  # of each candidate
    is_blocked: Array  # whether the user's own names block each candidate
    threshold: float
    links: Links  # the selected candidates, including names without a page, and the user's own names
