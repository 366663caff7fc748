"""Read SHINRA2020-ML, a multi-label task: give Wikipedia's pages in 30 languages their Extended Named Entity types.

Each language has a file of labels, with a JSON object for each page, and a CirrusSearch dump with the pages' text. The
dumps are too large for memory, so each split is a `Stream`. The source language's pages are divided into training and
development data, and every other language is a test set. For the recipe `oracle`, a page's entities are those that it
links to, in place of detected ones.
"""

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
from mboe_core.runtime.progress import inform, warn
from mboe_core.saving.files import file_record
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.tables import builds, items_of_titles
from mboe_train.model.splits import Stream
from mboe_train.tasks.task import Task, missing_data_error, missing_source_error

DEV_SHARE = 0.05
DUMPS = "*cirrussearch-content.json.gz"

Labels = dict[int, tuple[str, ...]]  # each page's type ids, by its page id


class _Type(msgspec.Struct):
    """An Extended Named Entity (ENE) type, whose id is such as "1.5.1.1"."""

    ENE_id: str


class _Annotation(msgspec.Struct):
    """A line of the file of labels. Its types may be grouped by stamp, such as HAND.AIP.201910."""

    pageid: int
    ENEs: list[_Type] | dict[str, list[_Type]]


class _Id(msgspec.Struct):
    """The id of a page in the dump."""

    id: int | str = msgspec.field(name="_id")


class _Header(msgspec.Struct):
    """The first of a page's two lines in the dump."""

    index: _Id


class _Page(msgspec.Struct):
    """The second of a page's two lines in the dump."""

    text: str | None = None
    title: str | None = None
    outgoing_link: list[str] | None = None


def read_labels(path: Path) -> Labels:
    """Return each page's sorted type ids. A page with several lines gets the types of them all.

    If a line has types under several stamps, only one stamp counts: manual (HAND) before automatic, then the newest.
    """
    labels: Labels = {}
    decode = msgspec.json.Decoder(_Annotation, strict=False).decode  # so that a page id may be a string of digits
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
                # The best stamp sorts last. A stamp's date is the part after its last dot.
                stamps = sorted(types, key=lambda stamp: (stamp.startswith("HAND"), stamp.rpartition(".")[2]))
                types = types[stamps[-1]] if stamps else []
            # Interning lets millions of pages share a few hundred strings.
            type_ids = {*labels.get(annotation.pageid, ()), *(sys.intern(ene.ENE_id) for ene in types)}
            labels[annotation.pageid] = tuple(sorted(type_ids))
    if not labels:
        raise MboeError(f"{path} is empty. Unpack it again.")
    return labels


def _labels_of_split(labels: Labels, split: str) -> Labels:
    """Return the labels of the pages in one split. "test" has all pages, and "dev" and "train" divide them.

    The division goes by a hash of the page id, so it is the same on every run.
    """
    if split == "test":
        return labels
    shuffled = sorted(labels, key=lambda page_id: zlib.crc32(b"%d" % page_id))
    dev_size = max(round(DEV_SHARE * len(shuffled)), 1)
    page_ids = shuffled[:dev_size] if split == "dev" else shuffled[dev_size:]
    return {page_id: labels[page_id] for page_id in page_ids}


@dataclass(frozen=True)
class _Files:
    """One language's file of labels and its dump."""

    lang: str
    labels: Path
    dump: Path

    def pages(self, split: str) -> Iterator[tuple[Document, list[str]]]:
        """Yield each labelled page of the split, with the titles that it links to. Warn of missing or empty pages."""
        wanted = _labels_of_split(read_labels(self.labels), split)  # a page is removed once it has been read
        total = len(wanted)
        textless = 0
        try:
            with igzip.open(self.dump) as file:
                lines = (line for line in file if not line.isspace())
                # Zipping an iterator with itself takes the lines in pairs: a page's id, and then its contents.
                for header, body in zip(lines, lines, strict=True):
                    page_id = str(msgspec.json.decode(header, type=_Header, strict=False).index.id)
                    # An id that is not a number has no label, and is skipped like any other page without one.
                    labels = wanted.pop(int(page_id), None) if page_id.isdecimal() else None
                    if labels is None:
                        continue
                    page = msgspec.json.decode(body, type=_Page)
                    if not page.text:
                        textless += 1
                    text = page.text or page.title or ""
                    yield Document(page_id, text, self.lang, list(labels)), page.outgoing_link or []
        except (ValueError, EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise MboeError(f"{self.dump} is cut off, or is no CirrusSearch dump: {error}. Unpack it again.") from error
        if len(wanted) == total:  # no page was found
            raise MboeError(
                f"{self.dump} has none of the {split} pages of {self.labels}. Use the dump that came with it."
            )
        if wanted or textless:
            warn(
                f"{split} ({self.lang}): {len(wanted):,} labelled pages are not in the dump and are left out, "
                f"and {textless:,} have no text and are read by their title."
            )

    def documents(self, split: str) -> Iterator[Document]:
        return (document for document, _ in self.pages(split))

    def linked_documents(self, split: str, folder: DataFolder) -> Iterator[Document]:
        """Yield the split's documents, each with the QIDs that its page links to, and report how many links have one.

        The links' titles are resolved to QIDs through this language's built wiki in the data folder `folder`.
        """
        pages = self.pages(split)
        links = 0
        resolved = 0
        index = open_index(folder, self.lang)
        for document, titles in pages:
            # An item is the number of a QID, or 0 for a title without one.
            items, _was_redirected = items_of_titles(index, titles)
            qids = [f"Q{item}" for item in sorted(items) if item]
            links += len(titles)
            resolved += len(qids)
            yield replace(document, entities=qids)
        inform(f"{split} ({self.lang}): {resolved:,} of the pages' {links:,} links lead to a QID.")

    def stream(self, split: str, oracle: DataFolder | None) -> Stream:
        """Return the split as a stream, with the inputs that identify it in a cache, such as each file's size and time.

        If the data folder `oracle` is given and has this language, the documents come with their linked entities. The
        inputs then include the record of that wiki's build, since the QIDs depend on it.
        """
        inputs = [split, file_record(self.labels), file_record(self.dump)]
        if oracle is None or self.lang not in oracle.languages():
            return Stream(self.lang, inputs, partial(self.documents, split))
        read = partial(self.linked_documents, split, oracle)
        return Stream(self.lang, [*inputs, builds(oracle, [self.lang])], read, has_entities=True)


def _find_files(folder: Path) -> dict[str, _Files]:
    """Return the files of each language under `folder`. Warn of a file of labels that has no dump."""
    label_files = {}
    # The Japanese labels are distributed separately, under another name. Of several, take the last by name.
    if japanese_files := list(folder.rglob("ENEW_ENEtag*.json")):
        label_files["ja"] = max(japanese_files)
    for path in sorted(folder.rglob("[!.]*_ENEW_LIST.json")):
        label_files[wiki_code(path.name.partition("_")[0])] = path

    found = {}
    for lang, path in sorted(label_files.items()):
        # Prefer a dump that is named for the language, anywhere. Else take one beside the labels that names no wiki.
        dumps = sorted(folder.rglob(f"{lang}wiki{DUMPS}"))
        dumps += [dump for dump in sorted(path.parent.glob(DUMPS)) if "wiki" not in dump.name]
        if dumps:
            found[lang] = _Files(lang, path, dumps[0])
        else:
            warn(f"{path} is left out: there is no {lang}wiki{DUMPS} with its pages. The XML dump is not read.")
    return found


def read_shinra(folder: Path, lang: str) -> Task:
    """Read SHINRA2020-ML from `folder` as a task that trains in `lang`, and tests in every other language there."""
    found = _find_files(folder)
    if not found:
        raise missing_data_error(
            "SHINRA2020-ML",
            folder,
            "Get each language's archive from http://shinra-project.info/shinra2020ml and unzip it, "
            f"to files such as en/en_ENEW_LIST.json and en/enwiki{DUMPS}.",
        )
    if lang not in found:
        raise missing_source_error(folder, lang, list(found))
    classes = sorted({type_id for type_ids in read_labels(found[lang].labels).values() for type_id in type_ids})

    def task(oracle: DataFolder | None) -> Task:
        """Build the task. Given the data folder `oracle`, its documents come with the entities that they link to."""
        train = found[lang].stream("train", oracle)
        dev = found[lang].stream("dev", oracle)
        tests = {("test", code): files.stream("test", oracle) for code, files in found.items() if code != lang}
        return Task("shinra", lang, train, dev, tests, labels=classes)

    # The recipe `oracle` calls `sources["oracle"]` with the data folder, to get the task with its linked entities.
    return replace(task(oracle=None), sources={"oracle": task})
