"""The entities that a text plainly has, by which the senses of its other mentions are judged."""

import numpy as np

from mboe_annotate.batches.columns import Columns, groups_of, heads, looked_up, max_over, paired
from mboe_annotate.wifi.relatedness import MAX_TERMS
from mboe_core.arrays import Array, expand_ranges

# A passage keeps about a third of its MAX_TERMS for the rest of its document.
LOCAL_TERMS = 44
# It bounds the time: a weaker term would add next to nothing to a weighted mean.
MIN_TERM_WEIGHT = 0.05


def context_of(mentions: Columns) -> Columns:
    """The mentions that are likely to be links to their most common sense, with how likely as `prior`."""
    prior = mentions["case_link_probability"] * mentions["commonness"] ** 2
    kept = (mentions["is_likely"] & (mentions["longest_around"] <= 0) & (prior >= MIN_TERM_WEIGHT)).nonzero()[0]
    columns = ("doc", "passage", "first", "last", "key", "entity", "phrase")
    return Columns({name: mentions[name][kept] for name in columns}, prior=prior[kept])


def _strongest(context: Columns, scope: str, count: int) -> Columns:
    groups = groups_of(paired(context[scope], context["entity"]))
    rows = heads(groups)
    rows = rows[
        np.lexsort((context["entity"][rows], -np.bincount(groups, context["prior"])[rows], context[scope][rows]))
    ]
    scopes = context[scope][rows]
    rows = rows[np.arange(len(rows)) - scopes.searchsorted(scopes) < count]
    prior = max_over(groups, context["prior"])[rows]
    return Columns({name: context[name][rows] for name in (scope, "entity", "key")}, prior=prior)


def terms_of(context: Columns, mentions: Columns) -> Columns:
    """For each passage, its own strongest terms, and at half weight those that its document repeats the most."""
    local = _strongest(context, "passage", LOCAL_TERMS)
    docs = mentions["doc"]
    passages = mentions["passage"]
    if not ((passages[1:] != passages[:-1]) & (docs[1:] == docs[:-1])).any():
        return local
    of_docs = _strongest(context, "doc", MAX_TERMS - LOCAL_TERMS)
    openings = heads(groups_of(passages))
    opening, rows = expand_ranges(*(of_docs["doc"].searchsorted(docs[openings], side) for side in ("left", "right")))
    distant = of_docs.take(rows)
    distant |= {"passage": passages[openings][opening], "prior": distant["prior"] / 2}
    both = Columns.joined([local, distant])
    rows = heads(groups_of(paired(both["passage"], both["entity"])))
    return both.take(rows[both["passage"][rows].argsort(kind="stable")])


def nearest_terms(context: Columns, mentions: Columns) -> Array:
    """For each mention, the entities of the terms before and after it in its document, or -1."""
    at = np.empty((mentions.size, 2), np.intp)
    at[:, 0] = np.maximum.accumulate(context["last"]).searchsorted(mentions["first"], "right") - 1
    at[:, 1] = context["first"].searchsorted(mentions["last"])
    entity, doc = (np.concatenate([context[name], _NONE])[at] for name in ("entity", "doc"))
    return np.where(doc == mentions["doc"][:, None], entity, _NONE)


def named_elsewhere(context: Columns, senses: Columns) -> Array:
    """How plainly the document has each sense under other phrases than the mention's."""
    rows = heads(groups := groups_of(context["phrase"]))
    doc, key, entity = (context[name][rows] for name in ("doc", "key", "entity"))
    prior = max_over(groups, context["prior"])[rows]
    in_doc = paired(doc, entity)
    wanted = paired(senses["doc"], senses["entity"])
    in_all = looked_up(in_doc, np.bincount(groups_of(in_doc), prior, len(rows)), wanted)
    return np.asarray((in_all - looked_up(paired(in_doc, key), prior, paired(wanted, senses["key"]))).round(6))


_NONE = np.array([-1], np.int32)
