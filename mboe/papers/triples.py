"""Wikidata triples in wikidata5m's format: `Q22686<TAB>P39<TAB>Q11696`, one to a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.records import reading
from mboe_core.runtime.progress import say

_TRIPLE = r'(?i)^[\s"]*Q(\d{1,18})[\s,;"]+P(\d{1,18})[\s,;"]+Q(\d{1,18})[\s,;"]*$'
LINES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Graph:
    items: Array  # sorted; an entity is a position here
    relations: int
    splits: dict[str, Array]  # rows of subject, relation and object

    def queries(self, split: str) -> Array:
        """Each triple, then each one backwards under the relation's inverse."""
        triples = self.splits[split]
        return np.concatenate([triples, triples[:, ::-1] + np.array([0, self.relations, 0])])

    def answers(self, queries: Array) -> Iterator[Array]:
        """For each query, the objects that some split gives for it.

        Many queries share a subject and a relation that has a million answers, so these are views of one sorted array.
        """
        asked = self._questions(queries)
        known = np.concatenate([rows[np.isin(self._questions(rows), asked)] for rows in map(self.queries, self.splits)])
        questions = self._questions(known)
        order = np.argsort(questions)
        questions = questions[order]
        objects = known[order, 2]
        starts = np.searchsorted(questions, asked)
        stops = np.searchsorted(questions, asked, "right")
        return (objects[start:stop] for start, stop in zip(starts, stops, strict=True))

    def _questions(self, queries: Array) -> Array:
        """A number for each subject and relation."""
        return np.asarray(queries[:, 0] * (2 * self.relations) + queries[:, 1])


def _read(path: Path) -> Array:
    batches = [np.empty((0, 3), np.int64)]
    done = 0
    with reading(path) as file:
        while lines := list(islice(file, LINES_AT_ONCE)):
            text = pl.Series(lines)
            triples = text.str.extract_groups(_TRIPLE).struct.unnest()
            for at in (triples[:, 0].is_null() & text.str.contains(r"[^\s,;]")).arg_true().head(1):
                raise MboeError(
                    f"{path}, line {done + at + 1} is not a triple: {lines[at].strip()[:60]!r}. "
                    "Write one to a line with no header, like Q22686<TAB>P39<TAB>Q11696."
                )
            batches.append(triples.drop_nulls().cast(pl.Int64).to_numpy())
            done += len(lines)
    return np.concatenate(batches)


def by_triples(path: Path) -> Array:
    """A file's items, from the one in the most triples down."""
    items, counts = np.unique(_read(path)[:, ::2], return_counts=True)
    return items[np.argsort(-counts, kind="stable")]


def split_files(path: Path) -> dict[str, Path]:
    """Beside `train.txt` or `…_train.txt` there may be a `valid` and a `test`, which are only scored."""
    before, word, after = path.name.rpartition("train")
    others = {split: path.with_name(before + split + after) for split in ("valid", "test") if word}
    return {"train": path} | {split: other for split, other in others.items() if other.is_file()}


def read_graph(path: Path) -> Graph:
    read = {split: _read(file) for split, file in split_files(path).items()}
    if not len(read["train"]):
        raise MboeError(f"{path} has no triples. Write one to a line, like Q22686<TAB>P39<TAB>Q11696.")
    items = np.unique(read["train"][:, ::2])
    relations = np.unique(read["train"][:, 1])
    splits = {}
    for split, triples in read.items():
        is_known = np.isin(triples[:, ::2], items).all(1) & np.isin(triples[:, 1], relations)
        if not is_known.all():
            say(f"{(~is_known).sum():,} {split} triples name something that training lacks, and are not scored.")
        if is_known.any():
            columns = zip((items, relations, items), triples[is_known].T, strict=True)
            splits[split] = np.stack([np.searchsorted(known, column) for known, column in columns], 1)
    return Graph(items, len(relations), splits)
