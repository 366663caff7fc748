"""A recipe is one file and one line. This one answers with each label's share of the training set."""

from dataclasses import dataclass

import numpy as np
import pytest

from mboe import Classifier, MboeError
from mboe_train.model.calibration import Calibrator, Scores
from mboe_train.model.examples import Reader
from mboe_train.model.predictor import Predictor
from mboe_train.model.recipes import RECIPES, Recipe, TrainingMethod
from mboe_train.model.text_encoders import TextEncoder
from tests.towns import examples

PRIOR = Recipe(TrainingMethod(f"{__name__}:fit_prior", f"{__name__}:PriorPredictor"), text="none", entities=None)


@dataclass(kw_only=True)
class PriorPredictor(Predictor):
    shares: np.ndarray

    def scores(self, examples, text_vectors):
        scores = np.tile(np.log(self.shares), (len(examples), 1))
        return Scores(scores, 0 * scores, text_vectors), [np.empty(0)] * len(examples)

    def arrays(self):
        return {"shares": self.shares}

    @classmethod
    def from_arrays(cls, arrays, device, **parts):
        return cls(**parts, shares=arrays["shares"])


def fit_prior(folder, task, labels, settings, device, checkpoint):
    shares = labels.targets([document.label for document in task.train]).mean(0)
    return PriorPredictor(
        folder=folder,
        settings=settings,
        recipe=PRIOR,
        lang=task.lang,
        labels=labels,
        calibrator=Calibrator.plain_sum(len(labels.names)),
        reader=Reader(folder, TextEncoder(), settings, PRIOR, None),
        embeddings=None,
        record={"documents": len(task.train), "dev_score": float(shares.max())},
        shares=shares,
    )


def test_a_registered_recipe_is_trained_scored_saved_and_opened(train, towns, monkeypatch):
    monkeypatch.setitem(RECIPES, "prior", PRIOR)
    assert train(recipes=["prior"], encoder=None, epochs=None)["lang"].to_list() == ["en", "ja"]
    assert Classifier.load("en-prior", towns).predict_proba(["a"])[0] == pytest.approx([1 / 3] * 3, abs=0.05)
    assert Classifier(towns, recipe="prior").fit(["a"] * 5, list("xxxyy")).predict(["b"]).tolist() == ["x"]
    with pytest.raises(MboeError, match="does not use the setting --epochs"):
        Classifier(towns, recipe="prior", epochs=2).fit(*examples("en", 9))
