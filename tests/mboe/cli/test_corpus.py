"""A folder as --output: a Parquet file for each shard, which a second run skips unless something has changed."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import polars as pl
import pytest
import typer

import mboe
from mboe import MboeError
from mboe.cli import command_line
from tests import wikis

COMMANDS = typer.main.get_command(command_line()).commands
TEXTS = ["Japan beat France in Paris.", "Mars and Jupiter", "nothing here", "NASA saw the Moon"]


@pytest.fixture(scope="module")
def fitted(kb, tmp_path_factory):
    data = shutil.copytree(kb.path, tmp_path_factory.mktemp("fitted") / "data", symlinks=True)
    mboe.fit("wifi", lang="en", data=data, workers=1)
    mboe.Classifier(data, recipe="entities", embeddings="random").fit(TEXTS[:2] * 10, ["land", "sky"] * 10).save(
        "topics"
    )
    return data


@pytest.fixture
def run(fitted, tmp_path, monkeypatch):
    """Runs a command on a corpus of five shards, and returns the names of the files that it wrote."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(fitted, "data", symlinks=True)
    (tmp_path / "corpus/2026").mkdir(parents=True)
    news = pl.DataFrame({"source": list("abcd"), "text": TEXTS})
    news.write_parquet("corpus/a.parquet")
    news.reverse().write_csv("corpus/2026/b.csv")
    (tmp_path / "corpus/c.jsonl.gz").write_bytes(gzip.compress(news[:2].write_ndjson().encode()))
    news[2:3].write_parquet("corpus/no-names.parquet")
    news[:0].write_parquet("corpus/no-rows.parquet")
    (tmp_path / "corpus/_SUCCESS").touch()

    def versions():
        return {path.relative_to(tmp_path / "out").as_posix(): path.stat().st_ino for path in results(tmp_path / "out")}

    def run(command, *flags, input="corpus", output="out/", workers=1):
        name, *model = command.split()
        before = versions()
        words = [*model, input, "--lang", "en", "--data", "data", "--output", output, *flags]
        COMMANDS[name].main([*words, *(["--workers", str(workers)] if workers else [])], name, standalone_mode=False)
        return {name for name, version in versions().items() if before.get(name) != version}

    return run


ALL = {"2026/b.parquet", "a.parquet", "c.parquet", "no-names.parquet", "no-rows.parquet"}


def results(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def rows_in(folder):
    return pl.concat(map(pl.read_parquet, results(folder)))


@pytest.mark.parametrize("command", ["detect", "annotate", "predict topics"])
def test_shards_have_the_rows_of_one_file_and_are_not_written_twice(run, tmp_path, command):
    assert run(command, "--keep", "source") == ALL
    run(command, "--keep", "source", output="all.parquet")
    expected = pl.read_parquet("all.parquet")
    assert rows_in(tmp_path / "out").equals(expected)
    assert {"2026/b.csv:3", "a.parquet:0", "c.jsonl.gz:1"} <= set(expected["doc"])
    assert run(command, "--keep", "source") == set()
    assert str(tmp_path).encode() not in (tmp_path / "out/a.parquet").read_bytes()


def test_a_shard_runs_again_only_if_what_it_depends_on_has_changed(run, tmp_path):
    run("annotate")
    (tmp_path / "corpus/2026/b.csv").write_text("text\nJupiter\n")
    (tmp_path / "out/c.parquet").unlink()
    assert run("annotate") == {"2026/b.parquet", "c.parquet"}
    assert run("annotate", "--threshold", "0.1") == ALL

    (tmp_path / "names.csv").write_text("name,id\nnothing,own-1\n")
    assert run("detect", "--names", "names.csv") == ALL
    (tmp_path / "names.csv").write_text("name,id\nnothing,own-22\n")
    assert run("detect", "--names", "names.csv") == ALL
    assert pl.read_parquet("out/no-names.parquet")["qid"].to_list() == ["own-22"]


def test_a_language_counts_only_for_the_shards_that_have_it(run, tmp_path):
    (tmp_path / "corpus/gd.csv").write_text("lang,text\nen,Japan\ngd,Iapan\n")
    run("detect")
    assert pl.read_parquet("out/gd.parquet")["qid"].to_list()[-1] is None
    wikis.build(tmp_path, {"Iapan": "[[Iapan]]"}, {"Iapan": "Q17"}, "gd")
    assert run("detect") == {"gd.parquet"}
    assert pl.read_parquet("out/gd.parquet")["qid"].to_list()[-1] == "Q17"


def test_a_new_fit_or_model_runs_every_shard_again_and_a_copy_does_not(run, tmp_path):
    run("annotate")
    shutil.move("data", "moved")
    shutil.copytree("moved", "data", symlinks=True, copy_function=shutil.copy)
    assert run("annotate") == set()
    mboe.fit("wifi", lang="en", data="data", pool=["fr"], workers=1)
    assert run("annotate") == ALL

    run("predict topics")
    model = mboe.Classifier("data", recipe="entities", embeddings="random").fit(TEXTS[:2] * 10, ["one", "two"] * 10)
    model.save("topics", force=True)
    assert run("predict topics") == ALL
    assert pl.read_parquet("out/a.parquet")["label"][0] in ("one", "two")


def test_bad_shards_are_named_and_the_others_finish(run, tmp_path, capsys):
    (tmp_path / "corpus/0.jsonl").write_text('{"text": "Japan"}\n' * 5000 + "{broken\n")
    (tmp_path / "corpus/1.parquet").write_text("not Parquet")
    with pytest.raises(MboeError, match=r"2 of 7 files failed: corpus/0\.jsonl, corpus/1\.parquet"):
        run("annotate")
    assert "0.jsonl, line 5001 is not a JSON object" in capsys.readouterr().err
    assert {path.relative_to(tmp_path / "out").as_posix() for path in results(tmp_path / "out")} == ALL
    (tmp_path / "corpus/0.jsonl").write_text('{"text": "Japan"}\n')
    (tmp_path / "corpus/1.parquet").unlink()
    assert run("annotate") == {"0.parquet"}


def test_a_workers_warnings_reach_the_user_with_the_shards_name(run, tmp_path, capsys):
    (tmp_path / "corpus/mixed.csv").write_text("A title\n\nlang,text\nen,Japan\nde,Japan\n")
    run("detect")
    messages = capsys.readouterr().err
    assert "mixed.csv: Skipped documents: 1 in de." in messages
    assert "line 3 is read as the header" in messages


def test_no_file_is_lost_and_no_settings_are_mixed(run, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    pl.DataFrame({"mine": [1]}).write_parquet("out/c.parquet")
    with pytest.raises(MboeError, match=r"c\.parquet would be replaced"):
        run("detect")
    assert rows_in(tmp_path / "out").to_dicts() == [{"mine": 1}]

    (tmp_path / "out/c.parquet").unlink()
    run("detect")
    (tmp_path / "corpus/a.parquet").unlink()
    assert run("detect") == set()
    assert "They stay: a.parquet" in capsys.readouterr().err
    with pytest.raises(MboeError, match=r"other settings or models gave: a\.parquet"):
        run("detect", "--overlap", "all")


@pytest.mark.parametrize("command", ["detect", "annotate"])
def test_shards_in_a_language_that_is_not_built_are_skipped_and_counted(run, tmp_path, capsys, command):
    for name in ("x", "y"):
        (tmp_path / f"corpus/{name}.csv").write_text("lang,text\nde,Japan\n")
    assert run(command) == ALL | {"x.parquet", "y.parquet"}
    assert pl.read_parquet("out/x.parquet")["doc", "lang", "qid"].rows() == [("x.csv:0", "de", None)]
    messages = capsys.readouterr().err
    assert "In each of 2 files: Skipped documents: 1 in de." in messages
    assert "No link was confident" not in messages


def test_a_shard_runs_again_if_its_documents_get_other_ids(run, tmp_path):
    run("detect", input="corpus/2026", output="out/2026/")
    assert run("detect") == ALL
    assert pl.read_parquet("out/2026/b.parquet")["doc"][0].startswith("2026/b.csv:")


def test_a_moved_corpus_is_up_to_date_and_another_replaces_no_results(run, tmp_path):
    run("detect")
    shutil.move("corpus", "moved")
    assert run("detect", input="moved") == set()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.csv").write_text("text\nJapan\n")
    with pytest.raises(MboeError, match="has the results of another file"):
        run("detect", input="other")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_does_not_stop_a_second_run(run, tmp_path):
    (tmp_path / os.fsdecode(b"corpus/caf\xe9.csv")).write_text("text\nJapan\n")
    assert len(run("detect")) == len(ALL) + 1
    assert run("detect") == set()


def test_one_file_is_one_shard_and_keeps_its_ids(run, tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(TEXTS))
    assert run("detect", input="lines.txt") == {"lines.txt.parquet"}
    assert set(rows_in(tmp_path / "out")["doc"]) == {"0", "1", "3"}


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        ((), {"input": "-"}, "Give INPUT as a folder or a file"),
        ((), {"output": "corpus/out/"}, "is inside corpus"),
        ((), {"output": "."}, "holds the input"),
        ((), {"output": "corpus/a.parquet/"}, "is inside corpus"),
        ((), {"output": "out"}, "end it in /"),
        (("--format", "csv"), {}, "Leave out --format"),
        (("--scheduler", "tcp://127.0.0.1:1"), {"output": "a.csv", "workers": None}, "needs a folder as --output"),
        (("--method", "esa"), {}, "mboe fit esa"),
        ((), {"workers": -1}, "Give 1 or more"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(run, tmp_path, flags, options, message):
    with pytest.raises(MboeError, match=message):
        run("annotate", *flags, **options)
    assert not (tmp_path / "out").exists()


def test_two_shards_may_not_share_a_file_of_results(run, tmp_path):
    (tmp_path / "corpus/a.csv").write_text("text\nJapan\n")
    with pytest.raises(MboeError, match="would both give"):
        run("detect")


def test_a_file_of_results_may_not_be_the_folder_of_another(run, tmp_path):
    (tmp_path / "corpus/more.parquet").mkdir()
    for name in ("more.csv", "more.parquet/part.csv"):
        (tmp_path / "corpus" / name).write_text("text\nJapan\n")
    with pytest.raises(MboeError, match="must be a folder"):
        run("detect")


@pytest.mark.system
def test_a_killed_run_ends_with_the_rows_of_an_unbroken_one(run, tmp_path):
    for number in range(12):
        pl.DataFrame({"text": TEXTS * 2000}).write_parquet(f"corpus/large-{number:02}.parquet")
    run("annotate", output="whole/")
    command = [sys.executable, "-m", "mboe", "annotate", "corpus", "--lang", "en", "--data", "data", "--output", "out/"]
    with subprocess.Popen([*command, "--workers", "2"], start_new_session=True) as process:
        while not list(tmp_path.glob("out/*.parquet")) and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert 0 < len(run("annotate", workers=2)) < 17
    assert rows_in(tmp_path / "out").equals(rows_in(tmp_path / "whole"))


@pytest.mark.system
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_rows(run, tmp_path):
    from distributed import Client, LocalCluster

    (tmp_path / "names.csv").write_text("name,id\nnothing,own-1\n")
    run("annotate", "--names", "names.csv", output="whole/")
    # The first worker dies in the middle of writing its first shard.
    (tmp_path / "dying.py").write_text(
        "import os, signal\nfrom mboe.commands import corpus\n"
        "corpus.write_parquet = lambda frames, file, metadata: (file.write(b'PAR1'), os.kill(os.getpid(), signal.SIGKILL))\n"
    )
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp")
        )
        flags = ["--host", "127.0.0.1", "--nthreads", "2", "--no-nanny", "--no-dashboard"]
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags]
        # The workers have another working directory.
        workers = [
            subprocess.Popen([*worker, *extra], cwd="data", stderr=subprocess.DEVNULL)
            for extra in (["--preload", tmp_path / "dying.py"], [])
        ]
        for process in workers:
            stack.enter_context(process)
            stack.callback(process.kill)
        stack.enter_context(Client(cluster)).wait_for_workers(2, timeout=120)
        on_cluster = ("--scheduler", cluster.scheduler_address)
        assert run("annotate", "--names", "names.csv", *on_cluster, workers=None) == ALL
        assert [process.poll() for process in workers] == [-signal.SIGKILL, None]
        assert rows_in(tmp_path / "out").equals(rows_in(tmp_path / "whole"))
        assert run("annotate", "--names", "names.csv") == set()

        (tmp_path / "corpus/bad.csv").write_text("no,texts\n1,2\n")
        with pytest.raises(MboeError, match="1 of 6 files failed"):
            run("predict topics", *on_cluster, workers=None)
    assert rows_in(tmp_path / "out")["scores"].struct.fields == ["land", "sky"]
