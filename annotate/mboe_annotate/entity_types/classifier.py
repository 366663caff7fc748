"""A multi-view, self-trained classifier of entity types. A *kind* is the number of a type (see `kinds.py`).

An entity has five *views*, each a sparse row of hashed features: its name; its infobox and categories; its first
sentence; the words beside the links to it; and the kinds of the links next to those.

Each view has its own multinomial logistic regression, and their probabilities are multiplied (a product of experts).
Many labels come from rules that read one view, such as the infobox. One joint model would only learn those rules back,
whereas each separate model has to learn all that its own view can tell.

In *self-training*, the confident predictions for unlabelled entities become labels, and the models are fitted again.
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
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, PREDICTED_KIND_COUNT, UNKNOWN
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_core.arrays import Array

HASHED_FEATURES = 1 << 20  # the columns of each view
# In the two views of links, a row's norm grows with its number of features to this power, since many links are better
# evidence than one. The norm is 1 for a row of UNIT_NORM_FEATURES features.
LINK_NORM_EXPONENT = 0.25
UNIT_NORM_FEATURES = 5
# Applied in order, these turn a name into its word shape: "Apollo 11" becomes "Xx 0".
_SHAPE_RULES = (
    (r"\p{Lu}", "X"),
    (r"\p{Ll}+", "x"),
    ("[0-9]+", "0"),
    (r"[\p{Katakana}ー]+", "k"),
    (r"\p{Lo}", "o"),
)
# One Chinese character, a run of other letters, or a number.
_WORD = r"[\p{Han}]|[\p{L}\p{M}.'’&--\p{Han}]+|[0-9]+"


def _feature_matrix(
    row_count: int, features: Iterable[tuple[Array, Array]], norm_exponent: float = 0
) -> sparse.csr_matrix:
    """Return a [row_count, HASHED_FEATURES] matrix, from pairs of arrays that give each occurrence's row and hash.

    A value is the square root of the feature's share of the row's occurrences, which gives each row an L2 norm of 1.
    A row is then scaled by (occurrences / UNIT_NORM_FEATURES) ** `norm_exponent`.
    """
    row_parts, hash_parts = zip(*features, strict=True)
    rows = np.concatenate([part.astype(np.int64) for part in row_parts])
    hashes = np.concatenate([part.astype(np.int64) for part in hash_parts])
    ones = np.ones(len(rows), np.float32)  # repeats of a feature are summed
    matrix = sparse.csr_matrix((ones, (rows, hashes % HASHED_FEATURES)), (row_count, HASHED_FEATURES))
    row_totals = np.repeat(np.asarray(matrix.sum(1)).ravel(), np.diff(matrix.indptr))  # for each stored value
    # In single precision, the last bit of a power would depend on the processor.
    norms = (row_totals.astype(np.float64) / UNIT_NORM_FEATURES) ** norm_exponent
    matrix.data = np.sqrt(matrix.data / row_totals) * norms.astype(np.float32)
    return matrix


def _hashed(rows: pl.DataFrame, *templates: pl.Expr) -> list[tuple[Array, Array]]:
    """Evaluate feature templates on a table with a column `row`, and return each template's rows and feature hashes.

    A template gives a string or a list of strings for each row. Its position seeds its hash, so the same string is a
    different feature in each template.
    """
    found = []
    for seed, template in enumerate(templates):
        texts = rows.select("row", text=template)
        texts = (texts.explode("text") if texts["text"].dtype == pl.List else texts).drop_nulls()
        found.append((texts["row"].to_numpy(), (texts["text"].hash(seed) % HASHED_FEATURES).to_numpy()))
    return found


def _name_view(pages: pl.DataFrame) -> sparse.csr_matrix:
    """Return the features of each page's title, without its qualifier in brackets: words, affixes and shapes."""
    # The columns `name` and `words` are made below. BRACKETS matches a title's final qualifier, such as " (film)".
    name = pl.col("name")
    words = pl.col("words")
    shape = name
    for pattern, letter in _SHAPE_RULES:
        shape = shape.str.replace_all(pattern, letter)
    # A page's `in_prose` is its truecased title, whose pattern of capitals tells a name from a common noun.
    usual_case = (
        pl.col("in_prose").str.replace(BRACKETS, "").str.replace_all(r"\p{Ll}+", "x").str.replace_all(r"\p{Lu}+", "X")
    )
    rows = pages.select("row", usual_case=usual_case, name=pl.col("title").str.replace(BRACKETS, ""))
    rows = rows.with_columns(words=name.str.extract_all(_WORD))
    first_word = words.list.first()
    last_word = words.list.last()
    templates = [
        words,
        first_word,
        last_word,
        shape,
        *(last_word.str.tail(size) for size in (1, 2, 3, 4)),
        name.str.tail(2),
        name.str.head(3),
        first_word.str.tail(2),
        pl.col("usual_case"),
        name.str.extract(", (.*)"),  # as in "Paris, Texas"
        pl.concat_str(shape, first_word),
    ]
    return _feature_matrix(len(pages), _hashed(rows, *templates))


def _page_view(pages: pl.DataFrame, categories: pl.DataFrame) -> sparse.csr_matrix:
    """Return the features of each page's qualifier, such as "(film)", of its infobox's name, and of its categories."""

    def words(text: pl.Expr) -> pl.Expr:
        """Split a text into words in lower case, with every digit as 0."""
        return text.str.to_lowercase().str.replace_all("[0-9]", "0").str.extract_all(_WORD)

    qualifier = words(pl.col("title").str.extract(BRACKETS))
    infobox = pl.col("infobox")
    category = words(pl.col("category"))
    of_pages = _hashed(pages, qualifier, qualifier.list.last(), infobox.str.to_lowercase(), words(infobox))
    of_categories = _hashed(categories, category, category.list.first(), category.list.last())
    # Both calls use the same seeds, so adding 1 keeps a category's word apart from the same word in a qualifier.
    of_categories = [(rows, hashes + 1) for rows, hashes in of_categories]
    return _feature_matrix(len(pages), [*of_pages, *of_categories])


def _lead_view(pages: pl.DataFrame) -> sparse.csr_matrix:
    """Return the uncapitalised words of each page's first sentence, which are those that say what the subject is."""
    # `lead` is the opening of the article's text.
    without_brackets = pl.col("lead").str.replace_all(r"[(（][^()（）]*[)）]", "")
    # A full stop ends the sentence only after three small letters, so that an initial does not.
    sentence = without_brackets.str.replace(r"(?s)(\p{Ll}{3}\. |。|\n).*", "$1")
    without_names = sentence.str.replace_all(r"\p{Lu}\p{L}*", "")
    # A word is one Chinese character, or a run of other word characters. `--` subtracts from a class.
    words = without_names.str.replace_all("[0-9]", "0").str.extract_all(r"\p{Han}|[\w--\p{Han}]+")
    return _feature_matrix(len(pages), _hashed(pages, words))


def _context_view(row_count: int, rows: Array, contexts: Array) -> sparse.csr_matrix:
    """Return the words beside the links in prose to each entity, and how those links' anchors are written.

    `contexts` has an `evidence.LINK_CONTEXT` record for each link, and `rows` has the row of each link's entity.
    A record's WORDS are hashes of the word and the bigram on each side. Its `anchor` is a code for the anchor's form,
    such as the title in lower case, and its `in_prose` says whether the link stands in prose.
    """
    in_prose = contexts["in_prose"]
    features = [(rows[in_prose], contexts[name][in_prose]) for name in (*WORDS, "anchor")]
    return _feature_matrix(row_count, features, LINK_NORM_EXPONENT)


def _neighbour_view(row_count: int, rows: Array, contexts: Array, kinds: Array) -> sparse.csr_matrix:
    """Return the kinds of the entities that are linked just before and just after each entity, as in a list of cities.

    `rows` and `contexts` are as for `_context_view`. `kinds` has an entry for every entity of the wiki.
    """
    features = []
    for side, name in enumerate(("previous", "next")):
        neighbours = contexts[name]  # the entity of the link on that side, or -1 where no link is near
        neighbour_kinds = kinds[neighbours]
        is_known = (neighbours >= 0) & (neighbour_kinds >= 0)  # UNKNOWN is -1
        # Each combination of kind, side and whether the link is in prose is one feature.
        feature_ids = 4 * neighbour_kinds + 2 * side + contexts["in_prose"]
        features.append((rows[is_known], feature_ids[is_known]))
    return _feature_matrix(row_count, features, LINK_NORM_EXPONENT)


def feature_views(batch: EntityBatch, kinds: Array, is_chosen: Array) -> list[sparse.csr_matrix]:
    """Return the five views, each with a row for every entity of the batch that the mask `is_chosen` selects.

    `kinds` has the kind of every entity of the wiki, or UNKNOWN. The batch has `entities` (a slice of their numbers),
    `pages` (a row for each), `categories` (whose `row` is a position in `pages`) and a record for each link to them.
    """
    row_among_chosen = np.cumsum(is_chosen) - 1
    pages = batch.pages.filter(is_chosen).with_row_index("row")
    categories = batch.categories.filter(is_chosen[batch.categories["row"].to_numpy()])
    categories = categories.with_columns(row=row_among_chosen[categories["row"].to_numpy()])
    first_entity = batch.entities.start
    contexts = batch.link_contexts[is_chosen[batch.link_contexts["entity"] - first_entity]]
    context_rows = row_among_chosen[contexts["entity"] - first_entity]
    return [
        _name_view(pages),
        _page_view(pages, categories),
        _lead_view(pages),
        _context_view(len(pages), context_rows, contexts),
        _neighbour_view(len(pages), context_rows, contexts, kinds),
    ]


INVERSE_PENALTY = 3  # scikit-learn's C
MAX_ITERATIONS = 40
# Most features occur in only one example. Leaving those out halves the time, and costs no accuracy.
MIN_FEATURE_EXAMPLES = 2
SELF_TRAINING_ROUNDS = 1
PSEUDO_LABEL_CONFIDENCE = 0.9  # a prediction this probable becomes a label in the next round
Views = Sequence[sparse.csr_matrix]


def _fit_view(view: sparse.csr_matrix, labels: Array) -> Array:
    """Fit a logistic regression to one view, and return its [HASHED_FEATURES, PREDICTED_KIND_COUNT] weights.

    Rows that are unlabelled or empty are left out. The classes are balanced and there is no intercept, so an entity
    that has no features in this view gets the same score for every kind.
    """
    weights = np.zeros((HASHED_FEATURES, PREDICTED_KIND_COUNT), np.float32)
    is_example = (labels != UNKNOWN) & (np.diff(view.indptr) > 0)  # labelled, and with some feature
    # L-BFGS magnifies rounding errors. In single precision, two processors would disagree on 1 to 2% of the kinds.
    examples = view[is_example].astype(np.float64)
    used_columns = np.flatnonzero(np.bincount(examples.indices) >= MIN_FEATURE_EXAMPLES)
    if len(used_columns) and len(np.unique(labels[is_example])) > 1:
        model = LogisticRegression(
            C=INVERSE_PENALTY, fit_intercept=False, class_weight="balanced", max_iter=MAX_ITERATIONS
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(examples[:, used_columns], labels[is_example])
        # For two classes, scikit-learn gives one row of weights, which is split here into a row for each.
        by_kind = model.coef_ if len(model.classes_) > 2 else np.vstack([-model.coef_, model.coef_]) / 2
        weights[used_columns[:, None], model.classes_] = by_kind.T
    return weights


class TypeClassifier:
    """One logistic regression for each view, with their scores added."""

    def __init__(self, views: Views, labels: Array) -> None:
        """Fit by self-training. `labels` has each row's kind, or UNKNOWN for an unlabelled row."""
        # Days and years are few and regular, so rules alone find them, and the classifier takes them as COMMON.
        given_labels = np.where(labels == CALENDAR, COMMON, labels)
        # A kind with no example is never predicted, except for COMMON, the kind of common concepts. COMMON is kind 0,
        # so it also wins ties, and an entity with no evidence is not taken for a name.
        is_possible = np.isin(np.arange(PREDICTED_KIND_COUNT), [COMMON, *np.unique(given_labels)])
        self._bias = np.where(is_possible, 0, -np.inf)
        labels = given_labels
        for _ in range(1 + SELF_TRAINING_ROUNDS):
            self._weights = [_fit_view(view, labels) for view in views]
            predicted, confidence = self.predict(views)
            gets_pseudo_label = (given_labels == UNKNOWN) & (confidence >= PSEUDO_LABEL_CONFIDENCE)
            labels = np.where(gets_pseudo_label, predicted, given_labels)

    def predict(self, views: Views) -> tuple[Array, Array]:
        """Return the likeliest kind of each row, and that kind's probability, which is not calibrated.

        The bias only rules out the kinds that had no example. The probability is normalised over all kinds.
        """
        scores = np.sum([view @ weights for view, weights in zip(views, self._weights, strict=True)], 0)
        kinds = (self._bias + scores).argmax(1)
        return kinds, softmax(scores, 1)[np.arange(len(kinds)), kinds]
