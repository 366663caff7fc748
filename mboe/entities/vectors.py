"""Entities' vectors as users ask for them: by QID, and as each entity's nearest neighbours.

A *QID* is a Wikidata id such as Q17, and its number is an *item*. A table of vectors is either finished, or it *grows*:
an entity's vector is made from the built wikis when it is first needed.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import is_qid, item_of, items_of
from mboe_core.readers.columns import listed
from mboe_core.runtime.progress import warn
from mboe_dictionaries.entities.translations import best_titles
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings import CONTEXTS

NEIGHBOURS_DTYPE = pl.List(pl.Struct({"qid": pl.String, "title": pl.String, "cosine": pl.Float64}))
MAX_NEIGHBOURS = 1000
# The methods whose tables grow, each named METHOD-HASH, from the least preferred to the most.
_GROWING_METHODS = ("encoder", CONTEXTS)
_NULLS = ("None", "nan", "<NA>")  # how Python, NumPy and pandas print a missing value


def entity_vectors(folder: DataFolder, qids: Iterable[str], embeddings: str) -> Array:
    """Return the vectors that `KnowledgeBase.vectors` describes."""
    from mboe_train.embeddings.on_demand import Embeddings
    from mboe_train.model.settings import MINILM

    given = listed(qids, "QIDs")
    is_given = np.array([isinstance(qid, str) or str(qid) not in _NULLS for qid in given], bool)
    names = [str(qid).strip().upper() for qid, present in zip(given, is_given, strict=True) if present]
    for name in names:
        if not is_qid(name):
            raise MboeError(f"{name!r:.60} is not a QID such as Q17. `lookup` finds the QIDs of names.")
    chosen = Embeddings.chosen(folder, embeddings, MINILM, device=None)
    vectors = np.zeros((len(given), chosen.table.width), np.float32)
    vectors[is_given], _has_vector = chosen.vectors_or_zeros(np.array(list(map(item_of, names)), np.int64))
    if not is_given.all():
        warn(f"{(~is_given).sum():,} of the {len(given):,} QIDs are null, and their rows are zero.")
    return vectors


def _saved_time(table_path: Path) -> int:
    """Return when a table of vectors was saved, in nanoseconds."""
    return (table_path / MANIFEST).stat().st_mtime_ns


def _vector_table(folder: DataFolder, name: str | None) -> VectorTable | None:
    """Open the entity vectors called `name`, or choose a table if it is None. Return None if there is none to choose.

    The choice is the newest table that the user has trained or imported, or else the newest of link contexts, or else
    the newest of descriptions. Random vectors are used only if they are named.
    """
    names = folder.names("embeddings")
    # The bare name of a method stands for its newest table.
    if name in _GROWING_METHODS and (tables := [table for table in names if table.startswith(f"{name}-")]):
        name = max(tables, key=lambda table: _saved_time(folder.embeddings(table)))
    if name and name not in names:
        hint = f"It has {', '.join(names)}" if names else f"{folder.command('embed')} makes some"
        raise MboeError(f"There are no embeddings '{name}' in {folder.root}. {hint}.")
    choices = []
    for table in [name] if name else names:
        path = folder.embeddings(table)
        method = EMBEDDINGS.read(path)["settings"]["method"]
        if name or method != "random":
            rank = _GROWING_METHODS.index(method) if method in _GROWING_METHODS else len(_GROWING_METHODS)
            choices.append((rank, _saved_time(path), path))
    if not choices:
        return None
    _, _, best_path = max(choices)
    return VectorTable(best_path)


def _with_missing_vectors(folder: DataFolder, table: VectorTable, items: Array) -> VectorTable:
    """Return a table of link contexts with the vectors of these items made, but not saved.

    If some wiki's contexts have not been counted yet, which is too slow for a query, the table is left as it is.
    """
    from mboe_train.embeddings.link_contexts import FOLDER
    from mboe_train.embeddings.on_demand import Embeddings, OverlayTable

    if not all((folder.current(lang) / FOLDER).exists() for lang in folder.languages()):
        return table
    overlay = OverlayTable(table.given_path)
    Embeddings(folder, overlay, device=None).cover(items)
    return overlay


def with_neighbours(folder: DataFolder, found: pl.DataFrame, embeddings: str | None, count: int) -> pl.DataFrame:
    """Add the column `neighbours`, each entity's `count` nearest by cosine, to rows that have `lang` and `qid`.

    `embeddings` names the table of vectors, or is None to choose one. The column is null for an entity that has no
    vector. It is not added if `count` is 0, or if the data folder has no vectors.
    """
    if not 0 <= count <= MAX_NEIGHBOURS:
        raise MboeError(f"The number of neighbours is {count}. Give one from 0 to {MAX_NEIGHBOURS:,}.")
    table = _vector_table(folder, embeddings) if count else None
    if table is None:
        return found
    items = items_of(found["qid"].drop_nulls()).unique().to_numpy()
    if table.manifest["settings"]["method"] == CONTEXTS and (table.rows(items) < 0).any():
        table = _with_missing_vectors(folder, table, items)
    items = items[table.rows(items) >= 0]  # those that have a vector
    # Both arrays are [items, neighbours].
    if len(items):
        nearest, cosines = table.nearest(items, count)
    else:
        nearest = np.empty((0, 0), np.int64)
        cosines = np.empty((0, 0))
    titles = {lang: best_titles(folder, np.unique(nearest), lang) for lang in found["lang"].drop_nulls().unique()}
    positions = {f"Q{item}": position for position, item in enumerate(items.tolist())}

    def neighbours_of(qid: str, lang: str) -> list[dict[str, Any]]:
        """Return an entity's neighbours, each with its title in `lang`, else in English, else in any language."""
        position = positions[qid]
        pairs = zip(nearest[position].tolist(), cosines[position].tolist(), strict=True)
        return [{"qid": f"Q{item}", "title": titles[lang].get(item), "cosine": cosine} for item, cosine in pairs]

    column = [neighbours_of(qid, lang) if qid in positions else None for lang, qid in found["lang", "qid"].rows()]
    return found.with_columns(pl.Series("neighbours", column, NEIGHBOURS_DTYPE))
