"""Changing a build's items. Only the files that hold a changed row are written again, and no text is read.

A *family* is an article with the redirects that end at it. Whatever an item changes stays within its page's family,
except for commonness: when a redirect gains or loses one, links *move* between the family's candidates.

The store of a patched build. Its keys and their counts are those of the earlier store.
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
from mboe_core.tables.row_groups import table_batches
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import look_up
from mboe_dictionaries.store import Store
from mboe_pipeline.tables import mentions, pages
from mboe_pipeline.tables.links import resolve_files

_FAMILY = "coalesce(redirect_to, page_id)"


class Patch:
    """The database has the new `interlanguage`, and as `retitled` the titles whose item differs in it."""

    def __init__(self, database: Database, lang: str, old: Path, new: Path) -> None:
        self._database = database
        self._old = old
        self._new = new
        old_pages = parquet(old / "pages")
        database.run(
            "finding what changes",
            f"""
            create table changed as
            select page_id, {_FAMILY} as family, interlanguage.qid
            from {old_pages} as page semi join retitled using (title)
            left join (from interlanguage semi join retitled using (title)) as interlanguage using (title)
            where page.qid is distinct from interlanguage.qid;

            drop view page;
            create table page as
            select * rename (qid as old_qid), {_FAMILY} as family from {old_pages}
            where family in (select family from changed);
            create table new_items as select title, qid from interlanguage semi join page using (title);
            drop table interlanguage;
            """,
        )
        self._resolve(lang, "select distinct title, old_qid as qid from page where old_qid is not null")
        database.connection.execute("alter table target rename to old_target; alter table entity rename to old_entity")
        self._resolve(lang, "from new_items")
        database.connection.execute("""
            create table retargeted as
            select title, article_id, old.target_id as old_id, target.target_id as new_id
            from target join old_target as old using (title, article_id)
            where old_id != new_id or old.qid is distinct from target.qid
        """)
        self.have_links_moved = bool(database.row("from retargeted where old_id != new_id limit 1"))

    def _resolve(self, lang: str, items: str) -> None:
        self._database.connection.execute(f"create table interlanguage as {items}; {pages.RESOLVE}")
        self._database.connection.execute("drop table interlanguage; drop table item; drop table redirect")
        pages.add_variant_titles(self._database, lang, self._family_links(self._old))

    def _family_links(self, tables: Path) -> str:
        return f"(from {parquet(tables / 'links')} where target_id in (select page_id from page))"

    @property
    def keeps_the_keys(self) -> bool:
        """False if a title starts or stops leading to a disambiguation page, which changes what has to be counted."""
        differs = "(old_id in (select page_id from old_entity)) != (new_id in (select page_id from entity))"
        return not self._database.row(f"from retargeted where {differs} limit 1")

    def _touched(self, table: str, condition: str) -> dict[Path, Path]:
        """The old and new path of each file that has such a row. The others are shared as they are."""
        query = f"select distinct parse_filename(filename) from {parquet(self._old / table)} where {condition}"
        names = {name for (name,) in self._database.connection.execute(query).fetchall()}
        (self._new / table).mkdir()
        paths = {path: self._new / table / path.name for path in sorted((self._old / table).iterdir())}
        for source in [path for path in paths if path.name not in names]:
            share(source, paths.pop(source))
        return paths

    def _rewrite(self, table: str, condition: str, rows: Callable[[Path], str], order: str) -> None:
        for source, path in self._touched(table, condition).items():
            with_items = f"""
                select old.* replace (if(changed.page_id is null, old.qid, changed.qid) as qid)
                from ({rows(source)}) as old left join changed using (page_id) order by {order}
            """
            self._database.copy(f"updating {table}", with_items, path)

    def write_tables(self, scratch: Path, workers: int) -> None:
        """Afterwards `candidate` has the new rows of every mention whose candidates have changed."""
        is_changed = "page_id in (select page_id from changed)"
        self._rewrite("pages", is_changed, lambda source: f"from {parquet_files([source])}", "page_id")
        is_retargeted = "target_id in (select old_id from retargeted) and target in (select title from retargeted)"
        resolve_files(self._database, scratch, self._touched("links", is_retargeted), workers)
        self._recount()

        def candidates(source: Path) -> str:
            return f"""
                from {parquet_files([source])} anti join recounted using (mention)
                union all by name
                select candidate.*, title, qid from candidate join entity using (page_id)
                semi join (from recounted where file = {literal(source.name)}) using (mention)
            """

        is_touched = f"{is_changed} or mention in (select mention from recounted)"
        self._rewrite("mention_entity", is_touched, candidates, "mention, commonness desc, page_id")

    def _recount(self) -> None:
        """Count the families in which links have moved, and take their mentions' other candidates as they were."""
        database = self._database
        old = parquet(self._old / "mention_entity")
        database.connection.execute("""
            create table family_entity as select page_id from entity;
            create table family as select page_id from page;
            delete from page where family not in (select article_id from retargeted where old_id != new_id);
            delete from target where target_id not in (select page_id from page);
            delete from entity where page_id not in (select page_id from page);
        """)
        mentions.count_phrases(database, self._family_links(self._new))
        database.run(
            "computing commonness",
            f"""
            create table earlier as
            select *, parse_filename(filename) as file from {old} where mention in (select mention from phrase);
            create table recounted as select mention, min(file) as file from earlier group by all;
            delete from earlier where page_id in (select page_id from page);
            insert into phrase select mention, page_id, links, is_name from earlier;
            insert into entity select distinct page_id, title, qid from earlier;
            {mentions.CANDIDATES}
            """,
        )


def _entities(database: Database, tables: Path, old_ids: Array) -> Iterator[pa.RecordBatch]:
    family, now = (
        database.connection.sql(f"from {table} order by page_id").fetchnumpy()["page_id"]
        for table in ("family", "family_entity")
    )
    for batch in table_batches(tables / "pages", ["page_id", "qid", "title"]):
        ids = batch["page_id"].to_numpy()
        is_entity = np.where(positions(family, ids) >= 0, positions(now, ids), positions(old_ids, ids)) >= 0
        yield batch.set_column(1, "qid", batch["qid"].fill_null("")).filter(is_entity)


def _candidates(
    database: Database, old: dict[str, Array], page_ids: Array, scratch: Path
) -> Iterator[dict[str, Array]]:
    """The earlier candidates, with those of the recounted mentions replaced."""
    recounted = database.connection.sql("from candidate order by commonness desc, page_id").to_arrow_table()
    keys = look_up(Matcher.of(old).keys, strings.from_arrow(recounted["mention"]))
    new = {"entity": np.searchsorted(page_ids, recounted["page_id"]), "commonness": recounted["commonness"].to_numpy()}
    renumbered = (
        {"renumbered": np.searchsorted(page_ids, old["page_id"][first : first + BATCH_ROWS])}
        for first in range(0, len(old["page_id"]), BATCH_ROWS)
    )
    numbers = arrays.spill(scratch, renumbered, {"renumbered": np.int32})["renumbered"]
    for first in range(0, len(old["starts"]) - 1, BATCH_ROWS):
        starts = old["starts"][first : first + BATCH_ROWS + 1]
        rows = slice(starts[0], starts[-1])
        is_here = (first <= keys) & (keys < first + BATCH_ROWS)
        old_keys = first + np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        is_kept = ~np.isin(old_keys, keys[is_here])
        earlier = {"entity": numbers[old["entity"][rows]], "commonness": old["commonness"][rows]}
        both = np.concatenate([old_keys[is_kept], keys[is_here]])
        order = np.argsort(both, kind="stable")
        columns = {name: np.concatenate([earlier[name][is_kept], new[name][is_here]])[order] for name in new}
        yield columns | {"candidates": np.bincount(both - first, minlength=len(starts) - 1)}


def patch_store(database: Database, earlier: Path, build: Path, scratch: Path) -> None:
    """Call it after `Patch.write_tables`."""
    store = Store(earlier / STORE_FILE)
    compiler = Compiler(store.manifest["lang"], scratch, store.arrays)
    page_ids = compiler.add_entities(_entities(database, build / "tables", store.arrays["page_id"]))
    compiler.replace_candidates(_candidates(database, store.arrays, page_ids, scratch))
    compiler.write(build / STORE_FILE, store.manifest)
