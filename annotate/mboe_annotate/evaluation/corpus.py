"""Parallel documents: JRC-Acquis, files that are aligned by line, or a table."""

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

# By language and id, each document's text, or the TEI file that has it.
Corpus = dict[str, dict[str, str | Path]]
IDS_FILE = "DOCUMENT_IDS.tsv"
_LAYOUTS = (
    "A corpus is a folder of JRC-Acquis files, a folder of files that are aligned by line and named like news.fr.txt, "
    "or a table with the columns id, lang and text."
)


def _add(corpus: Corpus, lang: str, name: str, content: str | Path, where: Path) -> None:
    if name in corpus.setdefault(lang, {}):
        raise MboeError(f"{where}: the document {name!r} is there twice in '{lang}'. Remove one, or change its id.")
    corpus[lang][name] = content


def _identified(path: Path, layout: Layout) -> Iterator[Record]:
    for where, row in read_records(path, layout.encoding, layout.text_column):
        if missing := [name for name in ("id", "lang") if not as_text(row.get(name)).strip()]:
            raise MboeError(f"{where} has no {missing[0]}. A document and its translations share an id. {_LAYOUTS}")
        yield where, row


def _table(path: Path, layout: Layout) -> Corpus:
    corpus: Corpus = {}
    for document in from_records(_identified(path, layout), layout, labelled=False):
        _add(corpus, document.lang, document.id, document.text, path)
    if not corpus:
        raise MboeError(f"{path} has no rows. {_LAYOUTS}")
    return corpus


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are for its encoding
        raise MboeError(f"{path} is not whole XML in UTF-8: {error}. Unpack it again, or remove it.") from error


def _tei(files: list[Path]) -> Corpus:
    corpus: Corpus = {}
    for path in files:
        with _parsing(path), path.open("rb") as file:
            _, root = next(ElementTree.iterparse(file, ["start"]))
        if not {"n", "lang"} <= root.attrib.keys():
            raise MboeError(f"{path} is not a JRC-Acquis document, whose root has `n` and `lang`. Move it elsewhere.")
        _add(corpus, wiki_code(root.attrib["lang"]), root.attrib["n"], path, path)
    return corpus


def _tei_text(path: Path) -> str:
    with _parsing(path):
        root = ElementTree.parse(path)
    parts = (*root.iterfind(".//text/body/head"), *root.iterfind(".//text/body//p"))
    text = "\n".join("".join(part.itertext()).strip() for part in parts)
    return re.sub(r"%([A-Za-z]{2,8})%", lambda found: html.entities.html5.get(f"{found[1]};", found[0]), text)


def _language_of(path: Path) -> tuple[str, str] | None:
    """A file's language, and the rest of its name. Dotted parts come first, so that fra-CA is not Catalan."""
    for part in (*path.name.split(".")[::-1], *re.split(r"[._-]", path.name)[::-1]):
        with suppress(MboeError):
            if (lang := wiki_code(part)) in language_prefixes():
                return lang, "".join(path.name.rsplit(part, 1))
    return None


def _by_language(files: list[Path]) -> dict[str, Path]:
    """Where a language has several files, the one whose name is most like the others'."""
    named = {path: found for path in files if (found := _language_of(path))}
    stems = Counter(stem for _, stem in named.values())
    chosen: dict[str, Path] = {}
    for path, (lang, stem) in sorted(named.items(), key=lambda item: (len(item[0].name), item[1][1])):
        if lang not in chosen or stems[stem] > stems[named[chosen[lang]][1]]:
            chosen[lang] = path
    if chosen and (rest := [path.name for path in files if path not in chosen.values()]):
        read = ", ".join(path.name for path in chosen.values())
        warn(f"A language takes one file. Read {read}. Left out {', '.join(rest[:20])}{', …' * (len(rest) > 20)}.")
    return chosen


def _lines(path: Path, encoding: str | None) -> list[str]:
    with reading(path, encoding) as file:
        return [line.rstrip("\n") for line in file]


def _aligned(folder: Path, files: list[Path], encoding: str | None) -> Corpus:
    """Lines with the same id in IDS_FILE are one document. Without that file, each line is."""
    ids = next(
        (path for path in (*files, *folder.parent.glob(IDS_FILE)) if path.name.lower() == IDS_FILE.lower()), None
    )
    if not (chosen := _by_language([path for path in files if path != ids])):
        raise MboeError(f"No file in {folder} has a language in its name. {_LAYOUTS}")
    lines = {path: _lines(path, encoding) for path in (*chosen.values(), *filter(None, [ids]))}
    # Empty lines at the end of one file do not put it out of step.
    count = max((at for rows in lines.values() for at, line in enumerate(rows, 1) if line.strip()), default=0)
    if min(map(len, lines.values())) < count:
        sizes = ", ".join(f"{path.name} has {len(rows):,}" for path, rows in lines.items())
        raise MboeError(f"The files in {folder} are not aligned. In lines, {sizes}. Give each the same lines.")
    names = [line.strip() for line in lines[ids]] if ids else list(map(str, range(count)))
    places = defaultdict(list)
    for at, name in enumerate(names[:count]):
        places[name].append(at)
    return {
        lang: {name: "\n".join(lines[path][at] for at in rows) for name, rows in places.items()}
        for lang, path in sorted(chosen.items())
    }


def read_corpus(path: Path, layout: Layout) -> Corpus:
    if existing(path).is_file():
        return _table(path, layout)
    files = visible_files(path)
    if xml := [file for file in files if file.suffix.lower() == ".xml"]:
        return _tei(xml)
    return _aligned(path, files, layout.encoding)


def documents_of(corpus: Corpus, lang: str, ids: list[str]) -> Iterator[Document]:
    for name in ids:
        content = corpus[lang][name]
        yield Document(name, _tei_text(content) if isinstance(content, Path) else content, lang)
