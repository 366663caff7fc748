"""Parsing the HTML entities and tags in wikitext. `data` is UTF-8, and `names` is the table of known names."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.name_table import ABSENT, NameTable, look_up
from mboe_core.native.utf8 import numeric_reference
from mboe_pipeline.wikitext.names import ENTITY, TAG
from mboe_pipeline.wikitext.page import NEWLINE, SPACE, TAB, is_alphanumeric

DELETE = 0x7F


@routine
def parse_entity(names: NameTable, data: Array, start: int, stop: int) -> tuple[int, int]:
    """Parse an entity such as `&eacute;` or `&#233;`, whose "&" is at `start`. Return its value and its end.

    The value is a code point. A few entities stand for two, and have the second in the value's high 32 bits. The value
    is ABSENT if there is no known entity here, or if its number is a control character other than a tab or a newline.
    """
    if start + 1 < stop and data[start + 1] == ord("#"):
        code_point, end = numeric_reference(data, start, stop)  # the code point is -1 if the number is not valid
        is_allowed = (code_point >= SPACE and code_point != DELETE) or code_point in (TAB, NEWLINE)
        return (code_point, end) if is_allowed else (ABSENT, start)
    position = start + 1
    while position < stop and is_alphanumeric(data[position]):
        position += 1
    if position == stop or data[position] != ord(";"):
        return ABSENT, start
    # The table holds several kinds of name. ENTITY selects the entities, and an unknown one gives ABSENT.
    return look_up(names, ENTITY, data, start + 1, position), position + 1


@routine
def parse_tag(names: NameTable, data: Array, start: int, stop: int) -> tuple[int, bool, int]:
    """Parse the tag whose "<" is at `start`. Return its code, whether it is a closing tag, and the position after it.

    The code is `number << 8 | kind`. The number identifies the tag's name, and the kind says what happens to its
    contents (see `syntax.py`). The code is ABSENT if the tag is unknown or has no ">".
    """
    is_closing = start + 1 < stop and data[start + 1] == ord("/")
    name_start = position = start + 1 + is_closing  # after "<" or "</"
    while position < stop and (is_alphanumeric(data[position]) or data[position] == ord("-")):
        position += 1
    # The name must not be empty, and must be followed by whitespace, "/" or ">".
    if position in (name_start, stop) or not (
        data[position] <= SPACE or data[position] == ord("/") or data[position] == ord(">")
    ):
        return ABSENT, is_closing, start
    code = look_up(names, TAG, data, name_start, position)  # ABSENT if the table has no tag of this name
    # Giving up at the next "<" keeps the time linear on a page full of unclosed tags.
    while code != ABSENT and position < stop and data[position] != ord("<"):
        if data[position] == ord(">"):
            return code, is_closing, position + 1
        position += 1
    return ABSENT, is_closing, start
