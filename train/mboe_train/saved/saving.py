"""A model on disk: its encoder as Hugging Face saves it, the other weights, a manifest and a card."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.errors import MboeError, needs_extra, writing_to
from mboe_core.folder import DataFolder
from mboe_core.mapped import read_arrays
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import MANIFEST, locked, replacing
from mboe_core.saving.old import check_intact, record_checksums, write
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.borrowed import BorrowedTable
from mboe_train.embeddings.on_demand import Embeddings, create, open_table
from mboe_train.model.adapter import Adapter
from mboe_train.model.examples import Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.linear import Head, LinearPredictor
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import saved_recipe
from mboe_train.model.settings import Settings
from mboe_train.saved.card import model_card
from mboe_train.saved.sharing import ENCODERS, is_local

MODEL = Kind("model", 2)
HEAD, LINEAR_HEAD, ADAPTED, CARD = "head.safetensors", "head.npz", "adapted", "README.md"
NAMES = "names.jsonl"


def check_free(path: Path, force: bool) -> None:
    if (path / MANIFEST).exists():
        MODEL.read(path)
        if not force:
            raise MboeError(f"There is already a model at {path}. Choose another name, or use --force.")
    elif path.is_file() or any(path.glob("*")):
        raise MboeError(f"{path} holds something that is not a model. Choose another name.")


def save(predictor: Predictor, path: Path, force: bool) -> None:
    check_free(path, force)
    embeddings = predictor.embeddings
    dictionary = predictor.reader.detector.dictionary(predictor.lang) if embeddings else None
    manifest = {
        "lang": predictor.lang,
        "settings": asdict(predictor.settings),
        "local_encoders": [value for name in ENCODERS if is_local(value := getattr(predictor.settings, name))],
        "recipe": predictor.recipe.to_manifest(),
        "labels": asdict(predictor.labels),
        "data": str(predictor.folder.root),
        "dictionary": dictionary and dictionary.source,
        "embeddings": embeddings and {"name": embeddings.name, "identity": embeddings.table.manifest["identity"]},
        "training": predictor.record,
        "adapted": sorted(predictor.adapters),
        "names": len(names.names) if (names := predictor.reader.detector.names) else 0,
    }
    with writing_to(path.parent), replacing(path) as draft:
        draft.mkdir()
        if predictor.encoder:
            predictor.encoder.save(draft / "encoder")
        if isinstance(predictor, LinearPredictor):
            write_arrays(draft / LINEAR_HEAD, predictor.head)
        else:
            from mboe_train.saved.networks import save_head

            save_head(predictor, draft / HEAD)
        for lang, adapter in predictor.adapters.items():
            write_arrays(draft / ADAPTED / f"{lang}.npz", adapter)
        if names and names.names:
            names.save(draft / NAMES)
        record_checksums(draft)
        write_description(draft, path.name, manifest)


def write_arrays(path: Path, arrays: Head | Adapter) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays._asdict())


def add_adapter(path: Path, lang: str, adapter: Adapter) -> None:
    with writing_to(path.parent), locked(path.parent):
        write_arrays(path / ADAPTED / f"{lang}.npz", adapter)
        record_checksums(path, [path / ADAPTED / f"{lang}.npz"])
        manifest = MODEL.read(path)
        adapted = {"format": MODEL.version, "adapted": sorted({*manifest.get("adapted", ()), lang})}
        write_description(path, path.name, manifest | adapted)


def write_description(folder: Path, name: str, manifest: dict[str, Any]) -> None:
    card = model_card(name, manifest)
    with replacing(folder / CARD) as draft:
        draft.write_text(card, "utf-8")
    write(MODEL, folder, manifest)


def add_to_record(path: Path, entries: dict[str, Any]) -> None:
    manifest = MODEL.read(path)
    with writing_to(path.parent):
        write_description(path, path.name, manifest | {"training": manifest["training"] | entries})


def home_of(path: Path, manifest: dict[str, Any]) -> DataFolder:
    """The data folder that a model lies in, else the one that it was trained in."""
    around = path.resolve().parent.parent
    is_inside = path.resolve().parent.name == "models" and (around / "stores").exists()
    return DataFolder.at(around if is_inside else manifest["data"])


def table_of(path: Path, manifest: dict[str, Any], folder: DataFolder) -> VectorTable | None:
    """The vectors that a model was trained with, if it has entities."""
    if not manifest["embeddings"]:
        return None
    name = manifest["embeddings"]["name"]
    if name == "random" and not folder.embeddings(name).exists():
        create(folder, name, name, "")
    table = open_table(folder, name)
    if table.manifest["identity"] != manifest["embeddings"]["identity"]:
        raise MboeError(
            f"The embeddings '{name}' in {folder.root} are not those that {path} was trained with. "
            "Bring back that folder, or train the model again."
        )
    return table


def load(path: Path, folder: DataFolder | None, device: Any, read_only: bool = False, names: Files = None) -> Predictor:
    """An export is its own data folder, and is never written to. Otherwise new vectors go in their table, if they can.

    `device` is a name, a device or None. A model with no encoder needs none, and loads without torch.
    `names` take the place of the model's own.
    """
    manifest = MODEL.read(path)
    check_intact(path, "Copy the model again.")
    is_export = "exported" in manifest
    folder = DataFolder.at(path) if is_export else folder or home_of(path, manifest)
    recipe = saved_recipe(manifest["settings"]["recipe"], manifest["recipe"])
    settings, table, encoder = Settings(**manifest["settings"]), table_of(path, manifest, folder), None
    if recipe.text != "none":
        with needs_extra("train"):
            from mboe_core.devices import choose_device
            from mboe_train.encoders import Encoder

        device, encoder = choose_device(device), Encoder.load(path / "encoder")
    if table is not None and (folder.is_export or read_only or not os.access(table.path, os.W_OK)):
        table = BorrowedTable(table.path)
    adapters = {lang: path / ADAPTED / f"{lang}.npz" for lang in manifest.get("adapted", ())}
    parts = {
        "folder": folder,
        "settings": settings,
        "recipe": recipe,
        "lang": manifest["lang"],
        "labels": LabelSet(**manifest["labels"]),
        "encoder": encoder,
        "reader": Reader(
            folder, encoder, settings, recipe, OwnNames.read(names or (path / NAMES if manifest.get("names") else None))
        ),
        "embeddings": None if table is None else Embeddings(folder, table, device),
        "record": manifest["training"],
        "adapters": {lang: Adapter(*read_arrays(file, Adapter._fields)) for lang, file in adapters.items()},
        "device": device,
    }
    if recipe.is_linear:
        return LinearPredictor(**parts, head=Head(*read_arrays(path / LINEAR_HEAD, Head._fields)))
    from mboe_train.saved.networks import with_head

    return with_head(parts, path / HEAD)
