"""How each entity is linked: the words and the links beside its first few links, from one pass over the wiki.

A wiki's entities, a part at a time, with all that tells of their types.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_annotate.entity_types.context_words import WORDS, words_beside
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_annotate.fits.stages import with_links
from mboe_core.arrays import Array, mapped
from mboe_core.native import strings
from mboe_core.runtime.progress import progress
from mboe_core.tables.row_groups import ByPage, RowGroup, in_threads, table_batches
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import OPENS_SENTENCE
from mboe_dictionaries.truecasing.restoring import recased

# Entities are worked on in parts of this many, and each part's uses have a file.
PART = 50_000
MAX_USES = 32
ROWS_TO_FLUSH = 1 << 20
# What an anchor in prose is. The first two are the page's own name, inside a sentence.
OTHER, NAME_IN_LOWER_CASE, NAME_WITH_CAPITAL, OTHER_IN_LOWER_CASE, ACRONYM = range(5)
USE = np.dtype(
    [("entity", np.int32), ("previous", np.int32), ("next", np.int32), ("anchor", np.uint8), ("in_prose", np.bool_)]
    + [(name, np.uint32) for name in WORDS]
)
# In prose, links further apart than this are not neighbours. Those in a list have about a comma between them.
NEAR = 6
# An article says what its subject is in about this many characters.
LEAD_CHARACTERS = 200
LEADS = pa.schema({"page_id": pa.int64(), "lead": pa.large_string()})


def _anchor_kinds(links: pl.DataFrame, opens_sentence: Array) -> Array:
    anchor = pl.col("anchor")
    name = pl.col("target").str.replace(BRACKETS, "").str.to_lowercase()
    is_name = anchor.str.to_lowercase().str.starts_with(name) & (anchor.str.len_chars() <= name.str.len_chars() + 2)
    has_capital = anchor.str.contains(r"\p{Lu}")
    # A title begins with a capital wherever there is one to be had. In Georgian it does not, so nothing is lower case.
    is_lower = anchor.str.contains(r"^\p{Ll}") & ~has_capital & ~pl.col("target").str.contains(r"^\p{Ll}")
    kind = (
        pl.when(is_lower)
        .then(pl.when(is_name).then(NAME_IN_LOWER_CASE).otherwise(OTHER_IN_LOWER_CASE))
        .when(anchor.str.contains(r"^\p{Lu}{2,6}$"))
        .then(ACRONYM)
        .when(is_name & has_capital & ~pl.Series(opens_sentence))
        .then(NAME_WITH_CAPITAL)
        .otherwise(OTHER)
    )
    return links.select(kind).to_series().to_numpy()


def _in_leads(lexicon: Lexicon, links: pa.Table) -> Array:
    """For each link in an article's lead, the entities of the article and of the link."""
    leading = links.filter(pc.less(links["start"], LEAD_CHARACTERS))
    pairs = np.column_stack(
        [lexicon.entities_of(leading[name].fill_null(-1).to_numpy()) for name in ("source_id", "target_id")]
    )
    return np.asarray(pairs[(pairs >= 0).all(1)])


def _uses(lexicon: Lexicon, texts: pa.Table, linked: pa.Table) -> Array:
    links = pl.DataFrame(linked)
    page, start, stop = (links[name].fill_null(-1).to_numpy() for name in ("source_id", "start", "stop"))
    uses = np.zeros(len(links), USE)
    uses["entity"] = lexicon.entities_of(links["target_id"].fill_null(-1).to_numpy())
    uses["in_prose"] = start >= 0
    is_near = (
        (page[1:] == page[:-1]) & (uses["in_prose"][1:] == uses["in_prose"][:-1]) & (start[1:] - stop[:-1] <= NEAR)
    )
    uses["previous"] = uses["next"] = -1
    uses["previous"][1:][is_near] = uses["entity"][:-1][is_near]
    uses["next"][:-1][is_near] = uses["entity"][1:][is_near]
    if len(prose := np.flatnonzero(stop > start)):
        tokens = lexicon.scan(texts["text"], with_keys=False).tokens
        real = np.flatnonzero(tokens.stop > 0)
        # A text's number and an offset in it make one number, which grows along the tokens.
        places = tokens.doc[real].astype(np.int64) << 32 | tokens.stop[real]
        docs = np.searchsorted(texts["page_id"].to_numpy(), page[prose]) << 32
        first, last = (np.append(real, 0)[np.searchsorted(places, docs | at[prose])] for at in (start + 1, stop))
        for name, hashes in zip(WORDS, words_beside(tokens, first, last + 1).T, strict=True):
            uses[name][prose] = hashes
        uses["anchor"][prose] = _anchor_kinds(links[prose], tokens.shape[first] & OPENS_SENTENCE > 0)
    return np.asarray(uses[uses["entity"] >= 0])


class LinkContexts:
    """`links` counts every link to each entity. Of those in prose and of the others, the first MAX_USES are kept.

    `leads` is a table of the articles' openings.
    """

    def __init__(self, count: int, folder: Path) -> None:
        self.leads = folder / "leads"
        self._folder = folder
        self._kept = np.zeros(2 * count, np.uint8)
        self.links = np.zeros(count, np.int32)

    def collect(self, lexicon: Lexicon, tables: Path, groups: list[RowGroup], workers: int) -> None:
        jobs = with_links(tables, groups, ["target"])
        waiting = []

        def read(job: tuple[float, pa.Table, pa.Table]) -> tuple[float, Array, pa.Table, Array]:
            size, texts, links = job
            leads = pc.utf8_slice_codeunits(texts["text"], 0, LEAD_CHARACTERS)
            table = pa.table([texts["page_id"], leads], LEADS.names).cast(LEADS)
            return size, _uses(lexicon, texts, links), table, _in_leads(lexicon, links)

        self.leads.mkdir()
        with (
            pq.ParquetWriter(self.leads / "part-0.parquet", LEADS) as table,
            (self._folder / "in-leads").open("wb") as in_leads,
            progress(f"{lexicon.lang}: reading how entities are linked", sum(g.size for g in groups), "B") as advance,
        ):
            for size, uses, leads, pairs in in_threads(read, jobs, workers):
                table.write_table(leads)
                in_leads.write(pairs.tobytes())
                waiting.append(self._first_few(uses))
                if sum(map(len, waiting)) > ROWS_TO_FLUSH or len(waiting) > 1000:
                    self._write(waiting)
                    waiting = []
                advance(size)
        self._write(waiting)

    def _first_few(self, uses: Array) -> Array:
        np.add.at(self.links, uses["entity"], 1)
        slots = 2 * uses["entity"] + uses["in_prose"]
        order = np.argsort(slots, kind="stable")
        slots = slots[order]
        is_kept = self._kept[slots] + np.arange(len(slots)) - np.searchsorted(slots, slots) < MAX_USES
        np.add.at(self._kept, slots[is_kept], 1)
        return np.asarray(uses[order[is_kept]])

    def _write(self, batches: Iterable[Array]) -> None:
        uses = np.concatenate([np.empty(0, USE), *batches])
        parts = uses["entity"] // PART
        for part in np.unique(parts):
            with (self._folder / f"uses-{part}").open("ab") as file:
                file.write(uses[parts == part].tobytes())

    def share_in_leads(self, is_subject: Array) -> Array:
        """For each entity, the share of its links that are in the leads of some subjects' articles, in 255ths."""
        pairs = mapped(self._folder / "in-leads", np.int32).reshape(-1, 2)
        counts = np.zeros(len(self.links), np.int32)
        for start in range(0, len(pairs), ROWS_TO_FLUSH):
            subjects, targets = pairs[start : start + ROWS_TO_FLUSH].T
            np.add.at(counts, targets[is_subject[subjects]], 1)
        # Five more links are supposed elsewhere, so that one link makes no habit.
        return np.asarray(255 * (counts / (self.links + 5))).astype(np.uint8)

    def of_part(self, first: int) -> Array:
        """The uses of the PART entities from `first` on."""
        path = self._folder / f"uses-{first // PART}"
        return np.fromfile(path, USE) if path.exists() else np.empty(0, USE)


@dataclass(frozen=True)
class EntityBatch:
    entities: slice
    pages: pl.DataFrame  # page_id, qid, title, infobox, lead, and the title as prose would have it, `in_prose`
    categories: pl.DataFrame  # row, which is a page's position here, and category
    uses: Array


def entity_batches(lexicon: Lexicon, tables: Path, contexts: LinkContexts, step: str) -> Iterator[EntityBatch]:
    """A table that the build lacks counts as empty."""

    def by_page(table: Path, column: str) -> ByPage:
        schema = pa.schema({"page_id": pa.int64(), column: pa.large_string()})
        return ByPage(table_batches(table, schema.names), schema)

    count = len(lexicon.page_ids)
    leads = by_page(contexts.leads, "lead")
    categories = by_page(tables / "categories", "category")
    infoboxes = by_page(tables / "infoboxes", "infobox")
    with progress(f"{lexicon.lang}: {step}", count, "entities") as advance:
        for first in range(0, count, PART):
            pages = lexicon.describe(np.arange(first, min(first + PART, count)))
            last = pages["page_id"][-1]
            boxes, filed, openings = (pl.DataFrame(table.through(last)) for table in (infoboxes, categories, leads))
            for more in (boxes.unique("page_id", keep="first"), openings):
                pages = pages.join(more, "page_id", "left", maintain_order="left")
            lowered = pages["title"].str.to_lowercase().to_arrow()
            in_prose = recased(lexicon.casing, strings.from_arrow(lowered)) or lowered
            yield EntityBatch(
                slice(first, first + len(pages)),
                pages.with_columns(in_prose=pl.Series(in_prose)),
                filed.join(pages.select("page_id").with_row_index("row"), "page_id", maintain_order="left"),
                contexts.of_part(first),
            )
            advance(len(pages))
