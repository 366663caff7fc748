"""A user's names as an export holds them: the hashes that matching needs, and no text.

Whoever has the hashes can still confirm a name that they guess, as matching itself does.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.qids import items_of
from mboe_core.saving.artifacts import Kind
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.indexing import IndexedNames, index_names
from mboe_dictionaries.own_names.reading import BLOCK, FALLBACK, LINK, OwnNames

HASHED_NAMES = Kind("hashed names", 1)
# This stands for every id of the user's own. A block would not do: it hides one span, and not the names inside it.
PRIVATE = "private"
# An action is saved as its position here.
_ACTIONS = pl.Enum([LINK, FALLBACK, BLOCK])
# An array has no null, so this hash stands for no blocked title.
_NO_TITLE = 0
_ROW_ARRAYS = ("row_key", "row_needs", "row_action", "row_item", "row_title_hash")


def _as_arrays(indexed: IndexedNames) -> dict[str, Array]:
    rows = indexed.rows
    return indexed.matcher_arrays | {
        "row_key": rows["key"].cast(pl.Int32).to_numpy(),
        "row_needs": rows["needs"].cast(pl.Int32).to_numpy(),
        "row_action": rows["action"].cast(_ACTIONS).to_physical().cast(pl.UInt8).to_numpy(),
        "row_item": items_of(rows["qid"]).to_numpy(),
        "row_title_hash": rows["title_hash"].fill_null(_NO_TITLE).to_numpy(),
    }


def _as_rows(arrays: dict[str, Array]) -> pl.DataFrame:
    rows = pl.DataFrame({name.removeprefix("row_"): arrays[name] for name in _ROW_ARRAYS})
    rows = rows.with_columns(action=_ACTIONS.categories.gather(rows["action"]))
    qid = pl.when(pl.col("item") > 0).then(pl.format("Q{}", "item"))
    return rows.with_columns(
        qid=qid.when(pl.col("action") != BLOCK).then(pl.lit(PRIVATE)),
        title_hash=pl.col("title_hash").replace(_NO_TITLE, None),
        title=pl.lit(None, pl.String),
        type=pl.lit(None, pl.String),
        page_id=pl.lit(None, pl.Int64),
    )


@dataclass(frozen=True, eq=False)
class HashedNames:
    """For each language that has any names, the arrays of their matcher and of their rows."""

    by_lang: dict[str, dict[str, Array]]
    count: int  # of the user's rows, each of which may apply in several languages

    @classmethod
    def of(cls, own_names: OwnNames, lexicons: Sequence[Lexicon]) -> "HashedNames":
        """Hash the names that apply in at least one of the lexicons' languages."""
        indexed = {lexicon.lang: index_names(own_names, lexicon) for lexicon in lexicons}
        applying = {position for names in indexed.values() for position in names.rows["position"]}
        return cls({lang: _as_arrays(names) for lang, names in indexed.items() if len(names.rows)}, len(applying))

    @classmethod
    def open(cls, path: Path) -> "HashedNames":
        saved = HASHED_NAMES.open(path, "Copy the model again.")
        by_lang: dict[str, dict[str, Array]] = {}
        for file, array in saved.arrays.items():
            lang, name = file.split(".")
            by_lang.setdefault(lang, {})[name] = array
        return cls(by_lang, saved.manifest["count"])

    def save(self, path: Path) -> None:
        with HASHED_NAMES.writing(path) as draft:
            for lang, arrays in self.by_lang.items():
                draft.add({f"{lang}.{name}": array for name, array in arrays.items()})
            draft.finish({"count": self.count})

    def indexed(self, lexicon: Lexicon) -> IndexedNames:
        if lexicon.lang not in self.by_lang:
            return index_names(OwnNames(()), lexicon)
        arrays = self.by_lang[lexicon.lang]
        return IndexedNames(_as_rows(arrays), arrays)

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256()
        for _, arrays in sorted(self.by_lang.items()):
            for name in ("forms", *_ROW_ARRAYS):
                digest.update(np.ascontiguousarray(arrays[name]).data)
        return digest.hexdigest()[:16]

    @cached_property
    def ids(self) -> set[str]:
        """The QIDs that the names link to, and PRIVATE if any had an id of the user's own."""
        frames = (_as_rows(arrays).filter(pl.col("action") != BLOCK) for arrays in self.by_lang.values())
        return {qid for rows in frames for qid in rows["qid"]}
