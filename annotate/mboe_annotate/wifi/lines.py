"""What the lines of a text tell: a name ends with its line, and a line that is repeated is no new evidence."""

import numpy as np
import polars as pl

from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Scan

# Mentions are copies if this many tokens on each side are the same, as far as their lines go.
CONTEXT_TOKENS = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def line_numbers(scan: Scan) -> Array:
    """For each token, a number that only those of its line share. The empty tokens between texts have -1."""
    tokens = scan.tokens
    breaks = np.searchsorted(np.flatnonzero(scan.data == ord("\n")), tokens.first_byte)
    return np.where(tokens.stop > 0, breaks + tokens.doc, -1)


def with_weights(scan: Scan, mentions: pl.DataFrame) -> pl.DataFrame:
    """Add `weight`. The copies of a mention, as in a menu or a running header, share a weight of 1."""
    lines, first, last = line_numbers(scan), mentions["first"].to_numpy(), mentions["last"].to_numpy()
    context = np.zeros(len(mentions), np.uint64)
    for edge, way in ((first, -1), (last - 1, 1)):
        line = lines[edge]
        for distance in range(1, CONTEXT_TOKENS + 1):
            at = (edge + way * distance).clip(0, len(lines) - 1)
            context = context * _MIXER + scan.tokens.word[at] * (lines[at] == line)
    weight = 1 / pl.len().over("doc", "key", "context")
    return mentions.with_columns(context=context).with_columns(weight=weight).drop("context")


def count_in_document(column: str) -> pl.Expr:
    """How many of the document's mentions have the same `key` or `entity`, with copies counted once."""
    return pl.col("weight").sum().over("doc", column).round(6)


def share_in_document(holds: pl.Expr) -> pl.Expr:
    """The share of the phrase's mentions in the document of which something holds, with copies counted once."""
    return (pl.col("weight") * holds).sum().over("doc", "key").round(6) / count_in_document("key")
