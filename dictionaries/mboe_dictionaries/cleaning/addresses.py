"""The step of cleaning that removes addresses, whose words are not mentions, and splits hashtags, whose words are.

An *address* is a URL, a mail address, a handle or a file's path. The step yields *edits*: tuples of start, stop and
replacement, in order. An address is replaced by BREAK, a mark that no name can match across.

Three functions tell it about the language. `is_name` says whether the dictionary has a phrase, `is_own_name` whether
the user's own names have it, and `in_usual_case` truecases some words.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from mboe_core.readers.markup import BREAK

# The blocks of the scripts that put spaces between words, from Latin to Sinhala, with Georgian and Ethiopic.
_SPACED_LETTERS = r"\u00c0-\u0dff\u10a0-\u10ff\u1200-\u177f\u1e00-\u1fff\u200c"
# Those letters, and printable ASCII except for the space and " < > |
_URL_CHARACTERS = rf"!\#-;=?-{{}}~{_SPACED_LETTERS}"
# The rest of a URL. Chinese, Japanese, Thai and Korean go on after a URL with no space, so their letters end it.
_REST = rf"[{_URL_CHARACTERS}]*+"
# Thai, katakana, Han and Hangul may be a page's name. Hiragana is left out, since it shows that a sentence goes on.
_UNSPACED_LETTERS = r"\u0e00-\u0e7f\u30a0-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Node.js/Python has the shape of a host and a path. A real host ends in one of these.
_TOP_LEVEL_DOMAIN = "com|org|net|edu|gov|mil|int|info|biz|app|dev|news|blog|xyz|tech|site|shop|online|(?!js)[a-z]{2}"
_ADDRESS = re.compile(
    rf"""(?x)
    # A URL that has spaces around it, and a path such as /wiki/フランス.
      (?<!\S)https?://{_REST}(?<=[/=\#])[{_URL_CHARACTERS}{_UNSPACED_LETTERS}]++(?!\S)
    # Any other URL with a scheme, or with www.
    | (?i:https?|ftp)://{_REST}
    | (?<![A-Za-z0-9])(?:[a-z][a-z0-9+]{{1,15}}+://|[A-Z][A-Z0-9]{{1,15}}+://|(?i:www)\.[A-Za-z0-9]){_REST}
    # A mail address. Arsenal@Chelsea is none, since it has no domain.
    | (?<![A-Za-z0-9_.+%-])[A-Za-z0-9_.+%-]{{1,64}}+@(?:[A-Za-z0-9-]{{1,63}}+\.){{1,8}}
          (?:[a-z]{{2,24}}|[A-Z]{{2,24}}|Com|Org|Net|Edu|Gov|(?<=Co\.)[A-Z][a-z])(?![A-Za-z])
    # A handle, which may name its server.
    | (?<![A-Za-z0-9_{_SPACED_LETTERS}])@[A-Za-z0-9_]++(?:[@-][A-Za-z0-9_]++|\.[a-z0-9_]++)*+
    # A URL with only a host and a path. One of the two is in lower case, which Amazon.com/Google is not.
    | (?<![A-Za-z0-9_.-])(?:[a-z0-9-]{{1,63}}+\.){{1,8}}(?:{_TOP_LEVEL_DOMAIN})/(?=[A-Za-z0-9_~\#?@]){_REST}
    | (?<![A-Za-z0-9_.-])(?:[A-Za-z0-9-]{{1,63}}+\.){{1,8}}(?:{_TOP_LEVEL_DOMAIN})/(?=[a-z0-9_~\#?@]){_REST}
    # A path. In "Spain /France/Italy" the first part is not one that a system would have.
    | (?<![A-Za-z0-9])[A-Z]:\\{_REST}
    | (?<![^\s("'`])(?:[~.]/[\w.-]++|/[a-z][a-z0-9_.-]*+|/Users|/Applications|/Library|/Volumes)/{_REST}
    # A hashtag.
    | (?<![A-Za-z0-9&])\#(?P<hashtag>[^\W\d]\w{{0,99}}+)
    """
)
Edits = list[tuple[int, int, str]]
# `_ADDRESS` is tried only on the words that have one of these. The last is the dot of "www.", in any case. Each starts
# with a fixed character, which `re` finds quickly.
_ADDRESS_SIGNS = [re.compile(sign) for sign in ("@", "#", "/", r"\\", r"\.(?<=[wW]{3}\.)")]


def _hashtag_splits(tag: str, is_name: Callable[[str], bool]) -> Edits:
    """Return the edits that put spaces between the words of a hashtag. `tag` lacks the #, and offsets are into `tag`.

    A tag that is itself a name stays whole. Any other is split at underscores, at changes of case and before numbers.
    If it has none of those, it is split in two at the first place that makes it a name, as in "new york".
    """
    if is_name(tag):
        return []
    splits = [(i, i + 1, " ") for i, character in enumerate(tag) if character == "_"]
    for i, (previous, character) in enumerate(pairwise(tag), 1):
        follows_acronym = previous.isupper() and tag[i + 1 : i + 2].islower()  # as at the F of NBAFinals
        opens_word = character.isupper() and (previous.islower() or previous.isdigit() or follows_acronym)
        opens_number = character.isdigit() and previous.isalpha()
        if opens_word or opens_number:
            splits.append((i, i, " "))
    has_cased_letters = tag.lower() != tag.upper()
    if not splits and has_cased_letters:
        # Each of the two words has at least two characters.
        for i in range(2, len(tag) - 1):
            if is_name(f"{tag[:i]} {tag[i:]}"):
                return [(i, i, " ")]
    return sorted(splits)


def _with_capitals(tag: str, splits: Edits, in_usual_case: Callable[[str], str]) -> Edits:
    """Return a lower-case hashtag's `splits`, together with the edits that truecase its words."""
    # A split either inserts a space, and is then empty, or replaces an underscore.
    inserted_spaces = [start for start, stop, _ in splits if start == stop]
    parts = [tag[start:stop] for start, stop in pairwise([0, *inserted_spaces, len(tag)])]
    words = " ".join(parts).replace("_", " ")
    # Truecasing keeps the number of characters, so without the spaces they line up with those of the tag.
    letter_offsets = [i for i, character in enumerate(tag) if character != "_"]
    truecased = zip(letter_offsets, in_usual_case(words).replace(" ", ""), strict=True)
    capitals = [(i, i + 1, letter) for i, letter in truecased if letter != tag[i]]
    return sorted(splits + capitals)


def _find_or_end(text: str, character: str, start: int) -> int:
    """Return the first position of a character from `start` on, or the length of the text if it is not there."""
    position = text.find(character, start)
    return position if position >= 0 else len(text)


def _addresses_and_hashtags(text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `_ADDRESS`. That pattern is slow, so it is tried only on the words that have a sign."""
    word_end = 0  # of the latest word that was searched
    for position in sorted(found.start() for sign in _ADDRESS_SIGNS for found in sign.finditer(text)):
        if position < word_end:
            continue
        word_start = max(text.rfind(" ", word_end, position), word_end)
        word_end = _find_or_end(text, " ", position)
        yield from _ADDRESS.finditer(text, word_start, word_end)


def without_addresses(
    text: str, is_name: Callable[[str], bool], is_own_name: Callable[[str], bool], in_usual_case: Callable[[str], str]
) -> Iterator[tuple[int, int, str]]:
    """Yield edits that remove URLs, mail addresses, handles and paths, and that split hashtags into words.

    A bare domain stays, since Amazon.com is a name. So does anything that is one of the user's own names. A lower-case
    hashtag in a line that has capitals is also truecased.
    """
    # These describe the line of the latest hashtag, so that a line with many is read only once.
    line_end = 0
    line_has_capitals = False
    for found in _addresses_and_hashtags(text):
        if is_own_name(found[0].rstrip(".,;:!?)")):
            continue
        tag = found["hashtag"]
        if not tag:
            # Final punctuation belongs to the sentence.
            yield found.start(), found.start() + len(found[0].rstrip(".,;:!?")), BREAK
            continue
        tag_start = found.start("hashtag")
        edits = _hashtag_splits(tag, is_name)
        if tag_start >= line_end:
            line_start = text.rfind("\n", 0, tag_start) + 1
            line_end = _find_or_end(text, "\n", tag_start)
            line_has_capitals = not text[line_start:line_end].islower()
        # A line with no capitals is truecased as a whole later, with its hashtags.
        if tag.islower() and line_has_capitals:
            edits = _with_capitals(tag, edits, in_usual_case)
        for start, stop, replacement in edits:
            yield tag_start + start, tag_start + stop, replacement
