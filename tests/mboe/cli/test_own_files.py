"""A user's file, with its own columns and languages."""

import json

import numpy as np
import polars as pl
import pytest

import mboe
from mboe import Annotator, MboeError
from tests import wikis

NEWS = """id,Date,title,text
a,2026-03-02,=A1,Then Omar Diaz said that he would not be leaving the town this year.
b,2026-03-09,second,Die Regierung hat gestern ein neues Gesetz für die Schulen beschlossen.
c,2026-04-01,third,安倍晋三首相は語った。
d,2026-04-02,,Le journal a vu Omar Diaz hier dans les rues de la ville.
"""
ENGLISH = "The government said on that day that it would not change the law this year."


@pytest.fixture
def news(tmp_path):
    (tmp_path / "news.csv").write_text(NEWS)
    return tmp_path / "news.csv"


@pytest.mark.parametrize("command", ["annotate", "detect"])
def test_languages_are_identified_and_columns_kept_and_an_unbuilt_language_is_marked(newsroom, news, command):
    result = wikis.run(command, news, "--lang", "auto", "--keep", "Date", "--keep", "title", "--data", newsroom.path)
    assert [
        (row["doc"], row["lang"], row["text"], row["Date"], row["input_title"]) for row in wikis.json_rows(result)
    ] == [
        ("a", "en", "Omar Diaz", "2026-03-02", "=A1"),
        ("b", "de", None, "2026-03-09", "second"),
        ("c", "ja", "安倍晋三", "2026-04-01", "third"),
        ("d", "fr", "Omar Diaz", "2026-04-02", ""),
    ]
    assert f"`mboe build de --data {newsroom.path}`" in result.stderr
    assert "Skipped documents: 1 in de" in result.stderr


def test_csv_warns_of_a_value_that_it_has_altered(newsroom, news):
    result = wikis.run(
        "track", news, "--type", "PER", "--lang", "auto", "--keep", "title", "--format", "csv", "--data", newsroom.path
    )
    assert result.stdout.splitlines()[1].endswith(",PER,'=A1")
    assert result.stderr.count("values of 'input_title' that begin with") == 1


def test_topics_are_grouped_by_a_column_and_drawn(newsroom, news, tmp_path):
    flags = (
        "--by",
        "date",
        "--period",
        "month",
        "--plot",
        tmp_path / "topics.png",
        "--lang",
        "auto",
        "--data",
        newsroom.path,
    )
    rows = wikis.json_rows(wikis.run("topics", news, *flags))
    assert sorted((row["date"], row["title"], row["share"]) for row in rows) == [
        ("2026-03", "Omar Diaz", 1), ("2026-04", "Omar Diaz", 0.5), ("2026-04", "安倍晋三", 0.5),
    ]  # fmt: skip
    assert (tmp_path / "topics.png").read_bytes().startswith(b"\x89PNG")


def test_python_groups_by_any_values_and_refuses_what_is_no_date(newsroom, tmp_path):
    annotator = Annotator(newsroom)
    texts = ["Then Omar Diaz said so."] * 3
    rows = annotator.topics(texts, "en", by=["$a^{", None, "$a^{"], plot=tmp_path / "topics.svg")
    assert rows["group", "documents"].rows() == [(None, 1), ("$a^{", 2)]
    assert annotator.topics(texts[:1], "en", by=["2026-03-04T10:00"], period="week")["group"].item() == "2026-03-02"
    with pytest.raises(MboeError, match="Write dates like"):
        annotator.topics(texts[:1], "en", by=["3/4/26"], period="day")


def test_a_missing_column_is_named(newsroom, news):
    assert (
        "has no column 'source', only 'id'"
        in wikis.run("detect", news, "--lang", "en", "--keep", "source", "--data", newsroom.path).stderr
    )


def test_a_plainly_wrong_language_gets_a_warning_and_the_right_one_none(newsroom, capsys):
    Annotator(newsroom).annotate([ENGLISH], "en")
    assert "looks like" not in capsys.readouterr().err
    Annotator(newsroom).annotate([ENGLISH], "ja")
    assert "looks like 'en', and is read as 'ja'" in capsys.readouterr().err


def test_short_and_empty_texts_take_a_built_language(newsroom):
    assert Annotator(newsroom).annotate(["", "Omar Diaz", "12"], "auto")["lang"].to_list() == ["en"]


def test_columns_that_a_command_does_not_use_are_ignored_and_half_an_emoji_is_read(newsroom):
    tweet = json.dumps({"text": "\ud83d Omar Diaz", "lang": "en", "entities": {"hashtags": []}, "label": {}})
    [row] = wikis.json_rows(wikis.run("annotate", "--data", newsroom.path, stdin=tweet))
    assert (row["start"], row["stop"]) == (2, 11)


def test_score_points_a_classifiers_test_file_to_evaluate(newsroom, tmp_path):
    for name, text in (("test.csv", "text,label\nx,a\n"), ("test.jsonl", '{"text": "x", "labels": ["a"]}')):
        (tmp_path / name).write_text(text)
        with pytest.raises(MboeError, match="mboe evaluate NAME"):
            mboe.score(tmp_path / name, data=newsroom)


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin"])
def test_vectors_are_written_in_word2vecs_formats(tmp_path, name):
    kb = wikis.build(tmp_path, {"Oak": ""}, {"Oak": "Q1"})
    (tmp_path / "own.txt").write_text("Q1 0.5 -2\nQ22 0.25 8\n")
    mboe.embed("en", data=kb, import_file=tmp_path / "own.txt")
    mboe.embed(data=kb, name="own", export=tmp_path / name)
    vectors = (
        [b"0.5 -2.0", b"0.25 8.0"]
        if name.endswith("txt")
        else [np.array(row, "<f4").tobytes() for row in ([0.5, -2], [0.25, 8])]
    )
    assert (tmp_path / name).read_bytes() == b"2 2\nQ1 %b\nQ22 %b\n" % tuple(vectors)


def test_a_build_keeps_categories_and_infoboxes(tmp_path):
    fields = "\n|a=1\n|b=2\n|c=3\n|d=4\n}}"
    pages = {
        "A": "{{Note|x}}{{Multiple issues"
        + fields
        + "\n{{infobox_old  town<!-- x -->|a=1}}[[category:old_towns|A]][[Category:Old towns]]",
        "B": "{{Карточка" + fields + "[[:Category:Shown]][[Category:{{x}}]][[Category:Cafe\u0301s#x]]",
        "C": "Text {{Cite" + fields + "\n== More ==\n{{Infobox late}}",
    }
    kb = wikis.build(tmp_path, pages, {"A": "Q1"})
    assert kb.sql("select page_id, category from categories").rows() == [(1, "Old towns"), (2, "Cafés")]
    assert kb.sql("select page_id, infobox from infoboxes").rows() == [(1, "Infobox old town"), (2, "Карточка")]
    (tmp_path / "items.json").write_text('{"id": "Q2", "sitelinks": {"enwiki": {"title": "B"}}}')
    assert len(mboe.wikidata(tmp_path / "items.json", data=kb, workers=1).sql("from categories")) == 2


def test_a_parquet_column_of_any_type_may_be_kept_or_ignored(newsroom, tmp_path):
    times = pl.Series([1_700_000_000_123_456_789], dtype=pl.Datetime("ns"))
    pl.DataFrame({"text": ["Omar Diaz"], "at": times, "tags": [["a"]]}).write_parquet(path := tmp_path / "in.parquet")
    [row] = wikis.json_rows(
        wikis.run("detect", path, "--lang", "en", "--keep", "at", "--keep", "tags", "--data", newsroom.path)
    )
    assert (row["at"], row["tags"]) == ("2023-11-14 22:13:20.123456789", '["a"]')


def test_a_lone_document_in_another_language_is_marked_and_a_mixed_file_read_as_one_is_doubted(newsroom, capsys):
    german = "Die Regierung hat gestern ein neues Gesetz für die Schulen beschlossen."
    assert Annotator(newsroom).annotate([german], "auto")["lang", "text"].rows() == [("de", None)]
    Annotator(newsroom).annotate([ENGLISH] * 40 + [german] * 100, "en")
    assert "Some of the text looks like 'de'" in capsys.readouterr().err
