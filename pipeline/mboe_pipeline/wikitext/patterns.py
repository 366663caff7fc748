"""The patterns of `templates.toml`: what makes a valid one, and the form in which the scanner reads them."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import regex

from mboe_core.mapped import Array
from mboe_pipeline.wikitext import names

MAX_PLACEHOLDERS, MAX_CHARACTERS = 100, 2000
MAX_LISTS = 128
NUMBERED_UP_TO, ROMAN_UP_TO = 200, 39

_ARGUMENT = r"(?:=|!?[\w -]+(?:\|!?[\w -]+)*)(?:@\w+)?"
_PATTERN = regex.compile(rf"(?:[^{{}}\x00-\x08\x7f]|\{{(?:\*|{_ARGUMENT}|~?{_ARGUMENT}\?(?R))\}})*+")
_LIST_IN_PLACEHOLDER = re.compile(r"(\{[^{}?@]*@)(\w+)")


def is_pattern(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and text.count("{") <= MAX_PLACEHOLDERS and bool(_PATTERN.fullmatch(text))


def _roman(number: int) -> str:
    return "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]


def _spelled_out(name: str) -> list[str]:
    if "%n" in name:
        return [name.replace("%n", str(number)) for number in range(1, NUMBERED_UP_TO + 1)]
    if "%r" in name:
        return [name.replace("%r", _roman(number)) for number in range(1, ROMAN_UP_TO + 1)]
    return [name]


def compile_patterns(templates: Mapping[str, str]) -> tuple[dict[int, dict[str, int]], Array]:
    """For each domain of names, where each one's text starts; and those texts, each with a zero after it.

    In a placeholder, the name of a list becomes one byte. An unknown list is empty.
    """
    lists = dict.fromkeys(name[1:].partition(":")[0] for name in templates if name.startswith("@"))
    numbers = {name: number for number, name in enumerate(list(lists)[: MAX_LISTS - 1], 0x81)}
    starts: dict[int, dict[str, int]] = defaultdict(dict)
    texts = bytearray()
    for name, pattern in templates.items():
        if name.startswith("@"):
            list_name, _, word = name[1:].partition(":")
            starts[names.WORDS + numbers.get(list_name, 0)][word] = len(texts)
        else:
            domain = names.TEMPLATE_FAMILY if name.endswith("-*") else names.TEMPLATE
            spelled = _spelled_out(name.removesuffix("-*").removesuffix(":"))
            starts[names.FUNCTION if name.endswith(":") else domain] |= dict.fromkeys(spelled, len(texts))
        numbered = _LIST_IN_PLACEHOLDER.sub(lambda use: use[1] + chr(0xDC00 + numbers.get(use[2], 0x80)), pattern)
        texts += numbered.encode(errors="surrogateescape") + b"\0"
    return dict(starts), np.frombuffer(texts + b"\0", np.uint8)
