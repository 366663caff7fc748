"""Running one linking method over documents in any mix of languages.

`Linking` holds the settings. `Engine` opens the method's `Linker` for each language, has it link that language's texts,
and completes its rows. The commands, the Python API, the spaCy component and the explorer all link through here.

Terms:

- A *store* is a language's compiled dictionary of phrases and entities, and a `Lexicon` is an open store.
- A *fit* is what `mboe fit` saves for a method in a language. The entity types are a fit too.
- An *item* is a Wikidata item, held as the number in its QID. 0 means that a page has none.
- The *hub* is the language whose titles are shown for entities that are found in other languages.
- *Own names* are the entries of a user's own dictionary (`--names`).
- *Cleaning* takes markup and addresses out of a text before it is linked.
"""

import os
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np
import polars as pl

from mboe_annotate import methods
from mboe_annotate.damage import check_fit
from mboe_annotate.entity_types.saved import (
    EntityTypes,
    filter_by_type,
    has_chosen_type,
    open_types,
    parse_types,
    types_by_qid,
    types_missing_error,
)
from mboe_annotate.fits.saved import NotFitted
from mboe_annotate.linking.hub import check_hub, hub_pages, with_hub
from mboe_annotate.linking.linker import ALTERNATIVE, EXPLANATIONS, LINKS, Link, Linker, Resolved, SpanLinker
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.native.frames import constant
from mboe_core.native.strings import arrow_strings
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import LanguageSkipper, in_batches
from mboe_core.results.rows import across_languages, with_ids
from mboe_core.runtime.machine import refuse_if_forked
from mboe_core.runtime.parallel import map_batches
from mboe_core.runtime.progress import progress
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.own_names.matching import name_matcher
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

ANNOTATIONS = pl.Schema({"doc": pl.Int64, "lang": pl.String} | LINKS)
MAX_ALTERNATIVES = 100
# An entity's id across languages: its QID, or "LANG:PAGE_ID" for a page that has none.
ENTITY = pl.coalesce("qid", pl.format("{}:{}", "lang", "page_id")).alias("entity")


def _taggers_by_language(tagger: str | Mapping[Any, str] | None) -> dict[str | None, str]:
    """Return `Linking.taggers` from a user's argument, which is one model for all languages, or one for each.

    A model for all languages goes under the key None. Other keys are normalised to Wikipedia's language codes.
    """
    if isinstance(tagger, Mapping):
        return {(wiki_code(lang) if lang else lang): os.fspath(name) for lang, name in tagger.items()}
    return {None: os.fspath(tagger)} if tagger else {}


@dataclass(frozen=True)
class Linking:
    """The settings of a linking job. Settings that do not go together are refused when it is made."""

    method: str = methods.DEFAULT_METHOD
    hub: str | None = None
    threshold: float | None = None  # the least confidence of a link; None is the method's default
    # The Hugging Face NER model of each language. The key None has the model of all the other languages.
    taggers: Mapping[str | None, str] = field(default_factory=dict)
    shared: tuple[str, ...] = ()  # link only the entities that all of these languages have too
    types: tuple[str, ...] = ()  # the entity types to keep; empty keeps all
    names: OwnNames | None = None
    device: str | None = None  # of the taggers; None is the best that there is
    unlinked: bool = False  # whether to keep the names that have no page
    explain: bool = False  # whether to give the rejected mentions too, with reasons and candidates
    fit: str | None = None  # the name of a fit on the user's gold links
    alternatives: int = 0  # how many runners-up to list for each link
    min_link_probability: float = MIN_LINK_PROBABILITY  # only for the method `detect`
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
        **others: Any,
    ) -> "Linking":
        """Make the settings from a user's arguments: normalise languages and types, and read the own names.

        `others` sets the remaining fields, such as `explain`.
        """
        taggers = _taggers_by_language(tagger)
        entry = methods.method_to_annotate(method)  # the method's entry in the registry
        own_names = OwnNames.read(names)
        # A method whose tagger finds the types may give any type, and not only the standard ones.
        kept_types = parse_types(types, own_names, accepts_any=entry.finds_types)
        if hub:
            hub = wiki_code(hub)
        return cls(entry.name, hub, threshold, taggers, wiki_codes(shared), kept_types, own_names, device, **others)

    def __post_init__(self) -> None:
        """Refuse a threshold that is out of range, and any option that the method does not take."""
        entry = methods.method_to_annotate(self.method)  # the method's entry in the registry
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise MboeError(f"The threshold is {self.threshold}. It is a confidence, so give one from 0 to 1.")
        if type(self.alternatives) is not int or not 0 <= self.alternatives <= MAX_ALTERNATIVES:
            raise MboeError(f"--alternatives is {self.alternatives!r}. Give a number from 0 to {MAX_ALTERNATIVES}.")
        given = {
            "tagger": self.taggers,
            "unlinked": self.unlinked,
            "explain": self.explain,
            "fit": self.fit,
            "alternatives": self.alternatives,
        }
        for option, is_given in given.items():
            if is_given:
                self._check_option(option, f"--{option}")
        if self.explain and self.alternatives:
            raise MboeError("--explain lists every candidate already. Leave out --alternatives.")
        if self.device and not self.taggers:
            raise MboeError("--device goes with --tagger, since nothing else here runs on a GPU. Leave it out.")
        if self.names and not entry.reads_own_names:
            # Suggest the methods that read own names and also choose one entity for each mention.
            suitable = " or ".join(methods.names_with("reads_own_names", "chooses_sense"))
            raise MboeError(
                f"{self.method} reads a text's words and no names, so --names cannot apply. Use {suitable}."
            )

    def _check_option(self, option: str, subject: str) -> None:
        """Refuse an option that the method does not take. `subject` opens the message."""
        if option not in methods.method_to_annotate(self.method).options:
            suitable = " or ".join(methods.names_taking(option))
            raise MboeError(f"{subject} goes with --method {suitable}, and the method is {self.method}.")

    def check_given_spans(self) -> None:
        """Refuse the settings that do not go with given spans, or with the cells of a column."""
        self._check_option("spans", "Linking your own spans or cells")
        if self.explain:
            raise MboeError(
                "--explain is for the spans that mboe finds. For your own, --alternatives lists the candidates."
            )


class Engine:
    """Runs one method, and loads each language's store and fits on first use. Threads may share it.

    Later rebuilds and refits are ignored, so that one job gives consistent rows. Whoever keeps an engine between
    jobs starts each with `refreshed`.
    """

    def __init__(self, folder: DataFolder, linking: Linking) -> None:
        self.folder = folder
        self.linking = linking
        self._lock = threading.RLock()
        self._linkers: dict[str, Linker] = {}  # by language
        self._versions: dict[Path, FileVersion] = {}  # of each file when it was first used; see `refreshed`
        self._shared_masks: dict[tuple[str, tuple[str, ...]], Array] = {}  # by language and shared languages
        self.method = methods.method_to_annotate(linking.method)
        self._schema = pl.Schema(ANNOTATIONS | EXPLANATIONS) if linking.explain else ANNOTATIONS
        if linking.alternatives:
            self._schema = pl.Schema(self._schema | {"alternatives": pl.List(ALTERNATIVE)})
        if linking.keeps_phrases:
            self._schema = pl.Schema(self._schema | {"phrase": pl.String})
        self._fit_names = methods.fits_read(linking.method, linking.fit)
        self._types: dict[str, EntityTypes | None] = {}  # by language
        if linking.hub:
            check_hub(folder, linking.hub)  # raises an error if no titles are known in that language

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the settings. The copy opens its own files."""
        return Engine, (self.folder, self.linking)

    def refreshed(self) -> "Engine":
        """Return this engine, or a new one if a store or a fit that it has loaded has been replaced since."""
        # The dict is copied because another thread may be adding to it.
        is_current = all(file_version(path) == version for path, version in self._versions.copy().items())
        return self if is_current else Engine(self.folder, self.linking)

    def _record_versions(self, lang: str) -> None:
        """Record the versions of a language's files for `refreshed`. Call this before they are opened."""
        manifests = [self.folder.annotator(lang, name) / MANIFEST for name in self._fit_names]
        for path in (self.folder.store(lang), *manifests):
            self._versions.setdefault(path, file_version(path))

    def types(self, lang: str) -> EntityTypes | None:
        """Return a language's entity types, or None if they are not fitted."""
        if lang not in self._types:
            self._record_versions(lang)
            self._types[lang] = open_types(self.folder, lang)
        return self._types[lang]

    def linker(self, lang: str) -> Linker:
        """Return the method's linker for a language, opening it on first use."""
        with self._lock:
            if lang not in self._linkers:
                self._record_versions(lang)
                linker_class = resolve_name(str(self.method.linker))  # imports it from "module:class"
                linker = linker_class(self, lang)
                # A filter by type needs fitted types, unless the method's tagger gives its own.
                if self.linking.types and not self.method.finds_types and not self.types(lang):
                    raise types_missing_error(self.folder, lang)
                self._linkers[lang] = linker
            return self._linkers[lang]

    def refusal(self, lang: str) -> str | None:
        """Return a short reason why the method cannot run in a language, or None if it can."""
        try:
            self.linker(lang)
        except NotFitted as error:
            return f"not fitted; run {error.command}"
        except MboeError:
            # Only a missing store counts as a refusal. With a store there, something else is wrong.
            if self.folder.store(lang).exists():
                raise
            return f"not built; run {self.folder.command(f'build {lang}')}"
        return None

    def finder(self, lexicon: Lexicon) -> NameFinder:
        """Return the `NameFinder` for a linker, which knows the lexicon's phrases and the user's own names.

        An own name for which the user gives no type gets the type of its Wikidata item.
        """
        if not self.linking.names:
            return NameFinder(lexicon)
        # `lexicon` may be a fit's copy of an older store. Own names need the index of titles, which lies only beside
        # the current store.
        has_current_store = self.folder.store(lexicon.lang).exists()
        current_lexicon = open_lexicon(self.folder, lexicon.lang) if has_current_store else lexicon
        # The matcher finds the own names in texts, and its table `names` has a row for each. It is cached for other
        # callers, so the types go into a copy.
        matcher = copy(name_matcher(self.linking.names, current_lexicon))
        # An item's type may come from any language, so `refreshed` must watch them all. Watching the folder of stores
        # also catches a language that is built later.
        stores_folder = self.folder.store(lexicon.lang).parent
        self._versions.setdefault(stores_folder, file_version(stores_folder))
        for lang in self.folder.stores():
            self._record_versions(lang)
        types = types_by_qid(self.folder, matcher.names["qid"])
        matcher.names = matcher.names.with_columns(pl.col("type").fill_null(types))
        return NameFinder(lexicon, matcher)

    def _shared_entities(self, lang: str, shared: tuple[str, ...]) -> Array:
        """Return a mask over the entities of `lang`: those that the method can link in every `shared` language."""
        items = self.linker(lang).lexicon.items  # the item of each entity
        mask = items > 0
        for other_lang in set(shared) - {lang}:
            self._record_versions(other_lang)
            if self.method.links_any_page:
                # The store is enough to tell, so the method need not be fitted in that language.
                other_items = open_lexicon(self.folder, other_lang).items
            else:
                other_items = self.linker(other_lang).items()  # only those that it can link
            mask &= np.isin(items, other_items)
        return np.asarray(mask)

    def _allowed(self, lang: str, shared: tuple[str, ...]) -> Array | None:
        """Return the cached `_shared_entities`, or None, which allows every entity, if `shared` is empty."""
        with self._lock:
            if shared and (lang, shared) not in self._shared_masks:
                self._shared_masks[lang, shared] = self._shared_entities(lang, shared)
        return self._shared_masks.get((lang, shared))

    @contextmanager
    def _blaming_damage(self, lang: str) -> Iterator[None]:
        """Turn a failure inside the block into a user's error, if one of the language's fits is damaged."""
        try:
            yield
        except (IndexError, FloatingPointError):
            # Damaged data fails in these ways, but so does a bug. `check_fit` raises a user's error if it finds
            # damage. Otherwise the original error goes on, with its traceback.
            for name in self._fit_names:
                check_fit(self.folder, lang, name)
            raise

    def _resolve(
        self, lang: str, documents: Sequence[Document], threshold: float | None, allowed: Array | None
    ) -> tuple[Cleaned, Resolved]:
        """Link the given spans of documents in one language, or else the documents themselves, as cells of a column."""
        self.linking.check_given_spans()
        linker: Any = self.linker(lang)
        texts = [document.text for document in documents]
        with self._blaming_damage(lang):
            if documents[0].is_cell:
                resolved = linker.reconcile(texts, threshold, allowed)
            else:
                resolved = linker.resolve(texts, [document.spans for document in documents], threshold, allowed)
        return Cleaned.as_given(arrow_strings(texts)), resolved

    def _given_rows(
        self, lang: str, documents: Sequence[Document], threshold: float | None, allowed: Array | None
    ) -> pl.DataFrame:
        """Return a row for each given span or cell, as `_link` does."""
        linker = cast(SpanLinker, self.linker(lang))
        texts, (links, runners_up) = self._resolve(lang, documents, threshold, allowed)
        rows = linker.as_rows(texts, links).with_columns(pl.col("confidence").fill_nan(None))
        if self.linking.alternatives:
            rows = rows.with_columns(linker.alternatives(runners_up, len(rows), self.linking.alternatives))
        if self.linking.keeps_phrases:
            rows = rows.with_columns(phrase="text")
        return rows.insert_column(1, constant("lang", lang, len(rows)))

    def _link(
        self, lang: str, documents: Sequence[Document], shared: tuple[str, ...], threshold: float | None
    ) -> pl.DataFrame:
        """Link documents of one language, and return rows of ANNOTATIONS whose `doc` is a position among them.

        If `shared` names any languages, only the entities that all of them have are linked.
        """
        linker = self.linker(lang)
        if documents[0].has_given_spans:
            return self._given_rows(lang, documents, threshold, self._allowed(lang, shared))
        texts = [document.text for document in documents]
        clean = Cleaned.as_given(arrow_strings(texts)) if self.linking.reads_phrases else linker.finder.cleaned(texts)
        with self._blaming_damage(lang):
            rows = linker.link(clean, threshold, self._allowed(lang, shared))
            if not np.isfinite(rows["confidence"].to_numpy()).all():
                raise FloatingPointError(f"{self.method.name} gave a confidence that is not a number.")
        if self.linking.keeps_phrases:
            # Copy the column `text` while it is still the cleaned one. A method that gives its links no start and stop
            # has no phrases.
            rows = rows.with_columns(phrase="text" if self.method.has_places else pl.lit(None, pl.String))
        rows = clean.restore(rows)
        # LINKS is the schema of a link. Some linkers give all its columns, and others only those that they know.
        has_all_columns = rows.columns[: len(LINKS)] == LINKS.names()
        if not has_all_columns:
            rows = self._with_all_columns(lang, rows)
        rows = rows.insert_column(1, constant("lang", lang, len(rows)))
        # An explanation keeps the mentions of other types, and gives their type as the reason.
        return rows if self.linking.explain else filter_by_type(rows, self.linking.types)

    def _with_all_columns(self, lang: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Give a linker's rows the columns of LINKS, in order. Missing ones are null, but fitted types fill `type`."""
        rows = rows.with_columns(pl.lit(None).alias(name) for name in LINKS if name not in rows.columns)
        extra_columns = ["phrase"] if self.linking.keeps_phrases else []
        rows = rows.select(*LINKS, *extra_columns).cast(LINKS)
        types = self.types(lang)
        return rows.with_columns(pl.col("type").fill_null(types.names(rows["page_id"]))) if types else rows

    def annotate(
        self,
        documents: Sequence[Document],
        shared: tuple[str, ...] = (),
        threshold: float | None = None,
        skipped: Container[str] = (),
    ) -> pl.DataFrame:
        """Link one batch of documents, and return rows of ANNOTATIONS, with the hub's columns if there is a hub.

        `doc` is a position among `documents`. `shared` and `threshold` are defaults, which the settings in `Linking`
        override. A document in one of the `skipped` languages gets one row, with nothing but `doc` and `lang`.
        """
        refuse_if_forked()  # polars would hang in a forked process
        shared = self.linking.shared or shared
        threshold = threshold if self.linking.threshold is None else self.linking.threshold
        link = partial(self._link, shared=shared, threshold=threshold)
        # This calls `link(lang, documents)` once for each language, and restores the order of the documents.
        rows = across_languages(documents, link, self._schema, skipped)
        hub = self.linking.hub
        return with_hub(self.folder, rows, hub, lambda lang: self.linker(lang).lender) if hub else rows

    def annotate_one(self, document: Document) -> pl.DataFrame:
        """Return the rows that `stream` would give for one document, without starting any threads."""
        # `watched` tries to open the language. If that fails, it raises the error for a language that the user named,
        # and only records it in `refusals` for one that was identified from the text.
        skipping = LanguageSkipper(self.linker)
        (batch,) = skipping.watched([[document]])
        return self.annotate(batch, skipped=skipping.refusals)

    def links(self, documents: list[Document], threshold: float | None = None) -> pl.DataFrame:
        """Link any number of documents, a batch at a time and with no progress shown, and return one table.

        `doc` is a position among `documents`. A document in a language that cannot be opened has no rows. If the
        user named every language and none can be opened, that is an error.
        """
        parts = []
        batch_start = 0
        # `watched` tries to open each new language, and records those that fail in `refusals`.
        skipping = LanguageSkipper(self.linker)
        for batch in skipping.watched(in_batches(documents)):
            rows = self.annotate(batch, threshold=threshold, skipped=skipping.refusals)
            if skipping.refusals:
                rows = rows.filter(~pl.col("lang").is_in(list(skipping.refusals)))  # their placeholder rows
            if batch_start:
                rows = rows.with_columns(pl.col("doc") + batch_start)
            parts.append(rows)
            batch_start += len(batch)
        return pl.concat(parts or [self.annotate([])])  # with no documents, an empty table that has the columns

    def _records_in(self, lang: str, documents: list[Document]) -> list[Link]:
        """Link documents of one language. The wikifier needs no polars for that, without own names or alternatives."""
        if self.linking.names or self.linking.alternatives or not self.method.avoids_polars:
            return [Link(**row) for row in with_ids(self.annotate(documents), documents).iter_rows(named=True)]
        linker = cast(SpanLinker, self.linker(lang))
        allowed = self._allowed(lang, self.linking.shared)
        if documents[0].has_given_spans:
            clean, (links, _) = self._resolve(lang, documents, self.linking.threshold, allowed)
        else:
            clean = linker.finder.cleaned([document.text for document in documents])
            with self._blaming_damage(lang):
                links = linker.links(clean, self.linking.threshold, allowed)
            if self.linking.types:
                links = links.take(has_chosen_type(links.type, self.linking.types))
        records = linker.as_records(clean, links, documents)
        if not self.linking.hub:
            return records
        pages = [(link.qid, link.title or "", link.page_id) for link in records]
        in_hub = hub_pages(self.folder, lang, {page for page in pages if page[1]}, self.linking.hub, linker.lender)
        return [
            link._replace(hub_title=in_hub[page][0], hub_url=in_hub[page][1]) if page in in_hub else link
            for link, page in zip(records, pages, strict=True)
        ]

    def records(self, documents: list[Document]) -> list[list[Link]]:
        """Return each document's links. Its id must be its position. One whose language cannot be opened has none."""
        if self.linking.names:
            refuse_if_forked()  # before a linker is opened, since that indexes the names with polars
        skipping = LanguageSkipper(self.linker)

        def link(batch: list[Document]) -> list[Link]:
            langs = [
                lang for lang in dict.fromkeys(document.lang for document in batch) if lang not in skipping.refusals
            ]
            in_langs = (self._records_in(lang, [each for each in batch if each.lang == lang]) for lang in langs)
            return list(chain.from_iterable(in_langs))

        batches = list(skipping.watched(in_batches(documents)))
        # One batch is not worth starting threads for.
        found = map(link, batches) if len(batches) < 2 else (records for _, records in map_batches(link, batches))
        by_document: list[list[Link]] = [[] for _ in documents]
        for record in chain.from_iterable(found):
            by_document[int(record.doc)].append(record)
        return by_document

    def stream(
        self, batches: Iterable[list[Document]], threshold: float | None = None, is_shard: bool = False
    ) -> Iterator[tuple[list[Document], pl.DataFrame]]:
        """Link batches in parallel, showing progress, and yield each batch with its rows, in order.

        An empty batch comes first, so that a writer always has the columns. Documents in a language that cannot be
        opened are skipped with a warning. `is_shard` is as for `LanguageSkipper`.
        """
        yield [], self.annotate([])
        skipping = LanguageSkipper(self.linker, is_shard)
        annotate = partial(self.annotate, threshold=threshold, skipped=skipping.refusals)
        with progress("annotating", None, "documents") as advance:
            for batch, rows in map_batches(annotate, skipping.watched(batches)):
                yield batch, rows
                advance(len(batch))


def excerpts(rows: pl.DataFrame, documents: Sequence[Document], margin: int = 80) -> pl.Series:
    """Return each link's text with `margin` characters on either side, and with its white space collapsed.

    A link that has no span, such as an ESA concept, gets the first `5 * margin` characters of its document.
    """
    spans = rows.select("doc", pl.col("start").fill_null(0), pl.col("stop").fill_null(4 * margin)).iter_rows()
    texts = (documents[doc].text[max(start - margin, 0) : stop + margin] for doc, start, stop in spans)
    return pl.Series("excerpt", [" ".join(text.split()) for text in texts], pl.String)
