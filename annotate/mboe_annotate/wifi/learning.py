"""Fitting a wikifier: count the whole wiki, then learn from a sample of its articles, each held out in turn."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.wifi import features, models
from mboe_annotate.wifi.articles import Articles, with_links
from mboe_annotate.wifi.counts import Counts, Tally
from mboe_annotate.wifi.graph import build_graph
from mboe_annotate.wifi.holding_out import Examples, Sample, split
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.validation import is_judged, validate
from mboe_annotate.wifi.wikifier import DETECTOR, DISAMBIGUATOR
from mboe_core.artifacts import remove
from mboe_core.database import open_database
from mboe_core.mapped import Array
from mboe_core.progress import progress, warn
from mboe_core.resources import Resources
from mboe_core.walking import RowGroup, in_threads
from mboe_dictionaries.lexicon import Lexicon

MAX_TRAINING_ROWS = 1_000_000


def _count(counts: Counts, tables: Path, groups: list[RowGroup], sample: Array, workers: int) -> Articles:
    """Count every article, and return those of the sample."""

    def read(job: tuple[RowGroup, pa.Table]) -> tuple[int, list[Tally], Articles]:
        articles = Articles.of(counts.lexicon, job[0].read(), job[1])
        return job[0].size, list(counts.tally(articles)), articles.only(sample).copied()

    kept = []
    with progress(f"{counts.lexicon.lang}: counting phrases", sum(group.size for group in groups), "B") as advance:
        for size, tallies, articles in in_threads(read, with_links(tables, groups), workers):
            for tally in tallies:
                counts.add(tally)
            kept.append(articles)
            advance(size)
    return Articles.joined(kept)


def _examples(sample: Sample, folds: list[Array], step: str, pick: Callable[[Examples], pl.DataFrame]) -> pl.DataFrame:
    rows: list[pl.DataFrame] = []
    with progress(f"{sample.counts.lexicon.lang}: {step}", sum(map(len, folds)), "articles") as advance:
        for fold in folds:
            with sample.without(fold):
                rows += map(pick, sample.examples(fold, True, advance))
            if sum(map(len, rows)) > MAX_TRAINING_ROWS:
                break
    return pl.concat(rows)


def _train(sample: Sample, folds: list[Array], workers: int) -> tuple[Trees, Trees]:
    def compact(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        return rows.select("entity", "gold", pl.col(names).cast(pl.Float32))

    def ambiguous_anchors(examples: Examples) -> pl.DataFrame:
        has_gold = (pl.col("entity") == pl.col("gold")).any().over("mention")
        return compact(examples.rows.filter(pl.col("is_anchor") & (pl.col("senses") > 1) & has_gold), features.OF_SENSE)

    def winners(examples: Examples) -> pl.DataFrame:
        chosen = models.disambiguate(disambiguator, examples.rows.filter("is_linkable"))
        return compact(features.of_links(sample.counts, examples.scan, chosen).filter(is_judged()), features.OF_LINK)

    disambiguator = models.fit_disambiguator(_examples(sample, folds, "learning senses", ambiguous_anchors), workers)
    return disambiguator, models.fit_detector(_examples(sample, folds, "learning what to link", winners), workers)


def fit_wikifier(
    lexicon: Lexicon,
    wikis: Sequence[tuple[str, Path]],
    groups: list[RowGroup],
    links: int,
    draft: Path,
    resources: Resources,
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Write the files into `draft`, and return the manifest's fields and the arrays. The first wiki is the own."""
    tables = wikis[0][1]
    page_ids = np.concatenate([group.read(["page_id"])["page_id"].to_numpy() for group in groups])
    folds, dev, test = split(page_ids, sum(group.size for group in groups) / len(page_ids))
    chosen = np.concatenate([*folds, dev, test])
    with open_database(lexicon.lang, resources, draft / "scratch") as database:
        (draft / "scratch").mkdir()
        graph, nodes = build_graph(database, lexicon, wikis, chosen, draft)
    remove(draft / "scratch")
    counts = Counts.of_names(lexicon, tables, draft, links)
    sample = Sample(counts, graph, _count(counts, tables, groups, chosen, resources.workers), nodes)

    with sample.without(np.concatenate([dev, test])):
        disambiguator, detector = _train(sample, folds, resources.workers)
        with progress(f"{lexicon.lang}: scoring held-out articles", len(dev) + len(test), "articles") as advance:
            on_dev, on_test = (
                validate(counts, sample.examples(ids, False, advance), disambiguator, detector) for ids in (dev, test)
            )
    if disambiguator.is_empty or detector.is_empty:
        warn(f"'{lexicon.lang}' has few links to learn from, so it goes mostly by commonness and link probability.")
    disambiguator.save(draft / DISAMBIGUATOR)
    detector.save(draft / DETECTOR)
    thresholds = on_dev.best_thresholds()
    fields = {
        "articles": {"all": len(page_ids), "sampled": sum(map(len, folds)), "dev": len(dev), "test": len(test)},
        "thresholds": thresholds,
        "scores": [*on_dev.rows("dev", thresholds), *on_test.rows("test", thresholds)],
    }
    return fields, counts.arrays | graph._asdict()
