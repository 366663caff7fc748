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


# A function of (database, folder, workers) that writes a part of a version, such as its index, in a new folder.
Make = Callable[[Database, Path, int], None]


def _part_of(version: Path, kind: Kind, part_kind: Kind, name: str, label: str, fix: str, make: Make) -> Artifact:
    """Return a part that is derived from a version: the one inside it or in the user's cache, or else a new one.

    `kind` reads the version's folder, and `part_kind` the part's, which is called `name`. `label` names the version in
    messages. A new part goes inside the version if the version is writable, and otherwise into the cache.
    """
    manifest = kind.read(version)
    inside = version / name
    # The cached part is named by a hash of what identifies the version and its files.
    cached = user_cache() / "indexes" / fingerprint(version.name, manifest["identity"], manifest["sizes"], name)
    for path in (inside, cached):
        if part_kind.is_whole(path):
            return part_kind.open(path, fix)
    # Opening the version checks its tables. A version in an older format that could not be upgraded in place opens as
    # a copy in the cache, at another path. Such a version's own folder counts as not writable.
    is_writable = kind.open(version, fix).path == version and os.access(version, os.W_OK)
    path = inside if is_writable else cached
    resources = Resources.of(workers=None, memory=None)  # the machine's defaults
    work = path.with_name(f".{path.name}")  # a hidden folder for the lock, and for what the database spills
    with writing_to(path.parent), locked(work):  # `writing_to` explains a full disk to the user
        # Another process may have made the part while this one waited for the lock.
        if not part_kind.is_whole(path):
            inform(f"{label}: making its {part_kind.name}, once, in {path}.")
            # Remove the unfinished drafts of processes that were killed.
            for abandoned in path.parent.glob(f".{path.name}.*"):
                remove(abandoned)
            # `draft` is a temporary path, which becomes `path` if the block succeeds.
            with replacing(path) as draft, open_database(label, resources, work) as database:
                make(database, draft, resources.workers)
    return part_kind.open(path, fix)


def _how_to_repair(folder: DataFolder, lang: str) -> str:
    """Return the advice for an error about a damaged build."""
    return f"Run {folder.command('pull PACK' if folder.is_pulled(lang) else f'build {lang}')} again."


def _from_current(current: Path, open_it: Callable[[Path], Opened], *other_files: Path) -> Opened:
    """Call `open_it` on the version that the link `current` leads to, and return the result.

    `kept_open` caches the result until the manifest behind the link, or one of the `other_files`, changes.
    """
    # If opening fails in any way because a new version was published meanwhile, `through_link` opens the new one.
    return kept_open(lambda: through_link(current, open_it, failure=Exception), current / MANIFEST, *other_files)


def open_index(folder: DataFolder, lang: str) -> EntityIndex:
    """Return the index of a language's current build."""

    def open_it(build: Path) -> EntityIndex:
        """Open a build's index together with its dictionary, making the index first if need be."""

        def make(database: Database, draft: Path, workers: int) -> None:
            Indexer(database, lang, build / "tables", draft).write(workers)

        fix = _how_to_repair(folder, lang)
        # A *pack* is a build that someone else made, and that `mboe pull` installed. It may have no tables, and then
        # its index cannot be made again.
        if not folder.has_tables(lang):
            return EntityIndex(INDEX.open(build / INDEX_FOLDER, fix), Lexicon(build / STORE_FILE))
        return EntityIndex(_part_of(build, BUILD, INDEX, INDEX_FOLDER, lang, fix, make), Lexicon(build / STORE_FILE))

    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    return _from_current(folder.current(lang), open_it)


def open_part_of_build(folder: DataFolder, lang: str, kind: Kind, name: str, make: Make) -> Artifact:
    """Return the subfolder `name` of a language's current build. If it is missing or damaged, `make` writes it."""

    def open_it(build: Path) -> Artifact:
        return _part_of(build, BUILD, kind, name, lang, _how_to_repair(folder, lang), make)

    current = folder.current(lang)
    return _from_current(current, open_it, current / name / MANIFEST)


def open_sitelinks(folder: DataFolder) -> Artifact | None:
    """Return the index of Wikidata's sitelinks, or None if `mboe wikidata` has loaded none."""

    def open_it(load: Path) -> Artifact:
        """Open a load's index, making it first if need be."""

        def make(database: Database, draft: Path, _workers: int) -> None:
            index_sitelinks(database, load / "tables", draft)

        fix = f"Run {folder.command('wikidata')} again."
        return _part_of(load, SITELINKS, SITELINK_INDEX, INDEX_FOLDER, "wikidata", fix, make)

    current = folder.wikidata / "current"
    return _from_current(current, open_it) if current.exists() else None
