"""The registry, and the fits of earlier releases."""

import tarfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import mboe
from mboe import Annotator, MboeError
from mboe.explorer.routes import make_app
from mboe_annotate import methods
from mboe_annotate.methods import AnnotationMethod, Fit
from mboe_core.folder import DataFolder
from tests import senses, wikis

TOY = "tests.annotate.toy"


def test_a_new_method_takes_one_file_and_one_entry(tmp_path, monkeypatch, capsys):
    toy = AnnotationMethod(
        "toy", "the longest title", f"{TOY}:Longest", Fit("toy", f"{TOY}:fit", "toy", 1), has_places=False
    )
    monkeypatch.setattr(methods, "METHODS", [*methods.METHODS, toy])
    kb = wikis.build(tmp_path, {"Oak": "A tree.", "Forest": "It has an [[oak]]."}, {"Forest": "Q2"})
    with pytest.raises(MboeError, match="mboe fit toy --lang en --data"):
        Annotator(kb, "toy").annotate(["a"], "en")

    for _ in range(2):
        assert mboe.fit("toy", lang="en", data=kb).rows() == [(2,)]
    assert "already fitted" in capsys.readouterr().err
    assert Annotator(kb, "toy").annotate(["a", "b"], "en")["doc", "qid"].rows() == [("0", "Q2"), ("1", "Q2")]
    assert kb.info(verify=True).filter(kind="annotator")["method", "files"].rows() == [("toy", "intact")]

    client = TestClient(make_app(DataFolder.at(kb), ["localhost"]), "http://localhost")
    info = client.get("/api/info").json()
    assert info["languages"][0]["methods"] == ["detect", "toy"]
    assert (info["methods"][-1]["about"], info["methods"][-1]["has_places"]) == ("the longest title", False)
    answer = client.post("/api/annotate", json={"texts": ["a"], "lang": "en", "method": "toy"}).json()
    assert answer["documents"][0]["mentions"][0]["title"] == "Forest"


def test_the_tagger_has_both_its_names_everywhere(wiki, tmp_path):
    mboe.fit("nea", senses.write_names(tmp_path / "names.conll"), lang="en", data=tmp_path / "data")
    assert (tmp_path / "data/annotators/en/ner/manifest.json").exists()
    as_ner, as_nea = (Annotator(wiki, name).annotate(["Then Marie Curie saw Venus."], "en") for name in ("ner", "nea"))
    assert len(as_ner) > 0
    assert as_ner.equals(as_nea)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("esa", {"pool": ["fr"]}, "--pool goes with wifi"),
        ("wifi", {"algorithm": "adaboost"}, "--algorithm goes with nea"),
        ("ner", {"algorithm": "magic"}, "Use crf or adaboost"),
        ("detect", {}, "Fit wifi, ner, esa, types"),
    ],
)
def test_a_fit_refuses_what_its_entry_does_not_take(tmp_path, method, options, message):
    with pytest.raises(MboeError, match=message):
        mboe.fit(method, lang="en", data=tmp_path, **options)


def test_detection_as_a_method_gives_the_dictionarys_candidates(wiki):
    texts = ["Mercury and Venus", "", "with Guitar"]
    rows = Annotator(wiki, "detect").annotate(texts, "en")
    candidates = wiki.dictionary("en").detect(texts)
    assert len(rows) > 3
    assert rows["doc", "start", "qid", "confidence"].rows() == candidates["doc", "start", "qid", "commonness"].rows()


def released(tmp_path, name):
    with tarfile.open(Path(__file__).parents[1] / "saved" / f"{name}.tar.xz") as saved:
        saved.extractall(tmp_path, filter="data")
    return mboe.KnowledgeBase(tmp_path / "data")


def test_a_wikifier_without_types_answers_until_a_refit_replaces_it(tmp_path):
    kb = released(tmp_path, "format-1")
    text = "of Marie Curie and Venus. Later, Curie left."
    assert Annotator(kb).annotate(["zzz"], "en").is_empty()
    assert Annotator(kb).annotate([""], "en").is_empty()
    assert "Marie Curie" in Annotator(kb).annotate([text], "en")["text"]
    assert "adds trees of its own wiki" in kb.info().filter(method="wifi")["note"].item()
    mboe.fit("wifi", lang="en", data=kb, workers=1)
    assert kb.info().filter(method="wifi")["note"].item() is None


def test_an_upgraded_fit_is_still_current(tmp_path, capsys):
    kb = released(tmp_path, "format-4")
    mboe.fit("esa", lang="en", data=kb, workers=1)
    assert "Saved" not in capsys.readouterr().err
    Annotator(kb, "nea").annotate(["Then Marie Curie saw Venus there."], "ja")
    assert list(kb.path.glob("annotators/*/ner/*.npz")) == []
