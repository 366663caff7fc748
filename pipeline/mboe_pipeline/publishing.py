"""Replacing a language's build, or the load of Wikidata, in one step, so that readers never see half of one.

Each has a *home* folder, such as `builds/ja/` or `wikidata/`, which holds:

    <time>-<random>/      a *version*: the output of one build or load, with a `manifest.json` that describes it
    current               a symbolic link to the version in use. To *publish* a version is to switch this link
    shards/<identity>/    the output of scanning each piece of the dump, from which an interrupted run resumes
    scratch/              temporary files

A version's *provenance* is the part of its manifest that lists its inputs and settings, and its *identity* is a hash of
that. A `Kind` reads, writes and verifies the manifests of one type of saved folder. A *pulled* version was downloaded
ready-made, as a *pack*, by `mboe pull`.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.saving.artifacts import Kind, TooNewError
from mboe_core.saving.files import fingerprint, flush_to_disk, link, remove
from mboe_core.tables.catalog import STORE_FILE, write_catalog

CURRENT = "current"
SHARDS = "shards"


def tidy(home: Path, *keep: str) -> None:
    """Remove earlier versions from `home`, and what killed runs left. The current version and the names in `keep` stay.

    Hidden names stay too: the lock file, and any temporary copy in which a reader is upgrading an older format.
    """
    current_version = (home / CURRENT).resolve().name
    kept = {CURRENT, current_version, *keep}
    for path in home.glob("[!.]*"):
        if path.name not in kept:
            remove(path)


def shard_folder(home: Path, identity: str) -> Path:
    """Return the folder for the shards of the run with this identity, making it if need be.

    The shards of any other identity are removed, and so are unfinished ones, which have hidden temporary names.
    """
    shards = home / SHARDS / identity
    shards.mkdir(parents=True, exist_ok=True)
    for path in (*shards.parent.iterdir(), *shards.glob(".*.tmp")):
        if path != shards:
            remove(path)
    return shards


def identity_of(provenance: dict[str, Any]) -> str:
    """Hash the inputs and settings. mboe's release number is left out, so that upgrading does not force a new build."""
    return fingerprint({key: value for key, value in provenance.items() if key != "mboe"})


def current_manifest(home: Path, kind: Kind) -> dict[str, Any] | None:
    """Return the manifest of the current version, or None if nothing is published.

    A manifest that is too damaged to read gives None too, because damage must not stop the version being made again.
    One that a later release of mboe wrote raises TooNewError.
    """
    try:
        return kind.read(home / CURRENT)
    except TooNewError:
        raise
    except (FileNotFoundError, MboeError):
        return None


def manifest_if_up_to_date(home: Path, kind: Kind, provenance: dict[str, Any]) -> dict[str, Any] | None:
    """Return the current version's manifest if that version is intact, is not pulled, and has this provenance."""
    manifest = current_manifest(home, kind)
    if not manifest or "pulled" in manifest:
        return None
    current_provenance = {key: manifest[key] for key in provenance}
    is_same = identity_of(current_provenance) == identity_of(provenance)
    return manifest if is_same and kind.is_whole(home / CURRENT) else None


@contextmanager
def drafting(home: Path) -> Iterator[tuple[Path, Path]]:
    """Yield an empty folder for a new version, and a scratch folder.

    Before the block and after it, any scratch folder is removed, with every version that is not the current one. So
    the new version survives only if the block has published it. The caller must hold the lock on `home`.
    """
    tidy(home, SHARDS)
    version = home / f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    scratch = home / "scratch"
    version.mkdir()
    scratch.mkdir()
    try:
        yield version, scratch
    finally:
        tidy(home, SHARDS)


def finish(version: Path, kind: Kind, fields: dict[str, Any], earlier: Path | None = None) -> None:
    """Write a version's checksums and its manifest of `fields`, and wait until all of it is on the disk.

    Files that `version` shares with the `earlier` version, by hard links, are not read again for their checksums.
    """
    kind.draft(version).finish(fields, earlier)
    # Otherwise a power cut could leave the link switched and the files unwritten.
    flush_to_disk(version)


def publish(version: Path, kind: Kind, fields: dict[str, Any], earlier: Path | None = None) -> None:
    """Finish a version (see `finish`), and make it the current one."""
    finish(version, kind, fields, earlier)
    link(version.parent / CURRENT, target=version)


def remove_broken_links(folder: DataFolder, *patterns: str) -> None:
    """Remove the dangling symbolic links that match any of some glob patterns under the data folder.

    Each pattern must end in a wildcard, because `glob` matches a plain name only if its target exists.
    """
    paths = [path for pattern in patterns for path in folder.root.glob(pattern)]
    for path in paths:
        if path.is_symlink() and not path.exists():
            path.unlink()


def link_current_build(folder: DataFolder, lang: str) -> None:
    """Make a language's build appear where users look for it, and list its tables in the DuckDB catalog.

    `tables/<table>/lang=<lang>` and `stores/<lang>.lmdb` (the compiled dictionary) become symbolic links to their
    places under the link `current`.
    """
    current = folder.current(lang)
    for table in (current / "tables").iterdir():
        link(folder.table(table.name, lang), target=table)
    link(folder.store(lang), target=current / STORE_FILE)
    # A pack may have fewer tables than the build that it replaces, which leaves links to the others dangling.
    remove_broken_links(folder, "tables/*/*")
    write_catalog(folder)
