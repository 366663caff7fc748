"""Label the spans of articles from editors' links, which are all that the wikifier learns from.

An *anchor* is a span that an editor linked. Editors link a thing once, so an anchor also implies labels for its
repeats, its entity's titles and its short forms. A span that overlaps no label is *unlabelled*: editors say nothing of
it. A *place* is a position in one of several articles: the article's number in the high 32 bits, and the offset in the
low.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.batches.columns import hash_pairs, indexes_in
from mboe_annotate.batches.sections import Section
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, ORG, PER
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import Evidence, as_links, phrase_hashes
from mboe_annotate.wifi.generators import propose
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.training.articles import MISSING, Articles
from mboe_annotate.wifi.words import PLAIN, Knowledge, Reading, read
from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.spans import lies_inside_any, select_greedily
from mboe_core.native.strings import arrow_strings
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL
from mboe_dictionaries.truecasing.restoring import truecase

# In place of an entity: editors say nothing of the span, or what they say points two ways.
UNLABELLED = -2
DISPUTED = -3
_SURE_SPELLING = 0.2  # the prior from which a borrowed name counts as a title
Generator = Callable[[Reading], Array]


class Labels(NamedTuple):
    """Spans that do not overlap, as places, with their entities. MISSING is the entity of a link to no page."""

    start: Array
    stop: Array
    entity: Array

    def entities_at(self, start: Array, stop: Array) -> Array:
        """Return the entity of each span that is exactly a label, and UNLABELLED for any other."""
        rows = indexes_in(hash_pairs(self.start, self.stop), hash_pairs(start, stop))
        return np.asarray(np.append(self.entity, UNLABELLED)[rows])

    def over(self, start: Array, stop: Array) -> Array:
        """Return the row of the last label that overlaps each span, or -1."""
        order = np.append(self.start.argsort(), -1)
        rows = order[self.start[order[:-1]].searchsorted(stop) - 1]
        return np.where(np.append(self.stop, 0)[rows] > start, rows, -1)

    def overlap(self, start: Array, stop: Array) -> Array:
        """Return whether each span overlaps a label."""
        return self.over(start, stop) >= 0

    def with_implied(self, start: Array, stop: Array, entity: Array) -> "Labels":
        """Add the spans that overlap no label. Where they overlap each other, the longest wins, and then the first."""
        rows = np.flatnonzero(~self.overlap(start, stop))
        rows = rows[(start[rows] - stop[rows]).argsort(kind="stable")]
        # `select_greedily` needs small numbers. The ranks of the places leave the same spans overlapping.
        ranks = np.unique(np.concatenate([start[rows], stop[rows]]), return_inverse=True)[1]
        rows = rows[select_greedily(ranks[: len(rows)], ranks[len(rows) :])]
        added = (start[rows], stop[rows], entity[rows])
        return Labels._make(map(np.concatenate, zip(self, added, strict=True)))


def read_pieces(wiki: Knowledge, pieces: list[Section]) -> Reading:
    """Read some pieces of articles, which need truecasing but no other cleaning."""
    texts = arrow_strings([piece.text for piece in pieces])
    truecased = truecase(wiki.lexicon.casing, strings.from_arrow(texts))
    return read(wiki, Cleaned(truecased.texts or texts, texts, (), np.empty(0), truecased.guesses))


class Proposed(NamedTuple):
    """The candidates in some pieces of articles, with the span of each as places in the whole articles."""

    reading: Reading
    candidates: Array
    start: Array
    stop: Array

    @classmethod
    def of(cls, wiki: Knowledge, pieces: list[Section], generate: Generator = propose) -> "Proposed":
        reading = read_pieces(wiki, pieces)
        candidates = generate(reading)
        spans = as_links(reading.text.tokens, candidates, candidates["prior"])
        origins = np.array([piece.source << 32 | piece.offset for piece in pieces], np.int64)[spans.doc]
        return cls(reading, candidates, origins + spans.start, origins + spans.stop)

    @classmethod
    def of_whole(cls, wiki: Knowledge, articles: Articles, generate: Generator = propose) -> "Proposed":
        return cls.of(wiki, [Section(text, number, 0) for number, text in enumerate(articles.texts["text"])], generate)

    @property
    def spans(self) -> Array:
        """A hash of each candidate's span."""
        return hash_pairs(self.start, self.stop)

    @property
    def is_lower_case(self) -> Array:
        """Whether each candidate's first and last words both lack a capital, in a script that has capitals."""
        shape = self.reading.text.tokens.shape
        first = self.candidates["first"]
        has_capital = (shape[first] | shape[self.candidates["last"] - 1]) & HAS_CAPITAL > 0
        return np.asarray(~has_capital & (self.reading.text.words["script"][first] == PLAIN))

    @property
    def is_name(self) -> Array:
        """Whether each candidate is a named entity, written as a name or as a place's adjective in lower case."""
        kind = self.candidates["kind"]
        is_adjective = (kind == LOC) & (self.candidates["evidence"][:, Evidence.IS_TITLE] == 0)
        return np.asarray((kind != COMMON) & (kind != CALENDAR) & (~self.is_lower_case | is_adjective))

    @property
    def has_senses(self) -> Array:
        """Whether the dictionary proposes anything for each candidate's span."""
        spans = self.spans
        return np.isin(spans, spans[self.candidates["evidence"][:, Evidence.DICTIONARY] > 0])

    @property
    def is_whole(self) -> Array:
        """Whether each candidate's span is no part of a longer run of names, apart from a title before it."""
        words = self.reading.text.words
        first = self.candidates["first"]
        last = self.candidates["last"]
        opens_name = (words["run_first"][first] >= first) | words["is_title"][first - 1]
        return np.asarray(opens_name & (words["run_last"][last - 1] <= last))


def anchors_of(articles: Articles) -> Labels:
    """Return the labels of the links in prose."""
    links = articles.links.filter(pl.col("stop") > pl.col("start"))
    origins = articles.texts["page_id"].to_numpy().searchsorted(links["page_id"].to_numpy()) << 32
    start = origins + links["start"].to_numpy()
    stop = origins + links["stop"].to_numpy()
    return Labels(start, stop, links["entity"].to_numpy())


def _stands_alone(whole: Proposed) -> Array:
    """Return whether each candidate's span is clear of any longer name or phrase that editors' links do not explain."""
    candidates = whole.candidates
    first = candidates["first"]
    last = candidates["last"]
    is_firm = candidates["evidence"][:, Evidence.DICTIONARY] >= SETTINGS.firm_prior
    return np.asarray(whole.is_whole & ~lies_inside_any((first, last), (first[is_firm], last[is_firm])))


def _repeats(whole: Proposed, anchors: Labels) -> Array:
    """Return, for each candidate, the entity that its phrase is first linked to in its article, in the same case."""
    phrases = phrase_hashes(whole.reading.text.tokens, whole.candidates).view(np.int64)
    phrases = hash_pairs(whole.start >> 32, phrases + whole.is_lower_case)
    linked = anchors.entities_at(whole.start, whole.stop)
    is_anchor = linked != UNLABELLED
    return np.asarray(np.append(linked[is_anchor], UNLABELLED)[indexes_in(phrases[is_anchor], phrases)])


def _titles(whole: Proposed, articles: Articles) -> Array:
    """Return the entity of each candidate that is a title of what its article links or is about, else UNLABELLED.

    The lender's names count as titles, since they find the forms that editors never linked. A name that opens a
    person's article is that person's, however fully it is written.
    """
    candidates = whole.candidates
    wiki = whole.reading.wiki
    page_ids = articles.texts["page_id"].to_numpy()
    subjects = wiki.lexicon.entities_of(page_ids)
    linked = hash_pairs(articles.links["page_id"].to_numpy(), articles.links["entity"].to_numpy())
    linked = np.concatenate([linked, hash_pairs(page_ids, subjects)])
    article = whole.start >> 32
    is_linked = indexes_in(linked, hash_pairs(page_ids[article], candidates["entity"])) < len(linked)
    evidence = candidates["evidence"]
    is_title = (evidence[:, Evidence.IS_TITLE] > 0) | (evidence[:, Evidence.BORROWED] >= _SURE_SPELLING)
    is_title &= (candidates["kind"] != COMMON) & ~whole.is_lower_case
    subject = subjects[article]
    opens_biography = (whole.start == article << 32) & (subject >= 0) & (wiki.senses.kinds[subject] == PER)
    opens_biography &= evidence[:, Evidence.NEW_NAME] > 0
    return np.asarray(np.select([is_linked & is_title, opens_biography], [candidates["entity"], subject], UNLABELLED))


def _short_forms(whole: Proposed, labels: Labels) -> Array:
    """Return the entity of each candidate that is a short form or acronym of a labelled full name, else UNLABELLED.

    A person's name labels any part of it, unless a name that editors left alone is nearer. Another name labels a part
    only if editors somewhere link that part to it, or if the part means nothing else.
    """
    candidates = whole.candidates
    evidence = candidates["evidence"]
    wiki = whole.reading.wiki
    labelled = labels.entities_at(whole.start, whole.stop)
    is_labelled = labelled != UNLABELLED
    entity_at = np.full(len(whole.reading.text.words), UNLABELLED)  # by the first token of a label
    entity_at[candidates["first"][is_labelled]] = labelled[is_labelled]
    full_name = entity_at[candidates["antecedent"]]
    has_page = (full_name >= 0) & (full_name != MISSING)
    is_sound = np.where(candidates["entity"] == NO_ENTITY, full_name != UNLABELLED, candidates["entity"] == full_name)
    kind = np.where(has_page, wiki.senses.kinds[full_name * has_page], candidates["kind"])

    is_ordinary = whole.reading.text.words["is_ordinary"][candidates["first"]]
    is_own_word = ~whole.has_senses & ~is_ordinary & (evidence[:, Evidence.TOKENS_BEFORE] == 0)
    is_organisation = (kind == ORG) & ((evidence[:, Evidence.DICTIONARY] > 0) | is_own_word)
    refers = (evidence[:, Evidence.ACRONYM] > 0) | (kind == PER) | is_organisation
    follows_stranger = (candidates["antecedent"] > 0) & (full_name == UNLABELLED) & (kind == PER)
    return np.select([is_sound & refers, follows_stranger], [full_name, DISPUTED], UNLABELLED)


def _with_suffixes(whole: Proposed, labels: Labels) -> Labels:
    """Extend each label over a suffix that follows it. Editors write "[[Microsoft]] Corp.", and mean the whole name."""
    suffixed = np.flatnonzero(whole.candidates["evidence"][:, Evidence.SUFFIX] > 0)
    rows = indexes_in(
        hash_pairs(whole.start[suffixed], whole.candidates["entity"][suffixed]), hash_pairs(labels.start, labels.entity)
    )
    stop = np.append(whole.stop[suffixed], 0)[rows]
    is_extended = (stop > labels.stop) & ~labels.overlap(labels.stop, stop)
    return labels._replace(stop=np.where(is_extended, stop, labels.stop))


def _without_titles(whole: Proposed, labels: Labels) -> Labels:
    """Take a title off the start of each label whose entity is also proposed without it, as in "President Reagan"."""
    candidates = whole.candidates
    titled = np.flatnonzero(whole.reading.text.words["is_title"][candidates["first"] - 1] & (candidates["kind"] == PER))
    rows = indexes_in(
        hash_pairs(whole.stop[titled], candidates["entity"][titled]), hash_pairs(labels.stop, labels.entity)
    )
    return labels._replace(start=np.maximum(labels.start, np.append(whole.start[titled], 0)[rows]))


def labels_of(whole: Proposed, articles: Articles) -> Labels:
    """Label whole articles. Editors link a thing once, so a link also labels its repeats, titles and short forms."""
    anchors = _without_titles(whole, _with_suffixes(whole, anchors_of(articles)))
    stands_alone = _stands_alone(whole)
    named = _repeats(whole, anchors)
    named = np.where(named == UNLABELLED, _titles(whole, articles), named)
    is_named = (named != UNLABELLED) & stands_alone
    full_names = anchors.with_implied(whole.start[is_named], whole.stop[is_named], named[is_named])

    short = _short_forms(whole, full_names)
    is_short = (short != UNLABELLED) & stands_alone
    # An article that links both Michael Jordan and Jordan says nothing of an unlinked "Jordan".
    as_named = full_names.entities_at(whole.start, whole.stop)
    short = np.where((as_named == UNLABELLED) | (as_named == short), short, DISPUTED)
    # A span takes its first label: a person's before an organisation's, and a short form's before a name's.
    of_short = np.flatnonzero(is_short)
    of_short = of_short[np.lexsort((short[of_short] == DISPUTED, whole.candidates["kind"][of_short] != PER))]
    rows = np.concatenate([of_short, np.flatnonzero(is_named)])
    return anchors.with_implied(whole.start[rows], whole.stop[rows], np.concatenate([short[of_short], named[is_named]]))
