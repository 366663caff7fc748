"""From mentions with a confidence to links that do not overlap."""

import polars as pl

from mboe_annotate.wifi.spans import first_come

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
