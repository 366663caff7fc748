"""A sample of a wiki's prose. However large the wiki, no more than this is read."""

import numpy as np
import polars as pl

from mboe_core.folder import PARAGRAPHS as PACKED, DataFolder
from mboe_core.walking import row_groups

ROW_GROUPS, PARAGRAPHS = 40, 12_000
SHORTEST, LONGEST = 60, 1000  # in characters


def sampled_paragraphs(folder: DataFolder, lang: str) -> pl.DataFrame:
    """Rows of page_id and text, from all over the wiki."""
    if folder.is_pulled(lang):
        return pl.read_parquet(folder.current(lang) / PACKED, glob=False)
    groups = row_groups(folder.current(lang) / "tables" / "texts")
    chosen = np.random.default_rng(0).permutation(len(groups))[:ROW_GROUPS]
    parts = [pl.DataFrame(schema={"page_id": pl.Int64, "text": pl.String})]
    for at in chosen:
        lines = pl.DataFrame(groups[at].read()).with_columns(pl.col("text").str.split("\n")).explode("text")
        lines = lines.filter(pl.col("text").str.len_chars() >= SHORTEST).with_columns(pl.col("text").str.head(LONGEST))
        drawn = lines.sample(min(len(lines), 2 * PARAGRAPHS // len(chosen)), seed=0)
        # Polars' strings are views, which would keep the whole row group.
        parts.append(pl.DataFrame(drawn.to_dict(as_series=False), parts[0].schema))
    rows = pl.concat(parts).unique("text", keep="first", maintain_order=True)
    return rows.sample(min(len(rows), PARAGRAPHS), seed=0, shuffle=True)
