import json
import os
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

import mboe
from mboe import Classifier, MboeError
from mboe_dictionaries.vectors import RowOrder
from tests import hub, wikis
from tests.towns import NAMES, examples


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def exported(built_towns, encoder, tmp_path_factory):
    """An export, and the probabilities that its model gave at home. That home is gone, and three entities are new."""
    folder = tmp_path_factory.mktemp("export")
    data = shutil.copytree(built_towns.path, folder / "data", symlinks=True)
    model = Classifier(data, encoder=encoder).fit(*examples("en", 200, range(9)))
    model.save("towns")
    mboe.export("towns", folder / "out", data=data, langs=["ja"])
    expected = model.predict_proba(NAMES["ja"], "ja")
    shutil.rmtree(data)
    return folder / "out", expected


def test_an_export_predicts_alone_and_is_never_written_to(exported, capsys, monkeypatch):
    (folder, expected) = exported
    before = files(exported[0])
    monkeypatch.chdir(folder.parent)
    model = Classifier.load(folder.name)
    np.testing.assert_allclose(model.predict_proba(NAMES["ja"], "ja"), expected, atol=1e-3)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(NAMES["ja"], "ja"), expected, atol=1e-3)
    model.predict(["atown"])
    assert "include en when you export" in capsys.readouterr().err
    assert files(folder) == before
    assert 'language: ["ja"]' in (folder / "README.md").read_text()


@pytest.mark.system
def test_a_hub_id_is_fetched_and_another_kind_of_repository_is_not(exported, tmp_path):
    def predict(name):
        environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        command = wikis.command("predict", name, "--lang", "ja")
        return subprocess.run(
            command, input=NAMES["ja"][11], env=environment, capture_output=True, text=True, check=False
        )

    with wikis.serving(exported[0], hub.Handler) as server:
        [row] = wikis.json_rows(predict(hub.REPOSITORY))
        assert "no mboe model of that id" in predict("someone/other").stderr
    assert list(row["scores"].values()) == pytest.approx(exported[1][11], abs=1e-3)


@pytest.mark.parametrize("settings", [{"embeddings": "random"}, {"recipe": "text"}], ids=["random", "text"])
def test_other_recipes_export_too_and_nothing_else_is_replaced(towns, encoder, tmp_path, settings):
    model = Classifier(towns, encoder=encoder, epochs=1, **settings).fit(*examples("en", 40, range(9)))
    saved = model.save(tmp_path / "saved")
    loaded = Classifier.load(mboe.export(saved, tmp_path / "out"))
    np.testing.assert_allclose(
        loaded.predict_proba(NAMES["ja"], "ja"), model.predict_proba(NAMES["ja"], "ja"), atol=1e-6
    )
    assert json.loads((tmp_path / "out/manifest.json").read_text())["data"] is None
    with pytest.raises(MboeError, match="--force"):
        mboe.export(saved, tmp_path / "out")
    mboe.export(saved, tmp_path / "out", force=True)
    (tmp_path / "out/.git").mkdir()
    for target in (saved, tmp_path / "out"):
        with pytest.raises(MboeError, match="something other than an exported model"):
            mboe.export(saved, target, force=True)


def test_vectors_made_ahead_take_the_place_of_a_second_encoder(towns, encoder, tmp_path):
    saved = Classifier(towns, encoder=encoder, epochs=1).fit(*examples("en", 40, range(9))).save(tmp_path / "saved")
    name = mboe.embed("ja", data=towns, encoder=encoder)
    table = mboe.export(saved, tmp_path / "out", langs=["ja"]) / "embeddings" / name
    assert sorted(path.name for path in table.iterdir()) == [
        "checksums.json",
        "items.i64",
        "manifest.json",
        "vectors.f16",
    ]


def test_scikit_learn_cross_validates_and_searches(towns, encoder):
    (texts, labels) = examples("en", 240)
    model = Classifier(towns, encoder=encoder, epochs=10)
    assert cross_val_score(model, pd.Series(texts), pd.Series(labels), cv=2, scoring="f1_macro").min() > 0.9
    search = GridSearchCV(model, {"recipe": ["text", "paper"]}, cv=2, scoring="neg_log_loss").fit(texts, labels)
    assert search.best_params_ == {"recipe": "paper"}
    japanese, answers = examples("ja", 30)
    best = search.best_estimator_
    assert best.score(pa.chunked_array([japanese]), pa.array(answers), pl.Series(["ja"] * 30)) > 0.9
    assert best.set_params(lang="ja").score(pl.Series(japanese), np.array(answers)) > 0.9


@pytest.mark.parametrize("description_bytes", [150, -1000], ids=["vectors", "descriptions"])
def test_an_export_has_one_encoder_and_may_halve_it(built_towns, encoder, tmp_path, monkeypatch, description_bytes):
    monkeypatch.setattr("mboe_train.saved.exported_vectors.DESCRIPTION_BYTES", description_bytes * 100)
    towns = shutil.copytree(built_towns.path, tmp_path / "data", symlinks=True)
    model = Classifier(towns, encoder=encoder, embeddings="encoder", epochs=2).fit(*examples("en", 40, range(6)))
    saved = model.save(tmp_path / "model")
    path = mboe.export(saved, tmp_path / "export", data=towns, half=True)
    [weights] = path.rglob("model.safetensors")
    assert weights.stat().st_size < 0.6 * (saved / "encoder/model.safetensors").stat().st_size
    assert any(path.rglob("descriptions")) == (description_bytes < 0)
    exported = Classifier.load(path).predict_proba(NAMES["ja"], "ja")
    np.testing.assert_allclose(exported, model.predict_proba(NAMES["ja"], "ja"), atol=5e-3)


def test_a_large_exported_table_has_its_order(towns, encoder, tmp_path, monkeypatch):
    saved = Classifier(towns, encoder=encoder, recipe="entities").fit(*examples("en", 30)).save(tmp_path / "saved")
    monkeypatch.setattr("mboe_dictionaries.vectors.MAX_UNSORTED_ROWS", 3)
    [order] = mboe.export(saved, tmp_path / "out").glob("embeddings/*/order")
    assert len(RowOrder.load(order)) == 12
