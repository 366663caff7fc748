"""Opening an index of entities. One that is missing or damaged is first made again from the Parquet tables.

There are two sorts. A *build* of one language has an index of its pages. A *load* of Wikidata, from `mboe wikidata`,
has an index of its sitelinks, which are each item's titles in all languages. A build or a load is a *version*: a folder
that is published by pointing the link `current` at it.

A `Kind` reads and checks one sort of saved folder, and an `Artifact` is such a folder's arrays. `fix` is the advice
that an error gives if the folder is damaged.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mboe_core.errors import writing_to
from mboe_core.folder import MANIFEST, DataFolder, user_cache
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform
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
    """Return the index of a version: the one inside it, else the one in the user's cache, else a new one.

    `kind` reads the version's folder, and `index_kind` the index's. `label` names the version in messages.
    `make(database, folder, workers)` writes a new index, which goes inside the version if the version is writable, and
    otherwise into the cache.
    """
    manifest = kind.read(version)
    inside = version / INDEX_FOLDER
    # The cached index is named by a hash of what identifies the version and its files.
    cached = user_cache() / "indexes" / fingerprint(version.name, manifest["identity"], manifest["sizes"])
    for path in (inside, cached):
        if index_kind.is_whole(path):
            return index_kind.open(path, fix)
    # Opening the version checks its tables. A version in an older format that could not be upgraded in place opens as
    # a copy in the cache, at another path. Such a version's own folder counts as not writable.
    is_writable = kind.open(version, fix).path == version and os.access(version, os.W_OK)
    path = inside if is_writable else cached
    resources = Resources.of(workers=None, memory=None)  # the machine's defaults
    work = path.with_name(f".{path.name}")  # a hidden folder for the lock, and for what the database spills
    with writing_to(path.parent), locked(work):  # `writing_to` explains a full disk to the user
        # Another process may have made the index while this one waited for the lock.
        if not index_kind.is_whole(path):
            inform(f"{label}: making its index of entities from the tables, once, in {path}.")
            # Remove the unfinished drafts of processes that were killed.
            for abandoned in path.parent.glob(f".{path.name}.*"):
                remove(abandoned)
            # `draft` is a temporary path, which becomes `path` if the block succeeds.
            with replacing(path) as draft, open_database(label, resources, work) as database:
                make(database, draft, resources.workers)
    return index_kind.open(path, fix)


def _from_current(current: Path, open_it: Callable[[Path], Opened]) -> Opened:
    """Call `open_it` on the version that the link `current` leads to, and return the result.

    `kept_open` caches the result until the manifest behind the link changes.
    """
    # If opening fails in any way because a new version was published meanwhile, `through_link` opens the new one.
    return kept_open(lambda: through_link(current, open_it, failure=Exception), current / MANIFEST)


def open_index(folder: DataFolder, lang: str) -> EntityIndex:
    """Return the index of a language's current build."""

    def open_it(build: Path) -> EntityIndex:
        """Open a build's index together with its dictionary, making the index first if need be."""

        def make(database: Database, draft: Path, workers: int) -> None:
            Indexer(database, lang, build / "tables", draft).write(workers)

        fix = f"Run {folder.command('pull PACK' if folder.is_pulled(lang) else f'build {lang}')} again."
        # A *pack* is a build that someone else made, and that `mboe pull` installed. It may have no tables, and then
        # its index cannot be made again.
        if not folder.has_tables(lang):
            return EntityIndex(INDEX.open(build / INDEX_FOLDER, fix), Lexicon(build / STORE_FILE))
        return EntityIndex(_index_of(build, BUILD, INDEX, lang, fix, make), Lexicon(build / STORE_FILE))

    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    return _from_current(folder.current(lang), open_it)


def open_sitelinks(folder: DataFolder) -> Artifact | None:
    """Return the index of Wikidata's sitelinks, or None if `mboe wikidata` has loaded none."""

    def open_it(load: Path) -> Artifact:
        """Open a load's index, making it first if need be."""

        def make(database: Database, draft: Path, _workers: int) -> None:
            index_sitelinks(database, load / "tables", draft)

        fix = f"Run {folder.command('wikidata')} again."
        return _index_of(load, SITELINKS, SITELINK_INDEX, "wikidata", fix, make)

    current = folder.wikidata / "current"
    return _from_current(current, open_it) if current.exists() else None
