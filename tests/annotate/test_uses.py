import json
import subprocess

import pytest

from mboe import Annotator, MboeError
from mboe_annotate.uses import topic_plot
from mboe_annotate.uses.topics import Grouping
from tests import senses, wikis

TEXTS = ["of Venus and Saturn with Venus.", "of Guitar and Piano.", "de Vénus et Saturne.", "de Guitare et Vénus.", ""]
LANGS = ["en", "en", "fr", "fr", "fr"]


@pytest.mark.parametrize("name", ["Q1", "venus", "金星", "https://fr.wikipedia.org/wiki/V%C3%A9nus"])
def test_track_finds_an_entity_in_every_language_by_any_name(wiki, name):
    rows = Annotator(wiki).track(TEXTS, LANGS, [name])
    assert rows["doc", "qid", "mentions"].rows() == [("0", "Q1", 2), ("2", "Q1", 1), ("3", "Q1", 1)]


@pytest.mark.parametrize(("name", "message"), [("Q987", "No article"), ("Mercury", f"may mean.*{senses.SINGER}")])
def test_track_refuses_an_unknown_entity(wiki, name, message):
    with pytest.raises(MboeError, match=message):
        Annotator(wiki).track(TEXTS, LANGS, [name])


def test_track_answers_each_line_of_a_feed_before_the_next(wiki):
    command = wikis.command("track", "--entity", "Saturn", "--data", wiki.path)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as feed:
        for at in (0, 2):
            print(json.dumps({"id": f"n{at}", "lang": LANGS[at], "text": TEXTS[at]}), file=feed.stdin, flush=True)
            assert json.loads(feed.stdout.readline())["doc"] == f"n{at}"
        assert "line 3 is not a JSON object" in feed.communicate("plain text\n")[1]


def test_a_feed_goes_past_an_unfitted_language_and_keeps_its_rows_when_a_line_stops_it(wiki, tmp_path):
    feed = '{"id": "early", "lang": "de", "text": "Venus"}\n{"lang": "en", "text": "of Venus"}\nplain text\n'
    result = wikis.run("track", "--entity", "Q1", "--output", tmp_path / "o.jsonl", "--data", wiki.path, stdin=feed)
    assert "from 'early' on. There is no build for 'de'" in result.stderr
    assert "line 3 is not a JSON object" in result.stderr
    assert json.loads((tmp_path / "o.jsonl").read_text())["qid"] == "Q1"


def test_topics_give_the_coverage_of_each_language(wiki):
    [row] = Annotator(wiki, hub="ja").topics(TEXTS, LANGS, top=1).to_dicts()
    assert (row["title"], row["hub_title"], row["documents"]) == ("Venus", "金星", 3)
    assert row["coverage"] == pytest.approx({"en": 1 / 2, "fr": 2 / 3})
    assert Annotator(wiki).topics([], "en").is_empty()


CHEESE = ["de Camembert et Vénus.", "of Camembert and Venus."], ["fr", "en"]


def test_an_entity_that_a_wiki_lacks_is_unknown_there_until_it_has_an_own_name(wiki, tmp_path, capsys):
    (tmp_path / "names.csv").write_text(f"name,qid,lang\nCamembert,{senses.ONLY_FRENCH},en\n")
    for names, english in ((None, None), (tmp_path / "names.csv", 1)):
        annotator = Annotator(wiki, names=names)
        coverage = dict(annotator.topics(*CHEESE)["qid", "coverage"].rows())
        assert coverage == {"Q1": {"en": 1, "fr": 1}, senses.ONLY_FRENCH: {"en": english, "fr": 1}}
        assert ("No article in 'en' is known for Camembert" in capsys.readouterr().err) == (not names)
        annotator.track(*CHEESE, ["Q1", senses.ONLY_FRENCH])
        assert capsys.readouterr().err.count(f"in 'en' is known for {senses.ONLY_FRENCH}, so") == (not names)


@pytest.mark.parametrize("method", ["wifi", "esa"])
def test_only_an_entity_that_could_be_linked_has_a_coverage_of_zero(wiki, method):
    rows = Annotator(wiki, method).topics(["de Vénus et Camembert.", ""], ["fr", "en"], top=100)
    assert all(
        own["en"] == (0 if qid and qid != senses.ONLY_FRENCH else None) for qid, own in rows["qid", "coverage"].rows()
    )


def test_the_plot_is_told_where_a_share_is_unknown(wiki, tmp_path, monkeypatch):
    draw = topic_plot.topic_plot
    drawn = []
    monkeypatch.setattr(topic_plot, "topic_plot", lambda rows, *rest: drawn.append(rows) or draw(rows, *rest))
    Annotator(wiki).topics(*CHEESE, by=["a", "b"], plot=tmp_path / "plot.svg")
    assert dict(drawn[0].filter(entity=senses.ONLY_FRENCH)["group", "share"].rows()) == {"a": 1, "b": None}


@pytest.mark.parametrize(
    ("period", "axis"),
    [
        ("day", ["2024-02-28", "2024-02-29", "2024-03-01"]),
        ("week", ["2025-12-22", "2025-12-29", "2026-01-05"]),
        ("month", ["2025-12", "2026-01", "2026-02"]),
        ("year", ["0999", "1000", "1001"]),
    ],
)
def test_the_periods_of_a_plot_are_counted_before_they_are_listed(period, axis):
    grouping = Grouping("date", period)
    assert grouping.axis({"", axis[0], axis[2]}, 3) == ["", *axis]
    with pytest.raises(MboeError, match=f"from {axis[0]} to {axis[2]}, which is 3 {period}s"):
        grouping.axis({axis[0], axis[2]}, 2)


def test_a_far_off_date_is_named_when_it_cannot_be_plotted(wiki, tmp_path):
    with pytest.raises(MboeError, match="from 2026-01-01 to 9999-12-31"):
        Annotator(wiki).topics(*CHEESE, by=["2026-01-01", "9999-12-31"], period="day", plot=tmp_path / "plot.png")


def test_similar_ranks_the_translation_first(wiki):
    rows = Annotator(wiki).similar(TEXTS, LANGS, [2])
    assert rows["doc"].to_list() == ["0", "3"]
    assert sorted(rows["entities"][0]) == ["Saturn", "Venus"]
    assert Annotator(wiki).similar(TEXTS, LANGS, [4]).is_empty()
    with pytest.raises(MboeError, match="positions among the 5"):
        Annotator(wiki).similar(TEXTS, LANGS, [5])


def test_similar_takes_ids_that_translations_share_and_other_files(wiki, tmp_path):
    (tmp_path / "in.csv").write_text("id,lang,text\na,en,of Venus\na,fr,de Vénus\nb,en,of Guitar\n")
    (tmp_path / "read.txt").write_text("de Guitare\n")
    flags = ("similar", tmp_path / "in.csv", "--data", wiki.path)
    assert "Write en=a" in wikis.run(*flags, "--read", "a").stderr
    rows = wikis.json_rows(wikis.run(*flags, "--read", "fr=a", "--read-from", f"fr={tmp_path / 'read.txt'}"))
    assert sorted((row["doc"], row["lang"]) for row in rows) == [("a", "en"), ("b", "en")]
