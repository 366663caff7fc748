"""Telling which kind of dump a file is, from its first bytes and whatever its name."""

import re
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import files
from mboe_pipeline.dumps.sql_dump import table_name

ARTICLES = "articles"  # a wiki's pages, as XML
SITEINFO = "siteinfo"  # a wiki's settings, as the MediaWiki API gives them in JSON
INDEX = "index"  # the "offset:page id:title" lines that accompany a multistream dump
JSON = "JSON"  # any other JSON, such as Wikidata's entities

_INSPECTED_BYTES = 1 << 16


def kind_of(path: Path) -> str:
    """Return ARTICLES, SITEINFO, INDEX or JSON, or for an SQL dump the name of its table.

    For any other file, raise an error that says what the file seems to be.
    """
    if not path.is_file():
        cause = "is a folder. Name the files in it, or use it as --mirror" if path.is_dir() else "does not exist"
        raise MboeError(f"The dump {path} {cause}.")
    start = files.head(path)  # the first bytes, decompressed
    text = start[:_INSPECTED_BYTES].decode(files.encoding_of(start), "replace").lstrip()
    # An HTML page, perhaps after an XML declaration.
    if re.match(r"(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)", text, re.IGNORECASE):
        title = re.search(r"<title>([^<]{1,80})", text, re.IGNORECASE)
        quoted_title = f" ({title[1].strip()!r})" if title else ""
        raise MboeError(
            f"{path} is an HTML page{quoted_title}, not a dump: "
            "the server sent an error in place of the file. Download it again."
        )
    if text.startswith("<") and "<mediawiki" in text:
        return ARTICLES
    if text.startswith("<") and "<page>" in text:
        raise MboeError(
            f"{path} has <page> elements, but lacks the <mediawiki> element that a dump has round them. "
            'Put <mediawiki version="0.11"> before the first page and </mediawiki> after the last, or use a whole dump.'
        )
    if text.startswith("<"):
        raise MboeError(f"{path} is XML, but has no <mediawiki> element. Use a wiki's pages-articles dump.")
    if text.startswith(("{", "[")):
        # The MediaWiki API wraps its answer in an object named "query".
        return SITEINFO if re.search(r'"query"\s*:\s*\{', text[:200]) else JSON
    if re.match(r"\d+:\d+:", text):  # "offset:page id:"
        return INDEX
    if table := table_name(start):
        return table
    # A compressed file that gives no bytes at all is taken to be truncated.
    if not start and files.compression(path):
        raise files.cut_off(path)
    contents = f"starts with {start[:20]!r}" if start else "is empty"
    raise MboeError(
        f"{path} {contents}, and is no dump that mboe reads. It takes XML, SQL and JSON, plain or as .bz2 or .gz."
    )
