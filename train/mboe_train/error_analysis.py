"""A saved model's scores on labelled documents: by language and class, what it confuses, and its errors."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document, Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import progress, warn
from mboe_train.model.labels import LabelSet, class_counts, class_scores, macro_f1, names_in, score
from mboe_train.model.predictor import Predictor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_LABELS = 40
SCORES = {"lang": pl.String, "label": pl.String, "documents": pl.Int64} | dict.fromkeys(
    ("precision", "recall", "f1", "macro_f1", "calibration_error"), pl.Float64
)
CONFUSION = {"lang": pl.String, "label": pl.String, "predicted": pl.String, "documents": pl.Int64}
COVERAGE = {"lang": pl.String} | dict.fromkeys(("coverage", "min_confidence", "f1"), pl.Float64)
COVERAGES = range(100, 0, -10)
CALIBRATION_BINS = 10


class _Frames(NamedTuple):
    scores: pl.DataFrame
    confusion: pl.DataFrame
    errors: pl.DataFrame


class Evaluation(_Frames):
    """It unpacks as its first three frames."""

    coverage: pl.DataFrame


def calibration_error(confidence: Array, is_right: Array) -> float:
    """The mean gap between confidence and accuracy, from 0 to 1, over bins of equal width."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def _calibration(labels: LabelSet, probabilities: Array, gold: list[Label]) -> float:
    """Of the likeliest label, or in a multi-label task of every label."""
    targets = labels.targets(gold)
    if labels.multi_label:
        return calibration_error(probabilities.ravel(), targets.ravel())
    return calibration_error(probabilities.max(1), targets[np.arange(len(gold)), probabilities.argmax(1)])


def _coverage(lang: str, confidence: Array, gold: list[Label], predicted: list[Label]) -> Iterator[tuple[Any, ...]]:
    """The score on each share of the documents, taking the most confident first."""
    order = np.argsort(-confidence, kind="stable")
    for count in dict.fromkeys(-(-len(order) * percent // 100) for percent in COVERAGES):
        kept = order[:count]
        right = score([gold[at] for at in kept], [predicted[at] for at in kept])
        yield lang, 100 * count / len(order), float(confidence[kept[-1]]), 100 * right


def _scores(lang: str, gold: list[Label], predicted: list[Label], calibration: float) -> list[dict[str, Any]]:
    """The first row is of all the labels together. Its F1 is micro-averaged, and with one label each is accuracy."""
    counts = class_counts(gold, predicted)
    summed = Counter[tuple[Any, str]]()
    for (_, kind), count in counts.items():
        summed["", kind] += count
    whole = next(iter(class_scores(summed)), {}) | {
        "label": None,
        "documents": len(gold),
        "f1": 100 * score(gold, predicted),
        "macro_f1": macro_f1(class_scores(counts)),
        "calibration_error": 100 * calibration,
    }
    return [{"lang": lang} | row for row in (whole, *class_scores(counts))]


def _confused(truth: Label, guess: Label) -> Iterator[tuple[Any, Any]]:
    """With several labels, each that was missed is paired with each that was wrongly given, or else with None."""
    if not isinstance(guess, list):
        yield truth, guess
        return
    missed = [name for name in truth if name not in guess]
    extra = [name for name in guess if name not in truth]
    yield from ((name, name) for name in truth if name in guess)
    if missed or extra:
        yield from ((one, other) for one in missed or [None] for other in extra or [None])


def evaluate_model(predictor: Predictor, documents: list[Document]) -> Evaluation:
    labels = predictor.labels
    gold = labels.spelled([document.label for document in documents])
    if labels.multi_label:
        gold = list(map(names_in, gold))
    elif any(isinstance(label, list) for label in gold):
        raise MboeError("The file has lists of labels, and the model gives one. Give each document one, in `label`.")
    if unknown := labels.unknown(gold):
        warn(f"Labels that training does not have count as errors: {unknown[:10]}. It has {labels.names[:10]}.")
    with progress("evaluating", len(documents), "documents"):
        rows = pl.concat(predictor.stream(in_batches(documents, 512), min_confidence=None))
    name = "labels" if labels.multi_label else "label"
    predicted = rows[name].to_list()
    langs = [document.lang for document in documents]
    probabilities = rows["scores"].struct.unnest().to_numpy()
    scores = []
    coverage = list[tuple[Any, ...]]()
    pairs = Counter[tuple[str, Any, Any]]()
    for lang in dict.fromkeys(langs):
        positions = [at for at, code in enumerate(langs) if code == lang]
        truths = [gold[at] for at in positions]
        guesses = [predicted[at] for at in positions]
        scores += _scores(lang, truths, guesses, _calibration(labels, probabilities[positions], truths))
        coverage += _coverage(lang, probabilities[positions].max(1), truths, guesses)
        pairs.update((lang, *pair) for at in positions for pair in _confused(gold[at], predicted[at]))
    cells = [(*(None if part is None else str(part) for part in key), count) for key, count in pairs.items()]

    def as_texts(column: list[Label]) -> pl.Series:
        texts = [sorted(map(str, label)) if labels.multi_label else str(label) for label in column]
        return pl.Series(texts, dtype=pl.List(pl.String) if labels.multi_label else pl.String)

    compared = {"doc": rows["doc"], "lang": langs, name: as_texts(gold), "predicted": as_texts(predicted)}
    errors = pl.DataFrame(compared | {"scores": rows["scores"], "text": [document.text for document in documents]})
    evaluation = Evaluation(
        pl.DataFrame(scores, SCORES),
        pl.DataFrame(cells, CONFUSION, orient="row").sort("lang", "label", "predicted", nulls_last=True),
        errors.filter(pl.col(name) != pl.col("predicted")),
    )
    evaluation.coverage = pl.DataFrame(coverage, COVERAGE, orient="row")
    return evaluation


def confusion_matrix(cells: pl.DataFrame) -> "Figure":
    """All the languages together, for the most common labels. A cell's shade is its share of its row."""
    from matplotlib.figure import Figure

    cells = cells.fill_null("(none)").group_by("label", "predicted").agg(pl.sum("documents"))
    totals = cells.unpivot(index="documents").group_by("value").agg(pl.sum("documents"))
    names = sorted(totals.sort("documents", "value", descending=True)["value"][:MAX_PLOTTED_LABELS])
    counts = np.zeros((len(names), len(names)), int)
    for label, predicted, documents in cells.rows():
        if label in names and predicted in names:
            counts[names.index(label), names.index(predicted)] = documents
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 3 + 0.4 * len(names)
    figure = Figure(figsize=(side, side), dpi=120, layout="constrained")
    axes = figure.subplots()
    shown = [name[:30] for name in names]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), shown, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), shown, parse_math=False)
    part = f", for the {len(names)} most common labels" * (len(totals) > len(names))
    axes.set(xlabel="Predicted", ylabel="True", title=f"Documents{part}")
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    return figure
