"""A language's fitted types at work. Pages go by their ids, so the types outlast a rebuild.

Keeping to some types.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mboe_annotate.entity_types.context_words import AFTER, BEFORE
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, NAMES, ODDS_STEPS, PER, SOURCES, UNKNOWN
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
    """UNKNOWN has none, like a common concept."""
    return pl.Series("type", [*NAMES, None], pl.String).gather(kinds.astype(np.int32))


def taken(values: Array, rows: Array, missing: float) -> Array:
    """The values at some rows, of which -1 is none."""
    return np.where(rows >= 0, values[rows], missing) if len(values) else np.full(len(rows), missing)


class EntityTypes:
    def __init__(self, arrays: Mapping[str, Array], patterns: Patterns) -> None:
        self._arrays = arrays
        self.short_names = ShortNames(patterns)

    @classmethod
    def of(cls, saved: Artifact) -> "EntityTypes":
        return cls(saved.arrays, saved.manifest["short_names"])

    def kinds(self, page_ids: Array) -> Array:
        """A page that is newer than the fit is COMMON. An empty table knows nothing of any page."""
        known = self._arrays["page_ids"]
        missing = COMMON if len(known) else UNKNOWN
        return taken(self._arrays["kinds"], positions(known, page_ids), missing).astype(np.int8)

    def names(self, page_ids: pl.Series) -> pl.Series:
        return names_of(self.kinds(page_ids.fill_null(-1).to_numpy()))

    def confidence(self, page_ids: Array) -> Array:
        return taken(self._arrays["confidence"], positions(self._arrays["page_ids"], page_ids), 0)

    def describes_people(self, page_ids: Array) -> Array:
        """The share of each page's links that are in the leads of people's articles."""
        return taken(self._arrays["describes_people"], positions(self._arrays["page_ids"], page_ids), 0) / 255

    def sources(self, page_ids: pl.Series) -> pl.Series:
        rows = positions(self._arrays["page_ids"], page_ids.fill_null(-1).to_numpy())
        return pl.Series("type_source", [*SOURCES, None]).gather(taken(self._arrays["sources"], rows, len(SOURCES)))

    def of_items(self, array: str, items: Array, missing: float) -> Array:
        """Their `kinds`, `confidence` or `links`."""
        rows = taken(self._arrays["item_rows"], positions(self._arrays["items"], items), -1)
        return taken(self._arrays[array], rows, missing)

    def bearers(self, hashes: Array) -> tuple[Array, Array, Array]:
        """For short forms, the page id of the person with most of their links, or -1; that share; and those links."""
        rows = positions(self._arrays["surnames"], hashes)
        arrays = self._arrays
        return (
            taken(arrays["bearers"], rows, -1),
            taken(arrays["bearer_shares"], rows, 0),
            taken(arrays["bearer_links"], rows, 0),
        )

    def is_given_name(self, hashes: Array) -> Array:
        return np.asarray(positions(self._arrays["given_names"], hashes) >= 0)

    def is_honorific(self, hashes: Array) -> Array:
        return np.asarray(positions(self._arrays["honorifics"], hashes) >= 0)

    def tells_of_person(self, words: Array) -> Array:
        """For hashes from `words_beside`."""
        bits = self._arrays["beside_people"]
        return np.asarray(bits[(words >> 3) % len(bits)] << (words & 7) & 0b10000000 > 0)

    def _lifts(self, name: str, hashes: Array) -> Array:
        table = self._arrays[name].reshape(-1, CALENDAR)
        return np.asarray(np.add.reduce(table.take(hashes % len(table), 0), 1, np.float32) / ODDS_STEPS)

    def lifts_beside(self, words: Array) -> Array:
        """For rows from `words_beside`, the logarithm of how much likelier they make each kind."""
        return self._lifts("kinds_beside", words[:, BEFORE : AFTER + 1 : AFTER])

    def chances(self, inside: Array, lifts: Array | int, is_person: Array | bool) -> Array:
        """The probability of each kind, for rows from `words_inside` and from `lifts_beside`."""
        # A name's last word and its ending say much the same, as do its first and last if it has one. So each has half.
        odds = np.exp(self._lifts("kinds_inside", inside) / 2 + lifts)
        odds[is_person] = np.arange(CALENDAR) == PER
        return np.asarray(odds / np.add.reduce(odds, 1, keepdims=True))


_UNTAUGHT = {"beside_people": np.zeros(1, np.uint8)} | dict.fromkeys(
    ("kinds_inside", "kinds_beside"), np.zeros(CALENDAR, np.int8)
)
NO_TYPES = EntityTypes(defaultdict(lambda: np.empty(0, np.int64), _UNTAUGHT), {})


def open_types(folder: DataFolder, lang: str) -> EntityTypes | None:
    if not is_fitted(folder, lang, "types"):
        return None
    path = folder.annotator(lang, "types")
    return kept_open(lambda: EntityTypes.of(open_saved(folder, lang, "types")), path / MANIFEST)


def with_types(folder: DataFolder, rows: pl.DataFrame) -> pl.DataFrame:
    """Add `type` and `type_source` to rows of lang and page_id. They are null where types are not fitted."""
    columns = [pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias(name) for name in ("type", "type_source")]
    for lang in rows["lang"].drop_nulls().unique():
        if types := open_types(folder, lang):
            in_lang = (rows["lang"] == lang).arg_true()
            for column, values in zip(columns, (types.names, types.sources), strict=True):
                column.scatter(in_lang, values(rows["page_id"].gather(in_lang)))
    return rows.with_columns(columns)


def types_by_qid(folder: DataFolder, qids: pl.Series) -> pl.Series:
    """For items that a wiki may lack: the type that any language has, English first."""
    items = items_of(qids).to_numpy()
    kinds = np.full(len(qids), UNKNOWN)
    for lang in sorted(folder.stores(), key=lambda code: code != "en") if items.any() else ():
        if types := open_types(folder, lang):
            kinds = np.where(kinds == UNKNOWN, types.of_items("kinds", items, UNKNOWN), kinds)
    return names_of(kinds)


def chosen_types(
    given: str | Sequence[str], own_names: OwnNames | None = None, is_open: bool = False
) -> tuple[str, ...]:
    """From `per`, `PER,ORG` or a list. The user's own names may have types of their own."""
    parts = (part.strip() for text in ([given] if isinstance(given, str) else given) for part in str(text).split(","))
    chosen = tuple(dict.fromkeys(part.upper() for part in parts if part))
    known = [*TYPES, *sorted(set(own_names.types.values()) - set(TYPES) if own_names else ()), NO_TYPE]
    if not is_open and (unknown := [name for name in chosen if name not in map(str.upper, known)]):
        raise MboeError(f"Unknown type {unknown[0][:60]!r}. Use {', '.join(known[:20])}.")
    return chosen


def of_types(rows: pl.DataFrame, chosen: tuple[str, ...]) -> pl.DataFrame:
    return rows.filter(pl.col("type").fill_null(NO_TYPE).str.to_uppercase().is_in(chosen)) if chosen else rows


def without_types(folder: DataFolder, lang: str) -> NotFitted:
    command = folder.command(f"fit types --lang {lang}")
    return NotFitted(f"The entities of '{lang}' have no types yet in {folder.root}. Run {command}.", command)
