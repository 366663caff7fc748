"""Give a model its entities' vectors, and make those that are missing when the entities are first met.

An entity is identified by its item, the number of its Wikidata QID (17 for Q17). A `VectorTable` stores a
half-precision vector for each item, and its `rows` gives -1 for an item that it lacks. The `method` in a table's
settings decides what happens to such an item:

- `contexts`: a vector is made from the prose around the links to the item, and added to the table.
- `encoder`: the same, but from the item's description alone (its page's title and lead).
- `random`: a random vector, seeded by the item, is added to the table.
- `scores` or `exported`, in an exported model: the item is left out of its documents.
- Any other method made a finished table, which never grows. The item gets a random stand-in vector, which is not saved.

`Embeddings` is the class that models use. A table's identity is a string that a model saves, to check later that it
has the vectors that it was trained with.
"""

import tempfile
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.machine import refuse_if_forked
from mboe_core.runtime.progress import inform, progress, unreported, warn
from mboe_core.saving.files import fingerprint, is_writable, locked
from mboe_core.saving.migrations.network_vectors import NetworkEncoder, network_encoder
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.vectors import EMBEDDINGS, PROMINENT, PROMINENT_ROWS, VectorTable
from mboe_train.embeddings import CONTEXTS, FROM_TOKENS
from mboe_train.embeddings.context_vectors import ContextEncoder
from mboe_train.embeddings.descriptions import describe
from mboe_train.embeddings.static import StaticEncoder, save_tokens
from mboe_train.embeddings.tables import builds, encoder_identity, is_up_to_date, most_linked_items

METHODS = (*FROM_TOKENS, "random")  # the methods whose tables grow
# The method of an exported linear model's table, whose rows are normally each entity's scores for the labels.
SCORES = "scores"
# The method of an exported network's table, if that has the vector of every entity that the export can detect.
EXPORTED = "exported"
RANDOM_WIDTH = 768
MAX_TOKENS = 64  # how much of a description is encoded
# The setting of an `encoder` table that is made from token embeddings. Tables in an older format run a whole network.
STATIC_SETTINGS = {"from": "token embeddings"}
TOKENS_FOLDER = "tokens"  # the table's subfolder for its tokenizer and token embeddings
# Vectors are made in batches, and each is saved before the next begins. The smaller size is for a whole network.
ITEMS_AT_ONCE = 20_000
SLOW_ITEMS_AT_ONCE = 1000
# A stand-in vector is the sum of two random vectors, each picked from a pool by this many bits of the item's hash.
STAND_IN_BITS = 12
# Fibonacci hashing: multiplying by 2**64 over the golden ratio spreads consecutive numbers over the highest bits.
_FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)


class OverlayTable(VectorTable):
    """A read-only table that can still be filled, for a model in an export or in the explorer, for example.

    New rows go to a temporary table, which lasts as long as this object. They are numbered after the saved rows, and
    do not count in `len`.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True)
        self._scratch = tempfile.TemporaryDirectory()
        # Write an empty table of the same width there, and open it to take the new rows.
        VectorTable.write(EMBEDDINGS.draft(Path(self._scratch.name)), {"settings": {"width": self.width}})
        self._added = VectorTable(Path(self._scratch.name))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path, so that a copy starts with an empty temporary table of its own."""
        return OverlayTable, (self.given_path,)

    def rows(self, items: Array) -> Array:
        """Return each item's row among the saved rows and then the added ones, or -1 if neither has it."""
        saved = super().rows(items)
        added = self._added.rows(items)
        return np.where((saved < 0) & (added >= 0), len(self) + added, saved)

    def read(self, items: Array) -> Array:
        """Return the vectors, [items, width], of items that have all been saved or added."""
        is_added = self.rows(items) >= len(self)
        vectors = np.empty((len(items), self.width), np.float16)
        vectors[~is_added] = super().read(items[~is_added])
        vectors[is_added] = self._added.read(items[is_added])
        return vectors

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        """Add to the temporary table the items and vectors that `make` returns for the `wanted` items that it lacks."""
        self._added.fill(wanted, make)


def fillable(table: VectorTable) -> VectorTable:
    """Return the table itself if it is writable, and else an overlay that keeps new rows in a temporary folder."""
    return table if table.is_writable else OverlayTable(table.given_path)


def _table_settings(method: str, encoder: str) -> dict[str, Any]:
    """Return the settings that decide the vectors of a table that grows, for its manifest."""
    if method == "random":
        return {"method": method, "width": RANDOM_WIDTH}
    files = fingerprint(encoder_identity(encoder))  # a hash that changes if a local encoder's files do
    return {"method": method, "encoder": encoder, "encoder_files": files, "max_tokens": MAX_TOKENS}


def _main_inputs(folder: DataFolder, method: str) -> dict[str, Any]:
    """Return the record of English's wiki if that is built, or else of all the built ones. `random` depends on none."""
    if method == "random":
        return {}
    built = folder.languages()
    # `builds` gives the wiki, the date and the input files of each of these languages' builds.
    return builds(folder, ["en"] if "en" in built else built)


def _table_inputs(folder: DataFolder, method: str) -> dict[str, Any]:
    """Return the record of the wikis that a new table's vectors would depend on, for its name and its manifest.

    Link contexts come from every wiki. Descriptions are English wherever they can be, so building another language
    only adds items to such a table.
    """
    return builds(folder, folder.languages()) if method == CONTEXTS else _main_inputs(folder, method)


def _table_name(method: str, encoder: str, inputs: dict[str, Any]) -> str:
    if method == "random":
        return "random"
    return f"{method}-{fingerprint(_table_settings(method, encoder) | STATIC_SETTINGS, inputs)[:8]}"


def default_name(folder: DataFolder, method: str, encoder: str) -> str:
    """Return the table's name. It changes with the encoder and the dumps, so that only the same vectors are reused."""
    return _table_name(method, encoder, _table_inputs(folder, method))


def create(folder: DataFolder, name: str, method: str, encoder: str) -> None:
    """Create an empty table of a method that grows, unless one with this name, settings and inputs exists.

    The table keeps a copy of the encoder's token embeddings, so that all its rows are made in the same way.
    If a table of this name has other settings or inputs, `is_up_to_date` raises an error, since models may need it.
    """
    path = folder.embeddings(name)
    settings = _table_settings(method, encoder)
    inputs = _table_inputs(folder, method)
    if is_up_to_date(path, settings, inputs):  # without the lock, which a read-only folder cannot give
        return
    if method == CONTEXTS and not inputs:
        raise MboeError(f"No language is built in {folder.root}. Run {folder.command('build en')}, or check the path.")
    if folder.root.exists() and not is_writable(folder.root):
        raise MboeError(
            f"The entity vectors '{name}' are not made yet, and {folder.root} cannot be written to. "
            f"Have its owner run {folder.command('embed en')}, or name a table that is there."
        )
    with writing_to(folder.root), locked(path.parent):
        if is_up_to_date(path, settings, inputs):
            return
        with EMBEDDINGS.writing(path) as draft:
            if method in FROM_TOKENS:
                width = save_tokens(encoder, draft.path / TOKENS_FOLDER)
                settings |= STATIC_SETTINGS | {"width": width}
            if method == CONTEXTS:
                settings["langs"] = folder.languages()
            # Every `random` table has the same vectors, and so the same identity.
            identity = "random" if method == "random" else uuid.uuid4().hex
            VectorTable.write(draft, {"identity": identity, "settings": settings, "inputs": inputs})


def open_table(folder: DataFolder, name: str, read_only: bool = False) -> VectorTable:
    """Open the table of this name, or raise an error that lists the choices. An export's table is always read-only."""
    if not (folder.embeddings(name) / MANIFEST).exists():
        choices = ", ".join(dict.fromkeys([*METHODS, *folder.names("embeddings")]))
        # The command to suggest, if the name is that of a method that makes a finished table.
        commands = {"complex": "embed --triples FILE", "wikipedia2vec": "embed en --method wikipedia2vec"}
        raise MboeError(
            f"There are no embeddings '{name}' in {folder.root}. The choices there are {choices}. "
            f"{folder.command(commands.get(name, 'embed'))} makes more, "
            "and `mboe export` writes a model together with its own."
        )
    return VectorTable(folder.embeddings(name), read_only=read_only or folder.is_export)


def vectors_identity(folder: DataFolder, choice: str, encoder: str) -> str:
    """Return a string that identifies the vectors that `--embeddings CHOICE` would use, without making them.

    Building a further language does not change it, so that a saved model is kept and scored in that language too.
    """
    if choice in METHODS:
        return _table_name(choice, encoder, _main_inputs(folder, choice))
    identity: str = open_table(folder, choice).manifest["identity"]
    return identity


class Embeddings:
    """A table of entity vectors, with the means to make those that it lacks.

    Call `cover` on a batch's items, drop those for which `has` is false, and then `read` the rest.
    """

    def __init__(self, folder: DataFolder, table: VectorTable, device: Any) -> None:
        """`folder` has the wikis that describe the entities. `device` is used only if a network makes the vectors."""
        # `given_path` is where the table was opened from. Its `path` may be an upgraded copy in the user's cache.
        self.name = table.given_path.name
        self.table = table
        self._settings = table.manifest["settings"]
        self.grows = self._settings["method"] in METHODS  # whether missing vectors are made and added to the table
        # The items that can get no vector, and the versions of the wikis' builds when such items were last found.
        self._pageless = np.empty(0, np.int64)
        self._builds_when_pageless: list[FileVersion] = []
        self._has_reported_stand_ins = False
        self._folder = folder
        self.encoder: StaticEncoder | NetworkEncoder | None = None  # what turns text into vectors
        if self._settings["method"] == "encoder":
            static = StaticEncoder(table.path / TOKENS_FOLDER, self._settings["max_tokens"])
            # `network_encoder` gives None, except for a table in the older format, whose vectors a whole network makes.
            self.encoder = network_encoder(table.path, self._settings, device) or static
        elif (table.path / TOKENS_FOLDER).exists():
            # In an exported static model, the matrix normally has each token's scores for the labels, just as the
            # table has each entity's.
            self.encoder = StaticEncoder(table.path / TOKENS_FOLDER, MAX_TOKENS)
        self._from_contexts = None
        if self._settings["method"] == CONTEXTS and self.static:
            self._from_contexts = ContextEncoder(folder, table.given_path, self.static, self._settings["langs"])

    @classmethod
    def chosen(cls, folder: DataFolder, choice: str, encoder: str, device: Any) -> "Embeddings":
        """Open what `--embeddings CHOICE` asks for: a table by its name, or a method's, which is created if need be."""
        name = choice
        if choice in METHODS:
            name = default_name(folder, choice, encoder)
            create(folder, name, choice, encoder)
        embeddings = cls(folder, fillable(open_table(folder, name)), device)
        if choice == CONTEXTS:
            embeddings.cover_prominent()
        return embeddings

    def cover_prominent(self) -> None:
        """Make the vectors of the most linked entities, once, since nearest neighbours are sought among those."""
        if self.table.is_writable and not (self.table.path / PROMINENT).exists():
            items = most_linked_items(self._folder, PROMINENT_ROWS)
            self.cover(items)
            self.table.choose_prominent(items)

    def prepare_for_forks(self) -> None:
        """Do now whatever a forked process could not do, when it makes vectors with no progress bar."""
        if self._from_contexts:
            self._from_contexts.prepare()

    def cover(self, items: Array, shows_progress: bool = True) -> None:
        """Make and store the vectors that these items lack, if the table grows. Record the items that can have none.

        Those are the items that have no page in any built language or, in an export, all that the table lacks.
        """
        if len(self._pageless) and self._builds_when_pageless != self._build_versions():
            # A new build may have the pages that were missing.
            self._pageless = np.empty(0, np.int64)
        items = np.unique(items)
        missing = np.setdiff1d(items[self.table.rows(items) < 0], self._pageless, assume_unique=True)
        if not len(missing):
            return
        if self._settings["method"] in (SCORES, EXPORTED):
            self._leave_out(missing)
            return
        if not self.grows:
            # `read` will give these items stand-ins.
            if not self._has_reported_stand_ins:
                inform(
                    f"'{self.name}' lacks {len(missing):,} of the {len(items):,} entities met so far. "
                    "Every entity that it lacks gets a random vector."
                )
            self._has_reported_stand_ins = True
            return
        batch_size = SLOW_ITEMS_AT_ONCE if self.is_slow else ITEMS_AT_ONCE
        # A progress bar refuses to start in a forked process, since most long work would hang there.
        bar = progress("making entity vectors", len(missing), "entities") if shows_progress else nullcontext(unreported)
        with bar as advance:
            for start in range(0, len(missing), batch_size):
                batch = missing[start : start + batch_size]
                self.table.fill(batch, self.make)
                advance(len(batch))
        self._leave_out(missing[self.table.rows(missing) < 0])

    def _build_versions(self) -> list[FileVersion]:
        """Return a value that changes whenever a language is built or rebuilt."""
        return [file_version(self._folder.current(lang) / MANIFEST) for lang in self._folder.languages()]

    def _leave_out(self, items: Array) -> None:
        """Warn that these items can get no vector, and remember them, so that `cover` skips them and `has` is false."""
        if len(items):
            warn(f"Left out entities that have no page to make a vector from, such as Q{items[0]}: {len(items):,}.")
            self._pageless = np.union1d(self._pageless, items)
            self._builds_when_pageless = self._build_versions()

    def has(self, items: Array) -> Array:
        """Return a mask of the items that have a vector. They must have been through `cover`."""
        return ~np.isin(items, self._pageless) if len(self._pageless) else np.ones(len(items), bool)

    def read(self, items: Array) -> Array:
        """Return the items' vectors, [items, width], in half precision.

        As in the paper, an entity that a finished table lacks gets a random vector, which its QID fixes.
        """
        vectors = self.table.read(items)  # a missing item's row is -1, so it gets the last vector for now
        if not self.grows:
            is_missing = self.table.rows(items) < 0
            if is_missing.any():
                vectors[is_missing] = self._stand_ins(items[is_missing])
        return vectors

    def vectors_or_zeros(self, items: Array, shows_progress: bool = True) -> tuple[Array, Array]:
        """Return the items' vectors in float32, with zeros for any that can have none, and a mask of the others."""
        self.cover(items, shows_progress)
        has_vector = self.has(items)
        vectors = np.zeros((len(items), self.table.width), np.float32)
        vectors[has_vector] = self.read(items[has_vector])
        return vectors, has_vector

    def _stand_ins(self, items: Array) -> Array:
        """Return a pseudo-random vector for each item, [items, width]: the sum of one from each of two pools.

        That is quicker than seeding a generator for each item, and still gives millions of different vectors.
        """
        hashes = items.astype(np.uint64) * _FIBONACCI_HASH
        highest_bits = hashes >> np.uint64(64 - 2 * STAND_IN_BITS)
        first, second = np.divmod(highest_bits, 1 << STAND_IN_BITS)  # the two halves of those bits
        return np.asarray(self._stand_in_pools[0, first] + self._stand_in_pools[1, second])

    @cached_property
    def _stand_in_pools(self) -> Array:
        """Two pools of Gaussian vectors, [2, pool size, width].

        Each has half of the table's mean and half of its variance, so that a sum of two resembles the table's rows.
        """
        sample = self.table.sample()  # evenly spaced vectors from the table
        # Saved models depend on these numbers, and only RandomState's stream is the same in every version of NumPy.
        noise = np.random.RandomState(0).standard_normal((2, 1 << STAND_IN_BITS, self.table.width))
        return np.asarray(sample.mean(0) / 2 + noise * sample.std(0) / np.sqrt(2), np.float32)

    def _random_vector(self, item: int) -> Array:
        """Return the item's vector under the method `random`: Gaussian noise that is seeded by the item."""
        seed = divmod(item, 1 << 32)  # RandomState takes its seed in 32-bit words
        return np.random.RandomState(seed).standard_normal(self.table.width)

    @property
    def static(self) -> StaticEncoder | None:
        """The encoder that made the vectors, if they come from token embeddings."""
        return self.encoder if isinstance(self.encoder, StaticEncoder) else None

    @property
    def is_slow(self) -> bool:
        """Whether a whole network runs for each new vector. A vector's rounding then depends on its batch."""
        return self.encoder is not None and self.static is None

    def make(self, items: Array) -> tuple[Array, Array]:
        """Make vectors without saving them. Return the items that can have one, and their vectors, [items, width]."""
        if self._from_contexts:
            return self._from_contexts.encode(items)
        if self.encoder is None:  # the method `random`
            return items, np.stack([self._random_vector(item) for item in items.tolist()])
        # The text of each item that has a page: its title and the start of its lead. The texts come from the table's
        # own folder if an export saved them there, and else from the built wikis.
        refuse_if_forked()  # reading them uses polars
        descriptions = describe(self._folder, self.table.path, items)
        described = np.array(list(descriptions), np.int64)
        texts = list(descriptions.values())
        vectors = self.encoder.encode(texts) if texts else np.empty((0, self.table.width))
        return described, vectors
