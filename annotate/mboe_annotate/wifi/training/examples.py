"""Make the model's training examples from labelled articles that are held out.

An article is *held out* by subtracting it from the counts and hiding it in the link graph, so that its own links do not
leak into its features. It is labelled whole, and then shown to the model as users' texts come: in short pieces, and in
other letter cases.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.batches.columns import hash_pairs
from mboe_annotate.batches.sections import Section, sections
from mboe_annotate.entity_types.kinds import CALENDAR, LOC, ORG, PER
from mboe_annotate.linking.linker import NO_ENTITY, is_borrowed
from mboe_annotate.wifi.candidates import Evidence, group_numbers, group_starts, opens_span
from mboe_annotate.wifi.features import features_of
from mboe_annotate.wifi.settings import BORROWING, SETTINGS
from mboe_annotate.wifi.training.articles import MISSING, Articles
from mboe_annotate.wifi.training.boosting import Examples
from mboe_annotate.wifi.training.counting import add_tally, tally
from mboe_annotate.wifi.training.labels import DISPUTED, UNLABELLED, Labels, Proposed, labels_of
from mboe_annotate.wifi.words import Knowledge
from mboe_core.arrays import Array
from mboe_core.native.spans import overlaps_any
from mboe_core.native.strings import readonly

_GROUP_CHARACTERS = 400_000  # articles are read about this many characters at a time


class View(NamedTuple):
    """One way to show an article to the model."""

    characters: int  # the most in one piece
    recase: Callable[[str], str] | None = None


# The articles take these in turn: as news reports, as paragraphs and as sentences, some of them in another case.
VIEWS = (
    View(4000),
    View(800),
    View(250, str.lower),
    View(4000),
    View(250),
    View(800),
    View(4000),
    View(800, str.lower),
    View(250),
    View(250, str.upper),
)


def pieces_of(articles: Articles, first_view: int) -> list[Section]:
    """Cut the articles into pieces, each article by the next of VIEWS."""
    pieces = []
    for number, text in enumerate(articles.texts["text"]):
        view = VIEWS[(first_view + number) % len(VIEWS)]
        for piece in sections([text], view.characters):
            recased = view.recase(piece.text) if view.recase else piece.text
            # A letter such as ß changes its length with its case, which would move the labels.
            pieces.append(Section(recased if len(recased) == len(piece.text) else piece.text, number, piece.offset))
    return pieces


def without_pages(wiki: Knowledge, entities: Array) -> Knowledge:
    """Return a wiki whose dictionary and surnames never propose some entities."""
    is_kept = ~np.isin(wiki.senses.entity, entities)  # for each sense
    counts = wiki.counts._replace(
        links=readonly(wiki.counts.links * is_kept), is_name=readonly(wiki.counts.is_name & is_kept)
    )
    bearers = np.where(np.isin(wiki.names.bearers, wiki.lexicon.page_ids[entities]), -1, wiki.names.bearers)
    return replace(wiki, counts=counts, names=wiki.names._replace(bearers=readonly(bearers)))


def with_hidden_pages(wiki: Knowledge, seed: int) -> Knowledge:
    """Return a wiki that lacks some of the pages that it shares with its lender, so that it must borrow their names."""
    loan = wiki.loan
    if not loan:
        return wiki
    random = np.random.default_rng(seed)
    local = loan.entities.local
    is_hidden = (local >= 0) & (random.random(len(local)) < BORROWING.hidden_pages)

    # A hidden page's title has taught nothing. Some hidden pages, and some rare words, are unknown to the lender too.
    is_unknown = is_hidden & (random.random(len(local)) < BORROWING.hidden_from_lender)
    commonness = loan.forms.commonness * ~is_unknown[loan.forms.entity]
    origin = loan.spellings.origin
    is_known = ~np.isin(origin, np.flatnonzero(is_hidden))
    frequency = loan.word_frequency
    is_rare = frequency <= np.quantile(np.append(frequency, 0), 0.99)
    is_lent = ~is_rare | (random.random(len(frequency)) >= BORROWING.hidden_from_lender)
    loan = loan._replace(
        entities=loan.entities._replace(local=readonly(np.where(is_hidden, NO_ENTITY, local))),
        forms=loan.forms._replace(commonness=readonly(commonness)),
        spellings=loan.spellings._replace(probability=readonly(loan.spellings.probability * is_known)),
        word_frequency=readonly(frequency * is_lent),
    )
    return replace(without_pages(wiki, local[is_hidden]), loan=loan)


def _fame(wiki: Knowledge, entities: Array) -> Array:
    """Return each person's, organisation's or place's degree as a multiple of that which counts as famous, else 0."""
    has_page = (entities >= 0) & (entities != MISSING)
    entities = entities * has_page
    is_name = has_page & np.isin(wiki.senses.kinds[entities], (PER, ORG, LOC))
    return np.asarray(is_name * wiki.graph.degree[entities] / (SETTINGS.famous_share * max(wiki.graph.node_count, 1)))


def link_rates(proposed: Proposed) -> Array:
    """Return the probability that editors would link each candidate, if it were right and wanted."""
    wiki = proposed.reading.wiki
    candidates = proposed.candidates
    evidence = candidates["evidence"]
    # Editors take a name as known if it is famous, and has its usual meaning.
    fame = _fame(wiki, candidates["entity"])
    usualness = evidence[:, [Evidence.COMMONNESS, Evidence.SHARE_IN_PROSE, Evidence.SURNAME]].max(1)
    usualness = np.maximum(usualness, evidence[:, Evidence.BORROWED] ** 2)
    familiarity = np.sqrt(usualness * fame / (1 + fame))
    of_names = SETTINGS.famous_link_rate**familiarity * SETTINGS.name_link_rate ** (1 - familiarity)
    # A phrase that is not the profession's title counts for half, since it may be a verb such as "directed".
    entities = candidates["entity"].clip(min=NO_ENTITY)
    describes_people = wiki.senses.describes_people[entities] / 255 * (1 + evidence[:, Evidence.IS_TITLE]) / 2
    of_words = 1 / (1 + (describes_people / SETTINGS.role_share) ** 2)
    return np.asarray(np.where(proposed.is_name, of_names, of_words))


def span_weights(proposed: Proposed) -> Array:
    """Return the weight of each candidate's span, if the candidate is its label.

    Editors' labels are short of famous names, of professions and of companies' short forms, so those count for more.
    A famous name that is only a part of a longer one does not, since users want the whole.
    """
    candidates = proposed.candidates
    of_names = np.sqrt(1 + proposed.is_whole * _fame(proposed.reading.wiki, candidates["entity"]))
    is_short_form = (candidates["evidence"][:, Evidence.SHORT_FORM] > 0) & ~proposed.has_senses
    of_names[is_short_form & (candidates["kind"] == ORG) & (candidates["entity"] != NO_ENTITY)] = (
        SETTINGS.short_form_weight
    )
    return np.where(proposed.is_name, of_names, link_rates(proposed) ** -SETTINGS.role_weight_power)


def right_candidates(proposed: Proposed, labels: Labels) -> Array:
    """Return whether each candidate is right. A labelled name whose entity is not proposed counts as a new name."""
    candidates = proposed.candidates
    labelled = labels.entities_at(proposed.start, proposed.stop)
    is_right = (candidates["entity"] == labelled) & (candidates["kind"] != CALENDAR)
    spans = proposed.spans
    is_new_name = (labelled != UNLABELLED) & ~np.isin(spans, spans[candidates["entity"] == labelled])
    return np.asarray(is_right | is_new_name & (candidates["entity"] == NO_ENTITY))


def right_by_editors(proposed: Proposed, labels: Labels) -> Array:
    """Return whether each candidate may be right, if the labels are editors' links.

    Their link to no page, or to one without an item, may mean any of the borrowed entities that the wiki lacks.
    """
    labelled = labels.entities_at(proposed.start, proposed.stop)
    may_be_borrowed = is_borrowed(proposed.candidates["entity"]) & (labelled >= 0)
    if may_be_borrowed.any():
        pages = np.where(may_be_borrowed & (labelled != MISSING), labelled, NO_ENTITY)
        may_be_borrowed &= proposed.reading.wiki.lexicon.items_at(pages) == 0
    return np.asarray(right_candidates(proposed, labels) | may_be_borrowed)


def _sampling_rates(proposed: Proposed, span: Array, is_right: Array) -> Array:
    """Return the probability of keeping each candidate's span. Most spans are no link, and teach little if unlikely."""
    starts = group_starts(proposed.candidates)
    prior = proposed.candidates["prior"] * (proposed.candidates["kind"] != CALENDAR)
    rates = np.sqrt(np.maximum.reduceat(prior, starts)).clip(min=0.05) / 2
    return np.asarray(np.where(np.maximum.reduceat(is_right, starts), 1, rates)[span])


def are_examples(shown: Proposed, labels: Labels, is_right: Array) -> Array:
    """Return which candidates to learn from. The model scores a span given that no longer one over it is right."""
    label = labels.over(shown.start, shown.stop)
    is_found = np.isin(hash_pairs(labels.start, labels.stop), shown.spans[is_right])
    found_length = np.append((labels.stop - labels.start) * is_found, 0)[label]
    is_disputed = np.append(labels.entity, UNLABELLED)[label] == DISPUTED
    return np.asarray((shown.stop - shown.start >= found_length) & ~is_disputed)


def unhide(wiki: Knowledge, candidates: Array) -> None:
    """Give the borrowed candidates that are hidden pages their own numbers, by which the labels know them."""
    if wiki.loan:
        local = wiki.loan.local_entities(candidates["entity"])
        candidates["entity"][local >= 0] = local[local >= 0]


def _touches_borrowed(candidates: Array) -> Array:
    """Return whether each candidate's span overlaps that of an entity which only the lender has."""
    lent = candidates[is_borrowed(candidates["entity"])]
    return overlaps_any((candidates["first"], candidates["last"]), (lent["first"], lent["last"]))


def examples_of(wiki: Knowledge, articles: Articles, first_view: int) -> Examples:
    """Return the examples in some articles that are held out. The first article is shown in the view `first_view`.

    If the wiki borrows, the spans that have to do with that come from a second reading, with pages hidden. The others
    must not, or the model would learn to doubt the wiki's own dictionary.
    """
    labels = labels_of(Proposed.of_whole(wiki, articles), articles)
    pieces = pieces_of(articles, first_view)
    as_it_is = Proposed.of(wiki, pieces)
    parts = [_examples_in(wiki, as_it_is, labels, ~_touches_borrowed(as_it_is.candidates), first_view)]
    if wiki.loan:
        shown = Proposed.of(with_hidden_pages(wiki, seed=first_view), pieces)
        parts.append(_examples_in(wiki, shown, labels, _touches_borrowed(shown.candidates), first_view))
    return Examples.joined(parts)


def _touches_adjoined_person(shown: Proposed, is_right: Array) -> Array:
    """Return whether each candidate's span overlaps a person's full name that is borrowed, and is in a longer run."""
    candidates = shown.candidates
    is_full_name = (candidates["evidence"][:, Evidence.BORROWED] > 0) & (candidates["last"] > candidates["first"] + 1)
    people = candidates[is_right & is_full_name & (candidates["kind"] == PER) & ~shown.is_whole]
    return overlaps_any((candidates["first"], candidates["last"]), (people["first"], people["last"]))


def _examples_in(wiki: Knowledge, shown: Proposed, labels: Labels, is_wanted: Array, seed: int) -> Examples:
    """Return a sample of the examples among the candidates that `is_wanted` marks."""
    candidates = shown.candidates
    features = features_of(shown.reading, candidates)
    unhide(wiki, candidates)
    starts = group_starts(candidates)
    span = group_numbers(candidates)
    is_right = right_by_editors(shown, labels)
    sampling_rate = _sampling_rates(shown, span, is_right)
    draws = np.random.default_rng(seed).random(len(candidates))
    kept = is_wanted & are_examples(shown, labels, is_right) & (draws[span] < sampling_rate)
    weight = np.maximum.reduceat(span_weights(shown) * is_right, starts).clip(min=1)[span]
    weight[_touches_adjoined_person(shown, right_candidates(shown, labels))] = BORROWING.adjoined_person_weight
    return Examples(
        features=features[kept],
        prior=candidates["prior"][kept],
        opens_span=opens_span(candidates)[kept],
        is_right=is_right[kept],
        link_rate=np.where(labels.overlap(shown.start, shown.stop), 1, link_rates(shown))[kept],
        weight=(weight / sampling_rate)[kept],
    )


def in_groups(articles: Articles) -> Iterator[Articles]:
    """Yield whole articles in order, a few at a time. There is at least one group."""
    group = pl.col("text").str.len_chars().cast(pl.Int64).add(1).cum_sum() // _GROUP_CHARACTERS
    for part in articles.texts.with_columns(group=group).partition_by("group") or [articles.texts]:
        yield articles.only(part["page_id"].to_numpy())


@dataclass(frozen=True)
class Sample:
    """The articles that are sampled for training and testing, with a working copy of the wiki to hold them out from."""

    wiki: Knowledge
    counts: Mapping[str, Array]  # the writable arrays behind `wiki.counts`
    hidden: Array  # and that behind `wiki.graph.hidden`
    articles: Articles
    nodes: dict[int, int]  # each page id's node in the graph

    @contextmanager
    def holding_out(self, page_ids: Array) -> Iterator[list[Articles]]:
        """Yield some articles in groups, held out inside the block. Pooled wikis' translations go too."""
        groups = list(in_groups(self.articles.only(page_ids)))
        tallies = [tally(self.wiki.lexicon, self.wiki.senses, self.counts, articles) for articles in groups]
        nodes = [self.nodes[page_id] for page_id in page_ids.tolist() if page_id in self.nodes]
        for part in tallies:
            add_tally(self.counts, part, -1)
        self.hidden[nodes] = True
        yield groups
        self.hidden[nodes] = False
        for part in tallies:
            add_tally(self.counts, part)
