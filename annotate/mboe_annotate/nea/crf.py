"""A conditional random field that finds names in raw text."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial

import pycrfsuite

from mboe_annotate.nea.sentences import Sentence, TaggedName, in_rows, lines_of, spans_of, token_features
from mboe_core.runtime.parallel import in_processes, stream_workers
from mboe_core.saving.drafts import Draft

MODEL_FILE = "model.crfsuite"
ITERATIONS = 80
_PENALTIES = {"c1": 0.1, "c2": 0.05}
# Tagging holds the GIL, so other cores take processes. Each is given about this much text at a time.
CHARACTERS_FOR_A_PROCESS = 100_000


def train_crf(sentences: Sequence[Sentence], draft: Draft) -> None:
    trainer = pycrfsuite.Trainer(params=_PENALTIES | {"max_iterations": ITERATIONS}, verbose=False)
    for tokens, tags in in_rows(sentences):
        trainer.append(token_features(tokens), tags)
    trainer.train(str(draft.path / MODEL_FILE))


class CrfTagger:
    def __init__(self, model: bytes) -> None:
        # CRFsuite reads the model in place, so it must be kept.
        self._model = model
        self._tagger = pycrfsuite.Tagger()
        self._lock = threading.Lock()
        self._tagger.open_inmemory(model)

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        count = sum(map(len, texts)) // CHARACTERS_FOR_A_PROCESS
        if not count or len(texts) == 1 or stream_workers() == 1:
            return self._tag_here(texts)
        size = math.ceil(len(texts) / count)
        parts = [texts[start : start + size] for start in range(0, len(texts), size)]
        return [names for part in in_processes(partial(_tag_with, self._model), parts) for names in part]

    def _tag_here(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        with self._lock:
            return [list(self._names(text)) for text in texts]

    def _names(self, text: str) -> Iterator[TaggedName]:
        """A name's confidence is the least probability among its tags."""
        for tokens, places in lines_of(text):
            tags = self._tagger.tag(token_features(tokens))
            starts = [start for start, _ in places]
            for start, stop, kind in spans_of(places, tags):
                inside = range(bisect_left(starts, start), bisect_right(starts, stop - 1))
                yield start, stop, kind, min(1.0, *(self._tagger.marginal(tags[at], at) for at in inside))


def _tag_with(model: bytes, texts: Sequence[str]) -> list[list[TaggedName]]:
    return CrfTagger(model)._tag_here(texts)
