"""Opening what `mboe fit` saves, in `annotators/LANG/NAME`.

A fit whose arrays follow one store's numbering keeps a hard link to it. It goes on working after a rebuild,
and takes its QIDs from any later store of the same dump.
"""

from dataclasses import dataclass
from typing import Any

from mboe_annotate import methods
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import warn_once
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.open_files import kept_open
from mboe_core.tables.catalog import STORE_FILE
from mboe_dictionaries.lexicon import Lexicon, open_lexicon


class NotFitted(MboeError):
    """A comparison goes on without the method, where any other command stops."""

    def __init__(self, message: str, command: str = "") -> None:
        super().__init__(message)
        self.command = command


def kind_of(name: str) -> Kind:
    _, fit = methods.to_fit(name)
    return Kind(fit.kind, fit.version)


def is_fitted(folder: DataFolder, lang: str, name: str) -> bool:
    return (folder.annotator(lang, name) / MANIFEST).exists()


def manifest_of(folder: DataFolder, lang: str, name: str) -> dict[str, Any]:
    """It is empty if the method has not been fitted."""
    return kind_of(name).read(folder.annotator(lang, name)) if is_fitted(folder, lang, name) else {}


def is_from_pack(folder: DataFolder, lang: str, name: str) -> bool:
    return folder.is_pulled(lang) and "pulled" in manifest_of(folder, lang, name)


def how_to_mend(folder: DataFolder, lang: str, name: str) -> str:
    if folder.is_pulled(lang) and not folder.has_tables(lang):
        return f"Run {folder.command('pull PACK')} again."
    return f"Copy it again, or run {folder.command(f'fit {name} --lang {lang} --force')}."


def open_saved(folder: DataFolder, lang: str, name: str) -> Artifact:
    if not is_fitted(folder, lang, name):
        if not folder.store(lang).exists():
            raise folder.not_built(lang, "build")
        command = folder.command(f"fit {name} --lang {lang}")
        raise NotFitted(f"{name} has not been fitted for '{lang}' in {folder.root}. Run {command}.", command)
    return kind_of(name).open(folder.annotator(lang, name), how_to_mend(folder, lang, name))


@dataclass(frozen=True)
class Fitted(Artifact):
    lexicon: Lexicon
    is_current: bool  # whether the language's store is of the dump that it was fitted on


def open_fitted(folder: DataFolder, lang: str, name: str) -> Fitted:
    """A fit with the store that it has kept."""
    saved = open_saved(folder, lang, name)

    def with_store() -> Fitted:
        lexicon = Lexicon(saved.path / STORE_FILE)
        current = open_lexicon(folder, lang) if folder.store(lang).exists() else lexicon
        if is_current := current.origin == lexicon.origin:
            lexicon = lexicon.with_items_from(current)
        return Fitted(saved.path, saved.manifest, saved.arrays, lexicon, is_current)

    fitted = kept_open(with_store, saved.path / MANIFEST, folder.store(lang))
    if not fitted.is_current:
        command = folder.command(f"fit {name} --lang {lang}")
        warn_once(f"{name} for '{lang}' was fitted on an earlier build, and answers from that. Run {command}.")
    return fitted
