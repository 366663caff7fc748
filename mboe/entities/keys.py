"""Read a lookup's key as a QID, a title, a page id or a mention, and find the pages that it names in one wiki.

Here a *key* is any string that a user looks up, and a *reading* is one way to interpret it. A *QID* is a Wikidata id
such as Q17, and its number is an *item*. A *mention* is a phrase that the wiki uses as a link's text or a page's name,
and its *senses* are the pages that it may refer to.

An `EntityIndex` identifies each of a wiki's pages by a *row* number, and its `by_...` methods return -1 for no page.
A frame called `keys` has the columns that `read_keys` describes.
"""

from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.qids import QID, items_of
from mboe_dictionaries.entities.index import EntityIndex

# How a URL starts: with a scheme, with /wiki/, or with a host such as en.wikipedia.org/.
_URL = r"^(https?://|/wiki/|[\w.-]+\.wiki(pedia|data)\.org/)"
# The kind of a URL that is malformed or on another site. No reading accepts this kind, so the key matches nothing.
_NO_PAGE = "no page"


class _UrlKey(NamedTuple):
    """The key that a URL holds."""

    kind: str  # "qid", "title", "page_id" or _NO_PAGE
    key: str
    lang: str | None


def _parse_url(url: str, lang: str | None) -> _UrlKey:
    """Extract the key from a Wikipedia or Wikidata URL, such as `/wiki/NAME`, `?title=NAME` or `?curid=PAGE_ID`.

    `lang` is kept unless the URL's host names a language.
    """
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
    except ValueError as error:
        raise MboeError(f"{url[:200]!r} is not an address: {error}. Copy it again, or give the title.") from error
    query = parse_qs(parts.query)
    host = parts.hostname or ""
    # Drop the path's first segment, such as "wiki". The name may have slashes of its own.
    name_in_path = parts.path.lstrip("/").partition("/")[2]
    name = query["title"][0] if "title" in query else unquote(name_in_path)
    if host.endswith("wikidata.org"):
        return _UrlKey("qid", name, lang)
    if host and not host.endswith(".wikipedia.org"):
        return _UrlKey(_NO_PAGE, url, lang)
    page_lang = wiki_code(host.split(".")[0]) if host else lang
    if "curid" in query:
        return _UrlKey("page_id", query["curid"][0], page_lang)
    return _UrlKey("title", name, page_lang)


def _parse_url_leniently(url: str, lang: str | None) -> _UrlKey:
    """Like `_parse_url`, but a URL that cannot be read gives a key that matches nothing, instead of an error."""
    try:
        return _parse_url(url, lang)
    except MboeError:
        return _UrlKey(_NO_PAGE, url, lang)


def read_keys(keys: pl.Series, langs: pl.Series, *, strict: bool) -> pl.DataFrame:
    """Trim the keys and parse those that are URLs. `langs` has each key's language, or null.

    Return a row for each key, with these columns:

    - `position`: the key's position in `keys`.
    - `kind`: the only reading that applies, if a URL settles that. Null allows every reading.
    - `key`: the text to look up.
    - `lang`: a URL's own language, or else the one that was given.

    A URL that cannot be read is an error if `strict`, and otherwise matches nothing.
    """
    texts = keys.str.strip_chars()
    langs = langs.clone()  # `scatter` writes in place
    kinds = pl.repeat(None, len(keys), dtype=pl.String, eager=True)
    url_positions = texts.str.contains(_URL).arg_true()
    if len(url_positions):
        parse = _parse_url if strict else _parse_url_leniently
        parsed = list(map(parse, texts.gather(url_positions), langs.gather(url_positions)))
        kinds.scatter(url_positions, pl.Series([url.kind for url in parsed], dtype=pl.String))
        texts.scatter(url_positions, pl.Series([url.key for url in parsed], dtype=pl.String))
        langs.scatter(url_positions, pl.Series([url.lang for url in parsed], dtype=pl.String))
    return pl.DataFrame({"kind": kinds, "key": texts, "lang": langs}).with_row_index("position")


def _may_be(kind: str) -> pl.Expr:
    """Return a filter for the keys that may be read as this kind."""
    return pl.col("kind").is_null() | (pl.col("kind") == kind)


def _by_qid(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """Return the keys that look like QIDs, with Q or q, and the row of each one's page or -1."""
    keys = keys.filter(_may_be("qid"), pl.col("key").str.contains(f"^(?i){QID}$"))
    return keys, index.by_item(items_of(keys["key"]).to_numpy())


def _by_title(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """Return the keys that may be titles, and the row of each one's page or -1.

    A title is tried as it is written, then normalised as MediaWiki would, and then with a capital first letter.
    """
    # "#" starts a section's name only in a URL. A bare "C#" must not find the page "C", so it is not read as a title.
    has_hash = pl.col("key").str.contains("#", literal=True)
    keys = keys.filter((pl.col("kind") == "title") | (pl.col("kind").is_null() & ~has_hash))
    rows = index.by_title(keys["key"].str.replace_all("_", " ", literal=True))

    # Only the keys that are not found yet are tried again.
    without_section = keys["key"].filter(rows < 0).str.replace("#.*", "")
    normalised = without_section.str.normalize("NFC").str.replace_all(r"[\s_]+", " ").str.strip_chars()
    retried_rows = index.by_title(normalised)

    capitalised = [title[:1].title() + title[1:] for title in normalised.filter(retried_rows < 0)]
    retried_rows[retried_rows < 0] = index.by_title(pl.Series(capitalised, dtype=pl.String))
    rows[rows < 0] = retried_rows
    return keys, rows


def _by_page_id(index: EntityIndex, keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """Return the keys that are numbers, and the row of the page that has each as its id, or -1."""
    # Any number of up to 18 digits fits in an Int64.
    keys = keys.filter(_may_be("page_id"), pl.col("key").str.contains("^[0-9]{1,18}$"))
    return keys, index.by_page_id(keys["key"].cast(pl.Int64).to_numpy())


# The readings that name a single page, in order of preference. A key may have several: 1984 is a title and a page id.
READINGS = {"qid": _by_qid, "title": _by_title, "page_id": _by_page_id}


def pages_named(index: EntityIndex, keys: pl.DataFrame, reading: str) -> pl.DataFrame:
    """Find the page that each key names under one of `READINGS`. Keys that name none are left out.

    The columns are the key's `position`, the page's `row`, and `match`, which is the reading or "disambiguation".
    """
    keys, rows = READINGS[reading](index, keys)
    is_found = rows >= 0
    positions = keys["position"].filter(is_found)
    # `candidates` follows redirects as a link would: to the first page that has an item, or else to the last page.
    rows = index.candidates(rows[is_found])
    is_disambiguation = pl.Series(index.arrays["is_disambiguation"][rows])
    match = pl.when(is_disambiguation).then(pl.lit("disambiguation")).otherwise(pl.lit(reading))
    return pl.select(position=positions, row=pl.Series(rows), match=match)


def senses_named(index: EntityIndex, keys: pl.DataFrame, max_senses: int | None = None) -> pl.DataFrame:
    """Read the keys as mentions, and return a row for each sense of each key, the most common first.

    The columns are those of `pages_named`, with `commonness`, which is p(page | mention), and the number of `links`.
    """
    # A key whose kind is settled, as a URL's is, is never a mention.
    keys = keys.filter(pl.col("kind").is_null())
    senses = index.senses(keys["key"], max_senses)
    # The index's column `at` is a position among the filtered keys.
    positions = keys["position"].gather(senses["at"])
    return senses.drop("at").with_columns(position=positions, match=pl.lit("mention"))
