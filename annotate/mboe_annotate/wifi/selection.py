"""From mentions with a confidence to links that do not overlap."""

import numpy as np
import polars as pl

from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.names import NAME_LIKE
from mboe_annotate.wifi.spans import first_come
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import CAPITALISED, HAS_CAPITAL, OPENS_SENTENCE

# Editors mostly make this link, so no short form takes its place.
IS_FIRM = ((pl.col("case_link_probability") >= 0.3) & (pl.col("case_linked") >= 5)).alias("is_firm")


def _without_overlaps(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(first_come(rows["first"].to_numpy(), rows["last"].to_numpy())).sort("first")


def most_confident(rows: pl.DataFrame, threshold: float) -> pl.DataFrame:
    return _without_overlaps(
        rows.filter(pl.col("confidence") >= threshold).sort(-pl.col("confidence"), "first", "last")
    )


def most_common_senses(mentions: pl.DataFrame, senses: pl.DataFrame) -> pl.DataFrame:
    """The baseline's view of the mentions: the phrase's link probability is the confidence."""
    rows = mentions.filter("is_linkable").join(senses.filter(rank=0), "key")
    return rows.with_columns(confidence="link_probability")


def longest(rows: pl.DataFrame, threshold: float) -> pl.DataFrame:
    return _without_overlaps(rows.filter(pl.col("confidence") >= threshold).sort("first", -pl.col("last")))


def with_surnames(counts: Counts, scan: Scan, links: pl.DataFrame) -> pl.DataFrame:
    """For a wikifier that has no types: link "Curie" as the "Marie Curie" before it was.

    A full name is its entity's title, with a first and a last word that are seldom in lower case. Its last word
    keeps a link of its own if editors mostly give it one, as with "Africa".
    """
    tokens = scan.tokens
    names = links.filter(pl.col("tokens").is_between(2, 5) & (pl.col("case") == CAPITALISED) & pl.col("is_name"))
    first, final = names["first"].to_numpy(), names["last"].to_numpy() - 1
    given, family = (counts.capitalised_share(tokens.word[at]) for at in (first, final))
    is_full_name = (
        (given >= NAME_LIKE) & (family >= 0.5) & (tokens.shape[first] & tokens.shape[final] & HAS_CAPITAL > 0)
    )
    names = names.with_columns(word=tokens.word[final]).filter(is_full_name)
    names = names.select("doc", "first", "entity", "confidence", "kind", "word", skipped=pl.lit(0, pl.UInt8))

    is_capital = tokens.shape & HAS_CAPITAL > 0
    is_name_word = is_capital & (tokens.shape & OPENS_SENTENCE == 0)
    alone = np.flatnonzero(is_capital[1:-1] & ~is_name_word[2:]).astype(np.int32) + 1
    # After a title such as "President" it is the same person, and after another given name it is not.
    alone = alone[~is_capital[alone - 1] | (counts.capitalised_share(tokens.word[alone - 1]) < NAME_LIKE)]
    words = pl.DataFrame({"doc": tokens.doc[alone], "first": alone, "last": alone + 1, "word": tokens.word[alone]})
    surnames = words.join_asof(names, on="first", by=["doc", "word"], check_sortedness=False).drop_nulls("entity")
    is_firm = (pl.col("tokens") > 1) | IS_FIRM
    ranked = (links.filter(is_firm), surnames, links.filter(~is_firm))
    return _without_overlaps(pl.concat(ranked, how="diagonal"))
