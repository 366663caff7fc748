"""Turn documents into examples, the model's input: token ids and a bag of entities.

A `Bag` has an entry for each candidate of each mention: its Wikidata item in `items`, and p(entity | mention) in
`commonness`.

A `Split` of a data set is either a list of documents or a `Stream`, which is too large for memory. A stream's examples
each have a list of labels, and are cached in an Arrow file. `detected_langs` gives the languages of those documents in
a split that come without entities.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.qids import is_qid
from mboe_core.readers.documents import Document, Label
from mboe_core.readers.streams import in_batches
from mboe_core.runtime.progress import progress, warn
from mboe_core.saving.files import fingerprint, locked, remove, replacing
from mboe_dictionaries.own_names.matching import AnyNames
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.embeddings.tables import encoder_identity
from mboe_train.model.bags import EMPTY, Bag, BagDetector
from mboe_train.model.recipes import Recipe
from mboe_train.model.settings import Settings
from mboe_train.model.splits import Split, Stream, detected_langs, split_identity, texts_to_read
from mboe_train.model.static_text import StaticTextEncoder
from mboe_train.model.text_encoders import TextEncoder, TransformerText

# Part of every cache file's name. Raise it when the same documents would give other examples.
CACHE_VERSION = 5
_COLUMNS = {
    "tokens": pa.int32(),
    "items": pa.int64(),
    "commonness": pa.float32(),
    "link_probability": pa.float32(),
    "labels": pa.string(),
}
_SCHEMA = pa.schema({name: pa.list_(kind) for name, kind in _COLUMNS.items()})


@dataclass(frozen=True)
class Example:
    """One document, tokenised and with its entities detected."""

    tokens: Array  # for a transformer, the document's windows one after another
    bag: Bag
    label: Label = None
    lang: str = ""
    weight: float = 1.0  # the sample weight in training


class CachedExamples(Sequence[Example]):
    """A stream's examples, all in one language, read on demand from a memory-mapped Arrow file."""

    def __init__(self, path: Path, lang: str) -> None:
        self._lang = lang
        try:
            self._batches = pa.ipc.open_file(pa.memory_map(str(path))).read_all().to_batches()
        except pa.ArrowException as error:
            raise MboeError(f"{path} is damaged: {error}. It is only a cache, so delete it.") from error
        # The index of each record batch's first example, and lastly the number of examples.
        self._starts = [0, *accumulate(map(len, self._batches))]

    @staticmethod
    def write(path: Path, batches: Iterable[list[Example]]) -> None:
        """Write the examples to `path`, as one Arrow record batch for each list."""
        with pa.ipc.new_file(path, _SCHEMA) as file:
            for batch in batches:
                rows = (
                    (one.tokens, one.bag.items, one.bag.commonness, one.bag.link_probability, one.label)
                    for one in batch
                )
                columns = [list(column) for column in zip(*rows, strict=True)]
                file.write_batch(pa.record_batch(columns, schema=_SCHEMA))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        batch = bisect_right(self._starts, index) - 1
        row = index - self._starts[batch]
        tokens, items, commonness, link_probability, labels = (column[row] for column in self._batches[batch].columns)
        bag = Bag(items.values.to_numpy(), commonness.values.to_numpy(), link_probability.values.to_numpy())
        return Example(tokens.values.to_numpy(), bag, labels.as_py(), self._lang)


def text_side(
    settings: Settings,
    recipe: Recipe,
    folder: DataFolder,
    lang: str,
    embeddings: Embeddings | None,
    device: Any,
    saved_encoder: Path | None = None,
) -> TextEncoder:
    """Return what reads the text in a model of this recipe, which is trained in the language `lang`.

    A transformer is loaded from `saved_encoder`, or else by its name in the settings. A static model uses the token
    embeddings from which its entity vectors were made.
    """
    if recipe.has_encoder:
        encoder = settings.load_encoder(saved_encoder)
        return TransformerText(encoder, device, settings.windows, has_unit_length=recipe.text == "sentence")
    if recipe.text == "tokens" and embeddings and embeddings.static:
        return StaticTextEncoder(folder, embeddings.static, lang)
    return TextEncoder()


class Reader:
    """Makes examples for one model: `text` tokenises documents, and `detector` finds their entities.

    `names` are the user's own names for entities. `recipe` is the model's variant. Its `entities` says what a bag
    holds: "detected" for every candidate in the dictionary, "linker" for an entity linker's links, "oracle" for gold
    entities, or None if the model uses no bag.
    """

    def __init__(
        self, folder: DataFolder, text: TextEncoder, settings: Settings, recipe: Recipe, names: AnyNames | None
    ) -> None:
        self.text = text
        self.detector = BagDetector(folder, names, settings.detection, prefers_links=recipe.entities == "linker")
        self._folder = folder
        self._settings = settings
        self._recipe = recipe
        self._warned: set[str] = set()  # the warnings that have been printed

    def shortfalls(self, split: Split) -> dict[str, str]:
        """Return the split's languages in which entities are needed and cannot be detected.

        Each language maps to a message that gives the cause and the fix.
        """
        return self.detector.shortfalls(detected_langs(split)) if self._recipe.entities else {}

    def warnings(self, documents: list[Document]) -> list[str]:
        """Return a message for each way in which these documents will be read less well than the model intends."""
        consequence = self._recipe.without_dictionary  # a phrase such as "read as text alone"
        warnings = [f"'{lang}' is {consequence}: {cause}." for lang, cause in self.shortfalls(documents).items()]
        # If a document comes without entities, only the wikifier (mboe's entity linker) can give it links.
        expects_linked_entities = self._recipe.entities in ("linker", "oracle")
        if expects_linked_entities and not all(map(self.detector.uses_wikifier, detected_langs(documents))):
            warnings.append("This model was trained on given entities. Without `entities`, it gets detected ones.")
        warnings += self.text.warnings({document.lang for document in documents})
        if self._recipe.entities and self.detector.names:
            own_id_count = sum(not is_qid(id) for id in self.detector.names.ids)
            if own_id_count:
                warnings.append(
                    f"Ids of your own have no vector, so their names count as no entity: {own_id_count:,} ids."
                )
        return warnings

    def warn_of_shortfalls(self, documents: list[Document]) -> None:
        """Print each of the `warnings` for these documents that this reader has not printed before."""
        for warning in sorted(set(self.warnings(documents)) - self._warned):
            warn(warning)
            self._warned.add(warning)

    def part_read(self, document: Document) -> float:
        """Estimate the share of the document's text, from 0 to 1, that the text encoder reads."""
        return self.text.part_read(texts_to_read([document])[0])

    def examples(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Example]:
        """Return an example for each document. With `keep_rows`, the bags keep their mentions, for explanations."""
        tokens = self.text.tokenise(texts_to_read(documents) if self.text.reads_text else [""] * len(documents))
        bags = self.detector.bags(documents, keep_rows) if self._recipe.entities else [EMPTY] * len(documents)
        return [
            Example(ids, bag, document.label, document.lang, document.weight)
            for ids, bag, document in zip(tokens, bags, documents, strict=True)
        ]

    def split(self, split: Split) -> Sequence[Example]:
        """Return the examples of a whole split.

        A stream is processed once and cached on disk, and the cache then serves every epoch, seed and recipe.
        """
        if not isinstance(split, Stream):
            return [example for batch in in_batches(split) for example in self.examples(batch)]
        path = self._cache_path(split)
        # `writing_to` turns a full disk into a clear error, and `replacing` makes the file appear only when complete.
        with writing_to(path.parent), locked(path.parent):
            if not path.exists():
                # Under the lock, any temporary file is left over from an interrupted run.
                for stale in path.parent.glob(".*.tmp"):
                    remove(stale)
                with replacing(path) as draft:
                    CachedExamples.write(draft, self._batches(split))
        return CachedExamples(path, split.lang)

    def _cache_path(self, stream: Stream) -> Path:
        """Return the stream's cache file, which is named by a hash of everything that its examples depend on."""
        dictionaries = self.detector.identity(detected_langs(stream)) if self._recipe.entities else None
        encoder = encoder_identity(self._settings.text_encoder) if self.text.reads_text else None
        reader_identity = (encoder, self._settings.max_length, self._settings.windows, dictionaries)
        key = fingerprint(CACHE_VERSION, split_identity(stream), reader_identity)
        return self._folder.cache / f"{stream.lang}-{key}.arrow"

    def _batches(self, stream: Stream) -> Iterable[list[Example]]:
        """Yield the stream's examples a batch at a time, and show the progress."""
        with progress(f"reading {stream.lang}", None, "documents") as advance:
            for batch in in_batches(stream, characters=16 << 20):
                yield self.examples(batch)
                advance(len(batch))
