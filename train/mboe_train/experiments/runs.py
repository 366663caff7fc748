"""One run of a grid: a recipe and a seed, trained, scored and saved, or found already saved."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import say, warn
from mboe_core.saving.files import MANIFEST, fingerprint, remove
from mboe_train.embeddings.on_demand import vectors_identity
from mboe_train.model.bags import Detector
from mboe_train.model.labels import LabelSet, class_scores
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings, encoder_identity
from mboe_train.saved import saving
from mboe_train.tasks.task import Split, Task, detected_langs, split_identity
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.from_task import fit
from mboe_train.training.processes import accelerator_for
from mboe_train.training.scoring import tally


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
        return [list(map(split_identity, splits)), Detector(self.folder, self.task.names).identity(langs)]

    @cached_property
    def training_identity(self) -> str:
        """Changes with anything that decides the weights. How a batch is split decides only the rounding."""
        settings = self.settings
        vectors = settings.vectors and vectors_identity(self.folder, settings.vectors, settings.entity_encoder)
        return fingerprint(
            settings.in_use() | {"accumulate": None, "embeddings": vectors},
            asdict(recipe_named(settings.recipe)),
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
            saved, own = Settings(**saving.MODEL.read(self.path)["settings"]).in_use(), self.settings.in_use()
            others = [f"{name.replace('_', ' ')} {value}" for name, value in saved.items() if own.get(name) != value]
            raise MboeError(
                f"There is already a model at {self.path}, with {', '.join(others) or 'other data or dictionaries'}. "
                "Choose another --name, or replace it with --force."
            )
        saving.check_free(self.path, force)

    def train(self, labels: LabelSet, device: torch.device) -> None:
        """The model is saved before it is scored, since scoring can take as long as training."""
        checkpoint = Checkpoint(self.path.with_name(f".{self.name}.checkpoint"), self.training_identity)
        predictor = fit(self.folder, self.task, labels, self.settings, device, checkpoint)
        predictor.record |= {"task": self.task.name, "identity": self.training_identity}
        if accelerator_for(device).is_main_process:
            saving.save(predictor, self.path, force=True)
            remove(checkpoint.folder)
            epoch = predictor.record.get("best_epoch")
            say(f"Saved {f'epoch {epoch}' if epoch else 'the model'} in {self.path}.")
        self._score(predictor, device)

    def reuse(self, device: torch.device) -> None:
        """Score again only if the test sets or their dictionaries have changed."""
        say(f"{self.path} is already trained, on the same data with the same settings.")
        if adapted := saving.MODEL.read(self.path).get("adapted"):
            say(f"These scores leave out its adapting to {', '.join(adapted)}. `mboe evaluate` counts that too.")
        if self.record().get("scoring_identity") != self.scoring_identity:
            self._score(saving.load(self.path, self.folder, device), device)

    def _score(self, predictor: Predictor, device: torch.device) -> None:
        accelerator, rows = accelerator_for(device), []
        fate = "text alone" if predictor.encoder else "not read"
        if self.task.train and not self.task.dev:
            left_out = {"documents": predictor.record["documents"], "score": 100 * predictor.record["dev_score"]}
            rows.append(
                {
                    "split": "dev",
                    "lang": self.task.lang,
                    "entities_per_document": None,
                    "metric": predictor.labels.metric,
                }
                | left_out
                | {"note": "each training document, left out in turn", "wrong": ""}
            )
        for (split, lang), documents in self.task.scored().items():
            examples = predictor.reader.split(documents)
            scored, lacking = (
                tally(predictor, examples, accelerator, f"{split} ({lang})"),
                predictor.reader.shortfalls(documents),
            )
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
                    "note": f"{fate}: {next(iter(lacking.values()))}" if lacking else None,
                    "wrong": " ".join(map(str, scored.wrong)),
                    "classes": class_scores(scored.classes),
                }
            )
        if accelerator.is_main_process:
            saving.add_to_record(self.path, {"scoring_identity": self.scoring_identity, "scores": rows})
        accelerator.wait_for_everyone()
