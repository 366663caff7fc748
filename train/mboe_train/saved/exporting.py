"""A model with everything that it needs, in one folder that is laid out like a data folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.artifacts import MANIFEST, replacing
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.progress import say
from mboe_dictionaries.dictionary import Dictionary, open_dictionary
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.descriptions import write_descriptions
from mboe_train.saved import saving

_CONTENTS = {MANIFEST, saving.CARD, saving.HEAD, "encoder", "embeddings", "stores"}


def _check_free(target: Path, force: bool) -> None:
    names = {path.name for path in target.glob("*")}
    is_export = MANIFEST in names and "exported" in saving.MODEL.read(target) and names <= _CONTENTS
    if target.is_file() or (names and not is_export):
        raise MboeError(f"{target} holds something other than an exported model. Name a new or empty folder.")
    if is_export and not force:
        raise MboeError(f"There is already an export at {target}. Name another folder, or use --force (force=True).")


def _copy_vectors(table: VectorTable, folder: DataFolder, dictionaries: list[Dictionary], target: Path) -> None:
    """Encoding every entity of a wiki would take days, so those not yet met go as text, with the encoder for them."""
    target.mkdir(parents=True)
    table.copy_to(target)
    if table.manifest["settings"]["method"] == "encoder":
        items = np.unique(np.concatenate([Lexicon(dictionary).items for dictionary in dictionaries]))
        if len(missing := items[(items > 0) & (VectorTable(target).rows(items) < 0)]):
            write_descriptions(folder, missing, target)
            shutil.copytree(table.path / "encoder", target / "encoder")


def export_model(path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool) -> None:
    manifest = saving.MODEL.read(path)
    if "exported" in manifest:
        raise MboeError(f"{path} is already an export. Copy it, or export the model that it was made from.")
    _check_free(target, force)
    folder, dictionaries = folder or saving.home_of(path, manifest), []
    if (table := saving.table_of(path, manifest, folder)) is not None:
        codes = langs or folder.stores() or [manifest["lang"]]
        dictionaries = [open_dictionary(folder, lang) for lang in codes]
    with writing_to(target.parent), replacing(target) as draft:
        shutil.copytree(path / "encoder", draft / "encoder")
        shutil.copyfile(path / saving.HEAD, draft / saving.HEAD)
        if table is not None:
            _copy_vectors(table, folder, dictionaries, DataFolder(draft).embeddings(table.path.name))
            (draft / "stores").mkdir()
        for dictionary in dictionaries:
            shutil.copyfile(dictionary.path, DataFolder(draft).store(dictionary.lang))
        stores = {
            dictionary.lang: {key: dictionary.source[key] for key in ("wiki", "date")} for dictionary in dictionaries
        }
        saving.write_description(draft, path.name, manifest | {"data": None, "exported": stores})
    size = sum(file.stat().st_size for file in target.rglob("*") if file.is_file())
    having = f"the stores of {', '.join(stores)}" if stores else "no stores, which this recipe does not need"
    say(f"Exported {target}: {size / 1e6:,.0f} MB, with {having}.")
    if stores and manifest["lang"] not in stores:
        say(f"It will read '{manifest['lang']}' as text alone. For its entities, add --lang {manifest['lang']}.")
