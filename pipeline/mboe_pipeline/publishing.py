"""Making a finished build the current one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mboe_core.catalog import BUILD, STORE_FILE, write_catalog
from mboe_core.folder import DataFolder
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import CHECKSUMS
from mboe_core.saving.files import MANIFEST, fingerprint, link, remove
from mboe_core.saving.old import damaged_files, record_checksums, write
from mboe_dictionaries.entities.indexing import INDEX_FOLDER

CURRENT, SHARDS = "current", "shards"


def share(source: Path, target: Path) -> None:
    """Give a file a second name, so that it outlives its folder at no cost."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.hardlink_to(source.resolve())


def tidy(home: Path, *keep: str) -> None:
    """Remove everything in `home` but the current version: earlier ones, and what killed runs left."""
    kept = {".lock", CURRENT, (home / CURRENT).resolve().name, *keep}
    for path in home.iterdir():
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


def current_if_same(home: Path, kind: Kind, provenance: dict[str, Any]) -> dict[str, Any] | None:
    """The manifest of the current version, if that is whole and was made from the same inputs and settings."""
    current = home / CURRENT
    if not (current / MANIFEST).exists():
        return None
    manifest = kind.read(current)
    is_same = identity_of({key: manifest.get(key) for key in provenance}) == identity_of(provenance)
    return manifest if is_same and not damaged_files(current, manifest) else None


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


def publish(version: Path, kind: Kind, fields: dict[str, Any]) -> None:
    files = sorted(path for path in version.rglob("*") if path.is_file())
    # The index lists its own files. It is made again from the tables if it is damaged, where they take a rebuild.
    listed = [path for path in files if path.parent != version / INDEX_FOLDER]
    record_checksums(version, listed, earlier=version.parent / CURRENT)
    write(kind, version, fields | {"sizes": {str(path.relative_to(version)): path.stat().st_size for path in listed}})
    # Otherwise a power cut could leave the link switched and the files unwritten.
    for path in (*files, version / CHECKSUMS, version / MANIFEST):
        with path.open("rb") as file:
            os.fsync(file.fileno())
    link(version.parent / CURRENT, version)


def expose(folder: DataFolder, lang: str) -> None:
    """Link the tables and the store through `current`, and list them in the catalog."""
    current = folder.current(lang)
    BUILD.read(current)
    for table in (current / "tables").iterdir():
        link(folder.table(table.name, lang), table)
    link(folder.store(lang), current / STORE_FILE)
    write_catalog(folder)
