"""The scanner against MediaWiki's own link tests, from Parsoid's tests/parser folder.

    python -m benchmarks.parser_tests DIR

A case passes if the scanner's (target, anchor) pairs are those of the links to articles in the expected HTML.
For a redirect, the target is compared. Every case that fails or does not apply is listed.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa

from mboe_pipeline.site import Site
from mboe_pipeline.wikitext.scanner import Scanner

EXPECTED = ("html/php", "html", "html/parsoid", "html/parsoid+integrated")


@dataclass(frozen=True)
class Case:
    file: str
    sections: dict[str, str]

    @property
    def name(self) -> str:
        return " ".join(self.sections["test"].split())

    def option(self, name: str) -> str | None:
        found = re.search(rf"\b{name}=(\[\[.*?]]|\{{.*}}|\S+)", self.sections.get("options", ""), re.DOTALL)
        return found and found[1].strip("[]")

    @property
    def html(self) -> str | None:
        # PHP's parser is tested without the step before it, which recognises redirects.
        if self.file == "redirects" and "<li>REDIRECT" in self.sections.get("html/php", ""):
            return self.sections.get("html/parsoid", self.sections["html/php"])
        modes = self.option("parsoid") or ""
        reads_wikitext = "wt2html" in modes or not re.search("html2|wt2wt|selser", modes)
        return next(
            (self.sections[name] for name in EXPECTED[: 4 if reads_wikitext else 1] if name in self.sections), None
        )

    def why_not_applicable(self) -> str | None:
        if self.html is None:
            return "runs only from HTML to wikitext"
        if re.search(r"\bsubpage\b", self.sections.get("options", "")):
            return "needs subpages"
        visible = re.sub(
            r"<nowiki>.*?</nowiki>|<pre\b[^>]*>.*?</pre>|<!--.*?-->", "", self.sections["wikitext"], flags=re.S
        )
        return "needs template expansion" if re.search(r"\{\{(?!!}})", visible) else None


def cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.txt")):
        for body in re.findall(r"^(!! *test\n.*?)^!! *end\b", path.read_text("utf-8"), re.DOTALL | re.MULTILINE):
            _, *parts = re.split(r"^!! *(\S+) *\n", body, flags=re.MULTILINE)
            yield Case(
                path.stem, {name: text.removesuffix("\n") for name, text in zip(parts[::2], parts[1::2], strict=True)}
            )


@cache
def wiki(lang: str) -> tuple[Site, Scanner]:
    """The test wiki has namespaces and an interwiki table of its own, in which `local` and `mi` are the wiki itself."""
    site = replace(
        Site.bundled(lang),
        language_prefixes=["en", "es", "fr", "ru", "zh", "mul"],
        interwiki_prefixes=["meatball", "memoryalpha", "wikinvest", "gerrit", "stats"],
        local_prefixes=["local", "mi"],
    ).with_namespaces({"MemoryAlpha": 100, "TestWiki": 4}, None)
    return site, Scanner(site)


class Anchors(HTMLParser):
    """The links to articles, and the target if the page is a redirect."""

    def __init__(self, case: Case, site: Site) -> None:
        super().__init__()
        self.links: list[list[str]] = []
        self.redirect: str | None = None
        self._site = site
        self._page = case.option("title") or "Parser test"
        self._open = False
        self._in_redirect = False
        self._wikitext = case.sections["wikitext"]
        self.feed(case.html or "")

    def _article(self, attributes: dict[str, str]) -> str:
        address = urlsplit(attributes.get("href", ""))
        classes = attributes.get("class", "").split()
        if "mw-selflink" in classes or "mw-selflink-fragment" in classes:
            # A link written as [[#section]] has no row.
            title = self._page if self._page in self._wikitext else ""
        elif address.netloc or "external" in classes:
            return ""
        elif address.path == "/index.php":
            title = parse_qs(address.query)["title"][0]
        else:
            title = unquote(re.sub(r"^(/wiki/|\./)", "", address.path))
        title = title.replace("_", " ")
        return "" if ":" in title and title.partition(":")[0] in self._site.namespaces else title

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self._in_redirect |= attributes.get("class") == "redirectText"
        if "mw:PageProp/redirect" in attributes.get("rel", "") or (tag == "a" and self._in_redirect):
            self.redirect = self._article(attributes)
            self._in_redirect = False
        elif tag == "a" and (title := self._article(attributes)):
            self.links.append([title, ""])
            self._open = True
        elif tag == "br":
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        self._open &= tag != "a"

    def handle_data(self, data: str) -> None:
        if self._open:
            self.links[-1][1] += data


def difference(case: Case) -> str | None:
    site, scanner = wiki(case.option("language") or "en")
    expected = Anchors(case, site)
    text = pa.array([case.sections["wikitext"]])
    (redirect,) = scanner.redirects(text).to_pylist()
    if redirect or expected.redirect is not None:
        return None if redirect == expected.redirect else f"redirects to {redirect!r}, not {expected.redirect!r}"
    ours = Counter((row["target"], " ".join(row["anchor"].split())) for row in scanner.scan(text).links.to_pylist())
    theirs = Counter((target, " ".join(label.split())) for target, label in expected.links)
    return None if ours == theirs else f"only mboe has {list(ours - theirs)}, only MediaWiki {list(theirs - ours)}"


if __name__ == "__main__":
    outcomes: Counter[str] = Counter()
    for case in cases(Path(sys.argv[1])):
        reason = case.why_not_applicable()
        fault = None if reason else difference(case)
        outcomes[reason or ("fails" if fault else "passes")] += 1
        if reason or fault:
            print(f"{case.file}: {case.name}: {reason or f'FAILS: {fault}'}")
    print(dict(outcomes), f"{outcomes['passes'] / (outcomes['passes'] + outcomes['fails']):.1%} of those that apply")
