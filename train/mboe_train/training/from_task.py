"""From a task to a trained predictor."""

import re
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
import polars as pl
import torch

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import say, warn
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, Detector
from mboe_train.model.encoders import Encoder
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.network import EntityEmbedding, MBoE
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.tasks.task import Task, detected_langs
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.processes import accelerator_for
from mboe_train.training.trainer import Trainer
from mboe_train.training.vocabulary import only_tokens

# The most frequent entities of the training set are fine-tuned. This bounds what the device and the optimiser hold.
MAX_TRAINED_ENTITIES = 50_000


def checked_labels(task: Task) -> LabelSet:
    labels = task.label_set()
    say(f"{len(labels.names)} labels: {', '.join(map(str, labels.names[:15]))}{', …' * (len(labels.names) > 15)}")
    parts = [re.split(r"\s*[;|,]\s*", str(name)) for name in labels.names]
    if joined := [name for name, part in zip(labels.names, parts, strict=True) if part[1:] and part[0] in labels.names]:
        warn(f"{joined[0]!r} counts as one class. If it is a list of labels, name the column `labels`.")
    return labels


def check_dictionaries(folder: DataFolder, task: Task, settings: Settings) -> None:
    langs = detected_langs(task.train) | detected_langs(task.dev) if settings.vectors else set()
    for lang in sorted(langs):
        if Detector(folder).dictionary(lang) is None:
            raise MboeError(f"{folder.not_built(lang, 'store')} --recipe text trains without one.")


def _entity_counts(examples: Sequence[Example]) -> pl.DataFrame:
    """Each item and its count, the most frequent first."""
    counts, left = pl.DataFrame(schema={"item": pl.Int64, "count": pl.Int64}), iter(examples)
    while batch := [example.bag.items for example in islice(left, 8192)]:
        more = pl.DataFrame({"item": np.concatenate(batch)}).with_columns(count=pl.lit(1, pl.Int64))
        counts = pl.concat([counts, more]).group_by("item").sum()
    return counts.sort("count", "item", descending=[True, False])


def _entity_embedding(vectors: Array, width: int) -> EntityEmbedding:
    entities = EntityEmbedding(vectors.shape[1], width, len(vectors))
    if len(vectors) > 1:
        entities.centre.copy_(torch.from_numpy(vectors.mean(0)))
        entities.spread.fill_(float((vectors - vectors.mean(0)).std()) or 1.0)
    return entities


def _prior_logits(labels: LabelSet, examples: Sequence[Example]) -> torch.Tensor:
    counts = np.ones(len(labels.names))
    for example in examples:
        counts += labels.targets([example.label])[0]
    return torch.from_numpy(counts / (len(examples) + 2)).logit()


def untrained(
    folder: DataFolder, task: Task, labels: LabelSet, settings: Settings, device: torch.device
) -> tuple[Predictor, Sequence[Example]]:
    """A predictor that is ready to train, and its training examples."""
    recipe, encoder = recipe_named(settings.recipe), Encoder.load(settings.text_encoder)
    reader = Reader(folder, encoder, settings, recipe)
    examples = reader.split(task.train)
    embeddings, entities, trained = None, None, EMPTY.items
    if settings.vectors:
        embeddings = Embeddings.chosen(folder, settings.vectors, settings.encoder, device)
        items = _entity_counts(examples)["item"].to_numpy()
        embeddings.cover(items)
        trained = np.sort(items[embeddings.has(items)][:MAX_TRAINED_ENTITIES])
        if not len(trained):
            warn("No entity with a QID was found in the training data, so only its text counts. Check `mboe info`.")
    torch.manual_seed(settings.seed)
    if embeddings:
        entities = _entity_embedding(embeddings.read(trained).astype(np.float32), encoder.width)
    model = MBoE(recipe, encoder.network, len(labels.names), entities)
    if labels.multi_label:
        # Most labels are rare. Starting there spares the encoder the first steps, which would only learn that.
        model.classifier.bias.data.copy_(_prior_logits(labels, examples))
    parts = (labels, encoder, reader, model.to(device), embeddings, trained, device)
    return Predictor(folder, settings, task.lang, *parts), examples


def fit(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: torch.device,
    checkpoint: Checkpoint | None = None,
) -> Predictor:
    accelerator = accelerator_for(device)
    try:
        predictor, train = untrained(folder, task, labels, settings, device)
        dev, encoder = predictor.reader.split(task.dev), predictor.encoder
        is_used = np.zeros(encoder.network.get_input_embeddings().num_embeddings, bool)
        for example in chain(train, dev):
            is_used[example.tokens] = True
        place = f"{device}" + f", in {accelerator.num_processes} processes" * (accelerator.num_processes > 1)
        say(f"Training '{settings.recipe}' on {len(train):,} documents, with {len(dev):,} for development, on {place}.")
        with only_tokens(encoder.network, [encoder.tokenizer.pad_token_id, *np.flatnonzero(is_used).tolist()]):
            predictor.record = Trainer(predictor, train, accelerator).train(dev, checkpoint)
    except torch.OutOfMemoryError as error:
        raise MboeError(f"{device} ran out of memory. Raise --accumulate, or lower --max-length.") from error
    finally:
        accelerator.free_memory()
    return predictor
