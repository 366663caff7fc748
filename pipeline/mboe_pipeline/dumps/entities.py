"""Items and their sitelinks, from Wikidata's JSON in any framing."""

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
_BETWEEN = b", \t\r\n"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_NONE = msgspec.Raw(b"{}")

Lines = list[bytes | memoryview]


class Entity(msgspec.Struct, gc=False):
    """The parts stay as JSON, and are decoded only if they are wanted."""

    id: str
    sitelinks: msgspec.Raw = _NONE
    claims: msgspec.Raw = _NONE
    labels: msgspec.Raw = _NONE
    aliases: msgspec.Raw = _NONE
    descriptions: msgspec.Raw = _NONE


_decoder = msgspec.json.Decoder(Entity)


def has_an_entity_a_line(path: Path) -> bool:
    first = files.head(path, 16 << 20).removeprefix(_BYTE_ORDER_MARK).lstrip()
    first = re.sub(rb"\A\[[ \r]*\n\s*", b"", first).partition(b"\n")[0]
    try:
        return bool(_decoder.decode(first.strip(_BETWEEN)))
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return False


def _split(chunk: bytes) -> tuple[Lines, bytes]:
    """The lines that end in a chunk, without copying them, and what follows the last."""
    whole: Lines = []
    view = memoryview(chunk)
    start = 0
    while stop := chunk.find(b"\n", start) + 1:
        whole.append(view[start:stop])
        start = stop
    return whole, chunk[start:]


def lines(part: Range, advance: Advance = files.ignore) -> Iterator[Lines]:
    """The lines that follow a line end inside the range, and the file's first line if the range starts there."""
    pending: list[bytes] = []
    started = part.start == 0
    inside = True
    last = b"]"
    for chunk in files.read_range(part, advance):
        if chunk is None:
            inside = False
            if not started:
                break
            continue
        last = chunk.rstrip()[-1:] or last
        whole, rest = _split(chunk)
        if whole:
            whole[0] = b"".join([*pending, whole[0]])
            if not inside:
                yield whole[:1]
                return
            yield whole if started else whole[1:]
            pending = []
            started = True
        pending.append(rest)
        if sum(map(len, pending)) > MAX_LINE_BYTES:
            raise files.damaged(part.path, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    if started:
        yield [b"".join(pending)]
    # A dump that was cut between two lines lacks only its closing bracket.
    if part.stop == part.path.stat().st_size and last != b"]" and files.head(part.path).lstrip().startswith(b"["):
        raise files.cut_off(part.path)


def _entity_in(line: bytes | memoryview) -> bytes | memoryview:
    """A line without the array's brackets and commas. Wikidata's own lines need no copy."""
    if line[:1] == b"{" and line[-3:] == b"},\n":
        return line[:-2]
    text = bytes(line).strip(_BETWEEN).removeprefix(_BYTE_ORDER_MARK)
    return b"" if text == b"[" else text.removesuffix(b"]")


def decode_lines(path: Path, batches: Iterable[Lines]) -> Iterator[Entity]:
    for batch in batches:
        for text in filter(None, map(_entity_in, batch)):
            try:
                yield _decoder.decode(text)
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                if "truncated" in str(error):
                    raise files.cut_off(path) from error
                cause = f"the line that starts {bytes(text[:50])!r} is not an entity ({error})"
                raise files.damaged(path, cause) from error


def decode_any(path: Path, advance: Advance = files.ignore) -> Iterator[Entity]:
    """An array of entities, the API's `{"entities": …}`, or entities one after another, however they are laid out."""
    start = files.head(path).lstrip()
    ended = False

    def chunks() -> Iterator[bytes]:
        nonlocal ended
        yield from files.read_whole(path, advance)
        ended = True

    stream = ijson.from_iter(chunks())
    if wrapper := re.search(rb'"entities"\s*:\s*([{\[])', start[:1000]):
        is_map = wrapper[1] == b"{"
        found = (
            (entity for _, entity in ijson.kvitems(stream, "entities"))
            if is_map
            else ijson.items(stream, "entities.item")
        )
    else:
        found = ijson.items(stream, "item" if start.startswith(b"[") else "", multiple_values=True)
    try:
        yield from (_decoder.decode(msgspec.json.encode(entity)) for entity in found)
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0]
        raise files.cut_off(path) if ended else files.damaged(path, cause) from error
    except msgspec.ValidationError as error:
        raise MboeError(
            f"{path} is JSON, but not Wikidata's: {error}. Give a dump such as latest-all.json.gz."
        ) from error
