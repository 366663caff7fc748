"""Gathering the evidence from which entity types are learned.

`LinkContexts` makes one pass over a wiki, and writes to disk the *context* of the first few links to each entity: the
words beside the link, the neighbouring links, and how its anchor (the linked text) is written. `entity_batches` then
joins those to each entity's title, infobox, categories and *lead* (the opening of its article), a batch at a time.

Entities go by their numbers in the *lexicon*, the language's dictionary, which are in order of page id. -1 is a page
that is not an entity. A table of links has `source_id` and `target_id` (page ids), `anchor`, `target` (a title), and
`start` and `stop`, which are offsets in the source's text. Those two are null for a link outside prose, as in a table.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_annotate.batches.counters import add_at
from mboe_annotate.entity_types.context_words import WORDS, token_spans, words_beside
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_annotate.fits.stages import with_links
from mboe_core.arrays import Array, mapped
from mboe_core.native import strings
from mboe_core.native.jit import kernel
from mboe_core.runtime.progress import progress
from mboe_core.tables.row_groups import ByPage, RowGroup, in_threads, table_batches
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import OPENS_SENTENCE
from mboe_dictionaries.truecasing.restoring import truecase

# Entities are read in batches of this many, and each batch's contexts have a file.
BATCH_ENTITIES = 50_000
# An entity keeps the contexts of this many links in prose, and of as many outside it.
MAX_CONTEXTS = 32
# Contexts are written to disk once this many rows, or this many arrays of them, are waiting.
ROWS_TO_FLUSH = 1 << 20
ARRAYS_TO_FLUSH = 1000
# The forms of an anchor in prose. NAME means that the anchor is the target's title, perhaps with an ending.
OTHER, NAME_IN_LOWER_CASE, NAME_WITH_CAPITAL, OTHER_IN_LOWER_CASE, ACRONYM = range(5)
MAX_ENDING_CHARACTERS = 2
LINK_CONTEXT = np.dtype(
    [
        ("entity", np.int32),  # the link's target
        ("previous", np.int32),  # the target of the link just before, or -1 if none is near
        ("next", np.int32),
        ("anchor", np.uint8),  # one of the forms above, or OTHER outside prose
        ("in_prose", np.bool_),
        *((name, np.uint32) for name in WORDS),  # hashes of the words on either side, or 0 outside prose
    ]
)
# In prose, links with more characters than this between them are not neighbours. Those in a list have about a comma.
MAX_NEIGHBOUR_GAP = 6
# Smoothing for `share_in_leads`: this many more links are supposed elsewhere, so that one link gives no high share.
PSEUDO_LINKS = 5
# An article says what its subject is in about this many characters.
LEAD_CHARACTERS = 200
LEADS = pa.schema({"page_id": pa.int64(), "lead": pa.large_string()})


def _anchor_forms(links: pl.DataFrame, opens_sentence: Array) -> Array:
    """Return the form of each link's anchor, such as NAME_IN_LOWER_CASE.

    `opens_sentence` marks the links at the start of a sentence, where a capital is no sign of a name.
    """
    anchor = pl.col("anchor")
    name = pl.col("target").str.replace(BRACKETS, "").str.to_lowercase()  # without a qualifier such as "(planet)"
    has_short_ending = anchor.str.len_chars() <= name.str.len_chars() + MAX_ENDING_CHARACTERS
    is_name = anchor.str.to_lowercase().str.starts_with(name) & has_short_ending
    has_capital = anchor.str.contains(r"\p{Lu}")
    # An anchor counts as lower case only if its target's title does not start in lower case too. That excludes
    # Georgian, whose letters Unicode calls lower case even in names.
    is_lower = anchor.str.contains(r"^\p{Ll}") & ~has_capital & ~pl.col("target").str.contains(r"^\p{Ll}")
    form = (
        pl.when(is_lower)
        .then(pl.when(is_name).then(NAME_IN_LOWER_CASE).otherwise(OTHER_IN_LOWER_CASE))
        .when(anchor.str.contains(r"^\p{Lu}{2,6}$"))
        .then(ACRONYM)
        .when(is_name & has_capital & ~pl.Series(opens_sentence))
        .then(NAME_WITH_CAPITAL)
        .otherwise(OTHER)
    )
    return links.select(form).to_series().to_numpy()


class _Job(NamedTuple):
    """A few articles, in order of page id, with their links in their own order."""

    size: float  # in bytes
    texts: pa.Table
    links: pa.Table
    targets: Array  # each link's entity, or -1
    is_kept: Array  # whether each link is among the first to its entity, and so needs a context


def _links_in_leads(lexicon: Lexicon, job: _Job) -> Array:
    """Return [links, 2]: the source entity and the target entity of each link that starts in an article's lead."""
    in_leads = np.flatnonzero(job.links["start"].fill_null(LEAD_CHARACTERS).to_numpy() < LEAD_CHARACTERS)
    sources = lexicon.entities_of(job.links["source_id"].to_numpy()[in_leads])
    pairs = np.column_stack([sources, job.targets[in_leads]])
    return np.asarray(pairs[(pairs >= 0).all(1)])


def _link_contexts(lexicon: Lexicon, job: _Job) -> Array:
    """Return a LINK_CONTEXT record for each of a job's links that is kept."""
    page, start, stop = (job.links[name].fill_null(-1).to_numpy() for name in ("source_id", "start", "stop"))
    in_prose = start >= 0

    # These compare each link with the next. Outside prose all offsets are -1, so consecutive links are always near.
    in_same_page = page[1:] == page[:-1]
    in_same_setting = in_prose[1:] == in_prose[:-1]
    are_neighbours = in_same_page & in_same_setting & (start[1:] - stop[:-1] <= MAX_NEIGHBOUR_GAP)

    kept = np.flatnonzero(job.is_kept)
    contexts = np.zeros(len(kept), LINK_CONTEXT)
    contexts["entity"] = job.targets[kept]
    contexts["in_prose"] = in_prose[kept]
    contexts["previous"] = np.append(-1, np.where(are_neighbours, job.targets[:-1], -1))[kept]
    contexts["next"] = np.append(np.where(are_neighbours, job.targets[1:], -1), -1)[kept]

    has_words = (stop > start)[kept]
    rows = kept[has_words]
    if len(rows):
        tokens = lexicon.scan(job.texts["text"], with_keys=False).tokens  # tokenise only, with no search for phrases
        docs = np.searchsorted(job.texts["page_id"].to_numpy(), page[rows])
        first, last = token_spans(tokens, docs, start[rows], stop[rows])
        for name, hashes in zip(WORDS, words_beside(tokens, first, last).T, strict=True):
            contexts[name][has_words] = hashes
        opens_sentence = (tokens.shape[first] & OPENS_SENTENCE) > 0  # `shape` has each token's flags
        links = pl.DataFrame(job.links.select(["anchor", "target"]))[rows]
        contexts["anchor"][has_words] = _anchor_forms(links, opens_sentence)
    return contexts


@kernel
def _keep_first(targets: Array, in_prose: Array, kept_counts: Array, out: Array) -> None:
    """Mark in `out` the links that are still within their entity's MAX_CONTEXTS, and count them in `kept_counts`."""
    for link, entity in enumerate(targets):
        slot = 2 * entity + in_prose[link]
        if entity >= 0 and kept_counts[slot] < MAX_CONTEXTS:
            kept_counts[slot] += 1
            out[link] = True


class LinkContexts:
    """The contexts of the links to each entity, and the articles' leads, kept in files in a scratch folder."""

    def __init__(self, entity_count: int, folder: Path) -> None:
        self.leads = folder / "leads"  # a Parquet table of LEADS
        self._folder = folder
        self._kept = np.zeros(2 * entity_count, np.uint8)  # the contexts kept so far, at `2 * entity + in_prose`
        self.link_counts = np.zeros(entity_count, np.int32)  # of all the links to each entity, kept or not

    def collect(self, lexicon: Lexicon, tables: Path, groups: list[RowGroup], workers: int) -> None:
        """Fill the folder in one pass over a wiki's tables. `groups` is the Parquet row groups of its texts."""
        jobs = (self._job(lexicon, *articles) for articles in with_links(tables, groups, extra_columns=["target"]))
        waiting = []  # arrays of contexts that are not yet written

        def read(job: _Job) -> tuple[float, Array, pa.Table, Array]:
            """Return a few articles' size in bytes, their links' contexts, their leads, and the links in the leads."""
            leads = pc.utf8_slice_codeunits(job.texts["text"], 0, LEAD_CHARACTERS)
            table = pa.table([job.texts["page_id"], leads], LEADS.names).cast(LEADS)
            return job.size, _link_contexts(lexicon, job), table, _links_in_leads(lexicon, job)

        self.leads.mkdir()
        with (
            pq.ParquetWriter(self.leads / "part-0.parquet", LEADS) as leads_file,
            (self._folder / "in-leads").open("wb") as lead_links_file,
            progress(f"{lexicon.lang}: reading how entities are linked", sum(g.size for g in groups), "B") as advance,
        ):
            for size, contexts, leads, lead_links in in_threads(read, jobs, workers):
                leads_file.write_table(leads)
                lead_links_file.write(lead_links.tobytes())
                waiting.append(contexts)
                if sum(map(len, waiting)) > ROWS_TO_FLUSH or len(waiting) > ARRAYS_TO_FLUSH:
                    self._write(waiting)
                    waiting = []
                advance(size)
        self._write(waiting)

    def _job(self, lexicon: Lexicon, size: float, texts: pa.Table, links: pa.Table) -> _Job:
        """Add the next articles' links to `link_counts`, and choose those that are kept."""
        targets = lexicon.entities_of(links["target_id"].fill_null(-1).to_numpy())
        add_at(self.link_counts, targets[targets >= 0])
        is_kept = np.zeros(len(targets), np.bool_)
        _keep_first(targets, links["start"].fill_null(-1).to_numpy() >= 0, self._kept, is_kept)
        return _Job(size, texts, links, targets, is_kept)

    def _write(self, arrays: Iterable[Array]) -> None:
        """Append each context to the file of its entity's batch."""
        contexts = np.concatenate([np.empty(0, LINK_CONTEXT), *arrays])
        batch_numbers = contexts["entity"] // BATCH_ENTITIES
        for number in np.unique(batch_numbers):
            with (self._folder / f"uses-{number}").open("ab") as file:
                file.write(contexts[batch_numbers == number].tobytes())

    def share_in_leads(self, is_subject: Array) -> Array:
        """Return, for each entity, the share of the links to it that are in the leads of certain articles, in 255ths.

        `is_subject` is a mask over the entities that selects those articles.
        """
        # `collect` wrote the source entity and the target entity of each link in a lead.
        pairs = mapped(self._folder / "in-leads", np.int32).reshape(-1, 2)
        counts = np.zeros(len(self.link_counts), np.int32)
        for start in range(0, len(pairs), ROWS_TO_FLUSH):  # in chunks, to limit the memory used
            sources, targets = pairs[start : start + ROWS_TO_FLUSH].T
            add_at(counts, targets[is_subject[sources]])
        shares = counts / (self.link_counts + PSEUDO_LINKS)
        return np.asarray(255 * shares).astype(np.uint8)

    def of_batch(self, first_entity: int) -> Array:
        """Return the LINK_CONTEXT records of the batch that starts at `first_entity`."""
        path = self._folder / f"uses-{first_entity // BATCH_ENTITIES}"
        return np.fromfile(path, LINK_CONTEXT) if path.exists() else np.empty(0, LINK_CONTEXT)


@dataclass(frozen=True)
class EntityBatch:
    """All the evidence about a range of entities."""

    entities: slice  # their numbers
    pages: pl.DataFrame  # for each: page_id, qid, title, infobox, lead, and `in_prose`, which is the truecased title
    categories: pl.DataFrame  # `row`, which is a position in `pages`, and category
    link_contexts: Array  # LINK_CONTEXT records


def entity_batches(lexicon: Lexicon, tables: Path, contexts: LinkContexts, step: str) -> Iterator[EntityBatch]:
    """Yield all the entities in order, in batches, with a progress bar labelled `step`.

    A table that the build lacks counts as empty.
    """

    def by_page(table: Path, column: str) -> ByPage:
        """Open one column of a table, to be read in order of page id: `through(id)` gives the next rows."""
        schema = pa.schema({"page_id": pa.int64(), column: pa.large_string()})
        return ByPage(table_batches(table, schema.names), schema)

    count = len(lexicon.page_ids)
    all_leads = by_page(contexts.leads, "lead")
    all_categories = by_page(tables / "categories", "category")
    all_infoboxes = by_page(tables / "infoboxes", "infobox")
    with progress(f"{lexicon.lang}: {step}", count, "entities") as advance:
        for first in range(0, count, BATCH_ENTITIES):
            entities = np.arange(first, min(first + BATCH_ENTITIES, count))
            pages = lexicon.describe(entities)  # a row of qid, title and page_id for each
            last_page_id = pages["page_id"][-1]
            infoboxes = pl.DataFrame(all_infoboxes.through(last_page_id)).unique("page_id", keep="first")
            categories = pl.DataFrame(all_categories.through(last_page_id))
            leads = pl.DataFrame(all_leads.through(last_page_id))
            pages = pages.join(infoboxes, "page_id", "left", maintain_order="left")
            pages = pages.join(leads, "page_id", "left", maintain_order="left")
            # Every title starts with a capital. Truecasing it from lower case shows how prose writes it.
            # `truecase` gives no texts if it changes nothing.
            lowered = pages["title"].str.to_lowercase().to_arrow()
            in_prose = truecase(lexicon.casing, strings.from_arrow(lowered)).texts or lowered
            yield EntityBatch(
                slice(first, first + len(pages)),
                pages.with_columns(in_prose=pl.Series(in_prose)),
                categories.join(pages.select("page_id").with_row_index("row"), "page_id", maintain_order="left"),
                contexts.of_batch(first),
            )
            advance(len(pages))
