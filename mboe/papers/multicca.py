"""MultiCCA, a baseline for zero-shot cross-lingual text classification, as in MLDoc (Schwenk and Li, 2018).

A convolutional network is trained over the source language's word vectors, which stay fixed. It is then tested on each
target language, whose word vectors are mapped into the source's space by canonical correlation analysis (CCA).
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mboe.papers.word_vectors import WordVectors, align
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import inform
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.splits import Split, texts_to_read
from mboe_train.tasks.task import Task
from mboe_train.training.scoring import RunScores

MAX_WORDS = 512
KERNEL_SIZES = (1, 3)
FILTERS = 128  # for each kernel size
DROPOUT = 0.5
BATCH_SIZE = 32
EPOCHS = 40
PATIENCE = 5
LEARNING_RATES = (1e-3, 3e-3)


@dataclass(frozen=True)
class EncodedSplit:
    """A split of the data, with each word given as its row in its language's word vectors."""

    vectors: Array  # [vocabulary, width]
    rows: list[Array]  # for each document, the rows of its first MAX_WORDS known words
    labels: list[Label]

    @classmethod
    def of(cls, words: WordVectors, split: Split) -> "EncodedSplit":
        """Look up the words of each document's cleaned text. Those without a vector are dropped."""
        documents = []
        labels = []
        for batch in in_batches(split):
            # All the batch's words end to end, with -1 for an unknown one, and where each document starts among them.
            rows, offsets = words.rows(texts_to_read(batch))
            for document_rows in np.split(rows, offsets[1:-1]):
                documents.append(document_rows[document_rows >= 0][:MAX_WORDS])
            labels += [document.label for document in batch]
        return cls(words.vectors, documents, labels)

    def batch(self, indices: Array) -> Tensor:
        """Return the word vectors of these documents, [documents, width, words].

        Each document is padded with at least one zero vector, so even a batch of empty documents has a length.
        """
        longest = max(len(self.rows[index]) for index in indices)
        padded = np.zeros((len(indices), longest + 1, self.vectors.shape[1]), np.float32)
        for document, index in zip(padded, indices, strict=True):
            document[: len(self.rows[index])] = self.vectors[self.rows[index]]
        return torch.from_numpy(padded).transpose(1, 2)


class TextCNN(nn.Module):
    """One convolution for each kernel size, max-pooled over the words, and then a linear classifier."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, size, padding=size - 1) for size in KERNEL_SIZES)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(FILTERS * len(KERNEL_SIZES), labels))

    def forward(self, words: Tensor) -> Tensor:
        """Return the logits [documents, labels], for word vectors [documents, width, words]."""
        pooled = [layer(words).amax(2) for layer in self.filters]
        logits: Tensor = self.classifier(torch.cat(pooled, dim=1))
        return logits


class Trained(NamedTuple):
    """A network at its best epoch."""

    dev_score: float
    network: TextCNN
    labels: LabelSet  # in a multi-label task, with the threshold that was tuned for this network


def _batches(indices: Array) -> list[Array]:
    """Split the indices into batches of nearly equal size, none larger than BATCH_SIZE."""
    return np.array_split(indices, math.ceil(len(indices) / BATCH_SIZE))


@torch.inference_mode()
def _probabilities(network: TextCNN, labels: LabelSet, split: EncodedSplit) -> Array:
    """Return the network's probabilities for a whole split, [documents, labels]."""
    network.eval()
    logits = [network(split.batch(indices)).numpy() for indices in _batches(np.arange(len(split.rows)))]
    return labels.probabilities(np.concatenate(logits))


def _train(labels: LabelSet, train: EncodedSplit, dev: EncodedSplit, seed: int, learning_rate: float) -> Trained:
    """Train a network with Adam and early stopping, and return it as it was at its best epoch on `dev`."""
    torch.manual_seed(seed)
    network = TextCNN(train.vectors.shape[1], len(labels.names))
    targets = torch.tensor(labels.targets(train.labels))
    optimiser = torch.optim.Adam(network.parameters(), learning_rate)
    random = np.random.default_rng(seed)
    loss = binary_cross_entropy_with_logits if labels.multi_label else cross_entropy
    best = Trained(dev_score=-1.0, network=network, labels=labels)  # a placeholder, which the first epoch beats
    best_epoch = 0
    for epoch in range(EPOCHS):
        network.train()
        for indices in _batches(random.permutation(len(targets))):
            optimiser.zero_grad()
            loss(network(train.batch(indices)), targets[indices]).backward()
            optimiser.step()
        probabilities = _probabilities(network, labels, dev)
        labels = labels.tuned(probabilities, dev.labels)  # in a multi-label task, with the best threshold on `dev`
        dev_score = score(dev.labels, labels.decide(probabilities))  # accuracy, or micro-F1 if multi-label
        if dev_score > best.dev_score:
            best = Trained(dev_score, deepcopy(network), labels)
            best_epoch = epoch
        elif epoch - best_epoch >= PATIENCE:
            break
    return best


def multicca_scores(folder: DataFolder, task: Task, seeds: range) -> list[RunScores]:
    """Train and score MultiCCA. Return (recipe, seed, rows) for each seed, with a row of scores for each split.

    Development data chooses the learning rate and the epoch. A language whose wiki is not built, or whose vectors
    cannot be aligned, gets a row with a note and no score.
    """
    source = WordVectors.of(folder, task.lang)  # trained on the language's Wikipedia, unless they are cached
    labels = task.label_set()
    train = EncodedSplit.of(source, task.train)
    dev = EncodedSplit.of(source, task.dev)
    models = {}
    for seed in seeds:
        inform(f"Training multicca with seed {seed}.")
        runs = [_train(labels, train, dev, seed, learning_rate) for learning_rate in LEARNING_RATES]
        models[seed] = max(runs, key=lambda run: run.dev_score)

    rows: dict[int, list[dict[str, Any]]] = {seed: [] for seed in models}
    for (split_name, lang), split in task.scored().items():  # the development data, and then each test set
        words = source if lang == task.lang else None  # this language's vectors in the source's space, if it has any
        note = None
        if lang not in folder.languages():
            note = f"multicca: no word vectors; run {folder.command(f'build {lang}')}"
        elif lang != task.lang:
            # CCA is fitted on the titles of the pages that both wikis have. With under two such pairs, `words` is None.
            words, title_count = align(folder, WordVectors.of(folder, lang), into=source)
            note = f"multicca: aligned on {title_count:,} titles"
            inform(f"{lang}, {note}.")
        encoded = EncodedSplit.of(words, split) if words else None
        for seed, model in models.items():
            row: dict[str, Any] = {"split": split_name, "lang": lang, "metric": labels.metric, "note": note}
            if encoded:
                predicted = model.labels.decide(_probabilities(model.network, model.labels, encoded))
                row |= {"documents": len(predicted), "score": 100 * score(encoded.labels, predicted)}
            rows[seed].append(row)
    return [("multicca", seed, rows[seed]) for seed in seeds]
