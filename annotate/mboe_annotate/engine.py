"""One method over documents in any mix of languages."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.hub import check_hub, with_hub
from mboe_annotate.linker import LINKS, Linker
from mboe_annotate.methods import METHODS
from mboe_annotate.nea.names import NameLinker, Tagger
from mboe_annotate.saved_fits import NotFitted, open_fitted
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.machine import refuse_if_forked
from mboe_core.mapped import Array
from mboe_core.parallel import answered
from mboe_core.progress import progress
from mboe_core.readers.documents import Document
from mboe_core.rows import across_languages
from mboe_dictionaries.dictionary import check_size, open_dictionary
from mboe_dictionaries.lexicon import Lexicon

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

    @classmethod
    def of(
        cls,
        method: str,
        hub: str | None,
        threshold: float | None,
        tagger: str | Mapping[Any, str] | None,
        shared: str | Sequence[str] = (),
    ) -> "Linking":
        """From what users give."""
        names = tagger if isinstance(tagger, Mapping) else {None: tagger} if tagger else {}
        taggers = {lang and wiki_code(lang): os.fspath(name) for lang, name in names.items()}
        return cls(method, hub and wiki_code(hub), threshold, taggers, wiki_codes(shared))

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise MboeError(f"Unknown method {self.method!r}. Use {', '.join(METHODS)}.")
        check_threshold(self.threshold)
        if self.taggers and self.method != "nea":
            raise MboeError(f"--tagger goes with --method nea, and the method is {self.method}.")


class Engine:
    """It keeps to the fit that a language had when it first met it. Threads may share it."""

    def __init__(self, folder: DataFolder, linking: Linking) -> None:
        self.folder, self.linking, self._lock = folder, linking, threading.RLock()
        self._linkers: dict[str, Linker] = {}
        self._masks: dict[tuple[str, tuple[str, ...]], Array] = {}
        self._pretrained = cache(_load_pretrained)
        if linking.hub:
            check_hub(folder, linking.hub)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.folder, self.linking)

    def linker(self, lang: str) -> Linker:
        with self._lock:
            if lang not in self._linkers:
                self._linkers[lang] = self._open(lang)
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

            return Wikifier(open_fitted(self.folder, lang, "wifi"))
        if self.linking.method == "esa":
            from mboe_annotate.esa.index import ConceptIndex

            return ConceptIndex(open_fitted(self.folder, lang, "esa"))
        from mboe_annotate.nea.saved_tagger import open_tagger

        lexicon = Lexicon(open_dictionary(self.folder, lang))
        name = self.linking.taggers.get(lang, self.linking.taggers.get(None))
        return NameLinker(lexicon, self._pretrained(name) if name else open_tagger(self.folder, lang))

    def _held_by(self, lang: str, shared: tuple[str, ...]) -> Array:
        items = self.linker(lang).lexicon.items
        mask = items > 0
        for other in set(shared) - {lang}:
            is_index = self.linking.method == "esa"
            theirs = self.linker(other).items() if is_index else Lexicon(open_dictionary(self.folder, other)).items
            mask &= np.isin(items, theirs)
        return np.asarray(mask)

    def _link(self, lang: str, texts: list[str], shared: tuple[str, ...], threshold: float | None) -> pl.DataFrame:
        with self._lock:
            if shared and (lang, shared) not in self._masks:
                self._masks[lang, shared] = self._held_by(lang, shared)
        linker, allowed = self.linker(lang), self._masks.get((lang, shared))
        return described(linker.lexicon, linker.link(texts, threshold, allowed))

    def annotate(
        self, documents: Sequence[Document], shared: tuple[str, ...] = (), threshold: float | None = None
    ) -> pl.DataFrame:
        """Rows of ANNOTATIONS, with the hub's columns if there is one. `doc` is a position among the documents.

        `shared` and `threshold` apply where the user has set none.
        """
        refuse_if_forked()
        shared = self.linking.shared or shared
        threshold = threshold if self.linking.threshold is None else self.linking.threshold
        check_size(max((len(document.text.encode()) for document in documents), default=0))
        link = partial(self._link, shared=shared, threshold=threshold)
        rows = across_languages(documents, link) if documents else ANNOTATIONS.to_frame()
        return with_hub(self.folder, rows, self.linking.hub) if self.linking.hub else rows

    def stream(
        self, batches: Iterable[list[Document]], threshold: float | None = None
    ) -> Iterator[tuple[list[Document], pl.DataFrame]]:
        """Each batch with its rows. An empty one comes first, so that there are always columns to write."""
        yield [], self.annotate([])
        with progress("annotating", None, "documents") as advance:
            for batch, rows in answered(partial(self.annotate, threshold=threshold), self._with_linkers(batches)):
                yield batch, rows
                advance(len(batch))

    def _with_linkers(self, batches: Iterable[list[Document]]) -> Iterator[list[Document]]:
        """The batches, up to the first document whose language the method cannot run in."""
        opened = set()
        for batch in batches:
            for at, document in enumerate(batch):
                if document.lang in opened:
                    continue
                try:
                    self.linker(document.lang)
                except MboeError as error:
                    # What came before it in a feed is still answered.
                    yield batch[:at]
                    raise MboeError(f"Document {document.id!r}: {error}") from error
                opened.add(document.lang)
            yield batch


def _load_pretrained(name: str) -> Tagger:
    from mboe_annotate.nea.pretrained import PretrainedTagger

    return PretrainedTagger(name)


def described(lexicon: Lexicon, links: pl.DataFrame) -> pl.DataFrame:
    """Rows of LINKS as rows of ANNOTATIONS."""
    entities = links["entity"].drop_nulls().unique()
    pages = lexicon.describe(entities.to_numpy()).with_columns(entities.cast(LINKS["entity"]))
    rows = links.join(pages, "entity", "left", maintain_order="left").with_columns(lang=pl.lit(lexicon.lang))
    return rows.select(ANNOTATIONS.names()).cast(ANNOTATIONS)


def excerpts(rows: pl.DataFrame, documents: Sequence[Document], around: int = 80) -> pl.Series:
    """The words around each link, or the opening of the document for a concept that has no place."""
    places = rows.select("doc", pl.col("start").fill_null(0), pl.col("stop").fill_null(4 * around)).iter_rows()
    texts = (documents[doc].text[max(start - around, 0) : stop + around] for doc, start, stop in places)
    return pl.Series("excerpt", [" ".join(text.split()) for text in texts], pl.String)
