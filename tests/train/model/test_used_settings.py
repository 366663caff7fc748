import pytest
from sklearn.base import clone

import mboe
from mboe import Classifier, MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.thresholds import Detection
from mboe_train.model.bags import BagDetector
from mboe_train.model.settings import Settings
from tests import wikis
from tests.towns import examples

UNUSED = [
    ("quick", {"encoder": "owner/bert"}, "--encoder. Give --sentence-encoder"),
    ("frozen", {"encoder": "."}, "--encoder. Give --sentence-encoder"),
    ("text", {"sentence_encoder": "owner/labse"}, "--sentence-encoder. Give --encoder"),
    ("naboe", {"learning_rate": 0.1}, "--learning-rate. Give --head-learning-rate"),
    ("entities", {"embeddings": "random", "sentence_encoder": "owner/labse"}, "chosen by --embeddings"),
    ("entities", {"windows": 2}, "--windows. Leave it out"),
    ("quick-minus-50", {"epochs": 2}, "--epochs. Leave it out"),
    ("complex", {"embeddings": "random"}, "--embeddings. Leave it out"),
    ("text", {"overlap": "all"}, "--overlap. Leave it out"),
    ("oracle", {"word_forms": False}, "--no-word-forms. Leave it out"),
    ("text", {"names": "names.csv"}, "--names. Leave it out"),
]


@pytest.mark.parametrize(("recipe", "settings", "message"), UNUSED)
def test_a_setting_that_the_recipe_ignores_is_refused(tmp_path, recipe, settings, message):
    with pytest.raises(MboeError, match=message):
        mboe.train("any.csv", data=tmp_path, recipes=[recipe], **settings)
    model = clone(Classifier(tmp_path, recipe=recipe, **settings))
    with pytest.raises(MboeError, match=message):
        model.fit(["a", "b"], ["x", "y"])


def test_baselines_use_no_setting_of_the_models(tmp_path):
    with pytest.raises(MboeError, match="None of clesa, multicca uses the setting --epochs"):
        mboe.train("any.csv", data=tmp_path, recipes=["clesa", "multicca"], epochs=20)


def test_one_recipe_of_a_grid_may_use_a_setting_and_the_others_can_be_refitted(train, towns):
    train(recipes=["text", "entities"], epochs=1, name="mixed")
    assert clone(Classifier.load("mixed-entities", towns)).fit(*examples("en", 30)).score(*examples("en", 9)) == 1


def test_the_settings_of_detection_are_saved_and_decide_the_bags(train, towns):
    options = {"recipes": ["entities"], "epochs": None, "name": "nested"}
    train(**options)
    with pytest.raises(MboeError, match="with overlap longest"):
        train(**options, overlap="all")
    train(**options, overlap="all", min_commonness=0.5, force=True)
    loaded = Classifier.load("nested", towns)
    assert (loaded.overlap, loaded.min_commonness) == ("all", 0.5)
    assert loaded._predictor.reader.detector.detection == Detection(overlap="all", min_commonness=0.5)


def test_a_threshold_takes_entities_out_of_the_bag(tmp_path):
    pages = {"Apple": "A fruit.", "Apple Inc.": "A firm.", "Shop": "[[Apple]] and [[Apple Inc.|apple]]."}
    folder = DataFolder.at(wikis.build(tmp_path, pages, {"Apple": "Q1", "Apple Inc.": "Q2"}, "en"))
    usual = BagDetector(folder)
    strict = BagDetector(folder, detection=Detection(min_commonness=0.5))
    documents = [Document("", "an apple", "en")]
    assert [detector.bags(documents)[0].items.tolist() for detector in (usual, strict)] == [[1, 2], [1]]
    assert usual.identity({"en"}) != strict.identity({"en"})


def test_only_detection_that_is_set_and_used_is_part_of_a_models_identity():
    assert "overlap" not in Settings().in_use()
    assert Settings(overlap="all").in_use() == Settings().in_use() | {"overlap": "all"}
    assert Settings(recipe="text", overlap="all").in_use() == Settings(recipe="text").in_use()
