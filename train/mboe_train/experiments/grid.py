"""A grid of recipes and seeds on one task."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import torch

from mboe_core.folder import DataFolder
from mboe_core.progress import say
from mboe_core.saving.files import MANIFEST, fingerprint
from mboe_train.experiments.runs import Run
from mboe_train.model.encoders import checked_tokenizer
from mboe_train.model.settings import Settings
from mboe_train.reports.examples import examples_of
from mboe_train.reports.report import write_report
from mboe_train.reports.results import Results, Scored
from mboe_train.tasks.task import Task
from mboe_train.training.from_task import checked_labels, for_recipe
from mboe_train.training.processes import accelerator_for


def _runs(folder: DataFolder, task: Task, variants: Sequence[Settings], seeds: int, name: str | None) -> list[Run]:
    runs = []
    for settings in variants:
        own = for_recipe(task, settings, folder)
        is_plain = len(variants) == seeds == 1 and (
            name is not None or settings.recipe == Settings.recipe or not task.train
        )
        for seed in range(settings.seed, settings.seed + seeds):
            suffixes = ([] if is_plain else [settings.recipe]) + ([f"seed{seed}"] if seeds > 1 else [])
            runs.append(Run(folder, "-".join([name or task.name, *suffixes]), own, replace(settings, seed=seed)))
    return runs


def _as_saved(run: Run, name: str) -> Run:
    """A grid that has grown finds its earlier runs under the shorter names that they had."""
    names = (run.name, f"{name}-{run.settings.recipe}", name)
    return next((other for other in (replace(run, name=name) for name in names) if other.is_trained()), run)


def run_experiment(
    folder: DataFolder,
    task: Task,
    variants: Sequence[Settings],
    seeds: int,
    name: str | None,
    force: bool,
    device: torch.device,
    baselines: Sequence[Scored] = (),
) -> pl.DataFrame:
    """Train and save each variant with each seed. Return the scores, in percent, averaged over the seeds.

    Whatever can be refused is refused before the first run starts.
    """
    labels, runs = checked_labels(task), _runs(folder, task, variants, seeds, name)
    if len(runs) > 1 and not force:
        runs = [_as_saved(run, name or task.name) for run in runs]
    # With --force, a grid that was killed keeps the models that are newer than its own start.
    began = runs[0].path.with_name(f".{fingerprint([(run.name, run.training_identity) for run in runs])}.began")

    def is_reused(run: Run) -> bool:
        if not (run.is_trained() and force):
            return run.is_trained()
        return began.exists() and (run.path / MANIFEST).stat().st_mtime_ns > began.stat().st_mtime_ns

    reused = {run.name for run in runs if is_reused(run)}
    for run in runs:
        run.check_free(force or run.name in reused)
    encoders = {run.settings.text_encoder for run in runs if run.name not in reused}
    for encoder in encoders - {runs[0].settings.text_encoder}:
        checked_tokenizer(encoder)
    accelerator = accelerator_for(device)
    accelerator.wait_for_everyone()
    if force and accelerator.is_main_process and not began.exists():
        began.parent.mkdir(parents=True, exist_ok=True)
        began.touch()
    for number, run in enumerate(runs, 1):
        if len(runs) > 1:
            say(f"Run {number} of {len(runs)}: {run.name}")
        if run.name in reused:
            run.reuse(device)
        else:
            run.train(labels, device)
    scored = [(run.settings.recipe, run.settings.seed, run.record()["scores"]) for run in runs]
    results = Results.of(task.lang, [*scored, *baselines])
    if accelerator.is_main_process:
        if len(runs) + len(baselines) > 1:
            write_report(folder.report(name or task.name), runs, results, examples_of(runs, device))
        began.unlink(missing_ok=True)
    return results.table()
