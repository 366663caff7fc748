"""The models that the server keeps loaded, and how it follows a data folder that is rebuilt under it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from mboe_core.artifacts import MANIFEST
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder

if TYPE_CHECKING:
    from mboe_train.model.predictor import Predictor

Answer = TypeVar("Answer")
OPEN_MODELS = 2


class Holdings:
    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        # A model is not safe to share between threads, and torch uses every core anyway.
        self.model_lock = threading.Lock()
        self._models = lru_cache(OPEN_MODELS)(self._load)

    def _version(self) -> frozenset[tuple[int, int]]:
        """It changes when anything is published."""
        files = set()
        for pattern in ("stores/*.lmdb", f"wikidata/current/{MANIFEST}", f"annotators/*/[!.]*/{MANIFEST}"):
            for path in self.folder.root.glob(pattern):
                with suppress(FileNotFoundError):
                    files.add(((status := path.stat()).st_ino, status.st_mtime_ns))
        return frozenset(files)

    def consistent(self, work: Callable[[], Answer]) -> Answer:
        """Work again if a build was published meanwhile, since the files that it was reading have gone."""
        while True:
            before = self._version()
            try:
                answer = work()
            except Exception:
                if self._version() == before:
                    raise
            else:
                if self._version() == before:
                    return answer

    def model(self, name: str) -> "Predictor":
        """Only by name, so that a request reaches no other path."""
        if name not in (names := self.folder.names("models")):
            there = f"The models are {', '.join(names)}" if names else "`mboe train` makes one"
            raise MboeError(f"There is no model {name[:200]!r}. {there}.")
        return self._models(name, (self.folder.model(name) / MANIFEST).stat().st_mtime_ns)

    def _load(self, name: str, _: int) -> "Predictor":
        from mboe_train.saved import saving

        return saving.load(self.folder.model(name), self.folder, None, read_only=True)
