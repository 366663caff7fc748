"""The pieces of M-BoE, for your own PyTorch model and training loop. docs/pytorch.md has a whole example.

`EntityCollator` turns texts into padded tensors of their candidate entities, and `BagOfEntities` pools those into one
vector for each text. mboe's own trainer detects, pads and pools with the same code.
"""

import os
from collections.abc import Iterable
from typing import Any

from mboe_core.errors import MboeError, needs_extra
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.columns import one_each, text_column
from mboe_core.readers.documents import Document
from mboe_train.embeddings import CONTEXTS
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.embeddings.static import unit_length
from mboe_train.model.bags import BagDetector
from mboe_train.model.settings import MINILM

with needs_extra("train"):
    import torch

    from mboe_train.model.bag_of_entities import BagOfEntities, pad_bags

__all__ = ["BagOfEntities", "EntityCollator"]


class EntityCollator:
    """Detects the candidate entities in a batch of texts, and returns them as the tensors that `BagOfEntities` takes.

    It works in a `DataLoader`'s workers, whether they are forked or spawned. Make it before they start, since the first
    one in a data folder makes the entity vectors.

    Args:
        kb: The data folder, as a `KnowledgeBase` or a path. The default is `$MBOE_DATA`, or else `./data`.
        embeddings: The entity vectors: "contexts", "random", or the name of a table. To give a saved model the vectors
            that it was trained with, pass the `embeddings` attribute of the collator that trained it.

    Example:
        >>> collator = EntityCollator("data")
        >>> collator(["Japan beat France.", "日本がフランスに勝った。"], ["en", "ja"])["entity_vectors"].shape
    """

    def __init__(self, kb: str | os.PathLike[str] | None = None, embeddings: str = CONTEXTS) -> None:
        self._folder = DataFolder.at(kb)
        self._detector = BagDetector(self._folder)
        self._embeddings = Embeddings.chosen(self._folder, embeddings, MINILM, device=None)
        self._embeddings.prepare_for_forks()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the folder's path and the table's name."""
        return EntityCollator, (str(self._folder.root), self.embeddings)

    @property
    def embeddings(self) -> str:
        """The name of the table of entity vectors. Its vectors stay the same when more languages are built.

        Example:
            >>> EntityCollator("data", collator.embeddings)
        """
        return self._embeddings.name

    @property
    def width(self) -> int:
        """The number of dimensions of an entity's vector.

        Example:
            >>> BagOfEntities(768, collator.width)
        """
        return self._embeddings.table.width

    def __call__(self, texts: Iterable[str], lang: str | Iterable[str]) -> dict[str, torch.Tensor]:
        """Return the bags of a batch of texts, each padded to the length of the longest.

        Args:
            texts: The documents.
            lang: Their language, or one language for each. Each must be built.

        Returns:
            A dictionary with an entry for each candidate of each mention, in the order of the text:

            - `entity_vectors`, [texts, entries, width]. Each has a length of 1, or is zero for padding.
            - `commonness`, [texts, entries]: p(entity | mention).
            - `entity_mask`, [texts, entries], which is false for padding.

        Example:
            >>> z = bag(h, **collator(["Japan beat France."], "en"))
        """
        strings = text_column(texts).to_pylist()
        given_langs = [lang] * len(strings) if isinstance(lang, str) else one_each(lang, "languages", len(strings))
        langs = list(map(wiki_code, given_langs))
        for code, cause in self._detector.shortfalls(set(langs)).items():
            raise MboeError(f"No entities can be found in '{code}': {cause}.")
        bags = self._detector.bags([Document("", text, code) for text, code in zip(strings, langs, strict=True)])

        items, padded = pad_bags(bags)
        vectors, has_vector = self._embeddings.vectors_or_zeros(items, shows_progress=False)
        mask = padded.mask & torch.from_numpy(has_vector)[padded.entities]
        return {
            "entity_vectors": torch.from_numpy(unit_length(vectors))[padded.entities] * mask[..., None],
            "commonness": padded.commonness * mask,
            "entity_mask": mask,
        }
