"""The bag of entities of each document."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from mboe_core.documents import Document, in_batches
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array
from mboe_dictionaries.dictionary import Dictionary, open_dictionary


@dataclass(frozen=True)
class Bag:
    """Every candidate that has an item, once for each time that it is mentioned."""

    items: Array  # 17 for Q17
    commonness: Array
    found: pl.DataFrame | None = None  # the rows of detection, where they were asked for


EMPTY = Bag(np.empty(0, np.int64), np.empty(0, np.float32))


class Detector:
    """Holds each language's store open, so that one run sees one build."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._dictionaries: dict[str, Dictionary | None] = {}

    def dictionary(self, lang: str) -> Dictionary | None:
        if lang not in self._dictionaries:
            is_built = self._folder.store(lang).exists()
            self._dictionaries[lang] = open_dictionary(self._folder, lang) if is_built else None
        return self._dictionaries[lang]

    def lacking(self, documents: Sequence[Document]) -> list[str]:
        """The languages whose documents need a dictionary that is not there."""
        langs = {document.lang for document in documents if document.entities is None}
        return sorted(lang for lang in langs if self.dictionary(lang) is None)

    def shortfalls(self, documents: Sequence[Document]) -> dict[str, str]:
        """The languages that are read as text alone, each with the cause and the fix."""
        causes = {lang: f"no dictionary; run `mboe build {lang}`" for lang in self.lacking(documents)}
        for lang in {document.lang for document in documents if document.entities is None}:
            if (dictionary := self.dictionary(lang)) and not dictionary.has_items:
                causes[lang] = "its dictionary has no QIDs; run `mboe wikidata`"
        return causes

    def bags(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Bag]:
        bags = [EMPTY if document.entities is None else _given(document.entities) for document in documents]
        for lang in {document.lang for document in documents if document.entities is None}:
            if (dictionary := self.dictionary(lang)) is None:
                continue
            positions = [
                at for at, document in enumerate(documents) if document.lang == lang and document.entities is None
            ]
            batches = in_batches((documents[at] for at in positions), 4096)
            detected = (bag for batch in batches for bag in _detected(dictionary, batch, keep_rows))
            for at, bag in zip(positions, detected, strict=True):
                bags[at] = bag
        return bags


def _given(qids: list[str]) -> Bag:
    return Bag(np.array([int(qid[1:]) for qid in qids], np.int64), np.ones(len(qids), np.float32))


def _detected(dictionary: Dictionary, documents: list[Document], keep_rows: bool) -> list[Bag]:
    rows = dictionary.detect([document.text for document in documents]).drop_nulls("qid")
    items = rows["qid"].str.slice(1).cast(pl.Int64).to_numpy()
    commonness = rows["commonness"].cast(pl.Float32).to_numpy()
    edges = np.searchsorted(rows["doc"].cast(pl.Int64).to_numpy(), np.arange(len(documents) + 1)).tolist()
    return [
        Bag(items[start:stop], commonness[start:stop], rows[start:stop] if keep_rows else None)
        for start, stop in pairwise(edges)
    ]
