"""The table of vectors in an export.

A table that grows has the entities of every document that was ever classified in its data folder, in the order in
which they were met. So it is never copied: the export's rows are chosen by the model and the dictionaries, and sorted.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.folder import DataFolder
from mboe_core.mapped import Array, read_arrays
from mboe_core.progress import progress
from mboe_core.saving.old import write
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings import static
from mboe_train.embeddings.descriptions import write_descriptions
from mboe_train.embeddings.on_demand import ITEMS_AT_ONCE, SCORES, STATIC, Embeddings
from mboe_train.model.linear import Head
from mboe_train.saved import saving
from mboe_train.saved.sharing import remove_paths

DESCRIPTION_BYTES = 150  # about what an entity's text takes, compressed
# The other settings tell where the table came from, and may name the user's files.
_READ_IN_PREDICTION = ("method", "width", "max_tokens", *STATIC)


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _every_vector(embeddings: Embeddings, items: Array) -> Iterator[tuple[Array, Array]]:
    """Those that the table lacks are made as it would keep them, and are not added to it."""
    with progress("exporting vectors", len(items), "entities") as advance:
        for start in range(0, len(items), ITEMS_AT_ONCE):
            batch = items[start : start + ITEMS_AT_ONCE]
            is_at_hand = (embeddings.table.rows(batch) >= 0) | (not embeddings.grows)
            own, vectors = batch[is_at_hand], embeddings.read(batch[is_at_hand])
            if not is_at_hand.all():
                new, made = embeddings.make(batch[~is_at_hand])
                own, vectors = np.concatenate([own, new]), np.concatenate([vectors, made.astype(np.float16)])
            order = np.argsort(own)
            yield own[order], vectors[order]
            advance(len(batch))


def _write_scores(embeddings: Embeddings, items: Array, draft: Path, target: Path) -> dict[str, Any]:
    """A linear model needs only each entity's scores for the labels. With very many labels, its vector is smaller."""
    if not embeddings.grows:
        # Documents may come with entities of their own, so all of a finished table goes.
        items = np.union1d(items, embeddings.table.items)
    elif (embeddings.table.path / "encoder").exists():
        # A network rounds a vector by the others in its batch, so each is made once, and kept.
        embeddings.cover(items)
    head, batches = Head(*read_arrays(draft / saving.LINEAR_HEAD, Head._fields)), _every_vector(embeddings, items)
    if len(head.bias) > embeddings.table.width:
        VectorTable.write(target, batches)
        return {"method": SCORES, "width": embeddings.table.width}
    VectorTable.write(target, ((own, head.entity_scores(rows)) for own, rows in batches))
    unchanged = np.eye(len(head.bias), dtype=np.float32)
    saving.write_arrays(draft / saving.LINEAR_HEAD, head._replace(centre=0 * head.bias, entities=unchanged))
    return {"method": SCORES, "width": len(head.bias)}


def _write_vectors(embeddings: Embeddings, items: Array, folder: DataFolder, draft: Path, target: Path) -> None:
    """Entities go as vectors, or if that is larger, as text together with what makes vectors of it."""
    from mboe_train.saved.networks import trained_items

    table, tokens = embeddings.table, embeddings.table.path / static.FOLDER
    if not embeddings.grows:
        # The vector of an entity that it lacks depends on all the rows.
        table.copy_to(target)
        return
    if table.manifest["settings"]["method"] == "random":
        VectorTable.write(target)
        return
    # The model's own entities keep the vectors that it was fitted to, even if their pages have changed since.
    trained = trained_items(draft / saving.HEAD)
    others = np.setdiff1d(items, trained)
    if tokens.exists() and len(others) * (2 * table.width - DESCRIPTION_BYTES) < size_of(tokens):
        VectorTable.write(target, _every_vector(embeddings, np.union1d(items, trained)))
        return
    VectorTable.write(target, _every_vector(embeddings, trained))
    write_descriptions(folder, others, target)
    maker = tokens.name if tokens.exists() else "encoder"
    remove_paths(shutil.copytree(table.path / maker, target / maker))


def write_table(table: VectorTable, folder: DataFolder, items: Array, draft: Path) -> int:
    """Write what the model in `draft` needs for these sorted items, and return the number of rows."""
    embeddings, target = Embeddings(folder, table, None), DataFolder(draft).embeddings(table.path.name)
    target.mkdir(parents=True)
    if (draft / saving.LINEAR_HEAD).exists():
        settings = _write_scores(embeddings, items, draft, target)
    else:
        _write_vectors(embeddings, items, folder, draft, target)
        settings = {key: value for key, value in table.manifest["settings"].items() if key in _READ_IN_PREDICTION}
    write(EMBEDDINGS, target, {"identity": table.manifest["identity"], "settings": settings, "inputs": {}})
    # Opening a large table saves the order of its rows.
    return len(VectorTable(target))
