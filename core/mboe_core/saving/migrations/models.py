"""Upgrading the classifiers and tables of entity vectors that earlier releases saved.

`upgrading.py` runs each of `STEPS` on a *draft*, a working copy of a saved folder, whose `manifest` is its JSON
description. The draft's files are links to the originals, so a step may remove or replace one, but never write into it.
`draft.add` writes whole arrays, `start` and `append` write one in parts, and `declare` records an existing file as an
array of a dtype and shape. `finish` writes the checksums and the manifest.

A model's *head* is all its weights outside the text encoder. An *export* is a model that was saved with its own
dictionaries (`stores/`) and vectors (`embeddings/`). An *item* is the number in a Wikidata id: 17 for Q17.
"""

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

# The files in which formats 1 and 2 kept a model's head.
NETWORK_HEAD = "head.safetensors"
LINEAR_HEAD = "head.npz"
OLD_HEADS = (NETWORK_HEAD, LINEAR_HEAD)
CLASSIFIER_VERSION = "_version"  # the key of a pickled `Classifier`'s version, which the first ones lack
# Settings that were added later, each with the value that gives the earlier behaviour.
_LATER_SETTINGS = {
    "windows": 1,
    "overlap": "longest",
    "min_commonness": 0.03,
    "min_link_probability": 0.01,
    "word_forms": True,
    "class_weight": None,
}
_WITHOUT_CHOICE_OF_VECTORS = ("text", "quick-text", "frozen", "random", "complex")
_DESCRIPTIONS_IN_BLOCK = 64
# A network's weights that format 4 renamed, and the arrays of the temperature that it dropped.
_RENAMED = {"attention": "entities.attention", "entities.offsets.weight": "offsets.weight"}
_DISTANCE_ARRAYS = ("text_centre", "whitening", "fading")
# Format 3 halved its trust in the text at a distance of about 1.4. This intercept and slope follow that curve.
_GATE = (11.5, 8.0)
_FALLBACK_TEMPERATURE = 10
# Format 3 weighted a bag's entities by neither link probability nor position, and shrank their mean by a count of 3.
_BAG_WEIGHTING = (0, np.inf, 3)


def classifier_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a pickled `Classifier`, with values for any that were added after it was pickled."""
    # `names` is the user's own list of names to link, if there is one.
    state = {**_LATER_SETTINGS, "names": None, **state}
    # Before version 2, `embeddings` defaulted to "encoder". A recipe that ignores the setting accepts only its default.
    is_old = state.pop(CLASSIFIER_VERSION, 1) < 2
    if is_old and state["embeddings"] == "encoder" and state["recipe"] in _WITHOUT_CHOICE_OF_VECTORS:
        state["embeddings"] = "contexts"
    return state


@contextmanager
def _converting(file: Path) -> Iterator[Path]:
    """Wrap the reading of an old-format file: report a failure as damage, and on success remove the file.

    The file may have had no checksum, so reading it is the first chance to find damage.
    """
    try:
        yield file
    except (MboeError, ImportError):
        raise
    except Exception as error:  # Each library raises its own kinds of error.
        # An error of the system's, such as a full disk, does not mean that the file is damaged.
        if getattr(error, "errno", None) and file.exists():
            raise
        raise MboeError(
            f"{file.name} is missing or damaged, so its folder cannot be upgraded. Copy it again."
        ) from error
    file.unlink()


def _inner_draft(path: Path, kind: str) -> Draft:
    """Start a saved folder with its own manifest, in format 1, inside the folder that is being upgraded."""
    return Draft(path, {"kind": kind, "format": 1})


def _read_npz(file: Path) -> dict[str, Any]:
    with _converting(file), np.load(file) as saved:
        return dict(saved)


def _read_safetensors(file: Path) -> dict[str, Any]:
    from safetensors.numpy import load_file

    with _converting(file):
        return dict(load_file(file))


def _upgrade_model(draft: Draft) -> None:
    """Upgrade a classifier to format 3: fill in the newer fields, and turn its weights into plain arrays.

    This handles formats 1 and 2 alike, because the second release relabelled a format 1 model as format 2 when it
    adapted the model to another language.
    """
    manifest = draft.manifest
    # The recipe's `text` is the source of a text's vector. A frozen sentence encoder, or none, means a linear model.
    is_linear = manifest["recipe"]["text"] in ("sentence", "none")
    manifest["settings"] = _LATER_SETTINGS | manifest["settings"]
    manifest["labels"].setdefault("threshold", 0.5)
    manifest["training"].setdefault("warnings", [])
    # These are the languages that the model was adapted to, how many of the user's own names it holds, and the
    # encoders that were loaded from local paths.
    for key, default in (("adapted", []), ("names", 0), ("local_encoders", [])):
        manifest.setdefault(key, default)
    # A test set was named by its whole path, which a published model card must not show. So "test /home/me/a.csv"
    # becomes "test a.csv".
    for row in manifest["training"].get("scores", ()):
        row["split"] = re.sub(r"^test .*/", "test ", row["split"])

    head = _read_npz(draft.path / LINEAR_HEAD) if is_linear else _read_safetensors(draft.path / NETWORK_HEAD)
    # Newer models lower their confidence for a text that is far from the training set. These values turn that off.
    # `fading` is the strength of the effect, `text_centre` and `whitening` define a Mahalanobis distance, and `common`
    # is the training texts' centroid. `centres_bags` is whether a language's mean entity vector is subtracted.
    head["fading"] = np.zeros((), np.float32)
    if is_linear:
        # The linear head's `text` has a row for each dimension of a text's vector.
        head["common"] = np.zeros((len(head["text"]), 0), np.float32)
    else:
        head["centres_bags"] = np.array(False)
        head |= {"text_centre": np.zeros(1, np.float32), "whitening": np.zeros((0, 0), np.float32)}
    (draft.path / "head").mkdir()
    draft.add({f"head/{name}": array for name, array in head.items()})
    # Each adapted language's weights move from an .npz file to a folder of their own.
    for lang in manifest["adapted"]:
        adapter = _inner_draft(draft.path / "adapted" / lang, "adapter")
        adapter.add(_read_npz(draft.path / "adapted" / f"{lang}.npz"))
        adapter.finish()


def _plain_stacking(weights: Any, bias: Any, prefix: str = "") -> dict[str, Any]:
    """Return the arrays of a stacking that is only a weighted sum of the text's and the bag's scores, plus a bias."""
    arrays = {"weights": weights, "usual": np.zeros(len(bias)), "compression": 0, "bias": bias}
    return {prefix + name: np.array(values, np.float64) for name, values in arrays.items()}


def _old_linear_calibrator(head: dict[str, Any], has_entities: bool) -> dict[str, Any]:
    """Return the calibrator that stacks a format 3 linear model's scores as its own head did."""
    weights = np.array([1, head["bag_share"]])
    bias = head["bias"] - head["text_centre"].astype(np.float64) @ head["text"]
    stacking = _plain_stacking(weights, bias)
    if has_entities and head["whitening"].size:
        # Far from the training set, the head moved to the bag's classifier alone.
        fallback = _plain_stacking([0, 1], head["bag_bias"], "fallback_")
    elif head["fading"]:
        # With no bag, it raised the temperature there, which never changes the likeliest label.
        fallback = _plain_stacking(weights / _FALLBACK_TEMPERATURE, bias / _FALLBACK_TEMPERATURE, "fallback_")
    else:
        return stacking
    gate = {"centre": head["text_centre"], "whitening": head["whitening"], "gate": np.array(_GATE)}
    return stacking | fallback | gate


def _move_to_calibrator(draft: Draft) -> None:
    """Upgrade a classifier to format 4, in which a calibrator replaces each kind of head's own corrections.

    The calibrator stacks the scores of the text and of the entities. By a logistic `gate` on the text's Mahalanobis
    distance from the training set, it mixes in a second stacking, the fallback.
    """
    manifest = draft.manifest
    head = {name.removeprefix("head/"): np.array(draft[name]) for name in manifest["arrays"]}
    for name in manifest["arrays"]:
        (draft.path / name).unlink()
    manifest |= {"arrays": {}, "shapes": {}}

    if "bag_share" in head:  # only a linear model has this
        calibrator = _old_linear_calibrator(head, has_entities=bool(manifest["embeddings"]))
        weights = {name: head[name] for name in ("text", "centre", "entities")}
        weights["weighting"] = np.array(_BAG_WEIGHTING)
    else:
        calibrator = _plain_stacking([1, 1], np.zeros(len(manifest["labels"]["names"])))
        weights = {_RENAMED.get(name, name): array for name, array in head.items() if name not in _DISTANCE_ARRAYS}
        weights["bag_centring"] = weights.pop("centres_bags").astype(np.float64)  # all or nothing, as a share
    weights |= {f"calibrator.{name}": array for name, array in calibrator.items()}
    draft.add({f"head/{name}": array for name, array in weights.items()})
    if "exported" in manifest:
        # An export's stores and vectors are opened from its original folder, and are upgraded separately.
        remove(draft.path / "stores")
        remove(draft.path / "embeddings")


def _trim(file: Path, size: int) -> None:
    """Cut a file down to `size` bytes, or raise an error if it is shorter.

    The excess is a partial row from a writer that was killed. The next append overwrites it, so no checksum may cover
    it. The file is copied first, because it is a link to the original.
    """
    if file.stat().st_size < size:
        raise MboeError(f"{file.name} is damaged, so its folder cannot be upgraded. Copy it again.")
    if file.stat().st_size > size:
        with replacing(file) as copy:
            shutil.copyfile(file, copy)
            os.truncate(copy, size)


def _convert_descriptions(file: Path, draft: Draft) -> None:
    """Convert a Parquet file of entities' descriptions, in any order, to blocks of compressed JSON sorted by item.

    `block` holds the blocks end to end, `block_offsets` their byte offsets, and `first_item` each one's first item.
    """
    import duckdb

    for name, dtype in (("first_item", "<i8"), ("block", "|u1"), ("block_offsets", "<i8")):
        draft.start(name, dtype)
    written = 0
    draft.append("block_offsets", [written])
    with (
        _converting(file),
        tempfile.TemporaryDirectory() as spill,
        duckdb.connect(config={"temp_directory": spill, "memory_limit": "1GB"}) as connection,
    ):
        rows = connection.execute("from read_parquet(?) order by item", [str(file)])
        while block := rows.fetchmany(_DESCRIPTIONS_IN_BLOCK):
            packed = isal_zlib.compress(json.dumps(block, ensure_ascii=False).encode())
            written += len(packed)
            first_item, *_ = block[0]
            draft.append("first_item", [first_item])
            draft.append("block", np.frombuffer(packed, np.uint8))
            draft.append("block_offsets", [written])
    draft.finish()


def _upgrade_embeddings(draft: Draft) -> None:
    """Upgrade a table of entity vectors to format 3, in which each of its parts is a folder of plain arrays.

    This handles formats 1 and 2 alike, because the second release also appended rows to tables of format 1, and wrote
    `order.npy` into them.
    """
    path = draft.path
    settings = draft.manifest["settings"]
    if settings["method"] == "encoder":
        # The first release made its vectors with the whole network (see `network_vectors.py`).
        settings.setdefault("from", "network")
    item_bytes = np.dtype(np.int64).itemsize
    vector_bytes = settings["width"] * np.dtype(np.float16).itemsize
    rows = (path / "items.i64").stat().st_size // item_bytes
    _trim(path / "items.i64", rows * item_bytes)
    _trim(path / "vectors.f16", rows * vector_bytes)
    draft.declare("items.i64", "<i8")
    draft.declare("vectors.f16", "<f2", (-1, settings["width"]))

    # A table that is filled on demand may also hold an encoder's token embeddings, and the entities' descriptions.
    if (path / "tokens").exists():
        with _converting(path / "tokens/embeddings.npy") as file:
            tokens = _inner_draft(path / "tokens", "token embeddings")
            tokens.add({"embeddings": np.load(file, mmap_mode="r")})
        tokens.finish()
    if (path / "descriptions.parquet").exists():
        _convert_descriptions(path / "descriptions.parquet", _inner_draft(path / "descriptions", "descriptions"))

    # `order` has the items in ascending order with their row numbers. `prominent` is a copy of the rows that a search
    # for nearest neighbours scans. Either can be made again, so one that cannot be read is left out.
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


# By kind and format version, the step that upgrades a draft from that version. Format 2's steps handle format 1 too.
STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("model", 1): lambda _: None,
    ("model", 2): _upgrade_model,
    ("model", 3): _move_to_calibrator,
    ("embeddings", 1): lambda _: None,
    ("embeddings", 2): _upgrade_embeddings,
}
