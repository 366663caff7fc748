"""An artifact in the making: a folder of files and arrays, which `finish` describes in a manifest and checksums.

An array is a file of little-endian values with no header. The manifest has its type under `arrays`, and its shape
under `shapes` unless it is flat.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from mboe_core.arrays import Array, mapped, mapped_zeros
from mboe_core.folder import MANIFEST
from mboe_core.saving.checksums import MANIFEST_CHECKSUM, manifest_checksum, record_checksums
from mboe_core.saving.files import replacing, share


def manifest_text(manifest: Mapping[str, Any]) -> str:
    """Return a manifest as it is saved, which is as JSON with its own checksum."""
    saved = {**manifest, MANIFEST_CHECKSUM: manifest_checksum(manifest)}
    return json.dumps(saved, indent=1, ensure_ascii=False) + "\n"


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with replacing(folder / MANIFEST) as file:
        file.write_text(manifest_text(manifest), "utf-8")


class Draft:
    """Any other file that is put in `path` belongs to the artifact too. Threads may write different arrays at once."""

    def __init__(self, path: Path, manifest: Mapping[str, Any]) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.manifest: dict[str, Any] = {"arrays": {}, "shapes": {}} | dict(manifest)

    def declare(self, name: str, dtype: npt.DTypeLike, shape: tuple[int, ...] = (-1,)) -> None:
        """Say that the file of this name is an array. As in NumPy, one length may be -1."""
        self.manifest["arrays"][name] = np.dtype(dtype).str
        if len(shape) != 1:
            self.manifest["shapes"][name] = list(shape)

    def start(self, name: str, dtype: npt.DTypeLike, shape: tuple[int, ...] = (-1,)) -> None:
        """Begin an empty array, to append to."""
        self.declare(name, dtype, shape)
        # A file that is there already may be shared with another artifact.
        (self.path / name).unlink(missing_ok=True)
        (self.path / name).touch()

    def append(self, name: str, values: npt.ArrayLike) -> None:
        with (self.path / name).open("ab") as file:
            np.ascontiguousarray(values, self.manifest["arrays"][name]).tofile(file)

    def add(self, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            self.start(name, array.dtype, array.shape)
            self.append(name, array)

    def zeros(self, name: str, count: int, dtype: npt.DTypeLike) -> Array:
        """An array to fill in place."""
        self.declare(name, dtype)
        return mapped_zeros(self.path / name, count, dtype)

    def share(self, source: Path, dtype: npt.DTypeLike) -> None:
        """Take over a flat array from another folder, at no cost."""
        self.declare(source.name, dtype)
        share(source, self.path / source.name)

    def __getitem__(self, name: str) -> Array:
        return read_array(self.path, self.manifest, name)

    def finish(self, fields: Mapping[str, Any] | None = None, earlier: Path | None = None) -> dict[str, Any]:
        """Return the manifest. Files that are shared with the `earlier` artifact are not read again."""
        sizes = record_checksums(self.path, earlier)
        layout = {part: dict(sorted(self.manifest[part].items())) for part in ("arrays", "shapes")}
        self.manifest |= {**(fields or {}), **layout, "sizes": sizes}
        write_manifest(self.path, self.manifest)
        return self.manifest


def read_array(folder: Path, manifest: Mapping[str, Any], name: str) -> Array:
    array = mapped(folder / name, manifest["arrays"][name], writable=False)
    return array.reshape(manifest.get("shapes", {}).get(name, array.shape))
