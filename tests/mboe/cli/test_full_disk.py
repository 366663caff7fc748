"""A write that finds no room loses nothing, and its error names the place and the flag that chose it."""

import errno
import os
import pickle
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import pytest

from mboe import MboeError
from mboe.cli.parsing import Command
from mboe.commands import flags
from mboe_core.errors import writing_to
from mboe_core.flags import Flag
from mboe_core.results.user_files import writing
from tests import wikis

NO_SPACE = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def restoring_size_limit():
    """Yield a function that limits the size of this process's files until the block ends."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.fixture
def linked(tmp_path):
    """A file with a second name, `other.csv`."""
    path = tmp_path / "rows.csv"
    path.write_bytes(b"earlier")
    (tmp_path / "other.csv").hardlink_to(path)
    return path


def test_a_hard_linked_file_is_unchanged_if_only_its_draft_fits(linked):
    def write():
        with restoring_size_limit() as limit_size, writing(linked) as file:
            file.write(b"x" * 5000)
            file.flush()
            limit_size(1000)

    with pytest.raises(MboeError) as caught:
        write()
    contents = {path.name: path.read_bytes() for path in linked.parent.iterdir()}
    assert contents == {"rows.csv": b"earlier", "other.csv": b"earlier"}
    assert "The file was not changed" in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"new", b"exactly", b"a longer result" * 10_000])
def test_both_names_of_a_hard_linked_file_get_a_result_of_any_size(linked, content):
    with writing(linked) as file:
        file.write(content)
    assert linked.with_name("other.csv").read_bytes() == content
    assert linked.stat().st_nlink == 2


def test_a_failure_while_overwriting_does_not_claim_that_nothing_changed(linked):
    def write():
        with restoring_size_limit() as limit_size, writing(linked) as file:
            file.write(b"later")
            file.flush()
            limit_size(2)

    with pytest.raises(MboeError, match="is incomplete"):
        write()


def test_a_file_that_is_written_in_place_is_said_to_be_incomplete(tmp_path):
    with pytest.raises(MboeError, match=r"feed\.jsonl is full.*incomplete"), writing(tmp_path / "feed.jsonl", True):
        raise NO_SPACE


def fill(
    place: Annotated[str, Flag("Where the disk is full.")],
    *,
    plot: Annotated[str | None, Flag("A file.", is_written=True)] = None,
    to: Annotated[str | None, Flag("A folder.", is_written=True)] = None,
    data: flags.Data = None,
):
    with writing_to(Path(place)):
        raise NO_SPACE


@pytest.mark.parametrize(
    ("place", "advice"),
    [("data/plot.png", " with --plot"), ("packs", " with --to"), ("data/models", " with --data"), ("cache", "")],
)
def test_the_error_names_the_flag_that_chose_the_full_place(tmp_path, monkeypatch, place, advice):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MboeError, match=f"holds {place} is full.*choose another place{advice}, then"):
        Command(fill).run(place=place, plot="data/plot.png", to="packs/en")


def test_the_error_survives_the_way_back_from_a_worker(tmp_path):
    with pytest.raises(MboeError) as caught, writing_to(tmp_path):
        raise NO_SPACE
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.system
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no device that is always full.")
@pytest.mark.parametrize(
    ("words", "message"),
    [(["--output", "/dev/full"], "another place with --output, then"), ([], "holds standard output is full")],
)
def test_a_command_whose_output_is_full_says_so_in_one_line(kb, words, message):
    arguments = wikis.command("sql", "select 1", "--format", "csv", "--data", kb.path, *words)
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    [line] = result.stderr.splitlines()
    assert message in line
    assert result.returncode == 1
