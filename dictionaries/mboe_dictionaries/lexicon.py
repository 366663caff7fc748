"""A store by its numbers: keys, candidates and entities, for all that finds names in it."""

import zlib
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import expand_ranges
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native import strings
from mboe_core.native.frames import as_arrow, frame
from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import nearest_places
from mboe_core.native.string_views import string_views, taken_views
from mboe_core.qids import items_of
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.matcher.detection import Candidates
from mboe_dictionaries.matcher.index import hashes_in
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import Occurrences, Tokens, look_up, scan
from mboe_dictionaries.store import open_store
from mboe_dictionaries.truecasing.case_tables import Casing


class Scan(NamedTuple):
    data: Array
    tokens: Tokens
    occurrences: Occurrences

    def texts(self, first: Array, last: Array) -> pa.Array:
        return string_views(self.data, self.tokens.first_byte[first], self.tokens.last_byte[last - 1])

    def spans(self, first: Array, last: Array) -> pl.DataFrame:
        """The place and the text of runs of tokens."""
        start = self.tokens.start[first]
        stop = self.tokens.stop[last - 1]
        return frame({"start": start, "stop": stop, "text": self.texts(first, last)})

    def mention_spans(self, first: Array, last: Array, skipped: Array) -> pl.DataFrame:
        """The same without the characters of a prefix."""
        prefix = pl.Series(skipped)
        return self.spans(first, last).with_columns(pl.col("start") + prefix, pl.col("text").str.slice(prefix))


@kernel
def _find_candidates(starts: Array, entity: Array, keys: Array, entities: Array, out: Array) -> None:
    for row in range(len(keys)):
        if keys[row] >= 0 and entities[row] >= 0:
            for candidate in range(starts[keys[row]], starts[keys[row] + 1]):
                if entity[candidate] == entities[row]:
                    out[row] = candidate
                    break


class Lexicon:
    """An open store. Entities are numbered in the order of their page ids."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = open_store(path)
        self.lang = self._store.lang
        self.source: dict[str, Any] = {key: self._store.origin[key] for key in ("wiki", "date", "inputs")}
        arrays = self._arrays = self._store.arrays
        self.has_items = len(arrays["qid"]) > 0
        self.page_ids: Array = arrays["page_id"]
        self.matcher = Matcher.of(arrays)
        self._tokeniser = self.matcher.without_keys()
        self.candidates = Candidates._make(arrays[name] for name in Candidates._fields)
        self.casing = Casing._make(arrays[name] for name in Casing._fields)
        self._items_from: Lexicon | None = None

    def with_items_from(self, other: "Lexicon") -> "Lexicon":
        """The same store, in which each page has the QID that it has in the other."""
        lexicon = copy(self)
        lexicon._items_from = other
        vars(lexicon).pop("items", None)
        return lexicon

    @property
    def origin(self) -> dict[str, Any]:
        """The dump and the settings. Stores that share these differ only by the items that were known."""
        return self._store.origin

    @property
    def identity(self) -> str:
        """Changes with the dump, with the candidates, and with the QIDs that `mboe wikidata` adds later."""
        return self._store.identity

    def _strings(self, name: str) -> strings.Strings:
        return strings.Strings(self._arrays[name], self._arrays[f"{name}_offsets"])

    def scan(self, texts: pl.Series | pa.Array, with_keys: bool = True) -> Scan:
        packed = _packed(texts)
        matcher = self.matcher if with_keys else self._tokeniser
        return Scan(packed.data, *scan(matcher, self.candidates.link_probability_inexact, packed))

    def keys_of(self, phrases: pl.Series | pa.Array) -> Array:
        return look_up(self.matcher.keys, _packed(phrases))

    def hashes_of(self, phrases: pl.Series | pa.Array) -> Array:
        """The same for a phrase's spellings and cases. That of one token is its `word` in a scan."""
        return hashes_in(self.matcher.keys.alphabet, _packed(phrases), is_scrambled=True)

    @property
    def is_inflected(self) -> bool:
        return len(self.matcher.affixes.endings) > 0

    def entities_of(self, page_ids: Array) -> Array:
        """-1 for a page that is no candidate."""
        if not len(self.page_ids):
            return np.full(len(page_ids), -1, np.int32)
        places = nearest_places(self.page_ids, page_ids)
        return np.where(self.page_ids[places] == page_ids, places, -1).astype(np.int32)

    def candidates_of(self, keys: Array, entities: Array) -> Array:
        """The place of each pair among the candidates, or -1."""
        out = np.full(len(keys), -1, np.int32)
        pairs = strings.readonly(keys), strings.readonly(entities)
        _find_candidates(self.candidates.starts, self.candidates.entity, *pairs, out)
        return out

    def senses(self, phrases: pl.Series) -> pl.DataFrame:
        """Rows of text, entity, commonness, qid, title and page_id. A phrase's most common candidate is first."""
        keys = self.keys_of(phrases)
        stored = self.candidates
        rows = pl.DataFrame({"text": phrases, "first": stored.starts[keys], "last": stored.starts[keys + 1]})
        rows = rows.filter(keys >= 0).select("text", at=pl.int_ranges("first", "last")).explode("at").drop_nulls()
        entities = stored.entity[rows["at"].to_numpy()]
        commonness = stored.commonness[rows["at"].to_numpy()]
        return rows.drop("at").with_columns(entity=entities, commonness=commonness).hstack(self.describe(entities))

    def title_tokens(self, entities: Array) -> Tokens:
        data, offsets = self._strings("title")
        first = offsets[entities]
        last = offsets[entities + 1]
        starts = np.zeros(len(entities) + 1, np.int64)
        np.cumsum(last - first, out=starts[1:])
        titles = strings.Strings(strings.readonly(data[expand_ranges(first, last)[1]]), strings.readonly(starts))
        return scan(self._tokeniser, self.candidates.link_probability_inexact, titles)[0]

    def columns(self, entities: Array) -> dict[str, pa.Array]:
        """The qid, title and page_id of each. They are null for -1."""
        page_ids = self.page_ids.take(entities, mode="clip") if len(self.page_ids) else entities.astype(np.int64)
        holder = self
        theirs = entities
        if self._items_from is not None:
            holder = self._items_from
            theirs = np.where(entities >= 0, self._items_from.entities_of(page_ids), -1)
        return {
            "qid": taken_views(holder._strings("qid"), theirs, empty_is_null=True),
            "title": taken_views(self._strings("title"), entities, empty_is_null=True),
            "page_id": as_arrow(page_ids, entities >= 0),
        }

    def describe(self, entities: Array) -> pl.DataFrame:
        return frame(self.columns(entities))

    @cached_property
    def items(self) -> Array:
        """The number in each entity's QID, or 0."""
        if self._items_from is not None:
            theirs = self._items_from.entities_of(self.page_ids)
            return np.where(theirs >= 0, self._items_from.items[theirs], 0)
        return np.asarray(items_of(pl.Series(strings.to_arrow(self._strings("qid")))))

    def item_checksum(self) -> int:
        """It reads every QID."""
        return zlib.crc32(np.column_stack([self.page_ids, self.items]).data)


def open_lexicon(folder: DataFolder, lang: str) -> Lexicon:
    path = folder.store(lang)
    if not path.exists():
        raise folder.not_built(lang, "store")
    lexicon = kept_open(lambda: Lexicon(path), path)
    if lexicon.lang != lang:
        raise MboeError(f"{path} is the store of '{lexicon.lang}'. Name it {lexicon.lang}.lmdb.")
    return lexicon


def _packed(texts: pl.Series | pa.Array) -> strings.Strings:
    return strings.from_arrow(texts.to_arrow() if isinstance(texts, pl.Series) else texts)
