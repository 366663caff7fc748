"""Entity types from Wikidata's class hierarchy, which `mboe wikidata --classes` loads.

`rules.toml` gives a *kind* (the number of a type, see `kinds.py`) to some *root* classes, such as "human". An item
takes the kind of the root that is the fewest "subclass of" steps above any class that it is an instance of. Items and
classes go by the numbers in their QIDs, and 0 is a page that has no item.

A class's *rank* is `steps * len(PRECEDENCE) + the position of its kind in PRECEDENCE`, so the lowest rank wins.
"""

from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, MISC, ORG, PER, UNKNOWN
from mboe_annotate.entity_types.rules import kinds_by_item
from mboe_annotate.entity_types.saved import take_or
from mboe_core.arrays import Array
from mboe_core.qids import items_of
from mboe_core.tables.row_groups import table_batches
from mboe_dictionaries.entities.arrays import positions

# A country is both a place and an organisation. Of two classes that are equally near, the earlier kind here wins.
PRECEDENCE = np.array([PER, CALENDAR, LOC, ORG, MISC, COMMON])
# Ranks above every real one, for an item that is an instance of no class under a root.
_IS_ONLY_A_CLASS = 1 << 30  # but the item is a subclass of something
_NO_RANK = _IS_ONLY_A_CLASS + 1


def _read_edges(table: Path) -> list[pl.DataFrame]:
    """Read a table of `qid` and `class`, as batches of the item numbers `item` and `parent`."""
    batches = table_batches(table, ["qid", "class"])
    return [
        pl.DataFrame(batch).select(item=items_of(pl.col("qid")), parent=items_of(pl.col("class"))) for batch in batches
    ]


def _class_ranks(subclasses: pl.DataFrame) -> pl.DataFrame:
    """Return rows of `item` and `rank` for the roots and every class under them, sorted by item.

    This is a breadth-first search down the edges in `subclasses`, which has `item` and `parent`.
    """
    roots = kinds_by_item("classes")  # each root's kind, from the section "classes" of `rules.toml`
    precedence_of_kind = np.argsort(PRECEDENCE)  # the inverse permutation: each kind's position in PRECEDENCE
    level = pl.DataFrame({"item": list(roots), "rank": precedence_of_kind[list(roots.values())]})
    ranked = level
    while len(level):
        unvisited_children = subclasses.join(level, left_on="parent", right_on="item").join(ranked, "item", "anti")
        level = unvisited_children.group_by("item").agg(pl.min("rank") + len(PRECEDENCE))
        ranked = pl.concat([ranked, level])
    return ranked.sort("item")


def kinds_from_wikidata(tables: Path, items: Array) -> Array:
    """Return each item's kind, or UNKNOWN.

    An item that is itself a class, and is an instance of no class under a root, is COMMON: a common concept. `tables`
    is the folder of Wikidata's tables, which has no `instance_of` unless the classes were loaded.
    """
    if not (tables / "instance_of").exists():
        return np.full(len(items), UNKNOWN)
    no_edges = pl.DataFrame(schema={"item": pl.Int64, "parent": pl.Int64})
    subclasses = pl.concat([no_edges, *_read_edges(tables / "subclass_of")])
    classes, class_ranks = (column.to_numpy() for column in _class_ranks(subclasses))
    unique_items, inverse = np.unique(items, return_inverse=True)
    best_rank = np.where(np.isin(unique_items, subclasses["item"].to_numpy()), _IS_ONLY_A_CLASS, _NO_RANK)
    # This table has over a hundred million rows, so it is streamed.
    for batch in table_batches(tables / "instance_of", ["qid", "class"]):
        instances, their_classes = (items_of(pl.Series(column)).to_numpy() for column in batch.columns)
        # `positions` finds values in a sorted array. It gives -1 for an item that was not asked for, and for a class
        # that is under no root. `take_or` gives such a class the rank -1.
        rows = positions(unique_items, instances)
        ranks = take_or(class_ranks, positions(classes, their_classes), missing=-1)
        is_known = (rows >= 0) & (ranks >= 0)
        np.minimum.at(best_rank, rows[is_known], ranks[is_known])
    kind_of_rank = PRECEDENCE[best_rank % len(PRECEDENCE)]
    kinds = np.select([best_rank < _IS_ONLY_A_CLASS, best_rank == _IS_ONLY_A_CLASS], [kind_of_rank, COMMON], UNKNOWN)
    return np.asarray(np.where(unique_items > 0, kinds, UNKNOWN)[inverse])
