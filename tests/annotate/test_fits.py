"""How fits live through rebuilds, new items and interruptions."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import mboe
from mboe import Annotator, MboeError
from mboe_annotate.entity_types import learning as learning_types
from mboe_annotate.esa import indexing
from mboe_annotate.fits import fitting, stages
from mboe_annotate.wifi.training import learning
from mboe_dictionaries.lexicon import Lexicon
from mboe_pipeline import build
from tests import senses, wikis

METHODS = ("wifi", "esa")
TREES = {"Acorn": "#REDIRECT [[Oak]]", "Oak": "A tree.", "Elm": "A plant.", "Forest": "It has an [[oak]], an [[elm]]."}


def found(kb, method):
    return dict(Annotator(kb, method).annotate(["an oak tree, an elm plant"], "en")["title", "qid"].rows())


def give_items(tmp_path):
    """French links to two pages that have no item. One is a redirect, so it becomes an entity, ahead of the rest."""
    links = [("Gland", "en", "Acorn"), ("Orme", "en", "Elm")]
    wikis.build(tmp_path, {"Gland": "", "Orme": "[[Gland]]"}, {"Gland": "Q3", "Orme": "Q2"}, "fr", links)


def arrays(path):
    return {name: (path / name).read_bytes() for name in json.loads((path / "manifest.json").read_text())["arrays"]}


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_stays_current_and_follows_the_items(tmp_path, capsys, monkeypatch, method):
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})
    mboe.fit(method, lang="en", data=kb)
    assert found(kb, method).items() >= {("Oak", "Q1"), ("Elm", None)}
    give_items(tmp_path)
    monkeypatch.delattr(Lexicon, "item_checksum")  # nothing may read every QID
    assert found(kb, method).items() >= {("Oak", "Q1"), ("Elm", "Q2")}
    monkeypatch.undo()
    mboe.fit(method, lang="en", data=kb)
    messages = capsys.readouterr().err
    assert "already fitted" in messages
    assert "earlier build" not in messages


def test_shared_entities_follow_the_items(tmp_path):
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})
    mboe.fit("wifi", lang="en", data=kb)
    give_items(tmp_path)
    assert Annotator(kb, shared=["fr"]).annotate(["an oak, an elm"], "en")["qid"].to_list() == ["Q2"]


def test_a_pooled_fit_is_repeated_when_items_change(tmp_path, capsys):
    wikis.build(tmp_path, {"Eiche": "[[Eiche]]"}, {"Eiche": "Q1"}, "de")
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})

    def is_kept(pool):
        mboe.fit("wifi", lang="en", data=kb, pool=pool)
        return "already fitted" in capsys.readouterr().err

    assert [is_kept(["de"]), is_kept(["de"])] == [False, True]
    give_items(tmp_path)
    assert [is_kept(["de"]), is_kept([])] == [False, True]


def test_a_refit_keeps_the_pool_until_it_is_told_to_pool_none(tmp_path, capsys):
    wikis.build(tmp_path, {"Eiche": "[[Eiche]]"}, {"Eiche": "Q1"}, "de")
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})

    def pool_after(**options):
        mboe.fit("wifi", lang="en", data=kb, **options)
        return json.loads((kb.path / "annotators/en/wifi/manifest.json").read_text())["pool"]

    assert [pool_after(pool=["de"]), pool_after(force=True)] == [["de"], ["de"]]
    assert "pooling de, as the earlier fit did" in capsys.readouterr().err
    shutil.rmtree(kb.path / "builds/de")
    with pytest.raises(MboeError, match=r"pools 'de', which is no longer built.*--pool none"):
        pool_after()
    assert [pool_after(pool="none"), pool_after()] == [[], []]


def test_a_fit_waits_for_the_types_that_another_is_fitting_and_uses_them(tmp_path, monkeypatch):
    wikis.build(tmp_path, {"Eiche": "[[Eiche]]"}, {"Eiche": "Q1"}, "de")
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})
    fit = learning_types._write
    fitted = []
    is_waiting = threading.Event()

    def fit_once_the_other_waits(job, *rest):
        fitted.append(job.lang)
        assert is_waiting.wait(30)
        return fit(job, *rest)

    monkeypatch.setattr(learning_types, "_write", fit_once_the_other_waits)
    monkeypatch.setattr(fitting, "inform", lambda words: "Waiting" in words and is_waiting.set())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda lang: mboe.fit("types", lang=lang, data=kb, workers=1), ["en", "de"]))
    assert fitted == ["en", "de"]


def test_mboes_version_does_not_make_a_fit_stale(tmp_path, capsys, monkeypatch):
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})
    mboe.fit("esa", lang="en", data=kb)
    shutil.rmtree(kb.path / "builds/en")
    monkeypatch.setattr(build, "version", lambda _: "99.0")
    mboe.build("en", data=kb, dumps=sorted((tmp_path / "dumps").iterdir(), reverse=True))
    assert found(kb, "esa")["Oak"] == "Q1"
    assert "earlier build" not in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_finishes_on_the_build_that_it_began_with(tmp_path, monkeypatch, method):
    kb = wikis.build(tmp_path, TREES, {"Oak": "Q1"})
    monkeypatch.setattr(
        stages.Stages, "check_space", lambda *_: wikis.build(tmp_path, {"Other": "Some text."}, force=True)
    )
    mboe.fit(method, lang="en", data=kb)
    assert kb.sql("select title from pages").item() == "Other"
    assert found(kb, method)["Oak"] == "Q1"


@pytest.mark.parametrize(
    ("method", "stopped_in", "finished"),
    [
        ("wifi", (learning, "training_examples"), [(learning, "build_graph"), (learning, "count_wiki")]),
        ("esa", (indexing, "index_arrays"), [(indexing, "_map_articles")]),
    ],
)
def test_a_stopped_fit_goes_on_to_the_same_result(tmp_path, monkeypatch, method, stopped_in, finished):
    kb = wikis.build(tmp_path, *senses.pages("en", 40))
    path = kb.path / "annotators/en" / method
    scores = mboe.fit(method, lang="en", data=kb)
    whole = arrays(path)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(*stopped_in, interrupt)
        mboe.fit(method, lang="en", data=kb, force=True)
    for step in finished:
        monkeypatch.setattr(*step, None)
    assert mboe.fit(method, lang="en", data=kb, force=True).equals(scores)
    assert arrays(path) == whole
    assert [left.name for left in path.with_name(f".{method}").iterdir()] == [".lock"]


@pytest.mark.parametrize("method", METHODS)
def test_too_little_disk_is_found_first(tmp_path, monkeypatch, method):
    kb = wikis.build(tmp_path, TREES)
    monkeypatch.setattr(stages.shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(MboeError, match="GB free"):
        mboe.fit(method, lang="en", data=kb)
    assert {path.name for path in kb.path.glob("annotators/en/*/*")} == {".lock"}
