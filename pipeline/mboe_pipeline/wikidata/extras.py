"""The optional tables that `mboe wikidata` can take from Wikidata's JSON dump, besides the sitelinks.

An *item* is a Wikidata entity whose id (`qid`) starts with Q, and its *sitelinks* are its pages in the wikis.

- With `--classes`: each item's "instance of" and "subclass of" statements.
- With `--labels LANG`: each item's *terms* in that language, which are its label, its aliases and its description.
  They also make a file of names, which a user can add to that language's dictionary with `--names`.

The dump is scanned in pieces (see `shards.py`). `Extras.rows` is called for each entity during the scan, and
`write_extras` then joins the pieces' Parquet files.
"""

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

# Each table of classes, and the Wikidata property that fills it.
CLASS_TABLES = {"instance_of": "P31", "subclass_of": "P279"}
# Each table of terms, which is also the name of an entity's field in the JSON, and the name of its column of text.
TERM_TABLES = {"labels": "label", "aliases": "alias", "descriptions": "description"}
NAMES_FOLDER = "names"
# Takes the folder with the tables of classes, and some QIDs, and returns each item's entity type, such as "PER".
TypeLookup = Callable[[Path, pl.Series], pl.Series]
# Wikidata gives a name that is the same in all languages once, under this code.
EVERY_LANGUAGE = "mul"
# The script that a wiki is mostly written in, where Wikidata has a language code for each of several.
MAIN_VARIANTS = frozenset(
    {"crh-latn", "gan-hant", "isv-latn", "kk-cyrl", "ks-arab", "ku-latn", "shi-latn", "sr-cyrl", "sr-ec", "tg-cyrl"}
    | {"tt-cyrl", "ug-arab", "uz-latn", "zh-hans"}
)
# Raise this when the same dump would give other terms, so that an earlier load is not taken as up to date.
TERMS_VERSION = 2
_CLASS_SCHEMA = pa.schema({"qid": TEXT, "class": TEXT})
_TERM_SCHEMA = pa.schema({"qid": TEXT, "lang": TEXT, "text": TEXT, "sitelinks": NUMBER})  # `sitelinks` is a count
# Decodes a JSON object's keys, and leaves each value as raw JSON. PHP writes an empty object as an empty list.
_shallow_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[None])


def _class_qids(statements: list[dict[str, Any]]) -> list[str]:
    """Return the distinct items that some statements have as their values, in order.

    Deprecated statements are left out, and so are those with no value, which say that the class is unknown or absent.
    """
    qids = []
    for statement in statements:
        if statement.get("rank") == "deprecated":
            continue
        # In Wikidata's JSON, the "main snak" holds a statement's property and value.
        datavalue = statement["mainsnak"].get("datavalue")
        if datavalue:
            item = datavalue["value"]
            qids.append(item.get("id") or f"Q{item['numeric-id']}")  # Some values have only the number.
    return list(dict.fromkeys(qids))


def _term_texts(terms: Any, lang: str) -> list[str]:
    """Return an item's labels, aliases or descriptions for the wiki `lang`, the most suitable first.

    `terms` maps each of Wikidata's language codes to raw JSON: one term, or a list of them. The order is: the wiki's
    own code, other codes for the language as a whole, the variant in the wiki's main script, and its other variants. If
    the item has no term for the language as a whole, its default for all languages comes last.
    """
    # The Simple English wiki also takes English terms. `wiki_of_variant` maps a code such as "sr-el" to its wiki, "sr".
    wikis = (lang, "en") if lang == "simple" else (lang,)
    codes = [code for code in terms if wiki_of_variant(code) in wikis]
    # ALIASES has other codes for a wiki's language, such as "yue" for "zh-yue". But a code that extends the wiki's own,
    # such as "sr-el", names a script or a region, and not the whole language.
    whole_language = [code for code in codes if code in wikis or (code in ALIASES and not code.startswith(f"{lang}-"))]
    # False sorts before True.
    codes.sort(key=lambda code: (code != lang, code not in whole_language, code not in MAIN_VARIANTS, code))
    if not whole_language and EVERY_LANGUAGE in terms:
        codes.append(EVERY_LANGUAGE)
    texts = []
    for code in codes:
        entry = msgspec.json.decode(terms[code])
        if isinstance(entry, list):
            texts += [term["value"] for term in entry]
        else:
            texts.append(entry["value"])
    return texts


@dataclass(frozen=True)
class Extras:
    """Which of the optional tables are wanted. An instance is false if none is."""

    classes: bool = False
    langs: tuple[str, ...] = ()  # the languages whose terms are wanted

    def __bool__(self) -> bool:
        return self.classes or bool(self.langs)

    def settings(self) -> dict[str, Any]:
        """Return these choices as a load's manifest records them. A load with other settings is not up to date."""
        if not self:
            return {}
        terms_version = {"terms": TERMS_VERSION} if self.langs else {}
        return {"classes": self.classes, "labels": sorted(self.langs), **terms_version}

    def schemas(self) -> dict[str, pa.Schema]:
        """Return the schema of each wanted table as the scan writes it, by the table's name."""
        classes = dict.fromkeys(CLASS_TABLES, _CLASS_SCHEMA) if self.classes else {}
        terms = dict.fromkeys(TERM_TABLES, _TERM_SCHEMA) if self.langs else {}
        return classes | terms

    def rows(self, entity: Entity) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Yield a table's name and a row, for each row that an entity adds. Properties and lexemes add none.

        The entity's fields are raw JSON, and only those that are wanted get decoded.
        """
        if not entity.id.startswith("Q"):
            return
        if self.classes:
            # `claims` has the entity's statements, by property.
            claims: Any = _shallow_decoder.decode(entity.claims)
            for table, property_id in CLASS_TABLES.items():
                if property_id in claims:
                    for class_qid in _class_qids(msgspec.json.decode(claims[property_id])):
                        yield table, (entity.id, class_qid)
        if not self.langs:
            return
        # Each sitelink has one "title", so the sitelinks can be counted without being decoded.
        sitelink_count = bytes(entity.sitelinks).count(b'"title"')
        # `or {}` replaces the empty list that stands for an empty object.
        terms = {table: _shallow_decoder.decode(getattr(entity, table)) or {} for table in TERM_TABLES}
        for lang in self.langs:
            labels = _term_texts(terms["labels"], lang)
            aliases = _term_texts(terms["aliases"], lang)
            descriptions = _term_texts(terms["descriptions"], lang)
            # Only the best label is kept as one. Those in another script or regional spelling become aliases.
            best_label = labels[:1]
            aliases = [text for text in dict.fromkeys(aliases + labels[1:]) if text not in best_label]
            for table, texts in (("labels", best_label), ("aliases", aliases), ("descriptions", descriptions[:1])):
                for text in texts:
                    yield table, (entity.id, lang, text, sitelink_count)


def _write_names(database: Database, lang: str, scanned: dict[str, str], path: Path) -> None:
    """Write a language's labels and aliases to `path`, as a Parquet file for `--names` with one item for each name.

    `scanned` has an SQL source for each table of terms. Only items that have a sitelink are used. The action "fallback"
    makes a name apply only where the wiki's own dictionary lacks it.
    """
    is_wanted = f"lang = {literal(lang)} and sitelinks > 0"
    labels = f"(from {scanned['labels']} where {is_wanted})"
    aliases = f"(from {scanned['aliases']} where {is_wanted})"
    path.parent.mkdir(exist_ok=True)
    database.copy(
        "choosing names",
        rf"""
        with term as (select *, false as is_alias from {labels} union all select *, true from {aliases}),
        chosen as (
            -- A name starts with a capital, or with a letter of a script that has no case. It has no colon between
            -- two other characters, as the title of a category or a template has.
            -- Of the items that share a name, a label beats an alias, and then the most sitelinks win.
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
    database: Database, extras: Extras, shard_folders: list[Path], draft: Path, type_of: TypeLookup
) -> dict[str, int]:
    """Write the wanted tables, and each language's file of names, into `draft`, the folder of the new load.

    `shard_folders` hold the Parquet files that the scan wrote. If classes are wanted too, each name gets its item's
    entity type. Return the number of rows of each table.
    """
    tables = draft / "tables"
    scanned = {
        table: parquet_files(folder / f"{table}.parquet" for folder in shard_folders) for table in extras.schemas()
    }
    if extras.classes:
        for table in CLASS_TABLES:
            database.write(tables, table, f"from {scanned[table]}")
    for lang in extras.langs:
        for table, column in TERM_TABLES.items():
            rows = f"select qid, text as {column} from {scanned[table]} where lang = {literal(lang)}"
            database.write(tables / table, f"lang={lang}", rows)
        names_path = draft / NAMES_FOLDER / f"{lang}.parquet"
        _write_names(database, lang, scanned, names_path)
        if extras.classes:
            # The file is read into memory, and then overwritten with the column `type` added.
            names = pl.read_parquet(names_path.read_bytes())
            names.with_columns(type=type_of(tables, names["qid"])).write_parquet(names_path)
    return {table: database.row(f"select count(*) from {source}")[0] for table, source in scanned.items()}
