"""SIB-200: sentences in 205 languages and scripts, on seven topics."""

from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.progress import warn
from mboe_core.readers.documents import Document, Layout
from mboe_train.tasks.labelled import read_labelled, spelled_alike
from mboe_train.tasks.task import Task, absent, hold_out, lacks_source


def read_sib200(folder: Path, lang: str) -> Task:
    found: dict[Path, str] = {}
    for test in sorted(folder.glob("**/???_????/test.tsv")):
        try:
            found[test.parent] = wiki_code(test.parent.name)
        except MboeError:
            warn(f"{test.parent} is left out: its name is not a language code.")
    if not found:
        raise absent(
            "SIB-200",
            folder,
            "Get the data folder of https://huggingface.co/datasets/Davlan/sib200, which has eng_Latn/train.tsv.",
        )

    def split(path: Path, name: str) -> list[Document]:
        return read_labelled(path / f"{name}.tsv", Layout(found[path], label_column="category", encoding=None))

    trainable = {code: path for path, code in reversed(found.items()) if (path / "train.tsv").exists()}
    if lang not in trainable:
        raise lacks_source(folder, lang, list(trainable))
    source = trainable[lang]
    train, dev = split(source, "train"), split(source, "dev") if (source / "dev.tsv").exists() else []
    codes = list(found.values())
    # Some languages come in two scripts.
    tests = {
        ("test" if codes.count(code) == 1 else f"test {path.name}", code): split(path, "test")
        for path, code in sorted(found.items(), key=lambda entry: (entry[1] != lang, entry[1]))
    }
    train, dev, *tested = spelled_alike([train, dev, *tests.values()])
    splits = (train, dev) if dev else hold_out(train)
    return Task("sib200", lang, *splits, dict(zip(tests, tested, strict=True)), is_held_out=not dev)
