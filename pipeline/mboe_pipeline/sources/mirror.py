"""Reading from a *mirror*: a copy of dumps.wikimedia.org, on the web or in a folder.

A *location* is a path below the mirror's root, such as "jawiki/20261201/dumpstatus.json". `runs.py` chooses which files
a build needs, and this module lists, downloads and verifies them. `advance` moves a progress bar by a number of bytes.
"""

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

# A line of `sha1sum` or `sha256sum`. The groups are the digest, and the file's name without any folder.
_CHECKSUM_LINE = re.compile(r"^([0-9a-f]{40,64}) +\*?(?:\S*/)?(\w[\w.-]*)$", re.MULTILINE)
# A link in an HTML listing. The group is the last part of its path, if that has only digits and hyphens.
_LINK_TO_NUMBERED_FOLDER = re.compile(r"""href=["']?(?:[^"'>]*/)?([\d-]+)/?["'>]""")


@dataclass(frozen=True)
class DumpFile:
    """One input file of a build, which need not have been downloaded yet."""

    kind: str  # what the file holds: "articles", "siteinfo", "JSON" or the name of an SQL table
    location: str  # below the mirror's root, or the whole path of a local file
    size: int  # in bytes, or 0 if the mirror does not say
    algorithm: str  # of the checksum, as hashlib names it
    checksum: str

    @classmethod
    def local(cls, kind: str, path: Path) -> "DumpFile":
        """Describe a file on this machine. All of it is read, for its checksum."""
        return cls(kind, str(path.resolve()), path.stat().st_size, "sha1", checksum(path, "sha1"))

    @property
    def name(self) -> str:
        return Path(self.location).name

    def manifest_entry(self) -> dict[str, object]:
        """Return what a build's manifest records of this file, in its list of inputs."""
        return {"name": self.name, "size": self.size, self.algorithm: self.checksum}


def checksum(path: Path, algorithm: str) -> str:
    """Return a file's digest, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


class Mirror:
    """One mirror. Its `root` is an HTTP or HTTPS URL, or a folder."""

    def __init__(self, root: str | Path) -> None:
        self.is_remote = str(root).lower().startswith(("http://", "https://"))
        self.root = str(root).rstrip("/") if self.is_remote else str(Path(root).expanduser().resolve())
        self._client = Client()
        if not self.is_remote and not Path(self.root).is_dir():
            raise MboeError(f"The mirror {root} is neither a folder nor a URL that starts with https:// or http://.")

    def stop(self) -> None:
        """End the downloads that other threads have in progress. No more requests can be made afterwards."""
        self._client.stopped.set()

    def _url(self, location: str) -> str:
        return f"{self.root}/{quote(location)}"

    def read(self, location: str) -> bytes | None:
        """Return the contents of a small file, or None if the mirror lacks it."""
        try:
            return self._client.read(self._url(location)) if self.is_remote else Path(self.root, location).read_bytes()
        except (NotFoundError, FileNotFoundError):
            return None

    def _read_text(self, location: str) -> str:
        """Return the text of a small file, which is empty if the mirror lacks it."""
        return (self.read(location) or b"").decode(errors="replace")

    def has(self, location: str) -> bool:
        """Return whether the mirror has a file. For a remote mirror, that takes a HEAD request."""
        if not self.is_remote:
            return Path(self.root, location).is_file()
        try:
            return self.size(location) >= 0  # Any size will do. Only a missing file raises.
        except NotFoundError:
            return False

    def size(self, location: str) -> int:
        """Return a file's size in bytes, or 0 if the server does not state it."""
        return self._client.size(self._url(location)) if self.is_remote else self._local_path(location).stat().st_size

    def checksums(self, location: str) -> dict[str, str]:
        """Read a list such as `sha1sum` writes, and return each file name's checksum. A missing list gives none."""
        lines = _CHECKSUM_LINE.findall(self._read_text(location))
        return {name: digest for digest, name in lines}

    def dates(self, location: str) -> list[str]:
        """Return the names of a folder's subfolders that are dates (YYYYMMDD or YYYY-MM-DD), newest first."""
        if self.is_remote:
            names = _LINK_TO_NUMBERED_FOLDER.findall(self._read_text(f"{location}/"))
        else:
            names = [path.name for path in Path(self.root, location).glob("*")]
        return sorted({name for name in names if re.fullmatch(r"\d{8}|\d{4}-\d\d-\d\d", name)}, reverse=True)

    def check_space(self, wanted: Sequence[DumpFile], folder: Path, working_bytes: int) -> None:
        """Raise MboeError if the disk lacks space for the rest of the downloads into `folder`, plus `working_bytes`."""
        # The wildcard also matches an unfinished download, whose name ends in ".part".
        downloaded_bytes = sum(path.stat().st_size for file in wanted for path in folder.glob(f"{file.name}*"))
        wanted_bytes = sum(file.size for file in wanted)
        missing_bytes = max(wanted_bytes - downloaded_bytes, 0) if self.is_remote else 0
        needed_bytes = missing_bytes + working_bytes
        nearest_existing = next(path for path in (folder, *folder.parents) if path.exists())
        free_bytes = shutil.disk_usage(nearest_existing).free
        if needed_bytes > free_bytes:
            raise MboeError(
                f"This needs about {needed_bytes / 1e9:,.1f} GB, and the disk that holds {folder} has "
                f"{free_bytes / 1e9:,.1f} GB free. Free some space, or choose another folder with --data."
            )

    def fetch(self, file: DumpFile, folder: Path, advance: Advance) -> Path:
        """Return the path of a file on this machine, having verified its checksum.

        A local mirror's file is used in place. A remote one is downloaded into `folder`, unless it is there already.
        """
        if self.is_remote:
            return self._download(file, folder, advance)
        path = self._local_path(file.location)
        actual_checksum = checksum(path, file.algorithm)
        if actual_checksum != file.checksum:
            raise _wrong_checksum_error(file, path, actual_checksum, "Copy the file to the mirror again.")
        advance(file.size)
        return path

    def _download(self, file: DumpFile, folder: Path, advance: Advance) -> Path:
        """Download a file into `folder`, resuming an earlier attempt. It gets its own name only once it is verified."""
        path = folder / file.name
        partial = folder / f"{file.name}.part"
        if path.exists() and checksum(path, file.algorithm) == file.checksum:
            advance(file.size)
            return path
        folder.mkdir(parents=True, exist_ok=True)
        resumed_bytes = partial.stat().st_size if partial.exists() else 0
        advance(resumed_bytes)
        self._client.download(self._url(file.location), partial, file.size, advance)
        actual_checksum = checksum(partial, file.algorithm)
        if actual_checksum == file.checksum:
            switch_in(partial, path)  # Flush it to the disk, and rename it.
            return path

        # The download is damaged. Discard it, and wind the progress bar back.
        with partial.open("rb") as stream:
            is_html = stream.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
        advance(-partial.stat().st_size)
        partial.unlink()
        if resumed_bytes:
            # The fault may lie in what an earlier run left, so try once more from the start.
            return self._download(file, folder, advance)
        cause = "The server sent an HTML page in its place. " if is_html else ""
        advice = f"{cause}Try again, or use another --mirror."
        raise _wrong_checksum_error(file, self._url(file.location), actual_checksum, advice)

    def _local_path(self, location: str) -> Path:
        """Return the path of a file in a local mirror, or raise MboeError if the file is missing."""
        path = Path(self.root, location)
        if not path.is_file():
            raise MboeError(f"The mirror lists {path}, but it is not there. Copy it, or try another --date.")
        return path


def _wrong_checksum_error(file: DumpFile, path_or_url: Path | str, actual_checksum: str, advice: str) -> MboeError:
    return MboeError(
        f"Wrong checksum for {path_or_url}: its {file.algorithm} is {actual_checksum}, "
        f"and the mirror lists {file.checksum}. The file is damaged or cut off. {advice}"
    )
