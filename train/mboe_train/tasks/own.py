"""A user's own labelled files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mboe_core.folder import user_path
from mboe_core.languages import language_prefixes, split_language, wiki_code
from mboe_core.progress import say
from mboe_core.readers.documents import Document, Layout
from mboe_train.tasks.labelled import read_labelled, spelled_alike
from mboe_train.tasks.task import Task, hold_out


def _test_file(given: str, layout: Layout) -> tuple[Path, list[Document]]:
    """The language is in the `lang` column, or before the name as in `ja=test.csv`, or it is the source's."""
    code, name = split_language(given)
    if code:
        return Path(name), read_labelled(user_path(name), replace(layout, lang=code))
    documents = read_labelled(user_path(given), layout)
    hints = [part for part in re.split(r"[._-]", Path(given).stem) if len(part) == 2 and part in language_prefixes()]
    if hints and {document.lang for document in documents} == {layout.lang} != {hints[-1]}:
        say(f"{given} is read as '{layout.lang}'. If it is in another language, write --test {hints[-1]}={given}.")
    return Path(given), documents


def read_own(path: Path, layout: Layout, dev_path: Path | None, test_files: Sequence[str]) -> Task:
    train = read_labelled(path, layout)
    lang = wiki_code(layout.lang) if layout.lang else Counter(document.lang for document in train).most_common(1)[0][0]
    layout = replace(layout, lang=lang)
    dev = read_labelled(dev_path, layout) if dev_path else []
    parts: dict[tuple[Path, str], list[Document]] = {}
    for file, documents in (_test_file(given, layout) for given in dict.fromkeys(test_files)):
        for document in documents:
            parts.setdefault((file, document.lang), []).append(document)
    train, dev, *tested = spelled_alike([train, dev, *parts.values()])
    train, dev = (train, dev) if dev else hold_out(train)
    langs = Counter(code for _, code in parts)
    keys = [("test" if langs[code] == 1 else f"test {file}", code) for file, code in parts]
    tests = dict(zip(keys, tested, strict=True))
    return Task(re.sub(r"[^\w.+-]+|^\W+", "_", path.stem), lang, train, dev, tests)
