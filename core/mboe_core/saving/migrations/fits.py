"""The steps for fits, and for the spaCy component."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mboe_core.errors import MboeError
from mboe_core.saving.drafts import Draft


def _take_npz(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as saved:
            arrays = dict(saved)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise MboeError(f"The {path.name} of an earlier fit is damaged. Copy it again, or fit it again.") from error
    path.unlink()
    return arrays


def _wikifier_without_types(draft: Draft) -> None:
    """It runs with an empty table of them. It has no identity, so any fit replaces it."""
    draft.manifest |= {"uses_types": False, "identity": None, "refit_adds": "types and short forms"}


def _with_stump(forest: dict[str, Any], names: list[str], feature: str, log_odds: float) -> dict[str, Any]:
    """Add a tree that adds to the log odds of the rows that have a feature."""
    names += [feature] * (feature not in names)
    tree = {name: np.zeros((1, array.shape[1]), array.dtype) for name, array in forest.items()}
    tree["remaining"][:] = 0xFFFFFFFF
    tree["feature"][0, 0] = names.index(feature)
    tree["threshold"][0, 0] = 0.5
    tree["remaining"][0, 0] = 0xFFFFFFFE
    tree["value"][0, 1] = log_odds
    return {name: np.concatenate([array, tree[name]]) for name, array in forest.items()}


def _types_with_rules_for_names(draft: Draft) -> None:
    """What it did not learn is filled in as its release had it: a person's last word is short for them, as the first
    two characters are in Han, and any word is a person seven times in ten."""
    patterns = {f"PER {parts}": {str(parts - 1): 9} for parts in range(2, 7)} | {"PER 2 x X": {"0": 9}}
    patterns |= {f"PER {length} characters": {":2": 9} for length in (3, 4)}
    draft.manifest |= {"short_names": patterns, "identity": None, "refit_adds": "the types of new names"}
    entities = (draft.path / "kinds").stat().st_size
    lifts = {"kinds_inside": np.array([0, 18, 0, 0, 0], np.int8), "kinds_beside": np.zeros(5, np.int8)}
    draft.add(lifts | {"describes_people": np.zeros(entities, np.uint8)})


def _wikifier_with_flat_trees(draft: Draft) -> None:
    draft.manifest.setdefault("uses_types", True)
    for model in ("disambiguator", "detector"):
        arrays = _take_npz(draft.path / f"{model}.npz")
        names = draft.manifest[f"{model}_features"] = arrays.pop("names").tolist()
        if model == "detector":
            # It learned what editors link, and rules then favoured names and doubted concepts.
            arrays = _with_stump(arrays, names, "is_whole_name", math.log(10))
            arrays = _with_stump(arrays, names, "is_common", -math.log(3))
        draft.add({f"{model}_{name}": array for name, array in arrays.items()})


def _tagger_with_flat_trees(draft: Draft) -> None:
    draft.manifest.setdefault("written_in", draft.manifest["lang"])
    if draft.manifest["algorithm"] == "adaboost":
        arrays = _take_npz(draft.path / "model.npz")
        (draft.path / "features.json").write_text(json.dumps(arrays["features"].tolist()), "utf-8")
        draft.manifest["rounds"] = dict(zip(arrays["classifiers"].tolist(), arrays["rounds"].tolist(), strict=True))
        draft.add({name: arrays[name] for name in ("feature", "value")})


STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("wikifier", 1): _wikifier_without_types,
    ("wikifier", 3): _wikifier_with_flat_trees,
    ("types", 1): _types_with_rules_for_names,
    ("tagger", 1): lambda draft: draft.manifest.update(algorithm="crf"),
    ("tagger", 2): _tagger_with_flat_trees,
    ("spaCy component", 1): lambda draft: draft.manifest.update(names=None),
    # These may have had no checksums.
    ("concept index", 1): lambda _: None,
    ("spaCy component", 2): lambda _: None,
}


# A migration cannot invent what an earlier release never learned. These functions tell the rest of mboe what an
# upgraded fit lacks, so that no other module has to know which release wrote it.


def what_a_refit_adds(manifest: dict[str, Any]) -> str | None:
    """Return, in words for a user, what an upgraded fit lacks until it is fitted again. A complete fit gives None."""
    return manifest.get("refit_adds")


def runs_without_types(wikifier: dict[str, Any]) -> bool:
    """Return whether a wikifier's manifest is from before entities had types, so that it must be given none."""
    return not wikifier["uses_types"]


def check_can_type_new_names(wikifier: dict[str, Any], types: dict[str, Any], lang: str, refit_command: str) -> None:
    """Refuse `--unlinked` if the manifest of the wikifier or of the types shows that they never learned to do it."""
    if runs_without_types(wikifier) or what_a_refit_adds(types):
        raise MboeError(f"The fit of '{lang}' is from a release that could not type new names. Run {refit_command}.")
