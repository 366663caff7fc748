"""The input of the named entity taggers: tagged sentences, tokens, and the features of tokens.

The first half reads CoNLL-style files, which have a token and its tag on each line, and a blank line between sentences.
The second half tokenises raw text and gives each token its features, for the CRF and for the AdaBoost tagger. Training
sentences are tokenised again in that way, so that training and tagging see the same tokens.

All offsets are in characters.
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
# O (or a zero) is outside a name. The prefixes are Begin, Inside, Last or End, and Single or Unit.
_TAG = re.compile(r"[O0]|[BILESU][-_]\S+", re.IGNORECASE)
# Comment lines can end in what looks like a tag, as `# sent_id = 0` does.
_COMMENT = re.compile(r"# *\w+ +(= .*|[0-9]+)")
_LAYOUT = "A line is `token … tag` or `index token tag`, with tags such as O, B-PER and I-PER."


@dataclass(frozen=True)
class Sentence:
    text: str  # the tokens, with a space between them
    names: list[Span]


def spans_of(token_spans: list[tuple[int, int]], tags: list[str]) -> list[Span]:
    """Decode the tags of some tokens into names. This reads IOB1, IOB2, IOBES and BILOU alike.

    A name goes on while its type does, unless a tag's prefix begins a new name or ends this one.
    """
    names: list[Span] = []
    previous_tag = "O"
    for (start, stop), tag in zip(token_spans, tags, strict=True):
        entity_type = tag[2:]  # empty for O
        continues_name = tag[0] in "ILE" and previous_tag[0] in "BI" and previous_tag[2:] == entity_type
        if continues_name:
            name_start = names[-1][0]
            names[-1] = (name_start, stop, entity_type)
        elif entity_type:
            names.append((start, stop, entity_type))
        previous_tag = tag
    return names


def _sentence(rows: list[list[str]], is_indexed: bool) -> Sentence:
    """Make a sentence from the cells of its lines. If `is_indexed`, a line may have the token's number first."""
    tokens = [row[1] if is_indexed and len(row) > 2 else row[0] for row in rows]
    tags = [row[-1].upper() for row in rows]
    token_spans = []
    start = 0
    for token in tokens:
        token_spans.append((start, start + len(token)))
        start += len(token) + 1
    return Sentence(" ".join(tokens), spans_of(token_spans, tags))


def _cells(line: str) -> list[str]:
    """Split a line into cells, at its tabs if it has any, and else at its spaces.

    Other white space does not separate cells, since a token such as 10 000 may hold a no-break space.
    """
    if "\t" not in line.strip():
        return [cell for cell in line.strip().split(" ") if cell]
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    # A spreadsheet either quotes every cell, which shows in the tag, or only the cells with a quote, which it doubles.
    # Any other quotation mark is a token.
    is_quoted = cells[-1].startswith('"')
    return [unquoted(cell) if is_quoted or '""' in cell else cell for cell in cells]


def _blocks(path: Path, encoding: str) -> Iterator[list[list[str]]]:
    """Yield the cells of each sentence's lines. A sentence ends at a blank line, a comment or -DOCSTART-.

    Two such lines in a row give an empty list. A line with a tag and no token is skipped, with one warning for all.
    """
    rows: list[list[str]] = []
    lines_without_token = 0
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
                lines_without_token += 1
            else:
                raise MboeError(f"{path}, line {number}: {line.strip()[:60]!r} does not end in a tag. {_LAYOUT}")
    if lines_without_token:
        warn(f"{path}: left out lines that have a tag and no token: {lines_without_token:,}.")
    yield rows


def read_sentences(path: Path, encoding: str) -> list[Sentence]:
    """Read a CoNLL-style file. The tag is the last column, and the token is the first, or the second after a number."""
    blocks = [rows for rows in _blocks(path, encoding) if rows]
    # The lines count as numbered if most in the whole file are, since one sentence's tokens may all be numbers.
    # `whole_number` also accepts a spreadsheet's 1.0.
    first_cells = (row[0] for rows in blocks for row in rows if len(row) > 2)
    numbered_count = sum(1 for cell in first_cells if cell.isdigit() or whole_number(cell))
    is_indexed = 2 * numbered_count > sum(map(len, blocks))
    sentences = [_sentence(rows, is_indexed) for rows in blocks]
    if not any(sentence.names for sentence in sentences):
        raise MboeError(f"{path} has no named entities. {_LAYOUT}")
    return sentences


TaggedName = tuple[int, int, str, float]  # start, stop, type, confidence

# Sentences are run together for training, so a model learns where they end and raw text needs no splitting.
SENTENCES_IN_A_ROW = 4
MAX_TOKEN_CHARACTERS = 40  # features ignore the rest of a token
MAX_AFFIX_CHARACTERS = 5
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
# A token is a run of word characters, or else any one character with its combining marks. So in the scripts without
# spaces, each character is a token.
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|\S\p{{M}}*")
_QUOTES = str.maketrans("’‘“”«»", '\'\'""""')


def _character_class(character: str) -> str:
    """Return X for a capital, x for any other letter, 0 for a digit, and anything else as it is."""
    if character.isupper():
        return "X"
    if character.isalpha():
        return "x"
    if character.isdigit():
        return "0"
    return character


@lru_cache(1 << 16)
def traits(token: str) -> tuple[str, str, list[str]]:
    """Return a token's case-folded form, its word shape, and the features that need no context.

    The shape of "Paris" is "Xxx", since a run of one class is cut to two. The features are a bias, the word (w), the
    shape (s), and the prefixes (>) and suffixes (<) of up to five characters, each with the shape's first character.
    """
    word = token.casefold().translate(_QUOTES)[:MAX_TOKEN_CHARACTERS]
    classes = "".join(map(_character_class, token[:MAX_TOKEN_CHARACTERS]))
    shape = regex.sub(r"(.)\1\1+", r"\1\1", classes.translate(_QUOTES))
    affixes = []
    for length in range(1, MAX_AFFIX_CHARACTERS + 1):
        affixes.append(f">{shape[:1]}{word[:length]}")
        affixes.append(f"<{shape[:1]}{word[-length:]}")
    return word, shape, ["bias", f"w{word}", f"s{shape}", *dict.fromkeys(affixes)]


def token_features(tokens: list[str]) -> list[list[str]]:
    """Return each token's features, from a window of two tokens on each side.

    A feature is a string that begins with a code, such as "-1w" for the word before. Saved models depend on the codes.
    """
    padding: list[tuple[str, str, list[str]]] = [("", "", [])] * 2
    words, shapes, own_features = zip(*padding, *map(traits, tokens), *padding, strict=True)
    return [
        [
            *own_features[i],
            # The words and the shapes of the neighbours.
            *(f"{offset}w{words[i + offset]}" for offset in (-2, -1, 1, 2)),
            *(f"{offset}s{shapes[i + offset]}" for offset in (-2, -1, 1, 2)),
            # This token's shape, paired with an adjacent word's suffix, and with that whole word.
            *(f"{offset}<{words[i + offset][-3:]} {shapes[i]}" for offset in (-1, 1)),
            *(f"{offset}p{words[i + offset]} {shapes[i]}" for offset in (-1, 1)),
            # The trigram of shapes.
            f"t{shapes[i - 1]} {shapes[i]} {shapes[i + 1]}",
        ]
        for i in range(2, len(words) - 2)
    ]


def tokenised(text: str, start: int = 0, stop: int | None = None) -> tuple[list[str], list[tuple[int, int]]]:
    """Return the tokens of `text[start:stop]`, and their spans in the whole text."""
    matches = list(_TOKEN.finditer(text, start, stop))
    return [match[0] for match in matches], [match.span() for match in matches]


def bio_tagged(sentence: Sentence) -> tuple[list[str], list[str]]:
    """Tokenise a training sentence as raw text will be tokenised, and return its tokens and their BIO tags."""
    tokens, token_spans = tokenised(sentence.text)
    token_starts = [start for start, _ in token_spans]
    tags = ["O"] * len(tokens)
    for start, stop, entity_type in sentence.names:
        first = bisect_left(token_starts, start)
        after_last = bisect_left(token_starts, stop)
        for i in range(first, after_last):
            tags[i] = f"B-{entity_type}" if i == first else f"I-{entity_type}"
    return tokens, tags


def in_rows(sentences: Sequence[Sentence]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the training sequences: the tokens and BIO tags of SENTENCES_IN_A_ROW sentences, run together."""
    for start in range(0, len(sentences), SENTENCES_IN_A_ROW):
        tokens, tags = zip(*map(bio_tagged, sentences[start : start + SENTENCES_IN_A_ROW]), strict=True)
        yield [token for part in tokens for token in part], [tag for part in tags for tag in part]


def lines_of(text: str) -> Iterator[tuple[list[str], list[tuple[int, int]]]]:
    """Yield the tokens of each non-empty line, and their spans in the whole text."""
    return (tokenised(text, *line.span()) for line in regex.finditer(r"[^\n]+", text))
