"""From a task to a trained predictor."""

import re

import torch

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import say, warn
from mboe_train.model.bags import Detector
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.tasks.task import Task, detected_langs
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.closed_form import fit_linear
from mboe_train.training.doubts import doubts
from mboe_train.training.fine_tuning import fine_tune


def checked_labels(task: Task) -> LabelSet:
    labels = task.label_set()
    say(f"{len(labels.names)} labels: {', '.join(map(str, labels.names[:15]))}{', …' * (len(labels.names) > 15)}")
    parts = [re.split(r"\s*[;|,]\s*", str(name)) for name in labels.names]
    if joined := [name for name, part in zip(labels.names, parts, strict=True) if part[1:] and part[0] in labels.names]:
        warn(f"{joined[0]!r} counts as one class. If it is a list of labels, name the column `labels`.")
    return labels


def check_dictionaries(folder: DataFolder, task: Task, settings: Settings) -> None:
    langs = detected_langs(task.train) | detected_langs(task.dev) if settings.vectors else set()
    for lang in sorted(langs):
        if Detector(folder).dictionary(lang) is None:
            raise MboeError(f"{folder.not_built(lang, 'store')} --recipe text trains without one.")


def for_recipe(task: Task, settings: Settings, folder: DataFolder) -> Task:
    """A linear model is validated by leaving one document out at a time, so nothing need be held out for it."""
    recipe = recipe_named(settings.recipe)
    own = task.with_entities_from(recipe.entities, folder)
    check_dictionaries(folder, own, settings)
    return own.with_nothing_held_out() if recipe.is_linear else own


def fit(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
) -> Predictor:
    if recipe_named(settings.recipe).is_linear:
        predictor: Predictor = fit_linear(folder, task, labels, settings, device)
    else:
        predictor = fine_tune(folder, task, labels, settings, device, checkpoint)
    predictor.record["warnings"] = doubts(task, predictor)
    for doubt in predictor.record["warnings"]:
        warn(doubt)
    return predictor
