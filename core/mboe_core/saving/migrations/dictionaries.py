"""The steps for builds, and for loads of Wikidata.

Older stores, which are upgraded in memory: they are large, shared by builds and fits, and may have no tables.

They have no checksums, so their positions are checked.

The step for packs. Only the manifest changes, and in memory, because a pack may lie on someone else's server.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.saving.drafts import Draft
from mboe_core.saving.store_checks import OF_CASE, OF_WORD_FORMS, TYPES, check_store


def _gain_checksums(_: Draft) -> None:
    """Version 1 differs only in that it may have no checksums, and finishing the draft records them."""


STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("build", 1): _gain_checksums,
    ("sitelinks", 1): _gain_checksums,
}


Arrays = dict[str, Array]


def upgraded_store(manifest: dict[str, Any], arrays: Arrays, is_verified: bool) -> tuple[dict[str, Any], Arrays]:
    """In format 3. Unless it has been verified before, an older one that is damaged raises ValueError."""
    if manifest["format"] == 3:
        return manifest, arrays
    if manifest["format"] == 1:
        arrays = arrays | _without_spelling_rules(arrays)
    # Format 2 left these out for a language that has no word forms.
    arrays = {name: _zeros(0, dtype) for name, dtype in OF_WORD_FORMS.items()} | arrays
    arrays |= {name: _zeros(0, dtype) for name, dtype in OF_CASE.items()}
    if not is_verified:
        check_store(arrays)
    return manifest | {"format": 3, "checksums": {}}, arrays


def _zeros(count: int, dtype: str) -> Array:
    """They take no memory, since they are never written."""
    array = np.zeros(count, dtype)
    array.flags.writeable = False
    return array


def _without_spelling_rules(arrays: Arrays) -> Arrays:
    """Its one alphabet reads no letter as another, so no match is a variant and no key's `letters` are compared."""
    keys = len(arrays["forms"])
    sizes = {"letters": keys, "link_probability_inexact": keys, "masks": 0, "particles": 0}
    return {"exact": arrays["alphabet"]} | {name: _zeros(size, TYPES[name]) for name, size in sizes.items()}


def upgraded_pack(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a pack's manifest in format 2, which lists the files of the archive. Format 1 always had one file."""
    if manifest["format"] == 1:
        return manifest | {"format": 2, "archive": ["language.bin"]}
    return manifest
