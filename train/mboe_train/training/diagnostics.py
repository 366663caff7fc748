"""Signs that a model which has been trained is not yet of use."""

from mboe_train.model.labels import class_sizes, score
from mboe_train.model.predictor import Predictor
from mboe_train.tasks.task import Task

# A small training set has few steps to an epoch, and would be stopped before it had begun to learn.
MIN_STEPS = 100
# Training would go on gaining if, in the last epoch, the development loss fell by this share or the score rose by this.
STILL_FALLING = 0.05
STILL_RISING = 0.01
# A class is seldom predicted if it has fewer examples than this, and the largest has many times as many.
FEW_EXAMPLES = 5
MANY_TIMES = 10
# Where one class has more than this share, a high score says little unless the model gets half of the rest right.
DOMINANT = 0.75


def _of_stopping(predictor: Predictor) -> list[str]:
    record = predictor.record
    history = predictor.record.get("history")
    if not history or len(history) < predictor.settings.epochs or record["best_epoch"] < len(history):
        return []
    is_improving = (
        len(history) == 1
        or history[-1]["dev_loss"] < (1 - STILL_FALLING) * history[-2]["dev_loss"]
        or history[-1]["dev_score"] > history[-2]["dev_score"] + STILL_RISING
    )
    if record["dev_score"] == 1 or not (is_improving or record["steps"] < MIN_STEPS):
        return []
    return [
        f"Training stopped after {record['steps']:,} steps, while it was still improving. "
        "Raise --epochs, or use --recipe quick, which needs few examples and no epochs."
    ]


def _of_rare_classes(task: Task) -> list[str]:
    sizes = class_sizes(document.label for document in (task.train if isinstance(task.train, list) else []))
    largest = max(sizes.values(), default=0)
    rare = [f"{name!r} ({size})" for name, size in sizes.items() if size < FEW_EXAMPLES and size * MANY_TIMES < largest]
    if not rare:
        return []
    return [
        f"Some classes have so few examples that they may never be predicted: {', '.join(rare[:10])}"
        f"{', …' * (len(rare) > 10)}. Add examples, or merge them with others. `mboe evaluate` scores each class."
    ]


def _of_majority(task: Task, predictor: Predictor) -> list[str]:
    documents = task.dev or task.train
    if not isinstance(documents, list) or not documents:
        return []
    gold = [document.label for document in documents]
    counts = class_sizes(gold)
    if not counts:
        return []
    name = counts.most_common(1)[0][0]
    always = score(gold, [name] * len(gold))
    gain = predictor.record["dev_score"] - always
    if gain > ((1 - always) / 2 if always > DOMINANT else 0):
        return []
    return [
        f"The model does {'little' if gain > 0 else 'no'} better on the development data than always answering "
        f"{name!r}, which scores {100 * always:.1f}. Check the labels, or add examples of the rarer classes."
    ]


def training_warnings(task: Task, predictor: Predictor) -> list[str]:
    return _of_stopping(predictor) + _of_rare_classes(task) + _of_majority(task, predictor)
