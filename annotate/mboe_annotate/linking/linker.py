"""The interface that every linking method implements, and the records that the methods share.

A `Linker` turns texts into rows of LINKS. A `SpanLinker`, which gives each mention one entity, makes `Links` first.
Those are plain arrays, so `Annotator.link` can read them without polars.

The *lexicon* is a language's dictionary of phrases and entities, which numbers its entities from 0. *Own names* are the
entries of a user's own dictionary (`--names`), whose entities need not be in the lexicon.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native.frames import frame
from mboe_core.native.strings import arrow_strings
from mboe_core.readers.documents import Document
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.finding import NameFinder

LINKS = pl.Schema(
    {"doc": pl.Int64, "start": pl.Int64, "stop": pl.Int64, "text": pl.String, "qid": pl.String, "title": pl.String}
    | {"page_id": pl.Int64, "type": pl.String, "confidence": pl.Float64}
)
# One of a mention's candidates, as `--explain` lists it.
CANDIDATE_COLUMNS = {
    "qid": pl.String,
    "title": pl.String,
    "source": pl.String,
    "commonness": pl.Float64,
    "certainty": pl.Float64,
    "confidence": pl.Float64,
    "is_blocked": pl.Boolean,
}
# One of a link's runners-up, as `--alternatives` lists it.
ALTERNATIVE = pl.Struct({"qid": pl.String, "title": pl.String, "type": pl.String, "confidence": pl.Float64})
# The columns that `--explain` adds.
EXPLANATIONS = pl.Schema({"is_linked": pl.Boolean, "reason": pl.String, "threshold": pl.Float64})
EXPLANATIONS["candidates"] = pl.List(pl.Struct(CANDIDATE_COLUMNS))


class Link(NamedTuple):
    """One link of `Annotator.link`. Its fields are the columns of `Annotator.annotate`.

    Args:
        doc: The text's position from 0, as a string.
        lang: The text's language.
        start: The offset of the mention's first character in the text. It is None with "esa".
        stop: The offset after its last character.
        text: The mention.
        qid: The entity's Wikidata id, or None if its page has none.
        title: The title of the entity's page. A borrowed entity has the lending wiki's, and a name without a page None.
        page_id: That page's id. It is None for a borrowed entity.
        type: "PER", "ORG", "LOC", "MISC", a type of your own names, or None for a common concept.
        confidence: With "wifi", the probability that the link is right and wanted. It is None for a given span that
            has no link.
        hub_title: The entity's title in the annotator's `hub`, if there is one.
        hub_url: The URL of that page.
        alternatives: The runners-up, if the annotator is asked for any. Each has a qid, title, type and confidence.

    Example:
        >>> [link.qid for link in annotator.link(["Japan beat France."], "en")[0]]
    """

    doc: str
    lang: str
    start: int | None
    stop: int | None
    text: str | None
    qid: str | None
    title: str | None
    page_id: int | None
    type: str | None
    confidence: float | None
    hub_title: str | None = None
    hub_url: str | None = None
    alternatives: list[dict[str, Any]] | None = None


NO_ENTITY = -1  # the entity of a name that has no page
# Entities that are borrowed from another wiki are numbered upwards from the first of these, and stay under the last.
FIRST_BORROWED = -(1 << 30)
LAST_BORROWED = -(1 << 29)


def is_borrowed(entities: Array) -> Array:
    """Return whether each entity is another wiki's."""
    return np.asarray(entities < LAST_BORROWED)


def is_own(entities: Array) -> Array:
    """Return whether each entity is one of the `own_entities`."""
    return np.asarray((entities < NO_ENTITY) & ~is_borrowed(entities))


def own_entities(rows: Array) -> Array:
    """Return the entities that stand for some rows of the own names, which are under NO_ENTITY. This undoes itself."""
    return np.asarray(NO_ENTITY - 1 - rows.astype(np.int32))


class Links(NamedTuple):
    """Some spans of a batch of texts, and what they mean. Each array has an entry for each span."""

    doc: Array  # the position of its text
    start: Array  # in characters
    stop: Array
    entity: Array  # its number in the lexicon, NO_ENTITY, a borrowed one, or one of the `own_entities`
    type: Array  # objects: a string such as "PER", or None
    confidence: Array  # NaN for a given span that has no link

    def take(self, rows: Array) -> "Links":
        """Return the spans that an array of indexes, or a mask, selects."""
        return Links._make(column[rows] for column in self)

    def spans(self) -> pl.DataFrame:
        """Return a row of doc, start, stop and entity for each span."""
        return frame({name: getattr(self, name).astype(np.int64) for name in ("doc", "start", "stop", "entity")})

    def texts(self, strings: list[str]) -> list[str]:
        """Cut each span out of its text."""
        spans = zip(self.doc.tolist(), self.start.tolist(), self.stop.tolist(), strict=True)
        return [strings[doc][start:stop] for doc, start, stop in spans]

    def is_allowed(self, allowed: Array) -> Array:
        """Return which spans a mask of the lexicon's entities keeps. Of those without a page, it keeps own names."""
        return np.asarray(np.where(self.entity >= 0, allowed[self.entity.clip(min=0)], is_own(self.entity)))


class Resolved(NamedTuple):
    """The answers for some given spans."""

    links: Links  # one for each span. One without an entity has NO_ENTITY
    runners_up: Links  # as `SpanLinker.alternatives` takes them


class Linker(ABC):
    """One linking method in one language. Threads may share it."""

    lender: str | None = None  # the language whose names it borrows

    def __init__(self, finder: NameFinder) -> None:
        """`finder` cleans texts, and finds the lexicon's phrases and the user's own names in them."""
        self.finder = finder
        self.lexicon = finder.lexicon

    def items(self) -> Array:
        """Return the QID numbers of the entities that this linker can link, with 0 for a page that has no QID."""
        return self.lexicon.items

    def borrowed_items(self) -> Array:
        """Return the QID numbers of the entities that it can link by another wiki's names."""
        return np.empty(0, np.int64)

    def linkable_items(self) -> Array:
        """Return both the wiki's own items and the borrowed ones."""
        return np.append(self.items(), self.borrowed_items())

    def borrowed_page(self, name: str) -> tuple[str, str] | None:
        """Return the QID and the lender's title of the borrowed entity that has `name` as either, if there is one."""
        return None

    @abstractmethod
    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Link cleaned texts, and return rows with some of the columns of LINKS, in the order of the texts.

        `threshold` is the least confidence, or None for the method's default. `allowed` is a boolean mask over the
        lexicon's entities, or None to allow all.
        """

    def described(self, links: pl.DataFrame) -> pl.DataFrame:
        """Add the qid, title and page_id to rows whose column `entity` has numbers in the lexicon."""
        return links.hstack(self.lexicon.describe(links["entity"].to_numpy()))


class SpanLinker(Linker):
    """A method that links each mention to at most one entity, with no overlaps."""

    @abstractmethod
    def links(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> Links:
        """Link cleaned texts, and return the links in the order of the texts. The arguments are those of `link`."""

    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        return self.as_rows(clean, self.links(clean, threshold, allowed))

    def pages(self, entities: Array) -> dict[str, pa.Array]:
        """Return the columns qid, title and page_id for entities as `Links` has them."""
        columns = self.lexicon.columns(entities.clip(min=NO_ENTITY))
        if self.finder.own_names and is_own(entities).any():
            rows = pl.Series(own_entities(entities)).set(pl.Series(~is_own(entities)), None)
            own_pages = self.finder.own_names.names
            columns = {
                name: pl.Series(columns[name]).fill_null(own_pages[name].gather(rows)).to_arrow() for name in columns
            }
        return columns

    def page_of(self, entity: int) -> tuple[str | None, str | None, int | None]:
        """Return one row of `pages` as plain values, for an entity that is not an own name's."""
        return self.lexicon.page_of(entity)

    def as_records(self, clean: Cleaned, links: Links, documents: Sequence[Document]) -> list[Link]:
        """Turn links without own names into records, with offsets in the `documents` that were cleaned."""
        starts, stops = clean.original_spans(links.doc, links.start, links.stop)
        columns = (links.doc, starts, stops, links.entity, links.type, links.confidence)
        records = []
        for doc, start, stop, entity, kind, confidence in zip(*(column.tolist() for column in columns), strict=True):
            document = documents[doc]
            mention = document.text[start:stop]
            page = self.page_of(entity)
            is_unlinked = math.isnan(confidence) and entity == NO_ENTITY
            records.append(
                Link(document.id, document.lang, start, stop, mention, *page, kind, None if is_unlinked else confidence)
            )
        return records

    def alternatives(self, runners_up: Links, link_count: int, most: int) -> pl.Series:
        """Return the column `alternatives`. The `doc` of each of the `runners_up` is the row of its link, in order."""
        is_listed = np.arange(len(runners_up.doc)) - runners_up.doc.searchsorted(runners_up.doc) < most
        runners_up = runners_up.take(is_listed)
        columns = {
            "type": arrow_strings(runners_up.type.tolist()),
            "confidence": runners_up.confidence.astype(np.float64),
        }
        listed = frame(self.pages(runners_up.entity) | columns).drop("page_id").to_struct()
        offsets = runners_up.doc.searchsorted(np.arange(link_count + 1))
        return pl.Series("alternatives", pa.LargeListArray.from_arrays(offsets, listed.to_arrow())).cast(
            pl.List(ALTERNATIVE)
        )

    def as_rows(self, clean: Cleaned, links: Links) -> pl.DataFrame:
        """Turn links into a table with the columns of LINKS."""
        return frame(
            {
                "doc": links.doc.astype(np.int64),
                "start": links.start.astype(np.int64),
                "stop": links.stop.astype(np.int64),
                "text": arrow_strings(links.texts(clean.texts.to_pylist())),
                **self.pages(links.entity),
                "type": arrow_strings(links.type.tolist()),
                "confidence": links.confidence.astype(np.float64),
            }
        )
