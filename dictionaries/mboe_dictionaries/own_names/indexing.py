"""Turning a user's names into a matcher for one language, and a table of what each name stands for."""

import hashlib
import shlex
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.qids import items_of
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import build_index, hashes_of
from mboe_dictionaries.matcher.stems import OF_NAME, StemIndexer, no_word_forms
from mboe_dictionaries.own_names.reading import BLOCK, FALLBACK, OwnName, OwnNames

# What case a mention needs, given how the user wrote the name.
ANY_CASE, A_CAPITAL, ALL_CAPITALS = range(3)
BLOCKS_A_SENSE = (pl.col("action") == BLOCK) & (pl.col("qid").is_not_null() | pl.col("title_hash").is_not_null())
SENSE_COLUMNS = ("qid", "title_hash")  # either one names a sense


class IndexedNames(NamedTuple):
    """The names that apply in one language.

    `rows` has a row for each name, with `key` (its number in the matcher), `needs`, `action`, `qid`, `title`, `type`,
    `page_id`, and the `title_hash` of a blocked sense. Where several names fit a span, the first row counts.
    """

    rows: pl.DataFrame
    matcher_arrays: dict[str, Array]
    warnings: tuple[str, ...] = ()


def title_hashes(titles: pl.Series) -> pl.Series:
    """Hash titles, whatever their case, so that an export can block a sense without naming it."""
    hashes = {
        title: int.from_bytes(hashlib.blake2b(title.lower().encode(), digest_size=8).digest())
        for title in titles.drop_nulls().unique()
    }
    return pl.Series("title_hash", [hashes.get(title) for title in titles], pl.UInt64)


def _matcher_arrays(lexicon: Lexicon, keys: pa.Array) -> dict[str, Array]:
    """Index keys that are sorted by form. They take the prefixes and endings that the wiki's own names do."""
    lang = lexicon.lang
    count = len(keys)
    arrays = build_index(lang, count, [keys], np.zeros)._asdict() | build_boundaries(lang)._asdict() | no_word_forms()
    if lexicon.matcher.stems:
        affixes = lexicon.matcher.affixes
        indexer = StemIndexer(lang, affixes, count, np.zeros)
        rest = {"key": np.arange(count), "links": np.zeros(count), "traits": np.full(count, OF_NAME)}
        stems = pa.table(indexer.hashed(keys) | rest).sort_by("form")
        arrays |= affixes._asdict() | indexer.finish(stems.to_batches())._asdict()
    return arrays


def _with_pages(folder: DataFolder, lang: str, names: pl.DataFrame) -> pl.DataFrame:
    """Add the page of each QID, with its title. A store that is alone has no index to say."""
    pages = pl.DataFrame(schema={"qid": pl.String, "page_id": pl.Int64, "page_title": pl.String})
    if folder.is_built(lang):
        index = open_index(folder, lang)
        items = items_of(names["qid"]).unique().to_numpy()
        rows = index.by_item(items[items > 0])
        pages = index.pages(rows[rows >= 0]).rename({"title": "page_title"}).unique("qid")
    names = names.join(pages, "qid", "left", maintain_order="left")
    title = pl.when(pl.col("action") == BLOCK).then("title").otherwise(pl.coalesce("page_title", "title", "name"))
    return names.with_columns(title=title).drop("page_title")


def _idle_blocks(folder: DataFolder, lexicon: Lexicon, names: pl.DataFrame) -> tuple[str, ...]:
    """Return warnings of the first few blocks of a sense that their name does not have."""
    blocks = names.filter(BLOCKS_A_SENSE).select("qid", "title", "title_hash", text="name").unique(maintain_order=True)
    blocks = blocks.with_columns(key=lexicon.keys_of(blocks["text"])).filter(pl.col("key") >= 0)
    phrases = blocks.select("key", "text").unique("key")
    senses = lexicon.senses(phrases["text"]).join(phrases, "text")
    senses = senses.with_columns(title_hashes(senses["title"]))
    for column in SENSE_COLUMNS:
        blocks = blocks.join(senses, ["key", column], "anti", maintain_order="left")
    warnings = []
    for qid, title, text in blocks["qid", "title", "text"].head(3).rows():
        lookup = folder.command(f"lookup {shlex.quote(text)} --lang {lexicon.lang}")
        hint = f" {lookup} lists its senses." if folder.is_built(lexicon.lang) else ""
        warnings.append(f"In '{lexicon.lang}', {text!r} has no sense {qid or title!r} to block.{hint}")
    return tuple(warnings)


def _applying(own_names: OwnNames, lexicon: Lexicon) -> pl.DataFrame:
    """Return the rows that apply in the lexicon's language, each with its `position` among all the names."""
    names = pl.DataFrame(own_names.names, dict.fromkeys(OwnName._fields, pl.String), orient="row").rename({"id": "qid"})
    names = names.with_row_index("position")
    # An entity's other names need not repeat its title and its type.
    is_link = pl.col("action") != BLOCK
    for column in ("title", "type"):
        of_entity = pl.col(column).filter(is_link).drop_nulls().first().over("qid")
        names = names.with_columns(pl.coalesce(column, pl.when(is_link).then(of_entity)))
    names = names.filter(pl.col("lang").fill_null(lexicon.lang) == lexicon.lang)
    return names.filter((pl.col("action") != FALLBACK) | pl.Series(lexicon.keys_of(names["name"]) < 0))


def index_names(own_names: OwnNames, lexicon: Lexicon) -> IndexedNames:
    """Index the names by the rules of a language's store."""
    names = _applying(own_names, lexicon)
    needs = (
        pl.when(pl.col("name").str.contains(r"^[^\p{Ll}\p{Lo}]*\p{Lu}{2}[^\p{Ll}\p{Lo}]*$"))
        .then(ALL_CAPITALS)
        .otherwise(pl.col("name").str.contains(r"^\p{Lu}").cast(pl.Int32))
    )
    blocked_titles = names.select(pl.when(pl.col("action") == BLOCK).then("title")).to_series()
    phrases = pl.Series(mention_keys(names["name"].to_arrow(), lexicon.lang))
    names = names.with_columns(title_hashes(blocked_titles), needs=needs, phrase=phrases)

    keys = names["phrase"].unique().sort()
    keys = keys.gather(np.argsort(hashes_of(lexicon.lang, keys.to_arrow(), is_scrambled=True), kind="stable"))
    names = names.join(keys.to_frame().with_row_index("key"), "phrase", maintain_order="left")
    names = names.sort(pl.col("action") == FALLBACK, pl.col("lang").is_null(), -pl.col("needs"), maintain_order=True)

    folder = DataFolder(lexicon.path.parents[1])
    rows = _with_pages(folder, lexicon.lang, names)
    return IndexedNames(rows, _matcher_arrays(lexicon, keys.to_arrow()), _idle_blocks(folder, lexicon, rows))
