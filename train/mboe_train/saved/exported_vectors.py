"""Write the table of entity vectors for an export, which is a self-contained copy of a model.

An entity is identified by its item, the number of its Wikidata QID. A table is either finished, or it grows: its
vectors are made from the wikis, or at random, when their entities are first met. A table that
grows has the entities of every document that was ever classified in its data folder, in the order in which they were
met. That is private, so such a table is never copied. The export's rows are chosen by the model and the dictionaries,
and sorted.

`draft` is the new table's folder while it is being written. A `Head` has a linear model's weights.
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
from mboe_train.embeddings import CONTEXTS
from mboe_train.embeddings.descriptions import write_descriptions
from mboe_train.embeddings.on_demand import EXPORTED, ITEMS_AT_ONCE, SCORES, STATIC_SETTINGS, Embeddings
from mboe_train.model.linear import Head
from mboe_train.model.static_text import StaticTextEncoder
from mboe_train.saved.sharing import copy_encoder

DESCRIPTION_BYTES = 150  # the rough size of an entity's compressed description
# An export keeps only these of a table's settings. The others say where it came from, and may name the user's files.
_SETTINGS_FOR_PREDICTION = ("method", "width", "max_tokens", *STATIC_SETTINGS)


def size_of(folder: Path) -> int:
    """Return the total size in bytes of the files under a folder."""
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _vector_batches(embeddings: Embeddings, items: Array) -> Iterator[tuple[Array, Array]]:
    """Yield batches of items, sorted, and their vectors. An item that can have no vector is left out.

    A vector that a growing table lacks is made and rounded as the table would store it, but is not added to the table.
    """
    with progress("exporting vectors", len(items), "entities") as advance:
        for start in range(0, len(items), ITEMS_AT_ONCE):
            batch = items[start : start + ITEMS_AT_ONCE]
            # `rows` is -1 for an item that the table lacks.
            # A finished table can be read for any item, since it gives random stand-ins for those that it lacks.
            is_readable = (embeddings.table.rows(batch) >= 0) | (not embeddings.grows)
            found = batch[is_readable]
            vectors = embeddings.read(found)
            if not is_readable.all():
                new_items, new_vectors = embeddings.make(batch[~is_readable])
                found = np.concatenate([found, new_items])
                vectors = np.concatenate([vectors, new_vectors.astype(np.float16)])
            order = np.argsort(found)
            yield found[order], vectors[order]
            advance(len(batch))


def _write_table(
    draft: Draft, source: VectorTable, settings: dict[str, Any], batches: Iterable[tuple[Array, Array]]
) -> None:
    """Write batches of items and their rows as a table with the given `settings`.

    The new table keeps the identity of `source`, because a model checks on loading that its table has that identity.
    Its `inputs`, the record of the dumps that a table was made from, are left empty.
    """
    VectorTable.write(draft, {"identity": source.manifest["identity"], "settings": settings, "inputs": {}}, batches)


def write_entity_scores(embeddings: Embeddings, items: Array, head: Head, draft: Draft) -> Head:
    """Write the table for a linear model, and return the head that goes with that table.

    Such a model needs only each entity's scores for the labels, so these are stored in place of its vector, unless
    there are more labels than dimensions. `items` are the entities that the export can detect.
    """
    table = embeddings.table
    label_count = head.label_count
    if not embeddings.grows:
        # Documents may come with entities of their own, so the whole of a finished table is exported.
        items = np.union1d(items, table.items)
    elif embeddings.is_slow:
        # These vectors are made by a whole network, whose rounding depends on the batch. So add the missing ones to the
        # source table, where they are kept, and two exports will be equal.
        embeddings.cover(items)
    batches = _vector_batches(embeddings, items)
    # Either way the method is SCORES, which tells the exported model to leave out any entity that the table lacks.
    if label_count > table.width:
        _write_table(draft, table, {"method": SCORES, "width": table.width}, batches)
        return head
    # `entity_scores` is (vectors - head.centre) @ head.entities, of shape [entities, labels].
    scores = ((found, head.entity_scores(vectors)) for found, vectors in batches)
    _write_table(draft, table, {"method": SCORES, "width": label_count}, scores)
    # The rows are already centred and projected, so the new head has a zero centre and an identity matrix.
    return head._replace(centre=np.zeros(label_count, np.float32), entities=np.eye(label_count, dtype=np.float32))


def write_token_scores(words: StaticTextEncoder, langs: list[str], head: Head, draft: Draft) -> Head:
    """Write a static model's tokens, and their statistics in `langs`. Return the head that goes with them.

    A static model reads text by token embeddings alone. Each token's embedding is multiplied by the head's weights in
    advance, unless the product would have more dimensions than the embedding.
    """
    width, label_count = head.text.shape
    if label_count > width:
        words.export(draft.path, langs, weights=None)
        return head
    words.export(draft.path, langs, head.text)
    return head._replace(text=np.eye(label_count, dtype=np.float32))  # a text's vector is now its scores


def write_vectors(
    embeddings: Embeddings, items: Array, trained_items: Array, folder: DataFolder, draft: Draft, half: bool
) -> None:
    """Write the table for a neural model: the items' vectors, or if it is smaller, their descriptions and the encoder.

    `items` are the entities that the export can detect. `trained_items`, the fine-tuned entities, always keep the
    vectors that the model was fitted to, even if their pages have changed since. `half` saves a copied encoder in half
    precision.
    """
    table = embeddings.table
    encoder = embeddings.encoder  # what makes vectors from descriptions, if the table has one
    settings = {key: value for key, value in table.manifest["settings"].items() if key in _SETTINGS_FOR_PREDICTION}
    if not embeddings.grows:
        # Copy a finished table whole. The stand-in for an entity that it lacks depends on all of its rows.
        _write_table(draft, table, settings, [(table.items, table.vectors)])
        return
    if encoder is None:
        # Random vectors need no rows, since they can be made again from the items.
        _write_table(draft, table, settings, [])
        return
    if settings["method"] == CONTEXTS:
        # Making these vectors takes the link contexts of every wiki, which are larger than the vectors that are needed.
        all_vectors = _vector_batches(embeddings, np.union1d(items, trained_items))
        _write_table(draft, table, {"method": EXPORTED, "width": table.width}, all_vectors)
        return
    untrained_items = np.setdiff1d(items, trained_items)
    vector_bytes = 2 * table.width  # in float16
    # This is how much more space those entities take as vectors than as descriptions.
    extra_bytes_as_vectors = len(untrained_items) * (vector_bytes - DESCRIPTION_BYTES)
    # Descriptions need a copy of the encoder, so write every vector if the extra space is less than that. But a slow
    # encoder, one that runs a whole network, would take too long to make them all now.
    if not embeddings.is_slow and extra_bytes_as_vectors < size_of(encoder.path):
        _write_table(draft, table, settings, _vector_batches(embeddings, np.union1d(items, trained_items)))
    else:
        write_descriptions(folder, untrained_items, draft.path)
        copy_encoder(encoder.path, draft.path / encoder.path.name, half)
        _write_table(draft, table, settings, _vector_batches(embeddings, trained_items))
