"""Assembling a store from columns that stream past, without holding them in memory."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array, mapped_zeros, running_total, spill
from mboe_core.saving.drafts import Draft
from mboe_dictionaries.entities.arrays import append_columns, start_columns
from mboe_dictionaries.keys import KEY_VERSION, MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.index import build_index
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.stems import Affixes, Stems, no_word_forms
from mboe_dictionaries.store import write_store
from mboe_dictionaries.truecasing.case_tables import Casing

Batches = Iterable[pa.RecordBatch]


class Compiler:
    """Call `index_keys`, then `write`. The arrays are files in `scratch`, which the system pages in and out."""

    def __init__(self, lang: str, scratch: Path, earlier: Mapping[str, Array] | None = None) -> None:
        self._lang = lang
        self._scratch = scratch
        self._numbers = itertools.count()
        self._arrays = dict(earlier or no_word_forms())

    def zeros(self, count: int, dtype: type) -> Array:
        return mapped_zeros(self._scratch / f"array-{next(self._numbers)}", count, dtype)

    def index_keys(self, count: int, keys: Iterable[pa.Array]) -> None:
        """Number the keys, which arrive sorted by `forms_of`."""
        self._arrays |= build_index(self._lang, count, keys, self.zeros)._asdict()
        self._arrays |= build_boundaries(self._lang)._asdict()

    def add_word_forms(self, affixes: Affixes, stems: Stems) -> None:
        self._arrays |= affixes._asdict() | stems._asdict()

    def add_casing(self, casing: Casing) -> None:
        self._arrays |= casing._asdict()

    @property
    def matcher(self) -> Matcher:
        return Matcher.of(self._arrays)

    def add_keys(self, batches: Batches) -> None:
        """Rows of the three link probabilities of `Candidates`, and of candidates (a count), in key order."""
        exact = dict.fromkeys(("link_probability", "link_probability_caps"), np.float64)
        self._spill(batches, **exact, link_probability_inexact=np.float32, candidates=np.int32)
        self._add_starts()

    def add_candidates(self, batches: Batches) -> None:
        """Rows of entity (a position among the entities) and commonness, in key order, the most common first."""
        self._spill(batches, entity=np.int32, commonness=np.float64)

    def replace_candidates(self, batches: Iterable[Any]) -> None:
        """The columns of `add_candidates`, and for the same keys the `candidates` of `add_keys`."""
        self._spill(batches, entity=np.int32, commonness=np.float64, candidates=np.int32)
        self._add_starts()

    def add_entities(self, batches: Batches) -> Array:
        """Rows of page_id, qid (empty for none) and title. Return the page ids."""
        entities = Draft(self._scratch / "entities", {})
        start_columns(entities, page_id=np.int64, qid=str, title=str)
        for batch in batches:
            append_columns(entities, page_id=batch["page_id"], qid=batch["qid"], title=batch["title"])
        self._arrays |= {name: entities[name] for name in entities.manifest["arrays"]}
        return self._arrays["page_id"]

    def write(self, path: Path, fields: Mapping[str, Any]) -> None:
        settings = {"lang": self._lang, "key_version": KEY_VERSION, "max_key_characters": MAX_KEY_CHARACTERS}
        write_store(path, {**fields, **settings}, self._arrays)

    def _spill(self, batches: Iterable[Any], **dtypes: type) -> None:
        self._arrays |= spill(self._scratch, batches, dtypes)

    def _add_starts(self) -> None:
        self._arrays["starts"] = running_total(self._scratch / "starts", self._arrays.pop("candidates"), np.int32)
