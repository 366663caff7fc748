"""What a page's layout puts into a text: invisible characters, and line breaks inside sentences and words."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from mboe_core.markup import BREAK

# A line that was broken for want of room has at least this many characters, and this share of its paragraph's longest.
# A newspaper's column has some 35, and a long word may leave a third of it empty.
SHORTEST_FULL_LINE, FULL = 25, 0.65
_INVISIBLE = re.compile("\u00ad(?:\r?\n)?|\r\r(?!\n)|[\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]")
_LINE_SEPARATORS = {"\u2028": "\n", "\u2029": "\n\n", "\r\r": "\n\n"}
_LAST_WORD = re.compile(r"[^\W\d_][\w-]*-$")
_MAY_RUN_ON = re.compile(r"\n(?:(?<=-\n)|(?<=-\r\n)|[ \t]*+[^\W\d_A-ZА-Я])")
_ENDS = (*".!?:;。！？", BREAK.strip())


def without_invisibles(text: str) -> Iterator[tuple[int, int, str]]:
    """Leave out soft hyphens, spaces of no width and marks of direction, and read other line breaks as newlines."""
    for found in _INVISIBLE.finditer(text):
        yield found.start(), found.end(), _LINE_SEPARATORS.get(found[0], "")


def _runs_on(line: str, following: str) -> bool:
    return len(line) >= SHORTEST_FULL_LINE and not line.endswith(_ENDS) and following[0].islower()


def unwrapped(text: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Join the lines of a paragraph in which a sentence plainly runs from one line into the next."""
    start = 0
    for paragraph in re.split(r"(\n\s*\n)", text):
        if "\n" in paragraph.strip() and _MAY_RUN_ON.search(paragraph):
            for first, last, replacement in _joins(paragraph, is_name):
                yield start + first, start + last, replacement
        start += len(paragraph)


def _joins(paragraph: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    lines = list(re.finditer(r"\S(?:.*\S)?", paragraph))
    full = max(FULL * max(len(line[0]) for line in lines), SHORTEST_FULL_LINE)
    is_wrapped = any(_runs_on(line[0], following[0]) for line, following in pairwise(lines) if len(line[0]) >= full)
    for line, following in pairwise(lines):
        word = line[0].endswith("-") and _LAST_WORD.search(line[0][-100:])
        if word and following[0][0].isalpha():
            # The hyphen of Port-au-Prince stays, and that of Ger-many goes.
            rest = following[0][:100].split()[0].strip(".,;:!?)")
            keeps_hyphen = not rest[0].islower() or is_name(word[0] + rest)
            yield line.end() - (not keeps_hyphen), following.start(), ""
        elif is_wrapped and len(line[0]) >= full and not line[0].endswith(_ENDS):
            yield line.end(), following.start(), " "
