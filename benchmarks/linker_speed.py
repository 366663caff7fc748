"""The wikifier's speed beside that of an earlier commit, in one run. Each side builds and fits its own data folder.

python -m benchmarks.linker_speed COMMIT MIRROR NTREX WORK

The earlier commit runs with this environment's libraries. Where it has no `Annotator.link`, `annotate` stands in.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import measure
from mboe_annotate.evaluation.corpus import read_corpus
from mboe_core.readers.documents import Layout

ROOT = Path(__file__).parents[1]
PACKAGE_FOLDERS = ("", "annotate", "core", "dictionaries", "pipeline", "train")
LANGS = ("en", "ja", "ru")
ROUNDS = 3
# This runs in each checkout, so it may use only the public API. It prints the least CPU seconds of several runs.
TIMER = """
import json, sys, time, mboe
data, lang, path = sys.argv[1:]
articles = json.load(open(path))
sentences = "\\n".join(articles).split("\\n")[:500]
annotator = mboe.Annotator(data)
link = getattr(annotator, "link", annotator.annotate)

def seconds(work):
    times = []
    for _ in range(4):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)

print(seconds(lambda: annotator.annotate(articles * 4, lang)) / 4)
print(seconds(lambda: [link([sentence], lang) for sentence in sentences]) / len(sentences))
"""


def python_in(checkout: Path) -> tuple[str, ...]:
    """Return the command that runs Python on a checkout's code."""
    path = ":".join(str(checkout / folder) for folder in PACKAGE_FOLDERS)
    return ("env", f"PYTHONPATH={path}", sys.executable, "-P")


def fit_seconds(checkout: Path, mirror: Path, data: Path) -> float:
    """Build and fit every language, and return the CPU seconds of a second fit of English, with its types."""
    command = (*python_in(checkout), "-m", "mboe")
    measure(*command, "build", *LANGS, "--mirror", mirror, "--data", data)
    for lang in LANGS:
        measure(*command, "fit", "wifi", "--lang", lang, "--data", data)
    again = ("--lang", "en", "--data", data, "--workers", 1, "--force")
    return sum(measure(*command, "fit", method, *again).cpu for method in ("types", "wifi"))


def report(what: str, earlier: float, now: float, unit: str) -> None:
    print(f"{what}: {earlier:.3g} {unit} then, {now:.3g} now, {earlier / now:.1f} times as fast", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    for name in ("mirror", "ntrex", "work"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    work = given.work.resolve()
    if not (work / "earlier").exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, work / "earlier"], check=True)
    subprocess.run(["git", "-C", work / "earlier", "checkout", "--quiet", given.commit], check=True)
    sides = {work / "earlier": work / "earlier-data", ROOT: work / "data"}
    report("fit wifi in en", *(fit_seconds(checkout, given.mirror, data) for checkout, data in sides.items()), "s")

    corpus = read_corpus(given.ntrex, Layout())
    for lang in LANGS:
        articles = [str(text) for text in corpus[lang].values()]
        (work / "articles.json").write_text(json.dumps(articles))
        megabytes = sum(len(text.encode()) for text in articles) / 1e6
        runs = {checkout: [] for checkout in sides}
        for _ in range(ROUNDS):
            for checkout, data in sides.items():
                output = measure(*python_in(checkout), "-c", TIMER, data, lang, work / "articles.json").output
                runs[checkout].append([float(line) for line in output.split()[-2:]])
        report(f"news in {lang}", *(min(run[0] for run in side) / megabytes for side in runs.values()), "s/MB")
        report(f"a sentence in {lang}", *(1000 * min(run[1] for run in side) for side in runs.values()), "ms")
