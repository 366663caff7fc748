"""Expanding the few templates whose output is known. `templates.toml` describes the patterns."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import ascii_array, copy, find, starts_with
from mboe_pipeline.wikitext import names as domains
from mboe_pipeline.wikitext.names import ABSENT, Names, look_up
from mboe_pipeline.wikitext.page import (
    CLOSE_LINK,
    ESCAPE,
    HOLE,
    OPEN_LINK,
    PIPE,
    TEMPLATE,
    Buffers,
    State,
    set_aside,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import LANGUAGE, Syntax

MAX_PLACEHOLDERS = 16
PIPE_TEMPLATE = ascii_array("!")


@routine
def next_argument(work: Array, start: int, stop: int) -> tuple[int, int]:
    """Where the argument at `start` has its first "=" (else -1), and where it ends. Links hide both marks."""
    equals, links, at = -1, 0, start
    while at < stop and (links or work[at] != ord("|")):
        if work[at] == ESCAPE and at + 1 < stop:
            at += 1
        elif starts_with(work, OPEN_LINK, at, stop):
            links, at = links + 1, at + 1
        elif links and starts_with(work, CLOSE_LINK, at, stop):
            links, at = links - 1, at + 1
        elif work[at] == ord("=") and not links and equals < 0:
            equals = at
        at += 1
    return equals, at


@routine
def argument(work: Array, start: int, stop: int, name: Array) -> tuple[int, int]:
    """The trimmed value of the argument with this name or position. The last one wins, and a missing one is empty."""
    wanted = name[0] - ord("0") if len(name) == 1 and ord("1") <= name[0] <= ord("9") else -1
    found, position = (start, start), 0
    while start < stop:
        equals, end = next_argument(work, start, stop)
        if equals < 0:
            position += 1
            if position == wanted:
                found = trimmed(work, start, end)
        else:
            first, last = trimmed(work, start, equals)
            if last - first == len(name) and starts_with(work, name, first, last):
                found = trimmed(work, equals + 1, end)
        start = end + 1
    return found


@routine
def placeholder(names: Names, choices: Array, work: Array, start: int, stop: int) -> tuple[int, int]:
    """The first argument that is not empty among `a|b|c`. `!a` also passes over a language code."""
    at = 0
    while at < len(choices):
        end = find(choices, ord("|"), at, len(choices))
        careful = choices[at] == ord("!")
        first, last = argument(work, start, stop, choices[at + careful : end])
        if first < last and not (
            careful and work[first] >= ord("a") and look_up(names, domains.PREFIX, work, first, last) == LANGUAGE
        ):
            return first, last
        at = end + 1
    return start, start


@routine
def pattern_of(names: Names, work: Array, start: int, stop: int) -> tuple[int, int]:
    """The template's pattern, or ABSENT, and where its arguments begin."""
    pipe = find(work, ord("|"), start, stop)
    pattern = look_up(names, domains.TEMPLATE, work, start, pipe)
    colon, hyphen = find(work, ord(":"), start, pipe), find(work, ord("-"), start, pipe)
    if pattern == ABSENT and colon < pipe:
        return look_up(names, domains.FUNCTION, work, start, colon), colon + 1
    if pattern == ABSENT and hyphen < pipe:
        pattern = look_up(names, domains.TEMPLATE_FAMILY, work, start, hyphen)
    return pattern, pipe + 1


@routine
def expand(syntax: Syntax, buffers: Buffers, state: State, pattern: int, start: int, stop: int) -> int:
    """Write the pattern's output after `stop`, blank the arguments that it used, and return the output's end."""
    patterns, work, spans = syntax.patterns, buffers.work, buffers.spans
    end, used = stop, 0
    while patterns[pattern] != 0 and state.budget >= 0:
        if patterns[pattern] == ord("{"):
            close = find(patterns, ord("}"), pattern, len(patterns))
            first, last = placeholder(syntax.names, patterns[pattern + 1 : close], work, start, stop)
            spans[used, 0], spans[used, 1] = first, last
            used, pattern = used + 1, close + 1
            state.budget -= last - first
            if state.budget >= 0:
                end = copy(work, first, last, work, end)
        else:
            work[end] = patterns[pattern]
            end, pattern = end + 1, pattern + 1
            state.budget -= 1
    for span in range(used):
        for at in range(spans[span, 0], spans[span, 1]):
            work[at] = 32
    # Arguments that were left out leave spaces at the end of a pattern such as "{1} {2} {3}".
    while end > stop + 1 and work[end - 1] == 32:
        end -= 1
    return end


@routine
def close_template(syntax: Syntax, buffers: Buffers, state: State, start: int, braces: int) -> None:
    """Replace the template that runs from its opening braces at `start` to the head by its output, or by a hole."""
    work, inside, stop = buffers.work, start + braces, state.head
    pattern, arguments = pattern_of(syntax.names, work, inside, stop) if braces == 2 else (ABSENT, stop)
    end = stop if pattern == ABSENT else expand(syntax, buffers, state, pattern, arguments, stop)
    set_aside(work, buffers.asides, state, inside, stop, TEMPLATE)
    if end > stop:
        state.head = copy(work, stop, end, work, start)
    else:
        work[start] = PIPE if stop == inside + 1 and starts_with(work, PIPE_TEMPLATE, inside, stop) else HOLE
        state.head = start + 1
