"""Named entity recognition with a linear-chain conditional random field (CRF; Lafferty et al., 2001), using CRFsuite.

The tags are BIO. `sentences.py` has the tokeniser and the features. A `TaggedName` is (start, stop, type, confidence),
with offsets in characters.
"""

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
_PENALTIES = {"c1": 0.1, "c2": 0.05}  # L1 and L2
# Tagging holds the GIL, so using more cores takes processes. Each is given about this much text at a time.
CHARACTERS_FOR_A_PROCESS = 100_000


def train_crf(sentences: Sequence[Sentence], draft: Draft) -> None:
    """Train a CRF on tagged sentences, and write it into `draft`, the folder of the model that is being saved."""
    trainer = pycrfsuite.Trainer(params=_PENALTIES | {"max_iterations": ITERATIONS}, verbose=False)
    for tokens, tags in in_rows(sentences):  # a few sentences at a time, run together into one sequence
        trainer.append(token_features(tokens), tags)
    trainer.train(str(draft.path / MODEL_FILE))


class CrfTagger:
    """A trained CRF, made from the bytes of its MODEL_FILE. Threads may share it."""

    def __init__(self, model: bytes) -> None:
        # CRFsuite reads the model from these bytes without copying them, so they must be kept alive.
        self._model = model
        self._tagger = pycrfsuite.Tagger()
        self._lock = threading.Lock()
        self._tagger.open_inmemory(model)

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        """Return the names in each text. A large batch is split among processes."""
        part_count = sum(map(len, texts)) // CHARACTERS_FOR_A_PROCESS
        if not part_count or len(texts) == 1 or stream_workers() == 1:
            return self._tag_here(texts)
        texts_per_part = math.ceil(len(texts) / part_count)
        parts = [texts[start : start + texts_per_part] for start in range(0, len(texts), texts_per_part)]
        return [names for part in in_processes(partial(_tag_with, self._model), parts) for names in part]

    def _tag_here(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        """Tag the texts in this process, under a lock, since CRFsuite's tagger holds the sequence that it last read."""
        with self._lock:
            return [list(self._names(text)) for text in texts]

    def _names(self, text: str) -> Iterator[TaggedName]:
        """Yield the names in a text. A name's confidence is the lowest marginal probability of its tokens' tags."""
        for tokens, token_spans in lines_of(text):  # each non-empty line, with spans that count from the text's start
            tags = self._tagger.tag(token_features(tokens))
            token_starts = [start for start, _ in token_spans]
            for start, stop, entity_type in spans_of(token_spans, tags):  # decodes the BIO tags into names
                name_tokens = range(bisect_left(token_starts, start), bisect_right(token_starts, stop - 1))
                # `marginal` refers to the sequence that was last tagged, which is this line.
                marginals = [self._tagger.marginal(tags[i], i) for i in name_tokens]
                yield start, stop, entity_type, min(1.0, *marginals)


def _tag_with(model: bytes, texts: Sequence[str]) -> list[list[TaggedName]]:
    """Tag texts in a worker process, which is sent the model's bytes and opens a tagger of its own."""
    return CrfTagger(model)._tag_here(texts)
