"""Querying one language's index of entities. `indexing.py` writes the index, and lists its arrays.

A page is named by its *row*, which is its position in the order of page ids, and -1 is no page. An *item* is the number
in a Wikidata QID (17 for Q17). A page's *names* are the mention keys (normalised anchor texts) that link to it.

What a page has several of, such as names, is in CSR layout: its *entries* run from `name_starts[row]` up to
`name_starts[row + 1]`. `expand_ranges` lists the entries of many such ranges, each with the number of its range. In a
result, the column `at` is the position, among the arguments, of the page or phrase that a row is about.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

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
def _find_names(names: Strings, starts: Array, rows: Array, wanted: Strings, wanted_numbers: Array, out: Array) -> None:
    """Write to `out[i]` the entry at which page `rows[i]` has the name `wanted[wanted_numbers[i]]`, if it does."""
    for i, row in enumerate(rows):
        for entry in range(starts[row], starts[row + 1]):
            if is_same(names, entry, wanted, wanted_numbers[i]):
                out[i] = entry
                break


def _strings_at(arrays: Artifact, name: str, rows: Array) -> pl.Series:
    """Return some rows of a column of strings. The row -1 gives an empty string."""
    return pl.Series(name, taken_views(string_column(arrays, name), rows))


class Title(NamedTuple):
    """A page's or an item's title in one language. These are plain records, so a forked process needs no polars."""

    at: int  # the position of the page or item among those that were asked about
    lang: str
    title: str


class EntityIndex:
    """One language's pages: their titles, items, names, leads and links. `lexicon` is the same build's dictionary."""

    def __init__(self, arrays: Artifact, lexicon: Lexicon) -> None:
        self.arrays = arrays
        self.lang = lexicon.lang
        self._lexicon = lexicon
        self.alphabet = lexicon.matcher.keys.exact  # the matcher's table of characters
        # The languages that its interlanguage links lead to.
        self.linked_languages: list[str] = self.arrays.manifest["languages"]
        # A hash table from a title to its row.
        self._titles = TitleTable(self.arrays["title_slots"], string_column(self.arrays, "title"))

    def by_title(self, titles: pl.Series | pa.Array) -> Array:
        """Return the row of the page that has exactly each title, or -1."""
        return self._titles.rows(titles.to_arrow() if isinstance(titles, pl.Series) else titles)

    def by_page_id(self, page_ids: Array) -> Array:
        """Return the row of the page that has each id, or -1."""
        return positions(self.arrays["page_id"], page_ids)

    def _titles_of(self, items: Array) -> pa.Array:
        """Return each item's title in this language, or the empty string, which is no page's title."""
        # `placed_item` lists the items that have a title here, sorted, and `placed_title` has those titles.
        entries = positions(self.arrays["placed_item"], items)
        return taken_views(string_column(self.arrays, "placed_title"), entries)

    def by_item(self, items: Array) -> Array:
        """Return the row of each item's page, or -1. This avoids polars, so that a forked process can call it."""
        return self._titles.rows(self._titles_of(items))

    def item_titles(self, items: Array) -> list[str]:
        """Return each item's title in this language, or "". Wikidata may know one that the dump has no page for."""
        return list(self._titles_of(items).to_pylist())

    def candidates(self, rows: Array) -> Array:
        """Return the row of the entity that a link to each page stands for. The row -1 stays -1.

        That is the first page along the chain of redirects that has an item, or else the last page of the chain.
        """
        rows = rows.copy()
        # `next_page` has the row that each redirect names, and -1 for any other page.
        rows[rows >= 0] = follow(self.arrays["next_page"], rows[rows >= 0], self.arrays["item"])
        return rows

    def items(self, rows: Array) -> Array:
        """Return each page's item, or 0 if it has none or the row is -1."""
        items = np.zeros(len(rows), np.int64)
        items[rows >= 0] = self.arrays["item"][rows[rows >= 0]]
        return items

    def titles(self, rows: Array) -> pl.Series:
        """Return each page's title. The row -1 gives an empty string."""
        return _strings_at(self.arrays, "title", rows)

    def pages(self, rows: Array) -> pl.DataFrame:
        """Return the page_id, title and qid of each page. The qid is null for a page with no item."""
        item = pl.lit(pl.Series(self.arrays["item"][rows]))
        qid = pl.when(item > 0).then("Q" + item.cast(pl.String))
        return pl.select(page_id=pl.Series(self.arrays["page_id"][rows]), title=self.titles(rows), qid=qid)

    def leads(self, rows: Array) -> pl.Series:
        """Return the start of each page's prose, which may be empty."""
        return _strings_at(self.arrays, "lead", rows)

    def first_sentences(self, rows: Array) -> pl.Series:
        """Return the first sentence of each page's prose, or null if it has none."""
        leads = string_column(self.arrays, "lead")
        titles = string_column(self.arrays, "title")
        return pl.Series("lead", first_sentences(self.alphabet, leads, titles, rows))

    def senses(self, phrases: pl.Series, most: int | None = None) -> pl.DataFrame:
        """Return the pages that each phrase links to, as rows of at, row, commonness and links.

        `links` is the number of links from the phrase to the page, and `commonness` their share of all the phrase's
        links. A phrase's most common sense is first, and `most` limits how many it gets.
        """
        normalised_phrases = mention_keys(phrases.to_arrow(), self.lang)  # in the form that pages' names have
        stored = self._lexicon.candidates
        phrase_numbers = self._lexicon.keys_of(phrases)  # each phrase's number in the dictionary, or -1
        # Each phrase has a range of the dictionary's candidates, which is empty if the dictionary lacks the phrase.
        starts = stored.starts[phrase_numbers]
        stops = np.where(phrase_numbers < 0, starts, stored.starts[phrase_numbers + 1])
        if most is not None:
            stops = np.minimum(stops, starts + most)
        phrase_positions, candidates = expand_ranges(starts, stops)
        # A candidate names its page by the dictionary's own number for it, which is turned into a page id and a row.
        rows = self.by_page_id(self._lexicon.page_ids[stored.entity[candidates]])

        # The number of links is kept with each page's names. The dictionary also matches other spellings of a phrase,
        # which are not among those names, and such senses are dropped.
        name_entries = np.full(len(rows), -1)
        _find_names(
            string_column(self.arrays, "name"),
            self.arrays["name_starts"],
            readonly(rows),
            strings.from_arrow(normalised_phrases),
            readonly(phrase_positions),
            name_entries,
        )
        columns = {
            "at": phrase_positions,
            "row": rows,
            "commonness": stored.commonness[candidates],
            "links": self.arrays["name_links"][name_entries].astype(np.int64),
        }
        return pl.DataFrame(columns).filter(name_entries >= 0)

    def _entries_of(self, prefix: str, rows: Array) -> tuple[Array, Array]:
        """List the pages' entries of "name", "outlink" or "langlink".

        Return two arrays: the position in `rows` of each entry's page, and the entry's number.
        """
        starts = self.arrays[f"{prefix}_starts"]
        return expand_ranges(starts[rows], starts[rows + 1])

    def names(self, rows: Array, most: int) -> pl.DataFrame:
        """Return up to `most` of each page's names, the most linked first, as rows of at, mention and links."""
        starts = self.arrays["name_starts"]
        page_positions, entries = expand_ranges(starts[rows], np.minimum(starts[rows + 1], starts[rows] + most))
        mentions = _strings_at(self.arrays, "name", entries)
        return pl.DataFrame({"at": page_positions, "mention": mentions, "links": self.arrays["name_links"][entries]})

    def outlinks(self, row: int) -> Array:
        """Return the rows of the other articles that an article links to most, after redirects and without repeats."""
        _, entries = self._entries_of("outlink", np.array([row]))
        target_page_ids = self.arrays["outlink"][entries]
        # Go to the end of each target's chain of redirects, which may lead back to this article.
        articles = follow(self.arrays["next_page"], self.by_page_id(target_page_ids))
        return np.array([article for article in dict.fromkeys(articles.tolist()) if article != row], np.int64)

    def langlinks(self, rows: Array, lang: str | None = None) -> list[Title]:
        """Return the pages' interlanguage links to one language or, if None, to all."""
        page_positions, entries = self._entries_of("langlink", rows)
        return titles_by_language(self.arrays, "langlink", page_positions, entries, lang)


def titles_by_language(arrays: Artifact, prefix: str, owners: Array, entries: Array, lang: str | None) -> list[Title]:
    """Return the titles at some entries of "langlink" or "sitelink", which is the arrays' `prefix`.

    `owners` has the value of `at` for each entry. With `lang`, only the entries in that language are kept.
    """
    languages = np.array(arrays.manifest["languages"], object)[arrays[f"{prefix}_language"][entries]]
    is_wanted = languages == lang if lang else slice(None)
    titles = taken_views(string_column(arrays, f"{prefix}_title"), entries[is_wanted]).to_pylist()
    return list(map(Title, owners[is_wanted].tolist(), languages[is_wanted], titles))
