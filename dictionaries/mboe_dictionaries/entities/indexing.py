"""Making the index of a build, or of Wikidata's sitelinks, from its tables.

A page's row is its place in the order of page ids. What a page has several of lies in one array, between entries
`row` and `row + 1` of that array's `_starts`. Only the arrays of ITEM_ARRAYS change when items do.

The pages that each article links to most.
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
from mboe_core.tables.database import BATCH_ROWS, Database
from mboe_core.tables.row_groups import ByPage, RowGroup, in_threads, row_groups, table_batches
from mboe_dictionaries.entities.arrays import append_columns, start_columns, string_column
from mboe_dictionaries.entities.terms import terms_of
from mboe_dictionaries.entities.title_table import SLOTS_PER_TITLE, TitleTable
from mboe_dictionaries.matcher.alphabet import build_alphabet

KEPT = 12


@routine
def count_targets(source: int, targets: Array, slots: Array, counts: Array) -> None:
    """Give the first link to each target the number of links to it, and the later ones 0."""
    slots[:] = -1
    for at, target in enumerate(targets):
        if target >= 0 and target != source:
            slot = signed((scramble(np.uint64(target)) >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
            while slots[slot] >= 0 and targets[slots[slot]] != target:
                slot = slot + 1 if slot + 1 < len(slots) else 0
            slots[slot] = at if slots[slot] < 0 else slots[slot]
            counts[slots[slot]] += 1


@kernel
def _choose(sources: Array, targets: Array, slots: Array, counts: Array, out: Array) -> int:
    first = total = 0
    while first < len(sources):
        last = first + 1
        while last < len(sources) and sources[last] == sources[first]:
            last += 1
        count_targets(sources[first], targets[first:last], slots[: 2 * (last - first)], counts[first:last])
        for _ in range(KEPT):
            best = first
            for at in range(first, last):
                best = at if counts[at] > counts[best] else best
            if not counts[best]:
                break
            out[total] = best
            total = total + 1
            counts[best] = 0
        first = last
    return total


def most_linked(sources: Array, targets: Array) -> Array:
    """The positions of up to KEPT links of each source: its most frequent targets, and among equals the earliest.

    A source's links are together, and a missing target is -1.
    """
    slots = np.empty(2 * len(sources), np.int32)
    counts = np.zeros(len(sources), np.int32)
    out = np.empty_like(sources)
    return out[: _choose(readonly(sources), readonly(targets), slots, counts, out)]


INDEX = Kind("index", 1)
INDEX_FOLDER = "index"
SITELINK_INDEX = Kind("sitelink index", 1)
LEAD_CHARACTERS = 600
# A misspelt letter is replaced by each of this many, the most frequent in the wiki's titles.
LETTERS = 120
ITEM_ARRAYS = ("item", "placed_item", "placed_title", "placed_title_offsets")
NAME_ARRAYS = ("name", "name_offsets", "name_starts", "name_links", "popularity")
_LINKS = pa.schema({"source_id": pa.int64(), "target_id": pa.int64()})


def follow(next_page: Array, rows: Array, item: Array | None = None) -> Array:
    """Follow redirects to their article, or with `item` to the first page on the way that has one."""
    rows = rows.copy()
    moving = np.arange(len(rows))
    while len(moving := moving[next_page[rows[moving]] >= 0]):
        moving = moving if item is None else moving[item[rows[moving]] == 0]
        rows[moving] = next_page[rows[moving]]
    return rows


class Indexer:
    def __init__(self, database: Database, lang: str, tables: Path, folder: Path) -> None:
        self._database = database
        self._lang = lang
        self._tables = tables
        self._out = INDEX.draft(folder)
        self._fields: dict[str, Any] = {"lang": lang}

    def write(self, workers: int) -> None:
        self._pages()
        lanes = [[self._terms, self._names, self._items], [self._articles, self._langlinks]]
        with progress(f"{self._lang}: indexing entities", sum(map(len, lanes)), "steps") as advance:

            def run(lane: list[Callable[[], None]]) -> None:
                for step in lane:
                    step()
                    advance(1)

            # Only the first lane uses the database, and has its memory to itself.
            list(in_threads(run, lanes, workers))
        self._out.finish(self._fields)

    def update(self, earlier: Artifact, have_links_moved: bool) -> None:
        """Write the index of a build that differs from an earlier one only in its items."""
        changed = ITEM_ARRAYS + NAME_ARRAYS * have_links_moved
        for name in earlier.arrays.keys() - changed:
            self._out.share(earlier.path / name, earlier[name].dtype)
        self._items()
        if have_links_moved:
            self._names()
        self._out.finish({key: earlier.manifest[key] for key in ("lang", "languages", "letters")}, earlier.path)

    def _rows(self, page_ids: Any) -> Array:
        return np.searchsorted(self._out["page_id"], np.asarray(page_ids))

    def _per_page(self, name: str, dtype: type, extra: int = 0) -> Array:
        return self._out.zeros(name, len(self._out["page_id"]) + extra, dtype)

    def _pages(self) -> None:
        out = self._out
        pages = self._tables / "pages"
        start_columns(
            out, page_id=np.int64, title=str, is_disambiguation=np.bool_, is_broken=np.bool_, next_page=np.int32
        )
        for batch in table_batches(pages, ["page_id", "title", "is_disambiguation"]):
            append_columns(out, **{name: batch[name] for name in batch.column_names})
        slots = out.zeros("title_slots", SLOTS_PER_TITLE * len(out["page_id"]) + 1, np.int32)
        titles = TitleTable.filled(slots, string_column(out, "title"))
        for batch in table_batches(pages, ["redirect_to", "redirect_title"]):
            is_redirect, leads_on = (np.asarray(batch[name].is_valid()) for name in ("redirect_title", "redirect_to"))
            next_page = np.full(len(batch), -1)
            next_page[leads_on] = titles.rows(batch["redirect_title"].filter(batch["redirect_to"].is_valid()))
            append_columns(out, next_page=next_page, is_broken=is_redirect & ~leads_on)

    def _items(self) -> None:
        """Each page's item, and each item's title, which need not be that of a page."""
        start_columns(self._out, item=np.int64, placed_item=np.int64, placed_title=str)
        for batch in self._database.batches(
            f"select coalesce({ITEM_IN_SQL}, 0) from {parquet(self._tables / 'pages')}"
        ):
            append_columns(self._out, item=batch[0])
        placed = f"select {ITEM_IN_SQL} as item, title from {parquet(self._tables / 'interlanguage')} order by all"
        for batch in self._database.batches(placed):
            append_columns(self._out, placed_item=batch["item"], placed_title=batch["title"])

    def _names(self) -> None:
        """A page's mentions, the most linked first. Its `popularity` is the links to its article, by any title."""
        start_columns(self._out, name=str, name_links=np.int32)
        starts = self._per_page("name_starts", np.int32, 1)
        popularity = self._per_page("popularity", np.int32)
        next_page = self._out["next_page"]
        table = parquet(self._tables / "mention_entity")
        for batch in self._database.batches(f"select page_id, links, mention from {table} order by 1, 2 desc, 3"):
            rows = self._rows(batch["page_id"])
            links = np.asarray(batch["links"], np.int32)
            append_columns(self._out, name=batch["mention"], name_links=links)
            np.add.at(starts, rows + 1, np.int32(1))
            np.add.at(popularity, follow(next_page, rows), links)
        np.cumsum(starts, out=starts, dtype=np.int32)
        for first in range(0, len(popularity), BATCH_ROWS):
            rows = np.arange(first, min(first + BATCH_ROWS, len(popularity)))
            popularity[rows] = popularity[follow(next_page, rows)]

    def _articles(self) -> None:
        """The leads, and what each article links to most."""
        start_columns(self._out, lead=np.uint8, outlink=np.int64)
        ends = self._per_page("lead_offsets", np.int64, 1)
        starts = self._per_page("outlink_starts", np.int32, 1)
        links = ByPage(table_batches(self._tables / "links", _LINKS.names), _LINKS)
        groups: list[RowGroup | None] = [*row_groups(self._tables / "texts"), None]
        for group in groups:
            if group:
                texts = group.read()
                leads = texts.set_column(1, "text", pc.utf8_slice_codeunits(texts["text"], 0, LEAD_CHARACTERS))
                leads = leads.sort_by("page_id")
                data, offsets = strings.from_arrow(leads["text"])
                self._out.append("lead", data[offsets[0] : offsets[-1]])
                ends[self._rows(leads["page_id"]) + 1] = np.diff(offsets)
            their_links = links.through(group.last_id if group else np.inf)
            sources = their_links["source_id"].to_numpy()
            targets = their_links["target_id"].fill_null(-1).to_numpy()
            kept = most_linked(sources, targets)
            append_columns(self._out, outlink=targets[kept])
            np.add.at(starts, self._rows(sources[kept]) + 1, np.int32(1))
        np.cumsum(ends, out=ends)
        np.cumsum(starts, out=starts, dtype=np.int32)

    def _langlinks(self) -> None:
        start_columns(self._out, langlink_title=str, langlink_language=np.int16)
        starts = self._per_page("langlink_starts", np.int32, 1)
        languages = dict[str, int]()
        for batch in table_batches(self._tables / "langlinks", ["page_id", "to_lang", "to_title"]):
            batch = batch.filter(pc.not_equal(batch["to_title"], "")).drop_null()
            append_columns(
                self._out, langlink_title=batch["to_title"], langlink_language=_numbered(batch["to_lang"], languages)
            )
            np.add.at(starts, self._rows(batch["page_id"]) + 1, np.int32(1))
        np.cumsum(starts, out=starts, dtype=np.int32)
        self._fields["languages"] = list(languages)

    def _title_terms(self) -> Iterator[pa.RecordBatch]:
        data, offsets = string_column(self._out, "title")
        is_entity = ~(self._out["is_disambiguation"] | self._out["is_broken"])
        for first in range(0, len(is_entity), BATCH_ROWS):
            edges = offsets[first : first + BATCH_ROWS + 1]
            titles = strings.to_arrow(strings.Strings(data[edges[0] : edges[-1]], edges - edges[0]))
            terms, owners = terms_of(build_alphabet(self._lang), self._lang, titles, is_title=True)
            yield pa.record_batch({"term": terms, "row": owners + first}).filter(is_entity[owners + first])

    def _terms(self) -> None:
        """The sorted terms of all titles, and for each the rows that have it."""
        start_columns(self._out, term=str, term_starts=np.int64, posting=np.int32)
        schema = pa.schema({"term": pa.large_string(), "row": pa.int32()})
        self._database.connection.register("title_term", pa.RecordBatchReader.from_batches(schema, self._title_terms()))
        previous = None
        done = 0
        letters = Counter[str]()
        for batch in filter(len, self._database.batches("from title_term order by term, row")):
            terms = batch["term"]
            is_new = np.append(terms[0] != previous, np.asarray(pc.not_equal(terms[1:], terms[:-1])))
            append_columns(
                self._out, term=terms.filter(is_new), term_starts=done + np.flatnonzero(is_new), posting=batch["row"]
            )
            letters.update("".join(terms.take(np.arange(0, len(terms), len(terms) // 2000 + 1)).to_pylist()))
            previous = terms[-1]
            done = done + len(batch)
        append_columns(self._out, term_starts=[done])
        self._fields["letters"] = "".join(letter for letter, _ in letters.most_common(LETTERS))


def index_sitelinks(database: Database, tables: Path, folder: Path) -> None:
    """The index of what `mboe wikidata` loaded: an item's titles, in the languages that are not built too."""
    out = SITELINK_INDEX.draft(folder)
    languages = dict[str, int]()
    start_columns(out, item=np.int64, sitelink_language=np.int16, sitelink_title=str)
    sitelinks = f"select try({ITEM_IN_SQL}) as item, lang, title from ({every_language(tables / 'sitelinks')})"
    with progress("wikidata: indexing", None, "sitelinks") as advance:
        for batch in database.batches(f"from ({sitelinks}) where item is not null order by item"):
            numbers = _numbered(batch["lang"], languages)
            append_columns(out, item=batch["item"], sitelink_language=numbers, sitelink_title=batch["title"])
            advance(len(batch))
    out.finish({"languages": list(languages)})


def _numbered(codes: pa.Array, numbers: dict[str, int]) -> Array:
    """Each language as its number. New ones are added to `numbers`."""
    coded = codes.dictionary_encode()
    known = [numbers.setdefault(code, len(numbers)) for code in coded.dictionary.to_pylist()]
    return np.take(np.array(known, np.int16), np.asarray(coded.indices))
