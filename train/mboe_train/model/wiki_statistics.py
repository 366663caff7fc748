"""Arrays that a model learns from a sample of each language's wiki, when it first meets the language."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mboe_core.catalog import BUILD
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.mapped import Array
from mboe_core.open_files import FileVersion, file_version
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint

STATISTICS = Kind("wiki statistics", 1)
Arrays = dict[str, Array]


def save_statistics(path: Path, arrays: Arrays) -> None:
    with STATISTICS.writing(path) as draft:
        draft.add(arrays)
        draft.finish()


@dataclass
class WikiStatistics:
    """They are kept in `home`, beside the vectors that they are of. An export has them under each language's code."""

    folder: DataFolder
    home: Path
    count: Callable[[str], Arrays]
    other_inputs: Callable[[str], Any] = lambda lang: None  # what a language's arrays depend on beside its build
    # By language: the version of the build that they were opened for, and the arrays.
    _known: dict[str, tuple[FileVersion, Arrays]] = field(default_factory=dict)

    def has(self, lang: str) -> bool:
        return self.folder.is_built(lang) or (self.home / lang).exists()

    def of(self, lang: str) -> Arrays:
        """Return the arrays for the language as it is built now, so that a model follows a rebuild or a pull."""
        version = file_version(self.folder.current(lang) / MANIFEST)
        if lang not in self._known or self._known[lang][0] != version:
            self._known[lang] = (version, self._opened(lang))
        return self._known[lang][1]

    def _opened(self, lang: str) -> Arrays:
        if not self.folder.is_built(lang):
            return STATISTICS.open(self.home / lang, "Copy the model again.").arrays
        build = BUILD.read(self.folder.current(lang))["identity"]
        path = self.home / f"{lang}-{fingerprint(build, self.other_inputs(lang))}"
        if STATISTICS.is_whole(path):
            return STATISTICS.open(path, "Delete it.").arrays
        arrays = self.count(lang)
        # In a read-only folder, each process counts for itself.
        with suppress(MboeError, OSError):
            save_statistics(path, arrays)
        return arrays
