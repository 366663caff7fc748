"""Writing a file that a user has named, without harm to what is there or to what the command reads."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mboe_core.errors import MboeError, writing_to
from mboe_core.saving.files import replacing

STANDARD_INPUT, STANDARD_OUTPUT = 0, 1


class Named(NamedTuple):
    """A file or folder of a command, with what its user calls it."""

    label: str
    path: Path | int  # a number is a standard stream


def _identity(path: Path | int) -> object:
    """What all names of one file share. A pipe or a terminal holds nothing that could be lost, so it equals nothing."""
    try:
        status = os.stat(path)  # noqa: PTH116 (this may be a file descriptor)
    except OSError:
        return os.path.realpath(path) if isinstance(path, Path) else object()
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else object()


def _is_inside(output: Path | int, folder: Path) -> bool:
    """Whether reading the folder, but for its hidden files, would come upon the output."""
    if isinstance(output, Path):
        root = folder.resolve()
        places = (Path(os.path.realpath(output)), Path(os.path.realpath(output.parent), output.name))
        for place in places:
            if place.is_relative_to(root) and not any(part[0] == "." for part in place.relative_to(root).parts):
                return True
    return False


def _has_link_to(folder: Path, output: Path | int) -> bool:
    identity = _identity(output)
    return isinstance(identity, tuple) and any(_identity(file) == identity for file in folder.rglob("[!.]*"))


def check_outputs(outputs: Sequence[Named], inputs: Sequence[Named], stored: Sequence[Named] = ()) -> None:
    """Refuse an output that is an input or another output, by whatever name, or that lies in a folder of inputs.

    `stored` are the folders of mboe's own files, which are too large to be searched for links to an output.
    """
    for position, output in enumerate(outputs):
        for other in outputs[:position]:
            if _identity(other.path) == _identity(output.path):
                raise MboeError(f"{output.label} and {other.label} are one file. Give each a name of its own.")
        for source in (*inputs, *stored):
            if _identity(source.path) == _identity(output.path):
                raise MboeError(
                    f"{output.label} is also the input ({source.label}), which it would replace. Choose another name."
                )
            if not isinstance(source.path, Path) or not source.path.is_dir():
                continue
            if _is_inside(output.path, source.path) or (source in inputs and _has_link_to(source.path, output.path)):
                raise MboeError(
                    f"{output.label} is inside {source.label}, whose files are read. Choose a place outside it."
                )


def _take_permissions(draft: Path, earlier: os.stat_result) -> None:
    # Only root may give a file away.
    with suppress(PermissionError):
        os.chown(draft, earlier.st_uid, earlier.st_gid)
    draft.chmod(stat.S_IMODE(earlier.st_mode))


@contextmanager
def _drafted(target: Path) -> Iterator[BinaryIO]:
    with replacing(target) as draft:
        with draft.open("wb") as file:
            if target.exists():
                _take_permissions(draft, target.stat())
            yield file
        if target.exists() and target.stat().st_nlink > 1:
            # A rename would part the file from its other names, so it is filled and then stands in for the draft.
            shutil.copyfile(draft, target)
            draft.unlink()
            draft.hardlink_to(target)


@contextmanager
def writing(path: Path, in_place: bool = False) -> Iterator[BinaryIO]:
    """Open a user's file. Its earlier content stays until the block has succeeded, unless it is written `in_place`.

    A link still leads to the file, a pipe or a device is written to, and a file keeps its mode and its owner.
    """
    with writing_to(path.parent):
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        if _identity(path) == _identity(STANDARD_OUTPUT):
            # As /dev/stdout is. The shell has opened it, and may be appending.
            with open(STANDARD_OUTPUT, "wb", closefd=False) as file:
                yield file
        elif in_place or (path.exists() and not path.is_file()):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                yield file
        else:
            with _drafted(Path(os.path.realpath(path))) as file:
                yield file
