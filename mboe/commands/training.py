"""The command `train`: it reads a task or a user's file, chooses the recipes, and hands them to the trainer.

A *task* is a data set with its splits. A *named* one, such as sib200, has its own reader. A *recipe* is a named variant
of the model. Those in `UNSAVED` are the papers' baselines, which are scored but save no model.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from mboe import papers
from mboe.commands import flags, inputs
from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag, with_groups, with_reference
from mboe_core.folder import DataFolder, StrPath, path_text, path_texts, user_path
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Layout
from mboe_core.runtime.progress import inform
from mboe_train import tasks
from mboe_train.model.recipes import FINE_TUNING, UNSAVED, WITHOUT_EXAMPLES, chosen_recipe, recipe_named
from mboe_train.model.settings import RECIPE_HELP, Settings, refuse_unused

if TYPE_CHECKING:
    import polars as pl

    from mboe_train.tasks.task import Task
    from mboe_train.tasks.user_files import Labels

# For each named task, its reader as "module:function", which `resolve_name` imports.
TASKS = papers.TASKS | tasks.TASKS
# The most epochs for long documents on a CPU. They start from a closed-form solution, to which more epochs add little.
EPOCHS_ON_CPU = 4


def _paths_of_task(task: str, folder: DataFolder) -> list[Path]:
    """Return the default folder of a named task, or else the user's file."""
    return [folder.dataset(task.lower()) if task.lower() in TASKS else user_path(task)]


def _is_slow_to_fine_tune(task: "Task", recipes: Sequence[str], settings: Settings, device: str | None) -> bool:
    """Return whether one of the recipes would fine-tune an encoder on long documents, on a CPU."""
    from mboe_train.training.from_task import device_for

    variants = [replace(settings, recipe=name) for name in recipes if name not in UNSAVED]
    fine_tuned = [variant for variant in variants if recipe_named(variant.recipe).method == FINE_TUNING]
    return bool(fine_tuned) and task.has_long_documents and device_for(fine_tuned, device).type == "cpu"


def _read_task(
    folder: DataFolder,
    task: str,
    dataset: StrPath | None,
    layout: Layout,
    dev: str | None,
    test: list[str],
    needs_build: bool,
) -> "Task":
    """Read a named task, fetching its data if need be, or else the user's file that `task` names.

    `dataset` is a named task's folder, if the user gave one. `dev` and `test` are further files for a user's own task.
    `needs_build` says that training needs the language's dictionary, so that its absence is an error before a download.
    """
    from mboe_train.tasks.fetching import fetch_if_needed
    from mboe_train.tasks.user_files import read_user_task

    if task.lower() in TASKS:
        if dev or test or layout.weight_column:
            raise MboeError(f"The task {task} has its own data. --dev, --test and --weight-column go with a file.")
        name = task.lower()
        lang = wiki_code(layout.lang or "en")
        read: Callable[..., Task] = resolve_name(TASKS[name])
        home = user_path(dataset) if dataset else folder.dataset(name)
        # FETCHERS has the tasks that mboe can download. Their readers also take the languages that have a dictionary.
        if name not in tasks.FETCHERS:
            return read(home, lang)
        if not dataset:
            fetch_if_needed(folder, name, lang, needs_build)
        return read(home, lang, folder.stores())
    path = user_path(task)
    if not path.is_file():
        raise MboeError(
            f"{task!r} is neither a task nor a file. Give {', '.join(TASKS)}, "
            "or a CSV, TSV, JSON Lines or Parquet file."
        )
    if dataset:
        raise MboeError(f"--dataset goes with a task ({', '.join(TASKS)}), and {task} is a file. Leave it out.")
    return read_user_task(path, layout, user_path(dev) if dev else None, test)


# `with_reference` adds the flags' help to the docstring. `with_groups` lets callers pass the fields of the dataclass
# `reading`, such as `text_column`, as keyword arguments.
@with_reference
@with_groups
def train(
    task: Annotated[
        StrPath | None,
        Flag(
            f"What to train on: {', '.join(TASKS)}, or a file with `text` and `label` or `labels`.",
            "TASK|FILE",
            reads=_paths_of_task,
        ),
    ] = None,
    *,
    labels: Annotated[
        "Labels | None",
        Flag(
            "To classify with no examples (zero-shot): the labels, or a file with `label` and `description`.",
            "A,B|FILE",
            reads=inputs.of_labels,
            python_help="It may also be a list, or a dictionary of descriptions.",
        ),
    ] = None,
    dataset: Annotated[
        StrPath | None, Flag("The task's files. [default: datasets/TASK, where ted and sib200 are fetched to]", "DIR")
    ] = None,
    lang: Annotated[str | None, Flag("The language to train in. [default for a task: en]", "L")] = None,
    dev: Annotated[StrPath | None, Flag("Development data. [default: a tenth of the training file]", "FILE")] = None,
    test: Annotated[
        Sequence[StrPath],
        Flag("A file to score, as in ja=test.csv.", "[L=]FILE", repeats=True, reads=inputs.after_language),
    ] = (),
    weight_column: Annotated[str | None, Flag("A column of sample weights.")] = None,
    recipes: Annotated[Sequence[str], Flag(RECIPE_HELP, name="recipe", repeats=True)] = (),
    seeds: Annotated[int, Flag("Train with this many seeds, and average.")] = 1,
    name: Annotated[str | None, Flag("The name to save the model under. [default: the task's or the file's]")] = None,
    force: Annotated[bool, Flag("Replace a model of that name.")] = False,
    names: flags.Names = None,
    device: flags.Device = None,
    reading: flags.LabelledReading,
    data: flags.Data = None,
    **settings: Annotated[Any, Settings],
) -> "pl.DataFrame":
    """Train a classifier in one language, and score it in others.

    The model is saved in the data folder, where `predict`, `evaluate` and `Classifier.load` find it by its name.

    Returns:
        A polars frame of the scores by language, in percent.

    Example:
        >>> mboe.train("news.csv", lang="en", test=["ja=test-ja.csv"], recipe="quick")
    """
    from mboe_core.tables.catalog import mend_catalog
    from mboe_dictionaries.own_names.reading import OwnNames

    if seeds < 1:
        raise MboeError(f"--seeds is {seeds}. Give 1 or more.")
    if (task is None) == (labels is None):
        raise MboeError("Give either a task or a file of examples, or else --labels, as in --labels sports,politics.")
    if labels is not None and (dev or dataset or recipes or "recipe" in settings):
        raise MboeError("With --labels there are no examples, so leave out --dev, --dataset and --recipe.")
    if recipes and settings.get("recipe"):
        raise MboeError("Both `recipe` and `recipes` are given. Put them all in `recipes`.")
    from mboe_train.tasks.user_files import zero_shot_task

    if labels is not None:
        recipes = [WITHOUT_EXAMPLES]  # the zero-shot recipe
    # Paths become strings. With --labels there is no task, and "" stands for it.
    task = path_text("" if task is None else task)
    dev = None if dev is None else path_text(dev)
    tests = path_texts(test)

    # The user's settings override the paper's hyperparameters for the task, if it has any.
    given = {key: value for key, value in settings.items() if value is not None}
    given = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    settings = papers.task_settings(task.lower(), given.get("encoder", Settings.encoder)) | given

    # If the recipes are known before the data is read, a setting that none of them uses is refused now.
    chosen = [recipes] if isinstance(recipes, str) else list(dict.fromkeys(recipes))
    if not chosen and "recipe" in settings:
        chosen = [settings["recipe"]]
    flags_given = list(given)
    if names:
        flags_given.append("names")
    if seeds > 1:
        flags_given.append("seeds")
    base = Settings(**settings)
    is_named_task = task.lower() in TASKS
    if is_named_task and not chosen:
        chosen = [base.recipe]
        inform(f"The recipe is '{base.recipe}', as for every named task. On a CPU, --recipe quick takes less time.")
    if chosen:
        refuse_unused(flags_given, chosen, base)

    folder = DataFolder.at(data)
    # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
    mend_catalog(folder)
    # The layout says how to read a user's files: their language, their encoding and the names of their columns.
    layout = replace(reading.labelled_layout(lang), weight_column=weight_column)
    # The baselines and the recipes that read entities need the language to be built.
    needs_build = any(recipe in UNSAVED or recipe_named(recipe).entities for recipe in chosen)
    if labels is None:
        task_data = _read_task(folder, task, dataset, layout, dev, tests, needs_build)
    else:
        task_data = zero_shot_task(labels, replace(layout, weight_column=None), tests)
    task_data = replace(task_data, names=OwnNames.read(names))
    if not chosen:
        # The default recipe for a user's file depends on its size and on the machine.
        chosen = [chosen_recipe(given, task_data.examples, device)]
        refuse_unused(flags_given, chosen, base)
        # The default name would include the recipe, and so differ between machines. Use the task's name alone.
        name = task_data.name if name is None else name

    if is_named_task and "encoder" not in given and _is_slow_to_fine_tune(task_data, chosen, base, device):
        encoder = base.sentence_encoder
        small_settings: dict[str, Any] = papers.task_settings(task.lower(), encoder) | {
            "encoder": encoder,
            "epochs": EPOCHS_ON_CPU,
        }
        base = replace(base, **small_settings | given)
        inform(
            f"The documents are long and there is no GPU, so the encoder is {encoder}, for at most {base.epochs} "
            f"epochs. --encoder {Settings.encoder} would take many times as long."
        )

    # One model is simply trained. Several recipes or seeds, or a baseline, make a grid: a run for each recipe and seed,
    # with a report.
    variants = [replace(base, recipe=recipe) for recipe in chosen if recipe not in UNSAVED]
    baselines = [recipe for recipe in chosen if recipe in UNSAVED]
    if len(variants) == seeds == 1 and not baselines:
        from mboe_train.training.runs import train_model

        return train_model(folder, task_data, variants[0], name, force, device)
    with needs_extra("train"):  # If the import fails, this says what to install.
        run_grid: Callable[..., pl.DataFrame] = resolve_name(papers.GRID)
    return run_grid(folder, task_data, variants, baselines, range(base.seed, base.seed + seeds), name, force, device)
