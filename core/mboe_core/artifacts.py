"""How anything saved says what it is, and appears whole or not at all."""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Format:
    """A kind of artifact, with the newest version of it that this release writes and reads."""

    kind: str
    version: int

    def stamp(self, fields: Mapping[str, Any]) -> str:
        manifest = {"kind": self.kind, "format": self.version, **fields}
        return json.dumps(manifest, indent=1, ensure_ascii=False) + "\n"

    def parse(self, text: bytes, path: Path) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(text)
            kind, version = manifest["kind"], int(manifest["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise MboeError(f"The manifest of {path} is damaged. Copy or make the {self.kind} again.") from error
        if kind != self.kind:
            raise MboeError(f"{path} holds mboe's {kind}, where its {self.kind} is needed. Check the path.")
        if version > self.version:
            raise MboeError(
                f"{path} is in {kind} format {version}, and this mboe reads up to {self.version}. Upgrade mboe."
            )
        return manifest

    def write(self, folder: Path, fields: Mapping[str, Any]) -> None:
        with replacing(folder / MANIFEST) as draft:
            draft.write_text(self.stamp(fields), "utf-8")

    def read(self, folder: Path) -> dict[str, Any]:
        return self.parse((folder / MANIFEST).read_bytes(), folder)


def fingerprint(*inputs: object) -> str:
    """A short name that changes whenever these JSON values do."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`. The file, link or folder made there becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        if path.is_dir() and not path.is_symlink():
            # A rename cannot overwrite a folder, so the old one steps aside first.
            old = path.rename(draft.with_suffix(".old"))
            draft.rename(path)
            remove(old)
        else:
            draft.replace(path)
    finally:
        remove(draft)


def link(path: Path, target: Path) -> None:
    """Point `path` at `target` in one step, by a relative link, so that the data folder can be moved."""
    relative = Path(os.path.relpath(target, path.parent))
    if not path.is_symlink() and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(relative)
    elif not path.is_symlink() or path.readlink() != relative:
        with replacing(path) as draft:
            draft.symlink_to(relative)


@contextmanager
def locked(folder: Path, refusal: str | None = None) -> Iterator[None]:
    """Be the only writer of `folder`. Wait for another one, or raise `refusal` if that is given.

    The system drops the lock when its holder dies, so a killed process leaves nothing to clear.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise MboeError(refusal) from None
        yield


def file_record(path: Path) -> dict[str, Any]:
    """What changes when a file does, without reading it."""
    if not path.is_file():
        raise MboeError(f"{path} is not a file. Check the path.")
    return {"name": path.name, "size": path.stat().st_size, "modified": path.stat().st_mtime_ns}
