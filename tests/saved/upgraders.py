"""Processes that are killed as they upgrade artifacts, or that race each other to it.

`python -m tests.saved.upgraders kill|race JOBS`, where JOBS is a JSON list of the arguments of `upgraded`.
They are forked from this small process, which makes them cheap enough to kill one at every write.
"""

import json
import os
import sys
import traceback
from itertools import count
from pathlib import Path

from mboe_core.saving.checksums import changed_files
from mboe_core.saving.migrations.upgrading import upgraded

KILLED = 9


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fork(work, *arguments):
    if child := os.fork():
        return child
    try:
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def assert_finished(path, version, growing):
    assert json.loads((path / "manifest.json").read_bytes())["format"] == version, path
    assert changed_files(path, growing, trusts_stamps=False) == []


def upgrade_until(last, path, version, growing):
    writes = count(1)

    def audit(event, arguments):
        # ctypes is loaded just before the folders are swapped, and the old one is removed just after.
        is_write = event in ("os.rename", "ctypes.dlopen", "shutil.rmtree")
        if (is_write or (event == "open" and arguments[2] & os.O_CREAT)) and next(writes) == last:
            os._exit(KILLED)

    sys.addaudithook(audit)
    upgraded(path, version, growing)


def kill(path, version, growing):
    original = contents(path)
    for last in count(1):
        ending = status(fork(upgrade_until, last, path, version, growing))
        if contents(path) != original:
            assert_finished(path, version, growing)
        if ending != KILLED:
            assert (ending, last > 3) == (0, True), path
            return


def race(path, version, growing):
    gate, opener = os.pipe()

    def upgrade_at_the_signal():
        os.read(gate, 1)
        assert_finished(upgraded(path, version, growing), version, growing)

    children = [fork(upgrade_at_the_signal) for _ in range(2)]
    os.write(opener, b"go")
    assert [status(child) for child in children] == [0, 0], path


if __name__ == "__main__":
    for name, *rest in json.loads(sys.argv[2]):
        {"kill": kill, "race": race}[sys.argv[1]](Path(name), *rest)
