"""The driver of `mboe fit`, which learns a method's model for one language and saves it as a *fit*.

`fit` calls the method's *fitter* (see `methods.py`) with a `Job`. The fitter computes the fit's *identity*, a hash of
all that the result depends on, and gives `Job.save` a function that writes the arrays. `Job.save` skips a fit that is
already done, takes the lock, keeps finished stages for a later run, and switches the new fit in.

A *draft* is a fit's folder while it is being written. A *store* is a language's compiled dictionary, which `Lexicon`
opens. A *pack* is a language's files as `mboe pack` shares them, which may include fits. A fit `is_shared` if other
fits need it. Such a fit is reused without a message, and waited for while another process is making it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mboe_annotate import methods
from mboe_annotate.fits.saved import is_from_pack, kind_of, manifest_of
from mboe_annotate.fits.stages import Stages, Wiki, in_stages
from mboe_annotate.methods import Fit, FitOptions
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform
from mboe_core.saving.artifacts import TooNewError
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint, locked, share
from mboe_core.tables.catalog import STORE_FILE, mend_catalog
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

Manifest = dict[str, Any]
Rows = list[dict[str, Any]]  # the table that `mboe fit` prints
# The fields of FitOptions that only some methods take, as an error names them.
_FLAGS = {"files": "A file", "name": "--name", "pool": "--pool", "test": "--test", "algorithm": "--algorithm"}


@dataclass(frozen=True)
class Job:
    """The task of making one fit in one language."""

    folder: DataFolder
    fit: Fit
    lang: str
    options: FitOptions

    @property
    def path(self) -> Path:
        """The folder in which the fit is saved."""
        return self.folder.annotator(self.lang, self.fit.name)

    def earlier(self) -> Manifest:
        """Return the manifest of the existing fit, or {} if there is none or it is unreadable and may be replaced.

        A fit that a newer version of mboe wrote may only be replaced with `--force`.
        """
        try:
            return manifest_of(self.folder, self.lang, self.fit.name)
        except MboeError as error:
            if isinstance(error, TooNewError) and not self.options.force:
                raise
            return {}

    def is_done(self, identity: str) -> bool:
        """Return whether a complete fit with this identity is already saved, and `--force` was not given."""
        if self.options.force or self.earlier().get("identity") != identity:
            return False
        return kind_of(self.fit.name).is_whole(self.path)

    def needs(self, name: str, lang: str) -> Manifest:
        """Bring the fit `name` in `lang` up to date, and return its manifest. A fit from a pack is used as it is."""
        if not is_from_pack(self.folder, lang, name):
            fit(self.folder, name, lang, FitOptions(resources=self.options.resources))
        return manifest_of(self.folder, lang, name)

    def save(self, identity: str, write: Callable[[Draft, Stages], Manifest]) -> Manifest:
        """Make and save the fit, unless one with this identity is already saved. Return its manifest.

        `write` adds the arrays to the draft, and returns the method's own fields of the manifest.
        """
        if self.is_done(identity):
            if not self.fit.is_shared:
                inform(f"{self.path} is already fitted, on the same data with the same settings.")
            return self.earlier()
        kind = kind_of(self.fit.name)  # the fit's saved format, which writes its folder and has a version number
        work_folder = self.path.with_name(f".{self.fit.name}")
        with self._holding_lock(work_folder):
            # A process that this one waited for may have done the work.
            if self.is_done(identity):
                return self.earlier()
            # `writing` switches the draft in if the block succeeds. `in_stages` keeps finished stages if it fails.
            with (
                kind.writing(self.path) as draft,
                in_stages(self.folder, self.lang, work_folder / fingerprint(identity, kind.version)) as stages,
            ):
                manifest = draft.finish({"lang": self.lang, "identity": identity} | write(draft, stages))
        inform(f"Saved {self.path}.")
        return manifest

    @contextmanager
    def _holding_lock(self, work_folder: Path) -> Iterator[None]:
        """Lock the fit's work folder. If another process holds the lock, fail, or wait if other fits need this one."""
        busy = f"Another process is fitting {self.fit.name} for '{self.lang}' in {self.folder.root}."
        with writing_to(self.folder.root), ExitStack() as stack:
            try:
                # Given a message, `locked` fails at once if the lock is held. Without one, it waits.
                stack.enter_context(locked(work_folder, f"{busy} Wait for it to end."))
            except MboeError:
                if not self.fit.is_shared:
                    raise
                inform(f"{busy} Waiting for it.")
                stack.enter_context(locked(work_folder))
            yield

    def lexicon(self, lang: str) -> Lexicon:
        """Open a language's lexicon, after checking that the language has tables to learn from."""
        self.folder.tables(lang)  # raises an error if there are none
        return open_lexicon(self.folder, lang)


def wiki_identity(rules_version: int, lexicons: Sequence[Lexicon]) -> str:
    """Return the identity of a fit that learns from these wikis: a hash of their dumps and build settings.

    `rules_version` goes up whenever the method changes what it would learn from the same wiki. The QIDs count only
    when several wikis are pooled, since a fit on one wiki does not read them.
    """
    items = [lexicon.item_checksum() for lexicon in lexicons] if len(lexicons) > 1 else []
    return fingerprint(rules_version, [lexicon.origin for lexicon in lexicons], items)


def keep_store(wiki: Wiki, draft: Draft) -> Lexicon:
    """Hard-link the wiki's store into the draft, and return its lexicon.

    `wiki` is the build that the fit learns from. This is for a fit whose arrays are indexed by the store's numbers for
    phrases or entities, which a rebuild changes. `open_fitted` opens the fit together with that store.
    """
    share(wiki.path / STORE_FILE, draft.path / STORE_FILE)
    lexicon = Lexicon(wiki.path / STORE_FILE)
    draft.manifest |= lexicon.source  # the wiki, the date and the files of its dump
    return lexicon


def _named_fit(options: FitOptions) -> Fit:
    """Return the entry of a fit on a user's gold links, after checking that the options go together."""
    if not options.files:
        raise MboeError("--name is for a fit on your own gold links. Give their file too, or leave it out.")
    if options.name is None:
        raise MboeError("A fit on your own gold links is saved beside the default one. Name it, as in --name desk.")
    if options.pool:
        raise MboeError("--pool belongs to the default fit, which this one builds on. Fit that with --pool first.")
    return methods.named_fit(options.name)


def fit(folder: DataFolder, name: str, lang: str, options: FitOptions) -> Rows:
    """Fit the method `name`, unless it is already fitted. Return its scores, or if it has none, its size."""
    method, fit_entry = methods.method_to_fit(name)
    for option, flag in _FLAGS.items():
        if getattr(options, option) and option not in method.options:
            suitable = " or ".join(methods.names_taking(option))
            raise MboeError(f"{flag} goes with {suitable}, and the method is {name}. Leave it out.")
    if "name" in method.options and (options.files or options.name is not None):
        fit_entry = _named_fit(options)
    # Every command that writes to a data folder also repairs its catalog of SQL tables, if that has a fault.
    mend_catalog(folder)
    # Keep a pack's fit, unless the user forces a new one or asks to pool other languages into it.
    if is_from_pack(folder, lang, fit_entry.name) and not options.force and not options.pool:
        inform(
            f"{folder.annotator(lang, fit_entry.name)} came fitted in its pack. --force fits it again, from the tables."
        )
        manifest = manifest_of(folder, lang, fit_entry.name)
        return list(manifest.get("scores") or manifest["summary"])
    fitter = resolve_name(fit_entry.fitter)  # imports the function that is named as "module:function"
    rows: Rows = fitter(Job(folder, fit_entry, lang, options))
    return rows
