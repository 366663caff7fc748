"""Finding the markup in a document: HTML, XML, Markdown's link targets and forums' tags.

Prose has angle brackets too, as in "a<b" and <<la France>>. So a tag must have a tag's syntax, and the document must
give evidence that it is marked up. Anything doubtful stays as text. No pattern reads past the next sign that could
start it, so the time is linear.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5
from typing import NamedTuple

# This stands for what is taken out between two words that must not be read as one name.
# It is a noncharacter, since a wiki has a page for almost any real sign.
BREAK = " \ufdd0 "

# These elements lie inside a line of text. Any other ends the line.
_INLINE_ELEMENTS = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "del", "dfn", "em", "font", "i", "ins", "mark", "nobr", "q"),
    *("ruby", "rb", "s", "small", "span", "strike", "strong", "time", "tt", "u", "wbr"),
}
# HTML does not close these, or need not, so an opening tag alone is evidence of it.
_UNCLOSED_ELEMENTS = {"br", "hr", "img", "li", "p", "td", "tr", "wbr"}
_ELEMENTS = {
    *_INLINE_ELEMENTS,
    *_UNCLOSED_ELEMENTS,
    *("address", "area", "article", "aside", "audio", "base", "blockquote", "body", "button", "caption", "center"),
    *("code", "col", "colgroup", "dd", "details", "div", "dl", "dt", "embed", "fieldset", "figcaption", "figure"),
    *("footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "head", "header", "html", "iframe", "input", "label"),
    *("link", "main", "meta", "nav", "noscript", "object", "ol", "option", "param", "picture", "pre", "script"),
    *("section", "select", "source", "style", "sub", "summary", "sup", "svg", "table", "tbody", "textarea", "tfoot"),
    *("th", "thead", "title", "track", "ul", "video"),
}
_VALUELESS_ATTRIBUTES = (
    *("allowfullscreen", "alt", "async", "autofocus", "autoplay", "border", "checked", "class", "compact"),
    *("contenteditable", "controls", "crossorigin", "defer", "disabled", "download", "hidden", "itemscope", "loop"),
    *("multiple", "muted", "nomodule", "noshade", "novalidate", "nowrap", "open", "playsinline", "readonly"),
    *("required", "reversed", "selected", "style", "title", "value"),
)

_NAME = r"[A-Za-z_][A-Za-z0-9_:.-]*+"
# An attribute has a value, or is known to need none. That is what keeps a run of words out of a tag.
_ATTRIBUTE = rf"""
      [:@]?{_NAME}(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')|=[!-;=?-~]*+)
    | (?:(?i:{"|".join(_VALUELESS_ATTRIBUTES)})|(?:data|aria|ng|v)-[a-z0-9-]++)(?=[\s/>])
"""
# Debian's Python 3.11.2 misreads `*+` after a group that looks ahead, so those groups are atomic instead.
_WELL_FORMED_REST = rf"(?>(?:\s++(?:{_ATTRIBUTE}))*)\s*+/?>"
# Real pages have stray quotes and semicolons. They are forgiven on one line, once an attribute has a quoted value.
_MALFORMED_REST = rf"""\ {_NAME}=\\?["'“”][^<>\n]*+>"""
_TAG_REST = rf"(?:{_WELL_FORMED_REST}|{_MALFORMED_REST})"
_MARKUP = re.compile(
    rf"""(?xs)
      <(?P<unseen>(?i:script|style|svg|rt|rp)){_TAG_REST}
          (?>(?:[^<]++|<(?!/?(?i:(?P=unseen))\b))*)</\w++\s*+>
    | <!--(?>(?:[^<-]++|<(?!!--)|-(?!->))*)-->
    | <!\[CDATA\[
    | <!(?i:doctype)\s[^<>]*+>
    | <!\[(?:if\s|endif)[^<>\n]*+>
    | <\?[A-Za-z][^<>\n]*+(?<=[?/])>
    | </?(?P<tag>{_NAME}){_TAG_REST}
    | &(?P<escaped_again>amp;)?(?P<reference>\#?\w{{1,32}};)
    | \]\((?P<target>(?:[^\s()\]]++|\([^\s()]*+\))++)(?:\ "[^"\n]*+")?\)
    | \[/?(?P<forum_tag>(?i:[bisu]|url|img|quote|code|color|size|font))(?:=[^\[\]\n]*+)?\]
    """
)
_OPENING_NAME = re.compile(rf"<({_NAME})[\s>]")
_CLOSING_NAME = re.compile(rf"</({_NAME})\s*+>")
_CLOSING_FORUM_NAME = re.compile(r"\[/([A-Za-z]{1,5})\]")
_SIGN_OF_HTML = re.compile(rf"(?xi)<!doctype\s|<(?:{'|'.join(sorted(_UNCLOSED_ELEMENTS))}){_TAG_REST}")
_QUOTED_VALUE = re.compile(r"""=\s*+\\?["']""")
_SIGN_OF_ADDRESS = re.compile(r"[./#:]")
_NEXT_ENTRY = re.compile(rf"(?x)<(?i:a|span){_TAG_REST}(?P<first_character>.?)")


class _Evidence(NamedTuple):
    """What a whole document shows of its markup. The names are in lower case."""

    is_html: bool
    paired_tags: set[str]  # those that are both opened and closed, as in XML
    closed_forum_tags: set[str]


def _lowered(names: list[str]) -> set[str]:
    return {name.lower() for name in set(names)}


def _evidence_in(text: str) -> _Evidence:
    closed = _lowered(_CLOSING_NAME.findall(text))
    paired = closed & _lowered(_OPENING_NAME.findall(text)) if closed else set()
    is_html = bool(closed & _ELEMENTS or _SIGN_OF_HTML.search(text))
    return _Evidence(is_html, paired, _lowered(_CLOSING_FORUM_NAME.findall(text)))


def _is_tag(found: re.Match[str], evidence: _Evidence) -> bool:
    """Tell a tag from a word in angle brackets. Some languages quote a title as <Time>."""
    name = found["tag"]
    if name.lower() in evidence.paired_tags:
        return True
    if evidence.is_html and name.lower() in _ELEMENTS and (len(name) < 3 or not name.istitle()):
        return True
    return found[0].endswith("/>") or bool(_QUOTED_VALUE.search(found[0]))


def _ends_menu_entry(tag: re.Match[str]) -> bool:
    """Return whether an inline tag separates two words.

    A menu's links may have no space between them, while an editor's spans may cut through a word.
    """
    if not tag[0].startswith("</"):
        return False
    following = _NEXT_ENTRY.match(tag.string, tag.end())
    if following is None:
        return False
    before = tag.string[tag.start() - 1 : tag.start()]
    return tag["tag"].lower() == "a" or (before.islower() and following["first_character"].isupper())


def _referenced_characters(found: re.Match[str]) -> str:
    """Decode a character reference. A page that was escaped twice has &amp;nbsp;."""
    reference = found["reference"]
    if reference.startswith("#") or reference in html5:
        return html.unescape(f"&{reference}")
    return f"&{reference}"


def _replacement(found: re.Match[str], evidence: _Evidence) -> str:
    """Return what a match is read as. That is the match itself if it is not markup."""
    if found["tag"]:
        if not _is_tag(found, evidence):
            return found[0]
        is_inline = found["tag"].lower() in _INLINE_ELEMENTS and not _ends_menu_entry(found)
        return "" if is_inline else f"{BREAK}\n"
    if found["reference"]:
        return _referenced_characters(found)
    if found["target"]:
        return "]" if _SIGN_OF_ADDRESS.search(found["target"]) else found[0]
    if found["forum_tag"]:
        return "" if found["forum_tag"].lower() in evidence.closed_forum_tags else found[0]
    is_ruby_reading = (found["unseen"] or "").lower() in ("rt", "rp")
    return "" if is_ruby_reading else BREAK


def without_markup(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, stop and replacement of each piece of markup, in order."""
    evidence = _evidence_in(text)
    for found in _MARKUP.finditer(text):
        replacement = _replacement(found, evidence)
        if replacement != found[0]:
            yield found.start(), found.end(), replacement


def visible_text(text: str) -> str:
    """Return the text without its markup, for a reader that needs no offsets."""
    evidence = _evidence_in(text)
    return without_breaks(_MARKUP.sub(lambda found: _replacement(found, evidence), text))


def without_breaks(text: str) -> str:
    """Return a cleaned text without its BREAK marks, or the white space that they leave."""
    if BREAK not in text:
        return text
    lines = (" ".join(line.replace(BREAK.strip(), " ").split()) for line in text.splitlines())
    return "\n".join(line for line in lines if line)
