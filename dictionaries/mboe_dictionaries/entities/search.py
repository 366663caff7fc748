"""Finding pages by a partial or misspelt title, for `mboe search`.

A query is cut into *terms*, which are its words without case or accents (see `terms.py`). An inverted index gives each
term of the sorted vocabulary `term` a posting list, `posting[term_starts[t]:term_starts[t + 1]]`, of the pages whose
titles have it. A page is named by its *row* in the index. Its `popularity` is the number of links to its article, and
its `next_page` is -1 unless it is a redirect.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array, equal_pairs, expand_ranges
from mboe_core.native import strings
from mboe_core.native.string_views import taken_views
from mboe_dictionaries.entities.arrays import string_column
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.terms import UNSPACED_TERM, is_unspaced_term, term_ranges, terms_of
from mboe_dictionaries.thresholds import MIN_COMMONNESS

MAX_TERMS = 12
# Only terms of this many characters are corrected. A shorter one is one edit away from too many others.
MIN_MISSPELT = 4
# A well-known page has many titles that all match, so this many are read for each result that is asked for.
TITLES_PER_ROW = 100


def _one_edit_away(term: str, letters: str) -> list[str]:
    """Return the strings within Damerau-Levenshtein distance 1 of a term, taking new characters from `letters`."""
    edits = {term}
    for i in range(len(term) + 1):
        head = term[:i]
        tail = term[i:]
        edits.add(head + tail[1:])  # a deletion
        edits.add(head + tail[1:2] + tail[:1] + tail[2:])  # a transposition
        edits.update(head + letter + tail for letter in letters)  # insertions
        edits.update(head + letter + tail[1:] for letter in letters)  # substitutions
    return list(edits)


def _postings(index: EntityIndex, term: str, is_unfinished: bool, is_misspelt: bool) -> list[Array]:
    """Return the rows whose titles have a term, as several posting lists that may share rows.

    If `is_unfinished`, or in a script without spaces, the term also matches as a prefix. If `is_misspelt`, every
    string that is one edit away from the term is looked up in the same way.
    """
    arrays = index.arrays
    is_unspaced = is_unspaced_term(index.alphabet, term)
    spellings = [term]
    if is_misspelt and len(term) >= MIN_MISSPELT:
        # `letters` are the most frequent in the wiki's titles. The term's own letters may be inserted too.
        spellings = _one_edit_away(term, arrays.manifest["letters"] + term)
        if is_unspaced:
            # The index has no longer terms in such a script.
            spellings = [spelling[:UNSPACED_TERM] for spelling in spellings]
    is_prefix = is_unfinished or is_unspaced
    # For each spelling, the range of the sorted vocabulary that it matches.
    first, last = term_ranges(string_column(arrays, "term"), pl.Series(spellings).to_arrow(), is_prefix)

    # The ranges of prefixes nest, and only the outermost are needed. In order of their starts, with the widest first,
    # those are the ranges that end after every earlier one.
    order = np.lexsort((-last, first))
    first = first[order]
    last = last[order]
    furthest_earlier_end = np.append(0, np.maximum.accumulate(last)[:-1])
    is_outer = (first < last) & (last > furthest_earlier_end)
    starts = arrays["term_starts"]
    outer_ranges = zip(first[is_outer], last[is_outer], strict=True)
    return [arrays["posting"][starts[first_term] : starts[last_term]] for first_term, last_term in outer_ranges]


def _rows_with_all_terms(index: EntityIndex, terms: list[str], ends_in_word: bool, is_misspelt: bool) -> Array:
    """Return the rows whose titles have every term. A row may be listed more than once.

    If `ends_in_word`, the query may be unfinished, so its last term also matches as a prefix. If `is_misspelt`, each
    term may have one mistake.
    """
    postings_by_term = []
    for number, term in enumerate(terms, 1):
        is_unfinished = ends_in_word and number == len(terms)
        postings_by_term.append(_postings(index, term, is_unfinished, is_misspelt))
    # Intersect the lists, starting with the rarest term's.
    rarest, *others = sorted(postings_by_term, key=lambda postings: sum(map(len, postings)))
    rows = np.concatenate([np.empty(0, np.int32), *rarest])
    for postings in others:
        if len(rows):
            rows = rows[np.isin(rows, np.concatenate(postings), kind="table")]
    return rows


def _most_linked(index: EntityIndex, rows: Array, top: int) -> Array:
    """Return enough of the most popular rows for `top` results, from the most popular down.

    Of equally popular rows, an article comes before a redirect, and then the lower row comes first.
    """
    popularity = index.arrays["popularity"][rows]
    limit = top * TITLES_PER_ROW
    if len(rows) > limit:
        most_popular = np.argpartition(popularity, -limit)[-limit:]
        rows = rows[most_popular]
        popularity = popularity[most_popular]
    is_redirect = index.arrays["next_page"][rows] >= 0
    return rows[np.lexsort((rows, is_redirect, -popularity))].astype(np.int64)


def search(index: EntityIndex, text: str, top: int) -> pl.DataFrame:
    """Return up to `top` entities, as rows of `row` (its page), `is_near`, `name` (the title that matched) and `links`.

    First come the titles that have all the words, together with the pages that the text links to as a mention. If they
    are too few, the *near* titles follow, which have each word with at most one mistake. In each group, the most linked
    is first.
    """
    query = pl.Series([text])
    # In a script without spaces, a title is cut into overlapping terms, but a query into terms that do not overlap.
    all_terms, _text_positions = terms_of(index.alphabet, index.lang, query.to_arrow(), is_title=False)
    terms = all_terms.to_pylist()[:MAX_TERMS]
    # The pages that the text commonly links to when it is an anchor.
    senses = index.senses(query, most=top).filter(pl.col("commonness") >= MIN_COMMONNESS)["row"].to_numpy()
    exact = index.by_title(query)  # [1]: the page with this very title, or -1
    # Only a query that ends in a letter or digit may be unfinished: the C of "C++" is not the start of a longer word.
    ends_in_word = query.str.contains(r"\w$").item()

    # `matched` is the page whose title matched, and `row` is its entity, which a redirect may lead to.
    found = pl.DataFrame(schema={"row": pl.Int64, "matched": pl.Int64, "is_near": pl.Boolean})
    for is_near in (False, True):
        rows = _rows_with_all_terms(index, terms, ends_in_word, is_near) if terms else np.empty(0, senses.dtype)
        rows = _most_linked(index, rows, top)
        if not is_near:
            # Add the linked pages and the exact title, and sort again. The limit is now too high to drop any row.
            rows = _most_linked(index, np.concatenate([rows, senses, exact[exact >= 0]]), len(rows) + top)
        entities = index.candidates(rows)  # follows redirects
        # `is_broken` marks a redirect that leads to no article.
        is_no_entity = index.arrays["is_disambiguation"][entities] | index.arrays["is_broken"][entities]
        more = pl.DataFrame({"row": entities, "matched": rows}).with_columns(is_near=is_near)
        found = pl.concat([found, more.filter(~is_no_entity)])
        found = found.unique("row", keep="first", maintain_order=True)
        if len(found) >= top:
            break

    # However little it is linked, the page with this very title is listed, and takes one of the `top` places.
    exact_entity = int(index.candidates(exact)[0])  # -1, which matches no row, if no page has this title
    is_exact_page = pl.col("row") == exact_entity
    places_for_others = top - is_exact_page.any().cast(int)
    found = found.filter(is_exact_page | ((~is_exact_page).cum_sum() <= places_for_others))
    matched = found["matched"].to_numpy()
    links = pl.Series(index.arrays["popularity"][matched], dtype=pl.Int64)
    return found.select("row", "is_near", name=index.titles(matched), links=links)


def titles_with_words(index: EntityIndex, names: pa.Array, most_titles: int) -> tuple[Array, Array]:
    """Find the titles that have all the words of each name, as "Dario Fo" has "Fo". This is `search` in bulk.

    Return the position of the name and the row of the title, for each match. Initials are ignored, and the last of
    several words may be cut short. A name whose every word is in over `most_titles` is too vague, and matches none.
    """
    vocabulary = string_column(index.arrays, "term")
    terms, owners = terms_of(index.alphabet, index.lang, names, is_title=False)
    is_word = np.diff(strings.from_arrow(terms).offsets) > 1
    first, last = (edge[is_word] for edge in term_ranges(vocabulary, terms, is_prefix=False))
    owners = owners[is_word].astype(np.int64)
    is_cut_short = (np.diff(owners, append=-1) != 0) & (np.diff(owners, prepend=-1) == 0)
    last = np.where(is_cut_short, term_ranges(vocabulary, terms, is_prefix=True)[1][is_word], last)

    # The titles of each name's rarest word are then read, to see whether they have the others.
    starts = index.arrays["term_starts"]
    sizes = starts[last] - starts[first]
    rarest = np.lexsort((sizes, owners))[np.diff(owners, prepend=-1) != 0]
    rarest = rarest[sizes[rarest] <= most_titles]
    found, entries = expand_ranges(starts[first[rarest]], starts[last[rarest]])
    positions = owners[rarest][found]
    rows = index.arrays["posting"][entries].astype(np.int64)
    titles = taken_views(string_column(index.arrays, "title"), rows)
    title_terms, matches = terms_of(index.alphabet, index.lang, titles, is_title=True)
    held = np.sort(matches.astype(np.int64) << 32 | term_ranges(vocabulary, title_terms, is_prefix=False)[0])
    match, wanted = equal_pairs(owners, positions)
    is_missing = held.searchsorted(match << 32 | first[wanted]) == held.searchsorted(match << 32 | last[wanted])
    has_all = np.bincount(match, is_missing, len(rows)) == 0
    return positions[has_all], rows[has_all]
