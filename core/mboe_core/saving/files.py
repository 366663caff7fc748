"""Files and folders that appear whole or not at all, and the locks and links that go with them."""

import ctypes
import fcntl
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError

_MARK = ".lock"
_AT_FDCWD = -100
_SWAP = 2


def fingerprint(*inputs: object) -> str:
    """A short name that changes whenever these JSON values do."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _exchange(first: Path, second: Path) -> None:
    """A rename cannot overwrite a folder. Linux and macOS can swap two in one step, on most file systems."""
    system = ctypes.CDLL(None)
    paths = (os.fsencode(first), os.fsencode(second))
    if hasattr(system, "renameat2") and not system.renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _SWAP):
        return
    if hasattr(system, "renamex_np") and not system.renamex_np(*paths, _SWAP):
        return
    old = second.rename(first.with_suffix(".old"))
    first.rename(second)
    old.rename(first)


def _follow_umask(folder: Path) -> None:
    """safetensors keeps what it writes to its owner. The folder itself was made as the umask says."""
    for path in folder.rglob("*.safetensors"):
        path.chmod(folder.stat().st_mode & 0o666)


def is_scratch(path: Path) -> bool:
    """Return whether a relative path is one of mboe's locks or drafts, or lies in a draft."""
    return any(part.startswith(".") and part.endswith((_MARK, ".tmp")) for part in path.parts)


def _remove_abandoned(folder: Path) -> None:
    """A draft's mark is locked for as long as its writer lives, and is empty until it has been locked."""
    for mark in folder.glob(f".*.tmp{_MARK}"):
        with suppress(OSError), mark.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if file.read():
                remove(mark.with_suffix(""))
                mark.unlink()


def flush_to_disk(path: Path) -> None:
    """Wait until a file, or every file in a folder, is on the disk. Symbolic links are not followed."""
    if path.is_symlink():
        return
    if path.is_dir():
        for child in path.iterdir():
            flush_to_disk(child)
    else:
        # A draft may have taken the permissions of a user's file that its owner can write but not read.
        with suppress(PermissionError), path.open("rb") as file:
            os.fsync(file.fileno())


def switch_in(draft: Path, path: Path, keep_existing: bool = False) -> None:
    """Make a finished file, link or folder appear at `path` in one step.

    The draft is flushed first. Otherwise a power cut could leave the new name in place with its files unwritten.
    A folder that is already at `path` is left at `draft` for the caller to remove, unless `keep_existing` is set.
    In that case the first writer wins, and `draft` stays as it is.
    """
    flush_to_disk(draft)
    if keep_existing:
        try:
            draft.rename(path)
        except OSError:
            if not path.exists():
                raise
    elif path.is_dir() and not path.is_symlink():
        _exchange(draft, path)
    else:
        draft.replace(path)


@contextmanager
def replacing(path: Path, keep_existing: bool = False) -> Iterator[Path]:
    """Yield a free name beside `path`. The file, link or folder made there becomes `path` if the block succeeds.

    Drafts that killed processes left beside `path` are removed first. With `keep_existing`, a folder that another
    writer has put at `path` stays, and the draft is discarded.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    mark = draft.with_name(draft.name + _MARK)
    try:
        with mark.open("wb", buffering=0) as file:
            # Some network file systems have no locks. There, a draft is never taken for abandoned.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(b"\n")
            yield draft
            if draft.is_dir() and not draft.is_symlink():
                _follow_umask(draft)
            switch_in(draft, path, keep_existing)
    finally:
        # Another process may be clearing it away too.
        with suppress(FileNotFoundError):
            remove(draft)
        remove(mark)


def share(source: Path, target: Path) -> None:
    """Give a file a second name, so that it outlives its folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # the two are on different disks, or this one has no hard links
        shutil.copyfile(source, target)


def link(path: Path, target: Path) -> None:
    """Point `path` at `target` in one step, by a relative link, so that the data folder can be moved."""
    relative = Path(os.path.relpath(target, path.parent))
    if not path.is_symlink() and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(relative)
    elif not path.is_symlink() or path.readlink() != relative:
        with replacing(path) as draft:
            draft.symlink_to(relative)


@contextmanager
def locked(folder: Path, refusal: str | None = None) -> Iterator[None]:
    """Be the only writer of `folder`. Wait for another one, or raise `refusal` if that is given.

    The system drops the lock when its holder dies, so a killed process leaves nothing to clear.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise MboeError(refusal) from None
        yield


@contextmanager
def claiming(path: Path, refusal: str) -> Iterator[None]:
    """Be the only writer of a file or folder that is replaced as a whole, or raise `refusal` if it has another.

    The lock lies beside `path`, among the user's own files, so it is removed afterwards.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.mboe{_MARK}")
    with lock.open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another writer may have finished, and removed this file, after it was opened here.
            is_mine = os.path.samestat(os.fstat(handle.fileno()), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_mine = False
        except OSError:  # Some network file systems have no locks.
            is_mine = True
        if not is_mine:
            raise MboeError(refusal)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def is_writable(folder: Path) -> bool:
    """Root may write anywhere, but a folder that is marked read-only is not meant for it either."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & stat.S_IWUSR)


def file_record(path: Path) -> dict[str, Any]:
    """What changes when a file does, without reading it."""
    if not path.is_file():
        raise MboeError(f"{path} is not a file. Check the path.")
    return {"name": path.name, "size": path.stat().st_size, "modified": path.stat().st_mtime_ns}
