"""Each of a user's steps on a generated wiki, with its time, memory and disk. It needs Linux, and the extra `dev`.

python -m benchmarks.rehearsal.steps ja MIRROR DATA build types wifi vectors quick static pack pull annotate-pulled \\
    --sib200 DIR --texts FILE
python -m benchmarks.rehearsal.steps ja MIRROR DATA esa annotate paper predict export serve --sib200 DIR --texts FILE
python -m benchmarks.rehearsal.steps en MIRROR DATA build
"""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.measuring import MBOE
from mboe.packs.layout import read_pack
from mboe_core.folder import MANIFEST
from mboe_train.model.settings import MINILM

MODEL = "rehearsal"


def size_of(folder: Path) -> int:
    """A file with several names counts once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def own_memory(pid: int) -> int:
    """What a process and its children hold, apart from mapped files, which the system can take back."""
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return sum(memory.rss - memory.shared for memory in (process.memory_info() for process in family))
    return 0


def run(name: str, command: list, data: Path, then: Callable[[], None] | None = None) -> None:
    """`then` is done while the command runs, which is then interrupted."""
    began = time.monotonic()
    before = size_of(data)
    memory = 0
    disk = 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    if then:
        threading.Thread(target=lambda: (then(), process.send_signal(signal.SIGINT))).start()
    for tick in range(sys.maxsize):
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            break
        memory = max(memory, own_memory(process.pid))
        disk = disk if tick % 25 else max(disk, size_of(data))
        time.sleep(0.2)
    process.returncode = os.waitstatus_to_exitcode(status)
    after = size_of(data)
    if process.returncode and not then:
        sys.exit(f"{name} failed")
    print(
        f"{name}: {usage.ru_utime + usage.ru_stime:,.0f} CPU s, {time.monotonic() - began:,.0f} s on the clock; "
        f"memory {memory / 1e9:.2f} GB, and {usage.ru_maxrss / 1e6:.2f} with mapped files; "
        f"disk {(after - before) / 1e9:.2f} GB, and {(max(disk, after) - before) / 1e9:.2f} at its peak",
        flush=True,
    )


def print_pack_sizes(path: Path) -> None:
    """The compressed size of each part, and of the leads, which are in the index."""
    parts = read_pack((path / MANIFEST).read_bytes(), str(path)).parts
    sizes = {name: sum(sum(array.blocks) for array in part.arrays.values()) for name, part in parts.items()}
    sizes["leads"] = sum(sum(parts["index"].arrays[name].blocks) for name in ("lead", "lead_offsets"))
    print("pack:", ", ".join(f"{name} {size / 1e6:,.1f} MB" for name, size in sizes.items()), flush=True)


def visit(port: int, lang: str, texts: list[str]) -> None:
    """Twenty requests of each kind."""
    transport = httpx.HTTPTransport(retries=8)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/api", transport=transport, timeout=600) as client:
        (methods,) = (entry["methods"] for entry in client.get("info").json()["languages"] if entry["lang"] == lang)
        kinds = {
            method: ("annotate", lambda text, method=method: {"texts": [text], "method": method}) for method in methods
        }
        kinds["classify"] = ("classify", lambda text: {"texts": [text], "model": MODEL})
        kinds["entity"] = ("entities", lambda text: {"keys": [f"Q{1_000_500_000 + len(text)}"]})
        for name, (route, body) in kinds.items():
            answers = [client.post(route, json=body(text) | {"lang": lang}).raise_for_status() for text in texts[:20]]
            times = sorted(answer.elapsed.total_seconds() for answer in answers)
            print(f"serve, {name}: median {1000 * median(times):.0f} ms, slowest {times[-1]:.1f} s", flush=True)


def main(
    lang: str,
    mirror: Path,
    data: Path,
    steps: list[str],
    memory: str,
    sib200: Path,
    texts: Path,
    names: Path,
    port: int,
) -> None:
    limit = ["--memory", memory] if memory else []
    training = ["train", "sib200", "--dataset", sib200, "--lang", lang, "--name", MODEL, "--force"]
    annotating = ["annotate", texts, "--lang", lang, "--hub", "en", *(["--names", names] if names else [])]
    commands = {
        "build": ["build", lang, "--mirror", mirror, *limit],
        "types": ["fit", "types", "--lang", lang, *limit],
        "annotate": annotating,
        "wifi": ["fit", "wifi", "--lang", lang, "--pool", "none", *limit],
        "esa": ["fit", "esa", "--lang", lang, *limit],
        "vectors": ["embed", lang, "--min-links", 20],
        "paper": [*training, "--encoder", MINILM, "--epochs", 1],
        "quick": [*training, "--recipe", "quick"],
        "static": [*training, "--recipe", "static"],
        "pack": ["pack", lang, "--to", data / "pack", "--force"],
        "pull": ["pull", data / "pack", "--force"],
        "annotate-pulled": annotating,
        "predict": ["predict", MODEL, texts, "--lang", lang],
        "export": ["export", MODEL, data / "export", "--lang", lang, "--force"],
        "serve": ["serve", "--port", port],
    }
    for step in steps:
        then = (lambda: visit(port, lang, texts.read_text().splitlines())) if step == "serve" else None
        run(step, [*MBOE, *commands[step], "--data", data / "pulled" if "pull" in step else data], data, then)
        if step == "pack":
            print_pack_sizes(data / "pack")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lang")
    parser.add_argument("mirror", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("steps", nargs="+")
    parser.add_argument("--memory")
    parser.add_argument("--sib200", type=Path, help="for the recipes")
    parser.add_argument("--texts", type=Path, help="for annotate, predict and serve: a document a line")
    parser.add_argument("--names", type=Path, help="for annotate")
    parser.add_argument("--port", type=int, default=8765)
    main(**vars(parser.parse_args()))
