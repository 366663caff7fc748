"""CLESA, cross-lingual explicit semantic analysis: a baseline for zero-shot cross-lingual text classification.

ESA represents a document by its similarity to Wikipedia articles, which are its concepts. A concept is identified by
its item, the number of its Wikidata QID, so those that two languages share make one feature space for both. A linear
classifier is trained in that space on the source language, and tested on the target language.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

from mboe_annotate.engine import Engine, Linking
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.qids import items_of
from mboe_core.readers.documents import Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import inform, progress
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.splits import Split
from mboe_train.tasks.task import Task
from mboe_train.training.scoring import RunScores

INVERSE_PENALTIES = (1, 10, 100, 1000)  # the values of scikit-learn's C to try


class Features(NamedTuple):
    """A split of the data, ready for the classifier."""

    matrix: Any  # sparse, [documents, concepts]
    labels: Sequence[Label]


def linear_score(labels: LabelSet, train: Features, dev: Features, test: Features) -> float:
    """Train one-vs-rest logistic regression, and return its micro-F1 on `test` in percent.

    `dev` chooses the penalty. With one label for each document, micro-F1 is the accuracy.
    """

    def fit(inverse_penalty: float) -> Any:
        with warnings.catch_warnings():
            # scikit-learn says "Label not 3 is present..." if no document has label 3. That is rightly never predicted.
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            model = OneVsRestClassifier(LogisticRegression(C=inverse_penalty, solver="liblinear", random_state=0))
            multi_hot = labels.targets(train.labels).astype(np.int8)  # [documents, labels]
            return model.fit(train.matrix, multi_hot)

    def score_on(split: Features, model: Any) -> float:
        # Predict the likeliest label or, in a multi-label task, all those over the label set's threshold.
        predicted = labels.decide(model.predict_proba(split.matrix))
        return score(split.labels, predicted)

    models = map(fit, INVERSE_PENALTIES)
    best_model = max(models, key=lambda model: score_on(dev, model))
    return 100 * score_on(test, best_model)


def _concept_features(engine: Engine, split: Split, pair: tuple[str, str], concepts: Array) -> Features:
    """Return each document's L2-normalised ESA vector, and its label.

    `pair` has the source and target languages. `concepts` are the sorted items that they share, one for each column.
    """
    parts = []
    labels = []
    with progress(f"concepts of {' and '.join(pair)}", None, "documents") as advance:
        for batch in in_batches(split):
            # A row for each of a document's top concepts, among those that both languages have. `doc` is the document's
            # position in the batch, and `confidence` is its cosine similarity to the concept.
            found = engine.annotate(batch, shared=pair)
            rows = found["doc"].to_numpy().astype(np.int32)
            columns = np.searchsorted(concepts, items_of(found["qid"]).to_numpy()).astype(np.int32)
            values = found["confidence"].to_numpy()
            parts.append(sparse.csr_array((values, (rows, columns)), (len(batch), len(concepts))))
            labels += [document.label for document in batch]
            advance(len(batch))
    return Features(normalize(sparse.vstack(parts)), labels)


def clesa_scores(folder: DataFolder, task: Task, seeds: range) -> list[RunScores]:
    """Score CLESA on each development and test split, with a classifier that is trained for that split.

    Its features are the concepts that the split's language shares with the training language. Return a list of one
    (recipe, seed, rows of scores). Nothing is random, so only the first seed is reported. A language in which ESA
    cannot run, or which shares no concept, gets a row with a note and no score.
    """
    engine = Engine(folder, Linking(method="esa"))
    labels = task.label_set()
    rows = []
    source_items = engine.linker(task.lang).items()  # the source language's concepts, with 0 for one without a QID
    for (split_name, lang), split in task.scored().items():
        row: dict[str, Any] = {"split": split_name, "lang": lang, "metric": labels.metric}
        note = engine.refusal(lang)  # why ESA cannot run in this language, if it cannot
        if not note:
            concepts = np.intersect1d(source_items[source_items > 0], engine.linker(lang).items())
            note = f"{len(concepts):,} shared concepts"
            if len(concepts):
                pair = (task.lang, lang)
                train = _concept_features(engine, task.train, pair, concepts)
                dev = _concept_features(engine, task.dev, pair, concepts)
                test = _concept_features(engine, split, pair, concepts)
                row |= {"documents": len(test.labels), "score": linear_score(labels, train, dev, test)}
        inform(f"clesa, from {task.lang} to {lang} ({split_name}): {note}.")
        rows.append(row | {"note": f"clesa: {note}"})
    return [("clesa", seeds[0], rows)]
