"""Where the rows of `detect`, `annotate` and `predict` go: as for any command, or into a folder of Parquet files."""

import os
from dataclasses import dataclass
from typing import Annotated, Any

from mboe.commands import flags
from mboe.commands.output import Output
from mboe_core.errors import MboeError
from mboe_core.flags import Flag
from mboe_core.folder import user_path
from mboe_core.runtime.machine import limited_to_cores


@dataclass(frozen=True, kw_only=True)
class JobOutput(Output):
    """The flags of a command that returns a `Job` (see `jobs.py`)."""

    output: Annotated[
        str | None,
        Flag(
            "Write a .parquet, .csv or .jsonl file. A folder, such as links/, gets a Parquet file for each file of "
            "INPUT, and a second run skips those that are up to date.",
            "FILE|DIR",
            is_written=True,
        ),
    ] = None
    workers: flags.Workers = None
    scheduler: Annotated[
        str | None, Flag("With a folder as --output: run on the workers of this Dask scheduler.", "ADDRESS")
    ] = None

    @property
    def _is_folder(self) -> bool:
        return bool(self.output) and (str(self.output).endswith(os.sep) or user_path(str(self.output)).is_dir())

    def __post_init__(self) -> None:
        if self.scheduler and self.workers is not None:
            raise MboeError("--scheduler uses all the workers that the cluster has. Leave out --workers.")
        if not self._is_folder:
            if self.scheduler:
                raise MboeError("--scheduler needs a folder as --output, such as links/, which its workers write to.")
            if self.output and not self.format and not user_path(self.output).suffix:
                raise MboeError(
                    f"--output {self.output} names no format. End it in .parquet, .csv or .jsonl, or add --format. "
                    "For a folder of Parquet files, end it in /."
                )
            super().__post_init__()
        elif self.format:
            raise MboeError(f"--output {self.output} is a folder, which gets Parquet files. Leave out --format.")
        elif user_path(str(self.output)).is_file():
            raise MboeError(f"--output {self.output} names a folder, and a file has that name. Choose another.")

    def write(self, result: Any) -> None:
        """Run a `Job`, and write its rows."""
        with limited_to_cores(self.workers):
            if self._is_folder:
                from mboe.commands.corpus import write_corpus

                write_corpus(result, user_path(str(self.output)), self.scheduler)
            else:
                super().write(result.stream())
