"""The prediction pipeline that every kind of classifier shares: from documents to labels, scores and explanations.

The steps are `Reader.examples` (tokenise, and detect each document's bag of candidate entities), `Predictor.run`
(scores, calibrated logits and probabilities), any language's adapter, and `Predictor.rows` (the output frame). An
entity is identified by its item, the number of its Wikidata QID. A parameter `advance` is a progress callback, which
takes a number of documents. `texts_to_read` gives documents' texts without their markup, addresses and layout.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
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
from mboe_core.runtime.progress import progress, unreported
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.adapter import Adapter
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.calibration import Calibrator, Scores
from mboe_train.model.examples import Example, Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.recipes import Recipe
from mboe_train.model.settings import Settings
from mboe_train.model.splits import texts_to_read
from mboe_train.model.text_encoders import Advance, TransformerText

if TYPE_CHECKING:
    from mboe_train.encoders import Encoder

# The fields of each entity in the output's column `entities`.
EXPLANATION = {"qid": pl.String, "title": pl.String, "mention": pl.String, "attention": pl.Float64}
_CONTENT_CHARACTER = re.compile(r"[^\W_]|[\U0001F300-\U0001FAFF]")  # a letter, a digit or an emoji
# The reasons for giving a document no label.
NO_TEXT = "it has no text"
NO_ENTITY = "it has no entity, and this model reads nothing else"
UNSURE = "no label reaches the minimum confidence"


class Outcome(NamedTuple):
    """The model's output for a batch of examples."""

    logits: Array  # [examples, labels]
    probabilities: Array  # [examples, labels]
    bags: list[Bag]  # as the model saw them, after `Predictor.visible`
    attention: list[Array]  # for each bag, a weight for each of its entries


@dataclass(kw_only=True)
class Predictor:
    """A trained classifier, with all that it needs to read documents. This base class needs no torch.

    The network and the linear model each implement `arrays`, `from_arrays` and `scores`.
    """

    folder: DataFolder
    settings: Settings
    recipe: Recipe
    lang: str  # the language of training
    labels: LabelSet
    reader: Reader
    embeddings: Embeddings | None  # the entity vectors, or None if the recipe uses no entities
    calibrator: Calibrator
    device: Any = None  # torch's, if there is an encoder
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained, for the manifest
    adapters: dict[str, Adapter] = field(default_factory=dict)  # by language

    @property
    def encoder(self) -> "Encoder | None":
        """The transformer that reads the text, if there is one."""
        text = self.reader.text
        return text.encoder if isinstance(text, TransformerText) else None

    def arrays(self) -> dict[str, Array]:
        """Return the weights to save, by name. The encoder and the calibrator are saved separately."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        """Rebuild a predictor from the result of `arrays`. `parts` are the values of this base class's fields."""
        raise NotImplementedError

    def text_vectors(self, examples: Sequence[Example], advance: Advance = unreported) -> Array:
        """Return each example's text vector, [examples, width]."""
        tokens = [example.tokens for example in examples]
        return self.reader.text.vectors(tokens, [example.lang for example in examples], advance)

    def visible(self, example: Example) -> Example:
        """Return the example as the model sees it: without entities that lack a vector or that an ablation removes.

        The entities must have been through `Embeddings.cover`, which finds out those that can have no vector.
        """
        if self.embeddings is None:
            return example
        keep = self.embeddings.has(example.bag.items)
        if percent_removed := self.recipe.removed:
            # Seeding by content makes a document lose the same entities every time, as if detection had missed them.
            content_hash = zlib.crc32(example.tokens.tobytes() + example.bag.items.tobytes())
            random = np.random.default_rng([self.settings.seed, content_hash])
            keep &= random.random(len(keep)) * 100 >= percent_removed
        return example if keep.all() else replace(example, bag=example.bag.only(keep))

    def prepared(self, examples: Sequence[Example]) -> list[Example]:
        """Make any entity vectors that are missing, and return the examples as `visible` gives them."""
        if self.embeddings:
            # The empty bag gives `np.concatenate` an array even if there are no examples.
            self.embeddings.cover(np.concatenate([EMPTY.items, *(example.bag.items for example in examples)]))
        return [self.visible(example) for example in examples]

    def scores(self, examples: Sequence[Example], text_vectors: Array) -> tuple[Scores, list[Array]]:
        """Return the scores of `prepared` examples, and for each bag the attention on its entries."""
        raise NotImplementedError

    def run(self, examples: Sequence[Example], advance: Advance = unreported) -> Outcome:
        """Run the model on examples. No adapter is applied."""
        examples = self.prepared(examples)
        scores, attention = self.scores(examples, self.text_vectors(examples, advance))
        logits = self.calibrator.logits(scores)
        if np.isnan(logits).any() or np.isposinf(logits).any():
            raise MboeError(
                "The model gives scores that are not numbers. If it was saved, its files or its vectors are damaged: "
                "copy them again. If it is being trained, use a smaller --learning-rate."
            )
        return Outcome(logits, self.labels.probabilities(logits), [example.bag for example in examples], attention)

    def _adapted(self, documents: list[Document], outcome: Outcome) -> Outcome:
        """Add each language's adapter's logits to those of its documents, in place, and recompute the probabilities.

        An adapter is a model of character n-grams that `mboe adapt` has fitted for one language.
        """
        for lang, adapter in self.adapters.items():
            indexes = [index for index, document in enumerate(documents) if document.lang == lang]
            if indexes:
                outcome.logits[indexes] += adapter.logits(texts_to_read([documents[index] for index in indexes]))
        return outcome._replace(probabilities=self.labels.probabilities(outcome.logits))

    def classify(self, documents: list[Document], keep_rows: bool = False) -> Outcome:
        """Read the documents, and run the model and its adapters. `keep_rows` keeps the mentions, for explanations."""
        # Warn once of each way in which they will be read less well than intended, as for want of a dictionary.
        self.reader.warn_of_shortfalls(documents)
        with progress("classifying", len(documents), "documents") as advance:
            return self._adapted(documents, self.run(self.reader.examples(documents, keep_rows), advance))

    def predict(self, documents: list[Document], top: int = 0) -> pl.DataFrame:
        """Classify the documents, and return the frame that `rows` describes, with `top` entities to explain each."""
        return self.rows(documents, self.classify(documents, keep_rows=top > 0), top)

    def stream(
        self, batches: Iterable[list[Document]], top: int = 0, min_confidence: float | None = 0
    ) -> Iterator[pl.DataFrame]:
        """Yield the frame that `rows` describes for each batch of documents. `min_confidence` is as in `answers`.

        While torch classifies one batch, a background thread reads, tokenises and detects the next ones. There is only
        one such thread, since threads cannot share a tokenizer.
        """
        prepared = map_batches(lambda batch: self.reader.examples(batch, keep_rows=top > 0), batches, workers=1)
        with progress("classifying", None, "documents") as advance:
            for batch, examples in prepared:
                self.reader.warn_of_shortfalls(batch)  # such as a language with no dictionary
                outcome = self._adapted(batch, self.run(examples, advance))
                yield self.rows(batch, outcome, top, min_confidence)

    def _unreadable_reasons(self, documents: list[Document], bags: list[Bag]) -> list[str | None]:
        """Return, for each document, why there was nothing to read in it, or None."""
        reasons: list[str | None] = [None] * len(documents)
        reads_only_entities = self.embeddings is not None and not self.reader.text.reads_text
        without_entities = [index for index, bag in enumerate(bags) if not len(bag.items)]
        texts = texts_to_read([documents[index] for index in without_entities])
        for index, text in zip(without_entities, texts, strict=True):
            if not _CONTENT_CHARACTER.search(text):
                reasons[index] = NO_TEXT
            elif reads_only_entities and documents[index].lang not in self.adapters:  # an adapter reads the text
                reasons[index] = NO_ENTITY
        return reasons

    def answers(
        self, documents: list[Document], outcome: Outcome, min_confidence: float | None
    ) -> tuple[list[Label], list[str | None]]:
        """Decide each document's label, or abstain. Return the labels, and the reasons for abstaining.

        Each document has None in one of the two lists. The model abstains if it had nothing to read, or if no label's
        probability reaches `min_confidence`. If `min_confidence` is None, it never abstains.
        """
        if min_confidence is None:
            return self.labels.decide(outcome.probabilities), [None] * len(documents)
        is_confident = outcome.probabilities >= min_confidence  # [documents, labels]
        # The mask sets the other probabilities to 0, so that those labels are not chosen.
        decided = self.labels.decide(outcome.probabilities * is_confident)
        # In a multi-label task, a document with no label over the threshold gets an empty list, which is an answer.
        # `min_probability` is that threshold, or 0 in a single-label task.
        would_get_label = outcome.probabilities.max(1, initial=0) > self.labels.min_probability
        is_unsure = would_get_label & ~is_confident.any(1)
        reasons = self._unreadable_reasons(documents, outcome.bags)
        for index in np.flatnonzero(is_unsure):
            reasons[index] = reasons[index] or UNSURE
        return [None if reason else label for label, reason in zip(decided, reasons, strict=True)], reasons

    def explanations(self, documents: list[Document], outcome: Outcome, top: int) -> list[pl.Series]:
        """Return the columns that explain the predictions. A subclass may add more.

        This class gives one column, `entities`, with each document's `top` entities by attention.
        """
        explained = [_most_attended(bag, row, top) for bag, row in zip(outcome.bags, outcome.attention, strict=True)]
        return [pl.Series("entities", explained, pl.List(pl.Struct(EXPLANATION)))]

    def rows(
        self, documents: list[Document], outcome: Outcome, top: int, min_confidence: float | None = 0
    ) -> pl.DataFrame:
        """Return the output frame, with a row for each document.

        Its columns are `doc`, `label` (or `labels`), `scores`, the explanations if `top` is not 0, `lang`, `reason`
        (why there is no label), and any columns that were kept from the input.
        """
        decided, reasons = self.answers(documents, outcome, min_confidence)
        label_dtype = pl.Series(self.labels.names).dtype
        if self.labels.multi_label:
            label_column = pl.Series("labels", decided, pl.List(label_dtype))
        else:
            label_column = pl.Series("label", decided, label_dtype)
        scores_by_label = dict(zip(map(str, self.labels.names), outcome.probabilities.T, strict=True))
        columns = [
            pl.Series("doc", [document.id for document in documents], pl.String),
            label_column,
            pl.DataFrame(scores_by_label).to_struct("scores"),
        ]
        if top:
            columns += self.explanations(documents, outcome, top)
        langs = pl.Series("lang", [document.lang for document in documents], pl.String)
        return pl.DataFrame([*columns, langs, pl.Series("reason", reasons, pl.String), *kept_columns(documents)])


def _most_attended(bag: Bag, attention: Array, top: int) -> list[dict[str, Any]]:
    """Return the bag's `top` entities by attention, with the fields of EXPLANATION.

    An entity that is mentioned several times gets the sum of its weights, and the text of its first mention.
    The title and the mention are None if the bag did not keep its rows from detection.
    """
    items, first_entries, item_indexes = np.unique(bag.items, return_index=True, return_inverse=True)
    totals = np.bincount(item_indexes, weights=attention, minlength=len(items))
    ranking = np.lexsort((first_entries, -totals))  # ties go to the entity that is mentioned first
    return [
        {
            "qid": f"Q{items[index]}",
            "title": None if bag.mentions is None else bag.mentions["title"][int(first_entries[index])],
            "mention": None if bag.mentions is None else bag.mentions["text"][int(first_entries[index])],
            "attention": float(totals[index]),
        }
        for index in ranking[:top]
    ]
