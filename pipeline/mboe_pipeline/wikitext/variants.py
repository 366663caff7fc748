"""The markup of wikis that convert between scripts: `-{text}-`, `-{R|text}-` and `-{zh-hans:a;zh-hant:b}-`."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import copy, find
from mboe_pipeline.wikitext.names import ABSENT, VARIANT, Names, look_up
from mboe_pipeline.wikitext.page import State, byte_set, is_alphanumeric, trimmed

SHOWS_NOTHING = byte_set(b"HT-")
MAX_LABEL_BYTES = 64


@routine
def after_variant(names: Names, work: Array, start: int, stop: int) -> int:
    """The position after `zh-hans:` or `source=>zh-hans:` at `start`, or -1 if no rule starts there."""
    limit = min(stop, start + MAX_LABEL_BYTES)
    colon = find(work, ord(":"), start, limit)
    arrow = find(work, ord(">"), start, colon)
    if colon == limit or look_up(names, VARIANT, work, arrow + 1 if arrow < colon else start, colon) == ABSENT:
        return -1
    return colon + 1


@routine
def shown(names: Names, work: Array, start: int, stop: int) -> tuple[int, int]:
    """The span that a reader sees. Of several variants, that is the first."""
    at = start
    while at < stop and (is_alphanumeric(work[at]) or work[at] in (32, ord(";"), ord("-"))):
        at += 1
    if at < stop and work[at] == ord("|"):
        for flag in range(start, at):
            if work[flag] == ord("R"):
                return at + 1, stop
            if SHOWS_NOTHING[work[flag]] and not is_alphanumeric(work[flag + 1]):
                return start, start
        start = at + 1
    first = after_variant(names, work, start, stop)
    if first < 0:
        return start, stop
    stop = trimmed(work, first, stop)[1]
    last = find(work, ord(";"), first, stop)
    while last < stop - 1 and after_variant(names, work, last + 1, stop) < 0:
        last = find(work, ord(";"), last + 1, stop)
    return trimmed(work, first, last)


@routine
def close_conversion(names: Names, work: Array, state: State, start: int) -> None:
    first, last = shown(names, work, start + 2, state.head)
    state.budget -= last - first
    state.head = copy(work, first, last, work, start)
