"""The epochs, on every core, with checkpoints."""

import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import physical_memory
from mboe_core.runtime.progress import progress, say
from mboe_core.saving.artifacts import Kind
from mboe_core.tables.row_groups import in_threads
from mboe_train.embeddings.tables import CHECKPOINT, Made, linked_items
from mboe_train.embeddings.wikipedia2vec import skipgram
from mboe_train.embeddings.wikipedia2vec.corpus import MIN_WORD_COUNT, Vocabulary, Wiki, count_words
from mboe_train.embeddings.wikipedia2vec.skipgram import Scratch, Vectors

FIRST_RATE = 0.025
LAST_RATE = 0.0001
CHECKPOINT_SECONDS = 900.0
SKIPGRAM = Kind("skip-gram checkpoint", 1)


def _start(rows: int, width: int) -> Vectors:
    if (needed := 2 * rows * width * 4) > physical_memory():
        raise MboeError(
            f"{rows:,} words and entities at {width} dimensions need {needed / 1e9:,.0f} GB of memory, and this "
            f"machine has {physical_memory() / 1e9:,.0f}. Lower --width, or raise --min-links."
        )
    inputs = np.random.default_rng(0).random((rows, width), np.float32)
    inputs -= 0.5
    inputs /= width
    return Vectors(inputs, np.zeros((rows, width), np.float32))


def _save(path: Path, vocabulary: Vocabulary, vectors: Vectors, done: int, pairs: int) -> None:
    with SKIPGRAM.writing(path) as draft:
        draft.add(vars(vocabulary) | vectors._asdict())
        draft.finish({"done": done, "pairs": int(pairs)})


def _resume(path: Path) -> tuple[Vocabulary, Vectors, int, int]:
    """The arrays are copied, so that the next checkpoint frees this one's space."""
    saved = SKIPGRAM.open(path, "Delete its folder.")
    arrays = {name: array.copy() for name, array in saved.arrays.items()}
    vocabulary = Vocabulary(arrays["words"], arrays["counts"], arrays["items"])
    return vocabulary, Vectors(arrays["inputs"], arrays["outputs"]), saved.manifest["done"], saved.manifest["pairs"]


def _until_checkpoint(steps: range) -> Iterator[int]:
    due = time.monotonic() + CHECKPOINT_SECONDS
    return takewhile(lambda step: step == steps.start or time.monotonic() < due, steps)


def train_vectors(
    folder: DataFolder, langs: Sequence[str], settings: dict[str, Any], work: Path, workers: int
) -> tuple[Vocabulary, Array, int]:
    """The vocabulary, the vectors of its words and then of its entities, and the number of pairs trained on.

    Without the setting `min_links` there are no entities. `work` holds the checkpoint, which a later call with the
    same inputs carries on from.
    """
    wikis = [Wiki(lang, folder.tables(lang).resolve()) for lang in langs]
    chunks = [chunk for wiki in wikis for chunk in wiki.chunks()]
    order = [chunks[at] for n in range(settings["epochs"]) for at in np.random.default_rng(n).permutation(len(chunks))]
    if SKIPGRAM.is_whole(work / CHECKPOINT):
        vocabulary, vectors, done, pairs = _resume(work / CHECKPOINT)
        say(f"Carrying on from a checkpoint, at {done / len(order):.0%}.")
    else:
        items = np.empty(0, np.int64)
        if "min_links" in settings:
            items = np.sort(linked_items(folder, list(langs), settings["min_links"], articles=True))
        vocabulary = Vocabulary(*count_words(chunks, workers, work / "spill"), items)
        if not len(vocabulary.words):
            raise MboeError(f"No word occurs {MIN_WORD_COUNT} times in these wikis. Build one with more text.")
        vectors = _start(len(vocabulary), settings["width"])
        done = 0
        pairs = 0
    say(f"Training {len(vocabulary.words):,} words and {len(vocabulary.items):,} entities.")
    noise = vocabulary.noise()

    def train(step: int) -> int:
        random = np.random.default_rng(step)
        rate = np.float32(FIRST_RATE + (LAST_RATE - FIRST_RATE) * step / len(order))
        scratch = Scratch.of(int(random.integers(1 << 63)), settings["width"])
        return skipgram.train(vectors, noise, order[step].corpus(vocabulary, random), rate, scratch)

    with progress("training vectors", len(order) - done, "chunks") as advance:
        while done < len(order):
            for count in in_threads(train, _until_checkpoint(range(done, len(order))), workers):
                done = done + 1
                pairs = pairs + count
                advance(1)
            if done < len(order):
                _save(work / CHECKPOINT, vocabulary, vectors, done, pairs)
    return vocabulary, vectors.inputs, pairs


def train_wikipedia2vec(
    folder: DataFolder, langs: Sequence[str], settings: dict[str, Any], work: Path, workers: int
) -> Made:
    vocabulary, vectors, pairs = train_vectors(folder, langs, settings, work, workers)
    totals = {"words": len(vocabulary.words), "pairs": pairs}
    return Made(settings["width"], [(vocabulary.items, vectors[len(vocabulary.words) :])], totals)
