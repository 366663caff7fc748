"""This checkout's speed beside wikipedia2vec 2.0.0's, and beside an earlier commit's, in CPU seconds and in one run.

python -m benchmarks.speed --mirror DIR en fr [--commit COMMIT] [--news NTREX] [--only build detect link]

The peer builds and detects. An earlier commit also fits the wikifier and annotates, with this environment's libraries
and in data folders of its own. Name English first, so that the other languages borrow its names.
"""

import argparse
import bz2
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mboe
from benchmarks.measuring import Usage, measure, median_of, peer
from mboe_annotate.evaluation.corpus import read_corpus
from mboe_core.languages import database_name
from mboe_core.readers.documents import Layout

ROOT = Path(__file__).parents[1]
PACKAGE_FOLDERS = ("", "annotate", "core", "dictionaries", "pipeline", "train")
PARTS = ("build", "detect", "link")
PARAGRAPHS = 20_000
ANNOTATED_PARAGRAPHS = 2_000
ROUNDS = 3  # the checkouts take turns, so that a noisy minute harms them alike
PEER = "wikipedia2vec"
NOW = "now"


@dataclass(frozen=True)
class Checkout:
    """A version of mboe, and the folder for its data."""

    name: str
    code: Path
    work: Path

    @classmethod
    def of_commit(cls, commit: str, work: Path) -> "Checkout":
        code = work / "code"
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, code], check=True)
        full_hash = measure("git", "-C", ROOT, "rev-parse", "--verify", f"{commit}^{{commit}}").output.strip()
        subprocess.run(["git", "-C", code, "checkout", "--quiet", full_hash], check=True)
        return cls(commit, code, work)

    def python(self, *arguments: object) -> Usage:
        path = ":".join(str(self.code / folder) for folder in PACKAGE_FOLDERS)
        return measure("env", f"PYTHONPATH={path}", sys.executable, "-P", *arguments)

    def mboe(self, *arguments: object, data: str) -> Usage:
        return self.python("-m", "mboe", *arguments, "--data", self.work / data)

    def time(self, job: str, data: str, lang: str, texts: Path) -> dict[str, list[float]]:
        """Return the CPU seconds and the rows of each case of a job of `timer.py`."""
        output = self.python(Path(__file__).with_name("timer.py"), job, self.work / data, lang, texts).output
        return json.loads(output.splitlines()[-1])


def report(what: str, seconds: dict[str, float], megabytes: float | None = None) -> None:
    """Print each side's seconds, or its rate if `megabytes` is given, and how many times as fast this checkout is."""
    cells = []
    for name, taken in seconds.items():
        figure = f"{megabytes / taken:.3g} MB/s" if megabytes else f"{taken:.3g} s"
        cells.append(f"{name} {figure}" + ("" if name == NOW else f" (now {taken / seconds[NOW]:.2f} times as fast)"))
    print(f"{what}: {', '.join(cells)}", flush=True)


def single_file(parts: list[Path], path: Path) -> Path:
    """wikipedia2vec takes one XML document, so parts are joined."""
    if len(parts) == 1:
        return parts[0]
    with bz2.open(path, "wb") as file:
        for number, part in enumerate(parts):
            xml = bz2.decompress(part.read_bytes())
            file.write(xml[xml.index(b"<page>") if number else 0 : xml.rindex(b"</mediawiki>")])
        file.write(b"</mediawiki>\n")
    return path


def build_with_peer(mirror: Path, lang: str, work: Path) -> float:
    parts = sorted(max((mirror / database_name(lang)).iterdir()).glob("*pages-articles*.xml*.bz2"))
    work.mkdir()
    dump = single_file(parts, work / "dump.xml.bz2")
    stages = (
        ("build-dump-db", dump, work / "db"),
        ("build-dictionary", work / "db", work / "dictionary"),
        ("build-mention-db", work / "db", work / "dictionary", work / "mentions"),
    )
    return sum(measure(peer(PEER), *stage).cpu for stage in stages)


def compare_builds(checkouts: list[Checkout], mirror: Path, lang: str, peer_seconds: float) -> None:
    runs: dict[str, list[Usage]] = {checkout.name: [] for checkout in checkouts}
    for number in range(ROUNDS):
        for checkout in checkouts:
            runs[checkout.name].append(checkout.mboe("build", lang, "--mirror", mirror, data=f"{lang}-{number}"))
    report(f"{lang}, build", {name: median_of(usages).cpu for name, usages in runs.items()} | {PEER: peer_seconds})
    print(f"{lang}, build: now {median_of(runs[NOW])}")


def save_texts(texts: list[str], path: Path) -> float:
    """Return the texts' megabytes."""
    path.write_text(json.dumps(texts))
    return sum(len(text.encode()) for text in texts) / 1e6


def paragraphs_of(data: Path, lang: str, count: int) -> list[str]:
    return mboe.KnowledgeBase(data).sql(f"""
        from (select unnest(string_split(text, chr(10))) as paragraph from texts where lang = '{lang}')
        where length(paragraph) >= 100 order by hash(paragraph) limit {count}
    """)["paragraph"].to_list()  # fmt: skip


def median_seconds(rounds: list[dict[str, dict[str, list[float]]]], case: str) -> dict[str, float]:
    """Return each side's median over the rounds, for one case of a job. An early commit may lack the case."""
    names = [name for name, cases in rounds[0].items() if case in cases]
    return {name: statistics.median(timed[name][case][0] for timed in rounds) for name in names}


def compare_detection(checkouts: list[Checkout], lang: str, peer_folder: Path) -> None:
    path = peer_folder / "paragraphs.json"
    megabytes = save_texts(paragraphs_of(checkouts[0].work / lang, lang, PARAGRAPHS), path)
    rounds = []
    peer_rounds = []
    for _ in range(ROUNDS):
        rounds.append({checkout.name: checkout.time("detect", lang, lang, path) for checkout in checkouts})
        files = (peer_folder / "dictionary", peer_folder / "mentions", path)
        peer_rounds.append(json.loads(measure(peer("python"), ROOT / "benchmarks/peer_detect.py", *files).output))
    peer_seconds = statistics.median(timed["cpu"] for timed in peer_rounds)
    print(f"{lang}, detect: {PEER} gives {peer_rounds[0]['rows']:,} candidates")
    for case, (_, rows) in rounds[0][NOW].items():
        seconds = median_seconds(rounds, case) | {PEER: peer_seconds}
        report(f"{lang}, detect, {case} ({rows:,} candidates)", seconds, megabytes)


def compare_fits(checkouts: list[Checkout], mirror: Path, langs: list[str]) -> None:
    """Time `fit wifi`, which includes the fit of the types. A fit in another folder first fills numba's cache."""
    for checkout in checkouts:
        for data in ("first", "fitted"):
            checkout.mboe("build", *langs, "--mirror", mirror, data=data)
    for lang in langs:
        seconds = {}
        for checkout in checkouts:
            checkout.mboe("fit", "wifi", "--lang", lang, data="first")
            seconds[checkout.name] = checkout.mboe("fit", "wifi", "--lang", lang, data="fitted").cpu
        report(f"{lang}, fit wifi", seconds)


def compare_annotation(checkouts: list[Checkout], lang: str, news: Path | None) -> None:
    """Annotate the news, or without any the wiki's own paragraphs."""
    path = checkouts[0].work / "texts.json"
    if news:
        texts = [str(text) for text in read_corpus(news, Layout())[lang].values()]
    else:
        texts = paragraphs_of(checkouts[0].work / "fitted", lang, ANNOTATED_PARAGRAPHS)
    megabytes = save_texts(texts, path)
    rounds = [
        {checkout.name: checkout.time("annotate", "fitted", lang, path) for checkout in checkouts}
        for _ in range(ROUNDS)
    ]
    report(f"{lang}, annotate", median_seconds(rounds, "in a batch"), megabytes)
    report(f"{lang}, link one line", median_seconds(rounds, "one line"))


def main(langs: list[str], mirror: Path, commit: str | None, news: Path | None, only: list[str], work: Path) -> None:
    (work / NOW).mkdir()
    checkouts = [Checkout(NOW, ROOT, work / NOW)]
    if commit:
        checkouts.append(Checkout.of_commit(commit, work / "earlier"))
    for lang in langs if {"build", "detect"} & set(only) else ():
        peer_seconds = build_with_peer(mirror, lang, work / lang)
        # This build also fills numba's cache, which happens once for an installation.
        for checkout in checkouts:
            checkout.mboe("build", lang, "--mirror", mirror, data=lang)
        if "build" in only:
            compare_builds(checkouts, mirror, lang, peer_seconds)
        if "detect" in only:
            compare_detection(checkouts, lang, work / lang)
    if commit and "link" in only:
        compare_fits(checkouts, mirror, langs)
        for lang in langs:
            compare_annotation(checkouts, lang, news)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("langs", nargs="*", default=["fr"])
    parser.add_argument("--mirror", type=Path, required=True, help="a folder laid out like dumps.wikimedia.org")
    parser.add_argument("--commit", help="an earlier commit to compare with")
    parser.add_argument("--news", type=Path, help="the folder of NTREX, to annotate")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(given), work=Path(folder))
