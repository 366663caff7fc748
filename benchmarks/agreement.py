"""How far the scanner's links agree with mwparserfromhell's, as (page, target, label before its trail).

    python -m benchmarks.agreement --mirror DIR en fr

The reference is independent of mboe's scanner: ElementTree reads the XML, mwparserfromhell the wikitext, and plain
Python normalises the titles. Galleries, image maps and link-making templates are taken out of the pages first.
The reference expands no template, so a link whose label has one is compared by its target alone.
"""

import argparse
import bz2
import gzip
import html
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import mwparserfromhell
import pyarrow as pa

from mboe_core.languages import database_name
from mboe_pipeline.site import Site
from mboe_pipeline.templates import load_templates
from mboe_pipeline.wikitext.scanner import Scanner

Link = tuple[str, str]
LEFT_OUT = re.compile(r"<(gallery|imagemap)\b.*?</\1\s*>", re.DOTALL | re.IGNORECASE)


def articles(run: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(run.glob("*pages-articles*.xml*.bz2")):
        with bz2.open(path) as file:
            for _, page in ElementTree.iterparse(file):
                if page.tag.endswith("}page"):
                    text = page.findtext("{*}revision/{*}text")
                    if text and page.findtext("{*}ns") == "0" and page.find("{*}redirect") is None:
                        yield page.findtext("{*}title", ""), LEFT_OUT.sub("", text)
                    page.clear()


def article_title(target: str, site: Site, foreign: set[str]) -> str | None:
    title = unicodedata.normalize("NFC", html.unescape(unquote(target)))
    title = " ".join(re.sub("[\u200e\u200f\u202a-\u202e]", "", title).replace("_", " ").split()).removeprefix(":")
    while ":" in title and title.partition(":")[0].strip().lower() in site.local_prefixes:
        title = title.partition(":")[2]
    if ":" in title and title.partition(":")[0].strip().lower() in foreign:
        return None
    title = title.partition("#")[0].strip()
    if not title or re.search(r"[<>\[\]{}|]", title):
        return None
    return (title[0].title() if len(title[0].title()) == 1 else title[0]) + title[1:]


def reference_links(text: str, site: Site, foreign: set[str]) -> tuple[Counter[Link], Counter[str]]:
    """The links, and the targets of those others whose label has a template."""
    found: Counter[Link] = Counter()
    with_template: Counter[str] = Counter()
    for link in mwparserfromhell.parse(text).ifilter_wikilinks():
        if target := article_title(str(link.title), site, foreign):
            if link.text is not None and "{{" in link.text:
                with_template[target] += 1
                continue
            label = link.title.strip_code().strip().removeprefix(":") if link.text is None else link.text.strip_code()
            found[target, " ".join(label.split())] += 1
    return found, with_template


def kind_of(link: Link, others: Counter[Link], is_ours: bool) -> str:
    if any(target == link[0] for target, _ in others):
        return "markup in the label"
    return "a link that only mboe finds" if is_ours else "a link that only mwparserfromhell finds"


def compare(mirror: Path, lang: str, examples: int) -> None:
    run = max((mirror / database_name(lang)).iterdir())
    siteinfo = json.loads(gzip.decompress(next(run.glob("*siteinfo-namespaces.json.gz")).read_bytes()))["query"]
    templates = {name: pattern for name, pattern in load_templates(lang).items() if "[[" not in pattern}
    site = replace(Site.bundled(lang).with_siteinfo(siteinfo), link_trail="", templates=templates)
    foreign = {name.lower() for name in (*site.namespaces, *site.interwiki_prefixes, *site.language_prefixes)}
    scanner = Scanner(site)
    shared = 0
    kinds: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for title, text in articles(run):
        rows = scanner.scan(pa.array([text])).links
        anchors = (" ".join(anchor.split()) for anchor in rows["anchor"].to_pylist())
        ours = Counter(zip(rows["target"].to_pylist(), anchors, strict=True))
        theirs, with_template = reference_links(text, site, foreign)
        for link in (ours - theirs).elements():
            if with_template[link[0]]:
                with_template[link[0]] -= 1
                theirs[link] += 1
        theirs.update((target, "{{…}}") for target in with_template.elements())
        shared += (ours & theirs).total()
        for is_ours, extra, others in ((True, ours - theirs, theirs - ours), (False, theirs - ours, ours - theirs)):
            for link, count in extra.items():
                kind = kind_of(link, others, is_ours)
                if kinds[is_ours][kind] < examples:
                    print(f"  {'mboe' if is_ours else 'reference'}, {kind}: {link} in {title}")
                kinds[is_ours][kind] += count
    precision, recall = (shared / (shared + kinds[side].total()) for side in (True, False))
    print(f"{lang}: {shared:,} links agree; precision {precision:.3%}, recall {recall:.3%}")
    for is_ours, counts in kinds.items():
        print(f"  only {'mboe' if is_ours else 'the reference'}: {dict(counts.most_common())}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--mirror", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=0, help="how many differences of each kind to print")
    arguments = parser.parse_args()
    for code in arguments.langs:
        compare(arguments.mirror, code, arguments.examples)
