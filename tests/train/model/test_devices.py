import pytest
import torch
import transformers

from mboe import Classifier, MboeError
from mboe_core.runtime import devices
from mboe_train.devices import _LinearByOneDnn
from mboe_train.encoders import Encoder
from mboe_train.model.network import MBoE
from mboe_train.training.fine_tuning import _disable_attention_dropout
from tests import towns as made


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (9 GB)")])
def test_running_out_of_memory_is_explained_in_training_and_prediction(towns, encoder, monkeypatch, error):
    model = Classifier(towns, encoder=encoder, recipe="text", epochs=1).fit(*made.examples("en", 20))
    monkeypatch.setattr(MBoE, "forward", raising(error))
    for work in (lambda: model.predict(["a"]), lambda: model.fit(*made.examples("en", 20))):
        with pytest.raises(MboeError, match="ran out of memory"):
            work()


def test_a_card_that_torch_has_no_code_for_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        devices, "_test_device", raising(RuntimeError("CUDA error: no kernel image is available\nmore"))
    )
    with pytest.raises(MboeError, match=r"no kernel image is available\. `nvidia-smi`"):
        devices.choose_device(None)


def test_a_driver_that_torch_cannot_use_is_not_passed_over_in_silence(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path)
    assert devices.choose_device(None).type == "cpu"
    assert "cannot use this machine's NVIDIA driver" in capsys.readouterr().err


def test_an_encoder_fetches_no_kernels(encoder, monkeypatch):
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda _, **options: options)
    assert Encoder.load(encoder).network["use_kernels"] is False


def test_prediction_by_another_library_gives_the_same_products():
    layer = torch.nn.Linear(64, 8)
    inputs = torch.randn(2, 40, 64)
    with torch.inference_mode(), _LinearByOneDnn():
        products = layer(inputs)
    assert torch.allclose(products, layer(inputs), atol=1e-5)


def test_long_texts_lose_only_the_attentions_dropout(encoder):
    network = Encoder.load(encoder).network
    _disable_attention_dropout(network)
    rates = {name: module.p for name, module in network.named_modules() if isinstance(module, torch.nn.Dropout)}
    assert {rate for name, rate in rates.items() if "self" in name} == {0}
    assert 0 not in {rate for name, rate in rates.items() if "self" not in name}
