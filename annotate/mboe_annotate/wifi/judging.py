"""Run the wikifier's two models over texts.

A mention is a phrase that could be a link, and its senses are the entities that it may mean. The disambiguator gives
each sense a probability, its `certainty`. The detector gives the winning sense a `confidence` that linking is right.
Long texts are cut into sections, which are processed in batches.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.batches.sections import Batch, in_batches
from mboe_annotate.linking.own_links import is_blocked
from mboe_annotate.wifi import features
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.mentions import Mentions, find_mentions
from mboe_annotate.wifi.models import likeliest, with_certainty, with_confidence
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.words import TokenTraits
from mboe_core.native.frames import frame
from mboe_dictionaries.own_names.matching import NameMatches


class Judged(NamedTuple):
    """The two models' output for one batch of sections."""

    batch: Batch
    mentions: Mentions
    senses: Columns  # each with its `certainty`, and `is_open`, which is false if the user's names block it
    scored: Columns  # each mention's likeliest open sense, with the `confidence` in linking it


def places_of(batch: Batch, words: TokenTraits, rows: Columns) -> Columns:
    """Return each row's `doc`, `start` and `stop`: its text's index, and its character offsets in that whole text.

    The rows have a span of the batch's tokens, from `first` up to `last`, and the length `skipped` of any prefix that
    is in the first token but not in the mention.
    """
    tokens = words.scan.tokens
    doc = words.scan.tokens.doc[rows["first"]]
    start = tokens.start[rows["first"]] + rows["skipped"]
    stop = tokens.stop[rows["last"] - 1]
    return Columns(doc=batch.sources[doc], start=start + batch.offsets[doc], stop=stop + batch.offsets[doc])


class Judge(NamedTuple):
    """The two models, with the statistics that their features come from."""

    counts: Counts
    graph: Graph
    disambiguator: Trees
    detector: Trees

    def judged(self, texts: list[str], found: NameMatches | None) -> Iterator[Judged]:
        """Yield the models' output for each batch.

        `found` has the matches of the user's own names, which may block some senses.
        """
        for batch in in_batches(texts):
            mentions = find_mentions(self.counts, TokenTraits(self.counts, self.counts.lexicon.scan(batch.texts)))
            senses = features.of_senses(self.counts, self.graph, mentions, mentions.rows["is_linkable"])
            # Blocking comes after the softmax, so that blocking one sense does not make the next one more certain.
            senses = with_certainty(self.disambiguator, senses)
            senses["is_open"] = np.ones(senses.size, np.bool_)
            if found:
                places = places_of(batch, mentions.words, mentions.rows).take(senses["mention"])
                senses["is_open"] = ~is_blocked(
                    self.counts.lexicon, frame(places | {"entity": senses["entity"]}), found
                )
            chosen = features.of_links(self.counts, mentions, likeliest(senses, senses["is_open"]))
            yield Judged(batch, mentions, senses, with_confidence(self.detector, chosen))
