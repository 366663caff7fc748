"""Fitting a model to a language from that language's Wikipedia, with no labels.

The model scores each entity from its description, which is in English wherever it can be. A paragraph is labelled
with the scores of its entities and of its article's, and ridge regression learns those labels from its n-grams.
That counts for more the more entities it was learned through, and the less the model itself can read the language.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import Ridge

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.languages import wiki_codes
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import progress, say
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.descriptions import from_wikis
from mboe_train.model.adapter import FEATURES, Adapter, count_ngrams
from mboe_train.model.bags import Bag
from mboe_train.model.linear import bag_weights
from mboe_train.model.predictor import Predictor
from mboe_train.model.wiki_statistics import sampled_paragraphs

ENTITIES = 4000
# in characters
DESCRIPTION = 80
SENTENCE = 150
MIN_LABELLED = 20
# An adapter has a weight for each class and each of up to a million n-grams.
MAX_ADAPTED_LABELS = 1000
# An article's own entity weighs as much as this many that a paragraph mentions.
SUBJECT_WEIGHT = 3
# An entity that more paragraphs than this have, such as the wiki's own country, counts for less in each.
COMMON = 20
PENALTY = 3
# At a strength of 1, the adapter's scores for a sentence vary as much as the model's for an entity. These were chosen
# on SIB-200's development sets, for three models in eight small languages.
STRENGTH = 0.18
MAX_STRENGTH = 2
HALF_WAY_ENTITIES = 1000
JUDGED = 100  # paragraphs


def _entity_weights(predictor: Predictor, lang: str, paragraphs: pl.DataFrame) -> tuple[Any, Array]:
    """A sparse row for each paragraph, over the entities that most paragraphs have, and their items."""
    index = open_index(predictor.folder, lang)
    subjects = index.items(index.by_page_id(paragraphs["page_id"].to_numpy()))
    bags = predictor.reader.detector.bags([Document("", text, lang) for text in paragraphs["text"]])
    weights, items = bag_weights(
        [
            Bag(np.append(bag.items, subject), np.append(bag.commonness, SUBJECT_WEIGHT**2)) if subject else bag
            for bag, subject in zip(bags, subjects.tolist(), strict=True)
        ]
    )
    frequency = (weights > 0).sum(0)
    kept = np.argsort(-frequency, kind="stable")[:ENTITIES]
    return sparse.csr_array(weights[:, kept] / np.sqrt(1 + frequency[kept] / COMMON)), items[kept]


def _labels(weights: Any, scores: Array, page_ids: Array) -> tuple[Array, Array]:
    """Each paragraph's scores, drawn toward those of its whole article, and how sure they are."""
    mass = weights.sum(1)
    sureness = mass / (mass + 1)
    alone = weights @ scores / (mass + 1)[:, None]
    articles = np.unique(page_ids, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(articles)), (articles, np.arange(len(articles)))))
    in_article = (members @ sureness)[articles]
    total = sureness + in_article / (in_article + 1)
    labels = (alone + (members @ alone)[articles] / (in_article + 1)[:, None]) / np.maximum(total, 1e-9)[:, None]
    return labels - np.average(labels, axis=0, weights=total), total


def _centred(scores: Array, multi_label: bool) -> Array:
    scores = scores - scores.mean(0)
    return np.asarray(scores if multi_label else scores - scores.mean(1, keepdims=True))


def _agreement(predictor: Predictor, lang: str, texts: pl.Series, labels: Array) -> float:
    """The correlation between the paragraphs' labels and what the model reads in their first words alone."""
    documents = [Document("", text[:SENTENCE], lang, entities=[]) for text in texts]
    with progress(f"judging {lang}", len(documents), "paragraphs") as advance:
        logits = predictor.run(predictor.reader.examples(documents), advance).logits
    read, given = (_centred(scores, predictor.labels.multi_label).ravel() for scores in (logits, labels))
    return float(read @ given / max(np.linalg.norm(read) * np.linalg.norm(given), 1e-9))


def strength_of(entities: int, agreement: float) -> float:
    """Held-out paragraphs cannot judge this: on a small wiki, an adapter knows them by their boilerplate."""
    evidence = entities / (entities + HALF_WAY_ENTITIES)
    return min(STRENGTH * evidence / max(agreement, 0.01) ** 2, MAX_STRENGTH)


class Adapting:
    """Makes a model's adapters. An entity is scored once, for all the languages."""

    def __init__(self, predictor: Predictor, langs: Sequence[str]) -> None:
        self._predictor = predictor
        self.langs = wiki_codes(langs)
        folder = predictor.folder
        if folder.is_export:
            raise MboeError(
                f"{folder.root} is an export. Adapt the model that it was made from, and export that again."
            )
        if not self.langs or predictor.lang in self.langs:
            raise MboeError(f"The model was trained in '{predictor.lang}'. Name the other languages that it is for.")
        if (count := len(predictor.labels.names)) > MAX_ADAPTED_LABELS:
            raise MboeError(
                f"The model has {count:,} classes, and adapting takes at most {MAX_ADAPTED_LABELS:,}. "
                "Train with a --sentence-encoder or an --encoder that knows the language."
            )
        for lang in self.langs:
            if lang not in folder.languages():
                raise folder.not_built(lang, "build")
        self._scores: dict[int, Array] = {}

    def _entity_scores(self, items: Sequence[int]) -> Array:
        predictor = self._predictor
        described = from_wikis(predictor.folder, np.array([item for item in items if item not in self._scores], int))
        documents = [
            Document("", text[:DESCRIPTION], predictor.lang, entities=[f"Q{item}"]) for item, text in described.items()
        ]
        with progress("scoring entities", len(documents), "entities") as advance:
            logits = predictor.run(predictor.reader.examples(documents), advance).logits
        self._scores |= dict(zip(described, logits, strict=True))
        return _centred(np.array([self._scores[item] for item in items]), predictor.labels.multi_label)

    def adapter(self, lang: str) -> Adapter:
        paragraphs = sampled_paragraphs(self._predictor.folder, lang)
        weights, items = _entity_weights(self._predictor, lang, paragraphs)
        if (labelled := int((weights.sum(1) > 0).sum())) < MIN_LABELLED:
            raise MboeError(
                f"Only {labelled} paragraphs of '{lang}' have an entity with a QID, and adapting takes {MIN_LABELLED}. "
                f"Build it from a whole dump with its page_props, or run {self._predictor.folder.command('wikidata')}."
            )
        scores = self._entity_scores(items.tolist())
        labels, sureness = _labels(weights, scores, paragraphs["page_id"].to_numpy())
        texts = paragraphs["text"]
        has_spaces = int(texts.str.count_matches(" ").sum()) > 0.05 * int(texts.str.len_chars().sum())
        lengths = np.array([3, 5] if has_spaces else [1, 3])
        with progress(f"learning {lang}", None, "paragraphs"):
            counts = count_ngrams(texts.to_list(), lengths)
            frequency = np.bincount(counts.indices, minlength=FEATURES)
            known = np.flatnonzero(frequency > 1).astype(np.int32)
            rarity = (1 + np.log(len(texts) / frequency[known])).astype(np.float32)
            adapter = Adapter(lengths, known, rarity, np.empty(0))
            regression = Ridge(PENALTY, solver="sparse_cg", tol=0.01, fit_intercept=False)
            regression.fit(adapter.features(counts), labels.astype(np.float32), sureness)
        adapter = adapter._replace(weights=regression.coef_.T.astype(np.float32))
        spread = adapter.logits(texts[:1000].str.head(SENTENCE).to_list()).std()
        judged = np.flatnonzero(sureness >= np.median(sureness))[:JUDGED]
        strength = strength_of(len(items), _agreement(self._predictor, lang, texts[judged], labels[judged]))
        through = f"{labelled:,} paragraphs, through {len(items):,} entities"
        say(f"{lang}: learned from {through}. That counts with a strength of {strength:.2f}.")
        return adapter._replace(weights=adapter.weights * np.float32(strength * scores.std() / (spread or 1)))
