"""The exceptions that mboe raises for bad input and for a full disk."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class MboeError(ValueError):
    """Raised for input that mboe cannot use, such as an unknown language, a missing file or a damaged model.

    It is a `ValueError`. The message gives the value, the cause and the fix, and names an argument by its command-line
    flag.

    Args:
        *args: The message, as for any exception. `str(error)` returns it.

    Example:
        >>> try:
        ...     mboe.build("not a language")
        ... except mboe.MboeError as error:
        ...     print(error)
        Unknown language 'not a language'. Use the code in the Wikipedia's address, ...
    """


class DiskFullError(MboeError):
    """Raised when a write to `path` fails because the disk is full.

    `outcome` is a sentence for the message that says what state the path is left in. `flags` are the command-line flags
    that would choose another place. Only the command line knows those.
    """

    def __init__(self, path: Path | str, outcome: str, flags: Sequence[str] = ()) -> None:
        super().__init__(path, outcome, flags)  # Unpickling calls the class with these arguments.
        self.path = path
        self.outcome = outcome
        self.flags = flags

    def __str__(self) -> str:
        with_flags = f" with {' or '.join(self.flags)}" if self.flags else ""
        return (
            f"The disk that holds {self.path} is full. {self.outcome} "
            f"Free some space or choose another place{with_flags}, then run the same command again."
        )


def check_top(top: int) -> None:
    """Refuse a `top` argument, the number of results to return, that is below 1."""
    if top < 1:
        raise MboeError(f"top is {top}. Ask for 1 or more.")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that says how to install mboe's optional `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MboeError(
            f"This needs mboe's '{extra}' extra, and {error.name} is not installed. "
            f'In the mboe checkout, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def writing_to(path: Path | str, outcome: str = "Nothing published was changed.") -> Iterator[None]:
    """Turn a full disk or a limit on file size into an `MboeError`, whichever library reports it.

    `path` is the file or folder that the block writes. `outcome` is a sentence for the message that says what state a
    failure leaves that path in.
    """
    try:
        yield
    except Exception as error:
        # Python's errors have a number. Arrow, DuckDB and LMDB may give only the system's message.
        is_disk_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if is_disk_full or "No space left on device" in str(error):
            raise DiskFullError(path, outcome) from error
        if "File too large" in str(error):
            raise MboeError(
                f"Writing to {path} needs a larger file than the system allows. {outcome} "
                "Raise `ulimit -f` or choose another file system, then run the same command again."
            ) from error
        raise
