"""Setting up the network for a task, and training it.

Fine-tuning only the token embeddings that the data uses.

Two thirds of a multilingual encoder's weights are its vocabulary, of which one language's data set touches a few
percent. The other rows get no gradient, yet the optimiser would spend most of each step on them.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import progress, say, warn
from mboe_train.devices import within_memory
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.network import EntityEmbedding, MBoE
from mboe_train.model.neural import NeuralPredictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import detected_langs
from mboe_train.tasks.task import Task
from mboe_train.training import solving
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import tell_time
from mboe_train.training.processes import accelerator_for
from mboe_train.training.trainer import Trainer
from mboe_train.training.weighting import class_weights, importance


class _Subset(nn.Embedding):
    rows: Tensor

    def __init__(self, whole: nn.Embedding, tokens: Tensor) -> None:
        rows = torch.zeros(whole.num_embeddings, dtype=torch.long, device=tokens.device)
        rows[tokens] = torch.arange(len(tokens), device=tokens.device)
        padding = None if whole.padding_idx is None else int(rows[whole.padding_idx])
        super().__init__(len(tokens), whole.embedding_dim, padding, device="meta")
        self.weight = nn.Parameter(whole.weight.detach()[tokens])
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.rows[input])


@contextmanager
def only_tokens(network: Any, used: Iterable[int]) -> Iterator[None]:
    """Inside the block the network knows only these tokens. Afterwards their rows return to the whole table."""
    whole = network.get_input_embeddings()
    # A subclass may do more than look up rows.
    if type(whole) is not nn.Embedding or not whole.weight.requires_grad:
        yield
        return
    tokens = torch.tensor(sorted({*used, whole.padding_idx or 0}), device=whole.weight.device)
    subset = _Subset(whole, tokens)
    network.set_input_embeddings(subset)
    try:
        yield
    finally:
        with torch.no_grad():
            whole.weight[tokens] = subset.weight
        network.set_input_embeddings(whole)


# The most frequent entities of the training set are fine-tuned. This bounds what the device and the optimiser hold.
MAX_TRAINED_ENTITIES = 50_000
SAMPLED_BAGS = 2000
# Beside an h of about 1 in each dimension: how large an entity's vector starts, and z in the longest documents.
ENTITY_SIZE = 0.5
LONG_BAG_SIZE = 1.5
HALF_WAY_ENTITIES = 500
LONG_TEXT_TOKENS = 128
# After each epoch, a development document is read in this many windows, spread over it.
DEV_WINDOWS = 2
# What a token costs in a step, beside reading it.
STEP_COST = 3.3


def _entity_counts(examples: Sequence[Example]) -> pl.DataFrame:
    """Each item and its count, the most frequent first."""
    counts = pl.DataFrame(schema={"item": pl.Int64, "count": pl.Int64})
    left = iter(examples)
    while batch := [example.bag.items for example in islice(left, 8192)]:
        more = pl.DataFrame({"item": np.concatenate(batch)}).with_columns(count=pl.lit(1, pl.Int64))
        counts = pl.concat([counts, more]).group_by("item").sum()
    return counts.sort("count", "item", descending=[True, False])


def _entity_embedding(
    embeddings: Embeddings, examples: Sequence[Example], trained: Array, width: int
) -> EntityEmbedding:
    """Centre and scale the vectors. Long documents' bags are the surest, but their means differ so little that they
    would take many epochs to count. So with them the vectors start larger."""
    entities = EntityEmbedding(embeddings.table.width, width, len(trained))
    sample = (examples[at].bag.items for at in range(0, len(examples), len(examples) // SAMPLED_BAGS + 1))
    bags = [items for items in (items[embeddings.has(items)] for items in sample) if len(items)]
    if len(bags) > 1:
        means = np.array([embeddings.read(items).mean(0, dtype=np.float32) for items in bags])
        count = np.median(list(map(len, bags)))
        of_bags = (means - means.mean(0)).std() / (LONG_BAG_SIZE * count / (count + HALF_WAY_ENTITIES))
        of_entities = (embeddings.read(trained).astype(np.float32) - means.mean(0)).std() / ENTITY_SIZE
        # The projection keeps a vector's length, whatever its width.
        spread = min(of_bags or np.inf, of_entities) * np.sqrt(min(embeddings.table.width / width, 1))
        entities.centre.copy_(torch.from_numpy(means.mean(0)))
        entities.spread.fill_(float(spread) or 1.0)
    return entities


def _prior_logits(labels: LabelSet, examples: Sequence[Example]) -> torch.Tensor:
    counts = np.ones(len(labels.names))
    for example in examples:
        counts += labels.targets([example.label])[0]
    return torch.from_numpy(counts / (len(examples) + 2)).logit()


def untrained(
    folder: DataFolder, task: Task, labels: LabelSet, settings: Settings, device: torch.device
) -> tuple[NeuralPredictor, Sequence[Example]]:
    """A predictor that is ready to train, and its training examples."""
    recipe = recipe_named(settings.recipe)
    encoder = settings.load_encoder()
    reader = Reader(folder, encoder, settings, recipe, task.names)
    examples = reader.split(task.train)
    embeddings = None
    trained = EMPTY.items
    if settings.vectors:
        embeddings = Embeddings.chosen(folder, settings.vectors, settings.entity_encoder, device)
        items = _entity_counts(examples)["item"].to_numpy()
        embeddings.cover(items)
        trained = np.sort(items[embeddings.has(items)][:MAX_TRAINED_ENTITIES])
        if not len(trained):
            info = folder.command("info")
            warn(f"No entity with a QID was found in the training data, so only its text counts. Check {info}.")
    torch.manual_seed(settings.seed)
    entities = _entity_embedding(embeddings, examples, trained, encoder.width) if embeddings else None
    model = MBoE(recipe, encoder.network, encoder.pooling, len(labels.names), entities)
    if labels.multi_label:
        # Most labels are rare. Starting there spares the encoder the first steps, which would only learn that.
        model.classifier.bias.data.copy_(_prior_logits(labels, examples))
    predictor = NeuralPredictor(
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=task.lang,
        labels=labels,
        encoder=encoder,
        reader=reader,
        embeddings=embeddings,
        model=model.to(device),
        trained_items=trained,
        device=device,
    )
    return predictor, examples


def _without_attention_dropout(network: torch.nn.Module) -> None:
    """Torch's fused attention has no dropout on the CPU, and with long texts the plain one doubles a step's time."""
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.Dropout) and name.endswith(("attention.self.dropout", "attention.dropout")):
            module.p = 0


def _shortened(predictor: NeuralPredictor, example: Example) -> Example:
    windows = predictor.encoder.windows_of(example.tokens)
    if len(windows) <= DEV_WINDOWS or predictor.recipe.text != "first":
        return example
    middles = ((np.arange(DEV_WINDOWS) + 0.5) * (len(windows) - 1) / DEV_WINDOWS).astype(int)
    return replace(example, tokens=np.concatenate([windows[at] for at in middles]))


def _tell_time(predictor: NeuralPredictor, task: Task, train: Sequence[Example], dev: Sequence[Example]) -> None:
    window = predictor.encoder.length
    epochs = predictor.settings.epochs
    lengths = np.array([len(example.tokens) for example in train])
    if predictor.recipe.text == "frozen":
        tell_time(predictor, task, train, lengths.sum())
        return
    of_dev = sum(min(len(example.tokens), DEV_WINDOWS * window) for example in dev)
    epoch = STEP_COST * lengths.clip(max=window).sum() + of_dev
    tell_time(predictor, task, train, epochs * epoch, f", unless it stops before epoch {epochs}" * (epochs > 1))


def _finish(predictor: NeuralPredictor, dev: Sequence[Example], by_class: dict[str, float], is_long: bool) -> None:
    """Learn from the whole development documents what a usual text is like, and how far to trust each part."""
    sample = [dev[at] for at in solving.sampled(len(dev))]
    labels = predictor.labels
    if len(sample) < solving.MIN_DOCUMENTS:
        return
    with progress("reading development data", len(sample), "documents") as advance:
        texts = predictor.text_vectors(sample, advance, remember=True)
    if not labels.multi_label:
        predictor.distance = Distance.fitted(texts, fades=True)
    if is_long:
        solving.reweigh(predictor, sample, texts, importance(sample, by_class))
        probabilities = predictor.run(sample, lambda _: None).probabilities
        gold = [one.label for one in sample]
        predictor.labels = labels.tuned(probabilities, gold)
        predictor.record["dev_score"] = score(gold, predictor.labels.decide(probabilities))


def _train(predictor: NeuralPredictor, train: Sequence[Example], task: Task, checkpoint: Checkpoint | None) -> None:
    dev = predictor.reader.split(task.dev)
    encoder = predictor.encoder
    accelerator = accelerator_for(predictor.device)
    is_used = np.zeros(encoder.network.get_input_embeddings().num_embeddings, bool)
    for example in chain(train, dev):
        is_used[example.tokens] = True
    usual_length = min(np.median([len(example.tokens) for example in dev]), encoder.length)
    if predictor.device.type == "cpu" and usual_length >= LONG_TEXT_TOKENS:
        _without_attention_dropout(encoder.network)
    place = f"{predictor.device}" + f", in {accelerator.num_processes} processes" * (accelerator.num_processes > 1)
    sizes = f"{len(train):,} documents, with {len(dev):,} for development"
    say(f"Training '{predictor.settings.recipe}' on {sizes}, on {place}.")
    _tell_time(predictor, task, train, dev)
    by_class = class_weights(train, predictor.labels, predictor.settings)
    is_long = solving.is_long(predictor, train)
    if is_long:
        solving.start_from_ridge(predictor, train, importance(train, by_class))
    if predictor.recipe.text == "frozen":
        with progress("reading", len(train) + len(dev), "documents") as advance:
            for split in (train, dev):
                predictor.text_vectors(split, advance, remember=True)
    scored = [_shortened(predictor, example) for example in dev]
    try:
        with only_tokens(encoder.network, [encoder.tokenizer.pad_token_id, *np.flatnonzero(is_used).tolist()]):
            predictor.record = Trainer(predictor, train, accelerator).train(scored, checkpoint)
    finally:
        accelerator.free_memory()
    _finish(predictor, dev, by_class, is_long)
    # A model that was trained in several languages has met their differences.
    is_detected = predictor.recipe.entities == "detected"
    predictor.centres_bags = is_long and is_detected and detected_langs(task.train) == {task.lang}


def fine_tune(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: torch.device,
    checkpoint: Checkpoint | None,
) -> NeuralPredictor:
    with within_memory(device, "Raise --accumulate, or lower --max-length."):
        predictor, train = untrained(folder, task, labels, settings, device)
        _train(predictor, train, task, checkpoint)
    return predictor
