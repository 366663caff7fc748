from types import SimpleNamespace

import pytest

from mboe_train.model.settings import Settings
from mboe_train.training.diagnostics import _undertraining_warnings


@pytest.mark.parametrize(("score", "loss", "warnings"), [(0.52, 3.95, 1), (0.49, 3.5, 1), (0.492, 3.95, 0)])
def test_a_last_epoch_that_gained_in_score_or_in_loss_is_warned_of(score, loss, warnings):
    history = [{"dev_score": 0.49, "dev_loss": 4.0}, {"dev_score": score, "dev_loss": loss}]
    record = {"history": history, "best_epoch": 2, "dev_score": score, "steps": 200}
    assert len(_undertraining_warnings(SimpleNamespace(record=record, settings=Settings(epochs=2)))) == warnings
