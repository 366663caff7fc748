"""The models that the server keeps loaded, and how it follows a data folder that is rebuilt under it.

What the page offers: the languages, methods and models of the data folder.
"""

import tempfile
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mboe_annotate import methods
from mboe_annotate.fits.saved import is_fitted, manifest_of
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.languages import ALIASES, language_prefixes
from mboe_core.readers import identifying
from mboe_core.readers.documents import whole_text
from mboe_core.runtime.progress import warn
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_train.saved.saving import MODEL

if TYPE_CHECKING:
    from mboe_train.model.predictor import Predictor

Answer = TypeVar("Answer")
OPEN_MODELS = 2
OPEN_TABLES = 4
_TABLE = "The table of own names"
_PUBLISHED = ("stores/*.lmdb", f"wikidata/current/{MANIFEST}", f"annotators/*/[!.]*/{MANIFEST}")
_EMBEDDINGS = f"embeddings/[!.]*/{MANIFEST}"


def _with_table(of_server: OwnNames | None, table: str) -> OwnNames:
    """A request's names come before the server's."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "names.csv").resolve()
        path.write_text(whole_text(table), "utf-8")
        try:
            given = OwnNames.from_files([path])
        except MboeError as error:
            raise MboeError(str(error).replace(str(path), _TABLE)) from error
    warnings = tuple(warning.replace(str(path), _TABLE) for warning in given.warnings)
    return OwnNames(given.names + (of_server.names if of_server else ()), warnings)


class ServerState:
    def __init__(self, folder: DataFolder, names: Files = None) -> None:
        self.folder = folder
        self._names = names
        self._with_table = lru_cache(OPEN_TABLES)(_with_table)
        self._models = lru_cache(OPEN_MODELS)(self._load)

    def _version(self, patterns: Sequence[str] = _PUBLISHED) -> frozenset[FileVersion]:
        """Return a value that changes when any of these files is added, replaced or removed."""
        return frozenset(file_version(path) for pattern in patterns for path in self.folder.root.glob(pattern))

    def consistent(self, work: Callable[[], Answer]) -> Answer:
        """Work again if a build was published meanwhile, since the files that it was reading have gone."""
        while True:
            before = self._version()
            try:
                answer = work()
            except Exception:
                if self._version() == before:
                    raise
            else:
                if self._version() == before:
                    return answer

    def names(self, table: str) -> OwnNames | None:
        of_server = OwnNames.read(self._names)
        if not table.strip():
            return of_server
        both = self._with_table(of_server, table)
        for warning in both.warnings:
            warn(warning)
        return both

    def model(self, name: str) -> "Predictor":
        """Return a saved model as `mboe predict` would load it now. It goes by name, so a request reaches no path.

        A loaded model holds the server's own names, and vectors and statistics that it has made from the wikis.
        So it is loaded again when any of those changes, as well as when the model itself does.
        """
        if name not in (names := self.folder.names("models")):
            there = f"The models are {', '.join(names)}" if names else "`mboe train` makes one"
            raise MboeError(f"There is no model {name[:200]!r}. {there}.")
        manifest = file_version(self.folder.model(name) / MANIFEST)
        return self._models(name, (manifest, self._version([*_PUBLISHED, _EMBEDDINGS]), self.names("")))

    def _load(self, name: str, _cache_key: Hashable) -> "Predictor":
        from mboe_train.saved import saving

        return saving.load(self.folder.model(name), self.folder, None, read_only=True, names=self._names)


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
    folder = state.folder
    manifests = {}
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
