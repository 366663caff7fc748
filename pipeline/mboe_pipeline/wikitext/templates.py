"""Expanding the templates whose output is known. `templates.toml` describes the patterns.

Telling a page's infobox from its other templates, on a wiki of any language.

It is the first template whose name begins with "Infobox". Failing one, it is the first that begins a line and sets
several fields, each on a line of its own. Either stands above the first heading.
"""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import ascii_array, copy, find, find_word, starts_with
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
from mboe_pipeline.wikitext.syntax import ARTICLE, LANGUAGE, Syntax
from mboe_pipeline.wikitext.titles import parse_title, write_title

MIN_FIELDS = 4
INFOBOX = ascii_array("infobox")
HEADING = ascii_array("\n==")


@routine
def is_called_infobox(work: Array, start: int, stop: int) -> bool:
    matched = 0
    while matched < len(INFOBOX) and start + matched < stop and work[start + matched] | 32 == INFOBOX[matched]:
        matched += 1
    return matched == len(INFOBOX)


@routine
def has_lines_of_fields(work: Array, start: int, stop: int) -> bool:
    fields = 0
    while start < stop and fields < MIN_FIELDS:
        end = find(work, 10, start, stop)
        fields += find(work, ord("="), start, end) < end
        start = end + 1
    return fields == MIN_FIELDS


@routine
def note_infobox(syntax: Syntax, buffers: Buffers, state: State, start: int) -> None:
    """Consider the template that runs from its opening braces at `start` to the head."""
    work = buffers.work
    names = buffers.infoboxes
    pipe = find(work, ord("|"), start, state.head)
    first, last = trimmed(work, start + 2, pipe)
    is_called = is_called_infobox(work, first, last)
    begins_line = start == 0 or work[start - 1] == 10 or work[start - 1] == HOLE
    if not is_called and (state.infobox or not begins_line or not has_lines_of_fields(work, pipe, state.head)):
        return
    is_below_lead = find_word(work, HEADING, 0, start) < start
    state.infobox_settled = is_called or is_below_lead
    kind, first, last = parse_title(syntax.names, work, first, last, buffers.title)
    if kind == ARTICLE and not is_below_lead:
        at = names.offsets[state.page]
        state.infobox = write_title(syntax.initials, buffers.title, first, last, names.data, at) - at
    elif not is_called:
        # Each search for a heading reads the page so far, so there must be few.
        state.infobox_settled = True


PIPE_TEMPLATE = ascii_array("!")


@routine
def next_argument(work: Array, start: int, stop: int) -> tuple[int, int]:
    """Where the argument at `start` has its first "=" (else -1), and where it ends. Links hide both marks."""
    equals = -1
    links = 0
    at = start
    while at < stop and (links or work[at] != ord("|")):
        if work[at] == ESCAPE and at + 1 < stop:
            at += 1
        elif starts_with(work, OPEN_LINK, at, stop):
            links = links + 1
            at = at + 1
        elif links and starts_with(work, CLOSE_LINK, at, stop):
            links = links - 1
            at = at + 1
        elif work[at] == ord("=") and not links and equals < 0:
            equals = at
        at += 1
    return equals, at


@routine
def argument(work: Array, start: int, stop: int, name: Array) -> tuple[int, int]:
    """The trimmed value of the argument with this name or position. The last one wins, and a missing one is empty."""
    wanted = 0
    for byte in name:
        wanted = 10 * wanted + byte - ord("0") if wanted >= 0 and ord("0") <= byte <= ord("9") else -1
    found = (start, start)
    position = 0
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
    colon = find(work, ord(":"), start, pipe)
    hyphen = find(work, ord("-"), start, pipe)
    if pattern == ABSENT and colon < pipe:
        return look_up(names, domains.FUNCTION, work, start, colon), colon + 1
    if pattern == ABSENT and hyphen < pipe:
        pattern = look_up(names, domains.TEMPLATE_FAMILY, work, start, hyphen)
    return pattern, pipe + 1


@routine
def put_text(data: Array, start: int, stop: int, work: Array, state: State, end: int) -> int:
    state.budget -= stop - start
    return copy(data, start, stop, work, end) if state.budget >= 0 else end


@routine
def put_every_argument(work: Array, state: State, start: int, stop: int, end: int) -> int:
    """Write the arguments that have no name, one after another, and blank them."""
    while start < stop:
        equals, after = next_argument(work, start, stop)
        if equals < 0:
            first, last = trimmed(work, start, after)
            end = put_text(work, first, last, work, state, end)
            work[first:last] = 32
        start = after + 1
    return end


@routine
def after_condition(patterns: Array, at: int) -> int:
    """The end of the condition whose text starts at `at`."""
    depth = 1
    while depth:
        depth += (patterns[at] == ord("{")) - (patterns[at] == ord("}"))
        at += 1
    return at


@routine
def expand(syntax: Syntax, buffers: Buffers, state: State, pattern: int, span: tuple[int, int, int]) -> int:
    """Write the pattern's output after the template, blank the arguments that it used, and return the output's end.

    `span` has where the template's name starts, where its arguments start, and where they end.
    """
    patterns = syntax.patterns
    work = buffers.work
    spans = buffers.spans
    (name, start, stop) = span
    end = stop
    used = 0
    while patterns[pattern] != 0 and state.budget >= 0:
        if patterns[pattern] != ord("{"):
            end = end if patterns[pattern] == ord("}") else put_text(patterns, pattern, pattern + 1, work, state, end)
            pattern += 1
            continue
        is_negated = patterns[pattern + 1] == ord("~")
        close = choices = pattern + 1 + is_negated
        while patterns[close] != ord("}") and patterns[close] != ord("?"):
            close += 1
        pattern = close + 1
        table = find(patterns, ord("@"), choices, close)
        if patterns[choices] == ord("*"):
            end = put_every_argument(work, state, start, stop, end)
            continue
        if patterns[choices] == ord("="):
            first, last = trimmed(work, name, start - 1)
        else:
            first, last = placeholder(syntax.names, patterns[choices:table], work, start, stop)
        word = ABSENT
        if table < close and first < last:
            word = look_up(syntax.names, domains.WORDS + patterns[table + 1], work, first, last)
        if patterns[close] == ord("?"):
            holds = word != ABSENT if table < close else first < last
            pattern = pattern if holds != is_negated else after_condition(patterns, pattern)
        elif word != ABSENT:
            end = put_text(patterns, word, find(patterns, 0, word, len(patterns)), work, state, end)
        else:
            end = put_text(work, first, last, work, state, end)
            spans[used, 0] = first
            spans[used, 1] = last
            used = used + 1
    for number in range(used):
        work[spans[number, 0] : spans[number, 1]] = 32
    # Arguments that were left out leave spaces at the end of a pattern such as "{1} {2} {3}".
    while end > stop + 1 and work[end - 1] == 32:
        end -= 1
    return end


@routine
def close_template(syntax: Syntax, buffers: Buffers, state: State, start: int, braces: int) -> None:
    """Replace the template that runs from its opening braces at `start` to the head by its output, or by a hole."""
    work = buffers.work
    inside = start + braces
    stop = state.head
    if not state.infobox_settled and state.depth == 1 and braces == 2:
        note_infobox(syntax, buffers, state, start)
    pattern, arguments = pattern_of(syntax.names, work, inside, stop) if braces == 2 else (ABSENT, stop)
    end = stop if pattern == ABSENT else expand(syntax, buffers, state, pattern, (inside, arguments, stop))
    set_aside(work, buffers.asides, state, inside, stop, TEMPLATE)
    if end > stop:
        state.head = copy(work, stop, end, work, start)
    else:
        work[start] = PIPE if stop == inside + 1 and starts_with(work, PIPE_TEMPLATE, inside, stop) else HOLE
        state.head = start + 1
