"""Warn when a newly trained model is unlikely to be useful: it is undertrained, has rare classes, or beats no baseline.

Each check returns a list of one warning, or an empty list. `predictor.record` is what the trainer noted of the run:
its `dev_score` from 0 to 1, and after gradient training its `steps`, `best_epoch` and `history` of epochs.
"""

from mboe_train.model.labels import class_sizes, score
from mboe_train.model.predictor import Predictor
from mboe_train.tasks.task import Task

# Early stopping waits for this many steps. A small training set has few steps to an epoch, and would otherwise be
# stopped before it had begun to learn.
MIN_STEPS = 100
# Training is still improving if, in the last epoch, the development loss fell by this share or the score rose by this.
STILL_FALLING = 0.05
STILL_RISING = 0.01
# A class is seldom predicted if it has fewer than FEW_EXAMPLES, and the largest has over IMBALANCE times as many.
FEW_EXAMPLES = 5
IMBALANCE = 10
MAX_LISTED_CLASSES = 10
# Where the majority baseline scores over this, a high score says little unless the model halves the baseline's errors.
STRONG_BASELINE = 0.75


def _undertraining_warnings(predictor: Predictor) -> list[str]:
    """Warn if training used all its epochs, the last was the best, and more would probably have helped."""
    record = predictor.record
    history = record.get("history")
    # Epochs are numbered from 1. A model that was fitted in closed form has no history.
    if not history or len(history) < predictor.settings.epochs or record["best_epoch"] < len(history):
        return []
    is_improving = (
        len(history) == 1
        or history[-1]["dev_loss"] < (1 - STILL_FALLING) * history[-2]["dev_loss"]
        or history[-1]["dev_score"] > history[-2]["dev_score"] + STILL_RISING
    )
    # More epochs cannot help a perfect score, or a model that has stopped improving after enough steps.
    if record["dev_score"] == 1 or not (is_improving or record["steps"] < MIN_STEPS):
        return []
    return [
        f"Training stopped after {record['steps']:,} steps, while it was still improving. "
        "Raise --epochs, or use --recipe quick, which needs few examples and no epochs."
    ]


def _rare_class_warnings(task: Task) -> list[str]:
    """Warn of classes that are too small to be predicted. Streamed training data is not checked."""
    documents = task.train if isinstance(task.train, list) else []
    sizes = class_sizes(document.label for document in documents)  # the number of documents in each class
    largest = max(sizes.values(), default=0)
    rare = [f"{name!r} ({size})" for name, size in sizes.items() if size < FEW_EXAMPLES and size * IMBALANCE < largest]
    if not rare:
        return []
    listed = ", ".join(rare[:MAX_LISTED_CLASSES])
    if len(rare) > MAX_LISTED_CLASSES:
        listed += ", …"
    return [
        f"Some classes have so few examples that they may never be predicted: {listed}. "
        "Add examples, or merge them with others. `mboe evaluate` scores each class."
    ]


def _majority_baseline_warnings(task: Task, predictor: Predictor) -> list[str]:
    """Warn if the model does little or no better than always answering the most common class."""
    # Without development data, `dev_score` is a leave-one-out score on the training data. A stream is not checked.
    documents = task.dev or task.train
    if not isinstance(documents, list) or not documents:
        return []
    gold = [document.label for document in documents]
    counts = class_sizes(gold)
    if not counts:
        return []
    majority_class = counts.most_common(1)[0][0]
    baseline = score(gold, [majority_class] * len(gold))  # micro-F1 from 0 to 1, like `dev_score`
    gain = predictor.record["dev_score"] - baseline
    required_gain = (1 - baseline) / 2 if baseline > STRONG_BASELINE else 0
    if gain > required_gain:
        return []
    return [
        f"The model does {'little' if gain > 0 else 'no'} better on the development data than always answering "
        f"{majority_class!r}, which scores {100 * baseline:.1f}. "
        "Check the labels, or add examples of the rarer classes."
    ]


def training_warnings(task: Task, predictor: Predictor) -> list[str]:
    """Return the warnings of all the checks, for a predictor that has just been trained on `task`."""
    return (
        _undertraining_warnings(predictor) + _rare_class_warnings(task) + _majority_baseline_warnings(task, predictor)
    )
