"""Finding entities by any of their names."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from mboe.entities.keys import READINGS, pages_named, read_keys, senses_named
from mboe_annotate.entity_types.saved import of_types, open_types, with_types, without_types
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.columns import listed, one_each, text_column
from mboe_core.readers.documents import as_text
from mboe_core.runtime.progress import warn
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index

Languages = str | Iterable[str | None] | None  # one for all keys, or one for each

# For a mention in a list, so many of its senses are tried for one of the types that are wanted.
SENSES_TRIED = 20
SCHEMA = pl.Schema(
    {"lang": pl.String, "match": pl.String, "page_id": pl.Int64, "title": pl.String, "qid": pl.String}
    | {"commonness": pl.Float64, "links": pl.Int64, "lead": pl.String, "type": pl.String, "type_source": pl.String}
)


def languages_of(folder: DataFolder, lang: str | None) -> list[str]:
    """The one that is asked for, or all that are built."""
    if not lang and not folder.languages():
        raise folder.nothing_built()
    return [lang] if lang else folder.languages()


def _languages(lang: Languages, count: int) -> pl.Series:
    """The code for each of `count` keys, or null where it has none."""
    if lang is None or isinstance(lang, str):
        return pl.repeat(wiki_code(lang) if lang else None, count, dtype=pl.String, eager=True)
    names = [as_text(name).strip() for name in one_each(lang, "languages", count, of="key")]
    codes = {name: wiki_code(name) for name in set(names) if name}
    return pl.Series([codes.get(name) for name in names], dtype=pl.String)


def _described(folder: DataFolder, index: EntityIndex, found: pl.DataFrame, types: tuple[str, ...]) -> pl.DataFrame:
    rows = found["row"].to_numpy()
    found = found.hstack(index.pages(rows)).with_columns(index.first_sentences(rows), lang=pl.lit(index.lang))
    if types and not open_types(folder, index.lang):
        raise without_types(folder, index.lang)
    return pl.concat([SCHEMA.to_frame(), of_types(with_types(folder, found), types)], how="diagonal")


def look_up(folder: DataFolder, key: str, lang: str | None, types: tuple[str, ...] = ()) -> pl.DataFrame:
    """Everything that one key may stand for."""
    keys = read_keys(pl.Series(text_column([key])), _languages(lang, 1), strict=True)
    parts = []
    key_lang = keys["lang"].item()
    if lang and key_lang != lang:
        raise MboeError(f"{key} is a page of '{key_lang}', and the language asked for is '{lang}'. Leave out --lang.")
    for code in languages_of(folder, key_lang):
        index = open_index(folder, code)
        senses = senses_named(index, keys)
        named = [pages_named(index, keys, reading) for reading in READINGS]
        found = pl.concat(part.select("row", "match") for part in (*named, senses))
        found = found.unique("row", keep="first", maintain_order=True)
        parts.append(
            _described(folder, index, found.join(senses.drop("match"), "row", "left", maintain_order="left"), types)
        )
    return pl.concat(parts).select(SCHEMA.names())


def _as_keys(given: Sequence[Any], lang: Languages) -> tuple[pl.Series, pl.DataFrame]:
    """A number is a page id, and a missing value matches nothing."""
    others = [at for at, key in enumerate(given) if type(key) is not str]
    texts = list(given)
    for at in others:
        if not isinstance(given[at], str | int | float | None):
            raise MboeError(f"Key {at} is {given[at]!r:.60}. Give a title, mention, QID or URL, or a page id.")
        texts[at] = as_text(given[at])
    column = pl.Series("key", text_column(texts))
    is_number = pl.col("at").is_in([at for at in others if not isinstance(given[at], str)])
    keys = read_keys(column, _languages(lang, len(column)), strict=False)
    return column, keys.with_columns(kind=pl.when(is_number).then(pl.lit("page_id")).otherwise("kind"))


def _languages_to_try(folder: DataFolder, keys: pl.DataFrame, lang: Languages) -> list[str]:
    """English comes first. A key's own language need not be built, but one that was asked for all keys must be."""
    if isinstance(lang, str) and lang:
        wanted = {wiki_code(lang)}
    else:
        built = languages_of(folder, None)
        anywhere = keys.filter(pl.col("lang").is_null(), pl.col("key") != "")
        if len(built) > 1 and "page_id" in anywhere["kind"]:
            raise MboeError(f"A page id belongs to one wiki. Give its language, which is one of {', '.join(built)}.")
        wanted = set(built if len(anywhere) else ())
    for code, count in keys["lang"].drop_nulls().value_counts().sort("lang").rows():
        if code in wanted or code in folder.languages():
            wanted.add(code)
        else:
            build = folder.command(f"build {code}")
            warn(f"'{code}' is not built, so nothing matches {count:,} of the keys. {build} builds it.")
    return sorted(wanted, key=lambda code: (code != "en", code))


def look_up_each(
    folder: DataFolder, given: Iterable[Any], lang: Languages, types: tuple[str, ...] = ()
) -> pl.DataFrame:
    """A row for each key, in order, with its best match or else nulls."""
    texts, left = _as_keys(listed(given, "keys"), lang)
    parts = [SCHEMA.to_frame()]
    for code in _languages_to_try(folder, left, lang):
        index = open_index(folder, code)
        is_here = pl.col("lang").is_null() | (pl.col("lang") == code)
        for reading in (*READINGS, None):
            keys = left.filter(is_here)
            found = (
                pages_named(index, keys, reading)
                if reading
                else senses_named(index, keys, SENSES_TRIED if types else 1)
            )
            found = _described(folder, index, found, types).unique("at", keep="first")
            parts.append(found)
            left = left.join(found, "at", "anti", maintain_order="left")
    found = pl.concat([*parts, left.select("at")], how="diagonal").sort("at")
    return found.select(texts, *SCHEMA.names())


def best_first(found: pl.DataFrame, lang: str | None) -> pl.DataFrame:
    """Pages of `lang`, then of English. Page ids and disambiguation pages come last."""
    code = pl.col("lang")
    is_weak = pl.col("match").is_in(["page_id", "disambiguation"])
    return found.sort(is_weak, code != wiki_code(lang or "en"), code != "en", maintain_order=True)
