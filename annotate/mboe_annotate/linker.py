"""What the methods have in common."""

from abc import ABC, abstractmethod

import numpy as np
import polars as pl

from mboe_core.mapped import Array
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher, NameMatches

LINKS = pl.Schema(
    {
        "doc": pl.Int32,
        "start": pl.Int64,
        "stop": pl.Int64,
        "text": pl.String,
        "entity": pl.Int32,  # its number in the lexicon; null for a name that has no page
        "own": pl.UInt32,  # in the place of that, its position among the user's own names
        "type": pl.String,
        "confidence": pl.Float64,
    }
)


class Linker(ABC):
    """One method in one language. Threads may share it."""

    def __init__(self, finder: NameFinder) -> None:
        self.finder, self.lexicon = finder, finder.lexicon

    def items(self) -> Array:
        """The QID numbers of the entities that it can link."""
        return self.lexicon.items

    @abstractmethod
    def link(self, texts: pl.Series, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Rows as `described` gives them, in the order of the cleaned texts. `allowed` is a mask over the entities."""

    def described(self, links: pl.DataFrame) -> pl.DataFrame:
        """Add the qid, title and page_id to rows that have some of the columns of LINKS."""
        links = as_links(links)
        entities = links["entity"].drop_nulls().unique()
        pages = self.lexicon.describe(entities.to_numpy()).with_columns(entities)
        rows = links.join(pages, "entity", "left", maintain_order="left")
        if own_names := self.finder.own_names:
            named = own_names.names.select("qid", "title", "page_id")
            rows = rows.with_columns(pl.coalesce(column.name, column.gather(rows["own"])) for column in named)
        return rows


def as_links(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns of LINKS, with nulls in those that a method does not have."""
    return rows.with_columns(pl.lit(None).alias(name) for name in LINKS if name not in rows.columns).select(
        pl.col(name).cast(dtype) for name, dtype in LINKS.items()
    )


def only_allowed(links: pl.DataFrame, allowed: Array | None) -> pl.DataFrame:
    """The user's own names are always allowed, and a name that has no page never is."""
    if allowed is None:
        return links
    is_allowed = pl.Series(allowed[links["entity"].fill_null(0).to_numpy()]) & pl.col("entity").is_not_null()
    return links.filter(is_allowed | pl.col("own").is_not_null())


def without_blocked(lexicon: Lexicon, rows: pl.DataFrame, found: NameMatches) -> pl.DataFrame:
    """The rows have doc, start, stop and entity."""
    at = np.flatnonzero(found.may_be_blocked(rows) & rows["entity"].is_not_null().to_numpy())
    senses = rows[at].select("doc", "start", "stop").hstack(lexicon.describe(rows["entity"].gather(at).to_numpy()))
    return rows.filter(~np.isin(np.arange(len(rows)), at[found.is_blocked(senses)]))


def with_own_links(lexicon: Lexicon, links: pl.DataFrame, own_names: NameMatcher, found: NameMatches) -> pl.DataFrame:
    kept, added = found.over(without_blocked(lexicon, links, found))
    added = added.with_columns(own_names.names["type"].gather(added["own"]), confidence=1.0)
    return pl.concat([kept, as_links(added)], how="diagonal")
