"""Training on a task, and scoring every language."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch

from mboe_core.folder import DataFolder
from mboe_core.progress import say, warn
from mboe_train import saving
from mboe_train.labels import score
from mboe_train.predictor import Predictor
from mboe_train.settings import Settings
from mboe_train.tasks.task import Task
from mboe_train.trainer import fit

AVERAGE = "target average"
SCORES = {
    "recipe": pl.String,
    "split": pl.String,
    "lang": pl.String,
    "documents": pl.Int64,
    "entities_per_document": pl.Float64,
    "metric": pl.String,
    "score": pl.Float64,
    "note": pl.String,
}


def _scores(predictor: Predictor, task: Task) -> Iterator[dict[str, Any]]:
    """A row for the development set, one for each test set, and the mean over the other languages."""
    labels = predictor.labels
    targets: list[dict[str, Any]] = []
    common = {"recipe": predictor.settings.recipe, "metric": labels.metric}
    for (split, lang), documents in {("dev", task.lang): task.dev, **task.tests}.items():
        gold = [document.label for document in documents]
        if unknown := labels.unknown(gold):
            warn(f"{split} ({lang}) has labels that training does not, which count as errors: {unknown[:10]}")
        lacking = predictor.detector.shortfalls(documents) if predictor.embeddings else {}
        predictor.warned.update(lacking)
        examples = predictor.examples(documents)
        row: dict[str, Any] = common | {
            "split": split,
            "lang": lang,
            "documents": len(documents),
            "score": 100 * score(gold, labels.decide(predictor.run(examples)[0])),
            "note": f"text alone: {next(iter(lacking.values()))}" if lacking else None,
        }
        if predictor.embeddings:
            row["entities_per_document"] = float(np.mean([len(example.bag.items) for example in examples]))
        if lang != task.lang:
            targets.append(row)
        yield row
    if len(targets) > 1:
        yield common | {
            "split": "test",
            "lang": AVERAGE,
            "documents": sum(row["documents"] for row in targets),
            "score": float(np.mean([row["score"] for row in targets])),
            "note": " ".join(row["lang"] for row in targets),
        }


def run_experiment(
    folder: DataFolder,
    task: Task,
    variants: Sequence[Settings],
    seeds: int,
    name: str | None,
    force: bool,
    device: torch.device,
) -> pl.DataFrame:
    """Train and save each variant with each seed. Return the scores, in percent, averaged over the seeds."""
    runs = {}
    for settings in variants:
        is_plain = len(variants) == 1 and (name is not None or settings.recipe == Settings.recipe)
        for seed in range(settings.seed, settings.seed + seeds):
            suffixes = ([] if is_plain else [settings.recipe]) + ([f"seed{seed}"] if seeds > 1 else [])
            runs["-".join([name or task.name, *suffixes])] = replace(settings, seed=seed)
    for run in runs:
        saving.check_free(folder.model(run), force)
    rows: list[dict[str, Any]] = []
    for run, settings in runs.items():
        predictor = fit(folder, task, settings, device)
        scores = list(_scores(predictor, task))
        predictor.record |= {"task": task.name, "scores": scores}
        saving.save(predictor, folder.model(run), force)
        say(f"Saved epoch {predictor.record['best_epoch']} in {folder.model(run)}.")
        rows += scores
        del predictor
    table = pl.DataFrame(rows, SCORES)
    fixed = [column for column in SCORES if column != "score"]
    return table.group_by(fixed, maintain_order=True).agg(pl.col("score").mean()).select(list(SCORES))
