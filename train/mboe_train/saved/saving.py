"""A model on disk: its encoder as Hugging Face saves it, its other weights as arrays, a manifest and a card."""

import pkgutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, needs_extra, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.checksums import CHECKSUMS, unlisted_files
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import is_scratch, locked, replacing
from mboe_core.saving.migrations.models import OLD_HEADS
from mboe_dictionaries.own_names.hashed import HashedNames
from mboe_dictionaries.own_names.matching import AnyNames
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.on_demand import Embeddings, create, fillable, open_table
from mboe_train.model.adapter import Adapter
from mboe_train.model.examples import Reader
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import saved_recipe
from mboe_train.model.settings import Settings
from mboe_train.model.static_text import words_for
from mboe_train.saved.card import model_card
from mboe_train.saved.sharing import ENCODERS, is_local

MODEL = Kind("model", 3)
ADAPTER = Kind("adapter", 1)
ENCODER = "encoder"
HEAD = "head"
ADAPTED = "adapted"
NAMES = "names.jsonl"
CARD = "README.md"
HASHED_NAMES = "names"
_FIX = "Copy the model again."
_CONTENTS = {MANIFEST, CHECKSUMS, CARD, ENCODER, HEAD, ADAPTED, NAMES, HASHED_NAMES, *OLD_HEADS}
_EXPORT_CONTENTS = {*_CONTENTS, "embeddings", "stores"}


def check_replaceable(path: Path, is_export: bool = False) -> None:
    """Refuse to replace a model or an export in whose folder the user has put something."""
    expected = _EXPORT_CONTENTS if is_export else _CONTENTS
    others = [
        entry for entry in sorted(path.iterdir()) if entry.name not in expected and not is_scratch(Path(entry.name))
    ]
    # A model whose checksums are missing or damaged can still be replaced.
    with suppress(MboeError):
        others += unlisted_files(path)
    if others:
        raise MboeError(
            f"{path} holds something other than {'an exported' if is_export else 'a'} model: "
            f"{others[0].relative_to(path)}. Replacing the model would delete it, so move it elsewhere first."
        )


def check_free(path: Path, force: bool) -> None:
    if (path / MANIFEST).exists():
        MODEL.parse((path / MANIFEST).read_bytes(), path)
        if not force:
            raise MboeError(f"There is already a model at {path}. Choose another name, or use --force.")
        check_replaceable(path)
    elif path.is_file() or any(path.glob("*")):
        raise MboeError(f"{path} holds something that is not a model. Choose another name.")


def _manifest_of(predictor: Predictor) -> dict[str, Any]:
    embeddings = predictor.embeddings
    own_names = predictor.reader.detector.names
    dictionary = predictor.reader.detector.dictionary(predictor.lang) if embeddings else None
    return {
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
        "names": own_names.count if own_names else 0,
    }


def save(predictor: Predictor, path: Path, force: bool) -> None:
    check_free(path, force)
    with MODEL.writing(path) as draft:
        if predictor.encoder:
            predictor.encoder.save(draft.path / ENCODER)
        write_head(draft, predictor.arrays())
        for lang, adapter in predictor.adapters.items():
            write_adapter(draft.path, lang, adapter)
        write_names(draft.path, predictor.reader.detector.names)
        write_card(draft.path, path.name, draft.finish(_manifest_of(predictor)))


def write_names(model: Path, names: AnyNames | None) -> None:
    if names and names.count:
        names.save(model / (HASHED_NAMES if isinstance(names, HashedNames) else NAMES))


def names_of(model: Artifact) -> AnyNames | None:
    """Return the own names that a model was saved with. Those of an export are hashed."""
    if not model.manifest["names"]:
        return None
    if (model.path / HASHED_NAMES).exists():
        return HashedNames.open(model.path / HASHED_NAMES)
    return OwnNames.read(model.path / NAMES)


def write_head(draft: Draft, arrays: Mapping[str, Array]) -> None:
    (draft.path / HEAD).mkdir()
    draft.add({f"{HEAD}/{name}": array for name, array in arrays.items()})


def head_of(model: Artifact) -> dict[str, Array]:
    return {name.removeprefix(f"{HEAD}/"): array for name, array in model.arrays.items()}


def write_adapter(model: Path, lang: str, adapter: Adapter) -> None:
    with ADAPTER.writing(model / ADAPTED / lang) as draft:
        draft.add(adapter._asdict())
        draft.finish()


def adapters_of(model: Artifact) -> dict[str, Adapter]:
    return {
        lang: Adapter(**ADAPTER.open(model.path / ADAPTED / lang, _FIX).arrays) for lang in model.manifest["adapted"]
    }


def write_card(folder: Path, name: str, manifest: dict[str, Any]) -> None:
    with replacing(folder / CARD) as file:
        file.write_text(model_card(name, manifest), "utf-8")


def open_model(path: Path) -> Artifact:
    return MODEL.open(path, _FIX)


def _manifest_to_change(path: Path) -> dict[str, Any]:
    model = open_model(path)
    if model.path != path:
        raise MboeError(
            f"{path} could not be upgraded where it lies, so it cannot be changed. "
            "Copy it to a folder that you can write to, and run the command from outside it."
        )
    return model.manifest


def add_adapter(path: Path, lang: str, adapter: Adapter) -> None:
    with writing_to(path.parent), locked(path.parent):
        adapted = sorted({*_manifest_to_change(path)["adapted"], lang})
        write_adapter(path, lang, adapter)
        write_card(path, path.name, MODEL.update(path, {"adapted": adapted}))


def add_to_record(path: Path, entries: dict[str, Any]) -> None:
    record = _manifest_to_change(path)["training"] | entries
    with writing_to(path.parent):
        write_card(path, path.name, MODEL.update(path, {"training": record}))


def home_of(path: Path, manifest: dict[str, Any]) -> DataFolder:
    """The data folder that a model lies in, else the one that it was trained in."""
    around = path.resolve().parent.parent
    is_inside = path.resolve().parent.name == "models" and (around / "stores").exists()
    return DataFolder.at(around if is_inside else manifest["data"])


def table_of(path: Path, manifest: dict[str, Any], folder: DataFolder, read_only: bool = False) -> VectorTable | None:
    """The vectors that a model was trained with, if it has entities."""
    if not manifest["embeddings"]:
        return None
    name = manifest["embeddings"]["name"]
    if name == "random" and not folder.embeddings(name).exists():
        create(folder, name, name, "")
    table = open_table(folder, name, read_only)
    if table.manifest["identity"] != manifest["embeddings"]["identity"]:
        raise MboeError(
            f"The embeddings '{name}' in {folder.root} are not those that {path} was trained with. "
            "Bring back that folder, or train the model again."
        )
    return fillable(table)


def load(path: Path, folder: DataFolder | None, device: Any, read_only: bool = False, names: Files = None) -> Predictor:
    """An export is its own data folder, and is never written to. Otherwise new vectors go in their table, if they can.

    `device` is a name, a device or None. A model with no encoder needs none, and loads without torch.
    `names` take the place of the model's own.
    """
    model = open_model(path)
    manifest = model.manifest
    folder = DataFolder.at(path) if "exported" in manifest else folder or home_of(path, manifest)
    recipe = saved_recipe(manifest["settings"]["recipe"], manifest["recipe"])
    settings = Settings(**manifest["settings"])
    table = table_of(path, manifest, folder, read_only)
    encoder = None
    if recipe.has_encoder:
        with needs_extra("train"):
            from mboe_core.runtime.devices import choose_device

        device = choose_device(device)
        encoder = settings.load_encoder(model.path / ENCODER)
    own_names = OwnNames.read(names) if names else names_of(model)
    embeddings = None if table is None else Embeddings(folder, table, device)
    predictor_class: type[Predictor] = pkgutil.resolve_name(recipe.method.predictor)
    return predictor_class.from_arrays(
        head_of(model),
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=manifest["lang"],
        labels=LabelSet(**manifest["labels"]),
        encoder=encoder,
        reader=Reader(
            folder, encoder, settings, recipe, own_names, words_for(recipe, folder, embeddings, manifest["lang"])
        ),
        embeddings=embeddings,
        record=manifest["training"],
        adapters=adapters_of(model),
        device=device,
    )


def packed(predictor: Predictor) -> dict[str, bytes]:
    """A model's files as plain bytes, for a pickle."""
    with tempfile.TemporaryDirectory() as scratch:
        save(predictor, path := Path(scratch, "model"), force=False)
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def unpacked(files: dict[str, bytes], device: str | None) -> Predictor:
    """Weights that are mapped stay readable after their files are removed."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        for name, contents in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(contents)
        return load(path, None, device)
