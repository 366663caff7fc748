"""Counting a wiki's mentions and their candidates, which gives the entity dictionary.

A *mention* is a case-folded phrase that is an *anchor* (the text of a link) or a *name* (a page's title
without any qualifier in brackets). Its *candidates* are the entities that it may refer to, and a candidate's
*commonness* is the prior p(entity | mention).

DuckDB sorts the phrases by mention, once. From there on they are streamed, and a mention is known by its *number*, its
position in that order. The matcher needs them in the order of their hashes, and a position in that one is a *key*.

    name      article_id, target_id, name: a DuckDB table with a row for each title that leads to an entity
    phrase    mention, page_id, links, is_name: a table of the names, and of the anchors with their targets.
              A mention and a page may have several rows, which `tally` adds up
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import Array, expand_ranges, running_total
from mboe_core.native import strings
from mboe_core.runtime.progress import progress
from mboe_core.saving.drafts import Draft
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database, row_ranges
from mboe_core.tables.row_groups import in_whole_runs, row_groups
from mboe_dictionaries.entities.arrays import append_columns, spill_columns, start_columns, string_column
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import forms_of
from mboe_pipeline.tables.pages import Pages

NO_PAGE = -1  # the `page_id` of a link to a missing page
LINKS_AT_ONCE = 4_000_000  # that many fit in the default memory, even if no two are alike
# A title that ends in a qualifier, as "Mercury (planet)" does, in ASCII or full-width brackets. The group is the
# character before the qualifier, which ensures that something is left.
_QUALIFIER = r"(.)(?: \([^()]*\)| ?（[^（）]*）)$"


def in_parts(links: Path) -> list[str]:
    """Return SQL sources that divide the Parquet table `links` among them, each with about LINKS_AT_ONCE rows.

    A part is a range of `source_id`, which starts at the first id of a row group. An empty table has no parts.
    """
    groups = row_groups(links)
    if not groups:
        return []
    part_numbers = np.cumsum([group.rows for group in groups]) // LINKS_AT_ONCE
    first_ids = [groups[first].first_id for first in np.flatnonzero(np.diff(part_numbers, prepend=-1))]
    bounds = [*first_ids, groups[-1].last_id + 1]
    return [
        f"(from {parquet(links)} where source_id >= {low} and source_id < {high})" for low, high in pairwise(bounds)
    ]


def list_phrases(database: Database, lang: str, targets: str, parts: Sequence[str]) -> None:
    """Make the tables `name` and `phrase`.

    `targets` is an SQL source with the columns of `Pages.targets`. `parts` are sources of links, with `anchor` and
    `target_id`. Each part is grouped by itself, because DuckDB runs out of memory on all of a large wiki's distinct
    pairs. `phrase` is a table for the same reason: with a view, DuckDB would hold the pairs while it sorted them.
    """
    # With "arrow", the function gets a whole column at a time.
    create: Callable[..., object] = database.connection.create_function
    create("mention_key", lambda texts: mention_keys(texts, lang), ["varchar"], "varchar", type="arrow")
    database.run(
        "listing names",
        rf"""
        create table name as
        select article_id, target_id,
               if(title like '%)' or title like '%）', regexp_replace(title, '{_QUALIFIER}', '\1'), title) as name
        from {targets} where is_entity;

        create table phrase as
        select mention_key(name) as mention, target_id as page_id, 0::bigint as links, true as is_name from name
        """,
    )
    with progress(f"{lang}: counting anchors", len(parts), "parts") as advance:
        for part in parts:
            # Anchors are grouped before they are folded, so that a repeated one is folded once.
            database.connection.execute(f"""
                insert into phrase
                select mention_key(anchor), coalesce(target_id, {NO_PAGE}), links, false
                from (select anchor, target_id, count(*) as links from {part} group by all)
            """)
            advance(1)


class Tally(NamedTuple):
    """Some mentions that have a candidate, and those candidates, in order and with each mention's most common first."""

    mention: pa.Array
    mention_links: Array  # these include its links to pages that are not candidates
    candidate_count: Array
    # The rest have an entry for each candidate.
    page_id: Array
    links: Array
    is_name: Array
    commonness: Array


def tally(phrases: pa.RecordBatch, is_candidate: Array) -> Tally:
    """Add up rows of `phrase`, which are sorted by mention and page id. `is_candidate` marks those that give one."""
    mentions = phrases["mention"]
    page_ids, links, is_name = (np.asarray(phrases[name]) for name in ("page_id", "links", "is_name"))
    opens_mention = np.append(True, pc.not_equal(mentions[1:], mentions[:-1]))
    mention_starts = np.flatnonzero(opens_mention)
    pair_starts = np.flatnonzero(opens_mention | np.append(True, page_ids[1:] != page_ids[:-1]))
    is_kept = is_candidate[pair_starts]
    owners = (opens_mention.cumsum() - 1)[pair_starts][is_kept]  # the position of each candidate's mention
    candidate_links = np.add.reduceat(links, pair_starts)[is_kept]
    candidate_is_name = np.logical_or.reduceat(is_name, pair_starts)[is_kept]

    # Being a page's name counts as one link, so that a page that nothing links to is still a candidate.
    weights = candidate_links + candidate_is_name
    commonness = weights / np.bincount(owners, weights)[owners]

    # One sort key orders the candidates by mention, and then by falling weight.
    order = np.argsort((owners << 32) - weights, kind="stable")
    counts = np.bincount(owners, minlength=len(mention_starts))
    return Tally(
        mention=mentions.take(mention_starts[counts > 0]),
        mention_links=np.add.reduceat(links, mention_starts)[counts > 0],
        candidate_count=counts[counts > 0],
        page_id=page_ids[pair_starts][is_kept][order],
        links=candidate_links[order],
        is_name=candidate_is_name[order],
        commonness=commonness[order],
    )


class Mentions:
    """A wiki's mentions and their candidates, in arrays that are mapped from files."""

    def __init__(self, database: Database, lang: str, pages: Pages, tables: Path, scratch: Path) -> None:
        """Count the Parquet table `links` in the folder `tables`, and the names of the pages. This makes `name`."""
        self._pages = pages
        self._files = files = Draft(scratch / "mentions", {})
        self.unused = Counter[str]()  # the numbers of links that give no candidate, by reason
        database.stream("targets", pages.targets())
        list_phrases(database, lang, "targets", in_parts(tables / "links"))
        start_columns(files, mention=str, mention_links=np.int64, candidate_count=np.int32, form=np.uint64)
        start_columns(files, row=np.int32, links=np.int64, is_name=np.bool_, commonness=np.float64)
        with progress(f"{lang}: counting mentions", None, "phrases") as advance:
            for phrases in in_whole_runs(database.batches("from phrase order by mention, page_id"), "mention"):
                counted = tally(phrases, self._find_candidates(phrases))._asdict()
                rows = pages.rows_of(counted.pop("page_id"))
                append_columns(files, **counted, row=rows, form=forms_of(lang, counted["mention"]))
                advance(len(phrases))
        database.connection.execute("drop table phrase")
        self.texts = strings.to_arrow(string_column(files, "mention"))
        self.links: Array = files["mention_links"]
        # In CSR layout, mention `m` has the candidates from `_starts[m]` up to `_starts[m + 1]`.
        self._starts = running_total(files.path / "starts", files["candidate_count"], np.int64)
        # `of_key` has the number of each key's mention, and `key` has the key of each mention.
        self.of_key, self.key = self._number_keys(database)

    def __len__(self) -> int:
        return len(self.links)

    def _find_candidates(self, phrases: pa.RecordBatch) -> Array:
        """Return which rows of `phrase` give a candidate, and count the links of the others in `unused`."""
        page_ids = phrases["page_id"].to_numpy()
        has_page = page_ids != NO_PAGE
        has_text = np.asarray(pc.not_equal(phrases["mention"], ""))
        is_entity = has_page & self._pages.is_entity[self._pages.rows_of(page_ids)]
        for reason, applies in (
            ("links to missing pages", ~has_page),
            ("links with no text, or with text that a template hides", has_page & ~has_text),
            ("links to disambiguation pages", has_page & has_text & ~is_entity),
        ):
            self.unused[f"{reason} (kept in links)"] += int(phrases["links"].to_numpy()[applies].sum())
        return np.asarray(is_entity & has_text)

    def _number_keys(self, database: Database) -> tuple[Array, Array]:
        """Return the mention that each key is, and the key that each mention is."""
        forms = self._files["form"]
        batches = (
            pa.record_batch(
                [np.arange(rows.start, rows.stop), forms[rows], self.links[rows]], ["number", "form", "links"]
            )
            for rows in row_ranges(len(self))
        )
        database.stream("hashed", batches)
        # Of the keys that share a hash, which are spelling variants, the most linked comes first.
        in_order = database.batches("select number from hashed order by form, links desc, number")
        spill_columns(self._files, in_order, number=np.int32)
        mention_of_key = self._files["number"]
        key_of_mention = self._files.zeros("key", len(self), np.int32)
        for keys in row_ranges(len(self)):
            key_of_mention[mention_of_key[keys]] = np.arange(keys.start, keys.stop)
        return mention_of_key, key_of_mention

    def with_keys(self) -> Iterator[pa.RecordBatch]:
        """Yield each `mention` with its `links` and its `key`, in the order of the mentions."""
        for rows in row_ranges(len(self)):
            yield pa.record_batch({"mention": self.texts[rows], "links": self.links[rows], "key": self.key[rows]})

    def table(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows of the Parquet table `mention_entity`."""
        for mentions in row_ranges(len(self)):
            starts = self._starts[mentions.start : mentions.stop + 1]
            candidates = slice(starts[0], starts[-1])
            rows = self._files["row"][candidates]
            yield pa.record_batch(
                {
                    "mention": self.texts.take(np.arange(mentions.start, mentions.stop).repeat(np.diff(starts))),
                    "page_id": self._pages.ids[rows],
                    "title": self._pages.titles.take(rows),
                    "qid": self._pages.qids_at(rows),
                    **{name: self._files[name][candidates] for name in ("links", "is_name", "commonness")},
                }
            )

    def stored_candidates(self) -> Iterator[dict[str, Array]]:
        """Yield the candidates in the order of the keys, as `Compiler.add_candidates` takes them."""
        entities_before = running_total(self._files.path / "entities_before", self._pages.is_entity, np.int32)
        for keys in row_ranges(len(self)):
            first = self._starts[self.of_key[keys]]
            last = self._starts[self.of_key[keys] + 1]
            _, candidates = expand_ranges(first, last)
            yield {
                "entity": entities_before[self._files["row"][candidates]],
                "commonness": self._files["commonness"][candidates],
                "candidates": last - first,
            }
