"""Silver-standard training data for named entity recognition, from a wiki's links, after Nothman et al. (2013).

A link's anchor is tagged with the type of the page that it leads to. But editors link a name only once, and leave many
unlinked. So the dictionary (the *lexicon*) labels the other mentions, and a sentence is kept only if nothing unlabelled
is left in it that looks like a name.

A *label* is a span with a type, or with None for a common concept. A sense's *commonness* is its share of a phrase's
links, and a phrase's *link probability* is the share of its occurrences that are links.
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import regex

from mboe_annotate.entity_types.rules import BRACKETS
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.nea.sentences import Sentence, Span
from mboe_core.native.spans import overlaps_any
from mboe_core.results.rows import spans_of
from mboe_core.tables.row_groups import RowGroup
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.thresholds import Detection

MAX_SENTENCES = 20_000
MAX_ROW_GROUPS = 60
SENTENCES_FROM_AN_ARTICLE = 60
ARTICLES_FROM_A_GROUP = 400
ARTICLE_CHARACTERS = 8000
# For a mention that the article does not link: the least commonness of its sense, and link probability of its phrase.
MIN_COMMONNESS = 0.7
MIN_LINK_PROBABILITY = 0.05
MIN_SENTENCE_BYTES = 15
MAX_SENTENCE_CHARACTERS = 400
KEPT_WITHOUT_A_NAME = 0.1  # the share of the sentences with no name that are kept
# A sentence ends at 。, or at a closing mark that follows no abbreviation such as "J." or "Dr." and comes before no
# small letter, or else at the end of its line.
_SENTENCE = regex.compile(r"\S(?:[^\n。]*?(?:。|(?<!\b\p{Lu}\p{Ll}?)[.!?।؟](?= \P{Ll}|$))|[^\n]*)", regex.MULTILINE)
# A capitalised word, or a run of katakana.
_LIKE_A_NAME = regex.compile(r"\p{Lu}[\p{L}\p{M}]*|[\p{Katakana}ー]{2,}")
_Label = tuple[int, int, str | None]  # start, stop, type


def _unlinked_mentions(
    lexicon: Lexicon, texts: pl.DataFrame, links: pl.DataFrame, anchors: pl.DataFrame
) -> pl.DataFrame:
    """Return the mentions outside the `anchors` whose sense can be relied on, with the same columns as `anchors`.

    A mention takes a sense that the article links somewhere, or that is the article itself. Failing that, it takes the
    clear main sense of a phrase that is often linked. `links` has all the articles' links, and `anchors` only
    those in prose.
    """
    in_article = pl.concat([links.select("doc", "page_id"), texts.select("doc", "page_id")]).unique()
    # A row for each candidate sense of each mention, by the default settings of detection.
    candidates = NameFinder(lexicon).candidates(texts["text"], Detection()).cast({"doc": pl.Int64})
    # `is_in_article` is true or null.
    candidates = candidates.join(in_article.with_columns(is_in_article=True), ["doc", "page_id"], "left")
    is_main_sense = (pl.col("commonness") >= MIN_COMMONNESS) & (pl.col("link_probability") >= MIN_LINK_PROBABILITY)
    candidates = candidates.filter(pl.col("is_in_article") | is_main_sense)
    best_first = candidates.sort("is_in_article", -pl.col("commonness"), "page_id", nulls_last=True)
    mentions = best_first.unique(["doc", "start"], keep="first").select(anchors.columns)
    # `spans_of` packs the document into each offset, so only spans of one article can overlap.
    return mentions.filter(~overlaps_any(spans_of(mentions), spans_of(anchors)))


def _labels(lexicon: Lexicon, types: EntityTypes, texts: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Label the links and the unlinked mentions of some articles: rows of doc, start, stop, page_id, text, title, type.

    `texts` has page_id, text and `doc`, its position. `links` has rows of the wiki's table of links.
    """
    links = links.join(texts.select("doc", source_id="page_id"), "source_id").rename({"target_id": "page_id"})
    in_prose = links.filter(pl.col("stop") > pl.col("start"))  # a link outside prose has null offsets
    anchors = in_prose.select("doc", "start", "stop", "page_id", text="anchor", title="target")
    unlinked = _unlinked_mentions(lexicon, texts, links, anchors)
    # A link to a missing page has a null `page_id`. It gets no label, but has kept other mentions off its anchor.
    rows = pl.concat([anchors.drop_nulls("page_id"), unlinked], how="vertical_relaxed")
    rows = rows.with_columns(types.names(rows["page_id"]))  # adds `type`, which is null for a common concept

    text = pl.col("text")
    page_type = pl.col("type")
    # "French" leads to France but is no place, so CoNLL tags it MISC. In an inflected language such adjectives have no
    # capital, and a capitalised word that differs from the title is a form of the name.
    is_adjective = (
        (page_type == "LOC") & text.str.contains(r"^\p{Lu}\p{Ll}+$") & ~pl.col("title").str.contains(text, literal=True)
    )
    name_type = pl.when(is_adjective & (not lexicon.is_inflected)).then(pl.lit("MISC")).otherwise(page_type)
    # A mention that starts with a small letter is not a name, so its type is null.
    starts_in_lower_case = text.str.contains(r"^\p{Changes_When_Titlecased}")
    return rows.with_columns(type=pl.when(~starts_in_lower_case).then(name_type)).sort("doc", "start")


def _surnames(labels: pl.DataFrame) -> dict[int, list[str]]:
    """Return the surnames of each document's labelled people: a title's last word before any comma or brackets."""
    # Japanese separates the words of a foreign name with ・.
    surname = pl.col("title").str.replace(BRACKETS, "").str.replace(",.*", "").str.extract(r"([^ ・]+)$")
    return dict(labels.filter(type="PER").group_by("doc").agg(surname.unique()).rows())


def _has_adjacent_names(text: str, names: list[Span]) -> bool:
    """Return whether two of the sorted names have the same type and at most a space between them."""
    for (_, stop, entity_type), (next_start, _, next_type) in pairwise(names):
        if next_start - stop <= 1 and entity_type == next_type and not text[stop:next_start].strip():
            return True
    return False


def _tagged_sentence(
    text: str, span: tuple[int, int], labels: list[_Label], surnames: set[str], common_words: set[str]
) -> Sentence | None:
    """Return the sentence at `span` of an article with its names, or None if its labels may be incomplete.

    `labels` and `surnames` are the whole article's. `common_words` has words that are seen in lower case.
    """
    start, stop = span
    # `first` and `last` are a label's start and stop, in characters.
    in_sentence = [(first, last, label_type) for first, last, label_type in labels if first < stop and start < last]
    if any(first < start or stop < last for first, last, _ in in_sentence):
        return None  # a label crosses the sentence's edge
    names = [(first, last, label_type) for first, last, label_type in in_sentence if label_type]
    # A word that ends at one of these offsets stands one space before a person, so it may be an honorific: "President".
    honorific_stops = {first - 1 for first, _, label_type in names if label_type == "PER"}

    # Every word that looks like a name has to be accounted for.
    for word in _LIKE_A_NAME.finditer(text, start, stop):
        if any(first <= word.start() and word.end() <= last for first, last, _ in names):
            continue
        if word[0] in surnames:
            names.append((word.start(), word.end(), "PER"))
            continue
        capital_is_explained = word.start() == start or word.end() in honorific_stops
        if capital_is_explained and word[0].lower() in common_words:
            continue
        is_labelled_concept = any(word.span() == (first, last) for first, last, _ in in_sentence)
        if not is_labelled_concept:
            return None

    names.sort()
    # Two names with only a space between them are most often one name that the wiki does not have.
    if _has_adjacent_names(text, names):
        return None
    return Sentence(text[start:stop], [(first - start, last - start, label_type) for first, last, label_type in names])


def _sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of the sentences of a usable length. One with no closing mark, such as a heading, is skipped."""
    for match in _SENTENCE.finditer(text):
        sentence = match[0]
        has_usable_length = len(sentence.encode()) >= MIN_SENTENCE_BYTES and len(sentence) <= MAX_SENTENCE_CHARACTERS
        if has_usable_length and not sentence[-1].isalnum():
            yield match.span()


def _sentences_of_group(lexicon: Lexicon, types: EntityTypes, tables: Path, group: RowGroup) -> Iterator[Sentence]:
    """Yield tagged sentences from the openings of a sample of the articles in one Parquet row group of the texts."""
    texts = pl.DataFrame(group.read())
    texts = texts.sample(min(len(texts), ARTICLES_FROM_A_GROUP), seed=0)
    texts = texts.with_columns(pl.col("text").str.head(ARTICLE_CHARACTERS), doc=pl.int_range(pl.len()))
    # `first_id` and `last_id` are the lowest and the highest page id in the group.
    in_group = [("source_id", ">=", group.first_id), ("source_id", "<=", group.last_id)]
    links = pq.read_table(
        tables / "links",
        columns=["source_id", "anchor", "target", "target_id", "start", "stop"],
        filters=in_group,
        partitioning=None,  # do not make columns out of the names of folders
    )
    labels = _labels(lexicon, types, texts, pl.DataFrame(links))
    labels_by_doc = labels.select("doc", "start", "stop", "type").rows_by_key("doc")
    surnames = _surnames(labels)
    common_words = set(texts["text"].str.extract_all(r"\b\p{Ll}+\b").explode().unique())
    for doc, text in enumerate(texts["text"]):
        doc_labels = labels_by_doc.get(doc, [])
        doc_surnames = set(surnames.get(doc, ()))
        for span in islice(_sentence_spans(text), SENTENCES_FROM_AN_ARTICLE):
            if sentence := _tagged_sentence(text, span, doc_labels, doc_surnames, common_words):
                yield sentence


def wiki_sentences(lexicon: Lexicon, types: EntityTypes, tables: Path, groups: list[RowGroup]) -> list[Sentence]:
    """Return up to MAX_SENTENCES tagged sentences in random order, leaving out most of those that have no name.

    `groups` is the Parquet row groups of the wiki's texts. Only a random few are read, which bounds the time.
    """
    random = np.random.default_rng(0)
    chosen = random.permutation(len(groups))[:MAX_ROW_GROUPS]
    found = (sentence for i in chosen for sentence in _sentences_of_group(lexicon, types, tables, groups[i]))
    sentences = [sentence for sentence in found if sentence.names or random.random() < KEPT_WITHOUT_A_NAME]
    return [sentences[i] for i in random.permutation(len(sentences))[:MAX_SENTENCES]]
