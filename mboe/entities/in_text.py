"""Detection and the annotators behind one call, for the explorer, the vectorizer and spaCy."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from mboe_annotate.engine import ANNOTATIONS, Engine, Linking, check_threshold
from mboe_annotate.entity_types.filtering import chosen_types, of_types, without_types
from mboe_annotate.entity_types.saved import open_types, types_by_qid, with_types
from mboe_annotate.methods import METHODS
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import Document
from mboe_core.readers.skipping import Skipping
from mboe_dictionaries.finding import candidates_in
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY, Detection

DETECT = "detect"


def most_common_senses(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each mention. Of detection's candidates, the first is the most common."""
    return rows.unique(["doc", "start"], keep="first", maintain_order=True)


class Finder:
    """The method `detect` gives every candidate, with its commonness as confidence."""

    def __init__(
        self,
        folder: DataFolder,
        method: str,
        min_link_probability: float = MIN_LINK_PROBABILITY,
        names: Files | OwnNames = None,
        types: Sequence[str] = (),
    ) -> None:
        if method not in (DETECT, *METHODS):
            raise MboeError(f"Unknown method {method!r}. Use {DETECT}, {', '.join(METHODS)}.")
        self._folder, self._names = folder, OwnNames.read(names)
        self._min_link_probability = min_link_probability
        self._engine = (
            None if method == DETECT else Engine(folder, Linking.of(method, None, None, None, (), types, self._names))
        )
        self._types = () if self._engine else chosen_types(types, self._names)
        self._open = self._engine.linker if self._engine else partial(open_lexicon, folder)

    def find(self, documents: list[Document], threshold: float | None = None) -> pl.DataFrame:
        """Rows of ANNOTATIONS, in which `doc` is a document's position. One whose language cannot be read has none."""
        check_threshold(threshold)
        parts, done, skipping = [ANNOTATIONS.to_frame()], 0, Skipping(self._open)
        for batch in skipping.watched(in_batches(documents)):
            if self._engine:
                rows = self._engine.annotate(batch, (), threshold, skipping.refusals)
            else:
                least = MIN_COMMONNESS if threshold is None else threshold
                detection = Detection(min_commonness=least, min_link_probability=self._min_link_probability)
                rows = self._typed(candidates_in(self._folder, batch, detection, self._names, skipping.refusals))
            parts.append(
                rows.select(ANNOTATIONS.names())
                .cast(ANNOTATIONS)
                .drop_nulls("confidence")
                .with_columns(pl.col("doc") + done)
            )
            done += len(batch)
        return pl.concat(parts)

    def _typed(self, rows: pl.DataFrame) -> pl.DataFrame:
        for lang in rows.drop_nulls("start")["lang"].unique() if self._types else ():
            if not open_types(self._folder, lang):
                raise without_types(self._folder, lang)
        given = pl.col("qid").replace_strict(
            self._names.types if self._names else {}, default=None, return_dtype=pl.String
        )
        shared = pl.when(pl.col("page_id").is_null()).then(
            types_by_qid(self._folder, rows["qid"]) if self._names else None
        )
        rows = with_types(self._folder, rows).with_columns(
            type=pl.coalesce(given, "type", shared), confidence="commonness"
        )
        return of_types(rows, self._types)
