"""One method over documents in any mix of languages."""

import os
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate import methods
from mboe_annotate.damage import check_fit
from mboe_annotate.entity_types.saved import (
    EntityTypes,
    chosen_types,
    of_types,
    open_types,
    types_by_qid,
    without_types,
)
from mboe_annotate.fits.saved import NotFitted
from mboe_annotate.linking.hub import check_hub, with_hub
from mboe_annotate.linking.linker import EXPLANATIONS, LINKS, Linker
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.native.frames import constant, texts_of
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import Skipping, in_batches
from mboe_core.results.rows import across_languages
from mboe_core.runtime.machine import refuse_if_forked
from mboe_core.runtime.parallel import map_batches
from mboe_core.runtime.progress import progress
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.matching import name_matcher
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

ANNOTATIONS = pl.Schema({"doc": pl.Int64, "lang": pl.String} | LINKS)
# What names an entity across languages. A page that has no item stands for itself.
ENTITY = pl.coalesce("qid", pl.format("{}:{}", "lang", "page_id")).alias("entity")


@dataclass(frozen=True)
class Linking:
    method: str = methods.DEFAULT_METHOD
    hub: str | None = None
    threshold: float | None = None  # None is the method's own
    taggers: Mapping[str | None, str] = field(default_factory=dict)  # by language; None is for all the others
    shared: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # those to keep, or none for all
    names: OwnNames | None = None
    device: str | None = None  # of the taggers; None is the best that there is
    unlinked: bool = False  # whether to keep the names that have no page
    explain: bool = False
    min_link_probability: float = MIN_LINK_PROBABILITY  # of detection
    keeps_phrases: bool = False  # whether rows end with `phrase`, which is their `text` as cleaning left it
    reads_phrases: bool = False  # whether the texts are such phrases, which must not be cleaned twice

    @classmethod
    def of(
        cls,
        method: str,
        hub: str | None = None,
        threshold: float | None = None,
        tagger: str | Mapping[Any, str] | None = None,
        shared: str | Sequence[str] = (),
        types: str | Sequence[str] = (),
        names: Files | OwnNames = None,
        device: str | None = None,
        **switches: bool,
    ) -> "Linking":
        """From what users give."""
        given = tagger if isinstance(tagger, Mapping) else {None: tagger} if tagger else {}
        taggers = {lang and wiki_code(lang): os.fspath(name) for lang, name in given.items()}
        entry = methods.to_annotate(method)
        own_names = OwnNames.read(names)
        kept = chosen_types(types, own_names, is_open=entry.finds_types)
        hub = hub and wiki_code(hub)
        return cls(entry.name, hub, threshold, taggers, wiki_codes(shared), kept, own_names, device, **switches)

    def __post_init__(self) -> None:
        entry = methods.to_annotate(self.method)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise MboeError(f"The threshold is {self.threshold}. It is a confidence, so give one from 0 to 1.")
        for option, is_given in (("tagger", self.taggers), ("unlinked", self.unlinked), ("explain", self.explain)):
            if is_given and option not in entry.options:
                takers = " or ".join(methods.names_taking(option))
                raise MboeError(f"--{option} goes with --method {takers}, and the method is {self.method}.")
        if self.device and not self.taggers:
            raise MboeError("--device goes with --tagger, since nothing else here runs on a GPU. Leave it out.")
        if self.names and not entry.reads_own_names:
            readers = " or ".join(methods.names_with("reads_own_names", "chooses_sense"))
            raise MboeError(f"{self.method} reads a text's words and no names, so --names cannot apply. Use {readers}.")


class Engine:
    """Runs one method, and loads each language's store and fits on first use. Threads may share it.

    Later rebuilds and refits are ignored, so that one job gives consistent rows. Whoever keeps an engine between
    jobs starts each with `refreshed`.
    """

    def __init__(self, folder: DataFolder, linking: Linking) -> None:
        self.folder = folder
        self.linking = linking
        self._lock = threading.RLock()
        self._linkers: dict[str, Linker] = {}
        self._versions: dict[Path, FileVersion] = {}
        self._masks: dict[tuple[str, tuple[str, ...]], Array] = {}
        self.method = methods.to_annotate(linking.method)
        self._schema = pl.Schema(ANNOTATIONS | EXPLANATIONS) if linking.explain else ANNOTATIONS
        if linking.keeps_phrases:
            self._schema = pl.Schema(self._schema | {"phrase": pl.String})
        self._fit_names = [self.method.fit.name, "types"] if self.method.fit else ["types"]
        self._types: dict[str, EntityTypes | None] = {}
        if linking.hub:
            check_hub(folder, linking.hub)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.folder, self.linking)

    def refreshed(self) -> "Engine":
        """Return this engine, or a new one if a store or a fit that it has loaded has been replaced since."""
        is_current = all(file_version(path) == version for path, version in self._versions.copy().items())
        return self if is_current else Engine(self.folder, self.linking)

    def _watch(self, lang: str) -> None:
        """Record the versions of a language's files for `refreshed`. Call this before they are opened."""
        manifests = [self.folder.annotator(lang, name) / MANIFEST for name in self._fit_names]
        for path in (self.folder.store(lang), *manifests):
            self._versions.setdefault(path, file_version(path))

    def types(self, lang: str) -> EntityTypes | None:
        """Return a language's entity types, or None if they are not fitted."""
        if lang not in self._types:
            self._watch(lang)
            self._types[lang] = open_types(self.folder, lang)
        return self._types[lang]

    def linker(self, lang: str) -> Linker:
        with self._lock:
            if lang not in self._linkers:
                self._watch(lang)
                linker = resolve_name(str(self.method.linker))(self, lang)
                if self.linking.types and not self.method.finds_types and not self.types(lang):
                    raise without_types(self.folder, lang)
                self._linkers[lang] = linker
            return self._linkers[lang]

    def refusal(self, lang: str) -> str | None:
        """In a few words, what keeps the method from running in a language."""
        try:
            self.linker(lang)
        except NotFitted as error:
            return f"not fitted; run {error.command}"
        except MboeError:
            if self.folder.store(lang).exists():
                raise
            return f"not built; run {self.folder.command(f'build {lang}')}"
        return None

    def finder(self, lexicon: Lexicon) -> NameFinder:
        """For a linker. An own name has the type that the user gives it, or else its item's."""
        if not self.linking.names:
            return NameFinder(lexicon)
        # The index of titles lies beside the current store, and not beside a fit's.
        is_there = self.folder.store(lexicon.lang).exists()
        matcher = copy(
            name_matcher(self.linking.names, open_lexicon(self.folder, lexicon.lang) if is_there else lexicon)
        )
        # The type of an item may come from any language, including one that is built later.
        stores = self.folder.store(lexicon.lang).parent
        self._versions.setdefault(stores, file_version(stores))
        for lang in self.folder.stores():
            self._watch(lang)
        types = types_by_qid(self.folder, matcher.names["qid"])
        matcher.names = matcher.names.with_columns(pl.col("type").fill_null(types))
        return NameFinder(lexicon, matcher)

    def _held_by(self, lang: str, shared: tuple[str, ...]) -> Array:
        items = self.linker(lang).lexicon.items
        mask = items > 0
        for other in set(shared) - {lang}:
            self._watch(other)
            theirs = (
                open_lexicon(self.folder, other).items if self.method.links_any_page else self.linker(other).items()
            )
            mask &= np.isin(items, theirs)
        return np.asarray(mask)

    def _link(self, lang: str, texts: list[str], shared: tuple[str, ...], threshold: float | None) -> pl.DataFrame:
        with self._lock:
            if shared and (lang, shared) not in self._masks:
                self._masks[lang, shared] = self._held_by(lang, shared)
        linker = self.linker(lang)
        allowed = self._masks.get((lang, shared))

        def link(cleaned: pa.Array) -> pl.DataFrame:
            rows = linker.link(cleaned, threshold, allowed)
            if self.linking.keeps_phrases:
                return rows.with_columns(phrase="text" if self.method.has_places else pl.lit(None, pl.String))
            return rows

        try:
            rows = link(texts_of(texts)) if self.linking.reads_phrases else linker.finder.find(texts, link)
            if not np.isfinite(rows["confidence"].to_numpy()).all():
                raise FloatingPointError(f"{self.method.name} gave a confidence that is not a number.")
        except (IndexError, FloatingPointError):
            # Damaged data fails in these ways, but so does a bug, which must keep its traceback.
            for name in self._fit_names:
                check_fit(self.folder, lang, name)
            raise
        if rows.columns[: len(LINKS)] != LINKS.names():
            rows = self._completed(lang, rows)
        return of_types(rows.insert_column(1, constant("lang", lang, len(rows))), self.linking.types)

    def _completed(self, lang: str, rows: pl.DataFrame) -> pl.DataFrame:
        """The columns of LINKS, for a method that has only some, or that gives its pages no types."""
        rows = rows.with_columns(pl.lit(None).alias(name) for name in LINKS if name not in rows.columns)
        rows = rows.select(*LINKS, *(["phrase"] if self.linking.keeps_phrases else [])).cast(LINKS)
        types = self.types(lang)
        return rows.with_columns(pl.col("type").fill_null(types.names(rows["page_id"]))) if types else rows

    def annotate(
        self,
        documents: Sequence[Document],
        shared: tuple[str, ...] = (),
        threshold: float | None = None,
        skipped: Container[str] = (),
    ) -> pl.DataFrame:
        """Rows of ANNOTATIONS, with the hub's columns if there is one. `doc` is a position among the documents.

        `shared` and `threshold` apply where the user has set none.
        """
        refuse_if_forked()
        shared = self.linking.shared or shared
        threshold = threshold if self.linking.threshold is None else self.linking.threshold
        link = partial(self._link, shared=shared, threshold=threshold)
        rows = across_languages(documents, link, self._schema, skipped)
        return with_hub(self.folder, rows, self.linking.hub) if self.linking.hub else rows

    def annotate_one(self, document: Document) -> pl.DataFrame:
        """What `stream` gives, without starting its threads."""
        skipping = Skipping(self.linker)
        (batch,) = skipping.watched([[document]])
        return self.annotate(batch, skipped=skipping.refusals)

    def links(self, documents: list[Document], threshold: float | None = None) -> pl.DataFrame:
        """The same for any number of documents, with no progress shown. One that cannot be read has no rows."""
        parts = []
        done = 0
        skipping = Skipping(self.linker)
        for batch in skipping.watched(in_batches(documents)):
            rows = self.annotate(batch, threshold=threshold, skipped=skipping.refusals)
            rows = rows.drop_nulls("confidence") if skipping.refusals else rows
            parts.append(rows.with_columns(pl.col("doc") + done) if done else rows)
            done += len(batch)
        return pl.concat(parts or [self.annotate([])])

    def stream(
        self, batches: Iterable[list[Document]], threshold: float | None = None
    ) -> Iterator[tuple[list[Document], pl.DataFrame]]:
        """Each batch with its rows. An empty one comes first, so that there are always columns to write."""
        yield [], self.annotate([])
        skipping = Skipping(self.linker)
        annotate = partial(self.annotate, threshold=threshold, skipped=skipping.refusals)
        with progress("annotating", None, "documents") as advance:
            for batch, rows in map_batches(annotate, skipping.watched(batches)):
                yield batch, rows
                advance(len(batch))


def excerpts(rows: pl.DataFrame, documents: Sequence[Document], around: int = 80) -> pl.Series:
    """The words around each link, or the opening of the document for a concept that has no place."""
    places = rows.select("doc", pl.col("start").fill_null(0), pl.col("stop").fill_null(4 * around)).iter_rows()
    texts = (documents[doc].text[max(start - around, 0) : stop + around] for doc, start, stop in places)
    return pl.Series("excerpt", [" ".join(text.split()) for text in texts], pl.String)
