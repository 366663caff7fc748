"""Types, taggers and short forms on public data. SETS is a folder that holds ner and ntrex.

python -m benchmarks.linking types SETS en fr ru      the types of the wikifier's links on WikiNEuRal's names
python -m benchmarks.linking tagger SETS en fr ru     the fitted tagger's F1 on people, organisations and places
python -m benchmarks.linking track SETS en fr ja      NTREX's articles on Donald Trump that `track` finds
python -m benchmarks.linking overlap SETS fr ru ja --release CHECKOUT DATA
                                                      NTREX's overlap on those three types, beside a release's links
python -m benchmarks.linking speed SETS en ja --release CHECKOUT DATA

Settings are chosen with `--split val`. DATA is a data folder that the CHECKOUT has built and fitted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import mboe
from mboe_annotate.evaluation.corpus import documents_of, read_corpus
from mboe_annotate.measures import percentages
from mboe_annotate.nea.conll import read_sentences
from mboe_annotate.nea.saved_tagger import open_tagger
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Layout

NAMED = ["PER", "ORG", "LOC"]
TRUMP = {"en": "Trump", "fr": "Trump", "ru": "Трамп", "ja": "トランプ"}
# Run by a fresh interpreter, with either version of mboe. It prints the median of three CPU times.
ANNOTATE = """
import sys, time, mboe, polars as pl
data, lang, path, repeats = sys.argv[1:]
annotator, texts, times = mboe.Annotator(data, hub="en"), pl.read_parquet(path)["text"].to_list(), []
annotator.annotate(texts, lang).write_parquet(path)
for _ in range(3 * int(repeats)):
    began = time.process_time()
    annotator.annotate(texts * 4, lang)
    times.append(time.process_time() - began)
print(sorted(times)[1] if times else 0)
"""


def articles(given: argparse.Namespace, lang: str) -> list[str]:
    corpus = read_corpus(given.sets / "ntrex", Layout())
    return [document.text for document in documents_of(corpus, lang, list(corpus["en"]))]


def annotated(
    given: argparse.Namespace, lang: str, by_release: bool, timed: bool = False
) -> tuple[pl.DataFrame, float]:
    checkout, data = given.release if by_release else (Path.cwd(), DataFolder.at(given.data).root)
    roots = [checkout, *(package.parent for package in checkout.glob("*/mboe_*"))]
    with tempfile.TemporaryDirectory() as scratch:
        pl.DataFrame({"text": articles(given, lang)}).write_parquet(path := Path(scratch, "rows.parquet"))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, roots))}
        command = [sys.executable, "-c", ANNOTATE, str(data), lang, str(path), str(int(timed))]
        seconds = float(subprocess.check_output(command, env=environment, cwd=scratch))
        return pl.read_parquet(path), seconds


def types(given: argparse.Namespace, lang: str) -> str:
    sentences = read_sentences(given.sets / "ner" / f"{lang}.{given.split}.conllu.gz", "utf-8")
    names = [(str(at), *name) for at, sentence in enumerate(sentences) for name in sentence.names if name[2] in NAMED]
    gold = pl.DataFrame(names, ["doc", "start", "stop", "gold"], orient="row")
    links = mboe.Annotator(given.data).annotate([sentence.text for sentence in sentences], lang)
    links = links.join(gold, ["doc", "start", "stop"])
    typed, right = links["type"].is_not_null().mean(), (links["type"] == links["gold"]).mean()
    return f"{len(links):,} links on {len(gold):,} names; {typed:.1%} have a type, and {right:.1%} of those are right"


def tagger(given: argparse.Namespace, lang: str) -> str:
    sentences = read_sentences(given.sets / "ner" / f"{lang}.{given.split}.conllu.gz", "utf-8")
    tagged = open_tagger(DataFolder.at(given.data), lang).tag([sentence.text for sentence in sentences])
    gold, found = (
        {(at, *name[:3]) for at, names in enumerate(own) for name in names if name[2] in NAMED}
        for own in ([sentence.names for sentence in sentences], tagged)
    )
    return str(percentages(len(gold & found), len(found), len(gold)))


def track(given: argparse.Namespace, lang: str) -> str:
    texts = articles(given, lang)
    wanted = {str(at) for at, text in enumerate(texts) if TRUMP[lang] in text}
    found = set(mboe.Annotator(given.data).track(texts, lang, ["Q22686"])["doc"])
    return f"{len(found & wanted)} of the {len(wanted)} that have the word, and {len(found - wanted)} others"


def overlap(given: argparse.Namespace, lang: str) -> str:
    """Both versions' links are filtered by today's type of their English article."""
    titles = mboe.KnowledgeBase(given.data).sql("select title, type from types where lang = 'en'")
    is_named = pl.col("hub_title").is_in(titles.filter(pl.col("type").is_in(NAMED))["title"].to_list())
    figures = []
    for name, by_release in (("release", True), ("now", False)):
        own, hub = (
            annotated(given, code, by_release)[0].filter(is_named).select("doc", "hub_title").unique()
            for code in (lang, "en")
        )
        common = len(own.join(hub, own.columns))
        figures.append(f"{name} {common / len(hub):.1%} ({len(own)} links, {len(hub)} in English, {common} in common)")
    return "; ".join(figures)


def speed(given: argparse.Namespace, lang: str) -> str:
    before, now = (annotated(given, lang, by_release, timed=True)[1] for by_release in (True, False))
    return f"release {before:.2f} s, now {now:.2f} s, which is {now / before:.2f} times as long"


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (types, tagger, track, overlap, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("sets", type=Path)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--release", type=Path, nargs=2, metavar=("CHECKOUT", "DATA"))
    arguments = parser.parse_args()
    for code in arguments.langs:
        print(f"{code}: {jobs[arguments.what](arguments, code)}", flush=True)
