"""The templates that stand in sentences, and what mboe makes of them.

    python -m benchmarks.templates --mirror DIR en --unknown 50    # the most used of those that give no text
    python -m benchmarks.templates --mirror DIR en --draw 200      # random uses, each with its text, to be read

A use is in a sentence if it is in no other template, table or reference, and its line has eight words besides.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from benchmarks.agreement import articles
from mboe_core.languages import database_name
from mboe_pipeline.site import Site
from mboe_pipeline.templates import load_templates
from mboe_pipeline.wikitext.scanner import Scanner

# These show a footnote's mark, a note to editors, an icon, a box or nothing, and so no text of the sentence.
SILENT = re.compile(
    r"""sfn\w*|efn\w*|refn\w*|ref[+lam]?|r|rp|rf|fnb?|gr|i?note|c?ref2?|(ref|note)\ label|\#tag|inflation-fn|,|plume
    |стр\.|.*\ cite\ ref|ref-\w+|\w\w\ icon|en|fr|de|it|es|pt|nl|pdf|facts?|cn|citation\ needed|who|when|which|or|dn
    |by\ whom|clarify\w*|dubious|vague|issue|verify\ \w+|dead\ link|(page|disambiguation)\ needed|failed\ verification
    |qui|quand|refnec|refsou|r[eé]f(érence)?\ (nécessaire|souhaitée)|нет\ (аи|источника|в\ источнике)|источник\?|кто\??
    |flagicon|drapeau|флаг(\ .*)?|переход|-1|anchor|ancre|якорь|nowrap\ (begin|end)|(начало|конец)\ цитаты|clear|clr|-
    |nbsp|main|see\ also|col-\w+|spoiler|which\?|update\ after|weasel-inline|источник|уточнить|когда\??""",
    re.VERBOSE,
)
NOT_PROSE = re.compile(r"(?si)<!--.*?-->|<ref[^>]*/>|<(ref|math|timeline|pre|nowiki|source)\b.*?</\1\s*>")


def name_of(use: str) -> str:
    return re.split(r"[|:}]", use[2:])[0].strip().lower().replace("_", " ")


def uses_in_sentences(wikitext: str) -> Iterator[str]:
    text = NOT_PROSE.sub("", wikitext)
    uses = []
    pieces = []
    depth = 0
    at = 0
    for braces in re.finditer(r"\{\{|\}\}", text):
        if braces[0] == "{{" and not depth:
            pieces.append(text[at : braces.start()])
            at = braces.start()
        elif braces[0] == "}}" and depth == 1:
            pieces.append(f"\0{len(uses)}\0")
            uses.append(text[at : braces.end()])
            at = braces.end()
        depth = depth + 1 if braces[0] == "{{" else max(depth - 1, 0)
    for line in re.sub(r"(?ms)^[: ]*\{\|.*?^\s*\|\}", "", "".join(pieces) + text[at:]).split("\n"):
        words = re.findall(r"\w+", re.sub(r"\0\d+\0|\[http\S+", "", line))
        if len(words) >= 8 and not re.match(r"\s*([|!=]|\[\[\w+:)", line):
            yield from (uses[int(number)] for number in re.findall(r"\0(\d+)\0", line))


def report(arguments: argparse.Namespace, lang: str) -> None:
    run = max((arguments.mirror / database_name(lang)).iterdir())
    every = [use for _, text in articles(run) for use in uses_in_sentences(text)]
    uses = [use for use in every if not SILENT.fullmatch(name_of(use))]
    scanner = Scanner(replace(Site.bundled(lang), templates=load_templates(lang)))
    texts = [text[1:-1].strip() for text in scanner.scan(pa.array([f"x {use} x" for use in uses])).texts.to_pylist()]
    unknown = Counter(name_of(use) for use, text in zip(uses, texts, strict=True) if not text)
    share = 1 - unknown.total() / len(uses)
    print(f"{lang}: {len(every):,} uses, of which {len(uses):,} show text; {share:.1%} of those give some")
    for name, count in unknown.most_common(arguments.unknown):
        print(f"  {count:,} {name}")
    drawn = random.Random(arguments.seed).sample(range(len(uses)), arguments.draw)
    for at in sorted(drawn, key=lambda at: name_of(uses[at])):
        print(f"  {' '.join(uses[at].split())[:70]} → {' '.join(texts[at].split())[:50]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--mirror", type=Path, required=True)
    parser.add_argument("--unknown", type=int, default=0)
    parser.add_argument("--draw", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for code in given.langs:
        report(given, code)
