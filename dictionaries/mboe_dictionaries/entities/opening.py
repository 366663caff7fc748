"""Opening an index. A build or a load that has none gains it here, from its tables."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mboe_core.catalog import BUILD, SITELINKS, STORE_FILE
from mboe_core.database import Database, open_database
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder, user_cache
from mboe_core.open_files import kept_open, through_link
from mboe_core.progress import say
from mboe_core.resources import Resources
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import MANIFEST, fingerprint, locked, remove, replacing
from mboe_core.saving.old import damaged_files
from mboe_dictionaries.entities.arrays import Arrays, is_whole
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER, Indexer
from mboe_dictionaries.entities.sitelinks import SITELINK_INDEX, index_sitelinks
from mboe_dictionaries.lexicon import Lexicon

Opened = TypeVar("Opened")


def _with_index(
    version: Path, kind: Kind, index_kind: Kind, label: str, make: Callable[[Database, Path, int], None]
) -> Path:
    """The index of a published version: its own, or the one in the user's cache, or else a new one."""
    manifest, own = kind.read(version), version / INDEX_FOLDER
    cached = user_cache() / "indexes" / fingerprint(version.name, manifest["identity"], manifest["sizes"])
    if found := next((path for path in (own, cached) if is_whole(path, index_kind)), None):
        return found
    if damaged := damaged_files(version, manifest):
        command = "mboe wikidata" if kind == SITELINKS else f"mboe build {label}"
        raise MboeError(f"{damaged[0]} is missing or damaged. Run `{command}` again.")
    path, resources = own if os.access(version, os.W_OK) else cached, Resources.of(None, None)
    work = path.with_name(f".{path.name}")
    with writing_to(path.parent), locked(work):
        if not is_whole(path, index_kind):
            say(f"{label}: making its index of entities from the tables, once, in {path}.")
            for abandoned in path.parent.glob(f".{path.name}.*"):
                remove(abandoned)
            with replacing(path) as draft, open_database(label, resources, work) as database:
                make(database, draft, resources.workers)
    return path


def _from_current(current: Path, open_it: Callable[[Path], Opened]) -> Opened:
    return kept_open(lambda: through_link(current, open_it, Exception), current / MANIFEST)


def open_index(folder: DataFolder, lang: str) -> EntityIndex:
    def open_it(build: Path) -> EntityIndex:
        def make(database: Database, draft: Path, workers: int) -> None:
            Indexer(database, lang, build / "tables", draft).write(workers)

        return EntityIndex(_with_index(build, BUILD, INDEX, lang, make), Lexicon(build / STORE_FILE))

    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    return _from_current(folder.current(lang), open_it)


def open_sitelinks(folder: DataFolder) -> Arrays | None:
    def open_it(load: Path) -> Arrays:
        def make(database: Database, draft: Path, _: int) -> None:
            index_sitelinks(database, load / "tables", draft)

        return Arrays(_with_index(load, SITELINKS, SITELINK_INDEX, "wikidata", make), SITELINK_INDEX)

    current = folder.wikidata / "current"
    return _from_current(current, open_it) if current.exists() else None
