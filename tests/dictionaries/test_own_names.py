import json
import pickle
import shutil

import polars as pl
import pytest
import spacy

import mboe
from mboe import Annotator, MboeError
from mboe_dictionaries.own_names.reading import OwnName, OwnNames
from tests import newsroom as news, senses, wikis

NAMES = f"""name,qid,id,type,title,lang,action
トランプ,{news.TRUMP},,,,ja,fix
Zelda Quinn,,staff-7,per,,,
Acme,,17,Client,Acme Ltd,,
Nippon,q17,,,,,add
Norton,,,,,,block
Omar,,staff-9,PER,,,
"""
TEXT = "Then Zelda Quinn left Norton for Nippon. It was the acme of Acme, and Quinn met Omar Diaz."


@pytest.fixture
def names(tmp_path):
    (tmp_path / "names.csv").write_text(NAMES)
    return tmp_path / "names.csv"


def test_names_are_added_fixed_and_blocked(newsroom, names):
    annotator = Annotator(newsroom, hub="ja", names=names)
    assert annotator.annotate([TEXT], "en")["text", "qid", "title", "type", "hub_title"].rows() == [
        ("Zelda Quinn", "staff-7", "Zelda Quinn", "PER", None),
        ("Nippon", "Q17", "Japan", "LOC", "日本"),
        ("Acme", "17", "Acme Ltd", "CLIENT", None),
        ("Quinn", "staff-7", "Zelda Quinn", "PER", None),
        ("Omar Diaz", news.ITEMS["Omar Diaz"], "Omar Diaz", "PER", None),
    ]
    assert annotator.annotate(["トランプで遊ぶ。"], "ja")["title"].to_list() == ["ドナルド・トランプ"]
    assert annotator.track([TEXT], "en", ["staff-7"])["mentions"].to_list() == [2]
    assert Annotator(newsroom, names=names, types=["client"]).topics([TEXT], "en")["title"].to_list() == ["Acme Ltd"]


@pytest.mark.parametrize("method", ["detect", "nea"])
def test_the_other_methods_take_them_too(newsroom, names, method):
    vectorizer = mboe.EntityVectorizer(newsroom, method=method, names=names).fit([TEXT])
    assert {"staff-7", "17", "Q17"} <= set(vectorizer.vocabulary_)
    assert news.ITEMS["Norton"] not in vectorizer.vocabulary_


@pytest.mark.parametrize("sense", [f"{senses.PLANET},", ",Mercury (planet)"])
def test_a_blocked_sense_gives_way_to_the_next(tmp_path, sense):
    kb = wikis.build(tmp_path, *senses.pages("en", 20))
    mboe.fit("wifi", lang="en", data=kb, workers=1)
    (path := tmp_path / "names.csv").write_text(f"name,qid,title,action\nMercury,{sense},block\n")
    assert kb.dictionary("en").detect(["Mercury"], names=path)["qid"].to_list() == [senses.SINGER]
    assert Annotator(kb, threshold=0, names=path).annotate(["of Mercury"], "en")["qid"].to_list() == [senses.SINGER]


def test_they_travel_in_pickles_and_spacy_pipelines(newsroom, names, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe", config={"data": str(newsroom.path), "names": str(names)})
    nlp.to_disk(tmp_path / "pipeline")
    pickled = pickle.dumps(Annotator(newsroom, names=names))
    names.unlink()
    assert pickle.loads(pickled).annotate(["of Acme"], "en")["qid"].to_list() == ["17"]
    assert [(span.kb_id_, span.label_) for span in spacy.load(tmp_path / "pipeline")("of Acme").ents] == [
        ("17", "CLIENT")
    ]


def test_they_travel_with_a_model_and_its_export(newsroom, names, encoder, tmp_path):
    data = shutil.copytree(newsroom.path, tmp_path / "data", symlinks=True)
    model = mboe.Classifier(data, recipe="entities", sentence_encoder=encoder, names=names)
    model.fit(["Japan", "Nippon", "Vexara", "Zenix"], ["place", "place", "firm", "firm"]).save("sorts")
    names.unlink()
    for name in ("sorts", mboe.export("sorts", tmp_path / "export", data=data)):
        [found] = mboe.Classifier.load(name, data).explain(["Nippon, Acme and Norton"])["entities"]
        assert [entity["qid"] for entity in found] == ["Q17"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,qid\nAcme,\n", "line 2: 'Acme' has no `qid` or `id`"),
        ("name,qid\nAcme,acme-1\n", "is not a QID.*column `id`"),
        ("name,qid,action\nAcme,Q1,delete\n", "the action is 'delete'"),
        ("name,qid\nAcme,Q1\nAcme,Q2\n", "line 3 and .*line 2 disagree"),
        ("name,qid,lang\nAcme,Q1,jp\n", "did you mean ja"),
        (f"name,id,title\nAcme,a,{'t' * 256}\n", "line 2: the title has 256 characters, and the limit is 255"),
        (f"name,id\nAcme,{'i' * 256}\n", "line 2: the id has 256 characters"),
        (f"name,id,type\nAcme,a,{'t' * 101}\n", "line 2: the type has 101 characters"),
        ("mention,qid\nAcme,Q1\n", "has no 'name' column"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(newsroom, tmp_path, table, cause):
    (tmp_path / "names.csv").write_text(table)
    with pytest.raises(MboeError, match=cause):
        Annotator(newsroom, names=tmp_path / "names.csv")


def test_a_file_with_no_names_for_the_language_changes_nothing(newsroom, tmp_path):
    (path := tmp_path / "names.csv").write_text("name,qid,lang\nAcme,Q1,fr\n")
    assert (
        Annotator(newsroom, names=path)
        .annotate([TEXT, ""], "en")
        .equals(Annotator(newsroom).annotate([TEXT, ""], "en"))
    )


def test_wikidatas_labels_give_a_wiki_the_items_that_it_lacks(tmp_path):
    def item(qid, sitelinks, label, *aliases, code="nb"):
        terms = {"labels": {code: {"value": label}}, "aliases": {code: [{"value": alias} for alias in aliases]}}
        return {
            "id": qid,
            **terms,
            "descriptions": [],
            "sitelinks": {f"{site}wiki": {"title": qid} for site in sitelinks},
        }

    items = [
        item("Q1", ["de"], "Bergen"),
        item("Q2", ["de"], "Tokyo", "Edo", code="mul"),
        item("Q3", ["de", "fr"], "Kyoto", "Tokyo"),
    ]
    (dump := tmp_path / "items.json").write_text("\n".join(map(json.dumps, [*items, item("Q4", [], "Osaka")])))
    kb = wikis.build(tmp_path, {"Bergen": ""}, {"Bergen": "Q9"}, "no")
    mboe.wikidata(dump, data=kb, labels=["no"], workers=1)
    assert kb.sql("select lang, alias from aliases where qid = 'Q2'").rows() == [("no", "Edo")]
    rows = kb.dictionary("no").detect(["Fra Bergen til Tokyo, Edo og Osaka"], names=kb.path / "names/no.parquet")
    assert rows["qid", "title"].rows() == [("Q9", "Bergen"), ("Q2", "Tokyo"), ("Q2", "Tokyo")]
    with pytest.raises(MboeError, match="would replace has"):
        mboe.wikidata(dump, data=kb, workers=1)
    mboe.wikidata(dump, data=kb, workers=1, force=True)
    assert list(kb.path.glob("names/*")) == []


def test_an_item_that_the_wiki_lacks_has_its_type_and_aliases_share_a_title(newsroom, tmp_path):
    qid = news.ITEMS["Omar Diaz"]
    (path := tmp_path / "names.csv").write_text(
        f"name,qid,id,type,title\nオマール,{qid},,,\n花子,,h,Person,山田花子\nハナ,,h,,\n"
    )
    annotator = Annotator(newsroom, names=path, types=["PER"])
    assert annotator.annotate(["オマールとハナ"], "ja")["qid", "title"].rows() == [(qid, "オマール"), ("h", "山田花子")]
    assert annotator.track(["ハナ"], "ja", ["山田花子"])["qid"].to_list() == ["h"]


def test_a_misspelt_column_and_a_sense_that_is_not_there_get_warnings(newsroom, tmp_path, capsys):
    (path := tmp_path / "names.csv").write_text(
        "name,title,action,language\nNorton,Nortn,block,en\nJapan,japan,block,en\n"
    )
    assert newsroom.dictionary("en").detect(["Norton, Japan"], names=path)["title"].to_list() == ["Norton"]
    warnings = capsys.readouterr().err
    assert "'language' is not used" in warnings
    assert warnings.count("has no sense") == warnings.count("has no sense 'Nortn'") == 1


def test_names_that_were_saved_before_the_limits_still_open(tmp_path):
    saved = OwnNames((OwnName("Acme", "link", "a", "t" * 300, None, None),))
    saved.save(tmp_path / "names.jsonl")
    assert OwnNames.read(tmp_path / "names.jsonl").names == saved.names


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("Japan,Q5,", {"Q5"}),
        ("Japan,Q{},fallback", {"Q17"}),
        ("Japan,Q{},block", set()),
        ("Zork,Q{},fallback", {"Q17"}),
    ],
)
def test_many_rows_for_one_name_cost_no_more_than_one_at_each_mention(newsroom, tmp_path, monkeypatch, row, expected):
    (path := tmp_path / "names.csv").write_text("\n".join(["name,qid,action", *map(row.format, range(1, 301))]))
    text = "in Japan and Zork, " * 300
    dictionary = newsroom.dictionary("en")
    sizes = []
    join = pl.DataFrame.join

    def measured(*arguments, **options):
        sizes.append(len(joined := join(*arguments, **options)))
        return joined

    monkeypatch.setattr(pl.DataFrame, "join", measured)
    rows = dictionary.detect([text], names=path)
    assert set(rows.filter(text="Japan")["qid"]) == expected
    assert set(rows.filter(text="Zork")["qid"]) == ({"Q1"} if "Zork" in row else set())
    assert max(sizes) <= 600
