"""CLESA, the baseline that joins two packages: ESA's concepts are the features of a linear classifier."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from mboe_annotate.engine import Engine, Linking
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import progress, say
from mboe_core.qids import items_of
from mboe_core.readers.batches import in_batches
from mboe_train.experiments.linear import Features, linear_score
from mboe_train.tasks.task import Split, Task


def _features(engine: Engine, split: Split, pair: tuple[str, str], concepts: Array) -> Features:
    parts, labels = [], []
    with progress(f"concepts of {' and '.join(pair)}", None, "documents") as advance:
        for batch in in_batches(split):
            rows = engine.annotate(batch, pair)
            columns = np.searchsorted(concepts, items_of(rows["qid"]).to_numpy())
            cells = rows["confidence"].to_numpy(), (rows["doc"].to_numpy().astype(np.int32), columns.astype(np.int32))
            parts.append(sparse.csr_array(cells, (len(batch), len(concepts))))
            labels += [document.label for document in batch]
            advance(len(batch))
    return Features(normalize(sparse.vstack(parts)), labels)


def clesa_scores(folder: DataFolder, task: Task) -> list[dict[str, Any]]:
    """A classifier is trained for each target, over the concepts that it shares with the source."""
    engine, labels, rows = Engine(folder, Linking("esa")), task.label_set(), []
    own = engine.linker(task.lang).items()
    for (name, lang), split in task.scored().items():
        row: dict[str, Any] = {"split": name, "lang": lang, "metric": labels.metric}
        if not (note := engine.refusal(lang)):
            concepts = np.intersect1d(own[own > 0], engine.linker(lang).items())
            note = f"{len(concepts):,} shared concepts"
            if len(concepts):
                pair = task.lang, lang
                train, dev, test = (_features(engine, part, pair, concepts) for part in (task.train, task.dev, split))
                row |= {"documents": len(test.labels), "score": linear_score(labels, train, dev, test)}
        say(f"clesa, from {task.lang} to {lang} ({name}): {note}.")
        rows.append(row | {"note": f"clesa: {note}"})
    return rows
