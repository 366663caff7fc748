"""What the explorer, the web server of `mboe serve`, keeps between requests, and its summary of the data folder.

The *data folder* may be rebuilt while the server runs. `ServerState` caches classifiers and own names, and notices when
the files behind them change. `describe_folder` answers `/api/info`.

A *store* is one language's dictionary of mentions, and a *fit* is an annotator that `mboe fit` has trained for one
language. Each saved folder has a *manifest*, a JSON file that is replaced whenever the folder is. *Own names* are names
that the user adds to the dictionaries, or blocks. They come from the server's files, or from a request as CSV text.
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
from mboe_core.readers.documents import without_surrogates
from mboe_core.runtime.progress import warn
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_train.saved.saving import MODEL

if TYPE_CHECKING:
    from mboe_train.model.predictor import Predictor

Answer = TypeVar("Answer")
CACHED_MODELS = 2
CACHED_NAME_TABLES = 4
# What messages call a request's own names, in place of the path of their temporary file.
_REQUEST_NAMES_LABEL = "The table of own names"
# Globs for the files that change when a build, a Wikidata load or a fit is published. `[!.]` skips unfinished folders.
_PUBLISHED_FILES = ("stores/*.lmdb", f"wikidata/current/{MANIFEST}", f"annotators/*/[!.]*/{MANIFEST}")
_EMBEDDING_MANIFESTS = f"embeddings/[!.]*/{MANIFEST}"


def _merge_own_names(server_names: OwnNames | None, request_csv: str) -> OwnNames:
    """Parse a request's own names, and return them followed by the server's, with the warnings from the parsing."""
    # The reader of names takes only files.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "names.csv").resolve()
        # A request's JSON may hold lone surrogates, which UTF-8 cannot encode.
        path.write_text(without_surrogates(request_csv), "utf-8")
        try:
            request_names = OwnNames.from_files([path])
        except MboeError as error:
            raise MboeError(str(error).replace(str(path), _REQUEST_NAMES_LABEL)) from error
    warnings = tuple(warning.replace(str(path), _REQUEST_NAMES_LABEL) for warning in request_names.warnings)
    return OwnNames(request_names.names + (server_names.names if server_names else ()), warnings)


class ServerState:
    """A server's data folder, with the classifiers and own names that it has loaded. All its threads share one."""

    def __init__(self, folder: DataFolder, names: Files = None) -> None:
        self.folder = folder
        self._name_files = names  # the files of the server's own names
        # The caches wrap the functions here, so that each server has its own.
        self._merged_names = lru_cache(CACHED_NAME_TABLES)(_merge_own_names)
        self._cached_model = lru_cache(CACHED_MODELS)(self._load_model)

    def _version(self, patterns: Sequence[str] = _PUBLISHED_FILES) -> frozenset[FileVersion]:
        """Return a value that changes when any file that matches the globs is added, replaced or removed."""
        return frozenset(file_version(path) for pattern in patterns for path in self.folder.root.glob(pattern))

    def run_consistently(self, work: Callable[[], Answer]) -> Answer:
        """Call `work`, and repeat it until nothing is published in the data folder while it runs.

        Publishing removes the files that `work` was reading, so the result or the error of such a run is discarded.
        """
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

    def own_names(self, request_csv: str = "") -> OwnNames | None:
        """Return a request's own names, if it has any, together with the server's. None means that there are none.

        The server's files are read again if they have changed.
        """
        server_names = OwnNames.read(self._name_files)
        if not request_csv.strip():
            return server_names
        merged = self._merged_names(server_names, request_csv)
        # Warn outside the cache, so that every request gets the warnings.
        for warning in merged.warnings:
            warn(warning)
        return merged

    def model(self, name: str) -> "Predictor":
        """Return a saved classifier as `mboe predict` would load it at this moment.

        A loaded model holds the server's own names. It also holds vectors and statistics that it made from the wikis.
        So it is loaded again when any of those changes, as well as when the model itself does.
        """
        # Only a listed name is accepted, so that a request cannot reach a path of its own choosing.
        model_names = self.folder.names("models")
        if name not in model_names:
            hint = f"The models are {', '.join(model_names)}" if model_names else "`mboe train` makes one"
            raise MboeError(f"There is no model {name[:200]!r}. {hint}.")
        model_version = file_version(self.folder.model(name) / MANIFEST)
        data_version = self._version([*_PUBLISHED_FILES, _EMBEDDING_MANIFESTS])
        return self._cached_model(name, (model_version, data_version, self.own_names()))

    def _load_model(self, name: str, _cache_key: Hashable) -> "Predictor":
        """Load a classifier that writes nothing to the data folder. A new `_cache_key` makes the cache call this."""
        from mboe_train.saved import saving

        return saving.load(self.folder.model(name), self.folder, device=None, read_only=True, names=self._name_files)


def _describe_language(folder: DataFolder, lang: str) -> dict[str, Any]:
    """Return the fields of `schemas.Language`, such as the methods that are ready and their default thresholds."""
    thresholds = {}
    # Each `method` is the record that describes one of the ways to annotate text.
    for method in map(methods.method_to_annotate, methods.annotating_names()):
        # `method.fit` is None for a method that needs no training.
        is_ready = not method.fit or is_fitted(folder, lang, method.fit.name)
        if is_ready:
            thresholds[method.name] = method.threshold
        if method.fit and method.saves_threshold:
            # The threshold that the fit has saved replaces the default. A missing or damaged fit is reported only when
            # it is used, so that the rest of the page works.
            with suppress(MboeError, KeyError):
                thresholds[method.name] = manifest_of(folder, lang, method.fit.name)["thresholds"][method.name]
    return {
        "lang": lang,
        "methods": list(thresholds),
        "thresholds": thresholds,
        "has_types": is_fitted(folder, lang, "types"),  # entity types, such as PER
        "is_identifiable": identifying.is_identifiable(lang),  # whether "auto" can recognise the language
    }


def _describe_own_names(state: ServerState) -> dict[str, Any]:
    """Count the server's own names. An error in their file is returned, not raised, so the page still works."""
    try:
        names = state.own_names()
    except MboeError as error:
        return {"own_names": 0, "own_names_error": str(error)}
    return {"own_names": names.count if names else 0, "own_names_error": None}


def describe_folder(state: ServerState) -> dict[str, Any]:
    """Return the answer to `/api/info`, with the fields of `schemas.Info`: the languages, methods and classifiers."""
    folder = state.folder
    manifests = {}
    for name in folder.names("models"):
        # A damaged model is still listed, and is reported when it is used.
        with suppress(MboeError):
            manifests[name] = MODEL.read(folder.model(name))
    return {
        "languages": [_describe_language(folder, lang) for lang in folder.stores()],
        # The response's schema picks the fields that it needs from each method's attributes.
        "methods": [
            vars(method) | {"explains": "explain" in method.options}
            for method in map(methods.method_to_annotate, methods.annotating_names())
        ],
        "default_method": methods.DEFAULT_METHOD,
        "models": folder.names("models"),
        # For each model, the languages for which it has an adapter.
        "adapted": {name: manifest.get("adapted", []) for name, manifest in manifests.items()},
        # The models that read a document's text, and not only its entities.
        "text_readers": [name for name, manifest in manifests.items() if manifest["recipe"]["text"] != "none"],
        # Every Wikipedia's language code, without the alternative codes.
        "wikipedias": sorted(language_prefixes() - set(ALIASES)),
        **_describe_own_names(state),
        "data_flag": folder.flag,  # the `--data` flag that a command needs to reach this folder, or ""
    }
