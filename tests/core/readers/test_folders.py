"""A folder's links are followed, what jobs leave in it is not read, and nothing is left out in silence."""

import errno
import os

import pytest

from mboe import MboeError
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import read_documents

SHARD = '{"text": "Japan won"}\n'


def write(path, content=SHARD):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def ids_in(folder):
    return [document.id for document in read_documents(folder, Layout("en"))]


@pytest.fixture
def shards(tmp_path):
    write(tmp_path / "shards/day=1/part-0.jsonl")
    return tmp_path / "shards"


def test_linked_folders_and_files_are_read_under_the_links_names(shards, tmp_path, capsys):
    write(tmp_path / "archive/deep/part-0.jsonl")
    write(tmp_path / "blob")
    (shards / "day=0").symlink_to("../archive")
    (shards / "extra.jsonl").symlink_to("../blob")
    assert ids_in(shards) == ["day=0/deep/part-0.jsonl:0", "day=1/part-0.jsonl:0", "extra.jsonl:0"]
    assert capsys.readouterr().err == ""


def test_a_file_that_is_reached_twice_is_read_once_under_its_own_name(shards, capsys):
    (shards / "a-latest").symlink_to("day=1")
    (shards / "a-first.jsonl").symlink_to("day=1/part-0.jsonl")
    assert ids_in(shards) == ["day=1/part-0.jsonl:0"]
    assert "2 as a link to what is read under another name: a-first.jsonl, a-latest." in capsys.readouterr().err


def test_links_to_a_folder_and_to_its_parent_read_each_file_once(shards, tmp_path):
    write(tmp_path / "archive/deep/part-0.jsonl")
    write(tmp_path / "archive/part-1.jsonl")
    (shards / "a").symlink_to("../archive/deep")
    (shards / "b").symlink_to("../archive")
    assert ids_in(shards) == ["a/part-0.jsonl:0", "b/part-1.jsonl:0", "day=1/part-0.jsonl:0"]


@pytest.mark.parametrize("target", [".", "..", "../.."])
def test_a_loop_is_reported_and_brings_in_nothing_from_around_the_folder(shards, tmp_path, capsys, target):
    write(tmp_path / "unrelated.jsonl")
    (shards / "day=1/up").symlink_to(target)
    assert ids_in(shards) == ["day=1/part-0.jsonl:0"]
    assert "1 as a link to a folder that contains it: day=1/up." in capsys.readouterr().err


@pytest.mark.parametrize("target", ["unmounted/part.jsonl", "z.jsonl"])
def test_a_link_that_leads_nowhere_is_refused_before_any_row_is_read(shards, target):
    (shards / "z.jsonl").symlink_to(target)
    with pytest.raises(MboeError, match=f"z.jsonl is a link to {target}, which cannot be read"):
        next(read_documents(shards, Layout("en")))


def test_a_folder_that_cannot_be_listed_is_refused(shards, monkeypatch):
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("day=1"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(MboeError, match="day=1 cannot be read: Permission denied"):
        ids_in(shards)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("_temporary/0/task_1/part-0.jsonl", "has not finished: _temporary."),
        ("day=1/_temporary/0/part-0.jsonl", "has not finished: day=1/_temporary."),
        ("_tmp.part-1.jsonl", "has not finished: _tmp.part-1.jsonl."),
        ("part-1.jsonl._COPYING_", "has not finished: part-1.jsonl._COPYING_."),
        ("_spark_metadata/0", "bookkeeping: _spark_metadata."),
        ("_delta_log/00000.json", "bookkeeping: _delta_log."),
        ("_logs/history/job.xml", "bookkeeping: _logs."),
        ("day=1_$folder$", "bookkeeping: day=1_$folder$."),
        ("_DONE", "bookkeeping: _DONE."),
        (".part-0.jsonl.crc", "hidden: .part-0.jsonl.crc."),
        (".spark-staging-1/part-0.jsonl", "hidden: .spark-staging-1."),
    ],
)
def test_what_a_job_leaves_beside_its_shards_is_left_out_and_named(shards, capsys, name, reason):
    write(shards / name)
    assert ids_in(shards) == ["day=1/part-0.jsonl:0"]
    assert reason in capsys.readouterr().err


def test_marks_are_left_out_of_a_folder_of_plain_text_too(tmp_path):
    for name in ("part-00000", "_SUCCESS", "_temporary/0/part-00001", "_notes.txt", "_posts/first.md"):
        write(tmp_path / name, "Japan won")
    assert ids_in(tmp_path) == ["_notes.txt", "_posts/first.md", "part-00000"]


def test_a_users_own_tables_may_begin_with_an_underscore(shards):
    write(shards / "_extra.jsonl")
    write(shards / "_source=web/part-0.jsonl")
    assert ids_in(shards) == ["_extra.jsonl:0", "_source=web/part-0.jsonl:0", "day=1/part-0.jsonl:0"]


def test_a_delta_table_with_removed_files_is_refused(shards):
    write(shards / "_delta_log/00001.json", '{"commitInfo":{}}\n{"remove":{"path":"day=1/part-0.jsonl"}}\n')
    with pytest.raises(MboeError, match="rows that were deleted or replaced"):
        ids_in(shards)


def test_named_pipes_are_counted_and_not_waited_for(shards, capsys):
    for number in range(5):
        os.mkfifo(shards / f"pipe{number}")
    assert ids_in(shards) == ["day=1/part-0.jsonl:0"]
    assert "left out 5 as a pipe, a socket or a device: pipe0, pipe1, pipe2 and 2 more." in capsys.readouterr().err
