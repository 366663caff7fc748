"""CLESA, the baseline that joins two packages: ESA's concepts are the features of a linear classifier."""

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
from mboe_core.runtime.progress import progress, say
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.splits import Split
from mboe_train.tasks.task import Task
from mboe_train.training.scoring import Scored

INVERSE_PENALTIES = (1, 10, 100, 1000)


class Features(NamedTuple):
    matrix: Any  # sparse, with a row for each document
    labels: Sequence[Label]


def linear_score(labels: LabelSet, train: Features, dev: Features, test: Features) -> float:
    """The test score of logistic regression, in percent, with the penalty that does best on the development data."""

    def fitted(inverse_penalty: float) -> Any:
        with warnings.catch_warnings():
            # A label that no training document has is never predicted, which is right.
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            model = OneVsRestClassifier(LogisticRegression(C=inverse_penalty, solver="liblinear", random_state=0))
            return model.fit(train.matrix, labels.targets(train.labels).astype(np.int8))

    def on(split: Features, model: Any) -> float:
        return score(split.labels, labels.decide(model.predict_proba(split.matrix)))

    return 100 * on(test, max(map(fitted, INVERSE_PENALTIES), key=lambda model: on(dev, model)))


def _features(engine: Engine, split: Split, pair: tuple[str, str], concepts: Array) -> Features:
    parts = []
    labels = []
    with progress(f"concepts of {' and '.join(pair)}", None, "documents") as advance:
        for batch in in_batches(split):
            rows = engine.annotate(batch, pair)
            columns = np.searchsorted(concepts, items_of(rows["qid"]).to_numpy())
            cells = rows["confidence"].to_numpy(), (rows["doc"].to_numpy().astype(np.int32), columns.astype(np.int32))
            parts.append(sparse.csr_array(cells, (len(batch), len(concepts))))
            labels += [document.label for document in batch]
            advance(len(batch))
    return Features(normalize(sparse.vstack(parts)), labels)


def clesa_scores(folder: DataFolder, task: Task, seeds: range) -> list[Scored]:
    """A classifier is trained for each target, over the concepts that it shares with the source. Nothing is random."""
    engine = Engine(folder, Linking("esa"))
    labels = task.label_set()
    rows = []
    source_items = engine.linker(task.lang).items()
    for (name, lang), split in task.scored().items():
        row: dict[str, Any] = {"split": name, "lang": lang, "metric": labels.metric}
        if not (note := engine.refusal(lang)):
            concepts = np.intersect1d(source_items[source_items > 0], engine.linker(lang).items())
            note = f"{len(concepts):,} shared concepts"
            if len(concepts):
                pair = task.lang, lang
                train, dev, test = (_features(engine, part, pair, concepts) for part in (task.train, task.dev, split))
                row |= {"documents": len(test.labels), "score": linear_score(labels, train, dev, test)}
        say(f"clesa, from {task.lang} to {lang} ({name}): {note}.")
        rows.append(row | {"note": f"clesa: {note}"})
    return [("clesa", seeds[0], rows)]
