"""What may leave this machine, in an export, a card or a report: no local path, and no id of the user's own."""

import json
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mboe_core.qids import is_qid
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.reading import BLOCK, FALLBACK, Name, OwnNames
from mboe_train.model.settings import MINILM

LOCAL = "(a local folder)"
# Stands for every id of the user's own. A plain block would not do: it hides one span, and not the names inside it.
PRIVATE = "private"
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
    settings, record = shared_settings(manifest["settings"], manifest.get("local_encoders", ())), manifest["training"]
    # As in `Settings.entity_encoder`, the folder stood in for the sentence encoder.
    if settings["encoder"] == LOCAL and settings.get("sentence_encoder", MINILM) == MINILM:
        settings["sentence_encoder"] = MINILM if manifest["recipe"]["text"] == "frozen" else LOCAL
    if "scores" in record:
        # Earlier releases named a test set by its whole path.
        rows = [row | {"split": re.sub(r"^test .*/", "test ", row["split"])} for row in record["scores"]]
        record = record | {"scores": rows}
    return manifest | {"settings": settings, "training": record, "data": None, "local_encoders": []}


def remove_paths(encoder: Path) -> None:
    """Transformers notes in an encoder's files where it found them, and carries on the notes of earlier versions."""
    for path in encoder.glob("*config.json"):
        config = json.loads(path.read_bytes())
        kept = {key: value for key, value in config.items() if not key.endswith(("name_or_path", "_file", "cache_dir"))}
        path.write_text(json.dumps(kept, indent=2) + "\n", "utf-8")


def _bare(name: Name) -> Name | None:
    """Types and titles change no prediction, except the title of a sense that is blocked."""
    qid = name.id if name.id and is_qid(name.id) else None
    if name.action != BLOCK:
        return name._replace(id=qid or PRIVATE, title=None, type=None)
    # No dictionary has a sense with an id of the user's own.
    return None if name.id and not (qid or name.title) else name._replace(id=qid, type=None)


def shared_names(own: OwnNames, lexicons: Sequence[Lexicon]) -> OwnNames:
    """The rows that apply in one of these lexicons, in their order, with only what detection reads."""
    phrases, used = pl.Series([name.name for name in own.names], dtype=pl.String), set[int]()
    for lexicon in lexicons:
        is_known = lexicon.keys_of(phrases) >= 0
        used.update(
            at
            for at, name in enumerate(own.names)
            if name.lang in (None, lexicon.lang) and not (name.action == FALLBACK and is_known[at])
        )
    return OwnNames(tuple(dict.fromkeys(name for at in sorted(used) if (name := _bare(own.names[at])))))
