"""AdaBoost with confidence-rated predictions (Schapire and Singer, 1999), over small trees on binary features.

The tagger of Carreras, Màrquez and Padró (2002): boosted trees find the names, and others then classify them.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
TESTS = (1 << DEPTH) - 1
# Tests are chosen without the easy examples, which have this share of the weight. They are found anew every few rounds.
SET_ASIDE = 0.02
ROUNDS_ON_A_SUBSET = 10
SHRINKAGE = 0.3


class Ensemble(NamedTuple):
    """A row for each tree. From test `n`, an example goes to `2n + 2` if it has the feature, and else to `2n + 1`."""

    feature: Array
    value: Array  # of the leaves


@kernel
def _score(ensemble: Ensemble, starts: Array, features: Array, has: Array, out: Array) -> None:
    for row in range(len(out)):
        for feature in features[starts[row] : starts[row + 1]]:
            has[feature] = 1
        for tree in range(len(ensemble.value)):
            node = 0
            while node < TESTS:
                node = 2 * node + 1 + has[ensemble.feature[tree, node]]
            out[row] += ensemble.value[tree, node - TESTS]
        for feature in features[starts[row] : starts[row + 1]]:
            has[feature] = 0


def scores(ensemble: Ensemble, examples: sparse.csr_matrix) -> Array:
    """Half the log odds of each example."""
    out = np.zeros(examples.shape[0])
    has = np.zeros(examples.shape[1], np.int64)
    starts, features = (readonly(part.astype(np.int64)) for part in (examples.indptr, examples.indices))
    _score(Ensemble(*map(readonly, ensemble)), starts, features, has, out)
    return out


def _best_test(examples: sparse.csr_matrix, weights: Array) -> int:
    """The feature that makes Z, the sum over both sides of the root of the two classes' weights, the smallest."""
    having = examples.T @ weights
    lacking = (weights.sum(0) - having).clip(min=0)
    return int((np.sqrt(having[:, 0] * having[:, 1]) + np.sqrt(lacking[:, 0] * lacking[:, 1])).argmin())


def _tests(examples: sparse.csr_matrix, weights: Array) -> Array:
    """`weights` has a column for the negative examples and one for the positive."""
    tests = np.zeros(TESTS, np.int32)
    waiting = [(0, examples, weights)]
    while waiting:
        node, here, weights_here = waiting.pop()
        if weights_here.sum(0).min() > 0:
            tests[node] = _best_test(here, weights_here)
            if 2 * node + 2 < TESTS:
                has = here[:, [tests[node]]].toarray().ravel() > 0
                waiting += [(2 * node + 1 + side, here[has == side], weights_here[has == side]) for side in (0, 1)]
    return tests


def _leaves(columns: sparse.csc_matrix, tests: Array) -> Array:
    nodes = np.zeros(columns.shape[0], np.int32)
    for depth in range(DEPTH):
        has = np.zeros(len(nodes), np.int32)
        for node in range((1 << depth) - 1, (2 << depth) - 1):
            rows = columns.indices[columns.indptr[tests[node]] : columns.indptr[tests[node] + 1]]
            has[rows[nodes[rows] == node]] = 1
        nodes = 2 * nodes + 1 + has
    return nodes - TESTS


def boost(examples: sparse.csr_matrix, labels: Array, rounds: int) -> Ensemble:
    ensemble = Ensemble(np.zeros((rounds, TESTS), np.int32), np.zeros((rounds, TESTS + 1)))
    count = len(labels)
    columns = examples.tocsc()
    signs = np.where(labels, 1, -1)
    weights = np.full(count, 1 / max(count, 1))
    for tree in range(rounds if count else 0):
        if tree % ROUNDS_ON_A_SUBSET == 0:
            order = np.argsort(weights, kind="stable")
            hard = np.sort(order[weights[order].cumsum() > SET_ASIDE]) if tree else order
            subset = examples[hard]
            used = np.unique(subset.indices)
            subset = subset[:, used]
        by_class = weights[hard, None] * (labels[hard, None] == [False, True])
        ensemble.feature[tree] = used[_tests(subset, by_class)]
        leaves = _leaves(columns, ensemble.feature[tree])
        negative, positive = np.bincount(2 * leaves + labels, weights, 2 * (TESTS + 1)).reshape(-1, 2).T + 1 / count
        ensemble.value[tree] = SHRINKAGE * np.log(positive / negative) / 2
        weights *= np.exp(-signs * ensemble.value[tree, leaves])
        weights /= weights.sum()
    return ensemble


FEATURES_FILE = "features.json"
INSIDE = "inside"
CONTINUES = "continues"
ROUNDS = {INSIDE: 600, CONTINUES: 100}
ROUNDS_FOR_A_TYPE = 600
MIN_EXAMPLES = 2
NEARBY_WORDS = 5


def _name_features(tokens: list[str], first: int, last: int) -> list[str]:
    """Of the name's own tokens, of those beside it, and of the words a little further off."""
    words, shapes, of_token = zip(*map(traits, ["", "", *tokens[max(first - 2, 0) : last + 2], "", ""]), strict=True)
    start = 2 + min(first, 2)
    stop = start + last - first
    nearby = (token.casefold() for token in tokens[max(first - NEARBY_WORDS, 0) : last + NEARBY_WORDS])
    features = [
        *(f"in {word}" for word in words[start:stop]),
        *(f"first {feature}" for feature in of_token[start]),
        *(f"last {feature}" for feature in of_token[stop - 1]),
        *(f"before{far} {words[start - far]}" for far in (1, 2)),
        *(f"after{far} {words[stop - 1 + far]}" for far in (1, 2)),
        *(f"near {word}" for word in nearby),
        f"all {' '.join(words[start:stop])}",
        f"shapes {' '.join(shapes[start:stop])}",
    ]
    return list(dict.fromkeys(features))


def _matrix(rows: Sequence[Sequence[str]], numbers: Mapping[str, int]) -> sparse.csr_matrix:
    known = [[numbers[feature] for feature in row if feature in numbers] for row in rows]
    features = np.fromiter((number for row in known for number in row), np.int32)
    starts = np.cumsum([0, *map(len, known)])
    return sparse.csr_matrix((np.ones(len(features), np.float32), features, starts), (len(rows), len(numbers)))


def train_adaboost(sentences: Sequence[Sentence], draft: Draft) -> None:
    rows = list(in_rows(sentences))
    marks = np.array([tag[0] for _, tags in rows for tag in tags])
    places = ((tokens, spans_of([(at, at + 1) for at in range(len(tags))], tags)) for tokens, tags in rows)
    names, kinds = zip(
        *((_name_features(tokens, a, b), kind) for tokens, spans in places for a, b, kind in spans), strict=True
    )
    counts = Counter(feature for tokens, _ in rows for example in token_features(tokens) for feature in example)
    counts.update(feature for example in names for feature in example)
    features = [feature for feature, count in counts.items() if count >= MIN_EXAMPLES or feature.endswith("bias")]
    numbers = {feature: number for number, feature in enumerate(features)}
    of_tokens = sparse.vstack([_matrix(token_features(tokens), numbers) for tokens, _ in rows], "csr")
    of_names = _matrix(names, numbers)
    follows_a_name = (marks != "O") & np.append(False, marks[:-1] != "O")
    problems = {INSIDE: (of_tokens, marks != "O"), CONTINUES: (of_tokens[follows_a_name], marks[follows_a_name] == "I")}
    problems |= {kind: (of_names, np.array(kinds) == kind) for kind in sorted(set(kinds))}
    ensembles = []
    with progress("boosting", len(problems), "classifiers") as advance:
        for name, problem in problems.items():
            ensembles.append(boost(*problem, ROUNDS.get(name, ROUNDS_FOR_A_TYPE)))
            advance(1)
    used, tests = np.unique(np.vstack([ensemble.feature for ensemble in ensembles]), return_inverse=True)
    (draft.path / FEATURES_FILE).write_text(json.dumps([features[at] for at in used]), "utf-8")
    draft.manifest["rounds"] = {name: len(ensemble.value) for name, ensemble in zip(problems, ensembles, strict=True)}
    draft.add({"feature": tests.astype(np.int32), "value": np.vstack([ensemble.value for ensemble in ensembles])})


class AdaBoostTagger:
    def __init__(self, saved: Artifact) -> None:
        features = json.loads((saved.path / FEATURES_FILE).read_bytes())
        rounds = saved.manifest["rounds"]
        self._numbers = {feature: number for number, feature in enumerate(features)}
        bounds = np.cumsum(list(rounds.values()))[:-1]
        parts = (np.split(saved[name], bounds) for name in Ensemble._fields)
        self._types = dict(zip(rounds, map(Ensemble, *parts), strict=True))
        self._inside = self._types.pop(INSIDE)
        self._continues = self._types.pop(CONTINUES)

    def tag(self, texts: Sequence[str]) -> list[list[TaggedName]]:
        return [[name for line in lines_of(text) for name in self._names(*line)] for text in texts]

    def _names(self, tokens: list[str], places: list[tuple[int, int]]) -> Iterator[TaggedName]:
        """A name's confidence is that of its least sure token, times that of its type."""
        examples = _matrix(token_features(tokens), self._numbers)
        inside, continues = (scores(ensemble, examples) for ensemble in (self._inside, self._continues))
        tags = np.where(inside > 0, np.where(continues >= 0, "I-X", "B-X"), "O").tolist()
        spans = spans_of([(at, at + 1) for at in range(len(tags))], tags)
        examples = _matrix([_name_features(tokens, first, last) for first, last, _ in spans], self._numbers)
        by_type = np.column_stack([scores(ensemble, examples) for ensemble in self._types.values()])
        for (first, last, _), type_scores in zip(spans, by_type, strict=True):
            confidence = expit(2 * inside[first:last].min()) * softmax(2 * type_scores).max()
            yield places[first][0], places[last - 1][1], list(self._types)[type_scores.argmax()], float(confidence)
