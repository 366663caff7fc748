"""The recipes on real data. SETS is a folder that holds sib200, sib200-small, news and ted.

    python -m benchmarks.classification sib200|news|sib200-small SETS --recipe quick --recipe frozen --seeds 3
    python -m benchmarks.classification adapt SETS --model NAME     # sib200-small, before and after `mboe adapt`
    python -m benchmarks.classification few SETS                    # ten examples a label, and none
    python -m benchmarks.classification talks SETS --model NAME…    # models of `mboe train ted`, with intervals
    python -m benchmarks.classification cost SETS --model NAME…     # the same models' CPU time in prediction

The first three are trained as a user's own files are. Averages cover the target languages that are built.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.linear_model import LogisticRegression

import mboe
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Document
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable
from mboe_train.embeddings.borrowed import BorrowedTable
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.encoders import Encoder
from mboe_train.model.labels import overlap
from mboe_train.model.linear import unit_length
from mboe_train.model.settings import MINILM
from mboe_train.tasks.ted import read_ted

SHOTS, DRAWS, RESAMPLES, TIMED_TALKS = 10, 3, 2000, 40
INVERSE_PENALTIES = (1, 10, 100)


def splits(sets: Path, task: str, built: list[str]) -> dict[str, pl.DataFrame]:
    """English to train and develop on, and the test sets, as rows of lang, label and text."""
    if task == "news":
        found = {name: pl.read_csv(sets / "news" / f"{name}.csv") for name in ("train", "dev", "test")}
    else:
        found = {
            name: pl.concat(
                pl.read_csv(path, separator="\t").select(
                    "text", label="category", lang=pl.lit(wiki_code(path.parent.name))
                )
                for path in sorted((sets / task).glob(f"{'*' if name == 'test' else 'eng_Latn'}/{name}.tsv"))
            )
            for name in ("train", "dev", "test")
        }
    return found | {"test": found["test"].filter(pl.col("lang").is_in(built))}


def show(name: str, right: np.ndarray, test: pl.DataFrame) -> None:
    """`right` is the share of runs that got each test document right."""
    scores = dict(test.with_columns(right=100 * right).group_by("lang").agg(pl.mean("right")).sort("lang").rows())
    targets = np.mean([score for lang, score in scores.items() if lang != "en"])
    print(
        f"{name}: {', '.join(f'{lang} {score:.1f}' for lang, score in scores.items())}; targets {targets:.1f}",
        flush=True,
    )


def is_right(model: mboe.Classifier, test: pl.DataFrame) -> np.ndarray:
    return model.predict(test["text"], test["lang"]) == test["label"].to_numpy()


def as_own_files(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, work: Path) -> None:
    files = {name: work / f"{name}.csv" for name in ("train", "dev", "test")}
    for name, rows in splits(arguments.sets, arguments.what, built(kb)).items():
        rows.write_csv(files[name])
    began = time.process_time()
    settings = {name: getattr(arguments, name) for name in ("seeds", "epochs", "encoder", "sentence_encoder")}
    data = {"dev": files["dev"], "test": [files["test"]], "data": kb, "name": arguments.name or arguments.what}
    scores = mboe.train(files["train"], recipes=arguments.recipe, **data, **settings)
    print(scores.select("recipe", "split", "lang", "score", "interval").write_csv(float_precision=1))
    print(f"{time.process_time() - began:.0f} CPU seconds")


def adapt(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    test = splits(arguments.sets, "sib200-small", built(kb))["test"].filter(pl.col("lang") != "en")
    for name in arguments.model:
        predictor = (model := mboe.Classifier.load(name, kb))._predictor
        documents = model._read(test["text"], test["lang"], None)
        # The adapters only add to the model's scores, so the encoder need not run twice.
        outcome, began = predictor.classify(documents), time.process_time()
        show(name, model.classes_[outcome.logits.argmax(1)] == test["label"].to_numpy(), test)
        model.adapt(*test["lang"].unique(maintain_order=True))
        seconds, adapted = time.process_time() - began, predictor._adapted(documents, outcome)
        show(f"adapted in {seconds:.0f} s", model.classes_[adapted.logits.argmax(1)] == test["label"].to_numpy(), test)


def few(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    encoder, cpu = Encoder.load(MINILM), torch.device("cpu")

    def vectors(texts: pl.Series) -> np.ndarray:
        return unit_length(encoder.mean_states(encoder.tokenise(texts.to_list(), 512), cpu))

    for task in ("sib200", "news"):
        train, dev, test = splits(arguments.sets, task, built(kb)).values()
        labels, gold, tested, developed = (
            train["label"].unique().sort(),
            test["label"].to_numpy(),
            vectors(test["text"]),
            vectors(dev["text"]),
        )
        documents = [Document(str(at), *row) for at, row in enumerate(test.select("text", "lang").rows())]

        def right_of(
            model: mboe.Classifier, documents: list = documents, tested: np.ndarray = tested, gold: np.ndarray = gold
        ) -> np.ndarray:
            # Every model here has the same frozen encoder, so the test set is encoded once.
            model._predictor.text_vectors = lambda *_: tested
            return model.classes_[model._predictor.classify(documents).logits.argmax(1)] == gold

        show(f"{task}, cosine to the names", labels.to_numpy()[(tested @ vectors(labels).T).argmax(1)] == gold, test)
        mboe.train(labels=labels.to_list(), data=kb, name="no-examples", force=True)
        show(f"{task}, no examples", right_of(mboe.Classifier.load("no-examples", kb)), test)
        ours, theirs = [], []
        for seed in range(DRAWS):
            drawn = train.filter(pl.int_range(pl.len()).shuffle(seed).over("label") < SHOTS)
            ours.append(right_of(mboe.Classifier(kb, recipe="quick").fit(drawn["text"], drawn["label"])))
            # The baseline alone may choose its penalty on the whole development set.
            features = vectors(drawn["text"])
            fits = [LogisticRegression(C=c, max_iter=1000).fit(features, drawn["label"]) for c in INVERSE_PENALTIES]
            theirs.append(fits[np.argmax([fit.score(developed, dev["label"]) for fit in fits])].predict(tested) == gold)
        show(f"{task}, logistic regression on {SHOTS}", np.mean(theirs, 0), test)
        show(f"{task}, quick on {SHOTS}", np.mean(ours, 0), test)


def _resampled_f1(model: mboe.Classifier, tested: list[Document], drawn: np.ndarray) -> np.ndarray:
    """Micro-F1 on the talks as they are, then on each draw from them."""
    predicted = model.predict([talk.text for talk in tested], tested[0].lang)
    counts = np.array([overlap(talk.label, own) for talk, own in zip(tested, predicted, strict=True)])
    sums = np.vstack([counts.sum(0), counts[drawn].sum(1)])
    return 200 * sums[:, 0] / sums[:, 1]


def talks(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    """Micro-F1 with its 95% interval by the bootstrap over talks, and the gain over the first model.

    A name with no model of its own stands for the mean of NAME-seed0 and its fellows.
    """
    tests, random = read_ted(arguments.sets / "ted", "en").tests, np.random.default_rng(0)
    tested = {lang: tests["test", lang] for lang in ("fr", "ja")}
    draws = {lang: random.integers(len(own), size=(RESAMPLES, len(own))) for lang, own in tested.items()}
    first, saved = None, DataFolder.at(kb).names("models")
    for name in arguments.model:
        seeds = [] if name in saved else [own for own in saved if own.startswith(f"{name}-seed")]
        models = [mboe.Classifier.load(own, kb) for own in seeds or [name]]
        scores = {
            lang: np.mean([_resampled_f1(model, tested[lang], draws[lang]) for model in models], 0) for lang in tested
        }
        scores["average"] = (scores["fr"] + scores["ja"]) / 2
        first = scores["average"] if first is None else first
        scores["gain"] = scores["average"] - first
        intervals = (
            f"{key} {own[0]:.1f} ({np.percentile(own[1:], 2.5):.1f} to {np.percentile(own[1:], 97.5):.1f})"
            for key, own in scores.items()
        )
        print(name, f"{len(models)} seeds", *intervals, sep="; ", flush=True)


def cost(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, work: Path) -> None:
    """For French talks: all of prediction, and the entities' part, with no vector made yet and with all made."""
    documents = read_ted(arguments.sets / "ted", "en").tests["test", "fr"][:TIMED_TALKS]

    def seconds(work) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    for name in arguments.model:
        predictor = mboe.Classifier.load(name, kb)._predictor
        predictor.classify(documents[:2])
        if predictor.embeddings and predictor.embeddings.grows:
            table = predictor.embeddings.table
            path = shutil.copytree(table.path, work / name, ignore=shutil.ignore_patterns("order"))
            VectorTable.write(EMBEDDINGS.draft(path), table.manifest)
            predictor.embeddings = Embeddings(predictor.folder, BorrowedTable(path), None)
        parts = {}
        if predictor.embeddings:
            for state in ("cold", "warm"):
                parts[state] = seconds(lambda own=predictor: entity_branch(own, documents))
        whole = seconds(lambda own=predictor: own.classify(documents))
        shares = (f"entities {state} {part / (whole - parts['warm'] + part):.1%}" for state, part in parts.items())
        print(name, f"{1000 * whole / len(documents):.1f} ms a talk", *shares, sep="; ", flush=True)


@torch.inference_mode()
def entity_branch(predictor, documents: list) -> None:
    """Detection, the vectors and the attention, with an empty text for the encoder."""
    empty = predictor.reader.examples([replace(documents[0], text="")])[0]
    examples = [replace(empty, bag=bag) for bag in predictor.reader.detector.bags(documents)]
    predictor.run(examples, lambda _: None)


def built(kb: mboe.KnowledgeBase) -> list[str]:
    return DataFolder.at(kb).languages()


if __name__ == "__main__":
    jobs = dict.fromkeys(("sib200", "news", "sib200-small"), as_own_files) | {
        job.__name__: job for job in (adapt, few, talks, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("sets", type=Path)
    for flag in ("--recipe", "--model"):
        parser.add_argument(flag, action="append", default=[])
    for flag in ("--data", "--name", "--encoder", "--sentence-encoder"):
        parser.add_argument(flag)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[given.what](given, mboe.KnowledgeBase(given.data), Path(scratch))
