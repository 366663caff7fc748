"""`mboe score`: the precision and recall of linkers on gold links.

The rules are those of ELEVANT, an evaluation tool for entity linking, in its mode that ignores unknown entities. A link
is correct if it has a gold label's exact span and QID. Labels form trees: a label's children are another correct way to
annotate its span, as "Paris" and "Texas" are for "Paris, Texas". Each tree counts once.

`in_scope` is the set of QIDs that are scored: all of them, or only those that a language's dictionary holds. `Links`
has, for each document's position, the QID that each span is linked to.

A `Gold` document has its root `labels`, the `span` of its text that is scored, and `unscored`, the spans of malformed
labels that were skipped. A `Label` has no `qid` if it is a quantity, a date or an unknown entity.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import Gold, Label, Links, Span
from mboe_annotate.fits.measures import percent, percentages
from mboe_annotate.fits.saved import NotFitted
from mboe_annotate.wifi.wikifier import BASELINE, WIKIFIER, Wikifier
from mboe_core.arrays import Array
from mboe_core.qids import is_qid, item_of
from mboe_core.readers.documents import Document
from mboe_core.readers.spans import GivenSpan
from mboe_core.runtime.progress import warn

COUNTS = ("gold", "correct", "missed", "spurious", "wrong_entity")


def is_required(label: Label) -> bool:
    """Return whether a linker must find this label: it, or one of its descendants, has a QID and is not optional."""
    return (label.qid is not None and not label.is_optional) or any(map(is_required, label.children))


def _is_satisfied(label: Label, test: Callable[[Label], bool]) -> bool:
    """Return whether a label passes `test`, or else has required children that are all satisfied in the same way."""
    required = list(filter(is_required, label.children))
    return test(label) or (bool(required) and all(_is_satisfied(child, test) for child in required))


def judge(gold: Gold, links: Mapping[Span, str], in_scope: Container[str]) -> Counter[str]:
    """Return the COUNTS of one document.

    `missed` and `spurious` are the errors of detection, and `wrong_entity` those of disambiguation. A label whose
    entity is out of scope is ignored, and so is any link on its span. A link to an entity out of scope is an error only
    on the span of a label that is in scope.
    """
    labels_by_span = defaultdict(list)
    for root in gold.labels:
        for label in root.subtree():
            labels_by_span[label.span].append(label)

    # First the wrong links.
    counts: Counter[str] = Counter()
    wrongly_linked_spans = set()
    for span, qid in links.items():
        gold_qids = [label.qid for label in labels_by_span[span] if label.qid]
        is_outside_scored_text = span[0] < gold.span[0] or span[1] > gold.span[1]
        is_on_skipped_label = span in gold.unscored and not labels_by_span[span]
        if is_outside_scored_text or is_on_skipped_label or qid in gold_qids:
            continue
        if not gold_qids and qid in in_scope:
            counts["spurious"] += 1
        elif any(gold_qid in in_scope for gold_qid in gold_qids):
            counts["wrong_entity"] += 1
            wrongly_linked_spans.add(span)

    def is_in_scope(label: Label) -> bool:
        return label.qid is not None and label.qid in in_scope

    def is_linked(label: Label) -> bool:
        return label.qid is not None and links.get(label.span) == label.qid

    # Then the gold trees, each of which is correct, missed, or already counted as a wrong entity.
    for root in gold.labels:
        if is_required(root) and _is_satisfied(root, is_in_scope):
            counts["gold"] += 1
            if _is_satisfied(root, is_linked):
                counts["correct"] += 1
            elif not any(label.span in wrongly_linked_spans for label in root.subtree()):
                counts["missed"] += 1
    return counts


def links_of(rows: pl.DataFrame) -> Links:
    """Convert rows of doc, start, stop and qid to `Links`, leaving out the rows that have no QID."""
    links: Links = defaultdict(dict)
    for doc, start, stop, qid in rows.drop_nulls("qid").select("doc", "start", "stop", "qid").iter_rows():
        links[doc][start, stop] = qid
    return links


def score_row(documents: Sequence[Gold], links: Links, in_scope: Container[str]) -> dict[str, Any]:
    """Return one linker's micro-averaged precision, recall and F1, and its COUNTS, over all the documents."""
    counts = sum((judge(gold, links.get(doc, {}), in_scope) for doc, gold in enumerate(documents)), Counter[str]())
    predicted = counts["correct"] + counts["spurious"] + counts["wrong_entity"]
    return percentages(counts["correct"], predicted, counts["gold"]) | {name: counts[name] for name in COUNTS}


def qids_in(documents: Sequence[Gold], systems: Iterable[Links]) -> set[str]:
    """Return the QIDs of the gold labels, and those that any of the systems links."""
    qids = {label.qid for gold in documents for root in gold.labels for label in root.subtree() if label.qid}
    return qids | {qid for links in systems for found in links.values() for qid in found.values()}


def held(qids: set[str], items: Array) -> set[str]:
    """Return the QIDs whose numbers are among `items`. An id from the user's own names (`--names`) is held too."""
    known = np.intersect1d(items, [item_of(qid) for qid in qids if is_qid(qid)])
    return {f"Q{item}" for item in known} | {qid for qid in qids if not is_qid(qid)}


def score_systems(documents: Sequence[Gold], systems: Mapping[str, Links], items: Array | None) -> pl.DataFrame:
    """Return a row of scores for each system in each scope.

    The scope "all" has every entity. If `items` gives the QID numbers that a dictionary holds, the scope "held" has
    only those.
    """
    scopes = {"all": qids_in(documents, systems.values())}
    if items is not None:
        scopes["held"] = held(scopes["all"], items)
    return pl.DataFrame(
        {"entities": scope, "system": system, **score_row(documents, links, in_scope)}
        for scope, in_scope in scopes.items()
        for system, links in systems.items()
    )


def score_method(engine: Engine, lang: str, documents: Sequence[Gold]) -> pl.DataFrame:
    """Score the engine's method beside a baseline, which links each mention to its most common sense."""
    texts = [gold.text for gold in documents]
    rows = engine.annotate([Document(id="", text=text, lang=lang) for text in texts])
    systems = {engine.linking.method: links_of(rows)}
    try:
        # The baseline is part of the wikifier.
        baseline = Wikifier(Engine(engine.folder, Linking(WIKIFIER)), lang)
        clean = baseline.finder.cleaned(texts)
        systems[BASELINE] = links_of(clean.restore(baseline.link_most_common_senses(clean)))
    except NotFitted as error:
        warn(f"There is no baseline, since its threshold is tuned by {error.command}.")
    linker = engine.linker(lang)
    return score_systems(documents, systems, linker.linkable_items())


def given_span_answers(engine: Engine, lang: str, documents: Sequence[Gold]) -> pl.DataFrame:
    """Link the spans of the outermost labels that must be linked. Return `gold`, `qid` and `baseline` for each."""
    labels = [
        [label for label in gold.labels if label.qid and not label.is_optional and label.span[0] < label.span[1]]
        for gold in documents
    ]
    spans = (tuple(GivenSpan(*label.span, None) for label in of_document) for of_document in labels)
    given = [Document("", gold.text, lang, spans=of_text) for gold, of_text in zip(documents, spans, strict=True)]
    gold_qids = pl.Series([label.qid for of_document in labels for label in of_document], dtype=pl.String)
    answers = engine.links(given).select("qid", "text", gold=gold_qids)
    senses = engine.linker(lang).lexicon.senses(answers["text"].unique()).unique("text", keep="first")
    return answers.join(senses.select("text", baseline="qid"), "text", "left")


def score_given_spans(engine: Engine, lang: str, documents: Sequence[Gold]) -> pl.DataFrame:
    """Score the wikifier on the gold spans, beside a baseline that takes each one's most common sense."""
    linker = engine.linker(lang)
    answers = given_span_answers(engine, lang, documents)
    scopes = {"all": set(answers["gold"])}
    scopes["held"] = held(scopes["all"], linker.linkable_items())
    rows = []
    for scope, in_scope in scopes.items():
        scored = answers.filter(pl.col("gold").is_in(list(in_scope)))
        for system, column in ((engine.linking.method, "qid"), (BASELINE, "baseline")):
            correct = int((scored[column] == scored["gold"]).sum())
            unlinked = scored[column].null_count()
            counts = {
                "gold": len(scored),
                "correct": correct,
                "missed": unlinked,
                "wrong_entity": len(scored) - correct - unlinked,
            }
            rows.append({"entities": scope, "system": system, "accuracy": percent(correct, len(scored)), **counts})
    return pl.DataFrame(rows)
