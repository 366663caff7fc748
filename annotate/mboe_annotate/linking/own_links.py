"""Applying a user's own dictionary (`--names`) to a method's candidates and links.

Each entry of that dictionary, an *own name*, adds a name, blocks a name altogether, or blocks one *sense* of a name
(one entity that it may refer to).
"""

import numpy as np
import polars as pl

from mboe_annotate.linking.linker import NO_ENTITY, Links, SpanLinker, is_own, own_entities
from mboe_core.arrays import Array
from mboe_core.native.frames import frame
from mboe_core.native.strings import arrow_strings
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.own_names.matching import NameMatcher

_SPAN = ("doc", "start", "stop")
_NO_ROWS = pl.DataFrame(schema=dict.fromkeys(_SPAN, pl.Int64) | {"text": pl.String})


def _numbered(links: Links) -> pl.DataFrame:
    """Return each link's doc, start and stop, and its position as `row`."""
    return links.spans().drop("entity").with_row_index("row")


class OwnLinks:
    """The own names in one batch of cleaned texts."""

    def __init__(self, linker: SpanLinker, own_names: NameMatcher, clean: Cleaned) -> None:
        self._linker = linker
        self._types = own_names.names["type"]
        self._clean = clean
        self._matches = own_names.find(clean.texts)

    def is_blocked(self, links: Links) -> Array:
        """Return whether each span is a blocked name, or has a blocked sense."""
        rows = _numbered(links)
        is_blocked = np.ones(len(rows), np.bool_)
        is_blocked[self._matches.without_blocked_names(rows)["row"].to_numpy()] = False
        # The test of senses needs QIDs and titles, which `pages` looks up. A cheap test first narrows the rows down.
        has_page = (links.entity != NO_ENTITY) & ~is_own(links.entity)
        suspects = np.flatnonzero(self._matches.may_be_blocked(rows) & has_page)
        described = rows[suspects].hstack(frame(self._linker.pages(links.entity[suspects])))
        is_blocked[suspects] |= self._matches.is_blocked(described)
        return is_blocked

    def _as_links(self, added: pl.DataFrame) -> Links:
        """Convert rows of doc, start, stop and `own`, which is a row of the own names. Their confidence is 1."""
        doc, start, stop = (added[name].to_numpy() for name in _SPAN)
        types = np.array(self._types.gather(added["own"]).to_list(), object)
        return Links(doc, start, stop, own_entities(added["own"].to_numpy()), types, np.ones(len(added)))

    def alone(self) -> Links:
        """Return the links that the own names make where nothing else is linked."""
        _kept, added = self._matches.over(_NO_ROWS)
        return self._as_links(added)

    def every_link(self) -> Links:
        """Return a link for each occurrence of an own name, though some may overlap."""
        _kept, added = self._matches.over(_NO_ROWS, may_overlap=True)
        return self._as_links(added)

    def laid_over(self, links: Links) -> Links:
        """Return the links in order, with those of the own names.

        An own name replaces the links that it overlaps, unless it is only part of a longer name.
        """
        texts = pl.Series("text", arrow_strings(links.texts(self._clean.texts.to_pylist())))
        kept, added = self._matches.over(_numbered(links).with_columns(texts))
        parts = zip(links.take(kept["row"].to_numpy()), self._as_links(added), strict=True)
        both = Links._make(map(np.concatenate, parts))
        return both.take(np.lexsort((both.start, both.doc)))
