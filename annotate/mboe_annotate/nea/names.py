"""Linking the names that a tagger finds."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, Protocol
from weakref import WeakValueDictionary

import polars as pl
import pyarrow as pa

from mboe_annotate.batches.sections import sections
from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.name_parts import parts_of
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import NotFitted, is_fitted, open_saved
from mboe_annotate.linking import short_forms
from mboe_annotate.linking.linker import LINKS, NO_ENTITY, Link, Linker, only_allowed
from mboe_annotate.linking.own_links import is_blocked, with_own_links, without_blocked
from mboe_annotate.methods import ADABOOST_TAGGER
from mboe_annotate.nea.crf import MODEL_FILE, CrfTagger
from mboe_annotate.nea.sentences import TaggedName
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import warn_once
from mboe_dictionaries.lexicon import open_lexicon

_NAMES = {name: LINKS[name] for name in ("doc", "text", "start", "stop", "type", "confidence")}
# What other schemes of tags call the types.
_SAME_AS = {"PERSON": "PER", "PERS": "PER", "ORGANIZATION": "ORG", "LOCATION": "LOC", "GPE": "LOC", "FAC": "LOC"}
# The types of page that each tag fits. A place's name may stand for its team, and "French" is a name of France.
_FITS = {"PER": ["PER"], "ORG": ["ORG", "LOC"], "LOC": ["LOC", "ORG"], "MISC": ["MISC", "LOC", "ORG", "none"]}
# The tagger or a page's type may be wrong, so in the confidence a sense that does not fit still weighs this much.
MISFIT = 0.2
# A page whose type is less sure than this fits any tag.
UNSURE = 0.5
# By name and device. Languages share a model for as long as any of them uses it.
_pretrained = WeakValueDictionary[tuple[str, str | None], Any]()


class Tagger(Protocol):
    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]: ...


def open_tagger(folder: DataFolder, lang: str) -> Tagger:
    if not is_fitted(folder, lang, "ner"):
        command = folder.command(f"fit ner --lang {lang}")
        raise NotFitted(
            f"The method nea has no tagger for '{lang}' in {folder.root}. "
            f"Run {command}, or give `mboe annotate` a Hugging Face model with --tagger.",
            command,
        )
    saved = open_saved(folder, lang, "ner")
    if (trained := saved.manifest["written_in"]) != lang:
        warn_once(f"The tagger in {saved.path} was trained on text in '{trained}', and is run on '{lang}'.")
    if saved.manifest["algorithm"] == "adaboost":
        tagger: Tagger = resolve_name(ADABOOST_TAGGER)(saved)
        return tagger
    return CrfTagger((saved.path / MODEL_FILE).read_bytes())


def _chosen_tagger(engine: Engine, lang: str) -> Tagger:
    taggers = engine.linking.taggers
    device = engine.linking.device
    if not (name := taggers.get(lang, taggers.get(None))):
        return open_tagger(engine.folder, lang)
    from mboe_annotate.nea.pretrained import PretrainedTagger

    tagger: PretrainedTagger = _pretrained.get((name, device)) or PretrainedTagger(name, device)
    _pretrained[name, device] = tagger
    tagger.check_language(engine.folder, lang)
    return tagger


class NameLinker(Linker):
    """In a language without types, any page fits a name, and the confidence is the tagger's alone."""

    def __init__(self, engine: Engine, lang: str) -> None:
        super().__init__(engine.finder(open_lexicon(engine.folder, lang)))
        self._tagger = _chosen_tagger(engine, lang)
        self._types = engine.types(lang)
        if not self._types and engine.folder.is_built(lang):
            command = engine.folder.command(f"fit types --lang {lang}")
            warn_once(f"Any page may take a name in '{lang}'. To keep to its type, run {command}.")

    def _tagged(self, texts: list[str]) -> pl.DataFrame:
        parts = list(sections(texts))
        tagged = self._tagger.tag([part.text for part in parts])
        found = [
            (part.source, part.text[start:stop], part.offset + start, part.offset + stop, kind, confidence)
            for part, names in zip(parts, tagged, strict=True)
            for start, stop, kind, confidence in names
            if stop > start
        ]
        return pl.DataFrame(found, _NAMES, orient="row").with_row_index("name")

    def _fitting(self, senses: pl.DataFrame, types: EntityTypes) -> pl.DataFrame:
        """The senses that fit their name's tag, each with its `share` of the name's links."""
        tag = pl.col("type").str.to_uppercase().replace(_SAME_AS)
        fits = tag.replace_strict(_FITS, default=None).list.contains(types.names(senses["page_id"]).fill_null("none"))
        senses = senses.with_columns(
            fits=fits.fill_null(True) | pl.Series(types.confidence(senses["page_id"].to_numpy()) < UNSURE)
        )
        weight = pl.col("commonness") * pl.when("fits").then(1).otherwise(MISFIT)
        return senses.with_columns(share=weight / weight.sum().over("name")).filter("fits")

    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """A name takes the page with that title, or else the one that it is most often linked to."""
        own_names = self.finder.own_names
        strings = texts.to_pylist()
        names = self._tagged(strings)
        found = own_names and own_names.find(texts)
        senses = names.join(self.lexicon.senses(names["text"].unique()), "text", maintain_order="left_right")
        senses = self._fitting(senses, self._types) if self._types else senses.with_columns(share=1.0)
        # A blocked sense keeps its share, so the next one is no surer for it.
        senses = senses.filter(~is_blocked(self.lexicon, senses, found)) if found else senses
        chosen = senses.sort(pl.col("title") != pl.col("text"), maintain_order=True).unique("name", keep="first")
        rows = names.join(chosen.select("name", "entity", "share"), "name", "left", maintain_order="left")
        entity = pl.col("entity").fill_null(NO_ENTITY)
        confidence = pl.col("confidence") * pl.col("share").fill_null(1)
        links: list[list[Link]] = [[] for _ in strings]
        for doc, *link in rows.select("doc", "start", "stop", entity, "type", confidence).iter_rows():
            links[doc].append(Link(*link))
        if own_names and found:
            links = with_own_links(self.lexicon, strings, links, own_names, found)
        if self._types:
            for text, some in zip(strings, links, strict=True):
                document = short_forms.Document(text, some, self._types.short_names, self.lexicon.is_inflected)
                document.add_short_forms(_lone_words(text, some), 1)
        links = without_blocked(self.lexicon, strings, links, found) if found else links
        links = [[link for link in some if link.confidence >= (threshold or 0)] for some in links]
        return self.as_rows(strings, only_allowed(links, allowed))


def _lone_words(text: str, links: list[Link]) -> list[short_forms.WrittenName]:
    """The names that are one word. A place is not the short form of a person."""
    words = (link for link in links if link.type != "LOC" and len(parts_of(text[link.start : link.stop])) == 1)
    return [short_forms.WrittenName(word.start, word.start, word.stop) for word in words]
