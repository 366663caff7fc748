"""A model with everything round it: from documents to probabilities and attention."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import torch

from mboe_core.documents import Document
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array
from mboe_core.progress import progress, warn
from mboe_train.bags import EMPTY, Bag, Detector
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.encoders import Encoder, autocast
from mboe_train.labels import LabelSet
from mboe_train.model import Batch, MBoE
from mboe_train.settings import Settings

EXPLANATION = {"qid": pl.String, "title": pl.String, "mention": pl.String, "attention": pl.Float64}


@dataclass(frozen=True)
class Example:
    tokens: list[int]
    bag: Bag


@dataclass
class Predictor:
    folder: DataFolder
    settings: Settings
    lang: str
    labels: LabelSet
    encoder: Encoder
    model: MBoE
    embeddings: Embeddings | None
    trained_items: Array  # sorted; entry i has row i + 1 of the model's offsets
    device: torch.device
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for the manifest
    warned: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.detector = Detector(self.folder)

    def examples(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Example]:
        tokens = self.encoder.tokenise([document.text for document in documents], self.settings.max_length)
        if self.embeddings is None:
            return [Example(row, EMPTY) for row in tokens]
        for lang, cause in self.detector.shortfalls(documents).items():
            if lang not in self.warned:
                self.warned.add(lang)
                warn(f"'{lang}' is read as text alone: {cause}.")
        bags = with_vectors(self.detector.bags(documents, keep_rows), self.embeddings)
        return [Example(row, bag) for row, bag in zip(tokens, bags, strict=True)]

    def batch(self, examples: Sequence[Example]) -> Batch:
        """Only the vectors of this batch's entities leave the table."""
        items, positions = np.unique(np.concatenate([example.bag.items for example in examples]), return_inverse=True)
        sizes = np.array([len(example.bag.items) for example in examples])
        mask = np.arange(sizes.max()) < sizes[:, None]
        entities, commonness = np.zeros(mask.shape, np.int64), np.zeros(mask.shape, np.float32)
        entities[mask], commonness[mask] = positions, np.concatenate([example.bag.commonness for example in examples])
        vectors = self.embeddings.table.read(items) if self.embeddings else np.empty((0, 0), np.float32)
        after = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(after > np.searchsorted(self.trained_items, items), after, 0)
        arrays = (vectors, trained_rows, entities, commonness, mask)
        ids, token_mask = self.encoder.pad([example.tokens for example in examples], self.device)
        return Batch(ids, token_mask, *(torch.from_numpy(array).to(self.device) for array in arrays))

    @torch.inference_mode()
    def run(self, examples: Sequence[Example]) -> tuple[Array, list[Array]]:
        """Each example's probabilities, and the attention on each entry of its bag."""
        self.model.eval()
        probabilities, attention = np.empty((len(examples), len(self.labels.names))), [np.empty(0)] * len(examples)
        order = sorted(range(len(examples)), key=lambda at: -len(examples[at].tokens))
        with progress("classifying", len(examples), "documents") as advance:
            for start in range(0, len(order), self.settings.batch_size):
                chosen = order[start : start + self.settings.batch_size]
                # In full precision, a document's scores do not depend on the others in its batch.
                with autocast(self.device) if self.device.type == "cuda" else nullcontext():
                    logits, weights = self.model(self.batch([examples[at] for at in chosen]))
                logits = logits.cpu().double()
                probabilities[chosen] = (logits.sigmoid() if self.labels.multi_label else logits.softmax(1)).numpy()
                for at, row in zip(chosen, weights.float().cpu().numpy(), strict=True):
                    attention[at] = row[: len(examples[at].bag.items)]
                advance(len(chosen))
        return probabilities, attention

    def predict(self, documents: Sequence[Document], top: int = 0) -> pl.DataFrame:
        """Rows of doc, label or labels, and scores; with `top`, also that many entities by attention."""
        examples = self.examples(documents, keep_rows=top > 0)
        probabilities, attention = self.run(examples)
        kind = pl.Series(self.labels.names).dtype
        name, dtype = ("labels", pl.List(kind)) if self.labels.multi_label else ("label", kind)
        columns = [
            pl.Series("doc", [document.id for document in documents], pl.String),
            pl.Series(name, self.labels.decide(probabilities), dtype),
            pl.DataFrame(dict(zip(map(str, self.labels.names), probabilities.T, strict=True))).to_struct("scores"),
        ]
        if top:
            explained = [
                _most_attended(example.bag, row, top) for example, row in zip(examples, attention, strict=True)
            ]
            columns.append(pl.Series("entities", explained, pl.List(pl.Struct(EXPLANATION))))
        return pl.DataFrame(columns)


def with_vectors(bags: list[Bag], embeddings: Embeddings) -> list[Bag]:
    """Make the missing vectors, and take out of the bags the entities that cannot have one."""
    items = np.unique(np.concatenate([EMPTY.items, *(bag.items for bag in bags)]))
    embeddings.cover(items)
    lost = items[embeddings.table.rows(items) < 0]
    if not len(lost):
        return bags
    warn(f"{len(lost):,} entities, such as Q{lost[0]}, have no vector and no page to make one from. They are left out.")
    kept = [~np.isin(bag.items, lost) for bag in bags]
    return [
        Bag(bag.items[keep], bag.commonness[keep], None if bag.found is None else bag.found.filter(keep))
        for bag, keep in zip(bags, kept, strict=True)
    ]


def _most_attended(bag: Bag, attention: Array, top: int) -> list[dict[str, Any]]:
    """An entity that is mentioned several times has the sum of their weights, and the first of their words."""
    items, first, positions = np.unique(bag.items, return_index=True, return_inverse=True)
    totals = np.bincount(positions, attention, len(items))
    return [
        {
            "qid": f"Q{items[at]}",
            "title": None if bag.found is None else bag.found["title"][int(first[at])],
            "mention": None if bag.found is None else bag.found["text"][int(first[at])],
            "attention": float(totals[at]),
        }
        for at in np.lexsort((first, -totals))[:top]
    ]
