"""Applying a user's own dictionary (`--names`) to the links that a method has made.

Each entry of that dictionary, an *own name*, adds a name, blocks a name altogether, or blocks one *sense* of a name
(one entity that it may refer to). Throughout, `matches` says where the own names occur in a batch of texts, and
`links` has a list of links for each of those texts.
"""

from itertools import chain

import numpy as np
import polars as pl

from mboe_annotate.linking.linker import NO_ENTITY, Link, Reason
from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher, NameMatches

_LINK_COLUMNS = dict.fromkeys(("doc", "start", "stop", "entity"), pl.Int64) | {"text": pl.String}


def is_blocked(lexicon: Lexicon, rows: pl.DataFrame, matches: NameMatches) -> Array:
    """Return a mask of the rows whose entity is a blocked sense of their span. Rows have doc, start, stop, entity."""
    blocked = np.zeros(len(rows), np.bool_)
    entities = rows["entity"].to_numpy()
    # The full test needs QIDs and titles, which `describe` looks up. A cheap test first narrows the rows down.
    suspects = np.flatnonzero(matches.may_be_blocked(rows) & (entities != NO_ENTITY))
    described = rows[suspects].select("doc", "start", "stop").hstack(lexicon.describe(entities[suspects]))
    blocked[suspects] = matches.is_blocked(described)
    return blocked


def _unblocked_rows(lexicon: Lexicon, texts: list[str], links: list[list[Link]], matches: NameMatches) -> pl.DataFrame:
    """Return a row for each link whose sense is not blocked. `row` is the link's position among all texts' links."""
    records = [
        (doc, link.start, link.stop, link.entity, texts[doc][link.start : link.stop])
        for doc, in_text in enumerate(links)
        for link in in_text
    ]
    rows = pl.DataFrame(records, _LINK_COLUMNS, orient="row").with_row_index("row")
    return rows.filter(~is_blocked(lexicon, rows, matches))


def _links_in_rows(links: list[list[Link]], rows: pl.DataFrame) -> list[list[Link]]:
    """Keep only the links that are still among `rows`, which is a subset of the result of `_unblocked_rows`."""
    all_links = list(chain(*links))
    kept = [list[Link]() for _ in links]
    for doc, row in rows["doc", "row"].iter_rows():
        kept[doc].append(all_links[row])
    return kept


def with_own_links(
    lexicon: Lexicon, texts: list[str], links: list[list[Link]], own_names: NameMatcher, matches: NameMatches
) -> list[list[Link]]:
    """Return each text's links in order, without the blocked ones, and with links for the own names.

    An own name has confidence 1. It replaces the links that it overlaps, unless it is only part of a longer name.
    """
    # `over` settles the overlaps, and drops any row with exactly the span of an own name, even a blocked one.
    # It returns the rows that remain, and a row for each own name that is to be linked.
    kept, added = matches.over(_unblocked_rows(lexicon, texts, links, matches))
    links = _links_in_rows(links, kept)
    added = added.with_columns(own_names.names["type"].gather(added["own"]))  # `own` is a row of `own_names.names`
    for doc, start, stop, entity_type, own_row in added["doc", "start", "stop", "type", "own"].iter_rows():
        # The link has no entity of the lexicon. Its row among the own names says what it refers to.
        link = Link(start, stop, NO_ENTITY, entity_type, confidence=1.0, reason=Reason.OWN_NAME, own=own_row)
        links[doc].append(link)
    return [sorted(in_text, key=lambda link: link.start) for in_text in links]


def without_blocked(
    lexicon: Lexicon, texts: list[str], links: list[list[Link]], matches: NameMatches
) -> list[list[Link]]:
    """Drop the links on blocked names and to blocked senses.

    Call this after coreference, which may have linked a blocked name as the short form of a fuller one.
    """
    rows = _unblocked_rows(lexicon, texts, links, matches)
    return _links_in_rows(links, matches.without_blocked_names(rows))
