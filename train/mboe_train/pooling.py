"""Pool an encoder's token states into one vector, as sentence-transformers would, without depending on that library.

A sentence-transformers model lists its steps in `modules.json`: the transformer, a pooling, and perhaps dense layers.
`SentenceConfig` reads those files, and `Pooling` runs the steps after the transformer. A window is as much of a text
as the encoder reads in one pass.
"""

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
# Each pooling mode, by the suffix of its `pooling_mode_*` key in the configuration. When several are on,
# sentence-transformers concatenates their vectors in this order.
_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = {layer.__name__: layer for layer in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)}


def _pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """Pool `states` [windows, tokens, d] into [windows, d]. `mask` [windows, tokens, 1] is 0 for tokens to ignore.

    The mode "cls" takes the first token whatever the mask says. That is safe because mboe pads on the right.
    """
    # Each token's position, counted from 1, or 0 if the token is ignored.
    positions = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)[:, None]
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        last_tokens = positions[..., 0].argmax(1)
        return states[torch.arange(len(states)), last_tokens]
    if mode == "max":
        return states.masked_fill(mask == 0, -1e9).amax(1)
    weights = positions if mode == "weightedmean" else mask
    total_weight = weights.sum(1).clamp(min=1)
    divisor = total_weight.sqrt() if mode == "mean_sqrt_len_tokens" else total_weight
    return (states * weights).sum(1) / divisor


class Pooling(nn.Module):
    """Pools token states in each of `modes`, concatenates the results, and applies any (frozen) dense layers."""

    def __init__(self, modes: list[str], dense: list[nn.Module] | None = None, skipped: int = 0) -> None:
        super().__init__()
        self.modes = modes
        # With no layers, the `Sequential` returns its input unchanged.
        self.dense = nn.Sequential(*(dense or ())).requires_grad_(False)
        self.skipped = skipped  # how many leading tokens to leave out of the pooling, because they are a prompt

    def width(self, hidden: int) -> int:
        """Return the width of the pooled vector, for token states of width `hidden`."""
        layers = [layer for layer in self.dense if isinstance(layer, nn.Linear)]
        return layers[-1].out_features if layers else hidden * len(self.modes)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """Pool `states` [windows, tokens, d] under the attention `mask` [windows, tokens], giving [windows, width]."""
        pooling_mask = mask * (torch.arange(mask.shape[1], device=mask.device) >= self.skipped)
        pooled = [_pool(mode, states.float(), pooling_mask[..., None]) for mode in self.modes]
        vectors: Tensor = self.dense(torch.cat(pooled, dim=1))
        return vectors


@dataclass
class SentenceConfig:
    """The configuration that sentence-transformers saves beside a transformer. `read` fills it in."""

    name: str | Path  # the encoder's Hub id or folder
    files: dict[str, bytes] = field(default_factory=dict)  # every file that was read, by relative path, for `save`
    modes: list[str] = field(default_factory=list)  # the pooling modes, which are values of _MODES
    dense: list[nn.Module] = field(default_factory=list)  # the layers and activations after the pooling
    pools_prompt: bool = True  # whether the prompt's tokens take part in the pooling
    prompt: str = ""  # put before every text, such as "query: "
    max_length: int | None = None  # in tokens
    lower_case: bool = False

    def _read_file(self, file: str) -> bytes | None:
        """Return the contents of one of the encoder's files, or None if it is missing, and keep them for `save`."""
        # The path may come from the encoder's `modules.json`, which must not lead to other files on this machine.
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise MboeError(f"The {MODULES} of {self.name} names {file}, which is outside it. Use another encoder.")
        if path := encoder_file(self.name, file):  # a Hub model's file is downloaded, unless it is cached
            self.files[file] = path.read_bytes()
        return self.files.get(file)

    def _read_json(self, file: str) -> Any:
        """Parse one of the encoder's JSON files. A missing file gives an empty dict."""
        return json.loads(self._read_file(file) or "{}")

    def _unsupported(self, what: str) -> MboeError:
        return MboeError(f"The encoder {self.name} has {what}, which mboe does not run. Use another encoder.")

    def _add_pooling(self, folder: str) -> None:
        """Read the settings of the Pooling module that is saved in `folder`."""
        config = self._read_json(f"{folder}/config.json")
        # The modes are given either by name, or as a boolean key for each.
        modes = config.get("pooling_mode")
        if not modes:
            modes = [mode for suffix, mode in _MODES.items() if config.get(f"pooling_mode_{suffix}")]
        self.modes = [modes] if isinstance(modes, str) else modes
        self.pools_prompt = config.get("include_prompt", True)
        if not self.modes or not set(self.modes) <= set(_MODES.values()):
            raise self._unsupported(f"the pooling {self.modes}")

    def _add_dense(self, folder: str) -> None:
        """Load the Dense module that is saved in `folder`, and append its linear layer and activation to `dense`."""
        config = self._read_json(f"{folder}/config.json")
        # The file has the class's full path, such as "torch.nn.modules.activation.Tanh".
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS:
            raise self._unsupported(f"the activation {activation}")
        if not (weights := self._read_file(f"{folder}/model.safetensors")):
            raise self._unsupported("a dense layer that is not saved as safetensors")
        layer = nn.Linear(config["in_features"], config["out_features"], bias=config.get("bias", True))
        layer.load_state_dict(
            {name.removeprefix("linear."): value for name, value in safetensors.torch.load(weights).items()}
        )
        self.dense += [layer, _ACTIVATIONS[activation]()]

    @classmethod
    def read(cls, name: str | Path) -> "SentenceConfig":
        """Read an encoder's configuration. An encoder without `modules.json` gets an empty one."""
        config = cls(name)
        if not (modules := config._read_json(MODULES)):
            return config
        for module in modules:
            kind = module["type"].rpartition(".")[2]  # "sentence_transformers.models.Dense" gives "Dense"
            if kind == "Pooling":
                config._add_pooling(module["path"])
            elif kind == "Dense":
                config._add_dense(module["path"])
            # Normalize is skipped: the linear model normalises every vector itself, and the network does not need it.
            elif kind not in ("Transformer", "Normalize"):
                raise config._unsupported(f"a module {kind}")
        input_settings = config._read_json("sentence_bert_config.json")
        prompt_settings = config._read_json("config_sentence_transformers.json")
        config.max_length = input_settings.get("max_seq_length")
        config.lower_case = bool(input_settings.get("do_lower_case"))
        # An encoder may have a prompt for each kind of task. Prefer the one for classification to its default.
        prompts = {key.lower(): prompt for key, prompt in (prompt_settings.get("prompts") or {}).items()}
        default_prompt_name = str(prompt_settings.get("default_prompt_name")).lower()
        config.prompt = prompts.get("classification") or prompts.get(default_prompt_name, "")
        return config

    def save(self, folder: Path) -> None:
        """Write the files that were read into `folder`, so that `read` finds the same configuration there."""
        for file, contents in self.files.items():
            (folder / file).parent.mkdir(exist_ok=True, parents=True)
            (folder / file).write_bytes(contents)
