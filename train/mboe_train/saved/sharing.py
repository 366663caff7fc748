"""What may leave this machine, in an export, a card or a report: no local path, and no name or id of the user's."""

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

LOCAL = "(a local folder)"
ENCODERS = ("encoder", "sentence_encoder")


def is_local(encoder: str) -> bool:
    """Whether it is a folder here, or else cannot be an id on the Hugging Face Hub."""
    return Path(encoder).is_dir() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", encoder)


def shared_settings(settings: Mapping[str, Any], folders: Container[str] = ()) -> dict[str, Any]:
    """`folders` were local when the model was saved. From another directory, `models/bert` would pass for an id."""
    local = {name for name in ENCODERS if name in settings and (settings[name] in folders or is_local(settings[name]))}
    return {**settings, **dict.fromkeys(local, LOCAL)}


def shared_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """A model's manifest, without its paths."""
    settings = shared_settings(manifest["settings"], manifest["local_encoders"])
    # As in `Settings.entity_encoder`, the folder stood in for the sentence encoder.
    if settings["encoder"] == LOCAL and settings["sentence_encoder"] == MINILM:
        settings["sentence_encoder"] = MINILM if manifest["recipe"]["text"] == "frozen" else LOCAL
    return manifest | {"settings": settings, "data": None, "local_encoders": []}


def halved(weights: dict[str, Array]) -> dict[str, Array]:
    """With the matrices in half precision. They are loaded in full precision as before."""
    return {
        name: array.astype(np.float16) if array.dtype.kind == "f" and array.ndim > 1 else array
        for name, array in weights.items()
    }


def copy_encoder(source: Path, target: Path, half: bool) -> None:
    target.mkdir()
    for file in source.glob("[!.]*"):
        if file.name.endswith("config.json"):
            # Transformers notes here where it found an encoder, and carries on the notes of earlier versions.
            config = json.loads(file.read_bytes())
            paths = ("name_or_path", "_file", "cache_dir")
            kept = {key: value for key, value in config.items() if not key.endswith(paths)}
            (target / file.name).write_text(json.dumps(kept, indent=2) + "\n", "utf-8")
        elif half and file.suffix == ".safetensors":
            from safetensors.numpy import load_file, save_file

            save_file(halved(load_file(file)), target / file.name, {"format": "pt"})
        elif file.is_dir():
            copy_encoder(file, target / file.name, half)
        else:
            shutil.copyfile(file, target / file.name)


def _bare(name: OwnName) -> OwnName | None:
    """Types and titles change no prediction, except the title of a sense that is blocked."""
    qid = name.id if name.id and is_qid(name.id) else None
    if name.action != BLOCK:
        return name._replace(id=qid or PRIVATE, title=None, type=None)
    # No dictionary has a sense with an id of the user's own.
    return None if name.id and not (qid or name.title) else name._replace(id=qid, type=None)


def shared_names(own_names: OwnNames, lexicons: Sequence[Lexicon]) -> HashedNames:
    """Hash the rows that apply in one of these lexicons, with only what detection reads."""
    bare_names = filter(None, map(_bare, own_names.names))
    return HashedNames.of(OwnNames(tuple(dict.fromkeys(bare_names))), lexicons)
