"""Assembling a store from batches of columns, without holding them in memory.

A *store* is the file that holds one language's dictionary as named arrays (see `store.py`). A *key* is a normalised
phrase, an *entity* is a page that some key may refer to, and a *candidate* pairs the two. Keys and entities are named
by their numbers. The candidates are in CSR layout: key `k` has those from `starts[k]` up to `starts[k + 1]`.
"""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array, mapped_zeros, running_total, spill
from mboe_core.saving.drafts import Draft
from mboe_dictionaries.entities.arrays import spill_columns
from mboe_dictionaries.keys import KEY_VERSION, MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.index import build_index
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.stems import Affixes, Stems, no_word_forms
from mboe_dictionaries.store import write_store
from mboe_dictionaries.truecasing.case_tables import Casing

Batches = Iterable[pa.RecordBatch]


class Compiler:
    """Collects a store's arrays, and writes them.

    For a new store, call `index_keys`, then the `add_` methods, then `write`. To change a store, pass its arrays as
    `earlier`, and replace only some. Large arrays are memory-mapped files in the folder `scratch`.
    """

    def __init__(self, lang: str, scratch: Path, earlier: Mapping[str, Array] | None = None) -> None:
        self._lang = lang
        self._scratch = scratch
        self._file_numbers = itertools.count()  # to give each scratch file of `zeros` its own name
        # The store's arrays so far, by name. Those of word forms start empty, since a language may have none.
        self._arrays = dict(earlier or no_word_forms())

    def zeros(self, count: int, dtype: type) -> Array:
        """Allocate an array of zeros as a new memory-mapped file in the scratch folder."""
        return mapped_zeros(self._scratch / f"array-{next(self._file_numbers)}", count, dtype)

    def index_keys(self, count: int, keys: Iterable[pa.Array]) -> None:
        """Build the matcher's index of `count` keys, and add the language's rules on where a mention may start and end.

        The keys must arrive sorted by their hashes from `matcher.index.forms_of`. That order gives them their numbers.
        """
        self._arrays |= build_index(self._lang, count, keys, self.zeros)._asdict()
        self._arrays |= build_boundaries(self._lang)._asdict()

    def add_word_forms(self, affixes: Affixes, stems: Stems) -> None:
        """Add the arrays with which the matcher finds keys that have a prefix or other endings."""
        self._arrays |= affixes._asdict() | stems._asdict()

    def add_casing(self, casing: Casing) -> None:
        """Add the tables for truecasing."""
        self._arrays |= casing._asdict()

    @property
    def matcher(self) -> Matcher:
        """A matcher over the arrays so far. It works once `index_keys` has been called."""
        return Matcher.of(self._arrays)

    def add_keys(self, batches: Batches) -> None:
        """Add a row for each key, in key order: its three link probabilities."""
        self._spill(
            batches,
            link_probability=np.float64,
            link_probability_caps=np.float64,  # for the key written in capitals
            link_probability_inexact=np.float32,  # for its spelling variants and word forms
        )

    def add_candidates(self, batches: Iterable[Any]) -> None:
        """Add the candidates, in key order, with each key's most common first.

        A batch maps `entity` (its number) and `commonness` to an entry for each candidate, and `candidates` to the
        number of them that each of the batch's keys has.
        """
        self._spill(batches, entity=np.int32, commonness=np.float64, candidates=np.int32)
        self._arrays["starts"] = running_total(self._scratch / "starts", self._arrays.pop("candidates"), np.int32)

    def add_entities(self, batches: Batches) -> Array:
        """Add rows of page_id, qid (empty for none) and title, in the order of page ids. Return all the page ids."""
        # A `Draft` is a folder of arrays that grow on disk. Each column of strings also gets an array of offsets.
        entities = Draft(self._scratch / "entities", manifest={})
        spill_columns(entities, batches, page_id=np.int64, qid=str, title=str)
        # The draft's manifest now lists all those arrays, and indexing the draft maps one into memory.
        self._arrays |= {name: entities[name] for name in entities.manifest["arrays"]}
        return self._arrays["page_id"]

    def write(self, path: Path, fields: Mapping[str, Any]) -> None:
        """Write the store. `fields` go into its manifest, to say where it came from."""
        settings = {"lang": self._lang, "key_version": KEY_VERSION, "max_key_characters": MAX_KEY_CHARACTERS}
        write_store(path, {**fields, **settings}, self._arrays)

    def _spill(self, batches: Iterable[Any], **dtypes: type) -> None:
        """Concatenate each named column of the batches into a scratch file, and add that as an array of the store."""
        self._arrays |= spill(self._scratch, batches, dtypes)
