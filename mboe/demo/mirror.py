"""Writing the miniature wiki as a mirror of dumps.wikimedia.org."""

import bz2
import gzip
import hashlib
import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

LANGS = ("en", "fr", "ja")
DATE = "20260101"


def _page(page_id: int, title: str, text: str) -> str:
    """Return one <page> element of a dump. A page whose wikitext is a redirect also gets a <redirect> element."""
    target = re.match(r"#REDIRECT \[\[(.*)]]", text)
    redirect = f"<redirect title={quoteattr(target[1])} />" if target else ""
    return (
        f"<page><title>{escape(title)}</title><ns>0</ns><id>{page_id}</id>{redirect}"
        f"<revision><text>{escape(text)}</text></revision></page>\n"
    )


def as_xml(lang: str, pages: Iterable[tuple[int, str, str]], schema: str = "0.11") -> str:
    """Return an XML dump of some pages, each of which is (page id, title, wikitext), in that `schema` version."""
    return (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-{schema}/" version="{schema}">\n'
        f"<siteinfo><dbname>{lang}wiki</dbname><case>first-letter</case></siteinfo>\n"
        + "".join(_page(*page) for page in pages)
        + "</mediawiki>\n"
    )


def _write_run(folder: Path, lang: str, xml: str, page_props: str) -> None:
    """Write one wiki's compressed dump files, and the dumpstatus.json that lists them with their checksums.

    Wikimedia calls one date's dump a *run*, and each part of it a *job*. `page_props` is the SQL dump of the table that
    gives pages their Wikidata ids.
    """
    folder.mkdir(parents=True, exist_ok=True)
    jobs = {}
    for job, suffix, data in (
        ("articlesdump", "pages-articles.xml.bz2", bz2.compress(xml.encode())),
        ("pagepropstable", "page_props.sql.gz", gzip.compress(page_props.encode(), mtime=0)),
    ):
        name = f"{lang}wiki-{DATE}-{suffix}"
        (folder / name).write_bytes(data)
        jobs[job] = {"status": "done", "files": {name: {"size": len(data), "sha1": hashlib.sha1(data).hexdigest()}}}
    (folder / "dumpstatus.json").write_text(json.dumps({"jobs": jobs}))


def write_mirror(root: Path) -> None:
    """Write the wiki in `wiki.toml` as a mirror. An entry there has a (title, wikitext) for each of its languages."""
    wiki = tomllib.loads(Path(__file__).with_name("wiki.toml").read_text("utf-8"))
    for lang in LANGS:
        pages = []
        item_rows = []
        for page_id, (key, entry) in enumerate(wiki.items(), 1):
            if lang not in entry:
                continue
            title, wikitext = entry[lang]
            pages.append((page_id, title, wikitext))
            # An article's key is its Wikidata id, such as Q17. A redirect has none, so it gets no row in `page_props`.
            if key.startswith("Q"):
                item_rows.append(f"({page_id},'wikibase_item','{key}',NULL)")
        page_props = f"INSERT INTO `page_props` VALUES {','.join(item_rows)};\n"
        _write_run(root / f"{lang}wiki" / DATE, lang, as_xml(lang, pages), page_props)
