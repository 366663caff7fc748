"""The part of a saved model that needs torch: a network's weights outside its encoder."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_train.model.network import EntityEmbedding, MBoE
from mboe_train.model.neural import NeuralPredictor


def save_head(predictor: Any, path: Path) -> None:
    state = predictor.model.state_dict()
    head = {name: value.cpu().contiguous() for name, value in state.items() if not name.startswith("encoder.")}
    save_file(head | {"trained_items": torch.tensor(predictor.trained_items)}, path)


def _weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise MboeError(f"{path} is damaged: {error}. Copy the model again.") from error


def trained_items(path: Path) -> Array:
    return _weights(path)["trained_items"].numpy()


def with_head(parts: dict[str, Any], path: Path) -> NeuralPredictor:
    """`parts` are the other fields of the predictor."""
    head, encoder, embeddings = _weights(path), parts["encoder"], parts["embeddings"]
    trained = head.pop("trained_items").numpy()
    entities = embeddings and EntityEmbedding(embeddings.table.width, encoder.width, len(trained))
    model = MBoE(parts["recipe"], encoder.network, len(parts["labels"].names), entities)
    model.load_state_dict(encoder.network.state_dict(prefix="encoder.") | head)
    return NeuralPredictor(**parts, model=model.to(parts["device"]), trained_items=trained)


def halve(path: Path) -> None:
    """Rewrite a file's matrices in half precision. They are loaded in full precision as before."""
    weights = {
        name: value.half() if value.is_floating_point() and value.dim() > 1 else value.clone()
        for name, value in _weights(path).items()
    }
    path.unlink()
    save_file(weights, path, {"format": "pt"})
