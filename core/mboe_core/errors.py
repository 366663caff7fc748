"""The one exception that mboe raises for bad input."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class MboeError(ValueError):
    """Input that mboe cannot use. The message gives the value, the cause and the fix."""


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
def writing_to(folder: Path) -> Iterator[None]:
    """Report a full disk or a limit on size in one way, whether Python, Arrow, DuckDB or LMDB met it."""
    try:
        yield
    except Exception as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if full or "No space left on device" in str(error):
            raise MboeError(
                f"The disk that holds {folder} is full. Nothing published was changed. "
                "Free some space or choose another folder with --data, then run the same command again."
            ) from error
        if "File too large" in str(error):
            raise MboeError(
                f"A file in {folder} is larger than the system allows. Nothing published was changed. "
                "Raise `ulimit -f` or choose another file system, then run the same command again."
            ) from error
        raise
