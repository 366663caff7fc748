"""The training loop, with early stopping on development data in the source language.

The mean of the weights over an epoch.

Scores in other languages swing by points from one step to the next, which source-language development data cannot
see. The mean is steadier than the last step, so it is what is scored and kept.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.runtime.progress import progress, say
from mboe_train.devices import without_cudnn_attention
from mboe_train.model.examples import Example
from mboe_train.model.labels import THRESHOLD, best_threshold
from mboe_train.model.network import Bags, MBoE
from mboe_train.model.neural import NeuralPredictor
from mboe_train.model.settings import Settings
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.diagnostics import MIN_STEPS
from mboe_train.training.processes import Processes
from mboe_train.training.scoring import tally
from mboe_train.training.weighting import class_weights, importance


class WeightAverage:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = [weight.detach() for weight in weights.values()]
        self.means = {name: weight.detach().clone() for name, weight in weights.items()}

    def add_step(self, number: int) -> None:
        """Take in the weights after this step of the epoch. Step 1 begins a new mean."""
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            mean.lerp_(weight, 1 / number)

    def _swap(self) -> None:
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block the model has the mean. Afterwards it has its own weights again."""
        self._swap()
        try:
            yield
        finally:
            self._swap()


MAX_GRADIENT_NORM = 1.0
WEIGHT_DECAY = 0.01
# Batches are cut from this many at a time, sorted by length, which saves most of the padding.
BATCHES_SORTED_TOGETHER = 8
# A CPU gains nothing from a larger pass, whose activations would take gigabytes.
PASS_TOKENS_ON_CPU = 2048


class Objective(nn.Module):
    """The loss, summed over documents. accelerate wraps this, which leaves the model itself as it was."""

    def __init__(self, model: MBoE, multi_label: bool) -> None:
        super().__init__()
        self.model = model
        self.multi_label = multi_label

    def forward(self, text: tuple[Tensor, ...], bags: Bags, targets: Tensor, weights: Tensor) -> Tensor:
        """`text` is token ids and their mask, or for a frozen encoder its vectors."""
        logits = self.model(self.model.read(*text) if len(text) > 1 else text[0], bags)[0].float()
        if self.multi_label:
            return (binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(1) * weights).sum()
        return (cross_entropy(logits, targets, reduction="none") * weights).sum()


@dataclass
class Position:
    """How far a run is."""

    steps: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each finished epoch


def _groups(model: MBoE, settings: Settings) -> list[dict[str, Any]]:
    """At the head's rate, the projection would learn the training set's entities by heart before the encoder began."""
    rates = {True: settings.learning_rate, False: settings.head_learning_rate}
    weights: dict[bool, list[Tensor]] = {True: [], False: []}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weights[name.startswith(("encoder.", "entities.")) and model.recipe.text != "words"].append(weight)
    return [{"params": weights[is_body], "peak": rate} for is_body, rate in rates.items() if weights[is_body]]


def batches(lengths: Sequence[int], size: int, random: np.random.Generator) -> list[list[int]]:
    order = random.permutation(len(lengths)).tolist()
    step = size * BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), step):
        order[start : start + step] = sorted(order[start : start + step], key=lengths.__getitem__)
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


class Trainer:
    def __init__(self, predictor: NeuralPredictor, examples: Sequence[Example], accelerator: Accelerator) -> None:
        self._predictor = predictor
        self._examples = examples
        self._accelerator = accelerator
        model = predictor.model
        settings = predictor.settings
        self._weights: dict[str, Tensor] = {
            name: weight for name, weight in model.named_parameters() if weight.requires_grad
        }
        optimiser = torch.optim.AdamW(_groups(model, settings), weight_decay=WEIGHT_DECAY, fused=True)
        self._objective, self._optimiser = accelerator.prepare(
            Objective(model, predictor.labels.multi_label), optimiser
        )
        self._by_class = class_weights(examples, predictor.labels, settings)
        self._importance = importance(examples, self._by_class).astype(np.float32)
        self._average = WeightAverage(self._weights)
        self._best: dict[str, Tensor] = {}
        self._position = Position()
        self._loss = torch.zeros((), device=predictor.device)
        self._epoch_steps = -(-len(examples) // settings.batch_size)
        self._warm_up = max(min(self._epoch_steps, self._epoch_steps * settings.epochs // 10), 1)

    def _text(self, examples: Sequence[Example], positions: Array) -> tuple[Tensor, ...]:
        """A random window of each, which depends on the step and the document alone."""
        predictor = self._predictor
        if predictor.recipe.text == "frozen":
            return (torch.from_numpy(predictor.text_vectors(examples, lambda _: None)).to(predictor.device),)
        randoms = (np.random.default_rng([predictor.settings.seed, self._position.steps, at]) for at in positions)
        return predictor.encoder.pad(list(map(predictor.random_window, examples, randoms)), predictor.device)

    def _passes(self, share: Array) -> list[Array]:
        predictor = self._predictor
        count = self._predictor.settings.accumulate
        if predictor.device.type == "cpu" and predictor.recipe.text == "first" and len(share):
            longest = min(max(len(self._examples[at].tokens) for at in share.tolist()), predictor.encoder.length)
            count = max(count, -(-len(share) * longest // PASS_TOKENS_ON_CPU))
        return [part for part in np.array_split(share, count) if len(part)]

    def step(self, chosen: Sequence[int]) -> None:
        """One update. Each process takes its share of the batch, in `accumulate` passes or more."""
        predictor = self._predictor
        accelerator = self._accelerator
        settings = self._predictor.settings
        # Dropout depends on the step alone, so a run that resumes goes the same way.
        torch.manual_seed(hash((settings.seed, self._position.steps, accelerator.process_index)))
        share = np.array(chosen[accelerator.process_index :: accelerator.num_processes], np.int64)
        passes = self._passes(share)
        total = torch.zeros_like(self._loss)
        # A process with no share must still join the exchange of gradients, so it runs a document that counts for 0.
        for number, part in enumerate(passes or [np.array(chosen[:1])], 1):
            examples = [predictor.visible(self._examples[at]) for at in part.tolist()]
            targets = torch.from_numpy(predictor.labels.targets([example.label for example in examples]))
            weights = torch.from_numpy(self._importance[part])
            text = self._text(examples, part)
            inputs = text, predictor.bags(examples), targets.to(predictor.device), weights.to(predictor.device)
            self._objective.train()
            with (
                accelerator.no_sync(self._objective) if number < len(passes) else nullcontext(),
                without_cudnn_attention(predictor.device),
            ):
                loss = self._objective(*inputs) * bool(passes)
                accelerator.backward(loss * accelerator.num_processes / len(chosen))
            total += loss.detach()
        self._loss += accelerator.reduce(total, "sum")
        self._position.steps += 1
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * min(self._position.steps / self._warm_up, 1)
        accelerator.clip_grad_norm_(list(self._weights.values()), MAX_GRADIENT_NORM)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._average.add_step((self._position.steps - 1) % self._epoch_steps + 1)

    def train(self, dev: Sequence[Example], checkpoint: Checkpoint | None) -> dict[str, Any]:
        """Train until the development score has not improved for `patience` epochs, then restore the best epoch."""
        settings = self._predictor.settings
        window = self._predictor.encoder.length
        lengths = [min(len(example.tokens), window) for example in self._examples]
        if checkpoint:
            self._resume(checkpoint)
        position = self._position
        for epoch in range(len(position.history) + 1, settings.epochs + 1):
            began = time.monotonic()
            random = np.random.default_rng([settings.seed, epoch])
            left = batches(lengths, settings.batch_size, random)[position.steps - (epoch - 1) * self._epoch_steps :]
            with progress(f"epoch {epoch}", sum(map(len, left)), "documents") as advance:
                for chosen in left:
                    self.step(chosen)
                    advance(len(chosen))
                    if checkpoint and checkpoint.is_due() and self._accelerator.is_main_process:
                        self._save(checkpoint)
            self._end_epoch(epoch, dev, began)
            if epoch - position.best_epoch >= settings.patience and position.steps >= MIN_STEPS:
                break
        self._predictor.model.load_state_dict(self._best, strict=False)
        best = position.history[position.best_epoch - 1]
        self._predictor.labels = replace(self._predictor.labels, threshold=best.get("threshold", THRESHOLD))
        return {"documents": len(lengths), "dev_score": best["dev_score"], **asdict(position)}

    def _end_epoch(self, epoch: int, dev: Sequence[Example], began: float) -> None:
        if not self._loss.isfinite():
            raise MboeError(f"Training diverged in epoch {epoch}. Use a smaller --learning-rate.")
        history = self._position.history
        with self._average.applied():
            weights = importance(dev, self._by_class)
            scored = tally(self._predictor, dev, Processes(self._accelerator), "development data", weights)
            loss = self._loss.item() / len(self._examples)
            is_multi_label = self._predictor.labels.multi_label
            threshold, score = best_threshold(scored.by_threshold) if is_multi_label else (THRESHOLD, scored.score)
            history.append(
                {"loss": loss, "dev_score": score, "dev_loss": scored.loss / len(dev), "threshold": threshold}
            )
            # Small development sets tie often. The loss settles ties.
            if history[-1] is max(history, key=lambda entry: (entry["dev_score"], -entry["dev_loss"])):
                self._position.best_epoch = epoch
                self._best = {name: weight.detach().to("cpu", copy=True) for name, weight in self._weights.items()}
        self._loss.zero_()
        say(
            f"epoch {epoch}: loss {loss:.3f}, development {self._predictor.labels.metric} {100 * score:.1f} "
            f"({time.monotonic() - began:.0f} s)"
        )

    def _save(self, checkpoint: Checkpoint) -> None:
        groups = {"weights": self._weights, "mean": self._average.means, "best": self._best}
        groups |= {str(number): state for number, state in self._optimiser.state_dict()["state"].items()}
        scaler = self._accelerator.scaler.state_dict() if self._accelerator.scaler else {}
        checkpoint.save(groups, {"position": asdict(self._position), "loss": self._loss.item(), "scaler": scaler})

    def _resume(self, checkpoint: Checkpoint) -> None:
        if not (saved := checkpoint.load()):
            return
        groups, values = saved
        self._predictor.model.load_state_dict(groups.pop("weights"), strict=False)
        for name, mean in groups.pop("mean").items():
            self._average.means[name].copy_(mean)
        self._best = groups.pop("best", {})
        states = {int(number): state for number, state in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": states})
        if self._accelerator.scaler and values["scaler"]:
            self._accelerator.scaler.load_state_dict(values["scaler"])
        self._position = Position(**values["position"])
        self._loss.fill_(values["loss"])
        say(f"Carrying on from a checkpoint, at step {self._position.steps:,}.")
