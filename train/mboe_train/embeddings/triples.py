"""Wikidata triples in wikidata5m's format: `Q22686<TAB>P39<TAB>Q11696`, one to a line."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.progress import say
from mboe_core.readers.records import reading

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

    def answers(self, queries: Array) -> Array:
        """Rows of a query's position, and an object that some split gives for it."""
        asked = pl.DataFrame(queries[:, :2], ["subject", "relation"], orient="row").with_row_index()
        known = (
            pl.DataFrame(self.queries(split), ["subject", "relation", "object"], orient="row") for split in self.splits
        )
        found = pl.concat(asked.join(triples, ["subject", "relation"]) for triples in known)
        return found.select(pl.col("index").cast(pl.Int64), "object").to_numpy()


def _read(path: Path) -> Array:
    batches, done = [np.empty((0, 3), np.int64)], 0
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


def split_files(path: Path) -> dict[str, Path]:
    """Beside `train.txt` or `…_train.txt` there may be a `valid` and a `test`, which are only scored."""
    before, word, after = path.name.rpartition("train")
    others = {split: path.with_name(before + split + after) for split in ("valid", "test") if word}
    return {"train": path} | {split: other for split, other in others.items() if other.is_file()}


def read_graph(path: Path) -> Graph:
    read = {split: _read(file) for split, file in split_files(path).items()}
    if not len(read["train"]):
        raise MboeError(f"{path} has no triples. Write one to a line, like Q22686<TAB>P39<TAB>Q11696.")
    items, relations = np.unique(read["train"][:, ::2]), np.unique(read["train"][:, 1])
    splits = {}
    for split, triples in read.items():
        is_known = np.isin(triples[:, ::2], items).all(1) & np.isin(triples[:, 1], relations)
        if not is_known.all():
            say(f"{(~is_known).sum():,} {split} triples name something that training lacks, and are not scored.")
        if is_known.any():
            columns = zip((items, relations, items), triples[is_known].T, strict=True)
            splits[split] = np.stack([np.searchsorted(known, column) for known, column in columns], 1)
    return Graph(items, len(relations), splits)
