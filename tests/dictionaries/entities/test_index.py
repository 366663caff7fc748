import json
import os
import random
import shutil
from collections import Counter

import numpy as np
import pytest
from fastapi.testclient import TestClient

import mboe
from mboe.explorer.routes import make_app
from mboe_core.folder import DataFolder
from mboe_dictionaries.entities import indexing, title_table
from mboe_train.embeddings import descriptions
from tests import wikis


@pytest.fixture
def copy(kb, tmp_path):
    others = shutil.ignore_patterns("models", "embeddings", "annotators")
    return mboe.KnowledgeBase(shutil.copytree(kb.path, tmp_path / "data", symlinks=True, ignore=others))


def without_indexes(kb):
    for index in kb.path.glob("builds/*/current/index"):
        shutil.rmtree(index)
    (kb.path / "builds/language_links.json").unlink()


def test_no_question_about_an_entity_reads_a_table(copy, encoder, tmp_path):
    item = {"id": "Q17", "sitelinks": {"kowiki": {"title": "일본"}}}
    (tmp_path / "items.json").write_text(json.dumps(item))
    mboe.wikidata(tmp_path / "items.json", data=copy, workers=1)
    mboe.fit("wifi", lang="en", data=copy, workers=1)
    model = mboe.Classifier(copy, encoder=encoder, epochs=1).fit(["Mars", "Tennis", "Japan", "Paris"] * 3, [0, 1] * 6)
    model.save("model")
    for path in [*copy.path.glob("builds/*/current/tables/*/*"), *copy.path.glob("wikidata/current/tables/*/*/*")]:
        path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(Exception, match="magic bytes"):
        copy.sql("from pages")
    data = mboe.KnowledgeBase(shutil.copytree(copy.path, tmp_path / "unopened", symlinks=True))

    page_id = data.lookup("Q17", "en")["page_id"].item()
    for key in ("Q17", "Japan", "JAPAN", page_id, "https://en.wikipedia.org/wiki/Japan"):
        row = data.lookup(key, "en", hub="ko").row(0, named=True)
        assert (row["qid"], row["hub_title"]) == ("Q17", "일본")
        assert "Tokyo" in [neighbour["title"] for neighbour in row["neighbours"]]
    assert data.lookup(["Japan"], "en")["qid"].item() == data.search("Japa", "en")["qid"][0] == "Q17"
    annotator = mboe.Annotator(data, hub="fr", threshold=0)
    assert annotator.track(["Japan"], "en", ["Japan"])["hub_title"].to_list() == ["Japon"]
    client = TestClient(make_app(DataFolder.at(data), ["localhost"]), "http://localhost")
    (entity,) = client.post("/api/entities", json={"keys": ["Q17"]}).json()["entities"]
    assert [title["lang"] for title in entity["titles"]] == ["en", "fr", "ja", "ko"]
    assert "language" in data.info()["kind"]
    mboe.export("model", tmp_path / "export", data=data)
    at_home, exported = (
        mboe.Classifier.load(*where).explain(["Jupiter"])["entities"][0]
        for where in (("model", data), (tmp_path / "export",))
    )
    assert at_home[0]["title"] == exported[0]["title"] == "Jupiter"


def test_an_older_build_gains_its_index_on_first_use_and_says_so(kb, copy, capsys):
    without_indexes(copy)
    for _ in range(2):
        assert copy.lookup("Q17", neighbours=0).equals(kb.lookup("Q17", neighbours=0))
    assert capsys.readouterr().err.count("making its index") == 3
    assert (copy.path / "builds/ja/current/index/manifest.json").exists()


def test_a_read_only_build_keeps_its_index_in_the_users_cache(copy, tmp_path, monkeypatch):
    without_indexes(copy)
    before = sorted(copy.path.rglob("*"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert copy.lookup("Q17", "ja")["title"].to_list() == ["日本"]
    copy.info()
    assert sorted(copy.path.rglob("*")) == before
    assert len(list(tmp_path.glob("cache/indexes/[!.]*/manifest.json"))) == 1


def test_a_damaged_index_is_made_again(copy):
    (copy.path / "builds/en/current/index/title").write_bytes(b"")
    assert copy.lookup("Japan", "en")["qid"].to_list() == ["Q17"]


def test_the_index_says_what_the_tables_do(tmp_path, monkeypatch):
    monkeypatch.setattr(title_table, "_AT_ONCE", 5)
    generator = random.Random(0)
    titles = [f"P{n}" for n in range(80)]
    pages = {
        title: f"#REDIRECT [[{generator.choice([*titles, 'Nowhere'])}]]"
        if generator.random() < 0.5
        else " ".join(f"[[{generator.choice(titles)}|w{generator.randrange(5)}]]" for _ in range(9))
        for title in titles
    }
    kb = wikis.build(tmp_path, pages, {title: f"Q{n}" for n, title in enumerate(generator.sample(titles, 30), 1)})
    targets = kb.sql("select distinct target, target_id, qid from links where target_id is not null")
    assert kb.lookup(targets["target"])["key", "page_id", "qid"].rows() == targets.rows()
    for mention in (f"w{n}" for n in range(5)):
        expected = kb.sql(
            f"select page_id, title, qid, commonness, links from mention_entity where mention = '{mention}'"
        )
        assert kb.lookup(mention)[expected.columns].rows() == expected.rows()


def test_an_article_keeps_its_most_frequent_targets_and_among_equals_the_earliest():
    random = np.random.default_rng(0)
    sources = np.sort(random.integers(8, size=400))
    targets = random.integers(-1, 30, size=400)
    kept = indexing.most_linked(sources, targets)
    for source in range(8):
        counts = Counter(target for target in targets[sources == source] if target not in (-1, source))
        assert targets[kept][sources[kept] == source].tolist() == [target for target, _ in counts.most_common(12)]


def test_an_exports_descriptions_are_the_wikis_in_blocks_of_any_size(kb, tmp_path, monkeypatch):
    monkeypatch.setattr(descriptions, "ITEMS_PER_BLOCK", 3)
    monkeypatch.setattr(descriptions, "BLOCKS_AT_ONCE", 2)
    folder = DataFolder.at(kb)
    items = np.sort([1, *kb.sql("select distinct qid[2:]::bigint from interlanguage").to_series()])
    expected = descriptions.describe(folder, tmp_path, items)
    descriptions.write_descriptions(folder, items, tmp_path)
    assert descriptions.describe(DataFolder.at(tmp_path), tmp_path, items) == expected
    assert expected[17].startswith("Japan: Japan")


def test_language_links_are_counted_again_only_for_a_new_build(tmp_path):
    wikis.build(tmp_path, {"A": "", "B": ""}, langlinks=[("A", "fr", "X"), ("B", "fr", "Y")])
    for titles, counts in ((["A"], (2, 1, 2)), (["C"], (2, 1, 3))):
        kb = wikis.build(tmp_path, {"X": ""}, lang="fr", langlinks=[("X", "en", title) for title in titles])
        assert kb.info().filter(kind="language links")["forward", "backward", "merged"].rows() == [counts]
