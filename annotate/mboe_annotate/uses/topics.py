"""`mboe topics`: the entities that a collection of documents links most, and how much each language covers them.

A *topic* is a linked entity, which goes by its QID in every language. Documents may be split into *groups*, by one of
their columns or by period. Without that, all are in the group "". A *blind spot* is an entity that a language cannot
link, so that its coverage there is unknown, and not zero.
"""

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
from mboe_core.results.rows import unused_column_name

GROUP = "group"
LANG = "lang"
_Sizes = Counter[tuple[str, str]]  # the number of documents, by group and language


@dataclass(frozen=True)
class Grouping:
    """How to split documents into groups, and where to plot them."""

    name: str | None = None  # LANG, or a column of the user's, whose value a document carries as `kept[0]`
    period: str | None = None  # if set, the column has dates, which are grouped by day, week, month or year
    plot: Path | None = None

    def __post_init__(self) -> None:
        if self.period not in (None, *get_args(Period)):
            raise MboeError(f"Unknown period {self.period!r}. Use {', '.join(get_args(Period))}.")
        if self.period and not self.name:
            raise MboeError("--period groups dates, so it goes with --by and a column of them.")
        check_picture(self.plot)  # refuses a path whose suffix is not an image format

    def of(self, document: Document) -> str:
        """Return a document's group, which is "" if there is no grouping or the document has no value."""
        if self.name == LANG:
            return document.lang
        value = (document.kept[0] or "").strip() if self.name else ""
        if not value or not self.period:
            return value
        try:
            # Read YYYY-MM-DD or YYYY/MM/DD, and ignore any time after it.
            day = date.fromisoformat(value[:10].replace("/", "-"))
        except ValueError:
            raise MboeError(
                f"Document {document.id!r} has the {self.name} {value[:60]!r}. "
                "Write dates like 2026-12-31, or leave out --period."
            ) from None
        return self._period_of(day)

    def _period_of(self, day: date) -> str:
        """Return the period that holds a day: 2026, 2026-12 or 2026-12-31. A week goes by the date of its Monday."""
        if self.period == "year":
            return day.isoformat()[: len("YYYY")]
        if self.period == "month":
            return day.isoformat()[: len("YYYY-MM")]
        if self.period == "week":
            return (day - timedelta(day.weekday())).isoformat()
        return day.isoformat()

    def axis(self, groups: set[str], limit: int) -> list[str]:
        """Return the sorted groups for a plot, adding the empty periods between them. Refuse over `limit` periods."""
        dated = sorted(groups - {""})
        if self.period and self.name != LANG and dated:
            # numpy takes its unit from the text, so adding 1 to "2026-12" adds a month, and to "2026" a year.
            first = np.datetime64(dated[0])
            last = np.datetime64(dated[-1])
            step = 7 if self.period == "week" else 1
            count = int((last - first).astype(np.int64)) // step + 1
            if count > limit:
                raise MboeError(
                    f"The dates run from {first} to {last}, which is {count:,} {self.period}s, and a plot has up to "
                    f"{limit:,}. Correct a date that is wrong, choose a longer period, or leave out --plot."
                )
            groups = groups | set(map(str, first + step * np.arange(count)))
        return sorted(groups)


def _totals(
    engine: Engine, batches: Iterable[list[Document]], grouping: Grouping, name_columns: list[str]
) -> tuple[pl.DataFrame, _Sizes]:
    """Link all the documents, and return running totals, with the number of documents in each group and language.

    The totals have a row for each group, entity and language, with the entity's `name_columns`, the number of
    `documents` that link it, and its `score`: the sum over those documents of its highest confidence in each.
    """
    sizes: _Sizes = Counter()
    totals: list[pl.DataFrame] = []
    for batch, rows in engine.stream(batches):
        groups = pl.Series(GROUP, list(map(grouping.of, batch)), pl.String)
        # A document that was skipped has one row, with no confidence.
        skipped = set(rows.filter(pl.col("confidence").is_null())["doc"])
        sizes.update((groups[doc], document.lang) for doc, document in enumerate(batch) if doc not in skipped)
        # ENTITY adds the column `entity`: the QID, or "LANG:PAGE_ID" for a page that has none.
        by_document = (
            rows.with_columns(ENTITY, groups.gather(rows["doc"]))
            .drop_nulls("entity")
            .group_by("doc", GROUP, "entity", "lang")
            .agg(pl.col(name_columns).first(), score=pl.max("confidence"), documents=pl.lit(1, pl.Int64))
            .drop("doc")
        )
        # The list is empty at first, and then has just the totals so far. `stream` always gives at least one batch.
        totals = [pl.concat([*totals, by_document]).group_by(GROUP, "entity", "lang", *name_columns).sum()]
    return totals[0], sizes


def _plot(engine: Engine, rows: pl.DataFrame, sizes: _Sizes, top: int, grouping: Grouping, path: Path) -> None:
    """Save a plot of the leading topics. A topic's share is null in a group where no language can link it.

    `rows` has a row for each group and each entity that it links, with the entity's names, `score` and `share`.
    """
    # This imports matplotlib, which only a plot needs.
    from mboe_annotate.uses.topic_plot import MAX_GROUPS, MAX_TOPICS, topic_plot

    axis = grouping.axis({group for group, _ in sizes}, MAX_GROUPS)
    ranked = rows.group_by("entity").agg(pl.sum("score")).sort(-pl.col("score"), "entity")
    leading = ranked["entity"].head(min(top, MAX_TOPICS)).to_list()
    blind = {lang: blind_spots(engine, lang, leading) for lang in {lang for _, lang in sizes}}
    unknown: dict[str, set[str]] = {}  # for each group, the topics that are blind spots of all its languages
    for group, lang in sizes:
        unknown[group] = unknown.get(group, blind[lang]) & blind[lang]
    cells = [(group, entity) for group, entities in unknown.items() for entity in entities]
    # These rows have only a group and an entity. A diagonal `concat` fills their other columns with nulls.
    nulls = pl.DataFrame(cells, {GROUP: pl.String, "entity": pl.String}, orient="row")
    save_picture(topic_plot(pl.concat([rows, nulls], how="diagonal"), axis, top, grouping.name), path)


def _documents_in(engine: Engine, rows: pl.DataFrame, lang: str) -> pl.Expr:
    """Return an expression for how many of a language's documents link each row's topic, or null for a blind spot.

    `rows` has that count in the column "in LANG". This also warns of the blind spots.
    """
    is_unknown = pl.col("entity").is_in(list(blind_spots(engine, lang, set(rows["entity"]))))
    is_unknown &= pl.col(f"in {lang}") == 0  # A count above zero is kept, since the topic was linked after all.
    titles = rows.filter(is_unknown).select(pl.coalesce("title", "entity").unique(maintain_order=True))
    warn_of_blind_spots(engine, lang, titles.to_series().to_list(), "the coverage there is unknown, and is left empty")
    return pl.when(~is_unknown).then(f"in {lang}").alias(lang)


def _entity_names(totals: pl.DataFrame, name_columns: list[str]) -> pl.DataFrame:
    """Return one row for each entity, with the first value of each of `name_columns` that some language has."""
    # English titles are the most widely read. Otherwise use the language with the most documents on the topic.
    english_first = pl.col("lang") != "en"  # False sorts first
    most_documents_first = -pl.col("documents").sum().over("entity", "lang")
    # The last three keys only break ties, so that every run gives the same result.
    preferred_first = totals.sort(english_first, most_documents_first, "lang", "type", "title")
    return preferred_first.group_by("entity").agg(pl.col(name_columns).drop_nulls().first())


def topics(engine: Engine, batches: Iterable[list[Document]], top: int, grouping: Grouping) -> pl.DataFrame:
    """Return each group's `top` topics, ranked by `score`: the sum over documents of the topic's highest confidence.

    `share` is the share of the group's documents that link the topic, and `coverage` has that share for each language.
    """
    check_top(top)  # refuses a number below 1
    # The hub, if the user chose one, is the language whose titles are shown for the entities of all languages.
    name_columns = ["qid", "title", "hub_title", "hub_url"] if engine.linking.hub else ["qid", "title"]
    totals, sizes = _totals(engine, batches, grouping, [*name_columns, "type"])
    langs = sorted({lang for _, lang in sizes})

    def group_size(*among: str) -> pl.Expr:
        """Return an expression for how many documents each row's group has in these languages, or null for none."""
        by_group = {group: sum(sizes[group, lang] for lang in among) or None for group, _ in sizes}
        return pl.col(GROUP).replace_strict(by_group, default=None, return_dtype=pl.Int64)

    in_each_language = [pl.col("documents").filter(pl.col("lang") == lang).sum().alias(f"in {lang}") for lang in langs]
    # The score is rounded so that the order in which it was summed cannot break a tie.
    rows = (
        totals.group_by(GROUP, "entity")
        .agg(pl.sum("documents"), pl.sum("score").round(9), *in_each_language)
        .join(_entity_names(totals, [*name_columns, "type"]), "entity")
        .with_columns(share=pl.col("documents") / group_size(*langs))
        .sort(GROUP, -pl.col("score"), "entity")
    )
    if grouping.plot:
        _plot(engine, rows, sizes, top, grouping, grouping.plot)
    rank_in_group = pl.int_range(pl.len()).over(GROUP)
    rows = rows.filter(rank_in_group < top)
    shares = [_documents_in(engine, rows, lang) / group_size(lang) for lang in langs]
    rows = rows.with_columns(coverage=pl.struct(shares) if shares else pl.lit(None))
    columns = [*name_columns, "documents", "score", "coverage", "type", "share"]
    if not grouping.name:
        return rows.select(columns)
    # The group takes the name of the user's column, which `unused_column_name` prefixes if it is among `columns`.
    group = pl.col(GROUP).replace("", None).alias(unused_column_name(grouping.name, columns))
    return rows.select(group, *columns)
