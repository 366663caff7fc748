"""The patterns by which the wikitext scanner expands templates: loading them from tables, and learning others.

A *pattern* is a template's output as wikitext, with *placeholders* for its arguments. `{1}` and `{name}` are arguments,
`{1?text}` gives the text if argument 1 is not empty, and `{~1?text}` if it is. `templates.toml` describes the rest.

`load_templates` reads the bundled table of patterns, and a user's additions to it.

`learn_templates` derives patterns for the simple templates that a dump defines: those that put a few words round their
arguments. It evaluates a template's source once, with a placeholder for each argument. Whatever needs more than `#if`
and other templates evaluates to UNKNOWN. That is harmless inside an HTML tag or a category, which are removed
afterwards, and anywhere else it rules the template out.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import inform
from mboe_pipeline.site import CATEGORY_NAMESPACE, FILE_NAMESPACE, Site
from mboe_pipeline.summary import amount
from mboe_pipeline.wikitext.syntax import MAX_CHARACTERS, MAX_PLACEHOLDERS, is_pattern

if TYPE_CHECKING:
    from mwparserfromhell.wikicode import Wikicode


def _entries(section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each template's name and pattern from one language's section of a table. A key may list names, as "a|b".

    A key such as "@unit" holds a table of words and their replacements. Each word gets a name such as "@unit:km".
    """
    for key, value in section.items():
        if key.startswith("@") and isinstance(value, dict):
            for words, replacement in value.items():
                for word in words.split("|"):
                    yield f"{key}:{word}", replacement
        else:
            for name in key.split("|"):
                if name.strip():
                    yield name, value


def load_templates(lang: str, additions: Path | None = None) -> dict[str, str]:
    """Return a language's patterns, by lower-case template name. The file `additions` overrides the bundled table."""
    tables = [tomllib.loads((files("mboe_pipeline") / "templates.toml").read_text("utf-8"))]
    if additions:
        tables.append(_read_user_table(additions))
    patterns = {}
    for table in tables:
        for section in ("all", lang):  # the section "all" applies to every language
            for name, pattern in _entries(table.get(section, {})):
                patterns[name.strip().lower()] = pattern
    return patterns


def _read_user_table(path: Path) -> dict[str, Any]:
    """Read a user's TOML file of patterns, check every pattern, and return the sections by lower-case name."""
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


# The arguments of a call, by name or number. None stands for those that an article will give, which are placeholders.
Arguments = dict[str, str] | None
UNKNOWN = "\0"

# The limits of the work on one template.
MAX_SOURCE_BYTES = 8000
MAX_DEPTH = 20
MAX_STEPS = 500
# The parser backtracks over each `{{` or `[[` that is not closed, and takes seconds on a page full of them.
MAX_OPENINGS = 100
CACHED_PARSE_TREES = 1024
MAX_TEMPLATES = 20_000
# A template that shows more text of its own than this is a notice, and no part of a sentence.
MAX_SHOWN_CHARACTERS = 40
# The same goes for one with a long pattern, so these limits are tighter than those of the patterns in a table.
MAX_LEARNED_PLACEHOLDERS = 32
MAX_LEARNED_CHARACTERS = 400

# Which parts of a template's page count where the template is used.
_NOT_INCLUDED = re.compile(r"(?is)<!--.*?(?:-->|$)|<noinclude>.*?(?:</noinclude>|$)|</?includeonly>")
_ONLY_INCLUDED = re.compile(r"(?is)<onlyinclude>(.*?)</onlyinclude>")
# MediaWiki expands templates before it reads tags, tables and lists, which may open in one `#if` and close in another.
# So the parser is shown only braces, brackets and pipes. Other markup is masked by the noncharacters from U+FDD0 on.
_MASK = {ord(character): code for code, character in enumerate("<>'&:;*#-=/\n", 0xFDD0)}
# A brace that the parser leaves as text belongs to a table or to broken markup, so it becomes UNKNOWN.
_UNMASK = {code: character for character, code in _MASK.items()} | dict.fromkeys(b"{}", ord(UNKNOWN))
# Most templates begin with a table, a box, or a parser function other than `#if`. They can get no pattern, so they are
# parsed only if another template calls them.
_STARTS_UNLEARNABLE = re.compile(r"\{\||<div|<table|\{\{#(?!if:)")
_NAMED_ARGUMENT = re.compile(r"(?s)\s*([\w -]+?)\s*=(.*)")
_HIDDEN_SPAN = re.compile(r"(?i)<span[^<>]*display: *none[^<>]*>[^<>]*</span>")
_INLINE_TAG = re.compile(r"(?i)</?(?:span|i|b|em|strong|small|big|font|bdi|abbr|u|tt|code|sub|templatestyles)\b[^<>]*>")
# Any other tag, a line break, UNKNOWN, the markup of a line's start, or a behaviour switch such as __NOTOC__.
_NOT_IN_A_SENTENCE = re.compile(rf"[<\n{UNKNOWN}]|^[:*#;=!|-]|__")
# What does not count as a pattern's own text: link targets, URLs, placeholders, brackets, quotes and entities.
_NOT_SHOWN = re.compile(r"\[\[[^\]|]*\||\[(?:https?:)?//\S*|\{[^{}?]*[?}]|[\[\]{}']|&\w+;")
_PLAIN_PLACEHOLDER = re.compile(r"\{([\w -]+)\}")
# A name that is empty, or that a table would read as a word list, a wildcard or a parser function.
_RESERVED_NAME = re.compile(r"^@|%|[:*]$|^$")


def _parse(source: str) -> "Wikicode":
    """Return the parse tree of a template's source, whose only markup is calls, parameters and wikilinks."""
    import mwparserfromhell

    return mwparserfromhell.parse(source.translate(_MASK))


def _is_too_slow_to_parse(source: str) -> bool:
    """Return whether a source opens so many calls and links that the parser could backtrack for seconds."""
    return source.count("{{") + source.count("[[") > MAX_OPENINGS


def _normalise_name(name: str) -> str:
    """Return a template's name in lower case, with each run of spaces and underscores as one space."""
    return " ".join(name.replace("_", " ").split()).lower()


def _evaluate_if(tested: str, then: str = "", otherwise: str = "", *_: str) -> str:
    """Return the pattern for `{{#if: tested | then | otherwise}}`, whose parts have been evaluated already.

    A test of one placeholder becomes conditions, such as `{1?then}{~1?otherwise}`. A test of plain text is decided
    here, and any other test is UNKNOWN. Any parts after `otherwise` are ignored.
    """
    if placeholder := _PLAIN_PLACEHOLDER.fullmatch(tested):
        name = placeholder[1]
        if_given = "{" + name + "?" + then + "}" if then else ""
        if_missing = "{~" + name + "?" + otherwise + "}" if otherwise else ""
        return if_given + if_missing
    if "{" in tested or UNKNOWN in tested:
        return UNKNOWN
    return then if tested else otherwise


def _arguments_by_name(parts: list[str]) -> dict[str, str]:
    """Return the arguments of a call by name. The parts that are not "name=value" get the names "1", "2" and so on."""
    matches = [_NAMED_ARGUMENT.fullmatch(part) for part in parts]
    unnamed = (part for part, match in zip(parts, matches, strict=True) if not match)
    numbered = {str(number): part for number, part in enumerate(unnamed, 1)}
    return numbered | {match[1]: match[2].strip() for match in matches if match}


class _Expander:
    """Evaluates the source of a template into a pattern.

    `sources` has the wikitext of the dump's templates, and `known_patterns` the patterns that were loaded from tables.
    In each method, `arguments` are those of the template that is being evaluated, and `depth` counts the nesting.
    """

    def __init__(self, sources: Mapping[str, str], known_patterns: Mapping[str, str]) -> None:
        self._sources = sources
        self._known_patterns = known_patterns
        self._steps = 0  # the calls of `_evaluate` for the current pattern, which MAX_STEPS limits
        # A tree is far larger than its source, so only those of the templates that others keep calling are cached.
        self._parse = lru_cache(CACHED_PARSE_TREES)(_parse)

    def pattern(self, name: str) -> str:
        """Return a template's output with placeholders for its arguments. It may hold UNKNOWN and HTML tags."""
        self._steps = 0
        if _STARTS_UNLEARNABLE.match(self._sources[name]):
            return UNKNOWN
        return self._evaluate_template(name, arguments=None, depth=0)

    def _evaluate_template(self, name: str, arguments: Arguments, depth: int) -> str:
        """Return the output of one of the dump's templates, or UNKNOWN if the dump has none of that name."""
        source = self._sources.get(name, UNKNOWN)
        if "{" not in source and "}" not in source:  # plain text or UNKNOWN, so there is nothing to evaluate
            return source
        return self._evaluate(self._parse(source), arguments, depth)

    def _evaluate(self, tree: "Wikicode", arguments: Arguments, depth: int) -> str:
        """Return the output of a parse tree, or UNKNOWN past the limits of depth, steps and length."""
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > MAX_STEPS:
            return UNKNOWN
        text = self._evaluate_nodes(tree, arguments, depth)
        return text if len(text) <= MAX_SOURCE_BYTES else UNKNOWN

    def _evaluate_nodes(self, tree: "Wikicode", arguments: Arguments, depth: int) -> str:
        """Return the output of a parse tree, without counting it as a step."""
        return "".join(self._evaluate_node(node, arguments, depth) for node in tree.nodes)

    def _evaluate_node(self, node: Any, arguments: Arguments, depth: int) -> str:
        """Return the output of one node of mwparserfromhell's tree."""
        match type(node).__name__:
            case "Wikilink":
                parts = (part for part in (node.title, node.text) if part is not None)
                return "[[" + "|".join(self._evaluate_nodes(part, arguments, depth) for part in parts) + "]]"
            case "Argument":  # {{{name|default}}}
                name = self._evaluate(node.name, arguments, depth + 1).strip()
                default = "" if node.default is None else self._evaluate(node.default, arguments, depth + 1).strip()
                if arguments is not None:
                    return arguments.get(name, default)
                # An article will give this argument, so it becomes a placeholder, with a condition for its default.
                if_missing = "{~" + name + "?" + default + "}" if default else ""
                return "{" + name + "}" + if_missing
            case "Template":  # {{head|part|part}}
                head = self._evaluate(node.name, arguments, depth + 1).strip()
                # "=" was masked, so the value of a named parameter is the whole of "name=value".
                values = [self._evaluate(parameter.value, arguments, depth + 1) for parameter in node.params]
                return self._evaluate_call(head, values, depth + 1)
        return str(node).translate(_UNMASK)  # plain text, with the markup that `_parse` masked restored

    def _evaluate_call(self, head: str, parts: list[str], depth: int) -> str:
        """Return the output of `{{head|part|part}}`, a call of `#if` or a template, given its evaluated pieces."""
        if head.startswith("#if:"):
            tested = head.removeprefix("#if:")
            return _evaluate_if(tested.strip(), *(part.strip() for part in parts))
        name = _normalise_name(head)
        arguments = _arguments_by_name(parts)
        # A known pattern is used in place of the template's source, if all its placeholders are plain ones such as
        # `{1}`. Conditions and the other kinds cannot be filled in here.
        known_pattern = self._known_patterns.get(name)
        if known_pattern and "{" not in _PLAIN_PLACEHOLDER.sub("", known_pattern):
            return _PLAIN_PLACEHOLDER.sub(lambda placeholder: arguments.get(placeholder[1], ""), known_pattern)
        return self._evaluate_template(name, arguments, depth)


def _name_in_title(title: str) -> str:
    """Return the normalised name of the template whose page has a title such as "Template:Lang"."""
    return _normalise_name(title.partition(":")[2])


def _template_sources(pages: Iterable[tuple[str, str, str | None]], lang: str) -> dict[str, str]:
    """Return the wikitext that each template includes where it is used, by name. A redirect gets its target's.

    A source that is too slow to parse becomes UNKNOWN, and the user is told how many did. `lang` is for that message.
    """
    sources = {}
    redirects = {}
    for title, source, target in pages:
        if target:
            redirects[_name_in_title(title)] = _name_in_title(target)
        else:
            included = "".join(_ONLY_INCLUDED.findall(source)) or source
            sources[_name_in_title(title)] = _NOT_INCLUDED.sub("", included).strip()
    if too_slow := [name for name, source in sources.items() if _is_too_slow_to_parse(source)]:
        inform(f"{lang}: left out {amount(len(too_slow), 'templates')} with over {MAX_OPENINGS} calls and links.")
        sources |= dict.fromkeys(too_slow, UNKNOWN)
    return sources | {name: sources[target] for name, target in redirects.items() if target in sources}


def _fits_in_a_sentence(pattern: str) -> bool:
    """Return whether a learned pattern is short and simple, and has no markup that would break a sentence."""
    return (
        0 < len(pattern) <= MAX_LEARNED_CHARACTERS
        and pattern.count("{") <= MAX_LEARNED_PLACEHOLDERS
        and len(_NOT_SHOWN.sub("", pattern)) <= MAX_SHOWN_CHARACTERS
        and not _NOT_IN_A_SENTENCE.search(pattern)
    )


def learn_templates(pages: Iterable[tuple[str, str, str | None]], site: Site) -> dict[str, str]:
    """Return a pattern for each simple template of a dump, by name, unless `site.templates` has one already.

    `pages` has the title of each template's page, its source, and its target if it is a redirect. Only the first
    MAX_TEMPLATES patterns are kept, in the order of their names.
    """
    sources = _template_sources(pages, site.lang)
    # The wiki's names for "File" and "Category". `site.namespaces` has the number of each name and alias.
    prefixes = [name for name, number in site.namespaces.items() if number in (FILE_NAMESPACE, CATEGORY_NAMESPACE)]
    any_prefix = "|".join(map(re.escape, prefixes))
    file_or_category_link = re.compile(rf"(?i)\[\[\s*(?:{any_prefix})\s*:[^\[\]]*\]\]")
    expander = _Expander(sources, site.templates)
    patterns = {}
    for name in sorted(sources.keys() - site.templates.keys()):
        pattern = expander.pattern(name)
        for shows_no_text in (_HIDDEN_SPAN, _INLINE_TAG, file_or_category_link):
            pattern = shows_no_text.sub("", pattern)
        pattern = pattern.strip()
        # `is_pattern` checks that the placeholders are well formed.
        if _fits_in_a_sentence(pattern) and is_pattern(pattern) and not _RESERVED_NAME.search(name):
            patterns[name] = pattern
    return dict(list(patterns.items())[:MAX_TEMPLATES])
