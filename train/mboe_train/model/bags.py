"""The bag of entities of each document."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import item_of, items_of
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.saving.files import fingerprint
from mboe_dictionaries.finding import candidates_in
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.matching import AnyNames
from mboe_dictionaries.thresholds import Detection

_WIKIFIER = "mboe.linked_bags:links_in"


@dataclass(frozen=True)
class Bag:
    """Each detected candidate that has an item, once for each time that it is mentioned."""

    items: Array  # 17 for Q17
    commonness: Array
    found: pl.DataFrame | None = None  # the rows of detection, where they were asked for
    is_given: bool = False  # by the user, in the place of detection

    def only(self, keep: Array) -> "Bag":
        found = None if self.found is None else self.found.filter(keep)
        return Bag(self.items[keep], self.commonness[keep], found, self.is_given)


EMPTY = Bag(np.empty(0, np.int64), np.empty(0, np.float32))


def wikifier_manifest(folder: DataFolder, lang: str) -> Path:
    return folder.annotator(lang, "wifi") / MANIFEST


@dataclass(frozen=True)
class BagDetector:
    folder: DataFolder
    names: AnyNames | None = None
    detection: Detection = field(default_factory=Detection)
    prefers_links: bool = False  # the wikifier's, in the languages where it is fitted

    def links(self, lang: str) -> bool:
        return self.prefers_links and wikifier_manifest(self.folder, lang).exists()

    def dictionary(self, lang: str) -> Lexicon | None:
        return open_lexicon(self.folder, lang) if self.folder.store(lang).exists() else None

    def identity(self, langs: set[str]) -> dict[str, Any]:
        """What changes when the bags in these languages do."""
        dictionaries = {lang: self.dictionary(lang) for lang in langs}
        identity: dict[str, Any] = {lang: lexicon and lexicon.identity for lang, lexicon in dictionaries.items()}
        for lang in filter(self.links, langs):
            identity[f"{lang} wikifier"] = fingerprint(wikifier_manifest(self.folder, lang).read_text("utf-8"))
        if self.names:
            identity["own names"] = self.names.identity
        if self.detection != Detection():
            identity["detection"] = asdict(self.detection)
        return identity

    def shortfalls(self, langs: set[str]) -> dict[str, str]:
        """The languages that are read as text alone, each with the cause and the fix."""
        causes = {}
        for lang in sorted(langs):
            if (dictionary := self.dictionary(lang)) is None:
                build = f"run {self.folder.command(f'build {lang}')}"
                fix = f"include {lang} when you export" if self.folder.is_export else build
                causes[lang] = f"no dictionary; {fix}"
            elif not dictionary.has_items:
                causes[lang] = f"its dictionary has no QIDs; run {self.folder.command('wikidata')}"
        return causes

    def bags(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Bag]:
        bags = [EMPTY if document.entities is None else _given(document.entities) for document in documents]
        wanted = [at for at, document in enumerate(documents) if document.entities is None]
        for lang in {documents[at].lang for at in wanted}:
            if self.folder.store(lang).exists():
                positions = [at for at in wanted if documents[at].lang == lang]
                batches = in_batches(documents[at] for at in positions)
                detected = (bag for batch in batches for bag in self._detected(batch, keep_rows))
                for at, bag in zip(positions, detected, strict=True):
                    bags[at] = bag
        return bags

    def _detected(self, documents: list[Document], keep_rows: bool) -> list[Bag]:
        if self.links(documents[0].lang):
            rows = resolve_name(_WIKIFIER)(self.folder, documents, self.names)
        else:
            rows = candidates_in(self.folder, documents, self.detection, self.names)
        rows = rows.filter(items_of(pl.col("qid")) > 0)
        items = items_of(rows["qid"]).to_numpy()
        commonness = rows["commonness"].cast(pl.Float32).to_numpy()
        edges = np.searchsorted(rows["doc"].to_numpy(), np.arange(len(documents) + 1)).tolist()
        return [
            Bag(items[start:stop], commonness[start:stop], rows[start:stop] if keep_rows else None)
            for start, stop in pairwise(edges)
        ]


def _given(qids: list[str]) -> Bag:
    return Bag(np.array(list(map(item_of, qids)), np.int64), np.ones(len(qids), np.float32), is_given=True)
