"""A model with everything that it needs, in one folder that is laid out like a data folder."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mboe_core.artifacts import MANIFEST, replacing
from mboe_core.checksums import CHECKSUMS, check_intact, record_checksums
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array, read_arrays
from mboe_core.progress import progress, say
from mboe_core.qids import is_qid, item_of
from mboe_dictionaries.dictionary import Dictionary, open_dictionary
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.reading import OwnNames
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings import static
from mboe_train.embeddings.descriptions import write_descriptions
from mboe_train.embeddings.on_demand import ITEMS_AT_ONCE, SCORES, Embeddings
from mboe_train.model.linear import Head
from mboe_train.model.recipes import recipe_named
from mboe_train.saved import saving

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
DESCRIPTION_BYTES = 150  # about what an entity's text takes, compressed


def _check_free(target: Path, force: bool) -> None:
    names = {path.name for path in target.glob("*")}
    is_export = MANIFEST in names and "exported" in saving.MODEL.read(target) and names <= _CONTENTS
    if target.is_file() or (names and not is_export):
        raise MboeError(f"{target} holds something other than an exported model. Name a new or empty folder.")
    if is_export and not force:
        raise MboeError(f"There is already an export at {target}. Name another folder, or use --force.")


def _every_vector(embeddings: Embeddings, items: Array) -> Iterator[tuple[Array, Array]]:
    """Those that the table lacks are made, and are not added to it."""
    with progress("exporting vectors", len(items), "entities") as advance:
        for start in range(0, len(items), ITEMS_AT_ONCE):
            batch = items[start : start + ITEMS_AT_ONCE]
            is_at_hand = (embeddings.table.rows(batch) >= 0) | (not embeddings.grows)
            yield batch[is_at_hand], embeddings.read(batch[is_at_hand])
            if not is_at_hand.all():
                yield embeddings.make(batch[~is_at_hand])
            advance(len(batch))


def _write_scores(embeddings: Embeddings, items: Array, draft: Path, target: Path) -> None:
    """A linear model needs only each entity's scores for the labels, which are far smaller than its vector."""
    head = Head(*read_arrays(draft / saving.LINEAR_HEAD, Head._fields))
    VectorTable.write(target, ((own, head.entity_scores(rows)) for own, rows in _every_vector(embeddings, items)))
    settings = {"method": SCORES, "width": len(head.bias)}
    EMBEDDINGS.write(target, embeddings.table.manifest | {"format": EMBEDDINGS.version, "settings": settings})
    unchanged = np.eye(len(head.bias), dtype=np.float32)
    saving.write_arrays(draft / saving.LINEAR_HEAD, head._replace(centre=0 * head.bias, entities=unchanged))
    # Opening a large table saves the order of its rows.
    VectorTable(target)


def _copy_vectors(embeddings: Embeddings, items: Array, folder: DataFolder, target: Path) -> None:
    """Entities not yet met go as vectors, or if that is larger, as text together with what makes vectors of it."""
    table = embeddings.table
    table.copy_to(target)
    if table.manifest["settings"]["method"] != "encoder" or not len(missing := items[table.rows(items) < 0]):
        return
    tokens = table.path / static.FOLDER
    if tokens.exists() and len(missing) * (2 * table.width - DESCRIPTION_BYTES) < _size(tokens):
        copy = VectorTable(target)
        for own, vectors in _every_vector(embeddings, missing):
            copy.add(own, vectors)
    else:
        write_descriptions(folder, missing, target)
        maker = tokens.name if tokens.exists() else "encoder"
        shutil.copytree(table.path / maker, target / maker)


def _write_entities(table: VectorTable, folder: DataFolder, dictionaries: list[Dictionary], draft: Path) -> None:
    embeddings, target = Embeddings(folder, table, None), DataFolder(draft).embeddings(table.path.name)
    target.mkdir(parents=True)
    names = OwnNames.read(list(draft.glob(saving.NAMES)))
    added = np.array([item_of(id) for id in names.ids if is_qid(id)] if names else [], np.int64)
    items = np.unique(np.concatenate([added, *(Lexicon(dictionary).items for dictionary in dictionaries)]))
    if (draft / saving.LINEAR_HEAD).exists():
        # Documents may come with entities of their own, so all that the table has go too.
        _write_scores(embeddings, np.union1d(items[items > 0], table.items), draft, target)
    else:
        _copy_vectors(embeddings, items[items > 0], folder, target)
    (draft / "stores").mkdir()
    for dictionary in dictionaries:
        shutil.copyfile(dictionary.path, DataFolder(draft).store(dictionary.lang))


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def export_model(
    path: Path, folder: DataFolder | None, target: Path, langs: Sequence[str], force: bool, half: bool
) -> None:
    manifest = saving.MODEL.read(path)
    if "exported" in manifest:
        raise MboeError(f"{path} is already an export. Copy it, or export the model that it was made from.")
    _check_free(target, force)
    check_intact(path, "Copy the model again.")
    folder, dictionaries = folder or saving.home_of(path, manifest), []
    if (table := saving.table_of(path, manifest, folder)) is not None:
        codes = langs or folder.stores() or [manifest["lang"]]
        dictionaries = [open_dictionary(folder, lang) for lang in codes]
    with writing_to(target.parent), replacing(target) as draft:
        shutil.copytree(path, draft, ignore=lambda here, names: set(names) - _CONTENTS if here == str(path) else ())
        if table is not None:
            _write_entities(table, folder, dictionaries, draft)
        for weights in list(draft.rglob("*.safetensors")) if half else ():
            from mboe_train.saved.networks import halve

            halve(weights)
        stores = {
            dictionary.lang: {key: dictionary.source[key] for key in ("wiki", "date")} for dictionary in dictionaries
        }
        record_checksums(draft)
        saving.write_description(draft, path.name, manifest | {"data": None, "exported": stores})
    having = f"the stores of {', '.join(stores)}" if stores else "no stores, which this recipe does not need"
    say(f"Exported {target}: {_size(target) / 1e6:,.0f} MB, with {having}.")
    if stores and manifest["lang"] not in stores:
        lang, fate = manifest["lang"], recipe_named(manifest["settings"]["recipe"]).without_dictionary
        say(f"There, '{lang}' is {fate}. For its entities, add --lang {lang}.")
