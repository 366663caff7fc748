"""Sentences with named entities, from files that have a token and its tag on each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.progress import warn
from mboe_core.readers.documents import whole_number
from mboe_core.readers.records import reading, unquoted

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
    tokens, places, start = [row[is_indexed and len(row) > 2] for row in rows], [], 0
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
