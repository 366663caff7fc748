"""Precision and recall on gold links, by ELEVANT's rules for when unknown entities are ignored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import Gold, Label, Links, Span
from mboe_annotate.fits.measures import percentages
from mboe_annotate.fits.saved import NotFitted
from mboe_annotate.wifi.wikifier import BASELINE, WIKIFIER, Wikifier
from mboe_core.arrays import Array
from mboe_core.qids import is_qid, item_of
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import warn

COUNTS = ("gold", "correct", "missed", "spurious", "wrong_entity")


def _is_required(label: Label) -> bool:
    return (label.qid is not None and not label.is_optional) or any(map(_is_required, label.children))


def _holds(label: Label, test: Callable[[Label], bool]) -> bool:
    """Whether the test holds of a label, or of all of its required children."""
    required = list(filter(_is_required, label.children))
    return test(label) or (bool(required) and all(_holds(child, test) for child in required))


def judge(gold: Gold, links: Mapping[Span, str], held: Container[str]) -> Counter[str]:
    """COUNTS for one document. A label whose entity is not `held` is left out, and so is any link on its span.
    A link to such an entity counts only on the span of one that is held.

    `missed` and `spurious` are the errors of detection, and `wrong_entity` those of disambiguation.
    """
    at_span = defaultdict(list)
    for root in gold.labels:
        for label in root.family():
            at_span[label.span].append(label)
    counts: Counter[str] = Counter()
    confused = set()
    for span, qid in links.items():
        wanted = [label.qid for label in at_span[span] if label.qid]
        if span[0] < gold.span[0] or span[1] > gold.span[1] or qid in wanted:
            continue
        if span in gold.unscored and not at_span[span]:
            continue
        if not wanted and qid in held:
            counts["spurious"] += 1
        elif any(other in held for other in wanted):
            counts["wrong_entity"] += 1
            confused.add(span)
    for root in gold.labels:
        if _is_required(root) and _holds(root, lambda label: label.qid is not None and label.qid in held):
            counts["gold"] += 1
            if _holds(root, lambda label: label.qid is not None and links.get(label.span) == label.qid):
                counts["correct"] += 1
            elif not any(label.span in confused for label in root.family()):
                counts["missed"] += 1
    return counts


def links_of(rows: pl.DataFrame) -> Links:
    links: Links = defaultdict(dict)
    for doc, start, stop, qid in rows.drop_nulls("qid").select("doc", "start", "stop", "qid").iter_rows():
        links[doc][start, stop] = qid
    return links


def score_row(documents: Sequence[Gold], links: Links, held: Container[str]) -> dict[str, Any]:
    counts = sum((judge(gold, links.get(at, {}), held) for at, gold in enumerate(documents)), Counter[str]())
    made = counts["correct"] + counts["spurious"] + counts["wrong_entity"]
    return percentages(counts["correct"], made, counts["gold"]) | {name: counts[name] for name in COUNTS}


def score_systems(documents: Sequence[Gold], systems: Mapping[str, Links], items: Array | None) -> pl.DataFrame:
    """A row for each system on all the gold entities, and one on the `items` that a dictionary holds."""
    qids = {label.qid for gold in documents for root in gold.labels for label in root.family() if label.qid}
    qids |= {qid for links in systems.values() for found in links.values() for qid in found.values()}
    scopes = {"all": qids}
    if items is not None:
        scopes["held"] = {f"Q{item}" for item in np.intersect1d(items, [item_of(qid) for qid in qids if is_qid(qid)])}
        # The ids of a user's own names are held by those names.
        scopes["held"] |= {qid for qid in qids if not is_qid(qid)}
    return pl.DataFrame(
        {"entities": scope, "system": system, **score_row(documents, links, held)}
        for scope, held in scopes.items()
        for system, links in systems.items()
    )


def score_method(engine: Engine, lang: str, documents: Sequence[Gold]) -> pl.DataFrame:
    """Beside the baseline."""
    texts = [gold.text for gold in documents]
    systems = {engine.linking.method: links_of(engine.annotate([Document("", text, lang) for text in texts]))}
    try:
        baseline = Wikifier(Engine(engine.folder, Linking(WIKIFIER)), lang)
        systems[BASELINE] = links_of(baseline.finder.find(texts, baseline.link_most_common_senses))
    except NotFitted as error:
        warn(f"There is no baseline, since its threshold is tuned by {error.command}.")
    return score_systems(documents, systems, engine.linker(lang).items())
