"""Hugging Face encoders, and how they read a document of any length, in windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_model
from torch import Tensor

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_train.devices import for_prediction, within_memory
from mboe_train.hub import loading
from mboe_train.pooling import Pooling, SentenceConfig
from mboe_train.tokenising import token_ids

# Tokenising a long document only to cut it is slow, and no token is anywhere near this long on average.
MAX_CHARACTERS_PER_TOKEN = 32
BATCH_TOKENS = 1024
BATCH_TOKENS_ON_GPU = 16_384
USUAL_LENGTH = 512  # for an encoder that states none of its own

Read = Callable[[Tensor, Tensor], Tensor]  # from token ids and their mask to each window's vector


def checked_tokenizer(name: str | Path) -> Any:
    """An encoder's tokenizer. This refuses all that can be refused without reading the weights."""
    # The report of unused pre-training heads alarms users, and says nothing that matters here.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(name):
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
    """A document's tokens are its windows, one after another, each with its own special tokens and prompt."""

    network: Any
    tokenizer: Any
    config: SentenceConfig
    plain_pooling: str  # where the configuration has none
    wanted_length: int | None

    @classmethod
    def load(cls, name: str | Path, plain_pooling: str = "mean", max_length: int | None = None) -> "Encoder":
        tokenizer = checked_tokenizer(name)
        with loading(name):
            # Left alone, transformers fetches kernels from the Hub at the first step on CUDA.
            network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False)
            return cls(network, tokenizer, SentenceConfig.read(name), plain_pooling, max_length)

    def without_config(self) -> "Encoder":
        return replace(self, config=SentenceConfig(self.config.name))

    def save(self, path: Path) -> None:
        # The network's own `save_pretrained` writes only on rank 0, and any process may start a table of vectors.
        self.network.config.save_pretrained(path)
        save_model(self.network, str(path / "model.safetensors"), {"format": "pt"})
        self.tokenizer.save_pretrained(path)
        self.config.save(path)

    @cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The tokens before and after a window's own."""
        marked = self.tokenizer("a", return_special_tokens_mask=True)
        ids = marked["input_ids"]
        is_special = marked["special_tokens_mask"]
        prompt = self.tokenizer(self.config.prompt.rstrip(), add_special_tokens=False)["input_ids"]
        return ids[: is_special.index(0)] + prompt, ids[len(ids) - is_special[::-1].index(0) :]

    @cached_property
    def pooling(self) -> Pooling:
        skipped = len(self._frame[0]) if self.config.prompt and not self.config.pools_prompt else 0
        return Pooling(self.config.modes or [self.plain_pooling], self.config.dense, skipped)

    @property
    def width(self) -> int:
        return self.pooling.width(self.network.config.hidden_size)

    @cached_property
    def length(self) -> int:
        """The tokens of a full window."""
        wanted = self.wanted_length or min(self.config.max_length or USUAL_LENGTH, USUAL_LENGTH)
        positions = getattr(self.network.config, "max_position_embeddings", wanted)
        # RoBERTa and its kin number positions from after the padding token.
        padding = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        return int(min(wanted, self.tokenizer.model_max_length, positions - (0 if padding is None else padding + 1)))

    def _own_tokens(self, texts: Sequence[str], most: int | None) -> tuple[list[Array], int]:
        """Each text's tokens, at least as far as its first `most` windows, and how many a window has room for."""
        if (room := self.length - sum(map(len, self._frame))) < 1:
            raise MboeError(f"A window of {self.length} tokens has no room for text. Raise --max-length.")
        starts = [text[: most and most * self.length * MAX_CHARACTERS_PER_TOKEN] for text in texts]
        starts = [text.lower() for text in starts] if self.config.lower_case else starts
        backend = self.tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        return token_ids(backend, starts), room

    def in_windows(self, texts: Sequence[str], most: int | None) -> tuple[list[Array], int]:
        """The tokens of each text's first windows, and how many texts go on past them. None is all the windows."""
        (before, after) = self._frame
        (rows, room) = self._own_tokens(texts, most)
        tokens = []
        for row in rows:
            starts = range(0, max(len(row), 1), room)[:most]
            parts = [part for start in starts for part in (before, row[start : start + room], after)]
            tokens.append(np.concatenate(parts).astype(np.int32))
        return tokens, sum(len(row) > most * room for row in rows) if most else 0

    def part_read(self, text: str, most: int | None) -> float:
        """About what share of the text lies in the first windows."""
        if not (most and text):
            return 1.0
        (row,), room = self._own_tokens([text], most)
        tokenised = min(most * self.length * MAX_CHARACTERS_PER_TOKEN / len(text), 1)
        return tokenised * min(most * room / max(len(row), 1), 1)

    def windows_of(self, tokens: Array) -> list[Array]:
        return [tokens[start : start + self.length] for start in range(0, max(len(tokens), 1), self.length)]

    def _read(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        vectors: Tensor = self.pooling(states, mask)
        return vectors

    @torch.inference_mode()
    def window_vectors(self, windows: Sequence[Array], device: torch.device, read: Read | None = None) -> Array:
        order = sorted(range(len(windows)), key=lambda at: -len(windows[at]))
        vectors = np.empty((len(windows), self.width), np.float32)
        done = 0
        at_once = BATCH_TOKENS if device.type == "cpu" else BATCH_TOKENS_ON_GPU
        while done < len(order):
            batch = order[done : done + max(at_once // max(len(windows[order[done]]), 1), 1)]
            ids, mask = self.pad([windows[at] for at in batch], device)
            with within_memory(device, "Use --device cpu."), for_prediction(device):
                vectors[batch] = (read or self._read)(ids, mask).float().cpu().numpy()
            done += len(batch)
        return vectors

    def vectors(self, tokens: Sequence[Array], device: torch.device, read: Read | None = None) -> Array:
        """For each document, the mean of its windows' vectors, each weighed by its length."""
        self.network.to(device).eval()
        self.pooling.to(device)
        by_document = list(map(self.windows_of, tokens))
        windows = [window for parts in by_document for window in parts]
        firsts = np.cumsum([0, *map(len, by_document)])[:-1]
        sizes = np.array([max(len(window), 1) for window in windows], np.float32)[:, None]
        sums = np.add.reduceat(sizes * self.window_vectors(windows, device, read), firsts)
        return np.asarray(sums / np.add.reduceat(sizes, firsts))

    def pad(self, windows: Sequence[Array], device: torch.device) -> tuple[Tensor, Tensor]:
        """Token ids and their attention mask."""
        lengths = np.array([len(row) for row in windows])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id, np.int64)
        ids[mask] = np.concatenate(windows)
        mask[:, 0] = True
        return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device, torch.long)
