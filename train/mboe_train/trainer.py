"""Fine-tuning, with early stopping on development data in the source language."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array
from mboe_core.progress import progress, say, warn
from mboe_train.averaging import WeightAverage
from mboe_train.bags import EMPTY, Bag, Detector
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.encoders import Encoder, autocast, precision
from mboe_train.labels import LabelSet, score
from mboe_train.model import EntityEmbedding, MBoE
from mboe_train.predictor import Example, Predictor, with_vectors
from mboe_train.settings import Settings
from mboe_train.tasks.task import Task
from mboe_train.vocabulary import only_tokens

MAX_GRADIENT_NORM, WEIGHT_DECAY = 1.0, 0.01
# The most frequent entities of the training set are fine-tuned. This bounds what the device and the optimiser hold.
MAX_TRAINED_ENTITIES = 50_000
# Batches are cut from this many at a time, sorted by length, which saves most of the padding.
BATCHES_SORTED_TOGETHER = 8
# A small training set has few steps to an epoch, and would be stopped before it had begun to learn.
MIN_STEPS = 100


def fit(folder: DataFolder, task: Task, settings: Settings, device: torch.device) -> Predictor:
    labels = LabelSet.of([document.label for document in task.train + task.dev], task.labels)
    say(f"{len(labels.names)} labels: {', '.join(map(str, labels.names[:15]))}{', …' * (len(labels.names) > 15)}")
    parts = [re.split(r"\s*[;|,]\s*", str(name)) for name in labels.names]
    if joined := [name for name, part in zip(labels.names, parts, strict=True) if part[1:] and part[0] in labels.names]:
        warn(f"{joined[0]!r} counts as one class. If it is a list of labels, name the column `labels`.")
    detector = Detector(folder)
    if settings.uses_entities and (lacking := detector.lacking(task.train + task.dev)):
        raise MboeError(f"{folder.not_built(lacking[0], 'store')} --recipe text trains without one.")
    encoder = Encoder.load(settings.encoder)
    embeddings, entities, trained = None, None, EMPTY.items
    if settings.uses_entities:
        embeddings = Embeddings.chosen(folder, settings.embeddings, settings.encoder, device)
        trained = _most_frequent(with_vectors(detector.bags(task.train), embeddings))
    torch.manual_seed(settings.seed)
    if embeddings:
        entities = _entity_embedding(embeddings.table.read(trained), encoder.width)
    model = MBoE(encoder.network, len(labels.names), entities).to(device)
    predictor = Predictor(folder, settings, task.lang, labels, encoder, model, embeddings, trained, device)
    train, dev = predictor.examples(task.train), predictor.examples(task.dev)
    tokens = {encoder.tokenizer.pad_token_id}.union(*(example.tokens for example in train + dev))
    try:
        with only_tokens(encoder.network, tokens):
            predictor.record = _train(predictor, task, train, dev)
    except torch.OutOfMemoryError as error:
        raise MboeError(f"{device} ran out of memory. Use a smaller --batch-size or --max-length.") from error
    return predictor


def _most_frequent(bags: list[Bag]) -> Array:
    items, counts = np.unique(np.concatenate([bag.items for bag in bags]), return_counts=True)
    if not len(items):
        warn("No entity with a QID was found in the training data, so only its text counts. Check `mboe info`.")
    return np.sort(items[np.argsort(-counts, kind="stable")[:MAX_TRAINED_ENTITIES]])


def _entity_embedding(vectors: Array, width: int) -> EntityEmbedding:
    entities = EntityEmbedding(vectors.shape[1], width, len(vectors))
    if len(vectors) > 1:
        entities.centre.copy_(torch.from_numpy(vectors.mean(0)))
        entities.spread.fill_(float((vectors - vectors.mean(0)).std()) or 1.0)
    return entities


def _optimiser(model: MBoE, settings: Settings) -> torch.optim.AdamW:
    """At the head's rate, the projection would learn the training set's entities by heart before the encoder began."""
    body = [*model.encoder.parameters(), *(model.entities.parameters() if model.entities else ())]
    head = [model.attention, *model.classifier.parameters()]
    groups = [{"params": body, "lr": settings.learning_rate}, {"params": head, "lr": settings.head_learning_rate}]
    return torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)


def _batches(examples: Sequence[Example], size: int, random: np.random.Generator) -> list[list[int]]:
    order, step = random.permutation(len(examples)).tolist(), size * BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), step):
        order[start : start + step] = sorted(order[start : start + step], key=lambda at: len(examples[at].tokens))
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


def _log_loss(probabilities: Array, targets: Array, multi_label: bool) -> float:
    likelihood = np.where(targets > 0, probabilities, 1 - probabilities if multi_label else 1)
    return float(-np.log(likelihood.clip(1e-12)).sum(1).mean())


def _train(predictor: Predictor, task: Task, examples: list[Example], dev_examples: list[Example]) -> dict[str, Any]:
    """Train until the development score has not improved for `patience` epochs, then restore the best epoch."""
    model, settings, labels, device = predictor.model, predictor.settings, predictor.labels, predictor.device
    train, dev = task.train, task.dev
    targets = torch.from_numpy(labels.targets([document.label for document in train]))
    gold = [document.label for document in dev]
    loss_of = binary_cross_entropy_with_logits if labels.multi_label else cross_entropy

    steps = -(-len(train) // settings.batch_size)
    optimiser, average = _optimiser(model, settings), WeightAverage(model)
    warm_up = max(min(steps, steps * settings.epochs // 10), 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / warm_up, 1))
    scaler = torch.amp.GradScaler(enabled=precision(device) == torch.float16)
    random = np.random.default_rng(settings.seed)
    history: list[dict[str, float]] = []
    best, best_epoch, best_state = (-1.0, 0.0), 0, {}
    say(f"Training '{settings.recipe}' on {len(train):,} documents, with {len(dev):,} for development, on {device}.")
    for epoch in range(1, settings.epochs + 1):
        began, total = time.monotonic(), torch.zeros((), device=device)
        model.train()
        with progress(f"epoch {epoch}", len(train), "documents") as advance:
            for chosen in _batches(examples, settings.batch_size, random):
                with autocast(device):
                    logits, _ = model(predictor.batch([examples[at] for at in chosen]))
                loss = loss_of(logits.float(), targets[chosen].to(device))
                scaler.scale(loss).backward()
                scaler.unscale_(optimiser)
                torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
                scaler.step(optimiser)
                scaler.update()
                schedule.step()
                optimiser.zero_grad()
                average.add_step()
                total += loss.detach()
                advance(len(chosen))
        if not total.isfinite():
            raise MboeError(f"Training diverged in epoch {epoch}. Use a smaller --learning-rate.")
        with average.applied():
            probabilities, _ = predictor.run(dev_examples)
            dev_score = score(gold, labels.decide(probabilities))
            dev_loss = _log_loss(probabilities, labels.targets(gold), labels.multi_label)
            # Small development sets tie often, and micro-F1 stays at 0 for a while. The loss settles ties.
            if (dev_score, -dev_loss) > best:
                best, best_epoch = (dev_score, -dev_loss), epoch
                best_state = {name: value.detach().to("cpu", copy=True) for name, value in model.state_dict().items()}
        history.append({"loss": total.item() / steps, "dev_score": dev_score, "dev_loss": dev_loss})
        say(
            f"epoch {epoch}: loss {history[-1]['loss']:.3f}, development {labels.metric} {100 * dev_score:.1f} "
            f"({time.monotonic() - began:.0f} s)"
        )
        if epoch - best_epoch >= settings.patience and epoch * steps >= MIN_STEPS:
            break
    model.load_state_dict(best_state)
    return {"documents": len(train), "best_epoch": best_epoch, "dev_score": best[0], "history": history}
