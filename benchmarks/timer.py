"""Time detection or annotation for `speed.py`. It runs on earlier commits too, so it uses only the public API.

python benchmarks/timer.py detect|annotate DATA LANG TEXTS.json

It prints JSON, with the median CPU seconds of each case, and the number of rows that the case gives.
"""

import inspect
import json
import statistics
import sys
import time
from collections.abc import Callable, Sized
from functools import partial
from pathlib import Path

import mboe

PEER_THRESHOLDS = {"min_link_probability": 0.2, "min_commonness": 0.01}
PARAGRAPHS_PER_CALL = 1000
LINES = 500
REPEATS = 5


def timed(work: Callable[[list[str]], Sized], calls: list[list[str]]) -> tuple[float, int]:
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        rows = sum(len(work(texts)) for texts in calls)
        times.append(time.process_time() - began)
    return statistics.median(times), rows


def detect(data: str, lang: str, texts: list[str]) -> dict[str, tuple[float, int]]:
    dictionary = mboe.KnowledgeBase(data).dictionary(lang)
    batches = [texts[start : start + PARAGRAPHS_PER_CALL] for start in range(0, len(texts), PARAGRAPHS_PER_CALL)]
    cases = {"at its own thresholds": {}, "at the peer's thresholds": PEER_THRESHOLDS}
    if "word_forms" in inspect.signature(dictionary.detect).parameters:
        cases["at those, and like the peer with no word forms"] = PEER_THRESHOLDS | {"word_forms": False}
    return {case: timed(partial(dictionary.detect, **options), batches) for case, options in cases.items()}


def annotate(data: str, lang: str, texts: list[str]) -> dict[str, tuple[float, int]]:
    """Where a commit has no `Annotator.link`, `annotate` stands in."""
    annotator = mboe.Annotator(data)
    link = getattr(annotator, "link", annotator.annotate)
    lines = "\n".join(texts).split("\n")[:LINES]
    seconds, rows = timed(partial(link, lang=lang), [[line] for line in lines])
    return {
        "in a batch": timed(partial(annotator.annotate, lang=lang), [texts]),
        "one line": (seconds / len(lines), rows),
    }


if __name__ == "__main__":
    job, data, lang, path = sys.argv[1:]
    print(json.dumps({"detect": detect, "annotate": annotate}[job](data, lang, json.loads(Path(path).read_bytes()))))
