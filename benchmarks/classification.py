"""The recipes on real data. SETS is a folder that holds sib200, sib200-small, news, vital and ted.

    python -m benchmarks.classification sib200|news|vital|sib200-small SETS --recipe quick --recipe static
    python -m benchmarks.classification gain SETS --model quick-text --model quick     # after `news` and `vital`
    python -m benchmarks.classification adapt SETS --model NAME     # sib200-small, before and after `mboe adapt`
    python -m benchmarks.classification few SETS                    # ten examples a label, and none
    python -m benchmarks.classification rows SETS --recipe R…       # repeated rows, and classes of unequal size
    python -m benchmarks.classification markup SETS --recipe R…     # the news as plain text, and wrapped in HTML
    python -m benchmarks.classification export SETS                 # the size and speed of `static`, beside `quick`
    python -m benchmarks.classification talks SETS --model NAME…    # models of `mboe train ted`, with intervals

The first line saves a model for each recipe, named like news-quick, or with --name N like news-quick-N.
Averages cover the target languages that are built.
"""

import argparse
import html
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.linear_model import LogisticRegression

import mboe
from benchmarks.classification_data import RESAMPLES, resampled, show, splits, with_interval
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_train.embeddings.static import unit_length
from mboe_train.encoders import Encoder
from mboe_train.error_analysis import calibration_error
from mboe_train.model.labels import overlap
from mboe_train.model.settings import MINILM
from mboe_train.saved.exported_vectors import size_of
from mboe_train.tasks.ted import read_ted

SETTINGS = ("seed", "epochs", "encoder", "sentence_encoder", "embeddings")
SHOTS = 10
DRAWS = 3
TIMED_TEXTS = 100
INVERSE_PENALTIES = (1, 10, 100)
PAGE = '<div class="body"><p>{}</p><a href="https://example.com/x">More</a></div>'


def is_right(model: mboe.Classifier, test: pl.DataFrame) -> np.ndarray:
    return model.predict(test["text"], test["lang"]) == test["label"].to_numpy()


def marks_file(kb: mboe.KnowledgeBase, name: str) -> Path:
    """Which test documents a model got right."""
    (kb.path / "marks").mkdir(exist_ok=True)
    return kb.path / "marks" / f"{name}.npy"


def gain(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    """The second model's gain over the first, paired by document. A name with * is the mean of several runs."""
    gains = {}
    for task in ("news", "vital", "sib200"):
        runs = [list((kb.path / "marks").glob(f"{task}-{name}.npy")) for name in arguments.model]
        if all(runs):
            first, second = (np.mean([np.load(file) for file in files], 0) for files in runs)
            test = splits(arguments.sets, task, built(kb))["test"]
            show(f"{task}, {arguments.model[0]}", first, test)
            show(f"{task}, {arguments.model[1]}", second, test)
            gains[task] = resampled(second - first, test)["targets"]
            print(f"{task}, gain: {with_interval(gains[task])}")
    print(f"news and vital, gain: {with_interval((gains['news'] + gains['vital']) / 2)}")


def as_own_files(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, work: Path) -> None:
    train, dev, _, test = splits(arguments.sets, arguments.what, built(kb)).values()
    for name, rows in {"train": train, "dev": dev}.items():
        rows.write_csv(work / f"{name}.csv")
    settings = {
        name: getattr(arguments, name) for name in ("seed", "epochs", "encoder", "sentence_encoder", "embeddings")
    }
    for recipe in arguments.recipe:
        name = "-".join(filter(None, (arguments.what, recipe, arguments.name)))
        mboe.train(work / "train.csv", dev=work / "dev.csv", recipes=[recipe], name=name, data=kb, **settings)
        model = mboe.Classifier.load(name, kb)
        probabilities = model.predict_proba(test["text"], test["lang"])
        right = model.classes_[probabilities.argmax(1)] == test["label"].to_numpy()
        np.save(marks_file(kb, name), right)
        show(name, right, test)
        targets = [(test["lang"] == lang).to_numpy() for lang in set(test["lang"]) - {"en"}]
        error = np.mean([calibration_error(probabilities[chosen].max(1), right[chosen]) for chosen in targets])
        print(f"{name}: calibration error {error:.3f}", flush=True)


def rows(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    train, _, _, test = splits(arguments.sets, "news", built(kb)).values()
    place = pl.int_range(pl.len()).shuffle(0).over("label")
    first = train["label"].min()
    small = train.filter(place < 5)
    part = train.filter(place < 30)
    is_large = pl.col("label").is_in(train["label"].unique().sort()[:3].to_list())
    unequal = train.filter(is_large | (place < 15))
    edited = [small.with_columns(pl.col("text") + end) for end in (" (AP)", " More…")]
    files = {
        "35 rows": (small, None),
        "35 rows, three times": (pl.concat([small] * 3), None),
        "35 rows, with two near copies": (pl.concat([small, *edited]), None),
        "all rows": (train, None),
        "a fifth of them five times": (pl.concat([train, *[part] * 4]), None),
        "one class five times": (pl.concat([train, *[train.filter(label=first)] * 4]), None),
        "classes at 10 to 1": (unequal, None),
        "classes at 10 to 1, balanced": (unequal, "balanced"),
    }
    for recipe in arguments.recipe:
        for name, (given, weight) in files.items():
            model = mboe.Classifier(kb, recipe=recipe, class_weight=weight).fit(given["text"], given["label"])
            score = resampled(is_right(model, test), test)["targets"]
            dev = model._predictor.record["dev_score"]
            print(f"{recipe}, {name}: targets {with_interval(score)}, development {100 * dev:.1f}", flush=True)


def as_pages(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(text=pl.Series([PAGE.format(html.escape(text)) for text in rows["text"]]))


def markup(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    train, _, _, test = splits(arguments.sets, "news", built(kb)).values()
    for recipe in arguments.recipe:
        for trained_on, given in {"plain text": train, "HTML": as_pages(train)}.items():
            model = mboe.Classifier(kb, recipe=recipe).fit(given["text"], given["label"])
            for tested_on, tested in {"plain text": test, "HTML": as_pages(test)}.items():
                show(f"{recipe}, trained on {trained_on}, tested on {tested_on}", is_right(model, tested), test)


def export(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, work: Path) -> None:
    """Of the models that `news` saved. `quick` is timed on an even sample of the same texts."""
    test = splits(arguments.sets, "news", ["fr", "ja"])["test"]
    pace = {}
    path = mboe.export("news-static", work / "export", langs=["fr", "ja"], data=kb)
    for name, texts in ((path, test), ("news-quick", test.gather_every(len(test) // TIMED_TEXTS))):
        model = mboe.Classifier.load(name, kb)
        model.predict(texts["text"], texts["lang"])
        began = time.process_time()
        model.predict(texts["text"], texts["lang"])
        pace[name] = (time.process_time() - began) / len(texts)
    ours, theirs = pace.values()
    print(f"{size_of(path) / 1e6:.1f} MB; {1000 * ours:.3f} ms, against {1000 * theirs:.1f}: {theirs / ours:.0f} times")


def adapt(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    test = splits(arguments.sets, "sib200-small", built(kb))["test"].filter(pl.col("lang") != "en")
    for name in arguments.model:
        predictor = (model := mboe.Classifier.load(name, kb))._predictor
        documents = model._read(test["text"], test["lang"], None)
        # The adapters only add to the model's scores, so the encoder need not run twice.
        outcome = predictor.classify(documents)
        began = time.process_time()
        before = model.classes_[outcome.logits.argmax(1)] == test["label"].to_numpy()
        model.adapt(*test["lang"].unique(maintain_order=True))
        seconds = time.process_time() - began
        adapted = predictor._adapted(documents, outcome)
        after = model.classes_[adapted.logits.argmax(1)] == test["label"].to_numpy()
        show(name, before, test)
        show(f"adapted in {seconds:.0f} s", after, test)
        show("gain", after.astype(int) - before, test, with_intervals=True)


def few(arguments: argparse.Namespace, kb: mboe.KnowledgeBase, _: Path) -> None:
    encoder = Encoder.load(MINILM)
    cpu = torch.device("cpu")

    def vectors(texts: pl.Series) -> np.ndarray:
        return unit_length(encoder.vectors(encoder.in_windows(texts.to_list(), None)[0], cpu))

    for task in ("sib200", "news"):
        train, dev, _, test = splits(arguments.sets, task, built(kb)).values()
        labels = train["label"].unique().sort()
        gold = test["label"].to_numpy()
        tested = vectors(test["text"])
        developed = vectors(dev["text"])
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
        ours = []
        theirs = []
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
    tests = read_ted(arguments.sets / "ted", "en").tests
    random = np.random.default_rng(0)
    tested = {lang: tests["test", lang] for lang in ("fr", "ja")}
    draws = {lang: random.integers(len(own), size=(RESAMPLES, len(own))) for lang, own in tested.items()}
    first = None
    saved = DataFolder.at(kb).names("models")
    for name in arguments.model:
        seeds = [] if name in saved else [own for own in saved if own.startswith(f"{name}-seed")]
        models = [mboe.Classifier.load(own, kb) for own in seeds or [name]]
        scores = {
            lang: np.mean([_resampled_f1(model, tested[lang], draws[lang]) for model in models], 0) for lang in tested
        }
        scores["average"] = (scores["fr"] + scores["ja"]) / 2
        first = scores["average"] if first is None else first
        scores["gain"] = scores["average"] - first
        intervals = (f"{key} {with_interval(values)}" for key, values in scores.items())
        print(name, f"{len(models)} seeds", *intervals, sep="; ", flush=True)


def built(kb: mboe.KnowledgeBase) -> list[str]:
    return DataFolder.at(kb).languages()


if __name__ == "__main__":
    jobs = dict.fromkeys(("sib200", "news", "vital", "sib200-small"), as_own_files) | {
        job.__name__: job for job in (gain, adapt, few, rows, markup, export, talks)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("sets", type=Path)
    for flag in ("--recipe", "--model"):
        parser.add_argument(flag, action="append", default=[])
    for flag in ("--data", "--name", "--encoder", "--sentence-encoder", "--embeddings"):
        parser.add_argument(flag)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--epochs", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[given.what](given, mboe.KnowledgeBase(given.data), Path(scratch))
