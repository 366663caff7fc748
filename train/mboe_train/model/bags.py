"""Detect each document's bag of entities.

A bag holds every candidate entity of every mention that the language's dictionary matches, with no disambiguation:
the model's attention decides which matter. An entity is identified by its item, the number of its Wikidata QID (17
for Q17). A candidate's commonness is the share of its mention's links in Wikipedia that lead to it.

A small wiki lacks most names. If its wikifier borrows a larger wiki's, the bag also gets the links that detection
missed.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import is_qid, item_of
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.saving.files import fingerprint
from mboe_dictionaries.finding import CandidateArrays, NameFinder, candidates_in
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.matching import AnyNames
from mboe_dictionaries.thresholds import Detection

# The class that runs the wikifier (the entity linker). It is named as a string, because this package may not import
# the annotators.
_BRIDGE = "mboe.linked_bags:LinkedBags"


@dataclass(frozen=True)
class Bag:
    """One document's entities: an entry for each candidate that has an item, repeated for each mention."""

    items: Array  # [entries]
    commonness: Array  # [entries]
    link_probability: Array  # [entries], how often the mention is a link in Wikipedia; 1 if that is unknown
    mentions: pl.DataFrame | None = None  # each entry's row from detection (text, title, ...), kept for explanations
    is_given: bool = False  # whether the user gave the entities, so that none were detected

    def only(self, keep: Array) -> "Bag":
        """Return a bag of the entries for which the boolean mask `keep` is true."""
        mentions = None if self.mentions is None else self.mentions.filter(keep)
        return Bag(self.items[keep], self.commonness[keep], self.link_probability[keep], mentions, self.is_given)


EMPTY = Bag(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32))


def wikifier_manifest(folder: DataFolder, lang: str) -> Path:
    """Return the path of a file that exists only if the wikifier has been fitted for this language."""
    return folder.annotator(lang, "wifi") / MANIFEST  # "wifi" is the wikifier's name among the annotators


@dataclass(frozen=True)
class BagDetector:
    """Makes documents' bags, with the dictionaries of a data folder."""

    folder: DataFolder
    names: AnyNames | None = None  # the user's own names, which add to the dictionaries or block their entries
    detection: Detection = field(default_factory=Detection)  # the thresholds that a candidate must pass
    prefers_links: bool = False  # use the wikifier's links instead of all candidates, in languages where it is fitted

    @cached_property
    def _wikifiers(self) -> Any:
        return resolve_name(_BRIDGE)(self.folder, self.names)

    def uses_wikifier(self, lang: str) -> bool:
        return self.prefers_links and wikifier_manifest(self.folder, lang).exists()

    def borrows(self, lang: str) -> bool:
        """Return whether the language's bags get borrowed names."""
        return wikifier_manifest(self.folder, lang).exists() and bool(self._wikifiers.borrows(lang))

    def export_borrowed(self, langs: Sequence[str], export: DataFolder) -> dict[str, Array]:
        """Copy the wikifiers that these languages' bags need into an export, and return the items that each borrows."""
        return {lang: self._wikifiers.export(lang, export) for lang in filter(self.borrows, langs)}

    def dictionary(self, lang: str) -> Lexicon | None:
        """Open the language's mention dictionary, or return None if its file, the store, has not been built."""
        return open_lexicon(self.folder, lang) if self.folder.store(lang).exists() else None

    def identity(self, langs: set[str]) -> dict[str, Any]:
        """Return JSON values for everything that the bags in these languages depend on, for use in cache keys."""
        dictionaries = {lang: self.dictionary(lang) for lang in langs}
        identity: dict[str, Any] = {lang: lexicon and lexicon.identity for lang, lexicon in dictionaries.items()}
        for lang in (lang for lang in langs if self.uses_wikifier(lang) or self.borrows(lang)):
            manifests = [self.folder.annotator(lang, fit) / MANIFEST for fit in ("wifi", "types")]
            identity[f"{lang} wikifier"] = fingerprint([path.read_text("utf-8") for path in manifests if path.exists()])
        if self.names:
            identity["own names"] = self.names.identity
        # The default thresholds add nothing to the key.
        if self.detection != Detection():
            identity["detection"] = asdict(self.detection)
        return identity

    def shortfalls(self, langs: set[str]) -> dict[str, str]:
        """Return the languages in which no entities can be detected, each with a message of the cause and the fix."""
        causes = {}
        for lang in sorted(langs):
            if (dictionary := self.dictionary(lang)) is None:
                # An export is a model's self-contained copy, which has only the dictionaries that it was made with.
                build = f"run {self.folder.command(f'build {lang}')}"
                fix = f"include {lang} when you export" if self.folder.is_export else build
                causes[lang] = f"no dictionary; {fix}"
            elif not dictionary.has_items:
                causes[lang] = f"its dictionary has no QIDs; run {self.folder.command('wikidata')}"
        return causes

    def bags(self, documents: Sequence[Document], keep_rows: bool = False) -> list[Bag]:
        """Return each document's bag: the entities that it came with, if it did, or else the detected ones.

        A document whose language has no dictionary gets an empty bag. `keep_rows` fills in `Bag.mentions`.
        """
        bags = [EMPTY if document.entities is None else _bag_from_qids(document.entities) for document in documents]
        to_detect = [index for index, document in enumerate(documents) if document.entities is None]
        for lang in {documents[index].lang for index in to_detect}:
            if self.folder.store(lang).exists():  # the store is the dictionary's file
                indexes = [index for index in to_detect if documents[index].lang == lang]
                batches = in_batches(documents[index] for index in indexes)
                detected = (bag for batch in batches for bag in self._detect(batch, keep_rows))
                for index, bag in zip(indexes, detected, strict=True):
                    bags[index] = bag
        return bags

    def _detect(self, documents: list[Document], keep_rows: bool) -> list[Bag]:
        """Detect the bags of a batch of documents that are all in one language."""
        lang = documents[0].lang
        rows = None
        if self.uses_wikifier(lang):
            rows = self._wikifiers.links(documents)  # each link has a commonness of 1
        elif keep_rows:
            rows = candidates_in(self.folder, documents, self.detection, self.names)

        if rows is None:
            finder = NameFinder.of(open_lexicon(self.folder, lang), self.names)
            found = finder.candidate_arrays([document.text for document in documents], self.detection)
        else:
            found = CandidateArrays.of(rows)
        if self.borrows(lang) and not self.uses_wikifier(lang):
            found, rows = _with_links(found, rows, self._wikifiers.likely_links(documents))

        # Drop the candidates that have no QID or have an id of the user's own. Their item is 0.
        has_item = found.item > 0
        columns = (
            found.item[has_item],
            found.commonness[has_item].astype(np.float32),
            found.link_probability[has_item].astype(np.float32),
        )
        mentions = rows.filter(has_item) if keep_rows and rows is not None else None
        # The candidates are sorted by `doc`, the document's position in the batch, so each bag is a slice of them.
        offsets = np.searchsorted(found.doc[has_item], np.arange(len(documents) + 1)).tolist()
        bags = []
        for start, stop in pairwise(offsets):
            items, commonness, link_probability = (column[start:stop] for column in columns)
            bags.append(Bag(items, commonness, link_probability, None if mentions is None else mentions[start:stop]))
        return bags


def _with_links(
    found: CandidateArrays, rows: pl.DataFrame | None, links: list[Any]
) -> tuple[CandidateArrays, pl.DataFrame | None]:
    """Add the wikifier's links to entities that their documents lack, with the confidence as the commonness.

    `rows` has detection's row for each candidate, if those are kept.
    """
    known = set(zip(found.doc.tolist(), found.item.tolist(), strict=True))
    new = [link for link in links if is_qid(link.qid or "") and (int(link.doc), item_of(link.qid)) not in known]
    docs, items = np.array([(int(link.doc), item_of(link.qid)) for link in new], np.int64).reshape(-1, 2).T
    added = CandidateArrays(docs, items, np.array([link.confidence for link in new]), np.ones(len(new)))
    order = np.concatenate([found.doc, docs]).argsort(kind="stable")
    if rows is not None:
        mentions = pl.DataFrame(
            [(link.text, link.title) for link in new], dict.fromkeys(("text", "title"), pl.String), orient="row"
        )
        rows = pl.concat([rows, mentions], how="diagonal")[order]
    return CandidateArrays._make(np.concatenate(pair)[order] for pair in zip(found, added, strict=True)), rows


def _bag_from_qids(qids: list[str]) -> Bag:
    """Make a bag of entities that the user gave. Each has a commonness and a link probability of 1."""
    ones = np.ones(len(qids), np.float32)
    return Bag(np.array(list(map(item_of, qids)), np.int64), ones, ones, is_given=True)
