"""Eight clients on the explorer, while a language is rebuilt again and again. It needs Linux, and the extra `dev`.

python -m benchmarks.serving DATA --mirror DIR [--model NAME]     it rebuilds `ja` in DATA, so give it a copy
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

import mboe
from benchmarks.measuring import MBOE, measure

CLIENTS = 8


def client(url: str, requests: list[tuple[str, dict]], seed: int, end: float) -> Counter:
    statuses = Counter()
    generator = random.Random(seed)
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as session:
        while time.monotonic() < end:
            route, body = generator.choice(requests)
            statuses[route, session.post(f"/api/{route}", json=body).status_code] += 1
    return statuses


def rebuild(data: Path, mirror: Path, end: float) -> int:
    """A new template each time makes it a new build."""
    builds = 0
    with tempfile.TemporaryDirectory() as scratch:
        while time.monotonic() < end:
            (templates := Path(scratch, "t.toml")).write_text(f'[all]\n"unused {time.time_ns()}" = ""\n')
            measure(*MBOE, "build", "ja", "--data", data, "--mirror", mirror, "--templates", templates)
            builds += time.monotonic() < end
    return builds


def requests_for(kb: mboe.KnowledgeBase, model: str | None) -> list[tuple[str, dict]]:
    rows = kb.sql("select lang, left(text, 1000), qid from texts join pages using (lang, page_id) order by hash(qid)")
    made = []
    for lang, text, qid in rows.drop_nulls().group_by("lang", maintain_order=True).head(50).iter_rows():
        made += [
            ("annotate", {"texts": [text], "lang": lang, "method": method}) for method in ("detect", "wifi", "esa")
        ]
        made += [("entities", {"keys": [qid], "lang": lang})]
        made += [("classify", {"texts": [text[:100]], "lang": lang, "model": model})] * bool(model)
    return made


def run(data: Path, mirror: Path, model: str | None, seconds: int) -> None:
    requests = requests_for(mboe.KnowledgeBase(data), model)
    with subprocess.Popen([*MBOE, "serve", "--port", "0", "--data", data], stderr=subprocess.PIPE, text=True) as server:
        url = re.search(r"http://[\d.:]+\d", server.stderr.readline())[0]
        try:
            with ThreadPoolExecutor(CLIENTS + 1) as pool:
                end = time.monotonic() + seconds
                builds = pool.submit(rebuild, data, mirror, end)
                clients = [pool.submit(client, url, requests, seed, end) for seed in range(CLIENTS)]
                for tenth in range(1, 11):
                    time.sleep(seconds / 10)
                    status = Path(f"/proc/{server.pid}/status").read_text()
                    own, files = (int(re.search(rf"Rss{kind}:\s*(\d+)", status)[1]) / 1000 for kind in ("Anon", "File"))
                    print(
                        f"{tenth * seconds / 10:4.0f} s: {own:,.0f} MB, and {files:,.0f} MB of mapped files", flush=True
                    )
            print(
                f"{builds.result()} rebuilds; requests by status: {dict(sum((c.result() for c in clients), Counter()))}"
            )
        finally:
            server.terminate()
            print(server.stderr.read()[-3000:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mirror", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--seconds", type=int, default=120)
    run(**vars(parser.parse_args()))
