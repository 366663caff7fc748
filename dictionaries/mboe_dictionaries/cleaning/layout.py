"""What a page's layout puts into a text: invisible characters, and line breaks inside sentences and words.

What a mail program puts into a text: technical headers, marks of quoting, and quoted-printable encoding.

A line such as "X-Men: the film" looks like a header. So a header is left out only from a block of headers in which
some line could be nothing else.
"""

import binascii
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from mboe_core.readers.markup import BREAK

# A line that was broken for want of room has at least this many characters, and this share of its paragraph's longest.
# A newspaper's column has some 35, and a long word may leave a third of it empty.
SHORTEST_FULL_LINE = 25
FULL = 0.65
_INVISIBLE = re.compile("\u00ad(?:\r?\n)?|\r\r(?!\n)|[\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]")
_LINE_SEPARATORS = {"\u2028": "\n", "\u2029": "\n\n", "\r\r": "\n\n"}
_LAST_WORD = re.compile(r"[^\W\d_][\w-]*-$")
_MAY_RUN_ON = re.compile(r"\n(?:(?<=-\n)|(?<=-\r\n)|[ \t]*+[^\W\d_A-ZА-Я])")
_ENDS = (*".!?:;。！？", BREAK.strip())


def without_invisibles(text: str) -> Iterator[tuple[int, int, str]]:
    """Leave out soft hyphens, spaces of no width and marks of direction, and read other line breaks as newlines."""
    for found in _INVISIBLE.finditer(text):
        yield found.start(), found.end(), _LINE_SEPARATORS.get(found[0], "")


def _runs_on(line: str, following: str) -> bool:
    return len(line) >= SHORTEST_FULL_LINE and not line.endswith(_ENDS) and following[0].islower()


def unwrapped(text: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Join the lines of a paragraph in which a sentence plainly runs from one line into the next."""
    start = 0
    for paragraph in re.split(r"(\n\s*\n)", text):
        if "\n" in paragraph.strip() and _MAY_RUN_ON.search(paragraph):
            for first, last, replacement in _joins(paragraph, is_name):
                yield start + first, start + last, replacement
        start += len(paragraph)


def _joins(paragraph: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    lines = list(re.finditer(r"\S(?:.*\S)?", paragraph))
    full = max(FULL * max(len(line[0]) for line in lines), SHORTEST_FULL_LINE)
    is_wrapped = any(_runs_on(line[0], following[0]) for line, following in pairwise(lines) if len(line[0]) >= full)
    for line, following in pairwise(lines):
        word = line[0].endswith("-") and _LAST_WORD.search(line[0][-100:])
        if word and following[0][0].isalpha():
            # The hyphen of Port-au-Prince stays, and that of Ger-many goes.
            rest = following[0][:100].split()[0].strip(".,;:!?)")
            keeps_hyphen = not rest[0].islower() or is_name(word[0] + rest)
            yield line.end() - (not keeps_hyphen), following.start(), ""
        elif is_wrapped and len(line[0]) >= full and not line[0].endswith(_ENDS):
            yield line.end(), following.start(), " "


_HEADER_NAME = r"[A-Za-z][A-Za-z0-9-]{0,75}+"
_CONTINUATION = r"\n[ \t]++\S.*+"
_HEADER = re.compile(rf"(?m)^(?P<name>{_HEADER_NAME}):.*+(?:{_CONTINUATION})*+")
_HEADER_BLOCK = re.compile(rf"{_HEADER.pattern}(?:\n{_HEADER_NAME}:.*+|{_CONTINUATION})*+")
# A search that starts with one fixed character is many times quicker than one for the start of a line.
_LATER_HEADER = re.compile(rf"\n{_HEADER_NAME}:")
_SURE_HEADER = re.compile(
    r"""(?xmi)^(?:
          (?:Message-ID|In-Reply-To|References|Return-Path):\s*+<
        | MIME-Version:\s*+1\.0
        | Content-Type:\s*+[a-z]++/[a-z]
        | Content-Transfer-Encoding:\s*+(?:[78]bit|base64|binary|quoted-printable)
        | Received:\s*+from\s\S++\s++(?:\(|by\s)
        | DKIM-Signature:\s*+v=
    )"""
)
_SENDER = re.compile(r"(?mi)^From:.*\w@\w")
_SUBJECT = re.compile(r"(?mi)^Subject:")
# From, To and Subject are written by people and hold real names, so they stay.
_TECHNICAL_NAME = re.compile(
    r"(?i)Content-.+|X-.+|MIME-Version|Message-ID|In-Reply-To|References|Received|Return-Path|DKIM-Signature"
)
# A line that starts with ">65" or ">=" compares numbers.
_QUOTING = re.compile(r"(?m)^(?:> ?)*>(?![=\d]) ?")

_DECLARES_QUOTED_PRINTABLE = re.compile(r"(?mi)^Content-Transfer-Encoding:\s*+quoted-printable")
# Quoted-printable fills a line with up to 76 characters, the last of which is "=".
_FULL_ENCODED_LINE = re.compile(r"(?m)^.{69,75}=\r?$")
FEWEST_ENCODED_LINES = 2
# Encoders escape only these bytes. So "n=40" is safe in a body that was decoded and has kept its header.
_ENCODED = re.compile(r"(?:=(?:[89A-F][0-9A-F]|3D|20|0[9AD]|\r?\n))++")


def _is_quoted_printable(text: str) -> bool:
    if "=" not in text:
        return False
    if _DECLARES_QUOTED_PRINTABLE.search(text):
        return True
    return len(_FULL_ENCODED_LINE.findall(text)) >= FEWEST_ENCODED_LINES


def decoded_quoted_printable(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that join soft line breaks and read escapes such as =C3=A3 as UTF-8."""
    if _is_quoted_printable(text):
        for found in _ENCODED.finditer(text):
            yield found.start(), found.end(), binascii.a2b_qp(found[0]).decode(errors="replace")


def _is_mail_header(block: str) -> bool:
    return bool(_SURE_HEADER.search(block) or (_SENDER.search(block) and _SUBJECT.search(block)))


def without_headers(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that leave out the headers that programs write."""
    if not (_HEADER.match(text) or _LATER_HEADER.search(text)):
        return
    for block in _HEADER_BLOCK.finditer(text):
        if _is_mail_header(block[0]):
            for header in _HEADER.finditer(text, block.start(), block.end()):
                if _TECHNICAL_NAME.fullmatch(header["name"]):
                    yield header.start(), header.end(), BREAK


def without_quoting(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that leave out the ">" at the start of quoted lines."""
    if text.startswith(">") or "\n>" in text:
        for found in _QUOTING.finditer(text):
            yield found.start(), found.end(), ""
