"""Items and their sitelinks, from Wikidata's JSON in any framing."""

import io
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


class Entity(msgspec.Struct, gc=False):
    """Only these fields are built. The rest of an entity, which is nearly all of it, is skipped."""

    id: str
    sitelinks: msgspec.Raw = _NONE


_decoder = msgspec.json.Decoder(Entity)


def has_an_entity_a_line(path: Path) -> bool:
    first = files.head(path, 16 << 20).removeprefix(_BYTE_ORDER_MARK).lstrip()
    first = re.sub(rb"\A\[[ \r]*\n\s*", b"", first).partition(b"\n")[0]
    try:
        return bool(_decoder.decode(first.strip(_BETWEEN)))
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return False


def lines(part: Range, advance: Advance = files.ignore) -> Iterator[list[bytes]]:
    """The lines that follow a line end inside the range, and the file's first line if the range starts there."""
    pending: list[bytes] = []
    started, inside, last = part.start == 0, True, b"]"
    for chunk in files.read_range(part, advance):
        if chunk is None:
            inside = False
            if not started:
                break
            continue
        last = chunk.rstrip()[-1:] or last
        # This finds line ends several times as fast as `split`.
        whole = io.BytesIO(chunk).readlines()
        rest = whole.pop() if whole and not chunk.endswith(b"\n") else b""
        if whole:
            whole[0] = b"".join([*pending, whole[0]])
            if not inside:
                yield whole[:1]
                return
            yield whole if started else whole[1:]
            pending, started = [], True
        pending.append(rest)
        if sum(map(len, pending)) > MAX_LINE_BYTES:
            raise files.damaged(part.path, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    if started:
        yield [b"".join(pending)]
    # A dump that was cut between two lines lacks only its closing bracket.
    if part.stop == part.path.stat().st_size and last != b"]" and files.head(part.path).lstrip().startswith(b"["):
        raise files.cut_off(part.path)


def decode_lines(path: Path, batches: Iterable[list[bytes]]) -> Iterator[Entity]:
    for batch in batches:
        for line in batch:
            text = line.strip(_BETWEEN).removeprefix(_BYTE_ORDER_MARK)
            if text in (b"", b"[", b"]"):
                continue
            try:
                yield _decoder.decode(text.removesuffix(b"]"))
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                if "truncated" in str(error):
                    raise files.cut_off(path) from error
                raise files.damaged(path, f"the line that starts {text[:50]!r} is not an entity ({error})") from error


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
