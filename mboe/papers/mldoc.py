"""MLDoc: Reuters news in eight languages and four classes, as its `generate_documents.py` writes them."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document, checked_entities
from mboe_core.readers.records import reading, unquoted
from mboe_core.runtime.progress import say
from mboe_train.tasks.task import Task, absent, hold_out, lacks_source, warn_of_empty_texts

LANGUAGES = {
    "english": "en",
    "french": "fr",
    "german": "de",
    "japanese": "ja",
    "chinese": "zh",
    "italian": "it",
    "russian": "ru",
    "spanish": "es",
}
CLASSES = ("CCAT", "ECAT", "GCAT", "MCAT")
SPLITS = ("train", "dev", "test")
TRAINING_SIZE = 1000
LINKER_SUFFIX = ".entities"


def _text(written: str, where: str) -> str:
    """Under Python 3 the generator writes each text as the `repr` of its bytes."""
    if not written.lstrip().startswith(("b'", 'b"')):
        return written
    try:
        return str(ast.literal_eval(written.strip()), "utf-8")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        cause = "has a column after its text" if "\t" in written else "is cut off, or is not UTF-8 inside its b'…'"
        raise MboeError(f"{where} {cause}. Generate the file again.") from error


def _read(path: Path, lang: str) -> list[Document]:
    documents: list[Document] = []
    with reading(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            where = f"{path}, line {number}"
            (label, tab, text) = line.rstrip("\n").partition("\t")
            text = text.rstrip("\t")
            # A spreadsheet quotes every value, or those that hold a quote. Other quotes are the text's own.
            if label.startswith('"') or '""' in text or text.startswith("\"b'"):
                label = unquoted(label)
                text = unquoted(text.strip())
            if not tab or label.strip().upper() not in CLASSES:
                raise MboeError(
                    f"{where} does not begin with one of {', '.join(CLASSES)} and a tab: {line.strip()[:40]!r}. "
                    "Give the output of MLDoc's generate_documents.py, with no header."
                )
            documents.append(Document(str(len(documents)), _text(text, where), lang, label.strip().upper()))
    if not documents:
        raise MboeError(f"{path} is empty. Check the path of the Reuters corpus, and generate it again.")
    warn_of_empty_texts(documents, path)
    return documents


def _read_linked(path: Path, lang: str) -> list[Document]:
    """Beside each file there is one with a line of QIDs for each document."""
    documents = _read(path, lang)
    linked = path.with_name(path.name + LINKER_SUFFIX)
    how = f"Write a line for each of the {len(documents):,} documents in {path.name}, with its QIDs between spaces."
    if not linked.is_file():
        raise MboeError(f"The recipes with an outside linker need {linked}. {how}")
    with reading(linked) as file:
        lines = [re.findall(r"[^\s,;|\[\]\"']+", line) for line in file]
    if len(lines) < len(documents) or any(lines[len(documents) :]):
        raise MboeError(f"{linked} has {len(lines):,} lines. {how}")
    return [
        replace(document, entities=checked_entities(qids, f"{linked}, line {number}"))
        for number, (document, qids) in enumerate(zip(documents, lines, strict=False), 1)
    ]


def _files(folder: Path) -> dict[tuple[str, str], Path]:
    """The user names the files. Any path that holds a language and a split will do, such as `de/test.tsv`."""
    found: dict[tuple[str, str], list[tuple[int, Path]]] = defaultdict(list)
    left_out = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        is_other = any(part.startswith(".") or part == "mldoc-indices" for part in name.parts)
        if is_other or not path.is_file() or path.suffix == LINKER_SUFFIX:
            continue
        words = re.findall(r"[a-z]+|[0-9]+", str(name).lower())
        langs = {code for language, code in LANGUAGES.items() if language in words or code in words}
        splits = set(SPLITS).intersection(words)
        if len(langs) == len(splits) == 1 and "latam" not in words:
            size = int(words[-1]) if words[-1].isdigit() else max(map(int, filter(str.isdigit, words)), default=0)
            distance = abs(size - TRAINING_SIZE) if size and splits == {"train"} else 1
            found[splits.pop(), langs.pop()].append((distance, path))
        else:
            left_out.append(str(name))
    if left_out:
        say(
            f"Left out {len(left_out)} files that name no split in one of the paper's languages, such as {left_out[0]}."
        )
    for paths in found.values():
        nearest = sorted(path for distance, path in paths if distance == min(paths)[0])
        if len(nearest) > 1:
            raise MboeError(f"{nearest[0]} and {nearest[1]} are the same split. Move one of them out of {folder}.")
    return {key: min(paths)[1] for key, paths in found.items()}


def read_mldoc(folder: Path, lang: str) -> Task:
    files = _files(folder)
    if not files:
        raise absent(
            "MLDoc",
            folder,
            "Make it from the Reuters corpus with https://github.com/facebookresearch/MLDoc, "
            "as files named like english.train.1000, english.dev and german.test.",
        )
    if ("train", lang) not in files:
        raise lacks_source(folder, lang, [code for split, code in files if split == "train"])
    say(f"Read MLDoc, with {files['train', lang].name} for training.")

    def task(read: Callable[[Path, str], list[Document]]) -> Task:
        train = read(files["train", lang], lang)
        train, dev = (train, read(files["dev", lang], lang)) if ("dev", lang) in files else hold_out(train)
        codes = [code for code in dict.fromkeys([lang, *LANGUAGES.values()]) if ("test", code) in files]
        return Task("mldoc", lang, train, dev, {("test", code): read(files["test", code], code) for code in codes})

    # With no outside linker's files, that recipe uses the wikifier.
    is_linked = any(path.with_name(path.name + LINKER_SUFFIX).exists() for path in files.values())
    return replace(task(_read), sources={"linker": lambda _: task(_read_linked)} if is_linked else {})
