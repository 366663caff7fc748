"""Hugging Face encoders, and the device that runs them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_model

from mboe_core.artifacts import file_record
from mboe_core.errors import MboeError
from mboe_core.machine import thread_limit
from mboe_core.mapped import Array

# Tokenising a long document only to cut it is slow, and no token is anywhere near this long on average.
MAX_CHARACTERS_PER_TOKEN = 32


def choose_device(name: str | None) -> torch.device:
    """The device to work on. Torch's threads are kept within a container's quota, which it does not notice."""
    if (threads := thread_limit()) and threads < torch.get_num_threads():
        torch.set_num_threads(threads)
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    chosen = name or best
    if chosen == "cuda" and "LOCAL_RANK" in os.environ:
        chosen = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError) as error:
        raise MboeError(f"The device {chosen!r} is not available. Use '{best}', or leave out --device.") from error


def precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision: on CUDA, and on a CPU that has bfloat16 instructions."""
    if device.type != "cuda":
        is_native = torch.cpu.get_capabilities().get("avx512_bf16")
        return torch.bfloat16 if device.type == "cpu" and is_native else None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, precision(device)) if precision(device) else nullcontext()


def encoder_identity(name: str) -> list[Any]:
    """A model's id, or a folder with what changes when its files do."""
    return [name, *(file_record(file) for file in sorted(Path(name).glob("*")) if file.is_file())]


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each of the libraries underneath has its own kinds
        raise MboeError(
            f"Cannot load the encoder {str(name)!r}: {str(error).strip().partition(chr(10))[0]} "
            "Give a model id on huggingface.co, or a folder that `save_pretrained` wrote."
        ) from error


def checked_tokenizer(name: str | Path) -> Any:
    """An encoder's tokenizer. This refuses all that can be refused without reading the weights."""
    # The report of unused pre-training heads alarms users, and says nothing that matters here.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if str(name).startswith(("/", ".", "~")) and not Path(name).is_dir():
        raise MboeError(f"Cannot load the encoder {name}: there is no such folder. Check the path.")
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if config.is_encoder_decoder or tokenizer.pad_token is None:
        raise MboeError(f"{name} is not a BERT-like text encoder. Use one such as xlm-roberta-base.")
    # Without a tokenizer's files, transformers makes one that reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise MboeError(f"The encoder {name} has no vocabulary. Save its tokenizer there with `save_pretrained`.")
    tokenizer.padding_side = "right"
    return tokenizer


@dataclass(frozen=True)
class Encoder:
    network: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str | Path) -> "Encoder":
        tokenizer = checked_tokenizer(name)
        with _loading(name):
            return cls(transformers.AutoModel.from_pretrained(name, dtype=torch.float32), tokenizer)

    def save(self, path: Path) -> None:
        # The network's own `save_pretrained` writes only on rank 0, and any process may start a table of vectors.
        self.network.config.save_pretrained(path)
        save_model(self.network, str(path / "model.safetensors"), {"format": "pt"})
        self.tokenizer.save_pretrained(path)

    @property
    def width(self) -> int:
        return int(self.network.config.hidden_size)

    def token_limit(self, wanted: int) -> int:
        positions = getattr(self.network.config, "max_position_embeddings", wanted)
        # RoBERTa and its kin number positions from after the padding token.
        padding = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        return int(min(wanted, self.tokenizer.model_max_length, positions - (0 if padding is None else padding + 1)))

    def tokenise(self, texts: Sequence[str], max_length: int) -> list[list[int]]:
        limit = self.token_limit(max_length)
        starts = [text[: limit * MAX_CHARACTERS_PER_TOKEN] for text in texts]
        return self.tokenizer(starts, truncation=True, max_length=limit)["input_ids"] if starts else []

    def pad(self, tokens: Sequence[list[int] | Array], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Token ids and their attention mask."""
        lengths = np.array([len(row) for row in tokens])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id, np.int64)
        ids[mask] = np.concatenate(tokens)
        mask[:, 0] = True
        return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device, torch.long)
