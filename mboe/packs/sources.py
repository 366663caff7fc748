"""The places that `mboe pull` fetches a pack from: a folder, a URL, or the Hugging Face Hub.

A *pack* is a folder of files with one language's dictionary and entity linker. Its `manifest.json` gives the size and
the SHA-256 of each other file, as a `File`. A source only fetches. `pulling.py` verifies what has arrived.
"""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from mboe.packs.layout import MAX_MANIFEST_BYTES, File
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, StrPath, path_text, user_cache, user_path
from mboe_core.runtime.progress import progress
from mboe_pipeline.sources.http import Client, NotFoundError
from mboe_train.hub import first_line

# A data set's page on the Hub. The groups are its id, and the revision if there is one.
_HUB_PAGE = re.compile(r"https://huggingface\.co/datasets/([^/]+/[^/]+)(?:/tree/([^/]+))?/?")
# "owner/name", or "owner/name@revision".
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")


def _read_manifest(path: Path) -> bytes:
    """Read a manifest's file, but only up to one byte over the limit, which is enough to show that it is too large."""
    with path.open("rb") as file:
        return file.read(MAX_MANIFEST_BYTES + 1)


class Source(ABC):
    """A place that has one pack. `name` is its path, URL or id, which messages show."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def manifest(self) -> bytes:
        """Fetch the text of the pack's manifest."""

    @abstractmethod
    def fetch(self, name: str, file: File) -> Path:
        """Return the path on this machine of the pack's file `name`, downloading it if need be. It is not verified."""

    def discard(self, path: Path, is_damaged: bool) -> None:  # noqa: B027
        """Clean up a fetched file that has been installed, or that `is_damaged`. By default it is left alone."""


class Folder(Source):
    """A pack in a local folder, which is read in place."""

    def manifest(self) -> bytes:
        if not Path(self.name, MANIFEST).is_file():
            raise MboeError(f"There is no pack in {self.name}. Give the folder that `mboe pack` wrote.")
        return _read_manifest(Path(self.name, MANIFEST))

    def fetch(self, name: str, file: File) -> Path:
        """Return the path of the pack's file `name` in the folder. Nothing is copied, so `file` is not needed."""
        return Path(self.name, name)


class Url(Source):
    """A pack on a web server, named by the URL of its folder or of its manifest."""

    def __init__(self, name: str) -> None:
        super().__init__(name.removesuffix(MANIFEST).rstrip("/"))
        # The user's contact address is meant for Wikimedia, and not for whoever serves a pack.
        self._client = Client(gives_contact=False)

    def _reworded(self, name: str, error: MboeError) -> MboeError:
        """Return the error for a failure to fetch the file `name`, with advice that suits a pull.

        The HTTP client's own advice is about mirrors of dumps, so at most its first sentence, the cause, is kept.
        """
        if isinstance(error, NotFoundError):
            return MboeError(f"There is no {self.name}/{name}. Give the URL of the folder that `mboe pack` wrote.")
        cause = str(error).partition(". ")[0]
        return MboeError(f"{cause}. Run the same command again, and it will carry on.")

    def manifest(self) -> bytes:
        try:
            return self._client.read(f"{self.name}/{MANIFEST}")
        except MboeError as error:
            raise self._reworded(MANIFEST, error) from error

    def fetch(self, name: str, file: File) -> Path:
        """Download a file to the user's cache. It is named by its checksum, so that an interrupted pull can resume.

        The client asks only for the bytes that the cached file lacks. `writing_to` explains a full disk to the user.
        """
        path = user_cache() / "pulls" / file.sha256
        with writing_to(path.parent), progress(f"fetching {name}", file.size, "B") as advance:
            path.parent.mkdir(parents=True, exist_ok=True)
            advance(path.stat().st_size if path.exists() else 0)  # what an interrupted pull has already fetched
            try:
                self._client.download(f"{self.name}/{name}", path, file.size, advance)
            except MboeError as error:
                raise self._reworded(name, error) from error
        return path

    def discard(self, path: Path, is_damaged: bool) -> None:
        """Remove a download from the cache, whether it was installed or damaged."""
        path.unlink(missing_ok=True)


class Hub(Source):
    """A pack that is a data set on the Hugging Face Hub, named "owner/name" or "owner/name@revision".

    The library huggingface-hub does the downloading, so its cache, its tokens and its offline mode apply.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._repository, _, revision = name.partition("@")
        self._revision = revision or None  # None is the default branch. `manifest` replaces this with a commit.

    def _download(self, name: str) -> Path:
        """Download one of the repository's files, unless it is cached, and return its path in the cache."""
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self._repository, name, repo_type="dataset", revision=self._revision))
        except Exception as error:  # The libraries underneath raise errors that have no other base class in common.
            raise MboeError(
                f"{name} of {self.name!r} cannot be fetched from the Hugging Face Hub: {first_line(error)} "
                "Check that a data set of that id holds a pack, and run `hf auth login` if it is private. "
                "If the connection broke, run the same command again."
            ) from error

    def manifest(self) -> bytes:
        """Fetch the manifest, and pin its commit, so that the other files match it even if a new one is uploaded."""
        path = self._download(MANIFEST)
        # The cache keeps a commit's files in a folder that is named by the commit's hash.
        self._revision = path.parent.name
        return _read_manifest(path)

    def fetch(self, name: str, file: File) -> Path:
        """Return the cached path of the pack's file `name`. The Hub's library does not need `file`."""
        return self._download(name)

    def discard(self, path: Path, is_damaged: bool) -> None:
        """Remove a damaged file from the Hub's cache, so that the next pull downloads it again. An intact one stays."""
        if is_damaged:
            with suppress(OSError):
                # The cache's entry is a symbolic link to the contents. Both go.
                path.resolve().unlink(missing_ok=True)
                path.unlink(missing_ok=True)


def source_at(given: StrPath) -> Source:
    """Return the source for what the user gave to `mboe pull`: a URL, a Hub id, the URL of a Hub page, or a folder.

    A string of the form "owner/name" is a Hub id, unless there is a local folder called "owner".
    A `Path` object is never taken for a Hub id.
    """
    text = path_text(given)
    if re.match(r"(?i)https?://", text):
        hub_page = _HUB_PAGE.fullmatch(text)
        if not hub_page:
            return Url(text)
        repository, revision = hub_page.groups()
        return Hub(f"{repository}@{revision}" if revision else repository)
    if isinstance(given, str) and _HUB_ID.fullmatch(text):
        owner = text.partition("/")[0]
        if not Path(owner).is_dir():
            return Hub(text)
    return Folder(str(user_path(text)))
