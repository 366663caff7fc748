"""Find the spans that look like names, whether or not the wiki has them, as input to coreference (`short_forms.py`).

A run is a sequence of tokens that looks like one name. Its core is what follows any title: "Curie" in "Senator Curie".
A short form's bearer is the person who has most of its links in the wiki. A `kind` is an entity type. Tokens are
numbered across all the texts that were scanned together, and a span from token `first` to `last` excludes `last`.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns, hash_pairs, looked_up
from mboe_annotate.entity_types.context_words import words_beside, words_inside
from mboe_annotate.entity_types.kinds import CALENDAR, PER
from mboe_annotate.wifi.counts import WORD_CAPITALISED, Counts
from mboe_annotate.wifi.scripts import HAN, HANGUL, KATAKANA, MIDDLE_DOT
from mboe_annotate.wifi.words import TokenTraits
from mboe_core.arrays import Array, expand_ranges

# A word that occurs more often than this for each link to its bearer mostly means something else, as "Bay" does. The
# value is not tuned: it is about how often an article names a person whom it links once.
USES_FOR_A_LINK = 10


def _runs(words: TokenTraits) -> tuple[Array, Array, Array]:
    """Return each run's first token, the first token of its core, and its end.

    The core starts after the run's last title or ordinary word, which is a word that usually has no capital.
    """
    first = (words.is_part & (words.run_first == words.numbers)).nonzero()[0]
    last = words.run_last[first]
    capitals = words.is_capital.nonzero()[0]
    cores = np.zeros(len(words.numbers), np.intp)
    cores[capitals[1:]] = capitals[1:] * (words.is_title | words.is_ordinary)[capitals[:-1]]
    # In "Later Curie left", "Later" has a capital only because it opens the sentence, so the run starts after it.
    second = capitals.take(capitals.searchsorted(first, "right"), mode="clip") if len(capitals) else first
    first = np.where(
        words.is_ordinary[first] & ~words.is_inner[first] & (first < second) & (second < last), second, first
    )
    return first, np.maximum(first, np.maximum.accumulate(cores)[last - 1]), last


def _openings(words: TokenTraits, lengths: list[int]) -> tuple[Array, Array]:
    """Return the spans that may be names in Han or Hangul: the prefixes of each stretch of that script.

    No space separates a name from the title that follows it in Han, or from its particles in Hangul. A prefix has at
    least two characters, and in Han its length must be one of `lengths`.
    """
    tokens = words.scan.tokens
    script = words.script
    goes_on = (script[:-1] == script[1:]) & (tokens.stop[:-1] == tokens.start[1:])
    is_unspaced = (script == HAN) | (script == HANGUL)
    first = (is_unspaced[1:] & ~goes_on).nonzero()[0] + 1
    last = (is_unspaced[:-1] & ~goes_on).nonzero()[0] + 1
    run, stop = expand_ranges(first + 2, np.maximum(last + 1, first + 2))
    kept = (script[first[run]] == HANGUL) | np.isin(stop - first[run], lengths)
    return first[run][kept], stop[kept]


def _is_calendar(counts: Counts, words: TokenTraits, core: Array, last: Array, is_unscored: Array) -> Array:
    """Return the indexes of the capitalised cores, among those that are `is_unscored`, that are weekdays or the like.

    Editors link these too seldom for the models to score them, so the type of their most common sense is looked up.
    """
    found = words.scan.occurrences
    stored = counts.lexicon.candidates
    at = (is_unscored & words.is_capital[core]).nonzero()[0]
    if len(at):
        keys = looked_up(hash_pairs(found.first, found.last), found.key + 1, hash_pairs(core[at], last[at])) - 1
        at = at[keys >= 0][counts.kinds(stored.entity[stored.starts[keys[keys >= 0]]]) == CALENDAR]
    return at


def written_names(counts: Counts, words: TokenTraits, scored: Columns) -> Columns:
    """Return a row for each name-like span, with `doc` and the fields of `short_forms.WrittenName`.

    The rows are in the order of the text, and the longest first where they start together. `scored` has the mentions
    that the wikifier's models scored, each with its `kind` and `confidence`.
    """
    scan = words.scan
    tokens = words.scan.tokens
    types = counts.types
    first, core, last = _runs(words)
    if words.script.any():
        starts, stops = _openings(words, types.short_names.lengths)
        first, core, last = np.concatenate([[first, core, last], [starts, starts, stops]], 1)
        order = np.lexsort((-last, first))
        first = first[order]
        core = core[order]
        last = last[order]

    # Predict each name's type, from the words in it and beside it. `lifts` holds the latter's log-likelihood ratios.
    beside = words_beside(tokens, core, last)
    rows = np.arange(len(first))
    lifts = types.context_log_ratios(beside)
    has_honorific = words.follows_honorific[core]
    is_titled = has_honorific | types.is_person_cue(beside).any(1)
    of_core = types.kind_probabilities(words_inside(tokens, scan.data, core, last), lifts, has_honorific)
    of_whole = (
        types.kind_probabilities(words_inside(tokens, scan.data, first, last), 0, False)
        if (core > first).any()
        else of_core
    )
    # What comes before the core is a title only if the core is a person.
    is_core = (core == first) | (is_titled & (of_core.argmax(1) == PER))
    chances = np.where(is_core[:, None], of_core, of_whole)

    # `rival` is the evidence that the core is no person: the models' confidence in linking it as another type of name,
    # adjusted by the words beside it. A calendar term is never linked, and counts with a confidence of 1.
    spans = hash_pairs(scored["first"], scored["last"])
    wanted = hash_pairs(core, last)
    rival_row = looked_up(spans, np.arange(1, len(spans) + 1), wanted)
    rival_kind = np.concatenate([[PER], scored["kind"]])[rival_row]
    rival_kind[_is_calendar(counts, words, core, last, rival_row == 0)] = CALENDAR
    rival = np.where(rival_kind == CALENDAR, 1, np.concatenate([[0], scored["confidence"]])[rival_row])
    rival = rival * np.exp(lifts[rows, rival_kind % CALENDAR] - lifts[:, PER]) * ((rival_kind > PER) & ~has_honorific)

    # Look up each core's bearer, and keep that person only if the core is probably used as a name here.
    forms = tokens.word[core]
    if len(long := (last - core > 1).nonzero()[0]):
        forms[long] = counts.lexicon.hashes_of(scan.texts(core[long], last[long]))
    page_ids, shares, links = types.likeliest_people(forms)
    has_capital = words.is_capital[core]
    is_short = last - core == 1
    is_plain = (
        has_capital
        & (tokens.stop[last - 1] - tokens.start[core] > 1)
        & (words.is_inner[core] | (words.name_like[core] >= 0.5))
        & ~words.is_honorific[core]
    )
    is_famous = (is_plain | is_titled) & (counts.of_words(WORD_CAPITALISED, forms) <= USES_FOR_A_LINK * links)
    is_famous |= ~is_short & (has_capital | words.is_given[core])
    is_after_break = words.points == MIDDLE_DOT
    is_after_break[1:] |= tokens.start[1:] > tokens.stop[:-1]
    breaks = is_after_break.cumsum()
    return Columns(
        doc=tokens.doc[first],
        start=tokens.start[np.where(is_core, core, first)],
        core=tokens.start[core],
        stop=tokens.stop[last - 1],
        name_like=np.where(has_capital, words.name_like[core], 1),
        is_plain=is_plain | (words.script[core] == KATAKANA) | (~is_short & (has_capital | words.is_given[core])),
        has_parts=breaks[last - 1] > breaks[first],
        has_honorific=has_honorific,
        rival=rival,
        is_date=rival_kind == CALENDAR,
        kind=chances.argmax(1),
        chance=chances.max(1),
        bearer=counts.lexicon.entities_of(np.where(is_famous, page_ids, -1)),
        bearer_chance=shares * np.where(is_titled, 1, np.maximum(of_core[:, PER], shares)),
    )
