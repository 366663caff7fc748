"""Finding the markup in documents: HTML, XML, Markdown's link targets, and forum tags (BBCode) such as [b].

Prose has angle brackets too, as in "a<b" and <<la France>>. So what looks like a tag is removed only if the document
gives *evidence* for it, and anything doubtful stays as text. A tag is *well-formed* if each of its attributes has a
value, and otherwise *loose*. A loose tag needs stronger evidence.

Markup is listed as edits (see `native/edits.py`), so that callers can map offsets back to the original text. A routine
whose name ends in `_end` returns where a construct that starts at a position ends, or 0 if none starts there. None
reads past the next character that could start the same construct, so the time is linear.
"""

import secrets
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.edits import NOTHING, Edits, apply_edits, begin_text, replace
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.name_table import ABSENT, ENTITY, NameTable, build_name_table, entity_values, find_slot, look_up
from mboe_core.native.scanning import (
    ALPHANUMERIC,
    ASCII_ALPHANUMERICS,
    ASCII_LETTERS,
    IN_WORD,
    LOWER,
    UPPER,
    WHITE_SPACE,
    at,
    byte_set,
    has,
    has_in_any_case,
    is_in,
    is_one_of,
    skip,
    skip_traits,
    traits_at,
    traits_before,
    traits_within,
)
from mboe_core.native.strings import Strings, arrow_strings, readonly
from mboe_core.native.utf8 import (
    ASCII_SPACE,
    ascii_array,
    decode,
    encode,
    find,
    find_word,
    numeric_reference,
)

# This replaces markup between two words that must not be matched as one name. It is a Unicode noncharacter, because
# almost any real symbol is the title of some Wikipedia page, and would be found as a mention.
BREAK = " \ufdd0 "
BREAK_BYTES = np.frombuffer(BREAK.encode(), np.uint8).copy()
_BREAK_AND_LINE_END = np.frombuffer(f"{BREAK}\n".encode(), np.uint8).copy()

# What is known of an HTML element, as flags.
IS_ELEMENT = 1
IS_INLINE = 2  # it lies inside a line of text. Any other element ends the line
IS_UNSEEN = 4  # a reader does not see its content as part of the text
IS_READING = 8  # it is a pronunciation guide above East Asian characters, such as furigana
IS_VOID = 16  # it has no closing tag
SHOWS_HTML = 32  # HTML need not close it, so an opening tag alone is evidence of HTML
IS_LINK = 64
MAY_BE_MENU_ENTRY = 128
_ELEMENTS_BY_FLAG = {
    IS_INLINE: "a abbr b bdi bdo big cite del dfn em font i ins mark nobr q ruby rb s small span strike strong time tt "
    "u wbr",
    IS_UNSEEN: "script style svg rt rp",
    IS_READING: "rt rp",
    IS_VOID: "area base br col embed hr img input link meta source track wbr",
    SHOWS_HTML: "br hr img li p td tr",
    IS_LINK: "a",
    MAY_BE_MENU_ENTRY: "a span",
    IS_ELEMENT: "address article aside audio blockquote body button caption center code colgroup dd details div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header html iframe label main nav noscript object "
    "ol option param picture pre section select sub summary sup table tbody textarea tfoot th thead title ul video",
}
_FORUM_TAGS = "b i s u url img quote code color size font"
# The domains of the table of names, beside ENTITY.
ELEMENT = ENTITY + 1
FORUM_TAG = ENTITY + 2

_NO_MARKUP_START = byte_set(r"[^<&\[\]]")
_NAME_START = byte_set("[A-Za-z_]")
_IN_NAME = byte_set("[A-Za-z0-9_:.-]")
_IN_UNQUOTED_VALUE = byte_set("[!-;=?-~]")  # any visible ASCII but < and >
_QUOTES = byte_set("[\"']")
_NO_ANGLE_BRACKET = byte_set("[^<>]")
_PLAIN_IN_TAG = byte_set("[^<>=]")
_IN_DOCTYPE = byte_set(r"[^<>\[]")
_IN_TARGET = byte_set(r"[^\s()\]]")
_IN_TARGETS_BRACKETS = byte_set(r"[^\s()]")
_NO_SIGN_OF_ADDRESS = byte_set("[^./#:]")
_IN_LINK_TITLE = byte_set('[^"\n]')
_IN_FORUM_VALUE = byte_set(r"[^\[\]\n]")
_SIGN_OF_CODE = byte_set("[{}=<]")
_COMMENT = ascii_array("<!--")
_COMMENT_END = ascii_array("-->")
_CDATA = ascii_array("<![CDATA[")
_DOCTYPE = ascii_array("<!doctype")
_DECLARATIONS = ascii_array("ENTITY ELEMENT ATTLIST [if")
_END_IF = ascii_array("<![endif")
_ENCODED_EQUALS = ascii_array("=3D")
_CLOSING = ascii_array("</")
_SELF_CLOSING = ascii_array("/>")
_TARGET = ascii_array("](")
_LINK_TITLE = ascii_array(' "')
_SQUARE_BRACKET = ascii_array("]")
_QUOTE_POINTS = tuple(map(ord, "\"'“”"))
# Browsers read the references from &#128; to &#159; as bytes of Windows-1252.
_WINDOWS_1252 = np.array([ord(bytes([byte]).decode("cp1252", "replace")) for byte in range(0x80, 0xA0)])

# How often a document has the tags of one name. These records are the slots of a hash table.
TAG_COUNTS = np.dtype([("name_hash", np.uint64), ("closing", np.int32), ("well_formed_opening", np.int32)])


class Evidence(NamedTuple):
    """What one whole document shows about its markup."""

    names: NameTable  # of elements, forum tags and entities
    counts: Array  # TAG_COUNTS. The length is a power of two
    seed: np.uint64  # a random number, without which names could be made up that crowd into one part of `counts`


class Tag(NamedTuple):
    """Something that has the form of a tag."""

    start: int
    name_start: int
    name_stop: int
    stop: int  # 0 if there is no such thing at `start`
    is_closing: bool
    is_loose: bool


@routine
def _quoted_end(text: Array, position: int) -> int:
    """Read an attribute's value in quotes, after any white space. It may not hold a "<"."""
    position = skip_traits(text, position, WHITE_SPACE)
    if not is_in(text, position, _QUOTES):
        return 0
    for inside in range(position + 1, len(text)):
        if text[inside] == text[position] or text[inside] == ord("<"):
            return inside + 1 if text[inside] == text[position] else 0
    return 0


@routine
def _well_formed_end(text: Array, position: int) -> int:
    """Read the rest of a tag after its name. Every attribute must have a value, so no run of plain words matches."""
    while True:
        name_start = skip_traits(text, position, WHITE_SPACE)
        if name_start == position or not is_in(text, name_start, _NAME_START):
            break
        name_stop = skip(text, name_start, _IN_NAME)
        equals = skip_traits(text, name_stop, WHITE_SPACE)
        position = _quoted_end(text, equals + 1) if at(text, equals) == ord("=") else 0
        if not position:
            if at(text, name_stop) != ord("="):
                return 0
            position = skip(text, name_stop + 1, _IN_UNQUOTED_VALUE)
    bracket = name_start + (at(text, name_start) == ord("/"))
    return bracket + 1 if at(text, bracket) == ord(">") else 0


@routine
def _loose_end(text: Array, position: int) -> int:
    """Read the rest of a tag with any attributes. This also matches prose: "a<b in a sample of n=40 at age>18"."""
    if not traits_at(text, position) & WHITE_SPACE:
        return 0
    position = skip(text, position, _PLAIN_IN_TAG)
    while at(text, position) == ord("="):
        position = skip(text, _quoted_end(text, position + 1) or position + 1, _PLAIN_IN_TAG)
    return position + 1 if at(text, position) == ord(">") else 0


@routine
def _tag_at(text: Array, start: int) -> Tag:
    """Read the tag whose "<" is at `start`."""
    is_closing = at(text, start + 1) == ord("/")
    name_start = start + 1 + is_closing
    if not is_in(text, name_start, _NAME_START):
        return Tag(start, name_start, name_start, 0, is_closing, False)
    name_stop = skip(text, name_start, _IN_NAME)
    stop = name_stop + 1 if at(text, name_stop) == ord(">") else _well_formed_end(text, name_stop)
    return Tag(start, name_start, name_stop, stop or _loose_end(text, name_stop), is_closing, not stop)


@inlined
def _closes_plainly(text: Array, tag: Tag) -> bool:
    """Return whether a tag is a closing tag with nothing but its name."""
    return tag.is_closing and tag.stop > 0 and skip_traits(text, tag.name_stop, WHITE_SPACE) == tag.stop - 1


@routine
def _doctype_end(text: Array, start: int) -> int:
    """Read a doctype, as far as its ">" or the "[" that opens its declarations."""
    after_word = start + len(_DOCTYPE)
    if not (has_in_any_case(text, start, _DOCTYPE) and traits_at(text, after_word) & WHITE_SPACE):
        return 0
    bracket = skip(text, after_word, _IN_DOCTYPE)
    return bracket + 1 if at(text, bracket) == ord(">") or at(text, bracket) == ord("[") else 0


@routine
def _declaration_end(text: Array, start: int) -> int:
    """Read a comment, the start of CDATA, a declaration or a processing instruction. Prose resembles none of those."""
    if has(text, start, _COMMENT):
        content_start = start + len(_COMMENT)
        next_comment = find_word(text, _COMMENT, content_start, len(text))
        end = find_word(text, _COMMENT_END, content_start, next_comment)
        return end + len(_COMMENT_END) if end < next_comment else 0
    if has(text, start, _CDATA):
        return start + len(_CDATA)
    doctype_end = _doctype_end(text, start)
    if doctype_end:
        return doctype_end
    bracket = skip(text, start + 1, _NO_ANGLE_BRACKET)
    if at(text, start + 1) == ord("?"):
        has_end_mark = at(text, bracket - 1) == ord("?") or at(text, bracket - 1) == ord("/")
        is_known = is_in(text, start + 2, ASCII_LETTERS) and has_end_mark
    else:
        word_stop = skip(text, start + 3, ASCII_LETTERS)
        is_declaration = is_one_of(text, start + 2, word_stop, _DECLARATIONS, False)
        is_known = (is_declaration and traits_at(text, word_stop) & WHITE_SPACE != 0) or has(text, start, _END_IF)
    return bracket + 1 if is_known and at(text, bracket) == ord(">") else 0


@routine
def _link_target_end(text: Array, start: int) -> int:
    """Read the "](target)" of Markdown's "[text](target)". It needs a sign that it is no remark in parentheses."""
    if not has(text, start, _TARGET):
        return 0
    target_start = start + len(_TARGET)
    position = skip(text, target_start, _IN_TARGET)
    while at(text, position) == ord("("):
        position = skip(text, position + 1, _IN_TARGETS_BRACKETS)
        if at(text, position) != ord(")"):
            return 0
        position = skip(text, position + 1, _IN_TARGET)
    if skip(text[:position], target_start, _NO_SIGN_OF_ADDRESS) == position:
        return 0
    if has(text, position, _LINK_TITLE):
        quote = skip(text, position + len(_LINK_TITLE), _IN_LINK_TITLE)
        position = quote + 1 if at(text, quote) == ord('"') else position
    return position + 1 if at(text, position) == ord(")") else 0


@routine
def _forum_tag_at(text: Array, start: int) -> Tag:
    """Read something of the form [name], [/name] or [name=value]."""
    is_closing = at(text, start + 1) == ord("/")
    name_start = start + 1 + is_closing
    name_stop = skip(text, name_start, ASCII_LETTERS)
    bracket = skip(text, name_stop, _IN_FORUM_VALUE) if at(text, name_stop) == ord("=") else name_stop
    stop = bracket + 1 if name_stop > name_start and at(text, bracket) == ord("]") else 0
    return Tag(start, name_start, name_stop, stop, is_closing, False)


@routine
def _look_up_tag(evidence: Evidence, domain: int, text: Array, tag: Tag) -> tuple[int, int]:
    """Return the flags of a tag's name, which are 0 for an unknown one, and that name's slot in `evidence.counts`."""
    name_slot, name_hash = find_slot(evidence.names, domain, text, tag.name_start, tag.name_stop)
    counts = evidence.counts
    slot = signed(scramble(name_hash ^ evidence.seed)) & (len(counts) - 1)
    while counts[slot].name_hash != name_hash and counts[slot].closing + counts[slot].well_formed_opening:
        slot = (slot + 1) & (len(counts) - 1)
    counts[slot].name_hash = name_hash
    return max(evidence.names.values[name_slot], 0), slot


@routine
def _gather_evidence(evidence: Evidence, text: Array) -> bool:
    """Count the document's tags by name. Return whether it is HTML, as a doctype, a closed element or a <br> shows."""
    for counts in evidence.counts:
        counts.closing = counts.well_formed_opening = 0
    is_html = False
    start = find(text, ord("<"), 0, len(text))
    while start < len(text):
        tag = _tag_at(text, start)
        if _closes_plainly(text, tag):
            flags, slot = _look_up_tag(evidence, ELEMENT, text, tag)
            evidence.counts[slot].closing += 1
            is_html |= flags != 0
        elif tag.stop and not tag.is_closing and not tag.is_loose:
            flags, slot = _look_up_tag(evidence, ELEMENT, text, tag)
            evidence.counts[slot].well_formed_opening += 1
            is_html |= flags & SHOWS_HTML != 0
        elif not tag.stop:
            is_html |= _doctype_end(text, start) != 0
        start = find(text, ord("<"), start + 1, len(text))

    start = find(text, ord("["), 0, len(text))
    while start < len(text):
        tag = _forum_tag_at(text, start)
        if _closes_plainly(text, tag):
            flags, slot = _look_up_tag(evidence, FORUM_TAG, text, tag)
            evidence.counts[slot].closing += flags != 0
        start = find(text, ord("["), start + 1, len(text))
    return is_html


@routine
def _has_quoted_value(text: Array, tag: Tag) -> bool:
    """Return whether a tag has = and a quote, also as quoted-printable mail (=3D") and escaped strings (=\\") do."""
    equals = find(text, ord("="), tag.name_stop, tag.stop)
    while equals < tag.stop:
        if has(text, equals, _ENCODED_EQUALS):
            quote = equals + len(_ENCODED_EQUALS)
        elif at(text, equals + 1) == ord("\\"):
            quote = equals + 2
        else:
            quote = skip_traits(text, equals + 1, WHITE_SPACE)
        if decode(text, quote)[0] in _QUOTE_POINTS:
            return True
        equals = find(text, ord("="), equals + 1, tag.stop)
    return False


@routine
def _is_real_tag(text: Array, tag: Tag, flags: int, counts: Any, is_html: bool) -> bool:
    """Return whether the evidence shows that something with the form of a tag is one, and is not prose."""
    # A capitalised name of three letters or more is no element, because some languages quote a title as <Time>.
    is_like_title = (
        tag.name_stop - tag.name_start > 2
        and traits_at(text, tag.name_start) & UPPER != 0
        and not traits_within(text, tag.name_start + 1, tag.name_stop) & UPPER
    )
    is_element = is_html and flags != 0 and not is_like_title
    closes_itself = at(text, tag.stop - 2) == ord("/")
    if not tag.is_loose:
        return is_element or counts.closing > 0 or closes_itself or _has_quoted_value(text, tag)
    if (closes_itself or is_element) and _has_quoted_value(text, tag):
        return True
    # An element such as <br> needs no value, unless it directly follows a word, as the < of a comparison may.
    if is_element and flags & IS_VOID and not traits_before(text, tag.start) & ALPHANUMERIC:
        return True
    # If closing tags outnumber the well-formed opening tags, then a loose tag like this one must have opened some.
    return bool(counts.closing > counts.well_formed_opening)


@routine
def _ends_menu_entry(names: NameTable, text: Array, tag: Tag, flags: int) -> bool:
    """Return whether an inline tag separates two words, by closing one entry of a menu just before the next opens.

    A menu's links may have no space between them, while an editor's spans may cut through a word. So </a> always
    separates, but another tag does so only between a lower-case letter and a capital.
    """
    if not tag.is_closing or at(text, tag.stop) != ord("<"):
        return False
    following = _tag_at(text, tag.stop)
    following_flags = max(look_up(names, ELEMENT, text, following.name_start, following.name_stop), 0)
    if not following.stop or following.is_closing or not following_flags & MAY_BE_MENU_ENTRY:
        return False
    is_between_words = traits_before(text, tag.start) & LOWER != 0 and traits_at(text, following.stop) & UPPER != 0
    return flags & IS_LINK != 0 or is_between_words


@routine
def _looks_like_code(text: Array, start: int, stop: int) -> bool:
    """Return whether `text[start:stop]` has a brace, an equals sign, a tag or a function call."""
    for position in range(start, stop):
        is_call = text[position] == ord("(") and traits_before(text, position) & IN_WORD != 0
        if is_call or is_in(text, position, _SIGN_OF_CODE):
            return True
    return False


@routine
def _unseen_element_end(names: NameTable, text: Array, tag: Tag, flags: int) -> int:
    """Read the script, style, SVG or ruby reading that a tag opens. The next tag of that name must close it.

    A script may write another, whose tag then follows a quote. Such a tag is passed over, unless this one is like it.
    """
    passes_quoted = not is_in(text, tag.start - 1, _QUOTES)
    name_slot, _ = find_slot(names, ELEMENT, text, tag.name_start, tag.name_stop)
    start = find(text, ord("<"), tag.stop, len(text))
    while start < len(text):
        name_start = start + 1 + (at(text, start + 1) == ord("/"))
        slot, _ = find_slot(names, ELEMENT, text, name_start, skip(text, name_start, ASCII_ALPHANUMERICS))
        is_quoted_opening = name_start == start + 1 and is_in(text, start - 1, _QUOTES)
        if slot == name_slot and not (passes_quoted and is_quoted_opening):
            break
        start = find(text, ord("<"), start + 1, len(text))
    closing = _tag_at(text, start)
    if not _closes_plainly(text, closing):
        return 0
    # In "Put a <script> tag here, and end it with </script>", the tags are only spoken of.
    word_stop = tag.start - (at(text, tag.start - 1) == ASCII_SPACE)
    is_in_sentence = traits_before(text, word_stop) & IN_WORD != 0 or at(text, word_stop - 1) == ord("`")
    is_bare = tag.stop == tag.name_stop + 1
    if is_bare and is_in_sentence and not flags & IS_READING and not _looks_like_code(text, tag.stop, start):
        return 0
    return closing.stop


@routine
def _read_tag(evidence: Evidence, text: Array, start: int, is_html: bool) -> tuple[int, Array]:
    """Return the end of the markup whose "<" is at `start`, or 0, and what replaces it.

    An unseen element is removed with its content. An inline tag is dropped, and any other tag ends the line.
    """
    if at(text, start + 1) == ord("!") or at(text, start + 1) == ord("?"):
        return _declaration_end(text, start), BREAK_BYTES
    tag = _tag_at(text, start)
    if not tag.stop:
        return 0, NOTHING
    flags, slot = _look_up_tag(evidence, ELEMENT, text, tag)
    if not _is_real_tag(text, tag, flags, evidence.counts[slot], is_html):
        return 0, NOTHING
    opens_unseen = flags & IS_UNSEEN != 0 and not tag.is_closing
    stop = _unseen_element_end(evidence.names, text, tag, flags) if opens_unseen else 0
    if stop:
        return stop, NOTHING if flags & IS_READING else BREAK_BYTES
    is_inline = flags & IS_INLINE and not _ends_menu_entry(evidence.names, text, tag, flags)
    return tag.stop, NOTHING if is_inline else _BREAK_AND_LINE_END


@routine
def _forum_tag_end(evidence: Evidence, text: Array, start: int) -> int:
    """Read a forum tag, which counts only if the document closes one of that name."""
    tag = _forum_tag_at(text, start)
    if not tag.stop:
        return 0
    _, slot = _look_up_tag(evidence, FORUM_TAG, text, tag)
    return tag.stop if evidence.counts[slot].closing else 0


@routine
def _read_reference(names: NameTable, text: Array, start: int, decoded: Array) -> tuple[int, int]:
    """Write the character reference at `start`, such as &amp;, to `decoded`. Return its end, or 0, and its size."""
    if at(text, start + 1) == ord("#"):
        point, stop = numeric_reference(text, start, len(text))
        point = _WINDOWS_1252[point - 0x80] if 0x80 <= point < 0xA0 else point
        return (stop, encode(point, decoded, 0)) if point > 0 else (0, 0)
    semicolon = skip(text, start + 1, ASCII_ALPHANUMERICS)
    points = look_up(names, ENTITY, text, start + 1, semicolon) if at(text, semicolon) == ord(";") else ABSENT
    if points == ABSENT:
        return 0, 0
    # A few entities stand for two code points, and have the second in the high 32 bits.
    size = encode(points & 0xFFFFFFFF, decoded, 0)
    return semicolon + 1, encode(points >> 32, decoded, size) if points >> 32 else size


@routine
def _slots_for(text: Array) -> int:
    """Return a power of two that is over twice the number of tags that a text may have."""
    bracket_count = 0
    for byte in text:
        bracket_count += byte == ord("<")
    slot_count = 32  # room for all the forum tags
    while slot_count <= 2 * min(bracket_count, len(text) // len("<a>")):
        slot_count *= 2
    return slot_count


@kernel
def _list_markup(
    texts: Strings, docs: Array, scratch: Evidence, is_escaped: bool, decoded: Array, edits: Edits
) -> None:
    """List the edits that remove the markup of some texts. `scratch.counts` and `decoded` are scratch space."""
    for doc in docs:
        text = begin_text(edits, texts, doc)
        evidence = Evidence(scratch.names, scratch.counts[: _slots_for(text)], scratch.seed)
        is_html = _gather_evidence(evidence, text)
        removes_tags = (
            not is_escaped
            or find_word(text, _CLOSING, 0, len(text)) < len(text)
            or find_word(text, _SELF_CLOSING, 0, len(text)) < len(text)
        )
        start = skip(text, 0, _NO_MARKUP_START)
        while start < len(text):
            replacement = NOTHING
            if text[start] == ord("&"):
                stop, size = _read_reference(evidence.names, text, start, decoded)
                if stop:
                    replace(edits, start, stop, decoded[:size])
            elif text[start] == ord("<"):
                stop, replacement = _read_tag(evidence, text, start, is_html)
            elif text[start] == ord("]"):
                stop = _link_target_end(text, start)
                replacement = _SQUARE_BRACKET  # so that the brackets remain a pair
            else:
                stop = _forum_tag_end(evidence, text, start)
            if stop and removes_tags and text[start] != ord("&"):
                replace(edits, start, stop, replacement)
            # What only looks like a tag may have a real character reference inside it.
            start = skip(text, stop or start + 1, _NO_MARKUP_START)


@cache
def _names() -> NameTable:
    """Return the table of elements with their flags, forum tags, and entities."""
    elements: dict[str, int] = {}
    for flag, names in _ELEMENTS_BY_FLAG.items():
        for name in names.split():
            elements[name] = elements.get(name, IS_ELEMENT) | flag
    domains = {ELEMENT: elements, FORUM_TAG: dict.fromkeys(_FORUM_TAGS.split(), 1), ENTITY: entity_values()}
    return build_name_table(domains, np.array([ord(chr(point).lower()) for point in range(128)], np.int32))


def list_markup(texts: Strings, docs: Array, edits: Edits, is_escaped: bool = False) -> None:
    """Add the edits that remove the markup of the texts `docs`.

    `is_escaped` is for a second pass, over HTML that was escaped as in RSS feeds: &lt;p&gt; and &amp;nbsp;. The first
    pass has turned those into <p> and &nbsp;. A page may escape a lone tag in order to show it, so the second removes
    tags only if some are closed. Character references are always decoded.
    """
    counts = np.empty(2 * strings.longest(texts) + 32, TAG_COUNTS)
    scratch = Evidence(_names(), counts, np.uint64(secrets.randbits(64)))
    _list_markup(texts, readonly(docs), scratch, is_escaped, np.empty(8, np.uint8), edits)


def markup_of(text: str) -> tuple[str, Array]:
    """Return one text without its markup, and the start and stop of each piece of markup, [pieces, 2]."""
    texts = strings.from_arrow(arrow_strings([text]))
    edits = Edits.with_room(len(texts.data))
    list_markup(texts, np.zeros(1, np.int64), edits)
    without_markup, changes = apply_edits(texts, edits)
    return without_breaks(without_markup.data.tobytes().decode()), changes.before


def without_breaks(text: str) -> str:
    """Return a cleaned text without its BREAK marks, or the white space that they leave."""
    if BREAK not in text:
        return text
    lines = (" ".join(line.replace(BREAK.strip(), " ").split()) for line in text.splitlines())
    return "\n".join(line for line in lines if line)
