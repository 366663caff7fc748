"""Borrowed names, in the eight small wikis. SETS is a folder that holds sib200-small and ntrex.

python -m benchmarks.borrowing names SETS --data DIR [--split dev]   # English's names that each wiki finds
python -m benchmarks.borrowing sample SETS --data DIR                # borrowed links to judge, as CSV
python -m benchmarks.borrowing precision SETS --data DIR             # by model_labelled_borrowed_links.csv
python -m benchmarks.borrowing speed SETS --data DIR --alone DIR     # beside wikis fitted with `--pool none`
python -m benchmarks.borrowing bags SETS --data DIR [--split dev]    # classifiers with other bags of entities
python -m benchmarks.borrowing size SETS --data DIR                  # what a pack gains from a million names

Run `names` on a folder whose wikis are fitted with `--pool none` for what they find alone.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from unittest import mock

import numpy as np
import polars as pl

import mboe
from benchmarks.classification_data import resampled, splits, with_interval
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.corpus import read_corpus
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import as_links
from mboe_annotate.wifi.settings import BORROWING
from mboe_annotate.wifi.training import lending
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Layout
from mboe_core.readers.streams import BATCH_CHARACTERS
from mboe_dictionaries.finding import CandidateArrays, NameFinder
from mboe_dictionaries.thresholds import Detection
from mboe_train.model.bags import BagDetector
from mboe_train.saved.exported_vectors import size_of

SMALL = {"gd": "gla_Latn", "kab": "kab_Latn", "ln": "lin_Latn", "pap": "pap_Latn"}
SMALL |= {"crh": "crh_Latn", "ltg": "ltg_Latn", "kk": "kaz_Cyrl", "ka": "kat_Geor"}
LABELLED = Path(__file__).with_name("model_labelled_borrowed_links.csv")
SAMPLE = 100
RUNS = 9
BAGS = ("detection", "with borrowed names", "the linker's confidences", "its shares of each span as commonness")
MIN_CONFIDENCE = 0.003
CANDIDATE = ["doc", "start", "stop", "qid"]


def sentences(sets: Path, lang: str, split: str) -> pl.DataFrame:
    return pl.read_csv(sets / "sib200-small" / SMALL[lang] / f"{split}.tsv", separator="\t")


def links_in(given: argparse.Namespace, lang: str) -> pl.DataFrame:
    rows = sentences(given.sets, lang, given.split)
    with mboe.quiet():
        links = mboe.Annotator(given.data).annotate(rows["text"], lang)
    docs = links["doc"].cast(pl.Int64)
    return links.with_columns(index_id=rows["index_id"].gather(docs), sentence=rows["text"].gather(docs))


def names(given: argparse.Namespace) -> None:
    english = pl.read_csv(given.sets / "sib200-small" / "english-links.csv")
    english = (
        english.filter(pl.col("type").is_in(["PER", "ORG", "LOC"])).select("index_id", "qid").drop_nulls().unique()
    )
    shares = []
    for lang in SMALL:
        wanted = english.join(sentences(given.sets, lang, given.split), "index_id", "semi")
        shares.append(100 * len(wanted.join(links_in(given, lang), ["index_id", "qid"], "semi")) / len(wanted))
        print(f"{lang}: {shares[-1]:.0f}% of {len(wanted)}")
    print(f"mean: {mean(shares):.1f}%")


def borrowed_links(given: argparse.Namespace) -> pl.DataFrame:
    """Return the links that have a QID and no page."""
    links = pl.concat(links_in(given, lang) for lang in SMALL).filter(pl.col("page_id").is_null())
    print(f"{len(links)} borrowed links", file=sys.stderr)
    return links.select("lang", "index_id", "text", "title", "sentence")


def sample(given: argparse.Namespace) -> None:
    links = borrowed_links(given)
    print(links[np.random.default_rng(0).permutation(len(links))[:SAMPLE]].write_csv(), end="")


def precision(given: argparse.Namespace) -> None:
    """Score the labelled links that the linker still makes. A new draw would differ whenever a single link did."""
    judged = pl.read_csv(LABELLED).join(borrowed_links(given), ["lang", "index_id", "text", "title"], "semi")
    print(f"{judged['is_right'].sum()} of {len(judged)} are right")


def speed(given: argparse.Namespace) -> None:
    """Time each folder in turn on news or SIB-200's sentences, on a batch of articles, and on single sentences."""
    news = read_corpus(given.sets / "ntrex", Layout())
    texts = {lang: [str(text) for text in news[lang].values()] for lang in ("fr", "ru", "ja")}
    texts |= {
        lang: pl.concat(sentences(given.sets, lang, split) for split in ("dev", "test"))["text"].to_list()
        for lang in SMALL
    }
    annotators = [mboe.Annotator(folder) for folder in (given.alone, given.data)]
    for lang, documents in texts.items():
        lines = "\n".join(documents).split("\n")[:300]
        articles = pl.read_parquet(DataFolder.at(given.data).table("texts", lang) / "*.parquet")["text"].shuffle(0)
        articles = articles.filter(articles.str.len_chars().cum_sum() < BATCH_CHARACTERS).to_list()
        jobs = ([documents], [articles], [[line] for line in lines])
        seconds = np.empty((RUNS, len(jobs), len(annotators)))
        for run, job, number in np.ndindex(seconds.shape):
            call = annotators[number].link if len(jobs[job]) > 1 else annotators[number].annotate
            began = time.process_time()
            with mboe.quiet():
                for batch in jobs[job]:
                    call(batch, lang)
            seconds[run, job, number] = time.process_time() - began
        alone, borrowing = np.median(seconds, 0).T
        print("{}: news {:.2f} times as long, articles {:.2f}, one sentence {:.2f}".format(lang, *borrowing / alone))


def _wikifier_rows(engine: Engine, lang: str, texts: list[str]) -> pl.DataFrame:
    """Return a row of detection's for each of the wikifier's candidates, with its confidence as the commonness."""
    linker = engine.linker(lang)
    decision = linker.decide(linker.finder.cleaned(texts), None)
    rows = linker.as_rows(
        linker.finder.cleaned(texts), as_links(decision.tokens, decision.candidates, decision.confidence)
    )
    rows = rows.with_columns(commonness="confidence", link_probability=pl.lit(None, pl.Float64))
    return rows.filter(decision.candidates["entity"] != NO_ENTITY)


def bags(given: argparse.Namespace) -> None:
    """Train on English with each sort of bag, and score the small languages. A gain is over detection's own bag."""
    engine = Engine(DataFolder.at(given.data), Linking())

    def bag_of(sort: str) -> ExitStack:
        def candidate_arrays(finder: NameFinder, texts: list[str], detection: Detection) -> CandidateArrays:
            scored = _wikifier_rows(engine, finder.lexicon.lang, texts)
            if sort == "the linker's confidences":
                return CandidateArrays.of(scored.filter(pl.col("confidence") >= MIN_CONFIDENCE))
            rows = finder.candidates(texts, detection).with_columns(pl.col("doc").cast(pl.Int64))
            share = (pl.col("confidence") / pl.col("confidence").sum()).over(CANDIDATE[:3])
            shares = scored.select(*CANDIDATE, share=share).drop_nulls().unique(CANDIDATE)
            rows = rows.join(shares, CANDIDATE, "left", maintain_order="left")
            return CandidateArrays.of(rows.with_columns(commonness=pl.coalesce("share", "commonness")))

        patches = ExitStack()
        if sort != "with borrowed names":
            patches.enter_context(mock.patch.object(BagDetector, "borrows", return_value=False))
        if sort in BAGS[2:]:
            patches.enter_context(mock.patch.object(NameFinder, "candidate_arrays", candidate_arrays))
        return patches

    data = splits(given.sets, "sib200-small", ["en", *SMALL])
    train = data["train"]
    scored = pl.concat(
        sentences(given.sets, lang, given.split).select("text", label="category", lang=pl.lit(lang)) for lang in SMALL
    )
    for recipe in ("static", "quick"):
        marks = {}
        for sort in BAGS:
            with bag_of(sort), mboe.quiet():
                model = mboe.Classifier(given.data, recipe=recipe).fit(train["text"], train["label"])
                marks[sort] = (model.predict(scored["text"], scored["lang"]) == scored["label"].to_numpy()).astype(int)
            gain = resampled(marks[sort] - marks["detection"], scored)["targets"]
            print(f"{recipe}, {sort}: {100 * marks[sort].mean():.1f}, gain {with_interval(gain)}", flush=True)


def _at_the_limit(entities: pl.DataFrame, names: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add made-up entities, each with one name, until there are as many names as a loan may keep.

    A name is one of the sample's, with the end of its last word taken from another's. So nearly each has a new word.
    """
    count = BORROWING.most_names - len(names)
    draws = np.random.default_rng(0)
    heads, tails = (names["name"].gather(draws.integers(len(names), size=count)) for _ in range(2))
    number = pl.int_range(len(entities), len(entities) + count, dtype=pl.Int32)
    made_up = names[draws.integers(len(names), size=count)].with_columns(
        entity=number, name=heads.str.head(-2) + tails.str.tail(4).str.replace_all(" ", ""), links=pl.lit(0.5)
    )
    more = entities[draws.integers(len(entities), size=count)].with_columns(
        entity=number,
        item=draws.integers(1, 1 << 27, count),
        local=pl.lit(-1, pl.Int32),
        title=made_up["name"].str.to_titlecase(),
    )
    return pl.concat([entities, more]), pl.concat([names, made_up])


def size(given: argparse.Namespace) -> None:
    """Refit three wikis with a loan at its limit, so give a copy of the data folder. `speed` can then be run on it."""
    real = lending.chosen_names
    with mock.patch.object(lending, "chosen_names", lambda *wikis: _at_the_limit(*real(*wikis))), mboe.quiet():
        for lang in ("ru", "ka", "gd"):
            sizes = []
            for pool in ("none", "en"):
                began = time.process_time()
                mboe.fit("wifi", lang=lang, pool=pool, force=True, data=given.data)
                seconds = time.process_time() - began
                with tempfile.TemporaryDirectory() as work:
                    mboe.pack(lang, to=Path(work, "pack"), data=given.data)
                    sizes.append(size_of(Path(work)) / 1e6)
            print(f"{lang}: a pack of {sizes[0]:.0f} MB becomes {sizes[1]:.0f} MB. The fit takes {seconds:.0f} CPU s")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (names, sample, precision, speed, bags, size)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--alone", type=Path)
    arguments = parser.parse_args()
    tasks[arguments.task](arguments)
