"""Logistic regression on each group of features, multiplied together, and taught further by its confident answers.

Groups of hashed features of an entity, as sparse rows: its name, its page, its lead, its links' words and company.

Each has a classifier of its own. Examples that one group's rule has labelled then teach the other groups in full.
"""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mboe_annotate.entity_types.context_words import WORDS
from mboe_annotate.entity_types.evidence import EntityBatch
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, UNKNOWN
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_core.arrays import Array

WIDTH = 1 << 20
# Many links say more than one does.
GROWTH = 0.25
_WORD = r"[\p{Han}]|[\p{L}\p{M}.'’&--\p{Han}]+|[0-9]+"


def _matrix(count: int, features: Iterable[tuple[Array, Array]], growth: float = 0) -> sparse.csr_matrix:
    """From rows and hashes. A feature counts by the root of its repeats, and a row's length is their number to the
    power of `growth`."""
    rows, hashes = (
        np.concatenate([part.astype(np.int64) for part in column]) for column in zip(*features, strict=True)
    )
    matrix = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, hashes % WIDTH)), (count, WIDTH))
    lengths = np.repeat(np.asarray(matrix.sum(1)).ravel(), np.diff(matrix.indptr))
    matrix.data = np.sqrt(matrix.data / lengths) * (lengths / 5) ** growth
    return matrix


def _hashed(rows: pl.DataFrame, *features: pl.Expr) -> list[tuple[Array, Array]]:
    """Each expression gives a text or a list of them for each `row`."""
    found = []
    for seed, feature in enumerate(features):
        texts = rows.select("row", text=feature)
        texts = (texts.explode("text") if texts["text"].dtype == pl.List else texts).drop_nulls()
        found.append((texts["row"].to_numpy(), (texts["text"].hash(seed) % WIDTH).to_numpy()))
    return found


def _name(pages: pl.DataFrame) -> sparse.csr_matrix:
    name = pl.col("name")
    words = pl.col("words")
    shape = name
    for pattern, letter in (
        (r"\p{Lu}", "X"),
        (r"\p{Ll}+", "x"),
        ("[0-9]+", "0"),
        (r"[\p{Katakana}ー]+", "k"),
        (r"\p{Lo}", "o"),
    ):
        shape = shape.str.replace_all(pattern, letter)
    in_prose = (
        pl.col("in_prose").str.replace(BRACKETS, "").str.replace_all(r"\p{Ll}+", "x").str.replace_all(r"\p{Lu}+", "X")
    )
    rows = pages.select("row", usual_case=in_prose, name=pl.col("title").str.replace(BRACKETS, ""))
    rows = rows.with_columns(words=name.str.extract_all(_WORD))
    first = words.list.first()
    last = words.list.last()
    ends = (last.str.tail(size) for size in (1, 2, 3, 4))
    features = words, first, last, shape, *ends, name.str.tail(2), name.str.head(3), first.str.tail(2)
    features += (pl.col("usual_case"),)
    return _matrix(len(pages), _hashed(rows, *features, name.str.extract(", (.*)"), pl.concat_str(shape, first)))


def _page(pages: pl.DataFrame, categories: pl.DataFrame) -> sparse.csr_matrix:
    def words(text: pl.Expr) -> pl.Expr:
        return text.str.to_lowercase().str.replace_all("[0-9]", "0").str.extract_all(_WORD)

    brackets = words(pl.col("title").str.extract(BRACKETS))
    infobox = pl.col("infobox")
    category = words(pl.col("category"))
    of_pages = _hashed(pages, brackets, brackets.list.last(), infobox.str.to_lowercase(), words(infobox))
    of_categories = _hashed(categories, category, category.list.first(), category.list.last())
    return _matrix(len(pages), [*of_pages, *((rows, hashes + 1) for rows, hashes in of_categories)])


def _lead(pages: pl.DataFrame) -> sparse.csr_matrix:
    """The words of the first sentence that are no names, which are those that say what the subject is."""
    sentence = (
        pl.col("lead").str.replace_all(r"[(（][^()（）]*[)）]", "").str.replace(r"(?s)(\p{Ll}{3}\. |。|\n).*", "$1")
    )
    words = (
        sentence.str.replace_all(r"\p{Lu}\p{L}*", "")
        .str.replace_all("[0-9]", "0")
        .str.extract_all(r"\p{Han}|[\w--\p{Han}]+")
    )
    return _matrix(len(pages), _hashed(pages, words))


def feature_groups(part: EntityBatch, kinds: Array, chosen: Array) -> list[sparse.csr_matrix]:
    """A row in each for the part's entities that are `chosen`. `kinds` has what is known of all entities."""
    new_row = np.cumsum(chosen) - 1
    pages = part.pages.filter(chosen).with_row_index("row")
    categories = part.categories.filter(chosen[part.categories["row"].to_numpy()])
    categories = categories.with_columns(row=new_row[categories["row"].to_numpy()])
    uses = part.uses[chosen[part.uses["entity"] - part.entities.start]]
    rows = new_row[uses["entity"] - part.entities.start]
    prose = uses["in_prose"]
    words = [(rows[prose], uses[name][prose]) for name in (*WORDS, "anchor")]
    company = []
    for side, name in enumerate(("previous", "next")):
        is_known = (uses[name] >= 0) & (kinds[uses[name]] >= 0)
        company.append((rows[is_known], (4 * kinds[uses[name]] + 2 * side + prose)[is_known]))
    of_links = [_matrix(len(pages), features, GROWTH) for features in (words, company)]
    return [_name(pages), _page(pages, categories), _lead(pages), *of_links]


# Days and years are few and regular, so rules alone find them.
LEARNED_KINDS = CALENDAR
INVERSE_PENALTY = 3
ITERATIONS = 40
ROUNDS = 1
CONFIDENT = 0.9
Groups = Sequence[sparse.csr_matrix]


def _weights(group: sparse.csr_matrix, kinds: Array) -> Array:
    """The kinds count alike and there is no intercept, so a group that has nothing to say says nothing."""
    weights = np.zeros((WIDTH, LEARNED_KINDS), np.float32)
    is_example = (kinds != UNKNOWN) & (np.diff(group.indptr) > 0)
    examples = group[is_example]
    if len(np.unique(kinds[is_example])) > 1:
        columns = np.unique(examples.indices)
        model = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, class_weight="balanced", max_iter=ITERATIONS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(examples[:, columns], kinds[is_example])
        by_kind = model.coef_ if len(model.classes_) > 2 else np.vstack([-model.coef_, model.coef_]) / 2
        weights[columns[:, None], model.classes_] = by_kind.T
    return weights


class TypeClassifier:
    def __init__(self, groups: Groups, kinds: Array) -> None:
        """`kinds` is UNKNOWN for the rows that are no examples yet."""
        given = kinds = np.where(kinds == CALENDAR, COMMON, kinds)
        # With too little to tell kinds apart, nothing is taken for a name.
        is_possible = np.isin(np.arange(LEARNED_KINDS), [COMMON, *np.unique(kinds)])
        self._bias = np.where(is_possible, 0, -np.inf)
        for _ in range(1 + ROUNDS):
            self._weights = [_weights(group, kinds) for group in groups]
            guesses, confidence = self.predict(groups)
            kinds = np.where((given == UNKNOWN) & (confidence >= CONFIDENT), guesses, given)

    def predict(self, groups: Groups) -> tuple[Array, Array]:
        """The likeliest kind of each row, and its probability."""
        scores = np.sum([group @ weights for group, weights in zip(groups, self._weights, strict=True)], 0)
        kinds = (self._bias + scores).argmax(1)
        return kinds, softmax(scores, 1)[np.arange(len(kinds)), kinds]
