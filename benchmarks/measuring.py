"""Running a program for its CPU time and peak memory, and installing the peers."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / ".peers"
PEER_PACKAGES = ("wikipedia2vec==2.0.0", "qwikidata==0.4.2", "wikimapper==0.2.0")
MBOE = (sys.executable, "-m", "mboe")


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    peak_megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.cpu:.1f} CPU s, {self.wall:.1f} s on the clock, peak {self.peak_megabytes:,.0f} MB"


def measure(*command: object) -> Usage:
    """User and system time of the whole process and its children, start-up included."""
    began = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Usage(usage.ru_utime + usage.ru_stime, time.monotonic() - began, kilobytes * 1024 / 1e6, output)


def median_of(runs: list[Usage]) -> Usage:
    return sorted(runs, key=lambda run: run.cpu)[len(runs) // 2]


def peer(program: str) -> Path:
    """A program in the peers' own environment."""
    stamp = PEERS / "-".join(PEER_PACKAGES)
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin" / "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        stamp.touch()
    return PEERS / "bin" / program
