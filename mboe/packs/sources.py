"""Where a pack is: in a folder, under a URL, or on the Hugging Face Hub."""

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


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_MANIFEST_BYTES + 1)


class Source(ABC):
    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def manifest(self) -> bytes: ...

    @abstractmethod
    def fetch(self, name: str, file: File) -> Path:
        """Where the file is on this machine. It has not been checked."""

    def discard(self, path: Path, is_damaged: bool) -> None:  # noqa: B027
        """Remove a download that is no longer of use."""


class Folder(Source):
    def manifest(self) -> bytes:
        if not Path(self.name, MANIFEST).is_file():
            raise MboeError(f"There is no pack in {self.name}. Give the folder that `mboe pack` wrote.")
        return _head(Path(self.name, MANIFEST))

    def fetch(self, name: str, file: File) -> Path:
        return Path(self.name, name)


class Url(Source):
    """A download waits in the user's cache under its checksum, so that a pull which was cut off carries on."""

    def __init__(self, name: str) -> None:
        super().__init__(name.removesuffix(MANIFEST).rstrip("/"))
        self._client = Client(gives_contact=False)

    def _failure(self, name: str, error: MboeError) -> MboeError:
        if isinstance(error, NotFoundError):
            return MboeError(f"There is no {self.name}/{name}. Give the URL of the folder that `mboe pack` wrote.")
        return MboeError(f"{str(error).partition('. ')[0]}. Run the same command again, and it will carry on.")

    def manifest(self) -> bytes:
        try:
            return self._client.read(f"{self.name}/{MANIFEST}")
        except MboeError as error:
            raise self._failure(MANIFEST, error) from error

    def fetch(self, name: str, file: File) -> Path:
        partial = user_cache() / "pulls" / file.sha256
        with writing_to(partial.parent), progress(f"fetching {name}", file.size, "B") as advance:
            partial.parent.mkdir(parents=True, exist_ok=True)
            advance(partial.stat().st_size if partial.exists() else 0)
            try:
                self._client.download(f"{self.name}/{name}", partial, file.size, advance)
            except MboeError as error:
                raise self._failure(name, error) from error
        return partial

    def discard(self, path: Path, is_damaged: bool) -> None:
        path.unlink(missing_ok=True)


class Hub(Source):
    """Its cache, tokens and offline mode are huggingface-hub's."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._repository, _, revision = name.partition("@")
        self._revision = revision or None

    def _download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self._repository, name, repo_type="dataset", revision=self._revision))
        except Exception as error:  # each of the libraries underneath has its own kinds
            raise MboeError(
                f"{name} of {self.name!r} cannot be fetched from the Hugging Face Hub: {first_line(error)} "
                "Check that a data set of that id holds a pack, and run `hf auth login` if it is private. "
                "If the connection broke, run the same command again."
            ) from error

    def manifest(self) -> bytes:
        path = self._download(MANIFEST)
        # The other files come from the same commit, even if a new one is uploaded meanwhile.
        self._revision = path.parent.name
        return _head(path)

    def fetch(self, name: str, file: File) -> Path:
        return self._download(name)

    def discard(self, path: Path, is_damaged: bool) -> None:
        with suppress(OSError):
            for name in (path.resolve(), path) if is_damaged else ():
                name.unlink(missing_ok=True)


def source_at(given: StrPath) -> Source:
    text = path_text(given)
    if re.match(r"(?i)https?://", text):
        page = re.fullmatch(r"https://huggingface\.co/datasets/([^/]+/[^/]+)(?:/tree/([^/]+))?/?", text)
        return Hub("@".join(filter(None, page.groups()))) if page else Url(text)
    is_id = isinstance(given, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?", text)
    return Hub(text) if is_id and not Path(text.partition("/")[0]).is_dir() else Folder(str(user_path(text)))
