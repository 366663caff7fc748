"""What a large table of vectors costs, against one of the sample's size.

python -m benchmarks.vectors WORK [--rows 7000000] [--width 100]

Times are CPU milliseconds on one thread, with the files in the system's cache. A fresh process's leave out its imports.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np

from mboe_core.arrays import Array
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

SAMPLE_ENTITIES = 100_000
HIGHEST_ITEM = 130_000_000
BLOCK = 1 << 14
RUNS = 5


def write_random_table(path: Path, items: Array, width: int) -> None:
    """Publish a table such as `data/embeddings/NAME` for distinct QID numbers, of which the first can be neighbours."""
    random = np.random.default_rng(0)
    # Drawing every number would take most of the time, so rows are overlapping stretches of one supply.
    supply = np.lib.stride_tricks.sliding_window_view(random.standard_normal(1 << 24).astype(np.float16), width)
    parts = (items[start : start + BLOCK] for start in range(0, len(items), BLOCK))
    manifest = {"identity": uuid.uuid4().hex, "settings": {"method": "import", "width": width}, "inputs": {}}
    with EMBEDDINGS.writing(path) as draft:
        VectorTable.write(
            draft, manifest, ((part, supply[random.integers(len(supply), size=len(part))]) for part in parts)
        )
        if (table := VectorTable(draft.path)).lacks_prominent:
            table.choose_prominent(items)


def costs(path: Path) -> dict[str, float]:
    """Each step twice, the second time on other items."""
    found = {}

    def timed(name, function, *arguments):
        began = time.thread_time()
        result = function(*arguments)
        found[name] = (time.thread_time() - began) * 1000
        return result

    for state, items in zip(("fresh", "warm"), np.load(path / "asked.npy"), strict=True):
        opened = timed(f"{state}: open", VectorTable, path)
        if state == "fresh":
            table = opened
        timed(f"{state}: rows of 1", table.rows, items[:1])
        timed(f"{state}: nearest of 1", table.nearest, items[1:2], 5)
        timed(f"{state}: rows of 500", table.rows, items[2:502])
        timed(f"{state}: read of 500", table.read, items[502:])
    return found | {"the whole process": time.process_time() * 1000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=7_000_000)
    parser.add_argument("--width", type=int, default=100)
    parser.add_argument("--one", action="store_true", help="Measure the table at WORK, in this process.")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(costs(options.work)))
        return
    random = np.random.default_rng(0)
    medians = []
    for rows in (SAMPLE_ENTITIES, options.rows):
        path = options.work / str(rows)
        items = random.choice(HIGHEST_ITEM, rows, replace=False) + 1
        if not path.exists():
            write_random_table(path, items, options.width)
        np.save(path / "asked.npy", random.choice(items, (2, 1002)))
        command = ["env", "OMP_NUM_THREADS=1", sys.executable, "-m", "benchmarks.vectors", "--one", path]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(RUNS)]
        medians.append({step: statistics.median(run[step] for run in runs) for step in runs[0]})
    small, large = medians
    for step in small:
        print(f"{step:22} {small[step]:8.2f} {large[step]:8.2f} {large[step] / small[step]:6.1f}x")


if __name__ == "__main__":
    main()
