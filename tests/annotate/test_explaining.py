"""Names that have no page, the reasons for each outcome, and another linker's links."""

import json

import pytest

import mboe
from mboe import Annotator, MboeError
from mboe_annotate.wifi.explaining import Reason
from tests import newsroom as news, senses, wikis

NAMESAKES = "Then Omar Diaz said so in Norton. Then Anna Zork Diaz, a nurse, listened. Then Diaz said so."


def test_a_namesake_takes_no_link_and_has_a_row_only_on_request(newsroom):
    assert Annotator(newsroom).annotate([NAMESAKES], "en")["text"].to_list() == ["Omar Diaz", "Norton"]
    rows = Annotator(newsroom, unlinked=True).annotate([NAMESAKES], "en")
    assert rows["text", "qid", "type"].rows()[2:] == [("Anna Zork Diaz", None, "PER"), ("Diaz", None, "PER")]


def test_a_newcomer_is_tracked_with_their_short_forms(newsroom):
    rows = Annotator(newsroom, types=["PER"], unlinked=True).track([NAMESAKES], "en")
    assert rows["text", "mentions"].rows() == [("Omar Diaz", 1), ("Anna Zork Diaz", 2)]


@pytest.mark.parametrize(
    ("text", "form", "qid"),
    [
        ("She joined Global Health Office too. Then the GHO said so.", "GHO", news.WHO),
        ("Then Omar Diaz said so. Then Mr Diaz said so.", "Diaz", news.ITEMS["Omar Diaz"]),
    ],
)
def test_an_article_or_a_title_hides_no_short_form(newsroom, text, form, qid):
    assert Annotator(newsroom).annotate([text], "en")["text", "qid"].rows()[1:] == [(form, qid)]


def test_every_mention_has_its_reason_and_the_links_are_the_same(newsroom, tmp_path):
    (tmp_path / "names.csv").write_text("name,id,action\nAcme,c-1,\nJapan,,block\n")
    texts = ["", f"<b>{NAMESAKES}</b>", "Then Anna Berg said so on Monday to Acme in Japan. Then Berg said so."]
    rows = Annotator(newsroom, names=tmp_path / "names.csv", explain=True).annotate(texts, "en")
    plain = Annotator(newsroom, names=tmp_path / "names.csv").annotate(texts, "en")
    assert rows.filter("is_linked").select(plain.columns).equals(plain)
    assert dict(rows["text", "reason"].rows()).items() >= {
        ("Anna Berg", Reason.CONFIDENT),
        ("Berg", Reason.CONFIDENT),
        ("Anna Zork Diaz", Reason.NO_PAGE),
        ("Diaz", Reason.NAMESAKE),
        ("Monday", Reason.DATE),
        ("Acme", Reason.OWN_NAME),
        ("Japan", Reason.BLOCKED),
    }


def test_the_winner_is_the_first_candidate_whichever_generator_proposed_it(newsroom):
    rows = Annotator(newsroom, explain=True).annotate(["Then Donald Trump said so. Then Trump said so."], "en")
    row = rows.filter("is_linked", text="Trump").row(0, named=True)
    winner, *others = row["candidates"]
    assert (winner["qid"], winner["confidence"]) == (news.TRUMP, row["confidence"])
    assert winner["source"] in ("short form", "surname")
    assert (news.CARDS, "dictionary") in [(other["qid"], other["source"]) for other in others]


def test_a_link_that_a_filter_removes_says_so_and_a_part_of_a_name_gives_way(newsroom):
    text = "Then Donald Trump said so. She lives in Norton now."
    rows = Annotator(newsroom, types=["PER"], explain=True).annotate([text], "en")
    assert dict(rows["text", "reason"].rows()).items() >= {
        ("Donald Trump", Reason.CONFIDENT),
        ("Trump", Reason.OVERLAPPED),
        ("Norton", Reason.FILTERED),
    }


def test_a_short_form_of_an_own_name_keeps_the_models_confidence(newsroom, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,id,type\nAnna Zorp,person-1,PER\n")
    texts = ["Then Anna Zorp said so. Then Zorp said so."]
    linked = Annotator(newsroom, names=names, explain=True).annotate(texts, "en").filter("is_linked")
    assert linked["reason"].to_list() == [Reason.OWN_NAME, Reason.CONFIDENT]
    assert linked["confidence"].equals(Annotator(newsroom, names=names).annotate(texts, "en")["confidence"])


def test_a_name_without_a_page_that_a_filter_removes_says_so(newsroom):
    rows = Annotator(newsroom, types=["LOC"], unlinked=True, explain=True).annotate([NAMESAKES], "en")
    assert rows.filter(text="Anna Zork Diaz")["reason"].item() == Reason.FILTERED


def test_a_doubtful_mention_shows_its_senses_and_the_threshold(wiki):
    result = wikis.run(
        "annotate", "--lang", "en", "--explain", "--threshold", 1, "--data", wiki.path, stdin="of Mercury."
    )
    (row,) = wikis.json_rows(result)
    assert (row["qid"], row["is_linked"], row["reason"], row["threshold"]) == (None, False, Reason.DOUBTFUL, 1)
    assert {sense["qid"] for sense in row["candidates"]} == {senses.PLANET, senses.SINGER, None}
    assert sum(sense["certainty"] for sense in row["candidates"]) == pytest.approx(1)
    with pytest.raises(MboeError, match="--explain goes with --method wifi"):
        Annotator(wiki, "esa", explain=True)


def test_the_next_sense_must_earn_its_link_when_one_is_blocked(wiki, tmp_path):
    (tmp_path / "names.csv").write_text(f"name,id,action\nMercury,{senses.PLANET},block\n")
    texts = ["with Venus and Mercury of Saturn and Pluto.", "with Guitar and Mercury of Piano and Cello."]
    rows = Annotator(wiki, names=tmp_path / "names.csv").annotate(texts, "en")
    assert rows.filter(text="Mercury")["doc", "qid"].rows() == [("1", senses.SINGER)]


@pytest.fixture
def scored(newsroom, tmp_path):
    labels = [{"span": [0, 5], "entity_id": "Q17"}, {"span": [10, 16], "entity_id": "Q142"}]
    (tmp_path / "news.jsonl").write_text(json.dumps({"text": "Japan and France met.", "labels": labels}))

    def score(links, **options):
        (tmp_path / "theirs.csv").write_text(links)
        return mboe.score(tmp_path / "news.jsonl", links=tmp_path / "theirs.csv", data=newsroom, **options)

    return score


def test_even_a_threshold_of_zero_is_refused_beside_another_linkers_links(scored):
    with pytest.raises(MboeError, match="cannot apply"):
        scored("doc,start,stop,qid\n0,0,5,Q17\n", threshold=0)


def test_another_linkers_links_are_scored_on_the_same_terms(scored):
    rows = scored("Doc;Start;Stop;QID\n0;0;5;q17\n0;10;16;Q90\n0;17;20;Q99\n0;6;9;\n")
    assert rows["entities", "system", "gold", "correct", "spurious", "wrong_entity"].rows() == [
        ("all", "theirs", 2, 1, 1, 1),
        ("held", "theirs", 1, 1, 0, 0),
    ]
    rows = scored("benchmark,system,doc,start,stop,qid\nnews,A,0,0,5,Q17\nnews,B,0,0,5,Q5\nother,C,9,0,5,Q5\n")
    assert rows.filter(entities="all")["system", "correct"].rows() == [("A", 1), ("B", 0)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,0,5,Q17", "position among the 1 gold texts"),
        ("0,0,50,Q17", "text of 21 characters"),
        ("0,x,5,Q17", "whole number as its `start`"),
        ("0,0,5,Japan", "such as Q90"),
        ("0,0,5,Q17\n0,0,5,Q1", "Keep one"),
        ("0,0,5,", "has no links"),
        ("0,0,4,Q17\n0,10,15,Q90", "Add 1 to `stop`"),
        ("0,1,6,Q17\n0,11,17,Q90", "Take 1 from `start` and `stop`"),
    ],
)
def test_bad_links_are_refused_with_the_cause(scored, row, message):
    with pytest.raises(MboeError, match=message):
        scored(f"doc,start,stop,qid\n{row}\n")
