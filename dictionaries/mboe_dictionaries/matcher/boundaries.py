"""Where a language's rules keep a mention from starting or ending: at apostrophes, in syllables, before no particle.

A rule says which characters may stand at each of a few places round a boundary. For each place and character, a mask
has a bit for each rule that allows it there. The rules that apply are the bits that all of the masks share.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import regex

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import every_character
from mboe_core.native.utf8 import character_before, decode
from mboe_dictionaries.matcher.alphabet import OPTIONAL, POINT, first_unit, kind_of
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of, word_table
from mboe_dictionaries.matcher.tokens import NO_END, NO_START, append
from mboe_dictionaries.spelling import spelling_of

REACH = 4  # characters on each side
# Rules name no character past these. Any other, and the edge of the text, are read as U+0000.
NAMED = 0x2000
FIRST_END_RULE = 32  # the lower bits are the rules for starts
LONGEST_PARTICLE = 5


class Boundaries(NamedTuple):
    masks: Array  # by place, then character. The places are those before the boundary, outwards, then those after
    particles: Array


def _without_options(side: list[str]) -> list[list[str]]:
    choices = ((atom[:-1], "") if atom.endswith("?") else (atom,) for atom in side)
    return [list(filter(None, chosen)) for chosen in product(*choices)]


def build_boundaries(lang: str) -> Boundaries:
    rules = spelling_of(lang)
    masks = np.zeros((2 * REACH, NAMED), np.uint64)
    for bit, places in ((0, rules.no_start), (FIRST_END_RULE, rules.no_end)):
        for place in places:
            left, right = (side.split() for side in place.split("|"))
            for before, after in product(_without_options(left[::-1]), _without_options(right)):
                atoms = [*before, *["."] * (REACH - len(before)), *after, *["."] * (REACH - len(after))]
                for mask, atom in zip(masks, atoms, strict=True):
                    for run in regex.finditer(f"(?s){atom}+", every_character()[:NAMED]):
                        mask[run.start() : run.end()] |= np.uint64(1 << bit)
                bit += 1
    particles = word_table(lang, dict.fromkeys(rules.particles, 1))
    return Boundaries(masks.ravel() if masks.any() else masks[0, :0], particles)


@inlined
def mask_at(alphabet: Array, masks: Array, place: int, point: int) -> np.uint64:
    unit = first_unit(alphabet, point)[0]
    point = point if kind_of(unit) == OPTIONAL else unit & POINT
    mask: np.uint64 = masks[np.uint64(place * NAMED + (point if point < NAMED else 0))]
    return mask


@inlined
def rules_at(alphabet: Array, masks: Array, text: Array, at: int) -> np.uint64:
    rules = ~np.uint64(0)
    left = at
    right = at
    for place in range(REACH):
        before = after = 0
        if left > 0:
            left = character_before(text, left)
            before = decode(text, left)[0]
        if right < len(text):
            after, right = decode(text, right)
        rules &= mask_at(alphabet, masks, place, before) & mask_at(alphabet, masks, REACH + place, after)
        if not rules:
            break
    return rules


@routine
def starts_particles(particles: Array, tokens: Array, first: int) -> bool:
    """Whether the rest of a word is particles. Its later boundaries have been settled."""
    state = np.uint64(0)
    for last in range(first + 1, first + LONGEST_PARTICLE + 1):
        state = append(state, tokens[last - 1])
        if not tokens[last].gap & NO_END and value_of(particles, state) != ABSENT:
            return True
        if not tokens[last].gap & NO_START:
            break
    return False


@routine
def mark_boundaries(alphabet: Array, boundaries: Boundaries, text: Array, tokens: Array, count: int) -> None:
    if len(boundaries.masks):
        for number in range(1, count):
            token = tokens[np.uint64(number)]
            if token.first_byte == tokens[np.uint64(number - 1)].last_byte:
                rules = rules_at(alphabet, boundaries.masks, text, signed(token.first_byte))
                token.gap |= NO_START if rules << np.uint64(FIRST_END_RULE) else 0
                token.gap |= NO_END if rules >> np.uint64(FIRST_END_RULE) else 0
    if len(boundaries.particles):
        # No mention starts inside a Korean word, so NO_START says where one goes on.
        for number in range(count - 1, 0, -1):
            if tokens[number].gap & NO_START and not starts_particles(boundaries.particles, tokens, number):
                tokens[number].gap |= NO_END
