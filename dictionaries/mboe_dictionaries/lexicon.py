"""`Lexicon`: one language's dictionary as numbered arrays, for all the code that finds names in text.

The arrays come from a *store*, the dictionary's memory-mapped file. Three things in it are named by their numbers, and
-1 stands for none:

- A *key* is a normalised phrase that the dictionary knows.
- An *entity* is a page that some key may refer to. Entities are numbered in the order of their page ids.
- A *candidate* pairs a key with an entity. Its *commonness* is the share of the key's links that lead to the entity.
  Key `k` has the candidates from `starts[k]` up to `starts[k + 1]` (CSR layout), the most common first.

An *item* is a Wikidata item, named by the number in its QID (17 for Q17).
"""

import zlib
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native import strings
from mboe_core.native.frames import as_arrow, frame
from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import clipped_searchsorted
from mboe_core.native.string_views import string_views, taken_views
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.matcher.detection import Candidates
from mboe_dictionaries.matcher.index import hashes_in
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import Occurrences, Tokens, look_up, scan
from mboe_dictionaries.store import open_store
from mboe_dictionaries.truecasing.case_tables import Casing


class Scan(NamedTuple):
    """The tokens of some texts, and the occurrences of keys among them.

    The methods take runs of tokens: arrays `first` and `last` of token numbers, where `last` is exclusive.
    """

    data: Array  # the UTF-8 bytes of all the texts
    tokens: Tokens
    occurrences: Occurrences

    def texts(self, first: Array, last: Array) -> pa.Array:
        """Return the text of each run of tokens."""
        return string_views(self.data, self.tokens.first_byte[first], self.tokens.last_byte[last - 1])

    def spans(self, first: Array, last: Array) -> pl.DataFrame:
        """Return a row of start, stop and text for each run of tokens. Offsets count code points in its document."""
        start = self.tokens.start[first]
        stop = self.tokens.stop[last - 1]
        return frame({"start": start, "stop": stop, "text": self.texts(first, last)})

    def mention_spans(self, first: Array, last: Array, skipped: Array) -> pl.DataFrame:
        """Return `spans`, with each run's first `skipped` characters left out: a prefix that is no part of its name."""
        prefix = pl.Series(skipped)
        return self.spans(first, last).with_columns(pl.col("start") + prefix, pl.col("text").str.slice(prefix))


@kernel
def _find_candidates(starts: Array, candidate_entities: Array, keys: Array, entities: Array, out: Array) -> None:
    """Write the number of the candidate that pairs `keys[i]` with `entities[i]` to `out[i]`, if there is one."""
    for i in range(len(keys)):
        if keys[i] >= 0 and entities[i] >= 0:
            for candidate in range(starts[keys[i]], starts[keys[i] + 1]):
                if candidate_entities[candidate] == entities[i]:
                    out[i] = candidate
                    break


class Lexicon:
    """An open store, with look-ups between phrases, keys, candidates and entities."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = open_store(path)
        self.lang = self._store.lang
        # The dump that the store was built from. Unlike `origin`, this leaves out the build's settings.
        self.source: dict[str, Any] = {key: self._store.origin[key] for key in ("wiki", "date", "inputs")}
        arrays = self._arrays = self._store.arrays
        self.has_items = len(arrays["qid"]) > 0  # whether any entity has a QID
        self.page_ids: Array = arrays["page_id"]  # [entities], ascending
        self.matcher = Matcher.of(arrays)  # the tables that find keys in a text
        self._tokeniser = self.matcher.without_keys()
        # Each key's link probabilities, and each candidate's entity and commonness.
        self.candidates = Candidates._make(arrays[name] for name in Candidates._fields)
        self.casing = Casing._make(arrays[name] for name in Casing._fields)  # the tables for truecasing
        self._items_from: Lexicon | None = None  # see `with_items_from`

    def with_items_from(self, other: "Lexicon") -> "Lexicon":
        """Return a copy of this lexicon that takes each page's QID from `other`, matching the pages by their ids."""
        lexicon = copy(self)
        lexicon._items_from = other
        # Forget the cached property, which has this store's own items.
        vars(lexicon).pop("items", None)
        return lexicon

    @property
    def origin(self) -> dict[str, Any]:
        """The dump and the settings of the build. Stores that share these differ only in their Wikidata items."""
        return self._store.origin

    @property
    def identity(self) -> str:
        """A fingerprint that changes with the dump, the candidates, and the QIDs that `mboe wikidata` adds later."""
        return self._store.identity

    def _strings(self, name: str) -> strings.Strings:
        """Return the column "qid" or "title", which has a string for each entity."""
        return strings.Strings(self._arrays[name], self._arrays[f"{name}_offsets"])

    def scan(self, texts: pl.Series | pa.Array, with_keys: bool = True) -> Scan:
        """Tokenise texts, and find every occurrence of a key in them. Without `with_keys`, only tokenise."""
        packed = _packed(texts)
        matcher = self.matcher if with_keys else self._tokeniser
        # The probabilities let `scan` drop the spelling variants and word forms that are hardly ever linked.
        return Scan(packed.data, *scan(matcher, self.candidates.link_probability_inexact, packed))

    def keys_of(self, phrases: pl.Series | pa.Array) -> Array:
        """Return the key of each whole phrase, or -1 if the dictionary lacks it."""
        return look_up(self.matcher.keys, _packed(phrases))

    def hashes_of(self, phrases: pl.Series | pa.Array) -> Array:
        """Return a hash of each phrase, which its spelling variants and casings share.

        The hash of a one-token phrase equals that token's `word` in a scan, since both get the final mixing of bits
        that `is_scrambled` asks for.
        """
        return hashes_in(self.matcher.keys.alphabet, _packed(phrases), is_scrambled=True)

    @property
    def is_inflected(self) -> bool:
        """Whether the build learned any endings that the language's names take."""
        return len(self.matcher.affixes.endings) > 0

    def entities_of(self, page_ids: Array) -> Array:
        """Return the entity of each page id, or -1 for a page that no key refers to."""
        if not len(self.page_ids):
            return np.full(len(page_ids), -1, np.int32)
        # This is `np.searchsorted`, except that an id past the end gets the last position.
        positions = clipped_searchsorted(self.page_ids, page_ids)
        return np.where(self.page_ids[positions] == page_ids, positions, -1).astype(np.int32)

    def candidates_of(self, keys: Array, entities: Array) -> Array:
        """Return the number of the candidate that pairs `keys[i]` with `entities[i]`, or -1 where there is none."""
        out = np.full(len(keys), -1, np.int32)
        # Inputs are always made read-only, so that numba compiles the kernel only once.
        pairs = strings.readonly(keys), strings.readonly(entities)
        _find_candidates(self.candidates.starts, self.candidates.entity, *pairs, out)
        return out

    def senses(self, phrases: pl.Series) -> pl.DataFrame:
        """Return a row of text, entity, commonness, qid, title and page_id for each candidate of each phrase.

        A phrase's most common candidate is first. A phrase that is not a key has no rows.
        """
        keys = self.keys_of(phrases)
        stored = self.candidates
        # The key -1 gets a meaningless range here, which the filter drops.
        ranges = pl.DataFrame({"text": phrases, "first": stored.starts[keys], "last": stored.starts[keys + 1]})
        ranges = ranges.filter(keys >= 0)
        rows = ranges.select("text", candidate=pl.int_ranges("first", "last")).explode("candidate").drop_nulls()
        candidates = rows["candidate"].to_numpy()
        entities = stored.entity[candidates]
        rows = rows.drop("candidate").with_columns(entity=entities, commonness=stored.commonness[candidates])
        return rows.hstack(self.describe(entities))

    @property
    def titles(self) -> strings.Strings:
        """The title of each entity."""
        return self._strings("title")

    def _page_ids_at(self, entities: Array) -> Array:
        """Return each entity's page id. The entity -1 gets an arbitrary one, which the caller must mask."""
        return self.page_ids.take(entities, mode="clip") if len(self.page_ids) else entities.astype(np.int64)

    def _qids_at(self, entities: Array) -> pa.Array:
        """Return each entity's QID, which is null if it has none or the entity is -1."""
        if self._items_from is None:
            return taken_views(self._strings("qid"), entities, empty_is_null=True)
        # After `with_items_from`, the QIDs are those of the same pages in the other lexicon.
        source_entities = np.where(entities >= 0, self._items_from.entities_of(self._page_ids_at(entities)), -1)
        return taken_views(self._items_from._strings("qid"), source_entities, empty_is_null=True)

    def columns(self, entities: Array) -> dict[str, pa.Array]:
        """Return the columns qid, title and page_id of some entities. All three are null for the entity -1."""
        return {
            "qid": self._qids_at(entities),
            "title": taken_views(self._strings("title"), entities, empty_is_null=True),
            "page_id": as_arrow(self._page_ids_at(entities), present=entities >= 0),
        }

    def page_of(self, entity: int) -> tuple[str | None, str | None, int | None]:
        """Return one row of `columns` as plain values, which for a few entities is much faster."""
        if entity < 0:
            return None, None, None
        page_id = int(self.page_ids[entity])
        if self._items_from is None:
            qid = self._string_at("qid", entity)
        else:
            qid = self._items_from.page_of(self._items_from.entities_of(np.array([page_id]))[0])[0]
        return qid, self._string_at("title", entity), page_id

    def _string_at(self, name: str, entity: int) -> str | None:
        data, offsets = self._strings(name)
        return data[offsets[entity] : offsets[entity + 1]].tobytes().decode() or None

    def describe(self, entities: Array) -> pl.DataFrame:
        """Return a row of qid, title and page_id for each entity, with nulls for -1."""
        return frame(self.columns(entities))

    @cached_property
    def items(self) -> Array:
        """[entities]: the number in each entity's QID, or 0 if it has none."""
        return self.items_at(np.arange(len(self.page_ids)))

    def items_at(self, entities: Array) -> Array:
        """Return the number in each of these entities' QIDs, or 0. This avoids polars, for forked processes."""
        import pyarrow.compute as pc

        qids = self._qids_at(entities).cast(pa.large_string())
        return np.asarray(pc.utf8_slice_codeunits(qids, 1).cast(pa.int64()).fill_null(0))

    def item_checksum(self) -> int:
        """Return a checksum of which page has which item. This reads every QID in the store."""
        return zlib.crc32(np.column_stack([self.page_ids, self.items]).data)


def open_lexicon(folder: DataFolder, lang: str) -> Lexicon:
    """Return a language's lexicon from a data folder. A process opens it once, and again after a rebuild."""
    path = folder.store(lang)
    if not path.exists():
        raise folder.not_built(lang, "store")
    # `kept_open` caches the result until the file changes.
    lexicon = kept_open(lambda: Lexicon(path), path)
    if lexicon.lang != lang:
        raise MboeError(f"{path} is the store of '{lexicon.lang}'. Name it {lexicon.lang}.lmdb.")
    return lexicon


def _packed(texts: pl.Series | pa.Array) -> strings.Strings:
    """Return texts as UTF-8 bytes and offsets, which is the form that kernels take."""
    return strings.from_arrow(texts.to_arrow() if isinstance(texts, pl.Series) else texts)
