"""Atomic writes of files and folders, and the locks and links that go with them.

To write `NAME`, `replacing` hands out a hidden *draft* beside it, `.NAME.<random>.tmp`, and renames that into place
when it is complete. The writer holds a lock on `<draft>.lock` meanwhile, so that other processes can tell a live draft
from one whose writer was killed.
"""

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

_LOCK_SUFFIX = ".lock"
# Constants of the C library, for `_exchange`.
_AT_FDCWD = -100  # relative paths start from the working directory
_RENAME_EXCHANGE = 2  # macOS's RENAME_SWAP has the same value


def fingerprint(*inputs: object) -> str:
    """Return a 16-digit hexadecimal hash of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def remove(path: Path) -> None:
    """Remove a file, a symbolic link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _exchange(first: Path, second: Path) -> None:
    """Swap the names of two folders. This is how a folder is replaced, since a rename cannot overwrite one.

    Linux (`renameat2`) and macOS (`renamex_np`) swap atomically on most file systems. Elsewhere it takes three renames.
    """
    libc = ctypes.CDLL(None)  # None opens the running program, which has the C library loaded.
    first_bytes = os.fsencode(first)
    second_bytes = os.fsencode(second)
    if hasattr(libc, "renameat2"):
        status = libc.renameat2(_AT_FDCWD, first_bytes, _AT_FDCWD, second_bytes, _RENAME_EXCHANGE)
        if status == 0:
            return
    if hasattr(libc, "renamex_np"):
        status = libc.renamex_np(first_bytes, second_bytes, _RENAME_EXCHANGE)
        if status == 0:
            return
    old = second.rename(first.with_suffix(".old"))
    first.rename(second)
    old.rename(first)


def _fix_safetensors_permissions(folder: Path) -> None:
    """Give a folder's safetensors files the permissions that the umask allows.

    The safetensors library makes its files readable by their owner alone. The folder was created under the umask, so
    its mode is copied, without the execute bits.
    """
    for path in folder.rglob("*.safetensors"):
        path.chmod(folder.stat().st_mode & 0o666)


def is_scratch(path: Path) -> bool:
    """Return whether a relative path is one of mboe's locks or drafts, or lies in a draft."""
    return any(part.startswith(".") and part.endswith((_LOCK_SUFFIX, ".tmp")) for part in path.parts)


def _remove_abandoned(folder: Path) -> None:
    """Remove the drafts in `folder` whose writers have died.

    A live writer holds its draft's lock, so taking that lock fails and the draft is skipped. A writer first creates
    the lock file, then locks it, and then writes one byte into it. So an empty lock file may belong to a writer that is
    just starting, and its draft is skipped too.
    """
    for lock in folder.glob(f".*.tmp{_LOCK_SUFFIX}"):
        with suppress(OSError), lock.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if file.read():
                draft = lock.with_suffix("")  # the lock's name without `.lock`
                remove(draft)
                lock.unlink()


def flush_to_disk(path: Path) -> None:
    """Wait until a file, or every file in a folder, is on the disk. Symbolic links are not followed."""
    if path.is_symlink():
        return
    if path.is_dir():
        for child in path.iterdir():
            flush_to_disk(child)
    else:
        # A draft may have copied the mode of a write-only file that it replaces. It cannot be opened, so it is skipped.
        with suppress(PermissionError), path.open("rb") as file:
            os.fsync(file.fileno())


def switch_in(draft: Path, path: Path, keep_existing: bool = False) -> None:
    """Make a finished file, link or folder appear at `path` in one step.

    The draft is flushed first. Otherwise a power cut could leave the new name in place with its files unwritten.
    A folder that is already at `path` is swapped with the draft, so the caller must then remove it from `draft`.
    With `keep_existing`, such a folder stays at `path` unless it is empty, and `draft` stays as it is.
    """
    flush_to_disk(draft)
    if keep_existing:
        try:
            draft.rename(path)  # This fails if a folder with anything in it is at `path`.
        except OSError:
            if not path.exists():
                raise
    elif path.is_dir() and not path.is_symlink():
        _exchange(draft, path)
    else:
        draft.replace(path)


@contextmanager
def replacing(path: Path, keep_existing: bool = False, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a free name beside `path`. The file, link or folder made there becomes `path` if the block succeeds.

    Drafts that killed processes left beside `path` are removed first. With `keep_existing`, a folder that another
    writer has put at `path` stays, and the draft is discarded. `drafts` is another folder for the draft, on the same
    file system. It saves listing a folder of very many files for each one that is written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    drafts = drafts or path.parent
    _remove_abandoned(drafts)
    draft = drafts / f".{path.name}.{uuid.uuid4().hex[:8]}.tmp"
    lock = draft.with_name(draft.name + _LOCK_SUFFIX)
    try:
        with lock.open("wb", buffering=0) as file:
            # Some network file systems have no locks. There, a draft is never taken for abandoned.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(b"\n")  # This tells `_remove_abandoned` that the lock has been taken.
            yield draft
            if draft.is_dir() and not draft.is_symlink():
                _fix_safetensors_permissions(draft)
            switch_in(draft, path, keep_existing)
    finally:
        # The lock is released by now, so another process may be removing this draft as abandoned.
        with suppress(FileNotFoundError):
            remove(draft)
        remove(lock)


def share(source: Path, target: Path) -> None:
    """Hard-link `source` to `target`, so that the file outlives its own folder. Copy it if it cannot be linked."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # the two are on different disks, or this one has no hard links
        shutil.copyfile(source, target)


def link(path: Path, target: Path) -> None:
    """Make `path` a symbolic link to `target`, atomically. The link is relative, so the data folder can be moved."""
    relative = Path(os.path.relpath(target, path.parent))
    is_name_free = not path.is_symlink() and not path.exists()  # `exists` is False for a dangling link
    if is_name_free:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(relative)
    elif not path.is_symlink() or path.readlink() != relative:
        # Something other than the wanted link is there, so replace it.
        with replacing(path) as draft:
            draft.symlink_to(relative)


@contextmanager
def locked(folder: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock on `folder` during the block, to be its only writer.

    If another writer has the lock, wait for it, or raise an error with the message `refusal` if that is given. The
    system drops the lock when its holder dies, so a killed process leaves nothing to clear.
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
    """Be the only writer of a file or folder that is replaced as a whole. If it has another writer, raise `refusal`.

    The lock file lies beside `path`, among the user's own files, so it is removed afterwards.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.mboe{_LOCK_SUFFIX}")
    with lock.open("w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another writer may have finished and removed the lock file since it was opened here. A lock on a removed
            # file excludes nobody, so check that the open file is still the one at that path.
            has_lock = os.path.samestat(os.fstat(handle.fileno()), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            has_lock = False
        except OSError:  # Some network file systems have no locks.
            has_lock = True
        if not has_lock:
            raise MboeError(refusal)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def is_writable(folder: Path) -> bool:
    """Return whether mboe may write in a folder. One whose mode is read-only is refused even to root."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & stat.S_IWUSR)


def file_record(path: Path) -> dict[str, Any]:
    """Return a file's name, size and modification time, which show that it has changed without reading it."""
    if not path.is_file():
        raise MboeError(f"{path} is not a file. Check the path.")
    return {"name": path.name, "size": path.stat().st_size, "modified": path.stat().st_mtime_ns}
