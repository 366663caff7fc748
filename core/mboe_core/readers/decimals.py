"""Reading a column of numbers that may be written with decimal points or with decimal commas."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from mboe_core.errors import MboeError

POINT = "."
COMMA = ","
_THOUSANDS_SEPARATORS = {POINT: r"[,'\u2019\s]", COMMA: r"[.'\u2019\s]"}


def _read_with(text: str, decimal_mark: str) -> float | None:
    """Return the number that `text` is under one decimal mark, or None if it is no number under that mark."""
    separator = _THOUSANDS_SEPARATORS[decimal_mark]
    whole = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d+"
    mark = re.escape(decimal_mark)
    if not re.fullmatch(rf"[+-]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?", text):
        return None
    return float(re.sub(separator, "", text).replace(decimal_mark, POINT))


def _readings(value: Any) -> dict[str, float]:
    """Return the number that a cell is under each decimal mark that fits it."""
    if not isinstance(value, str):
        return {}
    text = unicodedata.normalize("NFKC", value).strip()
    numbers = {mark: _read_with(text, mark) for mark in (POINT, COMMA)}
    return {mark: number for mark, number in numbers.items() if number is not None}


def _decimal_mark(values: list[Any], readings: list[dict[str, float]]) -> str | None:
    """Return the decimal mark that a column shows, or None if it leaves a value such as 1,250 in doubt."""
    marks_shown = {mark for reading in readings if len(reading) == 1 for mark in reading}
    if marks_shown:
        return marks_shown.pop() if len(marks_shown) == 1 else None
    texts = [value.strip() for value in values if isinstance(value, str)]
    if any(COMMA in text for text in texts):
        return None
    # A program writes decimals as 1.25 and 3, or as 1.250 and 3.000. Beside a bare 3, 1.250 looks like thousands.
    has_bare_integer = any(text.isdigit() for text in texts)
    has_trailing_zero = any(POINT in text and text.endswith("0") for text in texts)
    return None if has_bare_integer and has_trailing_zero else POINT


def with_numbers(cells: Sequence[tuple[str, Any]]) -> list[Any]:
    """Return a column's values, with each written number as a float. A cell is its place and its value.

    A value such as 1,250 takes the decimal mark of its column, and raises an error if that is in doubt.
    A value that is no written number is returned as it is.
    """
    values = [value for _, value in cells]
    readings = list(map(_readings, values))
    mark = _decimal_mark(values, readings)
    parsed = []
    for (where, value), reading in zip(cells, readings, strict=True):
        numbers = sorted(set(reading.values()))
        if len(numbers) < 2:
            parsed.append(numbers[0] if numbers else value)
        elif mark:
            parsed.append(reading[mark])
        else:
            raise MboeError(
                f"{where}: {value!r} may be {numbers[0]:g} or {numbers[1]:g}, and the rest of its column does not show "
                "which. Write such values in one of those two ways, and keep to decimal points in the whole column."
            )
    return parsed
