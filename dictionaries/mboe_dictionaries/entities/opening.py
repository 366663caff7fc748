"""Opening an index. A build or a load that has none, or a damaged one, gains it here from its tables."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mboe_core.errors import writing_to
from mboe_core.folder import MANIFEST, DataFolder, user_cache
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import say
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.files import fingerprint, locked, remove, replacing
from mboe_core.saving.open_files import kept_open, through_link
from mboe_core.tables.catalog import BUILD, SITELINKS, STORE_FILE
from mboe_core.tables.database import Database, open_database
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER, SITELINK_INDEX, Indexer, index_sitelinks
from mboe_dictionaries.lexicon import Lexicon

Opened = TypeVar("Opened")


def _index_of(
    version: Path, kind: Kind, index_kind: Kind, label: str, fix: str, make: Callable[[Database, Path, int], None]
) -> Artifact:
    """The index of a published version: the one inside it, or the one in the user's cache, or else a new one."""
    manifest = kind.read(version)
    inside = version / INDEX_FOLDER
    cached = user_cache() / "indexes" / fingerprint(version.name, manifest["identity"], manifest["sizes"])
    for path in (inside, cached):
        if index_kind.is_whole(path):
            return index_kind.open(path, fix)
    # Opening it checks the tables. One that had to be upgraded in the cache is not written to here either.
    is_writable = kind.open(version, fix).path == version and os.access(version, os.W_OK)
    path = inside if is_writable else cached
    resources = Resources.of(None, None)
    work = path.with_name(f".{path.name}")
    with writing_to(path.parent), locked(work):
        if not index_kind.is_whole(path):
            say(f"{label}: making its index of entities from the tables, once, in {path}.")
            for abandoned in path.parent.glob(f".{path.name}.*"):
                remove(abandoned)
            with replacing(path) as draft, open_database(label, resources, work) as database:
                make(database, draft, resources.workers)
    return index_kind.open(path, fix)


def _from_current(current: Path, open_it: Callable[[Path], Opened]) -> Opened:
    return kept_open(lambda: through_link(current, open_it, Exception), current / MANIFEST)


def open_index(folder: DataFolder, lang: str) -> EntityIndex:
    def open_it(build: Path) -> EntityIndex:
        def make(database: Database, draft: Path, workers: int) -> None:
            Indexer(database, lang, build / "tables", draft).write(workers)

        fix = f"Run {folder.command('pull PACK' if folder.is_pulled(lang) else f'build {lang}')} again."
        if not folder.has_tables(lang):
            return EntityIndex(INDEX.open(build / INDEX_FOLDER, fix), Lexicon(build / STORE_FILE))
        return EntityIndex(_index_of(build, BUILD, INDEX, lang, fix, make), Lexicon(build / STORE_FILE))

    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    return _from_current(folder.current(lang), open_it)


def open_sitelinks(folder: DataFolder) -> Artifact | None:
    def open_it(load: Path) -> Artifact:
        def make(database: Database, draft: Path, _: int) -> None:
            index_sitelinks(database, load / "tables", draft)

        fix = f"Run {folder.command('wikidata')} again."
        return _index_of(load, SITELINKS, SITELINK_INDEX, "wikidata", fix, make)

    current = folder.wikidata / "current"
    return _from_current(current, open_it) if current.exists() else None
