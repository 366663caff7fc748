"""A table of vectors as a model uses it, and the methods that fill one as entities are met: `encoder` and `random`."""

import uuid
from functools import cached_property
from typing import Any

import numpy as np

from mboe_core.errors import MboeError, needs_extra, writing_to
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import progress, say, warn
from mboe_core.saving.files import MANIFEST, fingerprint, locked, replacing
from mboe_core.saving.old import record_checksums, write
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings.descriptions import describe
from mboe_train.embeddings.static import StaticEncoder, save_tokens
from mboe_train.embeddings.tables import builds, encoder_identity, is_there

METHODS = ("encoder", "random")
RANDOM_WIDTH = 768
MAX_TOKENS = 64
STATIC = {"from": "token embeddings"}
# The method of an exported linear model's table, which has each entity's scores for the labels.
SCORES = "scores"
# Each batch of items is saved before the next begins.
ITEMS_AT_ONCE, ITEMS_THROUGH_NETWORK = 20_000, 1000
STAND_IN_BITS = 12


def _settings(method: str, encoder: str) -> dict[str, Any]:
    if method == "random":
        return {"method": method, "width": RANDOM_WIDTH}
    files = fingerprint(encoder_identity(encoder))
    return {"method": method, "encoder": encoder, "encoder_files": files, "max_tokens": MAX_TOKENS} | STATIC


def _inputs(folder: DataFolder, method: str) -> dict[str, Any]:
    """The builds that `encoder` vectors are read from. Once there is English, further languages only add items."""
    langs = [] if method == "random" else ["en"] if "en" in folder.languages() else folder.languages()
    return builds(folder, langs)


def default_name(folder: DataFolder, method: str, encoder: str) -> str:
    """A name that changes with the encoder and the dump, so that only the same vectors are reused."""
    return (
        "random"
        if method == "random"
        else f"encoder-{fingerprint(_settings(method, encoder), _inputs(folder, method))[:8]}"
    )


def create(folder: DataFolder, name: str, method: str, encoder: str) -> None:
    """Start an empty table, unless the same one is there. It keeps its token embeddings, to make later rows alike."""
    path, settings, inputs = folder.embeddings(name), _settings(method, encoder), _inputs(folder, method)
    with writing_to(folder.root), locked(path.parent):
        # A table of format 1 that has this name is of the same encoder, read in another way.
        if is_there(path, {key: value for key, value in settings.items() if key not in STATIC}, inputs):
            return
        with replacing(path) as draft:
            draft.mkdir()
            if method == "encoder":
                with needs_extra("train"):
                    from mboe_train.encoders import Encoder

                settings["width"] = save_tokens(Encoder.load(encoder), draft)
            VectorTable.write(draft)
            record_checksums(draft)
            identity = "random" if method == "random" else uuid.uuid4().hex
            write(EMBEDDINGS, draft, {"identity": identity, "settings": settings, "inputs": inputs})


def open_table(folder: DataFolder, name: str) -> VectorTable:
    if not (folder.embeddings(name) / MANIFEST).exists():
        choices = ", ".join(dict.fromkeys([*METHODS, *folder.names("embeddings")]))
        commands = {"complex": "mboe embed --triples FILE", "wikipedia2vec": "mboe embed en --method wikipedia2vec"}
        raise MboeError(
            f"There are no embeddings '{name}' in {folder.root}. The choices there are {choices}. "
            f"`{commands.get(name, 'mboe embed')}` makes more, "
            "and `mboe export` writes a model together with its own."
        )
    return VectorTable(folder.embeddings(name), saves_order=not folder.is_export)


def vectors_identity(folder: DataFolder, choice: str, encoder: str) -> str:
    """What tells the vectors that `--embeddings` asks for from all others, found without making them."""
    return (
        default_name(folder, choice, encoder) if choice in METHODS else open_table(folder, choice).manifest["identity"]
    )


class Embeddings:
    """A table of vectors, with the means to fill in the entities that it lacks."""

    def __init__(self, folder: DataFolder, table: VectorTable, device: Any) -> None:
        self.name, self.table = table.path.name, table
        self._settings = table.manifest["settings"]
        self.grows = self._settings["method"] in METHODS
        self._at_once = ITEMS_THROUGH_NETWORK if (table.path / "encoder").exists() else ITEMS_AT_ONCE
        self._pageless = np.empty(0, np.int64)
        self._has_told_of_stand_ins = False
        self._folder, self._device = folder, device

    @classmethod
    def chosen(cls, folder: DataFolder, choice: str, encoder: str, device: Any) -> "Embeddings":
        """What `--embeddings` asks for: a method, or the name of a table."""
        if choice not in METHODS:
            return cls(folder, open_table(folder, choice), device)
        name = default_name(folder, choice, encoder)
        create(folder, name, choice, encoder)
        return cls(folder, open_table(folder, name), device)

    def cover(self, items: Array) -> None:
        """Give a vector to every item that can have one. `encoder` needs a page in some built language."""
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
        with progress("making entity vectors", len(missing), "entities") as advance:
            for start in range(0, len(missing), self._at_once):
                self.table.fill(missing[start : start + self._at_once], self.make)
                advance(min(self._at_once, len(missing) - start))
        self._leave_out(missing[self.table.rows(missing) < 0])

    def _leave_out(self, lost: Array) -> None:
        if len(lost):
            warn(f"Left out entities that have no page to make a vector from, such as Q{lost[0]}: {len(lost):,}.")
            self._pageless = np.union1d(self._pageless, lost)

    def has(self, items: Array) -> Array:
        """Which of some covered items have a vector."""
        return ~np.isin(items, self._pageless) if len(self._pageless) else np.ones(len(items), bool)

    def read(self, items: Array) -> Array:
        """As in the paper, an entity that a finished table lacks gets a random vector, which its QID fixes."""
        vectors = self.table.read(items)
        if not self.grows and (is_missing := self.table.rows(items) < 0).any():
            # Adding two of a few thousand halves is quick, and gives millions of different vectors.
            hashes = items[is_missing].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            first, second = np.divmod(hashes >> np.uint64(64 - 2 * STAND_IN_BITS), 1 << STAND_IN_BITS)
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

    @cached_property
    def static(self) -> StaticEncoder | None:
        """What made the vectors, if they come from token embeddings."""
        return (
            StaticEncoder(self.table.path, self._settings["max_tokens"])
            if STATIC.items() <= self._settings.items()
            else None
        )

    @cached_property
    def _network(self) -> Any:
        with needs_extra("train"):
            from mboe_train.encoders import Encoder

        return Encoder.load(self.table.path / "encoder")

    def make(self, items: Array) -> tuple[Array, Array]:
        """Those of the items that can have a vector, and their vectors. Nothing is saved."""
        if self._settings["method"] == "random":
            return items, np.stack([self._random(item) for item in items.tolist()])
        descriptions = describe(self._folder, self.table.path, items)
        described, texts = np.array(list(descriptions), np.int64), list(descriptions.values())
        if not texts:
            return described, np.empty((0, self.table.width))
        return described, self.static.encode(texts) if self.static else self._through_network(texts)

    def _through_network(self, texts: list[str]) -> Array:
        """A table of format 1 has the mean of each text's final hidden states, and goes on that way."""
        encoder = self._network
        from mboe_core.devices import choose_device
        from mboe_train.devices import autocast

        tokens = encoder.tokenise(texts, self._settings["max_tokens"])
        vectors: Array = encoder.mean_states(tokens, choose_device(self._device), autocast)
        encoder.network.cpu()
        return vectors
