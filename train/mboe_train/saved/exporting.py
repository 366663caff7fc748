"""Export a model: copy it with all that it needs into one folder, which can be used on another machine.

An export has the model's own files (see `saving.py`), and is also laid out like a data folder: `stores/` has each
language's mention dictionary (its lexicon), and `embeddings/` has the entity vectors. It holds no local path, and the
user's own names for entities only as hashes. An entity is identified by its item, the number of its Wikidata QID. A
model's head is all of its weights outside the text encoder. An adapter is an n-gram model for one language, whose
scores are added to the logits. `export_model` is the entry point.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import is_qid, item_of
from mboe_core.runtime.progress import inform
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.checksums import CHECKSUMS, Entry
from mboe_core.saving.files import claiming
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.hashed import HashedNames
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings import descriptions
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import BagDetector
from mboe_train.model.linear import Head
from mboe_train.model.mean_bags import MeanBags
from mboe_train.model.recipes import CLOSED_FORM, recipe_named
from mboe_train.model.settings import Settings
from mboe_train.model.static_text import FOLDER as TOKEN_STATISTICS, StaticTextEncoder
from mboe_train.saved import saving
from mboe_train.saved.exported_vectors import size_of, write_entity_scores, write_token_scores, write_vectors
from mboe_train.saved.saving import ADAPTED, ENCODER, HASHED_NAMES, HEAD, MODEL
from mboe_train.saved.sharing import copy_encoder, in_half_precision, shared_manifest, shared_names


def _check_free(target: Path, force: bool) -> None:
    """Raise an error unless `target` is new, empty, or with `force` an earlier export that holds nothing else."""
    file_names = {path.name for path in target.glob("*")}
    # Only an export's manifest has the entry "exported".
    is_export = MANIFEST in file_names and "exported" in MODEL.parse((target / MANIFEST).read_bytes(), target)
    if target.is_file() or (file_names and not is_export):
        raise MboeError(f"{target} holds something other than an exported model. Name a new or empty folder.")
    if is_export and not force:
        raise MboeError(f"There is already an export at {target}. Name another folder, or use --force.")
    if is_export:
        saving.check_replaceable(target, is_export=True)  # raises an error if the user has added a file to it


def _names_to_share(model: Artifact, lexicons: list[Lexicon]) -> HashedNames:
    """Return the user's own names that the model was saved with, as hashes. The result is empty if it has none."""
    names = saving.names_of(model)
    if isinstance(names, HashedNames):
        return names
    # `shared_names` drops the private fields, and hashes the names that apply in each lexicon's language.
    return shared_names(names, lexicons) if names else HashedNames(by_lang={}, count=0)


def _detectable_items(lexicons: list[Lexicon], names: HashedNames) -> Array:
    """Return the sorted items that these dictionaries or the user's own names can lead to."""
    own_items = np.array([item_of(id) for id in names.ids if is_qid(id)], np.int64)
    items = np.unique(np.concatenate([own_items, *(lexicon.items for lexicon in lexicons)]))
    return np.asarray(items[items > 0])  # 0 stands for a page without a QID


def _copy_dictionaries(lexicons: list[Lexicon], export: DataFolder) -> None:
    """Copy each dictionary's file, its store, into the export's `stores/`."""
    for lexicon in lexicons:
        export.store(lexicon.lang).parent.mkdir(exist_ok=True)
        shutil.copyfile(lexicon.path, export.store(lexicon.lang))


def _describe_entity_files(table: VectorTable, lexicons: list[Lexicon]) -> list[str]:
    """Return the lines that tell the user what `stores/` and `embeddings/` hold."""
    rows = f"a row for each of {len(table):,} entities"
    if (table.path / descriptions.FOLDER).exists():
        rows += ", and the titles and leads of the others"
    if (table.path / TOKEN_STATISTICS).exists():
        rows += ", a tokenizer, and each token's row and its rarity in each wiki"
    return [
        f"stores/: the dictionaries of {', '.join(lexicon.lang for lexicon in lexicons)}",
        f"embeddings/: {rows}",
    ]


def _describe_model_files(export: Path, head: dict[str, Array], adapted: list[str], names: HashedNames) -> list[str]:
    """Return a line for each of the model's own files and folders in the export, which tells the user what it holds.

    `head` has the saved weights, and `adapted` has the languages that have an adapter.
    """
    classifier = "the classifier"
    if len(head.get("trained_items", ())) > 0:
        classifier += ", with the QIDs of the training set's entities"
    parts = {
        MANIFEST: "the labels, the settings, the scores, and the names of the training and test sets",
        f"{ENCODER}/": "the text encoder and its tokenizer",
        f"{HEAD}/": classifier,
        f"{ADAPTED}/": f"what was learned from the Wikipedias of {', '.join(adapted)}",
        f"{HASHED_NAMES}/": f"hashes of {names.count:,} of your own names, which can confirm a guessed name",
    }
    # The manifest is not written yet, since it will hold these lines.
    return [f"{name}: {what}" for name, what in parts.items() if name == MANIFEST or (export / name).exists()]


def _remove_stamps(export: Path) -> None:
    """Blank the stamps in the export's files of checksums.

    A stamp records a file's inode and time on this machine, so it would make every export different.
    """
    for file in export.rglob(CHECKSUMS):
        entries = json.loads(file.read_bytes())
        unstamped = {name: Entry(*entry)._replace(stamp="") for name, entry in entries.items()}
        file.write_text(json.dumps(unstamped), "utf-8")


def export_model(
    path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool
) -> None:
    """Export the model at `path` to the folder `target`, with the dictionaries of `langs` and their entities.

    `folder` is the data folder, by default the model's own. With no `langs`, all of its dictionaries are exported.
    `force` replaces an earlier export. `half` saves the encoder's and a neural head's matrices in half precision.
    """
    busy = f"Another export is being written to {target}. Wait for it to end, or name another folder."
    # `writing_to` turns a full disk into a clear error. `claiming` locks the folder, or else raises `busy`.
    with writing_to(target), claiming(target, busy):
        _export(path, folder, target, langs, force, half)


def _export(path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool) -> None:
    """Do the work of `export_model`, once `target` is claimed. The folder appears only when it is complete."""
    model = saving.open_model(path)
    manifest = model.manifest
    head = saving.head_of(model)
    if "exported" in manifest:
        raise MboeError(f"{path} is already an export. Copy it, or export the model that it was made from.")
    _check_free(target, force)
    folder = folder or saving.data_folder_of(path, manifest)
    recipe = recipe_named(manifest["settings"]["recipe"])
    table = saving.table_of(path, manifest, folder)  # the entity vectors, or None
    lexicons: list[Lexicon] = []  # a model without entities needs no dictionaries
    if table is not None:
        lexicons = [open_lexicon(folder, lang) for lang in langs or folder.stores() or [manifest["lang"]]]
    # The dump that each language's dictionary was built from.
    sources = {lexicon.lang: {"wiki": lexicon.source["wiki"], "date": lexicon.source["date"]} for lexicon in lexicons}

    with MODEL.writing(target) as draft:
        if (model.path / ENCODER).exists():
            copy_encoder(model.path / ENCODER, draft.path / ENCODER, half)
        for lang, adapter in saving.adapters_of(model).items():
            saving.write_adapter(draft.path, lang, adapter)
        names = _names_to_share(model, lexicons)
        saving.write_names(draft.path, names)

        entity_contents = []  # the lines that describe the dictionaries and the vectors
        if table is not None:
            export = DataFolder(draft.path)
            embeddings = Embeddings(folder, table, device=None)
            borrowed = BagDetector(folder).export_borrowed(list(sources), export)
            items = np.union1d(
                _detectable_items(lexicons, names), np.concatenate([np.empty(0, np.int64), *borrowed.values()])
            )
            _copy_dictionaries(lexicons, export)
            vectors = EMBEDDINGS.draft(export.embeddings(embeddings.name))  # the new table, being written
            if recipe.method == CLOSED_FORM:
                # A linear model's weights are multiplied into the table's rows, so its head changes too.
                linear_head = Head._make(head[name] for name in Head._fields)
                # A static model reads text by token embeddings alone, and those are exported too.
                if recipe.text == "tokens" and embeddings.static:
                    words = StaticTextEncoder(folder, embeddings.static, manifest["lang"])
                    linear_head = write_token_scores(words, list(sources), linear_head, vectors)
                head |= write_entity_scores(embeddings, items, linear_head, vectors)._asdict()
            else:
                # The entities whose vectors were fine-tuned, or an empty array.
                trained_items = head.get("trained_items", items[:0])
                write_vectors(embeddings, items, trained_items, folder, vectors, half)
                if head.get("bag_centring"):
                    # The model subtracts each language's mean bag of entities, which cannot be computed without wikis.
                    detection = Settings(**manifest["settings"]).detection
                    MeanBags(folder, embeddings, detection, manifest["lang"]).export(vectors.path, list(sources))
            # Opening a large table also saves the index of its rows, which a read-only export could not do later.
            entity_contents = _describe_entity_files(VectorTable(vectors.path), lexicons)
            if borrowed:
                entity_contents.append(
                    f"annotators/: the entity linkers of {', '.join(borrowed)}, for their borrowed names"
                )

        saving.write_head(draft, in_half_precision(head) if half and recipe.method != CLOSED_FORM else head)
        contents = _describe_model_files(draft.path, head, manifest["adapted"], names) + entity_contents
        export_entries = {"exported": sources, "names": names.count, "contents": contents}
        # `shared_manifest` removes the local paths, and `finish` writes the manifest and the checksums.
        saved_manifest = draft.finish(shared_manifest(manifest) | export_entries)
        saving.write_card(draft.path, path.name, saved_manifest)
        _remove_stamps(draft.path)
        # Exporting may take minutes, in which the user may have put something there.
        _check_free(target, force)

    inform("\n  ".join([f"Exported {target}: {size_of(target) / 1e6:,.0f} MB. It holds:", *contents]))
    if sources and manifest["lang"] not in sources:
        lang = manifest["lang"]
        # The training language's dictionary was left out. `without_dictionary` is a phrase, as in "read as text alone".
        inform(
            f"The export has no dictionary for the training language, so '{lang}' is {recipe.without_dictionary}. "
            f"To include that dictionary, export with --lang {lang} too."
        )
