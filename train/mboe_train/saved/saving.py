"""A model on disk: the fine-tuned encoder as Hugging Face saves it, the other weights, a manifest and a card."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from mboe_core.artifacts import MANIFEST, Format, replacing
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.borrowed import BorrowedTable
from mboe_train.embeddings.on_demand import Embeddings, create, open_table
from mboe_train.model.encoders import Encoder
from mboe_train.model.examples import Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.network import EntityEmbedding, MBoE
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import Recipe
from mboe_train.model.settings import Settings
from mboe_train.saved.card import model_card

MODEL = Format("model", 1)
HEAD, CARD = "head.safetensors", "README.md"


def check_free(path: Path, force: bool) -> None:
    if (path / MANIFEST).exists():
        MODEL.read(path)
        if not force:
            raise MboeError(f"There is already a model at {path}. Choose another name, or use --force (force=True).")
    elif path.is_file() or any(path.glob("*")):
        raise MboeError(f"{path} holds something that is not a model. Choose another name.")


def save(predictor: Predictor, path: Path, force: bool) -> None:
    check_free(path, force)
    embeddings, state = predictor.embeddings, predictor.model.state_dict()
    head = {name: value.cpu().contiguous() for name, value in state.items() if not name.startswith("encoder.")}
    dictionary = predictor.reader.detector.dictionary(predictor.lang) if embeddings else None
    manifest = {
        "lang": predictor.lang,
        "settings": asdict(predictor.settings),
        "recipe": asdict(predictor.model.recipe),
        "labels": asdict(predictor.labels),
        "data": str(predictor.folder.root),
        "dictionary": dictionary and dictionary.source,
        "embeddings": embeddings and {"name": embeddings.name, "identity": embeddings.table.manifest["identity"]},
        "training": predictor.record,
    }
    with writing_to(path.parent), replacing(path) as draft:
        draft.mkdir()
        predictor.encoder.save(draft / "encoder")
        save_file(head | {"trained_items": torch.tensor(predictor.trained_items)}, draft / HEAD)
        write_description(draft, path.name, manifest)


def write_description(folder: Path, name: str, manifest: dict[str, Any]) -> None:
    card = model_card(name, manifest)
    with replacing(folder / CARD) as draft:
        draft.write_text(card, "utf-8")
    MODEL.write(folder, manifest)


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


def load(path: Path, folder: DataFolder | None, device: torch.device, read_only: bool = False) -> Predictor:
    """An export is its own data folder, and is never written to. Otherwise new vectors are saved in their table."""
    manifest = MODEL.read(path)
    is_export = "exported" in manifest
    folder = DataFolder.at(path) if is_export else folder or home_of(path, manifest)
    embeddings = entities = None
    if (table := table_of(path, manifest, folder)) is not None:
        embeddings = Embeddings(folder, BorrowedTable(table.path) if is_export or read_only else table, device)
    encoder, labels = Encoder.load(path / "encoder"), LabelSet(**manifest["labels"])
    try:
        head = load_file(path / HEAD)
    except (SafetensorError, FileNotFoundError) as error:
        raise MboeError(f"{path / HEAD} is damaged: {error}. Copy the model again.") from error
    trained = head.pop("trained_items").numpy()
    if embeddings:
        entities = EntityEmbedding(embeddings.table.width, encoder.width, len(trained))
    recipe = Recipe(**manifest["recipe"] | {"features": tuple(manifest["recipe"]["features"])})
    model = MBoE(recipe, encoder.network, len(labels.names), entities)
    model.load_state_dict(encoder.network.state_dict(prefix="encoder.") | head)
    settings = Settings(**manifest["settings"])
    parts = (labels, encoder, Reader(folder, encoder, settings, recipe), model.to(device), embeddings, trained, device)
    return Predictor(folder, settings, manifest["lang"], *parts, manifest["training"])
