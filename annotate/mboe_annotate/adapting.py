"""`mboe fit wifi GOLD --name NAME`: adapt a language's wikifier to a user's gold links.

The result is a *named fit*, which holds only what it adds to the default fit: a few boosted trees, the user's priors
(see `wifi/preferences.py`) and a threshold. Cross-validation chooses the threshold, and decides whether to keep any
of it. Nothing here reads the wiki's tables, so it works for a language that was pulled.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.batches.sections import BATCH_CHARACTERS
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.entity_types.saved import take_or
from mboe_annotate.evaluation.gold import Gold, Label, Links, read_gold
from mboe_annotate.evaluation.scoring import held, is_required, judge, links_of, qids_in, score_row
from mboe_annotate.fits.fitting import Job, Manifest, Rows
from mboe_annotate.fits.saved import is_fitted, manifest_of
from mboe_annotate.fits.stages import Stages
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import as_links, opens_span, spans_at
from mboe_annotate.wifi.features import features_of
from mboe_annotate.wifi.generators import propose
from mboe_annotate.wifi.model import Forest, span_probabilities
from mboe_annotate.wifi.preferences import Preferences, Tally, entities_of_items, phrase_cues, usual_entity_cues
from mboe_annotate.wifi.settings import ADAPTING, SETTINGS
from mboe_annotate.wifi.training.articles import MISSING
from mboe_annotate.wifi.training.boosting import FOR_FEW_EXAMPLES, Examples
from mboe_annotate.wifi.training.examples import are_examples, right_candidates
from mboe_annotate.wifi.training.labels import DISPUTED, Labels, Proposed
from mboe_annotate.wifi.training.learning import boosted
from mboe_annotate.wifi.wikifier import WIKIFIER, Wikifier, selected_links
from mboe_annotate.wifi.words import read
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.qids import item_of
from mboe_core.readers.documents import Document
from mboe_core.readers.identifying import identified
from mboe_core.readers.streams import in_batches_of_size
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint

RULES = 1
_FOLDS = 5
_THRESHOLDS = np.arange(6, 19) / 20
_RESAMPLES = 1000


def _batches(documents: Sequence[Gold]) -> Iterator[list[Gold]]:
    return in_batches_of_size(documents, lambda gold: len(gold.text), len(documents), BATCH_CHARACTERS)


def _leading(labels: list[Label]) -> Iterator[Label]:
    """Yield the outermost labels. One without a QID stands back for any children that must be linked."""
    for label in labels:
        if not label.qid and is_required(label):
            yield from _leading(label.children)
        else:
            yield label


def _labels_of(wikifier: Wikifier, documents: Sequence[Gold], if_lacking: int = MISSING) -> tuple[Labels, Array]:
    """Return the documents' labels, and the item of each, or 0. What is optional or is not scored is DISPUTED.

    A label whose item the wiki lacks gets the entity `if_lacking`.
    """
    rows = []
    for doc, gold in enumerate(documents):
        neutral = [(0, gold.span[0]), (gold.span[1], len(gold.text)), *gold.unscored]
        rows += [(doc, *span, 0, True) for span in neutral]
        rows += [
            (doc, *label.span, item_of(label.qid) if label.qid else 0, label.is_optional)
            for label in _leading(gold.labels)
        ]
    docs, start, stop, items, is_neutral = np.array([row for row in rows if row[1] < row[2]], np.int64).reshape(-1, 5).T
    entities = entities_of_items(wikifier.wiki, items)
    entities = np.select([is_neutral > 0, items == 0, entities == NO_ENTITY], [DISPUTED, MISSING, if_lacking], entities)
    every = Labels(docs << 32 | start, docs << 32 | stop, entities)
    labels = Labels._make(column[:0] for column in every).with_implied(*every)
    item_of_entity = dict(zip(entities.tolist(), items.tolist(), strict=True)) | {MISSING: 0}
    return labels, np.array([item_of_entity[entity] for entity in labels.entity.tolist()], np.int64)


class _Judged(NamedTuple):
    """The candidates in some gold documents, beside their labels."""

    shown: Proposed
    is_right: Array
    is_example: Array

    @classmethod
    def of(cls, wikifier: Wikifier, documents: Sequence[Gold], labels: Labels) -> "_Judged":
        clean = wikifier.finder.cleaned([gold.text for gold in documents])
        reading = read(wikifier.wiki, clean)
        candidates = propose(reading, preferences=wikifier.preferences)
        spans = as_links(reading.text.tokens, candidates, candidates["prior"])
        origins = spans.doc.astype(np.int64) << 32
        start, stop = clean.original_spans(spans.doc, spans.start, spans.stop)
        shown = Proposed(reading, candidates, origins + start, origins + stop)
        is_right = right_candidates(shown, labels)
        return cls(shown, is_right, are_examples(shown, labels, is_right))


def _examples(wikifier: Wikifier, documents: Sequence[Gold]) -> Examples:
    """Return the examples for the trees. A span that the model rightly never takes for a link is left out.

    So is one whose item the wiki lacks. Its page may be here under another QID, and the trees would then learn to doubt
    every name like it. The priors still count it, against its own phrase alone.
    """
    labels, _ = _labels_of(wikifier, documents, if_lacking=DISPUTED)
    shown, is_right, is_example = _Judged.of(wikifier, documents, labels)
    candidates = shown.candidates
    features = features_of(shown.reading, candidates)
    probabilities = span_probabilities(wikifier.model, candidates, features)
    is_first = opens_span(candidates)
    matters = is_right | (probabilities >= ADAPTING.min_probability) & (candidates["kind"] != CALENDAR)
    kept = is_example & np.isin(shown.spans, shown.spans[matters])
    ones = np.ones(np.count_nonzero(kept))
    return Examples(
        features[kept], candidates["prior"][kept], is_first[kept], is_right[kept], link_rate=ones, weight=ones
    )


def _linked_phrases(wikifier: Wikifier, documents: Sequence[Gold]) -> pl.DataFrame:
    """Return a row of cue, item, first_word and length for each label that is linked."""
    labels, items = _labels_of(wikifier, documents)
    clean = wikifier.finder.cleaned([gold.text for gold in documents])
    tokens = wikifier.lexicon.scan(clean.texts, with_keys=False).tokens
    docs, start = np.divmod(labels.start, 1 << 32)
    spans = spans_at(tokens, docs, *clean.cleaned_spans(docs, start, labels.stop % (1 << 32)))
    length = spans["last"] - spans["first"]
    is_linked = (items > 0) & (labels.entity != DISPUTED) & (length > 0) & (length <= SETTINGS.longest_name)
    first_words = tokens.word[spans["first"]].view(np.int64)
    columns = {
        "cue": phrase_cues(tokens, spans),
        "item": items,
        "first_word": first_words,
        "length": length.astype(np.int64),
    }
    return pl.DataFrame(columns).filter(is_linked)


def _occurrences(wikifier: Wikifier, documents: Sequence[Gold], first_doc: int) -> pl.DataFrame:
    """Return a row for each span with candidates: its doc, its two cues, and the item that it is linked to, if any."""
    labels, items = _labels_of(wikifier, documents)
    shown, _, is_example = _Judged.of(wikifier, documents, labels)
    candidates = shown.candidates
    label = labels._replace(entity=np.arange(len(items))).entities_at(shown.start, shown.stop)
    rows = pl.DataFrame(
        {
            "doc": first_doc + (shown.start >> 32),
            "phrase": phrase_cues(shown.reading.text.tokens, candidates),
            "usual": usual_entity_cues(wikifier.wiki, candidates),
            "item": take_or(items, label.clip(min=-1), -1),
        }
    )
    return rows.filter(is_example & opens_span(candidates)).with_columns(pl.col("item").replace(-1, None))


def _tally(occurrences: pl.DataFrame, sort: str) -> dict[str, Array]:
    """Return the arrays of the `Tally` of one sort of cue, which is a column of the `occurrences`."""
    rows = occurrences.select("doc", "item", cue=sort).filter(pl.col("cue") != 0)
    rows = rows.with_columns(weight=1 / pl.len().over("doc", "cue"))
    seen = rows.group_by("cue").agg(pl.n_unique("doc").cast(pl.Float64)).sort("cue")
    links = rows.drop_nulls("item").group_by("cue", "item").agg(pl.sum("weight").round(6)).sort("cue", "item")
    return {f"{sort}_{name}": column.to_numpy() for name, column in zip(Tally._fields, [*seen, *links], strict=True)}


def _tallies(occurrences: pl.DataFrame) -> dict[str, Array]:
    return _tally(occurrences, "phrase") | _tally(occurrences, "usual")


def _with_priors(general: Wikifier, arrays: dict[str, Array]) -> Wikifier:
    wikifier = copy(general)
    wikifier.preferences = Preferences.of(general.wiki, arrays)
    return wikifier


def _priors(general: Wikifier, documents: Sequence[Gold]) -> dict[str, Array]:
    """Return the arrays of `Preferences`.

    The linked phrases come first. With those proposed, a second pass counts the places where they are not linked too.
    """
    linked = pl.concat(_linked_phrases(general, batch) for batch in _batches(documents))
    openings = {"openings": linked.select("first_word", "length").unique().sort(pl.all()).to_numpy().ravel()}
    # These counts only make the phrases candidates. As one document with no usual entities, they are all alike.
    as_occurrences = linked.select("item", doc=0, phrase="cue", usual=pl.lit(0, pl.Int64))
    proposing = _with_priors(general, openings | _tallies(as_occurrences))
    parts = []
    first_doc = 0
    for batch in _batches(documents):
        parts.append(_occurrences(proposing, batch, first_doc))
        first_doc += len(batch)
    return openings | _tallies(pl.concat(parts))


def _learn(general: Wikifier, documents: Sequence[Gold]) -> tuple[Forest, dict[str, Array]]:
    """Return the trees and the arrays of priors that some documents teach."""
    examples = Examples.joined([_examples(general, batch) for batch in _batches(documents)])
    trees = Forest.of_dump([])
    if len(np.unique(examples.features, axis=0)) >= ADAPTING.min_examples:
        trees = boosted(general.model, examples, ADAPTING.trees, FOR_FEW_EXAMPLES)
    return trees, _priors(general, documents)


def _links_by_threshold(wikifier: Wikifier, documents: Sequence[Gold], thresholds: Array) -> list[list[dict[Any, str]]]:
    """Return, for each threshold and each document, the QID of each span that is linked."""
    found: list[list[dict[Any, str]]] = [[] for _ in thresholds]
    for batch in _batches(documents):
        clean = wikifier.finder.cleaned([gold.text for gold in batch])
        decision = wikifier.decide(clean, None)
        for threshold, by_document in zip(thresholds, found, strict=True):
            links = selected_links(
                decision.tokens, decision.candidates, decision.confidence, decision.confidence >= threshold
            )
            by_doc = links_of(clean.restore(wikifier.as_rows(clean, links)))
            by_document += [by_doc[doc] for doc in range(len(batch))]
    return found


def _cross_validated(general: Wikifier, documents: Sequence[Gold], lang: str) -> list[Links]:
    """Return the links at each of the _THRESHOLDS, where each document is linked by what the other folds teach."""
    folds = min(_FOLDS, len(documents))
    found: list[Links] = [{} for _ in _THRESHOLDS]
    with progress(f"{lang}: cross-validating", folds, "folds") as advance:
        for fold in range(folds):
            trees, priors = _learn(general, [gold for doc, gold in enumerate(documents) if doc % folds != fold])
            adapted = _with_priors(general, priors)
            adapted.model = general.model.then(trees)
            held_out = _links_by_threshold(adapted, documents[fold::folds], _THRESHOLDS)
            for links, by_document in zip(found, held_out, strict=True):
                links.update(zip(range(fold, len(documents), folds), by_document, strict=True))
            advance(1)
    return found


def _chance_of_gain(documents: Sequence[Gold], before: Links, after: Links, in_scope: set[str]) -> float:
    """Return the share of bootstrap samples of the documents in which the links `after` have the higher F1."""
    draws = np.random.default_rng(0).multinomial(len(documents), [1 / len(documents)] * len(documents), _RESAMPLES)

    def f1_scores(links: Links) -> Array:
        counts = [judge(gold, links[doc], in_scope) for doc, gold in enumerate(documents)]
        correct = np.array([count["correct"] for count in counts])
        others = np.array([count["gold"] + count["spurious"] + count["wrong_entity"] for count in counts])
        return np.asarray(draws @ correct / (draws @ (correct + others)).clip(min=1))

    return float(np.mean(f1_scores(after) > f1_scores(before)))


def _write(general: Wikifier, documents: Sequence[Gold], lang: str, draft: Draft) -> Manifest:
    """Add the trees and the priors to the draft, unless the general model is as good. Return the manifest's fields."""
    (unadapted,) = _links_by_threshold(general, documents, np.array([general.threshold]))
    before = dict(enumerate(unadapted))
    by_threshold = _cross_validated(general, documents, lang)
    in_scope = held(qids_in(documents, [before, *by_threshold]), general.linkable_items())
    f1_scores = np.array([score_row(documents, links, in_scope)["f1"] or 0 for links in by_threshold])
    # The best of many thresholds is partly luck, so each is judged together with its neighbours.
    best = int(np.convolve(np.pad(f1_scores, 2, "edge"), [1, 2, 3, 2, 1], "valid").argmax())
    is_better = _chance_of_gain(documents, before, by_threshold[best], in_scope) >= ADAPTING.min_chance_of_gain
    systems = (("general", general.threshold, before), ("adapted", float(_THRESHOLDS[best]), by_threshold[best]))
    scores = [
        {
            "system": name,
            "is_kept": is_better == (name == "adapted"),
            "threshold": threshold,
            **score_row(documents, links, in_scope),
        }
        for name, threshold, links in systems
    ]
    if not is_better:
        inform(
            f"{lang}: the adapted model is not clearly better on these documents, so this fit keeps the general one."
        )
        return {"documents": len(documents), "is_adapted": False, "scores": scores}
    trees, priors = _learn(general, documents)
    trees.save(draft)
    draft.add(priors)
    return {"documents": len(documents), "is_adapted": True, "threshold": float(_THRESHOLDS[best]), "scores": scores}


def _check_entities(general: Wikifier, documents: Sequence[Gold], lang: str) -> None:
    """Say how many of the gold entities cannot be linked, and refuse gold links that have no other."""
    qids = qids_in(documents, [])
    lacking = len(qids) - len(held(qids, general.linkable_items()))
    if lacking == len(qids):
        raise MboeError(f"'{lang}' has none of the {lacking:,} gold entities. Check --lang and the QIDs.")
    if lacking:
        inform(f"{lang}: this wiki lacks {lacking:,} of the {len(qids):,} gold entities, so those are not scored.")


def adapt_wikifier(job: Job) -> Rows:
    """Make the named fit, and return the scores of the general model and, by cross-validation, of the adapted one."""
    options = job.options
    documents = [gold for path in options.files for gold in read_gold(path, options.encoding)]
    if len(documents) < 2:
        raise MboeError(
            "The gold links are in one document, and cross-validation needs several. Split it, or add more."
        )
    # This warns if the texts look like another language.
    list(identified((Document("", gold.text, job.lang) for gold in documents), job.folder, job.lang))
    # An existing default fit is left as it is, even if it is out of date.
    if not is_fitted(job.folder, job.lang, WIKIFIER):
        job.needs(WIKIFIER, job.lang)
    default_fit = manifest_of(job.folder, job.lang, WIKIFIER)
    gold_identity = fingerprint([repr(gold) for gold in documents])
    if job.earlier().get("gold", gold_identity) != gold_identity and not options.force:
        raise MboeError(f"{job.path} was fitted on other gold links. Give another --name, or replace it with --force.")
    general = Wikifier(Engine(job.folder, Linking()), job.lang)
    _check_entities(general, documents, job.lang)

    def write(draft: Draft, stages: Stages) -> Manifest:
        return {"gold": gold_identity} | _write(general, documents, job.lang, draft)

    return list(job.save(fingerprint(RULES, gold_identity, default_fit["identity"]), write)["scores"])
