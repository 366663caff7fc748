"""Load a Hugging Face encoder, and encode documents of any length with it.

A document is cut into windows that do not overlap. A window is one input of the encoder: the opening special tokens,
any prompt, a stretch of the text, and the closing special tokens. A document's tokens are kept as one array that has
its windows one after another, and only the last window may be short. Its vector is the mean of its windows' vectors.
"""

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
from mboe_train.devices import for_inference, within_memory
from mboe_train.hub import loading
from mboe_train.pooling import Pooling, SentenceConfig
from mboe_train.tokenising import token_ids

# When only the first windows are read, a text is first cut to this many characters for each token that is needed.
# That saves tokenising the rest, and the average token is far shorter.
MAX_CHARACTERS_PER_TOKEN = 32
BATCH_TOKENS = 1024
BATCH_TOKENS_ON_GPU = 16_384
# The tokens in a window, unless the encoder's limit is lower or the user asks for another length.
DEFAULT_LENGTH = 512

# A function from token ids and their attention mask, both [windows, tokens], to vectors [windows, width].
EncodeBatch = Callable[[Tensor, Tensor], Tensor]


def checked_tokenizer(name: str | Path) -> Any:
    """Load an encoder's tokenizer, and raise an `MboeError` if it or the configuration shows an unsuitable encoder.

    The weights are not loaded. This also silences the warnings and progress bars of `transformers`, process-wide.
    """
    # The report of unused pre-training heads alarms users, and says nothing that matters here.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(name):  # turns any failure into an `MboeError`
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
    """A transformer with its tokenizer and its pooling, which turns documents into vectors."""

    network: Any  # a model of the library `transformers`
    tokenizer: Any
    config: SentenceConfig  # empty unless the encoder is a sentence-transformers model
    default_pooling: str  # the pooling mode to use if `config` names none
    max_length: int | None  # the window length that the user asked for; `length` is the one in effect

    @classmethod
    def load(cls, name: str | Path, default_pooling: str = "mean", max_length: int | None = None) -> "Encoder":
        """Load an encoder from a Hub id or a folder, in full precision."""
        tokenizer = checked_tokenizer(name)
        with loading(name):
            # By default, transformers fetches kernels from the Hub at the first step on CUDA.
            network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False)
            return cls(network, tokenizer, SentenceConfig.read(name), default_pooling, max_length)

    def without_config(self) -> "Encoder":
        """Return a copy that ignores the sentence-transformers configuration: its pooling, prompt and so on."""
        return replace(self, config=SentenceConfig(name=self.config.name))

    def save(self, path: Path) -> None:
        """Save the network, the tokenizer and the configuration in a folder that `load` can read."""
        # The network's `save_pretrained` writes only on rank 0 of a distributed run. This must work in any process.
        self.network.config.save_pretrained(path)
        save_model(self.network, str(path / "model.safetensors"), metadata={"format": "pt"})
        self.tokenizer.save_pretrained(path)
        self.config.save(path)

    @cached_property
    def _prefix_and_suffix(self) -> tuple[list[int], list[int]]:
        """The token ids before a window's text (such as [CLS] and the prompt), and those after it (such as [SEP])."""
        # Tokenising any word shows which special tokens the tokenizer puts around a text.
        probe = self.tokenizer("a", return_special_tokens_mask=True)
        ids = probe["input_ids"]
        is_special = probe["special_tokens_mask"]
        text_start = is_special.index(0)
        text_stop = len(ids) - is_special[::-1].index(0)
        # The prompt is tokenised apart from the text, so a space at its end could become a token of its own.
        prompt = self.tokenizer(self.config.prompt.rstrip(), add_special_tokens=False)["input_ids"]
        return ids[:text_start] + prompt, ids[text_stop:]

    @cached_property
    def pooling(self) -> Pooling:
        """The module that turns a window's token states into its vector."""
        # If the prompt is not to be pooled, the pooling skips the whole prefix, with its special tokens.
        skipped = len(self._prefix_and_suffix[0]) if self.config.prompt and not self.config.pools_prompt else 0
        # It concatenates the result of each mode, such as "mean" or "cls", and then applies any dense layers.
        return Pooling(self.config.modes or [self.default_pooling], self.config.dense, skipped)

    @property
    def is_sentence_encoder(self) -> bool:
        """Whether its vectors are useful before fine-tuning. Only such encoders come with pooling modes."""
        return bool(self.config.modes)

    @property
    def width(self) -> int:
        """The number of dimensions of a document's vector."""
        return self.pooling.width(self.network.config.hidden_size)

    @cached_property
    def length(self) -> int:
        """The number of tokens in a full window, including the special tokens and the prompt.

        It is the user's `max_length`, or else DEFAULT_LENGTH or the configuration's limit, whichever is lower. That is
        then cut to what the tokenizer and the network's position embeddings allow.
        """
        requested = self.max_length or min(self.config.max_length or DEFAULT_LENGTH, DEFAULT_LENGTH)
        usable_positions = getattr(self.network.config, "max_position_embeddings", requested)
        # RoBERTa-like models number their positions from after the padding index, so the first ones are unusable.
        padding_index = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        if padding_index is not None:
            usable_positions -= padding_index + 1
        return int(min(requested, self.tokenizer.model_max_length, usable_positions))

    def _text_tokens(self, texts: Sequence[str], max_windows: int | None) -> tuple[list[Array], int]:
        """Tokenise the texts without special tokens, at least as far as their first `max_windows` windows.

        Return each text's token ids, and the number of such tokens that fit in one window.
        """
        prefix, suffix = self._prefix_and_suffix
        capacity = self.length - len(prefix) - len(suffix)
        if capacity < 1:
            raise MboeError(f"A window of {self.length} tokens has no room for text. Raise --max-length.")
        if max_windows is not None:
            texts = [text[: max_windows * self.length * MAX_CHARACTERS_PER_TOKEN] for text in texts]
        if self.config.lower_case:
            texts = [text.lower() for text in texts]
        # Use the underlying `tokenizers.Tokenizer`, which keeps any truncation and padding that were set earlier.
        backend = self.tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        return token_ids(backend, texts), capacity

    def in_windows(self, texts: Sequence[str], max_windows: int | None) -> tuple[list[Array], int]:
        """Tokenise each text into its first `max_windows` windows, or into all of them if that is None.

        Return an array for each text, which has its windows one after another, and the number of texts that were
        truncated. An empty text gets one window.
        """
        prefix, suffix = self._prefix_and_suffix
        text_tokens, capacity = self._text_tokens(texts, max_windows)
        windowed = []
        for ids in text_tokens:
            starts = range(0, max(len(ids), 1), capacity)[:max_windows]
            parts: list[Any] = []
            for start in starts:
                parts += [prefix, ids[start : start + capacity], suffix]
            windowed.append(np.concatenate(parts).astype(np.int32))
        truncated = sum(len(ids) > max_windows * capacity for ids in text_tokens) if max_windows else 0
        return windowed, truncated

    def part_read(self, text: str, max_windows: int | None) -> float:
        """Estimate the share of the text, from 0 to 1, that lies in its first `max_windows` windows."""
        if not (max_windows and text):
            return 1.0
        (ids,), capacity = self._text_tokens([text], max_windows)
        # `_text_tokens` tokenised only the start of a long text, and the windows hold only some of those tokens.
        share_tokenised = min(max_windows * self.length * MAX_CHARACTERS_PER_TOKEN / len(text), 1)
        share_of_tokens_read = min(max_windows * capacity / max(len(ids), 1), 1)
        return share_tokenised * share_of_tokens_read

    def windows_of(self, tokens: Array) -> list[Array]:
        """Split one document's array from `in_windows` into its windows."""
        return [tokens[start : start + self.length] for start in range(0, max(len(tokens), 1), self.length)]

    def spread_windows(self, tokens: Array, count: int) -> Array:
        """Cut one document's array from `in_windows` down to `count` windows that are spread evenly over it."""
        windows = self.windows_of(tokens)
        if len(windows) <= count:
            return tokens
        # Divide the document into equal parts, and take the window in the middle of each. The last window, which may be
        # short, is left out.
        middles = ((np.arange(count) + 0.5) * (len(windows) - 1) / count).astype(int)
        return np.concatenate([windows[index] for index in middles])

    def scrambled(self, tokens: Array, random: np.random.Generator) -> Array:
        """Return a document's first window, with tokens drawn evenly from the vocabulary in place of its text."""
        prefix, suffix = self._prefix_and_suffix
        window = tokens[: self.length].copy()
        text = slice(len(prefix), len(window) - len(suffix))
        window[text] = random.integers(self.tokenizer.vocab_size, size=len(window[text]))
        return window

    def _encode_batch(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Run the network and the pooling on a padded batch [windows, tokens], giving [windows, width]."""
        states = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        vectors: Tensor = self.pooling(states, mask)
        return vectors

    @torch.inference_mode()
    def window_vectors(
        self, windows: Sequence[Array], device: torch.device, read: EncodeBatch | None, is_exact: bool
    ) -> Array:
        """Return each window's vector, [windows, width].

        Windows of similar length are batched together, so that little padding is needed. The network and the pooling
        must already be on `device`.
        """
        encode_batch = read or self._encode_batch
        token_budget = BATCH_TOKENS if device.type == "cpu" else BATCH_TOKENS_ON_GPU
        longest_first = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
        vectors = np.empty((len(windows), self.width), np.float32)
        done = 0
        while done < len(longest_first):
            padded_length = max(len(windows[longest_first[done]]), 1)
            batch_size = max(token_budget // padded_length, 1)
            batch = longest_first[done : done + batch_size]
            ids, mask = self.pad([windows[index] for index in batch], device)
            # `within_memory` adds this advice to an out-of-memory error. `for_inference` chooses the precision.
            with within_memory(device, "Use --device cpu."), for_inference(device, is_exact):
                vectors[batch] = encode_batch(ids, mask).float().cpu().numpy()
            done += len(batch)
        return vectors

    def vectors(
        self, tokens: Sequence[Array], device: torch.device, read: EncodeBatch | None = None, is_exact: bool = True
    ) -> Array:
        """Return each document's vector, [documents, width]: the mean of its windows' vectors, weighted by length.

        `tokens` has an array from `in_windows` for each document. `read` replaces the encoder's own forward pass and
        pooling. Unless `is_exact`, a CPU may use bfloat16. This moves the network to `device`, and leaves it in
        evaluation mode.
        """
        self.network.to(device).eval()
        self.pooling.to(device)
        by_document = list(map(self.windows_of, tokens))
        windows = [window for parts in by_document for window in parts]
        first_windows = np.cumsum([0, *map(len, by_document)])[:-1]  # where each document starts in `windows`
        lengths = np.array([max(len(window), 1) for window in windows], np.float32)[:, None]
        # `reduceat` sums the rows from each of those starts to the next, which gives a row for each document.
        sums = np.add.reduceat(lengths * self.window_vectors(windows, device, read, is_exact), first_windows)
        return np.asarray(sums / np.add.reduceat(lengths, first_windows))

    def pad(self, windows: Sequence[Array], device: torch.device) -> tuple[Tensor, Tensor]:
        """Pad the windows to one length. Return the token ids and the attention mask, both [windows, tokens]."""
        lengths = np.array([len(row) for row in windows])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id, np.int64)
        ids[mask] = np.concatenate(windows)
        mask[:, 0] = True  # even an empty window needs a token to attend to
        return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device, torch.long)
