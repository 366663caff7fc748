"""Untouched files from Wikimedia, where they are at hand."""

from collections import Counter

import pytest

import mboe
from benchmarks import parser_tests
from mboe import MboeError
from mboe_annotate.evaluation.gold import read_gold
from mboe_pipeline.wikidata import shards
from mboe_pipeline.wikidata.extras import Extras
from tests.wikis import SHARED, needs_real_data

pytestmark = needs_real_data


def build(tmp_path, lang, *names):
    return mboe.build(lang, data=tmp_path, dumps=[SHARED / "dumps" / name for name in names])


@pytest.mark.parametrize(
    ("lang", "name"),
    [("ltg", "ltgwiki-pages-articles.xml.bz2"), ("en", "enwiki-2016-head.xml.bz2"), ("bg", "bgwiki-utf16.xml.bz2")],
)
def test_real_dumps_give_links_whose_offsets_hold(tmp_path, lang, name):
    rows = build(tmp_path, lang, name).sql(
        "select count(*), count(*) filter (text[start + 1 : stop] != anchor) from links join texts on page_id = source_id"
    )
    assert rows.row(0)[0] > 100
    assert rows.row(0)[1] == 0


@pytest.mark.parametrize(
    ("lang", "names", "cause"),
    [
        ("ja", ["jawiki-2006-cut-off.xml.bz2"], "cut off"),
        (
            "el",
            ["elwikivoyage-multistream.xml.bz2", "elwikivoyage-multistream-index.txt.bz2"],
            "elwikivoyage, not of elwiki",
        ),
        ("aa", ["aawiki-20260101-pagelinks.sql.gz"], "pagelinks table"),
    ],
)
def test_unusable_real_files_are_refused_with_the_cause(tmp_path, lang, names, cause):
    with pytest.raises(MboeError, match=cause):
        build(tmp_path, lang, *names)


def test_the_latgalian_dump_is_built_fitted_packed_pulled_and_annotated(tmp_path):
    home = build(tmp_path / "home", "ltg", "ltgwiki-pages-articles.xml.bz2")
    mboe.fit("wifi", lang="ltg", data=home, workers=1)
    pack = mboe.pack("ltg", to=tmp_path / "pack", tables=True, data=home, workers=1)
    pulled = mboe.pull(pack, tables=True, data=tmp_path / "pulled")

    texts = ["Rēzne i Daugpiļs irā mīsti Latgolā."]
    links = mboe.Annotator(pulled).annotate(texts, "ltg")
    assert ("Latgolā", "Latgola") in links["text", "title"].rows()
    assert links.equals(mboe.Annotator(home).annotate(texts, "ltg"))
    assert pulled.sql("from texts order by page_id").equals(home.sql("from texts order by page_id"))
    assert set(pulled.info(verify=True)["files"]) == {"intact"}


def test_a_closed_wiki_builds_with_a_warning(tmp_path, capsys):
    build(tmp_path, "aa", "aawiki-20260101-pages-meta-current.xml.bz2")
    assert "has no links" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "qid"),
    [
        ("100-items-one-per-line.json.bz2", "Q31"),
        ("2014-five-entities.json", "Q1"),
        ("2015-1000-entities.json.bz2", "Q1"),
        ("wbgetentities_response.json", "Q123"),
    ],
)
def test_real_wikidata_files_give_sitelinks(tmp_path, name, qid):
    kb = mboe.wikidata(SHARED / "wikidata" / name, data=tmp_path)
    assert kb.sql(f"select count(*) from sitelinks where qid = '{qid}' and lang in ('en', 'ja')").item() == 2


def test_an_empty_wikidata_dump_reads_as_no_entities():
    (shard,) = shards.plan(SHARED / "wikidata/empty.json.gz", "JSON", SHARED, Extras())
    assert list(shard.batches(Counter(), lambda _: None)) == []


def test_mediawikis_own_link_tests_pass():
    cases = [case for case in parser_tests.cases(SHARED / "parser-tests") if not case.why_not_applicable()]
    assert len(cases) > 200
    assert sum(parser_tests.difference(case) is None for case in cases) >= 0.98 * len(cases)


def test_news_fair_is_read_but_for_its_three_slips(capsys):
    assert len(read_gold(SHARED / "linking/news-fair-v2-no-coref.benchmark.jsonl", "utf-8")) == 120
    assert "Skipped 3 of 1,435 labels" in capsys.readouterr().err
