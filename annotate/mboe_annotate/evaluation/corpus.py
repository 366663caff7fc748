"""Reading a parallel corpus for `mboe compare`: the same documents in several languages, matched by id.

A corpus is a folder of JRC-Acquis files (EU law, in TEI XML), a folder of text files that are aligned by line, or a
table with the columns id, lang and text. A `Layout` gives the encoding of a user's file and the names of its columns.
"""

import html.entities
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

from mboe_core.errors import MboeError
from mboe_core.languages import language_prefixes, wiki_code
from mboe_core.readers.documents import Document, Layout, as_text, from_records
from mboe_core.readers.records import Record, read_records, reading
from mboe_core.readers.sources import existing, visible_files
from mboe_core.runtime.progress import warn

# By language and id, each document's text, or its TEI file, which is read only when the text is needed.
Corpus = dict[str, dict[str, str | Path]]
IDS_FILE = "DOCUMENT_IDS.tsv"  # optional, with aligned files: for each line, the id of its document
MAX_FILES_SHOWN = 20
_LAYOUTS = (
    "A corpus is a folder of JRC-Acquis files, a folder of files that are aligned by line and named like news.fr.txt, "
    "or a table with the columns id, lang and text."
)


def _add(corpus: Corpus, lang: str, doc_id: str, content: str | Path, source: Path) -> None:
    """Add a document to the corpus, refusing a repeated id. `source` is the file to name in the error."""
    if doc_id in corpus.setdefault(lang, {}):
        raise MboeError(f"{source}: the document {doc_id!r} is there twice in '{lang}'. Remove one, or change its id.")
    corpus[lang][doc_id] = content


def _checked_records(path: Path, layout: Layout) -> Iterator[Record]:
    """Yield a table's (location, row) records, refusing a row that has no id or no language.

    `read_records` itself refuses a table that lacks the `wanted` column.
    """
    for where, row in read_records(path, layout.encoding, wanted=layout.text_column):
        if missing := [name for name in ("id", "lang") if not as_text(row.get(name)).strip()]:
            raise MboeError(f"{where} has no {missing[0]}. A document and its translations share an id. {_LAYOUTS}")
        yield where, row


def _read_table(path: Path, layout: Layout) -> Corpus:
    """Read a corpus from a table with the columns id, lang and text."""
    corpus: Corpus = {}
    for document in from_records(_checked_records(path, layout), layout, labelled=False):
        _add(corpus, document.lang, document.id, document.text, path)
    if not corpus:
        raise MboeError(f"{path} has no rows. {_LAYOUTS}")
    return corpus


@contextmanager
def _reporting_bad_xml(path: Path) -> Iterator[None]:
    """Turn a failure to parse the file into an error for the user."""
    try:
        yield
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are for its encoding
        raise MboeError(f"{path} is not whole XML in UTF-8: {error}. Unpack it again, or remove it.") from error


def _index_tei_files(files: list[Path]) -> Corpus:
    """List JRC-Acquis files by language and id, reading only the root element of each."""
    corpus: Corpus = {}
    for path in files:
        with _reporting_bad_xml(path), path.open("rb") as file:
            _, root = next(ElementTree.iterparse(file, events=["start"]))
        if not {"n", "lang"} <= root.attrib.keys():
            raise MboeError(f"{path} is not a JRC-Acquis document, whose root has `n` and `lang`. Move it elsewhere.")
        _add(corpus, wiki_code(root.attrib["lang"]), doc_id=root.attrib["n"], content=path, source=path)
    return corpus


def _tei_text(path: Path) -> str:
    """Return the headings and then the paragraphs of a JRC-Acquis file, one to a line."""
    with _reporting_bad_xml(path):
        root = ElementTree.parse(path)
    elements = (*root.iterfind(".//text/body/head"), *root.iterfind(".//text/body//p"))
    text = "\n".join("".join(element.itertext()).strip() for element in elements)
    # The corpus writes HTML entities between percent signs, as in %quot%. An unknown one is left as it is.
    return re.sub(r"%([A-Za-z]{2,8})%", lambda match: html.entities.html5.get(f"{match[1]};", match[0]), text)


def _language_of(path: Path) -> tuple[str, str] | None:
    """Return the language in a file's name and the name without it, or None: news.fr.txt gives ("fr", "news..txt")."""
    # Parts are tried from the end. Those between dots go first, so that fra-CA is French and not Catalan.
    between_dots = path.name.split(".")
    between_any_marks = re.split(r"[._-]", path.name)
    for part in (*reversed(between_dots), *reversed(between_any_marks)):
        with suppress(MboeError):  # the part is not a language code
            lang = wiki_code(part)
            if lang in language_prefixes():  # the known codes of wikis
                return lang, "".join(path.name.rsplit(part, 1))
    return None


def _file_of_each_language(files: list[Path]) -> dict[str, Path]:
    """Choose one file for each language, and warn of the files that are left out.

    A file's *stem* is its name without the language. If a language has several files, the one whose stem is the most
    common among all files is chosen. A tie goes to the shortest name.
    """
    langs: dict[Path, str] = {}
    stems: dict[Path, str] = {}
    for path in files:
        if found := _language_of(path):
            langs[path], stems[path] = found
    stem_counts = Counter(stems.values())
    chosen: dict[str, Path] = {}
    for path in sorted(stems, key=lambda path: (len(path.name), stems[path])):
        lang = langs[path]
        if lang not in chosen or stem_counts[stems[path]] > stem_counts[stems[chosen[lang]]]:
            chosen[lang] = path
    left_out = [path.name for path in files if path not in chosen.values()]
    if chosen and left_out:
        read = ", ".join(path.name for path in chosen.values())
        ellipsis = ", …" if len(left_out) > MAX_FILES_SHOWN else ""
        warn(f"A language takes one file. Read {read}. Left out {', '.join(left_out[:MAX_FILES_SHOWN])}{ellipsis}.")
    return chosen


def _read_lines(path: Path, encoding: str | None) -> list[str]:
    with reading(path, encoding) as file:  # Like `open`, but a binary file or a wrong encoding is a clear error.
        return [line.rstrip("\n") for line in file]


def _length_without_trailing_blanks(lines: list[str]) -> int:
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def _read_aligned_files(folder: Path, files: list[Path], encoding: str | None) -> Corpus:
    """Read a corpus from one file for each language, in which lines with the same number are translations.

    Lines with the same id in IDS_FILE form one document. That file lies in the folder or beside it. Without it, each
    line is a document, whose id is its number from 0.
    """
    candidates = (*files, *folder.parent.glob(IDS_FILE))
    ids_file = next((path for path in candidates if path.name.lower() == IDS_FILE.lower()), None)
    chosen = _file_of_each_language([path for path in files if path != ids_file])
    if not chosen:
        raise MboeError(f"No file in {folder} has a language in its name. {_LAYOUTS}")
    lines = {path: _read_lines(path, encoding) for path in chosen.values()}
    if ids_file:
        lines[ids_file] = _read_lines(ids_file, encoding)
    # Empty lines at the end of one file do not put it out of step.
    line_count = max(map(_length_without_trailing_blanks, lines.values()))
    if min(map(len, lines.values())) < line_count:
        sizes = ", ".join(f"{path.name} has {len(in_file):,}" for path, in_file in lines.items())
        raise MboeError(f"The files in {folder} are not aligned. In lines, {sizes}. Give each the same lines.")

    doc_ids = [line.strip() for line in lines[ids_file]] if ids_file else list(map(str, range(line_count)))
    line_numbers = defaultdict(list)
    for number, doc_id in enumerate(doc_ids[:line_count]):
        line_numbers[doc_id].append(number)
    corpus: Corpus = {}
    for lang, path in sorted(chosen.items()):
        corpus[lang] = {doc_id: "\n".join(lines[path][i] for i in numbers) for doc_id, numbers in line_numbers.items()}
    return corpus


def read_corpus(path: Path, layout: Layout) -> Corpus:
    """Read a file as a table, a folder with XML files as JRC-Acquis, and any other folder as aligned files."""
    if existing(path).is_file():  # `existing` raises an error if there is no such path.
        return _read_table(path, layout)
    files = visible_files(path)
    if xml := [file for file in files if file.suffix.lower() == ".xml"]:
        return _index_tei_files(xml)
    return _read_aligned_files(path, files, layout.encoding)


def documents_of(corpus: Corpus, lang: str, ids: list[str]) -> Iterator[Document]:
    """Yield the documents of one language that have these ids."""
    for doc_id in ids:
        content = corpus[lang][doc_id]
        yield Document(doc_id, _tei_text(content) if isinstance(content, Path) else content, lang)
