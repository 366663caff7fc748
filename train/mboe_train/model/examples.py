"""Documents as the model takes them: tokens, and a bag of entities."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.qids import is_qid
from mboe_core.readers.documents import Document, Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import progress, say, warn
from mboe_core.saving.files import fingerprint, locked, remove, replacing
from mboe_dictionaries.own_names.matching import AnyNames
from mboe_train.embeddings.tables import encoder_identity
from mboe_train.model.bags import EMPTY, Bag, BagDetector
from mboe_train.model.recipes import Recipe
from mboe_train.model.settings import Settings
from mboe_train.model.splits import Split, Stream, detected_langs, split_identity, texts_to_read
from mboe_train.model.static_text import StaticTextEncoder

if TYPE_CHECKING:
    from mboe_train.encoders import Encoder

CACHE_VERSION = 4
_COLUMNS = {"tokens": pa.int32(), "items": pa.int64(), "commonness": pa.float32(), "labels": pa.string()}
_SCHEMA = pa.schema({name: pa.list_(kind) for name, kind in _COLUMNS.items()})


@dataclass(frozen=True)
class Example:
    tokens: Array
    bag: Bag
    label: Label = None
    lang: str = ""
    weight: float = 1.0  # in training


class CachedExamples(Sequence[Example]):
    """Examples in a memory-mapped Arrow file."""

    def __init__(self, path: Path, lang: str) -> None:
        self._lang = lang
        try:
            self._batches = pa.ipc.open_file(pa.memory_map(str(path))).read_all().to_batches()
        except pa.ArrowException as error:
            raise MboeError(f"{path} is damaged: {error}. It is only a cache, so delete it.") from error
        self._starts = [0, *accumulate(map(len, self._batches))]

    @staticmethod
    def write(path: Path, batches: Iterable[list[Example]]) -> None:
        with pa.ipc.new_file(path, _SCHEMA) as file:
            for batch in batches:
                rows = ((example.tokens, example.bag.items, example.bag.commonness, example.label) for example in batch)
                file.write_batch(pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=_SCHEMA))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, at: Any) -> Any:
        batch = bisect_right(self._starts, at) - 1
        row = at - self._starts[batch]
        tokens, items, commonness, labels = (column[row] for column in self._batches[batch].columns)
        bag = Bag(items.values.to_numpy(), commonness.values.to_numpy())
        return Example(tokens.values.to_numpy(), bag, labels.as_py(), self._lang)


class Reader:
    """Tokenises and detects."""

    def __init__(
        self,
        folder: DataFolder,
        encoder: "Encoder | None",
        settings: Settings,
        recipe: Recipe,
        names: AnyNames | None,
        words: StaticTextEncoder | None = None,
    ) -> None:
        self.words = words
        self.detector = BagDetector(folder, names, settings.detection, recipe.entities == "linker")
        self._folder = folder
        self._encoder = encoder
        self._settings = settings
        self._recipe = recipe
        self._warned: set[str] = set()
        self._has_told_of_cuts = False

    def shortfalls(self, split: Split) -> dict[str, str]:
        """The languages that are read as text alone, each with the cause and the fix."""
        return self.detector.shortfalls(detected_langs(split)) if self._recipe.entities else {}

    def warnings(self, documents: list[Document]) -> list[str]:
        fate = self._recipe.without_dictionary
        warnings = [f"'{lang}' is {fate}: {cause}." for lang, cause in self.shortfalls(documents).items()]
        if self._recipe.entities in ("linker", "oracle") and not all(
            map(self.detector.links, detected_langs(documents))
        ):
            warnings.append("This model was trained on given entities. Without `entities`, it gets detected ones.")
        if self.words:
            warnings += self.words.warnings({document.lang for document in documents})
        own_names = self.detector.names if self._recipe.entities else None
        if own_names and (count := sum(not is_qid(id) for id in own_names.ids)):
            warnings.append(f"Ids of your own have no vector, so their names count as no entity: {count:,} ids.")
        return warnings

    def warn_of_shortfalls(self, documents: list[Document]) -> None:
        for warning in sorted(set(self.warnings(documents)) - self._warned):
            warn(warning)
            self._warned.add(warning)

    def tokens(self, documents: Sequence[Document]) -> list[Array]:
        """Tokenise each document's cleaned text."""
        if self._encoder is None:
            if self.words is None:
                return [np.empty(0, np.int32)] * len(documents)
            return self.words.encoder.tokenise(texts_to_read(documents))
        windows = self._settings.windows
        tokens, cut = self._encoder.in_windows(texts_to_read(documents), windows)
        if cut and windows and not self._has_told_of_cuts:
            whole = "Their entities are read whole. " if self._recipe.entities else ""
            say(
                f"The encoder reads only the first {windows * self._encoder.length:,} tokens of some "
                f"documents: {cut:,} of the {len(documents):,} just read. {whole}"
                "A model that is trained without --windows reads all."
            )
            self._has_told_of_cuts = True
        return tokens

    def part_read(self, document: Document) -> float:
        """About what share of a text the encoder reads."""
        if self._encoder is None:
            return float(self.words is not None)
        return self._encoder.part_read(texts_to_read([document])[0], self._settings.windows)

    def examples(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Example]:
        tokens = self.tokens(documents)
        bags = self.detector.bags(documents, keep_rows) if self._recipe.entities else [EMPTY] * len(documents)
        return [
            Example(row, bag, document.label, document.lang, document.weight)
            for row, bag, document in zip(tokens, bags, documents, strict=True)
        ]

    def split(self, split: Split) -> Sequence[Example]:
        """A stream is read once, and then comes from the cache, for every epoch, seed and recipe."""
        if not isinstance(split, Stream):
            return [example for batch in in_batches(split) for example in self.examples(batch)]
        dictionaries = self.detector.identity(detected_langs(split)) if self._recipe.entities else None
        encoder = (self._encoder or self.words) and encoder_identity(self._settings.text_encoder)
        reading = (encoder, self._settings.max_length, self._settings.windows, dictionaries)
        path = self._folder.cache / f"{split.lang}-{fingerprint(CACHE_VERSION, split_identity(split), reading)}.arrow"
        with writing_to(path.parent), locked(path.parent):
            if not path.exists():
                for stale in path.parent.glob(".*.tmp"):
                    remove(stale)
                with replacing(path) as draft:
                    CachedExamples.write(draft, self._batches(split))
        return CachedExamples(path, split.lang)

    def _batches(self, stream: Stream) -> Iterable[list[Example]]:
        with progress(f"reading {stream.lang}", None, "documents") as advance:
            for batch in in_batches(stream, characters=16 << 20):
                yield self.examples(batch)
                advance(len(batch))
