"""HTML entities and tags."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import numeric_reference
from mboe_pipeline.wikitext.names import ABSENT, ENTITY, TAG, Names, look_up
from mboe_pipeline.wikitext.page import is_alphanumeric


@routine
def entity(names: Names, data: Array, start: int, stop: int) -> tuple[int, int]:
    """The characters of the entity at `start`, a second one in the high half, and its end. ABSENT if it is none."""
    if start + 1 < stop and data[start + 1] == ord("#"):
        point, after = numeric_reference(data, start, stop)
        return (point, after) if (point >= 32 and point != 0x7F) or point in (9, 10) else (ABSENT, start)
    at = start + 1
    while at < stop and is_alphanumeric(data[at]):
        at += 1
    if at == stop or data[at] != ord(";"):
        return ABSENT, start
    return look_up(names, ENTITY, data, start + 1, at), at + 1


@routine
def tag(names: Names, data: Array, start: int, stop: int) -> tuple[int, bool, int]:
    """The tag at `start` (its number << 8 | its kind, or ABSENT), whether it is a closing one, and its end."""
    closing = start + 1 < stop and data[start + 1] == ord("/")
    first = at = start + 1 + closing
    while at < stop and (is_alphanumeric(data[at]) or data[at] == ord("-")):
        at += 1
    if at in (first, stop) or not (data[at] <= 32 or data[at] == ord("/") or data[at] == ord(">")):
        return ABSENT, closing, start
    known = look_up(names, TAG, data, first, at)
    # Stopping at the next "<" keeps a page of unclosed tags linear.
    while known != ABSENT and at < stop and data[at] != ord("<"):
        if data[at] == ord(">"):
            return known, closing, at + 1
        at += 1
    return ABSENT, closing, start
