"""Assembling a store from columns that stream past, without holding them in memory."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_core import mapped
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_dictionaries.keys import KEY_VERSION, MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.index import build_index
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.stems import Affixes, Stems
from mboe_dictionaries.store import write_store

Batches = Iterable[pa.RecordBatch]


class Compiler:
    """Call `index_keys`, then `write`. The arrays are files in `scratch`, which the system pages in and out."""

    def __init__(self, lang: str, scratch: Path, earlier: Mapping[str, Array] | None = None) -> None:
        self._lang, self._scratch, self._numbers = lang, scratch, itertools.count()
        self._arrays = dict(earlier or {})

    def zeros(self, count: int, dtype: type) -> Array:
        return mapped.zeros(self._scratch / f"array-{next(self._numbers)}", count, dtype)

    def index_keys(self, count: int, keys: Iterable[pa.Array]) -> None:
        """Number the keys, which arrive sorted by `forms_of`."""
        self._arrays |= build_index(self._lang, count, keys, self.zeros)._asdict()
        self._arrays |= build_boundaries(self._lang)._asdict()

    def add_word_forms(self, affixes: Affixes, stems: Stems) -> None:
        self._arrays |= affixes._asdict() | stems._asdict()

    @property
    def matcher(self) -> Matcher:
        return Matcher.of(self._arrays)

    def add_keys(self, batches: Batches) -> None:
        """Rows of the three link probabilities of `Candidates`, and of candidates (a count), in key order."""
        exact = dict.fromkeys(("link_probability", "link_probability_caps"), np.float64)
        self._spill(batches, **exact, link_probability_inexact=np.float32, candidates=np.int32)
        self._arrays["starts"] = self._running_total(self._arrays.pop("candidates"), np.int32)

    def add_candidates(self, batches: Batches) -> None:
        """Rows of entity (a position among the entities) and commonness, in key order, the most common first."""
        self._spill(batches, entity=np.int32, commonness=np.float64)

    def replace_candidates(self, batches: Iterable[Any]) -> None:
        """The columns of `add_candidates`, and for the same keys the `candidates` of `add_keys`."""
        self._spill(batches, entity=np.int32, commonness=np.float64, candidates=np.int32)
        self._arrays["starts"] = self._running_total(self._arrays.pop("candidates"), np.int32)

    def add_entities(self, batches: Batches) -> Array:
        """Rows of page_id, qid (empty for none) and title. Return the page ids."""
        self._spill(map(_with_lengths, batches), page_id=np.int64, qid=np.uint8, title=np.uint8, **_LENGTHS)
        for name in ("qid", "title"):
            self._arrays[f"{name}_offsets"] = self._running_total(self._arrays.pop(f"{name}_length"), np.int64)
        return self._arrays["page_id"]

    def write(self, path: Path, fields: Mapping[str, Any]) -> None:
        settings = {"lang": self._lang, "key_version": KEY_VERSION, "max_key_characters": MAX_KEY_CHARACTERS}
        write_store(path, {**fields, **settings}, self._arrays)

    def _spill(self, batches: Iterable[Any], **dtypes: type) -> None:
        self._arrays |= mapped.spill(self._scratch, batches, dtypes)

    def _running_total(self, sizes: Array, dtype: type) -> Array:
        return mapped.running_total(self._scratch / f"array-{next(self._numbers)}", sizes, dtype)


_LENGTHS = {"qid_length": np.int32, "title_length": np.int32}


def _with_lengths(batch: pa.RecordBatch) -> dict[str, Any]:
    columns = {"page_id": batch["page_id"]}
    for name in ("qid", "title"):
        data, offsets = strings.from_arrow(batch[name])
        columns |= {name: data[offsets[0] : offsets[-1]], f"{name}_length": np.diff(offsets)}
    return columns
