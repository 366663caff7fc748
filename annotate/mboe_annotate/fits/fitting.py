"""The one driver of fits. A method's fitter says what identifies its fit and writes it, and the rest happens here."""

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
from mboe_core.runtime.progress import say
from mboe_core.saving.artifacts import TooNewError
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint, locked, share
from mboe_core.tables.catalog import STORE_FILE, mend_catalog
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

Manifest = dict[str, Any]
Rows = list[dict[str, Any]]
_FLAGS = {"files": "A file", "pool": "--pool", "test": "--test", "algorithm": "--algorithm"}


@dataclass(frozen=True)
class Job:
    """One fit in one language."""

    folder: DataFolder
    fit: Fit
    lang: str
    options: FitOptions

    @property
    def path(self) -> Path:
        return self.folder.annotator(self.lang, self.fit.name)

    def earlier(self) -> Manifest:
        """That of the fit that is there. It is empty if there is none, or if it is unreadable and may be replaced."""
        try:
            return manifest_of(self.folder, self.lang, self.fit.name)
        except MboeError as error:
            if isinstance(error, TooNewError) and not self.options.force:
                raise
            return {}

    def is_done(self, identity: str) -> bool:
        if self.options.force or self.earlier().get("identity") != identity:
            return False
        return kind_of(self.fit.name).is_whole(self.path)

    def needs(self, name: str, lang: str) -> Manifest:
        """Bring another fit up to date first. One that came with its language in a pack is."""
        if not is_from_pack(self.folder, lang, name):
            fit(self.folder, name, lang, FitOptions(resources=self.options.resources))
        return manifest_of(self.folder, lang, name)

    def save(self, identity: str, write: Callable[[Draft, Stages], Manifest]) -> Manifest:
        """Unless a whole fit has this identity, have `write` fill a draft and return the fields of its manifest."""
        if self.is_done(identity):
            if not self.fit.is_shared:
                say(f"{self.path} is already fitted, on the same data with the same settings.")
            return self.earlier()
        kind = kind_of(self.fit.name)
        home = self.path.with_name(f".{self.fit.name}")
        with self._alone(home):
            # A process that this one waited for may have done the work.
            if self.is_done(identity):
                return self.earlier()
            with (
                kind.writing(self.path) as draft,
                in_stages(self.folder, self.lang, home / fingerprint(identity, kind.version)) as stages,
            ):
                manifest = draft.finish({"lang": self.lang, "identity": identity} | write(draft, stages))
        say(f"Saved {self.path}.")
        return manifest

    @contextmanager
    def _alone(self, home: Path) -> Iterator[None]:
        busy = f"Another process is fitting {self.fit.name} for '{self.lang}' in {self.folder.root}."
        with writing_to(self.folder.root), ExitStack() as stack:
            try:
                stack.enter_context(locked(home, f"{busy} Wait for it to end."))
            except MboeError:
                if not self.fit.is_shared:
                    raise
                say(f"{busy} Waiting for it.")
                stack.enter_context(locked(home))
            yield

    def lexicon(self, lang: str) -> Lexicon:
        """That of a language whose tables are there to learn from."""
        self.folder.tables(lang)
        return open_lexicon(self.folder, lang)


def wiki_identity(rules: int, lexicons: Sequence[Lexicon]) -> str:
    """`rules` goes up when a method would learn something else from the same wiki. Only pooling reads the QIDs."""
    items = [lexicon.item_checksum() for lexicon in lexicons] if len(lexicons) > 1 else []
    return fingerprint(rules, [lexicon.origin for lexicon in lexicons], items)


def keep_store(wiki: Wiki, draft: Draft) -> Lexicon:
    """For a fit whose arrays follow the numbering of a store. `open_fitted` then has that store too."""
    share(wiki.path / STORE_FILE, draft.path / STORE_FILE)
    lexicon = Lexicon(wiki.path / STORE_FILE)
    draft.manifest |= lexicon.source
    return lexicon


def fit(folder: DataFolder, name: str, lang: str, options: FitOptions) -> Rows:
    """Fit a method, or find it already fitted. Return its scores, or else its size."""
    method, saved = methods.to_fit(name)
    for option, flag in _FLAGS.items():
        if getattr(options, option) and option not in method.options:
            takers = " or ".join(methods.names_taking(option))
            raise MboeError(f"{flag} goes with {takers}, and the method is {name}. Leave it out.")
    mend_catalog(folder)
    if is_from_pack(folder, lang, saved.name) and not options.force and not options.pool:
        say(f"{folder.annotator(lang, saved.name)} came fitted in its pack. --force fits it again, from the tables.")
        manifest = manifest_of(folder, lang, saved.name)
        return list(manifest.get("scores") or manifest["summary"])
    rows: Rows = resolve_name(saved.fitter)(Job(folder, saved, lang, options))
    return rows
