"""Opening a *fit*: the manifest and arrays that `mboe fit` saves for a method, in `annotators/LANG/NAME`.

A *store* is a language's compiled dictionary, which `Lexicon` opens. A fit whose arrays are indexed by a store's
numbering keeps a hard link to that store. So the fit goes on working after a rebuild, and it takes its QIDs from any
later store of the same dump.

A language is *pulled* if it was installed from a *pack*, an archive that someone else built, which may include fits.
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
    """A method has not been fitted for a language. `command` is the command that fits it.

    `mboe compare` catches this error and goes on without the method.
    """

    def __init__(self, message: str, command: str = "") -> None:
        super().__init__(message)
        self.command = command


def kind_of(name: str) -> Kind:
    """Return the saved format of the fit called `name`, through which its folder is read, written and checked."""
    if name.startswith(methods.NAMED_FIT_PREFIX):
        named = methods.named_fit(name.removeprefix(methods.NAMED_FIT_PREFIX))
        return Kind(named.kind, named.version)
    # Look the name up in the registry of methods, which raises an error if no method with a fit has it. The entry
    # declares the `kind` that the fit's manifest must state, and the current `version` of its format.
    _method, declared = methods.method_to_fit(name)
    return Kind(declared.kind, declared.version)


def is_fitted(folder: DataFolder, lang: str, name: str) -> bool:
    return (folder.annotator(lang, name) / MANIFEST).exists()


def manifest_of(folder: DataFolder, lang: str, name: str) -> dict[str, Any]:
    """Return a fit's manifest, or {} if the method has not been fitted."""
    return kind_of(name).read(folder.annotator(lang, name)) if is_fitted(folder, lang, name) else {}


def is_from_pack(folder: DataFolder, lang: str, name: str) -> bool:
    """Return whether a fit came in the pack that its language was pulled from, which its manifest records."""
    return folder.is_pulled(lang) and "pulled" in manifest_of(folder, lang, name)


def _command_to_fit(lang: str, name: str) -> str:
    """Return the words of the command that makes a fit."""
    if name.startswith(methods.NAMED_FIT_PREFIX):
        return f"fit wifi GOLD --lang {lang} --name {name.removeprefix(methods.NAMED_FIT_PREFIX)}"
    return f"fit {name} --lang {lang}"


def how_to_mend(folder: DataFolder, lang: str, name: str) -> str:
    """Return a sentence that tells the user how to replace a damaged fit."""
    if folder.is_pulled(lang) and not folder.has_tables(lang) and not name.startswith(methods.NAMED_FIT_PREFIX):
        # A pack that was pulled without its tables has nothing to fit from.
        return f"Run {folder.command('pull PACK')} again."
    return f"Copy it again, or run {folder.command(f'{_command_to_fit(lang, name)} --force')}."


def open_saved(folder: DataFolder, lang: str, name: str) -> Artifact:
    """Open a fit's manifest and arrays. If it is missing, raise an error that gives the command to run."""
    if not is_fitted(folder, lang, name):
        if not folder.store(lang).exists():
            raise folder.not_built(lang, missing="build")
        command = folder.command(_command_to_fit(lang, name))
        raise NotFitted(f"{name} has not been fitted for '{lang}' in {folder.root}. Run {command}.", command)
    return kind_of(name).open(folder.annotator(lang, name), how_to_mend(folder, lang, name))


@dataclass(frozen=True)
class Fitted(Artifact):
    """A fit, with the lexicon whose numbering its arrays follow."""

    lexicon: Lexicon
    is_current: bool  # whether the language's current store has the dump and settings that the fit was made from


def open_fitted(folder: DataFolder, lang: str, name: str) -> Fitted:
    """Open a fit together with the store that it keeps, and warn if the language has since been built from other data.

    The result is cached until the fit or the language's current store is replaced.
    """
    saved = open_saved(folder, lang, name)

    def with_store() -> Fitted:
        lexicon = Lexicon(saved.path / STORE_FILE)
        current = open_lexicon(folder, lang) if folder.store(lang).exists() else lexicon
        is_current = current.origin == lexicon.origin  # the same dump and build settings
        if is_current and current.identity != lexicon.identity:
            # The current store has newer QIDs for the same pages.
            lexicon = lexicon.with_items_from(current)
        return Fitted(saved.path, saved.manifest, saved.arrays, lexicon, is_current)

    # This calls `with_store` only if one of these two files has changed since the last call.
    fitted = kept_open(with_store, saved.path / MANIFEST, folder.store(lang))
    if not fitted.is_current:
        command = folder.command(f"fit {name} --lang {lang}")
        warn_once(f"{name} for '{lang}' was fitted on an earlier build, and answers from that. Run {command}.")
    return fitted
