"""Groups of hashed features of an entity, as sparse rows: its name, its page, its lead, its links' words and company.

Each has a classifier of its own. Examples that one group's rule has labelled then teach the other groups in full.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
from scipy import sparse

from mboe_annotate.entity_types.context_words import WORDS
from mboe_annotate.entity_types.parts import Part
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_core.mapped import Array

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
    name, words = pl.col("name"), pl.col("words")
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
    first, last = words.list.first(), words.list.last()
    ends = (last.str.tail(size) for size in (1, 2, 3, 4))
    features = words, first, last, shape, *ends, name.str.tail(2), name.str.head(3), first.str.tail(2)
    features += (pl.col("usual_case"),)
    return _matrix(len(pages), _hashed(rows, *features, name.str.extract(", (.*)"), pl.concat_str(shape, first)))


def _page(pages: pl.DataFrame, categories: pl.DataFrame) -> sparse.csr_matrix:
    def words(text: pl.Expr) -> pl.Expr:
        return text.str.to_lowercase().str.replace_all("[0-9]", "0").str.extract_all(_WORD)

    brackets, infobox, category = (
        words(pl.col("title").str.extract(BRACKETS)),
        pl.col("infobox"),
        words(pl.col("category")),
    )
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


def feature_groups(part: Part, kinds: Array, chosen: Array) -> list[sparse.csr_matrix]:
    """A row in each for the part's entities that are `chosen`. `kinds` has what is known of all entities."""
    new_row = np.cumsum(chosen) - 1
    pages = part.pages.filter(chosen).with_row_index("row")
    categories = part.categories.filter(chosen[part.categories["row"].to_numpy()])
    categories = categories.with_columns(row=new_row[categories["row"].to_numpy()])
    uses = part.uses[chosen[part.uses["entity"] - part.entities.start]]
    rows, prose = new_row[uses["entity"] - part.entities.start], uses["in_prose"]
    words = [(rows[prose], uses[name][prose]) for name in (*WORDS, "anchor")]
    company = []
    for side, name in enumerate(("previous", "next")):
        is_known = (uses[name] >= 0) & (kinds[uses[name]] >= 0)
        company.append((rows[is_known], (4 * kinds[uses[name]] + 2 * side + prose)[is_known]))
    of_links = [_matrix(len(pages), features, GROWTH) for features in (words, company)]
    return [_name(pages), _page(pages, categories), _lead(pages), *of_links]
