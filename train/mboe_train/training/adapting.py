"""Adapt a trained classifier to another language by self-training on that language's Wikipedia, with no gold labels.

1. The classifier scores each entity from the entity's description, which is in English wherever there is one.
2. Each sampled paragraph gets a soft pseudo-label: the mean score of the entities that it mentions and of its article's
   subject.
3. Ridge regression learns the pseudo-labels from the paragraphs' character n-grams. The result is an `Adapter`, whose
   logits are added to the classifier's for documents in that language.
4. The adapter is scaled by a strength. That grows with the number of entities behind the pseudo-labels, and falls with
   how well the classifier already reads the language.

An item is the number of an entity's Wikidata QID (17 for Q17), and a bag holds the entities detected in one text.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import Ridge

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.languages import wiki_codes
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import inform, progress
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.descriptions import describe_from_wikis
from mboe_train.model.adapter import FEATURES, Adapter, count_ngrams
from mboe_train.model.bag_weighting import BagWeighting
from mboe_train.model.bags import Bag
from mboe_train.model.predictor import Predictor
from mboe_train.wiki_statistics import sampled_paragraphs

MAX_ENTITIES = 4000  # pseudo-labels come from this many entities: those that occur in the most paragraphs
DESCRIPTION_CHARACTERS = 80  # how much of an entity's description the classifier reads
SENTENCE_CHARACTERS = 150  # this much of a paragraph's start stands in for a sentence
MIN_LABELLED = 20  # the fewest paragraphs with an entity that adapting accepts
# An adapter has a weight for each class and each of up to a million n-grams.
MAX_ADAPTED_LABELS = 1000
# The subject of a paragraph's article weighs as much as this many entities that the paragraph mentions.
SUBJECT_WEIGHT = 3
# An entity that occurs in more paragraphs than this, such as the wiki's own country, counts for less in each.
COMMON_ENTITY_PARAGRAPHS = 20
RIDGE_PENALTY = 3
# A language is taken to put spaces between words if they are over this share of its characters.
MIN_SHARE_OF_SPACES = 0.05
# At a strength of 1, the adapter's scores for a sentence vary as much as the classifier's for an entity. These three
# were chosen on SIB-200's development sets, for three models in eight small languages.
BASE_STRENGTH = 0.18
MAX_STRENGTH = 2
HALF_STRENGTH_ENTITIES = 1000
AGREEMENT_PARAGRAPHS = 100  # the sample on which the classifier is compared with the pseudo-labels
SPREAD_PARAGRAPHS = 1000  # the sample on which the standard deviation of the adapter's logits is measured


def _with_subject(bag: Bag, subject: int) -> Bag:
    """Add the item of an article's subject, unless it is 0, to the bag of one of the article's paragraphs."""
    if not subject:
        return bag
    # An entity's weight is the square root of its summed commonness.
    commonness = np.append(bag.commonness, SUBJECT_WEIGHT**2)
    return Bag(np.append(bag.items, subject), commonness, np.append(bag.link_probability, 1))


def _entity_weights(predictor: Predictor, lang: str, paragraphs: pl.DataFrame) -> tuple[Any, Array]:
    """Return each entity's weight in each paragraph, as a CSR matrix [paragraphs, entities], and each column's item.

    `paragraphs` has the columns `page_id` and `text`. Only the MAX_ENTITIES most frequent entities are kept.
    """
    index = open_index(predictor.folder, lang)  # the wiki's pages, with their items
    subjects = index.items(index.by_page_id(paragraphs["page_id"].to_numpy()))  # 0 for an article with no QID
    bags = predictor.reader.detector.bags([Document(id="", text=text, lang=lang) for text in paragraphs["text"]])
    weighted = BagWeighting().of(list(map(_with_subject, bags, subjects.tolist())))
    weights = weighted.weights
    paragraph_counts = (weights > 0).sum(0)
    kept = np.argsort(-paragraph_counts, kind="stable")[:MAX_ENTITIES]
    damping = np.sqrt(1 + paragraph_counts[kept] / COMMON_ENTITY_PARAGRAPHS)
    return sparse.csr_array(weights[:, kept] / damping), weighted.items[kept]


def _pseudo_labels(entity_weights: Any, entity_scores: Array, page_ids: Array) -> tuple[Array, Array]:
    """Return the centred pseudo-labels [paragraphs, labels], and a confidence from 0 to 2 in each paragraph's.

    `entity_weights` is [paragraphs, entities] and `entity_scores` is [entities, labels]. A pseudo-label averages two
    estimates, each weighted by its own confidence: the weighted mean score of the paragraph's entities, and the mean of
    that first estimate over the sampled paragraphs of its article, weighted by their confidences. An estimate with a
    total weight of w has a confidence of w / (w + 1).
    """
    # Each `weighted_...` array is an estimate times its confidence.
    total_weight = entity_weights.sum(1)
    own_confidence = total_weight / (total_weight + 1)
    weighted_own_scores = entity_weights @ entity_scores / (total_weight + 1)[:, None]

    articles = np.unique(page_ids, return_inverse=True)[1]  # the number of each paragraph's article
    # [articles, paragraphs]: multiplying by this sums over each article's paragraphs.
    membership = sparse.csr_array((np.ones(len(articles)), (articles, np.arange(len(articles)))))
    article_weight = (membership @ own_confidence)[articles]
    article_confidence = article_weight / (article_weight + 1)
    weighted_article_scores = (membership @ weighted_own_scores)[articles] / (article_weight + 1)[:, None]

    confidence = own_confidence + article_confidence
    labels = (weighted_own_scores + weighted_article_scores) / np.maximum(confidence, 1e-9)[:, None]
    return labels - np.average(labels, axis=0, weights=confidence), confidence


def _centred(scores: Array, multi_label: bool) -> Array:
    """Subtract each label's mean from `scores` [rows, labels].

    In a single-label task, also subtract each row's mean, which a softmax ignores.
    """
    scores = scores - scores.mean(0)
    return np.asarray(scores if multi_label else scores - scores.mean(1, keepdims=True))


def _agreement(predictor: Predictor, lang: str, texts: pl.Series, pseudo_labels: Array) -> float:
    """Measure how well the classifier already reads the language, from -1 to 1.

    That is the correlation between the paragraphs' pseudo-labels and the classifier's logits for their first words,
    which the classifier is given without any entities.
    """
    documents = [Document(id="", text=text[:SENTENCE_CHARACTERS], lang=lang, entities=[]) for text in texts]
    with progress(f"judging {lang}", len(documents), "paragraphs") as advance:
        logits = predictor.run(predictor.reader.examples(documents), advance).logits
    predicted = _centred(logits, predictor.labels.multi_label).ravel()
    expected = _centred(pseudo_labels, predictor.labels.multi_label).ravel()
    return float(predicted @ expected / max(np.linalg.norm(predicted) * np.linalg.norm(expected), 1e-9))


def strength_of(entity_count: int, agreement: float) -> float:
    """Return how much an adapter should count: more with more entities, and less with a higher `_agreement`.

    The formula is fixed, and not tuned on held-out paragraphs. Those would flatter an adapter, which on a small wiki
    recognises them by their boilerplate.
    """
    evidence = entity_count / (entity_count + HALF_STRENGTH_ENTITIES)
    # The floor keeps a zero agreement from dividing by zero, and a negative one from counting as high when squared.
    return min(BASE_STRENGTH * evidence / max(agreement, 0.01) ** 2, MAX_STRENGTH)


def _fit_ngram_model(lang: str, texts: pl.Series, pseudo_labels: Array, sample_weights: Array) -> Adapter:
    """Fit a ridge regression from the TF-IDF values of the texts' hashed character n-grams to their pseudo-labels."""
    space_count = int(texts.str.count_matches(" ").sum())
    has_spaces = space_count > MIN_SHARE_OF_SPACES * int(texts.str.len_chars().sum())
    # Languages that are written without spaces, such as Chinese, have shorter words.
    ngram_range = np.array([3, 5] if has_spaces else [1, 3])
    with progress(f"learning {lang}", None, "paragraphs"):
        # A CSR matrix [texts, FEATURES] of 1 + log(count), whose `indices` list an n-gram once for each text with it.
        term_frequency = count_ngrams(texts.to_list(), ngram_range)
        document_frequency = np.bincount(term_frequency.indices, minlength=FEATURES)
        recurring = np.flatnonzero(document_frequency > 1).astype(np.int32)
        idf = (1 + np.log(len(texts) / document_frequency[recurring])).astype(np.float32)
        adapter = Adapter(ngram_range, recurring, idf, weights=np.empty(0))  # no weights yet, but it can make features
        regression = Ridge(alpha=RIDGE_PENALTY, solver="sparse_cg", tol=0.01, fit_intercept=False)
        features = adapter.features(term_frequency)  # L2-normalised TF-IDF rows, over the recurring n-grams
        regression.fit(features, pseudo_labels.astype(np.float32), sample_weight=sample_weights)
    return adapter._replace(weights=regression.coef_.T.astype(np.float32))


class AdapterTrainer:
    """Makes one classifier's adapters, a language at a time. Each entity is scored once, for all the languages."""

    def __init__(self, predictor: Predictor, langs: Sequence[str]) -> None:
        """Check that the classifier can be adapted to all of `langs`, before any slow work starts."""
        self._predictor = predictor
        self.langs = wiki_codes(langs)  # as Wikipedia's codes, without repeats
        folder = predictor.folder
        if folder.is_export:  # a model's self-contained copy, which has no wikis to learn from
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
                raise folder.not_built(lang, missing="build")
        self._logits_by_item: dict[int, Array] = {}  # the cache of `_entity_scores`

    def _entity_scores(self, items: Sequence[int]) -> Array:
        """Return the classifier's centred logits for the entities, [items, labels].

        Each is classified as a document whose text is its description, and whose bag holds that entity alone.
        """
        predictor = self._predictor
        unscored = np.array([item for item in items if item not in self._logits_by_item], int)
        descriptions = describe_from_wikis(predictor.folder, unscored)  # by item: its page's title and lead
        documents = [
            Document(id="", text=text[:DESCRIPTION_CHARACTERS], lang=predictor.lang, entities=[f"Q{item}"])
            for item, text in descriptions.items()
        ]
        with progress("scoring entities", len(documents), "entities") as advance:
            logits = predictor.run(predictor.reader.examples(documents), advance).logits
        self._logits_by_item |= dict(zip(descriptions, logits, strict=True))
        # One of the user's own names may have a QID with no page in any built wiki. Its zeros favour no label.
        has_page = np.array([item in self._logits_by_item for item in items])
        known_logits = np.array([self._logits_by_item[item] for item in compress(items, has_page)])
        scores = np.zeros((len(items), known_logits.shape[1]), known_logits.dtype)
        scores[has_page] = _centred(known_logits, predictor.labels.multi_label)
        return scores

    def adapter(self, lang: str) -> Adapter:
        """Return the language's adapter, self-trained on a sample of its Wikipedia and scaled by its strength."""
        paragraphs = sampled_paragraphs(self._predictor.folder, lang)
        entity_weights, items = _entity_weights(self._predictor, lang, paragraphs)
        labelled_count = int((entity_weights.sum(1) > 0).sum())
        if labelled_count < MIN_LABELLED:
            raise MboeError(
                f"Only {labelled_count} paragraphs of '{lang}' have an entity with a QID, "
                f"and adapting takes {MIN_LABELLED}. "
                f"Build it from a whole dump with its page_props, or run {self._predictor.folder.command('wikidata')}."
            )
        entity_scores = self._entity_scores(items.tolist())
        pseudo_labels, confidence = _pseudo_labels(entity_weights, entity_scores, paragraphs["page_id"].to_numpy())
        texts = paragraphs["text"]
        adapter = _fit_ngram_model(lang, texts, pseudo_labels, confidence)

        # Scale the weights so that the adapter's logits vary `strength` times as much as the entities' scores do.
        sentences = texts[:SPREAD_PARAGRAPHS].str.head(SENTENCE_CHARACTERS).to_list()
        adapter_spread = adapter.logits(sentences).std()
        confident = np.flatnonzero(confidence >= np.median(confidence))[:AGREEMENT_PARAGRAPHS]
        agreement = _agreement(self._predictor, lang, texts[confident], pseudo_labels[confident])
        strength = strength_of(len(items), agreement)
        evidence = f"{labelled_count:,} paragraphs, through {len(items):,} entities"
        inform(f"{lang}: learned from {evidence}. That counts with a strength of {strength:.2f}.")
        scale = np.float32(strength * entity_scores.std() / (adapter_spread or 1))
        return adapter._replace(weights=adapter.weights * scale)
