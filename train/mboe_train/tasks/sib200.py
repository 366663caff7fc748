"""Download and read SIB-200: sentences in 205 languages and scripts, each labelled with one of seven topics.

The data set has a folder for each language and script, such as `eng_Latn`, with `train.tsv`, `dev.tsv` and `test.tsv`.
"""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Document, Layout
from mboe_core.runtime.progress import inform, warn
from mboe_core.saving.files import replacing
from mboe_train.tasks.labelled import normalise_labels, read_labelled
from mboe_train.tasks.task import Task, hold_out, missing_data_error, missing_source_error

REPOSITORY = "Davlan/sib200"
# A split's file in that repository. The group is its language and script, such as "eng_Latn".
_FILE = re.compile(r"data/([a-z]{3}_[A-Z][a-z]{3})/(?:train|dev|test)\.tsv")


def _wiki_code_or_none(code: str) -> str | None:
    """Return Wikipedia's code for a language, such as "en" for "eng_Latn", or None if `code` is not a language's."""
    try:
        return wiki_code(code)
    except MboeError:
        return None


def fetch_sib200(task_folder: Path, langs: set[str]) -> set[str]:
    """Download the files of `langs` into `task_folder`, and return the languages that need not be requested again.

    That is all of `langs`, including any that the data set lacks.
    """
    from huggingface_hub import hf_hub_download, list_repo_files

    inform(f"Fetching SIB-200 from {REPOSITORY}: under 1 MB a language, under CC BY-SA 4.0.")
    for file in list_repo_files(REPOSITORY, repo_type="dataset"):
        if (match := _FILE.fullmatch(file)) and _wiki_code_or_none(match[1]) in langs:
            cached = hf_hub_download(REPOSITORY, file, repo_type="dataset")
            target = task_folder / match[1] / Path(file).name
            target.parent.mkdir(exist_ok=True)
            with replacing(target) as draft:
                shutil.copyfile(cached, draft)
    return langs


def read_sib200(folder: Path, lang: str, _built: Collection[str] = ()) -> Task:
    """Return the task that trains in `lang`, and tests on every language in the folder.

    `_built` is unused. The reader of every downloadable task is passed the languages whose dictionaries are built.
    """
    lang_by_folder: dict[Path, str] = {}
    for test in sorted(folder.glob("**/???_????/test.tsv")):  # such as eng_Latn/test.tsv
        if code := _wiki_code_or_none(test.parent.name):
            lang_by_folder[test.parent] = code
        else:
            warn(f"{test.parent} is left out: its name is not a language code.")
    if not lang_by_folder:
        raise missing_data_error(
            "SIB-200",
            folder,
            "Leave out --dataset to fetch it, or get the data folder of "
            "https://huggingface.co/datasets/Davlan/sib200, which has eng_Latn/train.tsv.",
        )

    def read_split(path: Path, name: str) -> list[Document]:
        """Read the split `name`, such as "train", from one language's folder `path`."""
        # An encoding of None marks a data set with a fixed format, so that its errors suggest no command-line flags.
        layout = Layout(lang=lang_by_folder[path], label_column="category", encoding=None)
        return read_labelled(path / f"{name}.tsv", layout)

    # A language in two scripts trains on the first. The order is reversed because a dict keeps a key's last value.
    trainable = {code: path for path, code in reversed(lang_by_folder.items()) if (path / "train.tsv").exists()}
    if lang not in trainable:
        raise missing_source_error(folder, lang, list(trainable))
    source = trainable[lang]
    train = read_split(source, "train")
    dev = read_split(source, "dev") if (source / "dev.tsv").exists() else []
    codes = list(lang_by_folder.values())
    tests = {}
    # The source language comes first, and then the others in order of their codes.
    for path, code in sorted(lang_by_folder.items(), key=lambda entry: (entry[1] != lang, entry[1])):
        # Some languages come in two scripts, whose test sets need different names.
        split_name = "test" if codes.count(code) == 1 else f"test {path.name}"
        tests[split_name, code] = read_split(path, "test")
    # Give each label one spelling across all the splits.
    train, dev, *test_splits = normalise_labels([train, dev, *tests.values()])
    is_held_out = not dev
    if is_held_out:
        train, dev = hold_out(train)  # A tenth of each class becomes the development data.
    return Task("sib200", lang, train, dev, dict(zip(tests, test_splits, strict=True)), is_held_out=is_held_out)
