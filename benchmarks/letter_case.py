"""The links to names that survive a change of case. SIB is the folder of SIB-200.

python -m benchmarks.letter_case SIB en fr ru

Settings are chosen with `--split train`.
"""

import argparse
from pathlib import Path

import polars as pl

import mboe

CODES = {"en": "eng_Latn", "fr": "fra_Latn", "ru": "rus_Cyrl", "ja": "jpn_Jpan"}
CASES = {"lower case": str.lower, "capitals": str.upper, "Title Case": str.title}


def sentences(given: argparse.Namespace, lang: str) -> list[str]:
    paths = [given.sib / CODES[lang] / f"{split}.tsv" for split in given.split]
    return [text for path in paths for text in pl.read_csv(path, separator="\t")["text"]]


def surviving_links(given: argparse.Namespace, lang: str) -> str:
    annotator = mboe.Annotator(given.data, types=["PER", "ORG", "LOC"])
    # A letter such as ß changes its length with its case, and would move the offsets.
    texts = [text for text in sentences(given, lang) if all(len(way(text)) == len(text) for way in CASES.values())]

    def links(texts: list[str]) -> set[tuple]:
        return set(annotator.annotate(texts, lang)["doc", "start", "stop", "page_id"].rows())

    original = links(texts)
    results = []
    for name, way in CASES.items():
        made = links(list(map(way, texts)))
        both = len(made & original)
        results.append(f"{name}: {both / len(original):.1%} survive, {both / len(made):.1%} agree")
    return f"{len(original)} links; {'; '.join(results)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sib", type=Path)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", nargs="+", default=["dev", "test"])
    arguments = parser.parse_args()
    for code in arguments.langs:
        print(f"{code}: {surviving_links(arguments, code)}", flush=True)
