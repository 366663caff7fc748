"""The exceptions that mboe raises for bad input and for a full disk."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class MboeError(ValueError):
    """Input that mboe cannot use. The message gives the value, the cause and the fix."""


class DiskFullError(MboeError):
    """A write to `path` has found no room.

    `outcome` is the sentence that says what state the path is in. `flags` are those that choose another place for it,
    which only the command line knows.
    """

    def __init__(self, path: Path | str, outcome: str, flags: Sequence[str] = ()) -> None:
        super().__init__(path, outcome, flags)
        self.path = path
        self.outcome = outcome
        self.flags = flags

    def __str__(self) -> str:
        how = f" with {' or '.join(self.flags)}" if self.flags else ""
        return (
            f"The disk that holds {self.path} is full. {self.outcome} "
            f"Free some space or choose another place{how}, then run the same command again."
        )


def check_top(top: int) -> None:
    if top < 1:
        raise MboeError(f"top is {top}. Ask for 1 or more.")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MboeError(
            f"This needs mboe's '{extra}' extra, and {error.name} is not installed. "
            f'In the mboe checkout, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def writing_to(path: Path | str, outcome: str = "Nothing published was changed.") -> Iterator[None]:
    """Report a full disk or a limit on size in one way, whether Python, Arrow, DuckDB or LMDB met it.

    `path` is the file or folder that the block writes, and `outcome` says what a failure leaves of it.
    """
    try:
        yield
    except Exception as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if full or "No space left on device" in str(error):
            raise DiskFullError(path, outcome) from error
        if "File too large" in str(error):
            raise MboeError(
                f"Writing to {path} needs a larger file than the system allows. {outcome} "
                "Raise `ulimit -f` or choose another file system, then run the same command again."
            ) from error
        raise
