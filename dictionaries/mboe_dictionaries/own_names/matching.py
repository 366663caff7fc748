"""Finding a user's names in text, by the rules of the language's store, and laying them over other rows."""

import shlex
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.native.frames import texts_of
from mboe_core.progress import warn_once
from mboe_core.qids import items_of
from mboe_core.rows import lie_inside, overlap, places
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import build_index, hashes_of
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import IN_CAPITALS, INITIAL, LOWER_CASE, look_up, scan
from mboe_dictionaries.matcher.stems import OF_NAME, StemIndexer, no_word_forms
from mboe_dictionaries.own_names.reading import BLOCK, FALLBACK, Name, OwnNames

_SPAN = ["doc", "start", "stop"]
_BLOCKS_A_SENSE = (pl.col("action") == BLOCK) & (pl.col("qid").is_not_null() | pl.col("title").is_not_null())
_SENSE = (pl.col("qid"), pl.col("title").str.to_lowercase())  # either one names it
ANY_CASE, A_CAPITAL, ALL_CAPITALS = range(3)
# Names such as `a`, `a a` and `a a a` can fit 50 times at each word, and each match takes memory.
MATCHES_PER_TOKEN, SPARE_MATCHES = 4, 100_000


def _matcher(lexicon: Lexicon, keys: pa.Array) -> Matcher:
    """The keys are sorted by form. They take the prefixes and endings that the wiki's own names do."""
    lang, count, affixes = lexicon.lang, len(keys), lexicon.matcher.affixes
    arrays = build_index(lang, count, [keys], np.zeros)._asdict() | build_boundaries(lang)._asdict() | no_word_forms()
    if lexicon.matcher.stems:
        indexer = StemIndexer(lang, affixes, count, np.zeros)
        rest = {"key": np.arange(count), "links": np.zeros(count), "traits": np.full(count, OF_NAME)}
        stems = pa.table(indexer.hashed(keys) | rest).sort_by("form")
        arrays |= affixes._asdict() | indexer.finish(stems.to_batches())._asdict()
    return Matcher.of(arrays)


def _with_pages(folder: DataFolder, lang: str, names: pl.DataFrame) -> pl.DataFrame:
    """Add the page of each QID, with its title. A store that is alone has no index to say."""
    pages = pl.DataFrame(schema={"qid": pl.String, "page_id": pl.Int64, "page_title": pl.String})
    if folder.is_built(lang):
        index, items = open_index(folder, lang), items_of(names["qid"]).unique().to_numpy()
        rows = index.by_item(items[items > 0])
        pages = index.pages(rows[rows >= 0]).rename({"title": "page_title"}).unique("qid")
    names = names.join(pages, "qid", "left", maintain_order="left")
    title = pl.when(pl.col("action") == BLOCK).then("title").otherwise(pl.coalesce("page_title", "title", "name"))
    return names.with_columns(title=title).drop("page_title")


def _idle_blocks(folder: DataFolder, lexicon: Lexicon, names: pl.DataFrame) -> list[str]:
    """Warnings of the first few blocks of a sense that their name does not have."""
    blocks = names.filter(_BLOCKS_A_SENSE).select("qid", "title", text="name").unique(maintain_order=True)
    blocks = blocks.with_columns(key=lexicon.keys_of(blocks["text"])).filter(pl.col("key") >= 0)
    phrases = blocks.select("key", "text").unique("key")
    senses = lexicon.senses(phrases["text"]).join(phrases, "text")
    for sense in _SENSE:
        blocks = blocks.join(senses, ["key", sense], "anti", maintain_order="left")
    warnings = []
    for qid, title, text, _ in blocks.head(3).rows():
        lookup = folder.command(f"lookup {shlex.quote(text)} --lang {lexicon.lang}")
        hint = f" {lookup} lists its senses." if folder.is_built(lexicon.lang) else ""
        warnings.append(f"In '{lexicon.lang}', {text!r} has no sense {qid or title!r} to block.{hint}")
    return warnings


class NameMatcher:
    """`names` has a row for each name that applies in the language. `own` is its position."""

    def __init__(self, own_names: OwnNames, lexicon: Lexicon) -> None:
        name = pl.col("name")
        names = pl.DataFrame(own_names.names, dict.fromkeys(Name._fields, pl.String), orient="row").rename(
            {"id": "qid"}
        )
        # An entity's other names need not repeat its title and its type.
        is_link = pl.col("action") != BLOCK
        for column in ("title", "type"):
            of_entity = pl.col(column).filter(is_link).drop_nulls().first().over("qid")
            names = names.with_columns(pl.coalesce(column, pl.when(is_link).then(of_entity)))
        names = names.filter(pl.col("lang").fill_null(lexicon.lang) == lexicon.lang)
        names = names.filter((pl.col("action") != FALLBACK) | pl.Series(lexicon.keys_of(names["name"]) < 0))
        needs = (
            pl.when(name.str.contains(r"^[^\p{Ll}\p{Lo}]*\p{Lu}{2}[^\p{Ll}\p{Lo}]*$"))
            .then(ALL_CAPITALS)
            .otherwise(name.str.contains(r"^\p{Lu}").cast(pl.Int32))
        )
        names = names.with_columns(needs=needs, phrase=pl.Series(mention_keys(names["name"].to_arrow(), lexicon.lang)))
        keys = names["phrase"].unique().sort()
        keys = keys.gather(np.argsort(hashes_of(lexicon.lang, keys.to_arrow(), is_scrambled=True), kind="stable"))
        names = names.join(keys.to_frame().with_row_index("key"), "phrase", maintain_order="left")
        # Where several names fit a span, the first in this order counts.
        names = names.sort(
            pl.col("action") == FALLBACK, pl.col("lang").is_null(), -pl.col("needs"), maintain_order=True
        )
        folder = DataFolder(lexicon.path.parents[1])
        self.names = _with_pages(folder, lexicon.lang, names).with_row_index("own")
        self.warnings = _idle_blocks(folder, lexicon, self.names)
        self._matcher = _matcher(lexicon, keys.to_arrow())
        self._link_probability = strings.readonly(np.ones(len(keys), np.float32))
        # Rows that fit the same spans are found as one, the first, or the work would be rows times occurrences.
        alike = ["key", "needs", "blocks_a_sense", pl.col("action") == FALLBACK]
        rows = self.names.with_columns(pl.col("key").cast(pl.Int32), blocks_a_sense=_BLOCKS_A_SENSE)
        rows = rows.with_columns(pl.col("own").min().over(alike))
        self._by_key = rows.unique("own", keep="first").select("key", "own", "action", "needs", "blocks_a_sense")
        self._blocked = rows.filter("blocks_a_sense").select("own", "qid", "title")

    def has(self, phrase: str) -> bool:
        return bool(look_up(self._matcher.keys, strings.from_arrow(texts_of([phrase])))[0] >= 0)

    def find(self, texts: pa.Array) -> "NameMatches":
        packed = strings.from_arrow(texts)
        scanned = Scan(packed.data, *scan(self._matcher, self._link_probability, packed))
        found, case, needs = scanned.occurrences, pl.col("case"), pl.col("needs")
        if len(found.key) > MATCHES_PER_TOKEN * len(scanned.tokens.doc) + SPARE_MATCHES:
            raise MboeError(
                f"Your names match {len(found.key):,} times in this text, which is over {MATCHES_PER_TOKEN} times "
                "for each word. Remove the names that only repeat a shorter one."
            )
        rows = scanned.mention_spans(found.first, found.last, found.skipped).with_columns(
            doc=scanned.tokens.doc[found.first].astype(np.int64),
            key=found.key,
            case=found.case,
            tokens=found.last - found.first,
        )
        has_case = (needs == ANY_CASE) | (case == IN_CAPITALS) | ((needs == A_CAPITAL) & (case != LOWER_CASE))
        # Any word has a capital there, and a fallback was not chosen with this text in mind.
        is_doubtful = (pl.col("action") == FALLBACK) & (case == INITIAL) & (pl.col("tokens") == 1)
        rows = rows.join(self._by_key, "key").filter(has_case & ~is_doubtful)
        return NameMatches(
            rows.select(pl.col(_SPAN).cast(pl.Int64), "text", "own", "action", "blocks_a_sense"), self._blocked
        )


_kept_matcher = lru_cache(16)(NameMatcher)


def name_matcher(own_names: OwnNames, lexicon: Lexicon) -> NameMatcher:
    """It is made once, but its warnings are for every caller."""
    matcher = _kept_matcher(own_names, lexicon)
    for warning in matcher.warnings:
        warn_once(warning)
    return matcher


def _longest(rows: pl.DataFrame) -> pl.DataFrame:
    """From left to right, as detection reads."""
    rows, kept, done = rows.sort("doc", "start", -pl.col("stop"), "own"), [], -1
    for at, (start, stop) in enumerate(zip(places(rows, "start").tolist(), places(rows, "stop").tolist(), strict=True)):
        if start >= done:
            kept.append(at)
            done = stop
    return rows[kept]


class NameMatches:
    """Where the names are in some texts. Rows that are given to it have doc, start, stop and text."""

    def __init__(self, rows: pl.DataFrame, blocked: pl.DataFrame) -> None:
        self._senses, self._blocked = rows.filter("blocks_a_sense"), blocked
        self._names = rows.filter(~pl.col("blocks_a_sense")).sort("own").unique(_SPAN, keep="first")

    def with_capitals(self) -> list[tuple[int, int, int, str]]:
        """The doc, start, stop and text of each match that has a capital, in order."""
        rows = self._names.filter(pl.col("text") != pl.col("text").str.to_lowercase())
        return rows.select(*_SPAN, "text").sort("doc", "start", -pl.col("stop")).rows()

    def may_be_blocked(self, rows: pl.DataFrame) -> Array:
        return np.isin(places(rows, "start"), places(self._senses, "start"))

    def is_blocked(self, rows: pl.DataFrame) -> Array:
        """Which rows have a sense that is blocked for their span. They have qid and title."""
        is_blocked = np.zeros(len(rows), np.bool_)
        numbered = rows.select(pl.col(_SPAN).cast(pl.Int64), "qid", "title").with_row_index("row")
        numbered = numbered.join(self._senses.select(*_SPAN, "own"), _SPAN)
        for sense in _SENSE:
            is_blocked[numbered.join(self._blocked, ["own", sense], "semi")["row"].to_numpy()] = True
        return is_blocked

    def _is_on(self, rows: pl.DataFrame, names: pl.DataFrame) -> Array:
        """Which rows have the span of one of the names."""
        at = np.flatnonzero(np.isin(places(rows, "start"), places(names, "start")))
        spans = rows[at].select(pl.col(_SPAN).cast(pl.Int64)).with_columns(row=at)
        return np.isin(np.arange(len(rows)), spans.join(names, _SPAN, "semi")["row"].to_numpy())

    def blocked_names(self) -> list[tuple[int, int, int]]:
        return self._names.filter(action=BLOCK).select(_SPAN).rows()

    def without_blocked_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(~self._is_on(rows, self._names.filter(action=BLOCK)))

    def over(self, rows: pl.DataFrame, may_overlap: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows that stay, and the names' own links: rows of doc, start, stop, text and `own`.

        A name takes the place of what it overlaps, unless it is only part of a longer name.
        """
        rows, links = rows.filter(~self._is_on(rows, self._names)), self._names.filter(pl.col("action") != BLOCK)
        if not may_overlap:
            names = rows.filter(~pl.col("text").str.contains(r"^\p{Changes_When_Titlecased}"))
            links = _longest(links.filter(~lie_inside(links, names)))
            rows = rows.filter(~overlap(rows, links))
        return rows, links.select(*_SPAN, "text", "own")


def with_own_names(rows: pl.DataFrame, texts: pa.Array, matcher: NameMatcher, may_overlap: bool) -> pl.DataFrame:
    """For the rows of detection. An own name has one candidate, whose commonness and link probability are 1."""
    found = matcher.find(texts)
    kept, links = found.over(rows.filter(~found.is_blocked(rows)), may_overlap)
    pages = matcher.names.select("qid", "title", "page_id")[links["own"]]
    added = links.drop("own").hstack(pages).with_columns(commonness=1.0, link_probability=1.0, is_word_form=False)
    both = pl.concat([kept.cast({"doc": pl.Int64}), added], how="diagonal").sort(_SPAN, maintain_order=True)
    return both.cast({"doc": rows["doc"].dtype})
