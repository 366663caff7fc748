"""One method over documents in any mix of languages."""

import os
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mboe_annotate.entity_types.filtering import chosen_types, of_types, without_types
from mboe_annotate.entity_types.saved import open_types, types_by_qid
from mboe_annotate.hub import check_hub, with_hub
from mboe_annotate.linker import LINKS, Linker
from mboe_annotate.methods import METHODS
from mboe_annotate.nea.names import NameLinker
from mboe_annotate.saved_fits import NotFitted, open_fitted
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.machine import refuse_if_forked
from mboe_core.mapped import Array
from mboe_core.parallel import answered
from mboe_core.progress import progress, warn_once
from mboe_core.readers.documents import Document
from mboe_core.readers.skipping import Skipping
from mboe_core.rows import across_languages
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.matching import NameMatcher, name_matcher
from mboe_dictionaries.own_names.reading import Files, OwnNames

if TYPE_CHECKING:
    from mboe_annotate.nea.pretrained import PretrainedTagger

ANNOTATIONS = pl.Schema(
    {"doc": pl.Int64, "lang": pl.String, "start": pl.Int64, "stop": pl.Int64, "text": pl.String}
    | {"qid": pl.String, "title": pl.String, "page_id": pl.Int64, "type": pl.String, "confidence": pl.Float64}
)
# What names an entity across languages. A page that has no item stands for itself.
ENTITY = pl.coalesce("qid", pl.format("{}:{}", "lang", "page_id")).alias("entity")


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise MboeError(f"The threshold is {threshold}. It is a confidence, so give one from 0 to 1.")


@dataclass(frozen=True)
class Linking:
    method: str = "wifi"
    hub: str | None = None
    threshold: float | None = None  # None is the method's own
    taggers: Mapping[str | None, str] = field(default_factory=dict)  # by language; None is for all the others
    shared: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # those to keep, or none for all
    names: OwnNames | None = None
    device: str | None = None  # of the taggers; None is the best that there is

    @classmethod
    def of(
        cls,
        method: str,
        hub: str | None,
        threshold: float | None,
        tagger: str | Mapping[Any, str] | None,
        shared: str | Sequence[str] = (),
        types: str | Sequence[str] = (),
        names: Files | OwnNames = None,
        device: str | None = None,
    ) -> "Linking":
        """From what users give."""
        given = tagger if isinstance(tagger, Mapping) else {None: tagger} if tagger else {}
        taggers = {lang and wiki_code(lang): os.fspath(name) for lang, name in given.items()}
        own = OwnNames.read(names)
        # A tagger may have types of its own.
        kept = chosen_types(types, own, is_open=method == "nea")
        return cls(method, hub and wiki_code(hub), threshold, taggers, wiki_codes(shared), kept, own, device)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise MboeError(f"Unknown method {self.method!r}. Use {', '.join(METHODS)}.")
        check_threshold(self.threshold)
        if self.taggers and self.method != "nea":
            raise MboeError(f"--tagger goes with --method nea, and the method is {self.method}.")
        if self.device and not self.taggers:
            raise MboeError("--device goes with --tagger, since nothing else here runs on a GPU. Leave it out.")
        if self.names and self.method == "esa":
            raise MboeError("esa reads a text's words and no names, so --names cannot apply. Use wifi or nea.")


class Engine:
    """It keeps to the fit that a language had when it first met it. Threads may share it."""

    def __init__(self, folder: DataFolder, linking: Linking) -> None:
        self.folder, self.linking, self._lock = folder, linking, threading.RLock()
        self._linkers: dict[str, Linker] = {}
        self._masks: dict[tuple[str, tuple[str, ...]], Array] = {}
        self._types = cache(partial(open_types, folder))
        self.own_names = cache(self._typed_names)
        self._pretrained = cache(partial(_load_pretrained, device=linking.device))
        if linking.hub:
            check_hub(folder, linking.hub)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.folder, self.linking)

    def linker(self, lang: str) -> Linker:
        with self._lock:
            if lang not in self._linkers:
                linker = self._open(lang)
                if self.linking.types and self.linking.method != "nea" and not self._types(lang):
                    raise without_types(self.folder, lang, "wifi" if self.linking.method == "wifi" else "types")
                self._linkers[lang] = linker
            return self._linkers[lang]

    def refusal(self, lang: str) -> str | None:
        """In a few words, what keeps the method from running in a language."""
        try:
            self.linker(lang)
        except NotFitted as error:
            return f"not fitted; run `{error.command}`"
        except MboeError:
            if self.folder.store(lang).exists():
                raise
            return f"not built; run `mboe build {lang}`"
        return None

    def _open(self, lang: str) -> Linker:
        # Each method has heavy imports of its own.
        if self.linking.method == "wifi":
            from mboe_annotate.wifi.wikifier import Wikifier

            return Wikifier(open_fitted(self.folder, lang, "wifi"), self._types(lang))
        if self.linking.method == "esa":
            from mboe_annotate.esa.index import ConceptIndex

            return ConceptIndex(open_fitted(self.folder, lang, "esa"))
        from mboe_annotate.nea.saved_tagger import open_tagger

        lexicon = open_lexicon(self.folder, lang)
        name = self.linking.taggers.get(lang, self.linking.taggers.get(None))
        tagger = self._pretrained(name).for_language(lang) if name else open_tagger(self.folder, lang)
        if not self._types(lang) and self.folder.is_built(lang):
            warn_once(f"Any page may take a name in '{lang}'. To keep to its type, run `mboe fit types --lang {lang}`.")
        return NameLinker(lexicon, tagger, self._types(lang))

    def _held_by(self, lang: str, shared: tuple[str, ...]) -> Array:
        items = self.linker(lang).lexicon.items
        mask = items > 0
        for other in set(shared) - {lang}:
            is_index = self.linking.method == "esa"
            theirs = self.linker(other).items() if is_index else open_lexicon(self.folder, other).items
            mask &= np.isin(items, theirs)
        return np.asarray(mask)

    def _link(self, lang: str, texts: list[str], shared: tuple[str, ...], threshold: float | None) -> pl.DataFrame:
        with self._lock:
            if shared and (lang, shared) not in self._masks:
                self._masks[lang, shared] = self._held_by(lang, shared)
        linker, allowed = self.linker(lang), self._masks.get((lang, shared))
        own = self.own_names(lang)
        try:
            finder = NameFinder(linker.lexicon, own)
            links = finder.find(texts, lambda cleaned: linker.link(cleaned.to_pylist(), threshold, allowed, own))
            rows = described(linker.lexicon, links, own)
        except IndexError as error:
            raise self._damage(lang) from error
        if not rows["confidence"].is_finite().all():
            raise self._damage(lang)
        if types := self._types(lang):
            rows = rows.with_columns(pl.col("type").fill_null(types.names(rows["page_id"])))
        return of_types(rows, self.linking.types)

    def _damage(self, lang: str) -> MboeError:
        method = "ner" if self.linking.method == "nea" else self.linking.method
        path, command = self.folder.annotator(lang, method), f"mboe fit {method} --lang {lang} --force"
        return MboeError(f"{path} seems to be damaged. Copy it again, or run `{command}`.")

    def _typed_names(self, lang: str) -> NameMatcher | None:
        """An own name has the type that the user gives it, or else its item's."""
        if not self.linking.names:
            return None
        # The index of titles lies beside the current store, and not beside the fit's.
        is_there = self.folder.store(lang).exists()
        lexicon = open_lexicon(self.folder, lang) if is_there else self.linker(lang).lexicon
        matcher = copy(name_matcher(self.linking.names, lexicon))
        matcher.names = matcher.names.with_columns(
            pl.col("type").fill_null(types_by_qid(self.folder, matcher.names["qid"]))
        )
        return matcher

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
        rows = across_languages(documents, link, ANNOTATIONS, skipped)
        return with_hub(self.folder, rows, self.linking.hub) if self.linking.hub else rows

    def stream(
        self, batches: Iterable[list[Document]], threshold: float | None = None
    ) -> Iterator[tuple[list[Document], pl.DataFrame]]:
        """Each batch with its rows. An empty one comes first, so that there are always columns to write."""
        yield [], self.annotate([])
        skipping = Skipping(self.linker)
        annotate = partial(self.annotate, threshold=threshold, skipped=skipping.refusals)
        with progress("annotating", None, "documents") as advance:
            for batch, rows in answered(annotate, skipping.watched(batches)):
                yield batch, rows
                advance(len(batch))


def _load_pretrained(name: str, device: str | None) -> "PretrainedTagger":
    from mboe_annotate.nea.pretrained import PretrainedTagger

    return PretrainedTagger(name, device)


def described(lexicon: Lexicon, links: pl.DataFrame, own: NameMatcher | None = None) -> pl.DataFrame:
    """Rows of LINKS as rows of ANNOTATIONS."""
    entities = links["entity"].drop_nulls().unique()
    pages = lexicon.describe(entities.to_numpy()).with_columns(entities.cast(LINKS["entity"]))
    rows = links.join(pages, "entity", "left", maintain_order="left").with_columns(lang=pl.lit(lexicon.lang))
    if own:
        named = own.names.select("qid", "title", "page_id")
        rows = rows.with_columns(pl.coalesce(column.name, column.gather(rows["own"])) for column in named)
    return rows.select(ANNOTATIONS.names()).cast(ANNOTATIONS)


def excerpts(rows: pl.DataFrame, documents: Sequence[Document], around: int = 80) -> pl.Series:
    """The words around each link, or the opening of the document for a concept that has no place."""
    places = rows.select("doc", pl.col("start").fill_null(0), pl.col("stop").fill_null(4 * around)).iter_rows()
    texts = (documents[doc].text[max(start - around, 0) : stop + around] for doc, start, stop in places)
    return pl.Series("excerpt", [" ".join(text.split()) for text in texts], pl.String)
