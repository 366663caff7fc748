"""Tagged sentences from a wiki's typed links, after Nothman et al. (2013).

Editors link a name once, and leave many unlinked. So the dictionary labels the other mentions, and a sentence is
kept only if nothing is left in it that looks like a name.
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
from mboe_annotate.nea.sentences import Sentence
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
# in bytes, and in characters
SHORTEST = 15
LONGEST = 400
KEPT_WITHOUT_A_NAME = 0.1
_SENTENCE = regex.compile(r"\S(?:[^\n。]*?(?:。|(?<!\b\p{Lu}\p{Ll}?)[.!?।؟](?= \P{Ll}|$))|[^\n]*)", regex.MULTILINE)
_LIKE_A_NAME = regex.compile(r"\p{Lu}[\p{L}\p{M}]*|[\p{Katakana}ー]{2,}")
_Label = tuple[int, int, str | None]  # with no type, a common concept


def _labels(lexicon: Lexicon, types: EntityTypes, texts: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Rows of doc, start, stop, text and type. `texts` has `doc`, its position."""
    links = links.join(texts.select("doc", source_id="page_id"), "source_id").rename({"target_id": "page_id"})
    known = (
        pl.concat([links.select("doc", "page_id"), texts.select("doc", "page_id")]).unique().with_columns(is_known=True)
    )
    anchors = links.filter(pl.col("stop") > pl.col("start")).select(
        "doc", "start", "stop", "page_id", text="anchor", title="target"
    )
    found = NameFinder(lexicon).candidates(texts["text"], Detection())
    found = found.cast({"doc": pl.Int64}).join(known, ["doc", "page_id"], "left")
    is_plain = (pl.col("commonness") >= MIN_COMMONNESS) & (pl.col("link_probability") >= MIN_LINK_PROBABILITY)
    found = found.filter(pl.col("is_known") | is_plain).sort(
        "is_known", -pl.col("commonness"), "page_id", nulls_last=True
    )
    found = found.unique(["doc", "start"], keep="first").select(anchors.columns)
    found = found.filter(~overlaps_any(spans_of(found), spans_of(anchors)))
    rows = pl.concat([anchors.drop_nulls("page_id"), found], how="vertical_relaxed")
    text = pl.col("text")
    kind = pl.col("type")
    # "French" leads to France and is no place. Where names are inflected, such adjectives have no capital.
    is_adjective = (
        (kind == "LOC") & text.str.contains(r"^\p{Lu}\p{Ll}+$") & ~pl.col("title").str.contains(text, literal=True)
    )
    return (
        rows.with_columns(types.names(rows["page_id"]))
        .with_columns(
            type=pl.when(~text.str.contains(r"^\p{Changes_When_Titlecased}")).then(
                pl.when(is_adjective & (not lexicon.is_inflected)).then(pl.lit("MISC")).otherwise(kind)
            )
        )
        .sort("doc", "start")
    )


def _surnames(labels: pl.DataFrame) -> dict[int, list[str]]:
    name = pl.col("title").str.replace(BRACKETS, "").str.replace(",.*", "").str.extract(r"([^ ・]+)$")
    return dict(labels.filter(type="PER").group_by("doc").agg(name.unique()).rows())


def _sentence(
    text: str, span: tuple[int, int], labels: list[_Label], surnames: set[str], plain: set[str]
) -> Sentence | None:
    start, stop = span
    inside = [label for label in labels if label[0] < stop and start < label[1]]
    if any(first < start or stop < last for first, last, _ in inside):
        return None
    names = [(first, last, kind) for first, last, kind in inside if kind]
    people = {first - 1 for first, _, kind in names if kind == "PER"}
    for word in _LIKE_A_NAME.finditer(text, start, stop):
        if any(first <= word.start() and word.end() <= last for first, last, _ in names):
            continue
        is_a_common_word = word[0].lower() in plain and (word.start() == start or word.end() in people)
        if word[0] in surnames:
            names.append((word.start(), word.end(), "PER"))
        elif not is_a_common_word and not any(word.span() == (first, last) for first, last, _ in inside):
            return None
    names.sort()
    # Two names with only a space between them are most often one that the wiki does not have.
    if any(
        after[0] - before[1] <= 1 and before[2] == after[2] and not text[before[1] : after[0]].strip()
        for before, after in pairwise(names)
    ):
        return None
    return Sentence(text[start:stop], [(first - start, last - start, kind) for first, last, kind in names])


def _of_group(lexicon: Lexicon, types: EntityTypes, tables: Path, group: RowGroup) -> Iterator[Sentence]:
    texts = pl.DataFrame(group.read())
    texts = texts.sample(min(len(texts), ARTICLES_FROM_A_GROUP), seed=0)
    texts = texts.with_columns(pl.col("text").str.head(ARTICLE_CHARACTERS), doc=pl.int_range(pl.len()))
    in_group = [("source_id", ">=", group.first_id), ("source_id", "<=", group.last_id)]
    links = pq.read_table(
        tables / "links",
        columns=["source_id", "anchor", "target", "target_id", "start", "stop"],
        filters=in_group,
        partitioning=None,
    )
    labels = _labels(lexicon, types, texts, pl.DataFrame(links))
    by_doc = labels.select("doc", "start", "stop", "type").rows_by_key("doc")
    surnames = _surnames(labels)
    plain = set(texts["text"].str.extract_all(r"\b\p{Ll}+\b").explode().unique())
    for doc, text in enumerate(texts["text"]):
        spans = (
            match.span()
            for match in _SENTENCE.finditer(text)
            if len(match[0].encode()) >= SHORTEST and len(match[0]) <= LONGEST and not match[0][-1].isalnum()
        )
        for span in islice(spans, SENTENCES_FROM_AN_ARTICLE):
            if sentence := _sentence(text, span, by_doc.get(doc, []), set(surnames.get(doc, ())), plain):
                yield sentence


def wiki_sentences(lexicon: Lexicon, types: EntityTypes, tables: Path, groups: list[RowGroup]) -> list[Sentence]:
    """From articles all over the wiki, in bounded time. Most of those without a name are left out."""
    random = np.random.default_rng(0)
    chosen = random.permutation(len(groups))[:MAX_ROW_GROUPS]
    found = (sentence for at in chosen for sentence in _of_group(lexicon, types, tables, groups[at]))
    sentences = [sentence for sentence in found if sentence.names or random.random() < KEPT_WITHOUT_A_NAME]
    return [sentences[at] for at in random.permutation(len(sentences))[:MAX_SENTENCES]]
