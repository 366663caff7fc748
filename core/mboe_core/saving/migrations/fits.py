"""Upgrading the fits and spaCy components that earlier releases saved.

A *fit* is a folder that `mboe fit` makes for one language. Its kinds are the `wikifier` (an entity linker), `types`
(the named-entity type of each entity), the `tagger` (of named entities), and the `concept index` (for explicit semantic
analysis).

`upgrading.py` runs each of `STEPS` on a *draft*, a working copy of the folder, whose `manifest` is its JSON
description. A step may set two fields there. `identity` is a hash of a fit's inputs, and None makes the next `mboe fit`
replace the fit. `refit_adds` tells the user what that would gain.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mboe_core.errors import MboeError
from mboe_core.saving.drafts import Draft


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
    """Mark a wikifier from before entities had types. Until types are fitted, it runs without them."""
    draft.manifest |= {"uses_types": False}


def _types_with_rules_for_names(draft: Draft) -> None:
    """Upgrade a `types` fit of format 1, by storing that release's fixed rule in place of learned statistics.

    The rule: a name that the wiki does not know is a person's about seven times in ten, whatever its words.
    """
    draft.manifest |= {"identity": None, "refit_adds": "the types of new names"}
    entity_count = (draft.path / "kinds").stat().st_size  # This array has one byte for each entity.
    # These hashed tables have the log odds, in sixteenths, that a feature of a name or a word beside it adds to each
    # type: common noun, PER, ORG, LOC and MISC. With a single row, every feature gets the same. A name has four
    # features, which each count for half, so PER has the odds exp(2 * 18 / 16) = 9.5 against 1 for each other type.
    log_odds = {"kinds_inside": np.array([0, 18, 0, 0, 0], np.int8), "kinds_beside": np.zeros(5, np.int8)}
    # `describes_people` is each entity's share of links from the openings of people's articles, which is unknown here.
    draft.add(log_odds | {"describes_people": np.zeros(entity_count, np.uint8)})


def _types_for_generators(draft: Draft) -> None:
    """Give a `types` fit the arrays that the wikifier's generators read, in place of its patterns of short names."""
    patterns = draft.manifest.pop("short_names", {})
    lengths = []
    for length in range(3, 7):
        # For a name without spaces, the pattern ":2" keeps two characters. ":1" was never used.
        counts = {"none": 1} | patterns.get(f"PER {length} characters", {})
        if max(counts, key=counts.__getitem__) not in ("none", ":1"):
            lengths.append(length)
    # The table of bigrams has one slot, which gives no evidence for any type.
    draft.add({"shortened_lengths": np.array(lengths, np.int32), "kinds_beside_bigrams": np.zeros(5, np.int8)})
    draft.manifest["identity"] = None


def _wikifier_with_general_model(draft: Draft) -> None:
    """Keep a wikifier's counts and link graph, and remove its two forests, whose features no longer exist.

    A wikifier without trees uses the general model. It has no counts of suffixes, and may have none of neighbours.
    """
    manifest = draft.manifest
    for model in ("disambiguator", "detector"):
        manifest.pop(f"{model}_features", None)
        for path in draft.path.glob(f"{model}[._]*"):
            path.unlink()
            manifest["arrays"].pop(path.name, None)
            manifest["shapes"].pop(path.name, None)
    draft.add({"suffixes": np.zeros(1, np.int32)})
    if "neighbours" not in manifest["arrays"]:
        draft.add({"neighbours": np.zeros(0, np.uint64)})
    manifest.setdefault("uses_types", True)
    # A pool was always the user's choice, but an empty one may only have been the default. No names were borrowed.
    manifest |= {"chosen_pool": manifest["pool"] or None, "lender": None, "is_small": False}
    manifest["thresholds"]["wifi"] = 0.6  # that of the general model
    # The scores were those of the old trees.
    manifest |= {"scores": [], "identity": None, "refit_adds": "trees of its own wiki, and scores"}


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
    ("wikifier", 3): lambda _: None,  # its trees were in other files, which the next step removes too
    ("wikifier", 4): _wikifier_with_general_model,
    ("types", 1): _types_with_rules_for_names,
    ("types", 2): _types_for_generators,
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
    """Return whether a wikifier's manifest is from before entities had types, and so may be run without them."""
    return not wikifier["uses_types"]
