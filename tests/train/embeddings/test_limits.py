"""What happens only with many entities, brought about by a low limit."""

import numpy as np
import pytest
import torch

import mboe
from mboe import Classifier
from mboe_core.runtime import devices
from mboe_dictionaries import vectors
from mboe_dictionaries.vectors import PROMINENT, VectorTable
from mboe_train.embeddings import on_demand
from mboe_train.training import fine_tuning
from tests import wikis
from tests.towns import CLASSES, NAMES, examples

ITEMS = np.arange(1, 13)


@pytest.mark.parametrize("method", ["encoder", "random"])
def test_vectors_made_a_few_at_a_time_are_the_same(towns, encoder, monkeypatch, method):
    def made(name):
        options = {"encoder": str(encoder)} if method == "encoder" else {}
        mboe.embed("en", data=towns, method=method, name=f"{method}-{name}", **options)
        return VectorTable(towns.path / "embeddings" / f"{method}-{name}")

    plain = made("plain")
    monkeypatch.setattr(on_demand, "ITEMS_AT_ONCE", 5)
    monkeypatch.setattr(vectors, "MAX_UNSORTED_ROWS", 6)
    batched = made("batched")
    assert len(batched) == len(plain) == 12
    np.testing.assert_allclose(batched.read(ITEMS), plain.read(ITEMS), atol=2e-3)


def test_only_the_most_frequent_entities_are_tuned_and_the_others_still_count(towns, encoder, monkeypatch):
    texts, labels = examples("en", 200)
    texts = texts + [f"{name} {n}" for n in range(30) for name in NAMES["en"][9:]]
    labels = labels + CLASSES * 30

    def fitted():
        model = Classifier(towns, encoder=encoder, recipe="paper").fit(texts, labels)
        return model._predictor.trained_items.tolist(), model.predict(NAMES["ja"], "ja").tolist()

    tuned, plain = fitted()
    monkeypatch.setattr(fine_tuning, "MAX_TRAINED_ENTITIES", 3)
    assert tuned == ITEMS.tolist()
    assert fitted() == ([10, 11, 12], plain)


def possible_neighbours(kb, name):
    table = VectorTable(kb.path / "embeddings" / name)
    return set(table.nearest(np.array([1, 2, 3, 4, 5]), 5)[0].ravel().tolist())


@pytest.mark.parametrize("method", ["import", "random", "complex"])
def test_embedding_again_chooses_the_most_linked_neighbours_for_a_large_table(tmp_path, monkeypatch, method):
    pages = {"A": "[[E]] [[E]] [[D]]", "B": "[[E]] [[D]]", "C": "[[A]]", "D": "", "E": ""}
    kb = wikis.build(tmp_path, pages, {title: f"Q{number}" for number, title in enumerate(pages, 1)}, "en")
    (tmp_path / "vectors").write_text("".join(f"Q{number} {number} {number % 3}\n" for number in range(1, 6)))
    (tmp_path / "triples").write_text("Q1 P1 Q5\nQ2 P1 Q5\nQ3 P1 Q4\nQ4 P1 Q5\n")
    options = {"import": {"import_file": tmp_path / "vectors"}, "complex": {"triples": tmp_path / "triples"}}
    options = options.get(method, {}) | {"data": kb, "method": method}
    mboe.embed("en", name="earlier", **options)
    assert possible_neighbours(kb, "earlier") == {1, 2, 3, 4, 5}
    assert not (kb.path / "embeddings/earlier" / PROMINENT).exists()
    monkeypatch.setattr(vectors, "PROMINENT_ROWS", 2)
    assert possible_neighbours(kb, "earlier") == {1, 2}
    for name in ("earlier", "new"):
        assert possible_neighbours(kb, mboe.embed("en", name=name, **options)) == {4, 5}


def test_torch_keeps_within_a_quota(monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(devices, "thread_limit", lambda: 1)
    try:
        torch.set_num_threads(2)
        devices.choose_device("cpu")
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)
