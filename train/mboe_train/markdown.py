"""Tables in Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escaped(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]|(?<=\w):(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(str(text).split()))


def number(value: float | None, interval: float | None = None, form: str = ".1f") -> str:
    return "" if value is None else format(value, form) + ("" if interval is None else f" ± {interval:.1f}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(escaped, header), ["---"] * len(header), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
