"""The one definition of a mention key."""

import unicodedata
from functools import cache

from mboe_core.languages import wiki_code

KEY_VERSION = 1
MAX_KEY_CHARACTERS = 100

# In these languages I is the capital of ı. Folding both to i lets any casing of a word meet.
_DOTLESS_I = ("tr", "az", "crh", "gag", "kaa")
CHINESE = ("zh", "zh-yue", "zh-classical", "gan", "wuu")


@cache
def language_rule(lang: str) -> dict[int, int]:
    """The characters that this language folds further, as a table for `str.translate`."""
    if lang in _DOTLESS_I:
        return {ord("ı"): ord("i")}
    if lang not in CHINESE:
        return {}

    import opencc

    # One character at a time, so that a name folds the same way whatever stands beside it.
    characters = [chr(point) for point in (*range(0x3400, 0xA000), *range(0x20000, 0x2A6E0))]
    simplified = opencc.OpenCC("t2s").convert("\n".join(characters)).split("\n")
    rule = {ord(old): ord(new) for old, new in zip(characters, simplified, strict=True) if old != new}
    return {old: rule.get(new, new) for old, new in rule.items()}


def fold(text: str, lang: str) -> str:
    """A mention key, before white space is collapsed. `lang` is a Wikipedia code."""
    # Case folding can undo NFKC, as for ǰ, so the text is normalised on both sides of it.
    folded = unicodedata.normalize("NFKC", text).casefold().translate(language_rule(lang))
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))


def mention_key(text: str, lang: str) -> str:
    """The form in which the tables hold a phrase: NFKC, case-folded, with single spaces.

    Combining marks stay. İ folds to i, Turkic languages fold ı to i too, and Chinese folds to simplified characters.
    """
    return " ".join(fold(text, wiki_code(lang)).split())
