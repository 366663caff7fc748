import json
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import mboe
from mboe import MboeError
from mboe.cli import command_line
from tests import wikis

ROOT = Path(__file__).parents[3]


def invoke(kb, *arguments):
    result = CliRunner().invoke(command_line(), [*map(str, arguments), "--data", str(kb.path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(kb, *arguments):
    return [json.loads(line) for line in invoke(kb, *arguments).splitlines()]


def test_detect_reads_standard_input_and_writes_json_lines(kb):
    found = wikis.json_rows(wikis.run("detect", "--lang", "jpn_Jpan", "--data", kb.path, stdin="\nアップルは東京に"))
    assert [(row["doc"], row["start"], row["qid"]) for row in found] == [
        ("1", 0, "Q312"),
        ("1", 0, "Q89"),
        ("1", 5, "Q1490"),
    ]


def test_a_flag_that_takes_one_value_says_which_of_two_counts(kb):
    result = CliRunner().invoke(command_line(), ["lookup", "Q17", "--lang", "ja", "--lang=fr", "--data", str(kb.path)])
    assert {json.loads(line)["lang"] for line in result.stdout.splitlines()} == {"fr"}
    assert "takes one --lang, so only the last of the 2 counts" in result.stderr
    assert (
        "takes one"
        not in CliRunner().invoke(command_line(), ["export", "a", "b", "--lang", "ja", "--lang", "fr"]).stderr
    )


def test_detect_takes_ids_and_languages_from_a_table(kb, tmp_path):
    (tmp_path / "in.csv").write_text("id,lang,text\nx,fr,Japon\ny,ja,日本\nz,fr,Paris\n")
    invoke(kb, "detect", tmp_path / "in.csv", "--output", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").select("doc", "qid").rows() == [
        ("x", "Q17"),
        ("y", "Q17"),
        ("z", "Q90"),
    ]


def test_sql_has_mention_key_and_plain_numbers(kb):
    query = "select count(*) n, sum(links) > 0 linked, sum(1) total from mention_entity where mention = mention_key('ＡＰＰＬＥ', lang) and lang = 'en'"
    assert rows(kb, "sql", query) == [{"n": 2, "linked": True, "total": 2}]
    assert kb.sql("select 1 a, 2 a where false").shape == (0, 2)
    with pytest.raises(MboeError, match=r"The tables are.*mention_entity"):
        kb.sql("from nowhere")


def test_users_text_stays_text_in_csv_and_tables(kb):
    query = "select '=1+1' as \"@a\", -1 b, ['x'] c, '[bold]' || chr(27) d"
    assert invoke(kb, "sql", query, "--format", "csv").splitlines()[:2] == [
        "'@a,b,c,d",
        '\'=1+1,-1,"[""x""]",[bold]\x1b',
    ]
    table = invoke(kb, "sql", query, "--format", "table")
    assert "[bold]" in table
    assert "\x1b" not in table


def test_lookup_and_info_cover_every_language(kb):
    assert [row["title"] for row in rows(kb, "lookup", "Q17")] == ["Japan", "Japon", "日本"]
    assert [(row["name"], row["articles"]) for row in rows(kb, "info") if row["kind"] == "language"] == [
        ("en", 25),
        ("fr", 25),
        ("ja", 25),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "klingon"], "Unknown language"),
        (["build", "en", "--dump", "nowhere.xml"], "does not exist"),
        (["detect", "--lang", "de"], "mboe build de"),
        (["sql", "from pages"], "no tables"),
        (["predict", "mine", "--lang", "en"], "no model"),
        (["train", "tde"], "neither a task nor a file"),
    ],
)
def test_bad_input_is_a_short_error_that_creates_nothing(tmp_path, arguments, message):
    result = wikis.run(*arguments, "--data", tmp_path / "data")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert message in result.stderr
    assert not (tmp_path / "data").exists()


def test_output_never_replaces_the_input(kb, tmp_path):
    (tmp_path / "in.csv").write_text("text\nJapan\n")
    with pytest.raises(MboeError, match="also the input"):
        invoke(kb, "detect", tmp_path / "in.csv", "--lang", "en", "--output", tmp_path / "in.csv")
    assert (tmp_path / "in.csv").read_text() == "text\nJapan\n"


def test_a_wide_table_breaks_no_number(kb):
    query = "select repeat('word ', 50) a, " + ", ".join(f"1234567890123 c{n}" for n in range(20))
    assert invoke(kb, "sql", query, "--format", "table").count("1234567890123") == 20


def test_ctrl_c_in_a_query_ends_without_a_traceback(kb, tmp_path):
    # With many threads, the endless task seldom runs on the one that gets the signal.
    endless = "select count(*) from range(1e12::bigint) r(i) where i % 7 = 3"
    query = f"set threads = 16; copy (select 1) to '{tmp_path}/begun.csv'; {endless}"
    with subprocess.Popen(wikis.command("sql", query, "--data", kb.path), stderr=subprocess.PIPE, text=True) as process:
        wikis.wait_for((tmp_path / "begun.csv").exists)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        try:
            assert (process.communicate(timeout=30)[1], process.returncode) == ("Interrupted.\n", 130)
        finally:
            process.kill()


def test_a_closed_pipe_ends_quietly(kb):
    arguments = wikis.command("sql", "from range(10000000)", "--data", kb.path)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_import_and_help_load_nothing_heavy():
    assert (
        python("import sys, mboe.cli; print({'torch', 'numba', 'polars', 'duckdb'} & set(sys.modules))").stdout
        == "set()\n"
    )


def test_the_build_command_does_not_import_pandas(tmp_path):
    (dump := tmp_path / "dump.xml").write_bytes(wikis.xml({"Oak": "An [[oak]]."}))
    arguments = ["mboe", "build", "en", "--dump", str(dump), "--data", str(tmp_path / "data")]
    result = python(
        "import atexit, sys, mboe.cli; atexit.register(lambda: print('pandas' in sys.modules)); "
        f"sys.argv = {arguments!r}; mboe.cli.main()"
    )
    assert (result.returncode, result.stdout) == (0, "False\n")


def test_annotation_does_not_import_duckdb(kb):
    arguments = ["mboe", "annotate", "--method", "detect", "--lang", "fr", "--hub", "en", "--data", str(kb.path)]
    script = (
        "import atexit, sys, mboe.cli; atexit.register(lambda: print({'duckdb', 'scipy.linalg'} & set(sys.modules))); "
        f"sys.argv = {arguments!r}; mboe.cli.main()"
    )
    for _ in ("compiling", "later"):
        result = subprocess.run([sys.executable, "-c", script], input="Le Japon", capture_output=True, text=True)
    assert "Q17" in result.stdout
    assert result.stdout.endswith("set()\n")


def test_detection_does_not_import_pandas(kb):
    found = f"len(mboe.KnowledgeBase({str(kb.path)!r}).dictionary('fr').detect(['Japon']))"
    assert python(f"import sys, mboe; print({found}, 'pandas' in sys.modules)").stdout == "1 False\n"


def test_a_missing_extra_is_named_with_its_install_command():
    script = """
import sys, mboe
class NoTorch:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch)
mboe.Classifier(recipe="text").fit(list("abcd"), list("xyxy"))
"""
    assert 'pip install ".[train]"' in python(script).stderr


def test_the_demo_names_a_missing_extra_before_its_first_step(tmp_path):
    script = f"import sys; sys.modules['torch'] = None; from mboe.cli import command_line; command_line()(['demo', '--data', '{tmp_path}'])"
    assert 'pip install ".[train]"' in python(script).stderr
    assert not list(tmp_path.iterdir())


def test_the_demo_ends_on_japanese_with_its_entities(kb, encoder, tmp_path):
    result = CliRunner().invoke(
        command_line(), ["demo", "--encoder", encoder, "--data", str(tmp_path)], catch_exceptions=False
    )
    assert "火星 (Q111)" in result.stdout.partition("5. Classify")[2]


def test_make_takes_lang_only_from_its_command_line_and_hides_it_from_children(tmp_path):
    (tmp_path / "mboe").write_text('#!/bin/sh\necho "$LANG" "$@"\n')
    (tmp_path / "mboe").chmod(0o755)

    def make(*arguments):
        command = ["make", "-s", "-o", ".venv/.core", f"BIN={tmp_path}", "dictionaries", *arguments]
        return subprocess.run(
            command,
            cwd=ROOT,
            env={"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
            check=False,
        )

    locale, *words = make("LANG=en ja", "MIRROR=it's;here").stdout.split(" ")
    assert locale in ("", "C.UTF-8")
    assert words == ["build", "en", "ja", "--mirror", "it's;here\n"]
    assert "LANG=ja" in make().stderr
    assert "With WIKIDATA, give MIRROR=" in make("LANG=ja", "WIKIDATA=mirror", "ARGS=--mirror here").stderr


def test_info_names_a_damaged_store(tmp_path):
    kb = wikis.build(tmp_path, {"A": "a"})
    (kb.path / "stores/en.lmdb").write_bytes(b"cut")
    assert "store.lmdb is missing or damaged" in wikis.run("info", "--data", kb.path).stderr


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")], ids=["deleted", "cut"])
def test_info_lists_languages_whose_tables_are_lost_and_warns_once_for_each(tmp_path, capsys, damage):
    for lang in ("en", "fr"):
        kb = wikis.build(tmp_path, {"A": "a"}, lang=lang)
    for path in kb.path.glob("builds/fr/current/tables/*/*.parquet"):
        damage(path)
    assert kb.info()["name"].to_list() == ["en", "fr"]
    assert capsys.readouterr().err.count("is missing or damaged") == 1


def test_the_version_is_shown():
    assert CliRunner().invoke(command_line(), ["--version"]).stdout == f"mboe {version('mboe')}\n"


def test_a_dump_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "wiki.xml").write_text("<mediawiki><page><title>A</title><ns>0</ns><id>1</id></page></mediawiki>")
    kb = mboe.build("en", data="~/data", dumps=["~/wiki.xml"])
    assert kb.sql("from pages")["title"].to_list() == ["A"]
