"""Linking the names that a tagger finds."""

from collections.abc import Sequence
from typing import Protocol

import polars as pl

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.linker import LINKS, as_links, only_allowed, with_own_links, without_blocked
from mboe_annotate.nea.tokens import Name
from mboe_annotate.sections import in_sources, sections
from mboe_annotate.short_forms import with_short_forms
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher

_NAMES = {name: LINKS[name] for name in ("doc", "text", "start", "stop", "type", "confidence")}
# What other schemes of tags call the types.
_SAME_AS = {"PERSON": "PER", "PERS": "PER", "ORGANIZATION": "ORG", "LOCATION": "LOC", "GPE": "LOC", "FAC": "LOC"}
# The types of page that each tag fits. A place's name may stand for its team, and "French" is a name of France.
_FITS = {"PER": ["PER"], "ORG": ["ORG", "LOC"], "LOC": ["LOC", "ORG"], "MISC": ["MISC", "LOC", "ORG", "none"]}
# The tagger or a page's type may be wrong, so in the confidence a sense that does not fit still weighs this much.
MISFIT = 0.2
# A page whose type is less sure than this fits any tag.
UNSURE = 0.5


class Tagger(Protocol):
    def tag(self, texts: Sequence[str]) -> list[list[Name]]: ...


class NameLinker:
    """Without `types`, any page fits a name, and the confidence is the tagger's alone."""

    def __init__(self, lexicon: Lexicon, tagger: Tagger, types: EntityTypes | None) -> None:
        self.lexicon, self._tagger, self._types = lexicon, tagger, types

    def items(self) -> Array:
        return self.lexicon.items

    def _tagged(self, texts: Sequence[str]) -> pl.DataFrame:
        parts = sections(texts)
        pieces = parts["text"].to_list()
        found = [
            (doc, pieces[doc][name[0] : name[1]], *name)
            for doc, names in enumerate(self._tagger.tag(pieces))
            for name in names
            if name[1] > name[0]
        ]
        return in_sources(pl.DataFrame(found, _NAMES, orient="row"), parts).with_row_index("name")

    def _fitting(self, senses: pl.DataFrame, types: EntityTypes) -> pl.DataFrame:
        """The senses that fit their name's tag, each with its `share` of the name's links."""
        tag = pl.col("type").str.to_uppercase().replace(_SAME_AS)
        fits = tag.replace_strict(_FITS, default=None).list.contains(types.names(senses["page_id"]).fill_null("none"))
        senses = senses.with_columns(
            fits=fits.fill_null(True) | pl.Series(types.confidence(senses["page_id"].to_numpy()) < UNSURE)
        )
        weight = pl.col("commonness") * pl.when("fits").then(1).otherwise(MISFIT)
        return senses.with_columns(share=weight / weight.sum().over("name")).filter("fits")

    def link(
        self, texts: Sequence[str], threshold: float | None, allowed: Array | None, own: NameMatcher | None
    ) -> pl.DataFrame:
        """A name takes the page with that title, or else the one that it is most often linked to."""
        names, found = self._tagged(texts), own and own.find(pl.Series(texts, dtype=pl.String))
        senses = names.join(self.lexicon.senses(names["text"].unique()), "text", maintain_order="left_right")
        senses = without_blocked(self.lexicon, senses, found) if found else senses
        senses = self._fitting(senses, self._types) if self._types else senses.with_columns(share=1.0)
        chosen = senses.sort(pl.col("title") != pl.col("text"), maintain_order=True).unique("name", keep="first")
        links = names.join(chosen.select("name", "entity", "share"), "name", "left")
        links = as_links(links.with_columns(pl.col("confidence") * pl.col("share").fill_null(1)))
        if own and found:
            links = with_own_links(self.lexicon, links, own, found)
        if self._types:
            links = with_short_forms(self.lexicon, links.with_columns(is_firm=False), _lone_words(links))
            links = without_blocked(self.lexicon, as_links(links), found) if found else as_links(links)
        return only_allowed(links.filter(pl.col("confidence") >= (threshold or 0)).sort("doc", "start"), allowed)


def _lone_words(links: pl.DataFrame) -> pl.DataFrame:
    """The names that are one word. A place is not the short form of a person."""
    words = links.filter(~pl.col("text").str.contains("[ ・]") & (pl.col("type") != "LOC"))
    return words.select("doc", "start", "stop", "text", name_like=1.0, ends_other_name=False, is_in_brackets=False)
