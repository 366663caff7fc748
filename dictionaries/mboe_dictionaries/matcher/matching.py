"""A store's matcher as a whole. Detection, counting and the annotators all read a text through its two steps:

    token_count = tokenise_text(matcher, text, buffers)
    for window_start in range(0, token_count, WINDOW):
        match_count = find_matches(matcher, text, buffers, token_count, window_start)
        ...  # use buffers.matches[:match_count]

`text` is an array of UTF-8 bytes, and `buffers` is the scratch space into which both steps write. A *key* is a folded
phrase that the dictionary knows. A *match* is a run of tokens that is a key, a spelling variant of one, or a *word
form*: a key with a prefix or other endings. `search.py` describes the record of a match. The *alphabet* is the table
of what each character folds to, and of how it joins its neighbours in a token.
"""

from collections.abc import Mapping
from typing import NamedTuple

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.strings import readonly
from mboe_dictionaries.matcher.boundaries import Boundaries, mark_boundaries
from mboe_dictionaries.matcher.index import Index
from mboe_dictionaries.matcher.search import SearchBuffers, find_keys
from mboe_dictionaries.matcher.stems import Affixes, Stems
from mboe_dictionaries.matcher.tokens import tokenise
from mboe_dictionaries.matcher.word_forms import find_word_forms


class Matcher(NamedTuple):
    """All the arrays that matching needs, as one value that a kernel can take."""

    keys: Index  # the hashed index of the keys
    boundaries: Boundaries  # the language's rules on where a mention may start and end
    affixes: Affixes  # the language's prefixes and endings
    stems: Stems | None  # the keys by their stems. With None, kernels are compiled without the search for word forms

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Matcher":
        """Make a matcher from a saved dictionary's arrays. Each is named after a field of one of the four parts."""

        def readonly_arrays(names: tuple[str, ...]) -> list[Array]:
            """Return the named arrays as read-only views, since numba compiles a kernel again for a writable one."""
            return [readonly(arrays[name]) for name in names]

        return cls(
            Index(*readonly_arrays(Index._fields)),
            Boundaries(*readonly_arrays(Boundaries._fields)),
            Affixes(*readonly_arrays(Affixes._fields)),
            # `stem_forms` has a hash for each key's stems, so it is empty in a language with no word forms.
            Stems(*readonly_arrays(Stems._fields)) if len(arrays["stem_forms"]) else None,
        )

    def without_word_forms(self) -> "Matcher":
        """Return a matcher that finds no word forms.

        Its `stem_forms`, the hashes that the search for word forms looks up, are emptied. Setting `stems` to None
        would change the matcher's type, and the kernels would then be compiled again.
        """
        if self.stems is None:
            return self
        no_stems = self.stems._replace(stem_forms=self.stems.stem_forms[:0])
        return self._replace(stems=no_stems)

    def without_keys(self) -> "Matcher":
        """Return a matcher that only tokenises. It finds no matches, since `forms`, the keys' hashes, is emptied."""
        return self.without_word_forms()._replace(keys=self.keys._replace(forms=self.keys.forms[:0]))


@routine
def tokenise_text(matcher: Matcher, text: Array, buffers: SearchBuffers) -> int:
    """Fill `buffers.tokens`, mark where mentions may not start or end, and return the number of tokens."""
    count = tokenise(matcher.keys.alphabet, text, 0, len(text), buffers.tokens)
    mark_boundaries(matcher.keys.alphabet, matcher.boundaries, text, buffers.tokens, count)
    return count


@inlined
def _add_word_forms(
    matcher: Matcher,
    stems: Stems | None,
    buffers: SearchBuffers,
    text: Array,
    window: tuple[int, int],
    match_count: int,
) -> int:
    """Append any word forms to the first `match_count` matches, and return the new number of matches.

    `window` is the window's first token and the number of tokens in the text. `stems` is `matcher.stems`. It is passed
    separately because numba prunes a test for None only if the test is on an argument.
    """
    if stems is not None:  # noqa: SIM102
        if len(stems.stem_forms):  # `without_word_forms` empties these
            return find_word_forms(matcher.keys.alphabet, matcher.affixes, stems, buffers, text, window, match_count)
    return match_count


@routine
def find_matches(matcher: Matcher, text: Array, buffers: SearchBuffers, token_count: int, window_start: int) -> int:
    """Fill `buffers.matches` with the matches that begin in the window at token `window_start`. Return their number.

    Exact matches and variants come first, from the shortest, and then the word forms.
    """
    match_count = find_keys(matcher.keys, buffers, text, token_count, window_start)
    return _add_word_forms(matcher, matcher.stems, buffers, text, (window_start, token_count), match_count)
