import json
import random
import re
import shutil

import duckdb
import polars as pl
import pytest

import mboe
from mboe_pipeline.dumps import files
from mboe_pipeline.tables import mentions
from tests import wikis

PAGES = {
    "Apple": "A fruit. An apple a day.",
    "Apple Inc.": "It is named after the [[apple]].",
    "Apple (disambiguation)": "See below.",
    "Mac": "By [[Apple Inc.|Apple]], yes [[Apple Inc.|APPLE]]. {{box|[[AAPL|apple]]}} [[Nowhere]] [[Apple (disambiguation)|apples]]",
    "AAPL": "#REDIRECT [[Apple Computer]]",
    "Apple Computer": "#REDIRECT [[Apple Inc.]]",
    "Pie": "Often apple, never pineapple. [[Ann Roe]], [[Annie]], [[Loop]] and [[Rare moth]].",
    "Roe sisters": "Two singers.",
    "Ann Roe": "#REDIRECT [[Roe sisters]]",
    "Annie": "#REDIRECT [[Ann Roe]]",
    "Loop": "#REDIRECT [[Loop]]",
    "Rare moth": "",
    "Mercury (planet)": "",
    "Talk:Apple": "[[Apple]]",
}
ITEMS = {
    "Apple": "Q89",
    "Apple Inc.": "Q312",
    "Apple (disambiguation)": "disambiguation",
    "Roe sisters": "Q1",
    "Ann Roe": "Q2",
}


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    return wikis.build(tmp_path_factory.mktemp("orchard"), PAGES, ITEMS)


def test_commonness_counts_links_in_every_context_and_the_name(orchard):
    rows = orchard.sql(
        "select title, qid, links, is_name, commonness from mention_entity where mention = 'apple'"
    ).rows()
    assert rows == [("Apple Inc.", "Q312", 3, False, 0.6), ("Apple", "Q89", 1, True, 0.4)]


def test_link_probability_counts_articles_not_occurrences(orchard):
    row = orchard.sql("select * exclude (lang, mention) from mentions where mention = 'apple'").row(0, named=True)
    # Apple has the name, Apple Inc. and Mac link it, and Pie only holds it.
    assert row == {"links": 4, "linked_docs": 3, "docs": 4, "link_probability": 0.75, "link_probability_caps": 1.0}
    assert orchard.sql("select link_probability_caps from mentions where mention = 'pie'").item() is None


def test_a_link_leads_to_the_first_page_with_an_item_else_the_last(orchard):
    reached = {target: rest for target, *rest in orchard.sql("select target, target_id, qid from links").rows()}
    assert reached["AAPL"] == [2, "Q312"]
    assert reached["Ann Roe"] == reached["Annie"] == [9, "Q2"]
    assert reached["Nowhere"] == reached["Loop"] == [None, None]


def test_redirects_name_their_final_page(orchard):
    rows = orchard.sql("select title, redirect_to from pages where redirect_title is not null").rows()
    assert dict(rows) == {"AAPL": 2, "Apple Computer": 2, "Ann Roe": 8, "Annie": 8, "Loop": None}


def test_names_come_from_titles_without_qualifiers_and_from_redirects(orchard):
    names = dict(orchard.sql("select mention, title from mention_entity where is_name").rows())
    assert names["mercury"] == "Mercury (planet)"
    assert names["aapl"] == "Apple Inc."
    assert not {"apples", "nowhere", "loop", "talk:apple"} & set(orchard.sql("from mentions")["mention"])


def test_a_page_that_is_linked_once_is_found_by_default(orchard):
    assert orchard.dictionary("en").detect(["a rare moth"])["title"].to_list() == ["Rare moth"]


def test_the_build_records_its_inputs_and_what_it_left_out(orchard):
    manifest = json.loads((orchard.path / "builds/en/current/manifest.json").read_text())
    assert (manifest["wiki"], manifest["date"], manifest["format"], len(manifest["inputs"][0]["sha1"])) == (
        "enwiki",
        "20261201",
        2,
        40,
    )
    assert manifest["dropped"]["pages in other namespaces"] == 1
    assert manifest["unused"]["links to missing pages (kept in links)"] == 2


def test_other_tools_read_the_tables_even_after_a_move(orchard, tmp_path):
    moved = shutil.copytree(orchard.path, tmp_path / "it's [moved]", symlinks=True)
    assert wikis.run("info", "--refresh", "--data", moved).returncode == 0
    with duckdb.connect(moved / "catalog.duckdb", read_only=True) as connection:
        assert connection.sql("select lang, title from interlanguage where qid = 'Q312'").fetchall() == [
            ("en", "Apple Inc.")
        ]
        assert "moved" in connection.sql("select sql from duckdb_views() where view_name = 'pages'").fetchall()[0][0]
    assert duckdb.sql(f"select distinct lang from '{orchard.path}/tables/links/*/*.parquet'").fetchall() == [("en",)]
    assert len(pl.read_parquet(f"{orchard.path}/tables/pages/*/*.parquet", hive_partitioning=True)) == 13


@pytest.mark.parametrize("above", ["run=1", "lang=fr", "title=x"])
def test_a_folder_named_like_a_partition_adds_and_replaces_no_column(orchard, tmp_path, above):
    moved = shutil.copytree(orchard.path, tmp_path / above / "data", symlinks=True)
    assert wikis.all_rows(mboe.KnowledgeBase(moved)) == wikis.all_rows(orchard)


def test_a_renamed_page_keeps_its_id_and_item_in_the_next_build(tmp_path):
    wikis.build(tmp_path, {"Foo": "[[Foo]]"}, {"Foo": "Q5"})
    kb = wikis.build(tmp_path, {"Foo (band)": "[[Foo (band)]]"}, {"Foo (band)": "Q5"})
    assert kb.sql("select page_id, qid, title from mention_entity where mention = 'foo'").rows() == [
        (1, "Q5", "Foo (band)")
    ]
    assert len([path for path in (kb.path / "builds/en").iterdir() if path.is_dir() and not path.is_symlink()]) == 1


def test_xml_alone_builds_and_says_what_is_missing(tmp_path, capsys):
    kb = wikis.build(tmp_path, {"Oak": "No links.", "Bark": "{{disambiguation}}"})
    assert kb.sql("select title, qid from mention_entity").rows() == [("Oak", None)]
    assert re.search("has no links: 2 articles.*no page has a QID", capsys.readouterr().err, re.DOTALL)


def test_a_wiki_without_articles_gives_an_empty_dictionary(tmp_path):
    assert wikis.build(tmp_path, {"Talk:Oak": "[[Oak]]"}).dictionary("en").detect(["Oak"]).is_empty()


def test_chinese_links_and_mentions_cross_scripts(tmp_path):
    pages = {"計算機": "", "軟體": "", "发": "", "發": "", "文": "[[计算机]]abc [[软件]] [[發]]"}
    kb = wikis.build(tmp_path, pages, lang="zh")
    assert kb.sql("select anchor, target_id from links").rows() == [("计算机", 1), ("软件", 2), ("發", 4)]
    assert kb.dictionary("zh").detect(["計算機", "计算机"])["title"].to_list() == ["計算機", "計算機"]


def test_counts_equal_a_naive_count_however_the_dump_is_ordered_and_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MIN_RANGE_BYTES", 500)
    generator = random.Random(0)
    names = ["a", "b", "a b", "b a c", "c d"]
    words = [*"abcde", *(f"[[{name}]]" for name in names), "[[a|c d]]", "{{box|[[b|e]]}}"]
    texts = [" ".join(generator.choices(words, k=generator.randrange(6))) for _ in range(200)]
    pages = [wikis.page(n, names[n].capitalize() if n < 5 else f"Page{n}", text) for n, text in enumerate(texts)]
    results = []
    for order in (pages, generator.sample(pages, len(pages))):
        (tmp_path / "dump").write_text(wikis.header() + "".join(order) + "</mediawiki>")
        kb = mboe.build("en", data=tmp_path / "data", dumps=[tmp_path / "dump"], workers=len(results) + 1)
        results.append(wikis.all_rows(kb))
    assert results[0] == results[1]
    prose = dict(kb.sql("select page_id, text from texts").rows())
    for mention in (*names, "e"):
        linked = {
            n for n, text in enumerate(texts) if re.search(rf"[\[|]{mention}]]", text) or names[n : n + 1] == [mention]
        }
        holding = {n for n, text in prose.items() if f" {mention} " in f" {text} "}
        counts = kb.sql(f"select linked_docs, docs from mentions where mention = '{mention}'").row(0)
        assert counts == (len(linked), len(linked | holding))


@pytest.mark.parametrize("source_ids", [[], [4], [1, 1, 1, 1, 1, 2, 5, 5, 5, 8, 9, 9]])
def test_the_parts_of_a_large_table_of_links_have_each_link_once(tmp_path, monkeypatch, source_ids):
    monkeypatch.setattr(mentions, "LINKS_AT_ONCE", 3)
    links = pl.DataFrame({"source_id": source_ids}, {"source_id": pl.Int64})
    links.write_parquet(tmp_path / "part-0.parquet", row_group_size=2)
    parts = [duckdb.sql(f"from {part}").pl()["source_id"].to_list() for part in mentions.in_parts(tmp_path)]
    assert [source_id for part in parts for source_id in part] == source_ids
    assert max(map(len, parts), default=0) <= 6  # the links of one page stay together


def test_anchors_that_are_counted_in_parts_give_the_same_tables(orchard, tmp_path, monkeypatch):
    monkeypatch.setattr(mentions, "LINKS_AT_ONCE", 2)
    monkeypatch.setattr("mboe_pipeline.tables.links.GROUP_ROWS", 2)
    assert wikis.all_rows(wikis.build(tmp_path, PAGES, ITEMS)) == wikis.all_rows(orchard)
