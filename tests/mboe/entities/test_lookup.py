import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from mboe import MboeError
from mboe.cli import app
from tests import wikis


@pytest.mark.parametrize(
    "key", ["7", "Red_fox", "red fox", "Q8332", "https://en.wikipedia.org/wiki/Red_fox#Diet", "/wiki/Red%20fox", "Vulpes", "RED FOX",
            "https://en.m.wikipedia.org/w/index.php?curid=7", "https://www.wikidata.org/wiki/Q8332"],
)  # fmt: skip
def test_every_name_of_a_page_gives_the_same_entity(fox, key):
    assert fox.lookup(key, "en")["page_id", "title", "qid"].rows() == [(7, "Red fox", "Q8332")]


@pytest.fixture(scope="module")
def fox(tmp_path_factory):
    pages = dict.fromkeys("ABCDEF", "") | {"Red fox": "", "Vulpes": "#REDIRECT [[Red fox]]"}
    return wikis.build(tmp_path_factory.mktemp("fox"), pages, {"Red fox": "Q8332"})


def test_a_list_gives_one_row_for_each_key_in_order(kb):
    keys = [
        "Japan",
        "nothing at all",
        "q1490",
        "apple",
        "https://fr.wikipedia.org/wiki/Japon",
        "",
        None,
        "日本",
        "Japan",
    ]
    rows = kb.lookup(keys, hub="ja")
    assert rows["key"].to_list() == [key or "" for key in keys]
    assert rows["lang", "match", "qid", "hub_title"].rows() == [
        ("en", "title", "Q17", "日本"),
        (None, None, None, None),
        ("en", "qid", "Q1490", kb.lookup("Q1490", "ja")["title"].item()),
        ("en", "title", "Q89", kb.lookup("Q89", "ja")["title"].item()),
        ("fr", "title", "Q17", "日本"),
        (None, None, None, None),
        (None, None, None, None),
        ("ja", "title", "Q17", "日本"),
        ("en", "title", "Q17", "日本"),
    ]
    assert kb.lookup([], "en").columns == kb.lookup(["Japan"], "en").columns


@pytest.mark.parametrize("column", [list, np.array, pl.Series])
def test_numbers_in_a_list_are_page_ids_and_text_is_a_title_first(tmp_path_factory, column):
    kb = wikis.build(tmp_path_factory.getbasetemp() / "numbers", {"2": "", "B": "", "C": ""})
    assert kb.lookup(column([2, 3]), "en")["title"].to_list() == ["B", "C"]
    assert kb.lookup(column(["2", "3"]), "en")["title"].to_list() == ["2", "C"]


def test_what_is_no_list_of_keys_is_explained(fox):
    with pytest.raises(MboeError, match="whole table"):
        fox.lookup(pl.DataFrame({"key": ["A"]}))
    with pytest.raises(MboeError, match="Key 0 is"):
        fox.lookup([["A"]])


def test_many_keys_come_from_arguments_a_file_a_table_or_standard_input(fox, tmp_path):
    (tmp_path / "keys.txt").write_bytes(b"\xef\xbb\xbfVulpes\r\nZ\r\n")
    (tmp_path / "keys.csv").write_text("id;Title\n1;Vulpes\n2;Z\n")
    table = ("--input", tmp_path / "keys.csv", "--text-column", "title")
    for arguments in (("Vulpes", "Z"), ("--input", tmp_path / "keys.txt"), table):
        result = CliRunner().invoke(app, ["lookup", *map(str, arguments), "--data", str(fox.path)])
        assert pl.read_ndjson(result.stdout_bytes)["key", "qid"].rows() == [("Vulpes", "Q8332"), ("Z", None)]
        assert "Nothing matches 1 of the 2 keys" in result.stderr
    piped = wikis.json_rows(wikis.run("lookup", "--data", fox.path, stdin="Vulpes\n\nZ\n"))
    assert [row["qid"] for row in piped] == ["Q8332", None, None]


def test_a_failed_lookup_suggests_what_is_near(fox):
    result = CliRunner().invoke(app, ["lookup", "Red fo", "--data", str(fox.path)])
    assert "Did you mean Red fox (Q8332)?" in str(result.exception)


def test_the_lead_is_the_first_sentence(tmp_path):
    leads = {
        "J. R. Smith (b. 1900. Died young) was in the U.S. Army at St. Malo.": " He left.",
        "Apple Inc. is a company.": " It sells phones.",
        "東京（とうきょう。都）は首都。": "人口が多い。",
        "A heading": "\n\nMore.",
        "Путин (род. 7 октября) — политик.": " Он жил.",
    }
    pages = {f"P{n}": first + rest for n, (first, rest) in enumerate(leads.items())} | {"Empty": ""}
    assert wikis.build(tmp_path, pages).lookup(list(pages))["lead"].to_list() == [*leads, None]
