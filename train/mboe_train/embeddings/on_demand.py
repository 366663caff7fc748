"""A table of vectors as a model uses it, and the methods that fill one as entities are met: `encoder` and `random`.

A table of vectors that is only read, for an export and for the explorer.
"""

import tempfile
import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import progress, say, warn
from mboe_core.saving.files import fingerprint, locked
from mboe_core.saving.migrations.network_vectors import NetworkEncoder, network_encoder
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings.descriptions import describe
from mboe_train.embeddings.static import StaticEncoder, save_tokens
from mboe_train.embeddings.tables import builds, encoder_identity, is_there


class BorrowedTable(VectorTable):
    """Rows that are added go to a temporary table, which lasts as long as this object."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True)
        self._scratch = tempfile.TemporaryDirectory()
        VectorTable.write(EMBEDDINGS.draft(Path(self._scratch.name)), {"settings": {"width": self.width}})
        self._added = VectorTable(Path(self._scratch.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return BorrowedTable, (self.given_path,)

    def rows(self, items: Array) -> Array:
        saved = super().rows(items)
        added = self._added.rows(items)
        return np.where((saved < 0) & (added >= 0), len(self) + added, saved)

    def read(self, items: Array) -> Array:
        is_added = self.rows(items) >= len(self)
        vectors = np.empty((len(items), self.width), np.float16)
        vectors[~is_added] = super().read(items[~is_added])
        vectors[is_added] = self._added.read(items[is_added])
        return vectors

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        self._added.fill(wanted, make)


def fillable(table: VectorTable) -> VectorTable:
    """The table itself if it can be written to, and else one that keeps new rows aside."""
    return table if table.is_writable else BorrowedTable(table.given_path)


METHODS = ("encoder", "random")
RANDOM_WIDTH = 768
MAX_TOKENS = 64
STATIC = {"from": "token embeddings"}
TOKENS_FOLDER = "tokens"
# The method of an exported linear model's table, which has each entity's scores for the labels.
SCORES = "scores"
# Each batch of items is saved before the next begins.
ITEMS_AT_ONCE = 20_000
SLOW_ITEMS_AT_ONCE = 1000
STAND_IN_BITS = 12
# Multiplying by this spreads consecutive numbers over the highest bits.
_FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)


def _settings(method: str, encoder: str) -> dict[str, Any]:
    if method == "random":
        return {"method": method, "width": RANDOM_WIDTH}
    files = fingerprint(encoder_identity(encoder))
    return {"method": method, "encoder": encoder, "encoder_files": files, "max_tokens": MAX_TOKENS}


def _inputs(folder: DataFolder, method: str) -> dict[str, Any]:
    """The builds that `encoder` vectors are read from. Once there is English, further languages only add items."""
    langs = [] if method == "random" else ["en"] if "en" in folder.languages() else folder.languages()
    return builds(folder, langs)


def default_name(folder: DataFolder, method: str, encoder: str) -> str:
    """A name that changes with the encoder and the dump, so that only the same vectors are reused."""
    if method == "random":
        return "random"
    return f"encoder-{fingerprint(_settings(method, encoder) | STATIC, _inputs(folder, method))[:8]}"


def create(folder: DataFolder, name: str, method: str, encoder: str) -> None:
    """Start an empty table, unless the same one is there. It keeps its token embeddings, to make later rows alike."""
    path = folder.embeddings(name)
    settings = _settings(method, encoder)
    inputs = _inputs(folder, method)
    with writing_to(folder.root), locked(path.parent):
        if is_there(path, settings, inputs):
            return
        with EMBEDDINGS.writing(path) as draft:
            if method == "encoder":
                settings |= STATIC | {"width": save_tokens(encoder, draft.path / TOKENS_FOLDER)}
            identity = "random" if method == "random" else uuid.uuid4().hex
            VectorTable.write(draft, {"identity": identity, "settings": settings, "inputs": inputs})


def open_table(folder: DataFolder, name: str, read_only: bool = False) -> VectorTable:
    if not (folder.embeddings(name) / MANIFEST).exists():
        choices = ", ".join(dict.fromkeys([*METHODS, *folder.names("embeddings")]))
        commands = {"complex": "embed --triples FILE", "wikipedia2vec": "embed en --method wikipedia2vec"}
        raise MboeError(
            f"There are no embeddings '{name}' in {folder.root}. The choices there are {choices}. "
            f"{folder.command(commands.get(name, 'embed'))} makes more, "
            "and `mboe export` writes a model together with its own."
        )
    return VectorTable(folder.embeddings(name), read_only or folder.is_export)


def vectors_identity(folder: DataFolder, choice: str, encoder: str) -> str:
    """What tells the vectors that `--embeddings` asks for from all others, found without making them."""
    return (
        default_name(folder, choice, encoder) if choice in METHODS else open_table(folder, choice).manifest["identity"]
    )


class Embeddings:
    """A table of vectors, with the means to fill in the entities that it lacks."""

    def __init__(self, folder: DataFolder, table: VectorTable, device: Any) -> None:
        self.name = table.given_path.name
        self.table = table
        self._settings = table.manifest["settings"]
        self.grows = self._settings["method"] in METHODS
        self._pageless = np.empty(0, np.int64)
        self._builds_when_pageless: list[FileVersion] = []
        self._has_told_of_stand_ins = False
        self._folder = folder
        self.encoder: StaticEncoder | NetworkEncoder | None = None  # what makes vectors from descriptions
        if self._settings["method"] == "encoder":
            static = StaticEncoder(table.path / TOKENS_FOLDER, self._settings["max_tokens"])
            self.encoder = network_encoder(table.path, self._settings, device) or static
        elif (table.path / TOKENS_FOLDER).exists():
            # In the export of a static model, its rows are scores too.
            self.encoder = StaticEncoder(table.path / TOKENS_FOLDER, MAX_TOKENS)

    @classmethod
    def chosen(cls, folder: DataFolder, choice: str, encoder: str, device: Any) -> "Embeddings":
        """What `--embeddings` asks for: a method, or the name of a table."""
        name = choice
        if choice in METHODS:
            name = default_name(folder, choice, encoder)
            create(folder, name, choice, encoder)
        return cls(folder, fillable(open_table(folder, name)), device)

    def cover(self, items: Array) -> None:
        """Give a vector to every item that can have one. `encoder` needs a page in some built language."""
        if len(self._pageless) and self._builds_when_pageless != self._build_versions():
            # A new build may have the pages that were missing.
            self._pageless = np.empty(0, np.int64)
        items = np.unique(items)
        missing = np.setdiff1d(items[self.table.rows(items) < 0], self._pageless, assume_unique=True)
        if not len(missing):
            return
        if self._settings["method"] == SCORES:
            self._leave_out(missing)
            return
        if not self.grows:
            if not self._has_told_of_stand_ins:
                say(
                    f"'{self.name}' lacks {len(missing):,} of the {len(items):,} entities met so far. "
                    "Every entity that it lacks gets a random vector."
                )
            self._has_told_of_stand_ins = True
            return
        at_once = SLOW_ITEMS_AT_ONCE if self.is_slow else ITEMS_AT_ONCE
        with progress("making entity vectors", len(missing), "entities") as advance:
            for start in range(0, len(missing), at_once):
                self.table.fill(missing[start : start + at_once], self.make)
                advance(min(at_once, len(missing) - start))
        self._leave_out(missing[self.table.rows(missing) < 0])

    def _build_versions(self) -> list[FileVersion]:
        return [file_version(self._folder.current(lang) / MANIFEST) for lang in self._folder.languages()]

    def _leave_out(self, lost: Array) -> None:
        if len(lost):
            warn(f"Left out entities that have no page to make a vector from, such as Q{lost[0]}: {len(lost):,}.")
            self._pageless = np.union1d(self._pageless, lost)
            self._builds_when_pageless = self._build_versions()

    def has(self, items: Array) -> Array:
        """Which of some covered items have a vector."""
        return ~np.isin(items, self._pageless) if len(self._pageless) else np.ones(len(items), bool)

    def read(self, items: Array) -> Array:
        """As in the paper, an entity that a finished table lacks gets a random vector, which its QID fixes."""
        vectors = self.table.read(items)
        if not self.grows and (is_missing := self.table.rows(items) < 0).any():
            # Adding two of a few thousand halves is quick, and gives millions of different vectors.
            hashes = items[is_missing].astype(np.uint64) * _FIBONACCI_HASH
            highest_bits = hashes >> np.uint64(64 - 2 * STAND_IN_BITS)
            first, second = np.divmod(highest_bits, 1 << STAND_IN_BITS)
            vectors[is_missing] = self._halves[0, first] + self._halves[1, second]
        return vectors

    @cached_property
    def _halves(self) -> Array:
        sample = self.table.sample()
        # Saved models depend on these numbers, and NumPy keeps only RandomState's the same for good.
        noise = np.random.RandomState(0).standard_normal((2, 1 << STAND_IN_BITS, self.table.width))
        return np.asarray(sample.mean(0) / 2 + noise * sample.std(0) / np.sqrt(2), np.float32)

    def _random(self, item: int) -> Array:
        return np.random.RandomState(divmod(item, 1 << 32)).standard_normal(self.table.width)

    @property
    def static(self) -> StaticEncoder | None:
        """What made the vectors, if they come from token embeddings."""
        return self.encoder if isinstance(self.encoder, StaticEncoder) else None

    @property
    def is_slow(self) -> bool:
        """Whether a network runs for each new vector. Its rounding then depends on the others in the batch."""
        return self.encoder is not None and self.static is None

    def make(self, items: Array) -> tuple[Array, Array]:
        """Those of the items that can have a vector, and their vectors. Nothing is saved."""
        if self.encoder is None:
            return items, np.stack([self._random(item) for item in items.tolist()])
        descriptions = describe(self._folder, self.table.path, items)
        described = np.array(list(descriptions), np.int64)
        texts = list(descriptions.values())
        return described, self.encoder.encode(texts) if texts else np.empty((0, self.table.width))
