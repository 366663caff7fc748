"""From a task to a trained predictor."""

import os
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from mboe_core.errors import MboeError, needs_extra
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import say, warn
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import detected_langs
from mboe_train.tasks.task import Task
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.diagnostics import training_warnings


def device_for(variants: Iterable[Settings], name: str | None) -> Any:
    """Torch's device, or None where torch is not needed: with no encoder, no --device and no launcher."""
    has_encoder = any(recipe_named(settings.recipe).has_encoder for settings in variants)
    if not (has_encoder or name or "LOCAL_RANK" in os.environ):
        return None
    with needs_extra("train"):
        from mboe_core.runtime.devices import choose_device

    return choose_device(name)


def checked_labels(task: Task) -> LabelSet:
    labels = task.label_set()
    say(f"{len(labels.names)} labels: {', '.join(map(str, labels.names[:15]))}{', …' * (len(labels.names) > 15)}")
    return labels


def for_recipe(task: Task, settings: Settings, folder: DataFolder) -> Task:
    """The task with the recipe's entities, and with nothing held out unless its method needs that."""
    recipe = recipe_named(settings.recipe)
    task = task.with_entities_from(recipe.entities, folder)
    langs = detected_langs(task.train) | detected_langs(task.dev) if recipe.entities else set()
    for lang in sorted(langs):
        if not folder.store(lang).exists():
            raise MboeError(f"{folder.not_built(lang, 'store')} --recipe text trains without one.")
    if recipe.method.needs_dev:
        return task.without_repeats()
    # Leaving out repeats may hold some documents out again.
    return task.with_nothing_held_out().without_repeats().with_nothing_held_out()


def fit(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: Any,
    checkpoint: Checkpoint | None = None,
) -> Predictor:
    with needs_extra("train"):
        train = resolve_name(recipe_named(settings.recipe).method.trainer)
    predictor: Predictor = train(folder, task, labels, settings, device, checkpoint)
    if isinstance(task.train, list) and task.train:
        predictor.record["langs"] = sorted({document.lang for document in task.train})
    predictor.record["warnings"] = training_warnings(task, predictor)
    for warning in predictor.record["warnings"]:
        warn(warning)
    return predictor
