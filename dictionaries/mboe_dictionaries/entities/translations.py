"""An entity's titles in other languages."""

from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.arrays import Array, expand_ranges
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.native.string_views import taken_views
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.entities.arrays import append_columns, positions, start_columns, string_column
from mboe_dictionaries.entities.index import titles_by_language
from mboe_dictionaries.entities.opening import open_index, open_sitelinks

# A pack has those that its maker's folder knew, from English itself or from Wikidata.
ENGLISH_TITLES = Kind("english titles", 1)
ENGLISH_TITLES_FOLDER = "english"
_ITEMS_AT_ONCE = 1 << 18
_TITLES = pl.Schema({"at": pl.Int64, "lang": pl.String, "title": pl.String})


def _packed_titles(folder: DataFolder) -> list[Artifact]:
    def opened(path: Path) -> Artifact:
        fix = f"Run {folder.command('pull PACK')} again."
        return kept_open(lambda: ENGLISH_TITLES.open(path.resolve(), fix), path / MANIFEST)

    return [
        opened(folder.current(lang) / ENGLISH_TITLES_FOLDER) for lang in filter(folder.is_pulled, folder.languages())
    ]


def _from_pack(titles: Artifact, items: Array) -> pl.DataFrame:
    rows = positions(titles["item"], items)
    found = pl.Series(taken_views(string_column(titles, "title"), rows, empty_is_null=True))
    return pl.select(at=pl.int_range(len(items)), lang=pl.lit("en"), title=found)


def write_english_titles(folder: DataFolder, items: Array, path: Path) -> Artifact:
    """`items` are sorted."""
    draft = ENGLISH_TITLES.draft(path)
    start_columns(draft, item=np.int64, title=str)
    for first in range(0, len(items), _ITEMS_AT_ONCE):
        rows = titles_of(folder, items[first : first + _ITEMS_AT_ONCE], "en")
        append_columns(draft, item=items[first + rows["at"].to_numpy()], title=rows["title"].to_arrow())
    draft.finish()
    return ENGLISH_TITLES.open(path, "Run the same command again.")


def knows_titles_in(folder: DataFolder, lang: str) -> bool:
    if lang == "en" and any(len(titles["item"]) for titles in _packed_titles(folder)):
        return True
    if folder.is_built(lang) or ((sitelinks := open_sitelinks(folder)) and lang in sitelinks.manifest["languages"]):
        return True
    return any(lang in open_index(folder, built).linked_languages for built in folder.languages())


def _from_sitelinks(folder: DataFolder, items: Array, lang: str | None) -> pl.DataFrame:
    if (sitelinks := open_sitelinks(folder)) is None:
        return _TITLES.to_frame()
    first, last = (np.searchsorted(sitelinks["item"], items, side) for side in ("left", "right"))
    return titles_by_language(sitelinks, "sitelink", *expand_ranges(first, last), lang)


def titles_of(folder: DataFolder, items: Array, lang: str | None = None) -> pl.DataFrame:
    """Rows of `at` (the item's position), lang and title, as the table `interlanguage` has them."""
    built = [code for code in ([lang] if lang else folder.languages()) if folder.is_built(code)]
    parts = [
        pl.select(at=pl.int_range(len(items)), lang=pl.lit(code), title=open_index(folder, code).item_titles(items))
        for code in built
    ]
    if lang not in built:
        parts.append(_from_sitelinks(folder, items, lang).filter(~pl.col("lang").is_in(built)))
    if lang in (None, "en") and "en" not in built:
        parts += (_from_pack(titles, items) for titles in _packed_titles(folder))
    return (
        pl.concat(parts)
        .drop_nulls()
        .sort("at", "lang", "title")
        .unique(["at", "lang"], keep="first", maintain_order=True)
    )


def best_titles(folder: DataFolder, items: Array, lang: str) -> dict[int, str]:
    """Each item's title in `lang`, else in English, else in the first language that has one."""
    found: dict[int, str] = {}
    for code in (lang, "en", None):
        if len(items := items[~np.isin(items, list(found))]):
            rows = titles_of(folder, items, code).unique("at", keep="first")
            found |= zip(items[rows["at"].to_numpy()].tolist(), rows["title"], strict=True)
    return found
