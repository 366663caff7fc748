"""An XML dump as a file: its header, its ranges, and the whole pages in each range."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import files
from mboe_pipeline.dumps.files import Advance, Range
from mboe_pipeline.wikitext.page import MAX_PAGE_BYTES

BATCH_BYTES = 8 << 20
# No escape is more than six times its character, so a longer text is over the limit whatever it holds.
MAX_ESCAPED_BYTES = 6 * MAX_PAGE_BYTES
OPEN = b"<page>"
CLOSE = b"</page>"
END = b"</mediawiki>"


@dataclass(frozen=True)
class Header:
    database: str | None
    case: str | None
    namespaces: dict[str, int]
    # Before schema 0.6 a redirect's target is only in its text.
    marks_redirects: bool
    encoding: str


def read_header(path: Path) -> Header:
    start = files.head(path)
    encoding = files.encoding_of(start)
    text = start.decode(encoding, "replace").partition(OPEN.decode())[0].partition(END.decode())[0]
    if "<!DOCTYPE" in text and "<mediawiki" in text:
        raise MboeError(f"{path} declares a DOCTYPE. Dumps never do, and mboe expands no entities. Use the original.")
    try:
        root = ElementTree.fromstring(text + END.decode())
    except ElementTree.ParseError as error:
        raise files.damaged(path, f"its header is not that of a MediaWiki dump ({error})") from error
    schema = re.search(r"0\.(\d+)", f"{root.get('version', '')} {root.tag}")
    host = re.search(r"//([\w-]+)\.(wik\w+)\.org/", root.findtext("{*}siteinfo/{*}base", ""))
    from_host = host and host[1].replace("-", "_") + ("wiki" if host[2] == "wikipedia" else host[2])
    return Header(
        root.findtext("{*}siteinfo/{*}dbname") or from_host,
        root.findtext("{*}siteinfo/{*}case"),
        {space.text: int(space.get("key", 0)) for space in root.iterfind(".//{*}namespace") if space.text},
        schema is not None and int(schema[1]) >= 6,
        encoding,
    )


def plan(path: Path, header: Header) -> list[Range]:
    """The ranges to share out. A cut-off file is refused here, before the work, wherever its end can be read."""
    is_sequential = files.compression(path) == "gz" or not header.encoding.startswith("utf-8")
    ranges = [Range.whole(path)] if is_sequential else files.split(path)
    if len(ranges) > 1 and END not in files.tail(path):
        raise files.cut_off(path)
    return ranges


class _Pending:
    """XML that has been read and not yet handed on, kept small however large one page's history is."""

    def __init__(self, path: Path) -> None:
        self.data = bytearray()
        self._path = path
        self._skipping = False

    def add(self, chunk: bytes) -> None:
        if self._skipping:
            self._skipping = b"<" not in chunk
            chunk = b"" if self._skipping else chunk[chunk.index(b"<") :]
        self.data += chunk

    def take(self, stop: int) -> bytearray:
        """Remove and return everything up to the end of the closing tag at `stop`."""
        pages = self.data
        self.data = self.data[stop + len(CLOSE) :]
        del pages[stop + len(CLOSE) :]
        return pages

    def shrink(self) -> None:
        """Within one unfinished page, keep only the newest revision so far, and a stand-in for an oversized text."""
        first = self.data.find(b"<revision>")
        last = self.data.rfind(b"</revision>")
        if 0 <= first < last:
            self.data[first:last] = max(reversed(self.data[first:last].split(b"</revision>")), key=_timestamp)
        tag = self.data.rfind(b"<")
        text = self.data.find(b">", tag) + 1
        if text and len(self.data) - text > MAX_ESCAPED_BYTES:
            self.data[text:] = b"x" * (MAX_PAGE_BYTES + 1)
            self._skipping = True
        if len(self.data) > 3 * MAX_ESCAPED_BYTES:
            raise files.damaged(self._path, f"a page runs on for more than {3 * MAX_ESCAPED_BYTES >> 20} MiB")


def _timestamp(revision: bytearray) -> bytes:
    found = re.search(rb"<timestamp>([^<]*)", revision)
    return found[1] if found else b""


def _as_utf8(path: Path, chunks: Iterator[bytes | None], encoding: str) -> Iterator[bytes | None]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(filter(None, chunks), encoding))
    except UnicodeError as error:
        raise files.damaged(path, error) from error


def page_batches(part: Range, header: Header, advance: Advance = files.ignore) -> Iterator[bytearray]:
    """The pages that begin in a range, whole, a few megabytes at a time."""
    chunks: Iterator[bytes | None] = files.read_range(part, advance)
    if not header.encoding.startswith("utf-8"):
        chunks = _as_utf8(part.path, chunks, header.encoding)
    pending = _Pending(part.path)
    started = part.start == 0
    due = BATCH_BYTES
    for chunk in takewhile(lambda chunk: chunk is not None, chunks):
        pending.add(chunk or b"")
        if not started:
            started = OPEN in pending.data
            del pending.data[: pending.data.index(OPEN) if started else 1 - len(OPEN)]
        elif len(pending.data) >= due:
            if (last := pending.data.rfind(CLOSE)) >= 0:
                yield pending.take(last)
            else:
                pending.shrink()
            due = len(pending.data) + BATCH_BYTES
    if (last := pending.data.rfind(CLOSE)) >= 0:
        yield pending.take(last)
    if part == Range.whole(part.path) and END not in pending.data:
        raise files.cut_off(part.path)
    yield from _last_page(pending, chunks, part.path)


def _last_page(pending: _Pending, beyond: Iterator[bytes | None], path: Path) -> Iterator[bytearray]:
    """Finish the page that a range ends in, even if only the "<" of its opening tag was inside."""
    # An opening tag that began inside the range ends before this.
    reach = len(pending.data) + len(OPEN) - 1
    cut_tags = tuple(OPEN[:size] for size in range(1, len(OPEN)))
    while pending.data.endswith(cut_tags) and len(pending.data) <= reach:
        chunk = next(beyond, None)
        if not chunk:
            break
        pending.add(chunk)
    first = pending.data.find(OPEN, 0, reach)
    if first < 0:
        return
    del pending.data[:first]
    searched = 0
    due = len(pending.data) + BATCH_BYTES
    while (last := pending.data.find(CLOSE, searched)) < 0:
        if len(pending.data) >= due:
            pending.shrink()
            due = len(pending.data) + BATCH_BYTES
        searched = max(len(pending.data) - len(CLOSE), 0)
        chunk = next(beyond, None)
        if not chunk:
            raise files.cut_off(path)
        pending.add(chunk)
    yield pending.take(last)
