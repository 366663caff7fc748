"""An entity's titles in other languages."""

import numpy as np
import polars as pl

from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.ranges import spread
from mboe_dictionaries.entities.index import titles_by_language
from mboe_dictionaries.entities.opening import open_index, open_sitelinks

_TITLES = pl.Schema({"at": pl.Int64, "lang": pl.String, "title": pl.String})


def knows_titles_in(folder: DataFolder, lang: str) -> bool:
    if folder.is_built(lang) or ((sitelinks := open_sitelinks(folder)) and lang in sitelinks.manifest["languages"]):
        return True
    return any(lang in open_index(folder, built).linked_languages for built in folder.languages())


def _from_sitelinks(folder: DataFolder, items: Array, lang: str | None) -> pl.DataFrame:
    if (sitelinks := open_sitelinks(folder)) is None:
        return _TITLES.to_frame()
    first, last = (np.searchsorted(sitelinks["item"], items, side) for side in ("left", "right"))
    return titles_by_language(sitelinks, "sitelink", *spread(first, last), lang)


def titles_of(folder: DataFolder, items: Array, lang: str | None = None) -> pl.DataFrame:
    """Rows of `at` (the item's position), lang and title, as the table `interlanguage` has them."""
    built = [code for code in ([lang] if lang else folder.languages()) if folder.is_built(code)]
    parts = [
        pl.select(at=pl.int_range(len(items)), lang=pl.lit(code), title=open_index(folder, code).item_titles(items))
        for code in built
    ]
    if lang not in built:
        parts.append(_from_sitelinks(folder, items, lang).filter(~pl.col("lang").is_in(built)))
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
