"""Why a mention is linked, or is not.

What the methods have in common.
"""

from abc import ABC, abstractmethod
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native.frames import frame, texts_of
from mboe_dictionaries.finding import NameFinder

CANDIDATE = {
    "qid": pl.String,
    "title": pl.String,
    "commonness": pl.Float64,
    "certainty": pl.Float64,
    "is_blocked": pl.Boolean,
}
EXPLANATIONS = pl.Schema({"is_linked": pl.Boolean, "reason": pl.String, "threshold": pl.Float64})
EXPLANATIONS["candidates"] = pl.List(pl.Struct(CANDIDATE))


class Reason(StrEnum):
    CONFIDENT = "its confidence reaches the threshold"
    SHORT_FORM = "it stands for a fuller name in the document"
    KNOWN_BY_IT = "it is short for this person's name, and the document has no other bearer"
    INITIALS = "the wiki has it with stops after the initials"
    OWN_NAME = "it is one of your own names"

    NO_PAGE = "it looks like a name, and the wiki has no page that fits"
    NAMESAKE = "it stands for a fuller name in the document, which has no page"
    DOUBTFUL = "its confidence is under the threshold"
    OVERLAPPED = "another link or name takes its place"
    DATE = "numbers and dates are never linked"
    BLOCKED = "your own names block it"
    FILTERED = "its entity is not among those that you keep to"


NO_ENTITY = -1
LINKS = pl.Schema(
    {"doc": pl.Int64, "start": pl.Int64, "stop": pl.Int64, "text": pl.String, "qid": pl.String, "title": pl.String}
    | {"page_id": pl.Int64, "type": pl.String, "confidence": pl.Float64}
)


class Link(NamedTuple):
    start: int
    stop: int
    entity: int  # its number in the lexicon; NO_ENTITY for a name that has no page
    type: str | None
    confidence: float
    reason: Reason = Reason.CONFIDENT
    own: int = NO_ENTITY  # in the place of the entity, its position among the user's own names

    @property
    def is_unlinked(self) -> bool:
        return self.entity == self.own == NO_ENTITY


class Linker(ABC):
    """One method in one language. Threads may share it."""

    def __init__(self, finder: NameFinder) -> None:
        self.finder = finder
        self.lexicon = finder.lexicon

    def items(self) -> Array:
        """The QID numbers of the entities that it can link."""
        return self.lexicon.items

    @abstractmethod
    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Rows with some of the columns of LINKS, in the order of the cleaned texts. `allowed` masks the entities."""

    def described(self, links: pl.DataFrame) -> pl.DataFrame:
        """Add the qid, title and page_id to rows that have an `entity`."""
        return links.hstack(self.lexicon.describe(links["entity"].to_numpy()))

    def as_rows(self, texts: list[str], links: list[list[Link]]) -> pl.DataFrame:
        """Rows of LINKS, from the links of each text."""
        start, stop, entity, kind, confidence, _, own = list(zip(*chain(*links), strict=True)) or [()] * len(
            Link._fields
        )
        rows = frame(
            {
                "doc": np.arange(len(links)).repeat(list(map(len, links))),
                "start": np.array(start, np.int64),
                "stop": np.array(stop, np.int64),
                "text": texts_of([texts[doc][a:b] for doc, found in enumerate(links) for a, b, *_ in found]),
                **self.lexicon.columns(np.array(entity, np.int32)),
                "type": texts_of(kind),
                "confidence": np.array(confidence, np.float64),
            }
        )
        if own_names := self.finder.own_names:
            at = pl.Series(own, dtype=pl.Int64).replace(NO_ENTITY, None)
            named = own_names.names["qid", "title", "page_id"]
            rows = rows.with_columns(pl.coalesce(column.name, column.gather(at)) for column in named)
        return rows


def only_allowed(links: list[list[Link]], allowed: Array | None) -> list[list[Link]]:
    """The user's own names are always allowed, and a name that has no page never is."""
    if allowed is None:
        return links
    return [[link for link in found if link.own >= 0 or (link.entity >= 0 and allowed[link.entity])] for found in links]
