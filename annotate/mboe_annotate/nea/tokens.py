"""Raw text as tokens with features, which both taggers read."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from mboe_annotate.nea.conll import Sentence

Name = tuple[int, int, str, float]  # start, stop, type, confidence

# Sentences are run together for training, so a model learns where they end and raw text needs no splitting.
SENTENCES_IN_A_ROW = 4
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|\S\p{{M}}*")
_QUOTES = str.maketrans("’‘“”«»", '\'\'""""')


@lru_cache(1 << 16)
def traits(token: str) -> tuple[str, str, list[str]]:
    """A token's folded form, its shape, and the features that it has by itself."""
    word = token.casefold().translate(_QUOTES)[:40]
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token[:40])
    shape = regex.sub(r"(.)\1\1+", r"\1\1", "".join(kinds).translate(_QUOTES))
    affixes = [f"{side}{shape[:1]}{part}" for n in range(1, 6) for side, part in ((">", word[:n]), ("<", word[-n:]))]
    return word, shape, ["bias", f"w{word}", f"s{shape}", *dict.fromkeys(affixes)]


def token_features(tokens: list[str]) -> list[list[str]]:
    edge: list[tuple[str, str, list[str]]] = [("", "", [])] * 2
    words, shapes, of_token = zip(*edge, *map(traits, tokens), *edge, strict=True)
    return [
        [
            *of_token[at],
            *(f"{far}w{words[at + far]}" for far in (-2, -1, 1, 2)),
            *(f"{far}s{shapes[at + far]}" for far in (-2, -1, 1, 2)),
            *(f"{far}<{words[at + far][-3:]} {shapes[at]}" for far in (-1, 1)),
            *(f"{far}p{words[at + far]} {shapes[at]}" for far in (-1, 1)),
            f"t{shapes[at - 1]} {shapes[at]} {shapes[at + 1]}",
        ]
        for at in range(2, len(words) - 2)
    ]


def tokenised(text: str, start: int = 0, stop: int | None = None) -> tuple[list[str], list[tuple[int, int]]]:
    found = list(_TOKEN.finditer(text, start, stop))
    return [match[0] for match in found], [match.span() for match in found]


def tagged(sentence: Sentence) -> tuple[list[str], list[str]]:
    """The file's tokens are cut again as raw text will be."""
    tokens, places = tokenised(sentence.text)
    starts, tags = [start for start, _ in places], ["O"] * len(tokens)
    for start, stop, kind in sentence.names:
        first, last = bisect_left(starts, start), bisect_left(starts, stop)
        tags[first:last] = [f"{'I' if at > first else 'B'}-{kind}" for at in range(first, last)]
    return tokens, tags


def in_rows(sentences: Sequence[Sentence]) -> Iterator[tuple[list[str], list[str]]]:
    """The tokens and tags of a few sentences at a time."""
    for start in range(0, len(sentences), SENTENCES_IN_A_ROW):
        tokens, tags = zip(*map(tagged, sentences[start : start + SENTENCES_IN_A_ROW]), strict=True)
        yield [token for part in tokens for token in part], [tag for part in tags for tag in part]


def lines_of(text: str) -> Iterator[tuple[list[str], list[tuple[int, int]]]]:
    return (tokenised(text, *line.span()) for line in regex.finditer(r"[^\n]+", text))
