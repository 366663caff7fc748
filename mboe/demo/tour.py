"""The demo: each step is a command that a user could type."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import Annotated

import mboe
from mboe.commands import flags
from mboe.commands.output import Output
from mboe_core.errors import needs_extra
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import read_table
from mboe_train.model.settings import MINILM

QUERY = "select lang, mention, title, qid, commonness from mention_entity where mention in ('apple', 'アップル')"
SENTENCE = "アップルは東京に新店舗を開いた。"


def _quoted(word: str) -> str:
    return f'"{word}"' if word == QUERY else shlex.quote(word)


def _step(title: str, *command: object, piped: str = "") -> None:
    echo = f"echo {shlex.quote(piped)} | " if piped else ""
    print(f"\n{title}\n$ {echo}mboe {' '.join(map(_quoted, map(str, command)))}", flush=True)


def demo(
    *, encoder: Annotated[str, Flag("[default: a small multilingual one]")] = MINILM, data: flags.Data = None
) -> None:
    """Run the whole path on a bundled miniature wiki, in `demo` inside the data folder."""
    import polars as pl

    from mboe.demo.mirror import LANGS, write_mirror

    data = DataFolder.at(data).root / "demo"
    show = Output(format="table").write
    with needs_extra("train"):  # Reported now, and not after three steps.
        import_module("mboe_train.training.fine_tuning")
    mirror = data / "mirror"
    train, test = (Path(__file__).with_name(name) for name in ("train.tsv", "test.tsv"))
    write_mirror(mirror)
    print(f"$ export MBOE_DATA={shlex.quote(str(data))}")

    title = "1. Build the dictionaries of a miniature wiki. The first run also compiles the scanner."
    _step(title, "build", *LANGS, "--mirror", mirror)
    kb = mboe.build(*LANGS, data=data, mirror=mirror)

    _step("2. Query the tables.", "sql", QUERY)
    show(kb.sql(QUERY))

    _step("3. Find entities in text.", "detect", "--lang", "ja", piped=SENTENCE)
    show(kb.dictionary("ja").detect([SENTENCE]))

    flags = ("--lang", "en", "--test", test, "--encoder", encoder, "--epochs", 10, "--name", "demo", "--force")
    _step("4. Train on English, and score French and Japanese.", "train", train, *flags)
    scores = mboe.train(train, data=data, lang="en", test=[test], encoder=encoder, epochs=10, name="demo", force=True)
    show(scores)

    texts = [document.text for document in read_table(test, Layout(), labelled=False) if document.lang == "ja"]
    _step("5. Classify Japanese with that model.", "predict", "demo", "--lang", "ja", "--explain", piped=texts[0])
    explained = mboe.Classifier.load("demo", kb).explain(texts, "ja", top=3)
    entities = [
        "\n".join(f"{entity['title']} ({entity['qid']}) {entity['attention']:.0%}" for entity in row)
        for row in explained["entities"].to_list()
    ]
    show(pl.DataFrame({"text": texts, "label": explained["label"], "entities, by attention": entities}))
