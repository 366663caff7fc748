"""Training on a data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mboe_core.catalog import mend_catalog
from mboe_core.errors import MboeError, needs_extra
from mboe_core.folder import DataFolder, StrPath, path_text, path_texts, user_path
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Layout
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_train.model.recipes import CLESA, MULTICCA, UNSAVED, WITHOUT_EXAMPLES
from mboe_train.model.settings import Settings
from mboe_train.model.used_settings import refuse_unused

if TYPE_CHECKING:
    import polars as pl

    from mboe_train.tasks.own import Labels
    from mboe_train.tasks.task import Task


def _read_task(
    folder: DataFolder, task: str, dataset: StrPath | None, layout: Layout, dev: str | None, test: list[str]
) -> "Task":
    from mboe_train.tasks.own import read_own
    from mboe_train.tasks.registry import TASKS

    if task.lower() in TASKS:
        if dev or test:
            raise MboeError(f"The task {task} has its own splits. --dev and --test go with a training file.")
        name = task.lower()
        return TASKS[name](user_path(dataset) if dataset else folder.dataset(name), wiki_code(layout.lang or "en"))
    if not (path := user_path(task)).is_file():
        raise MboeError(
            f"{task!r} is neither a task nor a file. Give {', '.join(TASKS)}, "
            "or a CSV, TSV, JSON Lines or Parquet file."
        )
    if dataset:
        raise MboeError(f"--dataset goes with a task ({', '.join(TASKS)}), and {task} is a file. Leave it out.")
    return read_own(path, layout, user_path(dev) if dev else None, test)


def train(
    task: StrPath | None = None,
    *,
    labels: "Labels | None" = None,
    data: StrPath | None = None,
    dataset: StrPath | None = None,
    lang: str | None = None,
    dev: StrPath | None = None,
    test: Sequence[StrPath] = (),
    recipes: Sequence[str] = (),
    seeds: int = 1,
    name: str | None = None,
    force: bool = False,
    device: str | None = None,
    text_column: str = "text",
    label_column: str | None = None,
    encoding: str = "utf-8",
    names: Files = None,
    **settings: Any,
) -> "pl.DataFrame":
    """Train on a named task or a file, save the models, and return their scores by language, in percent.

    The arguments are the flags of `mboe train`. `settings` are those of `Classifier`, such as `encoder` and `epochs`.
    With no examples, give `labels` in place of a task: a list, a dictionary of descriptions, or a file.
    """
    if seeds < 1:
        raise MboeError(f"--seeds is {seeds}. Give 1 or more.")
    if (task is None) == (labels is None):
        raise MboeError("Give either a task or a file of examples, or else --labels, as in --labels sports,politics.")
    if labels is not None and (dev or dataset or recipes or "recipe" in settings):
        raise MboeError("With --labels there are no examples, so leave out --dev, --dataset and --recipe.")
    if recipes and settings.get("recipe"):
        raise MboeError("Both `recipe` and `recipes` are given. Put them all in `recipes`.")
    from mboe_train.tasks.own import without_examples
    from mboe_train.tasks.registry import task_settings

    recipes = recipes if labels is None else [WITHOUT_EXAMPLES]
    task, dev, tests = (
        path_text("" if task is None else task),
        None if dev is None else path_text(dev),
        path_texts(test),
    )
    given = {key: value for key, value in settings.items() if value is not None}
    settings = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    settings = task_settings(task.lower(), settings.get("encoder", Settings.encoder)) | settings
    chosen = [recipes] if isinstance(recipes, str) else list(dict.fromkeys(recipes))
    base = Settings(**settings)
    variants = [replace(base, recipe=recipe) for recipe in chosen or [base.recipe] if recipe not in UNSAVED]
    refuse_unused([*given, *["names"] * bool(names), *["seeds"] * (seeds > 1)], chosen or [base.recipe], base)
    folder = DataFolder.at(data)
    mend_catalog(folder)
    layout = Layout(lang, text_column, label_column, encoding)
    read = (
        _read_task(folder, task, dataset, layout, dev, tests)
        if labels is None
        else without_examples(labels, layout, tests)
    )
    read = replace(read, names=OwnNames.read(names))
    baselines = []
    if CLESA in chosen:
        from mboe.commands.clesa import clesa_scores

        baselines.append((CLESA, base.seed, clesa_scores(folder, read)))
    if MULTICCA in chosen:
        with needs_extra("train"):
            from mboe_train.experiments.multicca import multicca_scores

        baselines += multicca_scores(folder, read, range(base.seed, base.seed + seeds))
    if not variants:
        from mboe_train.reports.results import Results

        return Results.of(read.lang, baselines).table()
    with needs_extra("train"):
        from mboe_core.devices import choose_device
        from mboe_train.experiments.grid import run_experiment

    return run_experiment(folder, read, variants, seeds, name, force, choose_device(device), baselines)
