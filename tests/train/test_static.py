"""The recipe that needs no torch."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

import mboe
from mboe import Classifier
from tests import towns as made, wikis

TEXTS = [f"{made.NAMES['en'][n % 12]} {'xyz'[n % 3] * (2 + n // 3)} some words" for n in range(36)]
LABELS = [made.CLASSES[n % 3] for n in range(36)]


@pytest.fixture(scope="module")
def model(towns, encoder):
    # The towns' pages are a few words each.
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        return Classifier(towns, recipe="static", sentence_encoder=encoder).fit(TEXTS, LABELS)


def test_a_text_is_the_centred_idf_weighted_sum_of_its_tokens(model):
    words = model._predictor.reader.text
    (tokens,) = words.encoder.tokenise(["red red xyz"])
    matrix = words.encoder.matrix.astype(float)
    idf, centre, _ = words.statistics("en")
    parts = [np.sqrt((tokens == token).sum()) * idf[token] * (matrix[token] - centre) for token in set(tokens)]
    assert words.vectors([tokens], ["en"])[0] == pytest.approx(np.sum(parts, 0) / np.linalg.norm(parts), abs=1e-3)
    in_wiki, absent = (words.encoder.tokenizer.token_to_id(token) for token in ("##e", "##x"))
    assert idf[in_wiki] < idf[absent]


def test_words_and_entities_each_decide_and_explain(model):
    assert model.predict(["xxxx", "yyyy", "zzzz"]).tolist() == made.CLASSES
    assert model.score(*made.examples("ja", 12), "ja") > 0.5
    row = model.explain(["atown xxxx"]).row(0, named=True)
    assert ("x" in row["words"][0], row["entities"][0]["qid"]) == (True, "Q1")


@pytest.mark.parametrize("lang", ["en", "ja", "de"])
def test_its_export_has_scores_for_tokens_and_predicts_the_same(model, tmp_path, lang):
    texts = [*TEXTS[:5], *made.NAMES["ja"][:3], ""]
    exported = Classifier.load(mboe.export(model.save(tmp_path / "saved"), tmp_path / "out"))
    assert exported._predictor.reader.text.encoder.matrix.shape[1] == len(made.CLASSES)
    assert exported.predict_proba(texts, lang) == pytest.approx(model.predict_proba(texts, lang), abs=0.01)


@pytest.mark.system
def test_it_is_chosen_trained_adapted_exported_and_run_without_torch(kb, encoder, tmp_path):
    script = f"""
import shutil, sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in ("torch", "transformers", "accelerate") else find(name, *more)
import mboe, mboe_train.training.adapting as adapting
adapting.MIN_LABELLED = 1
data = shutil.copytree({str(kb.path)!r}, {str(tmp_path / "data")!r}, symlinks=True)
scores = mboe.train("mboe/demo/train.tsv", lang="en", sentence_encoder={encoder!r}, data=data)
mboe.adapt("train", "fr", data=data)
model = mboe.Classifier.load(mboe.export("train", {str(tmp_path / "out")!r}, data=data))
print(scores["recipe"][0], model.explain(["Mars et Jupiter"], "fr")["entities"].list.len()[0])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stdout == "static 2\n", result.stderr


def test_a_loaded_model_follows_a_rebuild(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("mboe_train.wiki_statistics.SHORTEST", 1)
    kb = made.build(tmp_path)
    running = Classifier(kb, recipe="static", sentence_encoder=encoder).fit(TEXTS, LABELS)
    saved = running.save("model")
    texts = ["xxxx yyy", "zzzz some words"]
    before = running.predict_proba(texts, "ja")
    assert running.explain(["any"], entities=[["Q99"]])["entities"].list.len().to_list() == [0]

    pages = {f"頁{number}": "xxxx yyy some" for number in range(12)}
    wikis.build(tmp_path, pages, {title: f"Q{90 + number}" for number, title in enumerate(pages)}, "ja")
    assert running.explain(["any"], entities=[["Q99"]])["entities"].list.len().to_list() == [1]
    fresh = Classifier.load(saved).predict_proba(texts, "ja")
    assert running.predict_proba(texts, "ja") == pytest.approx(fresh)
    assert before != pytest.approx(fresh, abs=0.01)
