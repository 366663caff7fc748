"""Hugging Face encoders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_model

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_train.devices import for_prediction, within_memory

# Tokenising a long document only to cut it is slow, and no token is anywhere near this long on average.
MAX_CHARACTERS_PER_TOKEN = 32
BATCH_TOKENS = 2048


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
            # Left alone, transformers fetches kernels from the Hub at the first step on CUDA.
            return cls(transformers.AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False), tokenizer)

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

    def in_windows(self, texts: Sequence[str], max_length: int, most: int) -> tuple[list[list[int]], int]:
        """The tokens of each text's first windows, one window after another, and how many texts go on past them."""
        limit, tokens, windows = self.token_limit(max_length), [list[int]() for _ in texts], [0] * len(texts)
        starts = [text[: most * limit * MAX_CHARACTERS_PER_TOKEN] for text in texts]
        if starts:
            read = self.tokenizer(starts, truncation=True, max_length=limit, return_overflowing_tokens=True)
            for at, window in zip(read["overflow_to_sample_mapping"], read["input_ids"], strict=True):
                tokens[at] += window if windows[at] < most else []
                windows[at] += 1
        return tokens, sum(count > most for count in windows)

    def part_read(self, text: str, max_length: int, most: int) -> float:
        """The share of the characters that lie in the first windows."""
        limit = self.token_limit(max_length)
        start = text[: most * limit * MAX_CHARACTERS_PER_TOKEN]
        read = self.tokenizer(
            [start], truncation=True, max_length=limit, return_overflowing_tokens=True, return_offsets_mapping=True
        )
        if len(read["input_ids"]) <= most:
            return len(start) / len(text) if text else 1.0
        return float(max(stop for _, stop in read["offset_mapping"][most - 1]) / len(text))

    def split_windows(self, tokens: Sequence[Array], max_length: int) -> tuple[list[Array], Array]:
        """The windows that `in_windows` joined, and for each text the share that each window has in it."""
        limit = self.token_limit(max_length)
        own = [[row[start : start + limit] for start in range(0, max(len(row), 1), limit)] for row in tokens]
        windows = [window for parts in own for window in parts]
        shares = np.zeros((len(own), len(windows)), np.float32)
        owners = np.repeat(np.arange(len(own)), list(map(len, own)))
        shares[owners, np.arange(len(windows))] = [max(len(window), 1) for window in windows]
        return windows, shares / shares.sum(1, keepdims=True)

    @torch.inference_mode()
    def mean_states(self, tokens: Sequence[Any], device: torch.device, precision: Any = for_prediction) -> Array:
        """The mean of each row's final hidden states, which is a sentence encoder's vector."""
        self.network.to(device).eval()
        order = sorted(range(len(tokens)), key=lambda at: -len(tokens[at]))
        vectors, done = np.empty((len(tokens), self.width), np.float32), 0
        while done < len(order):
            batch = order[done : done + max(BATCH_TOKENS // max(len(tokens[order[done]]), 1), 1)]
            ids, mask = self.pad([tokens[at] for at in batch], device)
            with within_memory(device, "Use --device cpu."), precision(device):
                states = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
            vectors[batch] = ((states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu().numpy()
            done += len(batch)
        return vectors

    def pad(self, tokens: Sequence[list[int] | Array], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Token ids and their attention mask."""
        lengths = np.array([len(row) for row in tokens])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id, np.int64)
        ids[mask] = np.concatenate(tokens)
        mask[:, 0] = True
        return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device, torch.long)
