"""Sentences with named entities, from files that have a token and its tag on each line.

Raw text as tokens with features, which both taggers read.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import regex

from mboe_core.errors import MboeError
from mboe_core.readers.documents import whole_number
from mboe_core.readers.records import reading, unquoted
from mboe_core.runtime.progress import warn

Span = tuple[int, int, str]  # start, stop, type
_TAG = re.compile(r"[O0]|[BILESU][-_]\S+", re.IGNORECASE)
# These can end in what looks like a tag, as `# sent_id = 0` does.
_COMMENT = re.compile(r"# *\w+ +(= .*|[0-9]+)")
_LAYOUT = "A line is `token … tag` or `index token tag`, with tags such as O, B-PER and I-PER."


@dataclass(frozen=True)
class Sentence:
    text: str  # the tokens, with a space between them
    names: list[Span]


def spans_of(places: list[tuple[int, int]], tags: list[str]) -> list[Span]:
    """IOB1, IOB2 and IOBES alike: a name goes on while its type does, unless a tag begins or ends one."""
    names: list[Span] = []
    previous = "O"
    for (start, stop), tag in zip(places, tags, strict=True):
        if tag[0] in "ILE" and previous[0] in "BI" and previous[2:] == tag[2:]:
            names[-1] = (names[-1][0], stop, tag[2:])
        elif tag[2:]:
            names.append((start, stop, tag[2:]))
        previous = tag
    return names


def _sentence(rows: list[list[str]], is_indexed: bool) -> Sentence:
    tokens = [row[is_indexed and len(row) > 2] for row in rows]
    places = []
    start = 0
    for token in tokens:
        places.append((start, start + len(token)))
        start += len(token) + 1
    return Sentence(" ".join(tokens), spans_of(places, [row[-1].upper() for row in rows]))


def _cells(line: str) -> list[str]:
    """Only tabs or plain spaces separate, since a token such as 10 000 may hold a no-break space."""
    if "\t" not in line.strip():
        return [cell for cell in line.strip().split(" ") if cell]
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    # A spreadsheet quotes every value, or those that hold a quote.
    is_quoted = cells[-1].startswith('"')
    return [unquoted(cell) if is_quoted or '""' in cell else cell for cell in cells]


def _blocks(path: Path, encoding: str) -> Iterator[list[list[str]]]:
    rows: list[list[str]] = []
    blank = 0
    with reading(path, encoding) as file:
        for number, line in enumerate(file, 1):
            cells = _cells(line)
            is_tagged = len(cells) > 1 and _TAG.fullmatch(cells[-1]) and not _COMMENT.fullmatch(line.strip())
            if not cells or cells[0] == "-DOCSTART-" or (line.startswith("#") and not is_tagged):
                yield rows
                rows = []
            elif is_tagged:
                rows.append(cells)
            elif _TAG.fullmatch(line.strip()):
                blank += 1
            else:
                raise MboeError(f"{path}, line {number}: {line.strip()[:60]!r} does not end in a tag. {_LAYOUT}")
    if blank:
        warn(f"{path}: left out lines that have a tag and no token: {blank:,}.")
    yield rows


def read_sentences(path: Path, encoding: str) -> list[Sentence]:
    blocks = [rows for rows in _blocks(path, encoding) if rows]
    # The whole file decides, since a sentence may be nothing but numbers.
    indexed = sum(len(row) > 2 and bool(row[0].isdigit() or whole_number(row[0])) for rows in blocks for row in rows)
    is_indexed = 2 * indexed > sum(map(len, blocks))
    sentences = [_sentence(rows, is_indexed) for rows in blocks]
    if not any(sentence.names for sentence in sentences):
        raise MboeError(f"{path} has no named entities. {_LAYOUT}")
    return sentences


TaggedName = tuple[int, int, str, float]  # start, stop, type, confidence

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
    starts = [start for start, _ in places]
    tags = ["O"] * len(tokens)
    for start, stop, kind in sentence.names:
        first = bisect_left(starts, start)
        last = bisect_left(starts, stop)
        tags[first:last] = [f"{'I' if at > first else 'B'}-{kind}" for at in range(first, last)]
    return tokens, tags


def in_rows(sentences: Sequence[Sentence]) -> Iterator[tuple[list[str], list[str]]]:
    """The tokens and tags of a few sentences at a time."""
    for start in range(0, len(sentences), SENTENCES_IN_A_ROW):
        tokens, tags = zip(*map(tagged, sentences[start : start + SENTENCES_IN_A_ROW]), strict=True)
        yield [token for part in tokens for token in part], [tag for part in tags for tag in part]


def lines_of(text: str) -> Iterator[tuple[list[str], list[tuple[int, int]]]]:
    return (tokenised(text, *line.span()) for line in regex.finditer(r"[^\n]+", text))
