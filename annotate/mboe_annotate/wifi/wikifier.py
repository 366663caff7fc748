"""A fitted wikifier at work."""

import polars as pl

from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.filtering import without_types
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.entity_types.saved import NO_TYPES, names_of
from mboe_annotate.linker import LINKS, Linker, as_links, only_allowed, with_own_links, without_blocked
from mboe_annotate.saved_fits import open_fitted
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
from mboe_dictionaries.own_names.matching import NameMatches

DISAMBIGUATOR, DETECTOR = "disambiguator", "detector"
_PLACES = pl.Schema({name: LINKS[name] for name in ("doc", "start", "stop")})
WIKIFIER, BASELINE = "wifi", "most common sense"


class Wikifier(Linker):
    def __init__(self, engine: Engine, lang: str) -> None:
        fitted = open_fitted(engine.folder, lang, WIKIFIER)
        super().__init__(engine.finder(fitted.lexicon))
        if not (types := engine.types(lang) if fitted.manifest["uses_types"] else NO_TYPES):
            raise without_types(engine.folder, lang)
        self._thresholds, self._counts = fitted.manifest["thresholds"], Counts(fitted.lexicon, fitted.arrays, types)
        self._graph = Graph._make(fitted[name] for name in Graph._fields)
        self._disambiguator, self._detector = Trees.load(fitted, DISAMBIGUATOR), Trees.load(fitted, DETECTOR)

    def link(self, texts: pl.Series, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        least, own_names = self._thresholds[WIKIFIER] if threshold is None else threshold, self.finder.own_names
        found = own_names.find(texts) if own_names else None
        chosen, lone = [], []
        for batch in batched(sections(texts)):
            scan = self.lexicon.scan(batch["text"])
            chosen.append(_placed(scan, batch, selection.most_confident(self._scored(scan, batch, found), least)))
            lone.append(in_sources(lone_words(self._counts, self._counts.types, scan), batch).cast(_PLACES))
        links, words = pl.concat(chosen), pl.concat(lone)
        if own_names and found:
            links = with_own_links(self.lexicon, links, own_names, found)
        links = with_famous_surnames(self.lexicon, self._counts.types, links, words, least)
        links = with_short_forms(self.lexicon, links, words)
        if found:
            # What the user blocks does not come back as a short form.
            links = found.without_blocked_names(without_blocked(self.lexicon, links, found))
        return self.described(only_allowed(as_links(links).sort("doc", "start"), allowed))

    def _scored(self, scan: Scan, batch: pl.DataFrame, found: NameMatches | None) -> pl.DataFrame:
        """Each mention's likeliest sense, with the confidence in linking it."""
        mentions, senses = find_mentions(self._counts, scan)
        rows = features.of_senses(self._counts, self._graph, scan, mentions, senses, pl.col("is_linkable"))
        if found:
            spans = scan.mention_spans(*(rows[name].to_numpy() for name in ("first", "last", "skipped")))
            placed = in_sources(rows.select("doc", "entity").hstack(spans), batch).with_row_index("row")
            rows = rows[without_blocked(self.lexicon, placed, found)["row"]]
            rows = rows.with_columns(rank=pl.int_range(pl.len()).over("mention"))
        chosen = features.of_links(self._counts, scan, disambiguate(self._disambiguator, rows))
        return doubting_common_concepts(favouring_names(with_confidence(self._detector, chosen)))

    def link_most_common_senses(self, texts: pl.Series) -> pl.DataFrame:
        """The baseline: the longest phrases over a link probability, each with its most common sense."""
        parts = []
        for batch in batched(sections(texts)):
            scan = self.lexicon.scan(batch["text"])
            rows = selection.most_common_senses(*find_mentions(self._counts, scan)).filter(pl.col("kind") != CALENDAR)
            parts.append(_placed(scan, batch, selection.longest(rows, self._thresholds[BASELINE])))
        return self.described(pl.concat(parts))


def _placed(scan: Scan, batch: pl.DataFrame, chosen: pl.DataFrame) -> pl.DataFrame:
    """Rows of LINKS and `is_firm`, with places in the whole texts."""
    spans = scan.mention_spans(*(chosen[name].to_numpy() for name in ("first", "last", "skipped")))
    kinds = names_of(chosen["kind"].to_numpy())
    links = as_links(in_sources(chosen.select("doc", "entity", "confidence", kinds).hstack(spans), batch))
    return links.with_columns(chosen.select(selection.IS_FIRM).to_series())
