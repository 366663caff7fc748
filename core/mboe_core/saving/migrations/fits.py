"""Upgrading the fits and spaCy components that earlier releases saved.

A *fit* is a folder that `mboe fit` makes for one language. Its kinds are the `wikifier` (an entity linker), `types`
(the named-entity type of each entity), the `tagger` (of named entities), and the `concept index` (for explicit semantic
analysis).

`upgrading.py` runs each of `STEPS` on a *draft*, a working copy of the folder, whose `manifest` is its JSON
description. A step may set two fields there. `identity` is a hash of a fit's inputs, and None makes the next `mboe fit`
replace the fit. `refit_adds` tells the user what that would gain.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mboe_core.errors import MboeError
from mboe_core.saving.drafts import Draft

_ALL_LEAVES = 0xFFFFFFFF
_ALL_LEAVES_BUT_FIRST = 0xFFFFFFFE


def _read_and_remove_npz(path: Path) -> dict[str, Any]:
    """Return the arrays in an .npz file, and remove the file from the draft."""
    try:
        with np.load(path) as saved:
            arrays = dict(saved)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise MboeError(f"The {path.name} of an earlier fit is damaged. Copy it again, or fit it again.") from error
    path.unlink()
    return arrays


def _wikifier_without_types(draft: Draft) -> None:
    """Mark a wikifier from before entities had types. It runs with an empty table of types until it is refitted."""
    draft.manifest |= {"uses_types": False, "identity": None, "refit_adds": "types and short forms"}


def _with_stump(forest: dict[str, Any], names: list[str], feature: str, log_odds: float) -> dict[str, Any]:
    """Return `forest` with one more tree, which adds `log_odds` to the score of each row whose `feature` is true.

    `names` lists the forest's features, and gains `feature` in place if it lacks it.

    A forest is stored for QuickScorer, with a row for each tree. `feature`, `threshold` and `remaining` have a column
    for each test, and `value` one for each leaf. `remaining` is a bit mask of the leaves that stay possible when the
    feature is above the threshold, and a row ends in the first leaf that no test has ruled out.
    """
    if feature not in names:
        names.append(feature)
    tree = {name: np.zeros((1, array.shape[1]), array.dtype) for name, array in forest.items()}
    tree["remaining"][:] = _ALL_LEAVES  # The unused tests rule out nothing.
    # The one test: a true feature (1) is above 0.5, which rules out leaf 0, worth nothing, and leaves leaf 1.
    tree["feature"][0, 0] = names.index(feature)
    tree["threshold"][0, 0] = 0.5
    tree["remaining"][0, 0] = _ALL_LEAVES_BUT_FIRST
    tree["value"][0, 1] = log_odds
    return {name: np.concatenate([array, tree[name]]) for name, array in forest.items()}


def _types_with_rules_for_names(draft: Draft) -> None:
    """Upgrade a `types` fit of format 1, by storing that release's fixed rules in place of learned statistics.

    The rules: a person's name is shortened to its last word, or in Han script to its first two characters. And a name
    that the wiki does not know is a person's about seven times in ten, whatever its words.
    """
    # For coreference, `patterns` maps the shape of a name to counts of its short forms. The shape "PER 3" is a person's
    # name of three words, and "PER 2 x X" is one like "Henry VIII", whose second word is in capitals. A short form is
    # the index of the word that is kept, or ":2" for the first two characters.
    count = 9  # stands in for how often the short form was seen
    patterns = {f"PER {words}": {str(words - 1): count} for words in range(2, 7)}
    patterns["PER 2 x X"] = {"0": count}
    patterns |= {f"PER {length} characters": {":2": count} for length in (3, 4)}
    draft.manifest |= {"short_names": patterns, "identity": None, "refit_adds": "the types of new names"}
    entity_count = (draft.path / "kinds").stat().st_size  # This array has one byte for each entity.
    # These hashed tables have the log odds, in sixteenths, that a feature of a name or a word beside it adds to each
    # type: common noun, PER, ORG, LOC and MISC. With a single row, every feature gets the same. A name has four
    # features, which each count for half, so PER has the odds exp(2 * 18 / 16) = 9.5 against 1 for each other type.
    log_odds = {"kinds_inside": np.array([0, 18, 0, 0, 0], np.int8), "kinds_beside": np.zeros(5, np.int8)}
    # `describes_people` is each entity's share of links from the openings of people's articles, which is unknown here.
    draft.add(log_odds | {"describes_people": np.zeros(entity_count, np.uint8)})


def _wikifier_with_flat_trees(draft: Draft) -> None:
    """Move a wikifier's two boosted forests out of their .npz files, into arrays that can be memory-mapped.

    The disambiguator chooses each mention's entity, and the detector decides whether to link the mention.
    """
    draft.manifest.setdefault("uses_types", True)
    for model in ("disambiguator", "detector"):
        arrays = _read_and_remove_npz(draft.path / f"{model}.npz")
        names = arrays.pop("names").tolist()
        if model == "detector":
            # The old detector learned what editors link, and fixed rules then raised the odds of names and lowered
            # those of common concepts. Each rule becomes one more tree.
            arrays = _with_stump(arrays, names, "is_whole_name", math.log(10))
            arrays = _with_stump(arrays, names, "is_common", -math.log(3))
        draft.manifest[f"{model}_features"] = names
        draft.add({f"{model}_{name}": array for name, array in arrays.items()})


def _tagger_with_flat_trees(draft: Draft) -> None:
    """Move an AdaBoost tagger's model out of its .npz file, into plain arrays and JSON. A CRF's file stays as it is."""
    # `written_in` is the language of the text that the tagger was trained on.
    draft.manifest.setdefault("written_in", draft.manifest["lang"])
    if draft.manifest["algorithm"] == "adaboost":
        arrays = _read_and_remove_npz(draft.path / "model.npz")
        (draft.path / "features.json").write_text(json.dumps(arrays["features"].tolist()), "utf-8")
        # `rounds` has each classifier's number of trees. The arrays `feature` and `value` hold all trees end to end.
        draft.manifest["rounds"] = dict(zip(arrays["classifiers"].tolist(), arrays["rounds"].tolist(), strict=True))
        draft.add({name: arrays[name] for name in ("feature", "value")})


# By kind and format version, the step that upgrades a draft from that version.
STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("wikifier", 1): _wikifier_without_types,
    ("wikifier", 3): _wikifier_with_flat_trees,
    ("types", 1): _types_with_rules_for_names,
    ("tagger", 1): lambda draft: draft.manifest.update(algorithm="crf"),  # the only algorithm of that format
    ("tagger", 2): _tagger_with_flat_trees,
    # `names` is the component's setting for a file of the user's own names, which this format did not record.
    ("spaCy component", 1): lambda draft: draft.manifest.update(names=None),
    # These versions only lack checksums, if anything, and finishing the draft records them.
    ("concept index", 1): lambda _: None,
    ("spaCy component", 2): lambda _: None,
}


# A migration cannot invent what an earlier release never learned. These functions tell the rest of mboe what an
# upgraded fit lacks, so that no other module has to know which release wrote it.


def what_a_refit_adds(manifest: dict[str, Any]) -> str | None:
    """Return, in words for a user, what an upgraded fit lacks until it is fitted again. A complete fit gives None."""
    return manifest.get("refit_adds")


def runs_without_types(wikifier: dict[str, Any]) -> bool:
    """Return whether a wikifier's manifest is from before entities had types, and so must be run without them."""
    return not wikifier["uses_types"]


def check_can_type_new_names(wikifier: dict[str, Any], types: dict[str, Any], lang: str, refit_command: str) -> None:
    """Refuse `--unlinked` if the wikifier or the types, given as manifests, are too old to support it.

    That flag also reports names that have no Wikipedia page, and needs a fit that has learned to guess their types.
    """
    if runs_without_types(wikifier) or what_a_refit_adds(types):
        raise MboeError(f"The fit of '{lang}' is from a release that could not type new names. Run {refit_command}.")
