"""Validating the contents of a pack, which is a language's dictionary and entity linker as downloaded from anyone.

mboe's compiled code does no bounds checks. So every value that it will use as a position in an array must be shown to
be in range, and all that it reads as UTF-8 must be valid. A fault raises ValueError, whose message speaks of the pack
as "it", and becomes the middle of a message for the user.

A pack's parts are *artifacts*: a manifest with some named arrays. The *store*, which is the compiled dictionary, is
checked by `store_checks.py`, before the parts here. It has a row of `forms` for each *key* (a phrase), a row of
`entity` for each *candidate* (a key with an entity that it may refer to), and a row of `page_id` for each entity.

`Checks` is a generator of pairs: the name of an array, and whether a condition on that array holds. `require` stops at
the first that fails, so each check may rely on all those before it. Two layouts recur:

- Ragged rows are in CSR form. Row `i` has entries `x_starts[i]:x_starts[i + 1]` of the array of values. `are_starts`
  checks that these positions rise from 0 to the number of values.
- A column of strings `x` is UTF-8 bytes, with `x_offsets` in the same form.

`is_within(values, stop)` checks that every value is in `range(stop)`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Meta, Struct

from mboe_annotate.damage import Checks, wikifier_value_checks
from mboe_annotate.entity_types.kinds import CALENDAR, KINDS, SOURCES
from mboe_annotate.wifi.borrowing.transliteration import EDIT_COUNT, LONGEST_WORD, SOURCE_LETTERS, TARGET_LETTERS
from mboe_annotate.wifi.features import FEATURES
from mboe_annotate.wifi.model import MAX_LEAVES
from mboe_core.arrays import Array
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.store_checks import are_starts, are_strings, is_sorted, is_within
from mboe_dictionaries.matcher.occurrences import CASES

Count = Annotated[int, Meta(ge=0)]
# Each round of pointer jumping doubles the steps taken, so this many reach the end of any chain of 32-bit positions.
_MAX_DOUBLINGS = 32
_TABLE_BATCH_ROWS = 1 << 12
_MAX_IDF = 50  # far above the logarithm of any number of paragraphs

# The structs below list the fields that mboe reads from each part's manifest. Any other fields are ignored.


class Origin(Struct):
    """The fields that say which dump a part was made from."""

    wiki: Annotated[str, Meta(pattern=r"\A\w{1,64}\Z")]
    date: Annotated[str, Meta(pattern=r"\A[0-9-]{1,16}\Z")] | None
    inputs: list[dict[str, Any]]


class Totals(Struct):
    articles: Count
    articles_with_qid: Count
    redirects: Count
    texts: Count
    links: Count
    mentions: Count
    candidates: Count


class Settings(Struct):
    rules: Count  # the version of the rules by which the dump was read


class BuildManifest(Origin):
    lang: str
    identity: str  # a hash of the inputs and settings
    mboe: str  # the release that made the build
    settings: Settings
    totals: Totals


class StoreManifest(Origin):
    lang: str
    settings: Settings


class WikifierManifest(Origin):
    identity: str | None  # None in an upgraded fit
    pool: list[str]  # the other languages whose links or names it uses
    chosen_pool: list[str] | None  # the same, if the user chose them
    lender: str | None  # the one whose names it borrows
    is_small: bool
    uses_types: bool
    thresholds: dict[str, Annotated[float, Meta(ge=0, le=1)]]
    scores: list[dict[str, Any]]
    features: list[str] = []  # those of its trees, if it has its own


class TypesManifest(Struct):
    identity: str | None
    summary: list[dict[str, Any]]


class IndexManifest(Struct):
    languages: list[str]  # those that language links lead to
    letters: Annotated[str, Meta(max_length=1000)]  # those that a search tries in place of a misspelt one


def check_fields(part: str, manifest: Mapping[str, Any], schema: type) -> None:
    """Raise ValueError unless the manifest of the named part has the fields and types of the struct `schema`."""
    try:
        msgspec.convert(manifest, schema)
    except msgspec.ValidationError as error:
        raise ValueError(f"the manifest of its {part} is wrong ({str(error)[:200]})") from error


def require(part: str, checks: Checks) -> None:
    """Run the checks of the named part in order, and raise ValueError at the first that fails."""
    for array_name, holds in checks:
        if not holds:
            raise ValueError(f"{array_name} in its {part} is damaged")


def _vector_checks(arrays: Mapping[str, Array], dtype: str, *names: str, length: int | None = None) -> Checks:
    """Check that each named array exists, is one-dimensional, has this numpy type, and has `length` if that is set.

    `dtype` is one of numpy's codes: "<i8" is a little-endian int64, "u1" a byte, and "?" a Boolean.
    """
    for name in names:
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].ndim == 1
        yield name, length is None or len(arrays[name]) == length


def _string_checks(arrays: Mapping[str, Array], name: str, count: int) -> Checks:
    """Check that the array `name` and its offsets are a column of `count` valid strings."""
    yield from _vector_checks(arrays, "u1", name)
    yield from _vector_checks(arrays, "<i8", f"{name}_offsets")
    yield name, are_strings(arrays[name], arrays[f"{name}_offsets"], count)


def _has_no_cycle(next_page: Array) -> bool:
    """Return whether every chain of redirects ends. `next_page` has the row that each page redirects to, or -1.

    This is pointer jumping: each round replaces a row's pointer by the pointer of the row that it points to.
    """
    unfinished = np.flatnonzero(next_page >= 0)
    # The extra entry is what the position -1 reads, so a pointer that has reached the end stays at -1.
    pointers = np.append(next_page, -1)
    for _ in range(_MAX_DOUBLINGS):
        unfinished = unfinished[pointers[unfinished] >= 0]
        if len(unfinished) == 0:
            return True
        pointers[unfinished] = pointers[pointers[unfinished]]
    return False


def _are_rows_or_none(rows: Array, count: int) -> bool:
    """Return whether each value is a row number below `count`, or is -1 for none."""
    return len(rows) == 0 or (int(rows.min()) >= -1 and int(rows.max()) < count)


def index_checks(index: Artifact, store: Mapping[str, Array]) -> Checks:
    """Check the index of entities, which has a row for each page, in the order of page ids.

    A page has a `title`, a `lead` (its opening text), a Wikidata `item`, and three ragged lists: its names, the pages
    that it links to most (`outlink`), and its language links. `placed_item` and `placed_title` give each item's title.
    `next_page` is the row that a redirect names, and a redirect `is_broken` if it leads to no article. `popularity`
    counts the links to a page, and `name_links` those under each name. `title_slots` finds a title's row. Search uses
    an inverted index, from each `term` to its rows in `posting`.
    """
    check_fields("index", index.manifest, IndexManifest)
    arrays = index.arrays

    # Types and lengths.
    yield from _vector_checks(arrays, "<i8", "page_id", "placed_item", "outlink", "term_starts")
    page_count = len(arrays["page_id"])
    yield from _vector_checks(arrays, "<i8", "item", length=page_count)
    yield from _vector_checks(arrays, "<i4", "next_page", "popularity", length=page_count)
    yield from _vector_checks(arrays, "?", "is_broken", "is_disambiguation", length=page_count)
    yield from _vector_checks(arrays, "<i4", "name_starts", "outlink_starts", "langlink_starts", length=page_count + 1)
    yield from _vector_checks(arrays, "<i4", "name_links", "posting", "title_slots")
    yield from _vector_checks(arrays, "<i2", "langlink_language")

    # Each column of strings has as many rows as the numeric array that it goes with.
    yield from _string_checks(arrays, "title", page_count)
    yield from _string_checks(arrays, "lead", page_count)
    yield from _string_checks(arrays, "name", len(arrays["name_links"]))
    yield from _string_checks(arrays, "placed_title", len(arrays["placed_item"]))
    yield from _string_checks(arrays, "langlink_title", len(arrays["langlink_language"]))

    # Ragged rows.
    yield "term_starts", len(arrays["term_starts"]) > 0 and are_starts(arrays["term_starts"], len(arrays["posting"]))
    yield from _string_checks(arrays, "term", len(arrays["term_starts"]) - 1)
    yield "name_starts", are_starts(arrays["name_starts"], len(arrays["name_links"]))
    yield "outlink_starts", are_starts(arrays["outlink_starts"], len(arrays["outlink"]))
    yield "langlink_starts", are_starts(arrays["langlink_starts"], len(arrays["langlink_language"]))

    # Values that are used as positions. Each of the store's entities is looked up in `page_id` by binary search.
    yield "page_id", is_sorted(arrays["page_id"]) and bool(np.isin(store["page_id"], arrays["page_id"]).all())
    # A slot of this hash table has a row plus one, or 0 if it is empty. Without an empty slot, probing would never end.
    yield "title_slots", is_within(arrays["title_slots"], page_count + 1) and 0 in arrays["title_slots"]
    yield "posting", is_within(arrays["posting"], page_count)
    yield "langlink_language", is_within(arrays["langlink_language"], len(index.manifest["languages"]))
    yield "next_page", _are_rows_or_none(arrays["next_page"], page_count) and _has_no_cycle(arrays["next_page"])


def title_checks(titles: Artifact) -> Checks:
    """Check the English titles, which are a `title` for each Wikidata `item`."""
    yield from _vector_checks(titles.arrays, "<i8", "item")
    yield from _string_checks(titles.arrays, "title", len(titles["item"]))


def context_checks(contexts: Artifact, page_count: int) -> Checks:
    """Check the link contexts, which are a CSR matrix of counts, with a row for each of the index's pages."""
    arrays = contexts.arrays
    yield from _vector_checks(arrays, "<f4", "idf")
    yield "idf", bool(((arrays["idf"] >= 0) & (arrays["idf"] < _MAX_IDF)).all())
    yield from _string_checks(arrays, "term", len(arrays["idf"]))
    yield from _vector_checks(arrays, "<u2", "entries")
    yield "entries", is_within(arrays["entries"], len(arrays["idf"]))
    yield from _vector_checks(arrays, "u1", "counts", length=len(arrays["entries"]))
    yield from _vector_checks(arrays, "u1", "contexts", length=page_count)
    yield from _vector_checks(arrays, "<i8", "starts", length=page_count + 1)
    yield "starts", are_starts(arrays["starts"], len(arrays["entries"]))


def types_checks(types: Artifact) -> Checks:
    """Check the entity types (*kinds*, such as person and place), and the statistics of names saved with them."""
    check_fields("types", types.manifest, TypesManifest)
    arrays = types.arrays
    yield from _vector_checks(arrays, "<i8", "page_ids", "items", "bearers")

    # A row for each entity: its kind, a number for where that came from, the kind's probability, the links to it, and
    # the share of those that are in the openings of people's articles.
    entity_count = len(arrays["page_ids"])
    yield from _vector_checks(arrays, "i1", "kinds", "sources", length=entity_count)
    yield from _vector_checks(arrays, "<f4", "confidence", length=entity_count)
    yield from _vector_checks(arrays, "<i4", "links", length=entity_count)
    yield from _vector_checks(arrays, "u1", "describes_people", length=entity_count)

    # A row for each hashed surname. Its "bearer" is the person who gets most of the surname's links.
    surname_count = len(arrays["bearers"])
    yield from _vector_checks(arrays, "<u8", "surnames", length=surname_count)
    yield from _vector_checks(arrays, "<f4", "bearer_shares", length=surname_count)
    yield from _vector_checks(arrays, "<i4", "bearer_links", length=surname_count)
    yield from _vector_checks(arrays, "<i4", "shortened_lengths")

    # For each Wikidata item, its entity's row.
    yield from _vector_checks(arrays, "<i4", "item_rows", length=len(arrays["items"]))

    # Hashes of words, and tables of the words inside and beside names. A table is indexed by a hash modulo its length,
    # so it must not be empty.
    yield from _vector_checks(arrays, "<u8", "given_names", "honorifics")
    yield from _vector_checks(arrays, "u1", "beside_people")
    yield from _vector_checks(arrays, "i1", "kinds_inside", "kinds_beside", "kinds_beside_bigrams")
    # These are flattened matrices, with a column for each kind but the last. The last kind's number is CALENDAR.
    column_count = CALENDAR
    for name in ("kinds_inside", "kinds_beside", "kinds_beside_bigrams"):
        yield name, len(arrays[name]) > 0 and len(arrays[name]) % column_count == 0
    yield "beside_people", len(arrays["beside_people"]) > 0

    # Values that are used as positions.
    yield "kinds", is_within(arrays["kinds"], len(KINDS))
    yield "sources", is_within(arrays["sources"], len(SOURCES))
    yield "item_rows", is_within(arrays["item_rows"], entity_count)


def _tree_checks(wikifier: Artifact) -> Checks:
    """Check the wikifier's boosted trees. The manifest may name only features that mboe can compute.

    The trees are in QuickScorer's layout. `feature`, `threshold` and `remaining` (a bit mask of leaves) have the shape
    [trees, splits], and `value` has [trees, leaves].
    """
    features = wikifier.manifest["features"]
    arrays = wikifier.arrays
    yield "features", bool(features) and set(features) <= set(FEATURES)
    tree_count = len(arrays.get("tree_value", ()))
    for suffix, dtype in (("feature", "<i4"), ("threshold", "<f4"), ("remaining", "<u4"), ("value", "<f8")):
        name = f"tree_{suffix}"
        width = MAX_LEAVES if suffix == "value" else MAX_LEAVES - 1
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].shape == (tree_count, width)
    yield "tree_feature", is_within(arrays["tree_feature"], len(features))


def _lookup_checks(arrays: Mapping[str, Array], name: str, columns: Mapping[str, str]) -> Checks:
    """Check one of a loan's hash tables, and the `columns`, with their types, that have a row for each of its keys."""
    yield from _vector_checks(arrays, "<i4", f"{name}_keys_starts")
    yield from _vector_checks(arrays, "<u4", f"{name}_keys_checks")
    starts = arrays[f"{name}_keys_starts"]
    row_count = len(arrays[f"{name}_keys_checks"])
    yield f"{name}_keys_starts", len(starts) > 1 and are_starts(starts, row_count)
    for column, dtype in columns.items():
        yield from _vector_checks(arrays, dtype, f"{name}_{column}", length=row_count)


def _loan_checks(arrays: Mapping[str, Array], entity_count: int) -> Checks:
    """Check the names that the wikifier borrows, which `wifi/borrowing/loan.py` describes."""
    yield from _vector_checks(arrays, "u1", "loan_model_letter_of", "loan_sounds_letters", "loan_forms_beginnings")
    yield from _vector_checks(arrays, "u1", "loan_model_letter_sound", length=TARGET_LETTERS)
    yield from _vector_checks(arrays, "<f4", "loan_model_letter_frequency", length=TARGET_LETTERS)
    yield from _vector_checks(arrays, "<f4", "loan_model_edit_ratio", length=EDIT_COUNT)
    yield from _vector_checks(
        arrays, "<f4", "loan_model_ending_chain", "loan_model_word_chain", length=TARGET_LETTERS**2
    )
    yield from _vector_checks(arrays, "<f8", "loan_prose_words", length=1)
    yield from _vector_checks(arrays, "<f4", "loan_word_frequency", "loan_entities_share")
    word_count = len(arrays["loan_word_frequency"])
    lent_count = len(arrays["loan_entities_share"])
    for column, dtype in (("item", "<i8"), ("kind", "i1"), ("local", "<i4")):
        yield from _vector_checks(arrays, dtype, f"loan_entities_{column}", length=lent_count)
    yield from _string_checks(arrays, "loan_entities_title", lent_count)
    yield from _lookup_checks(arrays, "loan_spellings", {"word": "<i4", "probability": "<f4", "origin": "<i4"})
    yield from _lookup_checks(arrays, "loan_sounds", {"word": "<i4", "frequency": "<f4"})
    yield from _vector_checks(arrays, "<i4", "loan_sounds_starts", length=len(arrays["loan_sounds_word"]) + 1)
    shares = dict.fromkeys(("commonness", "link_probability"), "u1")
    yield from _lookup_checks(arrays, "loan_forms", {"entity": "<i4", "frequency": "<f4", "is_title": "?"} | shares)

    # Values that are used as positions.
    limits = {"model_letter_of": TARGET_LETTERS, "sounds_letters": SOURCE_LETTERS, "entities_kind": len(KINDS)}
    limits |= {"spellings_word": word_count, "sounds_word": word_count, "forms_entity": lent_count}
    for name, limit in limits.items():
        yield f"loan_{name}", is_within(arrays[f"loan_{name}"], limit)
    for name in ("loan_model_letter_of", "loan_forms_beginnings"):
        yield name, len(arrays[name]) > 0
    starts = arrays["loan_sounds_starts"]
    yield "loan_sounds_starts", are_starts(starts, len(arrays["loan_sounds_letters"]))
    yield "loan_sounds_starts", is_within(np.diff(starts), LONGEST_WORD + 1)
    yield "loan_entities_local", _are_rows_or_none(arrays["loan_entities_local"], entity_count)


def wikifier_checks(wikifier: Artifact, store: Mapping[str, Array]) -> Checks:
    """Check the wikifier (the entity linker) against the store whose keys, candidates and entities number its rows.

    It has counts from the wiki, a link graph, and perhaps trees of its own and borrowed names.
    """
    check_fields("wikifier", wikifier.manifest, WikifierManifest)
    arrays = wikifier.arrays
    key_count = len(store["forms"])
    candidate_count = len(store["entity"])
    entity_count = len(store["page_id"])
    # There is a threshold for linking for the wikifier, and one for the baseline that takes the most common sense.
    yield "thresholds", wikifier.manifest["thresholds"].keys() >= {"wifi", "most common sense"}

    # For each key in each letter case, the articles that have it and those that link it. For each candidate, its links,
    # those of them that are capitalised in prose, and whether the key is one of the entity's titles.
    yield from _vector_checks(arrays, "<i4", "seen", "linked", length=key_count * len(CASES))
    yield from _vector_checks(arrays, "<i4", "links", "capitalised", length=candidate_count)
    yield from _vector_checks(arrays, "?", "is_name", length=candidate_count)

    # The link graph's `inlinks` are the articles that link to each entity, in CSR form, cut short if there are many.
    # `degree` is their full count. `hidden` marks the articles that were held out. `words` is explained below.
    yield from _vector_checks(arrays, "<i4", "degree", length=entity_count)
    yield from _vector_checks(arrays, "<i8", "inlink_starts", length=entity_count + 1)
    yield from _vector_checks(arrays, "<i4", "words", "suffixes", "inlinks")
    yield from _vector_checks(arrays, "?", "hidden")
    yield from wikifier_value_checks(wikifier)  # The graph's positions are in range, and no count is negative.

    # `words` has counts of context words, indexed by the top bits of a hash. So its length is a power of two.
    yield "words", len(arrays["words"]) > 1 and len(arrays["words"]).bit_count() == 1
    yield "suffixes", len(arrays["suffixes"]) > 0
    yield from _vector_checks(arrays, "<u8", "neighbours")  # empty, unless the wiki is large
    if "features" in wikifier.manifest:
        yield from _tree_checks(wikifier)
    if wikifier.manifest["lender"]:
        yield from _loan_checks(arrays, entity_count)


def check_table(path: Path, name: str) -> None:
    """Read a whole Parquet file, and raise ValueError if it is damaged. `name` is its name in the pack.

    The full validation is needed because Arrow does not otherwise check that a file's strings are UTF-8.
    """
    try:
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(_TABLE_BATCH_ROWS, use_threads=False):
            batch.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"its {name} cannot be read") from error
