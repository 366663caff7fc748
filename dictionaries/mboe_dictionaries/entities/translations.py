"""Finding an entity's titles in other languages.

An entity is given as an *item*: the number in its Wikidata QID (17 for Q17). Titles come from three sources:

- The index of each language that is built.
- Wikidata's sitelinks, if `mboe wikidata` has loaded them, for the languages that are not built.
- The English titles in each *pack*, if English is not built. A pack is a build that someone else made, and that
  `mboe pull` installed.

In the frames here, the column `at` is an item's position in the array that was asked about.
"""

from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.arrays import Array, expand_ranges
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.native.string_views import taken_views
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.entities.arrays import append_columns, positions, start_columns, string_column
from mboe_dictionaries.entities.index import Title, titles_by_language
from mboe_dictionaries.entities.opening import open_index, open_sitelinks

# A pack has the English titles that its maker's data folder knew, from English itself or from Wikidata.
ENGLISH_TITLES = Kind("english titles", 1)
ENGLISH_TITLES_FOLDER = "english"
_ITEMS_AT_ONCE = 1 << 18


def _english_titles_of_packs(folder: DataFolder) -> list[Artifact]:
    """Open the English titles of each language that was pulled from a pack: a sorted `item`, and its `title`."""

    def opened(path: Path) -> Artifact:
        """Open one pack's titles. The result is cached until their manifest changes."""
        fix = f"Run {folder.command('pull PACK')} again."
        return kept_open(lambda: ENGLISH_TITLES.open(path.resolve(), fix), path / MANIFEST)

    return [
        opened(folder.current(lang) / ENGLISH_TITLES_FOLDER) for lang in filter(folder.is_pulled, folder.languages())
    ]


def _from_pack(titles: Artifact, items: Array) -> list[str]:
    """Return each item's English title, or "" if this pack lacks it."""
    return list(taken_views(string_column(titles, "title"), positions(titles["item"], items)).to_pylist())


def write_english_titles(folder: DataFolder, items: Array, path: Path) -> Artifact:
    """Save the English title of each item that has one, for a pack, and return the result. `items` must be sorted."""
    draft = ENGLISH_TITLES.draft(path)
    start_columns(draft, item=np.int64, title=str)
    for first in range(0, len(items), _ITEMS_AT_ONCE):
        rows = titles_of(folder, items[first : first + _ITEMS_AT_ONCE], "en")
        append_columns(draft, item=items[first + rows["at"].to_numpy()], title=rows["title"].to_arrow())
    draft.finish()
    return ENGLISH_TITLES.open(path, fix="Run the same command again.")


def knows_titles_in(folder: DataFolder, lang: str) -> bool:
    """Return whether any source has titles in a language, or any built wiki has interlanguage links to it."""
    if lang == "en" and any(len(titles["item"]) for titles in _english_titles_of_packs(folder)):
        return True
    if folder.is_built(lang):
        return True
    sitelinks = open_sitelinks(folder)
    if sitelinks and lang in sitelinks.manifest["languages"]:
        return True
    return any(lang in open_index(folder, built).linked_languages for built in folder.languages())


def _from_sitelinks(folder: DataFolder, items: Array, lang: str | None) -> list[Title]:
    """Return the titles of the items' sitelinks, to one language or, with None, to all."""
    sitelinks = open_sitelinks(folder)
    if sitelinks is None:
        return []
    # The sitelinks are sorted by item, so each item has one range of them. `expand_ranges` lists those entries.
    first = np.searchsorted(sitelinks["item"], items, "left")
    last = np.searchsorted(sitelinks["item"], items, "right")
    item_positions, entries = expand_ranges(first, last)
    # Read each entry's language and title from the arrays named "sitelink_...", and keep those in `lang`, if given.
    return titles_by_language(sitelinks, prefix="sitelink", owners=item_positions, entries=entries, lang=lang)


def known_titles(folder: DataFolder, items: Array, lang: str | None = None) -> list[Title]:
    """Return the items' titles in one language or, with None, in all.

    A built language's titles come from its own index, and the others from the sitelinks and the packs. An item has at
    most one row for each language: if sources disagree, the title that sorts first. Rows are sorted by `at`, and then
    by language.
    """
    built = [code for code in ([lang] if lang else folder.languages()) if folder.is_built(code)]
    columns = [(code, open_index(folder, code).item_titles(items)) for code in built]
    if lang in (None, "en") and "en" not in built:
        columns += [("en", _from_pack(titles, items)) for titles in _english_titles_of_packs(folder)]
    found = [Title(at, code, title) for code, column in columns for at, title in enumerate(column) if title]
    if lang not in built:  # also true when `lang` is None
        found += [title for title in _from_sitelinks(folder, items, lang) if title.lang not in built]
    return [next(alike) for _, alike in groupby(sorted(found), attrgetter("at", "lang"))]


def titles_of(folder: DataFolder, items: Array, lang: str | None = None) -> pl.DataFrame:
    """Return the `known_titles` as rows of at, lang and title."""
    schema = {"at": pl.Int64, "lang": pl.String, "title": pl.String}
    return pl.DataFrame(known_titles(folder, items, lang), schema, orient="row")


def best_titles(folder: DataFolder, items: Array, lang: str) -> dict[int, str]:
    """Map each item to its title in `lang`, else in English, else in the first language by code that has one.

    An item with no title at all is left out.
    """
    found: dict[int, str] = {}
    for code in (lang, "en", None):  # None asks for all languages
        missing = items[~np.isin(items, list(found))]
        if len(missing):
            rows = titles_of(folder, missing, code).unique("at", keep="first")
            found |= zip(missing[rows["at"].to_numpy()].tolist(), rows["title"], strict=True)
    return found
