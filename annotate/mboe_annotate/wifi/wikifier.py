"""Link texts with a fitted wikifier.

The steps are:

1. Two models score the mentions, the phrases that could be links: one chooses each one's entity, and the other gives a
   confidence in linking it.
2. The most confident mentions that do not overlap become links.
3. The user's own names override those links, and rules add names with initials and unlinked full names.
4. Coreference links short forms, such as "Curie" after "Marie Curie".

Long texts are cut into sections, which are processed in batches. `allowed` is a mask of the entities that may be
linked, and `found` has the matches of the user's own names.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import Columns
from mboe_annotate.batches.sections import Batch, in_batches
from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.kinds import NAMES
from mboe_annotate.entity_types.saved import NO_TYPES, types_missing_error
from mboe_annotate.fits.saved import manifest_of, open_fitted
from mboe_annotate.linking.linker import Link, Linker, only_allowed
from mboe_annotate.linking.own_links import with_own_links, without_blocked
from mboe_annotate.linking.short_forms import Document, WrittenName
from mboe_annotate.wifi import explaining, selection
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.initials import link_initials
from mboe_annotate.wifi.judging import Judge, Judged, places_of
from mboe_annotate.wifi.mentions import find_mentions
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.words import TokenTraits
from mboe_annotate.wifi.written_names import written_names
from mboe_core.arrays import Array
from mboe_core.saving.migrations.fits import check_can_type_new_names, runs_without_types
from mboe_dictionaries.own_names.matching import NameMatches

DISAMBIGUATOR = "disambiguator"
DETECTOR = "detector"
WIKIFIER = "wifi"
BASELINE = "most common sense"
# The name of each entity type, by its number. UNKNOWN is -1, so it gets the last entry.
_TYPES = np.array([*NAMES, None])


def _by_document(count: int, parts: list[Columns], make: Any) -> list[list[Any]]:
    """Turn tables into one list of records for each of `count` documents.

    The first column is `doc`, in ascending order. `make` builds a record from a row's other columns.
    """
    docs, *columns = Columns.joined(parts).values()
    rows = list(map(make, *(column.tolist() for column in columns)))
    return [rows[start:stop] for start, stop in pairwise(docs.searchsorted(np.arange(count + 1)).tolist())]


def _links(batch: Batch, words: TokenTraits, rows: Columns, chosen: Array) -> Columns:
    """Return the `chosen` rows as `doc` and the first fields of `Link`, with offsets in the whole texts."""
    links = Columns({name: rows[name][chosen] for name in ("first", "last", "skipped", "entity", "kind", "confidence")})
    meaning = {"entity": links["entity"], "type": _TYPES[links["kind"]], "confidence": links["confidence"]}
    return Columns(places_of(batch, words, links) | meaning)


class Wikifier(Linker):
    """The `Linker` of the method `wifi`, for one language."""

    def __init__(self, engine: Engine, lang: str) -> None:
        fitted = open_fitted(engine.folder, lang, WIKIFIER)
        super().__init__(engine.finder(fitted.lexicon))
        types = NO_TYPES if runs_without_types(fitted.manifest) else engine.types(lang)
        if not types:
            raise types_missing_error(engine.folder, lang)
        self.thresholds = fitted.manifest["thresholds"]
        self.counts = Counts(fitted.lexicon, fitted.arrays, types)
        graph = Graph._make(fitted[name] for name in Graph._fields)
        self.judge = Judge(self.counts, graph, Trees.load(fitted, DISAMBIGUATOR), Trees.load(fitted, DETECTOR))
        self._linking = engine.linking
        if engine.linking.unlinked:
            command = engine.folder.command(f"fit wifi --lang {lang}")
            check_can_type_new_names(fitted.manifest, manifest_of(engine.folder, lang, "types"), lang, command)

    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Return a row for each link in the texts. With no `threshold` for the confidence, the fitted one is used."""
        strings = texts.to_pylist()
        found = self.finder.own_names.find(texts) if self.finder.own_names else None
        least = self.thresholds[WIKIFIER] if threshold is None else threshold
        if self._linking.explain:
            return self._explained(strings, found, least, allowed)
        links = self.links(strings, self.judge.judged(strings, found), found, least)
        if not self._linking.unlinked:
            links = [[link for link in some if not link.is_unlinked] for some in links]
        return self.as_rows(strings, only_allowed(links, allowed))

    def _explained(
        self, texts: list[str], found: NameMatches | None, least: float, allowed: Array | None
    ) -> pl.DataFrame:
        """Link the texts at the threshold `least`, and return rows that also explain the mentions left unlinked."""
        mentions: dict[explaining.Place, explaining.Weighed] = {}

        def noted(batch: Judged) -> Judged:
            mentions.update(explaining.weighed(batch, least))
            return batch

        links = self.links(texts, map(noted, self.judge.judged(texts, found)), found, least)
        return explaining.explained(
            self, texts, links, mentions, found.blocked_names() if found else (), least, allowed
        )

    def links(
        self, texts: list[str], batches: Iterable[Judged], found: NameMatches | None, threshold: float
    ) -> list[list[Link]]:
        """Return each text's links, from the models' output `batches`. A name with no page is a link with no entity."""
        chosen = []
        written = []
        for batch, mentions, _, scored in batches:
            chosen.append(_links(batch, mentions.words, scored, selection.most_confident(scored, threshold)))
            part = written_names(self.counts, mentions.words, scored)
            doc = part["doc"]
            part |= {name: part[name] + batch.offsets[doc] for name in ("start", "core", "stop")}
            written.append(Columns(part, doc=batch.sources[doc]))
        links = _by_document(len(texts), chosen, Link)
        names = _by_document(len(texts), written, WrittenName)
        if found and self.finder.own_names:
            links = with_own_links(self.lexicon, texts, links, self.finder.own_names, found)
        settings = self.counts.types.short_names, self.lexicon.is_inflected
        # Each document edits its list of `links` in place.
        documents = [Document(text, some, *settings) for text, some in zip(texts, links, strict=True)]
        link_initials(self.counts, documents, names, threshold)
        for document, some in zip(documents, names, strict=True):
            if some:
                document.add_full_names(some, threshold)
                document.add_short_forms(some, threshold, self._linking.unlinked or self._linking.explain)
        return without_blocked(self.lexicon, texts, links, found) if found else links

    def link_most_common_senses(self, texts: pa.Array) -> pl.DataFrame:
        """Link by the baseline: the longest phrases over a link probability, each to its most common sense."""
        strings = texts.to_pylist()
        parts = []
        for batch in in_batches(strings):
            words = TokenTraits(self.counts, self.lexicon.scan(batch.texts))
            rows = selection.most_common_senses(self.counts, find_mentions(self.counts, words))
            parts.append(_links(batch, words, rows, selection.longest(rows, self.thresholds[BASELINE])))
        return self.as_rows(strings, _by_document(len(strings), parts, Link))
