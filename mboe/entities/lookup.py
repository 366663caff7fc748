"""Finding an entity by any of its names."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import duckdb
import polars as pl

from mboe_core.catalog import connect
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.qids import is_qid
from mboe_core.readers.columns import text_column
from mboe_dictionaries.keys import mention_key

SCHEMA = {
    "lang": pl.String,
    "match": pl.String,
    "page_id": pl.Int64,
    "title": pl.String,
    "qid": pl.String,
    "commonness": pl.Float64,
    "links": pl.Int64,
}
_PAGE = (
    "select page_id, title, qid, redirect_to, redirect_title, is_disambiguation from pages where lang = ? and {} = ?"
)


def _from_url(url: str, lang: str | None) -> tuple[str, str, str | None]:
    """The column that an address names a page by, the value, and the language."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
    except ValueError as error:
        raise MboeError(f"{url[:200]!r} is not an address: {error}. Copy it again, or give the title.") from error
    query, host = parse_qs(parts.query), parts.hostname or ""
    name = query["title"][0] if "title" in query else unquote(parts.path.lstrip("/").partition("/")[2])
    if host.endswith("wikidata.org"):
        return "qid", name, lang
    own = wiki_code(host.split(".")[0]) if host.endswith(".wikipedia.org") else lang
    if lang and own != lang:
        raise MboeError(f"{url} is a page of '{own}', and the language asked for is '{lang}'. Leave out --lang.")
    return ("page_id", query["curid"][0], own) if "curid" in query else ("title", name, own)


def _readings(column: str | None, key: str) -> Iterator[tuple[str, Any]]:
    """Every way to take the key. "1984" may be both a title and a page id."""
    if column in (None, "qid") and is_qid(key.upper()):
        yield "qid", key.upper()
    title = " ".join(unicodedata.normalize("NFC", key.partition("#")[0]).replace("_", " ").split())
    if column == "title" or (column is None and "#" not in key):
        yield "title", title
        yield "title", title[:1].title() + title[1:]
    if column in (None, "page_id") and re.fullmatch(r"[0-9]{1,18}", key):
        yield "page_id", int(key)


def _page(connection: duckdb.DuckDBPyConnection, lang: str, column: str, value: Any) -> dict[str, Any] | None:
    """The page, or for a redirect the one that links to it lead to: the first with an item, else the last."""
    found = connection.execute(_PAGE.format(column), [lang, value]).fetchone()
    while found and found[3] is not None and found[2] is None:
        found = connection.execute(_PAGE.format("title") + " order by page_id desc", [lang, found[4]]).fetchone()
    if not found:
        return None
    return {"match": "disambiguation" if found[5] else column, "page_id": found[0], "title": found[1], "qid": found[2]}


def look_up(folder: DataFolder, key: str, lang: str | None) -> pl.DataFrame:
    column, key = None, text_column([key])[0].as_py().strip()
    if re.match(r"https?://|/wiki/|[\w.-]+\.wiki(pedia|data)\.org/", key):
        column, key, lang = _from_url(key, lang)
    if lang and lang not in folder.languages():
        raise folder.not_built(lang, "build")
    rows: dict[tuple[str, int], dict[str, Any]] = {}
    with connect(folder) as connection:
        for code in [lang] if lang else folder.languages():
            for reading in _readings(column, key):
                if page := _page(connection, code, *reading):
                    rows.setdefault((code, page["page_id"]), {"lang": code, **page})
            candidates = connection.execute(
                "select page_id, title, qid, commonness, links from mention_entity where lang = ? and mention = ? "
                "order by commonness desc, page_id",
                [code, None if column else mention_key(key, code)],
            )
            for page_id, title, qid, commonness, links in candidates.fetchall():
                row = {"lang": code, "match": "mention", "page_id": page_id, "title": title, "qid": qid}
                rows.setdefault((code, page_id), row).update(commonness=commonness, links=links)
    return pl.DataFrame(list(rows.values()), SCHEMA)


def best_first(found: pl.DataFrame, lang: str | None) -> pl.DataFrame:
    """Pages of `lang`, then of English. Page ids and disambiguation pages come last."""
    code, is_weak = pl.col("lang"), pl.col("match").is_in(["page_id", "disambiguation"])
    return found.sort(is_weak, code != wiki_code(lang or "en"), code != "en", maintain_order=True)
