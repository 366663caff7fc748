"""Choose the context terms: the entities that a text almost certainly mentions, which disambiguate its other mentions.

This follows Milne and Witten (2008). A mention is a phrase that could be a link, and a sense is an entity that it may
mean. Commonness is the share of a phrase's links that go to one sense. A passage is a stretch of a few hundred tokens.
In the tables here, `key` is the phrase's number in the dictionary, and `phrase` identifies a key within one document.
Tokens are numbered across all the texts that were scanned together, and a span from token `first` to `last` excludes
`last`.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns, groups_of, hash_pairs, heads, looked_up, max_over
from mboe_annotate.wifi.relatedness import MAX_TERMS
from mboe_core.arrays import Array, expand_ranges

# The most terms that a passage takes from itself. That leaves about a third of MAX_TERMS for the rest of its document.
LOCAL_TERMS = 44
# Dropping weaker terms saves time, and they would add next to nothing to a weighted mean.
MIN_TERM_WEIGHT = 0.05


def context_of(mentions: Columns) -> Columns:
    """Return the mentions that are likely to be links to their most common sense, with that likelihood as `prior`.

    A mention that overlaps a longer, often linked phrase is left out.
    """
    prior = mentions["case_link_probability"] * mentions["commonness"] ** 2
    kept = (mentions["is_likely"] & (mentions["longest_around"] <= 0) & (prior >= MIN_TERM_WEIGHT)).nonzero()[0]
    columns = ("doc", "passage", "first", "last", "key", "entity", "phrase")
    return Columns({name: mentions[name][kept] for name in columns}, prior=prior[kept])


def _strongest(context: Columns, scope: str, count: int) -> Columns:
    """Return the `count` entities with the highest summed prior in each `scope`, which is "passage" or "doc".

    Each row has the scope, the entity, the key of its first mention, and the highest prior of its mentions.
    """
    groups = groups_of(hash_pairs(context[scope], context["entity"]))
    rows = heads(groups)
    rows = rows[
        np.lexsort((context["entity"][rows], -np.bincount(groups, context["prior"])[rows], context[scope][rows]))
    ]
    scopes = context[scope][rows]
    rows = rows[np.arange(len(rows)) - scopes.searchsorted(scopes) < count]
    prior = max_over(groups, context["prior"])[rows]
    return Columns({name: context[name][rows] for name in (scope, "entity", "key")}, prior=prior)


def terms_of(context: Columns, mentions: Columns) -> Columns:
    """Return each passage's context terms, as rows of passage, entity, key and prior, sorted by passage.

    They are the passage's own strongest terms and, at half weight, the strongest of its whole document.
    """
    local = _strongest(context, "passage", LOCAL_TERMS)
    docs = mentions["doc"]
    passages = mentions["passage"]
    # If no document has mentions in several passages, there is nothing to add.
    if not ((passages[1:] != passages[:-1]) & (docs[1:] == docs[:-1])).any():
        return local
    of_docs = _strongest(context, "doc", MAX_TERMS - LOCAL_TERMS)
    openings = heads(groups_of(passages))
    opening, rows = expand_ranges(*(of_docs["doc"].searchsorted(docs[openings], side) for side in ("left", "right")))
    distant = of_docs.take(rows)
    distant |= {"passage": passages[openings][opening], "prior": distant["prior"] / 2}
    # An entity that is in both tables keeps its local row, which comes first.
    both = Columns.joined([local, distant])
    rows = heads(groups_of(hash_pairs(both["passage"], both["entity"])))
    return both.take(rows[both["passage"][rows].argsort(kind="stable")])


def nearest_terms(context: Columns, mentions: Columns) -> Array:
    """Return the entities of the nearest context terms before and after each mention, [mentions, 2].

    The entity is -1 where the mention's document has no term on that side.
    """
    at = np.empty((mentions.size, 2), np.intp)
    at[:, 0] = np.maximum.accumulate(context["last"]).searchsorted(mentions["first"], "right") - 1
    at[:, 1] = context["first"].searchsorted(mentions["last"])
    entity, doc = (np.concatenate([context[name], _NONE])[at] for name in ("entity", "doc"))
    return np.where(doc == mentions["doc"][:, None], entity, _NONE)


def named_elsewhere(context: Columns, senses: Columns) -> Array:
    """Return, for each sense, the evidence that its document names that entity by other phrases than the mention's.

    That is the sum of those phrases' priors, where each phrase counts once, with its highest prior.
    """
    rows = heads(groups := groups_of(context["phrase"]))
    doc, key, entity = (context[name][rows] for name in ("doc", "key", "entity"))
    prior = max_over(groups, context["prior"])[rows]
    in_doc = hash_pairs(doc, entity)
    wanted = hash_pairs(senses["doc"], senses["entity"])
    in_all = looked_up(in_doc, np.bincount(groups_of(in_doc), prior, len(rows)), wanted)
    return np.asarray((in_all - looked_up(hash_pairs(in_doc, key), prior, hash_pairs(wanted, senses["key"]))).round(6))


_NONE = np.array([-1], np.int32)
