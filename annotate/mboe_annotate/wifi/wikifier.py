"""A fitted wikifier at work."""

from collections.abc import Callable, Sequence

import polars as pl

from mboe_annotate.linker import as_links
from mboe_annotate.saved_fits import Fitted
from mboe_annotate.sections import batched, in_sources, sections
from mboe_annotate.wifi import features, selection
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.mentions import find_mentions
from mboe_annotate.wifi.models import disambiguate, with_confidence
from mboe_annotate.wifi.names import favouring_names
from mboe_annotate.wifi.trees import Trees
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Scan

DISAMBIGUATOR, DETECTOR = "disambiguator.npz", "detector.npz"
WIKIFIER, BASELINE = "wifi", "most common sense"


class Wikifier:
    def __init__(self, fitted: Fitted) -> None:
        self.lexicon, self._thresholds = fitted.lexicon, fitted.manifest["thresholds"]
        self._counts = Counts(fitted.lexicon, fitted.arrays)
        self._graph = Graph._make(fitted.arrays[name] for name in Graph._fields)
        self._disambiguator, self._detector = (Trees.load(fitted.path / name) for name in (DISAMBIGUATOR, DETECTOR))

    def items(self) -> Array:
        return self.lexicon.items

    def link(self, texts: Sequence[str], threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        def choose(scan: Scan) -> pl.DataFrame:
            mentions, senses = find_mentions(self._counts, scan)
            rows = features.of_senses(self._counts, self._graph, scan, mentions, senses, pl.col("is_linkable"))
            chosen = features.of_links(self._counts, scan, disambiguate(self._disambiguator, rows))
            chosen = favouring_names(with_confidence(self._detector, chosen))
            least = self._thresholds[WIKIFIER] if threshold is None else threshold
            links = selection.most_confident(chosen, least)
            return selection.with_surnames(self._counts, scan, links)

        links = self._run(texts, choose)
        return links if allowed is None else links.filter(allowed[links["entity"].to_numpy()])

    def link_most_common_senses(self, texts: Sequence[str]) -> pl.DataFrame:
        """The baseline: the longest phrases over a link probability, each with its most common sense."""

        def choose(scan: Scan) -> pl.DataFrame:
            rows = selection.most_common_senses(*find_mentions(self._counts, scan))
            return selection.longest(rows, self._thresholds[BASELINE])

        return self._run(texts, choose)

    def _run(self, texts: Sequence[str], choose: Callable[[Scan], pl.DataFrame]) -> pl.DataFrame:
        found = []
        for batch in batched(sections(texts)):
            scan = self.lexicon.scan(batch["text"])
            links = choose(scan).select("doc", "first", "last", "skipped", "entity", "confidence")
            spans = scan.spans(links["first"].to_numpy(), links["last"].to_numpy())
            spans = spans.with_columns(pl.col("start") + links["skipped"], pl.col("text").str.slice(links["skipped"]))
            found.append(as_links(in_sources(links.hstack(spans), batch)))
        return pl.concat(found)
