"""Making entity vectors as the first release did: by mean pooling of a transformer's final hidden states.

A *table* of entity vectors is filled on demand, from each entity's text. A trained classifier depends on its table's
vectors, and making them all again by the current method would take days. So a table from the first release keeps its
network, and goes on being filled this way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, needs_extra

TEXTS_AT_ONCE = 32


@dataclass
class NetworkEncoder:
    """Encodes texts with the Hugging Face model that is saved at `path`. `device` is a torch device, a name or None."""

    path: Path
    max_tokens: int
    device: Any

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The tokenizer and the network, loaded on first use."""
        with needs_extra("train"):  # If an import fails, the error says to install mboe's `train` extra.
            import torch
            import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.path, padding_side="right")
            # Without `use_kernels=False`, transformers would fetch kernels from the Hub when it first runs on CUDA.
            network = transformers.AutoModel.from_pretrained(self.path, dtype=torch.float32, use_kernels=False)
        except Exception as error:  # Each of the libraries underneath raises its own kinds of error.
            raise MboeError(f"{self.path} is missing or damaged. Copy the embeddings again.") from error
        return tokenizer, network.eval()

    def _token_limit(self) -> int:
        """Return the most tokens to read of a text: the lowest of the table's, tokenizer's and network's limits."""
        tokenizer, network = self._loaded
        positions = getattr(network.config, "max_position_embeddings", self.max_tokens)
        # RoBERTa and its kin number positions from after the padding token.
        padding_index = getattr(getattr(network, "embeddings", None), "padding_idx", None)
        unusable_positions = 0 if padding_index is None else padding_index + 1
        return int(min(self.max_tokens, tokenizer.model_max_length, positions - unusable_positions))

    def encode(self, texts: Sequence[str]) -> Array:
        """Return a float32 vector for each text [texts, hidden size]: the mean of its tokens' final hidden states."""
        tokenizer, network = self._loaded  # This comes before the imports, since it explains a missing torch.
        import torch

        from mboe_core.runtime.devices import choose_device

        device = choose_device(self.device)
        if device.type == "cuda":
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        vectors = np.empty((len(texts), network.config.hidden_size), np.float32)
        # Texts of similar lengths share a batch, which saves padding.
        by_length = np.argsort([len(text) for text in texts], kind="stable")
        network.to(device)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = by_length[start : start + TEXTS_AT_ONCE]
            options = {"truncation": True, "max_length": self._token_limit(), "padding": True, "return_tensors": "pt"}
            tokens = tokenizer([texts[index] for index in batch], **options).to(device)
            mask = tokens["attention_mask"]
            with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
                states = network(input_ids=tokens["input_ids"], attention_mask=mask).last_hidden_state
            sums = (states.float() * mask[..., None]).sum(1)  # [batch, hidden size], without the padding
            vectors[batch] = (sums / mask.sum(1, keepdim=True)).cpu().numpy()
        network.cpu()  # Free the GPU's memory between calls.
        return vectors


def network_encoder(table: Path, settings: Mapping[str, Any], device: Any) -> NetworkEncoder | None:
    """Return the encoder that fills a table from the first release, or None for a newer table.

    `table` is the table's folder, and `settings` are from its manifest. Call this only if `settings["method"]` is
    "encoder". Then `settings["from"]` is "network" if the first release made the table. The network is loaded later,
    when a vector is needed.
    """
    return NetworkEncoder(table / "encoder", settings["max_tokens"], device) if settings["from"] == "network" else None
