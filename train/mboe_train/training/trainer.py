"""The training loop of the M-BoE network: AdamW with linear warm-up, weight averaging and early stopping.

Early stopping uses development data in the source language, the one that the model is trained in. Scores in other
languages swing by points from one step to the next, which that data cannot show. The mean of the weights over an epoch
is steadier than the last step's weights, so that mean is what is scored and kept.

An example has token ids and a bag, the entities detected in its document. A window is as many tokens as the encoder
takes at once. The recipe names the model's variant: its `text` is "first" if the encoder is fine-tuned, "frozen" if it
is not, and "words" if only its token embeddings are used.
"""

import math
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
from mboe_core.runtime.progress import inform, progress
from mboe_train.devices import without_cudnn_attention
from mboe_train.model.bags import EMPTY
from mboe_train.model.examples import Example
from mboe_train.model.labels import THRESHOLD, best_threshold
from mboe_train.model.network import Bags, MBoE
from mboe_train.model.neural import NeuralPredictor
from mboe_train.model.settings import Settings
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.diagnostics import MIN_STEPS
from mboe_train.training.processes import Processes
from mboe_train.training.scoring import score_split
from mboe_train.training.weighting import class_weights, sample_weights_of

MAX_GRADIENT_NORM = 1.0
WEIGHT_DECAY = 0.01
# Length bucketing: this many batches' examples are sorted by length together, which saves most of the padding.
BATCHES_SORTED_TOGETHER = 8
# The most tokens in a micro-batch on a CPU. A larger one is no faster there, and its activations would take gigabytes.
MICRO_BATCH_TOKENS_ON_CPU = 2048


class WeightAverage:
    """The running mean of a model's weights over the steps of one epoch (Polyak averaging)."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = [weight.detach() for weight in weights.values()]  # these share the model's memory
        self.means = {name: weight.detach().clone() for name, weight in weights.items()}

    def add_step(self, step_in_epoch: int) -> None:
        """Add the current weights to the mean. Steps are numbered from 1, and step 1 starts a new mean."""
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            mean.lerp_(weight, 1 / step_in_epoch)  # mean += (weight - mean) / step_in_epoch

    def _swap(self) -> None:
        """Exchange the model's weights with their means, in place."""
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            previous = weight.clone()
            weight.copy_(mean)
            mean.copy_(previous)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the model the averaged weights inside the block, and restore its own afterwards."""
        self._swap()
        try:
            yield
        finally:
            self._swap()


class Objective(nn.Module):
    """The model together with its loss. accelerate wraps this module, which leaves the model itself unwrapped."""

    def __init__(self, model: MBoE, multi_label: bool) -> None:
        super().__init__()
        self.model = model
        self.multi_label = multi_label

    def forward(self, text: tuple[Tensor, ...], bags: Bags, targets: Tensor, weights: Tensor) -> Tensor:
        """Return the cross-entropy, summed over the documents with the sample weights `weights`.

        `text` is (token ids, attention mask), or for a frozen encoder (text vectors,). `targets` is [documents,
        labels].
        """
        text_vectors = self.model.read(*text) if len(text) > 1 else text[0]
        logits, _attention = self.model(text_vectors, bags)
        logits = logits.float()  # the loss is computed in full precision
        if self.multi_label:
            return (binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(1) * weights).sum()
        return (cross_entropy(logits, targets, reduction="none") * weights).sum()


@dataclass
class Position:
    """How far training has come. These fields are saved by name, in checkpoints and in the model's record."""

    steps: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each finished epoch


def _parameter_groups(model: MBoE, settings: Settings) -> list[dict[str, Any]]:
    """Return the optimiser's parameter groups, the body and the head, each with its `peak` learning rate.

    The body is the encoder and the entity layers. At the head's higher rate, the entities' projection would memorise
    the training set before the encoder had begun to learn. A model with no transformer is all head.
    """
    body: list[Tensor] = []
    head: list[Tensor] = []
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if name.startswith(("encoder.", "entities.projection.", "offsets.")) and model.recipe.text != "words":
            body.append(weight)
        else:
            head.append(weight)
    groups: list[dict[str, Any]] = [
        {"params": body, "peak": settings.learning_rate},
        {"params": head, "peak": settings.head_learning_rate},
    ]
    return [group for group in groups if group["params"]]


def batches(lengths: Sequence[int], size: int, random: np.random.Generator) -> list[list[int]]:
    """Return one epoch's batches of examples' indexes, in random order, given each example's length in tokens.

    The shuffled examples are sorted by length in chunks, so that each batch has examples of about the same length.
    """
    order = random.permutation(len(lengths)).tolist()
    chunk_size = size * BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), chunk_size):
        order[start : start + chunk_size] = sorted(order[start : start + chunk_size], key=lengths.__getitem__)
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


class Trainer:
    """Trains a predictor's network in place, in one process or in several."""

    def __init__(
        self, predictor: NeuralPredictor, examples: Sequence[Example], accelerator: Accelerator, bag_dropout: float = 0
    ) -> None:
        """`bag_dropout` is the probability that a step shows the model a document without its entities."""
        self._bag_dropout = bag_dropout
        self._predictor = predictor
        self._examples = examples
        self._accelerator = accelerator
        model = predictor.model
        settings = predictor.settings
        # The weights that are trained, by name.
        self._weights: dict[str, Tensor] = {
            name: weight for name, weight in model.named_parameters() if weight.requires_grad
        }
        optimiser = torch.optim.AdamW(_parameter_groups(model, settings), weight_decay=WEIGHT_DECAY, fused=True)
        self._objective, self._optimiser = accelerator.prepare(
            Objective(model, predictor.labels.multi_label), optimiser
        )
        self._weight_by_class = class_weights(examples, predictor.labels, settings)
        # Each example's own weight times its class's, scaled to a mean of 1.
        self._sample_weights = sample_weights_of(examples, self._weight_by_class).astype(np.float32)
        self._average = WeightAverage(self._weights)
        self._best_weights: dict[str, Tensor] = {}  # a copy, on the CPU, of the best epoch's averaged weights
        self._position = Position()
        self._epoch_loss = torch.zeros((), device=predictor.device)  # summed over this epoch's documents so far
        self._epoch_steps = math.ceil(len(examples) / settings.batch_size)
        # The warm-up lasts one epoch, or a tenth of all the steps if that is less.
        self._warm_up_steps = max(min(self._epoch_steps, self._epoch_steps * settings.epochs // 10), 1)

    def _example(self, index: int) -> Example:
        """Return a training example as this step sees it. The draw depends on the seed, the step and `index` alone."""
        example = self._examples[index]
        seed = [index, self._position.steps, self._predictor.settings.seed, 1]  # the 1 differs from the window's draw
        if self._bag_dropout and np.random.default_rng(seed).random() < self._bag_dropout:
            return replace(example, bag=EMPTY)
        # `visible` drops the entities that have no vector, or that an ablation removes.
        return self._predictor.visible(example)

    def _text_inputs(self, examples: Sequence[Example], indexes: Array) -> tuple[Tensor, ...]:
        """Return the `text` argument of `Objective` for the examples, whose `indexes` are those in the training set.

        That is one random window of each example, drawn by the seed, the step and the example's index alone. With a
        frozen encoder, it is their cached text vectors.
        """
        predictor = self._predictor
        if predictor.recipe.text == "frozen":
            vectors = predictor.text_vectors(examples)
            return (torch.from_numpy(vectors).to(predictor.device),)
        seed = predictor.settings.seed
        generators = (np.random.default_rng([seed, self._position.steps, index]) for index in indexes)
        return predictor.encoder.pad(list(map(predictor.random_window, examples, generators)), predictor.device)

    def _micro_batches(self, indexes: Array) -> list[Array]:
        """Split this process's part of a batch into micro-batches, for gradient accumulation.

        There are `accumulate` of them, or more on a CPU if they would have too many tokens. Empty ones are left out.
        """
        predictor = self._predictor
        count = predictor.settings.accumulate
        if predictor.device.type == "cpu" and predictor.recipe.text == "first" and len(indexes):
            longest = max(len(self._examples[index].tokens) for index in indexes.tolist())
            padded_tokens = len(indexes) * min(longest, predictor.encoder.length)
            count = max(count, math.ceil(padded_tokens / MICRO_BATCH_TOKENS_ON_CPU))
        return [part for part in np.array_split(indexes, count) if len(part)]

    def step(self, batch: Sequence[int]) -> None:
        """Update the weights once, on the examples whose indexes are in `batch`. Each process takes its share."""
        predictor = self._predictor
        accelerator = self._accelerator
        settings = self._predictor.settings
        # Seed dropout from the step's number, so that a resumed run makes the same draws as an uninterrupted one.
        torch.manual_seed(hash((settings.seed, self._position.steps, accelerator.process_index)))
        own_indexes = np.array(batch[accelerator.process_index :: accelerator.num_processes], np.int64)
        micro_batches = self._micro_batches(own_indexes)
        own_loss = torch.zeros_like(self._epoch_loss)
        loss_factor = 1
        if not micro_batches:
            # A process with no examples must still join the exchange of gradients, so it runs one that counts for 0.
            micro_batches = [np.array(batch[:1])]
            loss_factor = 0
        for number, indexes in enumerate(micro_batches, 1):
            examples = list(map(self._example, indexes.tolist()))
            targets = torch.from_numpy(predictor.labels.targets([example.label for example in examples]))
            weights = torch.from_numpy(self._sample_weights[indexes])
            text = self._text_inputs(examples, indexes)
            inputs = text, predictor.bags(examples), targets.to(predictor.device), weights.to(predictor.device)
            self._objective.train()
            # The processes exchange gradients only after the last micro-batch. cuDNN's attention is turned off because
            # it builds a new plan for each input shape, and these batches have hundreds of shapes.
            with (
                accelerator.no_sync(self._objective) if number < len(micro_batches) else nullcontext(),
                without_cudnn_attention(predictor.device),
            ):
                loss = self._objective(*inputs) * loss_factor
                # Gradients are averaged over the processes, so this scale gives the mean over the whole batch.
                accelerator.backward(loss * accelerator.num_processes / len(batch))
            own_loss += loss.detach()
        self._epoch_loss += accelerator.reduce(own_loss, "sum")
        self._position.steps += 1
        # Linear warm-up to each group's peak learning rate, which then stays constant.
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * min(self._position.steps / self._warm_up_steps, 1)
        accelerator.clip_grad_norm_(list(self._weights.values()), MAX_GRADIENT_NORM)
        self._optimiser.step()
        self._optimiser.zero_grad()
        step_in_epoch = (self._position.steps - 1) % self._epoch_steps + 1
        self._average.add_step(step_in_epoch)

    def train(self, dev: Sequence[Example], checkpoint: Checkpoint | None) -> dict[str, Any]:
        """Train until the development score has not improved for `patience` epochs, then restore the best epoch.

        Training lasts at most `epochs` epochs, and never stops early before MIN_STEPS steps. The predictor also gets
        the best epoch's multi-label threshold. With a `checkpoint`, training resumes from it and saves to it.

        Return the record of the run: the number of documents, the best score, and the fields of `Position`.
        """
        settings = self._predictor.settings
        window = self._predictor.encoder.length
        lengths = [min(len(example.tokens), window) for example in self._examples]
        if checkpoint:
            self._resume(checkpoint)
        position = self._position
        for epoch in range(len(position.history) + 1, settings.epochs + 1):
            began = time.monotonic()
            random = np.random.default_rng([settings.seed, epoch])
            steps_done = position.steps - (epoch - 1) * self._epoch_steps  # over 0 only when resuming
            remaining = batches(lengths, settings.batch_size, random)[steps_done:]
            with progress(f"epoch {epoch}", sum(map(len, remaining)), "documents") as advance:
                for batch in remaining:
                    self.step(batch)
                    advance(len(batch))
                    if checkpoint and checkpoint.is_due() and self._accelerator.is_main_process:
                        self._save(checkpoint)
            self._end_epoch(epoch, dev, began)
            if epoch - position.best_epoch >= settings.patience and position.steps >= MIN_STEPS:
                break
        # Only the trained weights were copied, so the frozen ones and the buffers are missing: hence `strict=False`.
        self._predictor.model.load_state_dict(self._best_weights, strict=False)
        best = position.history[position.best_epoch - 1]
        self._predictor.labels = replace(self._predictor.labels, threshold=best.get("threshold", THRESHOLD))
        return {"documents": len(lengths), "dev_score": best["dev_score"], **asdict(position)}

    def _end_epoch(self, epoch: int, dev: Sequence[Example], began: float) -> None:
        """Score the epoch's averaged weights on the development data, and keep a copy if they are the best so far.

        `began` is when the epoch started, by `time.monotonic`.
        """
        if not self._epoch_loss.isfinite():
            raise MboeError(f"Training diverged in epoch {epoch}. Use a smaller --learning-rate.")
        history = self._position.history
        with self._average.applied(), self._predictor.text.for_training():
            weights = sample_weights_of(dev, self._weight_by_class)
            # The processes share the work. Each gets the summed loss and the label counts of all the documents.
            totals = score_split(self._predictor, dev, Processes(self._accelerator), "development data", weights)
            loss = self._epoch_loss.item() / len(self._examples)
            if self._predictor.labels.multi_label:
                # Take the probability threshold with the best micro-F1, from the counts at each one that was tried.
                threshold, score = best_threshold(totals.by_threshold)
            else:
                threshold = THRESHOLD  # the default, which a single-label task records but does not use
                score = totals.score  # the accuracy
            history.append(
                {"loss": loss, "dev_score": score, "dev_loss": totals.loss / len(dev), "threshold": threshold}
            )
            # Small development sets tie often. The loss settles ties.
            if history[-1] is max(history, key=lambda entry: (entry["dev_score"], -entry["dev_loss"])):
                self._position.best_epoch = epoch
                self._best_weights = {
                    name: weight.detach().to("cpu", copy=True) for name, weight in self._weights.items()
                }
        self._epoch_loss.zero_()
        inform(
            f"epoch {epoch}: loss {loss:.3f}, development {self._predictor.labels.metric} {100 * score:.1f} "
            f"({time.monotonic() - began:.0f} s)"
        )

    def _save(self, checkpoint: Checkpoint) -> None:
        """Write all that is needed to resume at this step."""
        groups = {"weights": self._weights, "mean": self._average.means, "best": self._best_weights}
        # The optimiser's state has one group for each parameter, named by the parameter's number.
        groups |= {str(number): state for number, state in self._optimiser.state_dict()["state"].items()}
        # The gradient scaler exists only with float16 mixed precision.
        scaler = self._accelerator.scaler.state_dict() if self._accelerator.scaler else {}
        checkpoint.save(groups, {"position": asdict(self._position), "loss": self._epoch_loss.item(), "scaler": scaler})

    def _resume(self, checkpoint: Checkpoint) -> None:
        """Restore the state that `_save` wrote, if the checkpoint has a usable one."""
        if not (saved := checkpoint.load()):
            return
        groups, values = saved
        self._predictor.model.load_state_dict(groups.pop("weights"), strict=False)
        for name, mean in groups.pop("mean").items():
            self._average.means[name].copy_(mean)
        self._best_weights = groups.pop("best", {})
        # The groups that remain are the optimiser's, one for each parameter.
        states = {int(number): state for number, state in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": states})
        if self._accelerator.scaler and values["scaler"]:
            self._accelerator.scaler.load_state_dict(values["scaler"])
        self._position = Position(**values["position"])
        self._epoch_loss.fill_(values["loss"])
        inform(f"Carrying on from a checkpoint, at step {self._position.steps:,}.")
