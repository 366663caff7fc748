"""The table of templates whose output is known, and users' additions to it.

Patterns for the simple templates that a dump defines: those that put a few words round their arguments.

A template's source is worked through once, with a placeholder for each argument. Whatever needs more than other
templates and `#if` is UNKNOWN, which is harmless inside a tag or a category, and elsewhere rules the template out.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import say
from mboe_pipeline.site import Site
from mboe_pipeline.summary import amount
from mboe_pipeline.wikitext.syntax import MAX_CHARACTERS, MAX_PLACEHOLDERS, is_pattern


def _entries(section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A word of the list "@unit" gets a name such as "@unit:km"."""
    for names, value in section.items():
        if names.startswith("@") and isinstance(value, dict):
            yield from ((f"{names}:{word}", text) for words, text in value.items() for word in words.split("|"))
        else:
            yield from ((name, value) for name in names.split("|") if name.strip())


def load_templates(lang: str, additions: Path | None = None) -> dict[str, str]:
    """Each template name of a language with its pattern. The file `additions` overrides the bundled table."""
    tables = [tomllib.loads((files("mboe_pipeline") / "templates.toml").read_text("utf-8"))]
    if additions:
        tables.append(_read(additions))
    return {
        name.strip().lower(): pattern
        for table in tables
        for section in ("all", lang)
        for name, pattern in _entries(table.get(section, {}))
    }


def _read(path: Path) -> dict[str, Any]:
    example = 'Write a section such as [en], then lines such as "ship" = "[[{1} {2}|{2}]]".'
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise MboeError(f"{path} is not TOML in UTF-8: {error}. {example}") from error
    for section, entries in table.items():
        if not isinstance(entries, dict):
            raise MboeError(f"{path}: {section!r} is outside any section. {example}")
        for name, pattern in _entries(entries):
            if not isinstance(pattern, str) or not is_pattern(pattern):
                raise MboeError(
                    f"{path}: {pattern!r} is not a pattern for {name!r}. It takes up to {MAX_CHARACTERS} characters "
                    f"and {MAX_PLACEHOLDERS} arguments, each in one pair of braces. {example}"
                )
    return {section.lower(): entries for section, entries in table.items()}


if TYPE_CHECKING:
    from mwparserfromhell.wikicode import Wikicode

Arguments = dict[str, str] | None

MAX_SOURCE_BYTES = 8000
# The parser backtracks over each `{{` or `[[` that is not closed, and takes seconds on a page full of them.
MAX_OPENINGS = 100
KEPT_TREES = 1024
MAX_TEMPLATES = 20_000
MAX_DEPTH = 20
MAX_STEPS = 500
# A template that says more than this by itself is a notice, and no part of a sentence.
MAX_SHOWN_CHARACTERS = 40
# Nor is one with a pattern as long as those that are written by hand may be.
MAX_LEARNED_PLACEHOLDERS = 32
MAX_LEARNED_CHARACTERS = 400
UNKNOWN = "\0"

_NOT_INCLUDED = re.compile(r"(?is)<!--.*?(?:-->|$)|<noinclude>.*?(?:</noinclude>|$)|</?includeonly>")
_ONLY_INCLUDED = re.compile(r"(?is)<onlyinclude>(.*?)</onlyinclude>")
# MediaWiki expands templates before it reads tags, tables and lists, which may open in one `#if` and close in another.
# So the parser is shown only braces, brackets and pipes, and other markup is masked by Unicode's noncharacters.
_MASK = {ord(character): code for code, character in enumerate("<>'&:;*#-=/\n", 0xFDD0)}
# A brace that is left over belongs to a table, or to broken markup.
_UNMASK = {code: character for character, code in _MASK.items()} | dict.fromkeys(b"{}", ord(UNKNOWN))
# Most templates begin as a box, a table or a module does. They get no pattern, so they are parsed only if called.
_HOPELESS = re.compile(r"\{\||<div|<table|\{\{#(?!if:)")
_NAMED = re.compile(r"(?s)\s*([\w -]+?)\s*=(.*)")
_HIDDEN = re.compile(r"(?i)<span[^<>]*display: *none[^<>]*>[^<>]*</span>")
_INLINE_TAG = re.compile(r"(?i)</?(?:span|i|b|em|strong|small|big|font|bdi|abbr|u|tt|code|sub|templatestyles)\b[^<>]*>")
_NOT_IN_A_SENTENCE = re.compile(rf"[<\n{UNKNOWN}]|^[:*#;=!|-]|__")
_NOT_SHOWN = re.compile(r"\[\[[^\]|]*\||\[(?:https?:)?//\S*|\{[^{}?]*[?}]|[\[\]{}']|&\w+;")
_PLACEHOLDER = re.compile(r"\{([\w -]+)\}")


def _parse(source: str) -> "Wikicode":
    import mwparserfromhell

    return mwparserfromhell.parse(source.translate(_MASK))


def _is_too_intricate(source: str) -> bool:
    return source.count("{{") + source.count("[[") > MAX_OPENINGS


def _name(title: str) -> str:
    return " ".join(title.replace("_", " ").split()).lower()


def _conditional(tested: str, then: str = "", otherwise: str = "", *_: str) -> str:
    """What `#if` gives."""
    if given := _PLACEHOLDER.fullmatch(tested):
        branches = (("", then), ("~", otherwise))
        return "".join(f"{{{negation}{given[1]}?{text}}}" for negation, text in branches if text)
    if "{" in tested or UNKNOWN in tested:
        return UNKNOWN
    return then if tested else otherwise


def _by_name(parts: list[str]) -> dict[str, str]:
    matches = [_NAMED.fullmatch(part) for part in parts]
    unnamed = (part for part, match in zip(parts, matches, strict=True) if not match)
    numbered = {str(number): part for number, part in enumerate(unnamed, 1)}
    return numbered | {match[1]: match[2].strip() for match in matches if match}


class _Expander:
    """Where `arguments` is None, they are those that an article will give."""

    def __init__(self, sources: Mapping[str, str], known: Mapping[str, str]) -> None:
        self._sources = sources
        self._known = known
        self._steps = 0
        # A tree is far larger than its source, so only those of the templates that others call again and again stay.
        self._parse = lru_cache(KEPT_TREES)(_parse)

    def pattern(self, name: str) -> str:
        self._steps = 0
        return UNKNOWN if _HOPELESS.match(self._sources[name]) else self._template(name, None, 0)

    def _template(self, name: str, arguments: Arguments, depth: int) -> str:
        source = self._sources.get(name, UNKNOWN)
        return self._text(self._parse(source), arguments, depth) if "{" in source or "}" in source else source

    def _text(self, code: "Wikicode", arguments: Arguments, depth: int) -> str:
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > MAX_STEPS:
            return UNKNOWN
        text = self._joined(code, arguments, depth)
        return text if len(text) <= MAX_SOURCE_BYTES else UNKNOWN

    def _joined(self, code: "Wikicode", arguments: Arguments, depth: int) -> str:
        return "".join(self._node(node, arguments, depth) for node in code.nodes)

    def _node(self, node: Any, arguments: Arguments, depth: int) -> str:
        match type(node).__name__:
            case "Wikilink":
                parts = (part for part in (node.title, node.text) if part is not None)
                return f"[[{'|'.join(self._joined(part, arguments, depth) for part in parts)}]]"
            case "Argument":
                name = self._text(node.name, arguments, depth + 1).strip()
                default = "" if node.default is None else self._text(node.default, arguments, depth + 1).strip()
                if arguments is not None:
                    return arguments.get(name, default)
                return f"{{{name}}}" + (f"{{~{name}?{default}}}" if default else "")
            case "Template":
                head = self._text(node.name, arguments, depth + 1).strip()
                values = [self._text(parameter.value, arguments, depth + 1) for parameter in node.params]
                return self._call(head, values, depth + 1)
        return str(node).translate(_UNMASK)

    def _call(self, head: str, parts: list[str], depth: int) -> str:
        if head.startswith("#if:"):
            return _conditional(*(part.strip() for part in (head.removeprefix("#if:"), *parts)))
        name = _name(head)
        arguments = _by_name(parts)
        if (known := self._known.get(name)) and "{" not in _PLACEHOLDER.sub("", known):
            return _PLACEHOLDER.sub(lambda use: arguments.get(use[1], ""), known)
        return self._template(name, arguments, depth)


def learn_templates(pages: Iterable[tuple[str, str, str | None]], site: Site) -> dict[str, str]:
    """`pages` has the title, the source and the redirect's target of each template. The site's own table wins."""
    sources = {}
    redirects = {}
    for title, source, target in pages:
        if target:
            redirects[_name(title.partition(":")[2])] = _name(target.partition(":")[2])
        else:
            included = "".join(_ONLY_INCLUDED.findall(source)) or source
            sources[_name(title.partition(":")[2])] = _NOT_INCLUDED.sub("", included).strip()
    if intricate := [name for name, source in sources.items() if _is_too_intricate(source)]:
        say(f"{site.lang}: left out {amount(len(intricate), 'templates')} with over {MAX_OPENINGS} calls and links.")
        sources |= dict.fromkeys(intricate, UNKNOWN)
    sources |= {name: sources[target] for name, target in redirects.items() if target in sources}
    unseen = "|".join(re.escape(name) for name, number in site.namespaces.items() if number in (6, 14))
    file_or_category = re.compile(rf"(?i)\[\[\s*(?:{unseen})\s*:[^\[\]]*\]\]")
    expander = _Expander(sources, site.templates)
    patterns = {}
    for name in sorted(sources.keys() - site.templates.keys()):
        pattern = file_or_category.sub("", _INLINE_TAG.sub("", _HIDDEN.sub("", expander.pattern(name)))).strip()
        is_brief = len(_NOT_SHOWN.sub("", pattern)) <= MAX_SHOWN_CHARACTERS and not _NOT_IN_A_SENTENCE.search(pattern)
        is_simple = len(pattern) <= MAX_LEARNED_CHARACTERS and pattern.count("{") <= MAX_LEARNED_PLACEHOLDERS
        if pattern and is_brief and is_simple and is_pattern(pattern) and not re.search(r"^@|%|[:*]$|^$", name):
            patterns[name] = pattern
    return dict(list(patterns.items())[:MAX_TEMPLATES])
