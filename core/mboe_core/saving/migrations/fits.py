"""The steps for fits, and for the spaCy component."""

import json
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


def _wikifier_with_flat_trees(draft: Draft) -> None:
    draft.manifest.setdefault("uses_types", True)
    for model in ("disambiguator", "detector"):
        arrays = _take_npz(draft.path / f"{model}.npz")
        draft.manifest[f"{model}_features"] = arrays.pop("names").tolist()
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
    ("tagger", 1): lambda draft: draft.manifest.update(algorithm="crf"),
    ("tagger", 2): _tagger_with_flat_trees,
    ("spaCy component", 1): lambda draft: draft.manifest.update(names=None),
    # These may have had no checksums.
    ("concept index", 1): lambda _: None,
    ("spaCy component", 2): lambda _: None,
}
