import pytest

import mboe
from mboe import MboeError
from mboe_pipeline.shards import ArticleShard
from tests import wikis

PAGES = {"Oak": "An oak.", "Elm": "An elm.", "Ash": "An ash."}
ITEMS = {"Oak": "Q1", "Elm": "Q2", "Ash": "Q3"}


@pytest.mark.parametrize(
    ("pages", "items", "loss"),
    [
        (PAGES, None, "articles with a QID from 3 to 0.*page_props"),
        ({"Oak": "An oak."}, {"Oak": "Q1"}, "articles from 3 to 1.*every part"),
        (dict.fromkeys(PAGES, ""), ITEMS, "articles with text from 3 to 0"),
    ],
)
def test_a_rebuild_that_would_lose_most_needs_force_and_no_second_scan(tmp_path, monkeypatch, pages, items, loss):
    kb = wikis.build(tmp_path, PAGES, ITEMS)
    before = wikis.all_rows(kb)
    with pytest.raises(MboeError, match=f"{loss}.*--force"):
        wikis.build(tmp_path, pages, items)
    assert wikis.all_rows(kb) == before
    monkeypatch.delattr(ArticleShard, "batches")
    wikis.build(tmp_path, pages, items, force=True)
    assert kb.sql("select count(*), count(qid) from pages").rows() == [(len(pages), len(items or ()))]


def test_items_that_wikidata_supplies_are_no_loss(tmp_path):
    kb = wikis.build(tmp_path, PAGES, ITEMS)
    rows = [(number, number, "enwiki", title) for number, title in enumerate(PAGES, 1)]
    (path := tmp_path / "sitelinks.sql").write_bytes(wikis.sql("wb_items_per_site", rows))
    mboe.wikidata(path, data=kb, workers=1)
    assert dict(wikis.build(tmp_path, PAGES).sql("select title, qid from pages").rows()) == ITEMS
