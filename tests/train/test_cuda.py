"""What only a GPU can show. Where there is one, the other tests of training use it too."""

import numpy as np
import pytest
import torch

from mboe import Classifier, MboeError
from tests import towns as made

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("recipe", ["paper", "quick", "frozen"])
def test_a_model_from_the_gpu_predicts_alike_on_the_cpu(towns, encoder, tmp_path, recipe):
    model = Classifier(towns, encoder=encoder, recipe=recipe, epochs=3, device="cuda").fit(*made.examples("en", 110))
    model.save(tmp_path / "model")
    on_cpu = Classifier.load(tmp_path / "model", towns, device="cpu")
    np.testing.assert_allclose(*(own.predict_proba(made.NAMES["ja"], "ja") for own in (model, on_cpu)), atol=0.02)


def test_a_card_without_bfloat16_learns_in_float16(towns, encoder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    model = Classifier(towns, encoder=encoder, epochs=8, device="cuda").fit(*made.examples("en", 200))
    assert model.score(*made.examples("ja", 30), "ja") > 0.9


def test_a_full_card_is_explained_and_can_be_used_afterwards(towns, encoder):
    model = Classifier(towns, encoder=encoder, epochs=8, device="cuda")
    examples = made.examples("en", 200)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-9)
    try:
        with pytest.raises(MboeError, match="ran out of memory"):
            model.set_params(batch_size=50_000).fit(*made.examples("en", 50_000))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.set_params(batch_size=16).fit(*examples).score(*examples) > 0.9
