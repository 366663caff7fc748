import pytest
from sklearn.base import clone

import mboe
from mboe import Classifier, MboeError
from mboe_core import wording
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
    ("text", {"names": "names.csv"}, "--names. Leave it out"),
]


@pytest.mark.parametrize(("recipe", "settings", "message"), UNUSED)
def test_a_setting_that_the_recipe_ignores_is_refused(tmp_path, recipe, settings, message):
    wording.reader.is_at_command_line = True
    with pytest.raises(MboeError, match=message):
        mboe.train("any.csv", data=tmp_path, recipes=[recipe], **settings)
    model = clone(Classifier(tmp_path, recipe=recipe, **settings))
    with pytest.raises(MboeError, match=message):
        model.fit(["a", "b"], ["x", "y"])


def test_baselines_use_no_setting_of_the_models(tmp_path):
    with pytest.raises(MboeError, match="None of clesa, multicca uses the setting `epochs`"):
        mboe.train("any.csv", data=tmp_path, recipes=["clesa", "multicca"], epochs=20)


def test_one_recipe_of_a_grid_may_use_a_setting_and_the_others_can_be_refitted(train, towns):
    train(recipes=["text", "entities"], epochs=1, name="mixed")
    assert clone(Classifier.load("mixed-entities", towns)).fit(*examples("en", 30)).score(*examples("en", 9)) == 1
