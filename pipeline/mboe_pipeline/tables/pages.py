"""A wiki's pages as arrays, and the page that each title leads to.

An *item* is a Wikidata item, and `qid` is its id. A link to a title stands for that title's *target*: the first page in
its chain of redirects that has an item, or else the article at the end of the chain. So a redirect that has an item of
its own is an entity apart from its article. An *entity* is a target that is not a disambiguation page.

The input is two DuckDB tables:

    page            page_id, title, redirect_title (null for an article), is_disambiguation
    interlanguage   qid, title: each title that has an item (made by `items.py`)

A join on titles would need memory for all of them. So the titles go into a hash table that is mapped from a file, as
all the arrays are, and each step streams through the pages. A page's *row* is its position in the order of page ids,
and -1 stands for no page.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.random_access import clipped_searchsorted
from mboe_core.runtime.progress import progress
from mboe_core.saving.drafts import Draft
from mboe_core.tables.database import Database, row_ranges
from mboe_dictionaries.entities.arrays import append_columns, spill_columns, start_columns, string_column
from mboe_dictionaries.entities.title_table import SLOTS_PER_TITLE, TitleTable
from mboe_dictionaries.keys import CHINESE, language_rule
from mboe_dictionaries.spelling import spelling_of

# MediaWiki follows only one redirect. But a dump is written while the wiki is edited, so chains and loops occur.
MAX_HOPS = 10


def load_pages(database: Database, query: str) -> None:
    """Make the table `page` from a query for its four columns."""
    database.run("loading pages", f"create table page as {query}")


def _or_null(rows: Array) -> pa.Array:
    """Return rows with null for -1, so that Arrow's `take` gives null there."""
    return pa.array(rows, mask=rows < 0)


def _hashed(files: Draft, name: str) -> TitleTable:
    """Return a hash table of the titles in one of the columns of `files`."""
    titles = string_column(files, name)
    return TitleTable.filled(files.zeros(f"{name}_slots", SLOTS_PER_TITLE * len(titles.offsets), np.int32), titles)


class Pages:
    """The pages of the database's table `page`, with their redirects followed. Threads can share one.

    The public arrays have an entry for each row.
    """

    def __init__(self, database: Database, scratch: Path) -> None:
        self._files = files = Draft(Path(tempfile.mkdtemp(dir=scratch)), {})
        query = """
            select page_id, title, is_disambiguation, redirect_title is not null as is_redirect,
                   coalesce(redirect_title, '') as redirect_title
            from page order by page_id
        """
        types = {"page_id": np.int64, "title": str, "is_disambiguation": np.bool_, "is_redirect": np.bool_}
        with progress(f"{database.label}: following redirects", None, "pages") as advance:
            spill_columns(files, database.batches(query), **types, redirect_title=str)
            self.ids: Array = files["page_id"]
            self.titles = strings.to_arrow(string_column(files, "title"))
            self._is_redirect = files["is_redirect"]
            self._redirect_titles = strings.to_arrow(string_column(files, "redirect_title"))
            self._table = _hashed(files, "title")
            self._variants: tuple[TitleTable, Array] | None = None  # see `add_variant_titles`
            # Of two pages with one title, the higher page id wins. This is each page's winner, which is usually itself.
            self._namesake = self._per_page("namesake", lambda rows: self._table.rows(self.titles[rows]))
            self._item, self._qids = self._read_items(database)
            self._next = self._per_page("next", self._rows_named_by_redirects)
            self.article = files.zeros("article", len(self.ids), np.int32)  # at the end of its redirects, or -1
            self.target = files.zeros("target", len(self.ids), np.int32)  # or -1, as for its article
            self.is_entity = files.zeros("is_entity", len(self.ids), np.bool_)
            for rows in row_ranges(len(self.ids)):
                self._follow_redirects(rows)
                advance(rows.stop - rows.start)

    def _per_page(self, name: str, rows_of: Callable[[slice], Array]) -> Array:
        """Return a mapped array with a row for each page, computed a range of pages at a time."""
        spill_columns(self._files, ({name: rows_of(rows)} for rows in row_ranges(len(self.ids))), **{name: np.int32})
        return self._files[name]

    def _read_items(self, database: Database) -> tuple[Array, pa.Array]:
        """Return the position of each page's QID, or -1, and the QIDs of the table `interlanguage`."""
        item_of_winner = self._files.zeros("item_of_winner", len(self.ids), np.int32)
        item_of_winner[:] = -1
        start_columns(self._files, qid=str)
        count = 0
        for batch in database.batches("select title, qid from interlanguage"):
            rows = self._table.rows(batch["title"])
            item_of_winner[rows[rows >= 0]] = count + np.flatnonzero(rows >= 0)
            append_columns(self._files, qid=batch["qid"])
            count += len(batch)
        item = self._per_page("item", lambda rows: item_of_winner[self._namesake[rows]])
        return item, strings.to_arrow(string_column(self._files, "qid"))

    def _rows_named_by_redirects(self, rows: slice) -> Array:
        """Return the page that each of some redirects names. An article gets -1."""
        is_redirect = self._is_redirect[rows]
        named = np.full(len(is_redirect), -1)
        named[is_redirect] = self._table.rows(self._redirect_titles[rows].filter(is_redirect))
        return named

    def _follow_redirects(self, rows: slice) -> None:
        """Walk from some pages to their articles, a hop at a time. A loop, or too long a chain, leads to no article."""
        reached = np.arange(rows.start, rows.stop)
        first_with_item = np.full(len(reached), -1)
        walking = np.flatnonzero(self._is_redirect[rows])  # the positions that have reached a redirect
        for _ in range(MAX_HOPS):
            gains_item = walking[(first_with_item[walking] < 0) & (self._item[reached[walking]] >= 0)]
            first_with_item[gains_item] = reached[gains_item]
            reached[walking] = self._next[reached[walking]]
            # -1 is a missing page. It indexes the last row, but the first test drops it.
            walking = walking[(reached[walking] >= 0) & self._is_redirect[reached[walking]]]
        reached[walking] = -1
        self.article[rows] = reached
        self.target[rows] = np.where((reached >= 0) & (first_with_item >= 0), first_with_item, reached)
        targets = self.target[self._leading(rows)]
        self.is_entity[targets] = ~self._files["is_disambiguation"][targets]

    def _leading(self, rows: slice) -> Array:
        """Return those of some rows whose title is their own, and leads to an article."""
        numbers = np.arange(rows.start, rows.stop)
        return np.asarray(numbers[(self._namesake[rows] == numbers) & (self.article[rows] >= 0)])

    def ids_at(self, rows: Array) -> pa.Array:
        return pa.array(self.ids).take(_or_null(rows))

    def qids_at(self, rows: Array) -> pa.Array:
        """Return the QID of each row, which is null for a page without an item and for the row -1."""
        items = np.full(len(rows), -1, np.int32)
        items[rows >= 0] = self._item[rows[rows >= 0]]
        return self._qids.take(_or_null(items))

    def rows_of(self, page_ids: Array) -> Array:
        """Return the row of each page id, all of which must be those of pages."""
        return clipped_searchsorted(self.ids, page_ids)

    def targets_of(self, titles: pa.Array) -> Array:
        """Return the row of each title's target, or -1 if the title leads to no article."""
        rows = self._table.rows(titles)
        if self._variants:
            table, variant_rows = self._variants
            is_missing = rows < 0
            variants = table.rows(titles.filter(is_missing))
            rows[np.flatnonzero(is_missing)[variants >= 0]] = variant_rows[variants[variants >= 0]]
        is_page = rows >= 0
        rows[is_page] = self.target[rows[is_page]]
        return rows

    def _batches(self, columns_of: Callable[[slice], dict[str, pa.Array | Array]]) -> Iterator[pa.RecordBatch]:
        return (pa.record_batch(columns_of(rows)) for rows in row_ranges(len(self.ids)))

    def targets(self) -> Iterator[pa.RecordBatch]:
        """Yield each title that leads to an article: its `row`, `title`, `article_id`, `target_id` and `is_entity`."""

        def columns_of(rows: slice) -> dict[str, pa.Array | Array]:
            leading = self._leading(rows)
            return {
                "row": leading,
                "title": self.titles.take(leading),
                "article_id": self.ids[self.article[leading]],
                "target_id": self.ids[self.target[leading]],
                "is_entity": self.is_entity[self.target[leading]],
            }

        return self._batches(columns_of)

    def entities(self) -> Iterator[pa.RecordBatch]:
        """Yield the `page_id`, `qid` (empty for none) and `title` of each entity, in the order of page ids."""

        def columns_of(rows: slice) -> dict[str, pa.Array | Array]:
            entities = rows.start + np.flatnonzero(self.is_entity[rows])
            qids = self.qids_at(entities).fill_null("")
            return {"page_id": self.ids[entities], "qid": qids, "title": self.titles.take(entities)}

        return self._batches(columns_of)

    def table(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows of the Parquet table `pages`."""

        def columns_of(rows: slice) -> dict[str, pa.Array | Array]:
            is_redirect = self._is_redirect[rows]
            return {
                "page_id": self.ids[rows],
                "title": self.titles[rows],
                "qid": self._qids.take(_or_null(self._item[rows])),
                "redirect_to": self.ids_at(np.where(is_redirect, self.article[rows], -1)),
                "is_disambiguation": self._files["is_disambiguation"][rows],
                "redirect_title": pc.if_else(is_redirect, self._redirect_titles[rows], None),
            }

        return self._batches(columns_of)

    def unused(self) -> Counter[str]:
        """Return the number of broken redirects, keyed by their label in the build's summary."""
        broken_count = sum(np.count_nonzero(self.article[rows] < 0) for rows in row_ranges(len(self.ids)))
        return Counter({"redirects that lead to no article (kept in pages)": int(broken_count)})

    def add_variant_titles(self, database: Database, lang: str, links: str) -> None:
        """Let `targets_of` find the linked titles that no page has, but that are a page's in another script or wording.

        `links` is an SQL source whose column `target` has the titles that links name.
        """
        normalisers = _title_normalisers(lang)
        if not normalisers:
            return
        database.stream("leading", self.targets())
        database.run(
            "listing link targets",
            f"""
            create table known as select title, row, false as is_variant from "leading";
            create table missing as select distinct target as title from {links} anti join page on page.title = target
            """,
        )
        for sql_name, normalise in normalisers.items():
            database.connection.create_function(sql_name, normalise, ["varchar"], "varchar")
            database.run(
                "matching titles in other scripts",
                f"""
                -- If several known titles match a missing one, the first in sorted order wins.
                insert into known
                select distinct on (missing.title) missing.title, row, true
                from missing join known on {sql_name}(missing.title) = {sql_name}(known.title)
                order by missing.title, known.title;

                delete from missing where title in (select title from known where is_variant)
                """,
            )
            database.connection.remove_function(sql_name)
        variants = database.batches("select title as variant, row as variant_row from known where is_variant")
        spill_columns(self._files, variants, variant=str, variant_row=np.int32)
        self._variants = _hashed(self._files, "variant"), self._files["variant_row"]
        database.connection.execute("drop table missing; drop table known")


def _title_normalisers(lang: str) -> dict[str, Callable[[str], str]]:
    """Return the functions that map a title's variants to one spelling, by their names in SQL, the strictest first.

    A wiki that is written in two alphabets has one. Chinese has one for simplified and traditional characters, and a
    second that also unifies regional vocabulary. Other languages have none.
    """
    if lang not in CHINESE:
        # `spelling.alphabet` is a transliteration, such as Serbian's from Cyrillic to Latin. Most languages have none.
        spelling = spelling_of(lang)
        return {"in_one_script": spelling.in_one_alphabet} if spelling.alphabet else {}

    import opencc

    one_script = language_rule(lang)  # a table for `str.translate`, from traditional characters to simplified
    to_taiwanese = opencc.OpenCC("s2twp")  # from simplified characters to Taiwan's characters and phrases
    return {
        "in_one_script": lambda title: title.translate(one_script),
        # Convert to Taiwan's vocabulary, and then back to simplified characters.
        "in_one_wording": lambda title: to_taiwanese.convert(title.translate(one_script)).translate(one_script),
    }
