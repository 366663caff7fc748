"""`mboe reconcile`: linking each cell of a column of names, with the cells near it as its context."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from mboe_annotate.engine import Engine
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids

# A last batch of fewer cells than this joins the one before it, since it would give them too little context.
_FEWEST_CELLS = 100


def _batches(cells: Iterable[Document]) -> Iterator[list[Document]]:
    waiting: list[Document] = []
    for batch in in_batches(replace(cell, is_cell=True) for cell in cells):
        if len(batch) < _FEWEST_CELLS:
            # Cells that are whole documents make every batch short. They must not pile up, so this does not wait.
            yield waiting + batch
            waiting = []
        else:
            if waiting:
                yield waiting
            waiting = batch
    if waiting:
        yield waiting


def reconcile(engine: Engine, cells: Iterable[Document]) -> Iterator[pl.DataFrame]:
    """Yield a table for each batch, with a row for each cell."""
    engine.linking.check_given_spans()
    for batch, rows in engine.stream(_batches(cells)):
        yield with_ids(rows.drop("start", "stop"), batch)
