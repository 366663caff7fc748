"""The wikifier beside REL and ReFinED on News-Fair and Wiki-Fair, on the gold entities that the sample holds.

python -m benchmarks.fair LINKING wiki-fair news-fair --data DIR

LINKING holds the gold files and peer-links.csv. The sample's made-up QIDs are not held, since no other linker could
give them. So a link on a span that has no gold entity is an error only if its entity is held under a real QID.
"""

import argparse
from pathlib import Path

import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import read_gold, read_links
from mboe_annotate.evaluation.scoring import links_of, score_row
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document

FIRST_MADE_UP = 900_000_000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("linking", type=Path)
    parser.add_argument("sets", nargs="+", choices=["wiki-fair", "news-fair"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--same", metavar="TITLE=QID", help="give a page the QID that the sample has put on another")
    given = parser.parse_args()
    engine = Engine(DataFolder.at(given.data), Linking())
    held = {f"Q{item}" for item in engine.linker("en").items() if 0 < item < FIRST_MADE_UP}
    for name in given.sets:
        path = given.linking / f"{name}-v2-no-coref.benchmark.jsonl"
        documents = read_gold(path, "utf-8")
        rows = engine.annotate([Document("", gold.text, "en") for gold in documents])
        if given.same:
            title, qid = given.same.split("=")
            rows = rows.with_columns(qid=pl.when(pl.col("title") == title).then(pl.lit(qid)).otherwise("qid"))
        systems = {"mboe": links_of(rows), **read_links(given.linking / "peer-links.csv", "utf-8", path, documents)}
        for system, links in systems.items():
            row = score_row(documents, links, held)
            print(name, system, *(f"{row[key]:.1f}" for key in ("precision", "recall", "f1")), f"of {row['gold']}")
