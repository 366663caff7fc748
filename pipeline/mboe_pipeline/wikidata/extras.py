"""What a load may take from the JSON dump beside the sitelinks: classes, and the terms of some languages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from mboe_core.languages import ALIASES, wiki_of_variant
from mboe_core.tables.catalog import literal, parquet_files
from mboe_core.tables.database import Database
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_pipeline.dumps.entities import Entity
from mboe_pipeline.shards import NUMBER, TEXT

CLASS_TABLES = {"instance_of": "P31", "subclass_of": "P279"}
TERM_TABLES = {"labels": "label", "aliases": "alias", "descriptions": "description"}
NAMES_FOLDER = "names"
Typing = Callable[[Path, pl.Series], pl.Series]  # from a load's tables and some QIDs to their types
# Wikidata gives a name that is the same in all languages once, under this code.
EVERY_LANGUAGE = "mul"
# The spelling that a wiki is mostly written in, where Wikidata has several.
MAIN_VARIANTS = frozenset(
    {"crh-latn", "gan-hant", "isv-latn", "kk-cyrl", "ks-arab", "ku-latn", "shi-latn", "sr-cyrl", "sr-ec", "tg-cyrl"}
    | {"tt-cyrl", "ug-arab", "uz-latn", "zh-hans"}
)
# Raise this when the same dump would give other terms, so that an earlier load is not taken as up to date.
TERMS_VERSION = 2
_CLASSES = pa.schema({"qid": TEXT, "class": TEXT})
_TERMS = pa.schema({"qid": TEXT, "lang": TEXT, "text": TEXT, "sitelinks": NUMBER})
# PHP writes an empty map as a list.
_by_key = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[None])


def _classes(statements: list[dict[str, Any]]) -> list[str]:
    """A statement may be deprecated, or say only that the class is unknown."""
    values = (claim["mainsnak"].get("datavalue") for claim in statements if claim.get("rank") != "deprecated")
    items = (value["value"].get("id") or f"Q{value['value']['numeric-id']}" for value in values if value)
    return list(dict.fromkeys(items))


def _texts(terms: Any, lang: str) -> list[str]:
    """A wiki's terms of one kind, the best first: under its own code, its variants', and the default for all."""
    wikis = (lang, "en") if lang == "simple" else (lang,)
    codes = [code for code in terms if wiki_of_variant(code) in wikis]
    plain = [code for code in codes if code in wikis or (code in ALIASES and not code.startswith(f"{lang}-"))]
    codes.sort(key=lambda code: (code != lang, code not in plain, code not in MAIN_VARIANTS, code))
    if not plain and EVERY_LANGUAGE in terms:
        codes.append(EVERY_LANGUAGE)
    found = (msgspec.json.decode(terms[code]) for code in codes)
    return [term["value"] for entry in found for term in (entry if isinstance(entry, list) else [entry])]


@dataclass(frozen=True)
class Extras:
    classes: bool = False
    langs: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.classes or bool(self.langs)

    def settings(self) -> dict[str, Any]:
        """What a manifest says of them."""
        terms = {"terms": TERMS_VERSION} if self.langs else {}
        return {"classes": self.classes, "labels": sorted(self.langs), **terms} if self else {}

    def schemas(self) -> dict[str, pa.Schema]:
        classes = dict.fromkeys(CLASS_TABLES, _CLASSES) if self.classes else {}
        terms = dict.fromkeys(TERM_TABLES, _TERMS) if self.langs else {}
        return classes | terms

    def rows(self, entity: Entity) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Each with its table. Properties and lexemes give none."""
        if not entity.id.startswith("Q"):
            return
        claims: Any = self.classes and _by_key.decode(entity.claims)
        for table, name in CLASS_TABLES.items():
            if claims and name in claims:
                yield from ((table, (entity.id, qid)) for qid in _classes(msgspec.json.decode(claims[name])))
        sitelinks = bytes(entity.sitelinks).count(b'"title"')
        terms = {table: _by_key.decode(getattr(entity, table)) or {} for table in TERM_TABLES if self.langs}
        for lang in self.langs:
            labels, aliases, descriptions = (_texts(terms[table], lang) for table in TERM_TABLES)
            # A label in another script or region's spelling is a name of the item too.
            aliases = [text for text in dict.fromkeys(aliases + labels[1:]) if text not in labels[:1]]
            for table, texts in zip(TERM_TABLES, (labels[:1], aliases, descriptions[:1]), strict=True):
                yield from ((table, (entity.id, lang, text, sitelinks)) for text in texts)


def _write_names(database: Database, lang: str, scanned: dict[str, str], path: Path) -> None:
    """A file for `--names`. Of the items that share a name, a label beats an alias, and then the most sitelinks win."""
    is_wanted = f"lang = {literal(lang)} and sitelinks > 0"
    labels, aliases = (f"(from {scanned[table]} where {is_wanted})" for table in ("labels", "aliases"))
    path.parent.mkdir(exist_ok=True)
    database.copy(
        "choosing names",
        rf"""
        with term as (select *, false as is_alias from {labels} union all select *, true from {aliases}),
        chosen as (
            select distinct on (text) text as name, qid from term
            where length(text) between 2 and {MAX_KEY_CHARACTERS} and regexp_matches(text, '^[\p{{Lu}}\p{{Lo}}]')
              and not regexp_matches(text, '\S:\S')
            order by text, is_alias, sitelinks desc, qid
        )
        select name, qid, label.text as title, {literal(lang)} as lang, 'fallback' as action
        from chosen left join {labels} as label using (qid) order by name
        """,
        path,
    )


def write_extras(
    database: Database, extras: Extras, shards: list[Path], version: Path, type_of: Typing
) -> dict[str, int]:
    """Return the rows of each table."""
    scanned = {table: parquet_files(shard / f"{table}.parquet" for shard in shards) for table in extras.schemas()}
    for table in CLASS_TABLES if extras.classes else ():
        database.write(version / "tables", table, f"from {scanned[table]}")
    for lang in extras.langs:
        for table, column in TERM_TABLES.items():
            rows = f"select qid, text as {column} from {scanned[table]} where lang = {literal(lang)}"
            database.write(version / "tables" / table, f"lang={lang}", rows)
        _write_names(database, lang, scanned, path := version / NAMES_FOLDER / f"{lang}.parquet")
        if extras.classes:
            names = pl.read_parquet(path.read_bytes())
            names.with_columns(type=type_of(version / "tables", names["qid"])).write_parquet(path)
    return {table: database.row(f"select count(*) from {rows}")[0] for table, rows in scanned.items()}
