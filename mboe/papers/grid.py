"""A grid of recipes and seeds on one task, with the baselines beside them.

Documents that show what the entities did, as in the paper's Figure 3.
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
from mboe_train.training.from_task import checked_labels, device_for, for_recipe
from mboe_train.training.processes import Processes
from mboe_train.training.runs import Run, carry_out, model_name

EXAMPLES_PER_LANGUAGE = 2
ENTITIES = 3
CHARACTERS = 300
MAX_TRIED = 16


def _wrong(run: Run) -> dict[tuple[str, str], set[int]]:
    return {(row["split"], row["lang"]): set(map(int, row["wrong"].split())) for row in run.record()["scores"]}


def examples_of(runs: Sequence[Run], device: Any) -> list[dict[str, Any]]:
    """Documents that the featured recipe gets right, and first those that the baseline does not."""
    recipe = featured([run.settings.recipe for run in runs])
    run = next((run for run in runs if run.settings.recipe == recipe), None)
    if run is None:
        return []
    baseline = next((_wrong(other) for other in runs if other.settings.recipe == BASELINE), {})
    predictor = saving.load(run.path, run.folder, device)
    examples: list[dict[str, Any]] = []
    splits = run.task.scored()
    wrong = _wrong(run)
    for key in [key for key in splits if key[1] != run.task.lang] or splits:
        if predictor.reader.shortfalls(splits[key]):
            continue
        fixed = sorted(baseline.get(key, set()) - wrong[key])
        positions = list(dict.fromkeys([*fixed, *(at for at in range(MAX_TRIED) if at not in wrong[key])]))[:MAX_TRIED]
        head = list(islice(splits[key], max(positions, default=-1) + 1))
        positions = [at for at in positions if at < len(head)]
        explained = predictor.predict([head[at] for at in positions], ENTITIES)["entities"].to_list()
        found = (
            {
                "model": run.name,
                "lang": key[1],
                "doc": head[at].id,
                "text": head[at].text[:CHARACTERS] + "…" * (len(head[at].text) > CHARACTERS),
                "label": head[at].label,
                "baseline_is_wrong": at in fixed if baseline else None,
                "entities": entities,
            }
            for at, entities in zip(positions, explained, strict=True)
            if entities
        )
        examples += islice(found, EXAMPLES_PER_LANGUAGE)
    return examples


def _runs(folder: DataFolder, task: Task, variants: Sequence[Settings], seeds: range, name: str | None) -> list[Run]:
    runs = []
    for settings in variants:
        prepared = for_recipe(task, settings, folder)
        is_alone = len(variants) == len(seeds) == 1
        stem = model_name(task, settings, name) if is_alone else f"{name or task.name}-{settings.recipe}"
        for seed in seeds:
            run_name = f"{stem}-seed{seed}" if len(seeds) > 1 else stem
            runs.append(Run(folder, run_name, prepared, replace(settings, seed=seed)))
    return runs


def _as_saved(run: Run, name: str) -> Run:
    """A grid that has grown finds its earlier runs under the shorter names that they had."""
    names = (run.name, f"{name}-{run.settings.recipe}", name)
    return next((other for other in (replace(run, name=name) for name in names) if other.is_trained()), run)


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
    """Train and save each variant with each seed. Return the scores, in percent, averaged over the seeds."""
    with needs_extra("train"):
        scorers = [resolve_name(scorer) for baseline, scorer in BASELINES.items() if baseline in baselines]
    of_baselines = [scored for scorer in scorers for scored in scorer(folder, task, seeds)]
    if not variants:
        return Results.of(task.lang, of_baselines).table()
    device = device_for(variants, device_name)
    labels = checked_labels(task)
    runs = _runs(folder, task, variants, seeds, name)
    if len(runs) > 1 and not force:
        runs = [_as_saved(run, name or task.name) for run in runs]
    results = Results.of(task.lang, [*carry_out(runs, labels, force, device), *of_baselines])
    if Processes.on(device).is_main:
        write_report(folder.report(name or task.name), runs, results, examples_of(runs, device))
    return results.table()
