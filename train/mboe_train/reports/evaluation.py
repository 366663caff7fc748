"""A saved model's scores on labelled documents: by language and class, what it confuses, and its errors."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from mboe_core.errors import MboeError
from mboe_core.progress import progress, warn
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import Document, Label
from mboe_train.model.labels import class_counts, class_scores, score
from mboe_train.model.predictor import Predictor

SCORES = {"lang": pl.String, "label": pl.String, "documents": pl.Int64} | dict.fromkeys(
    ("precision", "recall", "f1"), pl.Float64
)
CONFUSION = {"lang": pl.String, "label": pl.String, "predicted": pl.String, "documents": pl.Int64}


class Evaluation(NamedTuple):
    scores: pl.DataFrame
    confusion: pl.DataFrame
    errors: pl.DataFrame


def _scores(lang: str, gold: list[Label], predicted: list[Label]) -> list[dict[str, Any]]:
    """The first row is of all the labels together. Its F1 is micro-averaged, and with one label each is accuracy."""
    counts = class_counts(gold, predicted)
    summed = Counter[tuple[Any, str]]()
    for (_, kind), count in counts.items():
        summed["", kind] += count
    whole = next(iter(class_scores(summed)), {}) | {
        "label": None,
        "documents": len(gold),
        "f1": 100 * score(gold, predicted),
    }
    return [{"lang": lang} | row for row in (whole, *class_scores(counts))]


def _confused(truth: Label, guess: Label) -> Iterator[tuple[Any, Any]]:
    """With several labels, each that was missed is paired with each that was wrongly given, or else with None."""
    if not isinstance(guess, list):
        yield truth, guess
        return
    missed, extra = [name for name in truth if name not in guess], [name for name in guess if name not in truth]
    yield from ((name, name) for name in truth if name in guess)
    if missed or extra:
        yield from ((one, other) for one in missed or [None] for other in extra or [None])


def evaluate_model(predictor: Predictor, documents: list[Document]) -> Evaluation:
    labels = predictor.labels
    gold = labels.spelled([document.label for document in documents])
    if labels.multi_label:
        gold = [label if isinstance(label, list) else [label] for label in gold]
    elif any(isinstance(label, list) for label in gold):
        raise MboeError("The file has lists of labels, and the model gives one. Give each document one, in `label`.")
    if unknown := labels.unknown(gold):
        warn(f"Labels that training does not have count as errors: {unknown[:10]}. It has {labels.names[:10]}.")
    with progress("evaluating", len(documents), "documents"):
        rows = pl.concat(predictor.stream(in_batches(documents, 512)))
    name = "labels" if labels.multi_label else "label"
    predicted, langs = rows[name].to_list(), [document.lang for document in documents]
    scores, pairs = [], Counter[tuple[str, Any, Any]]()
    for lang in dict.fromkeys(langs):
        own = [at for at, code in enumerate(langs) if code == lang]
        scores += _scores(lang, [gold[at] for at in own], [predicted[at] for at in own])
        pairs.update((lang, *pair) for at in own for pair in _confused(gold[at], predicted[at]))
    cells = [(*(None if part is None else str(part) for part in key), count) for key, count in pairs.items()]

    def as_texts(column: list[Label]) -> pl.Series:
        texts = [sorted(map(str, label)) if labels.multi_label else str(label) for label in column]
        return pl.Series(texts, dtype=pl.List(pl.String) if labels.multi_label else pl.String)

    compared = {"doc": rows["doc"], "lang": langs, name: as_texts(gold), "predicted": as_texts(predicted)}
    errors = pl.DataFrame(compared | {"scores": rows["scores"], "text": [document.text for document in documents]})
    return Evaluation(
        pl.DataFrame(scores, SCORES),
        pl.DataFrame(cells, CONFUSION, orient="row").sort("lang", "label", "predicted", nulls_last=True),
        errors.filter(pl.col(name) != pl.col("predicted")),
    )
