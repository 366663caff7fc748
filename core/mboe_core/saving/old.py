"""TEMPORARY. Callers move to Kind.writing, Kind.open and Draft, and then this file is deleted."""

from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.saving import checksums
from mboe_core.saving.drafts import write_manifest


def damaged_files(path: Path, manifest: Any) -> list[Path]:
    return checksums.changed_files(path)


def cut_files(path: Path, manifest: Any) -> list[Path]:
    return checksums.changed_files(path)


def check_intact(path: Path, fix: str) -> None:
    if checksums.has_checksums(path) and (changed := checksums.changed_files(path, ("items.i64", "vectors.f16"))):
        raise MboeError(f"{changed[0]} is missing or damaged. {fix}")


def record_checksums(path: Path, files: Any = None, earlier: Path | None = None) -> None:
    checksums.record_checksums(path, earlier)


def write(kind: Any, path: Path, fields: Any) -> None:
    write_manifest(path, kind.stamp(fields))
