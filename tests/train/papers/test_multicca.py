import random

import numpy as np
import pytest

import mboe
from mboe.papers.word_vectors import cca_map
from tests import towns as made, wikis


def test_cca_recovers_a_linear_map():
    generator = np.random.default_rng(0)
    own = generator.normal(size=(500, 4))
    matrix = np.linalg.qr(generator.normal(size=(4, 4)))[0] * [1, 2, 1, 2]
    assert cca_map(own, own @ matrix) == pytest.approx(matrix, abs=0.05)


def test_multicca_carries_a_classifier_over_aligned_words(tmp_path):
    chance = random.Random(0)
    for lang, names in made.NAMES.items():
        pages = {
            name.capitalize(): " ".join(chance.choices(names[at % 3 :: 3], k=4000)) for at, name in enumerate(names)
        }
        kb = wikis.build(tmp_path, pages, {title: f"Q{at}" for at, title in enumerate(pages, 1)}, lang)
    train = made.write(tmp_path / "en.jsonl", "en", 110)
    test = made.write(tmp_path / "ja.jsonl", "ja", 30)
    row = mboe.train(train, test=[test], data=kb, recipes=["multicca"]).row(-1, named=True)
    assert (row["lang"], row["note"]) == ("ja", "multicca: aligned on 12 titles")
    assert row["score"] > 90
