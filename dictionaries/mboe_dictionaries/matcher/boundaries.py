"""Applying a language's rules on where a mention may not start or end.

There are rules for apostrophes (no mention ends after the "don" of "don't"), for the syllables of scripts such as Thai,
and for Korean particles. `mark_boundaries` runs after the tokeniser, and sets the flags NO_START and NO_END on the
token that follows each forbidden boundary.

A rule in `spelling.toml` is a pattern such as "{letter} | ' s". The "|" is the boundary, and each *atom* beside it is a
character or a class. All rules are tested at once, bit-parallel. Each rule has one bit of a uint64. For each *slot*
(one of the four characters on either side of the boundary) and each code point, a mask has the bits of the rules that
allow that code point there. The rules that match are the bits that survive the AND of the eight masks.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import regex

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import every_character
from mboe_core.native.utf8 import character_before, decode
from mboe_dictionaries.matcher.alphabet import IGNORABLE, POINT_MASK, first_unit, kind_of
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of, word_table
from mboe_dictionaries.matcher.tokens import NO_END, NO_START, append_token
from mboe_dictionaries.spelling import spelling_of

CONTEXT_CHARACTERS = 4  # the slots on each side of a boundary
# The masks cover the code points below this, since no rule names a higher one. A higher code point, and the edge of the
# text, are read as U+0000.
RULE_CHARACTERS = 0x2000
# In a mask, the `no_start` rules have the bits below this, and the `no_end` rules the rest.
FIRST_END_RULE = 32
# The most tokens (Korean syllables) in one particle.
LONGEST_PARTICLE = 5


class Boundaries(NamedTuple):
    """A language's compiled rules. Each array is empty if the language has no rules of its sort."""

    # [2 * CONTEXT_CHARACTERS, RULE_CHARACTERS], flattened. The slots before the boundary come first, and those of each
    # side are counted outwards from the boundary.
    masks: Array
    particles: Array  # a hash table of the Korean particles, which `word_table` builds and `value_of` reads


def _expand_optional_atoms(atoms: list[str]) -> list[list[str]]:
    """Return the atoms with and without each optional one: ["a", "b?"] gives [["a", "b"], ["a"]]."""
    choices = ((atom[:-1], "") if atom.endswith("?") else (atom,) for atom in atoms)
    return [list(filter(None, chosen)) for chosen in product(*choices)]


def _padded(atoms: list[str]) -> list[str]:
    """Return the atoms of one side of a rule, with a wildcard in each slot that they leave free."""
    return atoms + ["."] * (CONTEXT_CHARACTERS - len(atoms))


def _add_rule(masks: Array, atoms: list[str], bit: int) -> None:
    """Set a rule's bit in each slot's masks, at the code points that the slot's atom matches."""
    for slot_masks, atom in zip(masks, atoms, strict=True):
        # In this string, each character's position is its code point. `(?s)` lets the wildcard match a line feed.
        for run in regex.finditer(f"(?s){atom}+", every_character()[:RULE_CHARACTERS]):
            slot_masks[run.start() : run.end()] |= np.uint64(1 << bit)


def build_boundaries(lang: str) -> Boundaries:
    """Compile a language's rules from `spelling.toml`."""
    rules = spelling_of(lang)
    masks = np.zeros((2 * CONTEXT_CHARACTERS, RULE_CHARACTERS), np.uint64)
    for bit, patterns in ((0, rules.no_start), (FIRST_END_RULE, rules.no_end)):
        for pattern in patterns:
            left, right = (side.split() for side in pattern.split("|"))
            # A pattern with optional atoms becomes several rules, each with its own bit. The left side is reversed,
            # because slots are counted outwards from the boundary.
            for before, after in product(_expand_optional_atoms(left[::-1]), _expand_optional_atoms(right)):
                _add_rule(masks, _padded(before) + _padded(after), bit)
                bit += 1
    particles = word_table(lang, dict.fromkeys(rules.particles, 1))  # used as a set, so any value but ABSENT would do
    no_masks = masks[0, :0]  # an empty array of the same type
    return Boundaries(masks.ravel() if masks.any() else no_masks, particles)


@inlined
def rules_allowing(alphabet: Array, masks: Array, slot: int, point: int) -> np.uint64:
    """Return the bits of the rules that allow a character in a slot. The character is folded first.

    `alphabet` is the table that folds each character, for example to lower case, giving one or more *units*. A unit
    packs a folded code point (`unit & POINT_MASK`) with its kind. Only the first unit is used.
    """
    unit = first_unit(alphabet, point)[0]  # [1] is its position in the table
    # An IGNORABLE unit, such as an accent, holds no folded code point, so the character stands for itself.
    point = point if kind_of(unit) == IGNORABLE else unit & POINT_MASK
    mask: np.uint64 = masks[np.uint64(slot * RULE_CHARACTERS + (point if point < RULE_CHARACTERS else 0))]
    return mask


@inlined
def matching_rules(alphabet: Array, masks: Array, text: Array, offset: int) -> np.uint64:
    """Return the bits of the rules that match the boundary at this byte offset of the UTF-8 text."""
    rules = ~np.uint64(0)  # all bits set: every rule matches until a slot rules it out
    # These move outwards from the boundary, by one character for each slot.
    left = offset
    right = offset
    for slot in range(CONTEXT_CHARACTERS):
        point_before = point_after = 0
        if left > 0:
            left = character_before(text, left)
            point_before = decode(text, left)[0]
        if right < len(text):
            point_after, right = decode(text, right)
        rules &= rules_allowing(alphabet, masks, slot, point_before) & rules_allowing(
            alphabet, masks, CONTEXT_CHARACTERS + slot, point_after
        )
        if not rules:
            break
    return rules


@routine
def rest_is_particles(particles: Array, tokens: Array, first: int) -> bool:
    """Return whether the rest of a Korean word, from token `first` on, is a sequence of particles.

    The word's later boundaries must have been marked already. Then it is enough to find one particle that ends where a
    mention may end, since that is either the end of the word or the start of more particles. `tokens` has one more
    record after the text's last token. That record has no flags, so the search stops there.
    """
    state = np.uint64(0)  # the rolling hash of `tokens[first:last]`, by which the table knows a particle
    for last in range(first + 1, first + LONGEST_PARTICLE + 1):
        state = append_token(state, tokens[last - 1])
        if not tokens[last].flags & NO_END and value_of(particles, state) != ABSENT:
            return True
        if not tokens[last].flags & NO_START:
            break  # the word has ended
    return False


@routine
def mark_boundaries(alphabet: Array, boundaries: Boundaries, text: Array, tokens: Array, count: int) -> None:
    """Set NO_START and NO_END on the first `count` tokens of a text, wherever the language's rules say so."""
    if len(boundaries.masks):
        for i in range(1, count):
            token = tokens[np.uint64(i)]
            # The rules apply only between tokens that touch. `last_byte` is exclusive.
            if token.first_byte == tokens[np.uint64(i - 1)].last_byte:
                rules = matching_rules(alphabet, boundaries.masks, text, signed(token.first_byte))
                # Shifting left leaves only the bits of the start rules, and shifting right only those of the end rules.
                token.flags |= NO_START if rules << np.uint64(FIRST_END_RULE) else 0
                token.flags |= NO_END if rules >> np.uint64(FIRST_END_RULE) else 0
    if len(boundaries.particles):
        # No mention starts inside a Korean word, so NO_START marks the boundaries inside words. Go from right to left,
        # because each boundary depends on the later ones.
        for i in range(count - 1, 0, -1):
            if tokens[i].flags & NO_START and not rest_is_particles(boundaries.particles, tokens, i):
                tokens[i].flags |= NO_END
