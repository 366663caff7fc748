"""The steps for classifiers, their exports and their pickles, and for tables of vectors."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from mboe_core.errors import MboeError
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import remove, replacing

NETWORK_HEAD = "head.safetensors"
LINEAR_HEAD = "head.npz"
OLD_HEADS = (NETWORK_HEAD, LINEAR_HEAD)
# What the releases did before each of these was a setting.
_LATER_SETTINGS = {
    "windows": 1,
    "overlap": "longest",
    "min_commonness": 0.03,
    "min_link_probability": 0.01,
    "word_forms": True,
    "class_weight": None,
}
_DESCRIPTIONS_IN_BLOCK = 64


def classifier_state(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled `Classifier`, with the arguments that came after it."""
    return {**_LATER_SETTINGS, "names": None, **state}


@contextmanager
def _converting(file: Path) -> Iterator[Path]:
    """The file leaves the draft once it has been read. It may have had no checksum."""
    try:
        yield file
    except (MboeError, ImportError):
        raise
    except Exception as error:  # each library has its own kinds
        if getattr(error, "errno", None) and file.exists():
            raise
        raise MboeError(
            f"{file.name} is missing or damaged, so its folder cannot be upgraded. Copy it again."
        ) from error
    file.unlink()


def _inner_draft(path: Path, kind: str) -> Draft:
    return Draft(path, {"kind": kind, "format": 1})


def _read_npz(file: Path) -> dict[str, Any]:
    with _converting(file), np.load(file) as saved:
        return dict(saved)


def _read_safetensors(file: Path) -> dict[str, Any]:
    from safetensors.numpy import load_file

    with _converting(file):
        return dict(load_file(file))


def _model(draft: Draft) -> None:
    """Both releases' models, since the second called a model of the first its own once it had adapted it."""
    manifest = draft.manifest
    is_linear = manifest["recipe"]["text"] in ("sentence", "none")
    manifest["settings"] = _LATER_SETTINGS | manifest["settings"]
    manifest["labels"].setdefault("threshold", 0.5)
    manifest["training"].setdefault("warnings", [])
    for key, default in (("adapted", []), ("names", 0), ("local_encoders", [])):
        manifest.setdefault(key, default)
    # A test set was named by its whole path, which a card must not show.
    for row in manifest["training"].get("scores", ()):
        row["split"] = re.sub(r"^test .*/", "test ", row["split"])

    head = _read_npz(draft.path / LINEAR_HEAD) if is_linear else _read_safetensors(draft.path / NETWORK_HEAD)
    # Their confidence did not fade with a text's distance from the training data.
    head["fading"] = np.zeros((), np.float32)
    if is_linear:
        head["common"] = np.zeros((len(head["text"]), 0), np.float32)
    else:
        head["centres_bags"] = np.array(False)
        head |= {"text_centre": np.zeros(1, np.float32), "whitening": np.zeros((0, 0), np.float32)}
    (draft.path / "head").mkdir()
    draft.add({f"head/{name}": array for name, array in head.items()})
    for lang in manifest["adapted"]:
        adapter = _inner_draft(draft.path / "adapted" / lang, "adapter")
        adapter.add(_read_npz(draft.path / "adapted" / f"{lang}.npz"))
        adapter.finish()
    if "exported" in manifest:
        # These are opened where the export lies, and upgraded by themselves.
        remove(draft.path / "stores")
        remove(draft.path / "embeddings")


def _trim(file: Path, size: int) -> None:
    """What a killed writer left will be overwritten, so it must not go into a checksum."""
    if file.stat().st_size < size:
        raise MboeError(f"{file.name} is damaged, so its folder cannot be upgraded. Copy it again.")
    if file.stat().st_size > size:
        with replacing(file) as copy:
            shutil.copyfile(file, copy)
            os.truncate(copy, size)


def _descriptions(file: Path, draft: Draft) -> None:
    """From one Parquet file in any order, to sorted blocks of compressed JSON."""
    import duckdb

    for name, dtype in (("first_item", "<i8"), ("block", "|u1"), ("block_offsets", "<i8")):
        draft.start(name, dtype)
    draft.append("block_offsets", [written := 0])
    with (
        _converting(file),
        tempfile.TemporaryDirectory() as spill,
        duckdb.connect(config={"temp_directory": spill, "memory_limit": "1GB"}) as connection,
    ):
        rows = connection.execute("from read_parquet(?) order by item", [str(file)])
        while block := rows.fetchmany(_DESCRIPTIONS_IN_BLOCK):
            packed = isal_zlib.compress(json.dumps(block, ensure_ascii=False).encode())
            written += len(packed)
            draft.append("first_item", [block[0][0]])
            draft.append("block", np.frombuffer(packed, np.uint8))
            draft.append("block_offsets", [written])
    draft.finish()


def _embeddings(draft: Draft) -> None:
    """Both releases' tables, since the second appended to those of the first, and saved their order."""
    path = draft.path
    settings = draft.manifest["settings"]
    if settings["method"] == "encoder":
        settings.setdefault("from", "network")
    rows = (path / "items.i64").stat().st_size // 8
    _trim(path / "items.i64", rows * 8)
    _trim(path / "vectors.f16", rows * settings["width"] * 2)
    draft.declare("items.i64", "<i8")
    draft.declare("vectors.f16", "<f2", (-1, settings["width"]))

    if (path / "tokens").exists():
        with _converting(path / "tokens/embeddings.npy") as file:
            tokens = _inner_draft(path / "tokens", "token embeddings")
            tokens.add({"embeddings": np.load(file, mmap_mode="r")})
        tokens.finish()
    if (path / "descriptions.parquet").exists():
        _descriptions(path / "descriptions.parquet", _inner_draft(path / "descriptions", "descriptions"))

    # Either of these can be made again, so one that cannot be read is left out.
    with suppress(FileNotFoundError, ValueError, EOFError):
        items_and_rows = np.load(path / "order.npy", mmap_mode="r")
        order = _inner_draft(path / "order", "row order")
        order.start("items_and_rows", "<i8", (2, -1))
        order.append("items_and_rows", items_and_rows)
        order.finish()
    with suppress(FileNotFoundError, ValueError, EOFError):
        chosen = np.load(path / "prominent.npy", mmap_mode="r")
        prominent = _inner_draft(path / "prominent", "prominent rows")
        prominent.add({"items": chosen["item"], "vectors": chosen["vector"]})
        prominent.finish()
    remove(path / "order.npy")
    remove(path / "prominent.npy")


STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("model", 1): lambda _: None,
    ("model", 2): _model,
    ("embeddings", 1): lambda _: None,
    ("embeddings", 2): _embeddings,
}
