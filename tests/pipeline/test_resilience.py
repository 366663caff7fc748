import errno
import os
import random
import signal
import subprocess
import sys
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

import mboe
from mboe import MboeError
from mboe_core.runtime.progress import pace
from mboe_core.saving.files import locked
from mboe_pipeline.dumps import files
from mboe_pipeline.shards import ArticleShard
from tests import wikis

generator = random.Random(0)
PAGES = {
    f"P{n}": " ".join(f"[[P{generator.randrange(3000)}|w{generator.randrange(999)}]]" for _ in range(20))
    for n in range(3000)
}


@pytest.fixture
def dump(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MIN_RANGE_BYTES", 1)
    (tmp_path / "dump.xml").write_bytes(wikis.xml(PAGES))
    return tmp_path / "dump.xml"


def test_finished_shards_are_reused_unless_the_input_has_changed(tmp_path, dump, monkeypatch, capsys):
    expected = wikis.all_rows(mboe.build("en", data=tmp_path / "whole", dumps=[dump]))
    batches = ArticleShard.batches

    def interrupt_at_the_fifth(shard, *arguments):
        if shard.folder.name.endswith("4"):
            raise KeyboardInterrupt
        return batches(shard, *arguments)

    for data in ("same", "changed"):
        with monkeypatch.context() as patch:
            patch.setattr(ArticleShard, "batches", interrupt_at_the_fifth)
            with pytest.raises(KeyboardInterrupt):
                mboe.build("en", data=tmp_path / data, dumps=[dump], workers=1)
    assert wikis.all_rows(mboe.build("en", data=tmp_path / "same", dumps=[dump])) == expected
    assert "reused" in capsys.readouterr().err
    assert not (tmp_path / "same/builds/en/shards").exists()
    dump.write_bytes(dump.read_bytes().replace(b"|w", b"|v"))
    assert not any(
        anchor[0] == "w"
        for anchor in mboe.build("en", data=tmp_path / "changed", dumps=[dump]).sql("from links")["anchor"]
    )


@pytest.mark.parametrize("moment", ["builds/en/shards/*/000*", "builds/en/2*/tables/links"])
@pytest.mark.system
def test_a_killed_build_ends_with_the_tables_of_an_unbroken_one(tmp_path, moment):
    (path,) = wikis.dump_files(tmp_path, PAGES)
    expected = wikis.all_rows(mboe.build("en", data=tmp_path / "whole", dumps=[path]))
    with subprocess.Popen(
        wikis.command("build", "en", "--dump", path, "--data", tmp_path / "data"), stderr=subprocess.DEVNULL
    ) as process:
        wikis.wait_for(lambda: any((tmp_path / "data").glob(moment)) or process.poll() is not None)
        process.kill()
    assert wikis.all_rows(mboe.build("en", data=tmp_path / "data", dumps=[path])) == expected


@pytest.mark.system
def test_ctrl_c_stops_a_stalled_download_at_once_and_the_same_command_carries_on(tmp_path):
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job(PAGES))

    class Stalling(wikis.Handler):
        def send_dump(self, data, offset):
            super().send_dump(data, offset, None if offset else 100_000)
            if not offset:
                self.rfile.read(1)

    with wikis.serving(tmp_path / "mirror", Stalling) as server:
        arguments = ("build", "en", "--mirror", server.url, "--data", tmp_path / "data")
        with subprocess.Popen(wikis.command(*arguments), stderr=subprocess.PIPE, text=True) as process:
            wikis.wait_for(lambda: any(path.stat().st_size for path in (tmp_path / "data").rglob("*.part")))
            process.send_signal(signal.SIGINT)
            # The stalled connection would hold a thread for 30 seconds.
            assert process.wait(20) == 130
            assert "Traceback" not in process.stderr.read()
        assert wikis.run(*arguments).returncode == 0
    assert "Range" in server.requests[-1][2]


def test_a_second_build_of_one_language_is_refused(tmp_path):
    with locked(tmp_path / "data/builds/en"):
        with pytest.raises(MboeError, match="Another build of 'en'"):
            wikis.build(tmp_path, {"A": ""})
        assert wikis.build(tmp_path, {"A": ""}, lang="fr").languages == ["fr"]


@pytest.mark.parametrize(("number", "message"), [(errno.ENOSPC, "disk that holds .* is full"), (errno.EFBIG, "ulimit")])
def test_a_failed_write_is_a_clear_error_and_the_earlier_build_stays(tmp_path, monkeypatch, number, message):
    kb = wikis.build(tmp_path, {"A": "a"})

    def full(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pq.ParquetWriter, "write_table", full)
    with pytest.raises(MboeError, match=message):
        wikis.build(tmp_path, {"B": "b"})
    assert kb.sql("from pages")["title"].to_list() == ["A"]


@pytest.mark.system
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_rows(tmp_path, dump):
    from distributed import Client, LocalCluster

    expected = wikis.all_rows(mboe.build("en", data=tmp_path / "local", dumps=[dump], workers=1))
    # The first worker dies in the middle of its first shard.
    (tmp_path / "dying.py").write_text(
        "import os, signal\nfrom mboe_pipeline.shards import ArticleShard\n"
        "ArticleShard.batches = lambda *_: os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp")
        )
        flags = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags]
        workers = [
            subprocess.Popen([*worker, *extra], stderr=subprocess.DEVNULL)
            for extra in (["--preload", tmp_path / "dying.py"], [])
        ]
        for process in workers:
            stack.enter_context(process)
            stack.callback(process.kill)
        stack.enter_context(Client(cluster)).wait_for_workers(2, timeout=120)
        kb = mboe.build("en", data=tmp_path / "cluster", dumps=[dump], scheduler=cluster.scheduler_address)
        assert [process.poll() for process in workers] == [-signal.SIGKILL, None]
    assert wikis.all_rows(kb) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [({"memory": "2"}, "--memory"), ({"memory": "10MB"}, "1GB or more"), ({"workers": 0}, "--workers")],
)
def test_impossible_resources_are_refused(tmp_path, options, message):
    with pytest.raises(MboeError, match=message):
        wikis.build(tmp_path, {"A": ""}, **options)


def test_progress_gives_a_rate_and_the_time_left():
    assert pace(30e6, 120e6, 10, "B") == "30/120 MB, 3.0 MB/s, 0:00:30 left"
