"""Listing the files in a user's folder of documents, with an account of everything that is left out."""

import os
import re
import stat
from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import inform, warn

NAMES_SHOWN = 3
DELTA_LOG = "_delta_log"
# Spark, Hadoop, Hive and Impala keep a running job's output under these names, and leave it there if the job dies.
_UNFINISHED = re.compile(r"_temporary.*|_(task_)?tmp(\..*)?|_impala_insert_staging|.*\._COPYING_")
# These are the records that such jobs keep beside their shards, and the markers of folders copied from S3.
_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(common_|spark_)?metadata|_(started|committed)_\w+|_logs|_delta_log|_change_data|_checkpoints?"
    r"|_symlink_format_manifest|.*_\$folder\$|lost\+found"
)


class Omission(Enum):
    """The reasons for leaving out a file or a folder, in the words that the user reads."""

    HIDDEN = "hidden"
    BOOKKEEPING = "a job's bookkeeping"
    UNFINISHED = "the output of a job or a copy that has not finished"
    REPEATED = "a link to what is read under another name"
    LOOP = "a link to a folder that contains it"
    SPECIAL = "a pipe, a socket or a device"


@dataclass
class Listing:
    """What a walk of `root` has found. Every path begins with `root`, even where a link leads out of it."""

    root: Path
    files: list[Path] = field(default_factory=list)  # the regular files to read, sorted
    folders: list[Path] = field(default_factory=list)  # every folder that was entered, `root` included
    omitted: dict[Omission, list[Path]] = field(default_factory=lambda: defaultdict(list))
    unreadable: dict[Path, OSError] = field(default_factory=dict)  # such as dangling links, each with its error


def _omission_by_name(name: str) -> Omission | None:
    """Return the reason to leave out a file or folder of this name, or None if it should be read."""
    if name.startswith("."):
        return Omission.HIDDEN
    if _UNFINISHED.fullmatch(name):
        return Omission.UNFINISHED
    if _BOOKKEEPING.fullmatch(name):
        return Omission.BOOKKEEPING
    return None


class _Walk:
    """A walk that follows symbolic links and visits each real file or folder once."""

    def __init__(self, root: Path) -> None:
        self.listing = Listing(root)
        self._real_root = Path(os.path.realpath(root))
        self._seen_real_paths: set[Path] = set()
        self._pending_links: deque[Path] = deque()

    def run(self) -> Listing:
        """Walk the whole folder, and return what was found."""
        self._visit(self.listing.root, self._real_root)
        # Links come last, so that a file which can be reached without one keeps its own name.
        while self._pending_links:
            self._follow(self._pending_links.popleft())
        self.listing.files.sort()
        return self.listing

    def _follow(self, link: Path) -> None:
        """Visit a symbolic link's target, unless the target contains the link or the root, which would be a loop."""
        target = Path(os.path.realpath(link))
        if self._real_root.is_relative_to(target) or link.parent.resolve().is_relative_to(target):
            self.listing.omitted[Omission.LOOP].append(link)
        else:
            self._visit(link, target)

    def _visit(self, path: Path, real_path: Path) -> None:
        """Record one file, or enter one folder. `real_path` is `path` with its symbolic links resolved."""
        if real_path in self._seen_real_paths:
            self.listing.omitted[Omission.REPEATED].append(path)
            return
        try:
            mode = path.stat().st_mode
            self._seen_real_paths.add(real_path)
            if stat.S_ISDIR(mode):
                self._enter(path, real_path)
            elif stat.S_ISREG(mode):
                self.listing.files.append(path)
            else:
                self.listing.omitted[Omission.SPECIAL].append(path)
        except OSError as error:
            self.listing.unreadable[path] = error

    def _enter(self, folder: Path, real_folder: Path) -> None:
        """Visit a folder's entries in the order of their names, and put its symbolic links aside for later."""
        self.listing.folders.append(folder)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = folder / entry.name
            if omission := _omission_by_name(entry.name):
                self.listing.omitted[omission].append(path)
            elif entry.is_symlink():
                self._pending_links.append(path)
            else:
                self._visit(path, real_folder / entry.name)


def list_folder(folder: Path) -> Listing:
    """Walk a folder as mboe does to read documents, but report nothing and raise nothing."""
    return _Walk(folder).run()


def _refuse_unreadable(listing: Listing) -> None:
    """Raise an error about the first path that could not be read, if there is one."""
    if not listing.unreadable:
        return
    path, error = next(iter(listing.unreadable.items()))
    count = len(listing.unreadable)
    others = f" In all, {count:,} names in {listing.root} cannot be read." if count > 1 else ""
    if path.is_symlink():
        raise MboeError(
            f"{path} is a link to {path.readlink()}, which cannot be read: {error.strerror}. "
            f"Restore what it points to, or remove the link.{others}"
        )
    raise MboeError(f"{path} cannot be read: {error.strerror}. Make it readable, or move it elsewhere.{others}")


def _refuse_stale_delta_files(listing: Listing) -> None:
    """Refuse a Delta Lake table whose log has removed files, since those stay on the disk beside the current ones."""
    logs = [path for path in listing.omitted.get(Omission.BOOKKEEPING, ()) if path.name == DELTA_LOG]
    for log in logs:
        # A commit is a JSON Lines file of actions. A line that starts with the key "remove" drops a data file.
        if any(re.search(rb'(?m)^\{"remove"', commit.read_bytes()) for commit in log.glob("*.json")):
            raise MboeError(
                f"{log.parent} is a Delta Lake table, whose files also hold rows that were deleted or replaced. "
                "Write its current rows to a folder of plain Parquet, and give that."
            )


def some_names(root: Path, paths: list[Path]) -> str:
    """Return the first few paths under `root` for a message, with the number of the others."""
    names = ", ".join(path.relative_to(root).as_posix() for path in paths[:NAMES_SHOWN])
    return f"{names} and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else names


def report_omitted(root: Path, omission: Omission, paths: list[Path]) -> None:
    """Tell the user how many paths were left out for one reason, and name the first few.

    This is a warning if those paths may hold documents, and otherwise a plain message.
    """
    holds_no_documents = omission in (Omission.HIDDEN, Omission.BOOKKEEPING)
    report = inform if holds_no_documents else warn
    report(f"{root}: left out {len(paths):,} as {omission.value}: {some_names(root, paths)}.")


def check_and_report(listing: Listing) -> None:
    """Raise an error if documents would be missing or stale, and otherwise report all that is left out."""
    _refuse_unreadable(listing)
    _refuse_stale_delta_files(listing)
    for omission, paths in listing.omitted.items():
        report_omitted(listing.root, omission, paths)
