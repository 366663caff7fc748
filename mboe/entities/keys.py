"""The ways to read what someone looks up: as a QID, a title, a page id or a mention."""

from urllib.parse import parse_qs, unquote, urlsplit

import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.qids import QID, items_of
from mboe_dictionaries.entities.index import EntityIndex

_URL = r"^(https?://|/wiki/|[\w.-]+\.wiki(pedia|data)\.org/)"
_NO_PAGE = "no page"  # the kind of an address on another site


def _from_url(url: str, lang: str | None) -> tuple[str, str, str | None]:
    """The kind of key that an address names a page by, the key, and the language."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
    except ValueError as error:
        raise MboeError(f"{url[:200]!r} is not an address: {error}. Copy it again, or give the title.") from error
    query = parse_qs(parts.query)
    host = parts.hostname or ""
    name = query["title"][0] if "title" in query else unquote(parts.path.lstrip("/").partition("/")[2])
    if host.endswith("wikidata.org"):
        return "qid", name, lang
    if host and not host.endswith(".wikipedia.org"):
        return _NO_PAGE, url, lang
    page_lang = wiki_code(host.split(".")[0]) if host else lang
    return ("page_id", query["curid"][0], page_lang) if "curid" in query else ("title", name, page_lang)


def _from_url_or_no_page(url: str, lang: str | None) -> tuple[str, str, str | None]:
    try:
        return _from_url(url, lang)
    except MboeError:
        return _NO_PAGE, url, lang


def read_keys(keys: pl.Series, langs: pl.Series, *, strict: bool) -> pl.DataFrame:
    """Rows of `at` (the key's position), `kind` (null unless the key says), `key` and `lang`.

    An address has its own language. One that cannot be read is an error if `strict`, and else matches nothing.
    """
    texts = keys.str.strip_chars()
    langs = langs.clone()
    kinds = pl.repeat(None, len(keys), dtype=pl.String, eager=True)
    if len(urls := texts.str.contains(_URL).arg_true()):
        read = _from_url if strict else _from_url_or_no_page
        parts = zip(*map(read, texts.gather(urls), langs.gather(urls)), strict=True)
        for column, values in zip((kinds, texts, langs), parts, strict=True):
            column.scatter(urls, pl.Series(values, dtype=pl.String))
    return pl.DataFrame({"kind": kinds, "key": texts, "lang": langs}).with_row_index("at")


def _may_be(kind: str) -> pl.Expr:
    return pl.col("kind").is_null() | (pl.col("kind") == kind)


def _by_qid(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    keys = keys.filter(_may_be("qid"), pl.col("key").str.contains(f"^(?i){QID}$"))
    return keys, index.by_item(items_of(keys["key"]).to_numpy())


def _by_title(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """As it is written, else as MediaWiki would write it. C# is not a section of C, unless it is in an address."""
    keys = keys.filter(
        (pl.col("kind") == "title") | (pl.col("kind").is_null() & ~pl.col("key").str.contains("#", literal=True))
    )
    rows = index.by_title(keys["key"].str.replace_all("_", " ", literal=True))
    titles = keys["key"].filter(rows < 0).str.replace("#.*", "").str.normalize("NFC")
    titles = titles.str.replace_all(r"[\s_]+", " ").str.strip_chars()
    found = index.by_title(titles)
    capitalised = [title[:1].title() + title[1:] for title in titles.filter(found < 0)]
    found[found < 0] = index.by_title(pl.Series(capitalised, dtype=pl.String))
    rows[rows < 0] = found
    return keys, rows


def _by_page_id(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    keys = keys.filter(_may_be("page_id"), pl.col("key").str.contains("^[0-9]{1,18}$"))
    return keys, index.by_page_id(keys["key"].cast(pl.Int64).to_numpy())


# A key may have several readings: 1984 is both a title and a page id.
READINGS = {"qid": _by_qid, "title": _by_title, "page_id": _by_page_id}


def pages_named(index: EntityIndex, keys: pl.DataFrame, reading: str) -> pl.DataFrame:
    """Rows of `at`, `row` and `match`. A redirect is followed, as a link to it would be."""
    keys, rows = READINGS[reading](index, keys)
    at = keys["at"].filter(rows >= 0)
    rows = index.candidates(rows[rows >= 0])
    match = (
        pl.when(pl.Series(index.arrays["is_disambiguation"][rows]))
        .then(pl.lit("disambiguation"))
        .otherwise(pl.lit(reading))
    )
    return pl.select(at=at, row=pl.Series(rows), match=match)


def senses_named(index: EntityIndex, keys: pl.DataFrame, most: int | None = None) -> pl.DataFrame:
    """The same rows for the keys as mentions, with `commonness` and `links`."""
    keys = keys.filter(pl.col("kind").is_null())
    senses = index.senses(keys["key"], most)
    return senses.with_columns(at=keys["at"].gather(senses["at"]), match=pl.lit("mention"))
