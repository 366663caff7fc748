"""The leading topics of a collection, and how much of each language covers them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from mboe_annotate.engine import ENTITY, Engine
from mboe_annotate.methods import Period
from mboe_annotate.uses.blind_spots import blind_spots, warn_of_blind_spots
from mboe_core.errors import MboeError, check_top
from mboe_core.readers.documents import Document
from mboe_core.results.pictures import check_picture, save_picture
from mboe_core.results.rows import own_name

GROUP = "group"
LANG = "lang"
_Sizes = Counter[tuple[str, str]]  # the documents of each group and language


@dataclass(frozen=True)
class Grouping:
    """Documents are grouped by the first value that they keep, which is a date if there is a `period`."""

    name: str | None = None
    period: str | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        if self.period not in (None, *get_args(Period)):
            raise MboeError(f"Unknown period {self.period!r}. Use {', '.join(get_args(Period))}.")
        if self.period and not self.name:
            raise MboeError("--period groups dates, so it goes with --by and a column of them.")
        check_picture(self.plot)

    def of(self, document: Document) -> str:
        if self.name == LANG:
            return document.lang
        value = (document.kept[0] or "").strip() if self.name else ""
        if not value or not self.period:
            return value
        try:
            day = date.fromisoformat(value[:10].replace("/", "-"))
        except ValueError:
            raise MboeError(
                f"Document {document.id!r} has the {self.name} {value[:60]!r}. "
                "Write dates like 2026-12-31, or leave out --period."
            ) from None
        return self._period_of(day)

    def _period_of(self, day: date) -> str:
        first = day - timedelta(day.weekday()) if self.period == "week" else day
        return first.isoformat()[: {"month": 7, "year": 4}.get(str(self.period))]

    def axis(self, groups: set[str], limit: int) -> list[str]:
        """The groups in order, with the periods between them that have no document."""
        if self.period and self.name != LANG and (dated := sorted(groups - {""})):
            # A month or a year is read as one, so a step is then a whole period.
            first = np.datetime64(dated[0])
            last = np.datetime64(dated[-1])
            step = 7 if self.period == "week" else 1
            if (count := int((last - first).astype(np.int64)) // step + 1) > limit:
                raise MboeError(
                    f"The dates run from {first} to {last}, which is {count:,} {self.period}s, and a plot has up to "
                    f"{limit:,}. Correct a date that is wrong, choose a longer period, or leave out --plot."
                )
            groups = groups | set(map(str, first + step * np.arange(count)))
        return sorted(groups)


def _totals(
    engine: Engine, batches: Iterable[list[Document]], grouping: Grouping, names: list[str]
) -> tuple[pl.DataFrame, _Sizes]:
    sizes: _Sizes = Counter()
    totals: list[pl.DataFrame] = []
    for batch, rows in engine.stream(batches):
        groups = pl.Series(GROUP, list(map(grouping.of, batch)), pl.String)
        # A document that was skipped has one row, with no confidence.
        skipped = set(rows.filter(pl.col("confidence").is_null())["doc"])
        sizes.update((groups[at], document.lang) for at, document in enumerate(batch) if at not in skipped)
        by_document = (
            rows.with_columns(ENTITY, groups.gather(rows["doc"]))
            .drop_nulls("entity")
            .group_by("doc", GROUP, "entity", "lang")
            .agg(pl.col(names).first(), score=pl.max("confidence"), documents=pl.lit(1, pl.Int64))
            .drop("doc")
        )
        totals = [pl.concat([*totals, by_document]).group_by(GROUP, "entity", "lang", *names).sum()]
    return totals[0], sizes


def _plot(engine: Engine, rows: pl.DataFrame, counted: _Sizes, top: int, grouping: Grouping, path: Path) -> None:
    """A topic's share is null in a group none of whose languages can link it."""
    from mboe_annotate.uses.topic_plot import MAX_GROUPS, MAX_TOPICS, topic_plot

    axis = grouping.axis({group for group, _ in counted}, MAX_GROUPS)
    ranked = rows.group_by("entity").agg(pl.sum("score")).sort(-pl.col("score"), "entity")
    leading = ranked["entity"].head(min(top, MAX_TOPICS)).to_list()
    blind = {lang: blind_spots(engine, lang, leading) for lang in {lang for _, lang in counted}}
    unknown: dict[str, set[str]] = {}
    for group, lang in counted:
        unknown[group] = unknown.get(group, blind[lang]) & blind[lang]
    cells = [(group, entity) for group, entities in unknown.items() for entity in entities]
    nulls = pl.DataFrame(cells, {GROUP: pl.String, "entity": pl.String}, orient="row")
    save_picture(topic_plot(pl.concat([rows, nulls], how="diagonal"), axis, top, grouping.name), path)


def _documents_in(engine: Engine, rows: pl.DataFrame, lang: str) -> pl.Expr:
    """The number of the language's documents that link each topic, or null for a topic that it cannot link."""
    is_unknown = pl.col("entity").is_in(list(blind_spots(engine, lang, set(rows["entity"]))))
    is_unknown &= pl.col(f"in {lang}") == 0
    titles = rows.filter(is_unknown).select(pl.coalesce("title", "entity").unique(maintain_order=True))
    warn_of_blind_spots(engine, lang, titles.to_series().to_list(), "the coverage there is unknown, and is left empty")
    return pl.when(~is_unknown).then(f"in {lang}").alias(lang)


def topics(engine: Engine, batches: Iterable[list[Document]], top: int, grouping: Grouping) -> pl.DataFrame:
    """A topic's score is the sum, over the documents, of its greatest confidence in each. Each group has its `top`."""
    check_top(top)
    names = ["qid", "title", *(["hub_title", "hub_url"] if engine.linking.hub else [])]
    totals, counted = _totals(engine, batches, grouping, [*names, "type"])
    langs = sorted({lang for _, lang in counted})

    def size(*among: str) -> pl.Expr:
        sizes = {group: sum(counted[group, lang] for lang in among) or None for group, _ in counted}
        return pl.col(GROUP).replace_strict(sizes, default=None, return_dtype=pl.Int64)

    # English titles are the most widely read. Failing one, the language that covers the topic most names it.
    order = pl.col("lang") != "en", -pl.col("documents").sum().over("entity", "lang"), "lang", "type", "title"
    titles = totals.sort(order).group_by("entity").agg(pl.col(*names, "type").drop_nulls().first())
    in_each = (pl.col("documents").filter(pl.col("lang") == lang).sum().alias(f"in {lang}") for lang in langs)
    rows = (
        totals.group_by(GROUP, "entity")
        .agg(pl.sum("documents"), pl.sum("score").round(9), *in_each)
        .join(titles, "entity")
        .with_columns(share=pl.col("documents") / size(*langs))
        .sort(GROUP, -pl.col("score"), "entity")
    )
    if grouping.plot:
        _plot(engine, rows, counted, top, grouping, grouping.plot)
    rows = rows.filter(pl.int_range(pl.len()).over(GROUP) < top)
    shares = [_documents_in(engine, rows, lang) / size(lang) for lang in langs]
    rows = rows.with_columns(coverage=pl.struct(shares) if shares else pl.lit(None))
    columns = [*names, "documents", "score", "coverage", "type", "share"]
    group = [pl.col(GROUP).replace("", None).alias(own_name(grouping.name, columns))] if grouping.name else []
    return rows.select(*group, *columns)
