"""Patterns for the simple templates that a dump defines: those that put a few words round their arguments.

A template's source is worked through once, with a placeholder for each argument. Whatever needs more than other
templates and `#if` is UNKNOWN, which is harmless inside a tag or a category, and elsewhere rules the template out.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mboe_pipeline.site import Site
from mboe_pipeline.wikitext.patterns import is_pattern

MAX_SOURCE_BYTES = 8000
MAX_TEMPLATES = 20_000
MAX_DEPTH, MAX_STEPS = 20, 500
# A template that says more than this by itself is a notice, and no part of a sentence.
MAX_OWN_CHARACTERS = 40
# Nor is one with a pattern as long as those that are written by hand may be.
MAX_PLACEHOLDERS, MAX_CHARACTERS = 32, 400
UNKNOWN = "\0"

_NOT_INCLUDED = re.compile(r"(?is)<!--.*?(?:-->|$)|<noinclude>.*?(?:</noinclude>|$)|</?includeonly>")
_ONLY_INCLUDED = re.compile(r"(?is)<onlyinclude>(.*?)</onlyinclude>")
_TOKEN = re.compile(r"\{\{\{(?!\{)|\{\{|\}\}|\[\[|\]\]|[^{}\[\]|]+|.")
_HIDDEN = re.compile(r"(?i)<span[^<>]*display: *none[^<>]*>[^<>]*</span>")
_INLINE_TAG = re.compile(r"(?i)</?(?:span|i|b|em|strong|small|big|font|bdi|abbr|u|tt|code|sub|templatestyles)\b[^<>]*>")
_NOT_IN_A_SENTENCE = re.compile(rf"[<\n{UNKNOWN}]|^[:*#;=!|-]|__")
_NOT_SHOWN = re.compile(r"\[\[[^\]|]*\||\[(?:https?:)?//\S*|\{[^{}?]*[?}]|[\[\]{}']|&\w+;")
_PLACEHOLDER = re.compile(r"\{([\w -]+)\}")


@dataclass(frozen=True)
class Call:
    """A template, or with three braces an argument. Its parts are what stands between the pipes."""

    is_argument: bool
    parts: list[list["Call | str"]]


def _parse(source: str) -> list[Call | str]:
    page = Call(False, [[]])
    stack, links, at = [page], [0], 0
    while token := _TOKEN.match(source, at):
        piece, at = token[0], token.end()
        if piece in ("{{", "{{{"):
            stack[-1].parts[-1].append(call := Call(piece == "{{{", [[]]))
            stack.append(call)
            links.append(0)
        elif piece == "|" and len(stack) > 1 and not links[-1]:
            stack[-1].parts.append([])
        elif piece == "}}" and len(stack) > 1:
            at += stack.pop().is_argument and source.startswith("}", at)
            links.pop()
        else:
            links[-1] += (piece == "[[") - (piece == "]]")
            stack[-1].parts[-1].append(UNKNOWN if piece[0] in "{}" else piece)
    return page.parts[0] if len(stack) == 1 else [UNKNOWN]


def _name(title: str) -> str:
    return " ".join(title.replace("_", " ").split()).lower()


class _Expander:
    def __init__(self, sources: Mapping[str, list[Call | str]], known: Mapping[str, str]) -> None:
        self._sources, self._known, self._steps = sources, known, 0

    def pattern(self, name: str) -> str:
        self._steps = 0
        return self._text(self._sources[name], None, 0)

    def _text(self, nodes: list[Call | str], arguments: dict[str, str] | None, depth: int) -> str:
        """Without `arguments`, they are those that an article will give."""
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > MAX_STEPS:
            return UNKNOWN
        text = "".join(node if isinstance(node, str) else self._call(node, arguments, depth + 1) for node in nodes)
        return text if len(text) <= MAX_SOURCE_BYTES else UNKNOWN

    def _call(self, call: Call, arguments: dict[str, str] | None, depth: int) -> str:
        head, *rest = (self._text(part, arguments, depth) for part in call.parts)
        head, first, second = (part.strip() for part in [head, *rest, "", ""][:3])
        if call.is_argument:
            if arguments is not None:
                return arguments.get(head, first)
            return f"{{{head}}}" + (f"{{~{head}?{first}}}" if first else "")
        if head.startswith("#if:"):
            tested = head.removeprefix("#if:").strip()
            if given := _PLACEHOLDER.fullmatch(tested):
                return "".join(f"{{{no}{given[1]}?{text}}}" for no, text in (("", first), ("~", second)) if text)
            return UNKNOWN if re.search(f"[{{{UNKNOWN}]", tested) else first if tested else second
        named = [re.fullmatch(r"(?s)\s*([\w -]+?)\s*=(.*)", part) for part in rest]
        unnamed = (part for part, match in zip(rest, named, strict=True) if not match)
        own = {str(at): part for at, part in enumerate(unnamed, 1)} | {m[1]: m[2].strip() for m in named if m}
        if (known := self._known.get(_name(head))) and "{" not in _PLACEHOLDER.sub("", known):
            return _PLACEHOLDER.sub(lambda use: own.get(use[1], ""), known)
        return self._text(self._sources.get(_name(head), [UNKNOWN]), own, depth)


def learn_templates(pages: Iterable[tuple[str, str, str | None]], site: Site) -> dict[str, str]:
    """`pages` has the title, the source and the redirect's target of each template. The site's own table wins."""
    sources, redirects = {}, {}
    for title, source, target in pages:
        if target:
            redirects[_name(title.partition(":")[2])] = _name(target.partition(":")[2])
        else:
            included = "".join(_ONLY_INCLUDED.findall(source)) or source
            sources[_name(title.partition(":")[2])] = _parse(_NOT_INCLUDED.sub("", included).strip())
    sources |= {name: sources[target] for name, target in redirects.items() if target in sources}
    unseen = "|".join(re.escape(name) for name, number in site.namespaces.items() if number in (6, 14))
    file_or_category = re.compile(rf"(?i)\[\[\s*(?:{unseen})\s*:[^\[\]]*\]\]")
    expander, patterns = _Expander(sources, site.templates), {}
    for name in sorted(sources.keys() - site.templates.keys()):
        pattern = file_or_category.sub("", _INLINE_TAG.sub("", _HIDDEN.sub("", expander.pattern(name)))).strip()
        is_brief = len(_NOT_SHOWN.sub("", pattern)) <= MAX_OWN_CHARACTERS and not _NOT_IN_A_SENTENCE.search(pattern)
        is_simple = len(pattern) <= MAX_CHARACTERS and pattern.count("{") <= MAX_PLACEHOLDERS
        if pattern and is_brief and is_simple and is_pattern(pattern) and not re.search(r"^@|%|[:*]$|^$", name):
            patterns[name] = pattern
    return dict(list(patterns.items())[:MAX_TEMPLATES])
