"""The definition of a mention key: the normalised form in which the tables and the store hold a phrase.

Phrases that differ only in case, Unicode form or white space have the same key. To *fold* a text is to apply all of
that normalisation except the collapsing of white space. `matcher/bulk_keys.py` computes the same keys for whole
columns.
"""

import unicodedata
from functools import cache

from mboe_core.languages import wiki_code

KEY_VERSION = 1  # of this definition. Builds and stores record it
MAX_KEY_CHARACTERS = 100  # the matcher finds no longer key

# In these languages I is the capital of ı. Folding both to i gives every casing of a word the same key.
_DOTLESS_I = ("tr", "az", "crh", "gag", "kaa")
CHINESE = ("zh", "zh-yue", "zh-classical", "gan", "wuu")
# Unicode's blocks of CJK ideographs: from Extension A to the end of the main block, and Extension B.
_IDEOGRAPH_RANGES = (range(0x3400, 0xA000), range(0x20000, 0x2A6E0))


@cache
def language_rule(lang: str) -> dict[int, int]:
    """Return the folding that is particular to a language, as a table for `str.translate`.

    Turkic languages fold ı to i, and Chinese ones fold traditional characters to simplified. Other tables are empty.
    """
    if lang in _DOTLESS_I:
        return {ord("ı"): ord("i")}
    if lang not in CHINESE:
        return {}

    import opencc

    # OpenCC gets each character on its own line, so that a name folds the same way whatever stands beside it.
    characters = [chr(point) for block in _IDEOGRAPH_RANGES for point in block]
    # "t2s" is its conversion from traditional to simplified.
    simplified = opencc.OpenCC("t2s").convert("\n".join(characters)).split("\n")
    rule = {ord(old): ord(new) for old, new in zip(characters, simplified, strict=True) if old != new}
    # A simplified character may itself have a simplification, so follow the rule one step further.
    return {old: rule.get(new, new) for old, new in rule.items()}


def fold(text: str, lang: str) -> str:
    """Return the mention key of a text, but with its white space not yet collapsed. `lang` is a Wikipedia code."""
    # Case folding can undo NFKC, as for ǰ, so the text is normalised both before and after it.
    folded = unicodedata.normalize("NFKC", text).casefold().translate(language_rule(lang))
    # `casefold` turns İ into an i and a combining dot, which is dropped here.
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))


def mention_key(text: str, lang: str) -> str:
    """Return the key under which the tables hold a phrase: its NFKC form, case-folded, with single spaces.

    Combining marks stay, and İ folds to i. Turkish, Azerbaijani, Crimean Tatar, Gagauz and Karakalpak also fold ı to i.
    The Chinese Wikipedias fold traditional characters to simplified ones.

    Args:
        text: The phrase.
        lang: Its language, as a Wikipedia code such as "en", or a tag such as "pt-BR".

    Returns:
        The key, which can be compared with the column `mention` of the tables.

    Example:
        >>> mboe.mention_key("  São   PAULO ", "pt")
        'são paulo'
    """
    return " ".join(fold(text, wiki_code(lang)).split())
