"""No flag that writes a file harms one. The flags are read off the commands, so a new one is covered by itself."""

import json
import os
import re
import stat
import subprocess
import threading

import pytest
import typer

from mboe import MboeError, cli
from mboe.cli import command_line
from mboe_core.results.user_files import writing
from tests import wikis

COMMANDS = typer.main.get_command(command_line()).commands
DECLARED = {command.function.__name__: command for command in cli.COMMANDS}
PATHS = {
    name: [one for one, flag in command.flags().items() if flag.reads or flag.is_written]
    for name, command in DECLARED.items()
}
# Their values are not plain paths, and test_inputs.py covers them.
NOT_PLAIN = ("query", "name")
WRITTEN = [(name, one) for name, paths in PATHS.items() for one in paths if DECLARED[name].flags()[one].is_written]
TRACK = ("track", "--entity", "Q17", "--lang", "en")
JAPAN = "She lives in Japan now.\n"


def invoke(name, data, /, **values):
    """Required arguments that are not given get a value that is never looked at."""
    words = []
    for one in COMMANDS[name].params:
        value = values.get(one.name, data if one.name == "data" else "x" if one.required else None)
        if value is not None:
            words += [one.opts[0], str(value)] if one.opts[0].startswith("-") else [str(value)]
    COMMANDS[name].main(words, name, standalone_mode=False)


def test_every_path_whose_help_says_that_it_is_written_is_marked():
    flags = {(name, one): flag for name, command in DECLARED.items() for one, flag in command.flags().items()}
    said = {key for key, flag in flags.items() if flag.help.startswith(("Write", "Draw", "A new"))}
    assert said == set(WRITTEN)
    for name, command in DECLARED.items():
        typed = {one for one, parameter in command.parameters.items() if "PathLike" in str(parameter.annotation)}
        shown = {one for one, flag in command.flags().items() if re.search("FILE|DIR|INPUT|MODEL", flag.metavar or "")}
        assert (typed | shown) - {"data"} <= set(PATHS[name])
    assert {("track", "output"), ("evaluate", "errors"), ("embed", "export"), ("compare", "plots")} <= said


@pytest.mark.parametrize(("name", "flag"), WRITTEN)
def test_no_flag_writes_what_another_reads_or_writes_by_any_name(tmp_path, name, flag):
    (file := tmp_path / "in" / "a.csv").parent.mkdir()
    file.write_text("mine")
    (tmp_path / "soft.csv").symlink_to(file)
    (tmp_path / "hard.csv").hardlink_to(file)
    for other in (one for one in PATHS[name] if one not in (flag, *NOT_PLAIN)):
        for alias in (file, tmp_path / "soft.csv", tmp_path / "hard.csv", tmp_path / "in/../in/a.csv"):
            with pytest.raises(MboeError, match=r"is also the input|are one file"):
                invoke(name, tmp_path / "data", **{flag: alias, other: file})
        if (name, other) in WRITTEN:
            with pytest.raises(MboeError, match="are one file"):
                invoke(name, tmp_path / "data", **{flag: tmp_path / "new.csv", other: tmp_path / "in/../new.csv"})
        elif other != "labels":
            for inside in (tmp_path / "in" / "new.csv", tmp_path / "hard.csv"):
                with pytest.raises(MboeError, match="is inside"):
                    invoke(name, tmp_path / "data", **{flag: inside, other: file.parent})
    (tmp_path / "data" / "tables").mkdir(parents=True)
    with pytest.raises(MboeError, match="is inside"):
        invoke(name, tmp_path / "data", **{flag: tmp_path / "data/tables/pages.parquet"})
    assert file.read_text() == "mine"


def test_a_redirection_is_a_name_too(tmp_path):
    (file := tmp_path / "b.jsonl").write_text("mine")
    with file.open() as source:
        result = subprocess.run(wikis.command(*TRACK, "--output", file), stdin=source, capture_output=True)
    assert (result.returncode, b"standard input" in result.stderr) == (1, True)
    with file.open("a") as sink:
        result = subprocess.run(wikis.command(*TRACK, file), stdout=sink, stderr=subprocess.PIPE)
    assert (result.returncode, b"Standard output is also" in result.stderr) == (1, True)
    assert file.read_text() == "mine"


def test_links_and_modes_are_kept_and_a_failure_changes_nothing(tmp_path):
    file, soft, hard = (tmp_path / name for name in ("file", "soft", "hard"))
    file.write_text("earlier")
    file.chmod(0o600)
    soft.symlink_to(file)

    def fail():
        with writing(soft) as sink:
            assert stat.S_IMODE(os.fstat(sink.fileno()).st_mode) == 0o600
            sink.write(b"half")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert file.read_text() == "earlier"
    with writing(soft) as sink:
        sink.write(b"second")
    hard.hardlink_to(file)
    with writing(soft) as sink:
        sink.write(b"third")
    assert (soft.is_symlink(), hard.read_text(), stat.S_IMODE(file.stat().st_mode)) == (True, "third", 0o600)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "hard", "soft"]


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    (reader := threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)).start()
    with writing(pipe) as sink:
        sink.write(b"rows")
    reader.join(10)
    assert (received, pipe.is_fifo()) == (["rows"], True)


def test_a_feed_that_fails_before_its_first_row_keeps_the_earlier_result(newsroom, tmp_path):
    (file := tmp_path / "out.jsonl").write_text("earlier")
    result = wikis.run("track", "--entity", "Q17", "--output", file, "--data", newsroom.path, stdin=JAPAN)
    assert (result.returncode, file.read_text()) == (1, "earlier")
    assert "If it is plain text, give its language" in result.stderr
    stdin = '{cut\n{"text": "nothing", "lang": "en"}'
    result = wikis.run("track", "--entity", "Q17", "--output", file, "--data", newsroom.path, stdin=stdin)
    assert (result.returncode, file.read_text()) == (1, "earlier")


@pytest.mark.parametrize("command", [("track", "--entity", "Q17"), ("annotate",)])
def test_a_feed_goes_on_past_bad_rows_and_its_status_tells(newsroom, tmp_path, command):
    good = json.dumps({"text": JAPAN, "lang": "en"}).encode()
    bad = [b"{cut", b'{"other": 1}', b'{"text": "x", "lang": "??"}', b'{"text": "\xff", "lang": "en"}']
    arguments = wikis.command(*command, "--output", tmp_path / "out.jsonl", "--data", newsroom.path)
    result = subprocess.run(arguments, input=b"\n".join([good, *bad, good]), capture_output=True)
    assert [json.loads(line)["doc"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == ["0", "5"]
    assert (result.returncode, result.stderr.count(b"Skipped a bad row")) == (1, 4)
    assert b"Bad rows were skipped: 4 of 6" in result.stderr


def test_a_named_pipe_is_a_feed_too(newsroom, tmp_path):
    os.mkfifo(pipe := tmp_path / "feed.jsonl")
    arguments = wikis.command("track", pipe, "--entity", "Q17", "--lang", "en", "--data", newsroom.path)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        pipe.write_text("{cut\n" + json.dumps({"text": JAPAN}))
        assert json.loads(process.communicate()[0])["doc"] == "1"
    assert process.returncode == 1
