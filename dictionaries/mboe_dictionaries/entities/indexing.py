"""Writing the index of entities of a build, and the index of Wikidata's sitelinks, from their Parquet tables.

An index is a folder of named arrays. A page's *row* is its position in the order of page ids, and an *item* is the
number in a Wikidata QID (17 for Q17). A column of strings NAME has its bytes in NAME, and its offsets in NAME_offsets.
`start_columns` begins empty arrays on disk, given their types, and `append_columns` adds a batch to the end of each.
The tables `pages` and `langlinks` are sorted by page id, so appending their batches keeps the order of the rows.

A build's index has these arrays with an entry for each page:

- `page_id`, `title`, `item` (0 for none), `lead` (the start of its prose) and `is_disambiguation`.
- `next_page`: the row that a redirect names. It is -1 for an article, and for a redirect that `is_broken`, which means
  that it leads to no article.
- `popularity`: the number of links to the page's article, under any of that article's titles.

What a page has several of is in CSR layout, from entry `NAME_starts[row]` up to `NAME_starts[row + 1]`:

- `name` and `name_links`: the mention keys (normalised anchor texts) that link to the page, and how often each does.
- `outlink`: the ids of the pages that it links to most.
- `langlink_language` and `langlink_title`: its interlanguage links. A language is a position in the manifest's list.

The other arrays are for look-ups:

- `title_slots`: a hash table from a title to its row.
- `placed_item` and `placed_title`: each item that has a title in this language, sorted, with that title.
- `term`, `term_starts` and `posting`: an inverted index from the words of titles to their rows.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import kernel, routine
from mboe_core.native.strings import readonly
from mboe_core.qids import ITEM_IN_SQL
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.tables.catalog import every_language, parquet
from mboe_core.tables.database import BATCH_ROWS, Database, row_ranges
from mboe_core.tables.row_groups import in_threads, in_whole_runs, row_groups, table_batches
from mboe_dictionaries.entities.arrays import append_columns, start_columns, string_column
from mboe_dictionaries.entities.terms import terms_of
from mboe_dictionaries.entities.title_table import SLOTS_PER_TITLE, TitleTable
from mboe_dictionaries.matcher.alphabet import build_alphabet

MAX_OUTLINKS = 12  # the most outlinks that the index has for one article


@routine
def count_targets(source: int, targets: Array, slots: Array, counts: Array) -> None:
    """Count one page's links by target. `counts` must start as zeros.

    A target's total goes to `counts[i]`, where `i` is the first link to that target. Its later links keep a count of 0.
    Links to the page itself, and to no page (-1), are not counted. `slots` is scratch space for a hash table with
    linear probing, in which a slot has the position of the first link to a target, or -1.
    """
    slots[:] = -1
    for i, target in enumerate(targets):
        if target >= 0 and target != source:
            # Scale the top 32 bits of the target's hash to a slot.
            slot = signed((scramble(np.uint64(target)) >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
            while slots[slot] >= 0 and targets[slots[slot]] != target:
                slot = slot + 1 if slot + 1 < len(slots) else 0
            slots[slot] = i if slots[slot] < 0 else slots[slot]
            counts[slots[slot]] += 1


@kernel
def _choose_outlinks(sources: Array, targets: Array, slots: Array, counts: Array, out: Array) -> int:
    """Write the result of `most_linked` to `out`, and return its length. `counts` starts as zeros."""
    first = total = 0
    while first < len(sources):
        # The links from `first` up to `last` are those of one source.
        last = first + 1
        while last < len(sources) and sources[last] == sources[first]:
            last += 1
        # The hash table gets two slots for each link.
        count_targets(sources[first], targets[first:last], slots[: 2 * (last - first)], counts[first:last])
        # Take the highest count, clear it, and repeat.
        for _ in range(MAX_OUTLINKS):
            best = first
            for i in range(first, last):
                best = i if counts[i] > counts[best] else best
            if not counts[best]:
                break
            out[total] = best
            total = total + 1
            counts[best] = 0
        first = last
    return total


def most_linked(sources: Array, targets: Array) -> Array:
    """Return the positions of up to MAX_OUTLINKS links of each source, one to each of its most frequent targets.

    Link `i` goes from page `sources[i]` to page `targets[i]`, which is -1 if the page is missing. A source's links must
    be consecutive. Of equally frequent targets, the one that is linked earlier comes first.
    """
    slots = np.empty(2 * len(sources), np.int32)
    counts = np.zeros(len(sources), np.int32)
    out = np.empty_like(sources)
    return out[: _choose_outlinks(readonly(sources), readonly(targets), slots, counts, out)]


INDEX = Kind("index", 1)
INDEX_FOLDER = "index"
SITELINK_INDEX = Kind("sitelink index", 1)
LEAD_CHARACTERS = 600
# Search corrects a misspelling by trying each of this many letters, the most frequent in the wiki's titles.
LETTERS = 120
# Those frequencies come from up to this many terms of each batch.
_SAMPLED_TERMS = 2000
# The arrays that change when a build's items do, and those that also change if links then count for other pages.
ITEM_ARRAYS = ("item", "placed_item", "placed_title", "placed_title_offsets")
NAME_ARRAYS = ("name", "name_offsets", "name_starts", "name_links", "popularity")


def follow(next_page: Array, rows: Array, item: Array | None = None) -> Array:
    """Return the row at the end of each page's chain of redirects.

    If `item` is given, with an entry for each page, stop earlier at the first page that has an item.
    """
    rows = rows.copy()
    moving = np.arange(len(rows))  # the positions whose chains may go on
    while True:
        moving = moving[next_page[rows[moving]] >= 0]
        if item is not None:
            moving = moving[item[rows[moving]] == 0]
        if not len(moving):
            return rows
        rows[moving] = next_page[rows[moving]]


def leads_of(texts: pa.Table) -> pa.Table:
    """Return some rows of the table `texts` in the order of page ids, with each text cut to its lead."""
    # Despite its name, this function counts characters.
    return texts.set_column(1, "text", pc.utf8_slice_codeunits(texts["text"], 0, LEAD_CHARACTERS)).sort_by("page_id")


class Indexer:
    """Writes the index of one build, from its folder of `tables` into `folder`. Call either `write` or `update`."""

    def __init__(self, database: Database, lang: str, tables: Path, folder: Path) -> None:
        self._database = database
        self._lang = lang
        self._tables = tables
        self._out = INDEX.draft(folder)  # the index being written; `self._out[name]` maps an array written so far
        self._fields: dict[str, Any] = {"lang": lang}  # for the manifest

    def write(self, workers: int) -> None:
        """Write the whole index. A build reads the texts anyway, so it makes these calls itself."""
        self.begin()
        for group in row_groups(self._tables / "texts"):
            self.add_leads(leads_of(group.read()))
        self.finish(workers)

    def begin(self) -> None:
        """Write the pages, on which all the rest depends."""
        self._write_pages()
        start_columns(self._out, lead=np.uint8)
        # This first gets the size of each page's lead, and then becomes a running total.
        self._lead_offsets = self._zeros_per_page("lead_offsets", np.int64, extra=1)

    def add_leads(self, leads: pa.Table) -> None:
        """Add the next result of `leads_of`, in the order of page ids."""
        data, offsets = strings.from_arrow(leads["text"])
        self._out.append("lead", data[offsets[0] : offsets[-1]])
        self._lead_offsets[self._rows_of(leads["page_id"]) + 1] = np.diff(offsets)

    def finish(self, workers: int) -> None:
        """Write the rest. Two lanes of steps run side by side, if there are two workers."""
        np.cumsum(self._lead_offsets, out=self._lead_offsets)
        lanes = [
            [self._write_inverted_index, self._write_names, self._write_items],
            [self._write_outlinks, self._write_langlinks],
        ]
        with progress(f"{self._lang}: indexing entities", sum(map(len, lanes)), "steps") as advance:

            def run(lane: list[Callable[[], None]]) -> None:
                """Run one lane's steps in order."""
                for step in lane:
                    step()
                    advance(1)

            # The steps that use the database are all in the first lane, so each has the database's memory to itself.
            list(in_threads(run, lanes, workers))
        self._out.finish(self._fields)

    def update(self, earlier: Artifact, have_links_moved: bool) -> None:
        """Write the index of a build that differs from an earlier one only in its items, sharing the other arrays.

        `have_links_moved` says that some links count for another page than before, as when a redirect gains an item.
        """
        changed = (ITEM_ARRAYS + NAME_ARRAYS) if have_links_moved else ITEM_ARRAYS
        for name in earlier.arrays.keys() - changed:
            self._out.share(earlier.path / name, earlier[name].dtype)  # by a hard link, if possible
        self._write_items()
        if have_links_moved:
            self._write_names()
        fields = {key: earlier.manifest[key] for key in ("lang", "languages", "letters")}
        # Given the earlier folder, `finish` reuses the checksums of the shared files.
        self._out.finish(fields, earlier=earlier.path)

    def _rows_of(self, page_ids: Any) -> Array:
        """Return the row of each page id. All of them must be in the index."""
        return np.searchsorted(self._out["page_id"], np.asarray(page_ids))

    def _zeros_per_page(self, name: str, dtype: type, extra: int = 0) -> Array:
        """Add an array of zeros to the index, with an entry for each page and `extra` more, and return it to fill."""
        return self._out.zeros(name, len(self._out["page_id"]) + extra, dtype)

    def _write_pages(self) -> None:
        """Write each page's id, title and flags, the hash table of titles, and where each redirect leads."""
        out = self._out
        pages = self._tables / "pages"
        start_columns(
            out, page_id=np.int64, title=str, is_disambiguation=np.bool_, is_broken=np.bool_, next_page=np.int32
        )
        for batch in table_batches(pages, ["page_id", "title", "is_disambiguation"]):
            append_columns(out, **{name: batch[name] for name in batch.column_names})
        slots = out.zeros("title_slots", SLOTS_PER_TITLE * len(out["page_id"]) + 1, np.int32)
        # Insert every title into the hash table, after which `titles.rows` finds a page's row by its title.
        titles = TitleTable.filled(slots, string_column(out, "title"))
        # Redirects need a second pass, since they name their targets by title.
        for batch in table_batches(pages, ["redirect_to", "redirect_title"]):
            # `redirect_title` is the title that a redirect names, and `redirect_to` the article at the chain's end.
            is_redirect = np.asarray(batch["redirect_title"].is_valid())
            reaches_article = np.asarray(batch["redirect_to"].is_valid())
            next_page = np.full(len(batch), -1)
            next_page[reaches_article] = titles.rows(batch["redirect_title"].filter(batch["redirect_to"].is_valid()))
            append_columns(out, next_page=next_page, is_broken=is_redirect & ~reaches_article)

    def _write_items(self) -> None:
        """Write each page's item, and each item's title in this language.

        The titles come from the table `interlanguage`, and may include some that the dump has no page for. ITEM_IN_SQL
        is the expression for the item of a column `qid`.
        """
        start_columns(self._out, item=np.int64, placed_item=np.int64, placed_title=str)
        for batch in self._database.batches(
            f"select coalesce({ITEM_IN_SQL}, 0) from {parquet(self._tables / 'pages')}"
        ):
            append_columns(self._out, item=batch[0])
        placed = f"select {ITEM_IN_SQL} as item, title from {parquet(self._tables / 'interlanguage')} order by all"
        for batch in self._database.batches(placed):
            append_columns(self._out, placed_item=batch["item"], placed_title=batch["title"])

    def _write_names(self) -> None:
        """Write each page's names, the most linked first, and its popularity.

        The table `mention_entity` has the number of links from each mention key to each page. `name_starts` first gets
        each page's number of names, and then becomes a running total.
        """
        start_columns(self._out, name=str, name_links=np.int32)
        starts = self._zeros_per_page("name_starts", np.int32, extra=1)
        popularity = self._zeros_per_page("popularity", np.int32)
        next_page = self._out["next_page"]
        table = parquet(self._tables / "mention_entity")
        for batch in self._database.batches(f"select page_id, links, mention from {table} order by 1, 2 desc, 3"):
            rows = self._rows_of(batch["page_id"])
            links = np.asarray(batch["links"], np.int32)
            append_columns(self._out, name=batch["mention"], name_links=links)
            np.add.at(starts, rows + 1, np.int32(1))
            np.add.at(popularity, follow(next_page, rows), links)
        np.cumsum(starts, out=starts, dtype=np.int32)
        # Give each redirect the popularity of its article.
        for first in range(0, len(popularity), BATCH_ROWS):
            rows = np.arange(first, min(first + BATCH_ROWS, len(popularity)))
            popularity[rows] = popularity[follow(next_page, rows)]

    def _write_outlinks(self) -> None:
        """Write the pages that each article links to most.

        `outlink_starts` first gets each page's number of them, and then becomes a running total.
        """
        start_columns(self._out, outlink=np.int64)
        starts = self._zeros_per_page("outlink_starts", np.int32, extra=1)
        batches = table_batches(self._tables / "links", ["source_id", "target_id"])
        for links in in_whole_runs(batches, "source_id"):
            sources = links["source_id"].to_numpy()
            targets = links["target_id"].fill_null(-1).to_numpy()
            kept = most_linked(sources, targets)
            append_columns(self._out, outlink=targets[kept])
            np.add.at(starts, self._rows_of(sources[kept]) + 1, np.int32(1))
        np.cumsum(starts, out=starts, dtype=np.int32)

    def _write_langlinks(self) -> None:
        """Write each page's interlanguage links, leaving out those with no title, and list their languages.

        `langlink_starts` first gets each page's number of links, and then becomes a running total.
        """
        start_columns(self._out, langlink_title=str, langlink_language=np.int16)
        starts = self._zeros_per_page("langlink_starts", np.int32, extra=1)
        languages = dict[str, int]()  # the number of each language code met so far
        for batch in table_batches(self._tables / "langlinks", ["page_id", "to_lang", "to_title"]):
            batch = batch.filter(pc.not_equal(batch["to_title"], "")).drop_null()
            append_columns(
                self._out,
                langlink_title=batch["to_title"],
                langlink_language=_language_numbers(batch["to_lang"], languages),
            )
            np.add.at(starts, self._rows_of(batch["page_id"]) + 1, np.int32(1))
        np.cumsum(starts, out=starts, dtype=np.int32)
        self._fields["languages"] = list(languages)

    def _title_terms(self) -> Iterator[pa.RecordBatch]:
        """Yield batches of term and row for the titles of all pages except disambiguations and broken redirects."""
        data, offsets = string_column(self._out, "title")
        is_entity = ~(self._out["is_disambiguation"] | self._out["is_broken"])
        for batch in row_ranges(len(is_entity)):
            batch_offsets = offsets[batch.start : batch.stop + 1]
            # This batch's titles as a column of their own, with offsets that start at 0.
            titles = strings.to_arrow(
                strings.Strings(data[batch_offsets[0] : batch_offsets[-1]], batch_offsets - batch_offsets[0])
            )
            # A *term* is a word of a title, without case or accents. The alphabet says which characters make words.
            terms, title_positions = terms_of(build_alphabet(self._lang), self._lang, titles, is_title=True)
            rows = title_positions + batch.start
            yield pa.record_batch({"term": terms, "row": rows}).filter(is_entity[rows])

    def _write_inverted_index(self) -> None:
        """Write the sorted terms of all titles, each with its posting list of rows, and note their common letters."""
        start_columns(self._out, term=str, term_starts=np.int64, posting=np.int32)
        # DuckDB reads the batches as the table `title_term`, and sorts them.
        self._database.stream("title_term", self._title_terms())
        previous_term = None
        postings_written = 0
        letters = Counter[str]()
        for batch in filter(len, self._database.batches("from title_term order by term, row")):
            terms = batch["term"]
            # A posting list starts wherever the term changes, and may go on into the next batch.
            is_new = np.append(terms[0] != previous_term, np.asarray(pc.not_equal(terms[1:], terms[:-1])))
            append_columns(
                self._out,
                term=terms.filter(is_new),
                term_starts=postings_written + np.flatnonzero(is_new),
                posting=batch["row"],
            )
            sample = terms.take(np.arange(0, len(terms), len(terms) // _SAMPLED_TERMS + 1))
            letters.update("".join(sample.to_pylist()))
            previous_term = terms[-1]
            postings_written = postings_written + len(batch)
        append_columns(self._out, term_starts=[postings_written])
        self._fields["letters"] = "".join(letter for letter, _ in letters.most_common(LETTERS))


def index_sitelinks(database: Database, tables: Path, folder: Path) -> None:
    """Write the index of the sitelinks that `mboe wikidata` loaded: each item's titles, even in unbuilt languages.

    Its arrays `item`, `sitelink_language` and `sitelink_title` have an entry for each sitelink, sorted by item.
    """
    out = SITELINK_INDEX.draft(folder)
    languages = dict[str, int]()
    start_columns(out, item=np.int64, sitelink_language=np.int16, sitelink_title=str)
    # `try` gives a null for a malformed QID. `every_language` reads all the languages' files as one table.
    sitelinks = f"select try({ITEM_IN_SQL}) as item, lang, title from ({every_language(tables / 'sitelinks')})"
    with progress("wikidata: indexing", total=None, unit="sitelinks") as advance:
        for batch in database.batches(f"from ({sitelinks}) where item is not null order by item"):
            numbers = _language_numbers(batch["lang"], languages)
            append_columns(out, item=batch["item"], sitelink_language=numbers, sitelink_title=batch["title"])
            advance(len(batch))
    out.finish({"languages": list(languages)})


def _language_numbers(codes: pa.Array, numbers: dict[str, int]) -> Array:
    """Return the number of each language code. A new code gets the next number, and is added to `numbers`."""
    # Arrow lists the distinct codes in `dictionary`, and gives each row's position among them in `indices`.
    coded = codes.dictionary_encode()
    distinct_numbers = [numbers.setdefault(code, len(numbers)) for code in coded.dictionary.to_pylist()]
    return np.take(np.array(distinct_numbers, np.int16), np.asarray(coded.indices))
