"""A conditional random field that finds names in raw text."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import pycrfsuite
import regex

from mboe_annotate.nea.conll import Sentence, spans_of
from mboe_core.parallel import in_processes, stream_workers

Name = tuple[int, int, str, float]  # start, stop, type, confidence

ITERATIONS = 80
_PENALTIES = {"c1": 0.1, "c2": 0.05}
# Sentences are run together for training, so the model learns where they end and raw text needs no splitting.
SENTENCES_IN_A_ROW = 4
# Tagging holds the GIL, so other cores take processes. Each is given about this much text at a time.
CHARACTERS_FOR_A_PROCESS = 100_000
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|\S\p{{M}}*")
_QUOTES = str.maketrans("’‘“”«»", '\'\'""""')


@lru_cache(1 << 16)
def _traits(token: str) -> tuple[str, str, list[str]]:
    """A token's folded form, its shape, and the features that it has by itself."""
    word = token.casefold().translate(_QUOTES)[:40]
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token[:40])
    shape = regex.sub(r"(.)\1\1+", r"\1\1", "".join(kinds).translate(_QUOTES))
    affixes = [f"{side}{shape[0]}{part}" for n in range(1, 6) for side, part in ((">", word[:n]), ("<", word[-n:]))]
    return word, shape, ["bias", f"w{word}", f"s{shape}", *dict.fromkeys(affixes)]


def _features(tokens: list[str]) -> list[list[str]]:
    edge: list[tuple[str, str, list[str]]] = [("", "", [])] * 2
    words, shapes, own = zip(*edge, *map(_traits, tokens), *edge, strict=True)
    return [
        [
            *own[at],
            *(f"{far}w{words[at + far]}" for far in (-2, -1, 1, 2)),
            *(f"{far}s{shapes[at + far]}" for far in (-2, -1, 1, 2)),
            *(f"{far}<{words[at + far][-3:]} {shapes[at]}" for far in (-1, 1)),
            *(f"{far}p{words[at + far]} {shapes[at]}" for far in (-1, 1)),
            f"t{shapes[at - 1]} {shapes[at]} {shapes[at + 1]}",
        ]
        for at in range(2, len(words) - 2)
    ]


def _tokenised(text: str, start: int = 0, stop: int | None = None) -> tuple[list[str], list[tuple[int, int]]]:
    found = list(_TOKEN.finditer(text, start, stop))
    return [match[0] for match in found], [match.span() for match in found]


def _tagged(sentence: Sentence) -> tuple[list[str], list[str]]:
    """The file's tokens are cut again as raw text will be."""
    tokens, places = _tokenised(sentence.text)
    starts, tags = [start for start, _ in places], ["O"] * len(tokens)
    for start, stop, kind in sentence.names:
        first, last = bisect_left(starts, start), bisect_left(starts, stop)
        tags[first:last] = [f"{'I' if at > first else 'B'}-{kind}" for at in range(first, last)]
    return tokens, tags


def train_crf(sentences: Sequence[Sentence], path: Path) -> None:
    trainer = pycrfsuite.Trainer(params=_PENALTIES | {"max_iterations": ITERATIONS}, verbose=False)
    for start in range(0, len(sentences), SENTENCES_IN_A_ROW):
        tokens, tags = zip(*map(_tagged, sentences[start : start + SENTENCES_IN_A_ROW]), strict=True)
        trainer.append(_features([token for part in tokens for token in part]), [tag for part in tags for tag in part])
    trainer.train(str(path))


class CrfTagger:
    def __init__(self, model: bytes) -> None:
        # CRFsuite reads the model in place, so it must be kept.
        self._model, self._tagger, self._lock = model, pycrfsuite.Tagger(), threading.Lock()
        self._tagger.open_inmemory(model)

    def tag(self, texts: Sequence[str]) -> list[list[Name]]:
        count = sum(map(len, texts)) // CHARACTERS_FOR_A_PROCESS
        if not count or len(texts) == 1 or stream_workers() == 1:
            return self._tag_here(texts)
        size = math.ceil(len(texts) / count)
        parts = [texts[start : start + size] for start in range(0, len(texts), size)]
        return [names for part in in_processes(partial(_tag_with, self._model), parts) for names in part]

    def _tag_here(self, texts: Sequence[str]) -> list[list[Name]]:
        with self._lock:
            return [list(self._names(text)) for text in texts]

    def _names(self, text: str) -> Iterator[Name]:
        """A name's confidence is the least probability among its tags."""
        for line in regex.finditer(r"[^\n]+", text):
            tokens, places = _tokenised(text, *line.span())
            tags, starts = self._tagger.tag(_features(tokens)), [start for start, _ in places]
            for start, stop, kind in spans_of(places, tags):
                own = range(bisect_left(starts, start), bisect_right(starts, stop - 1))
                yield start, stop, kind, min(1.0, *(self._tagger.marginal(tags[at], at) for at in own))


def _tag_with(model: bytes, texts: Sequence[str]) -> list[list[Name]]:
    return CrfTagger(model)._tag_here(texts)
