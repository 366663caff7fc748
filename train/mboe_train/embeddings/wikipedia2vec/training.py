"""Run the epochs of skip-gram training over built wikis, on several threads, with checkpoints to resume from.

A step trains on one chunk of articles, and each epoch takes every chunk once. A pair is one (source, target) update
of skip-gram. An entity is identified by its item, the number of its Wikidata QID.
"""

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
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.artifacts import Kind
from mboe_core.tables.row_groups import in_threads
from mboe_train.embeddings.tables import CHECKPOINT, TableContents, linked_items
from mboe_train.embeddings.wikipedia2vec import skipgram
from mboe_train.embeddings.wikipedia2vec.corpus import MIN_WORD_COUNT, Chunk, Vocabulary, Wiki, count_words
from mboe_train.embeddings.wikipedia2vec.skipgram import Scratch, Vectors

# The learning rate falls linearly from the first to the last.
FIRST_RATE = 0.025
LAST_RATE = 0.0001
CHECKPOINT_SECONDS = 900.0
SKIPGRAM = Kind("skip-gram checkpoint", 1)


def _initial_vectors(rows: int, width: int) -> Vectors:
    """Initialise the vectors as word2vec does: small uniform inputs, and zero outputs. Refuse if memory is short."""
    needed = 2 * rows * width * 4  # bytes, for two matrices of float32
    if needed > physical_memory():
        raise MboeError(
            f"{rows:,} words and entities at {width} dimensions need {needed / 1e9:,.0f} GB of memory, and this "
            f"machine has {physical_memory() / 1e9:,.0f}. Lower --width, or raise --min-links."
        )
    inputs = np.random.default_rng(0).random((rows, width), np.float32)
    inputs -= 0.5
    inputs /= width
    return Vectors(inputs, np.zeros((rows, width), np.float32))


def _save_checkpoint(path: Path, vocabulary: Vocabulary, vectors: Vectors, done: int, pairs: int) -> None:
    """Save the state of training after `done` steps, which trained on `pairs` pairs."""
    with SKIPGRAM.writing(path) as draft:
        draft.add(vars(vocabulary) | vectors._asdict())
        draft.finish({"done": done, "pairs": int(pairs)})


def _load_checkpoint(path: Path) -> tuple[Vocabulary, Vectors, int, int]:
    """Return the vocabulary, the vectors, and the numbers of steps and of pairs that are done.

    The arrays are copied from their mapped files, so that replacing this checkpoint frees its disk space.
    """
    saved = SKIPGRAM.open(path, fix="Delete its folder.")
    arrays = {name: array.copy() for name, array in saved.arrays.items()}
    vocabulary = Vocabulary(arrays["words"], arrays["counts"], arrays["items"])
    return vocabulary, Vectors(arrays["inputs"], arrays["outputs"]), saved.manifest["done"], saved.manifest["pairs"]


def _until_checkpoint(steps: range) -> Iterator[int]:
    """Return an iterator over the steps that stops when the next checkpoint is due. It always gives the first step."""
    due = time.monotonic() + CHECKPOINT_SECONDS
    return takewhile(lambda step: step == steps.start or time.monotonic() < due, steps)


def _schedule(chunks: list[Chunk], epochs: int) -> list[Chunk]:
    """Return the chunk for each step. Each epoch shuffles the chunks with its own fixed seed, so a run can resume."""
    schedule: list[Chunk] = []
    for epoch in range(epochs):
        schedule += [chunks[index] for index in np.random.default_rng(epoch).permutation(len(chunks))]
    return schedule


def train_vectors(
    folder: DataFolder, langs: Sequence[str], settings: dict[str, Any], work: Path, workers: int
) -> tuple[Vocabulary, Array, int]:
    """Train skip-gram on these languages' wikis together, with `workers` threads.

    Return the vocabulary, the vectors [words + entities, width], and the number of pairs trained on. `settings` has
    `width`, `epochs` and optionally `min_links`. An entity gets a vector if it has that many links, to it and from it
    together, and none does without that setting. The folder `work` holds the checkpoint, from which a later call with
    the same inputs resumes.
    """
    wikis = [Wiki(lang, folder.tables(lang).resolve()) for lang in langs]
    chunks = [chunk for wiki in wikis for chunk in wiki.chunks()]
    schedule = _schedule(chunks, settings["epochs"])
    if SKIPGRAM.is_whole(work / CHECKPOINT):  # it exists, and is undamaged
        vocabulary, vectors, done, pairs = _load_checkpoint(work / CHECKPOINT)
        inform(f"Carrying on from a checkpoint, at {done / len(schedule):.0%}.")
    else:
        items = np.empty(0, np.int64)
        if "min_links" in settings:
            items = np.sort(linked_items(folder, list(langs), settings["min_links"], count_outgoing=True))
        # The words are given as hashes. Counts that do not fit in memory go to the folder `spill`.
        words, counts = count_words(chunks, workers, spill=work / "spill")
        vocabulary = Vocabulary(words, counts, items)
        if not len(vocabulary.words):
            raise MboeError(f"No word occurs {MIN_WORD_COUNT} times in these wikis. Build one with more text.")
        vectors = _initial_vectors(len(vocabulary), settings["width"])
        done = 0
        pairs = 0
    inform(f"Training {len(vocabulary.words):,} words and {len(vocabulary.items):,} entities.")
    noise = vocabulary.noise()  # the tables from which negative samples are drawn

    def train_step(step: int) -> int:
        """Train on one chunk, and return its number of pairs. All threads update `vectors` in place, without locks."""
        random = np.random.default_rng(step)
        rate = np.float32(FIRST_RATE + (LAST_RATE - FIRST_RATE) * step / len(schedule))
        scratch = Scratch.of(seed=int(random.integers(1 << 63)), width=settings["width"])
        corpus = schedule[step].corpus(vocabulary, random)  # the chunk's subsampled words, anchors and shuffled links
        return skipgram.train(vectors, noise, corpus, rate, scratch)

    with progress("training vectors", len(schedule) - done, "chunks") as advance:
        # Each round trains until a checkpoint is due and the threads have finished, so no vector changes during saving.
        while done < len(schedule):
            for step_pairs in in_threads(train_step, _until_checkpoint(range(done, len(schedule))), workers):
                done += 1
                pairs += step_pairs
                advance(1)
            if done < len(schedule):
                _save_checkpoint(work / CHECKPOINT, vocabulary, vectors, done, pairs)
    return vocabulary, vectors.inputs, pairs


def train_wikipedia2vec(
    folder: DataFolder, langs: Sequence[str], settings: dict[str, Any], work: Path, workers: int
) -> TableContents:
    """Train words and entities together, and return only the entities' vectors, for `make_table` to save."""
    vocabulary, vectors, pairs = train_vectors(folder, langs, settings, work, workers)
    totals = {"words": len(vocabulary.words), "pairs": pairs}
    entity_vectors = vectors[len(vocabulary.words) :]  # the words have the first rows
    return TableContents(settings["width"], batches=[(vocabulary.items, entity_vectors)], totals=totals)
