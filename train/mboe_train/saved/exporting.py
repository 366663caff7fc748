"""A model with everything that it needs, in one folder that is laid out like a data folder."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import is_qid, item_of
from mboe_core.runtime.progress import say
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.checksums import CHECKSUMS, Entry
from mboe_core.saving.files import claiming
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.hashed import HashedNames
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings import descriptions
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.linear import Head
from mboe_train.model.recipes import CLOSED_FORM, recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.static_text import FOLDER, words_for
from mboe_train.model.wiki_statistics import UsualBags
from mboe_train.saved import saving
from mboe_train.saved.exported_vectors import size_of, write_scores, write_vectors, write_words
from mboe_train.saved.saving import ADAPTED, ENCODER, HASHED_NAMES, HEAD, MODEL
from mboe_train.saved.sharing import copy_encoder, halved, shared_manifest, shared_names


def _check_free(target: Path, force: bool) -> None:
    names = {path.name for path in target.glob("*")}
    is_export = MANIFEST in names and "exported" in MODEL.parse((target / MANIFEST).read_bytes(), target)
    if target.is_file() or (names and not is_export):
        raise MboeError(f"{target} holds something other than an exported model. Name a new or empty folder.")
    if is_export and not force:
        raise MboeError(f"There is already an export at {target}. Name another folder, or use --force.")
    if is_export:
        saving.check_replaceable(target, is_export=True)


def _names_to_share(model: Artifact, lexicons: list[Lexicon]) -> HashedNames:
    names = saving.names_of(model)
    if isinstance(names, HashedNames):
        return names
    return shared_names(names, lexicons) if names else HashedNames({}, 0)


def _items_of(lexicons: list[Lexicon], names: HashedNames) -> Array:
    """All that the export can find, sorted."""
    added = np.array([item_of(id) for id in names.ids if is_qid(id)], np.int64)
    items = np.unique(np.concatenate([added, *(lexicon.items for lexicon in lexicons)]))
    return np.asarray(items[items > 0])


def _write_stores(lexicons: list[Lexicon], export: DataFolder) -> None:
    for lexicon in lexicons:
        export.store(lexicon.lang).parent.mkdir(exist_ok=True)
        shutil.copyfile(lexicon.path, export.store(lexicon.lang))


def _entity_contents(table: VectorTable, lexicons: list[Lexicon]) -> list[str]:
    leads = ", and the titles and leads of the others" if (table.path / descriptions.FOLDER).exists() else ""
    words = ", a tokenizer, and each token's row and its rarity in each wiki" * (table.path / FOLDER).exists()
    return [
        f"stores/: the dictionaries of {', '.join(lexicon.lang for lexicon in lexicons)}",
        f"embeddings/: a row for each of {len(table):,} entities{leads}{words}",
    ]


def _model_contents(export: Path, head: dict[str, Array], adapted: list[str], names: HashedNames) -> list[str]:
    has_qids = len(head.get("trained_items", ())) > 0
    parts = {
        MANIFEST: "the labels, the settings, the scores, and the names of the training and test sets",
        f"{ENCODER}/": "the text encoder and its tokenizer",
        f"{HEAD}/": "the classifier" + ", with the QIDs of the training set's entities" * has_qids,
        f"{ADAPTED}/": f"what was learned from the Wikipedias of {', '.join(adapted)}",
        f"{HASHED_NAMES}/": f"hashes of {names.count:,} of your own names, which can confirm a guessed name",
    }
    return [f"{name}: {what}" for name, what in parts.items() if name == MANIFEST or (export / name).exists()]


def _remove_stamps(export: Path) -> None:
    """A stamp tells an inode and a time on this machine, and would make each export differ."""
    for file in export.rglob(CHECKSUMS):
        entries = json.loads(file.read_bytes())
        unstamped = {name: Entry(*entry)._replace(stamp="") for name, entry in entries.items()}
        file.write_text(json.dumps(unstamped), "utf-8")


def export_model(
    path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool
) -> None:
    """Write the model at `path`, with the stores of `langs` and their entities, to the folder `target`."""
    busy = f"Another export is being written to {target}. Wait for it to end, or name another folder."
    with writing_to(target), claiming(target, busy):
        _export(path, folder, target, langs, force, half)


def _export(path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool) -> None:
    model = saving.open_model(path)
    manifest = model.manifest
    head = saving.head_of(model)
    if "exported" in manifest:
        raise MboeError(f"{path} is already an export. Copy it, or export the model that it was made from.")
    _check_free(target, force)
    folder = folder or saving.home_of(path, manifest)
    recipe = recipe_named(manifest["settings"]["recipe"])
    table = saving.table_of(path, manifest, folder)
    codes = [] if table is None else langs or folder.stores() or [manifest["lang"]]
    lexicons = [open_lexicon(folder, lang) for lang in codes]
    stores = {lexicon.lang: {key: lexicon.source[key] for key in ("wiki", "date")} for lexicon in lexicons}
    with MODEL.writing(target) as draft:
        if (model.path / ENCODER).exists():
            copy_encoder(model.path / ENCODER, draft.path / ENCODER, half)
        for lang, adapter in saving.adapters_of(model).items():
            saving.write_adapter(draft.path, lang, adapter)
        names = _names_to_share(model, lexicons)
        saving.write_names(draft.path, names)
        entity_contents = []
        if table is not None:
            export = DataFolder(draft.path)
            embeddings = Embeddings(folder, table, None)
            items = _items_of(lexicons, names)
            _write_stores(lexicons, export)
            vectors = EMBEDDINGS.draft(export.embeddings(embeddings.name))
            if recipe.method == CLOSED_FORM:
                linear = Head(**head)
                if words := words_for(recipe, folder, embeddings, manifest["lang"]):
                    linear = write_words(words, list(stores), linear, vectors)
                head = write_scores(embeddings, items, linear, vectors)._asdict()
            else:
                write_vectors(embeddings, items, head.get("trained_items", items[:0]), folder, vectors, half)
                if head.get("centres_bags"):
                    detection = Settings(**manifest["settings"]).detection
                    UsualBags(folder, embeddings, detection, manifest["lang"]).export(vectors.path, list(stores))
            # Opening a large table saves the order of its rows.
            entity_contents = _entity_contents(VectorTable(vectors.path), lexicons)
        saving.write_head(draft, halved(head) if half and recipe.method != CLOSED_FORM else head)
        contents = _model_contents(draft.path, head, manifest["adapted"], names) + entity_contents
        exported = {"exported": stores, "names": names.count, "contents": contents}
        saving.write_card(draft.path, path.name, draft.finish(shared_manifest(manifest) | exported))
        _remove_stamps(draft.path)
        # Exporting may take minutes, in which the user may have put something there.
        _check_free(target, force)
    say("\n  ".join([f"Exported {target}: {size_of(target) / 1e6:,.0f} MB. It holds:", *contents]))
    if stores and manifest["lang"] not in stores:
        lang = manifest["lang"]
        say(f"There, '{lang}' is {recipe.without_dictionary}. For its entities, add --lang {lang}.")
