"""A build on one worker and on two, by the clock. The machine must be otherwise idle.

python -m benchmarks.rehearsal.workers ja MIRROR WORK
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import MBOE, measure

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lang")
    parser.add_argument("mirror", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    seconds = []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory(dir=given.work) as data:
            usage = measure(*MBOE, "build", given.lang, "--mirror", given.mirror, "--data", data, "--workers", workers)
        seconds.append(usage.wall)
        print(f"--workers {workers}: {usage}", flush=True)
    print(f"Two take {seconds[1] / seconds[0]:.2f} of one's time.")
