"""Evaluate a trained classifier on labelled documents: scores, confusions, calibration and the misclassified texts.

`evaluate_model` is the entry point, and reports each language separately. `gold` labels are the true ones. A document
has one label, or in a multi-label task a list of labels.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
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
# The schemas of the frames in an `Evaluation`.
SCORES = {"lang": pl.String, "label": pl.String, "documents": pl.Int64} | dict.fromkeys(
    ("precision", "recall", "f1", "macro_f1", "calibration_error"), pl.Float64
)
CONFUSION = {"lang": pl.String, "label": pl.String, "predicted": pl.String, "documents": pl.Int64}
COVERAGE = {"lang": pl.String} | dict.fromkeys(("coverage", "min_confidence", "f1"), pl.Float64)
# The percentages of the documents at which the accuracy-coverage curve is measured.
COVERAGE_PERCENTS = range(100, 0, -10)
CALIBRATION_BINS = 10


class _Frames(NamedTuple):
    """The part of an `Evaluation` that unpacks as a tuple."""

    scores: pl.DataFrame  # for each language, a row for all labels together and a row for each label
    confusion: pl.DataFrame  # the number of documents for each language, true label and predicted label
    errors: pl.DataFrame  # the misclassified documents


class Evaluation(_Frames):
    """The results of an evaluation. It unpacks as `scores, confusion, errors`, and `coverage` is only an attribute."""

    coverage: pl.DataFrame  # the F1 on the most confident 100%, 90%, ... of each language's documents


def calibration_error(confidence: Array, is_right: Array) -> float:
    """Return the expected calibration error, from 0 to 1.

    Predictions are put in bins of equal width by confidence. The result is the gap between each bin's mean confidence
    and its accuracy, averaged with the bins' sizes as weights.
    """
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    # A bin's summed difference is its gap times its size.
    summed_differences = np.bincount(bins, weights=confidence - is_right)
    return float(np.abs(summed_differences).sum() / len(bins))


def _calibration_error_of(labels: LabelSet, probabilities: Array, gold: list[Label]) -> float:
    """Return the expected calibration error of `probabilities` [documents, labels].

    It covers each document's likeliest label, or in a multi-label task every label.
    """
    targets = labels.targets(gold)  # [documents, labels], 1 for each true label
    if labels.multi_label:
        return calibration_error(probabilities.ravel(), targets.ravel())
    is_right = targets[np.arange(len(gold)), probabilities.argmax(1)]
    return calibration_error(probabilities.max(1), is_right)


def _coverage_rows(
    lang: str, confidence: Array, gold: list[Label], predicted: list[Label]
) -> Iterator[tuple[Any, ...]]:
    """Yield the accuracy-coverage curve: the score when only the most confident documents are answered.

    Each row has the language, the percentage of documents answered, the lowest confidence among them, and their
    micro-F1 in percent. A document's `confidence` is the probability of its likeliest label.
    """
    order = np.argsort(-confidence, kind="stable")
    counts = [math.ceil(len(order) * percent / 100) for percent in COVERAGE_PERCENTS]
    # With few documents, several percentages give the same count.
    for count in dict.fromkeys(counts):
        answered = order[:count]
        micro_f1 = score([gold[index] for index in answered], [predicted[index] for index in answered])
        yield lang, 100 * count / len(order), float(confidence[answered[-1]]), 100 * micro_f1


def _score_rows(lang: str, gold: list[Label], predicted: list[Label], calibration: float) -> list[dict[str, Any]]:
    """Return one language's rows of `Evaluation.scores`: one for all labels together, then one for each label.

    The first row is micro-averaged, so in a single-label task its F1 is the accuracy. `calibration` is the expected
    calibration error, from 0 to 1.
    """
    # The number of documents for each (class, kind), where the kind is "true", "predicted" or "both".
    counts = class_counts(gold, predicted)
    # Micro-averaging treats all the labels as one class, here named "".
    pooled_counts = Counter[tuple[Any, str]]()
    for (_, kind), count in counts.items():
        pooled_counts["", kind] += count
    # `class_scores` gives a row for each class: its label, documents, precision, recall and F1, the last three in %.
    micro_averages = next(iter(class_scores(pooled_counts)), {})  # that class's row, or {} if there are no labels
    overall = micro_averages | {
        "label": None,
        "documents": len(gold),
        "f1": 100 * score(gold, predicted),  # `score` is the micro-F1, from 0 to 1
        "macro_f1": macro_f1(class_scores(counts)),
        "calibration_error": 100 * calibration,
    }
    return [{"lang": lang} | row for row in (overall, *class_scores(counts))]


def _confusion_pairs(gold: Label, predicted: Label) -> Iterator[tuple[Any, Any]]:
    """Yield the (true, predicted) cells of the confusion matrix that one document counts in.

    In a multi-label task, each missed label is paired with each wrongly predicted one, or with None if there is no
    partner. So the true labels [a, b] with the prediction [a] give (a, a) and (b, None).
    """
    if not isinstance(predicted, list):
        yield gold, predicted
        return
    missed = [name for name in gold if name not in predicted]
    extra = [name for name in predicted if name not in gold]
    yield from ((name, name) for name in gold if name in predicted)
    if missed or extra:
        yield from product(missed or [None], extra or [None])


def _confusion_frame(pair_counts: Counter[tuple[str, Any, Any]]) -> pl.DataFrame:
    """Build `Evaluation.confusion` from the count of each (language, true label, predicted label)."""
    cells = []
    for key, count in pair_counts.items():
        texts = [None if part is None else str(part) for part in key]
        cells.append((*texts, count))
    return pl.DataFrame(cells, CONFUSION, orient="row").sort("lang", "label", "predicted", nulls_last=True)


def _labels_as_text(labels: list[Label], multi_label: bool) -> pl.Series:
    """Return the labels as a column of strings, or of sorted lists of strings, so that two columns can be compared."""
    if multi_label:
        return pl.Series([sorted(map(str, label)) for label in labels], dtype=pl.List(pl.String))
    return pl.Series([str(label) for label in labels], dtype=pl.String)


def evaluate_model(predictor: Predictor, documents: list[Document]) -> Evaluation:
    """Classify labelled documents, and compare the predictions with their labels in each language."""
    labels = predictor.labels
    # Write each class as the model does, so that '1' in the file matches the model's 1.
    gold = labels.spelled([document.label for document in documents])
    if labels.multi_label:
        gold = list(map(names_in, gold))  # a single label becomes a list of one
    elif any(isinstance(label, list) for label in gold):
        raise MboeError("The file has lists of labels, and the model gives one. Give each document one, in `label`.")
    if unknown := labels.unknown(gold):
        warn(f"Labels that training does not have count as errors: {unknown[:10]}. It has {labels.names[:10]}.")

    with progress("evaluating", len(documents), "documents"):
        # With no minimum confidence, the model never abstains.
        rows = pl.concat(predictor.stream(in_batches(documents, count=512), min_confidence=None))
    label_column = "labels" if labels.multi_label else "label"
    predicted = rows[label_column].to_list()
    # `scores` is a struct with each label's probability.
    probabilities = rows["scores"].struct.unnest().to_numpy()  # [documents, labels]

    langs = [document.lang for document in documents]
    scores = []
    coverage = list[tuple[Any, ...]]()
    pair_counts = Counter[tuple[str, Any, Any]]()
    for lang in dict.fromkeys(langs):
        indexes = [index for index, code in enumerate(langs) if code == lang]
        lang_gold = [gold[index] for index in indexes]
        lang_predicted = [predicted[index] for index in indexes]
        calibration = _calibration_error_of(labels, probabilities[indexes], lang_gold)
        scores += _score_rows(lang, lang_gold, lang_predicted, calibration)
        coverage += _coverage_rows(lang, probabilities[indexes].max(1), lang_gold, lang_predicted)
        for index in indexes:
            pair_counts.update((lang, *pair) for pair in _confusion_pairs(gold[index], predicted[index]))

    compared = pl.DataFrame(
        {
            "doc": rows["doc"],
            "lang": langs,
            label_column: _labels_as_text(gold, labels.multi_label),
            "predicted": _labels_as_text(predicted, labels.multi_label),
            "scores": rows["scores"],
            "text": [document.text for document in documents],
        }
    )
    errors = compared.filter(pl.col(label_column) != pl.col("predicted"))
    evaluation = Evaluation(pl.DataFrame(scores, SCORES), _confusion_frame(pair_counts), errors)
    evaluation.coverage = pl.DataFrame(coverage, COVERAGE, orient="row")
    return evaluation


def confusion_matrix(cells: pl.DataFrame) -> "Figure":
    """Plot the rows of `Evaluation.confusion` as a heat map, for the most common labels and all languages together.

    Each cell shows its number of documents, and is shaded by its share of its row (the true label).
    """
    from matplotlib.figure import Figure

    cells = cells.fill_null("(none)").group_by("label", "predicted").agg(pl.sum("documents"))
    # How often each label is true or predicted. Unpivoting puts both columns of labels in one, named "value".
    totals = cells.unpivot(index="documents").group_by("value").agg(pl.sum("documents"))
    names = sorted(totals.sort("documents", "value", descending=True)["value"][:MAX_PLOTTED_LABELS])
    counts = np.zeros((len(names), len(names)), int)
    for label, predicted, documents in cells.rows():
        if label in names and predicted in names:
            counts[names.index(label), names.index(predicted)] = documents
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)

    inches = 3 + 0.4 * len(names)
    figure = Figure(figsize=(inches, inches), dpi=120, layout="constrained")
    axes = figure.subplots()
    tick_labels = [name[:30] for name in names]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    # Without `parse_math=False`, matplotlib would read a label with dollar signs as a formula.
    axes.set_xticks(range(len(names)), tick_labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), tick_labels, parse_math=False)
    title = f"Documents, for the {len(names)} most common labels" if len(totals) > len(names) else "Documents"
    axes.set(xlabel="Predicted", ylabel="True", title=title)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    return figure
