"""Fitting the linear model, which takes one pass of a frozen encoder and no epochs.

The text and the bag each give two views: a ridge regression on the examples, and the likeness to the labels' names.
Each view counts by how well it predicts documents that it has not seen. So the names count with few examples, the
text with sentences, and the bag with long documents.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import progress, say, warn
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet, class_counts, class_scores, score
from mboe_train.model.linear import Head, LinearPredictor, bag_weights, shrunk_mean, unit_length
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import Split, Stream
from mboe_train.model.static_text import words_for
from mboe_train.tasks.duplicates import Merged, merge_rows, twin_groups
from mboe_train.tasks.task import Task
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import tell_time
from mboe_train.training.ridge import View, combined, ridge, weigh
from mboe_train.training.weighting import class_weights, importance

MAX_DOCUMENTS = 50_000
MAX_WEIGHED = 5000
# With over 1,000 classes, fewer documents weigh the views, so that their scores fit in memory.
MAX_WEIGHED_SCORES = 5_000_000
PHRASINGS = ("{}", "This text is about {}.", "{} news", "Topic: {}")
# Without examples, a cosine is multiplied by this to make a logit.
SHARPNESS = 20
# A static model is otherwise less confident than it is right, on the development sets of the news and of SIB-200.
STATIC_SHARPNESS = 1.15


def _contrasts(vectors: Array) -> Array:
    """Weights that score a text by its likeness to each label, beside the others."""
    directions = unit_length(vectors)
    return np.asarray((directions - directions.mean(0)).T)


def _name_weights(predictor: LinearPredictor, names: list[str], phrasings: Sequence[str] = PHRASINGS) -> Array:
    if words := predictor.reader.words:
        return _contrasts(words.encoder.encode(names))
    if predictor.encoder is None:
        return np.empty((0, len(names)))
    phrases = [phrasing.format(name) for phrasing in phrasings for name in names]
    vectors = unit_length(predictor.encoder.vectors(predictor.encoder.in_windows(phrases, 1)[0], predictor.device))
    return _contrasts(vectors.reshape(len(phrasings), len(names), -1).sum(0))


def _bag_vectors(predictor: LinearPredictor, examples: Sequence[Example]) -> tuple[Array, Array]:
    """Each bag's vector, and the average entity, which they are measured from."""
    if predictor.embeddings is None:
        return np.empty((len(examples), 0)), np.empty(0)
    predictor.embeddings.cover(bag_weights([example.bag for example in examples])[1])
    weights, items = bag_weights([predictor.visible(example).bag for example in examples])
    if not len(items):
        lack = "No entity with a QID was found in the training data"
        info = predictor.folder.command("info")
        if predictor.recipe.text == "none":
            raise MboeError(f"{lack}, and this recipe reads nothing else. Check --lang and {info}.")
        warn(f"{lack}, so only its text counts. Check {info}.")
    vectors = predictor.embeddings.read(items).astype(np.float32)
    centre = weights.sum(0) @ vectors / max(weights.sum(), 1)
    vectors -= centre
    return shrunk_mean(weights, vectors), centre


def _views(centred: Array, named: Array, targets: Any, weighed: int, shares: Array) -> list[View]:
    return [ridge(centred.astype(np.float64), targets, weighed, shares), View(named, centred[:weighed] @ named)]


def _without_examples(names: Array) -> Head:
    width, count = names.shape
    return Head(
        text=SHARPNESS * names,
        text_centre=np.zeros(width),
        whitening=np.zeros((width, 0)),
        centre=np.zeros(0),
        entities=np.zeros((0, count)),
        bag_bias=np.zeros(count),
        bag_share=np.zeros(()),
        bias=np.zeros(count),
        fading=np.zeros(()),
        common=np.zeros((width, 0)),
    )


def _common(texts: Array) -> Array:
    """A static model's measure of likeness to the training data. It is linear, so it folds as the scores do.

    The vectors are centred on the wiki, so it is their mean. Texts as varied as the wiki's own have none.
    """
    mean = texts.mean(0)
    left_out = (len(texts) * texts @ mean - (texts**2).sum(1)) / (len(texts) - 1)
    usual = np.median(left_out)
    return np.asarray(mean[:, None] / usual) if usual > 1.5 * left_out.std() else np.zeros((len(mean), 0))


def _merged_twins(train: Split, chosen: list[int]) -> list[Merged]:
    """Merge the chosen documents that are near copies and have the same labels.

    A leave-one-out score would otherwise be flattered by the copy that stays in.
    """
    if isinstance(train, Stream):
        return [Merged(at, [at], weight=1, votes=1) for at in range(len(chosen))]
    documents = [train[at] for at in chosen]
    return merge_rows(twin_groups(documents).tolist(), documents)


def _merging(examples: Sequence[Example], merged: list[Merged]) -> tuple[Any, list[Example]]:
    """Return the matrix that averages each row's examples, and an example that stands for each row."""
    sizes = np.array([len(rows.positions) for rows in merged])
    columns = np.concatenate([rows.positions for rows in merged])
    averaging = sparse.csr_array((np.repeat(1 / sizes, sizes), columns, np.cumsum([0, *sizes])))
    return averaging, [replace(examples[rows.positions[0]], weight=rows.weight) for rows in merged]


def _fit_head(
    predictor: LinearPredictor, examples: Sequence[Example], merged: list[Merged], names: list[str]
) -> tuple[Sequence[Example], Array]:
    """Give the predictor its head. Return some examples, and the probabilities of each when it is left out."""
    with progress("reading", len(examples), "documents") as advance:
        texts = predictor.text_vectors(examples, advance)
    bags, centre = _bag_vectors(predictor, examples)
    averaging, examples = _merging(examples, merged)
    texts = averaging @ texts
    bags = averaging @ bags
    labels = predictor.labels
    shares = importance(examples, class_weights(examples, labels, predictor.settings))
    text_mean = shares @ texts / len(texts)
    bag_mean = shares @ bags / len(bags)
    parts = (examples[start : start + 1000] for start in range(0, len(examples), 1000))
    rows = [sparse.csr_array(labels.targets([example.label for example in part])) for part in parts]
    targets = sparse.vstack(rows, "csr", np.float64)
    count = min(MAX_WEIGHED, MAX_WEIGHED_SCORES // len(names))
    weighed = targets[:count].toarray()

    static = predictor.embeddings and predictor.embeddings.static
    named_bags = _contrasts(static.encode(names)) if static else np.zeros((bags.shape[1], len(names)))
    of_bag = _views(bags - bag_mean, named_bags, targets, count, shares)
    trust_in_bag, bag_bias = weigh(of_bag, weighed, labels, shares[:count])
    bag = combined(of_bag, trust_in_bag)

    of_text = _views(texts - text_mean, _name_weights(predictor, names), targets, count, shares)
    trust = np.array([0, 0, 1])
    bias = bag_bias
    if texts.shape[1]:
        trust, bias = weigh([*of_text, bag], weighed, labels, shares[:count])
    if predictor.reader.words and not labels.multi_label:
        trust = STATIC_SHARPNESS * trust
        bias = STATIC_SHARPNESS * bias
    text = combined(of_text, trust[:-1])
    bag_share = trust[-1]
    usual = bag_mean @ bag.weights
    distance = Distance.fitted(texts, fades=not labels.multi_label) if predictor.encoder else None
    head = Head(
        text=text.weights,
        text_centre=texts.mean(0),
        whitening=distance.whitening if distance else np.zeros((texts.shape[1], 0)),
        centre=centre,
        entities=bag.weights,
        bag_bias=bag_bias - usual,
        bag_share=np.array(bag_share),
        bias=bias - bag_share * usual + (texts.mean(0) - text_mean) @ text.weights,
        fading=distance.fading if distance else np.zeros(()),
        common=_common(texts) if predictor.reader.words and not labels.multi_label else np.zeros((texts.shape[1], 0)),
    )
    predictor.head = Head._make(part.astype(np.float32) for part in head)
    return examples[:count], labels.probabilities(text.scores + bag_share * bag.scores + bias)


def _validate(
    predictor: LinearPredictor, scored: Sequence[Example], probabilities: Array, task: Task
) -> dict[str, Any]:
    """Choose the threshold and return the scores, on the development data or else on the examples left out."""
    every = predictor.reader.split(task.dev)
    if dev := [every[at] for at in _sample(len(every), MAX_WEIGHED)]:
        with progress("scoring development data", len(dev), "documents") as advance:
            predictor.text_vectors(dev, advance, remember=True)
        scored = dev
        probabilities = predictor.run(dev, lambda _: None).probabilities
    gold = [example.label for example in scored]
    predictor.labels = predictor.labels.tuned(probabilities, gold)
    decided = predictor.labels.decide(probabilities)
    return {"dev_score": score(gold, decided), "dev_classes": class_scores(class_counts(gold, decided))}


def _sample(count: int, most: int, seed: int = 0) -> list[int]:
    return list(np.random.default_rng(seed).permutation(count)[:most].tolist())


def fit_linear(
    folder: DataFolder, task: Task, labels: LabelSet, settings: Settings, device: Any, checkpoint: Checkpoint | None
) -> LinearPredictor:
    recipe = recipe_named(settings.recipe)
    vectors = settings.vectors
    encoder = settings.load_encoder() if recipe.has_encoder else None
    embeddings = Embeddings.chosen(folder, vectors, settings.entity_encoder, device) if vectors else None
    predictor = LinearPredictor(
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=task.lang,
        labels=labels,
        encoder=encoder,
        reader=Reader(folder, encoder, settings, recipe, task.names, words_for(recipe, folder, embeddings, task.lang)),
        embeddings=embeddings,
        head=_without_examples(np.empty((0, 0))),
        device=device,
    )
    names = [task.descriptions.get(name) or str(name).replace("_", " ") for name in labels.names]
    every = predictor.reader.split(task.train)
    if not every:
        # The phrasings help some tasks and harm others, and with no examples there is nothing to weigh them by.
        predictor.head = _without_examples(_name_weights(predictor, names, PHRASINGS[:1]))
        predictor.record = {"documents": 0, "dev_score": None}
        return predictor
    chosen = _sample(len(every), MAX_DOCUMENTS, settings.seed)
    examples = [every[at] for at in chosen]
    merged = _merged_twins(task.train, chosen)
    part = f"a random {len(examples):,} of the " * (len(examples) < len(every))
    say(f"Fitting '{settings.recipe}' on {part}{len(every):,} documents.")
    tell_time(predictor, task, examples, sum(len(example.tokens) for example in examples))
    scores = _validate(predictor, *_fit_head(predictor, examples, merged, names), task)
    predictor.record = {"documents": len(examples), **scores}
    return predictor
