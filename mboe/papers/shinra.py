"""SHINRA2020-ML: the types of Wikipedia's pages in 30 languages, streamed from CirrusSearch dumps."""

import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
from isal import igzip, isal_zlib

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Document
from mboe_core.readers.records import reading
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import file_record
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.tables import builds, titled_items
from mboe_train.model.splits import Stream
from mboe_train.tasks.task import Task, absent, lacks_source

DEV_SHARE = 0.05
DUMPS = "*cirrussearch-content.json.gz"

Labels = dict[int, tuple[str, ...]]  # by page id


class _Type(msgspec.Struct):
    ENE_id: str


class _Annotation(msgspec.Struct):
    pageid: int
    ENEs: list[_Type] | dict[str, list[_Type]]


class _Id(msgspec.Struct):
    id: int | str = msgspec.field(name="_id")


class _Header(msgspec.Struct):
    index: _Id


class _Page(msgspec.Struct):
    text: str | None = None
    title: str | None = None
    outgoing_link: list[str] | None = None


def read_labels(path: Path) -> Labels:
    """A page with several lines has all their labels. Of several stamps, a person's counts first, then the newest."""
    labels: Labels = {}
    decode = msgspec.json.Decoder(_Annotation, strict=False).decode
    with reading(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                annotation = decode(line)
            except msgspec.DecodeError as error:
                raise MboeError(
                    f"{path}, line {number}: {error}. Give SHINRA's file as it is, with one JSON object to a line."
                ) from error
            types = annotation.ENEs
            if isinstance(types, dict):
                stamps = sorted(types, key=lambda stamp: (stamp.startswith("HAND"), stamp.rpartition(".")[2]))
                types = types[stamps[-1]] if stamps else []
            names = {*labels.get(annotation.pageid, ()), *(sys.intern(kind.ENE_id) for kind in types)}
            labels[annotation.pageid] = tuple(sorted(names))
    if not labels:
        raise MboeError(f"{path} is empty. Unpack it again.")
    return labels


def _part(labels: Labels, split: str) -> Labels:
    if split == "test":
        return labels
    shuffled = sorted(labels, key=lambda page_id: zlib.crc32(b"%d" % page_id))
    held = max(round(DEV_SHARE * len(shuffled)), 1)
    return {page_id: labels[page_id] for page_id in (shuffled[:held] if split == "dev" else shuffled[held:])}


@dataclass(frozen=True)
class _Files:
    lang: str
    labels: Path
    dump: Path

    def pages(self, split: str) -> Iterator[tuple[Document, list[str]]]:
        """Each labelled page, with the titles that it links. The dump has two lines for a page, the id first."""
        wanted = _part(read_labels(self.labels), split)
        total = len(wanted)
        untitled = 0
        try:
            with igzip.open(self.dump) as file:
                lines = (line for line in file if not line.isspace())
                for header, body in zip(lines, lines, strict=True):
                    page_id = str(msgspec.json.decode(header, type=_Header, strict=False).index.id)
                    # An id that is no number has no label, and is passed over like any other page without one.
                    if page_id.isdecimal() and (labels := wanted.pop(int(page_id), None)) is not None:
                        page = msgspec.json.decode(body, type=_Page)
                        untitled += not page.text
                        text = page.text or page.title or ""
                        yield Document(page_id, text, self.lang, list(labels)), page.outgoing_link or []
        except (ValueError, EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise MboeError(f"{self.dump} is cut off, or is no CirrusSearch dump: {error}. Unpack it again.") from error
        if len(wanted) == total:
            raise MboeError(
                f"{self.dump} has none of the {split} pages of {self.labels}. Use the dump that came with it."
            )
        if wanted or untitled:
            warn(
                f"{split} ({self.lang}): {len(wanted):,} labelled pages are not in the dump and are left out, "
                f"and {untitled:,} have no text and are read by their title."
            )

    def documents(self, split: str) -> Iterator[Document]:
        return (document for document, _ in self.pages(split))

    def linked_documents(self, split: str, folder: DataFolder) -> Iterator[Document]:
        pages = self.pages(split)
        links = 0
        resolved = 0
        index = open_index(folder, self.lang)
        for document, titles in pages:
            qids = [f"Q{item}" for item in sorted(titled_items(index, titles)[0]) if item]
            links = links + len(titles)
            resolved = resolved + len(qids)
            yield replace(document, entities=qids)
        say(f"{split} ({self.lang}): {resolved:,} of the pages' {links:,} links lead to a QID.")

    def stream(self, split: str, oracle: DataFolder | None) -> Stream:
        inputs = [split, file_record(self.labels), file_record(self.dump)]
        if oracle is None or self.lang not in oracle.languages():
            return Stream(self.lang, inputs, partial(self.documents, split))
        read = partial(self.linked_documents, split, oracle)
        return Stream(self.lang, [*inputs, builds(oracle, [self.lang])], read, has_entities=True)


def _find(folder: Path) -> dict[str, _Files]:
    # The Japanese labels come apart, under a name of their own.
    lists = {"ja": max(masters)} if (masters := list(folder.rglob("ENEW_ENEtag*.json"))) else {}
    for path in sorted(folder.rglob("[!.]*_ENEW_LIST.json")):
        lists[wiki_code(path.name.partition("_")[0])] = path
    found = {}
    for lang, path in sorted(lists.items()):
        unnamed = (dump for dump in sorted(path.parent.glob(DUMPS)) if "wiki" not in dump.name)
        if dump := next(iter([*sorted(folder.rglob(f"{lang}wiki{DUMPS}")), *unnamed]), None):
            found[lang] = _Files(lang, path, dump)
        else:
            warn(f"{path} is left out: there is no {lang}wiki{DUMPS} with its pages. The XML dump is not read.")
    return found


def read_shinra(folder: Path, lang: str) -> Task:
    found = _find(folder)
    if not found:
        raise absent(
            "SHINRA2020-ML",
            folder,
            "Get each language's archive from http://shinra-project.info/shinra2020ml and unzip it, "
            f"to files such as en/en_ENEW_LIST.json and en/enwiki{DUMPS}.",
        )
    if lang not in found:
        raise lacks_source(folder, lang, list(found))
    names = sorted({name for labels in read_labels(found[lang].labels).values() for name in labels})

    def task(oracle: DataFolder | None) -> Task:
        train, dev = (found[lang].stream(split, oracle) for split in ("train", "dev"))
        tests = {("test", code): files.stream("test", oracle) for code, files in found.items() if code != lang}
        return Task("shinra", lang, train, dev, tests, names)

    return replace(task(None), sources={"oracle": task})
