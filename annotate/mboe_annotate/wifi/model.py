"""The wikifier's one model: gradient-boosted trees that give each candidate the probability that it is a wanted link.

That probability is a product of three, which is then calibrated:

1. No longer span over this one is a link or a name.
2. The span is a name at all, if it is a word such as "turkey" that the truecaser capitalised in lower-case text.
3. Given those, the candidate is the span's link. Its score is the logarithm of its prior, plus a leaf's value from each
   tree. The probabilities are the softmax of the span's scores and of one more choice, no link, whose score is 0.

The trees judge whether a short form refers to a full name. Which sense it then has is left to that name.

A wiki's model is the *general model*, which ships with mboe, and a few more trees that are trained on that wiki.

The trees are evaluated as QuickScorer does (Lucchese et al., 2015), several times as fast as by LightGBM. A tree's
leaves are numbered from the left, and each row has a bit vector of the leaves that it may still reach. Every test that
sends the row to the right clears the leaves of that test's left subtree. After all the tests, in any order, the row's
leaf is the first that remains. So there is no branching, and many rows are tested at once.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import as_file, files
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mboe_annotate.linking.linker import LAST_BORROWED, NO_ENTITY
from mboe_annotate.wifi.candidates import Candidate, Evidence, group_end
from mboe_annotate.wifi.counts import first_not_below
from mboe_annotate.wifi.features import FEATURES
from mboe_annotate.wifi.given.features import GIVEN_FEATURES
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import readonly
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.drafts import Draft

MAX_LEAVES = 32
# `benchmarks/general_model.py` makes this file.
GENERAL_MODEL = "general_model.npz"
# Its parts. The trees of each later one are added to those of the first, where they are needed.
LINKS = "links"
BORROWED_NAMES = "borrowed names"
GIVEN_SPANS = "given spans"
COLUMNS = "columns"
ALL_FEATURES = (*FEATURES, *GIVEN_FEATURES)
_BLOCK = 128  # the rows that are tested at once
_VECTOR = 32
_CHAT_DOUBT = FEATURES.index("chat_doubt")
_ALL_LEAVES = (1 << MAX_LEAVES) - 1


class Forest(NamedTuple):
    """The trees as arrays. `value` is [trees, leaves], and the others are [trees, tests].

    A test sends a row right if its `feature` is over the `threshold`. `remaining` is the mask of the leaves that are
    still possible then. An unused test has all its bits set.
    """

    feature: Array  # a position in FEATURES
    threshold: Array
    remaining: Array
    value: Array

    @classmethod
    def of_dump(cls, trees: Sequence[dict[str, Any]]) -> "Forest":
        """Convert the `tree_info` of LightGBM's `dump_model`."""
        tests = (len(trees), MAX_LEAVES - 1)
        leaves = np.zeros((len(trees), MAX_LEAVES))
        forest = cls(
            np.zeros(tests, np.int32), np.zeros(tests, np.float32), np.full(tests, _ALL_LEAVES, np.uint32), leaves
        )
        for number, tree in enumerate(trees):
            _add_subtree(forest, number, tree["tree_structure"], 0)
        return cls._make(map(readonly, forest))

    @classmethod
    def of_saved(cls, features: Sequence[str], arrays: Mapping[str, Array]) -> "Forest":
        """Take saved trees, whose tests refer to positions in `features`."""
        positions = np.array([ALL_FEATURES.index(name) for name in features], np.int32)
        forest = cls._make(arrays[f"tree_{name}"] for name in cls._fields)
        return cls._make(map(readonly, forest._replace(feature=positions[forest.feature])))

    def then(self, more: "Forest") -> "Forest":
        """Return a forest with the trees of both."""
        return Forest._make(readonly(np.concatenate(pair)) for pair in zip(self, more, strict=True))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays to save, beside the names of FEATURES."""
        return {f"tree_{name}": array for name, array in self._asdict().items()}

    def save(self, draft: Draft) -> None:
        draft.manifest["features"] = FEATURES
        draft.add(self.arrays())


def _add_subtree(forest: Forest, tree: int, node: dict[str, Any], first: int) -> int:
    """Write a subtree of LightGBM's dump into the forest's tree number `tree`.

    Its leaves are numbered from `first`. Return the number after that of its last leaf.
    """
    if "leaf_value" in node:
        forest.value[tree, first] = node["leaf_value"]
        return first + 1
    middle = _add_subtree(forest, tree, node["left_child"], first)
    at = (tree, node["split_index"])
    rounded = np.float32(node["threshold"])
    # Round the threshold down to float32. Rounding up would send a value that is just over it to the left.
    forest.threshold[at] = rounded if float(rounded) <= node["threshold"] else np.nextafter(rounded, -np.inf)
    left_leaves = (1 << middle) - (1 << first)
    forest.feature[at] = node["split_feature"]
    forest.remaining[at] = _ALL_LEAVES & ~left_leaves
    return _add_subtree(forest, tree, node["right_child"], middle)


@cache
def general_model(part: str = LINKS) -> Forest:
    """Return one part of the trees that ship with mboe."""
    with as_file(files(__package__) / GENERAL_MODEL) as path, np.load(path) as saved:
        forest = Forest.of_saved(saved["features"].tolist(), saved)
        return Forest._make(readonly(array[saved["parts"] == part]) for array in forest)


def general_model_for(borrows: bool) -> Forest:
    """Return the general model of a wiki that `borrows` names, or does not."""
    return general_model().then(general_model(BORROWED_NAMES)) if borrows else general_model()


def model_of(fit: Artifact, borrows: bool) -> Forest:
    """Return a fit's own trees, or the general model if it has none."""
    if "features" in fit.manifest:
        return Forest.of_saved(fit.manifest["features"], fit.arrays)
    return general_model_for(borrows)


@routine
def _add_leaves(forest: Forest, columns: Array, leaves: Array, sums: Array) -> None:
    """Add each row's leaf values to `sums`. `columns` is [features, _BLOCK], and `leaves` is scratch space."""
    # Whole vectors of rows are tested, since the processor takes longer over a few rows that are left over.
    rows = np.uint64(-(-len(sums) // _VECTOR) * _VECTOR)
    for tree in range(len(forest.value)):
        for row in range(rows):
            leaves[row] = _ALL_LEAVES
        # Four tests share each load and store of `leaves`. The last test is made twice, which changes nothing.
        for test in range(0, MAX_LEAVES, 4):
            fourth = min(test + 3, MAX_LEAVES - 2)
            values = (
                columns[forest.feature[tree, test]],
                columns[forest.feature[tree, test + 1]],
                columns[forest.feature[tree, test + 2]],
                columns[forest.feature[tree, fourth]],
            )
            thresholds = forest.threshold[tree]
            masks = forest.remaining[tree]
            limits = thresholds[test], thresholds[test + 1], thresholds[test + 2], thresholds[fourth]
            kept = masks[test], masks[test + 1], masks[test + 2], masks[fourth]
            for row in range(rows):
                possible = leaves[row]
                for at in range(4):
                    possible &= kept[at] if values[at][row] > limits[at] else np.uint32(_ALL_LEAVES)
                leaves[row] = possible
        for row in range(np.uint64(len(sums))):
            # The last leaf always remains in a sound tree. Setting its bit keeps a damaged one in range.
            sums[row] += forest.value[tree, trailing_zeros(leaves[row] | np.uint32(1 << MAX_LEAVES - 1))]


@kernel
def _score(forest: Forest, features: Array, columns: Array, leaves: Array, out: Array) -> None:
    """Add the trees' values for each row of `features` to `out`, a block of rows at a time."""
    for start in range(0, len(out), _BLOCK):
        block = features[start : start + _BLOCK]
        for row in range(len(block)):
            for column in range(block.shape[1]):
                columns[column, row] = block[row, column]
        _add_leaves(forest, columns, leaves, out[start : start + _BLOCK])


def tree_scores(forest: Forest, features: Array) -> Array:
    """Return the sum of the leaves' values for each row of [rows, features]."""
    out = np.zeros(len(features))
    _score(forest, features, np.empty((features.shape[1], _BLOCK), np.float32), np.empty(_BLOCK, np.uint32), out)
    return out


@inlined
def _chat_factor(candidate: Candidate, doubt: float) -> float:
    """Return the probability that a truecased name is not an everyday phrase, given its feature `chat_doubt`."""
    # A word's lower-case reading is as hopeless as any other under `min_prior`. "argentina" is then only a slip.
    is_word = candidate.last - candidate.first == 1
    if is_word and candidate.evidence[Evidence.LOWER_CASE_SHARE] < SETTINGS.min_prior:
        return 1.0
    return 1 / (1 + math.exp(SETTINGS.chat_steepness * (doubt - 1)))


@kernel
def _normalise(candidates: Array, features: Array, scores: Array) -> None:
    """Turn the trees' scores into `span_probabilities`, in place."""
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        total = 1.0  # for no link
        for row in range(start, stop):
            scores[row] = candidates[row].prior * math.exp(scores[row])
            total += scores[row]
        for row in range(start, stop):
            scores[row] *= _chat_factor(candidates[row], features[row, _CHAT_DOUBT]) / total
        start = stop


def span_probabilities(forest: Forest, candidates: Array, features: Array) -> Array:
    """Return the probability of each of the merged candidates, supposing that no longer span over it is a name."""
    scores = tree_scores(forest, features)
    _normalise(candidates, features, scores)
    return scores


@kernel
def _yield_to_longer(candidates: Array, longest_first: Array, taken: Array, probabilities: Array) -> None:
    """Multiply each probability, in place, by the probability that no longer span over it is a link.

    `taken` starts as zeros, and accumulates each token's probability of being in a link.
    """
    start = 0
    while start < len(longest_first):
        length = candidates[longest_first[start]].last - candidates[longest_first[start]].first
        stop = start
        while stop < len(longest_first):
            candidate = candidates[longest_first[stop]]
            if candidate.last - candidate.first < length:
                break
            most_taken = 0.0
            for token in range(candidate.first, candidate.last):
                most_taken = max(most_taken, taken[token])
            probabilities[longest_first[stop]] *= max(1 - most_taken, 0.0)
            stop += 1
        for row in longest_first[start:stop]:
            for token in range(candidates[row].first, candidates[row].last):
                taken[token] += probabilities[row]
        start = stop


@inlined
def _at_full_name(candidates: Array, probabilities: Array, antecedent: int, entity: int) -> float:
    """Return the probability that the full name which starts at the token `antecedent` means an entity."""
    probability = 0.0
    row = first_not_below(candidates["first"], antecedent)
    while row < len(candidates) and candidates[row].first == antecedent:
        if candidates[row].entity == entity:
            probability += probabilities[row]
        row += 1
    return probability


@routine
def _follow_full_name(candidates: Array, rows: range, antecedent: int, probabilities: Array) -> None:
    """Share the probability that one span refers to a full name among its senses, as they share it at that name."""
    refers = 0.0
    total = _at_full_name(candidates, probabilities, antecedent, NO_ENTITY)
    for row in rows:
        if candidates[row].antecedent == antecedent:
            refers += probabilities[row]
            total += _at_full_name(candidates, probabilities, antecedent, candidates[row].entity)
    if total > 0:
        for row in rows:
            if candidates[row].antecedent == antecedent:
                share = _at_full_name(candidates, probabilities, antecedent, candidates[row].entity) / total
                probabilities[row] = refers * share


@kernel
def _follow_full_names(candidates: Array, probabilities: Array) -> None:
    """Let each short form of a full name that has pages take its sense from that name, in place."""
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        for row in range(start, stop):
            antecedent = candidates[row].antecedent
            is_first_sense = antecedent > 0 and not LAST_BORROWED <= candidates[row].entity < 0
            for earlier in range(start, row):
                is_first_sense &= candidates[earlier].antecedent != antecedent
            if is_first_sense:
                _follow_full_name(candidates, range(start, stop), antecedent, probabilities)
        start = stop


@kernel
def _calibrate(candidates: Array, probabilities: Array) -> None:
    """Scale the odds of each span's likeliest candidate, in place. The others share what is left, as they did."""
    start = 0
    while start < len(candidates):
        stop = group_end(candidates, start)
        best = start + probabilities[start:stop].argmax()
        total = 1 + (SETTINGS.calibration - 1) * probabilities[best]
        probabilities[best] *= SETTINGS.calibration
        for row in range(start, stop):
            probabilities[row] /= total
        start = stop


def confidences(candidates: Array, probabilities: Array, token_count: int) -> Array:
    """Turn all the `span_probabilities` into the calibrated probability that each candidate is right and wanted."""
    longest_first = (candidates["first"] - candidates["last"]).astype(np.int16).argsort(kind="stable")
    _yield_to_longer(candidates, longest_first, np.zeros(token_count), probabilities)
    _follow_full_names(candidates, probabilities)
    _calibrate(candidates, probabilities)
    if not np.isfinite(probabilities.sum()):
        raise FloatingPointError("The wikifier gave a confidence that is not a number.")
    return probabilities
