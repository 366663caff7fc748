"""From a window's token states to its vector, as a sentence encoder's own configuration says."""

import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mboe_core.errors import MboeError
from mboe_train.hub import encoder_file

MODULES = "modules.json"
# By the name of its switch in sentence-transformers' configuration, in the order in which that joins them.
_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = {layer.__name__: layer for layer in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)}


def _pooled(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """`states` are [windows, tokens, d], and `mask` is [windows, tokens, 1]."""
    places = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)[:, None]
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states)), places[..., 0].argmax(1)]
    if mode == "max":
        return states.masked_fill(mask == 0, -1e9).amax(1)
    weights = places if mode == "weightedmean" else mask
    total = weights.sum(1).clamp(min=1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class Pooling(nn.Module):
    """Its dense layers are never trained."""

    def __init__(self, modes: list[str], dense: list[nn.Module] | None = None, skipped: int = 0) -> None:
        super().__init__()
        self.modes = modes
        self.dense = nn.Sequential(*dense or ()).requires_grad_(False)
        self.skipped = skipped  # the tokens of a prompt that does not count

    def width(self, hidden: int) -> int:
        layers = [layer for layer in self.dense if isinstance(layer, nn.Linear)]
        return layers[-1].out_features if layers else hidden * len(self.modes)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        counted = mask * (torch.arange(mask.shape[1], device=mask.device) >= self.skipped)
        pooled = [_pooled(mode, states.float(), counted[..., None]) for mode in self.modes]
        vectors: Tensor = self.dense(torch.cat(pooled, dim=1))
        return vectors


@dataclass
class SentenceConfig:
    """What sentence-transformers keeps beside a network."""

    name: str | Path
    files: dict[str, bytes] = field(default_factory=dict)  # all that was read, to be saved with a model
    modes: list[str] = field(default_factory=list)
    dense: list[nn.Module] = field(default_factory=list)
    pools_prompt: bool = True
    prompt: str = ""
    max_length: int | None = None
    lower_case: bool = False

    def _bytes(self, file: str) -> bytes | None:
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise MboeError(f"The {MODULES} of {self.name} names {file}, which is outside it. Use another encoder.")
        if path := encoder_file(self.name, file):
            self.files[file] = path.read_bytes()
        return self.files.get(file)

    def _json(self, file: str) -> Any:
        return json.loads(self._bytes(file) or "{}")

    def _unsupported(self, what: str) -> MboeError:
        return MboeError(f"The encoder {self.name} has {what}, which mboe does not run. Use another encoder.")

    def _add_pooling(self, folder: str) -> None:
        config = self._json(f"{folder}/config.json")
        named = config.get("pooling_mode") or [
            mode for switch, mode in _MODES.items() if config.get(f"pooling_mode_{switch}")
        ]
        self.modes = [named] if isinstance(named, str) else named
        self.pools_prompt = config.get("include_prompt", True)
        if not self.modes or not set(self.modes) <= set(_MODES.values()):
            raise self._unsupported(f"the pooling {self.modes}")

    def _add_dense(self, folder: str) -> None:
        config = self._json(f"{folder}/config.json")
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS:
            raise self._unsupported(f"the activation {activation}")
        if not (weights := self._bytes(f"{folder}/model.safetensors")):
            raise self._unsupported("a dense layer that is not saved as safetensors")
        layer = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
        layer.load_state_dict(
            {name.removeprefix("linear."): value for name, value in safetensors.torch.load(weights).items()}
        )
        self.dense += [layer, _ACTIVATIONS[activation]()]

    @classmethod
    def read(cls, name: str | Path) -> "SentenceConfig":
        """It is empty for an encoder that has none."""
        config = cls(name)
        if not (modules := config._json(MODULES)):
            return config
        for module in modules:
            kind = module["type"].rpartition(".")[2]
            if kind == "Pooling":
                config._add_pooling(module["path"])
            elif kind == "Dense":
                config._add_dense(module["path"])
            # The linear model normalises every vector, and the network has no use for a length of 1.
            elif kind not in ("Transformer", "Normalize"):
                raise config._unsupported(f"a module {kind}")
        reading = config._json("sentence_bert_config.json")
        about = config._json("config_sentence_transformers.json")
        config.max_length = reading.get("max_seq_length")
        config.lower_case = bool(reading.get("do_lower_case"))
        prompts = {key.lower(): prompt for key, prompt in (about.get("prompts") or {}).items()}
        config.prompt = prompts.get("classification") or prompts.get(str(about.get("default_prompt_name")).lower(), "")
        return config

    def save(self, folder: Path) -> None:
        for file, contents in self.files.items():
            (folder / file).parent.mkdir(exist_ok=True, parents=True)
            (folder / file).write_bytes(contents)
