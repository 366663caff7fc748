"""A copy of dumps.wikimedia.org, on the web or in a folder."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from mboe_core.errors import MboeError
from mboe_core.saving.files import switch_in
from mboe_pipeline.dumps.files import Advance
from mboe_pipeline.sources.http import Client, NotFoundError


@dataclass(frozen=True)
class DumpFile:
    kind: str
    location: str  # below the mirror's root, or the whole path of a local file
    size: int
    algorithm: str
    checksum: str

    @classmethod
    def local(cls, kind: str, path: Path) -> "DumpFile":
        return cls(kind, str(path.resolve()), path.stat().st_size, "sha1", checksum(path, "sha1"))

    @property
    def name(self) -> str:
        return Path(self.location).name

    def record(self) -> dict[str, object]:
        """What a manifest says of its input."""
        return {"name": self.name, "size": self.size, self.algorithm: self.checksum}


def checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


class Mirror:
    def __init__(self, root: str | Path) -> None:
        self.is_remote = str(root).lower().startswith(("http://", "https://"))
        self.root = str(root).rstrip("/") if self.is_remote else str(Path(root).expanduser().resolve())
        self._client = Client()
        if not self.is_remote and not Path(self.root).is_dir():
            raise MboeError(f"The mirror {root} is neither a folder nor a URL that starts with https:// or http://.")

    def stop(self) -> None:
        self._client.stopped.set()

    def _url(self, location: str) -> str:
        return f"{self.root}/{quote(location)}"

    def read(self, location: str) -> bytes | None:
        try:
            return self._client.read(self._url(location)) if self.is_remote else Path(self.root, location).read_bytes()
        except (NotFoundError, FileNotFoundError):
            return None

    def has(self, location: str) -> bool:
        try:
            return self.size(location) >= 0 if self.is_remote else Path(self.root, location).is_file()
        except NotFoundError:
            return False

    def size(self, location: str) -> int:
        return self._client.size(self._url(location)) if self.is_remote else self._local(location).stat().st_size

    def checksums(self, location: str) -> dict[str, str]:
        """Each file name in a list such as `sha1sum` writes, with its checksum. Empty if there is no list."""
        listing = (self.read(location) or b"").decode(errors="replace")
        lines = re.findall(r"^([0-9a-f]{40,64}) +\*?(?:\S*/)?(\w[\w.-]*)$", listing, re.MULTILINE)
        return {name: digest for digest, name in lines}

    def dates(self, location: str) -> list[str]:
        """The dated folders in a folder, newest first."""
        if self.is_remote:
            listing = (self.read(f"{location}/") or b"").decode(errors="replace")
            names = re.findall(r"""href=["']?(?:[^"'>]*/)?([\d-]+)/?["'>]""", listing)
        else:
            names = [path.name for path in Path(self.root, location).glob("*")]
        return sorted({name for name in names if re.fullmatch(r"\d{8}|\d{4}-\d\d-\d\d", name)}, reverse=True)

    def check_space(self, wanted: Sequence[DumpFile], folder: Path, working_bytes: int) -> None:
        """Refuse to start if the disk cannot take what is still to be downloaded, and the work on it."""
        held = sum(path.stat().st_size for file in wanted for path in folder.glob(f"{file.name}*"))
        missing = max(sum(file.size for file in wanted) - held, 0) if self.is_remote else 0
        free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
        if missing + working_bytes > free:
            raise MboeError(
                f"This needs about {(missing + working_bytes) / 1e9:,.1f} GB, and the disk that holds {folder} has "
                f"{free / 1e9:,.1f} GB free. Free some space, or choose another folder with --data."
            )

    def fetch(self, file: DumpFile, folder: Path, advance: Advance) -> Path:
        """The verified file: in place for a folder, else downloaded into `folder` or found there."""
        if not self.is_remote:
            path = self._local(file.location)
            if (found := checksum(path, file.algorithm)) != file.checksum:
                raise _wrong_checksum(file, path, found, "Copy the file to the mirror again.")
            advance(file.size)
            return path
        path = folder / file.name
        partial = folder / f"{file.name}.part"
        if path.exists() and checksum(path, file.algorithm) == file.checksum:
            advance(file.size)
            return path
        folder.mkdir(parents=True, exist_ok=True)
        held = partial.stat().st_size if partial.exists() else 0
        advance(held)
        self._client.download(self._url(file.location), partial, file.size, advance)
        if (found := checksum(partial, file.algorithm)) == file.checksum:
            switch_in(partial, path)
            return path
        with partial.open("rb") as stream:
            is_page = stream.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
        advance(-partial.stat().st_size)
        partial.unlink()
        if held:
            # The fault may lie in what an earlier run left.
            return self.fetch(file, folder, advance)
        cause = "The server sent an HTML page in its place. " if is_page else ""
        raise _wrong_checksum(file, self._url(file.location), found, f"{cause}Try again, or use another --mirror.")

    def _local(self, location: str) -> Path:
        path = Path(self.root, location)
        if not path.is_file():
            raise MboeError(f"The mirror lists {path}, but it is not there. Copy it, or try another --date.")
        return path


def _wrong_checksum(file: DumpFile, where: object, found: str, fix: str) -> MboeError:
    return MboeError(
        f"Wrong checksum for {where}: its {file.algorithm} is {found}, and the mirror lists {file.checksum}. "
        f"The file is damaged or cut off. {fix}"
    )
