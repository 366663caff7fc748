import json
import shutil

import duckdb
import numpy as np
import pytest

import mboe
from mboe import Annotator, Classifier, MboeError
from tests import newsroom as news, wikis

JAPANESE = ["日本は月曜日に勝った。ドナルド・トランプは語った。トランプ大統領は来た。", ""]


def test_a_pulled_language_answers_as_it_did_at_home(newsroom, packs, tmp_path):
    pulled = mboe.pull(packs / "ja", data=tmp_path)
    for ask in (
        lambda kb: Annotator(kb, hub="en", unlinked=True).annotate(JAPANESE, "ja"),
        lambda kb: kb.dictionary("ja").detect(JAPANESE),
        # Another test may have made vectors at home, which no pack has.
        lambda kb: kb.lookup("日本", "ja", hub="en").drop("neighbours", strict=False),
        lambda kb: kb.search("ドナルド", "ja"),
    ):
        assert len(rows := ask(newsroom))
        assert ask(pulled).equals(rows)
    assert set(pulled.info(verify=True)["files"]) == {"intact"}


def test_static_trains_from_pulled_languages_as_from_built_ones(newsroom, packs, encoder, tmp_path):
    for lang in newsroom.languages:
        pulled = mboe.pull(packs / lang, data=tmp_path / "pulled")
    home = mboe.KnowledgeBase(shutil.copytree(newsroom.path, tmp_path / "home", symlinks=True))
    texts = ["Then Donald Trump said so.", "She lives in Japan now.", "Then Shinzo Abe said so.", "It was in Norton."]
    scores = [
        Classifier(kb, recipe="static", encoder=encoder)
        .fit(texts, ["who", "where"] * 2)
        .predict_proba(JAPANESE[:1], "ja")
        for kb in (home, pulled)
    ]
    assert np.array_equal(*scores)


def test_a_pack_has_a_card_and_tables_to_read_in_place_and_nothing_of_its_makers(newsroom, packs):
    card = (packs / "fr" / "README.md").read_text()
    for fact in ("20261201", "CC BY-SA 4.0", "most common sense", '"data_files": "tables/pages/*/*.parquet"'):
        assert fact in card
    ((count,),) = duckdb.sql(f"select count(*) from '{packs}/fr/tables/pages/*/*.parquet' where lang = 'fr'").fetchall()
    assert count == newsroom.sql("select count(*) from pages where lang = 'fr'").item()
    for path in packs.rglob("*.*"):
        assert str(newsroom.path.parents[1]).encode() not in path.read_bytes()


def test_what_needs_the_tables_says_how_to_get_them(packs, tmp_path, capsys):
    kb = mboe.pull(packs / "fr", data=tmp_path)
    for method, force in (("esa", False), ("ner", False), ("wifi", True)):
        with pytest.raises(MboeError, match=r"needs the tables of 'fr'.*pull PACK --tables"):
            mboe.fit(method, lang="fr", data=kb, force=force)
    with pytest.raises(MboeError, match="pages"):
        kb.sql("from pages")
    assert "only interlanguage and langlinks were pulled" in capsys.readouterr().err
    with pytest.raises(MboeError, match="packed without its tables"):
        mboe.pull(packs / "ja", tables=True, data=kb)

    mboe.pull(packs / "fr", tables=True, data=kb)
    assert len(kb.sql("from pages join types using (lang, page_id)")) > 0
    assert len(mboe.fit("esa", lang="fr", data=kb)) == 1
    mboe.pull(packs / "fr", data=kb)
    assert "fr: up to date" in capsys.readouterr().err


def test_pulling_again_updates_and_the_users_own_work_needs_force(packs, tmp_path):
    theirs = wikis.build(tmp_path / "theirs", {"火星": "", "星": "[[火星]]は赤い。"}, {"火星": "Q111"}, "ja")
    newer = mboe.pack("ja", to=tmp_path / "newer", data=theirs)
    kb = mboe.pull(packs / "ja", data=tmp_path / "data")
    mboe.pull(newer, data=kb)
    assert Annotator(kb).annotate(["火星と日本"], "ja")["qid"].to_list() == ["Q111"]

    with pytest.raises(MboeError, match=r"a build of your own for 'ja'.*--force"):
        mboe.pull(packs / "ja", data=theirs)
    assert Annotator(theirs).annotate(["火星と日本"], "ja")["qid"].to_list() == ["Q111"]
    mboe.pull(packs / "ja", data=theirs, force=True)
    assert Annotator(theirs).annotate(["火星と日本"], "ja")["qid"].to_list() == ["Q17"]
    with pytest.raises(MboeError, match="a pack of 'ja', and not of 'fr'"):
        mboe.pull(newer, lang="fr", data=kb)


def test_a_pulled_language_keeps_its_items_and_lends_them_and_its_types(packs, tmp_path):
    kb = mboe.pull(packs / "en", data=tmp_path / "data")
    before = Annotator(kb).annotate(["Then Donald Trump said so."], "en")
    wikis.build(
        tmp_path,
        {"Dòmhnall": "", "Duilleag": "Tha [[Dòmhnall]] ann."},
        None,
        "gd",
        [("Dòmhnall", "en", "Donald Trump")],
    )
    (tmp_path / "all.json").write_text(json.dumps({"id": "Q9", "sitelinks": {"enwiki": {"title": "Words"}}}) + "\n")
    mboe.wikidata(tmp_path / "all.json", data=kb)
    mboe.fit("wifi", lang="gd", data=kb)
    assert Annotator(kb).annotate(["tha Dòmhnall ann."], "gd")["qid", "type"].rows() == [(news.TRUMP, "PER")]
    assert Annotator(kb).annotate(["Then Donald Trump said so."], "en").equals(before)


def test_a_build_of_the_same_dump_gives_a_pulled_language_its_tables(newsroom, packs, tmp_path):
    kb = mboe.pull(packs / "ja", data=tmp_path)
    mboe.build("ja", data=kb, dumps=list((newsroom.path.parent / "dumps").glob("jawiki*")))
    assert len(kb.sql("from texts")) == 40
    assert Annotator(kb).annotate(JAPANESE, "ja").equals(Annotator(newsroom).annotate(JAPANESE, "ja"))


def test_a_pack_replaces_only_a_pack_and_only_by_force(newsroom, pack):
    with pytest.raises(MboeError, match=r"already a pack.*--force"):
        mboe.pack("ja", to=pack, data=newsroom)
    before = (pack / "manifest.json").read_bytes()
    assert (mboe.pack("ja", to=pack, data=newsroom, force=True) / "manifest.json").read_bytes() == before
    (pack / ".git").mkdir()
    with pytest.raises(MboeError, match="something that is not a pack"):
        mboe.pack("ja", to=pack, data=newsroom, force=True)


@pytest.mark.parametrize("name", ["index/lead", "english/title"])
def test_a_damaged_pulled_language_says_so_and_pulling_again_mends_it(packs, tmp_path, name):
    for data in ("broken", "mended"):
        mboe.pull(packs / "ja", data=tmp_path / data)
        (tmp_path / data / "builds/ja/current" / name).write_bytes(b"cut")
    with pytest.raises(MboeError, match=r"damaged\. Run `mboe pull PACK"):
        mboe.KnowledgeBase(tmp_path / "broken").lookup("日本", "ja", hub="en")
    mended = mboe.pull(packs / "ja", data=tmp_path / "mended")
    assert mended.lookup("日本", "ja", hub="en")["hub_title"][0] == "Japan"


def test_a_pack_with_fewer_tables_leaves_no_broken_links(newsroom, packs, tmp_path):
    data = shutil.copytree(newsroom.path, tmp_path / "data", symlinks=True)
    mboe.pull(packs / "ja", data=data, force=True)
    assert [path for path in data.glob("tables/*/*") if not path.exists()] == []
