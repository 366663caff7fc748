"""The table of vectors in an export.

A table that grows has the entities of every document that was ever classified in its data folder, in the order in
which they were met. So it is never copied: the export's rows are chosen by the model and the dictionaries, and sorted.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import progress
from mboe_core.saving.drafts import Draft
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.descriptions import write_descriptions
from mboe_train.embeddings.on_demand import ITEMS_AT_ONCE, SCORES, STATIC, Embeddings
from mboe_train.model.linear import Head
from mboe_train.model.static_text import StaticTextEncoder
from mboe_train.saved.sharing import copy_encoder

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
            found = batch[is_at_hand]
            vectors = embeddings.read(batch[is_at_hand])
            if not is_at_hand.all():
                new, made = embeddings.make(batch[~is_at_hand])
                found = np.concatenate([found, new])
                vectors = np.concatenate([vectors, made.astype(np.float16)])
            order = np.argsort(found)
            yield found[order], vectors[order]
            advance(len(batch))


def _finish(draft: Draft, table: VectorTable, settings: dict[str, Any], rows: Iterable[tuple[Array, Array]]) -> None:
    VectorTable.write(draft, {"identity": table.manifest["identity"], "settings": settings, "inputs": {}}, rows)


def write_scores(embeddings: Embeddings, items: Array, head: Head, draft: Draft) -> Head:
    """A linear model needs only each entity's scores for the labels. With very many labels, its vector is smaller.

    Return the head that goes with the table.
    """
    table = embeddings.table
    labels = len(head.bias)
    if not embeddings.grows:
        # Documents may come with entities of their own, so all of a finished table goes.
        items = np.union1d(items, table.items)
    elif embeddings.is_slow:
        # Each vector is made once and kept, so that two exports are the same.
        embeddings.cover(items)
    batches = _every_vector(embeddings, items)
    if labels > table.width:
        _finish(draft, table, {"method": SCORES, "width": table.width}, batches)
        return head
    scores = ((found, head.entity_scores(vectors)) for found, vectors in batches)
    _finish(draft, table, {"method": SCORES, "width": labels}, scores)
    return head._replace(centre=0 * head.bias, entities=np.eye(labels, dtype=np.float32))


def write_words(words: StaticTextEncoder, langs: list[str], head: Head, draft: Draft) -> Head:
    """The same for a static model's tokens."""
    width, labels = head.text_weights.shape
    words.export(draft.path, langs, head.text_weights if labels <= width else None)
    return head.folded() if labels <= width else head


def write_vectors(
    embeddings: Embeddings, items: Array, trained: Array, folder: DataFolder, draft: Draft, half: bool
) -> None:
    """Entities go as vectors, or if that is larger, as text together with what makes vectors of it.

    The `trained` ones keep the vectors that the model was fitted to, even if their pages have changed since.
    """
    table = embeddings.table
    encoder = embeddings.encoder
    others = np.setdiff1d(items, trained)
    settings = {key: value for key, value in table.manifest["settings"].items() if key in _READ_IN_PREDICTION}
    if not embeddings.grows:
        # The vector of an entity that it lacks depends on all the rows.
        _finish(draft, table, settings, [(table.items, table.vectors)])
    elif encoder is None:
        _finish(draft, table, settings, [])
    elif not embeddings.is_slow and len(others) * (2 * table.width - DESCRIPTION_BYTES) < size_of(encoder.path):
        _finish(draft, table, settings, _every_vector(embeddings, np.union1d(items, trained)))
    else:
        write_descriptions(folder, others, draft.path)
        copy_encoder(encoder.path, draft.path / encoder.path.name, half)
        _finish(draft, table, settings, _every_vector(embeddings, trained))
