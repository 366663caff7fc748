"""A build's index at work. Pages are named by their rows, and -1 is no page."""

import numpy as np
import polars as pl

from mboe_core.arrays import Array, expand_ranges
from mboe_core.native import strings
from mboe_core.native.jit import kernel
from mboe_core.native.string_views import taken_views
from mboe_core.native.strings import Strings, readonly
from mboe_core.saving.artifacts import Artifact
from mboe_dictionaries.entities.arrays import positions, string_column
from mboe_dictionaries.entities.indexing import follow
from mboe_dictionaries.entities.leads import first_sentences
from mboe_dictionaries.entities.title_table import TitleTable, is_same
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.bulk_keys import mention_keys


@kernel
def _find_names(names: Strings, starts: Array, rows: Array, wanted: Strings, which: Array, out: Array) -> None:
    """Where each row has its wanted string among its names. `out` starts as -1."""
    for number, row in enumerate(rows):
        for name in range(starts[row], starts[row + 1]):
            if is_same(names, name, wanted, which[number]):
                out[number] = name
                break


def _taken(arrays: Artifact, name: str, rows: Array) -> pl.Series:
    return pl.Series(name, taken_views(string_column(arrays, name), rows))


class EntityIndex:
    def __init__(self, arrays: Artifact, lexicon: Lexicon) -> None:
        self.arrays = arrays
        self.lang = lexicon.lang
        self._lexicon = lexicon
        self.alphabet = lexicon.matcher.keys.exact
        self.linked_languages: list[str] = self.arrays.manifest["languages"]
        self._titles = TitleTable(self.arrays["title_slots"], string_column(self.arrays, "title"))

    def by_title(self, titles: pl.Series) -> Array:
        return self._titles.rows(titles.to_arrow())

    def by_page_id(self, page_ids: Array) -> Array:
        return positions(self.arrays["page_id"], page_ids)

    def by_item(self, items: Array) -> Array:
        return self.by_title(self.item_titles(items).fill_null(""))

    def item_titles(self, items: Array) -> pl.Series:
        """Wikidata may know a title for an item that the dump has no page of."""
        found = positions(self.arrays["placed_item"], items)
        titles = _taken(self.arrays, "placed_title", found[found >= 0])
        return titles.gather(pl.Series((found >= 0).cumsum() - 1).set(pl.Series(found < 0), None))

    def candidates(self, rows: Array) -> Array:
        """Where links to these pages lead: to the first page along the redirects that has an item, else the last."""
        rows = rows.copy()
        rows[rows >= 0] = follow(self.arrays["next_page"], rows[rows >= 0], self.arrays["item"])
        return rows

    def items(self, rows: Array) -> Array:
        """0 for no item, and for no page."""
        items = np.zeros(len(rows), np.int64)
        items[rows >= 0] = self.arrays["item"][rows[rows >= 0]]
        return items

    def titles(self, rows: Array) -> pl.Series:
        return _taken(self.arrays, "title", rows)

    def pages(self, rows: Array) -> pl.DataFrame:
        """The page_id, title and qid of each."""
        item = pl.lit(pl.Series(self.arrays["item"][rows]))
        qid = pl.when(item > 0).then("Q" + item.cast(pl.String))
        return pl.select(page_id=pl.Series(self.arrays["page_id"][rows]), title=self.titles(rows), qid=qid)

    def leads(self, rows: Array) -> pl.Series:
        """The start of each page's prose, which may be empty."""
        return _taken(self.arrays, "lead", rows)

    def first_sentences(self, rows: Array) -> pl.Series:
        leads = string_column(self.arrays, "lead")
        titles = string_column(self.arrays, "title")
        return pl.Series("lead", first_sentences(self.alphabet, leads, titles, rows))

    def senses(self, phrases: pl.Series, most: int | None = None) -> pl.DataFrame:
        """Rows of `at` (the phrase's position), row, commonness and links, the most common of a phrase first."""
        wanted = mention_keys(phrases.to_arrow(), self.lang)
        stored = self._lexicon.candidates
        keys = self._lexicon.keys_of(phrases)
        first = stored.starts[keys]
        last = np.where(keys < 0, stored.starts[keys], stored.starts[keys + 1])
        at, places = expand_ranges(first, last if most is None else np.minimum(last, first + most))
        rows = self.by_page_id(self._lexicon.page_ids[stored.entity[places]])
        names = np.full(len(at), -1)
        all_names = string_column(self.arrays, "name"), self.arrays["name_starts"]
        _find_names(*all_names, readonly(rows), strings.from_arrow(wanted), readonly(at), names)
        columns = {"at": at, "row": rows, "commonness": stored.commonness[places]}
        return pl.DataFrame(columns | {"links": self.arrays["name_links"][names].astype(np.int64)}).filter(names >= 0)

    def _places(self, what: str, rows: Array) -> tuple[Array, Array]:
        """For each of the pages' names or links: the position of its page among `rows`, and its own place."""
        starts = self.arrays[f"{what}_starts"]
        return expand_ranges(starts[rows], starts[rows + 1])

    def names(self, row: int, most: int) -> pl.DataFrame:
        """A page's most linked mentions."""
        places = self._places("name", np.array([row]))[1][:most]
        mentions = _taken(self.arrays, "name", places)
        return pl.DataFrame({"mention": mentions, "links": self.arrays["name_links"][places]})

    def outlinks(self, row: int) -> Array:
        """The articles that an article links to most."""
        targets = self.arrays["outlink"][self._places("outlink", np.array([row]))[1]]
        articles = follow(self.arrays["next_page"], self.by_page_id(targets))
        return np.array([other for other in dict.fromkeys(articles.tolist()) if other != row], np.int64)

    def langlinks(self, rows: Array, lang: str | None = None) -> pl.DataFrame:
        """Rows of `at` (the page's position), lang and title: to one language, or to all."""
        at, places = self._places("langlink", rows)
        return titles_by_language(self.arrays, "langlink", at, places, lang)


def titles_by_language(arrays: Artifact, what: str, at: Array, places: Array, lang: str | None) -> pl.DataFrame:
    languages = pl.Series(arrays.manifest["languages"], dtype=pl.String)
    numbers = arrays[f"{what}_language"][places]
    if lang:
        is_wanted = (languages == lang).to_numpy()[numbers]
        at = at[is_wanted]
        places = places[is_wanted]
        numbers = numbers[is_wanted]
    titles = _taken(arrays, f"{what}_title", places)
    return pl.DataFrame({"at": at, "lang": languages.gather(numbers), "title": titles})
