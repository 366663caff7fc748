"""Addresses, whose words are no mentions, and hashtags, whose words are."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from mboe_core.readers.markup import BREAK

# The blocks of the scripts that put spaces between words, from Latin to Sinhala, with Georgian and Ethiopic.
_SPACED_LETTERS = r"\u00c0-\u0dff\u10a0-\u10ff\u1200-\u177f\u1e00-\u1fff\u200c"
_URL_CHARACTERS = rf"!\#-;=?-{{}}~{_SPACED_LETTERS}"
# Chinese, Japanese, Thai and Korean go on after a URL with no space, so their letters end it.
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
    | (?<![A-Za-z0-9&])\#(?P<hashtag>[^\W\d]\w{{0,99}}+)
    """
)
Edits = list[tuple[int, int, str]]
_SIGNS = [re.compile(re.escape(sign)) for sign in ("@", "#", "/", "\\", "www.")]


def _words_of(tag: str, is_name: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """Where a hashtag gets spaces. One whose case does not show that is cut in two if a name comes of it."""
    if is_name(tag):
        return
    cuts = [(at, at + 1, " ") for at, character in enumerate(tag) if character == "_"]
    for at, (before, after) in enumerate(pairwise(tag), 1):
        ends_acronym = before.isupper() and tag[at + 1 : at + 2].islower()
        opens_word = after.isupper() and (before.islower() or before.isdigit() or ends_acronym)
        if opens_word or (after.isdigit() and before.isalpha()):
            cuts.append((at, at, " "))
    if not cuts and tag.lower() != tag.upper():
        cuts = [(at, at, " ") for at in range(2, len(tag) - 1) if is_name(f"{tag[:at]} {tag[at:]}")][:1]
    yield from sorted(cuts)


def _with_capitals(tag: str, cuts: Edits, in_usual_case: Callable[[str], str]) -> Edits:
    """Add the edits that give the words of a tag in lower case their usual capitals."""
    spaces = [start for start, stop, _ in cuts if start == stop]
    words = " ".join(tag[start:stop] for start, stop in pairwise([0, *spaces, len(tag)])).replace("_", " ")
    places = [at for at, character in enumerate(tag) if character != "_"]
    letters = zip(places, in_usual_case(words).replace(" ", ""), strict=True)
    return sorted(cuts + [(at, at + 1, letter) for at, letter in letters if letter != tag[at]])


def without_addresses(
    text: str, is_name: Callable[[str], bool], is_own_name: Callable[[str], bool], in_usual_case: Callable[[str], str]
) -> Iterator[tuple[int, int, str]]:
    """URLs, mail addresses, handles and paths. A bare domain stays, since Amazon.com is a name."""
    done = 0
    line_end = 0
    has_capitals = False
    # The pattern is slow beside a search for one character, so it is tried only on the words that have one.
    for place in sorted(near.start() for sign in _SIGNS for near in sign.finditer(text)):
        if place < done:
            continue
        start = max(text.rfind(" ", done, place), done)
        done = stop if (stop := text.find(" ", place)) >= 0 else len(text)
        for found in _ADDRESS.finditer(text, start, done):
            if is_own_name(found[0].rstrip(".,;:!?)")):
                continue
            if tag := found["hashtag"]:
                origin = found.start("hashtag")
                edits = list(_words_of(tag, is_name))
                if origin >= line_end:
                    line_end = stop if (stop := text.find("\n", origin)) >= 0 else len(text)
                    has_capitals = not text[text.rfind("\n", 0, origin) + 1 : line_end].islower()
                # A line that has none gets all its capitals later.
                if tag.islower() and has_capitals:
                    edits = _with_capitals(tag, edits, in_usual_case)
                yield from ((origin + first, origin + last, new) for first, last, new in edits)
            else:
                yield found.start(), found.start() + len(found[0].rstrip(".,;:!?")), BREAK
