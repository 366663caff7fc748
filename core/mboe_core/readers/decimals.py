"""Reading a column of numbers that may be written with decimal points or with decimal commas.

A cell's *readings* are the numbers that it could be, by decimal mark. "1,5" has one, and "1,250" has two: 1250 if the
mark is a point, and 1.25 if it is a comma.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from mboe_core.errors import MboeError

POINT = "."
COMMA = ","
# By decimal mark, the characters that may group the digits before it. U+2019 is a curly apostrophe.
_THOUSANDS_SEPARATORS = {POINT: r"[,'\u2019\s]", COMMA: r"[.'\u2019\s]"}


def _read_with(text: str, decimal_mark: str) -> float | None:
    """Return the number that `text` is under one decimal mark, or None if it is no number under that mark."""
    separator = _THOUSANDS_SEPARATORS[decimal_mark]
    integer_part = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d+"  # in groups of three digits, or ungrouped
    mark = re.escape(decimal_mark)
    mantissa = rf"(?:{integer_part})(?:{mark}\d*)?|{mark}\d+"
    if not re.fullmatch(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d+)?", text):
        return None
    return float(re.sub(separator, "", text).replace(decimal_mark, POINT))


def _readings(value: Any) -> dict[str, float]:
    """Return the number that a cell is under each decimal mark that fits it."""
    if not isinstance(value, str):
        return {}
    # NFKC turns full-width digits and punctuation into ASCII.
    text = unicodedata.normalize("NFKC", value).strip()
    numbers = {mark: _read_with(text, mark) for mark in (POINT, COMMA)}
    return {mark: number for mark, number in numbers.items() if number is not None}


def _decimal_mark(values: list[Any], readings: list[dict[str, float]]) -> str | None:
    """Return the decimal mark that a column uses, or None if the column leaves a value such as 1,250 ambiguous."""
    # A cell with a single reading shows which mark it uses.
    marks_shown = {mark for reading in readings if len(reading) == 1 for mark in reading}
    if marks_shown:
        return marks_shown.pop() if len(marks_shown) == 1 else None
    # Every number fits both marks, as 1,250 does. So if the column has a comma, nothing shows what it means.
    texts = [unicodedata.normalize("NFKC", value).strip() for value in values if isinstance(value, str)]
    if any(COMMA in text for text in texts):
        return None
    # Points are taken as decimal, with one exception. A program writes either 1.25 and 3, or 1.250 and 3.000. So in a
    # column that also has a bare 3, 1.250 may well mean 1250.
    has_bare_integer = any(text.isdigit() for text in texts)
    has_trailing_zero = any(POINT in text and text.endswith("0") for text in texts)
    return None if has_bare_integer and has_trailing_zero else POINT


def with_numbers(cells: Sequence[tuple[str, Any]]) -> list[Any]:
    """Return a column's values, with each string that is a number converted to a float. Other values stay as they are.

    Each cell is a pair: where it is, for error messages, and its value. A value such as 1,250 takes the decimal mark of
    its column, and raises an error if the column does not show one.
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
