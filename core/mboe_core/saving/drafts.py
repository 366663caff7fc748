"""Writing an *artifact*, which is a saved folder of arrays and other files, with a manifest and checksums.

The *manifest* is the JSON file that describes the folder. An array is a file of little-endian values with no header.
The manifest has its dtype under `arrays`, and its shape under `shapes` unless it is one-dimensional.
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
    """Return the text of a manifest's file: its fields as JSON, with a checksum of those fields added."""
    saved = {**manifest, MANIFEST_CHECKSUM: manifest_checksum(manifest)}
    return json.dumps(saved, indent=1, ensure_ascii=False) + "\n"


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Write or replace a folder's manifest, atomically."""
    with replacing(folder / MANIFEST) as file:
        file.write_text(manifest_text(manifest), "utf-8")


class Draft:
    """An artifact that is being written in the folder `path`. Add its arrays, and then call `finish`.

    Any other file that is put in `path` belongs to the artifact too. Threads may write different arrays at once.
    """

    def __init__(self, path: Path, manifest: Mapping[str, Any]) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.manifest: dict[str, Any] = {"arrays": {}, "shapes": {}} | dict(manifest)

    def declare(self, name: str, dtype: npt.DTypeLike, shape: tuple[int, ...] = (-1,)) -> None:
        """Record in the manifest that the file `name` is an array. As in NumPy, one length in `shape` may be -1."""
        self.manifest["arrays"][name] = np.dtype(dtype).str
        if len(shape) != 1:
            self.manifest["shapes"][name] = list(shape)

    def start(self, name: str, dtype: npt.DTypeLike, shape: tuple[int, ...] = (-1,)) -> None:
        """Declare an array and create its file, empty, for `append` to fill."""
        self.declare(name, dtype, shape)
        # An existing file may be a hard link into another artifact, so it is removed instead of truncated.
        (self.path / name).unlink(missing_ok=True)
        (self.path / name).touch()

    def append(self, name: str, values: npt.ArrayLike) -> None:
        """Append values to an array that has been started, converted to its declared dtype."""
        with (self.path / name).open("ab") as file:
            np.ascontiguousarray(values, self.manifest["arrays"][name]).tofile(file)

    def add(self, arrays: Mapping[str, Array]) -> None:
        """Write whole arrays, each under its name."""
        for name, array in arrays.items():
            self.start(name, array.dtype, array.shape)
            self.append(name, array)

    def zeros(self, name: str, count: int, dtype: npt.DTypeLike) -> Array:
        """Create a flat array of zeros, and return it memory-mapped, for the caller to fill in place."""
        self.declare(name, dtype)
        return mapped_zeros(self.path / name, count, dtype)

    def share(self, source: Path, dtype: npt.DTypeLike) -> None:
        """Add another folder's flat array under the same name, by a hard link if possible, and otherwise by a copy."""
        self.declare(source.name, dtype)
        share(source, self.path / source.name)  # the function from `files.py`, not this method

    def __getitem__(self, name: str) -> Array:
        """Return an array that has been written, memory-mapped and read-only."""
        return read_array(self.path, self.manifest, name)

    def finish(self, fields: Mapping[str, Any] | None = None, earlier: Path | None = None) -> dict[str, Any]:
        """Write the checksums and the manifest, with `fields` added to it, and return the manifest.

        Files that are links to those of the `earlier` artifact keep their checksums, and are not read again.
        """
        sizes = record_checksums(self.path, earlier)  # each file's size in bytes, by its relative path
        # Sorting makes the manifest independent of the order in which the arrays were written.
        layout = {part: dict(sorted(self.manifest[part].items())) for part in ("arrays", "shapes")}
        self.manifest |= {**(fields or {}), **layout, "sizes": sizes}
        write_manifest(self.path, self.manifest)
        return self.manifest


def read_array(folder: Path, manifest: Mapping[str, Any], name: str) -> Array:
    """Memory-map one of an artifact's arrays, read-only, with the dtype and shape that the manifest gives."""
    array = mapped(folder / name, manifest["arrays"][name], writable=False)
    return array.reshape(manifest.get("shapes", {}).get(name, array.shape))
