"""Writing an output file that the user has named, without harm to its earlier content or to the command's inputs.

Output normally goes to a temporary *draft*, which replaces the file only once it is complete.
"""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mboe_core.errors import MboeError, writing_to
from mboe_core.readers.folders import list_folder
from mboe_core.saving.files import replacing

STANDARD_INPUT = 0
STANDARD_OUTPUT = 1
# These say what a failed write has left behind. `writing_to` adds one to the error that it raises for a full disk.
UNCHANGED = "The file was not changed."
INCOMPLETE = "What was written there is incomplete."


class Named(NamedTuple):
    """A file or folder that a command reads or writes, with the `label` by which error messages refer to it."""

    label: str
    path: Path | int  # an int is the file descriptor of a standard stream


def _identity(path: Path | int) -> object:
    """Return a value that is equal for all the names of one file or folder.

    That is its device and inode, or its resolved path if it does not exist yet. A pipe or a terminal holds nothing that
    could be lost, so it gets a new object, which equals nothing else.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (this may be a file descriptor)
    except OSError:
        return os.path.realpath(path) if isinstance(path, Path) else object()
    is_on_disk = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_on_disk else object()


def is_redirected_to_file(stream: int) -> bool:
    """Return whether a standard stream is redirected to a file, and not to a pipe or a terminal."""
    return isinstance(_identity(stream), tuple)  # Only what is on disk has a (device, inode) pair.


def _is_inside(output: Path | int, folder: Path) -> bool:
    """Return whether `output` lies under `folder`, where it would be read as input. Hidden names are never read."""
    if not isinstance(output, Path):
        return False
    root = folder.resolve()
    # If the output is a symbolic link, then both its target and the link itself count.
    target = Path(os.path.realpath(output))
    link = Path(os.path.realpath(output.parent), output.name)
    for path in (target, link):
        if path.is_relative_to(root):
            is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            if not is_hidden:
                return True
    return False


def _is_reached_from(folder: Path, output: Path | int) -> bool:
    """Return whether reading the folder would come upon the output, through a symbolic or a hard link."""
    # This is the walk that reads the folder's documents, and it follows symbolic links.
    listing = list_folder(folder)
    if any(_is_inside(output, linked) for linked in listing.folders if linked.is_symlink()):
        return True
    # The unreadable paths include dangling links, one of which may lead to the output once the output is written.
    return _identity(output) in map(_identity, [*listing.files, *listing.unreadable])


def check_outputs(outputs: Sequence[Named], inputs: Sequence[Named], stored: Sequence[Named] = ()) -> None:
    """Refuse an output that is an input or another output, by whatever name, or that lies in a folder of inputs.

    `stored` are mboe's own files and folders. They are protected like inputs, except that they are too large to be
    searched for links to an output.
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
            would_be_read = _is_inside(output.path, source.path)
            if not would_be_read and source in inputs:
                would_be_read = _is_reached_from(source.path, output.path)
            if would_be_read:
                raise MboeError(
                    f"{output.label} is inside {source.label}, whose files are read. Choose a place outside it."
                )


def _take_permissions(draft: Path, earlier: os.stat_result) -> None:
    """Give a draft the mode of the file that it will replace, and that file's owner too if this is permitted."""
    # Only root may give a file away.
    with suppress(PermissionError):
        os.chown(draft, earlier.st_uid, earlier.st_gid)
    draft.chmod(stat.S_IMODE(earlier.st_mode))


@contextmanager
def _renamed_into_place(target: Path) -> Iterator[BinaryIO]:
    """Yield an open draft, which atomically replaces `target` if the block succeeds."""
    # `replacing` gives a free name beside the target. Afterwards it renames that file, or on failure removes it.
    with replacing(target) as draft, draft.open("wb") as file:
        if target.exists():
            _take_permissions(draft, target.stat())
        yield file


def _append_excess(draft: BinaryIO, target: Path) -> None:
    """Append the part of the draft that lies beyond the target's end. On failure, restore the target's size."""
    earlier_size = target.stat().st_size
    draft.seek(earlier_size)
    try:
        with target.open("ab") as file:
            shutil.copyfileobj(draft, file)
            file.flush()
            # A network file system may report a full disk only now.
            os.fsync(file.fileno())
    except BaseException:
        os.truncate(target, earlier_size)
        raise


@contextmanager
def _copied_into_place(target: Path) -> Iterator[BinaryIO]:
    """Yield an open draft, which is copied over `target` if the block succeeds.

    This is for a file with several hard links, where a rename would leave its other names with the old content. The
    file grows to its new size before any of its content is overwritten, so a full disk leaves it as it was.
    """
    with tempfile.TemporaryFile(dir=target.parent) as draft:
        yield draft
        _append_excess(draft, target)
        draft.seek(0)
        # Overwriting takes no more room, except on a copy-on-write file system.
        with writing_to(target, INCOMPLETE), target.open("r+b") as file:
            shutil.copyfileobj(draft, file)
            file.truncate()


@contextmanager
def writing(path: Path, in_place: bool = False) -> Iterator[BinaryIO]:
    """Open a user's output file for writing bytes. Its earlier content stays until the block has succeeded.

    With `in_place`, and for standard output, a pipe or a device, the bytes are written directly instead. A symbolic
    link still leads to the file afterwards, and the file keeps its mode and its owner.
    """
    # A rename would replace even a read-only file, so refuse that here.
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    if _identity(path) == _identity(STANDARD_OUTPUT):
        # The path, perhaps /dev/stdout, is the file that standard output is redirected to. Use the shell's own
        # descriptor, since the shell may be appending, and opening the file again would truncate it.
        with writing_to(path, INCOMPLETE), open(STANDARD_OUTPUT, "wb", closefd=False) as file:
            yield file
    elif in_place or (path.exists() and not path.is_file()):
        with writing_to(path, INCOMPLETE):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                yield file
    else:
        target = Path(os.path.realpath(path))
        has_other_names = target.exists() and target.stat().st_nlink > 1
        open_draft = _copied_into_place if has_other_names else _renamed_into_place
        with writing_to(path, UNCHANGED), open_draft(target) as file:
            yield file
