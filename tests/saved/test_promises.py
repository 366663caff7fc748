import json
import pickle
import re
import tarfile
from pathlib import Path

import pytest

import mboe
from tests.saved import example, surface

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"


def test_the_public_surface_is_the_pinned_one():
    pinned, current = set(surface.PINNED.read_text().splitlines()), set(surface.current())
    assert surface.broken(pinned, current) == [], "Users' programs depend on these."
    assert current - pinned == set(), (
        "These will be kept for good. If that is meant, run python -m tests.saved.surface."
    )


@pytest.mark.parametrize(
    ("pinned", "now", "is_kept"),
    [
        ("mboe lookup argument 0 required", "mboe lookup argument 0 repeated", True),
        ("mboe fit --lang required", "mboe fit --lang = en", True),
        ("mboe score --lang = en", "mboe score --lang repeated = en", True),
        ("mboe.train task at 0", "mboe.train task=None at 0", True),
        ("JSON AnnotateRequest.lang required", "JSON AnnotateRequest.lang", True),
        ("mboe lookup --lang", "mboe lookup --lang required", False),
        ("mboe build argument 0 repeated required", "mboe build argument 0 required", False),
        ("mboe.train task at 0", "mboe.train task=None at 1", False),
        ("mboe.train seeds=1", "mboe.train seeds", False),
        ("JSON Entity.lead required", "JSON Entity.lead", False),
    ],
)
def test_only_what_can_break_a_program_breaks_a_promise(pinned, now, is_kept):
    assert (surface.broken([pinned], [now]) == []) == is_kept


def test_the_first_releases_pickles_load(kb):
    loaded = pickle.loads((HERE / "release-1.pickle").read_bytes())
    assert loaded["kb"] == mboe.KnowledgeBase("/data")
    assert repr(loaded["annotator"]) == "Annotator('/data', 'esa')"
    assert (
        loaded["classifier"].get_params() == mboe.Classifier(loaded["kb"], "ja", recipe="text", epochs=2).get_params()
    )
    vectorizer = loaded["vectorizer"].set_params(kb=kb)
    assert vectorizer.vocabulary_ == {"Q1": 0, "Q2": 1, "Q6": 2, "Q7": 3}
    assert vectorizer.transform(["Japan"]).shape == (1, 4)


def test_the_reference_has_every_name_and_flag():
    api, commands = ((DOCS / name).read_text("utf-8") for name in ("api.md", "commands.md"))
    assert [name for name in mboe.__all__ if f"`{name}" not in api] == []
    rows = dict(re.findall(r"(?m)^\| \[`(\w+)(.*)", commands))
    common = commands.partition("| Common flag")[2]
    flags = re.findall(r"(?m)^mboe (\w+) (--[\w-]+)", "\n".join(surface.commands()))
    assert [(name, flag) for name, flag in flags if f"`{flag}`" not in rows[name] + common] == []


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def test_what_a_release_saved_opens_and_answers_as_it_did(archive, tmp_path):
    with tarfile.open(archive) as saved:
        saved.extractall(tmp_path, filter="data")
    expected, found = json.loads((tmp_path / "answers.json").read_text("utf-8")), example.answers(tmp_path)
    for kind, rows in expected.items():
        assert len(found[kind]) == len(rows) > 0, kind
        for row, now in zip(rows, found[kind], strict=True):
            assert {name: now[name] for name in row} == pytest.approx(row, abs=5e-3), kind
    assert set(mboe.KnowledgeBase(tmp_path / "data").info()["kind"]) >= {"language", "wikidata", "annotator", "model"}


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_page_that_a_release_built_gains_an_item(archive, tmp_path):
    with tarfile.open(archive) as saved:
        saved.extractall(tmp_path, filter="data")
    kb = mboe.KnowledgeBase(tmp_path / "data")
    annotated = mboe.Annotator(kb, "wifi").annotate(example.TEXTS, "en")
    title = kb.sql("select min(title) from pages where lang = 'en' and qid is null and redirect_title is null").item()
    (items := tmp_path / "items.json").write_text(json.dumps({"id": "Q999", "sitelinks": {"enwiki": {"title": title}}}))
    mboe.wikidata(items, data=kb, workers=1, force=True)
    assert kb.lookup("Q999", "en")["title"].to_list() == [title]
    assert kb.sql("select distinct title from mention_entity where qid = 'Q999' and lang = 'en'").item() == title
    assert mboe.Annotator(kb, "wifi").annotate(example.TEXTS, "en").equals(annotated)


def test_info_says_when_a_rebuild_brings_new_rules(kb, tmp_path):
    with tarfile.open(HERE / "format-1.tar.xz") as saved:
        saved.extractall(tmp_path, filter="data")
    old, copied = mboe.KnowledgeBase(tmp_path / "data"), mboe.KnowledgeBase(tmp_path / "export")
    assert "`mboe build en --data" in old.info().filter(kind="language", name="en")["note"].item()
    assert "`mboe build ja" in copied.info().filter(kind="store", name="ja")["note"].item()
    assert old.dictionary("en").detect(["Ve\u00adnus Vénus Venus"])["text"].unique().to_list() == ["Venus"]
    assert kb.info()["note"].is_null().all()
