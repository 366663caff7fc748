"""Dictionary look-up as a linking method, with no model: a row for every candidate entity of every mention.

A row's confidence is its *commonness*: the share of the phrase's links on the wiki that lead to the candidate. *Own
names* are the entries of a user's own dictionary (`--names`). Each one either adds a name or blocks one.
"""

import polars as pl

from mboe_annotate.engine import Engine
from mboe_annotate.linking.linker import Linker
from mboe_core.arrays import Array
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import BLOCK
from mboe_dictionaries.thresholds import MIN_COMMONNESS, Detection


class Detector(Linker):
    """The linker of the method `detect`, in one language."""

    def __init__(self, engine: Engine, lang: str) -> None:
        # This sets `self.lexicon`, the dictionary, and `self.finder`, which finds its phrases and the own names.
        super().__init__(engine.finder(open_lexicon(engine.folder, lang)))
        self._min_link_probability = engine.linking.min_link_probability
        self._own_types: dict[str, str | None] = {}  # the type of each entity that the own names add, by its id
        if own_names := self.finder.own_names:
            added_names = own_names.names.filter(pl.col("action") != BLOCK)
            self._own_types = dict(added_names["qid", "type"].rows())

    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Return a row for each candidate whose commonness reaches `threshold`.

        `allowed` is a mask over the lexicon's entities. The entities that own names add are kept whatever it says, and
        are the only ones that get a `type` here. The engine fills in the other types.
        """
        min_commonness = MIN_COMMONNESS if threshold is None else threshold
        detection = Detection(min_commonness=min_commonness, min_link_probability=self._min_link_probability)
        rows = self.finder.match_candidates(detection, clean.texts)
        if allowed is not None:
            entities = self.lexicon.entities_of(rows["page_id"].fill_null(-1).to_numpy())  # -1 where there is no page
            is_allowed = pl.Series(allowed[entities] & (entities >= 0))
            is_own_entity = pl.col("qid").is_in(list(self._own_types))
            rows = rows.filter(is_allowed | is_own_entity)
        own_type = pl.col("qid").replace_strict(self._own_types, default=None, return_dtype=pl.String)
        return rows.with_columns(type=own_type, confidence="commonness")


def most_common_senses(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep only each mention's most common candidate, which `Detector` lists first."""
    return rows.unique(["doc", "start"], keep="first", maintain_order=True)
