"""What the page offers: the languages, methods and models of the data folder."""

from contextlib import suppress
from typing import Any

from mboe.explorer.state import ServerState
from mboe_annotate import methods
from mboe_annotate.saved_fits import is_fitted, manifest_of
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import ALIASES, language_prefixes
from mboe_core.readers import identifying
from mboe_train.saved.saving import MODEL


def _language(folder: DataFolder, lang: str) -> dict[str, Any]:
    thresholds = {}
    for method in map(methods.to_annotate, methods.annotating_names()):
        if not method.fit or is_fitted(folder, lang, method.fit.name):
            thresholds[method.name] = method.threshold
        if method.fit and method.tunes_threshold:
            # A damaged fit or model is reported when it is used, and leaves the rest of the page working.
            with suppress(MboeError, KeyError):
                thresholds[method.name] = manifest_of(folder, lang, method.fit.name)["thresholds"][method.name]
    return {
        "lang": lang,
        "methods": list(thresholds),
        "thresholds": thresholds,
        "has_types": is_fitted(folder, lang, "types"),
        "is_identifiable": identifying.is_identifiable(lang),
    }


def _own_names(state: ServerState) -> dict[str, Any]:
    """Count the server's own names. A mistake in their file is reported, and leaves the rest of the page working."""
    try:
        names = state.names("")
    except MboeError as error:
        return {"own_names": 0, "own_names_error": str(error)}
    return {"own_names": names.count if names else 0, "own_names_error": None}


def describe_folder(state: ServerState) -> dict[str, Any]:
    folder, manifests = state.folder, {}
    for name in folder.names("models"):
        with suppress(MboeError):
            manifests[name] = MODEL.read(folder.model(name))
    return {
        "languages": [_language(folder, lang) for lang in folder.stores()],
        "methods": [
            vars(method) | {"explains": "explain" in method.options}
            for method in map(methods.to_annotate, methods.annotating_names())
        ],
        "default_method": methods.DEFAULT_METHOD,
        "models": folder.names("models"),
        "adapted": {name: manifest.get("adapted", []) for name, manifest in manifests.items()},
        "text_readers": [name for name, manifest in manifests.items() if manifest["recipe"]["text"] != "none"],
        "wikipedias": sorted(language_prefixes() - set(ALIASES)),
        **_own_names(state),
        "data_flag": folder.flag,
    }
