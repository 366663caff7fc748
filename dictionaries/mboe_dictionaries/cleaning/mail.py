"""The steps of cleaning that undo what a mail program put into a text: quoted-printable, and technical headers.

Each step yields *edits* to one text: tuples of start, stop and replacement, in order. The replacement BREAK is a mark
that no name can match across. These steps run in Python, so `may_be_mail` first picks out the few texts that need them.
"""

import binascii
import re
from bisect import bisect
from collections.abc import Iterator

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.scanning import at, byte_set, is_one_of, skip
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import LINE_FEED, ascii_array, find
from mboe_core.readers.markup import BREAK

_HEADER_NAME = r"[A-Za-z][A-Za-z0-9-]{0,75}+"
_CONTINUATION = r"\n[ \t]++\S.*+"
# One header, with the indented lines that continue it, and then a run of headers.
_HEADER = re.compile(rf"(?m)^(?P<name>{_HEADER_NAME}):.*+(?:{_CONTINUATION})*+")
_HEADER_BLOCK = re.compile(rf"{_HEADER.pattern}(?:\n{_HEADER_NAME}:.*+|{_CONTINUATION})*+")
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
    r"|User-Agent|Authentication-Results"
)

_DECLARES_QUOTED_PRINTABLE = re.compile(r"(?mi)^Content-Transfer-Encoding:\s*+quoted-printable")
_CONTENT_TYPE = re.compile(rf"(?mi)^Content-Type:.*+(?:{_CONTINUATION})*+")
_SINGLE_BYTE_CHARSET = re.compile(
    r'(?ai)charset="?(iso-8859-(?:1[013-6]|[1-9])|(?:windows-|cp)125[0-8]|koi8-[ru])\b',
)
# Quoted-printable fills a line with up to 76 characters, the last of which is "=".
_FULL_ENCODED_LINE = re.compile(r"(?m)^.{69,75}=\r?$")
FEWEST_ENCODED_LINES = 2
# A run of soft line breaks and escapes. Only the bytes that encoders escape are matched: those above 127, "=" and white
# space. So "n=40" is left alone in a body that was already decoded but has kept its header.
_ENCODED = re.compile(r"(?:=(?:[89A-F][0-9A-F]|3D|20|0[9AD]|\r?\n))++")


def _is_quoted_printable(text: str) -> bool:
    """Return whether a text declares that it is quoted-printable, or has enough full lines that end in "="."""
    if _DECLARES_QUOTED_PRINTABLE.search(text):
        return True
    return len(_FULL_ENCODED_LINE.findall(text)) >= FEWEST_ENCODED_LINES


def _charset_of(content_type: str) -> str:
    """Return the single-byte charset that a Content-Type header declares, or else UTF-8."""
    declared = _SINGLE_BYTE_CHARSET.search(content_type)
    charset = declared[1].lower() if declared else "utf-8"
    # Programs that write Windows-1252 often give it the name of this subset.
    return "windows-1252" if charset == "iso-8859-1" else charset


def decoded_quoted_printable(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that join soft line breaks, and decode escapes such as =C3=A3 in the charset of the mail's part."""
    if _is_quoted_printable(text):
        headers = list(_CONTENT_TYPE.finditer(text))
        part_starts = [header.start() for header in headers]
        charsets = ["utf-8", *(_charset_of(header[0]) for header in headers)]
        for found in _ENCODED.finditer(text):
            charset = charsets[bisect(part_starts, found.start())]
            yield found.start(), found.end(), binascii.a2b_qp(found[0]).decode(charset, errors="replace")


def _is_mail_header(block: str) -> bool:
    """Return whether a block of "Name: value" lines has a sure header, or both a sender's address and a subject."""
    return bool(_SURE_HEADER.search(block) or (_SENDER.search(block) and _SUBJECT.search(block)))


def without_headers(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield edits that remove the mail headers that programs write.

    A line such as "X-Men: the film" looks like one. So a header is removed only from a block that is clearly from mail.
    """
    for block in _HEADER_BLOCK.finditer(text):
        if _is_mail_header(block[0]):
            for header in _HEADER.finditer(text, block.start(), block.end()):
                if _TECHNICAL_NAME.fullmatch(header["name"]):
                    yield header.start(), header.end(), BREAK


_IN_HEADER_NAME = byte_set("[A-Za-z0-9-]")
# A text is mail only if it has one of these headers.
_TELLING_HEADERS = ascii_array(
    "from message-id in-reply-to references return-path mime-version content-type content-transfer-encoding received "
    "dkim-signature"
)


@kernel
def _flag_mail(texts: Strings, docs: Array, is_flagged: Array) -> None:
    """Flag each of the texts `docs` that has a line which starts with a telling header or ends in "="."""
    for row, doc in enumerate(docs):
        text = texts.data[texts.offsets[doc] : texts.offsets[doc + 1]]
        start = 0
        while start < len(text) and not is_flagged[row]:
            stop = find(text, LINE_FEED, start, len(text))
            colon = skip(text, start, _IN_HEADER_NAME)
            is_header = at(text, colon) == ord(":") and is_one_of(text, start, colon, _TELLING_HEADERS, True)
            last = stop - 1 - (at(text, stop - 1) == ord("\r"))
            is_flagged[row] = is_header or at(text, last) == ord("=")
            start = stop + 1


def may_be_mail(texts: Strings, docs: Array) -> Array:
    """Return those of the texts `docs` that the steps above may change."""
    is_flagged = np.zeros(len(docs), np.bool_)
    _flag_mail(texts, readonly(docs), is_flagged)
    return docs[is_flagged]
