"""Write Markdown for model cards and reports, with users' text escaped so that it never renders as markup."""

import re
from collections.abc import Iterable, Sequence

_MARKUP = re.compile(
    r"[\\`*_\[\]<>|&~$]"  # characters that Markdown gives a meaning
    r"|(?<=\w):(?=//)"  # the colon of "https://", which would become a link
    r"|(?<=www)\."  # the dot of "www.", likewise
)


def escaped(text: object) -> str:
    """Return the text on one line, with a backslash before each character that could start markup or a link."""
    one_line = " ".join(str(text).split())
    return _MARKUP.sub(r"\\\g<0>", one_line)  # a backslash, and then the whole match


def number(value: float | None, interval: float | None = None, form: str = ".1f") -> str:
    """Format a value for a table's cell, as "81.2" or "81.2 ± 0.4". None gives an empty cell.

    `interval` is the number after the ±, and `form` is the format specification of `value`.
    """
    if value is None:
        return ""
    text = format(value, form)
    return text if interval is None else f"{text} ± {interval:.1f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, with every cell escaped."""
    lines = [map(escaped, header), ["---"] * len(header), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
