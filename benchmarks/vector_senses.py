"""Whether skip-gram vectors would help the wikifier choose a sense.

    python -m benchmarks.vector_senses MIRROR WORK fr

The wiki is built with every fifth article's text taken out, and the wikifier and the vectors are fitted on that.
In those articles, each ambiguous link then takes the sense with the best log probability, plus a weight times the
cosine of its vector with those of its passage's context. The weight is chosen on half of them, and scored on the rest.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import mboe
from benchmarks.names import SPLITS, held_out_dump
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.wifi import features
from mboe_annotate.wifi.context import context_of
from mboe_annotate.wifi.mentions import find_mentions
from mboe_annotate.wifi.models import with_certainty
from mboe_annotate.wifi.wikifier import Wikifier
from mboe_annotate.wifi.words import Words
from mboe_core.folder import DataFolder
from mboe_dictionaries.vectors import VectorTable

WEIGHTS = (0, 0.5, 1, 2, 4, 8)


def scored_senses(wikifier: Wikifier, table: VectorTable, texts: pl.Series) -> pl.DataFrame:
    counts, lexicon, centre = wikifier.counts, wikifier.lexicon, table.sample().mean(0)

    def vectors(entities: pl.Series) -> np.ndarray:
        items = lexicon.items[entities.to_numpy()]
        own = table.read(items).astype(np.float32) - centre
        return own / np.linalg.norm(own, axis=1, keepdims=True) * (table.rows(items) >= 0)[:, None]

    scan = lexicon.scan(texts)
    mentions = find_mentions(counts, Words(counts, scan))
    wanted = mentions.rows["is_linkable"] & (mentions.rows["senses"] > 1)
    senses = with_certainty(
        wikifier.judge.disambiguator, features.of_senses(counts, wikifier.judge.graph, mentions, wanted)
    )
    senses |= {name: mentions.rows[name][senses["mention"]] for name in ("first", "last")}
    rows, context = pl.DataFrame(dict(senses)), pl.DataFrame(dict(context_of(mentions.rows)))
    cosines = np.zeros(len(rows))
    for (passage,), own in rows.with_row_index("row").group_by("passage"):
        terms = context.filter(passage=passage)
        # A mention is no evidence for its own most common sense.
        weights = terms["prior"].to_numpy() * (own["key"].to_numpy()[:, None] != terms["key"].to_numpy())
        around = weights @ vectors(terms["entity"])
        cosines[own["row"]] = (vectors(own["entity"]) * around).sum(1) / np.linalg.norm(around, axis=1).clip(1e-9)
    score = np.log(senses["certainty"])
    spans = scan.spans(rows["first"].to_numpy(), rows["last"].to_numpy())
    return spans.with_columns(rows["doc"], page_id=lexicon.page_ids[rows["entity"]], score=score, cosine=cosines)


def main(mirror: Path, work: Path, lang: str) -> None:
    whole = mboe.build(lang, data=work / "whole", mirror=mirror, workers=1)
    rest = mboe.build(lang, data=work / "rest", dumps=held_out_dump(mirror, lang, work / "dump"), workers=1)
    mboe.fit("wifi", lang=lang, data=rest, workers=1)
    folder = DataFolder.at(rest)
    table = VectorTable(
        folder.embeddings(mboe.embed(lang, data=rest, method="wikipedia2vec", width=100, min_links=2, workers=1))
    )
    wikifier = Wikifier(Engine(folder, Linking()), lang)
    for split, digit in SPLITS.items():
        texts = whole.sql(f"select page_id as source_id, text[:20000] as text from texts where page_id % 10 = {digit}")
        rows = scored_senses(wikifier, table, texts["text"])
        rows = rows.with_columns(texts["source_id"].gather(rows["doc"]))
        span = ["source_id", "start", "stop"]
        rows = rows.join(whole.sql("select source_id, start, stop, target_id from links"), span)
        rows = rows.with_columns(is_right=pl.col("page_id") == pl.col("target_id")).filter(
            pl.any("is_right").over(span)
        )
        for weight in WEIGHTS:
            best = rows.sort(pl.col("score") + weight * pl.col("cosine")).unique(span, keep="last")
            print(f"{split}, weight {weight}: {best['is_right'].mean():.2%} of {len(best):,} links", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mirror", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("lang")
    main(**vars(parser.parse_args()))
