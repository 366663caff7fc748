"""A user's own names as an exported model holds them: the hashes that matching needs, and no text.

Whoever has the hashes can still confirm a name that they guess, as matching itself does.

For each language, the export has the arrays of the names' matcher, and these, with an entry for each name:

- `row_key`: the name's number in that matcher.
- `row_needs`: the case that a mention must have (any, a first capital, or all capitals).
- `row_action`: whether to link the name, to link it only as a fallback, or to block it.
- `row_item`: the number in its QID (17 for Q17), or 0 if it has no QID.
- `row_title_hash`: the hash of the title of the one entity that it blocks, if any.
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
# This id replaces every id of the user's own. Blocking those names instead would change the results, since a block
# hides only its own span, while a link also hides the shorter names inside it.
PRIVATE = "private"
# An action is saved as its position here.
_ACTIONS = pl.Enum([LINK, FALLBACK, BLOCK])
# An array has no null, so this hash stands for no blocked title.
_NO_TITLE = 0
_ROW_ARRAYS = ("row_key", "row_needs", "row_action", "row_item", "row_title_hash")


def _as_arrays(indexed: IndexedNames) -> dict[str, Array]:
    """Return one language's names as the arrays to save, leaving out all text."""
    rows = indexed.rows
    return indexed.matcher_arrays | {
        "row_key": rows["key"].cast(pl.Int32).to_numpy(),
        "row_needs": rows["needs"].cast(pl.Int32).to_numpy(),
        "row_action": rows["action"].cast(_ACTIONS).to_physical().cast(pl.UInt8).to_numpy(),
        "row_item": items_of(rows["qid"]).to_numpy(),
        "row_title_hash": rows["title_hash"].fill_null(_NO_TITLE).to_numpy(),
    }


def _as_rows(arrays: dict[str, Array]) -> pl.DataFrame:
    """Rebuild `IndexedNames.rows` from the saved arrays. Titles, types and page ids were not saved, so are null."""
    rows = pl.DataFrame({name.removeprefix("row_"): arrays[name] for name in _ROW_ARRAYS})
    rows = rows.with_columns(action=_ACTIONS.categories.gather(rows["action"]))
    has_item = pl.col("item") > 0
    is_link = pl.col("action") != BLOCK
    return rows.with_columns(
        # A link with no item had an id of the user's own. A block with no item keeps a null.
        qid=pl.when(has_item).then(pl.format("Q{}", "item")).when(is_link).then(pl.lit(PRIVATE)),
        title_hash=pl.col("title_hash").replace(_NO_TITLE, None),
        title=pl.lit(None, pl.String),
        type=pl.lit(None, pl.String),
        page_id=pl.lit(None, pl.Int64),
    )


@dataclass(frozen=True, eq=False)
class HashedNames:
    """A user's names without their text. `by_lang` has the arrays of each language in which any name applies."""

    by_lang: dict[str, dict[str, Array]]
    count: int  # of the user's rows, each of which may apply in several languages

    @classmethod
    def of(cls, own_names: OwnNames, lexicons: Sequence[Lexicon]) -> "HashedNames":
        """Hash the names that apply in at least one of the languages. A lexicon is one language's dictionary."""
        # For each language, select the names that apply in it, and build their table of rows and a matcher of hashes.
        indexed = {lexicon.lang: index_names(own_names, lexicon) for lexicon in lexicons}
        # `position` is a row's place among all the user's rows, so a row that applies in several languages counts once.
        positions_used = {position for names in indexed.values() for position in names.rows["position"]}
        by_lang = {lang: _as_arrays(names) for lang, names in indexed.items() if len(names.rows)}
        return cls(by_lang, count=len(positions_used))

    @classmethod
    def open(cls, path: Path) -> "HashedNames":
        """Open the folder that `save` wrote."""
        saved = HASHED_NAMES.open(path, fix="Copy the model again.")
        by_lang: dict[str, dict[str, Array]] = {}
        for file, array in saved.arrays.items():
            lang, name = file.split(".")
            by_lang.setdefault(lang, {})[name] = array
        return cls(by_lang, saved.manifest["count"])

    def save(self, path: Path) -> None:
        """Write a folder in which each array is a file named LANG.NAME."""
        with HASHED_NAMES.writing(path) as draft:
            for lang, arrays in self.by_lang.items():
                draft.add({f"{lang}.{name}": array for name, array in arrays.items()})
            draft.finish({"count": self.count})

    def indexed(self, lexicon: Lexicon) -> IndexedNames:
        """Return the names of a lexicon's language in the form that matching takes. There may be none."""
        if lexicon.lang not in self.by_lang:
            return index_names(OwnNames(names=()), lexicon)
        arrays = self.by_lang[lexicon.lang]
        return IndexedNames(rows=_as_rows(arrays), matcher_arrays=arrays)

    @cached_property
    def identity(self) -> str:
        """A fingerprint of the names' hashes (the matcher's array `forms`) and of their rows."""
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
