"""The steps from a task (a data set's splits) to a trained predictor: choose the device, prepare the data, and fit.

The command line and `Classifier.fit` share these. A recipe is a named variant of the classifier, which says what the
model reads and which function trains it.
"""

import os
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from mboe_core.errors import MboeError, needs_extra
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, warn
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import detected_langs
from mboe_train.tasks.task import Task
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.diagnostics import training_warnings

MAX_LISTED_LABELS = 15


def device_for(variants: Iterable[Settings], name: str | None) -> Any:
    """Return the torch device on which to train models with these settings, or None if torch is not needed.

    Torch is needed if a recipe has an encoder, if --device gave a `name`, or if a distributed launcher is in use.
    """
    has_encoder = any(recipe_named(settings.recipe).has_encoder for settings in variants)
    is_distributed = "LOCAL_RANK" in os.environ
    if not (has_encoder or name or is_distributed):
        return None
    with needs_extra("train"):
        from mboe_core.runtime.devices import choose_device

    return choose_device(name)


def checked_labels(task: Task) -> LabelSet:
    """Return the task's label set, and print the first labels so that the user can check them."""
    labels = task.label_set()
    listed = ", ".join(map(str, labels.names[:MAX_LISTED_LABELS]))
    if len(labels.names) > MAX_LISTED_LABELS:
        listed += ", …"
    inform(f"{len(labels.names)} labels: {listed}")
    return labels


def task_for_recipe(task: Task, settings: Settings, folder: DataFolder) -> Task:
    """Return the task as the recipe needs it: with the recipe's source of entities, and without duplicates.

    `recipe.entities` names that source: the dictionaries, an entity linker or gold links. It is None for no entities.
    Documents that were held out for development return to training, unless the recipe needs development data. Raise an
    `MboeError` if entities must be detected in a language that has no store, the compiled dictionary.
    """
    recipe = recipe_named(settings.recipe)
    task = task.with_entities_from(recipe.entities, folder)
    langs = detected_langs(task.train) | detected_langs(task.dev) if recipe.entities else set()
    for lang in sorted(langs):
        if not folder.store(lang).exists():
            raise MboeError(f"{folder.not_built(lang, missing='store')} --recipe text trains without one.")
    if recipe.method.needs_dev:
        return task.deduplicated()
    # Deduplication holds documents out again if it empties the development data, so put those back too.
    return task.with_nothing_held_out().deduplicated().with_nothing_held_out()


def fit(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: Any,
    checkpoint: Checkpoint | None = None,
) -> Predictor:
    """Train a predictor with the recipe's trainer. Add the training languages and any warnings to its record.

    `checkpoint` is where the trainer may keep its state, so that an interrupted run can resume.
    """
    # The recipe names its trainer as "module:function". If the import fails, `needs_extra` says what to install.
    with needs_extra("train"):
        train = resolve_name(recipe_named(settings.recipe).method.trainer)
    predictor: Predictor = train(folder, task, labels, settings, device, checkpoint)
    # Training data that is not a list is a stream, in the task's one language. A zero-shot task has no documents.
    if isinstance(task.train, list) and task.train:
        predictor.record["langs"] = sorted({document.lang for document in task.train})
    predictor.record["warnings"] = training_warnings(task, predictor)
    for warning in predictor.record["warnings"]:
        warn(warning)
    return predictor
