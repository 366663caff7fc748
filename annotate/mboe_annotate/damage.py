"""Looking for damage in a fit after its method has failed, so that a bug is never blamed on the user's data.

A *fit* is what `mboe fit` saves for one method in one language: a folder of named arrays with a manifest, opened as an
`Artifact`. Several of its arrays are in CSR layout, in which row `i` is `values[starts[i]:starts[i + 1]]`.
"""

from collections.abc import Iterator

import numpy as np

from mboe_annotate.entity_types.kinds import KINDS
from mboe_annotate.fits.saved import how_to_mend, is_fitted, kind_of, open_saved
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.store_checks import are_starts, is_within
from mboe_core.tables.catalog import STORE_FILE
from mboe_dictionaries.lexicon import Lexicon

# Each item is the name of an array, and whether that array is sound.
Checks = Iterator[tuple[str, bool]]


def wikifier_value_checks(fit: Artifact) -> Checks:
    """Check that the link graph's positions are in range, and that no count is negative.

    The graph is in CSR layout. `inlinks` holds node numbers, and `hidden` has one entry for each node. `are_starts`
    checks CSR offsets against the number of values, and `is_within` checks indexes against a length.
    """
    yield "inlink_starts", are_starts(fit["inlink_starts"], len(fit["inlinks"]))
    yield "inlinks", is_within(fit["inlinks"], len(fit["hidden"]))
    # These count the articles that have a phrase and those that link it, a candidate's links and its capitalised ones,
    # an entity's inlinks, and the uses of words.
    for name in ("seen", "linked", "links", "capitalised", "degree", "words", "suffixes"):
        yield name, fit[name].min(initial=0) >= 0


def _concept_checks(fit: Artifact) -> Checks:
    """Check that an ESA index's posting lists lie within their array, and name only entities that exist.

    The lists are in CSR layout, and their values are `entity`. Those are positions in the fit's own dictionary (its
    *store*), which has a page id for each entity.
    """
    yield "starts", are_starts(fit["starts"], len(fit["entity"]))
    yield "entity", is_within(fit["entity"], len(Lexicon(fit.path / STORE_FILE).page_ids))


def _type_checks(fit: Artifact) -> Checks:
    """Check that the number of every entity's type is one that exists."""
    yield "kinds", is_within(fit["kinds"], len(KINDS))


_CHECKS_BY_FIT = {"wifi": wikifier_value_checks, "esa": _concept_checks, "types": _type_checks}


def _value_checks(fit: Artifact, name: str) -> Checks:
    """Check the arrays of the fit called `name` for NaNs and for values that are out of range.

    Checksums are not enough, since they cannot show damage that was there before they were computed.
    """
    for array_name, array in fit.arrays.items():
        if array.dtype.kind == "f":
            yield array_name, not np.isnan(array.max(initial=0))  # any NaN makes the maximum NaN
    if name in _CHECKS_BY_FIT:
        yield from _CHECKS_BY_FIT[name](fit)


def check_fit(folder: DataFolder, lang: str, name: str) -> None:
    """Read the whole of a fit, and raise an error that names a damaged file if it has one. A missing fit passes."""
    if not is_fitted(folder, lang, name):
        return
    fit = open_saved(folder, lang, name)
    # `kind_of` gives the fit's saved format. It computes every checksum again, even for a file that seems untouched.
    damaged = kind_of(name).damaged_files(fit.path, trusts_stamps=False)
    damaged += [fit.path / array_name for array_name, is_sound in _value_checks(fit, name) if not is_sound]
    if damaged:
        raise MboeError(f"{damaged[0]} seems to be damaged. {how_to_mend(folder, lang, name)}")
