"""Reading the spans that a user marks in a text, such as the names that a tagger of their own has found."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

from mboe_core.errors import MboeError

# The keys of a span that is an object: mboe's own first, and then those of spaCy and of Hugging Face's pipelines.
_KEYS = (("start_char", "start"), ("end_char", "stop", "end"), ("type", "label", "entity_group"))
_EXAMPLE = 'Write spans like [[0, 5], [9, 14, "PER"]], or like [{"start": 0, "stop": 5, "type": "PER"}].'
# Python's parser takes about a hundred times a text's size in memory. JSON has no such limit.
_MAX_LITERAL_CHARACTERS = 1 << 20
_NUMPY_TYPE = re.compile(r"\bnp\.\w+(?=\()")  # NumPy prints a number as np.float32(0.99)


class GivenSpan(NamedTuple):
    """The characters `text[start:stop]`, and the type that the user gives them, if any."""

    start: int
    stop: int
    type: str | None


def _parsed(cell: str, where: str) -> Any:
    """Parse a table's cell that holds spans as JSON or Python writes them."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell.strip() or "[]")
    if len(cell) <= _MAX_LITERAL_CHARACTERS:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_NUMPY_TYPE.sub("", cell.strip()))
    raise MboeError(f"{where}: {cell[:60]!r} is not a list of spans. {_EXAMPLE}")


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _offset(value: Any) -> int | None:
    """Return a whole number, which may be a float or be written as text, or None for anything else."""
    if isinstance(value, str | Real) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return int(float(value)) if float(value).is_integer() else None
    return None


def _span(item: Any, length: int, where: str) -> GivenSpan:
    """Return one span of a text that has `length` characters."""
    fields = item.tolist() if hasattr(item, "tolist") else item
    if hasattr(item, "start_char"):  # spaCy's
        fields = [item.start_char, item.end_char, item.label_]
    elif isinstance(item, Mapping):
        values = {str(key).strip().lower(): value for key, value in item.items() if value is not None}
        fields = [next((values[key] for key in keys if key in values), None) for keys in _KEYS]
    if not isinstance(fields, list | tuple) or len(fields) not in (2, 3):
        raise MboeError(f"{where}: {item!r:.60} is not a span. {_EXAMPLE}")
    start, stop = map(_offset, fields[:2])
    if start is None or stop is None:
        raise MboeError(f"{where}: the span {item!r:.60} has no whole numbers as its start and stop. {_EXAMPLE}")
    if start >= stop:
        raise MboeError(
            f"{where}: the span [{start}, {stop}] is empty. Give its start and its end, as in text[start:stop]."
        )
    if start < 0 or stop > length:
        raise MboeError(
            f"{where}: the span [{start}, {stop}] is outside its text of {length:,} characters. "
            "Count characters from 0, and not tokens or bytes, as in text[start:stop]."
        )
    label = None if len(fields) == 2 or _is_nan(fields[2]) else fields[2]
    if not isinstance(label, str | None):
        raise MboeError(f"{where}: the span {item!r:.60} has a type that is not text. {_EXAMPLE}")
    return GivenSpan(start, stop, (label or "").strip() or None)


def checked_spans(value: Any, text: str, where: str) -> tuple[GivenSpan, ...]:
    """Return a text's spans, from a list or from a table's cell, or raise an error. A missing value has none."""
    items = _parsed(value, where) if isinstance(value, str) else value
    if items is None or _is_nan(items):
        return ()
    if not isinstance(items, list | tuple):
        raise MboeError(f"{where}: {value!r:.60} is not a list of spans. {_EXAMPLE}")
    return tuple(_span(item, len(text), where) for item in items)
