"""The named entity tagger of Carreras, Màrquez and Padró (2002): boosted trees find names, and others classify them.

The first half is AdaBoost with confidence-rated predictions (Schapire and Singer, 1999), over small decision trees.
Its `examples` are a sparse matrix [examples, features] of binary features. Each tree is complete, with DEPTH levels of
tests, and its nodes are numbered as in a binary heap: the root is 0, and from node `n` an example goes to `2n + 2` if
it has the node's feature, and else to `2n + 1`. The nodes from TESTS on are the leaves.

The second half is the tagger, which has several binary classifiers. INSIDE says whether a token is in a name,
CONTINUES says whether it is in the same name as the token before, and one for each type (such as PER) scores a name.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from mboe_annotate.nea.sentences import Sentence, TaggedName, in_rows, lines_of, spans_of, token_features, traits
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.drafts import Draft

DEPTH = 4
TESTS = (1 << DEPTH) - 1  # the inner nodes of a tree, each of which tests one feature
LEAVES = TESTS + 1
# Weight trimming: a tree's tests are chosen without the easiest examples, which together have this share of the weight.
TRIMMED_WEIGHT = 0.02
ROUNDS_BETWEEN_TRIMMINGS = 10
SHRINKAGE = 0.3  # the learning rate


class Ensemble(NamedTuple):
    """The trees of one binary classifier. The fields are saved under these names."""

    feature: Array  # [trees, TESTS], the feature that each inner node tests
    value: Array  # [trees, LEAVES], what each leaf adds to the score


@kernel
def _add_scores(ensemble: Ensemble, indptr: Array, indices: Array, has_feature: Array, out: Array) -> None:
    """Add to `out` each example's leaf value in every tree. `indptr` and `indices` are the examples' CSR arrays.

    `has_feature` is zeroed scratch space, [features], in which one example at a time is laid out as 0s and 1s.
    """
    for row in range(len(out)):
        for feature in indices[indptr[row] : indptr[row + 1]]:
            has_feature[feature] = 1
        for tree in range(len(ensemble.value)):
            node = 0
            while node < TESTS:
                # Adding the 0 or 1 picks the child without a branch.
                node = 2 * node + 1 + has_feature[ensemble.feature[tree, node]]
            out[row] += ensemble.value[tree, node - TESTS]
        for feature in indices[indptr[row] : indptr[row + 1]]:
            has_feature[feature] = 0


def scores(ensemble: Ensemble, examples: sparse.csr_matrix) -> Array:
    """Return each example's score: the sum of its leaves' values, which estimates half its log odds."""
    out = np.zeros(examples.shape[0])
    has_feature = np.zeros(examples.shape[1], np.int64)
    # With all its inputs read-only, one compiled version of the kernel serves both fresh and saved ensembles.
    trees = Ensemble(readonly(ensemble.feature), readonly(ensemble.value))
    indptr = readonly(examples.indptr.astype(np.int64))
    indices = readonly(examples.indices.astype(np.int64))
    _add_scores(trees, indptr, indices, has_feature, out)
    return out


def _best_split(examples: sparse.csr_matrix, class_weights: Array) -> int:
    """Return the feature that minimises Schapire and Singer's Z: sqrt(W- * W+), summed over the two sides of the split.

    W- and W+ are the total weights of a side's negative and positive examples. `class_weights` is [examples, 2], with
    each example's weight in the column of its class.
    """
    with_feature = examples.T @ class_weights  # [features, 2]
    without_feature = (class_weights.sum(0) - with_feature).clip(min=0)
    z = np.sqrt(with_feature[:, 0] * with_feature[:, 1]) + np.sqrt(without_feature[:, 0] * without_feature[:, 1])
    return int(z.argmin())


def _grow_tree(examples: sparse.csr_matrix, class_weights: Array) -> Array:
    """Greedily choose the feature that each inner node tests, [TESTS]. `class_weights` is as for `_best_split`.

    A node whose examples are all of one class needs no split, so it and the nodes below it keep feature 0.
    """
    tests = np.zeros(TESTS, np.int32)
    stack = [(0, examples, class_weights)]
    while stack:
        node, node_examples, node_weights = stack.pop()
        has_both_classes = node_weights.sum(0).min() > 0
        if not has_both_classes:
            continue
        tests[node] = _best_split(node_examples, node_weights)
        has_inner_children = 2 * node + 2 < TESTS
        if has_inner_children:
            has_feature = node_examples[:, [tests[node]]].toarray().ravel() > 0
            stack.append((2 * node + 1, node_examples[~has_feature], node_weights[~has_feature]))
            stack.append((2 * node + 2, node_examples[has_feature], node_weights[has_feature]))
    return tests


def _leaf_indices(examples: sparse.csc_matrix, tests: Array) -> Array:
    """Return the leaf, from 0 to LEAVES - 1, that each example reaches in the tree whose nodes test these features.

    All examples descend together, a level at a time. In CSC form, the examples that have a feature are one slice.
    """
    nodes = np.zeros(examples.shape[0], np.int32)
    for depth in range(DEPTH):
        goes_right = np.zeros(len(nodes), np.int32)
        for node in range(2**depth - 1, 2 ** (depth + 1) - 1):
            feature = tests[node]
            rows_with_feature = examples.indices[examples.indptr[feature] : examples.indptr[feature + 1]]
            goes_right[rows_with_feature[nodes[rows_with_feature] == node]] = 1
        nodes = 2 * nodes + 1 + goes_right
    return nodes - TESTS


def boost(examples: sparse.csr_matrix, labels: Array, rounds: int) -> Ensemble:
    """Fit `rounds` trees to the boolean `labels` by AdaBoost. With no examples, the result scores everything 0."""
    ensemble = Ensemble(np.zeros((rounds, TESTS), np.int32), np.zeros((rounds, LEAVES)))
    count = len(labels)
    if not count:
        return ensemble
    by_column = examples.tocsc()
    signs = np.where(labels, 1, -1)
    weights = np.full(count, 1 / count)
    smoothing = 1 / count  # keeps the value of a pure leaf finite
    for tree in range(rounds):
        if tree % ROUNDS_BETWEEN_TRIMMINGS == 0:
            # Keep the hard examples, and the features that they have. For the first tree, all examples weigh the same,
            # so all are kept.
            lightest_first = np.argsort(weights, kind="stable")
            is_hard = weights[lightest_first].cumsum() > TRIMMED_WEIGHT
            hard_rows = np.sort(lightest_first[is_hard]) if tree > 0 else lightest_first
            hard_examples = examples[hard_rows]
            used_features = np.unique(hard_examples.indices)
            hard_examples = hard_examples[:, used_features]
        one_hot_classes = labels[hard_rows, None] == [False, True]  # [hard examples, 2]
        class_weights = weights[hard_rows, None] * one_hot_classes
        ensemble.feature[tree] = used_features[_grow_tree(hard_examples, class_weights)]

        # A leaf's value is half the log ratio of its two classes' weights, over all the examples.
        leaves = _leaf_indices(by_column, ensemble.feature[tree])
        cells = 2 * leaves + labels  # each example's position in a flattened table of [leaves, classes]
        leaf_weights = np.bincount(cells, weights, 2 * LEAVES).reshape(LEAVES, 2)
        negative, positive = leaf_weights.T + smoothing
        ensemble.value[tree] = SHRINKAGE * np.log(positive / negative) / 2

        weights *= np.exp(-signs * ensemble.value[tree, leaves])
        weights /= weights.sum()
    return ensemble


FEATURES_FILE = "features.json"  # the saved tagger's list of features, as strings
INSIDE = "inside"
CONTINUES = "continues"
ROUNDS = {INSIDE: 600, CONTINUES: 100}
ROUNDS_FOR_A_TYPE = 600
MIN_EXAMPLES = 2  # a feature that occurs less often is dropped
NEARBY_WORDS = 5  # on each side of a name


def _name_features(tokens: list[str], first: int, stop: int) -> list[str]:
    """Return the features for classifying the name `tokens[first:stop]`.

    They describe its own tokens, the two on each side by position, and those within NEARBY_WORDS as a bag of words.
    """
    # Empty tokens pad the window, so that there are always two on each side of the name.
    window = ["", "", *tokens[max(first - 2, 0) : stop + 2], "", ""]
    # `traits` gives a token's case-folded word, its shape ("Xxx" for Paris), and its features that need no context.
    words, shapes, own_features = zip(*map(traits, window), strict=True)
    start = 2 + min(first, 2)  # the name is window[start:end]
    end = start + stop - first
    nearby = (token.casefold() for token in tokens[max(first - NEARBY_WORDS, 0) : stop + NEARBY_WORDS])
    features = [
        *(f"in {word}" for word in words[start:end]),
        *(f"first {feature}" for feature in own_features[start]),
        *(f"last {feature}" for feature in own_features[end - 1]),
        *(f"before{distance} {words[start - distance]}" for distance in (1, 2)),
        *(f"after{distance} {words[end - 1 + distance]}" for distance in (1, 2)),
        *(f"near {word}" for word in nearby),
        f"all {' '.join(words[start:end])}",
        f"shapes {' '.join(shapes[start:end])}",
    ]
    return list(dict.fromkeys(features))


def _feature_matrix(examples: Sequence[Sequence[str]], columns: Mapping[str, int]) -> sparse.csr_matrix:
    """Turn each example's features into a row of a binary matrix. A feature that is not in `columns` is ignored."""
    rows = [[columns[feature] for feature in example if feature in columns] for example in examples]
    indices = np.fromiter(chain.from_iterable(rows), np.int32)
    indptr = np.cumsum([0, *map(len, rows)])
    return sparse.csr_matrix((np.ones(len(indices), np.float32), indices, indptr), (len(examples), len(columns)))


def _token_spans(tags: list[str]) -> list[tuple[int, int, str]]:
    """Decode IOB tags into names: the index of each one's first token, the index after its last, and its type."""
    # `spans_of` takes each token's start and stop. Giving token indexes for those makes it answer in token indexes.
    return spans_of([(index, index + 1) for index in range(len(tags))], tags)


def train_adaboost(sentences: Sequence[Sentence], draft: Draft) -> None:
    """Train the tagger's classifiers on annotated sentences, and add them to `draft`, the folder being saved."""
    sequences = list(in_rows(sentences))  # the tokens and IOB tags of a few sentences at a time
    name_examples = []
    name_types = []
    for tokens, tags in sequences:
        for first, stop, name_type in _token_spans(tags):
            name_examples.append(_name_features(tokens, first, stop))
            name_types.append(name_type)

    # Count the features. The tokens' features are computed again below, since as strings they take much memory.
    counts = Counter[str]()
    for tokens, _ in sequences:
        counts.update(chain.from_iterable(token_features(tokens)))
    counts.update(chain.from_iterable(name_examples))
    # Number the frequent ones. Every token has the feature "bias", and so every name has "first bias" and "last bias".
    # Those are always kept, so that no row is empty.
    features = [feature for feature, count in counts.items() if count >= MIN_EXAMPLES or feature.endswith("bias")]
    columns = {feature: column for column, feature in enumerate(features)}
    token_matrix = sparse.vstack([_feature_matrix(token_features(tokens), columns) for tokens, _ in sequences], "csr")
    name_matrix = _feature_matrix(name_examples, columns)

    # Each classifier's examples and labels. CONTINUES decides only between two adjacent tokens that are both in names.
    iob = np.array([tag[0] for _, tags in sequences for tag in tags])  # "I", "O" or "B" for each token
    is_inside = iob != "O"
    may_continue = is_inside & np.append(False, is_inside[:-1])
    problems = {
        INSIDE: (token_matrix, is_inside),
        CONTINUES: (token_matrix[may_continue], iob[may_continue] == "I"),
    }
    for name_type in sorted(set(name_types)):
        problems[name_type] = (name_matrix, np.array(name_types) == name_type)

    ensembles = []
    with progress("boosting", len(problems), "classifiers") as advance:
        for name, (examples, labels) in problems.items():
            ensembles.append(boost(examples, labels, ROUNDS.get(name, ROUNDS_FOR_A_TYPE)))
            advance(1)

    # Save all the classifiers' trees end to end, and only the features that some tree tests, renumbered.
    tested_columns = np.vstack([ensemble.feature for ensemble in ensembles])  # [all trees, TESTS]
    used_columns, tests = np.unique(tested_columns, return_inverse=True)  # `tests` has positions in `used_columns`
    (draft.path / FEATURES_FILE).write_text(json.dumps([features[column] for column in used_columns]), "utf-8")
    draft.manifest["rounds"] = {name: len(ensemble.value) for name, ensemble in zip(problems, ensembles, strict=True)}
    draft.add({"feature": tests.astype(np.int32), "value": np.vstack([ensemble.value for ensemble in ensembles])})


class AdaBoostTagger:
    """Finds and classifies names in raw text, with the classifiers that `train_adaboost` saved."""

    def __init__(self, saved: Artifact) -> None:
        features = json.loads((saved.path / FEATURES_FILE).read_bytes())
        self._columns = {feature: column for column, feature in enumerate(features)}
        # The arrays have each classifier's trees end to end, and "rounds" has the number of trees of each.
        ensembles = {}
        start = 0
        for name, tree_count in saved.manifest["rounds"].items():
            trees = slice(start, start + tree_count)
            ensembles[name] = Ensemble(saved["feature"][trees], saved["value"][trees])
            start += tree_count
        self._inside = ensembles.pop(INSIDE)
        self._continues = ensembles.pop(CONTINUES)
        self._types = ensembles  # the rest: a classifier for each type of name

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        """Return each text's names, as (start, stop, type, confidence) with offsets in characters."""
        tagged = []
        for text in texts:
            names: list[TaggedName] = []
            for tokens, offsets in lines_of(text):  # each line, tokenised
                names += self._names_in_line(tokens, offsets)
            tagged.append(names)
        return tagged

    def _names_in_line(self, tokens: list[str], offsets: list[tuple[int, int]]) -> Iterator[TaggedName]:
        """Yield the names among one line's tokens, given each token's start and stop in the text.

        A name's confidence is the lowest probability of INSIDE among its tokens, times the probability of its type.
        """
        token_matrix = _feature_matrix(token_features(tokens), self._columns)
        inside = scores(self._inside, token_matrix)
        continues = scores(self._continues, token_matrix)
        # X is a placeholder for the type, which is decided next.
        tags = np.where(inside > 0, np.where(continues >= 0, "I-X", "B-X"), "O").tolist()
        spans = _token_spans(tags)

        name_matrix = _feature_matrix([_name_features(tokens, first, stop) for first, stop, _ in spans], self._columns)
        scores_by_type = np.column_stack([scores(ensemble, name_matrix) for ensemble in self._types.values()])
        type_names = list(self._types)
        for (first, stop, _), type_scores in zip(spans, scores_by_type, strict=True):
            # A score is half of a log odds, hence the factors of 2.
            confidence = expit(2 * inside[first:stop].min()) * softmax(2 * type_scores).max()
            yield offsets[first][0], offsets[stop - 1][1], type_names[type_scores.argmax()], float(confidence)
