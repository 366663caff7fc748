"""The annotators on NTREX, in a data folder where they are fitted.

python -m benchmarks.annotation speed NTREX --data DIR      words a CPU second, beside detection alone
python -m benchmarks.annotation similar NTREX --data DIR    how often a document's translation is its nearest
"""

import argparse
import time
from functools import partial
from pathlib import Path

import polars as pl

import mboe
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.corpus import Corpus, documents_of, read_corpus
from mboe_annotate.methods import names_with
from mboe_annotate.uses.similarity import nearest, vectors
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Layout
from mboe_core.readers.streams import in_batches


def speed(corpus: Corpus, kb: mboe.KnowledgeBase) -> None:
    news = [str(text) for text in corpus["en"].values()] * 4
    articles = kb.sql("select text from texts where lang = 'en' order by hash(page_id) limit 150")["text"].to_list()
    inputs = {"news": news, "lines": "\n".join(news).split("\n"), "1 MB": ["\n".join(news)], "articles": articles}
    runs = {"detect": kb.dictionary("en").detect}
    runs |= {method: partial(mboe.Annotator(kb, method).annotate, lang="en") for method in names_with("chooses_sense")}
    for name, texts in inputs.items():
        words = sum(len(text.split()) for text in texts)
        rates = []
        for method, run in runs.items():
            times = []
            for _ in range(3):
                began = time.process_time()
                run(texts)
                times.append(time.process_time() - began)
            rates.append(f"{method} {words / sorted(times)[1]:,.0f}")
        print(f"{name}, {words:,} words: {', '.join(rates)}", flush=True)


def translations_first(engine: Engine, corpus: Corpus, lang: str) -> float:
    """Each document is read in turn, and every English one is a candidate."""
    ids = list(corpus[lang])
    both = [*documents_of(corpus, lang, ids), *documents_of(corpus, "en", ids)]
    documents, weights = vectors(engine, in_batches(both))
    english = documents.filter(pl.col("at") >= len(ids))
    return (
        100
        * sum(nearest(english, weights, [at], 1)["doc"].to_list() == [name] for at, name in enumerate(ids))
        / len(ids)
    )


def similar(corpus: Corpus, kb: mboe.KnowledgeBase) -> None:
    for method in names_with("chooses_sense"):
        for lang in sorted(corpus.keys() - {"en"}):
            engine = Engine(DataFolder.at(kb), Linking(method, shared=("en", lang) if method == "esa" else ()))
            print(method, lang, engine.refusal(lang) or f"{translations_first(engine, corpus, lang):.1f}%", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", choices=["speed", "similar"])
    parser.add_argument("ntrex", type=Path)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    test = speed if arguments.test == "speed" else similar
    test(read_corpus(arguments.ntrex, Layout()), mboe.KnowledgeBase(arguments.data))
