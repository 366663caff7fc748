"""A wiki's settings, compiled into the arrays that the kernels read.

The patterns of `templates.toml`: what makes a valid one, and the form in which the scanner reads them.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from html.entities import html5
from typing import NamedTuple

import numpy as np
import regex

from mboe_core.arrays import Array
from mboe_core.native.unicode import every_character
from mboe_pipeline.site import Site
from mboe_pipeline.wikitext import names
from mboe_pipeline.wikitext.names import Names

MAX_PLACEHOLDERS = 100
MAX_CHARACTERS = 2000
MAX_LISTS = 128
NUMBERED_UP_TO = 200
ROMAN_UP_TO = 39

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


# What a link leads to. LOCAL is only ever a prefix: the wiki's own.
ARTICLE, FILE, CATEGORY, NAMESPACE, LANGUAGE, INTERWIKI, SAME_PAGE, COMPUTED, INVALID, LOCAL = range(10)

# What a tag does with its contents. The kinds from LITERAL on are extension tags, which the preprocessor settles.
INLINE_TAG, BLOCK_TAG, TABLE_TAG, LITERAL, HIDDEN, UNUSED, TRANSPARENT, REFERENCE, GALLERY, ASIDE = range(10)
TAGS = {
    INLINE_TAG: "abbr b bdi bdo big cite code data del dfn em font i ins kbd link mark meta q rb rp rt rtc ruby s samp "
    "small span strike strong sub sup time tt u var wbr",
    BLOCK_TAG: "blockquote br caption center dd div dl dt h1 h2 h3 h4 h5 h6 hr li ol p tbody td tfoot th thead tr ul",
    TABLE_TAG: "table",
    LITERAL: "nowiki",
    HIDDEN: "abschnitt categorytree ce charinsert chem dynamicpagelist graph hiero inputbox mapframe maplink math "
    "page-collection phonos pre quiz score section source syntaxhighlight templatedata templatestyles timeline",
    UNUSED: "includeonly",
    TRANSPARENT: "langconvert noinclude onlyinclude poem",
    REFERENCE: "ref references",
    GALLERY: "gallery imagemap",
    ASIDE: "indicator",
}
TAG_COUNT = sum(len(tags.split()) for tags in TAGS.values())

# What Wikimedia's wikis accept as uploads.
FILE_TYPES = "djvu flac gif jpeg jpg mid midi mp3 mpeg mpg oga ogg ogv opus pdf png stl svg tif tiff wav webm webp xcf"

# Flags in `Syntax.letters`.
TRAIL = 1
LEAD = 2
CHARACTERS = 0x20000


class Syntax(NamedTuple):
    names: Names
    letters: Array
    initials: Array
    patterns: Array
    has_variants: bool


@cache
def _characters() -> tuple[str, Array, Array]:
    """Every character that can have a case, with its one-character lower case and title case."""
    every = every_character()[:CHARACTERS]
    lower = np.arange(CHARACTERS, dtype=np.int32)
    title = np.arange(CHARACTERS, dtype=np.int32)
    for character in regex.findall(r"\p{Cased}", every):
        lower[ord(character)] = ord(character.lower()[0])
        if len(character.title()) == 1:
            title[ord(character)] = ord(character.title())
    return every, lower, title


def _letters(site: Site) -> Array:
    letters = np.zeros(CHARACTERS, np.uint8)
    trail = regex.fullmatch(r"/\^(.*)\(\.\*\)\$/(\w*)", site.link_trail, regex.DOTALL)
    trail_pattern = trail[1] if trail else ""
    if trail and "u" not in trail[2]:
        # Without /u the pattern speaks of bytes, and the high ones make up every other character.
        trail_pattern = trail_pattern.replace(r"\x80-\xff", r"\x80-\x{10ffff}")
    for flag, pattern in ((TRAIL, trail_pattern), (LEAD, f"[{site.link_prefix}]+" if site.link_prefix else "")):
        pattern = regex.sub(r"\\x\{(\w+)\}", lambda match: f"\\U{int(match[1], 16):08x}", pattern)
        if pattern not in ("", "()"):
            for run in regex.finditer(pattern, _characters()[0]):
                letters[run.start() : run.end()] |= flag
    return letters


def _prefixes(site: Site) -> dict[str, int]:
    """Lowest precedence first: a namespace wins over another wiki's prefix."""
    ranked = [
        *((prefix, INTERWIKI) for prefix in site.interwiki_prefixes),
        *((prefix, LANGUAGE) for prefix in site.language_prefixes),
        *((prefix, LOCAL) for prefix in site.local_prefixes),
        *((name, {6: FILE, 14: CATEGORY}.get(number, NAMESPACE)) for name, number in site.namespaces.items()),
    ]
    return {prefix.lower(): kind for prefix, kind in ranked}


def compile_syntax(site: Site) -> Syntax:
    _, lower, title = _characters()
    initials = title.copy() if site.capitalises_titles else np.arange(CHARACTERS, dtype=np.int32)
    if site.capitalises_titles and site.lang in ("tr", "az", "kaa"):
        initials[ord("i")] = ord("İ")

    tags = [(tag, kind) for kind, listed in TAGS.items() for tag in listed.split()]
    entries: dict[int, dict[str, int]] = {
        names.PREFIX: _prefixes(site),
        names.TAG: {tag: number << 8 | kind for number, (tag, kind) in enumerate(tags)},
        names.ENTITY: {
            name[:-1]: ord(text[0]) | (ord(text[1]) << 32 if text[1:] else 0)
            for name, text in html5.items()
            if name.endswith(";")
        },
        names.VARIANT: dict.fromkeys(site.variants, 0),
        names.FILE_TYPE: dict.fromkeys(FILE_TYPES.split(), 0),
    }
    known, patterns = compile_patterns(site.templates)
    return Syntax(
        names.name_table(entries | known, lower),
        _letters(site),
        initials,
        patterns,
        bool(site.variants),
    )
