"""The linker beside REL and ReFinED on six sets of gold links, on the gold entities that the sample holds.

python -m benchmarks.fair LINKING --data DIR [--sets news-fair nerel]

LINKING holds the gold files and peer-links.csv. The sample's made-up QIDs are not held, since no other linker could
give them. So a link on a span that has no gold entity is an error only if its entity is held under a real QID.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import read_gold, read_links
from mboe_annotate.evaluation.scoring import links_of, score_row
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document

FIRST_MADE_UP = 900_000_000
# The language of each set. A set's name is the start of its file's name.
SETS = {"wiki-fair": "en", "news-fair": "en", "reuters-128": "en", "oke-2016": "en", "spotlight": "en", "nerel": "ru"}


def held_qids(engine: Engine, lang: str) -> set[str]:
    """Return the real QIDs that the sample's wiki has pages for."""
    return {f"Q{item}" for item in engine.linker(lang).items() if 0 < item < FIRST_MADE_UP}


def gold_file(linking: Path, name: str) -> Path:
    (path,) = linking.glob(f"{name}*.jsonl")
    return path


def scores(engine: Engine, linking: Path, name: str) -> dict[str, dict[str, Any]]:
    """Return each system's precision, recall and F1 on one set. The peers were run only on English."""
    lang = SETS[name]
    held = held_qids(engine, lang)
    path = gold_file(linking, name)
    documents = read_gold(path, "utf-8")
    systems = {"mboe": links_of(engine.annotate([Document("", gold.text, lang) for gold in documents]))}
    if lang == "en":
        systems |= read_links(linking / "peer-links.csv", "utf-8", path, documents)
    return {system: score_row(documents, links, held) for system, links in systems.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("linking", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    wikifier = Engine(DataFolder.at(given.data), Linking())
    english = defaultdict(list)
    for name in given.sets:
        for system, row in scores(wikifier, given.linking, name).items():
            print(name, system, *(f"{row[key]:.1f}" for key in ("precision", "recall", "f1")), f"of {row['gold']}")
            if SETS[name] == "en":
                english[system].append(row["f1"])
    for system, f1_scores in english.items():
        print("mean of the English sets", system, f"{mean(f1_scores):.1f}")
