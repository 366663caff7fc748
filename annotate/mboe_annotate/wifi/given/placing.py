"""Clean texts that have given spans, or the cells of a column, and keep track of where the spans are."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mboe_annotate.entity_types.context_words import token_spans
from mboe_annotate.wifi.candidates import SPAN
from mboe_core.arrays import Array
from mboe_core.native.frames import arrow_strings
from mboe_core.readers.spans import GivenSpan
from mboe_dictionaries.cleaning.edits import Cleaned
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.matcher.occurrences import Tokens

# The cells that are each other's context. A group's text must stay within one of the wikifier's passages.
_GROUP_CELLS = 60
_GROUP_CHARACTERS = 1000
# A longer cell is prose, and no name.
_LONGEST_CELL = 200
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
        spans = np.empty(len(self.doc), SPAN)
        spans["first"], spans["last"] = token_spans(tokens, self.doc, self.start, self.stop)
        return spans


def _parted(text: str, edges: set[int]) -> tuple[str, list[int]]:
    """Put a space at each edge that is inside a word, so that tokens end there. Also return those edges, in order."""
    cuts = sorted(edge for edge in edges if 0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum())
    return " ".join(text[start:stop] for start, stop in pairwise([0, *cuts, len(text)])), cuts


def placed_spans(finder: NameFinder, texts: Sequence[str], spans: Sequence[Sequence[GivenSpan]]) -> Placed:
    """Place each text's spans."""
    parted_texts = []
    rows = [np.empty((3, 0), np.int64)]
    for doc, (text, of_text) in enumerate(zip(texts, spans, strict=True)):
        start, stop = np.array([span[:2] for span in of_text], np.int64).reshape(-1, 2).T
        parted, cuts = _parted(text, {*start.tolist(), *stop.tolist()})
        parted_texts.append(parted)
        moved = start + np.searchsorted(cuts, start, "right"), stop + np.searchsorted(cuts, stop, "left")
        rows.append(np.stack([np.full(len(start), doc), *moved]))
    docs, starts, stops = np.concatenate(rows, axis=1)
    clean = finder.cleaned(parted_texts)
    return Placed(clean, docs, *clean.cleaned_spans(docs, starts, stops))


def _groups(cells: list[str]) -> list[list[str]]:
    """Cut the cells into groups of about equal size, so that the last is not a few cells with no context."""
    if not cells:
        return []
    sizes = [max(len(cell) / _GROUP_CHARACTERS, 1 / _GROUP_CELLS) for cell in cells]
    ends = np.cumsum(sizes)
    edges = ends.searchsorted(np.linspace(0, ends[-1], int(ends[-1]) + 2)[1:-1])
    return [cells[start:stop] for start, stop in pairwise([0, *edges, len(cells)])]


def placed_cells(finder: NameFinder, cells: Sequence[str]) -> Placed:
    """Clean each cell by itself, and join the cells into a few texts. A cell opens with a capital, as a title does."""
    names = (" ".join(cell.split()) for cell in finder.cleaned(cells).texts.to_pylist())
    groups = _groups([name[:1].upper() + name[1:] if len(name) <= _LONGEST_CELL else "" for name in names])
    rows = [
        (doc, start, start + len(cell))
        for doc, group in enumerate(groups)
        for cell, start in zip(
            group, accumulate((len(cell) + len(_BETWEEN_CELLS) for cell in group), initial=0), strict=False
        )
    ]
    texts = arrow_strings([_BETWEEN_CELLS.join(group) for group in groups])
    return Placed(Cleaned.as_given(texts), *np.array(rows, np.int64).reshape(-1, 3).T)
