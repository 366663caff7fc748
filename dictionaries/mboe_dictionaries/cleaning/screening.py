"""Telling at a glance which texts may need cleaning, so that plain ones cost next to nothing."""

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import byte_at

MARKUP, LAYOUT, ADDRESSES, INVISIBLES = 1, 2, 4, 8


def _pairs() -> Array:
    """What each pair of neighbouring bytes hints at."""
    letters = bytes([*range(65, 91), *range(97, 123), *range(0x80, 0x100)])
    table = np.zeros((256, 256), np.uint8)
    for hint, firsts, seconds in (
        (MARKUP, b"<", letters[:52] + b"/!?"),
        (MARKUP, b"&", letters[:52] + b"#"),
        (MARKUP, b"]", b"("),
        (MARKUP, b"[", b"/"),
        (LAYOUT, b"\n", letters[26:] + b"> "),
        (LAYOUT, b"\0", b">"),
        (LAYOUT, b"=", b"\r\n"),
        (LAYOUT, b"-", b"TIV\r\n"),
        (ADDRESSES, b"@#/\\", letters + b"0123456789_"),
        (ADDRESSES, b"w", b"w"),
        (INVISIBLES, b"\r", b"\r"),
        # The ends of U+00AD, of U+200B to U+200F, of U+2028 to U+202E, of U+2060 to U+2069, and of U+FEFF.
        (INVISIBLES, b"\xc2", b"\xad"),
        (INVISIBLES, b"\x80", b"\x8b\x8e\x8f\xa8\xa9\xaa\xab\xac\xad\xae"),
        (INVISIBLES, b"\xe2", b"\x81"),
        (INVISIBLES, b"\xef", b"\xbb"),
    ):
        table[np.ix_(list(firsts), list(seconds))] |= hint
    return table.ravel()


_PAIRS = _pairs()


@kernel
def _screen(texts: Strings, pairs: Array, out: Array) -> None:
    for doc in range(len(out)):
        hints = pair = 0
        for at in range(texts.offsets[doc], texts.offsets[doc + 1]):
            pair = (pair << 8 | byte_at(texts.data, at)) & 0xFFFF
            hints |= pairs[np.uint64(pair)]
        out[doc] = hints


def hints_of(texts: Strings) -> Array:
    """For each text, the flags of what it may hold."""
    out = np.empty(len(texts.offsets) - 1, np.uint8)
    _screen(texts, _PAIRS, out)
    return out
