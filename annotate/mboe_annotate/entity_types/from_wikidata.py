"""Types from the classes that `mboe wikidata --classes` has loaded."""

from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, MISC, ORG, PER, UNKNOWN
from mboe_annotate.entity_types.rules import kinds_by_item
from mboe_annotate.entity_types.saved import taken
from mboe_core.arrays import Array
from mboe_core.qids import items_of
from mboe_core.tables.row_groups import table_batches
from mboe_dictionaries.entities.arrays import positions

# A country is both a place and an organisation. Of two classes that are equally near, the earlier kind here wins.
PRECEDENCE = np.array([PER, CALENDAR, LOC, ORG, MISC, COMMON])
_IS_ONLY_A_CLASS = 1 << 30


def _pairs(table: Path) -> list[pl.DataFrame]:
    batches = table_batches(table, ["qid", "class"])
    return [
        pl.DataFrame(batch).select(item=items_of(pl.col("qid")), parent=items_of(pl.col("class"))) for batch in batches
    ]


def _ranks(subclasses: pl.DataFrame) -> pl.DataFrame:
    """Each class under one of the rules', with a `rank` that orders them by their steps to it, then by its kind."""
    roots = kinds_by_item("classes")
    level = pl.DataFrame({"item": list(roots), "rank": np.argsort(PRECEDENCE)[list(roots.values())]})
    found = level
    while len(level):
        below = subclasses.join(level, left_on="parent", right_on="item").join(found, "item", "anti")
        level = below.group_by("item").agg(pl.min("rank") + len(PRECEDENCE))
        found = pl.concat([found, level])
    return found.sort("item")


def kinds_from_wikidata(tables: Path, items: Array) -> Array:
    """The kind of each item. One that is a class, and an instance of nothing known, is a common concept."""
    if not (tables / "instance_of").exists():
        return np.full(len(items), UNKNOWN)
    subclasses = pl.concat(
        [pl.DataFrame(schema={"item": pl.Int64, "parent": pl.Int64}), *_pairs(tables / "subclass_of")]
    )
    classes, ranks = (column.to_numpy() for column in _ranks(subclasses))
    wanted, places = np.unique(items, return_inverse=True)
    best = np.where(np.isin(wanted, subclasses["item"].to_numpy()), _IS_ONLY_A_CLASS, _IS_ONLY_A_CLASS + 1)
    # There are over a hundred million of these, so they only pass by.
    for batch in table_batches(tables / "instance_of", ["qid", "class"]):
        item, parent = (items_of(pl.Series(column)).to_numpy() for column in batch.columns)
        rows = positions(wanted, item)
        rank = taken(ranks, positions(classes, parent), -1)
        is_known = (rows >= 0) & (rank >= 0)
        np.minimum.at(best, rows[is_known], rank[is_known])
    kinds = np.select(
        [best < _IS_ONLY_A_CLASS, best == _IS_ONLY_A_CLASS], [PRECEDENCE[best % len(PRECEDENCE)], COMMON], UNKNOWN
    )
    return np.asarray(np.where(wanted > 0, kinds, UNKNOWN)[places])
