"""The files that one run of a command reads and writes. They are checked before the command begins."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import DiskFullError, MboeError
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder, user_path
from mboe_core.results.user_files import STANDARD_INPUT, STANDARD_OUTPUT, Named, check_outputs, is_redirected_to_file


@dataclass(frozen=True)
class Files:
    """The arguments of one run, seen as files.

    `flags` has every parameter's declaration, and `given` has the values that the user typed, both by the parameter's
    name. `label` returns a parameter's flag as it is typed, or None for one that is given by position.
    """

    flags: Mapping[str, Flag]
    label: Callable[[str], str | None]
    given: Mapping[str, Any]

    @property
    def _folder(self) -> DataFolder:
        """The data folder: that of `--data`, or else the default one."""
        return DataFolder.at(self.given.get("data"))

    def _named(self, name: str, path: Path) -> Named:
        """Return a path with the words that an error calls it by, such as "--output links.csv"."""
        label = self.label(name)
        return Named(f"{label} {path}" if label else str(path), path)

    def _written(self) -> dict[str, Path]:
        """Return the paths that the command will write, by the parameter's name."""
        return {name: user_path(value) for name, value in self.given.items() if value and self.flags[name].is_written}

    def _read(self) -> Iterator[Named]:
        """Yield the existing files and folders that the command will read."""
        for name, given in self.given.items():
            reads = self.flags[name].reads  # a function that lists the paths behind one value, or None
            if reads is None:
                continue
            for value in given if isinstance(given, list) else [given]:
                # If a value is bad, the command itself refuses it before writing, and with a better message.
                with suppress(MboeError):
                    paths = filter(os.path.exists, reads(value, self._folder))
                    yield from (self._named(name, path) for path in paths)

    def check(self) -> None:
        """Refuse an output that would replace an input or another output, or that lies in a folder of inputs."""
        written = self._written()
        outputs = [self._named(name, path) for name, path in written.items()]
        # A command that has `--output` and is not given it writes to standard output, as in `mboe detect a.txt > b`.
        if "output" in self.flags and "output" not in written and is_redirected_to_file(STANDARD_OUTPUT):
            outputs.append(Named("Standard output", STANDARD_OUTPUT))
        # mboe's own files in the data folder, which no output may replace either.
        stored = [Named(str(path), path) for path in self._folder.stored_paths()]
        if outputs:
            # Standard input is listed because it may be redirected from a file, as in `< a.txt`.
            check_outputs(outputs, [Named("standard input", STANDARD_INPUT), *self._read()], stored)

    def _flags_that_place(self, path: Path) -> list[str]:
        """Return the flags, such as "--output" or "--data", with which the user could put `path` somewhere else."""
        path = path.resolve()
        written = {name: output.resolve() for name, output in self._written().items()}
        names = [name for name, output in written.items() if path.is_relative_to(output)]
        if not names:
            # An output folder is first written as a draft in its parent folder, so the error may name that parent.
            names = [name for name, output in written.items() if path == output.parent]
            if path.is_relative_to(self._folder.root) and "data" in self.flags:
                names.append("data")
        labels = [self.label(name) for name in names]
        if None in labels:
            # A positional argument chose the place, so naming any flag would mislead.
            return []
        return list(map(str, labels))

    @contextmanager
    def naming_flags(self) -> Iterator[None]:
        """If the block fills the disk, make the error name the flags that would send the write elsewhere."""
        try:
            yield
        except DiskFullError as error:
            if isinstance(error.path, Path):
                error.flags = self._flags_that_place(error.path)
            raise
