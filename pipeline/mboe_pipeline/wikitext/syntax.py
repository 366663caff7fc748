"""Compiling a wiki's settings (a `Site`) into the arrays that the wikitext scanner's kernels read (a `Syntax`).

Most settings go into one hash table of names, in which each kind of name is a *domain* (see `names.py`).

A *pattern* is the wikitext that a known template expands to, with *placeholders* in braces for the template's
arguments: the pattern of `{{lang|fr|chat}}` is `{2}`. A placeholder such as `{2@unit}` translates its argument through
a *word list*, whose entries are kept among the patterns under names such as "@unit:km". The top of `templates.toml`
describes every form.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from mboe_core.arrays import Array
from mboe_core.native.name_table import NameTable, build_name_table, entity_values
from mboe_core.native.unicode import every_character
from mboe_pipeline.site import CATEGORY_NAMESPACE, FILE_NAMESPACE, Site
from mboe_pipeline.wikitext import names

# The limits of one pattern.
MAX_PLACEHOLDERS = 100
MAX_CHARACTERS = 2000
# In a compiled pattern, the name of a word list is one byte, from 0x80 up. The first such byte is an empty list.
MAX_LISTS = 128
UNKNOWN_LIST = 0x80
# In a template's name, "%n" stands for each number and "%r" for each Roman numeral, from 1 up to these.
NUMBERED_UP_TO = 200
ROMAN_UP_TO = 39

# "=" for the template's own name, or arguments as in "label|!1", and then perhaps a word list as in "@unit". The first
# argument that is not empty is taken, and "!" passes over one that is a language code.
_ARGUMENT = r"(?:=|!?[\w -]+(?:\|!?[\w -]+)*)(?:@\w+)?"
# Any mix of plain text, `{*}` (all unnamed arguments), `{argument}`, `{argument?pattern}` (if the argument is there)
# and `{~argument?pattern}` (if it is not). Plain text cannot have the control bytes that the scanner uses as markers.
_PATTERN = regex.compile(rf"(?:[^{{}}\x00-\x08\x7f]|\{{(?:\*|{_ARGUMENT}|~?{_ARGUMENT}\?(?R))\}})*+")
# In "{2@unit}", the groups are "{2@" and "unit".
_LIST_IN_PLACEHOLDER = re.compile(r"(\{[^{}?@]*@)(\w+)")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def is_pattern(text: str) -> bool:
    """Return whether a text is a well-formed pattern, and within the limits."""
    return len(text) <= MAX_CHARACTERS and text.count("{") <= MAX_PLACEHOLDERS and bool(_PATTERN.fullmatch(text))


def _roman(number: int) -> str:
    """Return a number under 40 as a lower-case Roman numeral."""
    tens, units = divmod(number, 10)
    return "x" * tens + _ROMAN_UNITS[units]


def _expand_wildcard(name: str) -> list[str]:
    """Return every template name that a name with "%n" or "%r" stands for. Any other name stands for itself."""
    if "%n" in name:
        return [name.replace("%n", str(number)) for number in range(1, NUMBERED_UP_TO + 1)]
    if "%r" in name:
        return [name.replace("%r", _roman(number)) for number in range(1, ROMAN_UP_TO + 1)]
    return [name]


def _template_domain(name: str) -> int:
    """Return the domain of a name such as "formatnum:" (a parser function), "lang-*" (a family) or "nowrap"."""
    if name.endswith(":"):
        return names.FUNCTION
    return names.TEMPLATE_FAMILY if name.endswith("-*") else names.TEMPLATE


def _encode_pattern(pattern: str, list_bytes: Mapping[str, int]) -> bytes:
    """Return a pattern as UTF-8, with the name of each word list replaced by the list's byte."""

    def with_list_byte(match: re.Match[str]) -> str:
        """Return a match such as "{2@unit" with a stand-in for the list's byte in place of "unit"."""
        # "surrogateescape" encodes the character U+DC00 + byte as that single byte.
        return match[1] + chr(0xDC00 + list_bytes.get(match[2], UNKNOWN_LIST))

    return _LIST_IN_PLACEHOLDER.sub(with_list_byte, pattern).encode(errors="surrogateescape")


def compile_patterns(templates: Mapping[str, str]) -> tuple[dict[int, dict[str, int]], Array]:
    """Pack the patterns and the word lists' entries into one array of bytes, each with a zero after it.

    Return `{domain: {name: where its text starts in the array}}`, and the array.
    """
    # Give each word list, such as the "unit" of "@unit:km", one of the bytes after UNKNOWN_LIST, while they last.
    list_names = dict.fromkeys(name[1:].partition(":")[0] for name in templates if name.startswith("@"))
    list_bytes = {name: byte for byte, name in enumerate(list(list_names)[: MAX_LISTS - 1], UNKNOWN_LIST + 1)}
    starts: dict[int, dict[str, int]] = defaultdict(dict)
    texts = bytearray()
    for name, pattern in templates.items():
        if name.startswith("@"):
            list_name, _, word = name[1:].partition(":")
            # Each list is a domain of its own. A list that got no byte goes to `WORDS + 0`, which is never looked up.
            starts[names.WORDS + list_bytes.get(list_name, 0)][word] = len(texts)
        else:
            spellings = _expand_wildcard(name.removesuffix("-*").removesuffix(":"))
            starts[_template_domain(name)] |= dict.fromkeys(spellings, len(texts))
        texts += _encode_pattern(pattern, list_bytes) + b"\0"
    return dict(starts), np.frombuffer(texts + b"\0", np.uint8)  # with a last zero, the array is never empty


# The kinds of target that a link can have.
ARTICLE = 0
FILE = 1
CATEGORY = 2
NAMESPACE = 3  # any other namespace
LANGUAGE = 4  # an interlanguage link, such as [[fr:Chat]]
INTERWIKI = 5  # any other link to another wiki
SAME_PAGE = 6  # such as [[#History]]
COMPUTED = 7  # an unknown template made part of the target
INVALID = 8
LOCAL = 9  # never a target, but a prefix by which the wiki names itself, such as "en:" on the English one

# The kinds of tag, by what happens to their contents. The first three are HTML.
INLINE_TAG = 0  # only the tag is removed
BLOCK_TAG = 1  # the tag becomes a space
TABLE_TAG = 2  # the links count, and the text is left out
# The rest are extension tags, which the preprocessor handles.
LITERAL = 3  # the contents are plain text
HIDDEN = 4  # the contents are left out, and their place is marked
UNUSED = 5  # the contents are left out without a trace, since they show only where the page is used as a template
TRANSPARENT = 6  # only the tag is removed
# In these three, the links count and the text is left out. The links' contexts are "ref", "caption" and "template".
REFERENCE = 7
GALLERY = 8
ASIDE = 9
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
# A tag's code is its number among all the tags above, followed by a byte for its kind.
TAG_KIND_BITS = 8
TAG_KIND_MASK = 0xFF

# What Wikimedia's wikis accept as uploads.
FILE_TYPES = "djvu flac gif jpeg jpg mid midi mp3 mpeg mpg oga ogg ogv opus pdf png stl svg tif tiff wav webm webp xcf"

# The flags in `Syntax.link_letters`.
IN_TRAIL = 1  # the letter joins a link from behind, as the "s" of "[[apple]]s" does
IN_PREFIX = 2  # the letter joins a link from the front, which only a few wikis allow
# The size of the tables that are indexed by code point. No later character has a case.
CHARACTERS = 0x20000


class Syntax(NamedTuple):
    """One wiki's settings, in the form that kernels read."""

    names: NameTable  # link prefixes, tags, entities, templates, word lists, script variants and file types
    link_letters: Array  # for each code point, its flags IN_TRAIL and IN_PREFIX
    initials: Array  # for each code point, what it becomes as the first letter of a title
    patterns: Array  # the bytes that `compile_patterns` packs
    has_variants: bool  # whether the wiki converts between scripts, so that `-{...}-` is markup


@cache
def _case_tables() -> tuple[str, Array, Array]:
    """Return a string of all the code points below CHARACTERS, and arrays that map each to its lower and title case.

    Of a lower case with several characters, the first is taken. A title case with several, as of "ß", is not applied.
    """
    characters = every_character()[:CHARACTERS]
    lower_case = np.arange(CHARACTERS, dtype=np.int32)
    title_case = np.arange(CHARACTERS, dtype=np.int32)
    for character in regex.findall(r"\p{Cased}", characters):
        lower_case[ord(character)] = ord(character.lower()[0])  # "İ" lowers to "i" and a combining dot
        if len(character.title()) == 1:
            title_case[ord(character)] = ord(character.title())
    return characters, lower_case, title_case


def _trail_regex(link_trail: str) -> str:
    """Return the part of a wiki's link trail setting that matches the trail, or "" if the setting has another form.

    The setting is a PHP regular expression, such as `/^([a-z]+)(.*)$/sD`, whose first group is the trail.
    """
    # Capture what stands between "/^" and "(.*)$/", and the modifiers after that.
    parts = regex.fullmatch(r"/\^(.*)\(\.\*\)\$/(\w*)", link_trail, regex.DOTALL)
    if not parts:
        return ""
    trail: str = parts[1]
    modifiers = parts[2]
    if "u" in modifiers:
        return trail
    # Without /u the expression matches bytes, and the high bytes make up every character outside ASCII.
    return trail.replace(r"\x80-\xff", r"\x80-\x{10ffff}")


def _link_letters(site: Site) -> Array:
    """Return the flags IN_TRAIL and IN_PREFIX of each code point, by running the wiki's expressions over them all."""
    characters, _, _ = _case_tables()
    flags = np.zeros(CHARACTERS, np.uint8)
    # The setting for a prefix is the contents of a character class, and is empty on most wikis.
    prefix_regex = f"[{site.link_prefix}]+" if site.link_prefix else ""
    for flag, php_regex in ((IN_TRAIL, _trail_regex(site.link_trail)), (IN_PREFIX, prefix_regex)):
        # PHP writes a code point as \x{e9}, and Python as \U000000e9.
        python_regex = regex.sub(r"\\x\{(\w+)\}", lambda match: f"\\U{int(match[1], 16):08x}", php_regex)
        if python_regex not in ("", "()"):  # "()" is the trail of a wiki that allows none
            for run in regex.finditer(python_regex, characters):  # a character's index is its code point
                flags[run.start() : run.end()] |= flag
    return flags


def _prefix_kinds(site: Site) -> dict[str, int]:
    """Return the kind of target for each prefix that a link can have before a colon, in lower case."""
    namespace_kinds = {FILE_NAMESPACE: FILE, CATEGORY_NAMESPACE: CATEGORY}
    # Later entries replace earlier ones, so a namespace wins over another wiki's prefix.
    entries = [
        *((prefix, INTERWIKI) for prefix in site.interwiki_prefixes),
        *((prefix, LANGUAGE) for prefix in site.language_prefixes),
        *((prefix, LOCAL) for prefix in site.local_prefixes),
        *((name, namespace_kinds.get(number, NAMESPACE)) for name, number in site.namespaces.items()),
    ]
    return {prefix.lower(): kind for prefix, kind in entries}


def _tag_codes() -> dict[str, int]:
    """Return the code of each known tag, which packs the tag's number and its kind."""
    tags = [(tag, kind) for kind, listed in TAGS.items() for tag in listed.split()]
    return {tag: number << TAG_KIND_BITS | kind for number, (tag, kind) in enumerate(tags)}


def compile_syntax(site: Site) -> Syntax:
    """Return a wiki's settings in the form that kernels read."""
    _, lower_case, title_case = _case_tables()
    # What each code point becomes as a title's first letter. On a case-sensitive wiki, it stays as it is.
    initials = title_case.copy() if site.capitalises_titles else np.arange(CHARACTERS, dtype=np.int32)
    # In these Turkic languages, the capital of "i" keeps its dot.
    if site.capitalises_titles and site.lang in ("tr", "az", "kaa"):
        initials[ord("i")] = ord("İ")

    entries: dict[int, dict[str, int]] = {
        names.PREFIX: _prefix_kinds(site),
        names.TAG: _tag_codes(),
        names.ENTITY: entity_values(),
        # These two are only sets, so their values mean nothing.
        names.VARIANT: dict.fromkeys(site.variants, 0),
        names.FILE_TYPE: dict.fromkeys(FILE_TYPES.split(), 0),
    }
    template_entries, patterns = compile_patterns(site.templates)
    return Syntax(
        # The table uses `lower_case` to ignore the case of every name but an HTML entity's.
        names=build_name_table(entries | template_entries, lower_case),
        link_letters=_link_letters(site),
        initials=initials,
        patterns=patterns,
        has_variants=bool(site.variants),
    )
