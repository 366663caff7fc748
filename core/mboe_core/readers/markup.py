"""Finding the markup in a document: HTML, XML, Markdown's link targets, and forum tags (BBCode) such as [b].

Prose has angle brackets too, as in "a<b" and <<la France>>. So what looks like a tag is removed only if the document
gives evidence for it, and anything doubtful stays as text. A tag is *well-formed* if each of its attributes has a
value, and otherwise *loose*. A loose tag needs stronger evidence.

Markup is reported as *edits*, `(start, stop, replacement)`, so that callers can map offsets back to the original text.
No pattern reads past the next character that could start it, so the time is linear.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from html.entities import html5

# This replaces markup between two words that must not be matched as one name. It is a Unicode noncharacter, because
# almost any real symbol is the title of some Wikipedia page, and would be found as a mention.
BREAK = " \ufdd0 "

# These elements lie inside a line of text. Any other ends the line.
_INLINE_ELEMENTS = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "del", "dfn", "em", "font", "i", "ins", "mark", "nobr", "q"),
    *("ruby", "rb", "s", "small", "span", "strike", "strong", "time", "tt", "u", "wbr"),
}
# A reader does not see the content of these as part of the text.
_RUBY_READINGS = {"rt", "rp"}  # pronunciation guides above East Asian characters, such as furigana
_UNSEEN_ELEMENTS = {"script", "style", "svg", *_RUBY_READINGS}
# These have no closing tag.
_VOID_ELEMENTS = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_ELEMENTS = {
    *_INLINE_ELEMENTS,
    *_UNSEEN_ELEMENTS,
    *_VOID_ELEMENTS,
    *("address", "article", "aside", "audio", "blockquote", "body", "button", "caption", "center", "code", "colgroup"),
    *("dd", "details", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4"),
    *("h5", "h6", "head", "header", "html", "iframe", "label", "li", "main", "nav", "noscript", "object", "ol"),
    *("option", "p", "param", "picture", "pre", "section", "select", "sub", "summary", "sup", "table", "tbody", "td"),
    *("textarea", "tfoot", "th", "thead", "title", "tr", "ul", "video"),
}

_NAME = r"[A-Za-z_][A-Za-z0-9_:.-]*+"
_QUOTED = r"""(?:"[^"<]*+"|'[^'<]*+')"""
# The next two match the rest of a tag after its name. In a well-formed tag every attribute has a value, so no run of
# plain words can match. `[!-;=?-~]` is an unquoted value's character: any visible ASCII except < and >.
_WELL_FORMED_REST = rf"(?:\s++{_NAME}(?:\s*+=\s*+{_QUOTED}|=[!-;=?-~]*+))*+\s*+/?>"
# Real pages have all sorts of other attributes. But this also matches prose: "a<b in a sample of n=40 at age>18".
_LOOSE_REST = rf"\s(?:=\s*+{_QUOTED}|[^<>])*+>"
# Anything that may be markup. Line by line: a comment, the start of CDATA, a doctype, another declaration or a
# conditional comment, a processing instruction, a tag, a character reference such as &amp;, the "](target)" of a
# Markdown link, and a forum tag.
# Debian's Python 3.11.2 misreads `*+` after a group that looks ahead, so those groups are atomic instead.
_MARKUP = re.compile(
    rf"""(?x)
      <!--(?>(?:[^<-]++|<(?!!--)|-(?!->))*)-->
    | <!\[CDATA\[
    | <!(?i:doctype)\s[^<>\[]*+[>\[]
    | <!(?:ENTITY\s|ELEMENT\s|ATTLIST\s|\[if\s|\[endif)[^<>]*+>
    | <\?[A-Za-z][^<>]*+(?<=[?/])>
    | </?(?P<tag>{_NAME})(?:{_WELL_FORMED_REST}|(?P<loose>{_LOOSE_REST}))
    | &(?P<reference>\#?\w{{1,32}};)
    | \]\((?P<target>(?:[^\s()\]]++|\([^\s()]*+\))++)(?:\ "[^"\n]*+")?\)
    | \[/?(?P<forum_tag>(?i:[bisu]|url|img|quote|code|color|size|font))(?:=[^\[\]\n]*+)?\]
    """
)
# For each unseen element: all that follows its opening tag, through its closing tag.
_UNSEEN_CONTENT = {
    name: re.compile(rf"(?i)(?P<content>(?>(?:[^<]++|<(?!/?{name}\b))*))</{name}\s*+>") for name in _UNSEEN_ELEMENTS
}
_WELL_FORMED_OPENING = re.compile(rf"<({_NAME}){_WELL_FORMED_REST}")
_CLOSING = re.compile(rf"</({_NAME})\s*+>")
_CLOSING_FORUM_TAG = re.compile(r"\[/([A-Za-z]{1,5})\]")
# HTML need not close these elements, so an opening tag alone is evidence of it.
_SIGN_OF_HTML = re.compile(rf"(?i)<!doctype\s|<(?:br|hr|img|li|p|td|tr){_WELL_FORMED_REST}")
# The start of an attribute's quoted value, also as quoted-printable mail (=3D") and escaped strings (=\") have it.
_QUOTED_VALUE = re.compile(r"""=(?:3D|\\|\s*+)["'“”]""")
_SIGN_OF_ADDRESS = re.compile(r"[./#:]")  # tells a Markdown link's target from a remark in parentheses
_SIGN_OF_CODE = re.compile(r"[{}=<]|\w\(")  # a brace, an equals sign, a tag or a function call
_END_OF_WORD = re.compile(r"[\w`] ?\Z")  # a word or a backtick, and at most one space, at the end of the searched text
# An opening <a> or <span>, which may start the next entry of a menu, and the character after it.
_NEXT_ENTRY = re.compile(rf"(?s)<(?i:a|span)(?:>|{_LOOSE_REST})(?P<first_character>.?)")


class _Evidence:
    """What a whole document shows about its markup: counts of its tags by lower-case name, and whether it is HTML.

    Each part is computed once, when it is first needed.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    def _counted(self, pattern: re.Pattern[str]) -> Counter[str]:
        """Count the tag names that `pattern` captures in the document, in lower case."""
        return Counter(map(str.lower, pattern.findall(self._text)))

    @cached_property
    def closing_tags(self) -> Counter[str]:
        return self._counted(_CLOSING)

    @cached_property
    def well_formed_opening_tags(self) -> Counter[str]:
        return self._counted(_WELL_FORMED_OPENING)

    @cached_property
    def closing_forum_tags(self) -> Counter[str]:
        return self._counted(_CLOSING_FORUM_TAG)

    @cached_property
    def is_html(self) -> bool:
        """Whether the document closes an HTML element, or has a doctype or a tag such as <br> that needs no closing."""
        return not _ELEMENTS.isdisjoint(self.closing_tags) or bool(_SIGN_OF_HTML.search(self._text))

    def has_element(self, name: str) -> bool:
        """Return whether `name` is one of HTML's elements, and the document is HTML.

        A capitalised name of three letters or more does not count, because some languages quote a title as <Time>.
        """
        is_like_title = len(name) > 2 and name.istitle()
        return name.lower() in _ELEMENTS and not is_like_title and self.is_html


def _is_well_formed_tag(found: re.Match[str], evidence: _Evidence) -> bool:
    """Return whether a well-formed match is a real tag.

    It is if it names an element in an HTML document, has a closing tag somewhere, closes itself, or has a quoted value.
    """
    name = found["tag"]
    if evidence.has_element(name) or evidence.closing_tags[name.lower()]:
        return True
    return found[0].endswith("/>") or bool(_QUOTED_VALUE.search(found[0]))


def _is_loose_tag(found: re.Match[str], evidence: _Evidence) -> bool:
    """Return whether a match with unusual attributes is a real tag, and not prose between two comparison signs."""
    name = found["tag"].lower()
    has_quoted_value = bool(_QUOTED_VALUE.search(found[0]))
    follows_word = found.string[found.start() - 1 : found.start()].isalnum()
    # A quoted value is enough in a self-closing tag, or in an element of an HTML document. An element such as <br>
    # needs none, unless it directly follows a word, as the < of a comparison may.
    if has_quoted_value and found[0].endswith("/>"):
        return True
    if evidence.has_element(found["tag"]) and (has_quoted_value or (name in _VOID_ELEMENTS and not follows_word)):
        return True
    # If closing tags outnumber the well-formed opening tags, then a loose tag like this one must have opened some.
    return evidence.closing_tags[name] > evidence.well_formed_opening_tags[name]


def _ends_menu_entry(tag: re.Match[str]) -> bool:
    """Return whether an inline tag separates two words, by closing one entry of a menu just before the next opens.

    A menu's links may have no space between them, while an editor's spans may cut through a word. So </a> always
    separates, but another tag does so only between a lower-case letter and a capital.
    """
    if not tag[0].startswith("</"):
        return False
    following = _NEXT_ENTRY.match(tag.string, tag.end())
    if following is None:
        return False
    before = tag.string[tag.start() - 1 : tag.start()]
    return tag["tag"].lower() == "a" or (before.islower() and following["first_character"].isupper())


def _end_of_unseen_element(tag: re.Match[str]) -> int | None:
    """Return the end of the script, style, SVG or ruby reading that a tag opens, or None if it opens none."""
    name = tag["tag"].lower()
    if name not in _UNSEEN_ELEMENTS or tag[0].startswith("</"):
        return None
    rest = _UNSEEN_CONTENT[name].match(tag.string, tag.end())
    if rest is None:
        return None
    # In "Put a <script> tag here, and end it with </script>", the tags are only spoken of.
    is_bare = tag[0].lower() == f"<{name}>"
    is_in_sentence = bool(_END_OF_WORD.search(tag.string, max(tag.start() - 2, 0), tag.start()))
    if is_bare and is_in_sentence and name not in _RUBY_READINGS and not _SIGN_OF_CODE.search(rest["content"]):
        return None
    return rest.end()


def _read_tag(found: re.Match[str], evidence: _Evidence) -> tuple[int, str] | None:
    """Return where a tag's markup stops and the text that replaces it, or None if the match is not a real tag.

    An unseen element is removed with its content. An inline tag is dropped, and any other tag ends the line.
    """
    is_real_tag = _is_loose_tag if found["loose"] else _is_well_formed_tag
    if not is_real_tag(found, evidence):
        return None
    name = found["tag"].lower()
    if stop := _end_of_unseen_element(found):
        return stop, "" if name in _RUBY_READINGS else BREAK
    is_inline = name in _INLINE_ELEMENTS and not _ends_menu_entry(found)
    return found.end(), "" if is_inline else f"{BREAK}\n"


def _read_markup(found: re.Match[str], evidence: _Evidence) -> tuple[int, str] | None:
    """Return where a match of `_MARKUP` stops and the text that replaces it, or None if it is not real markup."""
    if found["tag"]:
        return _read_tag(found, evidence)
    if reference := found["reference"]:
        is_known = reference in html5 or re.fullmatch(r"#([0-9]+|[Xx][0-9A-Fa-f]+);", reference)
        return (found.end(), html.unescape(found[0])) if is_known else None
    if found["target"]:
        # The match is the "](target)" of "[text](target)". The "]" stays, so that the brackets remain a pair.
        return (found.end(), "]") if _SIGN_OF_ADDRESS.search(found["target"]) else None
    if found["forum_tag"]:
        return (found.end(), "") if evidence.closing_forum_tags[found["forum_tag"].lower()] else None
    # What remains is a comment, a declaration or the like, which prose does not resemble.
    return found.end(), BREAK


def without_markup(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the edits that remove a text's markup, in order, each as `(start, stop, replacement)`."""
    evidence = _Evidence(text)
    position = 0
    while found := _MARKUP.search(text, position):
        if markup := _read_markup(found, evidence):
            position, replacement = markup
            yield found.start(), position, replacement
        else:
            # What only looks like a tag may have a real character reference inside it.
            position = found.start() + 1


def without_escaped_markup(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the edits of a second pass, for HTML that was escaped as in RSS feeds: &lt;p&gt; and &amp;nbsp;.

    `text` is the result of the first pass, which has turned those into <p> and &nbsp;. A page may escape a lone tag in
    order to show it, so tags are removed only if some are closed. Character references are always decoded.
    """
    has_closed_tags = "</" in text or "/>" in text
    if has_closed_tags or "&" in text:
        for start, stop, replacement in without_markup(text):
            if has_closed_tags or text[start] == "&":
                yield start, stop, replacement


def visible_text(text: str) -> str:
    """Return the text without its markup, for a caller that needs no offsets."""
    pieces = []
    position = 0
    for start, stop, replacement in without_markup(text):
        pieces += [text[position:start], replacement]
        position = stop
    return without_breaks("".join([*pieces, text[position:]]))


def without_breaks(text: str) -> str:
    """Return a cleaned text without its BREAK marks, or the white space that they leave."""
    if BREAK not in text:
        return text
    lines = (" ".join(line.replace(BREAK.strip(), " ").split()) for line in text.splitlines())
    return "\n".join(line for line in lines if line)
