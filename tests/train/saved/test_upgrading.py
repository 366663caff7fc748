"""What the released archives' answers do not reach: their models and tables in further use, and in other states."""

import json
import os
import tarfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file, save_file

import mboe
from mboe import Classifier, MboeError
from mboe_core.folder import DataFolder
from mboe_core.saving.checksums import CHECKSUMS
from mboe_dictionaries import vectors
from mboe_dictionaries.vectors import EMBEDDINGS, ITEMS, ORDER, VECTORS, RowOrder, VectorTable
from mboe_train.embeddings.descriptions import describe
from mboe_train.embeddings.on_demand import Embeddings, fillable
from mboe_train.saved.sharing import in_half_precision

TEXTS = ["金星と土星", "ギターとチェロ"]
NEW_ITEM = np.array([999])
NEW_VECTOR = np.ones((1, 4))


def unpacked(number, folder):
    with tarfile.open(Path(__file__).parents[2] / "saved" / f"format-{number}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def first(tmp_path):
    return unpacked(1, tmp_path)


@pytest.fixture(params=[1, 4])
def release(request, tmp_path):
    return unpacked(request.param, tmp_path)


def answer(root, name):
    return pytest.approx([row["first"] for row in json.loads((root / "answers.json").read_bytes())[name]], abs=5e-3)


def scores(path):
    return Classifier.load(path).predict_proba(TEXTS, "ja")[:, 0].tolist()


def test_a_table_goes_on_making_the_vectors_that_it_made(release):
    table = VectorTable(next(release.glob("data/embeddings/encoder-*")))
    items, made = Embeddings(DataFolder.at(release / "data"), table, "cpu").make(table.items)
    assert len(items) == len(table) > 0
    np.testing.assert_allclose(made, table.read(items), atol=0.03)


def test_an_old_model_is_adapted_and_exported_over_its_old_export(release):
    model = release / "data/models/sides-paper"
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        assert scores(model) == answer(release, "model")
        mboe.adapt(model, "ja")
    export = mboe.export(model, release / "export", langs=["ja"], force=True)
    assert scores(export) == pytest.approx(scores(model), abs=5e-3)
    assert (export / "adapted/ja").is_dir()


def test_an_export_in_half_precision_opens(first):
    for file in list((first / "export").rglob("*.safetensors")):
        save_file(in_half_precision(load_file(file)), file, {"format": "pt"})
    assert scores(first / "export") == answer(first, "export")


def test_the_descriptions_of_an_export_are_kept(first):
    [path] = first.glob("export/embeddings/*")
    expected = {item: f"text {item}" for item in np.random.default_rng(0).permutation(200).tolist()}
    pl.DataFrame({"item": list(expected), "text": list(expected.values())}).write_parquet(path / "descriptions.parquet")
    assert describe(DataFolder.at(first / "export"), VectorTable(path).path, np.arange(300)) == expected


def test_a_table_that_opened_from_the_cache_is_never_appended_to(release, monkeypatch):
    monkeypatch.chdir(path := release / "data/embeddings/fixed")
    table = VectorTable(path)
    before = (path / VECTORS).read_bytes()
    with pytest.raises(MboeError, match="cannot be written to"):
        table.add(NEW_ITEM, NEW_VECTOR)
    (borrowed := fillable(table)).add(NEW_ITEM, NEW_VECTOR)
    assert borrowed.read(NEW_ITEM).tolist() == NEW_VECTOR.tolist()
    assert (path / VECTORS).read_bytes() == before


def test_a_model_that_opened_from_the_cache_is_never_changed(first, monkeypatch):
    monkeypatch.chdir(path := first / "data/models/fixed")
    with patch("mboe_train.wiki_statistics.SHORTEST", 1), pytest.raises(MboeError, match="from outside it"):
        mboe.adapt(path, "ja")
    assert json.loads((path / "manifest.json").read_bytes())["format"] == 1


def test_what_a_killed_writer_left_is_not_vouched_for(release):
    path = release / "data/embeddings/fixed"
    with (path / VECTORS).open("ab") as file:
        file.write(b"\xff" * 7)
    VectorTable(path).add(NEW_ITEM, NEW_VECTOR)
    assert EMBEDDINGS.damaged_files(path, trusts_stamps=False) == []


def test_the_order_and_the_prominent_rows_are_kept(first, monkeypatch):
    path = first / "data/embeddings/fixed"
    items = np.fromfile(path / ITEMS, "<i8")
    rows = np.fromfile(path / VECTORS, "<f2").reshape(-1, 4)
    np.save(path / "order.npy", [np.sort(items), np.argsort(items)])
    np.save(
        path / "prominent.npy",
        np.array(list(zip(items, rows, strict=True))[-3:], [("item", "<i8"), ("vector", "<f2", 4)]),
    )
    monkeypatch.setattr(vectors, "PROMINENT_ROWS", 3)
    assert set(VectorTable(path).nearest(items[:1], 2)[0][0]) < set(items[-3:])
    assert RowOrder.load(path / ORDER).find(items).tolist() == list(range(len(items)))
    assert not list(path.rglob("*.npy"))


def test_weights_that_are_cut_off_are_refused_and_left_as_they_are(first):
    os.truncate(head := first / "data/models/fixed/head.safetensors", 100)
    with pytest.raises(MboeError, match="damaged"):
        Classifier.load(head.parent)
    assert head.exists()
    assert not (head.parent / CHECKSUMS).exists()
