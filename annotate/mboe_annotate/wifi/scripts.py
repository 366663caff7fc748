"""Identify the tokens in scripts that have no capitals, where names must be recognised by other signs."""

import numpy as np

from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import IS_CHARACTER, IS_WORD

# CASELESS covers the blocks from Hebrew onwards, which include Arabic, the Indic scripts and Thai. PLAIN is all the
# rest: scripts with capitals, digits, punctuation, and hiragana, which seldom spells a name.
PLAIN, KATAKANA, HAN, HANGUL, CASELESS = range(5)
_RANGES = {CASELESS: (0x0590, 0x1DFF), KATAKANA: (0x30A1, 0x30FF), HAN: (0x3400, 0x9FFF), HANGUL: (0xAC00, 0xD7A3)}
# The character ・, which separates the parts of a foreign name in Japanese.
MIDDLE_DOT = 0x30FB
_FIRST_CASELESS_BYTE = 0xD6


def code_points(scan: Scan) -> Array:
    """Return each token's first code point, if that could be in a script without capitals, or else 0.

    Only characters of two or three bytes in UTF-8 are decoded, from U+0580 on, which is about the end of Armenian.
    """
    points = np.zeros(len(scan.tokens.doc), np.int32)
    starts = scan.tokens.first_byte
    if scan.data.max(initial=0) >= _FIRST_CASELESS_BYTE:
        wide = np.flatnonzero(
            (scan.data[starts] >= _FIRST_CASELESS_BYTE) & (scan.data[starts] < 0xF0) & (scan.tokens.stop > 0)
        )
        lead, second, third = (scan.data.take(starts[wide] + at, mode="clip").astype(np.int32) for at in range(3))
        # In UTF-8, a lead byte has five bits of the character (four if it is 0xE0 or more), and the others six.
        of_two = (lead & 0x1F) << 6 | second & 0x3F
        points[wide] = np.where(lead < 0xE0, of_two, (of_two & 0x3FF) << 6 | third & 0x3F)
    return points


def scripts_of(scan: Scan, points: Array) -> Array:
    """Return each token's script, such as HAN, given the result of `code_points`."""
    scripts = np.zeros(len(points), np.int8)
    if points[scan.tokens.shape & (IS_WORD | IS_CHARACTER) > 0].any():
        is_letter = (scan.tokens.shape & (IS_WORD | IS_CHARACTER) > 0) & (points != MIDDLE_DOT)
        for script, (first, last) in _RANGES.items():
            scripts[(first <= points) & (points <= last) & is_letter] = script
    return scripts
