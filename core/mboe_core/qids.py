"""Wikidata's ids. Tables and users have the QID, such as Q17. Arrays have its number, 17, which is called the item."""

import re
from typing import Any

QID = "Q[1-9][0-9]{0,17}"
ITEM_IN_SQL = "qid[2:]::bigint"


def is_qid(text: str) -> bool:
    return re.fullmatch(QID, text) is not None


def item_of(qid: str) -> int:
    return int(qid[1:])


def items_of(qids: Any) -> Any:
    """For a polars column or expression. The item is 0 where there is no QID, or an id of the user's own."""
    return (qids.str.slice(1).cast(int, strict=False) * qids.str.contains("^[Qq]")).fill_null(0)
