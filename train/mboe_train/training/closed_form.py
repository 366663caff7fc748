"""Fit the linear model in closed form: one pass of a frozen encoder, ridge regression and stacking, with no epochs.

A document has a text vector of d dimensions, and a bag: the entities detected in it, whose mean vector has W
dimensions. Either width is 0 if the recipe (the model's variant) does not use that input. There are L labels.

Each input gives two base models: a ridge regression on the examples, and a zero-shot classifier that compares the
vector with those of the labels' names. Stacking weighs each base model by how well it predicts documents that it has
not seen, which for ridge regression are its leave-one-out scores. So the names count most with few examples, the text
with sentences, and the bag with long documents.

The result is a `Head`, which holds the weights. It mixes the stacked model with the bag's classifier alone, and leans
on the latter for a text that lies far from the training texts. A static model is one whose text vector is a mean of
token embeddings. It has a `reader.words`, and no `encoder`. A `reader` gives each document its tokens and its bag.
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
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet, class_counts, class_scores, score
from mboe_train.model.linear import Head, LinearPredictor, bag_weights, shrunk_mean, unit_length
from mboe_train.model.recipes import recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.splits import Split, Stream
from mboe_train.model.static_text import static_encoder_for
from mboe_train.tasks.duplicates import MergedRows, merge_rows, near_duplicate_groups
from mboe_train.tasks.task import Task
from mboe_train.training.checkpoints import Checkpoint
from mboe_train.training.forecast import print_time_estimate
from mboe_train.training.ridge import BaseModel, fit_ridge, fit_stacking, stacked
from mboe_train.training.weighting import class_weights, sample_weights_of

MAX_DOCUMENTS = 50_000  # a larger training set is sampled
MAX_SCORED_DOCUMENTS = 5000  # the most documents that stacking, or validation, scores
# With over 1,000 classes, stacking uses fewer documents, so that their scores fit in memory.
MAX_STACKING_SCORES = 5_000_000
TARGET_ROWS_AT_ONCE = 1000
# The prompt templates for a label's name. Their vectors are averaged.
TEMPLATES = ("{}", "This text is about {}.", "{} news", "Topic: {}")
# The inverse temperature of a model with no examples: a cosine is multiplied by this to make a logit.
ZERO_SHOT_LOGIT_SCALE = 20
# Temperature scaling for a static model, which is otherwise underconfident on the development sets of the news and of
# SIB-200.
STATIC_LOGIT_SCALE = 1.15
# The texts' centroid is used only if their median dot product with it is over this many standard deviations.
MIN_CENTROID_DEVIATIONS = 1.5


def _similarity_weights(label_vectors: Array) -> Array:
    """Return weights [width, L] that score a vector by its similarity to each label's, minus the mean over labels."""
    directions = unit_length(label_vectors)
    return np.asarray((directions - directions.mean(0)).T)


def _zero_shot_text_weights(
    predictor: LinearPredictor, names: list[str], templates: Sequence[str] = TEMPLATES
) -> Array:
    """Return weights [d, L] that score a text vector by its similarity to each label's name.

    A sentence encoder reads each name in each of the `templates`. A static model reads the bare names.
    """
    if words := predictor.reader.words:
        return _similarity_weights(words.encoder.encode(names))
    if predictor.encoder is None:  # the model reads no text, so d is 0
        return np.empty((0, len(names)))
    prompts = [template.format(name) for template in templates for name in names]
    # Tokenise each prompt into one input of the encoder. The other result counts the prompts that were truncated.
    tokens, _ = predictor.encoder.in_windows(prompts, max_windows=1)
    vectors = unit_length(predictor.encoder.vectors(tokens, predictor.device))
    return _similarity_weights(vectors.reshape(len(templates), len(names), -1).sum(0))


def _bag_vectors(predictor: LinearPredictor, examples: Sequence[Example]) -> tuple[Array, Array]:
    """Return the bags' mean entity vectors [examples, W], and the average entity's vector [W] that centres them."""
    if predictor.embeddings is None:
        return np.empty((len(examples), 0)), np.empty(0)
    # Make the entity vectors that are missing. Then `visible` drops the entities that still have none.
    _, all_items = bag_weights([example.bag for example in examples])
    predictor.embeddings.cover(all_items)
    # `items` are the distinct entities, and `weights` is a sparse matrix [examples, items]. An entity's weight in a bag
    # is the square root of the summed commonness of its mentions.
    weights, items = bag_weights([predictor.visible(example).bag for example in examples])
    if not len(items):
        problem = "No entity with a QID was found in the training data"
        info = predictor.folder.command("info")
        if predictor.recipe.text == "none":
            raise MboeError(f"{problem}, and this recipe reads nothing else. Check --lang and {info}.")
        warn(f"{problem}, so only its text counts. Check {info}.")
    vectors = predictor.embeddings.read(items).astype(np.float32)
    # The average entity is the weighted mean over all the bags. The floor of 1 avoids dividing by 0 if they are empty.
    centre = weights.sum(0) @ vectors / max(weights.sum(), 1)
    vectors -= centre
    # The mean of a bag with few entities is shrunk towards 0, which is now the average entity.
    return shrunk_mean(weights, vectors), centre


def _base_models(
    centred: Array, zero_shot_weights: Array, targets: Any, scored_count: int, sample_weights: Array
) -> list[BaseModel]:
    """Return the two base models for the vectors `centred`: a ridge regression, and the zero-shot classifier.

    Each has scores for the first `scored_count` documents.
    """
    regression = fit_ridge(centred.astype(np.float64), targets, scored_count, sample_weights)
    zero_shot = BaseModel(zero_shot_weights, centred[:scored_count] @ zero_shot_weights)
    return [regression, zero_shot]


def _zero_shot_head(text_weights: Array) -> Head:
    """Return a head that scores only the text, by the zero-shot weights [d, L]. Every other part is turned off."""
    width, label_count = text_weights.shape
    return Head(
        text=ZERO_SHOT_LOGIT_SCALE * text_weights,
        text_centre=np.zeros(width),
        whitening=np.zeros((width, 0)),  # with no columns, every Mahalanobis distance is 0
        centre=np.zeros(0),
        entities=np.zeros((0, label_count)),
        bag_bias=np.zeros(label_count),
        bag_share=np.zeros(()),
        bias=np.zeros(label_count),
        fading=np.zeros(()),  # the stored name for the steepness of temperature scaling
        common=np.zeros((width, 0)),  # the stored name for the scaled centroid
    )


def _scaled_centroid(texts: Array) -> Array:
    """Return the centroid of the training vectors `texts` as [d, 1], scaled so that the median text scores 1 on it.

    A static model measures how like the training data a text is by its dot product with the centroid. That is linear,
    so it can be precomputed for each token, as the labels' scores are. The vectors are centred on the wiki, so texts as
    varied as the wiki's own have no common direction. For those, the result is empty: [d, 0].
    """
    centroid = texts.mean(0)
    # Each text's dot product with the mean of all the others.
    leave_one_out = (len(texts) * texts @ centroid - (texts**2).sum(1)) / (len(texts) - 1)
    median = np.median(leave_one_out)
    if median > MIN_CENTROID_DEVIATIONS * leave_one_out.std():
        return np.asarray(centroid[:, None] / median)
    return np.zeros((len(centroid), 0))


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


def _fit_head(
    predictor: LinearPredictor, examples: Sequence[Example], merged: list[MergedRows], names: list[str]
) -> tuple[Sequence[Example], Array]:
    """Fit the weights and store them in `predictor.head`. `names` has the text that describes each label.

    `merged` has the groups of near-duplicates among the `examples`.
    Return the examples that stacking used, and their leave-one-out probabilities [examples, L].
    """
    # Encode the documents. Each group of near-duplicates then becomes one example, with the group's mean vectors.
    with progress("reading", len(examples), "documents") as advance:
        texts = predictor.text_vectors(examples, advance)
    bags, entity_centre = _bag_vectors(predictor, examples)
    averaging = _averaging_matrix(merged)
    examples = [replace(examples[rows.positions[0]], weight=rows.weight) for rows in merged]
    texts = averaging @ texts  # [examples, d]
    bags = averaging @ bags  # [examples, W]

    labels = predictor.labels
    sample_weights = sample_weights_of(examples, class_weights(examples, labels, predictor.settings))
    text_mean = sample_weights @ texts / len(texts)  # a weighted mean, since the weights average 1
    bag_mean = sample_weights @ bags / len(bags)
    targets = _sparse_targets(examples, labels)
    # The examples are in random order, so the first ones are a fair sample for stacking.
    scored_count = min(MAX_SCORED_DOCUMENTS, MAX_STACKING_SCORES // len(names))
    scored_targets = targets[:scored_count].toarray()
    scored_weights = sample_weights[:scored_count]

    # Stack the bag's two base models into one classifier. Only entity vectors that come from a static text encoder can
    # be compared with the labels' names.
    entity_encoder = predictor.embeddings.static if predictor.embeddings else None
    if entity_encoder:
        zero_shot_bag_weights = _similarity_weights(entity_encoder.encode(names))
    else:
        zero_shot_bag_weights = np.zeros((bags.shape[1], len(names)))
    bag_models = _base_models(bags - bag_mean, zero_shot_bag_weights, targets, scored_count, sample_weights)
    bag_stacking_weights, bag_bias = fit_stacking(bag_models, scored_targets, labels, scored_weights)
    bag_model = stacked(bag_models, bag_stacking_weights)  # their weighted sum

    # Stack the text's two base models and the bag's classifier, in that order.
    zero_shot_text_weights = _zero_shot_text_weights(predictor, names)
    text_models = _base_models(texts - text_mean, zero_shot_text_weights, targets, scored_count, sample_weights)
    if texts.shape[1]:
        stacking_weights, bias = fit_stacking([*text_models, bag_model], scored_targets, labels, scored_weights)
    else:
        # The model reads no text, so the bag's classifier has all the weight.
        stacking_weights = np.array([0, 0, 1])
        bias = bag_bias
    is_static_single_label = bool(predictor.reader.words) and not labels.multi_label
    if is_static_single_label:
        stacking_weights = STATIC_LOGIT_SCALE * stacking_weights
        bias = STATIC_LOGIT_SCALE * bias
    text_model = stacked(text_models, stacking_weights[:-1])
    bag_share = stacking_weights[-1]  # the weight of the bag's scores when they are added to the text's

    # The base models were fitted on vectors centred by their weighted means. The head centres texts by their plain
    # mean and does not centre bags, so the biases make up the difference.
    mean_bag_scores = bag_mean @ bag_model.weights
    # The Mahalanobis distance from the training texts. `fades` turns on temperature scaling by that distance.
    distance = Distance.fitted(texts, fades=not labels.multi_label) if predictor.encoder else None
    head = Head(
        text=text_model.weights,
        text_centre=texts.mean(0),
        whitening=distance.whitening if distance else np.zeros((texts.shape[1], 0)),
        centre=entity_centre,
        entities=bag_model.weights,
        bag_bias=bag_bias - mean_bag_scores,  # for the bag's classifier when it is used alone
        bag_share=np.array(bag_share),
        bias=bias - bag_share * mean_bag_scores + (texts.mean(0) - text_mean) @ text_model.weights,
        # `fading` is the stored name for the steepness of temperature scaling, and `common` for the scaled centroid.
        fading=distance.fading if distance else np.zeros(()),
        common=_scaled_centroid(texts) if is_static_single_label else np.zeros((texts.shape[1], 0)),
    )
    predictor.head = Head._make(array.astype(np.float32) for array in head)
    leave_one_out_logits = text_model.scores + bag_share * bag_model.scores + bias
    return examples[:scored_count], labels.probabilities(leave_one_out_logits)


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
        with progress("scoring development data", len(dev), "documents") as advance:
            predictor.text_vectors(dev, advance, remember=True)
        examples = dev
        probabilities = predictor.run(dev, advance=lambda _: None).probabilities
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
    encoder = settings.load_encoder() if recipe.has_encoder else None
    embeddings = Embeddings.chosen(folder, vectors, settings.entity_encoder, device) if vectors else None
    # This is None unless the model is static. It encodes texts with the token embeddings behind the entity vectors.
    static_encoder = static_encoder_for(recipe, folder, embeddings, task.lang)
    own_names = task.names  # the user's own names for entities, which are detected as well as the dictionary's
    predictor = LinearPredictor(
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=task.lang,
        labels=labels,
        encoder=encoder,
        reader=Reader(folder, encoder, settings, recipe, names=own_names, words=static_encoder),
        embeddings=embeddings,
        head=_zero_shot_head(np.empty((0, 0))),  # a placeholder
        device=device,
    )
    # The text for each label: the user's description of it, or else its name.
    names = [task.descriptions.get(name) or str(name).replace("_", " ") for name in labels.names]
    all_examples = predictor.reader.split(task.train)  # an example for each training document
    if not all_examples:
        # Use the bare names. The templates help some tasks and harm others, and only examples could show which.
        predictor.head = _zero_shot_head(_zero_shot_text_weights(predictor, names, templates=TEMPLATES[:1]))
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
