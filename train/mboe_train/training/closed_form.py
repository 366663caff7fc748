"""Fit the linear model in closed form: one pass of a frozen encoder, ridge regression and stacking, with no epochs.

A document has a text vector of d dimensions, and a bag: the entities detected in it, whose mean vector has W
dimensions. An input that the recipe (the model's variant) does not use has no dimensions, and so scores of 0. There
are L labels.

Each input gives two base models: a ridge regression on the examples, and a zero-shot classifier that compares the
vector with those of the labels' names. Stacking weighs each base model by how well it predicts documents that it has
not seen, which for ridge regression are its leave-one-out scores. So the names count most with few examples, the text
with sentences, and the bag with long documents.

The result is a `Head`, with one classifier for the text and one for the bag, and the calibrator that combines them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, progress, warn
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.embeddings.static import unit_length
from mboe_train.model.bag_weighting import WEIGHTINGS, BagWeighting
from mboe_train.model.bags import Bag
from mboe_train.model.calibration import Calibrator, Scores
from mboe_train.model.examples import Example, Reader, text_side
from mboe_train.model.labels import LabelSet, class_counts, class_scores, score
from mboe_train.model.linear import Head, LinearPredictor
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import Split, Stream
from mboe_train.tasks.duplicates import MergedRows, merge_rows, near_duplicate_groups
from mboe_train.tasks.task import Task
from mboe_train.training.calibrating import HeldOut, calibrated_stacking, fit_fallback
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import print_time_estimate
from mboe_train.training.ridge import BaseModel, fit_ridge, fit_stacking, leave_one_out_errors, stacked
from mboe_train.training.weighting import class_weights, sample_weights_of

MAX_DOCUMENTS = 50_000  # a larger training set is sampled
MAX_SCORED_DOCUMENTS = 5000  # the most documents that stacking, or validation, scores
# With over 1,000 classes, stacking uses fewer documents, so that their scores fit in memory.
MAX_STACKING_SCORES = 5_000_000
TARGET_ROWS_AT_ONCE = 1000
SCRAMBLED_TEXTS = 100  # how many texts show the calibrator what the encoder makes of a language that it does not know
# The prompt templates for a label's name. Their vectors are averaged.
TEMPLATES = ("{}", "This text is about {}.", "{} news", "Topic: {}")
# The inverse temperature of a model with no examples: a cosine is multiplied by this to make a logit.
ZERO_SHOT_LOGIT_SCALE = 20


def _similarity_weights(label_vectors: Array) -> Array:
    """Return weights [width, L] that score a vector by its similarity to each label's, minus the mean over labels."""
    directions = unit_length(label_vectors)
    return np.asarray((directions - directions.mean(0)).T)


def _training_bags(predictor: LinearPredictor, examples: Sequence[Example]) -> list[Bag]:
    """Return the examples' bags, with only the entities that have a vector. Say so if that leaves none at all."""
    bags = [example.bag for example in predictor.prepared(examples)]
    if predictor.embeddings and not any(len(bag.items) for bag in bags):
        problem = "No entity with a QID was found in the training data"
        info = predictor.folder.command("info")
        if not predictor.reader.text.reads_text:
            raise MboeError(f"{problem}, and this recipe reads nothing else. Check --lang and {info}.")
        warn(f"{problem}, so only its text counts. Check {info}.")
    return bags


def _bag_vectors(embeddings: Embeddings | None, bags: Sequence[Bag], weighting: BagWeighting) -> tuple[Array, Array]:
    """Return the bags' mean entity vectors [bags, W], and the average entity's vector [W] that centres them."""
    if embeddings is None:
        return np.empty((len(bags), 0)), np.empty(0)
    weighted = weighting.of(bags)
    vectors = embeddings.read(weighted.items).astype(np.float32)
    # The average entity is the weighted mean over all the bags. The floor of 1 avoids dividing by 0 if they are empty.
    centre = weighted.weights.sum(0) @ vectors / max(weighted.weights.sum(), 1)
    vectors -= centre
    # The mean of a bag with few entities is shrunk towards 0, which is now the average entity.
    return weighted.weights @ vectors / weighted.totals, centre


def _best_weighting(embeddings: Embeddings | None, bags: Sequence[Bag], targets: Array, weights: Array) -> BagWeighting:
    """Return the weighting under which ridge regression on these bags has the least leave-one-out error."""
    if embeddings is None:
        return WEIGHTINGS[0]
    weights = weights / weights.mean()

    def error(weighting: BagWeighting) -> float:
        vectors, _centre = _bag_vectors(embeddings, bags, weighting)
        centred = vectors.astype(np.float64) - weights @ vectors / len(vectors)
        return min(leave_one_out_errors(centred, targets, weights).values())

    return min(WEIGHTINGS, key=error)


def _base_models(
    vectors: Array, label_vectors: Array, targets: Any, scored_count: int, sample_weights: Array
) -> list[BaseModel]:
    """Return the two base models for one input's `vectors`: a ridge regression, and the zero-shot classifier.

    `label_vectors` are those of the labels' names. Each model has scores for the first `scored_count` documents.
    """
    centred = vectors.astype(np.float64) - sample_weights @ vectors / len(vectors)  # the weights average 1
    regression = fit_ridge(centred, targets, sample_weights, scored_count)
    zero_shot_weights = _similarity_weights(label_vectors)
    return [regression, BaseModel(zero_shot_weights, centred[:scored_count] @ zero_shot_weights)]


def _text_only_head(text_weights: Array) -> Head:
    """Return a head that scores only the text, by the weights [d, L]."""
    entities = np.zeros((0, text_weights.shape[1]))
    return Head(text_weights, centre=np.zeros(0), entities=entities, weighting=np.array(WEIGHTINGS[0]))


def _merge_near_duplicates(train: Split, chosen: list[int]) -> list[MergedRows]:
    """Group the `chosen` documents that are near-duplicates with the same labels.

    `chosen` has indexes of `train`. Each group's `positions` are indexes of `chosen`, and its `weight` is the sample
    weight of the one example that replaces them. Without merging, a leave-one-out score would be inflated by the copy
    that stays in. A `Stream` is a split that is too large for memory, and its documents are not merged.
    """
    if isinstance(train, Stream):
        # Each document is a group of its own. `votes`, the sum of a group's original weights, is not read in this file.
        return [MergedRows(group=index, positions=[index], weight=1, votes=1) for index in range(len(chosen))]
    documents = [train[index] for index in chosen]
    return merge_rows(near_duplicate_groups(documents).tolist(), documents)


def _averaging_matrix(merged: list[MergedRows]) -> Any:
    """Return the CSR matrix [groups, examples] that averages the vectors of each group's examples."""
    sizes = np.array([len(rows.positions) for rows in merged])
    columns = np.concatenate([rows.positions for rows in merged])
    values = np.repeat(1 / sizes, sizes)
    row_starts = np.cumsum([0, *sizes])
    return sparse.csr_array((values, columns, row_starts))


def _sparse_targets(examples: Sequence[Example], labels: LabelSet) -> Any:
    """Return the one-hot or multi-hot labels as a CSR matrix [examples, L], with few rows dense at any time."""
    blocks = []
    for start in range(0, len(examples), TARGET_ROWS_AT_ONCE):
        gold = [example.label for example in examples[start : start + TARGET_ROWS_AT_ONCE]]
        blocks.append(sparse.csr_array(labels.targets(gold)))
    return sparse.vstack(blocks, format="csr", dtype=np.float64)


def _calibrate(predictor: LinearPredictor, examples: Sequence[Example], held_out: HeldOut, texts: Array) -> None:
    """Fit the predictor's calibrator to the examples' leave-one-out scores. `texts` has all the training vectors."""
    stacking = calibrated_stacking(held_out)
    vectors = predictor.reader.text.scrambled_vectors([example.tokens for example in examples[:SCRAMBLED_TEXTS]])
    if vectors is None:
        predictor.calibrator = Calibrator(stacking)
        return
    scrambled = Scores(vectors @ predictor.head.text, held_out.scores.bag[: len(vectors)], vectors)
    predictor.calibrator = Calibrator(stacking, fit_fallback(held_out, stacking, scrambled, texts))


def _fit_head(
    predictor: LinearPredictor, examples: Sequence[Example], merged: list[MergedRows], names: list[str]
) -> tuple[Sequence[Example], Array]:
    """Fit the predictor's head and calibrator in place. `names` has the text that describes each label.

    `merged` has the groups of near-duplicates among the `examples`.
    Return the examples that stacking used, and their leave-one-out probabilities [examples, L].
    """
    # Encode the documents. Each group of near-duplicates then becomes one example, with the group's mean vectors.
    with progress("reading", len(examples), "documents") as advance, predictor.reader.text.for_training():
        texts = predictor.text_vectors(examples, advance)
    all_bags = _training_bags(predictor, examples)
    averaging = _averaging_matrix(merged)
    examples = [replace(examples[rows.positions[0]], weight=rows.weight) for rows in merged]
    texts = averaging @ texts  # [examples, d]

    labels = predictor.labels
    sample_weights = sample_weights_of(examples, class_weights(examples, labels, predictor.settings))
    targets = _sparse_targets(examples, labels)
    # The examples are in random order, so the first ones are a fair sample for stacking.
    scored_count = min(MAX_SCORED_DOCUMENTS, MAX_STACKING_SCORES // len(names))
    scored_targets = targets[:scored_count].toarray()
    scored_weights = sample_weights[:scored_count]

    scored_bags = [all_bags[rows.positions[0]] for rows in merged[:scored_count]]
    weighting = _best_weighting(predictor.embeddings, scored_bags, scored_targets, scored_weights)
    bags, entity_centre = _bag_vectors(predictor.embeddings, all_bags, weighting)
    bags = averaging @ bags  # [examples, W]

    def stacking_weights(models: list[BaseModel]) -> Array:
        weights, _bias = fit_stacking([model.scores for model in models], scored_targets, labels, scored_weights)
        return weights

    # Only entity vectors that come from token embeddings can be compared with the labels' names.
    entity_encoder = predictor.embeddings.static if predictor.embeddings else None
    bag_labels = entity_encoder.encode(names) if entity_encoder else np.zeros((len(names), bags.shape[1]))
    bag_models = _base_models(bags, bag_labels, targets, scored_count, sample_weights)
    bag_model = stacked(bag_models, stacking_weights(bag_models))

    # The text's two base models are weighed beside the bag, so that they supply what it lacks.
    text_labels = predictor.reader.text.label_vectors(names, TEMPLATES)
    text_models = _base_models(texts, text_labels, targets, scored_count, sample_weights)
    text_model = stacked(text_models, stacking_weights([*text_models, bag_model])[:-1])
    head = Head(text_model.weights, entity_centre, bag_model.weights, np.array(weighting))
    predictor.head = Head._make(array.astype(np.float32) for array in head)

    # The base models scored centred vectors, and the head does not centre them. So add the mean vectors' scores.
    scores = Scores(
        text=text_model.scores + sample_weights @ texts / len(texts) @ head.text,
        bag=bag_model.scores + sample_weights @ bags / len(bags) @ head.entities,
        text_vectors=texts[:scored_count],
    )
    scored_examples = examples[:scored_count]
    _calibrate(predictor, scored_examples, HeldOut(labels, scores, scored_targets, scored_weights), texts)
    return scored_examples, labels.probabilities(predictor.calibrator.stacking.logits(scores))


def _validate(
    predictor: LinearPredictor, examples: Sequence[Example], probabilities: Array, task: Task
) -> dict[str, Any]:
    """Tune the predictor's multi-label threshold, and return the overall score and the scores of each class.

    A sample of the task's development data is used. If it has none, the training `examples` are used instead, with
    their leave-one-out `probabilities`.
    """
    all_dev = predictor.reader.split(task.dev)
    dev = [all_dev[index] for index in _random_indexes(len(all_dev), MAX_SCORED_DOCUMENTS)]
    if dev:
        # Cache the text vectors, since the development data is scored again once the model is saved.
        text = predictor.reader.text
        with progress("scoring development data", len(dev), "documents") as advance, text.remembering():
            probabilities = predictor.run(dev, advance).probabilities
        examples = dev
    gold = [example.label for example in examples]
    predictor.labels = predictor.labels.tuned(probabilities, gold)
    predicted = predictor.labels.decide(probabilities)
    return {"dev_score": score(gold, predicted), "dev_classes": class_scores(class_counts(gold, predicted))}


def _random_indexes(count: int, limit: int, seed: int = 0) -> list[int]:
    """Return at most `limit` distinct indexes below `count`, in random order."""
    return list(np.random.default_rng(seed).permutation(count)[:limit].tolist())


def fit_linear(
    folder: DataFolder, task: Task, labels: LabelSet, settings: Settings, device: Any, checkpoint: Checkpoint | None
) -> LinearPredictor:
    """Return a linear model fitted on the task, or a zero-shot one if the task has no examples.

    `checkpoint` is unused. It is there because every recipe's trainer has this signature.
    """
    recipe = recipe_named(settings.recipe)
    vectors = settings.vectors  # the name of the entity vectors, or None if the recipe uses no entities
    embeddings = Embeddings.chosen(folder, vectors, settings.entity_encoder, device) if vectors else None
    text = text_side(settings, recipe, folder, task.lang, embeddings, device)
    own_names = task.names  # the user's own names for entities, which are detected as well as the dictionary's
    predictor = LinearPredictor(
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=task.lang,
        labels=labels,
        reader=Reader(folder, text, settings, recipe, own_names),
        embeddings=embeddings,
        calibrator=Calibrator.plain_sum(len(labels.names)),
        head=_text_only_head(np.empty((0, 0))),  # a placeholder
        device=device,
    )
    # The text for each label: the user's description of it, or else its name.
    names = [task.descriptions.get(name) or str(name).replace("_", " ") for name in labels.names]
    all_examples = predictor.reader.split(task.train)  # an example for each training document
    if not all_examples:
        # Use the bare names. The templates help some tasks and harm others, and only examples could show which.
        label_vectors = text.label_vectors(names, TEMPLATES[:1])
        predictor.head = _text_only_head(ZERO_SHOT_LOGIT_SCALE * _similarity_weights(label_vectors))
        predictor.record = {"documents": 0, "dev_score": None}
        return predictor
    chosen = _random_indexes(len(all_examples), MAX_DOCUMENTS, settings.seed)
    examples = [all_examples[index] for index in chosen]
    merged = _merge_near_duplicates(task.train, chosen)
    sample_note = f"a random {len(examples):,} of the " if len(examples) < len(all_examples) else ""
    inform(f"Fitting '{settings.recipe}' on {sample_note}{len(all_examples):,} documents.")
    print_time_estimate(predictor, task, examples, training_tokens=sum(len(example.tokens) for example in examples))
    scored_examples, leave_one_out_probabilities = _fit_head(predictor, examples, merged, names)
    scores = _validate(predictor, scored_examples, leave_one_out_probabilities, task)
    predictor.record = {"documents": len(examples), **scores}
    return predictor
