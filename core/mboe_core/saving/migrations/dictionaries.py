"""Upgrading the dictionaries that earlier releases saved.

- A *build* (a Wikipedia's tables) and `sitelinks` (a load of Wikidata) are folders. `upgrading.py` applies `STEPS`
  to a *draft*, a working copy of such a folder.
- A *store* is a language's dictionary of mentions, as named arrays (`store_checks.py` describes them). It is upgraded
  in memory: it is large, builds and fitted annotators share it, and the tables to make it again may be missing.
- A *pack* is a build in a form for downloading. Only its manifest changes, and in memory, because the pack may lie
  on someone else's server.

A *manifest* is the JSON description of any of these, and has the version under `format`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.saving.drafts import Draft
from mboe_core.saving.store_checks import STORE_DTYPES, TRUECASING_DTYPES, WORD_FORM_DTYPES, check_store


def _gain_checksums(_: Draft) -> None:
    """Change nothing. Version 1 differs only in that it may lack checksums, which every upgrade records at its end."""


STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("build", 1): _gain_checksums,
    ("sitelinks", 1): _gain_checksums,
}


Arrays = dict[str, Array]


def upgraded_store(manifest: dict[str, Any], arrays: Arrays, is_verified: bool) -> tuple[dict[str, Any], Arrays]:
    """Return a store's manifest and arrays in format 3.

    An older store has no checksums, so its array indices are validated instead, and damage raises ValueError.
    `is_verified` skips that for a store that has passed before.
    """
    if manifest["format"] == 3:
        return manifest, arrays
    if manifest["format"] == 1:
        arrays = arrays | _arrays_missing_from_format_1(arrays)
    # Format 2 left these out for a language that has no word forms.
    arrays = {name: _zeros(0, dtype) for name, dtype in WORD_FORM_DTYPES.items()} | arrays
    # Truecasing came with format 3. Empty tables turn it off.
    arrays |= {name: _zeros(0, dtype) for name, dtype in TRUECASING_DTYPES.items()}
    if not is_verified:
        check_store(arrays)
    return manifest | {"format": 3, "checksums": {}}, arrays


def _zeros(count: int, dtype: str) -> Array:
    """Return a read-only array of zeros. It takes no physical memory, since its pages are never written."""
    array = np.zeros(count, dtype)
    array.flags.writeable = False
    return array


def _arrays_missing_from_format_1(arrays: Arrays) -> Arrays:
    """Return stand-ins for the arrays that format 2 added in order to match spelling variants.

    Format 1 has one alphabet (its table of how characters fold), which reads no letter as another. That table serves as
    the `exact` one too, by which later formats tell a key's own letters from a variant's. So no match is ever a
    variant, and the zeros given for each key's hash of letters and its link probability as a variant decide nothing.

    A *key* is a normalised phrase, and `forms` has one hash for each. `masks` and `particles` help to find the
    boundaries of words, and may be empty.
    """
    key_count = len(arrays["forms"])
    sizes = {"letters": key_count, "link_probability_inexact": key_count, "masks": 0, "particles": 0}
    return {"exact": arrays["alphabet"]} | {name: _zeros(size, STORE_DTYPES[name]) for name, size in sizes.items()}


def upgraded_pack(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a pack's manifest in format 2, which lists the files of the archive. Format 1 always had one file."""
    if manifest["format"] == 1:
        return manifest | {"format": 2, "archive": ["language.bin"]}
    return manifest
