"""What the page offers: the languages, methods and models of the data folder."""

from contextlib import suppress
from typing import Any

from mboe.entities.in_text import DETECT
from mboe.explorer.holdings import Holdings
from mboe_annotate.saved_fits import manifest_of
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import ALIASES, language_prefixes
from mboe_core.saving.files import MANIFEST
from mboe_dictionaries.thresholds import MIN_COMMONNESS
from mboe_train.saved.saving import MODEL

_FITS = {"wifi": "wifi", "nea": "ner", "esa": "esa"}


def _language(folder: DataFolder, lang: str) -> dict[str, Any]:
    def is_fitted(fit: str) -> bool:
        return (folder.annotator(lang, fit) / MANIFEST).exists()

    thresholds = {DETECT: MIN_COMMONNESS} | {method: 0.0 for method, fit in _FITS.items() if is_fitted(fit)}
    # A damaged fit or model is reported when it is used, and leaves the rest of the page working.
    with suppress(MboeError, KeyError):
        thresholds["wifi"] = manifest_of(folder, lang, "wifi")["thresholds"]["wifi"]
    return {"lang": lang, "methods": list(thresholds), "thresholds": thresholds, "has_types": is_fitted("types")}


def describe_folder(holdings: Holdings) -> dict[str, Any]:
    folder, manifests = holdings.folder, {}
    for name in folder.names("models"):
        with suppress(MboeError):
            manifests[name] = MODEL.read(folder.model(name))
    return {
        "languages": [_language(folder, lang) for lang in folder.stores()],
        "models": folder.names("models"),
        "adapted": {name: own.get("adapted", []) for name, own in manifests.items()},
        "text_readers": [name for name, own in manifests.items() if own["recipe"]["text"] != "none"],
        "wikipedias": sorted(language_prefixes() - set(ALIASES)),
        "own_names": len(names.names) if (names := holdings.names("")) else 0,
        "data_flag": folder.flag,
    }
