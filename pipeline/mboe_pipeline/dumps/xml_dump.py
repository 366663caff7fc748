"""Reading a wiki's XML dump as a file: its header, its ranges, and the whole `<page>` elements in each range.

A *range* is the part of the file that one worker reads, in bytes on disk. A page belongs to the range in which its
opening tag begins. `files.read_range` yields decompressed chunks, then None at the range's end, and then the chunks
beyond, from which the last page is finished. `xml_pages.py` parses the pages that this module cuts out.

`files.head` and `files.tail` return a file's first and last bytes, decompressed. MAX_PAGE_BYTES is the size over which
the wikitext scanner skips a page.
"""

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
# An escape such as "&quot;" is at most six times as long as its character. So a text that is longer than this in XML is
# over the scanner's limit, whatever it holds.
MAX_ESCAPED_BYTES = 6 * MAX_PAGE_BYTES
MAX_PENDING_BYTES = 3 * MAX_ESCAPED_BYTES
OPEN_PAGE = b"<page>"
CLOSE_PAGE = b"</page>"
CLOSE_ROOT = b"</mediawiki>"


@dataclass(frozen=True)
class Header:
    """What a dump says before its first page."""

    database: str | None  # such as "enwiki"
    case: str | None  # the rule for titles: "first-letter" or "case-sensitive"
    namespaces: dict[str, int]  # the number of each name
    marks_redirects: bool  # whether <redirect> names the target. Before schema 0.6, only the page's text does.
    encoding: str


def _database_from_url(url: str) -> str | None:
    """Return a wiki's database name, such as "zh_yuewiki" for "https://zh-yue.wikipedia.org/...", or None."""
    host = re.search(r"//([\w-]+)\.(wik\w+)\.org/", url)
    if not host:
        return None
    language, project = host.groups()
    return language.replace("-", "_") + ("wiki" if project == "wikipedia" else project)


def read_header(path: Path) -> Header:
    """Parse the part of a dump before its first page."""
    start = files.head(path)
    encoding = files.encoding_of(start)
    before_pages = start.decode(encoding, "replace").partition(OPEN_PAGE.decode())[0]
    # A dump with no pages has closed its root element already.
    text = before_pages.partition(CLOSE_ROOT.decode())[0]
    # A DOCTYPE could define XML entities. Any other kind of file that has one, such as HTML, fails to parse below.
    if "<!DOCTYPE" in text and "<mediawiki" in text:
        raise MboeError(f"{path} declares a DOCTYPE. Dumps never do, and mboe expands no entities. Use the original.")
    try:
        # Closing the root element makes the header a whole XML document.
        root = ElementTree.fromstring(text + CLOSE_ROOT.decode())
    except ElementTree.ParseError as error:
        raise files.damaged(path, f"its header is not that of a MediaWiki dump ({error})") from error
    # The schema's version, such as 0.11, is in an attribute or else in the URL of the root's XML namespace.
    minor_version = re.search(r"0\.(\d+)", f"{root.get('version', '')} {root.tag}")
    # "{*}" matches a tag in any XML namespace.
    main_page_url = root.findtext("{*}siteinfo/{*}base", "")
    return Header(
        database=root.findtext("{*}siteinfo/{*}dbname") or _database_from_url(main_page_url),
        case=root.findtext("{*}siteinfo/{*}case"),
        namespaces={entry.text: int(entry.get("key", 0)) for entry in root.iterfind(".//{*}namespace") if entry.text},
        marks_redirects=minor_version is not None and int(minor_version[1]) >= 6,
        encoding=encoding,
    )


def plan_ranges(path: Path, header: Header) -> list[Range]:
    """Return the ranges to share among the workers. A file in gzip or UTF-16 is one range.

    A file of several ranges is refused here if it is cut off, before any work is spent on it.
    """
    is_sequential = files.compression(path) == "gz" or not header.encoding.startswith("utf-8")
    ranges = [Range.whole(path)] if is_sequential else files.split(path)
    if len(ranges) > 1 and CLOSE_ROOT not in files.tail(path):
        raise files.cut_off(path)
    return ranges


class _PendingXml:
    """XML that has been read and not yet handed on. It is kept small, however large one page's history is."""

    def __init__(self, path: Path) -> None:
        self.data = bytearray()
        self._path = path  # only for error messages
        self._is_skipping_text = False  # whether the next chunks continue an oversized text

    def add(self, chunk: bytes) -> None:
        """Append a chunk. After `shrink` has replaced an oversized text, drop the rest of that text."""
        if self._is_skipping_text:
            if b"<" not in chunk:  # a text escapes its own "<", so the next one begins its closing tag
                return
            chunk = chunk[chunk.index(b"<") :]
            self._is_skipping_text = False
        self.data += chunk

    def take_through(self, page_close: int) -> bytearray:
        """Remove and return everything up to and including the `</page>` that starts at `page_close`."""
        stop = page_close + len(CLOSE_PAGE)
        # Hand over the buffer itself, so that only the short remainder is copied.
        pages = self.data
        self.data = self.data[stop:]
        del pages[stop:]
        return pages

    def shrink(self) -> None:
        """Reduce the one unfinished page that is pending, and raise an error if it is still too large."""
        # Of the complete revisions, keep only the newest. Of those with the same time, that is the last.
        start = self.data.find(b"<revision>")
        stop = self.data.rfind(b"</revision>")
        if 0 <= start < stop:
            revisions = self.data[start:stop].split(b"</revision>")
            self.data[start:stop] = max(reversed(revisions), key=_timestamp)

        # An unfinished text is all that follows the last tag. If it is oversized, replace it by a filler that is just
        # over the limit, so that the scanner counts the page as too large.
        last_tag_end = self.data.find(b">", self.data.rfind(b"<"))
        text_start = last_tag_end + 1
        if last_tag_end >= 0 and len(self.data) - text_start > MAX_ESCAPED_BYTES:
            self.data[text_start:] = b"x" * (MAX_PAGE_BYTES + 1)
            self._is_skipping_text = True
        if len(self.data) > MAX_PENDING_BYTES:
            raise files.damaged(self._path, f"a page runs on for more than {MAX_PENDING_BYTES >> 20} MiB")


def _timestamp(revision: bytearray) -> bytes:
    """Return the timestamp in a revision's XML, which sorts as text, or no bytes if it has none."""
    match = re.search(rb"<timestamp>([^<]*)", revision)
    return match[1] if match else b""


def _as_utf8(path: Path, chunks: Iterator[bytes | None], encoding: str) -> Iterator[bytes | None]:
    """Recode chunks as UTF-8. The None at the range's end is dropped, since such a file is read as one range."""
    try:
        yield from (text.encode() for text in codecs.iterdecode(filter(None, chunks), encoding))
    except UnicodeError as error:
        raise files.damaged(path, error) from error


def page_batches(part: Range, header: Header, advance: Advance = files.ignore) -> Iterator[bytearray]:
    """Yield the XML of the pages that begin in a range, as UTF-8, in batches of a few megabytes of whole pages.

    `advance` is a callback for progress, which is told how many more bytes of the file have been read.
    """
    chunks: Iterator[bytes | None] = files.read_range(part, advance)
    if not header.encoding.startswith("utf-8"):
        chunks = _as_utf8(part.path, chunks, header.encoding)
    pending = _PendingXml(part.path)
    # Any range but the first may begin inside a page, which it must skip. The first keeps the header before its pages.
    has_started = part.start == 0
    flush_size = BATCH_BYTES  # the size at which the pending XML is next handed on, or shrunk
    for chunk in takewhile(lambda chunk: chunk is not None, chunks):
        pending.add(chunk or b"")  # the chunk is never None here, but the type checker cannot tell
        if not has_started:
            # Skip to the range's first page. Until it comes, keep only the last bytes, which may begin its tag.
            has_started = OPEN_PAGE in pending.data
            if has_started:
                del pending.data[: pending.data.index(OPEN_PAGE)]
            else:
                del pending.data[: -(len(OPEN_PAGE) - 1)]
        elif len(pending.data) >= flush_size:
            last_close = pending.data.rfind(CLOSE_PAGE)
            if last_close >= 0:
                yield pending.take_through(last_close)
            else:
                pending.shrink()
            flush_size = len(pending.data) + BATCH_BYTES

    last_close = pending.data.rfind(CLOSE_PAGE)
    if last_close >= 0:
        yield pending.take_through(last_close)
    # A whole dump ends by closing its root. For a file of several ranges, `plan_ranges` has checked that.
    if part == Range.whole(part.path) and CLOSE_ROOT not in pending.data:
        raise files.cut_off(part.path)
    yield from _last_page(pending, chunks, part.path)


def _last_page(pending: _PendingXml, later_chunks: Iterator[bytes | None], path: Path) -> Iterator[bytearray]:
    """Yield the page that a range ends in, if there is one, by reading on past the range.

    `pending` has the range's bytes after its last whole page. A page counts even if only the "<" of its opening tag is
    among them.
    """
    # An opening tag that began inside the range ends by this position. Read on while such a tag may be incomplete.
    latest_tag_end = len(pending.data) + len(OPEN_PAGE) - 1
    incomplete_tags = tuple(OPEN_PAGE[:size] for size in range(1, len(OPEN_PAGE)))
    while pending.data.endswith(incomplete_tags) and len(pending.data) <= latest_tag_end:
        chunk = next(later_chunks, None)
        if not chunk:
            break
        pending.add(chunk)
    page_start = pending.data.find(OPEN_PAGE, 0, latest_tag_end)
    if page_start < 0:
        return
    del pending.data[:page_start]

    search_start = 0
    shrink_size = len(pending.data) + BATCH_BYTES
    while (page_close := pending.data.find(CLOSE_PAGE, search_start)) < 0:
        if len(pending.data) >= shrink_size:
            pending.shrink()
            shrink_size = len(pending.data) + BATCH_BYTES
        # The closing tag may straddle two chunks.
        search_start = max(len(pending.data) - len(CLOSE_PAGE), 0)
        chunk = next(later_chunks, None)
        if not chunk:
            raise files.cut_off(path)
        pending.add(chunk)
    yield pending.take_through(page_close)
