"""Build the M-BoE network for a task, and fine-tune it. `fine_tune` is the entry point, and `trainer.py` has the loop.

As in the paper, h is a document's text vector, and z is the attention-weighted mean vector of its bag, the entities
detected in it. An item is the number of an entity's Wikidata QID (17 for Q17). A window is as many tokens as the
encoder takes at once, and a long document has several. The recipe names the model's variant: its `text` is "first" if
the encoder is fine-tuned, "frozen" if it is not, and "words" if only its token embeddings are used.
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
from mboe_core.runtime.progress import inform, progress, warn
from mboe_train.devices import within_memory
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bag_of_entities import ENTITY_SCALE, BagOfEntities
from mboe_train.model.bags import EMPTY
from mboe_train.model.calibration import Calibrator
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.network import MBoE
from mboe_train.model.neural import NeuralPredictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import detected_langs
from mboe_train.model.text_encoders import TransformerText
from mboe_train.tasks.task import Task
from mboe_train.training import solving
from mboe_train.training.calibrating import HeldOut, calibrated_stacking
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import print_time_estimate
from mboe_train.training.processes import accelerator_for
from mboe_train.training.trainer import Trainer
from mboe_train.training.weighting import class_weights, sample_weights_of

# Only the training set's most frequent entities are fine-tuned. This bounds what the device and the optimiser hold.
MAX_TRAINED_ENTITIES = 50_000
BAGS_AT_ONCE = 8192
SAMPLED_BAGS = 2000
# The initial standard deviation, in each dimension, of z in the longest documents. That of h is about 1. For bags of
# HALF_SCALE_ENTITIES, the target is half of it.
LONG_BAG_SCALE = 1.5
HALF_SCALE_ENTITIES = 500
# On a CPU, attention dropout is turned off if the median text has at least this many tokens.
LONG_TEXT_TOKENS = 128
# After each epoch, a development document is read in this many windows, spread over its length.
DEV_WINDOWS = 2
# Only part of the difference between two wikis' mean bags comes from false matches, and the rest from their topics.
# On NTREX's parallel news, taking out this share brings French, Russian and Japanese scores nearest to the English.
BAG_CENTRING = 0.25
# With long documents, a step sees the whole bag but one window of the text. This share of them is shown no bag, or the
# encoder would learn only to correct the bag's errors.
BAG_DROPOUT = 0.5
# Training on a token takes this many times as long as encoding it.
STEP_COST = 3.3


class _EmbeddingSubset(nn.Embedding):
    """A copy of some rows of an embedding table, which is still looked up by the full table's token ids."""

    rows: Tensor  # for each token id of the full table, its row here; 0 for a token that was not copied

    def __init__(self, full_table: nn.Embedding, tokens: Tensor) -> None:
        """Copy the rows of the token ids `tokens`, which must include the table's padding token if it has one."""
        rows = torch.zeros(full_table.num_embeddings, dtype=torch.long, device=tokens.device)
        rows[tokens] = torch.arange(len(tokens), device=tokens.device)
        padding = None if full_table.padding_idx is None else int(rows[full_table.padding_idx])
        # The "meta" device allocates nothing for the weight, which is replaced at once.
        super().__init__(len(tokens), full_table.embedding_dim, padding_idx=padding, device="meta")
        self.weight = nn.Parameter(full_table.weight.detach()[tokens])
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.rows[input])


@contextmanager
def only_tokens(network: Any, used: Iterable[int]) -> Iterator[None]:
    """Shrink the encoder's token embeddings to the `used` ids inside the block, and copy the trained rows back after.

    Two thirds of a multilingual encoder's weights are its vocabulary, of which one language's data set touches a few
    percent. The other rows get no gradient, yet the optimiser would spend most of each step on them.
    """
    full_table = network.get_input_embeddings()
    # A subclass may do more than look up rows, and a frozen table costs the optimiser nothing.
    if type(full_table) is not nn.Embedding or not full_table.weight.requires_grad:
        yield
        return
    tokens = torch.tensor(sorted({*used, full_table.padding_idx or 0}), device=full_table.weight.device)
    subset = _EmbeddingSubset(full_table, tokens)
    network.set_input_embeddings(subset)
    try:
        yield
    finally:
        with torch.no_grad():
            full_table.weight[tokens] = subset.weight
        network.set_input_embeddings(full_table)


def _entity_counts(examples: Sequence[Example]) -> pl.DataFrame:
    """Return rows of `item` and `count` for the entities in the examples' bags, the most frequent first."""
    counts = pl.DataFrame(schema={"item": pl.Int64, "count": pl.Int64})
    remaining = iter(examples)
    while batch := [example.bag.items for example in islice(remaining, BAGS_AT_ONCE)]:
        batch_counts = pl.DataFrame({"item": np.concatenate(batch)}).with_columns(count=pl.lit(1, pl.Int64))
        counts = pl.concat([counts, batch_counts]).group_by("item").sum()
    return counts.sort("count", "item", descending=[True, False])


def _standardise(
    layer: BagOfEntities, embeddings: Embeddings, examples: Sequence[Example], trained_items: Array
) -> None:
    """Fit the layer's standardisation of entity vectors to the examples, in place.

    The layer subtracts a `centre` and divides by a `spread`. The spread is the smaller of two: one that gives single
    entities a scale of ENTITY_SCALE, and one that gives the bags' means their target scale. The second matters for long
    documents. Their bags are the most reliable, but the means differ so little that they would take many epochs to
    have an effect, unless the vectors start larger.

    `trained_items` are the entities whose vectors will be fine-tuned. With under two bags to measure, the layer is left
    as it is.
    """
    bags = []
    for index in range(0, len(examples), len(examples) // SAMPLED_BAGS + 1):
        items = examples[index].bag.items
        items_with_vectors = items[embeddings.has(items)]
        if len(items_with_vectors):
            bags.append(items_with_vectors)
    if len(bags) > 1:
        bag_means = np.array([embeddings.read(bag).mean(0, dtype=np.float32) for bag in bags])
        centre = bag_means.mean(0)
        median_size = np.median(list(map(len, bags)))
        bag_scale = LONG_BAG_SCALE * median_size / (median_size + HALF_SCALE_ENTITIES)
        spread_for_bags = (bag_means - centre).std() / bag_scale
        spread_for_entities = (embeddings.read(trained_items).astype(np.float32) - centre).std() / ENTITY_SCALE
        # The projection keeps a vector's length, so projecting to more dimensions makes each of them smaller.
        width_correction = np.sqrt(min(embeddings.table.width / layer.projection.out_features, 1))
        # Identical vectors give a spread of 0, which cannot be divided by. The two `or`s below replace it.
        spread = min(spread_for_bags or np.inf, spread_for_entities) * width_correction
        layer.centre.copy_(torch.from_numpy(centre))
        layer.spread.fill_(float(spread) or 1.0)


def _prior_logits(labels: LabelSet, examples: Sequence[Example]) -> torch.Tensor:
    """Return the log-odds of each label's frequency among the examples, with add-one smoothing."""
    counts = np.ones(len(labels.names))
    for example in examples:
        counts += labels.targets([example.label])[0]
    return torch.from_numpy(counts / (len(examples) + 2)).logit()


def untrained_predictor(
    folder: DataFolder, task: Task, labels: LabelSet, settings: Settings, device: torch.device
) -> tuple[NeuralPredictor, Sequence[Example]]:
    """Return a newly initialised predictor, and the task's training examples as that predictor reads them."""
    recipe = recipe_named(settings.recipe)
    encoder = settings.load_encoder()
    text = TransformerText(encoder, device, settings.windows, has_unit_length=False)
    reader = Reader(folder, text, settings, recipe, task.names)
    examples = reader.split(task.train)
    embeddings = None
    trained_items = EMPTY.items
    if settings.vectors:  # the name of the entity vectors, or None if the recipe uses no entities
        embeddings = Embeddings.chosen(folder, settings.vectors, settings.entity_encoder, device)
        items = _entity_counts(examples)["item"].to_numpy()
        embeddings.cover(items)  # makes the vectors that are missing, where it can
        trained_items = np.sort(items[embeddings.has(items)][:MAX_TRAINED_ENTITIES])
        if not len(trained_items):
            info = folder.command("info")
            warn(f"No entity with a QID was found in the training data, so only its text counts. Check {info}.")
    torch.manual_seed(settings.seed)
    entities = None
    if embeddings:
        entities = BagOfEntities(encoder.width, embeddings.table.width, recipe.features)
        _standardise(entities, embeddings, examples, trained_items)
    model = MBoE(recipe, encoder.network, encoder.pooling, len(labels.names), entities, len(trained_items))
    if labels.multi_label:
        # Most labels are rare. Starting the bias at the prior spares the encoder the steps that would only learn that.
        model.classifier.bias.data.copy_(_prior_logits(labels, examples))
    predictor = NeuralPredictor(
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=task.lang,
        labels=labels,
        reader=reader,
        calibrator=Calibrator.plain_sum(len(labels.names)),
        embeddings=embeddings,
        model=model.to(device),
        trained_items=trained_items,
        device=device,
    )
    return predictor, examples


def _disable_attention_dropout(network: torch.nn.Module) -> None:
    """Turn off the encoder's attention dropout, so that torch can use its fused attention on a CPU.

    On a CPU the fused kernel does not support dropout, and with long texts the unfused one doubles a step's time.
    """
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.Dropout) and name.endswith(("attention.self.dropout", "attention.dropout")):
            module.p = 0


def _shortened_for_validation(predictor: NeuralPredictor, example: Example) -> Example:
    """Return the example cut to DEV_WINDOWS evenly spaced windows, if the encoder is fine-tuned, to save time."""
    if predictor.recipe.text != "first":
        return example
    return replace(example, tokens=predictor.encoder.spread_windows(example.tokens, DEV_WINDOWS))


def _print_training_time(
    predictor: NeuralPredictor, task: Task, train: Sequence[Example], dev: Sequence[Example], starts_from_ridge: bool
) -> None:
    """Work out the cost of training, as a number of tokens to encode once, and print how long that will take."""
    window_length = predictor.encoder.length
    epochs = predictor.settings.epochs
    lengths = np.array([len(example.tokens) for example in train])
    if predictor.recipe.text == "frozen":
        # A frozen encoder reads each document once, however many epochs there are.
        print_time_estimate(predictor, task, train, lengths.sum())
        return
    # An epoch trains on one window of each document, and then reads DEV_WINDOWS of each development document.
    dev_tokens = sum(min(len(example.tokens), DEV_WINDOWS * window_length) for example in dev)
    epoch_cost = STEP_COST * lengths.clip(max=window_length).sum() + dev_tokens
    start_cost = solving.tokens_read(predictor, train) if starts_from_ridge else 0
    caveat = f", unless it stops before epoch {epochs}" if epochs > 1 else ""
    print_time_estimate(predictor, task, train, start_cost + epochs * epoch_cost, caveat)


def _calibrate(
    predictor: NeuralPredictor, dev: Sequence[Example], weight_by_class: dict[str, float], has_long_documents: bool
) -> None:
    """Fit the predictor's calibrator on a sample of whole development documents, if there are enough.

    The multi-label threshold and the recorded score are then updated. A training step reads one window of a document,
    so with long documents the network's own bias does not suit whole ones, and is fitted again.
    """
    chosen = solving.sample_indexes(len(dev))
    if len(chosen) < solving.MIN_DOCUMENTS:
        return
    sample = predictor.prepared([dev[index] for index in chosen])
    # The vectors are cached, since the development data is scored again once the model is saved.
    with progress("reading development data", len(sample), "documents") as advance, predictor.text.remembering():
        h = predictor.text_vectors(sample, advance)
    scores, _attention = predictor.scores(sample, h)
    gold = [example.label for example in sample]
    labels = predictor.labels
    held_out = HeldOut(labels, scores, labels.targets(gold), sample_weights_of(sample, weight_by_class))
    predictor.calibrator = Calibrator(calibrated_stacking(held_out, refits_bias=has_long_documents))

    probabilities = labels.probabilities(predictor.calibrator.logits(scores))
    predictor.labels = labels.tuned(probabilities, gold)  # with the best threshold, if it is multi-label
    predictor.record["dev_score"] = score(gold, predictor.labels.decide(probabilities))


def _used_tokens(predictor: NeuralPredictor, examples: Iterable[Example]) -> list[int]:
    """Return the id of the padding token, and those of all the tokens in the examples."""
    encoder = predictor.encoder
    is_used = np.zeros(encoder.network.get_input_embeddings().num_embeddings, bool)
    for example in examples:
        is_used[example.tokens] = True
    return [encoder.tokenizer.pad_token_id, *np.flatnonzero(is_used).tolist()]


def _train(predictor: NeuralPredictor, train: Sequence[Example], task: Task, checkpoint: Checkpoint | None) -> None:
    """Train the predictor in place: start in closed form if the documents are long, run the epochs, and calibrate."""
    dev = predictor.reader.split(task.dev)
    encoder = predictor.encoder
    accelerator = accelerator_for(predictor.device)
    used_tokens = _used_tokens(predictor, chain(train, dev))
    median_length = min(np.median([len(example.tokens) for example in dev]), encoder.length)
    if predictor.device.type == "cpu" and median_length >= LONG_TEXT_TOKENS:
        _disable_attention_dropout(encoder.network)

    hardware = f"{predictor.device}"
    if accelerator.num_processes > 1:
        hardware += f", in {accelerator.num_processes} processes"
    sizes = f"{len(train):,} documents, with {len(dev):,} for development"
    inform(f"Training '{predictor.settings.recipe}' on {sizes}, on {hardware}.")
    # This is true only if most documents are long, and the recipe and the number of examples allow a ridge start.
    has_long_documents = solving.suits_closed_form(predictor, train)
    _print_training_time(predictor, task, train, dev, has_long_documents)

    weight_by_class = class_weights(train, predictor.labels, predictor.settings)
    if has_long_documents:
        # Set the weights so that the logits start as those of two stacked ridge regressions, one on h and one on z.
        solving.start_from_ridge(predictor, train, sample_weights_of(train, weight_by_class))
    if predictor.recipe.text == "frozen":
        # The text vectors never change, so they are computed once and cached.
        with progress("reading", len(train) + len(dev), "documents") as advance, predictor.text.remembering():
            with predictor.text.for_training():
                predictor.text_vectors(train, advance)
            predictor.text_vectors(dev, advance)
    shortened_dev = [_shortened_for_validation(predictor, example) for example in dev]
    try:
        with only_tokens(encoder.network, used_tokens):
            trainer = Trainer(predictor, train, accelerator, bag_dropout=BAG_DROPOUT if has_long_documents else 0)
            predictor.record = trainer.train(shortened_dev, checkpoint)
    finally:
        accelerator.free_memory()
    _calibrate(predictor, dev, weight_by_class, has_long_documents)

    # `bag_centring` makes prediction correct for how each language's mean bag differs from the training language's.
    # A model that was trained in several languages has seen those differences, and needs no correction.
    detects_entities = predictor.recipe.entities == "detected"
    if has_long_documents and detects_entities and detected_langs(task.train) == {task.lang}:
        predictor.bag_centring = BAG_CENTRING


def fine_tune(
    folder: DataFolder,
    task: Task,
    labels: LabelSet,
    settings: Settings,
    device: torch.device,
    checkpoint: Checkpoint | None,
) -> NeuralPredictor:
    """Return a network trained on the task. With a `checkpoint`, training saves its state there and can resume."""
    with within_memory(device, "Raise --accumulate, or lower --max-length."):
        predictor, train = untrained_predictor(folder, task, labels, settings, device)
        _train(predictor, train, task, checkpoint)
    return predictor
