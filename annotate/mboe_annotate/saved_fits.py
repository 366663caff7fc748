"""What `mboe fit` saves, in `annotators/LANG/METHOD`: a manifest, arrays that are mapped, and their store.

The arrays follow one store's numbering, so they keep a hard link to it. They go on working after a rebuild,
and take their QIDs from any later store of the same dump.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.catalog import STORE_FILE
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array, mapped
from mboe_core.open_files import kept_open
from mboe_core.progress import say, warn_once
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import CHECKSUMS
from mboe_core.saving.files import MANIFEST, locked, remove, replacing
from mboe_core.saving.old import damaged_files, record_checksums, write
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

FORMATS = {
    "wifi": Kind("wikifier", 3),
    "esa": Kind("concept index", 1),
    "ner": Kind("tagger", 2),
    "types": Kind("types", 1),
}


# Every other fit may need these, in any language, so one that finds them being fitted waits.
_SHARED = "types"


class NotFitted(MboeError):
    """A comparison goes on without the method, where any other command stops."""

    def __init__(self, message: str, command: str = "") -> None:
        super().__init__(message)
        self.command = command


def manifest_of(folder: DataFolder, lang: str, method: str) -> dict[str, Any]:
    """It is empty if the method has not been fitted."""
    path = folder.annotator(lang, method)
    return FORMATS[method].read(path) if (path / MANIFEST).exists() else {}


def check_whole(path: Path, manifest: dict[str, Any], command: str) -> None:
    if files := damaged_files(path, manifest):
        raise MboeError(f"{files[0]} is missing or damaged. Copy it again, or run `{command}`.")


@dataclass(frozen=True)
class Fitted:
    path: Path
    manifest: dict[str, Any]
    arrays: dict[str, Array]
    lexicon: Lexicon
    is_current: bool  # whether the language's store is of the dump that it was fitted on


def open_fitted(folder: DataFolder, lang: str, method: str) -> Fitted:
    path, command = folder.annotator(lang, method), f"mboe fit {method} --lang {lang}"
    if not (manifest := manifest_of(folder, lang, method)):
        if not folder.store(lang).exists():
            raise folder.not_built(lang, "build")
        raise NotFitted(f"{method} has not been fitted for '{lang}' in {folder.root}. Run `{command}`.", command)
    check_whole(path, manifest, command)

    def open_it() -> Fitted:
        lexicon = Lexicon(path / STORE_FILE)
        current = open_lexicon(folder, lang) if folder.store(lang).exists() else lexicon
        if is_current := current.origin == lexicon.origin:
            lexicon = lexicon.with_items_from(current)
        arrays = {name: mapped(path / name, dtype, writable=False) for name, dtype in manifest["arrays"].items()}
        return Fitted(path, manifest, arrays, lexicon, is_current)

    fitted = kept_open(open_it, path / MANIFEST, folder.store(lang))
    if not fitted.is_current:
        warn_once(f"{method} for '{lang}' was fitted on an earlier build, and answers from that. Run `{command}`.")
    return fitted


def replaced_manifest(folder: DataFolder, lang: str, method: str) -> dict[str, Any]:
    """That of the fit whose settings a new one takes over. --force must be able to replace an unreadable one."""
    try:
        return manifest_of(folder, lang, method)
    except MboeError:
        return {}


def home_of(path: Path) -> Path:
    """The folder with a fit's lock, and with its stages until it is finished."""
    return path.with_name(f".{path.name}")


@contextmanager
def fitting_alone(folder: DataFolder, lang: str, method: str) -> Iterator[None]:
    """Be the only process that fits this method in this language."""
    home = home_of(folder.annotator(lang, method))
    busy = f"Another process is fitting {method} for '{lang}' in {folder.root}."
    with writing_to(folder.root), ExitStack() as stack:
        try:
            stack.enter_context(locked(home, f"{busy} Wait for it to end."))
        except MboeError:
            if method != _SHARED:
                raise
            say(f"{busy} Waiting for it.")
            stack.enter_context(locked(home))
        yield


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A folder to fill, which replaces the earlier fit only if the block succeeds. Call this in `fitting_alone`."""
    for abandoned in path.parent.glob(f".{path.name}.*"):
        remove(abandoned)
    with replacing(path) as draft:
        draft.mkdir()
        yield draft


def finish(draft: Path, method: str, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    layout = {name: np.dtype(array.dtype).str for name, array in arrays.items()}
    record_checksums(draft)
    sizes = {
        str(path.relative_to(draft)): path.stat().st_size
        for path in sorted(draft.rglob("*"))
        if path.is_file() and path.name != CHECKSUMS
    }
    write(FORMATS[method], draft, {**fields, "arrays": layout, "sizes": sizes})
    return dict(fields)


def provenance(lexicon: Lexicon) -> dict[str, Any]:
    return {"lang": lexicon.lang, **lexicon.source, "store": lexicon.identity}
