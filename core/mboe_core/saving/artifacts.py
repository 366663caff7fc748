"""The one way to write, check and open what mboe keeps: a folder with a manifest and checksums."""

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
    pass


@dataclass(frozen=True)
class Artifact:
    """Its arrays are all mapped when it is opened, so they outlast the removal of its folder."""

    path: Path  # in the user's cache, if it is of an older format and could not be upgraded where it lies
    manifest: dict[str, Any]
    arrays: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]


@dataclass(frozen=True)
class Kind:
    """A kind of artifact, with the version that this release writes. Older ones are upgraded as they are read."""

    name: str
    version: int
    growing: tuple[str, ...] = ()  # arrays that are appended to after it is saved, and which its owner maps

    def stamp(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"kind": self.name, "format": self.version, **fields}

    def draft(self, path: Path) -> Draft:
        """For an artifact inside a folder that is itself still being written."""
        return Draft(path, self.stamp({}))

    @contextmanager
    def writing(self, path: Path) -> Iterator[Draft]:
        """A draft to fill and finish. It replaces what is at `path`, in one step, if the block succeeds."""
        with writing_to(path.parent), replacing(path) as folder:
            yield self.draft(folder)

    def parse(self, text: bytes, path: Path | str) -> dict[str, Any]:
        """Return the fields of a manifest. One that is damaged, edited, too new or of another kind is refused."""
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
        if is_edited(manifest):
            raise MboeError(
                f"The manifest of {path} is damaged, or has been edited: its checksum does not hold. "
                f"Copy it again, or delete the {self.name} and make it again."
            )
        manifest.pop(MANIFEST_CHECKSUM, None)
        return manifest

    def _current(self, path: Path) -> tuple[Path, dict[str, Any]]:
        manifest = self.parse((path / MANIFEST).read_bytes(), path)
        if manifest["format"] == self.version:
            return path, manifest
        return self._current(upgraded(path, self.version, self.growing))

    def read(self, path: Path) -> dict[str, Any]:
        """The manifest alone. The files are not checked."""
        return self._current(path)[1]

    def update(self, path: Path, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Change some of the manifest, and return all of it."""
        with writing_to(path):
            write_manifest(path, manifest := self.read(path) | dict(fields))
        return manifest

    def damaged_files(self, path: Path, trusts_stamps: bool = True) -> list[Path]:
        """Those that are missing, or are not what was written."""
        return changed_files(self._current(path)[0], self.growing, trusts_stamps)

    def is_whole(self, path: Path) -> bool:
        try:
            return not self.damaged_files(path)
        except TooNewError:
            raise
        except (FileNotFoundError, MboeError):
            return False

    def open(self, path: Path, fix: str) -> Artifact:
        """`fix` is the sentence that says what to do if it is damaged."""
        path, manifest = self._current(path)
        if damaged := changed_files(path, self.growing):
            raise MboeError(f"{damaged[0]} is missing or damaged. {fix}")
        try:
            names = [name for name in manifest.get("arrays", ()) if name not in self.growing]
            return Artifact(path, manifest, {name: read_array(path, manifest, name) for name in names})
        except (ValueError, TypeError) as error:
            raise MboeError(f"The manifest of {path} is damaged. {fix}") from error
