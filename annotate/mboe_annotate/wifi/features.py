"""Compute the features of the wikifier's two models.

A mention is a phrase that could be a link, and its senses are the entities that it may mean. The disambiguator sees
OF_SENSE for each sense. The detector, which decides whether to link, sees OF_LINK for the mention with its winning
sense. The features' names are saved with the trees.

A passage is a stretch of a few hundred tokens. A run is a sequence of tokens that looks like one name, and a mention
"runs on" if it is only a part of its run. A `kind` is an entity type. Tokens are numbered across all the texts that
were scanned together, and a span from token `first` to `last` excludes `last`.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns, groups_of, hash_pairs, indexes_in, max_over, sum_over
from mboe_annotate.entity_types.context_words import words_beside
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, MISC, ORG, PER
from mboe_annotate.wifi import relatedness as graph_features
from mboe_annotate.wifi.context import context_of, named_elsewhere, nearest_terms, terms_of
from mboe_annotate.wifi.counts import BESIDE_ENTITY, BESIDE_LINK, BESIDE_PHRASE, Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.mentions import Mentions, count_in_document, senses_of, share_in_document
from mboe_annotate.wifi.scripts import PLAIN
from mboe_annotate.wifi.words import TokenTraits
from mboe_core.arrays import Array, expand_ranges
from mboe_core.native.spans import max_over_overlapping
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import IN_CAPITALS, IS_CHARACTER, IS_NUMBER, IS_WORD, LOWER_CASE

_KINDS = {"is_common": COMMON, "is_person": PER, "is_organisation": ORG, "is_place": LOC, "is_other_name": MISC}
# Each of these also gives a feature `NAME_behind`: how far the sense is below the best sense of its mention.
_RELATIVE = ("relatedness", "most_related", "given_terms", "best_article", "mean_article")
# The columns that each sense copies from its mention.
_OF_MENTION = ("doc", "passage", "key", "key_links", "senses", "case", "case_link_probability", "tokens")

OF_SENSE = (
    *("commonness", "rank", "links", "is_name", "key_links", "senses", "case", "case_fit", "case_link_probability"),
    *graph_features.FEATURES,
    *(f"{name}_behind" for name in _RELATIVE),
    *("elsewhere", "title_words", "title_in_doc", "title_in_passage", "title_numbers_missing"),
    *("word_before", "word_after", "tokens"),
    *_KINDS,
    *("kind_fit", "share_in_prose", "beside_person", "beside_person_elsewhere"),
)
OF_LINK = (
    *OF_SENSE,
    *("certainty", "link_probability", "seen", "case_seen", "case_linked", "characters", "doc_tokens"),
    *("position", "frequency", "entity_frequency", "first_position", "spread", "inside_share"),
    *("longest_around", "likeliest_around", "name_like", "shape", "runs_on_elsewhere", "is_whole_name"),
    *("follows_title", "follows_given_name", "describes_people"),
    *(
        f"{name}_{side}"
        for name in ("shape", "touches", "linked", "name_like", "runs_on", "run")
        for side in ("before", "after")
    ),
)


def _title_features(lexicon: Lexicon, words: TokenTraits, senses: Columns) -> dict[str, Array]:
    """Return, for each sense, how much of its page's title occurs in the mention's passage and document.

    For example, "Texas" nearby supports Paris, Texas, and "1998" supports the 1998 World Cup.
    """
    groups = groups_of(senses["entity"])
    tokens = words.scan.tokens
    is_head = groups == np.arange(senses.size)
    titles = lexicon.title_tokens(senses["entity"][is_head])
    title = (is_head.cumsum() - 1)[groups]
    kept = (titles.shape & (IS_WORD | IS_CHARACTER)).nonzero()[0]
    bounds = titles.doc[kept].searchsorted(np.arange(senses.size + 1))
    row, at = expand_ranges(bounds[title], bounds[title + 1])
    word = titles.word[kept[at]]
    count = bounds[title + 1] - bounds[title]

    # Whether each title word occurs in its sense's passage or document. `of_tokens` has that scope for each token.
    def is_in(scope: str, of_tokens: Array) -> Array:
        return np.asarray(
            indexes_in(hash_pairs(of_tokens, tokens.word), hash_pairs(senses[scope][row], word)) < len(of_tokens)
        )

    in_passage = is_in("passage", words.passage)
    in_doc = is_in("doc", tokens.doc) if (words.passage > words.origin).any() else in_passage
    is_missing_number = ~in_passage & (titles.shape[kept[at]] & IS_NUMBER > 0)
    return {
        "title_words": count,
        "title_in_doc": np.bincount(row, in_doc, senses.size) / np.maximum(count, 1),
        "title_in_passage": np.bincount(row, in_passage, senses.size) / np.maximum(count, 1),
        "title_numbers_missing": np.bincount(row, is_missing_number, senses.size),
    }


def of_senses(counts: Counts, graph: Graph, mentions: Mentions, wanted: Array) -> Columns:
    """Return a row with the features OF_SENSE for each sense of each mention that the mask `wanted` selects."""
    rows = mentions.rows
    tokens = mentions.words.scan.tokens
    senses = senses_of(counts, mentions, wanted.nonzero()[0])
    context = context_of(rows)
    mention = senses["mention"]
    entity = senses["entity"]
    kind = senses["kind"]
    senses |= {name: rows[name][mention] for name in _OF_MENTION}
    senses |= graph_features.relatedness(graph, terms_of(context, rows), senses, nearest_terms(context, rows)[mention])
    senses |= _title_features(counts.lexicon, mentions.words, senses)
    # The first row of each sense's mention, which serves as a group id.
    firsts = np.arange(senses.size) - senses["rank"]
    senses |= {f"{name}_behind": max_over(firsts, senses[name]) - senses[name] for name in _RELATIVE}
    senses |= {name: kind == number for name, number in _KINDS.items()}
    for side, (name, token) in enumerate((("word_before", rows["first"] - 1), ("word_after", rows["last"]))):
        beside = counts.of_words(BESIDE_ENTITY, tokens.word[token][mention], side, entity)
        senses[name] = beside / (senses["generality"] + 2)
    beside = words_beside(tokens, rows["first"], rows["last"])
    is_beside_person = np.asarray(counts.types.is_person_cue(beside).any(1))
    capitals = (senses["capitalised"] + 0.5) / (senses["links"] + 1)
    senses |= {
        "kind_fit": counts.types.context_log_ratios(beside)[mention, kind % CALENDAR],
        # Like commonness, but from capitalised links in prose only. Commonness counts links in tables too, where "US"
        # leads to a music chart.
        "share_in_prose": senses["capitalised"] / (sum_over(firsts, senses["capitalised"]) + 1),
        "beside_person": is_beside_person[mention],
        "beside_person_elsewhere": share_in_document(rows, is_beside_person)[mention],
        "elsewhere": named_elsewhere(context, senses),
        # The share of the sense's links that are capitalised, negated if this mention is in lower case.
        "case_fit": np.where(senses["case"] == LOWER_CASE, -capitals, capitals),
    }
    return senses


def _name_features(words: TokenTraits, rows: Columns) -> dict[str, Array]:
    """Return features that say whether each mention is a whole name, or a part of a longer one on either side."""
    first = rows["first"]
    last = rows["last"]
    kind = rows["kind"]
    is_name = words.is_capital & (words.is_inner | (words.name_like >= 0.5))
    running = np.maximum(is_name, words.bridging)
    before = running[first - 1] * (words.line[first - 1] == words.line[first])
    after = running[last] * (words.line[last] == words.line[last - 1])
    run_before = first - words.run_first[first]
    run_after = words.run_last[last - 1] - last
    follows_title = (run_before > 0) & words.is_title[first - 1] & (kind == PER) | words.follows_honorific[first]
    # In "Later Curie left", "Later" has a capital only because it opens the sentence, so it is no part of the name.
    opening = words.run_first[first]
    run_before -= (run_before > 0) & words.is_ordinary[opening] & ~words.is_inner[opening]
    runs_on = (run_before > 0) & ~follows_title | (run_after > 0)
    runs_on_elsewhere = share_in_document(rows, runs_on)

    has_capitals = words.is_capital[first] & (words.scan.tokens.shape[last - 1] != IS_WORD)
    has_capitals &= (rows["tokens"] > 1) | (words.name_like[first] >= 0.5)
    has_capitals = (has_capitals | (rows["case"] == IN_CAPITALS)) & (kind != COMMON) & (kind != CALENDAR)
    # In a script without capitals, only the entity's type shows that a mention is a name. A single character does not
    # count, since it is too often a part of another word.
    has_type = (words.script[first] != PLAIN) & (rows["characters"] > 1) & (kind >= PER) & (kind <= LOC)
    return {
        "runs_on_before": before,
        "runs_on_after": after,
        "run_before": run_before,
        "run_after": run_after,
        "follows_title": follows_title,
        "follows_given_name": (run_before > 0) & words.is_given[first - 1],
        "runs_on": runs_on,
        "runs_on_elsewhere": runs_on_elsewhere,
        "is_whole_name": (has_capitals | has_type)
        & ~runs_on
        & (runs_on_elsewhere < 0.5)
        & (rows["longest_around"] <= 0),
    }


def of_links(counts: Counts, mentions: Mentions, chosen: Columns) -> Columns:
    """Return the rows of `chosen` with all the features OF_LINK.

    `chosen` has each mention's winning sense, with that sense's probability as `certainty`.
    """
    words = mentions.words
    tokens = mentions.words.scan.tokens
    mention = chosen["mention"]
    rows = Columns({name: column[mention] for name, column in mentions.rows.items() if name not in chosen} | chosen)
    first = rows["first"]
    last = rows["last"]
    is_lower = rows["case"] == LOWER_CASE
    likelihood = (rows["case_link_probability"] * rows["certainty"]).astype(np.float32)
    position = (first - words.origin[first]) / words.doc_tokens[first]
    phrase = rows["phrase"] = groups_of(rows["phrase"])
    rows |= {
        "characters": tokens.stop[last - 1] - tokens.start[first],
        "likeliest_around": max_over_overlapping(first, last, likelihood) - likelihood,
        "name_like": words.name_like[first],
        "shape": tokens.shape[first],
        "touches_before": tokens.stop[first - 1] == tokens.start[first],
        "touches_after": tokens.stop[last - 1] == tokens.start[last],
        "doc_tokens": words.doc_tokens[first],
        "position": position,
        "describes_people": counts.types.describes_people(counts.lexicon.page_ids[rows["entity"]]),
        "first_position": position[phrase],
        "spread": max_over(phrase, position) - position[phrase],
        "frequency": count_in_document(rows, phrase),
        "entity_frequency": count_in_document(rows, groups_of(hash_pairs(rows["doc"], rows["entity"]))),
        "inside_share": share_in_document(rows, rows["longest_around"] > 0),
    }
    for side, (name, token) in enumerate((("before", first - 1), ("after", last))):
        linked, seen = (
            counts.of_words(what, tokens.word[token], side, is_lower) for what in (BESIDE_LINK, BESIDE_PHRASE)
        )
        rows[f"linked_{name}"] = (linked + 1) / (seen + 5)
        rows[f"shape_{name}"] = words.shape[token]
        rows[f"name_like_{name}"] = words.name_like[token]
    rows |= _name_features(words, rows)
    return rows
