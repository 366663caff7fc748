"""The store of a patched build. Its keys and their counts are those of the earlier store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core import mapped
from mboe_core.catalog import STORE_FILE
from mboe_core.database import BATCH_ROWS, Database
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.walking import table_batches
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import look_up
from mboe_dictionaries.store import Store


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
    numbers = mapped.spill(scratch, renumbered, {"renumbered": np.int32})["renumbered"]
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
