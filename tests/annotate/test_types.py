import bz2
import json
import shutil

import numpy as np
import polars as pl
import pytest
import spacy

import mboe
from mboe import Annotator, MboeError
from mboe_annotate.entity_types import classifier
from tests import newsroom as news, wikis

TEXT = "Then Omar Diaz said so. She lives in Norton now. She joined Vexara too. It was a lantern."


def types_of(kb, lang="en"):
    return {
        title: (kind, source)
        for title, kind, source in kb.sql(f"select title, type, source from types where lang = '{lang}'").rows()
    }


def test_types_come_from_categories_infoboxes_titles_and_case(newsroom):
    types = types_of(newsroom)
    assert [types[title] for title in ("Anna Diaz", "Norford", "Vexara", "Kim (novel)", "Lantern", "Japan")] == [
        ("PER", "category"), ("LOC", "infobox"), ("ORG", "infobox"), ("MISC", "title"), (None, "lower case"), ("LOC", "item"),
    ]  # fmt: skip


def test_a_page_with_no_text_is_typed_by_its_title_and_its_links(newsroom):
    types = types_of(newsroom)
    for titles, kind in ((news.PEOPLE, "PER"), (news.PLACES, "LOC"), (news.FIRMS, "ORG")):
        assert {types[title] for title in titles[::3]} == {(kind, "learned")}


def test_languages_share_types_by_qid(newsroom):
    assert types_of(newsroom, "ja")["安倍晋三"] == ("PER", "shared")
    differing = newsroom.sql(
        "select qid from types where qid is not null group by qid having count(distinct coalesce(type, '')) > 1"
    )
    assert differing.is_empty()


def test_every_use_gives_the_type_and_filters_by_it(newsroom):
    assert Annotator(newsroom).annotate([TEXT], "en")["type"].to_list() == ["PER", "LOC", "ORG", None]
    assert Annotator(newsroom, types=["none"]).annotate([TEXT], "en")["text"].to_list() == ["lantern"]
    people = Annotator(newsroom, types="per,org")
    assert people.track([TEXT], "en")["title", "type"].rows() == [("Omar Diaz", "PER"), ("Vexara", "ORG")]
    assert sorted(people.topics([TEXT], "en")["type"]) == ["ORG", "PER"]
    assert newsroom.lookup("Kim", "en")["type", "type_source"].rows() == [("MISC", "title")]
    assert newsroom.lookup(["Norton", "Vexara"], "en", types=["LOC"])["title"].to_list() == ["Norton", None]
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe", config={"data": str(newsroom.path), "types": ["PER", "LOC"]})
    assert [(span.text, span.label_) for span in nlp(TEXT).ents] == [("Omar Diaz", "PER"), ("Norton", "LOC")]


def test_an_unknown_type_and_a_language_without_types_are_refused(newsroom, tmp_path):
    with pytest.raises(MboeError, match=r"Unknown type 'PERSON'\. Use PER, ORG"):
        Annotator(newsroom, types=["person"])
    with pytest.raises(MboeError, match="mboe fit types --lang en --data"):
        wikis.build(tmp_path, {"Oak": ""}).lookup("Oak", types=["PER"])


def _item(qid, **claims):
    def statement(parent, rank="normal"):
        return {"mainsnak": {"datavalue": {"value": {"numeric-id": int(parent[1:])}}}, "rank": rank}

    unknown = {"mainsnak": {"snaktype": "somevalue"}}
    statements = {
        name: [unknown, statement("Q5", "deprecated"), *map(statement, parents.split())]
        for name, parents in claims.items()
    }
    return {"id": qid, "claims": statements, "sitelinks": {"dewiki": {"title": qid}}}


def test_wikidatas_nearest_class_overrules_the_wiki(newsroom, tmp_path):
    data = shutil.copytree(newsroom.path, tmp_path / "data", symlinks=True)
    items = [_item("Q9001", P279="Q9002 Q43229"), _item("Q9002", P279="Q9001 Q515"), _item("Q9003", P279="Q9002")]
    items += [_item(news.ITEMS["Anna Diaz"], P31="Q9001"), _item(news.ITEMS["Vexara"], P31="Q9003")]
    items += [_item(news.ITEMS["Norford"], P279="Q515"), _item(news.ITEMS["Norwick"], P31="Q9999")]
    (tmp_path / "items.json").write_text("\n".join(map(json.dumps, items)))
    types = types_of(kb := mboe.wikidata(tmp_path / "items.json", data=data, classes=True, workers=1), "fr")
    assert [types[title] for title in ("Anna Diaz", "Vexara", "Norford", "Norwick")] == [
        ("ORG", "wikidata"), ("LOC", "wikidata"), (None, "wikidata"), ("LOC", "shared"),
    ]  # fmt: skip
    assert Annotator(kb).annotate(["Then Anna Diaz said so."], "en")["type"].to_list() == ["ORG"]


@wikis.needs_real_data
def test_real_items_get_types_from_a_hierarchy_of_classes(tmp_path):
    lines = bz2.decompress((wikis.SHARED / "wikidata/2015-1000-entities.json.bz2").read_bytes()).decode().splitlines()
    real = [json.loads(line.rstrip(",")) for line in lines if line.startswith("{")]
    # Capital, big city and state of the United States; chemical element; university and business.
    above = {"Q5119": "Q515", "Q1549591": "Q515", "Q35657": "Q56061", "Q11344": "Q151885", "Q875538": "Q3918"}
    (tmp_path / "items.json").write_text(
        "\n".join(map(json.dumps, real + [_item(qid, P279=own) for qid, own in above.items()]))
    )
    titles = {own["sitelinks"]["enwiki"]["title"]: own["id"] for own in real if "enwiki" in own.get("sitelinks", ())}
    kb = wikis.build(tmp_path, dict.fromkeys(titles, "A page."), titles)
    mboe.wikidata(tmp_path / "items.json", data=kb, classes=True, workers=1)
    mboe.fit("types", lang="en", data=kb, workers=1)
    for classes, kind in (("'Q5'", "PER"), ("'Q5119', 'Q1549591', 'Q35657', 'Q6256'", "LOC"), ("'Q11344'", None)):
        rows = kb.sql(
            f"select type, source from types where qid in (select qid from instance_of where class in ({classes}))"
        )
        assert len(rows) > 10
        assert rows.unique().rows() == [(kind, "wikidata")]


def test_a_fit_without_categories_or_rules_still_types_every_entity(tmp_path):
    kb = wikis.build(tmp_path, {"Eik": "Ein [[skog]] i [[Noreg]].", "Skog": "", "Noreg": ""}, {"Noreg": "Q20"}, "nn")
    assert mboe.fit("types", lang="nn", data=kb).select(pl.sum("entities")).item() == 3
    assert types_of(kb, "nn")["Noreg"] == ("LOC", "item")


def test_the_classifier_does_not_magnify_rounding_errors():
    """Another processor adds in another order. Reversing the examples stands in for that."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 5, 5000)
    rows = np.arange(len(labels)).repeat(8)
    features = random.zipf(1.3, len(rows)) * 5 + labels[rows] * (random.random(len(rows)) < 0.3)
    view = classifier._feature_matrix(len(labels), [(rows, features)])
    _, forwards = classifier.TypeClassifier([view], labels).predict([view])
    _, backwards = classifier.TypeClassifier([view[::-1]], labels[::-1]).predict([view])
    assert forwards == pytest.approx(backwards, abs=1e-6)
