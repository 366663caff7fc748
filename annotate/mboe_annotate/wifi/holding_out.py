"""Compute training examples from articles that are held out, so that their own links do not leak into their features.

An article is held out by subtracting it from the counts and hiding it in the link graph. An occurrence is any match of
a dictionary phrase, a mention is one that could be a link, and its senses are the entities that it may mean. A
candidate pairs a phrase with one such entity.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl

from mboe_annotate.batches.columns import Columns, hash_pairs
from mboe_annotate.batches.sections import BATCH_CHARACTERS, SECTION_CHARACTERS, sections
from mboe_annotate.wifi import features
from mboe_annotate.wifi.articles import Articles
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import Graph
from mboe_annotate.wifi.labels import labelled
from mboe_annotate.wifi.mentions import Mentions, find_mentions
from mboe_annotate.wifi.tallies import tally
from mboe_annotate.wifi.words import TokenTraits
from mboe_core.arrays import Array

# In training, every second article is cut into sections of this length, so that the models also learn short texts.
PARAGRAPH_CHARACTERS = 800
MAX_TRAINING_CHARACTERS = 20_000_000
MAX_HELD_OUT = 2000  # the most development articles, and the most test articles


def _sections_of(articles: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Return a row for each section of the articles, with its article's page id."""
    schema = {"text": pl.String, "source": pl.Int32, "offset": pl.Int32}
    rows = pl.DataFrame(list(sections(articles["text"], limit)), schema, orient="row")
    return rows.with_columns(page_id=articles["page_id"].gather(rows["source"]))


def _in_groups(articles: pl.DataFrame) -> list[pl.DataFrame]:
    """Return whole articles in order, in groups of about BATCH_CHARACTERS. There is at least one group."""
    group = pl.col("text").str.len_chars().cast(pl.Int64).add(1).cum_sum() // BATCH_CHARACTERS
    return articles.with_columns(group=group).partition_by("group", include_key=False) or [articles]


@dataclass(frozen=True)
class Examples:
    """Labelled sections that were scanned together. Occurrences and mentions have the columns of `labels.labelled`."""

    occurrences: Columns
    mentions: Mentions
    senses: Columns  # of the wanted mentions, with their features
    linked: Array  # hashed pairs of a page id and an entity that the article links anywhere, or is about


@dataclass(frozen=True)
class Sample:
    """The articles that are sampled for training and testing, with the counts and the graph to hold them out from."""

    counts: Counts
    graph: Graph
    articles: Articles
    nodes: dict[int, int]  # each page id's node in the graph

    @contextmanager
    def forgetting(self, page_ids: Array) -> Iterator[None]:
        """Inside the block, drop the titles and redirects that only these articles link. Use it inside `without`.

        That simulates a user's text, which has names that the wiki has no page for.
        """
        candidates = self.articles.only(page_ids).links["candidate"].to_numpy()
        arrays = self.counts.arrays
        rare = candidates[(candidates >= 0) & (arrays["links"][candidates] == 0) & arrays["is_name"][candidates]]
        arrays["is_name"][rare] = False
        yield
        arrays["is_name"][rare] = True

    @contextmanager
    def without(self, page_ids: Array) -> Iterator[None]:
        """Hold the articles out of the counts and the graph inside the block. Pooled wikis' translations go too."""
        articles = self.articles.only(page_ids)
        tallies = [tally(self.counts, articles.only(part["page_id"].to_numpy())) for part in _in_groups(articles.texts)]
        nodes = [self.nodes[page_id] for page_id in page_ids.tolist() if page_id in self.nodes]
        for part in tallies:
            self.counts.add(part, -1)
        self.graph.hidden[nodes] = True
        yield
        self.graph.hidden[nodes] = False
        for part in tallies:
            self.counts.add(part)

    def examples(
        self, page_ids: Array, is_training: bool, wanted: Callable[[Columns], Array], advance: Callable[[float], None]
    ) -> Iterator[Examples]:
        """Yield the articles' labelled mentions and senses, a batch at a time. Call this while they are held out.

        `wanted` takes the table of mentions, and returns a mask of those whose senses need features. `advance` reports
        progress, in articles.
        """
        articles = self.articles.only(page_ids)
        lexicon = self.counts.lexicon
        # In training, the articles at even positions stay whole and the others are cut. Otherwise all stay whole.
        whole = articles.texts[:: 1 + is_training]
        cut = articles.texts[1::2] if is_training else articles.texts.clear()
        parts = pl.concat([_sections_of(whole, SECTION_CHARACTERS), _sections_of(cut, PARAGRAPH_CHARACTERS)])
        # An article stays in one batch, since its links label their repeats in its other sections.
        for pages in _in_groups(parts.group_by("page_id", maintain_order=True).agg(pl.col("text").str.join())):
            batch = parts.join(pages, "page_id", "semi", maintain_order="left")
            scan = lexicon.scan(batch["text"])
            labels = labelled(scan, batch, articles.links)
            mentions = find_mentions(self.counts, TokenTraits(self.counts, scan), labels["is_anchor"])
            mentions.rows.update(labels.take(mentions.rows["occurrence"]))
            senses = features.of_senses(self.counts, self.graph, mentions, wanted(mentions.rows))
            ids = pages["page_id"].to_numpy()
            links = articles.links.join(pages, "page_id", "semi")
            linked = hash_pairs(links["page_id"].to_numpy(), links["entity"].to_numpy())
            yield Examples(labels, mentions, senses, np.append(linked, hash_pairs(ids, lexicon.entities_of(ids))))
            advance(len(pages))


def split(page_ids: Array, mean_characters: float) -> tuple[list[Array], Array, Array]:
    """Split the articles at random into training folds, development articles and test articles, as page ids.

    Each fold is at most a twentieth of the wiki, so holding it out changes the counts little. `mean_characters` is an
    article's mean length.
    """
    shuffled = np.random.default_rng(0).permutation(page_ids)
    held = min(len(shuffled) // 10, MAX_HELD_OUT, round(MAX_TRAINING_CHARACTERS / 2 / mean_characters))
    train = shuffled[2 * held :][: round(MAX_TRAINING_CHARACTERS / mean_characters)]
    folds = min(max(-(-20 * len(train) // len(shuffled)), 4), len(train))
    return np.array_split(train, folds), shuffled[:held], shuffled[held : 2 * held]
