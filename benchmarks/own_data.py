"""The linker on a user's own spans, columns and gold links.

python -m benchmarks.own_data spans LINKING --data DIR
python -m benchmarks.own_data columns LINKING --data DIR
python -m benchmarks.own_data gold LINKING --data DIR [--sets reuters-128 nerel]

LINKING holds the gold files and columns.csv. As in `benchmarks.fair`, only the gold entities that the sample holds
under a real QID are scored. `gold` writes and removes the named fit `benchmark` in DIR.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

import mboe
from benchmarks.fair import SETS, gold_file, held_qids
from benchmarks.measuring import MBOE, measure
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import read_gold
from mboe_annotate.evaluation.scoring import given_span_answers, links_of, score_row
from mboe_annotate.methods import named_fit
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.entities.opening import open_index

FIT = "benchmark"
LONG_COLUMN = 100_000


def span_accuracy(engine: Engine, linking: Path, name: str) -> tuple[float, float, int]:
    """Return the accuracy on one set's held spans, that of each span's most common sense, and their number."""
    lang = SETS[name]
    answers = given_span_answers(engine, lang, read_gold(gold_file(linking, name), "utf-8"))
    answers = answers.filter(pl.col("gold").is_in(list(held_qids(engine, lang))))
    ours, baseline = (100 * (answers[column] == answers["gold"]).sum() / len(answers) for column in ("qid", "baseline"))
    return ours, baseline, len(answers)


def spans(folder: DataFolder, linking: Path, _: list[str]) -> None:
    engine = Engine(folder, Linking())
    rows = {name: span_accuracy(engine, linking, name) for name in SETS}
    for name, (ours, baseline, count) in rows.items():
        print(f"{name}: {ours:.1f}, most common sense {baseline:.1f}, of {count}")
    ours, baseline, _count = map(mean, zip(*rows.values(), strict=True))
    print(f"mean: {ours:.1f}, most common sense {baseline:.1f}")


def read_columns(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False).with_columns(pl.col("column").cast(pl.Int64))


def column_scores(cells: pl.DataFrame, answers: pl.Series) -> tuple[float, float]:
    """Return the percent of the cells with a page that get it, and of the others that get any."""
    has_page = cells["title"].is_not_null()
    right = (answers == cells["title"]).sum() / has_page.sum()
    return 100 * right, 100 * answers.filter(~has_page).is_not_null().mean()


def reconciled(annotator: mboe.Annotator, cells: pl.DataFrame) -> pl.Series:
    """Return each cell's title, with one call for each column. The cells must be in the order of their columns."""
    return pl.concat(annotator.reconcile(column["name"], "en")["title"] for column in cells.partition_by("column"))


def columns(folder: DataFolder, linking: Path, _: list[str]) -> None:
    annotator = mboe.Annotator(folder.root)
    every = read_columns(linking / "columns.csv").sort("column", maintain_order=True)
    for half, remainder in (("even (tuned on)", 0), ("odd", 1)):
        cells = every.filter(pl.col("column") % 2 == remainder)
        looked_up = mboe.KnowledgeBase(folder.root).lookup(cells["name"], lang="en")["title"]
        for system, answers in (("reconcile", reconciled(annotator, cells)), ("lookup", looked_up)):
            print(half, system, "right {:.1f}, answers without a page {:.1f}".format(*column_scores(cells, answers)))
    # The long column has distinct titles, of which a fifth lose a letter, since unknown cells take the longest.
    index = open_index(folder, "en")
    draws = random.Random(0)
    titles = index.titles(np.array(draws.sample(range(len(index.arrays["page_id"])), LONG_COLUMN)))
    names = [title[:3] + title[4:] if draws.random() < 0.2 else title for title in titles]
    with tempfile.TemporaryDirectory() as work:
        pl.DataFrame({"text": names}).write_csv(f"{work}/long.csv")
        flags = ("--lang", "en", "--data", folder.root, "--output", f"{work}/out.parquet")
        print(f"{LONG_COLUMN:,} rows:", measure(*MBOE, "reconcile", f"{work}/long.csv", *flags))


def f1_with(folder: DataFolder, lang: str, train: list[str], test: Path) -> float:
    """Return the F1 on the file `test`, after a fit on the lines `train` if there are any."""
    if train:
        test.with_name("train.jsonl").write_text("\n".join(train), "utf-8")
        mboe.fit("wifi", test.with_name("train.jsonl"), lang=lang, name=FIT, force=True, data=folder.root)
    engine = Engine(folder, Linking(fit=FIT if train else None))
    documents = read_gold(test, "utf-8")
    links = links_of(engine.links([Document("", gold.text, lang) for gold in documents]))
    shutil.rmtree(folder.annotator(lang, named_fit(FIT).name), ignore_errors=True)
    return score_row(documents, links, held_qids(engine, lang))["f1"]


def gold(folder: DataFolder, linking: Path, sets: list[str]) -> None:
    """Train on the even documents, or on ten of them, and score on the odd ones."""
    for name in sets:
        lines = gold_file(linking, name).read_text("utf-8").strip().split("\n")
        with tempfile.TemporaryDirectory() as work, mboe.quiet():
            test = Path(work, "test.jsonl")
            test.write_text("\n".join(lines[1::2]), "utf-8")
            even = lines[::2]
            before, half = (f1_with(folder, SETS[name], train, test) for train in ([], even))
            tens = [
                f1_with(folder, SETS[name], even[start : start + 10], test)
                for start in range(0, min(len(even) - 9, 40), 10)
            ]
        print(
            f"{name}: general {before:.1f}, on {len(even)} documents {half:.1f}, on ten", *(f"{f1:.1f}" for f1 in tens)
        )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (spans, columns, gold)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("linking", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["reuters-128", "oke-2016", "nerel"])
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    tasks[given.task](DataFolder.at(given.data), given.linking, given.sets)
