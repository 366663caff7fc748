"""Finding pages by a partial or misspelt title."""

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_dictionaries.entities.arrays import string_column
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.terms import UNSPACED_TERM, is_unspaced_term, term_ranges, terms_of
from mboe_dictionaries.thresholds import MIN_COMMONNESS

MAX_TERMS = 12
# A shorter term is one letter away from too many others.
MIN_MISSPELT = 4
# A well-known page has many titles that all match, so this many are read for each row that is asked for.
TITLES_PER_ROW = 100


def _one_edit_away(term: str, letters: str) -> list[str]:
    """With a letter left out, added or replaced, or two swapped."""
    edits = {term}
    for at in range(len(term) + 1):
        start = term[:at]
        rest = term[at:]
        edits |= {start + rest[1:], start + rest[1:2] + rest[:1] + rest[2:]}
        edits.update(start + letter + end for letter in letters for end in (rest, rest[1:]))
    return list(edits)


def _postings(index: EntityIndex, term: str, is_unfinished: bool, is_misspelt: bool) -> list[Array]:
    """The rows whose titles have the term. An unfinished one may be the start of a word."""
    arrays = index.arrays
    is_unspaced = is_unspaced_term(index.alphabet, term)
    forms = [term]
    if is_misspelt and len(term) >= MIN_MISSPELT:
        forms = _one_edit_away(term, arrays.manifest["letters"] + term)
        forms = [form[:UNSPACED_TERM] for form in forms] if is_unspaced else forms
    first, last = term_ranges(string_column(arrays, "term"), pl.Series(forms).to_arrow(), is_unfinished or is_unspaced)
    order = np.lexsort((-last, first))
    starts = arrays["term_starts"]
    # Ranges of prefixes nest, and only the outermost are needed.
    first = first[order]
    last = last[order]
    is_outer = (first < last) & (last > np.append(0, np.maximum.accumulate(last)[:-1]))
    return [arrays["posting"][starts[a] : starts[b]] for a, b in zip(first[is_outer], last[is_outer], strict=True)]


def _having_all(index: EntityIndex, terms: list[str], ends_in_word: bool, is_misspelt: bool) -> Array:
    lists = [_postings(index, term, ends_in_word and at == len(terms), is_misspelt) for at, term in enumerate(terms, 1)]
    rarest, *others = sorted(lists, key=lambda parts: sum(map(len, parts)))
    rows = np.concatenate([np.empty(0, np.int32), *rarest])
    for parts in others:
        if len(rows):
            rows = rows[np.isin(rows, np.concatenate(parts), kind="table")]
    return rows


def _most_linked(index: EntityIndex, rows: Array, top: int) -> Array:
    popularity = index.arrays["popularity"][rows]
    if len(rows) > (kept := top * TITLES_PER_ROW):
        head = np.argpartition(popularity, -kept)[-kept:]
        rows = rows[head]
        popularity = popularity[head]
    return rows[np.lexsort((rows, index.arrays["next_page"][rows] >= 0, -popularity))].astype(np.int64)


def search(index: EntityIndex, text: str, top: int) -> pl.DataFrame:
    """Rows of `row` (an entity's page), `name` (the title that matched), `links` and `is_near`.

    Titles that have all the words come first, with the senses of the text as a mention. Then come those that are
    near, which have each word with at most one mistake. Each kind has the most linked first.
    """
    query = pl.Series([text])
    terms = terms_of(index.alphabet, index.lang, query.to_arrow(), is_title=False)[0].to_pylist()[:MAX_TERMS]
    senses = index.senses(query, top).filter(pl.col("commonness") >= MIN_COMMONNESS)["row"].to_numpy()
    exact = index.by_title(query)
    # In C++, the C is not the start of a longer word.
    ends_in_word = query.str.contains(r"\w$").item()
    found = pl.DataFrame(schema={"row": pl.Int64, "named": pl.Int64, "is_near": pl.Boolean})
    for is_near in (False, True):
        rows = _having_all(index, terms, ends_in_word, is_near) if terms else senses[:0]
        rows = _most_linked(index, rows, top)
        if not is_near:
            rows = _most_linked(index, np.concatenate([rows, senses, exact[exact >= 0]]), len(rows) + top)
        entities = index.candidates(rows)
        more = pl.DataFrame({"row": entities, "named": rows}).with_columns(is_near=is_near)
        found = pl.concat(
            [found, more.filter(~(index.arrays["is_disambiguation"][entities] | index.arrays["is_broken"][entities]))]
        )
        found = found.unique("row", keep="first", maintain_order=True)
        if len(found) >= top:
            break
    # However little it is linked, the page with this very title is listed.
    has_title = pl.col("row") == int(index.candidates(exact)[0])
    room_for_others = top - has_title.any().cast(int)
    found = found.filter(has_title | ((~has_title).cum_sum() <= room_for_others))
    named = found["named"].to_numpy()
    links = index.arrays["popularity"]
    return found.select("row", "is_near", name=index.titles(named), links=pl.Series(links[named], dtype=pl.Int64))
