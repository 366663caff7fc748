"""Train, score and save models, reusing any that are already saved. `train_model` is the entry point for one model.

A run is one model: a task, a recipe (the classifier's variant) and a seed. A saved model's manifest holds a record of
its run, with its scores and two identities. These are hashes of all that decides the weights and of all that decides
the test scores, so they show which work need not be repeated.
"""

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
from mboe_core.runtime.progress import inform, warn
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
from mboe_train.training.forecast import describe_duration
from mboe_train.training.from_task import checked_labels, device_for, fit, task_for_recipe
from mboe_train.training.processes import Processes
from mboe_train.training.scoring import RunScores, ScoreTable, score_split


@dataclass(frozen=True)
class Run:
    """One model to train and score, under a name in the data folder."""

    folder: DataFolder
    name: str
    task: Task
    settings: Settings

    @property
    def path(self) -> Path:
        return self.folder.model(self.name)

    def _input_identities(self, *splits: Split) -> list[Any]:
        """Return values that change whenever the splits do, or the dictionaries that detect entities in them."""
        # `vectors` is None for a recipe without entities, which depends on no dictionary.
        langs = set().union(*map(detected_langs, splits)) if self.settings.vectors else set()
        # If the recipe takes its entities from a fitted entity linker, the identity of that linker counts too.
        prefers_links = recipe_named(self.settings.recipe).entities == "linker"
        detector = BagDetector(self.folder, self.task.names, self.settings.detection, prefers_links)
        return [list(map(split_identity, splits)), detector.identity(langs)]

    @cached_property
    def training_identity(self) -> str:
        """A hash of everything that decides the weights: settings, recipe, encoder, entity vectors and data.

        The setting `accumulate` is left out, since the way in which a batch is split changes only the rounding.
        """
        settings = self.settings
        vectors: Any = settings.vectors  # the name of the entity vectors, or None
        if vectors:
            # Identify the table that the name stands for. This replaces the setting `embeddings` below.
            vectors = vectors_identity(self.folder, vectors, settings.entity_encoder)
        return fingerprint(
            settings.in_use() | {"accumulate": None, "embeddings": vectors},
            recipe_named(settings.recipe).to_manifest(),
            encoder_identity(settings.text_encoder),
            self._input_identities(self.task.train, self.task.dev),
            *self.task.descriptions.items(),  # the labels' descriptions, in a zero-shot task
        )

    @cached_property
    def scoring_identity(self) -> str:
        """A hash of the test sets, and of the dictionaries that detect entities in them."""
        return fingerprint(list(self.task.tests), self._input_identities(*self.task.tests.values()))

    def record(self) -> dict[str, Any]:
        """Return the saved record of how the model with this name was trained and scored, or {} if there is none."""
        return saving.MODEL.read(self.path)["training"] if (self.path / MANIFEST).exists() else {}

    def is_trained(self) -> bool:
        """Return whether a model with this name is saved, and was trained on the same data with the same settings."""
        return self.record().get("identity") == self.training_identity

    def check_free(self, force: bool) -> None:
        """Raise an `MboeError` if saving would replace another model without `force`, and say how that one differs.

        Even with `force`, a folder that holds anything other than a model is refused.
        """
        if not force and (self.path / MANIFEST).exists():
            # `in_use` leaves out the RARELY_SET settings that are at their defaults. Put them back to compare.
            defaults = {name: getattr(Settings, name) for name in RARELY_SET}
            saved = defaults | Settings(**saving.MODEL.read(self.path)["settings"]).in_use()
            wanted = defaults | self.settings.in_use()
            differences = [
                f"{name.replace('_', ' ')} {'unset' if value is None else value}"
                for name, value in saved.items()
                if wanted.get(name) != value
            ]
            described = ", ".join(differences) or "other data or dictionaries"
            raise MboeError(
                f"There is already a model at {self.path}, with {described}. "
                "Choose another --name, or replace it with --force."
            )
        saving.check_free(self.path, force)

    def train(self, labels: LabelSet, device: Any) -> None:
        """Train, save and score the model. It is saved first, since scoring can take as long as training."""
        # The weights' names change with the model's format, so an earlier release's checkpoint is not resumed.
        identity = fingerprint(self.training_identity, saving.MODEL.version)
        checkpoint = Checkpoint(self.path.with_name(f".{self.name}.checkpoint"), identity)
        predictor = fit(self.folder, self.task, labels, self.settings, device, checkpoint)
        predictor.record |= {"task": self.task.name, "identity": self.training_identity}
        if Processes.on(device).is_main:
            saving.save(predictor, self.path, force=True)
            remove(checkpoint.folder)
            epoch = predictor.record.get("best_epoch")
            saved = f"epoch {epoch}" if epoch else "the model"
            inform(f"Saved {saved} in {self.path}.")
        self._score(predictor, device)

    def reuse(self, device: Any) -> None:
        """Keep the saved model, and score it again only if the test sets or their dictionaries have changed."""
        inform(f"{self.path} is already trained, on the same data with the same settings.")
        # The manifest lists the languages to which the model was adapted after training.
        if adapted := saving.MODEL.read(self.path).get("adapted"):
            inform(f"These scores leave out its adapting to {', '.join(adapted)}. `mboe evaluate` counts that too.")
        if self.record().get("scoring_identity") != self.scoring_identity:
            self._score(saving.load(self.path, self.folder, device), device)

    def _leave_one_out_row(self, predictor: Predictor) -> dict[str, Any]:
        """Return the row of scores that stands in for development data: the trainer's leave-one-out scores."""
        return {
            "split": "dev",
            "lang": self.task.lang,
            "documents": predictor.record["documents"],
            "entities_per_document": None,
            "metric": predictor.labels.metric,
            "score": 100 * predictor.record["dev_score"],
            "note": "each training document, left out in turn",
            "wrong": "",  # the misclassified documents are not listed
            "classes": predictor.record.get("dev_classes", []),
        }

    def _missing_entities_note(self, predictor: Predictor, documents: Split) -> str | None:
        """Return a note on why no entities can be detected in the documents' language, or None if they can be."""
        # `shortfalls` maps each language in which detection is impossible to a message. Take the first.
        cause = next(iter(predictor.reader.shortfalls(documents).values()), None)
        if not cause:
            return None
        if self.folder.flag:  # "--data PATH", or empty for the default folder
            # The cause suggests a command. Drop its flag for the data folder, because the note goes into the model card
            # and into exports, which must not reveal the user's paths.
            cause = cause.replace(f" {self.folder.flag}", "")
        consequence = "text alone" if predictor.reader.text.reads_text else "not read"
        return f"{consequence}: {cause}"

    def _score(self, predictor: Predictor, device: Any) -> None:
        """Score the development and test splits, and add a row for each to the saved model's record."""
        processes = Processes.on(device)
        rows = []
        # Only a model that is fitted in closed form can be trained without development data.
        if self.task.train and not self.task.dev:
            rows.append(self._leave_one_out_row(predictor))
        for (split, lang), documents in self.task.scored().items():
            examples = predictor.reader.split(documents)  # the whole split as the model's inputs: tokens and entities
            totals = score_split(predictor, examples, processes, f"{split} ({lang})")
            note = self._missing_entities_note(predictor, documents)
            if totals.unknown_labels:
                unknown = sorted(totals.unknown_labels, key=str)[:10]
                warn(f"{split} ({lang}) has labels that training does not, which count as errors: {unknown}")
            rows.append(
                {
                    "split": split,
                    "lang": lang,
                    "documents": len(examples),
                    "entities_per_document": totals.entities / len(examples) if predictor.embeddings else None,
                    "metric": predictor.labels.metric,
                    "score": 100 * totals.score,
                    "note": note,
                    "wrong": " ".join(map(str, totals.misclassified)),  # indexes of documents in the split
                    "classes": class_scores(totals.class_counts),
                }
            )
        if processes.is_main:
            saving.add_to_record(self.path, {"scoring_identity": self.scoring_identity, "scores": rows})
        processes.wait()


def _check_other_encoders(runs: Sequence[Run], settings_to_train: Sequence[Settings]) -> None:
    """Fail early if a later run's text encoder has no usable tokenizer. The first run will soon load its own."""
    encoders = {settings.text_encoder for settings in settings_to_train if recipe_named(settings.recipe).has_encoder}
    for encoder in encoders - {runs[0].settings.text_encoder}:
        from mboe_train.encoders import checked_tokenizer

        checked_tokenizer(encoder)


def execute_runs(runs: Sequence[Run], labels: LabelSet, force: bool, device: Any) -> list[RunScores]:
    """Train the runs that are not yet saved, reuse the others, and return each one's recipe, seed and rows of scores.

    All checks come before the first run starts, so that a long series does not fail part of the way through. With
    `force`, saved models are trained again.
    """
    # With --force, this file marks when the command started, and is removed when all the runs are done. If the command
    # is killed and repeated, the models that are newer than the file are not trained a second time.
    series_identity = fingerprint([(run.name, run.training_identity) for run in runs])
    start_marker = runs[0].path.with_name(f".{series_identity}.began")

    def is_reused(run: Run) -> bool:
        """Return whether the run's saved model is kept. With `force`, it must be newer than `start_marker`."""
        if not run.is_trained():
            return False
        if not force:
            return True
        return start_marker.exists() and (run.path / MANIFEST).stat().st_mtime_ns > start_marker.stat().st_mtime_ns

    reused = {run.name for run in runs if is_reused(run)}
    for run in runs:
        if run.name not in reused:
            run.check_free(force)
    settings_to_train = [run.settings for run in runs if run.name not in reused]
    _check_other_encoders(runs, settings_to_train)
    with needs_extra("train"):  # says what to install if accelerate is missing
        processes = Processes.on(device)
    # In distributed training, every process finishes the checks before the main one writes anything.
    processes.wait()
    if force and processes.is_main and not start_marker.exists():
        start_marker.parent.mkdir(parents=True, exist_ok=True)
        start_marker.touch()

    durations: list[float] = []
    for number, run in enumerate(runs, 1):
        if len(runs) > 1:
            estimate = ""
            if durations:
                seconds_left = fmean(durations) * (len(settings_to_train) - len(durations))
                estimate = f". At the pace so far, the rest will take {describe_duration(seconds_left)}."
            inform(f"Run {number} of {len(runs)}: {run.name}{estimate}")
        if run.name in reused:
            run.reuse(device)
        else:
            started = time.monotonic()
            # The main process locks the model's name while it trains.
            busy_message = f"Another process is training {run.path}. Wait for it to end, or choose another --name."
            with writing_to(run.path), claiming(run.path, busy_message) if processes.is_main else nullcontext():
                run.train(labels, device)
            durations.append(time.monotonic() - started)
    if processes.is_main:
        start_marker.unlink(missing_ok=True)
    return [(run.settings.recipe, run.settings.seed, run.record()["scores"]) for run in runs]


def model_name(task: Task, settings: Settings, given: str | None) -> str:
    """Return the name to save a model under: the `given` one, or else the task's.

    If the task has examples and the recipe is not the default, the recipe is appended, as in "news-static".
    """
    if given is not None or settings.recipe == Settings.recipe or not task.train:
        return given or task.name
    return f"{task.name}-{settings.recipe}"


def train_model(
    folder: DataFolder, task: Task, settings: Settings, name: str | None, force: bool, device_name: str | None
) -> pl.DataFrame:
    """Train and save one model, and return its scores, in percent. An identical saved model is reused."""
    device = device_for([settings], device_name)  # None if torch is not needed
    labels = checked_labels(task)  # this also prints the first labels, for the user to check
    # `task_for_recipe` gives the task the recipe's source of entities, and drops duplicates. It returns held-out
    # documents to training if the recipe needs no development data.
    run = Run(folder, model_name(task, settings, name), task_for_recipe(task, settings, folder), settings)
    return ScoreTable.of(task.lang, execute_runs([run], labels, force, device)).table()
