import polars as pl
import pytest

import mboe
from mboe import Classifier
from tests import towns as made, wikis


@pytest.fixture(scope="module")
def models(towns, encoder):
    texts, labels = made.examples("en", 60)
    for name, own in (("one", labels), ("many", [[label] for label in labels])):
        Classifier(towns, encoder=encoder, recipe="entities").fit(texts, own).save(name)
    return towns.path


def test_scores_are_by_language_and_class_with_the_errors_as_rows(models, tmp_path):
    (tmp_path / "test.csv").write_text("id,text,label,lang\na,山,red,ja\nb,川,red,ja\nc,川,green,ja\nd,atown,red,en\n")
    files = [
        "--errors",
        tmp_path / "errors.jsonl",
        "--confusion",
        tmp_path / "cells.csv",
        "--plot",
        tmp_path / "plot.png",
    ]
    rows = wikis.json_rows(wikis.run("evaluate", "one", tmp_path / "test.csv", "--data", models, *files))
    assert [tuple(row.values())[:6] for row in rows] == [
        pytest.approx(row, abs=0.1)
        for row in [
            ("ja", None, 3, 66.7, 66.7, 66.7),
            ("ja", "green", 1, 50, 100, 66.7),
            ("ja", "red", 2, 100, 50, 66.7),
            ("en", None, 1, 100, 100, 100),
            ("en", "red", 1, 100, 100, 100),
        ]
    ]
    assert pl.read_ndjson(tmp_path / "errors.jsonl").drop("scores").rows() == [("b", "ja", "red", "green", "川")]
    assert ("ja", "red", "green", 1) in pl.read_csv(tmp_path / "cells.csv").rows()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_with_several_labels_a_missed_one_is_paired_with_the_one_given_instead(models, tmp_path):
    (tmp_path / "test.csv").write_text("text,labels\n山,red;blue\n川,blue\n川,green\n")
    found = mboe.evaluate("many", tmp_path / "test.csv", data=models, lang="ja")
    cells = [("blue", "green", 1), ("blue", None, 1), ("green", "green", 1), ("red", "red", 1)]
    assert found.confusion.drop("lang").rows() == cells
    assert found.errors["doc"].to_list() == ["0", "1"]


def test_the_card_has_the_scores_by_class(train, towns):
    train(recipes=["entities"], name="carded", epochs=None)
    assert "| green | 100.0 |" in (towns.path / "models/carded/README.md").read_text()
