"""Reading entities from Wikidata's JSON.

An official dump is one JSON array with an entity on each line. Such a file can be shared among workers by byte range,
and is read quickly by `lines` and `decode_lines`. `decode_any` streams any other layout, but only as a whole file.
An `advance` argument is a callback for progress, which is told how many more bytes of the file have been read.
`files.head` returns a file's first bytes, decompressed.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import ijson
import msgspec

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import files
from mboe_pipeline.dumps.files import Advance, Range

# Far above any real entity, and there only so that a file without line ends cannot fill the memory.
MAX_LINE_BYTES = 256 << 20
_MAX_FIRST_LINE_BYTES = 16 << 20
_SEPARATORS = b", \t\r\n"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_EMPTY_OBJECT = msgspec.Raw(b"{}")

Lines = list[bytes | memoryview]


class Entity(msgspec.Struct, gc=False):
    """A Wikidata entity. Its parts stay as JSON text, so that a caller decodes only those that it wants."""

    id: str
    sitelinks: msgspec.Raw = _EMPTY_OBJECT
    claims: msgspec.Raw = _EMPTY_OBJECT
    labels: msgspec.Raw = _EMPTY_OBJECT
    aliases: msgspec.Raw = _EMPTY_OBJECT
    descriptions: msgspec.Raw = _EMPTY_OBJECT


_decoder = msgspec.json.Decoder(Entity)


def has_one_entity_per_line(path: Path) -> bool:
    """Return whether a file's first line is one whole entity, after any line that only opens the array."""
    start = files.head(path, _MAX_FIRST_LINE_BYTES).removeprefix(_BYTE_ORDER_MARK).lstrip()
    after_bracket = re.sub(rb"\A\[[ \r]*\n\s*", b"", start)  # drop a first line that is only "["
    first_line = after_bracket.partition(b"\n")[0]
    try:
        return bool(_decoder.decode(first_line.strip(_SEPARATORS)))  # true for any entity, since anything else raises
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return False


def _split_lines(chunk: bytes) -> tuple[Lines, bytes]:
    """Return the lines that end in a chunk, as views that include their newline, and the bytes after the last one."""
    complete_lines: Lines = []
    view = memoryview(chunk)
    start = 0
    while (newline := chunk.find(b"\n", start)) >= 0:
        complete_lines.append(view[start : newline + 1])
        start = newline + 1
    return complete_lines, chunk[start:]


def lines(part: Range, advance: Advance = files.ignore) -> Iterator[Lines]:
    """Yield the lines that belong to one byte range of a file, in batches.

    A line belongs to the range that holds the newline before it, and the file's first line to the first range. So a
    range skips the line that it starts in, and reads past its own end to finish its last line.
    """
    unfinished: list[bytes] = []  # the pieces of the line that has not ended yet
    has_started = part.start == 0  # whether that line belongs to this range
    is_in_range = True  # false once the reading has gone past the range's end
    last_nonblank_byte = b"]"  # so that a range with no data is not taken to be cut off
    # This yields decompressed chunks up to the end of the file, with one None where the range ends.
    for chunk in files.read_range(part, advance):
        if chunk is None:  # the end of the range
            is_in_range = False
            if not has_started:
                break
            continue
        last_nonblank_byte = chunk.rstrip()[-1:] or last_nonblank_byte
        complete_lines, rest = _split_lines(chunk)
        if complete_lines:
            complete_lines[0] = b"".join([*unfinished, complete_lines[0]])
            if not is_in_range:
                yield complete_lines[:1]
                return
            yield complete_lines if has_started else complete_lines[1:]
            unfinished = []
            has_started = True
        unfinished.append(rest)
        if sum(map(len, unfinished)) > MAX_LINE_BYTES:
            raise files.damaged(part.path, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    if has_started:  # the file's last line, which has no newline and may be empty
        yield [b"".join(unfinished)]
    # A dump that was cut between two lines lacks only the bracket that closes its array.
    is_last_range = part.stop == part.path.stat().st_size
    if is_last_range and last_nonblank_byte != b"]" and files.head(part.path).lstrip().startswith(b"["):
        raise files.cut_off(part.path)


def _entity_json(line: bytes | memoryview) -> bytes | memoryview:
    """Return a line without the array's brackets and commas, which is empty if the line has no entity."""
    # Nearly every line of an official dump has this form, which needs no copy.
    if line[:1] == b"{" and line[-3:] == b"},\n":
        return line[:-2]
    text = bytes(line).strip(_SEPARATORS).removeprefix(_BYTE_ORDER_MARK)
    return b"" if text == b"[" else text.removesuffix(b"]")


def decode_lines(path: Path, batches: Iterable[Lines]) -> Iterator[Entity]:
    """Yield the entity on each line that has one. `path` is only for the error about a line that cannot be read."""
    for batch in batches:
        for text in filter(None, map(_entity_json, batch)):
            try:
                yield _decoder.decode(text)
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                if "truncated" in str(error):  # msgspec's word for JSON that ends too early
                    raise files.cut_off(path) from error
                cause = f"the line that starts {bytes(text[:50])!r} is not an entity ({error})"
                raise files.damaged(path, cause) from error


def decode_any(path: Path, advance: Advance = files.ignore) -> Iterator[Entity]:
    """Yield the entities of a JSON file, however its lines are broken.

    The file may be an array of entities, the API's `{"entities": …}`, or entities one after another.
    """
    start = files.head(path).lstrip()
    # A syntax error after the last chunk means that the file is cut off, and an earlier one that it is damaged.
    has_read_all = False

    def chunks() -> Iterator[bytes]:
        """Yield the file's decompressed chunks, and set `has_read_all` after the last."""
        nonlocal has_read_all
        yield from files.read_whole(path, advance)
        has_read_all = True

    stream = ijson.from_iter(chunks())
    # The API's "entities" is an object keyed by ID or an array, and the group captures its opening bracket.
    api_wrapper = re.search(rb'"entities"\s*:\s*([{\[])', start[:1000])
    # In ijson's paths, "item" stands for each element of an array, and "" for the top level.
    if not api_wrapper:
        objects = ijson.items(stream, "item" if start.startswith(b"[") else "", multiple_values=True)
    elif api_wrapper[1] == b"{":
        objects = (entity for _, entity in ijson.kvitems(stream, "entities"))
    else:
        objects = ijson.items(stream, "entities.item")
    try:
        # ijson gives dicts, and an `Entity` holds JSON text, so each is encoded again.
        yield from (_decoder.decode(msgspec.json.encode(entity)) for entity in objects)
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0]
        raise (files.cut_off(path) if has_read_all else files.damaged(path, cause)) from error
    except msgspec.ValidationError as error:
        raise MboeError(
            f"{path} is JSON, but not Wikidata's: {error}. Give a dump such as latest-all.json.gz."
        ) from error
