"""Detection and the annotators behind one call, for the explorer, the vectorizer and spaCy."""

import polars as pl

from mboe_annotate.engine import ANNOTATIONS, Engine, Linking, check_threshold
from mboe_annotate.methods import METHODS
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.machine import refuse_if_forked
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import Document
from mboe_dictionaries.dictionary import detect_batch
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY

DETECT = "detect"
FOUND = pl.Schema({name: dtype for name, dtype in ANNOTATIONS.items() if name != "lang"})


def most_common_senses(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each mention. Of detection's candidates, the first is the most common."""
    return rows.unique(["doc", "start"], keep="first", maintain_order=True)


class Finder:
    """The method `detect` gives every candidate, with its commonness as confidence."""

    def __init__(self, folder: DataFolder, method: str, min_link_probability: float = MIN_LINK_PROBABILITY) -> None:
        if method not in (DETECT, *METHODS):
            raise MboeError(f"Unknown method {method!r}. Use {DETECT}, {', '.join(METHODS)}.")
        self._folder = folder
        self._detection = {"min_link_probability": min_link_probability}
        self._engine = None if method == DETECT else Engine(folder, Linking(method))

    def find(self, documents: list[Document], threshold: float | None = None) -> pl.DataFrame:
        """Rows of FOUND, in which `doc` is a document's position."""
        refuse_if_forked()
        check_threshold(threshold)
        parts, done = [FOUND.to_frame()], 0
        for batch in in_batches(documents):
            if self._engine:
                rows = self._engine.annotate(batch, (), threshold)
            else:
                least = MIN_COMMONNESS if threshold is None else threshold
                rows = detect_batch(self._folder, batch, self._detection | {"min_commonness": least})
                rows = rows.with_columns(type=None, confidence="commonness")
            parts.append(rows.select(FOUND.names()).cast(FOUND).with_columns(pl.col("doc") + done))
            done += len(batch)
        return pl.concat(parts)
