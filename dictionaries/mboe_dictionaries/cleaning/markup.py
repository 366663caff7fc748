"""HTML, XML, Markdown's links and forums' tags. Every pattern takes time in step with the text."""

import html
import re
from collections.abc import Iterator

# It stands for what is taken out between two words that must not be read as one name.
BREAK = " ¦ "
# HTML's elements that lie inside a line of text. Any other ends the line.
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "del", "dfn", "em", "font", "i", "ins", "mark", "nobr", "q"),
    *("ruby", "rb", "s", "small", "span", "strike", "strong", "time", "tt", "u", "wbr"),
}
_ATTRIBUTES = r"""(?:\s(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+)?"""
_OPENING = re.compile(rf"<(?i:a|span){_ATTRIBUTES}>(?P<first>.?)")
# Debian's Python 3.11.2 misreads `*+` after a group that looks ahead, so those groups are atomic instead.
_MARKUP = re.compile(
    rf"""(?xs)
      <(?P<unseen>(?i:script|style|svg|rt|rp))\b(?>(?:[^<]++|<(?!/?(?i:(?P=unseen))\b))*)</\w+\s*>
    | <!--(?>(?:[^<-]++|<(?!!--)|-(?!->))*)-->
    | <!\[CDATA\[ | <[!?][A-Za-z][^<>]*+>
    | </?(?P<tag>[A-Za-z][\w:.-]*+){_ATTRIBUTES}/?>
    | &(?P<reference>(?:amp;)?\#?\w{{1,32}};)
    | \]\((?P<target>(?:[^\s()\]]++|\([^\s()]*+\))++(?:\ "[^"\n]*+")?)\)
    | \[/?(?P<forum>(?i:[bisu]|url|img|quote|code|color|size|font))(?:=[^\[\]\n]*+)?\]
    """
)


def _is_tag(found: re.Match[str], closed: set[str]) -> bool:
    """Titles are quoted as <Seven Samurai> in some languages, and prose may have "a<b if c>d"."""
    name, whole = found["tag"], found[0]
    is_plain = name.islower() and len(whole.split()) <= 2
    return is_plain or name.lower() in closed | {"br", "hr", "p"} or "=" in whole or whole.endswith("/>")


def _ends_entry(found: re.Match[str]) -> bool:
    """A menu's links may have no space between them, while an editor's spans may cut a word."""
    if found[0][1] != "/" or not (following := _OPENING.match(found.string, found.end())):
        return False
    before = found.string[found.start() - 1 : found.start()]
    return found["tag"].lower() == "a" or (before.islower() and following["first"].isupper())


def without_markup(text: str) -> Iterator[tuple[int, int, str]]:
    closed = {name.lower() for name in re.findall(r"</([\w:.-]++)\s*+>", text)}
    for found in _MARKUP.finditer(text):
        if found["reference"]:
            # A page that was escaped twice has &amp;nbsp;.
            replacement = html.unescape(html.unescape(found[0]))
        elif found["tag"]:
            is_inline = found["tag"].lower() in _INLINE and not _ends_entry(found)
            replacement = found[0] if not _is_tag(found, closed) else "" if is_inline else f"{BREAK}\n"
        elif found["target"]:
            replacement = "]"
        else:
            replacement = "" if found["forum"] or found["unseen"] in ("rt", "rp") else BREAK
        if replacement != found[0]:
            yield *found.span(), replacement
