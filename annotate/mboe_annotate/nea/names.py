"""The linking method `nea` (named entity annotation): a tagger finds names, and each is looked up in the dictionary.

A name's *senses* are the entities that the wiki links that phrase to, and a sense's *commonness* is its share of those
links. The *lexicon* is the language's dictionary, which numbers its entities. *Own names* are the entries of a user's
own dictionary (`--names`), which add or block names.
"""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
import polars as pl

from mboe_annotate.batches.columns import indexes_in
from mboe_annotate.batches.sections import sections
from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.kinds import LOC, PER, TAG_ALIASES, standard_type
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import NotFitted, is_fitted, open_saved
from mboe_annotate.linking.linker import LINKS, NO_ENTITY, Links, SpanLinker
from mboe_annotate.linking.own_links import OwnLinks
from mboe_annotate.methods import ADABOOST_TAGGER
from mboe_annotate.nea.crf import MODEL_FILE, CrfTagger
from mboe_annotate.nea.sentences import TaggedName
from mboe_annotate.wifi.candidates import Evidence, of_links, span_keys
from mboe_annotate.wifi.coreference import referring_back
from mboe_annotate.wifi.words import blank_text
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import warn_once
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.lexicon import open_lexicon

_NAME_COLUMNS = {name: LINKS[name] for name in ("doc", "text", "start", "stop", "type", "confidence")}
# The types of page that each tag allows. A place's name may stand for its team, and "French" is a name of France.
_COMPATIBLE_TYPES = {
    "PER": ["PER"],
    "ORG": ["ORG", "LOC"],
    "LOC": ["LOC", "ORG"],
    "MISC": ["MISC", "LOC", "ORG", "none"],
}
# The tagger or a page's type may be wrong, so a sense of the wrong type still takes this much weight from the others.
INCOMPATIBLE_WEIGHT = 0.2
# A page whose type is less sure than this is compatible with any tag.
MIN_TYPE_CONFIDENCE = 0.5
# Hugging Face models, by name and device. Languages share a model for as long as any of them uses it.
_loaded_models = WeakValueDictionary[tuple[str, str | None], Any]()


class Tagger(Protocol):
    """A named entity recogniser, which returns the (start, stop, type, confidence) of the names in each text."""

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]: ...


def open_tagger(folder: DataFolder, lang: str) -> Tagger:
    """Open the tagger that `mboe fit ner` saved for a language."""
    if not is_fitted(folder, lang, "ner"):
        command = folder.command(f"fit ner --lang {lang}")
        raise NotFitted(
            f"The method nea has no tagger for '{lang}' in {folder.root}. "
            f"Run {command}, or give `mboe annotate` a Hugging Face model with --tagger.",
            command,
        )
    saved = open_saved(folder, lang, "ner")
    training_lang = saved.manifest["written_in"]
    if training_lang != lang:
        warn_once(f"The tagger in {saved.path} was trained on text in '{training_lang}', and is run on '{lang}'.")
    if saved.manifest["algorithm"] == "adaboost":
        # This class is imported by its name, since it lives with the code that reproduces the papers.
        tagger: Tagger = resolve_name(ADABOOST_TAGGER)(saved)
        return tagger
    return CrfTagger((saved.path / MODEL_FILE).read_bytes())


def _chosen_tagger(engine: Engine, lang: str) -> Tagger:
    """Return the Hugging Face model that the user named for this language or for all, or else the fitted tagger."""
    taggers = engine.linking.taggers  # by language; the key None stands for all the others
    device = engine.linking.device
    name = taggers.get(lang, taggers.get(None))
    if not name:
        return open_tagger(engine.folder, lang)
    # This imports transformers, which is slow to load and may not be installed.
    from mboe_annotate.nea.pretrained import PretrainedTagger

    tagger: PretrainedTagger = _loaded_models.get((name, device)) or PretrainedTagger(name, device)
    _loaded_models[name, device] = tagger
    # This warns if the model's card does not list the language.
    tagger.check_language(engine.folder, lang)
    return tagger


class NameLinker(SpanLinker):
    """The linker of the method `nea`, in one language.

    If the language's entity types are not fitted, a name may take a page of any type, and its confidence is the
    tagger's alone.
    """

    def __init__(self, engine: Engine, lang: str) -> None:
        # This sets `self.lexicon`, and `self.finder`, which holds the own names.
        super().__init__(engine.finder(open_lexicon(engine.folder, lang)))
        self._tagger = _chosen_tagger(engine, lang)
        self._types = engine.types(lang)
        if not self._types and engine.folder.is_built(lang):  # types can only be fitted on a build
            command = engine.folder.command(f"fit types --lang {lang}")
            warn_once(f"Any page may take a name in '{lang}'. To keep to its type, run {command}.")

    def _tag_names(self, texts: list[str]) -> pl.DataFrame:
        """Run the tagger, and return a row of _NAME_COLUMNS for each name, numbered by the column `name`."""
        # Long texts are cut up. A part's `source` is the position of its text, and `offset` is its start in there.
        parts = list(sections(texts))
        tagged = self._tagger.tag([part.text for part in parts])
        rows = [
            (part.source, part.text[start:stop], part.offset + start, part.offset + stop, entity_type, confidence)
            for part, names in zip(parts, tagged, strict=True)
            for start, stop, entity_type, confidence in names
            if stop > start
        ]
        return pl.DataFrame(rows, _NAME_COLUMNS, orient="row").with_row_index("name")

    def _compatible_senses(self, senses: pl.DataFrame, types: EntityTypes) -> pl.DataFrame:
        """Keep the senses whose page's type is allowed by the name's tag, or is too uncertain to rule them out.

        `senses` has a row for each name and sense, with the name's number in `name` and its tag in `type`.
        Each gains a `share`: its commonness, renormalised with the incompatible senses at INCOMPATIBLE_WEIGHT.
        """
        tag = pl.col("type").str.to_uppercase().replace(TAG_ALIASES)
        page_types = types.names(senses["page_id"]).fill_null("none")
        allowed_types = tag.replace_strict(_COMPATIBLE_TYPES, default=None)
        is_allowed = allowed_types.list.contains(page_types).fill_null(True)  # an unknown tag allows any type
        is_unsure = pl.Series(types.confidence(senses["page_id"].to_numpy()) < MIN_TYPE_CONFIDENCE)
        senses = senses.with_columns(is_compatible=is_allowed | is_unsure)
        weight = pl.col("commonness") * pl.when("is_compatible").then(1).otherwise(INCOMPATIBLE_WEIGHT)
        return senses.with_columns(share=weight / weight.sum().over("name")).filter("is_compatible")

    def _disambiguate(self, names: pl.DataFrame, own: OwnLinks | None) -> Links:
        """Return a link for every row of `_tag_names`. A name with no usable sense gets NO_ENTITY.

        A name takes the page that has it as its title, or else its most common sense. The confidence is the tagger's,
        times the share of that sense.
        """
        # Each name gets a row for each sense, with its entity, title, page_id and commonness, the most common first.
        senses = names.join(self.lexicon.senses(names["text"].unique()), "text", maintain_order="left_right")
        senses = self._compatible_senses(senses, self._types) if self._types else senses.with_columns(share=1.0)
        if own:
            # The shares are not renormalised, so blocking a sense makes the next one no more confident.
            senses = senses.filter(~own.is_blocked(_as_links(senses)))
        exact_titles_first = senses.sort(pl.col("title") != pl.col("text"), maintain_order=True)
        chosen = exact_titles_first.unique("name", keep="first")
        rows = names.join(chosen.select("name", "entity", "share"), "name", "left", maintain_order="left")
        entity = pl.col("entity").fill_null(NO_ENTITY)
        confidence = pl.col("confidence") * pl.col("share").fill_null(1)
        return _as_links(rows.with_columns(entity, confidence))

    def _with_short_forms(self, clean: Cleaned, links: Links) -> Links:
        """Give each name that is a short form of a fuller one the meaning of that one, as the generators propose it.

        A person's name and an acronym replace any sense of the name's own, unless it is tagged as a place. Another
        short form only fills in for a name that has no page.
        """
        text = blank_text(self.lexicon.scan(clean.texts, with_keys=False))
        standard_types = [tag and standard_type(tag) for tag in links.type]
        names = of_links(text.tokens, links._replace(type=np.array(standard_types, object)))
        proposed = referring_back(self.lexicon, text, names)
        proposed = proposed[(proposed["kind"] != PER).argsort(kind="stable")]
        rows = indexes_in(span_keys(proposed), span_keys(names))
        is_open = (rows < len(proposed)) & (links.entity >= NO_ENTITY) & (names["kind"] != LOC)
        short = np.flatnonzero(is_open)
        proposed = proposed[rows[short]]
        is_strong = (proposed["kind"] == PER) | (proposed["evidence"][:, Evidence.ACRONYM] > 0)
        is_taken = is_strong | (links.entity[short] == NO_ENTITY)
        sources = np.arange(len(names))
        sources[short[is_taken]] = names["first"].searchsorted(proposed["antecedent"][is_taken])
        return links.take(sources)._replace(doc=links.doc, start=links.start, stop=links.stop)

    def links(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> Links:
        """Tag the names, choose each one's sense, apply the user's own names, and resolve short forms."""
        own = OwnLinks(self, self.finder.own_names, clean) if self.finder.own_names else None
        links = self._disambiguate(self._tag_names(clean.texts.to_pylist()), own)
        links = self._with_short_forms(clean, own.laid_over(links) if own else links)
        if own:
            # A short form may have taken a sense that is blocked for it.
            links = links.take(~own.is_blocked(links))
        links = links.take(links.confidence >= (threshold or 0))
        return links if allowed is None else links.take(links.is_allowed(allowed))


def _as_links(rows: pl.DataFrame) -> Links:
    return Links._make(rows[name].to_numpy() for name in Links._fields)
