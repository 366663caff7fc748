"""A model with everything round it: from documents to probabilities and attention."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document, Label
from mboe_core.results.rows import kept_columns
from mboe_core.runtime.parallel import map_batches
from mboe_core.runtime.progress import progress
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.adapter import Adapter
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.recipes import Recipe
from mboe_train.model.settings import Settings
from mboe_train.model.splits import texts_to_read

if TYPE_CHECKING:
    from mboe_train.encoders import Encoder

EXPLANATION = {"qid": pl.String, "title": pl.String, "mention": pl.String, "attention": pl.Float64}
DOCUMENTS_AT_ONCE = 256
TOKENS_AT_ONCE = 1 << 15
MAX_REMEMBERED = 200_000
_LETTER = re.compile(r"[^\W_]|[\U0001F300-\U0001FAFF]")  # or a digit, or an emoji
NO_TEXT = "it has no text"
NO_ENTITY = "it has no entity, and this model reads nothing else"
UNSURE = "no label reaches the minimum confidence"


class Outcome(NamedTuple):
    """For each example: its scores, the bag that the model saw, and the attention on each entry of that."""

    logits: Array
    probabilities: Array
    bags: list[Bag]
    attention: list[Array]


@dataclass(kw_only=True)
class Predictor:
    """What the network and the linear model share. It needs no torch."""

    folder: DataFolder
    settings: Settings
    recipe: Recipe
    lang: str
    labels: LabelSet
    encoder: "Encoder | None"
    reader: Reader
    embeddings: Embeddings | None
    device: Any = None  # torch's, if there is an encoder
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for the manifest
    adapters: dict[str, Adapter] = field(default_factory=dict)  # by language
    remembered: dict[bytes, Array] = field(default_factory=dict)  # text vectors, by the digest of their tokens

    def arrays(self) -> dict[str, Array]:
        """What is saved of it, beside the encoder."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        """`parts` are the fields above, and `device`."""
        raise NotImplementedError

    def encode(self, examples: Sequence[Example]) -> Array:
        """Each example's text as a vector."""
        raise NotImplementedError

    def text_vectors(
        self, examples: Sequence[Example], advance: Callable[[float], None], remember: bool = False
    ) -> Array:
        """Training remembers the vectors that it will need again, once the encoder no longer changes."""
        assert self.encoder
        vectors = np.empty((len(examples), self.encoder.width), np.float32)
        keys = {}
        wanted = []
        for at, example in enumerate(examples):
            if remember or self.remembered:
                keys[at] = hashlib.blake2b(example.tokens.tobytes(), digest_size=16).digest()
            if keys.get(at) in self.remembered:
                vectors[at] = self.remembered[keys[at]]
            else:
                wanted.append((len(example.tokens), at))
        advance(len(examples) - len(wanted))
        for chosen in _by_length(wanted):
            vectors[chosen] = self.encode([examples[at] for at in chosen])
            advance(len(chosen))
            if remember and len(self.remembered) < MAX_REMEMBERED:
                self.remembered |= {keys[at]: vectors[at].copy() for at in chosen}
        return vectors

    def visible(self, example: Example) -> Example:
        """The example without the entities that have no vector, or that the recipe removes."""
        if self.embeddings is None:
            return example
        keep = self.embeddings.has(example.bag.items)
        if removed := self.recipe.removed:
            # A document loses the same entities every time, as if detection had missed them.
            content = zlib.crc32(example.tokens.tobytes() + example.bag.items.tobytes())
            random = np.random.default_rng([self.settings.seed, content])
            keep &= random.random(len(keep)) * 100 >= removed
        return example if keep.all() else replace(example, bag=example.bag.only(keep))

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        """Of examples that are `visible`: the logits, and the attention on each entry of each bag."""
        raise NotImplementedError

    def run(self, examples: Sequence[Example], advance: Callable[[float], None]) -> Outcome:
        if self.embeddings:
            self.embeddings.cover(np.concatenate([EMPTY.items, *(example.bag.items for example in examples)]))
        examples = [self.visible(example) for example in examples]
        logits, attention = self.logits(examples, advance)
        if np.isnan(logits).any() or np.isposinf(logits).any():
            raise MboeError(
                "The model gives scores that are not numbers. If it was saved, its files or its vectors are damaged: "
                "copy them again. If it is being trained, use a smaller --learning-rate."
            )
        return Outcome(logits, self.labels.probabilities(logits), [example.bag for example in examples], attention)

    def _adapted(self, documents: list[Document], outcome: Outcome) -> Outcome:
        for lang, adapter in self.adapters.items():
            if positions := [at for at, document in enumerate(documents) if document.lang == lang]:
                outcome.logits[positions] += adapter.logits(texts_to_read([documents[at] for at in positions]))
        return outcome._replace(probabilities=self.labels.probabilities(outcome.logits))

    def classify(self, documents: list[Document], keep_rows: bool = False) -> Outcome:
        self.reader.warn_of_shortfalls(documents)
        with progress("classifying", len(documents), "documents") as advance:
            return self._adapted(documents, self.run(self.reader.examples(documents, keep_rows), advance))

    def predict(self, documents: list[Document], top: int = 0) -> pl.DataFrame:
        """Rows of doc, label or labels, scores, lang and reason; with `top`, also that many entities by attention."""
        return self.rows(documents, self.classify(documents, keep_rows=top > 0), top)

    def stream(
        self, batches: Iterable[list[Document]], top: int = 0, min_confidence: float | None = 0
    ) -> Iterator[pl.DataFrame]:
        """The rows of `predict` for each batch.

        Torch shares the network's work among the cores. So that it never waits, the next batches are read, tokenised
        and detected meanwhile, by one thread, since threads cannot share a tokenizer.
        """
        prepared = map_batches(lambda batch: self.reader.examples(batch, keep_rows=top > 0), batches, workers=1)
        with progress("classifying", None, "documents") as advance:
            for batch, examples in prepared:
                self.reader.warn_of_shortfalls(batch)
                yield self.rows(batch, self._adapted(batch, self.run(examples, advance)), top, min_confidence)

    def _unread(self, documents: list[Document], bags: list[Bag]) -> list[str | None]:
        """Return, for each document, why there was nothing to read in it, or None."""
        reasons: list[str | None] = [None] * len(documents)
        reads_only_entities = self.recipe.entities and self.recipe.text == "none"
        without_entities = [at for at, bag in enumerate(bags) if not len(bag.items)]
        texts = texts_to_read([documents[at] for at in without_entities])
        for at, text in zip(without_entities, texts, strict=True):
            if not _LETTER.search(text):
                reasons[at] = NO_TEXT
            elif reads_only_entities and documents[at].lang not in self.adapters:
                reasons[at] = NO_ENTITY
        return reasons

    def answers(
        self, documents: list[Document], outcome: Outcome, min_confidence: float | None
    ) -> tuple[list[Label], list[str | None]]:
        """Each document's label, or else None and the reason. With no `min_confidence`, all have a label."""
        if min_confidence is None:
            return self.labels.decide(outcome.probabilities), [None] * len(documents)
        is_sure = outcome.probabilities >= min_confidence
        decided = self.labels.decide(outcome.probabilities * is_sure)
        # In a multi-label task, no label at all may be the sure answer.
        is_unsure = ~is_sure.any(1) & (outcome.probabilities.max(1, initial=0) > self.labels.least)
        reasons = [
            unread or (UNSURE if unsure else None)
            for unread, unsure in zip(self._unread(documents, outcome.bags), is_unsure, strict=True)
        ]
        return [None if reason else label for label, reason in zip(decided, reasons, strict=True)], reasons

    def explanations(self, documents: list[Document], outcome: Outcome, top: int) -> list[pl.Series]:
        explained = [_most_attended(bag, row, top) for bag, row in zip(outcome.bags, outcome.attention, strict=True)]
        return [pl.Series("entities", explained, pl.List(pl.Struct(EXPLANATION)))]

    def rows(
        self, documents: list[Document], outcome: Outcome, top: int, min_confidence: float | None = 0
    ) -> pl.DataFrame:
        probabilities = outcome.probabilities
        (decided, reasons) = self.answers(documents, outcome, min_confidence)
        kind = pl.Series(self.labels.names).dtype
        name, dtype = ("labels", pl.List(kind)) if self.labels.multi_label else ("label", kind)
        columns = [
            pl.Series("doc", [document.id for document in documents], pl.String),
            pl.Series(name, decided, dtype),
            pl.DataFrame(dict(zip(map(str, self.labels.names), probabilities.T, strict=True))).to_struct("scores"),
        ]
        columns += self.explanations(documents, outcome, top) if top else []
        langs = pl.Series("lang", [document.lang for document in documents], pl.String)
        return pl.DataFrame([*columns, langs, pl.Series("reason", reasons, pl.String), *kept_columns(documents)])


def _by_length(wanted: list[tuple[int, int]]) -> Iterator[list[int]]:
    """From pairs of a length and a position, batches of positions whose lengths are alike."""
    batch = list[int]()
    tokens = 0
    for length, at in sorted(wanted):
        batch.append(at)
        tokens += length
        if len(batch) == DOCUMENTS_AT_ONCE or tokens >= TOKENS_AT_ONCE:
            yield batch
            batch = []
            tokens = 0
    if batch:
        yield batch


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
