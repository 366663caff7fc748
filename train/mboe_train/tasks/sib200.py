"""SIB-200: sentences in 205 languages and scripts, on seven topics."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Document, Layout
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import replacing
from mboe_train.tasks.labelled import read_labelled, spelled_alike
from mboe_train.tasks.task import Task, absent, hold_out, lacks_source

REPOSITORY = "Davlan/sib200"
_FILE = re.compile(r"data/([a-z]{3}_[A-Z][a-z]{3})/(?:train|dev|test)\.tsv")


def _language(code: str) -> str | None:
    try:
        return wiki_code(code)
    except MboeError:
        return None


def fetch_sib200(home: Path, langs: set[str]) -> set[str]:
    """Return the languages that need not be asked for again."""
    from huggingface_hub import hf_hub_download, list_repo_files

    say(f"Fetching SIB-200 from {REPOSITORY}: under 1 MB a language, under CC BY-SA 4.0.")
    for file in list_repo_files(REPOSITORY, repo_type="dataset"):
        if (match := _FILE.fullmatch(file)) and _language(match[1]) in langs:
            cached = hf_hub_download(REPOSITORY, file, repo_type="dataset")
            target = home / match[1] / Path(file).name
            target.parent.mkdir(exist_ok=True)
            with replacing(target) as draft:
                shutil.copyfile(cached, draft)
    return langs


def read_sib200(folder: Path, lang: str, _built: Collection[str] = ()) -> Task:
    """Every language in the folder is scored. Only built ones are fetched to it."""
    found: dict[Path, str] = {}
    for test in sorted(folder.glob("**/???_????/test.tsv")):
        if code := _language(test.parent.name):
            found[test.parent] = code
        else:
            warn(f"{test.parent} is left out: its name is not a language code.")
    if not found:
        raise absent(
            "SIB-200",
            folder,
            "Leave out --dataset to fetch it, or get the data folder of "
            "https://huggingface.co/datasets/Davlan/sib200, which has eng_Latn/train.tsv.",
        )

    def split(path: Path, name: str) -> list[Document]:
        return read_labelled(path / f"{name}.tsv", Layout(found[path], label_column="category", encoding=None))

    trainable = {code: path for path, code in reversed(found.items()) if (path / "train.tsv").exists()}
    if lang not in trainable:
        raise lacks_source(folder, lang, list(trainable))
    source = trainable[lang]
    train = split(source, "train")
    dev = split(source, "dev") if (source / "dev.tsv").exists() else []
    codes = list(found.values())
    # Some languages come in two scripts.
    tests = {
        ("test" if codes.count(code) == 1 else f"test {path.name}", code): split(path, "test")
        for path, code in sorted(found.items(), key=lambda entry: (entry[1] != lang, entry[1]))
    }
    train, dev, *tested = spelled_alike([train, dev, *tests.values()])
    splits = (train, dev) if dev else hold_out(train)
    return Task("sib200", lang, *splits, dict(zip(tests, tested, strict=True)), is_held_out=not dev)
