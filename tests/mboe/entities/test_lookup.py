import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from mboe import MboeError
from mboe.cli import command_line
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
        result = CliRunner().invoke(command_line(), ["lookup", *map(str, arguments), "--data", str(fox.path)])
        assert pl.read_ndjson(result.stdout_bytes)["key", "qid"].rows() == [("Vulpes", "Q8332"), ("Z", None)]
        assert "Nothing matches 1 of the 2 keys" in result.stderr
    piped = wikis.json_rows(wikis.run("lookup", "--data", fox.path, stdin="Vulpes\n\nZ\n"))
    assert [row["qid"] for row in piped] == ["Q8332", None, None]


def test_each_key_may_have_its_own_language(kb, tmp_path):
    expected = ["Japon", "日本", "Japan"]
    assert kb.lookup(["Q17"] * 3, pl.Series(["fr", "jpn_Jpan", None]))["title"].to_list() == expected
    (tmp_path / "keys.csv").write_text("key,lang\nQ17,fr\nQ17,ja\nQ17,\n")
    assert command_rows(kb, "--input", tmp_path / "keys.csv", "--lang", "en")["title"].to_list() == expected


def test_an_address_that_cannot_be_answered_costs_only_its_own_row(kb, capsys):
    hosts = ("fr.wikipedia.org", "xh.wikipedia.org", "fr.wiktionary.org", "www.wikipedia.org", "[")
    found = kb.lookup([f"https://{host}/wiki/Japon" for host in hosts], "ja")
    assert found["qid"].to_list() == ["Q17", None, None, None, None]
    assert "'xh' is not built, so nothing matches 1 of the keys" in capsys.readouterr().err


def test_a_column_named_page_id_holds_page_ids_and_a_missing_one_keeps_its_row(tmp_path):
    kb = wikis.build(tmp_path, {"2": "", "B": "", "C": ""})
    (tmp_path / "ids.csv").write_text('Page_ID\n2.0\n""\n\n3\n')
    found = command_rows(kb, "--input", tmp_path / "ids.csv", "--text-column", "page_id")
    assert found["title"].to_list() == ["B", None, "C"]


def test_a_page_id_needs_its_language(kb):
    with pytest.raises(MboeError, match="belongs to one wiki"):
        kb.lookup(["Q17", 100])


def test_a_piped_table_gets_a_warning(fox):
    assert "begins like a table" in wikis.run("lookup", "--data", fox.path, stdin="id,key\n1,Vulpes\n").stderr


def command_rows(kb, *arguments):
    return pl.read_ndjson(
        CliRunner().invoke(command_line(), ["lookup", *map(str, arguments), "--data", str(kb.path)]).stdout_bytes
    )


def test_a_failed_lookup_suggests_what_is_near(fox):
    result = CliRunner().invoke(command_line(), ["lookup", "Red fo", "--data", str(fox.path)])
    assert "Did you mean Red fox (Q8332)?" in str(result.exception)


def test_the_lead_is_the_first_sentence(tmp_path):
    leads = {
        "J. R. Smith (b. 1900. Died young) was in the U.S. Army at St. Malo.": " He left.",
        "Apple Inc. is a company.": " It sells phones.",
        "東京（とうきょう。都）は首都。": "人口が多い。",
        "American Airlines, Inc. (AA) is an airline.": " It flies.",
        "Llywelyn (about\n1173) was a prince.": " He ruled.",
        "Only a phrase": "\n\nAnd another",
        "Mercury may be:": "\n\nA planet.",
        "Путин (род. 7 октября) — политик.": " Он жил.",
    }
    pages = {f"P{n}": first + rest for n, (first, rest) in enumerate(leads.items())} | {"Empty": ""}
    pages["Headed"] = "== History ==\n=== Early ===\nIt began. It went on."
    assert wikis.build(tmp_path, pages).lookup(list(pages))["lead"].to_list() == [*leads, None, "It began."]


def test_the_lead_is_never_cut_inside_the_pages_title_or_the_rank_before_it(tmp_path):
    sentences = {
        "Roe v. Doe": "Roe v. Doe was a court case about fences.",
        "Poe v. Doe (1901)": "Poe et al. v. Doe, often called Poe v. Doe, was another.",
        "Lt. Col. Blimp": "The cartoon figure Lt. Col. Blimp is pompous.",
        "George Osborne": "Lt. Col. Sir George Osborne was a soldier.",
        "Cannibal! The Musical": "Cannibal! The Musical is a film.",
        "モーニング娘。": "モーニング娘。は日本のグループ。",
        "Apple Inc.": "Apple Inc. is a rival of Pear Inc.",
        "Oslo": "Oslo.",
    }
    kb = wikis.build(tmp_path, {title: f"{sentence} It is known." for title, sentence in sentences.items()})
    assert kb.lookup(list(sentences))["lead"].to_list() == list(sentences.values())
    assert kb.search("Roe v")["lead"][0] == sentences["Roe v. Doe"]
