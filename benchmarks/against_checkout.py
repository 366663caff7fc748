"""What building and detecting cost, beside another copy of mboe.

    python -m benchmarks.against_checkout CHECKOUT MIRROR WORK en fr ru ja

The two copies take turns, and each figure is the least of its runs, in CPU seconds.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import polars as pl

from benchmarks.measuring import measure

HERE = Path(__file__).parents[1]
ROOTS = ("", "annotate", "core", "dictionaries", "pipeline", "train")
BUILDS, PARAGRAPHS, BATCH, PASSES = 2, 10_000, 1000, 5


def python_of(checkout: Path) -> list[str]:
    """A command for Python that imports mboe from a checkout."""
    return ["env", f"PYTHONPATH={os.pathsep.join(str(checkout / root) for root in ROOTS)}", sys.executable, "-P"]


def time_detection(store: str, paragraphs: str) -> None:
    import mboe

    dictionary, texts = mboe.Dictionary(store), pl.read_parquet(paragraphs)["text"].to_list()

    def seconds(first: int) -> float:
        began = time.process_time()
        dictionary.detect(texts[first : first + BATCH])
        return time.process_time() - began

    print(sum(min(seconds(first) for _ in range(PASSES)) for first in range(0, len(texts), BATCH)))


def compare(checkout: Path, mirror: Path, work: Path, lang: str) -> None:
    builds: dict[Path, list[float]] = {checkout: [], HERE: []}
    detections: dict[Path, list[float]] = {checkout: [], HERE: []}
    for _ in range(BUILDS):
        for copy, data in ((checkout, work / "before"), (HERE, work / "now")):
            shutil.rmtree(data, ignore_errors=True)
            options = ("--mirror", mirror, "--data", data, "--workers", 1)
            builds[copy].append(measure(*python_of(copy), "-m", "mboe", "build", lang, *options).cpu)
            texts = pl.read_parquet(work / f"before/tables/texts/lang={lang}/*")["text"].str.split("\n").explode()
            texts = texts.filter(texts.str.len_chars() > 100).shuffle(0)[:PARAGRAPHS]
            texts.to_frame().write_parquet(work / "paragraphs")
            files = data / f"stores/{lang}.lmdb", work / "paragraphs"
            detections[copy].append(float(measure(*python_of(copy), __file__, "--detect", *files).output))
    for name, seconds in (("build", builds), ("detection", detections)):
        before, now = min(seconds[checkout]), min(seconds[HERE])
        print(f"{lang} {name}: {before:.2f} s before, {now:.2f} s now, {now / before:.2f} times", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--detect"]:
        sys.exit(time_detection(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("checkout", "mirror", "work"):
        parser.add_argument(argument, type=lambda given: Path(given).resolve())
    parser.add_argument("langs", nargs="+")
    given = parser.parse_args()
    for code in given.langs:
        compare(given.checkout, given.mirror, given.work, code)
