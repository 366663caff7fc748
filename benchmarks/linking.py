"""Types, taggers and short forms on public data. SETS is a folder that holds ner and ntrex.

python -m benchmarks.linking types SETS en fr ru      the types of the wikifier's links on WikiNEuRal's names
python -m benchmarks.linking tagger SETS en fr ru     the fitted tagger's F1 on people, organisations and places
python -m benchmarks.linking track SETS en fr ja      NTREX's articles on Donald Trump that `track` finds
python -m benchmarks.linking overlap SETS fr ru ja    NTREX's overlap with English on those three types

Settings are chosen with `--split val`.
"""

import argparse
from pathlib import Path

import polars as pl

import mboe
from mboe_annotate.evaluation.corpus import documents_of, read_corpus
from mboe_annotate.fits.measures import percentages
from mboe_annotate.nea.names import open_tagger
from mboe_annotate.nea.sentences import read_sentences
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Layout

NAMED = ["PER", "ORG", "LOC"]
TRUMP = {"en": "Trump", "fr": "Trump", "ru": "Трамп", "ja": "トランプ"}


def articles(given: argparse.Namespace, lang: str) -> list[str]:
    corpus = read_corpus(given.sets / "ntrex", Layout())
    return [document.text for document in documents_of(corpus, lang, list(corpus["en"]))]


def types(given: argparse.Namespace, lang: str) -> str:
    sentences = read_sentences(given.sets / "ner" / f"{lang}.{given.split}.conllu.gz", "utf-8")
    names = [(str(at), *name) for at, sentence in enumerate(sentences) for name in sentence.names if name[2] in NAMED]
    gold = pl.DataFrame(names, ["doc", "start", "stop", "gold"], orient="row")
    links = mboe.Annotator(given.data).annotate([sentence.text for sentence in sentences], lang)
    links = links.join(gold, ["doc", "start", "stop"])
    typed = links["type"].is_not_null().mean()
    right = (links["type"] == links["gold"]).mean()
    return f"{len(links):,} links on {len(gold):,} names; {typed:.1%} have a type, and {right:.1%} of those are right"


def tagger(given: argparse.Namespace, lang: str) -> str:
    sentences = read_sentences(given.sets / "ner" / f"{lang}.{given.split}.conllu.gz", "utf-8")
    tagged = open_tagger(DataFolder.at(given.data), lang).tag([sentence.text for sentence in sentences])
    gold, found = (
        {(at, *name[:3]) for at, names in enumerate(tagging) for name in names if name[2] in NAMED}
        for tagging in ([sentence.names for sentence in sentences], tagged)
    )
    return str(percentages(len(gold & found), len(found), len(gold)))


def track(given: argparse.Namespace, lang: str) -> str:
    texts = articles(given, lang)
    wanted = {str(at) for at, text in enumerate(texts) if TRUMP[lang] in text}
    found = set(mboe.Annotator(given.data).track(texts, lang, ["Q22686"])["doc"])
    return f"{len(found & wanted)} of the {len(wanted)} that have the word, and {len(found - wanted)} others"


def overlap(given: argparse.Namespace, lang: str) -> str:
    """Links are filtered by the type of their English article."""
    titles = mboe.KnowledgeBase(given.data).sql("select title, type from types where lang = 'en'")
    is_named = pl.col("hub_title").is_in(titles.filter(pl.col("type").is_in(NAMED))["title"].to_list())
    annotator = mboe.Annotator(given.data, hub="en")
    links, english = (
        annotator.annotate(articles(given, code), code).filter(is_named).select("doc", "hub_title").unique()
        for code in (lang, "en")
    )
    common = len(links.join(english, links.columns))
    return f"{common / len(english):.1%} ({len(links)} links, {len(english)} in English, {common} in common)"


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (types, tagger, track, overlap)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("sets", type=Path)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    for code in arguments.langs:
        print(f"{code}: {jobs[arguments.what](arguments, code)}", flush=True)
