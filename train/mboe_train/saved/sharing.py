"""Remove what is private from an export, a model card or a report: local paths, and the user's own names and ids.

An export is a self-contained copy of a model, to give to others. The user's own names are rows that add a name to the
dictionaries, with a QID or an id of the user's own, or that block one. A lexicon is one language's mention dictionary.
"""

import json
import re
import shutil
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.qids import is_qid
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.hashed import PRIVATE, HashedNames
from mboe_dictionaries.own_names.reading import BLOCK, OwnName, OwnNames
from mboe_train.model.settings import MINILM

LOCAL = "(a local folder)"  # replaces the path of an encoder
ENCODER_SETTINGS = ("encoder", "sentence_encoder")


def is_local(encoder: str) -> bool:
    """Return whether an encoder's name is a local path: it is a folder here, or it cannot be a Hugging Face Hub id."""
    hub_id = r"\w[\w.-]*(/\w[\w.-]*)?"  # "name" or "owner/name"
    return Path(encoder).is_dir() or not re.fullmatch(hub_id, encoder)


def shared_settings(settings: Mapping[str, Any], local_encoders: Container[str] = ()) -> dict[str, Any]:
    """Return a copy of the settings with LOCAL in place of each encoder that is a local path.

    `local_encoders` are those that were local when the model was saved. They are needed because, seen from another
    working directory, a relative path such as `models/bert` would pass for a Hub id.
    """
    shared = dict(settings)
    for name in ENCODER_SETTINGS:
        if name in settings and (settings[name] in local_encoders or is_local(settings[name])):
            shared[name] = LOCAL
    return shared


def shared_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a model's manifest without its local paths."""
    settings = shared_settings(manifest["settings"], manifest["local_encoders"])
    # A local encoder also replaces the default sentence encoder (see `Settings.entity_encoder`), so the manifest must
    # not claim that the default was used. Only the recipe `frozen` still reads its text with that default, MINILM.
    if settings["encoder"] == LOCAL and settings["sentence_encoder"] == MINILM:
        settings["sentence_encoder"] = MINILM if manifest["recipe"]["text"] == "frozen" else LOCAL
    # `data` is the path of the data folder in which the model was trained.
    return manifest | {"settings": settings, "data": None, "local_encoders": []}


def in_half_precision(weights: dict[str, Array]) -> dict[str, Array]:
    """Return the weights with their floating-point matrices in float16, to save space. Loading widens them again."""
    return {
        name: array.astype(np.float16) if array.dtype.kind == "f" and array.ndim > 1 else array
        for name, array in weights.items()
    }


def copy_encoder(source: Path, target: Path, half: bool) -> None:
    """Copy an encoder's folder, without hidden files or the local paths in its configuration.

    With `half`, the matrices in its safetensors files are saved in half precision.
    """
    target.mkdir()
    for file in source.glob("[!.]*"):
        if file.name.endswith("config.json"):
            # Transformers records here the paths that it loaded from, and keeps those that its older versions recorded.
            config = json.loads(file.read_bytes())
            path_suffixes = ("name_or_path", "_file", "cache_dir")
            kept = {key: value for key, value in config.items() if not key.endswith(path_suffixes)}
            (target / file.name).write_text(json.dumps(kept, indent=2) + "\n", "utf-8")
        elif half and file.suffix == ".safetensors":
            from safetensors.numpy import load_file, save_file

            # Transformers expects this metadata, which marks the weights as PyTorch's.
            save_file(in_half_precision(load_file(file)), target / file.name, metadata={"format": "pt"})
        elif file.is_dir():
            copy_encoder(file, target / file.name, half)
        else:
            shutil.copyfile(file, target / file.name)


def _without_private_fields(name: OwnName) -> OwnName | None:
    """Return one of the user's names with only what affects a prediction, or None if the row has no effect.

    An id of the user's own becomes the placeholder PRIVATE. Types and titles are dropped, except a title that says
    which sense of the name is blocked.
    """
    qid = name.id if name.id and is_qid(name.id) else None
    if name.action != BLOCK:
        return name._replace(id=qid or PRIVATE, title=None, type=None)
    # No dictionary has a sense with an id of the user's own, so blocking by such an id alone does nothing.
    if name.id and not qid and not name.title:
        return None
    return name._replace(id=qid, type=None)


def shared_names(own_names: OwnNames, lexicons: Sequence[Lexicon]) -> HashedNames:
    """Return the user's names in the form that an export holds, which has no readable text.

    Each name first loses its private fields. `HashedNames.of` then takes the names that apply in each lexicon's
    language, folds them by that lexicon's rules of spelling, and keeps only their hashes. That is enough to find them
    in a document, because the matcher compares phrases by their hashes.
    """
    stripped = filter(None, map(_without_private_fields, own_names.names))
    distinct = tuple(dict.fromkeys(stripped))
    return HashedNames.of(OwnNames(distinct), lexicons)
