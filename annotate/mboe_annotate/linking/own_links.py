"""Laying the user's own names over a linker's links."""

from itertools import chain

import numpy as np
import polars as pl

from mboe_annotate.linking.linker import NO_ENTITY, Link, Reason
from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher, NameMatches

_ROWS = dict.fromkeys(("doc", "start", "stop", "entity"), pl.Int64) | {"text": pl.String}


def is_blocked(lexicon: Lexicon, rows: pl.DataFrame, found: NameMatches) -> Array:
    """Which rows have a sense that is blocked for their span. They have doc, start, stop and entity."""
    blocked = np.zeros(len(rows), np.bool_)
    entities = rows["entity"].to_numpy()
    at = np.flatnonzero(found.may_be_blocked(rows) & (entities != NO_ENTITY))
    blocked[at] = found.is_blocked(rows[at].select("doc", "start", "stop").hstack(lexicon.describe(entities[at])))
    return blocked


def _unblocked(lexicon: Lexicon, texts: list[str], links: list[list[Link]], found: NameMatches) -> pl.DataFrame:
    """A row for each link whose sense is not blocked, with its position among all of them as `row`."""
    places = [(doc, *link[:3], texts[doc][link.start : link.stop]) for doc, some in enumerate(links) for link in some]
    rows = pl.DataFrame(places, _ROWS, orient="row").with_row_index("row")
    return rows.filter(~is_blocked(lexicon, rows, found))


def _only(links: list[list[Link]], rows: pl.DataFrame) -> list[list[Link]]:
    every = list(chain(*links))
    kept = [list[Link]() for _ in links]
    for doc, row in rows["doc", "row"].iter_rows():
        kept[doc].append(every[row])
    return kept


def with_own_links(
    lexicon: Lexicon, texts: list[str], links: list[list[Link]], own_names: NameMatcher, found: NameMatches
) -> list[list[Link]]:
    kept, added = found.over(_unblocked(lexicon, texts, links, found))
    links = _only(links, kept)
    added = added.with_columns(own_names.names["type"].gather(added["own"]))
    for doc, start, stop, kind, own in added["doc", "start", "stop", "type", "own"].iter_rows():
        links[doc].append(Link(start, stop, NO_ENTITY, kind, 1.0, Reason.OWN_NAME, own))
    return [sorted(some, key=lambda link: link.start) for some in links]


def without_blocked(
    lexicon: Lexicon, texts: list[str], links: list[list[Link]], found: NameMatches
) -> list[list[Link]]:
    """What the user blocks does not come back as a short form."""
    return _only(links, found.without_blocked_names(_unblocked(lexicon, texts, links, found)))
