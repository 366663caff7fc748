"""Read MLDoc (Schwenk and Li, 2018): Reuters news in eight languages and four classes.

The files are those that its `generate_documents.py` writes, with a label, a tab and a text on each line. Beside each
there may be a file with the same name and the suffix `.entities`, which has an outside entity linker's QIDs.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document, checked_entities
from mboe_core.readers.records import reading, unquoted
from mboe_core.runtime.progress import inform
from mboe_train.tasks.task import Task, hold_out, missing_data_error, missing_source_error, warn_of_empty_texts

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
TRAINING_SIZE = 1000  # MLDoc has training sets of several sizes, and the one nearest to this is used
LINKER_SUFFIX = ".entities"


def _decoded_text(written: str, where: str) -> str:
    """Return a document's text, decoding it if it is written as b'…', as the generator does under Python 3.

    `where` names the file and line, for errors.
    """
    if not written.lstrip().startswith(("b'", 'b"')):
        return written
    try:
        return str(ast.literal_eval(written.strip()), "utf-8")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        cause = "has a column after its text" if "\t" in written else "is cut off, or is not UTF-8 inside its b'…'"
        raise MboeError(f"{where} {cause}. Generate the file again.") from error


def _read_documents(path: Path, lang: str) -> list[Document]:
    """Read one split's file. A document's id is its position, counted from 0."""
    documents: list[Document] = []
    with reading(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            where = f"{path}, line {number}"
            label, tab, text = line.rstrip("\n").partition("\t")
            text = text.rstrip("\t")
            # Undo a spreadsheet's CSV quoting. Its signs are a quoted label, a doubled quote in the text, or a quote
            # before the generator's b'…'. Any other quote is part of the text.
            if label.startswith('"') or '""' in text or text.startswith("\"b'"):
                label = unquoted(label)
                text = unquoted(text.strip())
            if not tab or label.strip().upper() not in CLASSES:
                raise MboeError(
                    f"{where} does not begin with one of {', '.join(CLASSES)} and a tab: {line.strip()[:40]!r}. "
                    "Give the output of MLDoc's generate_documents.py, with no header."
                )
            documents.append(Document(str(len(documents)), _decoded_text(text, where), lang, label.strip().upper()))
    if not documents:
        raise MboeError(f"{path} is empty. Check the path of the Reuters corpus, and generate it again.")
    warn_of_empty_texts(documents, path)
    return documents


def _read_with_entities(path: Path, lang: str) -> list[Document]:
    """Read one split's file, and give each document the QIDs on its line of the `.entities` file beside it."""
    documents = _read_documents(path, lang)
    linked = path.with_name(path.name + LINKER_SUFFIX)
    how = f"Write a line for each of the {len(documents):,} documents in {path.name}, with its QIDs between spaces."
    if not linked.is_file():
        raise MboeError(f"The recipes with an outside linker need {linked}. {how}")
    with reading(linked) as file:
        # QIDs may be separated by spaces or punctuation, or written as a JSON or Python list.
        lines = [re.findall(r"[^\s,;|\[\]\"']+", line) for line in file]
    if len(lines) < len(documents) or any(lines[len(documents) :]):  # extra lines are allowed only if they are empty
        raise MboeError(f"{linked} has {len(lines):,} lines. {how}")
    return [
        replace(document, entities=checked_entities(qids, f"{linked}, line {number}"))
        for number, (document, qids) in enumerate(zip(documents, lines, strict=False), 1)
    ]


def _distance_from_wanted_size(split: str, words: list[str]) -> int:
    """Rank a file among those for one split and language, given the words and numbers in its path. Lower is better.

    A training file's size is its path's last word if that is a number, and else the path's largest number. The file
    ranks by how far that is from TRAINING_SIZE. A training file that states no size gets 1, and so loses only to an
    exact match. Development and test files all get 1.
    """
    numbers = [int(word) for word in words if word.isdigit()]
    size = numbers[-1] if words[-1].isdigit() else max(numbers, default=0)
    return abs(size - TRAINING_SIZE) if size and split == "train" else 1


def _find_files(folder: Path) -> dict[tuple[str, str], Path]:
    """Return the file under `folder` for each (split, language code).

    MLDoc leaves the files' names to the user, so any path that names one language and one split is accepted, such as
    `de/test.tsv` or `english.train.1000`.
    """
    candidates: dict[tuple[str, str], list[tuple[int, Path]]] = defaultdict(list)
    left_out = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        # MLDoc's repository has lists of document ids in mldoc-indices, which are named like the splits.
        is_ignored = any(part.startswith(".") or part == "mldoc-indices" for part in name.parts)
        if is_ignored or not path.is_file() or path.suffix == LINKER_SUFFIX:
            continue
        words = re.findall(r"[a-z]+|[0-9]+", str(name).lower())
        langs = {code for language, code in LANGUAGES.items() if language in words or code in words}
        splits = set(SPLITS).intersection(words)
        # Latin American Spanish is a separate set, which must not pass for Spanish.
        if len(langs) == len(splits) == 1 and "latam" not in words:
            split = splits.pop()
            candidates[split, langs.pop()].append((_distance_from_wanted_size(split, words), path))
        else:
            left_out.append(str(name))
    if left_out:
        inform(
            f"Left out {len(left_out)} files that name no split in one of the paper's languages, such as {left_out[0]}."
        )

    files = {}
    for key, ranked_paths in candidates.items():
        least_distance = min(distance for distance, _ in ranked_paths)
        nearest = sorted(path for distance, path in ranked_paths if distance == least_distance)
        if len(nearest) > 1:
            raise MboeError(f"{nearest[0]} and {nearest[1]} are the same split. Move one of them out of {folder}.")
        files[key] = nearest[0]
    return files


def read_mldoc(folder: Path, lang: str) -> Task:
    """Read MLDoc from `folder` as a task that trains in `lang`, and tests in every language that has a test file.

    Without a development file, some training documents are held out.
    """
    files = _find_files(folder)
    if not files:
        raise missing_data_error(
            "MLDoc",
            folder,
            "Make it from the Reuters corpus with https://github.com/facebookresearch/MLDoc, "
            "as files named like english.train.1000, english.dev and german.test.",
        )
    if ("train", lang) not in files:
        raise missing_source_error(folder, lang, [code for split, code in files if split == "train"])
    inform(f"Read MLDoc, with {files['train', lang].name} for training.")

    def task(read: Callable[[Path, str], list[Document]]) -> Task:
        """Build the task, with `read` as the reader of each split's file."""
        train = read(files["train", lang], lang)
        if ("dev", lang) in files:
            dev = read(files["dev", lang], lang)
        else:
            train, dev = hold_out(train)
        codes = [code for code in dict.fromkeys([lang, *LANGUAGES.values()]) if ("test", code) in files]
        tests = {("test", code): read(files["test", code], code) for code in codes}
        return Task(name="mldoc", lang=lang, train=train, dev=dev, tests=tests)

    # A task's `sources` has functions that read it again with given entities. Each is passed the data folder, which is
    # not needed here. The recipe `linker` calls the one under its name, or runs mboe's own linker if there is none.
    has_linker_files = any(path.with_name(path.name + LINKER_SUFFIX).exists() for path in files.values())
    return replace(
        task(_read_documents), sources={"linker": lambda _: task(_read_with_entities)} if has_linker_files else {}
    )
