"""What the preprocessor does when a template closes: expand it if its output is known, and note the page's infobox.

The template is the last thing in `work`, the UTF-8 of the page so far. It runs from its opening braces to
`state.work_end`, without its closing braces, and any templates inside it have been replaced already. In `work`, the
byte HOLE marks where something was removed, ESCAPE makes the next byte plain text, and PIPE is a "|" that does not
split arguments.

A known template has a *pattern*: its output as wikitext, with *placeholders* in braces (see also `templates.toml`).

    {1}, {label}   an argument, by position or by name
    {label|1}      the first of these that is not empty; {!1|2} also passes over a language code in argument 1
    {2@unit}       what the word list "unit" has for the argument, or else the argument
    {2?text}       a condition: the text, if the argument is not empty; {2@unit?text}, if it is in the list
    {~2?text}      the text, if not
    {*}            all the arguments that have no name
    {=}            the template's own name

`syntax.patterns` holds all the patterns and the word lists' entries, each ended by a zero, with each list's name as one
byte. The table `syntax.names` says where each starts. `state.budget` is the number of bytes that expansion may still
write. `find` and `find_word` return the end of their span if they find nothing.

A *domain* is a kind of name in that table, such as templates or link prefixes. `look_up` searches one domain, and
returns ABSENT for an unknown name.

A page's *infobox* is the first template whose name begins with "Infobox". Failing one, it is the first that begins a
line and sets several fields, each on a line of its own, which works in any language. Either must be in the *lead*,
above the first heading.
"""

from mboe_core.native.jit import Array, routine
from mboe_core.native.name_table import ABSENT, NameTable, look_up
from mboe_core.native.utf8 import LOWER_CASE_BIT, ascii_array, copy, find, find_word, starts_with
from mboe_pipeline.wikitext import names as domains
from mboe_pipeline.wikitext.page import (
    CLOSE_LINK,
    ESCAPE,
    HOLE,
    NEWLINE,
    OPEN_LINK,
    PIPE,
    SPACE,
    TEMPLATE,
    Buffers,
    State,
    set_aside,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import ARTICLE, LANGUAGE, Syntax
from mboe_pipeline.wikitext.titles import parse_title, write_title

MIN_INFOBOX_FIELDS = 4
INFOBOX = ascii_array("infobox")
HEADING = ascii_array("\n==")
PIPE_TEMPLATE = ascii_array("!")


@routine
def is_called_infobox(work: Array, start: int, stop: int) -> bool:
    """Return whether the name `work[start:stop]` begins with "infobox", in any case."""
    matched = 0  # the number of letters that match. LOWER_CASE_BIT makes an ASCII letter lower case.
    while (
        matched < len(INFOBOX) and start + matched < stop and work[start + matched] | LOWER_CASE_BIT == INFOBOX[matched]
    ):
        matched += 1
    return matched == len(INFOBOX)


@routine
def has_lines_of_fields(work: Array, start: int, stop: int) -> bool:
    """Return whether at least MIN_INFOBOX_FIELDS lines of a span have an "="."""
    field_count = 0
    while start < stop and field_count < MIN_INFOBOX_FIELDS:
        line_stop = find(work, NEWLINE, start, stop)
        has_equals = find(work, ord("="), start, line_stop) < line_stop
        field_count += has_equals
        start = line_stop + 1
    return field_count == MIN_INFOBOX_FIELDS


@routine
def note_infobox(syntax: Syntax, buffers: Buffers, state: State, start: int) -> None:
    """If the template whose "{{" is at `start` is the page's best infobox so far, put its name in `buffers.infoboxes`.

    `state.infobox_bytes` becomes the name's length, and `state.infobox_settled` is set when the search is over.
    """
    work = buffers.work
    infoboxes = buffers.infoboxes
    pipe = find(work, ord("|"), start, state.work_end)
    name_start, name_stop = trimmed(work, start + 2, pipe)
    has_infobox_name = is_called_infobox(work, name_start, name_stop)
    begins_line = start == 0 or work[start - 1] == NEWLINE or work[start - 1] == HOLE
    # A template of another name counts only if no infobox has been found yet, and if it is laid out like one.
    if not has_infobox_name and (
        state.infobox_bytes or not begins_line or not has_lines_of_fields(work, pipe, state.work_end)
    ):
        return
    is_below_lead = find_word(work, HEADING, 0, start) < start
    state.infobox_settled = has_infobox_name or is_below_lead
    # The name is normalised like a link's target. ARTICLE means that it is valid and has no namespace.
    kind, title_start, title_stop = parse_title(syntax.names, work, name_start, name_stop, buffers.title)
    if kind == ARTICLE and not is_below_lead:
        # Copy the name to this page's row of the column, with its first letter capitalised.
        out_start = infoboxes.offsets[state.page]
        out_end = write_title(syntax.initials, buffers.title, title_start, title_stop, infoboxes.data, out_start)
        state.infobox_bytes = out_end - out_start
    elif not has_infobox_name:
        # The template's name is unusable, or the lead is over. Stop looking for an infobox, since each search for a
        # heading reads the whole page so far, and a page of many such templates would take quadratic time.
        state.infobox_settled = True


@routine
def split_argument(work: Array, start: int, stop: int) -> tuple[int, int]:
    """Return where the argument at `start` has its first "=" (-1 if it has no name), and where the argument ends.

    It ends at the next "|" or at `stop`. A "|" or "=" that is escaped or inside a wikilink does not count.
    """
    equals = -1
    open_links = 0
    position = start
    while position < stop and (open_links or work[position] != ord("|")):
        # An escaped byte, "[[" and "]]" each take two bytes, so their branches move on by an extra one.
        if work[position] == ESCAPE and position + 1 < stop:
            position += 1
        elif starts_with(work, OPEN_LINK, position, stop):
            open_links = open_links + 1
            position = position + 1
        elif open_links and starts_with(work, CLOSE_LINK, position, stop):
            open_links = open_links - 1
            position = position + 1
        elif work[position] == ord("=") and not open_links and equals < 0:
            equals = position
        position += 1
    return equals, position


@routine
def find_argument(work: Array, start: int, stop: int, name: Array) -> tuple[int, int]:
    """Return the trimmed span of an argument's value, among the arguments in `work[start:stop]`.

    `name` is the argument's name, or the digits of its position. The last match wins, and a missing argument is empty.
    """
    # Read `name` as a number, which is -1 if it has anything but digits.
    wanted_number = 0
    for byte in name:
        is_number = wanted_number >= 0 and ord("0") <= byte <= ord("9")
        wanted_number = 10 * wanted_number + byte - ord("0") if is_number else -1

    value = (start, start)
    unnamed_count = 0
    while start < stop:
        equals, argument_stop = split_argument(work, start, stop)
        if equals < 0:
            unnamed_count += 1
            if unnamed_count == wanted_number:
                value = trimmed(work, start, argument_stop)
        else:
            name_start, name_stop = trimmed(work, start, equals)
            if name_stop - name_start == len(name) and starts_with(work, name, name_start, name_stop):
                value = trimmed(work, equals + 1, argument_stop)
        start = argument_stop + 1
    return value


@routine
def choose_argument(names: NameTable, choices: Array, work: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the span of the first value that is not empty, of the arguments that `choices` names as in "label|!1|2".

    The template's arguments are `work[start:stop]`. A choice marked "!" is passed over if its value is a language code.
    If no choice is left, the span is empty.
    """
    choice_start = 0
    while choice_start < len(choices):
        choice_stop = find(choices, ord("|"), choice_start, len(choices))
        skips_language = choices[choice_start] == ord("!")
        name_start = choice_start + skips_language  # after the "!", if there is one
        value_start, value_stop = find_argument(work, start, stop, choices[name_start:choice_stop])
        # A language code is a link prefix of the kind LANGUAGE, like the "it" of [[it:Roma]]. The look-up ignores case,
        # but a capitalised value such as "It" is a title. ASCII's capitals come before "a", so `>=` rules those out.
        if value_start < value_stop and not (
            skips_language
            and work[value_start] >= ord("a")
            and look_up(names, domains.PREFIX, work, value_start, value_stop) == LANGUAGE
        ):
            return value_start, value_stop
        choice_start = choice_stop + 1
    return start, start


@routine
def find_pattern(names: NameTable, work: Array, start: int, stop: int) -> tuple[int, int]:
    """Return where a template's pattern starts in `syntax.patterns`, or ABSENT, and where its arguments start.

    `work[start:stop]` is what stands between the braces. A name that is not known itself may be a parser function, as
    in "formatnum:1234", or belong to a family, as "lang-fr" does.
    """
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
def put_output(data: Array, start: int, stop: int, work: Array, state: State, output_end: int) -> int:
    """Copy a span of `data` to `work[output_end:]`, and return the output's new end.

    The span is charged to `state.budget`. If that makes the budget negative, nothing is copied.
    """
    state.budget -= stop - start
    return copy(data, start, stop, work, output_end) if state.budget >= 0 else output_end


@routine
def put_unnamed_arguments(work: Array, state: State, start: int, stop: int, output_end: int) -> int:
    """Append the unnamed arguments in `work[start:stop]` to the output, for `{*}`, and return the output's new end.

    The originals are overwritten with spaces, so that their links are not counted twice.
    """
    while start < stop:
        equals, argument_stop = split_argument(work, start, stop)
        if equals < 0:
            value_start, value_stop = trimmed(work, start, argument_stop)
            output_end = put_output(work, value_start, value_stop, work, state, output_end)
            work[value_start:value_stop] = SPACE
        start = argument_stop + 1
    return output_end


@routine
def skip_condition(patterns: Array, position: int) -> int:
    """Return the position after the "}" that closes a condition, whose text starts at `position`."""
    depth = 1
    while depth:
        depth += (patterns[position] == ord("{")) - (patterns[position] == ord("}"))  # by 1, -1 or 0
        position += 1
    return position


@routine
def expand(syntax: Syntax, buffers: Buffers, state: State, position: int, span: tuple[int, int, int]) -> int:
    """Fill in the pattern at `syntax.patterns[position]`. Write the output after the template, and return its end.

    `span` has three positions in `work`: where the template's name starts, where its arguments start, and where they
    end. The arguments that were used are overwritten with spaces, so that their links are not counted twice.
    """
    patterns = syntax.patterns
    work = buffers.work
    used_arguments = buffers.used_arguments
    name_start, arguments_start, stop = span
    output_end = stop
    used_count = 0
    while patterns[position] != 0 and state.budget >= 0:
        # Copy plain text. A "}" here closes a condition that held.
        if patterns[position] != ord("{"):
            if patterns[position] != ord("}"):
                output_end = put_output(patterns, position, position + 1, work, state, output_end)
            position += 1
            continue

        # Parse the placeholder's head: "{", perhaps "~", the choices, perhaps "@" and a list, and then "}" or "?".
        is_negated = patterns[position + 1] == ord("~")
        head_stop = choices_start = position + 1 + is_negated
        while patterns[head_stop] != ord("}") and patterns[head_stop] != ord("?"):
            head_stop += 1
        position = head_stop + 1
        choices_stop = find(patterns, ord("@"), choices_start, head_stop)
        has_list = choices_stop < head_stop

        # Find the value, and any entry that the word list has for it.
        if patterns[choices_start] == ord("*"):
            output_end = put_unnamed_arguments(work, state, arguments_start, stop, output_end)
            continue
        if patterns[choices_start] == ord("="):
            # The template's name ends at the "|" or ":" before its arguments.
            value_start, value_stop = trimmed(work, name_start, arguments_start - 1)
        else:
            choices = patterns[choices_start:choices_stop]
            value_start, value_stop = choose_argument(syntax.names, choices, work, arguments_start, stop)
        entry_start = ABSENT
        if has_list and value_start < value_stop:
            list_domain = domains.WORDS + patterns[choices_stop + 1]  # the byte after "@" numbers the list
            entry_start = look_up(syntax.names, list_domain, work, value_start, value_stop)

        # Test the condition, or else write the entry or the value.
        if patterns[head_stop] == ord("?"):
            is_present = entry_start != ABSENT if has_list else value_start < value_stop
            if is_present == is_negated:  # the condition fails
                position = skip_condition(patterns, position)
        elif entry_start != ABSENT:
            entry_stop = find(patterns, 0, entry_start, len(patterns))
            output_end = put_output(patterns, entry_start, entry_stop, work, state, output_end)
        else:
            output_end = put_output(work, value_start, value_stop, work, state, output_end)
            used_arguments[used_count, 0] = value_start
            used_arguments[used_count, 1] = value_stop
            used_count = used_count + 1

    for i in range(used_count):
        work[used_arguments[i, 0] : used_arguments[i, 1]] = SPACE
    # Missing arguments leave spaces at the end of a pattern such as "{1} {2} {3}". Trim them, but keep at least one
    # byte, since an empty output would become a hole.
    while output_end > stop + 1 and work[output_end - 1] == SPACE:
        output_end -= 1
    return output_end


@routine
def close_template(syntax: Syntax, buffers: Buffers, state: State, start: int, brace_count: int) -> None:
    """Replace the template whose opening braces are at `start` by its expansion, or by a hole if it has none.

    `brace_count` is 2, or 3 for a parameter such as `{{{1}}}`, which is never expanded. The arguments that the
    expansion did not use are set aside, so that their links still count.
    """
    work = buffers.work
    name_start = start + brace_count
    stop = state.work_end
    # At depth 1, the template is inside nothing else.
    if not state.infobox_settled and state.depth == 1 and brace_count == 2:
        note_infobox(syntax, buffers, state, start)
    pattern, arguments_start = (
        find_pattern(syntax.names, work, name_start, stop) if brace_count == 2 else (ABSENT, stop)
    )
    output_end = stop
    if pattern != ABSENT:
        output_end = expand(syntax, buffers, state, pattern, (name_start, arguments_start, stop))
    # This copies the template's contents elsewhere, if they hold links, and queues them with the context TEMPLATE.
    set_aside(work, buffers.asides, state, name_start, stop, TEMPLATE)
    if output_end > stop:
        state.work_end = copy(work, stop, output_end, work, start)  # move the output over the template
    else:
        is_pipe_template = stop == name_start + 1 and starts_with(work, PIPE_TEMPLATE, name_start, stop)  # {{!}}
        work[start] = PIPE if is_pipe_template else HOLE
        state.work_end = start + 1
