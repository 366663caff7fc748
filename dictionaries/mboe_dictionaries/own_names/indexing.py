"""Turning a user's own names into a matcher for one language, and a table of what each name stands for.

A name's action is LINK (to a given entity), FALLBACK (link it only if the dictionary lacks the name) or BLOCK. A block
with a QID or a title blocks only that *sense*: one of the entities that the name may refer to.

A `Lexicon` is one language's dictionary. A *key* is a normalised phrase, which a matcher names by its number.
`Lexicon.keys_of` gives those numbers, or -1 for a phrase that the dictionary lacks. The user's names get a small
matcher of their own, which follows the lexicon's rules of spelling and word forms.
"""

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

# The values of the column `needs`: the case that a mention must have, given how the user wrote the name.
ANY_CASE = 0
A_CAPITAL = 1
ALL_CAPITALS = 2
# Two capitals in a row, and no letter that is in lower case or has no case.
_IN_CAPITALS_PATTERN = r"^[^\p{Ll}\p{Lo}]*\p{Lu}{2}[^\p{Ll}\p{Lo}]*$"
_CAPITALISED_PATTERN = r"^\p{Lu}"
MAX_BLOCK_WARNINGS = 3
BLOCKS_A_SENSE = (pl.col("action") == BLOCK) & (pl.col("qid").is_not_null() | pl.col("title_hash").is_not_null())
SENSE_COLUMNS = ("qid", "title_hash")  # either one names a sense


class IndexedNames(NamedTuple):
    """The names that apply in one language.

    `rows` has a row for each name, with `key` (its number in the matcher), `needs` (the case that a mention must have),
    `action`, `qid` (or an id of the user's own), `title`, `type`, `page_id`, and the `title_hash` of a blocked sense.
    Where several names fit a span, the first row wins. `matcher_arrays` is what `Matcher.of` takes, and `warnings` are
    about blocks of senses that a name does not have.
    """

    rows: pl.DataFrame
    matcher_arrays: dict[str, Array]
    warnings: tuple[str, ...] = ()


def title_hashes(titles: pl.Series) -> pl.Series:
    """Return a 64-bit hash of each title, ignoring case. Nulls stay null.

    Senses are compared by this hash so that an exported model can block one without holding its title.
    """
    hashes = {
        title: int.from_bytes(hashlib.blake2b(title.lower().encode(), digest_size=8).digest())
        for title in titles.drop_nulls().unique()
    }
    return pl.Series("title_hash", [hashes.get(title) for title in titles], pl.UInt64)


def _matcher_arrays(lexicon: Lexicon, keys: pa.Array) -> dict[str, Array]:
    """Return the arrays of a matcher for some keys, which must be sorted by their hashes.

    If the lexicon finds word forms, these keys take the same prefixes and endings as the names of the wiki's pages.
    """
    lang = lexicon.lang
    count = len(keys)
    # The index of the keys, the rules on where a mention may start and end, and empty tables for word forms.
    index = build_index(lang, count, [keys], zeros=np.zeros)  # `zeros` allocates the arrays, here in memory
    arrays = index._asdict() | build_boundaries(lang)._asdict() | no_word_forms()
    if lexicon.matcher.stems:  # None in a language that has no word forms
        affixes = lexicon.matcher.affixes
        indexer = StemIndexer(lang, affixes, count, zeros=np.zeros)
        # Every key counts as a page's name (OF_NAME) that no Wikipedia link uses. "form" is the hash of its stems.
        other_columns = {"key": np.arange(count), "links": np.zeros(count), "traits": np.full(count, OF_NAME)}
        stems = pa.table(indexer.hashed(keys) | other_columns).sort_by("form")
        arrays |= affixes._asdict() | indexer.finish(stems.to_batches())._asdict()
    return arrays


def _with_pages(folder: DataFolder, lang: str, names: pl.DataFrame) -> pl.DataFrame:
    """Add the `page_id` of each name's QID, and choose the `title` to show.

    The title shown is the page's, else the user's, else the name itself. A block keeps the user's title. Pages come
    from the build's index of entities, so none is found for a dictionary that was copied without its build.
    """
    pages = pl.DataFrame(schema={"qid": pl.String, "page_id": pl.Int64, "page_title": pl.String})
    if folder.is_built(lang):
        index = open_index(folder, lang)
        # An *item* is the number in a QID, or 0 for any other id. `by_item` gives its page's row in the index, or -1.
        items = items_of(names["qid"]).unique().to_numpy()
        rows = index.by_item(items[items > 0])
        pages = index.pages(rows[rows >= 0]).rename({"title": "page_title"}).unique("qid")
    names = names.join(pages, on="qid", how="left", maintain_order="left")
    title = pl.when(pl.col("action") == BLOCK).then("title").otherwise(pl.coalesce("page_title", "title", "name"))
    return names.with_columns(title=title).drop("page_title")


def _warnings_of_useless_blocks(folder: DataFolder, lexicon: Lexicon, names: pl.DataFrame) -> tuple[str, ...]:
    """Return warnings about the first few rows that block a sense which their name does not have.

    Names that the dictionary lacks altogether are not reported.
    """
    blocks = names.filter(BLOCKS_A_SENSE).select("qid", "title", "title_hash", text="name").unique(maintain_order=True)
    blocks = blocks.with_columns(key=lexicon.keys_of(blocks["text"])).filter(pl.col("key") >= 0)
    # Look up the dictionary's senses once for each key, since several spellings may share one.
    phrases = blocks.select("key", "text").unique("key")
    senses = lexicon.senses(phrases["text"]).join(phrases, "text")
    senses = senses.with_columns(title_hashes(senses["title"]))
    # Keep the blocks that match none of their name's senses, by QID or by title.
    for column in SENSE_COLUMNS:
        blocks = blocks.join(senses, on=["key", column], how="anti", maintain_order="left")
    warnings = []
    for qid, title, text in blocks["qid", "title", "text"].head(MAX_BLOCK_WARNINGS).rows():
        lookup = folder.command(f"lookup {shlex.quote(text)} --lang {lexicon.lang}")
        hint = f" {lookup} lists its senses." if folder.is_built(lexicon.lang) else ""
        warnings.append(f"In '{lexicon.lang}', {text!r} has no sense {qid or title!r} to block.{hint}")
    return tuple(warnings)


def _names_that_apply(own_names: OwnNames, lexicon: Lexicon) -> pl.DataFrame:
    """Return the rows that apply in the lexicon's language, each with its `position` among all the names.

    Rows for other languages are left out, and so are fallbacks for names that the dictionary has.
    """
    schema = dict.fromkeys(OwnName._fields, pl.String)  # name, action, id, title, type and lang
    names = pl.DataFrame(own_names.names, schema, orient="row").rename({"id": "qid"})
    names = names.with_row_index("position")
    # A row that lacks a title or a type takes the first that is given for the same entity.
    is_link = pl.col("action") != BLOCK
    for column in ("title", "type"):
        of_entity = pl.col(column).filter(is_link).drop_nulls().first().over("qid")
        names = names.with_columns(pl.coalesce(column, pl.when(is_link).then(of_entity)))
    # A row with no language applies in all of them.
    names = names.filter(pl.col("lang").fill_null(lexicon.lang) == lexicon.lang)
    dictionary_lacks_name = pl.Series(lexicon.keys_of(names["name"]) < 0)
    return names.filter((pl.col("action") != FALLBACK) | dictionary_lacks_name)


def index_names(own_names: OwnNames, lexicon: Lexicon) -> IndexedNames:
    """Build the matcher and the table of the names that apply in a lexicon's language."""
    names = _names_that_apply(own_names, lexicon)
    needs = (
        pl.when(pl.col("name").str.contains(_IN_CAPITALS_PATTERN))
        .then(ALL_CAPITALS)
        .when(pl.col("name").str.contains(_CAPITALISED_PATTERN))
        .then(A_CAPITAL)
        .otherwise(ANY_CASE)
    )
    blocked_titles = names.select(pl.when(pl.col("action") == BLOCK).then("title")).to_series()
    phrases = pl.Series(mention_keys(names["name"].to_arrow(), lexicon.lang))  # the names, normalised
    names = names.with_columns(title_hashes(blocked_titles), needs=needs, phrase=phrases)

    # The matcher numbers its keys in the order of their hashes. `is_scrambled` gives the hashes as its index has them.
    keys = names["phrase"].unique().sort()
    keys = keys.gather(np.argsort(hashes_of(lexicon.lang, keys.to_arrow(), is_scrambled=True), kind="stable"))
    names = names.join(keys.to_frame().with_row_index("key"), "phrase", maintain_order="left")
    # The first row that fits a span wins. So fallbacks go last, a row for this language goes before one for all, and
    # a stricter case goes before a looser one.
    names = names.sort(pl.col("action") == FALLBACK, pl.col("lang").is_null(), -pl.col("needs"), maintain_order=True)

    # A store is at FOLDER/stores/LANG.lmdb.
    folder = DataFolder(lexicon.path.parents[1])
    rows = _with_pages(folder, lexicon.lang, names)
    return IndexedNames(
        rows, _matcher_arrays(lexicon, keys.to_arrow()), _warnings_of_useless_blocks(folder, lexicon, rows)
    )
