"""What a question about entities costs in a wiki of English's size, against the sample, in CPU seconds.

python -m benchmarks.rehearsal.questions SAMPLE_DATA LARGE_DATA

Both folders need English built, with `fit wifi`, and French. Each gains random vectors for all its items, and a model.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mboe
from benchmarks.measuring import MBOE, measure
from benchmarks.vectors import write_random_table
from mboe.entities.profile import describe_entity
from mboe_core.folder import DataFolder
from mboe_train.model.settings import MINILM

VECTORS = "questions"
WIDTH = 100
MODEL = "questions"
NEW_ENTITIES = 64
SENTENCE = "Japan beat France in Paris, and the United States lost to Germany."
SEARCHES = ("Angela Merk", "Barak Obama", "Merkel", "United Stat", "Albert Einstien")
COMMANDS = 3
CALLS = 15


class Wiki:
    def __init__(self, data: Path, work: Path) -> None:
        self.kb = mboe.KnowledgeBase(data)
        self._work = work
        query = "select qid from interlanguage where lang = 'en' order by hash(qid)"
        self._qids = self.kb.sql(query)["qid"]
        if not (table := data / "embeddings" / VECTORS).exists():
            write_random_table(table, self._qids.str.slice(1).cast(int).to_numpy(), WIDTH)
        examples = Path(mboe.__file__).parent / "demo/train.tsv"
        measure(
            *MBOE,
            "train",
            examples,
            "--lang",
            "en",
            "--encoder",
            MINILM,
            "--epochs",
            1,
            "--name",
            MODEL,
            "--data",
            data,
        )
        (work / "sentence.txt").write_text(SENTENCE)
        self.page_id = self.kb.lookup("Q17", "en", neighbours=0)["page_id"].item()

    def new_entities(self) -> list[str]:
        """Never the same ones twice, even in another run."""
        start = time.time_ns() % (len(self._qids) - NEW_ENTITIES)
        return self._qids[start : start + NEW_ENTITIES].to_list()

    def unmet_document(self) -> Path:
        path = self._work / "document.jsonl"
        path.write_text(json.dumps({"text": SENTENCE, "lang": "en", "entities": self.new_entities()}))
        return path

    def keys(self) -> dict[str, object]:
        url = "https://en.wikipedia.org/wiki/Japan"
        return {"QID": "Q17", "title": "Japan", "page id": self.page_id, "URL": url, "mention": "UNITED KINGDOM"}

    def commands(self) -> dict[str, Callable[[], list]]:
        fixed = {
            f"lookup by {kind}": ["lookup", key, "--lang", "en", "--neighbours", 0] for kind, key in self.keys().items()
        }
        fixed["neighbours"] = ["lookup", "Q17", "--lang", "en", "--embeddings", VECTORS]
        fixed["annotate --hub"] = ["annotate", self._work / "sentence.txt", "--lang", "en", "--hub", "fr"]
        fixed |= {f"search {text}": ["search", text, "--lang", "en"] for text in SEARCHES} | {"info": ["info"]}
        made = {name: words.copy for name, words in fixed.items()}
        return made | {"predict": lambda: ["predict", MODEL, self.unmet_document()]}

    def calls(self) -> dict[str, Callable[[], object]]:
        kb = self.kb
        annotator = mboe.Annotator(self.kb, hub="fr")
        model = mboe.Classifier.load(MODEL, self.kb)
        made = {
            f"lookup by {kind}": lambda key=key: kb.lookup(key, "en", neighbours=0) for kind, key in self.keys().items()
        }
        made |= {f"search {text}": lambda text=text: kb.search(text, "en") for text in SEARCHES}
        return made | {
            "neighbours": lambda: kb.lookup("Q17", "en", embeddings=VECTORS),
            "an entity in the explorer": lambda: describe_entity(DataFolder.at(kb), "Q17", "en"),
            "annotate --hub": lambda: annotator.annotate([SENTENCE], "en"),
            "info": kb.info,
            "predict": lambda: model.predict([SENTENCE], "en", entities=[self.new_entities()]),
        }


def call_seconds(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def report(name: str, times: list[list[float]], scale: int) -> None:
    """The two wikis take turns, so that the machine's noise falls on both."""
    small, large = (scale * statistics.median(own) for own in zip(*times, strict=True))
    print(f"{name:28} {small:8.2f} {large:8.2f} {large / small:6.1f}x", flush=True)


def main(sample: Path, large: Path, parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        wikis = [Wiki(data, Path(work)) for data in (sample, large)]
        if "commands" in parts:
            print("A command, in seconds")
            commands = [(wiki.commands(), wiki.kb.path) for wiki in wikis]
            for name in commands[0][0]:
                runs = [
                    [measure(*MBOE, *own[name](), "--data", data) for own, data in commands] for _ in range(COMMANDS)
                ]
                report(name, [[run.cpu for run in pair] for pair in runs], 1)
        if "calls" in parts:
            print("A call in a running process, in milliseconds")
            calls = [wiki.calls() for wiki in wikis]
            for name in calls[0]:
                report(
                    name,
                    [[call_seconds(own[name]) for own in calls] for _ in range(3 if name == "predict" else CALLS)],
                    1000,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("large", type=Path)
    parser.add_argument("--parts", nargs="+", choices=["commands", "calls"], default=["commands", "calls"])
    main(**vars(parser.parse_args()))
