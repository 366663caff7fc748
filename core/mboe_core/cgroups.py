"""The limits that a container, a service manager or a job scheduler puts on this process, in cgroups v1 or v2."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, since a limit on any of them holds.

    A container may be told its path on the host while its own group is mounted as the top, so some do not exist.
    """
    for line in _text(MEMBERSHIP).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        is_version_2 = not controllers
        if is_version_2 or controller in controllers.split(","):
            top = MOUNT if is_version_2 else MOUNT / controller
            group = PurePosixPath(path.lstrip("/"))
            yield from (top / above for above in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in these files. `max` and -1, which mean no limit, are left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def memory_limits() -> Iterator[int]:
    for group in _groups("memory"):
        yield from _numbers(group / "memory.max", group / "memory.limit_in_bytes")


def core_limits() -> Iterator[int]:
    """Each quota of CPU time, as the cores that it takes to use it up."""
    for group in _groups("cpu"):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota and period:
                yield math.ceil(quota / period)
