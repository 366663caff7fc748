"""Writing the miniature wiki as a mirror of dumps.wikimedia.org."""

import bz2
import gzip
import hashlib
import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

LANGS = ("en", "fr", "ja")
DATE = "20260101"


def _page(page_id: int, title: str, text: str) -> str:
    target = re.match(r"#REDIRECT \[\[(.*)]]", text)
    redirect = f"<redirect title={quoteattr(target[1])} />" if target else ""
    return (
        f"<page><title>{escape(title)}</title><ns>0</ns><id>{page_id}</id>{redirect}"
        f"<revision><text>{escape(text)}</text></revision></page>\n"
    )


def as_xml(lang: str, pages: Iterable[tuple[int, str, str]], schema: str = "0.11") -> str:
    """Each page is its id, title and wikitext."""
    return (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-{schema}/" version="{schema}">\n'
        f"<siteinfo><dbname>{lang}wiki</dbname><case>first-letter</case></siteinfo>\n"
        + "".join(_page(*page) for page in pages)
        + "</mediawiki>\n"
    )


def write_mirror(root: Path) -> None:
    wiki = tomllib.loads(Path(__file__).with_name("wiki.toml").read_text("utf-8"))
    for lang in LANGS:
        pages: list[Any] = [
            (page_id, key, *entry[lang]) for page_id, (key, entry) in enumerate(wiki.items(), 1) if lang in entry
        ]
        xml = as_xml(lang, ((page_id, title, text) for page_id, _, title, text in pages))
        rows = ",".join(f"({page_id},'wikibase_item','{key}',NULL)" for page_id, key, _, _ in pages if key[0] == "Q")
        props = f"INSERT INTO `page_props` VALUES {rows};\n"
        folder = root / f"{lang}wiki" / DATE
        jobs = {}
        folder.mkdir(parents=True, exist_ok=True)
        for job, suffix, data in (
            ("articlesdump", "pages-articles.xml.bz2", bz2.compress(xml.encode())),
            ("pagepropstable", "page_props.sql.gz", gzip.compress(props.encode(), mtime=0)),
        ):
            name = f"{lang}wiki-{DATE}-{suffix}"
            (folder / name).write_bytes(data)
            jobs[job] = {"status": "done", "files": {name: {"size": len(data), "sha1": hashlib.sha1(data).hexdigest()}}}
        (folder / "dumpstatus.json").write_text(json.dumps({"jobs": jobs}))
