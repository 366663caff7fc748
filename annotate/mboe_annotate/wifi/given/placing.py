"""Clean texts that have given spans, or the cells of a column, and keep track of where the spans are."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mboe_annotate.entity_types.context_words import token_spans
from mboe_annotate.wifi.candidates import spans_at
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core.arrays import Array
from mboe_core.native.strings import arrow_strings
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.matcher.occurrences import Tokens

# The cells that are each other's context. A group's text should stay within one of the wikifier's passages.
_GROUP_CELLS = 60
_GROUP_TOKENS = SETTINGS.passage_tokens * 3 // 4
# A longer cell is prose, and no name.
_LONGEST_CELL = 200
# How spreadsheets, pandas and databases write a missing value. "NA" is left out, since it is also Namibia's code.
_MISSING = {"#N/A", "N/A", "n/a", "<NA>", "nan", "NaN", "NULL", "null", "None", "\\N", "#REF!", "#VALUE!", "#NAME?"}
# The sign keeps a cell from being read as the neighbouring word of the next.
_BETWEEN_CELLS = "\n\n;\n\n"


class Placed(NamedTuple):
    """Cleaned texts, and the characters that each given span has in them."""

    clean: Cleaned
    doc: Array
    start: Array
    stop: Array

    def in_tokens(self, tokens: Tokens) -> Array:
        """Return a SPAN for each given span."""
        return spans_at(tokens, self.doc, self.start, self.stop)


def _tokens_of(finder: NameFinder, texts: Sequence[str]) -> Tokens:
    return finder.lexicon.scan(arrow_strings(texts), with_keys=False).tokens


def placed_spans(finder: NameFinder, texts: Sequence[str], docs: Array, starts: Array, stops: Array) -> Placed:
    """Place some spans of the `texts`, whose `docs` are sorted.

    A span that cuts a word, such as Japan in "#visitJapan", goes into a copy of its text that has a space at each such
    edge. The other spans stay in the original, where that word is whole.
    """
    tokens = _tokens_of(finder, texts)
    first, last = token_spans(tokens, docs, starts, stops)
    cuts_start = (first < last) & (tokens.start[first] < starts)
    cuts_stop = (first < last) & (tokens.stop[last - 1] > stops)
    cutting = np.flatnonzero(cuts_start | cuts_stop)
    copies: list[str] = []
    docs, starts, stops = np.stack([docs, starts, stops])  # these are changed
    for rows in np.split(cutting, np.unique(docs[cutting], return_index=True)[1])[1:]:
        text = texts[docs[rows[0]]]
        cuts = np.union1d(starts[rows][cuts_start[rows]], stops[rows][cuts_stop[rows]])
        docs[rows] = len(texts) + len(copies)
        starts[rows] += cuts.searchsorted(starts[rows], "right")
        stops[rows] += cuts.searchsorted(stops[rows], "left")
        copies.append(" ".join(text[start:stop] for start, stop in pairwise([0, *cuts, len(text)])))
    clean = finder.cleaned([*texts, *copies])
    return Placed(clean, docs, *clean.cleaned_spans(docs, starts, stops))


def _groups(finder: NameFinder, cells: list[str]) -> list[list[str]]:
    """Cut the cells into groups of about equal size, so that the last is not a few cells with no context."""
    if not cells:
        return []
    # An empty token ends each cell, and stands for the sign that will follow it.
    token_counts = np.bincount(_tokens_of(finder, cells).doc[1:], minlength=len(cells))
    ends = np.maximum(token_counts / _GROUP_TOKENS, 1 / _GROUP_CELLS).cumsum()
    edges = ends.searchsorted(np.linspace(0, ends[-1], int(ends[-1]) + 2)[1:-1])
    return [cells[start:stop] for start, stop in pairwise([0, *edges, len(cells)])]


def placed_cells(finder: NameFinder, cells: Sequence[str]) -> Placed:
    """Clean each cell by itself, and join the cells into a few texts. A cell opens with a capital, as a title does."""
    values = ["" if cell.strip() in _MISSING else cell for cell in cells]
    names = (" ".join(cell.split()) for cell in finder.cleaned(values).texts.to_pylist())
    groups = _groups(finder, [name[:1].upper() + name[1:] if len(name) <= _LONGEST_CELL else "" for name in names])
    rows = []
    for doc, group in enumerate(groups):
        start = 0
        for cell in group:
            rows.append((doc, start, start + len(cell)))
            start += len(cell) + len(_BETWEEN_CELLS)
    texts = arrow_strings([_BETWEEN_CELLS.join(group) for group in groups])
    return Placed(Cleaned.as_given(texts), *np.array(rows, np.int64).reshape(-1, 3).T)
