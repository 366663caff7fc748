"""The one way to write, check and open what mboe saves.

An *artifact* is a saved folder, such as a build, a trained model or a table of vectors. It holds:

- the *manifest*, a JSON file with the artifact's `kind`, its `format` version, the dtype of each of its `arrays`, and
  any fields that the code which saves it adds
- a headerless file for each array, and any other files
- `checksums.json`, with the CRC-32 of each file

A *draft* is an artifact that is still being written (see `drafts.py`).
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST
from mboe_core.saving.checksums import MANIFEST_CHECKSUM, changed_files, is_edited
from mboe_core.saving.drafts import Draft, read_array, write_manifest
from mboe_core.saving.files import replacing
from mboe_core.saving.migrations.upgrading import upgraded


class TooNewError(MboeError):
    """Raised for an artifact in a format from a later release of mboe."""


@dataclass(frozen=True)
class Artifact:
    """An opened artifact. Its arrays are all memory-mapped at once, so they stay readable if the folder is removed."""

    path: Path  # a copy in the user's cache, if the artifact is of an older format and cannot be upgraded in place
    manifest: dict[str, Any]
    arrays: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]


@dataclass(frozen=True)
class Kind:
    """A kind of artifact, and the format version that this release writes. Older versions are upgraded when read."""

    name: str
    version: int
    # The arrays that are appended to after the artifact is saved. `open` does not map them: its caller does.
    growing: tuple[str, ...] = ()

    def stamp(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return a manifest made of this kind's name, its format version, and `fields`."""
        return {"kind": self.name, "format": self.version, **fields}

    def draft(self, path: Path) -> Draft:
        """Start a draft directly at `path`. This is not atomic, so use it inside a folder that is itself a draft."""
        return Draft(path, self.stamp({}))

    @contextmanager
    def writing(self, path: Path) -> Iterator[Draft]:
        """Yield a draft for the caller to fill and `finish`. If the block succeeds, it atomically replaces `path`."""
        # `writing_to` turns a full disk into an error for the user. `replacing` gives a hidden name beside `path`.
        with writing_to(path.parent), replacing(path) as folder:
            yield self.draft(folder)

    def parse(self, text: bytes, path: Path | str) -> dict[str, Any]:
        """Parse a manifest, and refuse one that is damaged, edited, too new or of another kind.

        The manifest's own checksum is left out of the result. `path` is only used in error messages.
        """
        try:
            manifest: dict[str, Any] = json.loads(text)
            kind = manifest["kind"]
            version = int(manifest["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise MboeError(f"The manifest of {path} is damaged. Copy or make the {self.name} again.") from error
        if kind != self.name:
            raise MboeError(f"{path} holds mboe's {kind}, where its {self.name} is needed. Check the path.")
        if version > self.version:
            raise TooNewError(
                f"{path} is in {kind} format {version}, and this mboe reads up to {self.version}. Upgrade mboe."
            )
        if is_edited(manifest):  # Its fields do not match the checksum that it states.
            raise MboeError(
                f"The manifest of {path} is damaged, or has been edited: its checksum does not hold. "
                f"Copy it again, or delete the {self.name} and make it again."
            )
        manifest.pop(MANIFEST_CHECKSUM, None)
        return manifest

    def _in_current_format(self, path: Path) -> tuple[Path, dict[str, Any]]:
        """Return an artifact's folder and manifest, after upgrading it if it is old. The folder may then be a copy."""
        manifest = self.parse((path / MANIFEST).read_bytes(), path)
        if manifest["format"] == self.version:
            return path, manifest
        upgraded_folder = upgraded(path, self.version, self.growing)
        return self._in_current_format(upgraded_folder)  # This reads the new manifest, and recurses no further.

    def read(self, path: Path) -> dict[str, Any]:
        """Return an artifact's manifest, in the current format. An old artifact is upgraded on disk first.

        The other files of an up-to-date artifact are not checked.
        """
        _, manifest = self._in_current_format(path)
        return manifest

    def update(self, path: Path, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Set some fields of a saved manifest, and return the whole manifest."""
        with writing_to(path):  # This turns a full disk into an error for the user.
            manifest = self.read(path) | dict(fields)
            write_manifest(path, manifest)
        return manifest

    def damaged_files(self, path: Path, trusts_stamps: bool = True) -> list[Path]:
        """Return an artifact's files that are missing, or are not what was written.

        By default, a file is not read if its *stamp* (inode, size and modification time) is that of a version known to
        be intact. With `trusts_stamps=False`, every file is read.
        """
        folder, _ = self._in_current_format(path)
        return changed_files(folder, self.growing, trusts_stamps)

    def is_whole(self, path: Path) -> bool:
        """Return whether `path` holds an undamaged artifact of this kind. One that is too new raises an error."""
        try:
            return not self.damaged_files(path)
        except TooNewError:
            raise
        except (FileNotFoundError, MboeError):
            return False

    def open(self, path: Path, fix: str) -> Artifact:
        """Verify an artifact and map its arrays. `fix` is the sentence that tells the user what to do about damage."""
        path, manifest = self._in_current_format(path)
        if damaged := changed_files(path, self.growing):
            raise MboeError(f"{damaged[0]} is missing or damaged. {fix}")
        try:
            names = [name for name in manifest.get("arrays", ()) if name not in self.growing]
            return Artifact(path, manifest, {name: read_array(path, manifest, name) for name in names})
        except (ValueError, TypeError) as error:
            raise MboeError(f"The manifest of {path} is damaged. {fix}") from error
