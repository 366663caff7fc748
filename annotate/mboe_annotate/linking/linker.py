"""The interface that every linking method implements, and the records that the methods share.

A `Linker` turns texts into rows of LINKS. Methods that revise their links one at a time hold them as `Link` records
until the end. With `--explain`, each row also has the columns of EXPLANATIONS.

The *lexicon* is a language's dictionary of phrases and entities, which numbers its entities from 0. *Own names* are the
entries of a user's own dictionary (`--names`), whose entities need not be in the lexicon.
"""

from abc import ABC, abstractmethod
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native.frames import arrow_strings, frame
from mboe_dictionaries.finding import NameFinder

# One of a mention's candidate entities, as `--explain` lists it.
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
    """Why a mention is linked (the first group) or is not (the second), in the words that `--explain` prints."""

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
    """A linked span of one text, in characters."""

    start: int
    stop: int
    entity: int  # its number in the lexicon; NO_ENTITY for a name that has no page
    type: str | None
    confidence: float
    reason: Reason = Reason.CONFIDENT
    own: int = NO_ENTITY  # for an own name, its row among the own names; `entity` is then NO_ENTITY

    @property
    def is_unlinked(self) -> bool:
        """Whether this is a NIL mention: a name that has neither a page nor an own name."""
        return self.entity == self.own == NO_ENTITY


class Linker(ABC):
    """One linking method in one language. Threads may share it."""

    def __init__(self, finder: NameFinder) -> None:
        """`finder` cleans texts, and finds the lexicon's phrases and the user's own names in them."""
        self.finder = finder
        self.lexicon = finder.lexicon

    def items(self) -> Array:
        """Return the QID numbers of the entities that this linker can link, with 0 for a page that has no QID."""
        return self.lexicon.items

    @abstractmethod
    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Link cleaned texts, and return rows with some of the columns of LINKS, in the order of the texts.

        `threshold` is the least confidence, or None for the method's default. `allowed` is a boolean mask over the
        lexicon's entities, or None to allow all.
        """

    def described(self, links: pl.DataFrame) -> pl.DataFrame:
        """Add the qid, title and page_id to rows whose column `entity` has numbers in the lexicon."""
        return links.hstack(self.lexicon.describe(links["entity"].to_numpy()))

    def as_rows(self, texts: list[str], links: list[list[Link]]) -> pl.DataFrame:
        """Turn each text's list of links into one table with the columns of LINKS."""
        columns = list(zip(*chain(*links), strict=True))  # a tuple for each field of Link
        if not columns:
            columns = [() for _ in Link._fields]
        starts, stops, entities, types, confidences, _reasons, own_rows = columns
        mentions = [texts[doc][link.start : link.stop] for doc, in_text in enumerate(links) for link in in_text]
        rows = frame(
            {
                "doc": np.arange(len(links)).repeat(list(map(len, links))),
                "start": np.array(starts, np.int64),
                "stop": np.array(stops, np.int64),
                "text": arrow_strings(mentions),
                **self.lexicon.columns(np.array(entities, np.int32)),  # qid, title and page_id
                "type": arrow_strings(types),
                "confidence": np.array(confidences, np.float64),
            }
        )
        if own_names := self.finder.own_names:
            # The lexicon left these columns null for own names, so they come from the table of own names.
            own_row_or_null = pl.Series(own_rows, dtype=pl.Int64).replace(NO_ENTITY, None)
            own_pages = own_names.names["qid", "title", "page_id"]
            rows = rows.with_columns(pl.coalesce(column.name, column.gather(own_row_or_null)) for column in own_pages)
        return rows


def only_allowed(links: list[list[Link]], allowed: Array | None) -> list[list[Link]]:
    """Keep each text's links to the entities in the mask `allowed`, or all its links if there is no mask.

    With a mask, a link to an own name (`own >= 0`) is always kept, and any other name that has no page is dropped.
    """
    if allowed is None:
        return links
    return [
        [link for link in in_text if link.own >= 0 or (link.entity >= 0 and allowed[link.entity])] for in_text in links
    ]
