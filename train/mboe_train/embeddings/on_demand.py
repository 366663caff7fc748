"""Vectors that are made when their entity is first met: `encoder` and `random`."""

import uuid
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mboe_core.artifacts import MANIFEST, fingerprint, locked, replacing
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array
from mboe_core.progress import progress
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings.descriptions import describe
from mboe_train.embeddings.tables import builds, is_there
from mboe_train.encoders import Encoder, autocast

METHODS = ("encoder", "random")
RANDOM_WIDTH = 768
MAX_TOKENS, BATCH_TOKENS = 64, 4096
# Each lot of items costs one pass over the texts table, and is saved before the next begins.
ITEMS_AT_ONCE = 100_000


def _settings(method: str, encoder: str) -> dict[str, Any]:
    if method == "random":
        return {"method": method, "width": RANDOM_WIDTH}
    files = sorted(Path(encoder).glob("*")) if Path(encoder).is_dir() else []
    state = fingerprint([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    return {"method": method, "encoder": encoder, "encoder_files": state if files else None, "max_tokens": MAX_TOKENS}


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
    """Start an empty table, unless the same one is there. It keeps a copy of its encoder, to make later rows alike."""
    path, settings, inputs = folder.embeddings(name), _settings(method, encoder), _inputs(folder, method)
    with writing_to(folder.root), locked(path.parent):
        if is_there(path, settings, inputs):
            return
        with replacing(path) as draft:
            draft.mkdir()
            if method == "encoder":
                loaded = Encoder.load(encoder)
                loaded.save(draft / "encoder")
                settings["width"] = loaded.width
            VectorTable.write(draft)
            identity = "random" if method == "random" else uuid.uuid4().hex
            EMBEDDINGS.write(draft, {"identity": identity, "settings": settings, "inputs": inputs})


class Embeddings:
    """A table of vectors, with the means to fill in the entities that it lacks."""

    def __init__(self, folder: DataFolder, name: str, device: torch.device) -> None:
        if not (folder.embeddings(name) / MANIFEST).exists():
            choices = ", ".join(dict.fromkeys([*METHODS, *folder.names("embeddings")]))
            raise MboeError(
                f"There are no embeddings '{name}' in {folder.root}. The choices there are {choices}. "
                "`mboe embed` makes more, and a model that is moved needs its folder under embeddings/ too."
            )
        self.name, self.table = name, VectorTable(folder.embeddings(name))
        self._folder, self._device = folder, device
        self._encoder: Encoder | None = None

    @classmethod
    def chosen(cls, folder: DataFolder, choice: str, encoder: str, device: torch.device) -> "Embeddings":
        """What `--embeddings` asks for: a method, or the name of a table."""
        if choice not in METHODS:
            return cls(folder, choice, device)
        name = default_name(folder, choice, encoder)
        create(folder, name, choice, encoder)
        return cls(folder, name, device)

    def cover(self, items: Array) -> None:
        """Give a vector to every item that can have one. `encoder` needs a page in some built language."""
        missing = np.unique(items[self.table.rows(items) < 0])
        if not len(missing):
            return
        with progress("making entity vectors", len(missing), "entities") as advance:
            for start in range(0, len(missing), ITEMS_AT_ONCE):
                lot = missing[start : start + ITEMS_AT_ONCE]
                if self.table.manifest["settings"]["method"] == "random":
                    self.table.add(lot, np.stack([self._random(item) for item in lot.tolist()]))
                    advance(len(lot))
                elif descriptions := describe(self._folder, lot):
                    self.table.add(np.array(list(descriptions)), self._encode(list(descriptions.values()), advance))

    def _random(self, item: int) -> Array:
        return np.random.default_rng(item).standard_normal(self.table.width, np.float32)

    @torch.inference_mode()
    def _encode(self, texts: list[str], advance: Any) -> Array:
        """The mean of each text's final hidden states."""
        encoder = self._encoder = self._encoder or Encoder.load(self.table.path / "encoder")
        encoder.network.to(self._device).eval()
        tokens = encoder.tokenise(texts, self.table.manifest["settings"]["max_tokens"])
        order = sorted(range(len(texts)), key=lambda at: -len(tokens[at]))
        vectors, done = np.empty((len(texts), encoder.width), np.float16), 0
        while done < len(order):
            batch = order[done : done + BATCH_TOKENS // max(len(tokens[order[done]]), 1)]
            ids, mask = encoder.pad([tokens[at] for at in batch], self._device)
            with autocast(self._device):
                states = encoder.network(input_ids=ids, attention_mask=mask).last_hidden_state
            vectors[batch] = ((states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu().numpy()
            done += len(batch)
            advance(len(batch))
        encoder.network.cpu()
        return vectors
