"""Updating a finished build when some pages' Wikidata items (`qid`) have changed, without reading any text again.

Only the Parquet files that hold a changed row are rewritten. The new build shares the rest with the old, by hard links.
`wikidata/update.py` decides when to patch.

- A title's *target* is the first page in its chain of redirects that has an item, or else the article at the end. A
  link counts for the target of the title that it names. An *entity* is a target that is not a disambiguation page.
- A *mention*, or *key*, is the case-folded text of a link or of a page's name. Its *candidates* are the entities that
  it may refer to, and *commonness* is the prior p(entity | mention).
- A *family* is an article with the redirects that end at it, and goes by the article's page id. When a redirect gains
  or loses an item, links *move* from one target in its family to another. A change of item has no effect outside its
  family, except on the commonness of the mentions of links that move.
- The *store* is the compiled dictionary. It has its entities' page ids, ascending, in the array `page_id`. The
  candidates are in CSR form: key `k` has rows `starts[k]:starts[k + 1]` of `entity` (a position in `page_id`) and of
  `commonness`. A patch keeps the keys and their link probabilities.

These DuckDB tables cover only the affected families (see `pages.py` and `mentions.py`):

    target                   title, article_id, target_id, is_entity, qid (the target's): each title with a target
    entity                   page_id, title, qid
    candidate                mention, page_id, links, is_name, commonness

These are the patch's own:

    changed_title            title: each title whose item may differ
    changed                  page_id, family, qid (the new one): each page whose item does differ
    old_target, old_entity   `target` and `entity` under the old items
    retargeted               title, article_id, old_id, new_id: each title whose target, or whose target's item, differs
    family                   page_id: every page of the affected families
    family_entity            page_id: those of them that are entities under the new items
    recounted                mention, file: each mention whose candidates are computed again, and the file that has it
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core import arrays
from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.saving.files import share
from mboe_core.tables.catalog import STORE_FILE, literal, parquet, parquet_files
from mboe_core.tables.database import BATCH_ROWS, Database
from mboe_core.tables.row_groups import in_whole_runs, table_batches
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import look_up
from mboe_dictionaries.store import Store
from mboe_pipeline.tables import mentions
from mboe_pipeline.tables.links import resolve_files
from mboe_pipeline.tables.pages import Pages

# In SQL, the family of a row of the Parquet table `pages`. `redirect_to` is the article at which a redirect ends.
_FAMILY = "coalesce(redirect_to, page_id)"


class Patch:
    """Works out what the new items change, and writes the tables `pages`, `links` and `mention_entity`."""

    def __init__(self, database: Database, lang: str, old_tables: Path, new_tables: Path, scratch: Path) -> None:
        """Resolve the affected families' titles under the old items and the new, and list the differences.

        The database must have the new items as `interlanguage` (title, qid), `changed_title`, and a view `page`.
        """
        self._database = database
        self._lang = lang
        self._old_tables = old_tables
        self._new_tables = new_tables
        old_pages = parquet(old_tables / "pages")
        database.run(
            "finding what changes",
            f"""
            -- The semi joins cut both sides down to the changed titles before they are joined.
            create table changed as
            select page_id, {_FAMILY} as family, interlanguage.qid
            from {old_pages} as page semi join changed_title using (title)
            left join (from interlanguage semi join changed_title using (title)) as interlanguage using (title)
            where page.qid is distinct from interlanguage.qid;

            -- From here on, only the pages of the affected families matter, and only their items.
            drop view page;
            create table page as
            select * rename (qid as old_qid), {_FAMILY} as family from {old_pages}
            where family in (select family from changed);
            create table new_items as select title, qid from interlanguage semi join page using (title);
            drop table interlanguage;
            """,
        )
        # Resolve the titles under the old items, set the results aside, and resolve them under the new items.
        self._resolve_titles("select distinct title, old_qid as qid from page where old_qid is not null", scratch)
        database.connection.execute("alter table target rename to old_target; alter table entity rename to old_entity")
        self._pages = self._resolve_titles("from new_items", scratch)
        # As in a full build, links may name these pages in another script.
        self._pages.add_variant_titles(database, lang, self._family_links(old_tables))
        database.connection.execute("""
            create table retargeted as
            select title, article_id, old.target_id as old_id, target.target_id as new_id
            from target join old_target as old using (title, article_id)
            where old_id != new_id or old.qid is distinct from target.qid
        """)
        # Whether any title now has another target. `row` gives an empty tuple if the query finds nothing.
        self.have_links_moved = bool(database.row("from retargeted where old_id != new_id limit 1"))

    def _resolve_titles(self, items: str, scratch: Path) -> Pages:
        """Make `target` and `entity` for the affected families. `items` is a query for their titles' items."""
        database = self._database
        database.connection.execute(f"create table interlanguage as {items}")
        pages = Pages(database, scratch)
        database.stream("pages", pages.table())
        database.stream("targets", pages.targets())
        database.connection.execute("""
            create table item as select page_id, title, qid from pages;
            create table target as select targets.*, qid from targets join item on page_id = target_id;
            create table entity as from item where page_id in (select target_id from target where is_entity);
            drop table interlanguage; drop table item
        """)
        return pages

    def _family_links(self, tables: Path) -> str:
        """Return an SQL source for the links in `tables` whose target is among the pages in `page`."""
        return f"(from {parquet(tables / 'links')} where target_id in (select page_id from page))"

    @property
    def keeps_the_keys(self) -> bool:
        """Whether the store's keys stay the same, which a patch relies on.

        The keys may change if a title starts or stops leading to a disambiguation page, because a mention is a key only
        if it has a candidate. The caller must then count everything again.
        """
        differs = "(old_id in (select page_id from old_entity)) != (new_id in (select page_id from entity))"
        return not self._database.row(f"from retargeted where {differs} limit 1")

    def write_tables(self, workers: int) -> None:
        """Write `pages`, `links` and `mention_entity`. Afterwards, `candidate` has the recounted mentions' rows."""
        has_new_item = "page_id in (select page_id from changed)"
        self._rewrite("pages", has_new_item, rows_of=lambda source: f"from {parquet_files([source])}", order="page_id")

        # Rewrite the files that have a link to a retargeted title, taking `target_id` and `qid` from the new pages.
        # In `links`, the column `target` is the title that the link names, and `target_id` is that title's old target.
        # A title that is no page's is a variant in another script, which may be of a retargeted one.
        may_be_retargeted = "target in (select title from retargeted) or target not in (select title from page)"
        is_retargeted = f"target_id in (select old_id from retargeted) and ({may_be_retargeted})"
        resolve_files(self._database, self._pages, self._share_unchanged_files("links", is_retargeted), workers)

        self._recount_commonness()

        def with_new_candidates(source: Path) -> str:
            """Return a query for a file of `mention_entity`, with the rows of its recounted mentions replaced."""
            return f"""
                from {parquet_files([source])} anti join recounted using (mention)
                union all by name
                select candidate.*, title, qid from candidate join entity using (page_id)
                semi join (from recounted where file = {literal(source.name)}) using (mention)
            """

        is_changed = f"{has_new_item} or mention in (select mention from recounted)"
        self._rewrite("mention_entity", is_changed, with_new_candidates, order="mention, commonness desc, page_id")

    def _share_unchanged_files(self, table: str, is_changed: str) -> dict[Path, Path]:
        """Hard-link into the new build each of a table's files in which no row meets the SQL condition `is_changed`.

        Return the other files, which the caller must write, as a map from the old path to the new.
        """
        old_folder = self._old_tables / table
        new_folder = self._new_tables / table
        query = f"select distinct parse_filename(filename) from {parquet(old_folder)} where {is_changed}"
        changed_names = {name for (name,) in self._database.connection.execute(query).fetchall()}
        new_folder.mkdir()
        to_rewrite = {}
        for path in sorted(old_folder.iterdir()):
            if path.name in changed_names:
                to_rewrite[path] = new_folder / path.name
            else:
                share(path, new_folder / path.name)
        return to_rewrite

    def _rewrite(self, table: str, is_changed: str, rows_of: Callable[[Path], str], order: str) -> None:
        """Write a table to the new build, with the new `qid` for each changed page.

        Only the files in which a row meets the SQL condition `is_changed` are rewritten. `rows_of` takes such a file's
        old path, and returns a query for the rows that it should have. They are sorted by the columns in `order`.
        """
        for source, path in self._share_unchanged_files(table, is_changed).items():
            with_new_items = f"""
                select old.* replace (if(changed.page_id is null, old.qid, changed.qid) as qid)
                from ({rows_of(source)}) as old left join changed using (page_id) order by {order}
            """
            self._database.copy(f"updating {table}", with_new_items, path)

    def _recount_commonness(self) -> None:
        """Make `recounted` and `candidate`, for every mention of the families in which links have moved.

        The links to those families are counted again. A mention's candidates in other families keep their old counts.
        """
        database = self._database
        old_candidates = parquet(self._old_tables / "mention_entity")
        database.connection.execute("""
            -- `patch_store` reads these two tables, which cover every affected family.
            create table family_entity as select page_id from entity;
            create table family as select page_id from page;

            -- Keep only the families in which links have moved.
            delete from page where family not in (select article_id from retargeted where old_id != new_id);
            delete from target where target_id not in (select page_id from page);
            delete from entity where page_id not in (select page_id from page);
        """)
        mentions.list_phrases(database, self._lang, "target", [self._family_links(self._new_tables)])
        database.run(
            "computing commonness",
            f"""
            -- The old candidates of the mentions that have just been counted.
            create table earlier as
            select *, parse_filename(filename) as file from {old_candidates}
            where mention in (select mention from phrase);
            -- If a mention's old rows span several files, all its new rows go into the first.
            create table recounted as select mention, min(file) as file from earlier group by all;

            -- Add the old candidates in other families to the new counts.
            delete from earlier where page_id in (select page_id from page);
            insert into phrase select mention, page_id, links, is_name from earlier;
            insert into entity select distinct page_id, title, qid from earlier;
            create table candidate (mention text, page_id bigint, links bigint, is_name boolean, commonness double)
            """,
        )
        phrases = "from phrase semi join entity using (page_id) where mention != '' order by mention, page_id"
        # A second cursor does the writing, because the connection itself is busy reading.
        with database.connection.cursor() as writer:
            for batch in in_whole_runs(database.batches(phrases), "mention"):
                found = mentions.tally(batch, is_candidate=np.ones(len(batch), np.bool_))
                owners = found.mention.take(np.arange(len(found.mention)).repeat(found.candidate_count))
                columns = {name: getattr(found, name) for name in ("page_id", "links", "is_name", "commonness")}
                writer.from_arrow(pa.table({"mention": owners, **columns})).insert_into("candidate")


def patch_store(database: Database, earlier: Path, build: Path, scratch: Path) -> None:
    """Write the store of the new `build`: that of the `earlier` build, with its entities and candidates replaced.

    `Patch.write_tables` must have been called on the same database.
    """
    store = Store(earlier / STORE_FILE)
    # The compiler starts from the old store's arrays, and keeps all that are not replaced.
    compiler = Compiler(store.manifest["lang"], scratch, store.arrays)
    page_ids = compiler.add_entities(_patched_entities(database, build / "tables", store.arrays["page_id"]))
    compiler.add_candidates(_patched_candidates(database, store.arrays, page_ids, scratch))
    compiler.write(build / STORE_FILE, store.manifest)


def _patched_entities(database: Database, tables: Path, old_entity_ids: Array) -> Iterator[pa.RecordBatch]:
    """Yield the new store's entities, in batches of page_id, qid (empty for none) and title, from the new `pages`.

    In an affected family, `family_entity` says which pages are entities. Any other page is one if it was before.
    """
    affected_ids, affected_entity_ids = (
        database.connection.sql(f"from {table} order by page_id").fetchnumpy()["page_id"]
        for table in ("family", "family_entity")
    )
    for batch in table_batches(tables / "pages", ["page_id", "qid", "title"]):
        page_ids = batch["page_id"].to_numpy()
        # `positions` looks values up in a sorted array, and gives -1 for one that is missing.
        is_affected = positions(affected_ids, page_ids) >= 0
        is_affected_entity = positions(affected_entity_ids, page_ids) >= 0
        was_entity = positions(old_entity_ids, page_ids) >= 0
        is_entity = np.where(is_affected, is_affected_entity, was_entity)
        # Column 1 is `qid`.
        yield batch.set_column(1, "qid", batch["qid"].fill_null("")).filter(is_entity)


def _patched_candidates(
    database: Database, old_store: dict[str, Array], page_ids: Array, scratch: Path
) -> Iterator[dict[str, Array]]:
    """Yield the old store's candidates, with those of the recounted mentions replaced, a batch of keys at a time.

    `page_ids` has the new store's entities, ascending. A batch has `entity` (a position in `page_ids`) and `commonness`
    for each candidate, in the order of the keys, and `candidates`, which is how many each of its keys has.
    """
    recounted = database.connection.sql("from candidate order by commonness desc, page_id").to_arrow_table()
    # For each recounted candidate: the number of its key, and its two columns in the store.
    new_keys = look_up(Matcher.of(old_store).keys, strings.from_arrow(recounted["mention"]))
    new_columns = {
        "entity": np.searchsorted(page_ids, recounted["page_id"]),
        "commonness": recounted["commonness"].to_numpy(),
    }
    new_position = _new_entity_positions(old_store["page_id"], page_ids, scratch)

    key_count = len(old_store["starts"]) - 1
    for first_key in range(0, key_count, BATCH_ROWS):
        starts = old_store["starts"][first_key : first_key + BATCH_ROWS + 1]
        batch_key_count = len(starts) - 1
        old_rows = slice(starts[0], starts[-1])
        old_keys = first_key + np.repeat(np.arange(batch_key_count), np.diff(starts))  # the key of each old row
        old_columns = {
            "entity": new_position[old_store["entity"][old_rows]],
            "commonness": old_store["commonness"][old_rows],
        }
        is_in_batch = (first_key <= new_keys) & (new_keys < first_key + BATCH_ROWS)  # of the new rows
        is_kept = ~np.isin(old_keys, new_keys[is_in_batch])  # of the old rows

        # Merge the two sets of rows by key. The sort is stable, so each key's most common candidate stays first.
        keys = np.concatenate([old_keys[is_kept], new_keys[is_in_batch]])
        order = np.argsort(keys, kind="stable")
        columns = {
            name: np.concatenate([old_columns[name][is_kept], new_columns[name][is_in_batch]])[order]
            for name in new_columns
        }
        yield columns | {"candidates": np.bincount(keys - first_key, minlength=batch_key_count)}


def _new_entity_positions(old_page_ids: Array, new_page_ids: Array, scratch: Path) -> Array:
    """Return the position of each old entity among the new ones, as an array that is mapped from a file in `scratch`.

    The value for a page that has stopped being an entity means nothing. No candidate that is kept refers to one.
    """
    batches = (
        {"renumbered": np.searchsorted(new_page_ids, old_page_ids[first : first + BATCH_ROWS])}
        for first in range(0, len(old_page_ids), BATCH_ROWS)
    )
    # `spill` writes the batches to one file, and maps it.
    return arrays.spill(scratch, batches, {"renumbered": np.int32})["renumbered"]
