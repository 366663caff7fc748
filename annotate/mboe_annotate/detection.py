"""Detection as a method: every candidate of every mention, with its commonness as the confidence."""

import polars as pl
import pyarrow as pa

from mboe_annotate.engine import Engine
from mboe_annotate.linking.linker import Linker
from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import BLOCK
from mboe_dictionaries.thresholds import MIN_COMMONNESS, Detection


class Detector(Linker):
    def __init__(self, engine: Engine, lang: str) -> None:
        super().__init__(engine.finder(open_lexicon(engine.folder, lang)))
        self._min_link_probability = engine.linking.min_link_probability
        self._own_types: dict[str, str | None] = {}
        if own_names := self.finder.own_names:
            self._own_types = dict(own_names.names.filter(pl.col("action") != BLOCK)["qid", "type"].rows())

    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        least = MIN_COMMONNESS if threshold is None else threshold
        detection = Detection(min_commonness=least, min_link_probability=self._min_link_probability)
        rows = self.finder.match_candidates(detection, texts)
        if allowed is not None:
            entities = self.lexicon.entities_of(rows["page_id"].fill_null(-1).to_numpy())
            rows = rows.filter(pl.Series(allowed[entities] & (entities >= 0)) | pl.col("qid").is_in([*self._own_types]))
        own_type = pl.col("qid").replace_strict(self._own_types, default=None, return_dtype=pl.String)
        return rows.with_columns(type=own_type, confidence="commonness")


def most_common_senses(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each mention. Of detection's candidates, the first is the most common."""
    return rows.unique(["doc", "start"], keep="first", maintain_order=True)
