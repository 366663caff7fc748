"""The speed of each operation, through each interface, on each size and kind of text, in each language.

python -m benchmarks.inputs SETS --data DATA --model NAME [--source wikinews] [TABLE…]

DATA has English, Russian and Japanese built and fitted. Each table varies one thing from the same base, which is
paragraphs of plain English news through Python. The code was tuned on NTREX, and `--source wikinews` is other text.

Figures are MB of input per CPU second, or milliseconds for one sentence. They include start-up only for the command
line, whose input is ten times as large. Each is the best of several rounds, in which a row's cells take turns.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import mboe
from benchmarks.kinds import KINDS, documents_of, names_in, read_stories
from benchmarks.measuring import MBOE, measure

OPERATIONS = ("detect", "annotate", "lookup", "reconcile", "predict")
TAKES_NAMES = ("lookup", "reconcile")
SIZES = ("one sentence", "paragraphs", "1 MB documents")
INTERFACES = ("Python", "command line", "spaCy", "JSON API")
LANGS = ("en", "ru", "ja")
BYTES = 2_000_000
CHARACTERS_PER_CALL = 500_000
SENTENCES = 300
PROFILES = 32  # the API's lookup gives each entity's whole profile, with its neighbours, so it gets few names
ROUNDS = 3
Work = Callable[[list[str]], object]


@dataclass(frozen=True)
class Cell:
    operation: str
    interface: str = "Python"
    size: str = "paragraphs"
    kind: str = "plain"
    lang: str = "en"


class Bench:
    def __init__(self, sets: Path, data: Path, model: str, source: str) -> None:
        self._kb = mboe.KnowledgeBase(data)
        self._model = model
        self._stories = {lang: read_stories(sets, lang, source) for lang in LANGS}
        self.calls = cache(self._calls)
        self.work = cache(self._work)

    def _calls(self, cell: Cell) -> list[list[str]] | None:
        """Return the texts of each call, or None if the operation has no such input."""
        stories = self._stories[cell.lang]
        if cell.operation in TAKES_NAMES:
            names = [name for story in stories for name in names_in(story)]
            as_kind = {"plain": str, "lower case": str.lower, "sports": str.upper}.get(cell.kind)
            if not as_kind or cell.size == "1 MB documents":
                return None
            return (
                [[name] for name in names[:SENTENCES]] if cell.size == "one sentence" else [list(map(as_kind, names))]
            )
        if cell.size == "one sentence":
            return [[sentence] for story in stories for sentence in story][:SENTENCES]
        documents = documents_of(cell.kind, stories, BYTES)
        if cell.size == "1 MB documents":
            joined = "\n".join(documents).encode()
            return [[joined[start : start + 10**6].decode(errors="ignore")] for start in range(0, BYTES, 10**6)]
        count = CHARACTERS_PER_CALL * len(documents) // sum(map(len, documents))
        return [documents[first : first + count] for first in range(0, len(documents), count)]

    def _work(self, operation: str, interface: str, lang: str) -> Work | None:
        """Return the function that makes one call, or None if the interface lacks the operation."""
        if interface == "spaCy":
            return self._through_spacy(operation, lang)
        if interface == "JSON API":
            return self._through_api(operation, lang)
        if operation == "predict":
            classifier = mboe.Classifier.load(self._model, self._kb)
            return lambda texts: classifier.predict(texts, lang)
        annotator = mboe.Annotator(self._kb)
        return {
            "detect": self._kb.dictionary(lang).detect,
            "annotate": lambda texts: annotator.annotate(texts, lang),
            "lookup": lambda names: self._kb.lookup(names, lang),
            "reconcile": lambda names: annotator.reconcile(names, lang),
        }[operation]

    def _through_spacy(self, operation: str, lang: str) -> Work | None:
        """The time includes spaCy's tokeniser."""
        import spacy

        if operation not in ("detect", "annotate"):
            return None
        nlp = spacy.blank(lang)
        nlp.add_pipe(
            "mboe", config={"data": str(self._kb.path), "method": "wifi" if operation == "annotate" else "detect"}
        )
        return lambda texts: list(nlp.pipe(texts))

    def _through_api(self, operation: str, lang: str) -> Work | None:
        """The client is in this process, so the time includes its share."""
        from fastapi.testclient import TestClient

        from mboe.explorer.routes import make_app
        from mboe.explorer.schemas import MAX_KEYS, MAX_TEXTS
        from mboe_core.folder import DataFolder

        requests = {
            "detect": ("annotate", "texts", MAX_TEXTS, {"method": "detect"}),
            "annotate": ("annotate", "texts", MAX_TEXTS, {"method": "wifi"}),
            "lookup": ("entities", "keys", MAX_KEYS, {}),
            "predict": ("classify", "texts", MAX_TEXTS, {"model": self._model}),
        }
        if operation not in requests:
            return None
        route, field, limit, options = requests[operation]
        client = TestClient(make_app(DataFolder.at(self._kb), ["localhost"]), base_url="http://localhost")

        def post(texts: list[str]) -> None:
            for first in range(0, len(texts), limit):
                body = {field: texts[first : first + limit], "lang": lang, **options}
                client.post(f"/api/{route}", json=body).raise_for_status()

        return post

    def _command_seconds(self, cell: Cell, texts: list[str]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "input.jsonl")
            path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts), "utf-8")
            words = {"lookup": ["--text-column", "text", "--input"], "predict": [self._model]}.get(cell.operation, [])
            flags = ["--lang", cell.lang, "--data", self._kb.path, "--output", Path(folder, "rows.parquet")]
            return measure(*MBOE, cell.operation, *words, path, *flags).cpu

    def speed(self, cell: Cell) -> float | None:
        """Return MB per CPU second, or for one sentence the CPU milliseconds of a call."""
        calls = self.calls(replace(cell, interface="Python"))
        work = self.work(cell.operation, cell.interface, cell.lang)
        if not calls or not work:
            return None
        if cell.interface == "JSON API" and cell.operation == "lookup":
            calls = [calls[0][:PROFILES]]
        if cell.interface == "command line":
            calls = [10 * [text for texts in calls for text in texts]]
            seconds = self._command_seconds(cell, calls[0])
        else:
            began = time.process_time()
            for texts in calls:
                work(texts)
            seconds = time.process_time() - began
        megabytes = sum(len(text.encode()) for texts in calls for text in texts) / 1e6
        return 1000 * seconds / len(calls) if cell.size == "one sentence" else megabytes / seconds

    def print_row(self, label: str, cells: list[Cell]) -> None:
        rounds = [[self.speed(cell) for cell in cells] for _ in range(ROUNDS)]
        shown = []
        rates = []
        for cell, speeds in zip(cells, zip(*rounds, strict=True), strict=True):
            if speeds[0] is None:
                shown.append("")
            elif cell.size == "one sentence":
                shown.append(f"{min(speeds):.2g} ms")
            else:
                shown.append(f"{max(speeds):.3g}")
                rates.append(max(speeds))
        print(f"| {label} | {' | '.join(shown)} | {rates[0] / min(rates):.1f} |", flush=True)


def print_table(bench: Bench, field: str, values: tuple[str, ...], operations: list[str]) -> None:
    """Print a row for each operation. Kinds are measured in every language, since cleaning differs with the script."""
    print(f"\n| | {' | '.join(values)} | The first rate over the lowest |\n{'|---' * (len(values) + 2)}|")
    for operation in operations:
        for lang in LANGS if field == "kind" and operation in ("detect", "annotate") else LANGS[:1]:
            base = Cell(operation, lang=lang)
            label = f"`{operation}`, {lang}" if field == "kind" else f"`{operation}`"
            bench.print_row(label, [replace(base, **{field: value}) for value in values])


TABLES = {"kind": tuple(KINDS), "size": SIZES, "lang": LANGS, "interface": INTERFACES}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=f"some of: {', '.join(TABLES)}")
    parser.add_argument("--data", type=Path, default=os.environ.get("MBOE_DATA"))
    parser.add_argument("--model", default="news", help="a saved classifier")
    parser.add_argument("--source", choices=("ntrex", "wikinews"), default="ntrex")
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    given = parser.parse_intermixed_args()
    with mboe.quiet():
        bench = Bench(given.sets, given.data, given.model, given.source)
        for table in given.tables:
            print_table(bench, table, TABLES[table], given.operations)
