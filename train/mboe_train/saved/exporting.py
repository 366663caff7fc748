"""A model with everything that it needs, in one folder that is laid out like a data folder."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.progress import say
from mboe_core.qids import is_qid, item_of
from mboe_core.saving.checksums import CHECKSUMS, Entry
from mboe_core.saving.files import MANIFEST, replacing
from mboe_core.saving.old import check_intact, record_checksums
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.reading import OwnNames
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings import descriptions
from mboe_train.model.recipes import recipe_named
from mboe_train.saved import saving
from mboe_train.saved.exported_vectors import size_of, write_table
from mboe_train.saved.sharing import PRIVATE, remove_paths, shared_manifest, shared_names

_CONTENTS = {
    MANIFEST,
    CHECKSUMS,
    saving.CARD,
    saving.HEAD,
    saving.LINEAR_HEAD,
    saving.ADAPTED,
    saving.NAMES,
    "encoder",
    "embeddings",
    "stores",
}


def _check_free(target: Path, force: bool) -> None:
    names = {path.name for path in target.glob("*")}
    is_export = MANIFEST in names and "exported" in saving.MODEL.read(target) and names <= _CONTENTS
    if target.is_file() or (names and not is_export):
        raise MboeError(f"{target} holds something other than an exported model. Name a new or empty folder.")
    if is_export and not force:
        raise MboeError(f"There is already an export at {target}. Name another folder, or use --force.")


def _write_names(path: Path, lexicons: list[Lexicon], draft: Path) -> OwnNames:
    own = OwnNames.read(list(path.glob(saving.NAMES)))
    names = shared_names(own, lexicons) if own else OwnNames(())
    if names.names:
        names.save(draft / saving.NAMES)
    return names


def _write_entities(
    table: VectorTable, folder: DataFolder, lexicons: list[Lexicon], names: OwnNames, draft: Path
) -> list[str]:
    """Return what was written, in words."""
    added = np.array([item_of(id) for id in names.ids if is_qid(id)], np.int64)
    items = np.unique(np.concatenate([added, *(lexicon.items for lexicon in lexicons)]))
    rows = write_table(table, folder, items[items > 0], draft)
    (draft / "stores").mkdir()
    for lexicon in lexicons:
        shutil.copyfile(lexicon.path, DataFolder(draft).store(lexicon.lang))
    has_leads = (DataFolder(draft).embeddings(table.path.name) / descriptions.FOLDER).exists()
    return [
        f"stores/: the dictionaries of {', '.join(lexicon.lang for lexicon in lexicons)}",
        f"embeddings/: a row for each of {rows:,} entities" + ", and the titles and leads of the others" * has_leads,
    ]


def _model_contents(draft: Path, has_entities: bool, names: OwnNames) -> list[str]:
    adapted = sorted(path.stem for path in (draft / saving.ADAPTED).glob("*.npz"))
    private = sum(name.id == PRIVATE for name in names.names)
    parts = {
        MANIFEST: "the labels, the settings, the scores, and the names of the training and test sets",
        "encoder/": "the text encoder and its tokenizer",
        saving.HEAD: "the classifier" + ", with the QIDs of the training set's entities" * has_entities,
        saving.LINEAR_HEAD: "the classifier",
        f"{saving.ADAPTED}/": f"what was learned from the Wikipedias of {', '.join(adapted)}",
        saving.NAMES: f"{len(names.names):,} of your own names, in plain text"
        + f", {private:,} of them with the private id removed" * bool(private),
    }
    return [f"{name}: {what}" for name, what in parts.items() if (draft / name).exists()]


def _record_checksums(draft: Path) -> None:
    """A stamp tells an inode and a time on this machine, and would make each export differ."""
    for folder in (*(path.parent for path in draft.glob(f"embeddings/*/*/{CHECKSUMS}")), draft):
        record_checksums(folder)
        entries = json.loads((folder / CHECKSUMS).read_bytes())
        unstamped = {name: Entry(*entry)._replace(stamp="") for name, entry in entries.items()}
        (folder / CHECKSUMS).write_text(json.dumps(unstamped), "utf-8")


def export_model(
    path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool
) -> None:
    manifest = saving.MODEL.read(path)
    if "exported" in manifest:
        raise MboeError(f"{path} is already an export. Copy it, or export the model that it was made from.")
    _check_free(target, force)
    check_intact(path, "Copy the model again.")
    folder, lexicons = folder or saving.home_of(path, manifest), []
    if (table := saving.table_of(path, manifest, folder)) is not None:
        codes = langs or folder.stores() or [manifest["lang"]]
        lexicons = [open_lexicon(folder, lang) for lang in codes]
    stores = {lexicon.lang: {key: lexicon.source[key] for key in ("wiki", "date")} for lexicon in lexicons}
    with writing_to(target.parent), replacing(target) as draft:
        copied = _CONTENTS - {saving.NAMES}
        shutil.copytree(path, draft, ignore=lambda here, names: set(names) - copied if here == str(path) else ())
        remove_paths(draft / "encoder")
        names = _write_names(path, lexicons, draft)
        contents = _model_contents(draft, table is not None, names)
        if table is not None:
            contents += _write_entities(table, folder, lexicons, names, draft)
        for weights in list(draft.rglob("*.safetensors")) if half else ():
            from mboe_train.saved.networks import halve

            halve(weights)
        _record_checksums(draft)
        exported = {"exported": stores, "names": len(names.names), "contents": contents}
        saving.write_description(draft, path.name, shared_manifest(manifest) | exported)
    say("\n  ".join([f"Exported {target}: {size_of(target) / 1e6:,.0f} MB. It holds:", *contents]))
    if stores and manifest["lang"] not in stores:
        lang, fate = manifest["lang"], recipe_named(manifest["settings"]["recipe"]).without_dictionary
        say(f"There, '{lang}' is {fate}. For its entities, add --lang {lang}.")
