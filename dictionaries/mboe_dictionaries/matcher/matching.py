"""A store's matcher as a whole. Detection, counting and the annotators all read a text through these two steps."""

from collections.abc import Mapping
from typing import NamedTuple

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.strings import readonly
from mboe_dictionaries.matcher.boundaries import Boundaries, mark_boundaries
from mboe_dictionaries.matcher.index import Index
from mboe_dictionaries.matcher.search import Search, find_keys
from mboe_dictionaries.matcher.stems import Affixes, Stems
from mboe_dictionaries.matcher.tokens import tokenise
from mboe_dictionaries.matcher.word_forms import find_word_forms


class Matcher(NamedTuple):
    keys: Index
    boundaries: Boundaries
    affixes: Affixes
    stems: Stems | None  # with None, kernels are compiled without the search for word forms

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Matcher":
        def of_part(names: tuple[str, ...]) -> list[Array]:
            return [readonly(arrays[name]) for name in names]

        return cls(
            Index(*of_part(Index._fields)),
            Boundaries(*of_part(Boundaries._fields)),
            Affixes(*of_part(Affixes._fields)),
            Stems(*of_part(Stems._fields)) if len(arrays["stem_forms"]) else None,
        )

    def without_word_forms(self) -> "Matcher":
        return self._replace(stems=self.stems and self.stems._replace(stem_forms=self.stems.stem_forms[:0]))

    def without_keys(self) -> "Matcher":
        return self.without_word_forms()._replace(keys=self.keys._replace(forms=self.keys.forms[:0]))


@routine
def read_text(matcher: Matcher, text: Array, search: Search) -> int:
    """Fill the search's tokens, and return their number."""
    count = tokenise(matcher.keys.alphabet, text, 0, len(text), search.tokens)
    mark_boundaries(matcher.keys.alphabet, matcher.boundaries, text, search.tokens, count)
    return count


@inlined
def _with_word_forms(
    matcher: Matcher, stems: Stems | None, search: Search, text: Array, window: tuple[int, int], found: int
) -> int:
    """Numba leaves a branch out only if it tests an argument."""
    if stems is not None:  # noqa: SIM102
        if len(stems.stem_forms):
            return find_word_forms(matcher.keys.alphabet, matcher.affixes, stems, search, text, window, found)
    return found


@routine
def find_matches(matcher: Matcher, text: Array, search: Search, count: int, start: int) -> int:
    """Fill the search's matches with those that begin in the WINDOW from token `start`, and return their number.

    The keys come first, from the shortest, and then the word forms.
    """
    found = find_keys(matcher.keys, search, text, count, start)
    return _with_word_forms(matcher, matcher.stems, search, text, (start, count), found)
