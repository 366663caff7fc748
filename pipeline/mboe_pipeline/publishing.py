"""Making a finished build, or load of Wikidata, the current one."""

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
    """Remove everything in `home` but the current version: earlier ones, and what killed runs left.

    Hidden names stay. They are the lock, and the drafts of migrations, which a reader may be making right now.
    """
    kept = {CURRENT, (home / CURRENT).resolve().name, *keep}
    for path in home.glob("[!.]*"):
        if path.name not in kept:
            remove(path)


def shard_folder(home: Path, identity: str) -> Path:
    """Where this work's finished shards are. Unfinished ones, and those of any other work, are removed."""
    shards = home / SHARDS / identity
    shards.mkdir(parents=True, exist_ok=True)
    for stale in (*shards.parent.iterdir(), *shards.glob(".*.tmp")):
        if stale != shards:
            remove(stale)
    return shards


def identity_of(provenance: dict[str, Any]) -> str:
    """It changes with the inputs and the rules, and not with the release of mboe that applied them."""
    return fingerprint({key: value for key, value in provenance.items() if key != "mboe"})


def current_manifest(home: Path, kind: Kind) -> dict[str, Any] | None:
    """None if nothing is published, or if it is too damaged to be read, which must not stop it being made again."""
    try:
        return kind.read(home / CURRENT)
    except TooNewError:
        raise
    except (FileNotFoundError, MboeError):
        return None


def current_if_same(home: Path, kind: Kind, provenance: dict[str, Any]) -> dict[str, Any] | None:
    """The manifest of the current version, if that is whole and was made from the same inputs and settings."""
    manifest = current_manifest(home, kind)
    is_own = manifest and "pulled" not in manifest
    is_same = manifest and is_own and identity_of({key: manifest[key] for key in provenance}) == identity_of(provenance)
    return manifest if is_same and kind.is_whole(home / CURRENT) else None


@contextmanager
def drafting(home: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for a new version and one for scratch. Both go afterwards, unless the first was published."""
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
    """Files that `version` shares with the `earlier` one are not read again."""
    kind.draft(version).finish(fields, earlier)
    # Otherwise a power cut could leave the link switched and the files unwritten.
    flush_to_disk(version)


def publish(version: Path, kind: Kind, fields: dict[str, Any], earlier: Path | None = None) -> None:
    finish(version, kind, fields, earlier)
    link(version.parent / CURRENT, version)


def remove_broken_links(folder: DataFolder, *patterns: str) -> None:
    """Each pattern ends in a wildcard, since a plain name matches only what exists."""
    for path in [path for pattern in patterns for path in folder.root.glob(pattern)]:
        if path.is_symlink() and not path.exists():
            path.unlink()


def expose(folder: DataFolder, lang: str) -> None:
    """Link the tables and the store through `current`, and list them in the catalog."""
    current = folder.current(lang)
    for table in (current / "tables").iterdir():
        link(folder.table(table.name, lang), table)
    link(folder.store(lang), current / STORE_FILE)
    # A pack may have fewer tables than the build that it replaces.
    remove_broken_links(folder, "tables/*/*")
    write_catalog(folder)
