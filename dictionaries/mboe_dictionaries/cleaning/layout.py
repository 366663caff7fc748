"""The steps of cleaning that undo what a page's layout or a mail program put into a text.

- From layout: invisible characters, and line breaks inside sentences and words.
- From mail: technical headers, the ">" of quoted lines, and quoted-printable encoding.

Each step yields *edits* to one text: tuples of start, stop and replacement, in order. The replacement BREAK is a mark
that no name can match across. `is_name` says whether the dictionary has a phrase.
"""

import binascii
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from mboe_core.readers.markup import BREAK

# A line is *full*, so may have been wrapped, if it has this many characters and this share of its paragraph's longest
# line. A newspaper's column has some 35 characters, and a long word may leave a third of it empty.
SHORTEST_FULL_LINE = 25
FULL_LINE_SHARE = 0.65
# A soft hyphen with any line break after it, two bare carriage returns, or a character of no width.
_INVISIBLE = re.compile("\u00ad(?:\r?\n)?|\r\r(?!\n)|[\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]")
_LINE_SEPARATORS = {"\u2028": "\n", "\u2029": "\n\n", "\r\r": "\n\n"}
_HYPHENATED_LAST_WORD = re.compile(r"[^\W\d_][\w-]*-$")
# A paragraph can have lines to join only if this quick test matches: a line ends in a hyphen, or a line after the first
# starts with a letter other than the capitals A-Z and А-Я.
_MAY_RUN_ON = re.compile(r"\n(?:(?<=-\n)|(?<=-\r\n)|[ \t]*+[^\W\d_A-ZА-Я])")
_SENTENCE_ENDS = (*".!?:;。！？", BREAK.strip())
_MAX_WORD_CHARACTERS = 100  # how much of each line is read for a word that is broken between two


def without_invisibles(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that remove soft hyphens, zero-width spaces and direction marks, and make odd line breaks plain."""
    for found in _INVISIBLE.finditer(text):
        yield found.start(), found.end(), _LINE_SEPARATORS.get(found[0], "")


def _runs_on(line: str, following: str) -> bool:
    """Return whether a line is long, ends no sentence, and is followed by a line that starts in lower case."""
    return len(line) >= SHORTEST_FULL_LINE and not line.endswith(_SENTENCE_ENDS) and following[0].islower()


def unwrapped(text: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Yield edits that undo hard wrapping in each paragraph, joining its lines and the words that are broken."""
    paragraph_start = 0
    # The split keeps the blank lines as parts too, so the parts' lengths add up to offsets.
    for paragraph in re.split(r"(\n\s*\n)", text):
        if "\n" in paragraph.strip() and _MAY_RUN_ON.search(paragraph):
            for start, stop, replacement in _line_joins(paragraph, is_name):
                yield paragraph_start + start, paragraph_start + stop, replacement
        paragraph_start += len(paragraph)


def _line_joins(paragraph: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Yield the edits that join one paragraph's lines, with offsets into the paragraph.

    A word that is broken at a hyphen is always joined. Any other line is joined to the next only if it is full and ends
    no sentence, and if some full line plainly runs on, which shows that the paragraph is wrapped and is not a list.
    """
    # Each match is a line without the white space around it, and `line[0]` is its text.
    lines = list(re.finditer(r"\S(?:.*\S)?", paragraph))
    longest = max(len(line[0]) for line in lines)
    full_length = max(FULL_LINE_SHARE * longest, SHORTEST_FULL_LINE)
    is_wrapped = any(
        _runs_on(line[0], following[0]) for line, following in pairwise(lines) if len(line[0]) >= full_length
    )
    for line, following in pairwise(lines):
        text = line[0]
        next_text = following[0]
        first_part = _HYPHENATED_LAST_WORD.search(text[-_MAX_WORD_CHARACTERS:]) if text.endswith("-") else None
        if first_part and next_text[0].isalpha():
            second_part = next_text[:_MAX_WORD_CHARACTERS].split()[0].strip(".,;:!?)")
            # The hyphen of Port-au-Prince stays, and that of Ger-many goes.
            keeps_hyphen = not second_part[0].islower() or is_name(first_part[0] + second_part)
            start = line.end() if keeps_hyphen else line.end() - 1
            yield start, following.start(), ""
        elif is_wrapped and len(text) >= full_length and not text.endswith(_SENTENCE_ENDS):
            yield line.end(), following.start(), " "


_HEADER_NAME = r"[A-Za-z][A-Za-z0-9-]{0,75}+"
_CONTINUATION = r"\n[ \t]++\S.*+"
# One header, with the indented lines that continue it, and then a run of headers.
_HEADER = re.compile(rf"(?m)^(?P<name>{_HEADER_NAME}):.*+(?:{_CONTINUATION})*+")
_HEADER_BLOCK = re.compile(rf"{_HEADER.pattern}(?:\n{_HEADER_NAME}:.*+|{_CONTINUATION})*+")
# A search that starts with one fixed character is many times quicker than one for the start of a line.
_LATER_HEADER = re.compile(rf"\n{_HEADER_NAME}:")
# Lines that could be nothing but a mail header.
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
# A run of soft line breaks and escapes. Only the bytes that encoders escape are matched: those above 127, "=" and white
# space. So "n=40" is left alone in a body that was already decoded but has kept its header.
_ENCODED = re.compile(r"(?:=(?:[89A-F][0-9A-F]|3D|20|0[9AD]|\r?\n))++")


def _is_quoted_printable(text: str) -> bool:
    """Return whether a text declares that it is quoted-printable, or has enough full lines that end in "="."""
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
    """Return whether a block of "Name: value" lines has a sure header, or both a sender's address and a subject."""
    return bool(_SURE_HEADER.search(block) or (_SENDER.search(block) and _SUBJECT.search(block)))


def without_headers(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that remove the mail headers that programs write.

    A line such as "X-Men: the film" looks like one. So a header is removed only from a block that is clearly from mail.
    """
    if not (_HEADER.match(text) or _LATER_HEADER.search(text)):  # a quick way out, if no line looks like a header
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
