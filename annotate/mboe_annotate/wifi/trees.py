"""Evaluate boosted trees as QuickScorer does (Lucchese et al., 2015), several times as fast as LightGBM.

A tree's leaves are numbered from the left, and each row has a bit vector of the leaves that it may still reach. Every
test that sends the row to the right clears the leaves of that test's left subtree. After all the tests, in any order,
the row's leaf is the first that remains. So there is no branching, and many rows are tested at once.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import readonly
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.drafts import Draft

MAX_LEAVES = 32
_BLOCK = 256
_ALL = (1 << MAX_LEAVES) - 1
# A de Bruijn sequence: multiplied by each power of two, it has a different value in the top five of its 32 bits.
# _BIT_AT maps that value back to the power.
_DE_BRUIJN = 0x077CB531
_BIT_AT = np.argsort([(_DE_BRUIJN << bit & _ALL) >> 27 for bit in range(MAX_LEAVES)])


class Forest(NamedTuple):
    """The trees as arrays. `value` is [trees, leaves], and the others are [trees, tests].

    A test sends a row right if its `feature` is over the `threshold`. `remaining` is the mask of the leaves that are
    still possible then. An unused test has all its bits set.
    """

    feature: Array
    threshold: Array
    remaining: Array
    value: Array


@inlined
def _first_leaf(leaves: np.int64) -> Any:
    """Return the position of the lowest set bit."""
    lowest = leaves & -leaves
    return _BIT_AT[(lowest * _DE_BRUIJN & _ALL) >> 27]


@kernel
def _predict(forest: Forest, columns: Array, leaves: Array, out: Array) -> None:
    """Add each row's leaf values, over all the trees, to `out`.

    `columns` is [features, rows]. `leaves` is scratch space for the bit vectors of one block of rows.
    """
    for start in range(0, len(out), _BLOCK):
        sums = out[start : start + _BLOCK]
        for tree in range(len(forest.value)):
            leaves[:] = _ALL
            for test in range(MAX_LEAVES - 1):
                values = columns[np.uint32(forest.feature[tree, test])]
                threshold = forest.threshold[tree, test]
                remaining = forest.remaining[tree, test]
                for row in range(np.uint64(len(sums))):
                    leaves[row] &= remaining if values[np.uint64(start) + row] > threshold else np.uint32(_ALL)
            for row in range(len(sums)):
                sums[row] += forest.value[tree, _first_leaf(np.int64(leaves[row]))]


def as_matrix(rows: Mapping[str, Array], names: Sequence[str]) -> Array:
    """Return the named columns as one float32 matrix, [features, rows]."""
    return np.array([rows[name] for name in names], np.float32)


def _add(forest: Forest, tree: int, node: dict[str, Any], first: int) -> int:
    """Write a subtree of LightGBM's dump into the forest's tree number `tree`.

    Its leaves are numbered from `first`. Return the number after that of its last leaf.
    """
    if "leaf_value" in node:
        forest.value[tree, first] = node["leaf_value"]
        return first + 1
    middle = _add(forest, tree, node["left_child"], first)
    at = (tree, node["split_index"])
    rounded = np.float32(node["threshold"])
    # Round the threshold down to float32. Rounding up would send a value that is just over it to the left.
    forest.threshold[at] = rounded if float(rounded) <= node["threshold"] else np.nextafter(rounded, -np.inf)
    left_leaves = (1 << middle) - (1 << first)
    forest.feature[at] = node["split_feature"]
    forest.remaining[at] = _ALL & ~left_leaves
    return _add(forest, tree, node["right_child"], middle)


class Trees(NamedTuple):
    """One boosted model: the names of its features, in order, and its trees."""

    names: list[str]
    forest: Forest

    @classmethod
    def of(cls, names: Sequence[str], dumped: Sequence[dict[str, Any]]) -> "Trees":
        """Convert the `tree_info` of LightGBM's `dump_model`."""
        tests = (len(dumped), MAX_LEAVES - 1)
        leaves = np.zeros((len(dumped), MAX_LEAVES))
        forest = Forest(np.zeros(tests, np.int32), np.zeros(tests, np.float32), np.full(tests, _ALL, np.uint32), leaves)
        for number, tree in enumerate(dumped):
            _add(forest, number, tree["tree_structure"], 0)
        return cls(list(names), forest)

    @classmethod
    def load(cls, saved: Artifact, model: str) -> "Trees":
        """Read the trees that `save` stored under the name `model`."""
        return cls(
            saved.manifest[f"{model}_features"], Forest._make(saved[f"{model}_{name}"] for name in Forest._fields)
        )

    def save(self, draft: Draft, model: str) -> None:
        draft.manifest[f"{model}_features"] = self.names
        draft.add({f"{model}_{name}": array for name, array in self.forest._asdict().items()})

    @property
    def is_empty(self) -> bool:
        return not len(self.forest.value)

    def predict(self, matrix: Array) -> Array:
        """Return each row's raw score, the sum of its leaves' values. `matrix` is [features, rows]."""
        out = np.zeros(matrix.shape[1])
        if len(out):
            _predict(self.forest, readonly(matrix), np.empty(min(len(out), _BLOCK), np.uint32), out)
        return out
