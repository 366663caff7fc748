"""Save a trained classifier (a `Predictor`) in a folder, and load it again.

    manifest.json  the settings, the labels, the record of training, and which entity vectors the model needs
    README.md      the model card
    encoder/       the text encoder, as Hugging Face saves it, if the model has one
    head/          the other weights and the calibrator, as arrays
    adapted/LANG/  an adapter: a small model whose logits are added for documents in one language
    names.jsonl    the user's own names for entities, if any; an export has `names/`, with their hashes, instead

A model relies on its data folder for the dictionaries and the table of entity vectors. An export (see `exporting.py`)
has its own. An `Artifact` is a saved folder that has been opened, with its manifest and arrays, and a `Draft` is one
that is being written, and appears only when it is complete.
"""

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
from mboe_train.model.calibration import Calibrator
from mboe_train.model.examples import Reader, text_side
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import Recipe, saved_recipe
from mboe_train.model.settings import Settings
from mboe_train.saved.card import model_card
from mboe_train.saved.sharing import ENCODER_SETTINGS, is_local

MODEL = Kind("model", 4)
ADAPTER = Kind("adapter", 1)
ENCODER = "encoder"
HEAD = "head"
ADAPTED = "adapted"
NAMES = "names.jsonl"
CARD = "README.md"
HASHED_NAMES = "names"
_DAMAGE_ADVICE = "Copy the model again."
# All that mboe itself puts in a model's folder. OLD_HEADS are the files of older formats.
_CONTENTS = {MANIFEST, CHECKSUMS, CARD, ENCODER, HEAD, ADAPTED, NAMES, HASHED_NAMES, *OLD_HEADS}
_EXPORT_CONTENTS = {*_CONTENTS, "embeddings", "stores"}


def check_replaceable(path: Path, is_export: bool = False) -> None:
    """Raise an error if the folder of a model or an export has a file of the user's, which replacing would delete."""
    expected = _EXPORT_CONTENTS if is_export else _CONTENTS
    # `is_scratch` recognises mboe's own locks and unfinished writes.
    foreign = [
        entry for entry in sorted(path.iterdir()) if entry.name not in expected and not is_scratch(Path(entry.name))
    ]
    # Also look for files, at any depth, that the checksums do not list. A model whose checksums are missing or damaged
    # can still be replaced.
    with suppress(MboeError):
        foreign += unlisted_files(path)
    if foreign:
        raise MboeError(
            f"{path} holds something other than {'an exported' if is_export else 'a'} model: "
            f"{foreign[0].relative_to(path)}. Replacing the model would delete it, so move it elsewhere first."
        )


def check_free(path: Path, force: bool) -> None:
    """Raise an error unless a model may be saved at `path`: it is new or empty, or has a model and `force` is set."""
    if (path / MANIFEST).exists():
        MODEL.parse((path / MANIFEST).read_bytes(), path)  # raises an error if this is no model's manifest
        if not force:
            raise MboeError(f"There is already a model at {path}. Choose another name, or use --force.")
        check_replaceable(path)
    elif path.is_file() or any(path.glob("*")):
        raise MboeError(f"{path} holds something that is not a model. Choose another name.")


def _manifest_of(predictor: Predictor) -> dict[str, Any]:
    """Return the manifest to save: all that `load` needs beside the weights, and the facts for the model card."""
    embeddings = predictor.embeddings
    own_names = predictor.reader.detector.names
    encoders = [getattr(predictor.settings, name) for name in ENCODER_SETTINGS]  # each one's Hub id or path
    dictionary = None
    table = None
    if embeddings:
        dictionary = predictor.reader.detector.dictionary(predictor.lang)
        # A table's identity is an id that changes when it is made anew with other vectors. `table_of` checks it.
        table = {"name": embeddings.name, "identity": embeddings.table.manifest["identity"]}
    return {
        "lang": predictor.lang,
        "settings": asdict(predictor.settings),
        # The encoders that are paths on this machine, which a card or an export must not show.
        "local_encoders": [encoder for encoder in encoders if is_local(encoder)],
        "recipe": predictor.recipe.to_manifest(),
        "labels": asdict(predictor.labels),
        "data": str(predictor.folder.root),
        "dictionary": dictionary.source if dictionary else None,  # the wiki and date that it was built from
        "embeddings": table,
        "training": predictor.record,
        "adapted": sorted(predictor.adapters),
        "names": own_names.count if own_names else 0,
    }


def save(predictor: Predictor, path: Path, force: bool) -> None:
    """Save the model in the folder `path`. `force` allows an existing model there to be replaced."""
    check_free(path, force)
    with MODEL.writing(path) as draft:
        if predictor.encoder:
            predictor.encoder.save(draft.path / ENCODER)
        write_head(draft, predictor.arrays() | predictor.calibrator.arrays())
        for lang, adapter in predictor.adapters.items():
            write_adapter(draft.path, lang, adapter)
        write_names(draft.path, predictor.reader.detector.names)
        manifest = draft.finish(_manifest_of(predictor))
        write_card(draft.path, path.name, manifest)


def write_names(model: Path, names: AnyNames | None) -> None:
    """Save the user's own names, as text or as hashes, in the folder `model`. Write nothing if there are none."""
    if names and names.count:
        names.save(model / (HASHED_NAMES if isinstance(names, HashedNames) else NAMES))


def names_of(model: Artifact) -> AnyNames | None:
    """Return the user's own names that a model was saved with, or None. Those of an export are hashed."""
    if not model.manifest["names"]:
        return None
    if (model.path / HASHED_NAMES).exists():
        return HashedNames.open(model.path / HASHED_NAMES)
    return OwnNames.read(model.path / NAMES)


def write_head(draft: Draft, arrays: Mapping[str, Array]) -> None:
    """Add the model's weights, other than the encoder's, to the folder that is being written."""
    (draft.path / HEAD).mkdir()
    draft.add({f"{HEAD}/{name}": array for name, array in arrays.items()})


def head_of(model: Artifact) -> dict[str, Array]:
    """Return the arrays that `write_head` saved, by name."""
    return {name.removeprefix(f"{HEAD}/"): array for name, array in model.arrays.items()}


def write_adapter(model: Path, lang: str, adapter: Adapter) -> None:
    """Save one language's adapter in the folder `model`. The caller lists it in the manifest."""
    with ADAPTER.writing(model / ADAPTED / lang) as draft:
        draft.add(adapter._asdict())
        draft.finish()


def adapters_of(model: Artifact) -> dict[str, Adapter]:
    """Load the adapters that the model's manifest lists, by language."""
    adapters = {}
    for lang in model.manifest["adapted"]:
        saved = ADAPTER.open(model.path / ADAPTED / lang, _DAMAGE_ADVICE)
        adapters[lang] = Adapter(**saved.arrays)
    return adapters


def write_card(folder: Path, name: str, manifest: dict[str, Any]) -> None:
    """Write or replace the model card in `folder`, with `name` as its title."""
    with replacing(folder / CARD) as file:
        file.write_text(model_card(name, manifest), "utf-8")


def open_model(path: Path) -> Artifact:
    """Open a saved model's manifest and arrays.

    A model in an older format is upgraded in place. If its folder is read-only, an upgraded copy is opened instead.
    """
    return MODEL.open(path, _DAMAGE_ADVICE)


def _writable_manifest(path: Path) -> dict[str, Any]:
    """Return the manifest of a model that is about to be changed in place.

    Raise an error if the model is in an older format, and only a copy of it could be upgraded.
    """
    model = open_model(path)
    if model.path != path:
        raise MboeError(
            f"{path} could not be upgraded where it lies, so it cannot be changed. "
            "Copy it to a folder that you can write to, and run the command from outside it."
        )
    return model.manifest


def add_adapter(path: Path, lang: str, adapter: Adapter) -> None:
    """Add or replace one language's adapter in a saved model, and update its manifest and card."""
    # `writing_to` turns a full disk into an error for the user, and the lock keeps other writers out.
    with writing_to(path.parent), locked(path.parent):
        adapted = sorted({*_writable_manifest(path)["adapted"], lang})
        write_adapter(path, lang, adapter)
        manifest = MODEL.update(path, {"adapted": adapted})
        write_card(path, path.name, manifest)


def add_to_record(path: Path, entries: dict[str, Any]) -> None:
    """Add entries, such as test scores, to a saved model's record of training, and update its card."""
    record = _writable_manifest(path)["training"] | entries
    with writing_to(path.parent):
        manifest = MODEL.update(path, {"training": record})
        write_card(path, path.name, manifest)


def data_folder_of(path: Path, manifest: dict[str, Any]) -> DataFolder:
    """Return the data folder whose `models/` holds this model, or else the one that the model was trained in."""
    parent = path.resolve().parent
    is_in_data_folder = parent.name == "models" and (parent.parent / "stores").exists()
    return DataFolder.at(parent.parent if is_in_data_folder else manifest["data"])


def folder_to_use(path: Path, manifest: dict[str, Any], asked: DataFolder | None) -> DataFolder:
    """Return the data folder that a model runs in: an export itself, or else the one `asked` for, or the model's."""
    if "exported" in manifest:  # only an export has this entry
        return DataFolder.at(path)
    return asked or data_folder_of(path, manifest)


def recipe_of(manifest: dict[str, Any]) -> Recipe:
    """Return a saved model's variant. The settings have its name, and the manifest's "recipe" has its fields."""
    return saved_recipe(manifest["settings"]["recipe"], manifest["recipe"])


def table_of(path: Path, manifest: dict[str, Any], folder: DataFolder, read_only: bool = False) -> VectorTable | None:
    """Open the entity vectors that the model at `path` was trained with, or return None if it uses no entities.

    Raise an error if the table of that name in `folder` has other vectors. If the table cannot be written to, the
    result keeps new vectors in a temporary folder.
    """
    if not manifest["embeddings"]:
        return None
    name = manifest["embeddings"]["name"]
    if name == "random" and not folder.embeddings(name).exists():
        # Random vectors depend only on the entity, so their table can be made again in any data folder.
        create(folder, name, method="random", encoder="")
    table = open_table(folder, name, read_only)
    if table.manifest["identity"] != manifest["embeddings"]["identity"]:
        raise MboeError(
            f"The embeddings '{name}' in {folder.root} are not those that {path} was trained with. "
            "Bring back that folder, or train the model again."
        )
    return fillable(table)


def load(path: Path, folder: DataFolder | None, device: Any, read_only: bool = False, names: Files = None) -> Predictor:
    """Load the model at `path`, with the dictionaries and entity vectors of `folder`, by default the model's own.

    An export is its own data folder, and is never written to. Any other model adds new entities' vectors to its table,
    unless `read_only` is set or the table is not writable. `device` is a torch device, its name or None. A model with
    no encoder needs none, and loads without torch. `names` are files of own names that replace the model's.
    """
    model = open_model(path)
    manifest = model.manifest
    folder = folder_to_use(path, manifest, folder)
    recipe = recipe_of(manifest)
    settings = Settings(**manifest["settings"])
    table = table_of(path, manifest, folder, read_only)
    if recipe.has_encoder:
        with needs_extra("train"):
            from mboe_core.runtime.devices import choose_device

        device = choose_device(device)
    own_names = OwnNames.read(names) if names else names_of(model)
    # `Embeddings` wraps the table with the means to make the vectors that it lacks.
    embeddings = None if table is None else Embeddings(folder, table, device)
    text = text_side(settings, recipe, folder, manifest["lang"], embeddings, device, model.path / ENCODER)
    head = head_of(model)
    predictor_class: type[Predictor] = pkgutil.resolve_name(recipe.method.predictor)  # from "module:Class"
    return predictor_class.from_arrays(
        head,
        folder=folder,
        settings=settings,
        recipe=recipe,
        lang=manifest["lang"],
        labels=LabelSet(**manifest["labels"]),
        reader=Reader(folder, text, settings, recipe, own_names),  # tokenises, and detects entities
        calibrator=Calibrator.from_arrays(head),
        embeddings=embeddings,
        record=manifest["training"],
        adapters=adapters_of(model),
        device=device,
    )


def packed(predictor: Predictor) -> dict[str, bytes]:
    """Return the contents of each file of the saved model, by relative path, so that the model can be pickled."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        save(predictor, path, force=False)
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def unpacked(files: dict[str, bytes], device: str | None) -> Predictor:
    """Load a model from the files that `packed` returned, through a temporary folder.

    Memory-mapped weights stay readable after that folder is removed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        for name, contents in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(contents)
        return load(path, folder=None, device=device)
