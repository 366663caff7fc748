"""Wikidata's ids, in their two forms.

Tables and users have the *QID*, a string such as Q17. Arrays have its number, 17, which mboe calls the *item*.
"""

import re
from typing import Any

QID = "Q[1-9][0-9]{0,17}"  # a regular expression; 18 digits always fit in an int64
ITEM_IN_SQL = "qid[2:]::bigint"  # the item of a column `qid`, in DuckDB, whose slices count from 1


def is_qid(text: str) -> bool:
    return re.fullmatch(QID, text) is not None


def item_of(qid: str) -> int:
    """Return the number of a QID: 17 for Q17."""
    return int(qid[1:])


def items_of(qids: Any) -> Any:
    """Convert a polars column or expression of QIDs to items. A null, or an id of the user's own, becomes 0."""
    numbers = qids.str.slice(1).cast(int, strict=False)
    starts_with_q = qids.str.contains("^[Qq]")
    # Multiplying zeroes the other ids. Unlike `pl.when`, it works on both a column and an expression.
    return (numbers * starts_with_q).fill_null(0)
