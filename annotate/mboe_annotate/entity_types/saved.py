"""Reading the entity types that `mboe fit types` saved, and filtering rows by type.

A *kind* is the number of a type (see `kinds.py`), and an *item* is the number in a Wikidata QID. Pages are looked up by
page id, so the types outlast a rebuild of the wiki. `positions` finds values in a sorted array, and gives -1 for a
missing one. The saved arrays are:

    page_ids                    sorted; the arrays on the next three lines have an entry for each
    kinds, sources, confidence  the page's kind, where that came from, and its probability
    links                       how often the page is linked
    describes_people            the share of those links that are in the openings of people's articles, in 255ths
    items, item_rows            the sorted items, and the position of each one's page
    surnames                    the sorted hashes of people's short names; the next line has an entry for each
    bearers, bearer_shares, bearer_links
                                the person whom the name most often means: their page id, their share of the name's
                                links, and the number of links to their page
    shortened_lengths           sorted: the lengths of the people's names without spaces that this wiki shortens
    given_names, honorifics     sorted hashes of words
    beside_people               a bit for each slot of hashed context words: whether they mostly stand beside people
    kinds_inside, kinds_beside, kinds_beside_bigrams
                                naive Bayes tables for the words in a name, and the words and bigrams beside it. Each is
                                [slots, kinds], flattened, and holds ODDS_STEPS * log(P(kind | feature) / P(kind))
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import COMMON, NAMES, PREDICTED_KIND_COUNT, SOURCES, UNKNOWN
from mboe_annotate.fits.saved import NotFitted, is_fitted, open_saved
from mboe_annotate.methods import NO_TYPE, TYPES
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.native.strings import readonly
from mboe_core.qids import items_of
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.own_names.reading import OwnNames


def names_of(kinds: Array) -> pl.Series:
    """Return each kind's type, such as "PER". It is null for a common concept, and for UNKNOWN."""
    # UNKNOWN is -1, so it selects the extra None at the end.
    return pl.Series("type", [*NAMES, None], pl.String).gather(kinds.astype(np.int32))


def take_or(values: Array, rows: Array, missing: float) -> Array:
    """Return `values[rows]`, with `missing` wherever the row is -1."""
    return np.where(rows >= 0, values[rows], missing) if len(values) else np.full(len(rows), missing)


class NameStatistics(NamedTuple):
    """The saved arrays from which the linker's kernels tell what a name is, by its words and those beside it."""

    surnames: Array
    bearers: Array
    bearer_shares: Array
    bearer_links: Array
    shortened_lengths: Array
    given_names: Array
    honorifics: Array
    beside_people: Array
    kinds_inside: Array
    kinds_beside: Array
    kinds_beside_bigrams: Array


class EntityTypes:
    """One language's entity types and statistics of names."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        """`arrays` is as listed above."""
        self._arrays = arrays

    @classmethod
    def of(cls, saved: Artifact) -> "EntityTypes":
        """Wrap an opened fit of types."""
        return cls(saved.arrays)

    @property
    def name_statistics(self) -> NameStatistics:
        return NameStatistics._make(readonly(self._arrays[name]) for name in NameStatistics._fields)

    def by_entity(self, array: str, page_ids: Array, missing: int) -> Array:
        """Return the array "kinds" or "describes_people" with an entry for each of a lexicon's `page_ids`.

        That is the saved array itself, unless the types were fitted on another build.
        """
        values = self._arrays[array]
        if not np.array_equal(page_ids, self._arrays["page_ids"]):
            values = take_or(values, positions(self._arrays["page_ids"], page_ids), missing).astype(values.dtype)
        return readonly(values)

    def kinds(self, page_ids: Array) -> Array:
        """Return each page's kind. A page that the fit lacks is COMMON."""
        return take_or(self._arrays["kinds"], positions(self._arrays["page_ids"], page_ids), COMMON).astype(np.int8)

    def names(self, page_ids: pl.Series) -> pl.Series:
        """Return each page's type, such as "PER", or null."""
        return names_of(self.kinds(page_ids.fill_null(-1).to_numpy()))

    def confidence(self, page_ids: Array) -> Array:
        """Return the confidence in each page's kind, or 0 for a page that the fit lacks."""
        return take_or(self._arrays["confidence"], positions(self._arrays["page_ids"], page_ids), 0)

    def sources(self, page_ids: pl.Series) -> pl.Series:
        """Return where each page's type came from, such as "infobox", or null for a page that the fit lacks."""
        rows = positions(self._arrays["page_ids"], page_ids.fill_null(-1).to_numpy())
        return pl.Series("type_source", [*SOURCES, None]).gather(take_or(self._arrays["sources"], rows, len(SOURCES)))

    def of_items(self, array: str, items: Array, missing: float) -> Array:
        """Look items up in the array "kinds", "confidence" or "links". An item with no page here gives `missing`."""
        rows = take_or(self._arrays["item_rows"], positions(self._arrays["items"], items), -1)
        return take_or(self._arrays[array], rows, missing)


# A stand-in for types that are not fitted. Its hashed tables need one slot, which gives no evidence.
NO_TYPES = EntityTypes(
    dict.fromkeys(("page_ids", "bearers"), np.zeros(0, np.int64))
    | dict.fromkeys(("surnames", "given_names", "honorifics"), np.zeros(0, np.uint64))
    | dict.fromkeys(("kinds_inside", "kinds_beside", "kinds_beside_bigrams"), np.zeros(PREDICTED_KIND_COUNT, np.int8))
    | {"kinds": np.zeros(0, np.int8), "describes_people": np.zeros(0, np.uint8), "beside_people": np.zeros(1, np.uint8)}
    | dict.fromkeys(("bearer_links", "shortened_lengths"), np.zeros(0, np.int32))
    | {"bearer_shares": np.zeros(0, np.float32)}
)


def open_types(folder: DataFolder, lang: str) -> EntityTypes | None:
    """Return a language's types, or None if they are not fitted. They are cached until they are fitted again."""
    if not is_fitted(folder, lang, "types"):
        return None
    path = folder.annotator(lang, "types")
    return kept_open(lambda: EntityTypes.of(open_saved(folder, lang, "types")), path / MANIFEST)


def with_types(folder: DataFolder, rows: pl.DataFrame) -> pl.DataFrame:
    """Add `type` and `type_source` to rows that have lang and page_id. They are null where types are not fitted."""
    names = pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias("type")
    sources = pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias("type_source")
    for lang in rows["lang"].drop_nulls().unique():
        if types := open_types(folder, lang):
            in_lang = (rows["lang"] == lang).arg_true()
            page_ids = rows["page_id"].gather(in_lang)
            names.scatter(in_lang, types.names(page_ids))
            sources.scatter(in_lang, types.sources(page_ids))
    return rows.with_columns(names, sources)


def types_by_qid(folder: DataFolder, qids: pl.Series) -> pl.Series:
    """Return each QID's type from the first language that has the item, trying English first, or else null."""
    items = items_of(qids).to_numpy()  # 0 for anything that is not a QID
    kinds = np.full(len(qids), UNKNOWN)
    if not items.any():
        return names_of(kinds)
    for lang in sorted(folder.stores(), key=lambda code: code != "en"):  # the languages that have a dictionary
        if types := open_types(folder, lang):
            kinds = np.where(kinds == UNKNOWN, types.of_items("kinds", items, UNKNOWN), kinds)
    return names_of(kinds)


def parse_types(
    given: str | Sequence[str], own_names: OwnNames | None = None, accepts_any: bool = False
) -> tuple[str, ...]:
    """Parse a user's choice of types, such as "per", "PER,ORG" or a list, into distinct names in upper case.

    A type must be a standard one or occur in the user's own dictionary, `own_names`, unless `accepts_any` is set.
    """
    values = [given] if isinstance(given, str) else given
    parts = (part.strip() for value in values for part in str(value).split(","))
    chosen = tuple(dict.fromkeys(part.upper() for part in parts if part))
    own_types = sorted(set(own_names.types.values()) - set(TYPES)) if own_names else []
    known = [*TYPES, *own_types, NO_TYPE]  # NO_TYPE is "none", which chooses the rows that have no type
    if not accepts_any:
        unknown = [name for name in chosen if name not in map(str.upper, known)]
        if unknown:
            raise MboeError(f"Unknown type {unknown[0][:60]!r}. Use {', '.join(known[:20])}.")
    return chosen


def has_chosen_type(types: Iterable[str | None], chosen: tuple[str, ...]) -> Array:
    """Return whether each type is among the result of `parse_types`. If that is empty, all are."""
    return np.array([not chosen or (name or NO_TYPE).upper() in chosen for name in types], np.bool_)


def filter_by_type(rows: pl.DataFrame, chosen: tuple[str, ...]) -> pl.DataFrame:
    """Keep the rows whose `type` is among the result of `parse_types`, or all the rows if that is empty."""
    return rows.filter(pl.col("type").fill_null(NO_TYPE).str.to_uppercase().is_in(chosen)) if chosen else rows


def types_missing_error(folder: DataFolder, lang: str) -> NotFitted:
    """Return the error to raise when a language needs types that are not fitted."""
    command = folder.command(f"fit types --lang {lang}")
    return NotFitted(f"The entities of '{lang}' have no types yet in {folder.root}. Run {command}.", command)
