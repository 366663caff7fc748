"""A wiki's articles with their links, which are the wikifier's labelled data."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.wifi.spans import best_around
from mboe_core.mapped import Array
from mboe_core.walking import ByPage, RowGroup, table_batches
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import INITIAL, LOWER_CASE

_LINKS = pa.schema(
    {"source_id": pa.int64(), "anchor": pa.large_string()} | dict.fromkeys(("target_id", "start", "stop"), pa.int64())
)
_CHARACTERS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Articles:
    texts: pl.DataFrame  # page_id, text
    links: pl.DataFrame  # page_id, key, entity, and in prose start and stop

    @classmethod
    def of(cls, lexicon: Lexicon, texts: pa.Table, links: pa.Table) -> "Articles":
        rows = pl.DataFrame(links)
        key, entity = lexicon.keys_of(rows["anchor"]), lexicon.entities_of(rows["target_id"].fill_null(-1).to_numpy())
        rows = rows.select(page_id="source_id", start="start", stop="stop").with_columns(key=key, entity=entity)
        return cls(pl.DataFrame(texts), rows.filter(pl.col("entity") >= 0))

    @classmethod
    def joined(cls, parts: list["Articles"]) -> "Articles":
        return cls(pl.concat(part.texts for part in parts), pl.concat(part.links for part in parts))

    def only(self, page_ids: Array) -> "Articles":
        chosen = pl.col("page_id").is_in(page_ids)
        return Articles(self.texts.filter(chosen), self.links.filter(chosen))

    def copied(self) -> "Articles":
        """Polars' strings are views, which would keep the whole row group that they were filtered from."""
        return Articles(
            self.texts.with_columns(text=pl.Series(self.texts["text"].to_list(), dtype=pl.String)), self.links
        )

    def batches(self) -> Iterator["Articles"]:
        """Parts that are small enough to scan. Links of pages that have no prose come last."""
        batch = pl.col("text").str.len_chars().cast(pl.Int64).cum_sum() // _CHARACTERS_AT_ONCE
        for part in self.texts.with_columns(batch=batch).partition_by("batch"):
            yield self.only(part["page_id"].to_numpy())
        yield Articles(self.texts.clear(), self.links.join(self.texts, "page_id", "anti"))


def with_links(tables: Path, groups: list[RowGroup]) -> Iterator[tuple[RowGroup, pa.Table]]:
    links = ByPage(table_batches(tables / "links", _LINKS.names), _LINKS)
    for group in groups:
        yield group, links.through(np.inf if group is groups[-1] else group.last_id)


def labelled(scan: Scan, parts: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """For each occurrence in `parts` (page_id, offset), the entity that an editor would link it to, as `gold`.

    Editors link a name once, so its repeats in the article have the label too. `is_anchor` marks the links
    themselves, and `is_inside` what overlaps a longer labelled phrase.
    """
    tokens, found = scan.tokens, scan.occurrences
    doc = tokens.doc[found.first]
    offset = parts["offset"].to_numpy()[doc].astype(np.int64)
    rows = pl.DataFrame(
        {
            "page_id": parts["page_id"].to_numpy()[doc],
            "start": offset + tokens.start[found.first],
            "stop": offset + tokens.stop[found.last - 1],
            "key": found.key,
            "case": found.case,
        }
    )
    span = ["page_id", "start", "stop"]
    anchors = links.drop_nulls("start").select(*span, "entity").unique(span, keep="first")
    rows = rows.join(anchors, span, "left", maintain_order="left")
    # "Apple" does not repeat "apple", unless one of them starts a sentence.
    is_lower, is_initial = pl.col("case") == LOWER_CASE, pl.col("case") == INITIAL
    repeated = (
        rows.drop_nulls("entity")
        .group_by("page_id", "key")
        .agg(
            lower=pl.col("entity").filter(is_lower).first(),
            upper=pl.col("entity").filter(~is_lower).first(),
        )
    )
    repeat = pl.when(is_initial).then(pl.coalesce("upper", "lower")).when(is_lower).then("lower").otherwise("upper")
    rows = rows.join(repeated, ["page_id", "key"], "left", maintain_order="left").select(
        "page_id", gold=pl.coalesce("entity", repeat), is_anchor=pl.col("entity").is_not_null()
    )
    length = (found.last - found.first).astype(np.float32)
    around = best_around(found.first, found.last, length * rows["gold"].is_not_null().to_numpy())
    is_inside = pl.Series(around > length) & ~pl.col("is_anchor")
    return rows.with_columns(gold=pl.when(~is_inside).then("gold"), is_inside=is_inside)
