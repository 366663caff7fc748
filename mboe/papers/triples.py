"""Read a knowledge graph from files of Wikidata triples in wikidata5m's format: `Q22686<TAB>P39<TAB>Q11696` on a line.

An item is the number of an entity's QID (17 for Q17). In a `Graph`, entities and relations are renumbered from 0. A
query is a row of (subject, relation, object), in which the object is the answer to predict.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.records import reading
from mboe_core.runtime.progress import inform

# A line, whose three groups are the numbers of its QID, PID and QID. Up to 18 digits always fit in an int64.
# Spaces, commas, semicolons and quotes are accepted as well as tabs, for files that a spreadsheet wrote.
_TRIPLE = r'(?i)^[\s"]*Q(\d{1,18})[\s,;"]+P(\d{1,18})[\s,;"]+Q(\d{1,18})[\s,;"]*$'
LINES_AT_ONCE = 1 << 18
_ENTITY_COLUMNS = slice(0, 3, 2)  # the subject and the object of a triple


@dataclass(frozen=True)
class Graph:
    """The triples of each split: "train", and perhaps "valid" and "test"."""

    items: Array  # sorted; an entity's number is its index here
    relations: int  # how many there are; the inverse of relation r has the number r + relations
    splits: dict[str, Array]  # [triples, 3]: subject, relation and object

    def queries(self, split: str) -> Array:
        """Return the split's triples, followed by each one reversed under its inverse relation, [2 * triples, 3]."""
        triples = self.splits[split]
        reversed_triples = triples[:, ::-1] + np.array([0, self.relations, 0])
        return np.concatenate([triples, reversed_triples])

    def answers(self, queries: Array) -> Iterator[Array]:
        """Yield, for each query, all the objects that any split has for its subject and relation.

        Many queries may share a subject and a relation with a million answers, so these are views of one sorted array.
        """
        wanted_keys = self._keys(queries)
        # The queries of all the splits that share a subject and a relation with one of these, then sorted by that key.
        relevant = np.concatenate(
            [rows[np.isin(self._keys(rows), wanted_keys)] for rows in map(self.queries, self.splits)]
        )
        keys = self._keys(relevant)
        order = np.argsort(keys)
        keys = keys[order]
        objects = relevant[order, 2]
        starts = np.searchsorted(keys, wanted_keys)
        stops = np.searchsorted(keys, wanted_keys, "right")
        return (objects[start:stop] for start, stop in zip(starts, stops, strict=True))

    def _keys(self, queries: Array) -> Array:
        """Pack each query's subject and relation into one integer."""
        return np.asarray(queries[:, 0] * (2 * self.relations) + queries[:, 1])


def _read_triples(path: Path) -> Array:
    """Return the numbers in each line's QID, PID and QID, [triples, 3]. Skip empty lines, and refuse malformed ones."""
    batches = [np.empty((0, 3), np.int64)]
    lines_read = 0
    with reading(path) as file:
        while lines := list(islice(file, LINES_AT_ONCE)):
            text = pl.Series(lines)
            triples = text.str.extract_groups(_TRIPLE).struct.unnest()  # nulls where a line does not match
            has_content = text.str.contains(r"[^\s,;]")  # a spreadsheet writes an empty row as bare separators
            malformed = (triples[:, 0].is_null() & has_content).arg_true()
            if len(malformed):
                index = malformed[0]
                raise MboeError(
                    f"{path}, line {lines_read + index + 1} is not a triple: {lines[index].strip()[:60]!r}. "
                    "Write one to a line with no header, like Q22686<TAB>P39<TAB>Q11696."
                )
            batches.append(triples.drop_nulls().cast(pl.Int64).to_numpy())
            lines_read += len(lines)
    return np.concatenate(batches)


def items_by_frequency(path: Path) -> Array:
    """Return the items in a file of triples, from the one that occurs most often down."""
    items, counts = np.unique(_read_triples(path)[:, _ENTITY_COLUMNS], return_counts=True)
    return items[np.argsort(-counts, kind="stable")]


def split_files(path: Path) -> dict[str, Path]:
    """Return the file of each split, given the training file.

    Beside a file such as `train.txt` or `…_train.txt` there may be a `valid` and a `test`, which are only scored.
    """
    files = {"train": path}
    if "train" in path.name:
        before, _, after = path.name.rpartition("train")
        for split in ("valid", "test"):
            sibling = path.with_name(before + split + after)
            if sibling.is_file():
                files[split] = sibling
    return files


def read_graph(path: Path) -> Graph:
    """Read the training triples at `path` and any other splits beside them, and renumber the entities and relations.

    A validation or test triple is dropped if it has an entity or a relation that the training triples lack.
    """
    raw_splits = {split: _read_triples(file) for split, file in split_files(path).items()}
    if not len(raw_splits["train"]):
        raise MboeError(f"{path} has no triples. Write one to a line, like Q22686<TAB>P39<TAB>Q11696.")
    items = np.unique(raw_splits["train"][:, _ENTITY_COLUMNS])
    properties = np.unique(raw_splits["train"][:, 1])
    splits = {}
    for split, triples in raw_splits.items():
        is_known = np.isin(triples[:, _ENTITY_COLUMNS], items).all(1) & np.isin(triples[:, 1], properties)
        if not is_known.all():
            inform(f"{(~is_known).sum():,} {split} triples name something that training lacks, and are not scored.")
        if is_known.any():
            known = triples[is_known]
            subjects = np.searchsorted(items, known[:, 0])
            relations = np.searchsorted(properties, known[:, 1])
            objects = np.searchsorted(items, known[:, 2])
            splits[split] = np.stack([subjects, relations, objects], 1)
    return Graph(items, len(properties), splits)
