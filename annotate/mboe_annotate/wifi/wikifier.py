"""A fitted wikifier at work."""

from collections.abc import Sequence

import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.entity_types.saved import EntityTypes, names_of
from mboe_annotate.linker import LINKS, as_links, only_allowed, with_own_links, without_blocked
from mboe_annotate.saved_fits import Fitted, NotFitted
from mboe_annotate.sections import batched, in_sources, sections
from mboe_annotate.short_forms import with_famous_surnames, with_short_forms
from mboe_annotate.wifi import features, selection
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.lone_words import lone_words
from mboe_annotate.wifi.mentions import find_mentions
from mboe_annotate.wifi.models import disambiguate, with_confidence
from mboe_annotate.wifi.names import doubting_common_concepts, favouring_names
from mboe_annotate.wifi.trees import Trees
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.own_names.matching import Found, NameMatcher

DISAMBIGUATOR, DETECTOR = "disambiguator.npz", "detector.npz"
WITH_TYPES = 3
_PLACES = pl.Schema({name: LINKS[name] for name in ("doc", "start", "stop")})
WIKIFIER, BASELINE = "wifi", "most common sense"


class Wikifier:
    """One of the first two formats was fitted without types, and keeps to the rules that it was tuned with."""

    def __init__(self, fitted: Fitted, types: EntityTypes | None) -> None:
        self.lexicon, self._thresholds = fitted.lexicon, fitted.manifest["thresholds"]
        self._types = types if fitted.manifest["format"] >= WITH_TYPES else None
        if fitted.manifest["format"] >= WITH_TYPES and not types:
            command = f"mboe fit types --lang {self.lexicon.lang}"
            raise NotFitted(f"The wikifier in {fitted.path} has lost its types. Run `{command}`.", command)
        self._counts = Counts(fitted.lexicon, fitted.arrays, self._types)
        self._graph = Graph._make(fitted.arrays[name] for name in Graph._fields)
        self._disambiguator, self._detector = (Trees.load(fitted.path / name) for name in (DISAMBIGUATOR, DETECTOR))

    def items(self) -> Array:
        return self.lexicon.items

    def link(
        self, texts: Sequence[str], threshold: float | None, allowed: Array | None, own: NameMatcher | None
    ) -> pl.DataFrame:
        least, types = self._thresholds[WIKIFIER] if threshold is None else threshold, self._types
        parts, words = [], []
        for batch in batched(sections(texts)):
            scan = self.lexicon.scan(batch["text"])
            chosen = selection.most_confident(self._scored(scan, own.find(batch["text"]) if own else None), least)
            parts.append(_placed(scan, batch, chosen if types else selection.with_surnames(self._counts, scan, chosen)))
            if types:
                words.append(in_sources(lone_words(self._counts, types, scan), batch).cast(_PLACES))
        links, found = pl.concat(parts), own and own.find(pl.Series(texts, dtype=pl.String))
        if own and found:
            links = with_own_links(self.lexicon, links, own, found)
        if types:
            all_words = pl.concat(words)
            links = with_famous_surnames(self.lexicon, types, links, all_words, least)
            links = with_short_forms(self.lexicon, links, all_words)
            # What the user blocks does not come back as a short form.
            links = found.without_blocked_names(without_blocked(self.lexicon, links, found)) if found else links
        return only_allowed(as_links(links).sort("doc", "start"), allowed)

    def _scored(self, scan: Scan, found: Found | None) -> pl.DataFrame:
        """Each mention's likeliest sense, with the confidence in linking it."""
        mentions, senses = find_mentions(self._counts, scan)
        rows = features.of_senses(self._counts, self._graph, scan, mentions, senses, pl.col("is_linkable"))
        if found:
            spans = scan.mention_spans(*(rows[name].to_numpy() for name in ("first", "last", "skipped")))
            rows = without_blocked(self.lexicon, rows.hstack(spans), found).drop(spans.columns)
            rows = rows.with_columns(rank=pl.int_range(pl.len()).over("mention"))
        chosen = features.of_links(self._counts, scan, disambiguate(self._disambiguator, rows))
        return doubting_common_concepts(favouring_names(with_confidence(self._detector, chosen)))

    def link_most_common_senses(self, texts: Sequence[str]) -> pl.DataFrame:
        """The baseline: the longest phrases over a link probability, each with its most common sense."""
        parts = []
        for batch in batched(sections(texts)):
            scan = self.lexicon.scan(batch["text"])
            rows = selection.most_common_senses(*find_mentions(self._counts, scan)).filter(pl.col("kind") != CALENDAR)
            parts.append(_placed(scan, batch, selection.longest(rows, self._thresholds[BASELINE])))
        return as_links(pl.concat(parts))


def _placed(scan: Scan, batch: pl.DataFrame, chosen: pl.DataFrame) -> pl.DataFrame:
    """Rows of LINKS and `is_firm`, with places in the whole texts."""
    spans = scan.mention_spans(*(chosen[name].to_numpy() for name in ("first", "last", "skipped")))
    kinds = names_of(chosen["kind"].to_numpy())
    links = as_links(in_sources(chosen.select("doc", "entity", "confidence", kinds).hstack(spans), batch))
    return links.with_columns(chosen.select(selection.IS_FIRM).to_series())
