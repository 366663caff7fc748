"""The mean entity that is detected in a language's prose.

Each dictionary takes some everyday words for names. A long bag has hundreds of those, which shift every document of
the language alike, so the network measures a bag from its own language's mean.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.readers.documents import Document
from mboe_dictionaries.thresholds import Detection
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, Detector
from mboe_train.model.wiki_statistics import Arrays, WikiStatistics, save_statistics
from mboe_train.paragraphs import sampled_paragraphs

FOLDER = "usual-bags"
PARAGRAPHS = 1000
# The mean of fewer mentions is mostly noise.
MIN_MENTIONS = 1000


class UsualBags:
    def __init__(self, folder: DataFolder, embeddings: Embeddings, detection: Detection, source: str) -> None:
        self._detector, self._embeddings, self._source = Detector(folder, None, detection), embeddings, source
        home = embeddings.table.given_path / FOLDER
        # `mboe wikidata` changes a dictionary's QIDs, and so its bags, without changing the build's identity.
        self._statistics = WikiStatistics(folder, home, self._counted, lambda lang: self._detector.identity({lang}))

    def _counted(self, lang: str) -> Arrays:
        """A mention weighs as it does in the attention before training."""
        texts = sampled_paragraphs(self._detector.folder, lang)["text"][:PARAGRAPHS]
        bags = [EMPTY, *self._detector.bags([Document("", text, lang) for text in texts])]
        items, positions = np.unique(np.concatenate([bag.items for bag in bags]), return_inverse=True)
        if len(positions) < MIN_MENTIONS:
            return {"mean": np.empty(0, np.float32)}
        weights = np.bincount(positions, np.exp(np.concatenate([bag.commonness for bag in bags])))
        self._embeddings.cover(items)
        has_vector = self._embeddings.has(items)
        vectors = self._embeddings.read(items[has_vector]).astype(np.float32)
        return {"mean": np.average(vectors, 0, weights[has_vector]).astype(np.float32)}

    def shift(self, lang: str) -> Array | None:
        """How far the language's mean lies from that of the language of training, if both are known."""
        if lang == self._source or not all(map(self._statistics.has, (lang, self._source))):
            return None
        mean, source = (self._statistics.of(code)["mean"] for code in (lang, self._source))
        return mean - source if len(mean) and len(source) else None

    def export(self, table: Path, langs: Sequence[str]) -> None:
        for lang in filter(self._statistics.has, dict.fromkeys([*langs, self._source])):
            save_statistics(table / FOLDER / lang, self._statistics.of(lang))
