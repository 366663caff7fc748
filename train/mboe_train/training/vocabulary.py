"""Fine-tuning only the token embeddings that the data uses.

Two thirds of a multilingual encoder's weights are its vocabulary, of which one language's data set touches a few
percent. The other rows get no gradient, yet the optimiser would spend most of each step on them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class _Subset(nn.Embedding):
    rows: Tensor

    def __init__(self, whole: nn.Embedding, tokens: Tensor) -> None:
        rows = torch.zeros(whole.num_embeddings, dtype=torch.long, device=tokens.device)
        rows[tokens] = torch.arange(len(tokens), device=tokens.device)
        padding = None if whole.padding_idx is None else int(rows[whole.padding_idx])
        super().__init__(len(tokens), whole.embedding_dim, padding, device="meta")
        self.weight = nn.Parameter(whole.weight.detach()[tokens])
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.rows[input])


@contextmanager
def only_tokens(network: Any, used: Iterable[int]) -> Iterator[None]:
    """Inside the block the network knows only these tokens. Afterwards their rows return to the whole table."""
    whole = network.get_input_embeddings()
    # A subclass may do more than look up rows.
    if type(whole) is not nn.Embedding or not whole.weight.requires_grad:
        yield
        return
    tokens = torch.tensor(sorted({*used, whole.padding_idx or 0}), device=whole.weight.device)
    subset = _Subset(whole, tokens)
    network.set_input_embeddings(subset)
    try:
        yield
    finally:
        with torch.no_grad():
            whole.weight[tokens] = subset.weight
        network.set_input_embeddings(whole)
