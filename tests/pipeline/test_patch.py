"""A build whose items change must equal one that had those items from the start."""

import json
import random

import numpy as np
import pytest

import mboe
from mboe_core.tables import database
from mboe_dictionaries.store import open_store
from mboe_pipeline.dumps import files
from mboe_pipeline.tables import derive, patch
from tests import wikis


def random_wiki(generator, size=60):
    """Articles, chains of redirects, and anchors that several of them share."""
    titles = [f"P{n}" + " (x)" * (n % 7 == 0) for n in range(size)]
    pages = {}
    for title in titles:
        links = (f"[[{generator.choice([*titles, 'Nowhere'])}|w{generator.randrange(9)}]]" for _ in range(4))
        pages[title] = f"#REDIRECT [[{generator.choice(titles)}]]" if generator.random() < 0.4 else " ".join(links)
    return pages


def sitelinks(path, items, lang="en"):
    rows = ({"id": qid, "sitelinks": {f"{lang}wiki": {"title": title}}} for title, qid in items.items())
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def everything(kb, lang="en"):
    build = kb.path / "builds" / lang / "current"
    arrays = {name: array.tobytes() for name, array in open_store(build / "store.lmdb").arrays.items()}
    index = {
        path.name: path.read_bytes()
        for path in (build / "index").iterdir()
        if not path.name.startswith(("outlink", "manifest", "checksums"))
    }
    tables = {table: kb.sql(f"from {table}").rows() for table in wikis.TABLES}
    return (
        arrays
        | {f"index {name}": value for name, value in index.items()}
        | tables
        | json.loads((build / "manifest.json").read_text())["totals"]
    )


def check_against_a_new_build(tmp_path, pages, own, loads, lang="en"):
    kb = wikis.build(tmp_path / "patched", pages, own, lang)
    for number, items in enumerate(loads):
        file = sitelinks(tmp_path / f"{number}.json", items, lang)
        mboe.wikidata(file, data=kb, workers=1)
        mboe.wikidata(file, data=tmp_path / f"new{number}/data", workers=1)
        assert everything(kb, lang) == everything(wikis.build(tmp_path / f"new{number}", pages, own, lang), lang)
    return kb


@pytest.mark.parametrize("seed", range(3))
def test_items_that_come_and_go_give_the_build_that_had_them_from_the_start(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    pages = random_wiki(generator)
    own = {title: f"Q{n}" for n, title in enumerate(generator.sample(list(pages), 15), 1)}
    loads = [
        {title: f"Q{100 * load + n}" for n, title in enumerate(generator.sample([*pages, "No page"], 12))}
        for load in (1, 2)
    ]
    monkeypatch.setattr(patch, "BATCH_ROWS", 7)
    check_against_a_new_build(tmp_path, pages, own, loads)


def test_a_redirect_to_a_disambiguation_page_that_gains_an_item_is_counted_anew(tmp_path):
    pages = {"Mercury": "", "Hg": "#REDIRECT [[Mercury]]", "Note": "[[Hg]] and Hg", "Other": "Hg"}
    kb = check_against_a_new_build(tmp_path, pages, {"Mercury": "disambiguation"}, [{"Hg": "Q925"}])
    assert kb.sql("select mention, docs from mentions where mention = 'hg'").rows() == [("hg", 3)]


def test_a_link_in_the_other_chinese_script_follows_the_item(tmp_path):
    pages = {"電腦": "", "計算機": "#REDIRECT [[電腦]]", "筆記": "[[计算机]] [[电脑]]"}
    kb = check_against_a_new_build(tmp_path, pages, {"筆記": "Q1"}, [{"計算機": "Q68"}], "zh")
    assert kb.sql("select qid from links")["qid"].to_list() == ["Q68", None]


def test_only_the_files_that_hold_a_change_are_written_and_no_text_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "GROUP_ROWS", 2048)
    monkeypatch.setattr(database, "GROUPS_PER_FILE", 1)
    monkeypatch.setattr(files, "MIN_RANGE_BYTES", 20_000)
    pages = {f"P{n:04}": f"[[P{n + 1:04}|shared]] [[P{n:04}]]" for n in range(7000)} | {
        "Old": "#REDIRECT [[P0005]]",
        "Last": "[[Old|shared]]",
    }
    (dump := tmp_path / "dump.xml").write_bytes(wikis.xml(pages))
    items = sitelinks(tmp_path / "items.json", {"P0100": "Q1", "Old": "Q2"})
    kb = mboe.build("en", data=tmp_path / "data", dumps=[dump])
    before = {path.stat().st_ino for path in kb.path.glob("tables/*/*/*.parquet")}
    with monkeypatch.context() as patch:
        patch.setattr(derive, "read_articles", lambda *_: pytest.fail("counted again"))
        mboe.wikidata(items, data=kb, workers=1)
    for table, written in (("pages", 2), ("links", 2), ("mentions", 0), ("texts", 0)):
        is_new = np.array([path.stat().st_ino not in before for path in kb.path.glob(f"tables/{table}/*/*.parquet")])
        assert (is_new.sum(), len(is_new) > 2) == (written, True), table
    mboe.wikidata(items, data=tmp_path / "new", workers=1)
    assert everything(kb) == everything(mboe.build("en", data=tmp_path / "new", dumps=[dump]))


def test_a_new_release_rebuilds_nothing_and_new_rules_do(tmp_path, monkeypatch, capsys):
    wikis.build(tmp_path, {"A": ""})
    monkeypatch.setattr("mboe_pipeline.build.version", lambda _: "99.0")
    wikis.build(tmp_path, {"A": ""})
    assert "up to date" in capsys.readouterr().err
    monkeypatch.setattr("mboe_pipeline.build.RULES_VERSION", 99)
    wikis.build(tmp_path, {"A": ""})
    assert "up to date" not in capsys.readouterr().err
