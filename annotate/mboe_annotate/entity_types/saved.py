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
    given_names, honorifics     sorted hashes of words
    beside_people               a bit for each slot of hashed context words: whether they mostly stand beside people
    kinds_inside, kinds_beside  naive Bayes tables for the words in a name and beside it. Each is [slots, kinds],
                                flattened, and holds ODDS_STEPS * log(P(kind | feature) / P(kind))
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mboe_annotate.entity_types.context_words import AFTER, BEFORE
from mboe_annotate.entity_types.kinds import COMMON, NAMES, ODDS_STEPS, PER, PREDICTED_KIND_COUNT, SOURCES, UNKNOWN
from mboe_annotate.entity_types.name_parts import Patterns, ShortNames
from mboe_annotate.fits.saved import NotFitted, is_fitted, open_saved
from mboe_annotate.methods import NO_TYPE, TYPES
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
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


class EntityTypes:
    """One language's entity types and statistics of names."""

    def __init__(self, arrays: Mapping[str, Array], patterns: Patterns) -> None:
        """`arrays` is as listed above. `patterns` says how this wiki shortens names, as "Marie Curie" to "Curie"."""
        self._arrays = arrays
        self.short_names = ShortNames(patterns)

    @classmethod
    def of(cls, saved: Artifact) -> "EntityTypes":
        """Wrap an opened fit of types."""
        return cls(saved.arrays, saved.manifest["short_names"])

    def kinds(self, page_ids: Array) -> Array:
        """Return each page's kind. A page that the fit lacks is COMMON, or UNKNOWN if there are no types at all."""
        known = self._arrays["page_ids"]
        missing = COMMON if len(known) else UNKNOWN
        return take_or(self._arrays["kinds"], positions(known, page_ids), missing).astype(np.int8)

    def names(self, page_ids: pl.Series) -> pl.Series:
        """Return each page's type, such as "PER", or null."""
        return names_of(self.kinds(page_ids.fill_null(-1).to_numpy()))

    def confidence(self, page_ids: Array) -> Array:
        """Return the confidence in each page's kind, or 0 for a page that the fit lacks."""
        return take_or(self._arrays["confidence"], positions(self._arrays["page_ids"], page_ids), 0)

    def describes_people(self, page_ids: Array) -> Array:
        """Return the share of the links to each page that are in the openings of people's articles.

        The share is high for a concept that says what people are, such as "composer".
        """
        return take_or(self._arrays["describes_people"], positions(self._arrays["page_ids"], page_ids), 0) / 255

    def sources(self, page_ids: pl.Series) -> pl.Series:
        """Return where each page's type came from, such as "infobox", or null for a page that the fit lacks."""
        rows = positions(self._arrays["page_ids"], page_ids.fill_null(-1).to_numpy())
        return pl.Series("type_source", [*SOURCES, None]).gather(take_or(self._arrays["sources"], rows, len(SOURCES)))

    def of_items(self, array: str, items: Array, missing: float) -> Array:
        """Look items up in the array "kinds", "confidence" or "links". An item with no page here gives `missing`."""
        rows = take_or(self._arrays["item_rows"], positions(self._arrays["items"], items), -1)
        return take_or(self._arrays[array], rows, missing)

    def likeliest_people(self, hashes: Array) -> tuple[Array, Array, Array]:
        """Look up the hashes of short names, such as "Curie", and return the person whom each most often means.

        The three arrays are that person's page id (or -1), the person's share of the name's links, and the number of
        links to the person's page.
        """
        rows = positions(self._arrays["surnames"], hashes)
        arrays = self._arrays
        return (
            take_or(arrays["bearers"], rows, -1),
            take_or(arrays["bearer_shares"], rows, 0),
            take_or(arrays["bearer_links"], rows, 0),
        )

    def is_given_name(self, hashes: Array) -> Array:
        """Return whether each word, given by its hash, is one that opens people's names."""
        return np.asarray(positions(self._arrays["given_names"], hashes) >= 0)

    def is_honorific(self, hashes: Array) -> Array:
        """Return whether each word, given by its hash, is among the honorifics that `rules.toml` lists."""
        return np.asarray(positions(self._arrays["honorifics"], hashes) >= 0)

    def is_person_cue(self, words: Array) -> Array:
        """Return whether each context word or bigram, given by its hash, mostly stands beside people's names."""
        bits = self._arrays["beside_people"]  # packed eight to a byte, the highest bit first
        # A hash's three lowest bits choose the bit, and the rest choose the byte.
        byte = bits[(words >> 3) % len(bits)]
        bit = (byte << (words & 7)) & 0b10000000
        return np.asarray(bit > 0)

    def _summed_log_ratios(self, table_name: str, hashes: Array) -> Array:
        """Look [spans, features] hashes up in a naive Bayes table, and return the sum over features: [spans, kinds]."""
        table = self._arrays[table_name].reshape(-1, PREDICTED_KIND_COUNT)
        by_feature = table.take(hashes % len(table), axis=0)
        return np.asarray(np.add.reduce(by_feature, axis=1, dtype=np.float32) / ODDS_STEPS)

    def context_log_ratios(self, words: Array) -> Array:
        """Return [spans, kinds]: the log of how much likelier the words just before and after a span make each kind.

        `words` [spans, 4] has the hashes of the word before each span, the bigram before it, and the same two after it.
        """
        # BEFORE is 0 and AFTER is 2, so this slice is a view of the two single words, without the bigrams.
        adjacent_words = words[:, BEFORE : AFTER + 1 : AFTER]
        return self._summed_log_ratios("kinds_beside", adjacent_words)

    def kind_probabilities(self, inside: Array, context_log_ratios: Array | int, is_person: Array | bool) -> Array:
        """Return [spans, kinds]: the probability of each kind for each name, by naive Bayes with a uniform prior.

        `inside` [spans, 4] has the hashes of each name's first token, last token, last four bytes and token count.
        `context_log_ratios` is from the method of that name, or is 0 to ignore the context. The spans that `is_person`
        marks are certain to be PER.
        """
        # The features of a name are far from independent: its last word and its ending say much the same, and a name of
        # one word has that word as both its first and its last. So each counts for half.
        odds = np.exp(self._summed_log_ratios("kinds_inside", inside) / 2 + context_log_ratios)
        odds[is_person] = np.arange(PREDICTED_KIND_COUNT) == PER  # one-hot
        return np.asarray(odds / np.add.reduce(odds, 1, keepdims=True))


# Hashed tables need at least one slot. These have one, which gives no evidence.
_NEUTRAL_TABLES = {
    "beside_people": np.zeros(1, np.uint8),
    "kinds_inside": np.zeros(PREDICTED_KIND_COUNT, np.int8),
    "kinds_beside": np.zeros(PREDICTED_KIND_COUNT, np.int8),
}
# A stand-in for types that are not fitted. Every other array of it is empty.
NO_TYPES = EntityTypes(defaultdict(lambda: np.empty(0, np.int64), _NEUTRAL_TABLES), {})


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


def filter_by_type(rows: pl.DataFrame, chosen: tuple[str, ...]) -> pl.DataFrame:
    """Keep the rows whose `type` is among the result of `parse_types`, or all the rows if that is empty."""
    return rows.filter(pl.col("type").fill_null(NO_TYPE).str.to_uppercase().is_in(chosen)) if chosen else rows


def types_missing_error(folder: DataFolder, lang: str) -> NotFitted:
    """Return the error to raise when a language needs types that are not fitted."""
    command = folder.command(f"fit types --lang {lang}")
    return NotFitted(f"The entities of '{lang}' have no types yet in {folder.root}. Run {command}.", command)
