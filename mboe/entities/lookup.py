"""Look up entities by an exact name or id, for `mboe lookup` and `KnowledgeBase.lookup`.

A *key* is a string that a user looks up. It has up to four *readings*: as a QID (a Wikidata id such as Q17), a title, a
page id, or a *mention*, which is a phrase that may refer to several pages, its *senses*. `look_up` returns every match
of one key, and `look_up_each` the best match of each of many.

A frame of keys has the columns `position` (in the user's list), `kind` (the only reading allowed, or null for any),
`key` and `lang`. Each built language has an `EntityIndex`, which identifies a page by its `row` number.
`READINGS` has the three readings that name a single page, in order of preference. `text_column` makes an Arrow column
of strings, and repairs invalid Unicode.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from mboe.entities.keys import READINGS, pages_named, read_keys, senses_named
from mboe_annotate.entity_types.saved import filter_by_type, open_types, types_missing_error, with_types
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.columns import listed, one_each, text_column
from mboe_core.readers.documents import as_text
from mboe_core.runtime.progress import warn
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index

Languages = str | Iterable[str | None] | None  # one for all keys, or one for each

# When a list of keys is filtered by type, a mention's best match is sought among this many of its senses.
SENSES_TRIED = 20
# The result's columns. `match` is the reading that found the page, or "disambiguation" for such a page. For a mention,
# `links` counts its links to the page, and `commonness` is p(page | mention). `lead` is the article's first sentence.
SCHEMA = pl.Schema(
    {"lang": pl.String, "match": pl.String, "page_id": pl.Int64, "title": pl.String, "qid": pl.String}
    | {"commonness": pl.Float64, "links": pl.Int64, "lead": pl.String, "type": pl.String, "type_source": pl.String}
)


def languages_of(folder: DataFolder, lang: str | None) -> list[str]:
    """Return the languages to look in: `lang` alone, or all that are built if it is None."""
    if not lang and not folder.languages():
        raise folder.nothing_built()
    return [lang] if lang else folder.languages()


def _language_column(lang: Languages, count: int) -> pl.Series:
    """Return the Wikipedia language code of each of `count` keys, or null for a key that has none."""
    if lang is None or isinstance(lang, str):
        return pl.repeat(wiki_code(lang) if lang else None, count, dtype=pl.String, eager=True)
    names = [as_text(name).strip() for name in one_each(lang, "languages", count, of="key")]
    codes = {name: wiki_code(name) for name in set(names) if name}
    return pl.Series([codes.get(name) for name in names], dtype=pl.String)


def _index_of(folder: DataFolder, lang: str, types: tuple[str, ...]) -> EntityIndex:
    """Open a language's index. Raise MboeError if `types` are asked for, and its entities have not been given any."""
    index = open_index(folder, lang)
    if types and not open_types(folder, index.lang):
        raise types_missing_error(folder, index.lang)
    return index


def _with_page_columns(
    folder: DataFolder, index: EntityIndex, found: pl.DataFrame, types: tuple[str, ...]
) -> pl.DataFrame:
    """Add the columns of SCHEMA to matches that have a `row`. If any `types` are given, keep only pages of those."""
    rows = found["row"].to_numpy()
    found = found.hstack(index.pages(rows)).with_columns(index.first_sentences(rows), lang=pl.lit(index.lang))
    of_wanted_types = filter_by_type(with_types(folder, found), types)
    # A diagonal concatenation with the empty frame fills any missing column with nulls.
    return pl.concat([SCHEMA.to_frame(), of_wanted_types], how="diagonal")


def look_up(folder: DataFolder, key: str, lang: str | None, types: tuple[str, ...] = ()) -> pl.DataFrame:
    """Return a row of SCHEMA for every page that one key may stand for, in `lang` or else in every built language."""
    # `read_keys` makes the frame of keys, and parses URLs. With `strict`, a URL that it cannot read is an error.
    keys = read_keys(pl.Series(text_column([key])), _language_column(lang, count=1), strict=True)
    key_lang = keys["lang"].item()  # a URL has a language of its own
    if lang and key_lang != lang:
        raise MboeError(f"{key} is a page of '{key_lang}', and the language asked for is '{lang}'. Leave out --lang.")
    parts = []
    for code in languages_of(folder, key_lang):
        index = _index_of(folder, code, types)
        senses = senses_named(index, keys)
        pages = [pages_named(index, keys, reading) for reading in READINGS]
        # A page that several readings find is listed once, under the first of them.
        found = pl.concat(part.select("row", "match") for part in (*pages, senses))
        found = found.unique("row", keep="first", maintain_order=True)
        # It still gets its `commonness` and `links` if the key is also one of its mentions.
        found = found.join(senses.drop("match"), on="row", how="left", maintain_order="left")
        parts.append(_with_page_columns(folder, index, found, types))
    return pl.concat(parts).select(SCHEMA.names())


def _read_key_list(given: Sequence[Any], lang: Languages) -> tuple[pl.Series, pl.DataFrame]:
    """Return a user's keys as a column of strings, for the result, and as a frame of keys, to look up.

    A number can only be a page id. A missing value becomes an empty page id, which matches nothing.
    """
    to_convert = [position for position, key in enumerate(given) if type(key) is not str]
    texts = list(given)
    for position in to_convert:
        key = given[position]
        if not isinstance(key, str | int | float | None):
            raise MboeError(f"Key {position} is {key!r:.60}. Give a title, mention, QID or URL, or a page id.")
        texts[position] = as_text(key)
    key_column = pl.Series("key", text_column(texts))
    # A subclass of `str` needed converting too, but it is still a string.
    page_id_positions = [position for position in to_convert if not isinstance(given[position], str)]
    is_page_id = pl.col("position").is_in(page_id_positions)
    # Without `strict`, a URL that cannot be read is no error, and matches nothing.
    keys = read_keys(key_column, _language_column(lang, len(key_column)), strict=False)
    return key_column, keys.with_columns(kind=pl.when(is_page_id).then(pl.lit("page_id")).otherwise("kind"))


def _languages_to_try(folder: DataFolder, keys: pl.DataFrame, lang: Languages) -> list[str]:
    """Return the languages in which to look up a frame of keys, with English first.

    If a key's own language is not built, it is skipped with a warning. A single `lang` for all the keys is returned
    even if it is not built, so that opening its index raises an error.
    """
    if isinstance(lang, str) and lang:
        wanted = {wiki_code(lang)}
    else:
        built = languages_of(folder, None)
        without_language = keys.filter(pl.col("lang").is_null(), pl.col("key") != "")
        if len(built) > 1 and "page_id" in without_language["kind"]:
            raise MboeError(f"A page id belongs to one wiki. Give its language, which is one of {', '.join(built)}.")
        # A key with no language is tried in every built one.
        wanted = set(built) if len(without_language) else set()
    for code, count in keys["lang"].drop_nulls().value_counts().sort("lang").rows():
        if code in wanted or code in folder.languages():
            wanted.add(code)
        else:
            build_command = folder.command(f"build {code}")
            warn(f"'{code}' is not built, so nothing matches {count:,} of the keys. {build_command} builds it.")
    return sorted(wanted, key=lambda code: (code != "en", code))


def look_up_each(
    folder: DataFolder, given: Iterable[Any], lang: Languages, types: tuple[str, ...] = ()
) -> pl.DataFrame:
    """Return a row for each key, in order: the `key`, and the columns of SCHEMA for its best match or else nulls.

    Languages are tried in turn, and within each the readings. A key keeps the first match that it gets.
    """
    key_column, unmatched = _read_key_list(listed(given, "keys"), lang)
    max_senses = SENSES_TRIED if types else 1
    parts = [SCHEMA.to_frame()]
    for code in _languages_to_try(folder, unmatched, lang):
        index = _index_of(folder, code, types)
        may_be_in_this_language = pl.col("lang").is_null() | (pl.col("lang") == code)
        for reading in (*READINGS, "mention"):
            keys = unmatched.filter(may_be_in_this_language)
            if keys.is_empty():
                break
            found = senses_named(index, keys, max_senses) if reading == "mention" else pages_named(index, keys, reading)
            if found.is_empty():
                continue
            found = _with_page_columns(folder, index, found, types).unique("position", keep="first")
            parts.append(found)
            unmatched = unmatched.join(found, on="position", how="anti", maintain_order="left")
    # Each key that is still unmatched gets a row of nulls.
    found = pl.concat([*parts, unmatched.select("position")], how="diagonal").sort("position")
    return found.select(key_column, *SCHEMA.names())


def best_first(found: pl.DataFrame, lang: str | None) -> pl.DataFrame:
    """Sort the rows of `look_up` so that the likeliest page comes first.

    Matches by page id and disambiguation pages come last. Otherwise pages in `lang` come first, then English ones.
    """
    is_weak_match = pl.col("match").is_in(["page_id", "disambiguation"])
    is_other_language = pl.col("lang") != wiki_code(lang or "en")
    is_not_english = pl.col("lang") != "en"
    # False sorts before true.
    return found.sort(is_weak_match, is_other_language, is_not_english, maintain_order=True)
