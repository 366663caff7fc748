"""Run a grid: train several recipes with several seeds on one task, score any baselines, and write a report.

A recipe is a named variant of the classifier, and a run is one recipe with one seed, saved as a model. BASELINE is the
recipe of the text encoder alone. BASELINES are other papers' methods, which are scored but save no model. The report
includes example documents that show what the entities did, as in the M-BoE paper's Figure 3.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import polars as pl

from mboe.papers import BASELINES
from mboe.papers.report import write_report
from mboe.papers.results import Results, featured
from mboe_core.errors import needs_extra
from mboe_core.folder import DataFolder
from mboe_train.model.recipes import BASELINE
from mboe_train.model.settings import Settings
from mboe_train.saved import saving
from mboe_train.tasks.task import Task
from mboe_train.training.from_task import checked_labels, device_for, task_for_recipe
from mboe_train.training.processes import Processes
from mboe_train.training.runs import Run, execute_runs, model_name

EXAMPLES_PER_LANGUAGE = 2
ENTITIES_PER_EXAMPLE = 3
EXAMPLE_CHARACTERS = 300
MAX_CANDIDATES = 16  # the documents of a split that are tried as examples


def _misclassified(run: Run) -> dict[tuple[str, str], set[int]]:
    """Return the positions of the documents that a run got wrong, by split and language.

    The model's saved record has them under "wrong", separated by spaces. It tracks only the first 1,000 documents of
    each split.
    """
    return {(row["split"], row["lang"]): set(map(int, row["wrong"].split())) for row in run.record()["scores"]}


def _shortened(text: str) -> str:
    return text[:EXAMPLE_CHARACTERS] + "…" if len(text) > EXAMPLE_CHARACTERS else text


def examples_of(runs: Sequence[Run], device: Any) -> list[dict[str, Any]]:
    """Choose a few documents in each target language that the featured recipe gets right, with their top entities.

    Documents that BASELINE gets wrong are preferred. The featured recipe is the paper's, else the first with entities.
    """
    recipe = featured([run.settings.recipe for run in runs])
    run = next((run for run in runs if run.settings.recipe == recipe), None)
    if run is None:
        return []
    baseline_errors = next((_misclassified(other) for other in runs if other.settings.recipe == BASELINE), {})
    predictor = saving.load(run.path, run.folder, device)
    splits = run.task.scored()  # the development and test sets, by split name and language
    errors = _misclassified(run)
    target_keys = [(name, lang) for name, lang in splits if lang != run.task.lang]

    examples: list[dict[str, Any]] = []
    # A task with no target language is illustrated in its source language.
    for key in target_keys or splits:
        _, lang = key
        if predictor.reader.shortfalls(splits[key]):  # no entities can be detected in this language
            continue
        # Try first the documents that only the baseline gets wrong, and then any early ones that the run gets right.
        corrected = sorted(baseline_errors.get(key, set()) - errors[key])
        early_and_right = [position for position in range(MAX_CANDIDATES) if position not in errors[key]]
        positions = list(dict.fromkeys([*corrected, *early_and_right]))[:MAX_CANDIDATES]
        # The split may be a stream, so read it only as far as the last candidate. It may also end before that.
        documents = list(islice(splits[key], max(positions, default=-1) + 1))
        positions = [position for position in positions if position < len(documents)]
        predictions = predictor.predict([documents[position] for position in positions], ENTITIES_PER_EXAMPLE)
        with_entities = (
            {
                "model": run.name,
                "lang": lang,
                "doc": documents[position].id,
                "text": _shortened(documents[position].text),
                "label": documents[position].label,
                "baseline_is_wrong": position in corrected if baseline_errors else None,
                "entities": entities,
            }
            for position, entities in zip(positions, predictions["entities"].to_list(), strict=True)
            if entities
        )
        examples += islice(with_entities, EXAMPLES_PER_LANGUAGE)
    return examples


def _plan_runs(
    folder: DataFolder, task: Task, variants: Sequence[Settings], seeds: range, name: str | None
) -> list[Run]:
    """Return a run for each variant and seed, named NAME-RECIPE-seedN. NAME is `name`, or else the task's.

    With one seed the last part is left out, and a single run is named as `mboe train` names any model.
    """
    runs = []
    is_single_run = len(variants) == len(seeds) == 1
    for settings in variants:
        prepared_task = task_for_recipe(task, settings, folder)  # deduplicated, and with the recipe's kind of entities
        stem = model_name(task, settings, name) if is_single_run else f"{name or task.name}-{settings.recipe}"
        for seed in seeds:
            run_name = f"{stem}-seed{seed}" if len(seeds) > 1 else stem
            runs.append(Run(folder, run_name, prepared_task, replace(settings, seed=seed)))
    return runs


def _under_saved_name(run: Run, grid_name: str) -> Run:
    """Return the run under the name with which it is already trained, or else unchanged.

    A grid that has gained seeds or recipes thus reuses its earlier models, which were saved under shorter names.
    `is_trained` is true only if the model of that name has this run's data and settings, including its seed.
    """
    for name in (run.name, f"{grid_name}-{run.settings.recipe}", grid_name):
        renamed = replace(run, name=name)
        if renamed.is_trained():
            return renamed
    return run


def run_grid(
    folder: DataFolder,
    task: Task,
    variants: Sequence[Settings],
    baselines: Sequence[str],
    seeds: range,
    name: str | None,
    force: bool,
    device_name: str | None,
) -> pl.DataFrame:
    """Train and save each variant with each seed, score the named `baselines`, and write the report.

    Return the scores, in percent, averaged over the seeds. Models that are already trained are reused unless `force` is
    set. With only baselines, there is no report. `name` names the report and the models, and defaults to the task's.
    """
    # Import the chosen baselines. If a library is missing, the error says to install the optional extra "train".
    with needs_extra("train"):
        scorers = [resolve_name(scorer) for baseline, scorer in BASELINES.items() if baseline in baselines]
    baseline_scores = [scored for scorer in scorers for scored in scorer(folder, task, seeds)]
    if not variants:
        return Results.of(source=task.lang, runs=baseline_scores).table()
    device = device_for(variants, device_name)  # None if no variant needs torch
    labels = checked_labels(task)  # also prints the first labels, for the user to check
    runs = _plan_runs(folder, task, variants, seeds, name)
    if len(runs) > 1 and not force:
        runs = [_under_saved_name(run, name or task.name) for run in runs]
    run_scores = execute_runs(runs, labels, force, device)  # trains, scores and saves each run that is not reused
    results = Results.of(source=task.lang, runs=[*run_scores, *baseline_scores])
    if Processes.on(device).is_main:  # in distributed training, only one process writes
        write_report(folder.report(name or task.name), runs, results, examples_of(runs, device))
    return results.table()
