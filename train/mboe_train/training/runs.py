"""A run: one model of a recipe and a seed, trained, scored and saved, or found already saved."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from mboe_core.errors import MboeError, needs_extra, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import claiming, fingerprint, remove
from mboe_train.embeddings.on_demand import vectors_identity
from mboe_train.embeddings.tables import encoder_identity
from mboe_train.model.bags import BagDetector
from mboe_train.model.labels import LabelSet, class_scores
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import RARELY_SET, Settings
from mboe_train.model.splits import Split, detected_langs, split_identity
from mboe_train.saved import saving
from mboe_train.tasks.task import Task
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import duration
from mboe_train.training.from_task import checked_labels, device_for, fit, for_recipe
from mboe_train.training.processes import Processes
from mboe_train.training.scoring import Scored, ScoreTable, tally


@dataclass(frozen=True)
class Run:
    folder: DataFolder
    name: str
    task: Task
    settings: Settings

    @property
    def path(self) -> Path:
        return self.folder.model(self.name)

    def _inputs(self, *splits: Split) -> list[Any]:
        langs = set().union(*map(detected_langs, splits)) if self.settings.vectors else set()
        prefers_links = recipe_named(self.settings.recipe).entities == "linker"
        detector = BagDetector(self.folder, self.task.names, self.settings.detection, prefers_links)
        return [list(map(split_identity, splits)), detector.identity(langs)]

    @cached_property
    def training_identity(self) -> str:
        """Changes with anything that decides the weights. How a batch is split decides only the rounding."""
        settings = self.settings
        vectors = settings.vectors and vectors_identity(self.folder, settings.vectors, settings.entity_encoder)
        return fingerprint(
            settings.in_use() | {"accumulate": None, "embeddings": vectors},
            recipe_named(settings.recipe).to_manifest(),
            encoder_identity(settings.text_encoder),
            self._inputs(self.task.train, self.task.dev),
            *self.task.descriptions.items(),
        )

    @cached_property
    def scoring_identity(self) -> str:
        return fingerprint(list(self.task.tests), self._inputs(*self.task.tests.values()))

    def record(self) -> dict[str, Any]:
        """How the model under this name was trained and scored. It is empty if there is none."""
        return saving.MODEL.read(self.path)["training"] if (self.path / MANIFEST).exists() else {}

    def is_trained(self) -> bool:
        return self.record().get("identity") == self.training_identity

    def check_free(self, force: bool) -> None:
        """Refuse to replace another model, and say how it differs."""
        if not force and (self.path / MANIFEST).exists():
            defaults = {name: getattr(Settings, name) for name in RARELY_SET}
            saved = defaults | Settings(**saving.MODEL.read(self.path)["settings"]).in_use()
            wanted = defaults | self.settings.in_use()
            others = [
                f"{name.replace('_', ' ')} {'unset' if value is None else value}"
                for name, value in saved.items()
                if wanted.get(name) != value
            ]
            raise MboeError(
                f"There is already a model at {self.path}, with {', '.join(others) or 'other data or dictionaries'}. "
                "Choose another --name, or replace it with --force."
            )
        saving.check_free(self.path, force)

    def train(self, labels: LabelSet, device: Any) -> None:
        """The model is saved before it is scored, since scoring can take as long as training."""
        checkpoint = Checkpoint(self.path.with_name(f".{self.name}.checkpoint"), self.training_identity)
        predictor = fit(self.folder, self.task, labels, self.settings, device, checkpoint)
        predictor.record |= {"task": self.task.name, "identity": self.training_identity}
        if Processes.on(device).is_main:
            saving.save(predictor, self.path, force=True)
            remove(checkpoint.folder)
            epoch = predictor.record.get("best_epoch")
            say(f"Saved {f'epoch {epoch}' if epoch else 'the model'} in {self.path}.")
        self._score(predictor, device)

    def reuse(self, device: Any) -> None:
        """Score again only if the test sets or their dictionaries have changed."""
        say(f"{self.path} is already trained, on the same data with the same settings.")
        if adapted := saving.MODEL.read(self.path).get("adapted"):
            say(f"These scores leave out its adapting to {', '.join(adapted)}. `mboe evaluate` counts that too.")
        if self.record().get("scoring_identity") != self.scoring_identity:
            self._score(saving.load(self.path, self.folder, device), device)

    def _score(self, predictor: Predictor, device: Any) -> None:
        processes = Processes.on(device)
        rows = []
        fate = "not read" if predictor.recipe.text == "none" else "text alone"
        if self.task.train and not self.task.dev:
            rows.append(
                {
                    "split": "dev",
                    "lang": self.task.lang,
                    "documents": predictor.record["documents"],
                    "entities_per_document": None,
                    "metric": predictor.labels.metric,
                    "score": 100 * predictor.record["dev_score"],
                    "note": "each training document, left out in turn",
                    "wrong": "",
                    "classes": predictor.record.get("dev_classes", []),
                }
            )
        for (split, lang), documents in self.task.scored().items():
            examples = predictor.reader.split(documents)
            scored = tally(predictor, examples, processes, f"{split} ({lang})")
            cause = next(iter(predictor.reader.shortfalls(documents).values()), None)
            if cause and self.folder.flag:
                # The note goes into the card and into exports, which must name no folder of the user's.
                cause = cause.replace(f" {self.folder.flag}", "")
            if scored.unknown:
                unknown = sorted(scored.unknown, key=str)[:10]
                warn(f"{split} ({lang}) has labels that training does not, which count as errors: {unknown}")
            rows.append(
                {
                    "split": split,
                    "lang": lang,
                    "documents": len(examples),
                    "entities_per_document": scored.entities / len(examples) if predictor.embeddings else None,
                    "metric": predictor.labels.metric,
                    "score": 100 * scored.score,
                    "note": f"{fate}: {cause}" if cause else None,
                    "wrong": " ".join(map(str, scored.wrong)),
                    "classes": class_scores(scored.classes),
                }
            )
        if processes.is_main:
            saving.add_to_record(self.path, {"scoring_identity": self.scoring_identity, "scores": rows})
        processes.wait()


def carry_out(runs: Sequence[Run], labels: LabelSet, force: bool, device: Any) -> list[Scored]:
    """Train the runs that are not yet saved. Whatever can be refused is refused before the first starts."""
    # With --force, a command that was killed keeps the models that are newer than its own start.
    began = runs[0].path.with_name(f".{fingerprint([(run.name, run.training_identity) for run in runs])}.began")

    def is_reused(run: Run) -> bool:
        if not (run.is_trained() and force):
            return run.is_trained()
        return began.exists() and (run.path / MANIFEST).stat().st_mtime_ns > began.stat().st_mtime_ns

    reused = {run.name for run in runs if is_reused(run)}
    for run in runs:
        if run.name not in reused:
            run.check_free(force)
    fresh = [run.settings for run in runs if run.name not in reused]
    encoders = {settings.text_encoder for settings in fresh if recipe_named(settings.recipe).has_encoder}
    for encoder in encoders - {runs[0].settings.text_encoder}:
        from mboe_train.encoders import checked_tokenizer

        checked_tokenizer(encoder)
    with needs_extra("train"):
        processes = Processes.on(device)
    processes.wait()
    if force and processes.is_main and not began.exists():
        began.parent.mkdir(parents=True, exist_ok=True)
        began.touch()
    times: list[float] = []
    for number, run in enumerate(runs, 1):
        if len(runs) > 1:
            left = (
                f". At the pace so far, the rest will take {duration(fmean(times) * (len(fresh) - len(times)))}."
                if times
                else ""
            )
            say(f"Run {number} of {len(runs)}: {run.name}{left}")
        if run.name in reused:
            run.reuse(device)
        else:
            started = time.monotonic()
            busy = f"Another process is training {run.path}. Wait for it to end, or choose another --name."
            with writing_to(run.path), claiming(run.path, busy) if processes.is_main else nullcontext():
                run.train(labels, device)
            times.append(time.monotonic() - started)
    if processes.is_main:
        began.unlink(missing_ok=True)
    return [(run.settings.recipe, run.settings.seed, run.record()["scores"]) for run in runs]


def model_name(task: Task, settings: Settings, given: str | None) -> str:
    """Unless one is given, the task's name, followed by any recipe that was chosen but the default."""
    if given is not None or settings.recipe == Settings.recipe or not task.train:
        return given or task.name
    return f"{task.name}-{settings.recipe}"


def train_model(
    folder: DataFolder, task: Task, settings: Settings, name: str | None, force: bool, device_name: str | None
) -> pl.DataFrame:
    """Train and save one model, and return its scores, in percent."""
    device = device_for([settings], device_name)
    labels = checked_labels(task)
    run = Run(folder, model_name(task, settings, name), for_recipe(task, settings, folder), settings)
    return ScoreTable.of(task.lang, carry_out([run], labels, force, device)).table()
