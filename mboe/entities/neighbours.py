"""The entities whose vectors are nearest to an entity's own."""

from typing import Any

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import items_of
from mboe_dictionaries.entities.translations import best_titles
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

NEIGHBOURS = pl.List(pl.Struct({"qid": pl.String, "title": pl.String, "cosine": pl.Float64}))
MAX_NEIGHBOURS = 1000


def _table(folder: DataFolder, name: str | None) -> VectorTable | None:
    """Without a name: the newest table that was made whole, else the newest that an encoder fills."""
    names = folder.names("embeddings")
    if name == "encoder" and (filled := [other for other in names if other.startswith("encoder-")]):
        name = max(filled, key=lambda other: (folder.embeddings(other) / MANIFEST).stat().st_mtime_ns)
    if name and name not in names:
        there = f"It has {', '.join(names)}" if names else f"{folder.command('embed')} makes some"
        raise MboeError(f"There are no embeddings '{name}' in {folder.root}. {there}.")
    ranked = [
        (method != "encoder", (path / MANIFEST).stat().st_mtime_ns, path)
        for path in map(folder.embeddings, [name] if name else names)
        if (method := EMBEDDINGS.read(path)["settings"]["method"]) != "random" or name
    ]
    return VectorTable(max(ranked)[2]) if ranked else None


def with_neighbours(folder: DataFolder, found: pl.DataFrame, embeddings: str | None, count: int) -> pl.DataFrame:
    """Add the column `neighbours` if there are vectors. It is null for an entity that has none."""
    if not 0 <= count <= MAX_NEIGHBOURS:
        raise MboeError(f"The number of neighbours is {count}. Give one from 0 to {MAX_NEIGHBOURS:,}.")
    if not count or (table := _table(folder, embeddings)) is None:
        return found
    items = items_of(found["qid"].drop_nulls()).unique().to_numpy()
    items = items[table.rows(items) >= 0]
    nearest, cosines = table.nearest(items, count) if len(items) else (np.empty((0, 0), np.int64), np.empty((0, 0)))
    titles = {lang: best_titles(folder, np.unique(nearest), lang) for lang in found["lang"].drop_nulls().unique()}
    places = {f"Q{item}": at for at, item in enumerate(items.tolist())}

    def neighbours(lang: str, at: int) -> list[dict[str, Any]]:
        pairs = zip(nearest[at].tolist(), cosines[at].tolist(), strict=True)
        return [{"qid": f"Q{item}", "title": titles[lang].get(item), "cosine": cosine} for item, cosine in pairs]

    rows = [neighbours(lang, places[qid]) if qid in places else None for lang, qid in found["lang", "qid"].rows()]
    return found.with_columns(pl.Series("neighbours", rows, NEIGHBOURS))
