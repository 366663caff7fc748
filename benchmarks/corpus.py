"""A folder of shards on one worker and on two, by the clock, and a run that is killed and started again.

python -m benchmarks.corpus SETS --data DATA [--megabytes 200]

The shards are English news. The machine must be otherwise idle.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.kinds import documents_of, read_stories
from benchmarks.measuring import MBOE, measure

SHARDS = 16
ROUNDS = 3
KILLS = 5


def write_shards(sets: Path, megabytes: int, folder: Path) -> None:
    folder.mkdir()
    texts = documents_of("plain", read_stories(sets, "en", "wikinews"), megabytes * 10**6)
    documents = pl.DataFrame({"text": texts}).with_row_index("id")
    for number in range(SHARDS):
        documents.gather_every(SHARDS, number).write_ndjson(folder / f"{number:02}.jsonl")


def rows_in(output: Path) -> pl.DataFrame:
    return pl.read_parquet(sorted(output.glob("*.parquet")))


def kill_after(seconds: float, command: list[object]) -> None:
    """Kill the command and its workers, as a power cut would."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, start_new_session=True) as process:
        time.sleep(seconds)
        os.killpg(process.pid, signal.SIGKILL)


def main(sets: Path, data: Path, megabytes: int, work: Path) -> None:
    write_shards(sets, megabytes, work / "corpus")

    def command(output: str, workers: int) -> list[object]:
        flags = ["--lang", "en", "--keep", "id", "--data", data, "--workers", workers]
        return [*MBOE, "annotate", work / "corpus", "--output", f"{work / output}/", *flags]

    rounds = [
        [measure(*command(f"{number}-{workers}", workers)).wall for workers in (1, 2)] for number in range(ROUNDS)
    ]
    for one, two in rounds:
        print(f"one worker {one:.1f} s, two {two:.1f} s, which is {two / one:.2f} of that")
    expected = rows_in(work / "0-1")
    print(f"{len(expected):,} rows. Two workers give the same: {rows_in(work / '0-2').equals(expected)}")

    shortest = min(two for _, two in rounds)
    for _ in range(KILLS):
        kill_after(random.uniform(0.3, 1) * shortest / 4, command("killed", 2))
        print(f"killed with {len(list(work.glob('killed/*.parquet')))} of {SHARDS} shards finished")
    measure(*command("killed", 2))
    is_same = rows_in(work / "killed").equals(expected)
    print(f"The killed run ends with the same rows: {is_same}")
    sys.exit(not is_same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="a data folder in which English is fitted")
    parser.add_argument("--megabytes", type=int, default=200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(given), work=Path(folder))
