"""MultiCCA, a baseline: aligned word vectors, which stay fixed, under a convolutional classifier."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mboe.papers.word_vectors import WordVectors, aligned
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import say
from mboe_train.model.labels import LabelSet, score
from mboe_train.model.splits import Split, texts_to_read
from mboe_train.tasks.task import Task
from mboe_train.training.scoring import Scored

MAX_WORDS = 512
WIDTHS = (1, 3)
FILTERS = 128
DROPOUT = 0.5
BATCH = 32
EPOCHS = 40
PATIENCE = 5
LEARNING_RATES = (1e-3, 3e-3)


@dataclass(frozen=True)
class Read:
    """A split as rows of its language's vectors."""

    vectors: Array
    rows: list[Array]
    labels: list[Label]

    @classmethod
    def of(cls, words: WordVectors, split: Split) -> "Read":
        texts = []
        labels = []
        for batch in in_batches(split):
            rows, offsets = words.rows(texts_to_read(batch))
            texts += [text[text >= 0][:MAX_WORDS] for text in np.split(rows, offsets[1:-1])]
            labels += [document.label for document in batch]
        return cls(words.vectors, texts, labels)

    def batch(self, chosen: Array) -> Tensor:
        """[documents, width, words], padded with zeros."""
        longest = max(len(self.rows[at]) for at in chosen)
        padded = np.zeros((len(chosen), longest + 1, self.vectors.shape[1]), np.float32)
        for row, at in zip(padded, chosen, strict=True):
            row[: len(self.rows[at])] = self.vectors[self.rows[at]]
        return torch.from_numpy(padded).transpose(1, 2)


class Convolutions(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, size, padding=size - 1) for size in WIDTHS)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(FILTERS * len(WIDTHS), labels))

    def forward(self, words: Tensor) -> Tensor:
        logits: Tensor = self.classifier(torch.cat([layer(words).amax(2) for layer in self.filters], dim=1))
        return logits


@torch.inference_mode()
def _probabilities(network: Convolutions, labels: LabelSet, read: Read) -> Array:
    network.eval()
    parts = np.array_split(np.arange(len(read.rows)), -(-len(read.rows) // BATCH))
    return labels.probabilities(np.concatenate([network(read.batch(part)).numpy() for part in parts]))


def _train(labels: LabelSet, train: Read, dev: Read, seed: int, rate: float) -> tuple[float, Convolutions, LabelSet]:
    """The best epoch's development score, its network, and the labels with its threshold."""
    torch.manual_seed(seed)
    network = Convolutions(train.vectors.shape[1], len(labels.names))
    targets = torch.tensor(labels.targets(train.labels))
    optimiser = torch.optim.Adam(network.parameters(), rate)
    random = np.random.default_rng(seed)
    loss = binary_cross_entropy_with_logits if labels.multi_label else cross_entropy
    best = (-1.0, network, labels)
    best_epoch = 0
    for epoch in range(EPOCHS):
        network.train()
        for chosen in np.array_split(random.permutation(len(targets)), -(-len(targets) // BATCH)):
            optimiser.zero_grad()
            loss(network(train.batch(chosen)), targets[chosen]).backward()
            optimiser.step()
        probabilities = _probabilities(network, labels, dev)
        labels = labels.tuned(probabilities, dev.labels)
        if (dev_score := score(dev.labels, labels.decide(probabilities))) > best[0]:
            best = (dev_score, deepcopy(network), labels)
            best_epoch = epoch
        elif epoch - best_epoch >= PATIENCE:
            break
    return best


def multicca_scores(folder: DataFolder, task: Task, seeds: range) -> list[Scored]:
    """The rows of each seed. Development data chooses the learning rate and the epoch."""
    source = WordVectors.of(folder, task.lang)
    labels = task.label_set()
    train = Read.of(source, task.train)
    dev = Read.of(source, task.dev)
    models = {}
    for seed in seeds:
        say(f"Training multicca with seed {seed}.")
        runs = [_train(labels, train, dev, seed, rate) for rate in LEARNING_RATES]
        models[seed] = max(runs, key=lambda run: run[0])
    rows: dict[int, list[dict[str, Any]]] = {seed: [] for seed in models}
    for (name, lang), split in task.scored().items():
        words = source if lang == task.lang else None
        note = None
        if lang not in folder.languages():
            note = f"multicca: no word vectors; run {folder.command(f'build {lang}')}"
        elif lang != task.lang:
            words, titles = aligned(folder, WordVectors.of(folder, lang), source)
            note = f"multicca: aligned on {titles:,} titles"
            say(f"{lang}, {note}.")
        read = words and Read.of(words, split)
        for seed, (_, network, tuned) in models.items():
            row: dict[str, Any] = {"split": name, "lang": lang, "metric": labels.metric, "note": note}
            if read:
                predicted = tuned.decide(_probabilities(network, tuned, read))
                row |= {"documents": len(predicted), "score": 100 * score(read.labels, predicted)}
            rows[seed].append(row)
    return [("multicca", seed, rows[seed]) for seed in seeds]
