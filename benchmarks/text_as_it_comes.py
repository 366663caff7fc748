"""The wikifier on other text than clean prose in batches. SIB is the folder of SIB-200.

python -m benchmarks.text_as_it_comes case SIB en fr ru    the links to names that survive a change of case
python -m benchmarks.text_as_it_comes alone SIB en         one sentence by itself, beside its share of a batch

Settings are chosen with `--split train`.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import polars as pl

import mboe

CODES = {"en": "eng_Latn", "fr": "fra_Latn", "ru": "rus_Cyrl", "ja": "jpn_Jpan"}
CASES = {"lower case": str.lower, "capitals": str.upper, "Title Case": str.title}


def sentences(given: argparse.Namespace, lang: str) -> list[str]:
    paths = [given.sib / CODES[lang] / f"{split}.tsv" for split in given.split]
    return [text for path in paths for text in pl.read_csv(path, separator="\t")["text"]]


def case(given: argparse.Namespace, lang: str) -> str:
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


def alone(given: argparse.Namespace, lang: str) -> str:
    kb = mboe.KnowledgeBase(given.data)
    texts = sentences(given, lang)
    results = []
    runs = {"detect": kb.dictionary(lang).detect, "annotate": partial(mboe.Annotator(kb).annotate, lang=lang)}
    for name, run in runs.items():
        times = []
        for batches in ([[text] for text in texts], [texts * (4000 // len(texts))]):
            repeats = []
            for _ in range(5):
                began = time.process_time()
                for batch in batches:
                    run(batch)
                repeats.append((time.process_time() - began) / sum(map(len, batches)))
            times.append(1000 * sorted(repeats)[2])
        results.append(f"{name}: {times[0]:.3f} ms alone, {times[1]:.4f} in a batch, {times[0] / times[1]:.1f} times")
    return "; ".join(results)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (case, alone)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("sib", type=Path)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", nargs="+", default=["dev", "test"])
    arguments = parser.parse_args()
    for code in arguments.langs:
        print(f"{code}: {jobs[arguments.what](arguments, code)}", flush=True)
