"""The guard against overwriting an input sees the paths that the command reads, however they are written."""

import json
from pathlib import Path

import pytest
import typer

from mboe import MboeError
from mboe.cli import command_line
from mboe_core.folder import user_path
from mboe_core.languages import split_language
from mboe_train.saved.saving import MODEL

COMMANDS = typer.main.get_command(command_line()).commands
REFUSED = "is also the input|is inside"


@pytest.fixture(autouse=True)
def in_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def run(name, *words):
    COMMANDS[name].main(list(words), name, standalone_mode=False)


def write(name, content="mine"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["train", "train.csv", "--test", "tests/lang=en/part.csv"], "tests/lang=en/part.csv"),
        (["train", "train.csv", "--test", "ja=tests/lang=ja/part.csv"], "tests/lang=ja/part.csv"),
        (["train", "train.csv", "--test", "~/lang=en/part.csv"], "lang=en/part.csv"),
        (["train", "train.csv", "--test", "ja=test.csv"], "ja=test.csv"),
        (["train", "train.csv", "--test", "ja=test.csv"], "test.csv"),
        (["train", "--labels", "labels.csv"], "labels.csv"),
        (["train", "SIB200"], "data/datasets/sib200/eng_Latn/test.tsv"),
        (["evaluate", "model", "ja=test.csv"], "test.csv"),
        (["similar", "news.csv", "--read-from", "read/lang=en/part.csv"], "read/lang=en/part.csv"),
        (["annotate", "news.csv", "--tagger", "en=tagger"], "tagger/config.json"),
        (["embed", "en", "--encoder", "encoder"], "encoder/config.json"),
        (["sql", "from read_csv('shards/*.csv')"], "shards/part.csv"),
        (["sql", "from 'shards/**/*.csv'"], "shards/2026/01/part.csv"),
        (["sql", "from read_csv('shards/*')"], "shards/part.csv"),
        (["sql", "from read_csv(['other.csv', 'shards'], header = true)"], "shards/2026/part.csv"),
        (["sql", "from 'it''s.csv'"], "it's.csv"),
        (["sql", "select 1 -- the user's rows\nfrom 'mine.csv'"], "mine.csv"),
        (["sql", "from range(1), mine.csv as x"], "mine.csv"),
        (["sql", "from read_csv($$mine.csv$$)"], "mine.csv"),
        (["sql", "from pages join mine.csv using (title)"], "mine.csv"),
    ],
)
def test_an_input_is_not_replaced_however_it_is_written(words, name):
    file = write(name)
    as_format = ["--format", "csv"] if name.endswith(".tsv") else []
    with pytest.raises(MboeError, match=REFUSED):
        run(*words, "--output", name, *as_format)
    assert file.read_text() == "mine"


def test_the_ids_beside_a_corpus_are_an_input():
    write("corpus/news.en.txt")
    write("DOCUMENT_IDS.tsv")
    with pytest.raises(MboeError, match="is also the input"):
        run("compare", "corpus", "--output", "DOCUMENT_IDS.tsv", "--format", "csv")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("data/models/news", "data/models/news/manifest.json"),
        ("news", "data/models/news/manifest.json"),
        ("news", "first/tables/pages/part.parquet"),
    ],
)
def test_a_model_and_the_data_folder_that_it_was_trained_in_are_inputs(tmp_path, model, name):
    write("first/tables/pages/part.parquet")
    write("data/models/news/manifest.json", json.dumps(MODEL.stamp({"data": str(tmp_path / "first")})))
    with pytest.raises(MboeError, match="is inside"):
        run("predict", model, "--output", name)


@pytest.mark.parametrize("name", ["elsewhere/part.csv", "elsewhere/new.csv", "awaited.csv"])
def test_what_a_link_in_an_input_folder_leads_to_is_an_input(name):
    write("elsewhere/part.csv")
    Path("shards").mkdir()
    Path("shards/linked").symlink_to("../elsewhere")
    Path("shards/dangling.csv").symlink_to("../awaited.csv")
    with pytest.raises(MboeError, match="is inside shards"):
        run("detect", "shards", "--output", name)


def test_a_folder_that_is_only_named_like_a_value_may_hold_the_output(kb):
    Path("en").mkdir()
    run("sql", "select 1 as one where 'en' in ('en')", "--output", "en/rows.csv", "--data", str(kb.path))
    assert Path("en/rows.csv").read_text() == "one\n1\n"
    Path("ted").mkdir()
    with pytest.raises(MboeError, match="--seeds is 0"):
        run("train", "ted", "--seeds", "0", "--output", "ted/scores.csv")


def test_a_path_is_not_taken_for_a_language_or_a_user():
    assert split_language("tests/lang=en/missing.csv") == (None, "tests/lang=en/missing.csv")
    assert split_language("ja=tests/lang=ja/part.csv") == ("ja", "tests/lang=ja/part.csv")
    assert user_path("~$news.csv") == Path("~$news.csv")
