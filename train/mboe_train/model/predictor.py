"""A model with everything round it: from documents to probabilities and attention."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch

from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.parallel import answered
from mboe_core.progress import progress
from mboe_core.readers.documents import Document
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.encoders import Encoder, autocast
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.network import Batch, MBoE
from mboe_train.model.settings import Settings

EXPLANATION = {"qid": pl.String, "title": pl.String, "mention": pl.String, "attention": pl.Float64}


class Outcome(NamedTuple):
    """For each example: its probabilities, the bag that the model saw, and the attention on each entry of that."""

    probabilities: Array
    bags: list[Bag]
    attention: list[Array]


@dataclass
class Predictor:
    folder: DataFolder
    settings: Settings
    lang: str
    labels: LabelSet
    encoder: Encoder
    reader: Reader
    model: MBoE
    embeddings: Embeddings | None
    trained_items: Array  # sorted; entry i has row i + 1 of the model's offsets
    device: torch.device
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for the manifest

    def visible(self, example: Example) -> Example:
        """The example without the entities that have no vector, or that the recipe removes."""
        if self.embeddings is None:
            return example
        keep = self.embeddings.has(example.bag.items)
        if removed := self.model.recipe.removed:
            # A document loses the same entities every time, as if detection had missed them.
            content = zlib.crc32(example.tokens.tobytes() + example.bag.items.tobytes())
            random = np.random.default_rng([self.settings.seed, content])
            keep &= random.random(len(keep)) * 100 >= removed
        return example if keep.all() else replace(example, bag=example.bag.only(keep))

    def batch(self, examples: Sequence[Example]) -> Batch:
        """Only the vectors of this batch's entities leave the table."""
        items, positions = np.unique(np.concatenate([example.bag.items for example in examples]), return_inverse=True)
        sizes = np.array([len(example.bag.items) for example in examples])
        mask = np.arange(sizes.max()) < sizes[:, None]
        entities, commonness = np.zeros(mask.shape, np.int64), np.zeros(mask.shape, np.float32)
        entities[mask], commonness[mask] = positions, np.concatenate([example.bag.commonness for example in examples])
        vectors = self.embeddings.read(items) if self.embeddings else np.empty((0, 0), np.float16)
        after = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(after > np.searchsorted(self.trained_items, items), after, 0)
        arrays = (vectors, trained_rows, entities, commonness, mask)
        ids, token_mask = self.encoder.pad([example.tokens for example in examples], self.device)
        return Batch(ids, token_mask, *(torch.from_numpy(array).to(self.device) for array in arrays))

    @torch.inference_mode()
    def run(self, examples: Sequence[Example], advance: Callable[[float], None]) -> Outcome:
        if self.embeddings:
            self.embeddings.cover(np.concatenate([EMPTY.items, *(example.bag.items for example in examples)]))
        examples = [self.visible(example) for example in examples]
        self.model.eval()
        probabilities, attention = np.empty((len(examples), len(self.labels.names))), [np.empty(0)] * len(examples)
        order = sorted(range(len(examples)), key=lambda at: -len(examples[at].tokens))
        size = self.settings.batch_size // self.settings.accumulate
        for start in range(0, len(order), size):
            chosen = order[start : start + size]
            # In full precision, a document's scores do not depend on the others in its batch.
            with autocast(self.device) if self.device.type == "cuda" else nullcontext():
                logits, weights = self.model(self.batch([examples[at] for at in chosen]))
            logits = logits.cpu().double()
            probabilities[chosen] = (logits.sigmoid() if self.labels.multi_label else logits.softmax(1)).numpy()
            for at, row in zip(chosen, weights.float().cpu().numpy(), strict=True):
                attention[at] = row[: len(examples[at].bag.items)]
            advance(len(chosen))
        return Outcome(probabilities, [example.bag for example in examples], attention)

    def classify(self, documents: list[Document], keep_rows: bool = False) -> Outcome:
        self.reader.warn_of_shortfalls(documents)
        with progress("classifying", len(documents), "documents") as advance:
            return self.run(self.reader.examples(documents, keep_rows), advance)

    def predict(self, documents: list[Document], top: int = 0) -> pl.DataFrame:
        """Rows of doc, label or labels, and scores; with `top`, also that many entities by attention."""
        return self._rows(documents, self.classify(documents, keep_rows=top > 0), top)

    def stream(self, batches: Iterable[list[Document]], top: int = 0) -> Iterator[pl.DataFrame]:
        """The rows of `predict` for each batch.

        Torch shares the network's work among the cores. So that it never waits, the next batches are read, tokenised
        and detected meanwhile, by one thread, since threads cannot share a tokenizer.
        """
        prepared = answered(lambda batch: self.reader.examples(batch, keep_rows=top > 0), batches, workers=1)
        with progress("classifying", None, "documents") as advance:
            for batch, examples in prepared:
                self.reader.warn_of_shortfalls(batch)
                yield self._rows(batch, self.run(examples, advance), top)

    def _rows(self, documents: list[Document], outcome: Outcome, top: int) -> pl.DataFrame:
        probabilities, bags, attention = outcome
        kind = pl.Series(self.labels.names).dtype
        name, dtype = ("labels", pl.List(kind)) if self.labels.multi_label else ("label", kind)
        columns = [
            pl.Series("doc", [document.id for document in documents], pl.String),
            pl.Series(name, self.labels.decide(probabilities), dtype),
            pl.DataFrame(dict(zip(map(str, self.labels.names), probabilities.T, strict=True))).to_struct("scores"),
        ]
        if top:
            explained = [_most_attended(bag, row, top) for bag, row in zip(bags, attention, strict=True)]
            columns.append(pl.Series("entities", explained, pl.List(pl.Struct(EXPLANATION))))
        return pl.DataFrame(columns)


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
