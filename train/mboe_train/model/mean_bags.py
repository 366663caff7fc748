"""The mean vector of the entities that are detected in each language's ordinary prose.

A text's *bag* has an entry for each candidate entity of each mention, with its commonness: the share of the phrase's
links that lead to that entity.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.thresholds import Detection
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, BagDetector
from mboe_train.wiki_statistics import Arrays, WikiStatistics, sampled_paragraphs, save_statistics

# The subfolder of a table of entity vectors that has the languages' mean bags.
FOLDER = "usual-bags"
# A language's mean bag is estimated from this many paragraphs.
BAG_PARAGRAPHS = 1000
# The mean of fewer mentions than this is mostly noise, and is not used. A mention counts once for each candidate.
MIN_MENTIONS = 1000


class MeanBags:
    """The mean vector of the entities that are detected in each language's Wikipedia prose.

    Each dictionary mistakes some everyday words for names. A long document's bag has hundreds of these false matches,
    which shift every document of the language in the same way. The network corrects for that by subtracting `shift`.
    `source` is the language of training.
    """

    def __init__(self, folder: DataFolder, embeddings: Embeddings, detection: Detection, source: str) -> None:
        self._detector = BagDetector(folder, names=None, detection=detection)
        self._embeddings = embeddings
        self._source = source
        home = embeddings.table.given_path / FOLDER  # `given_path` is the table's own folder
        # `mboe wikidata` changes a dictionary's QIDs, and so its bags, without changing the build's identity. So the
        # cache's key also has the detector's identity, which covers all that the language's bags depend on.
        self._statistics = WikiStatistics(
            folder, home, compute=self._compute_mean, other_inputs=lambda lang: self._detector.identity({lang})
        )

    def _compute_mean(self, lang: str) -> Arrays:
        """Compute the language's mean entity vector, as {"mean": [width]}. It is empty if mentions are too few.

        Each candidate is weighted by exp(commonness), as the attention's softmax weights it before training.
        """
        texts = sampled_paragraphs(self._detector.folder, lang)["text"][:BAG_PARAGRAPHS]
        # The empty bag gives `np.concatenate` an array even if there are no texts.
        bags = [EMPTY, *self._detector.bags([Document(id="", text=text, lang=lang) for text in texts])]
        # The distinct entities, as QID numbers, and for each candidate its index among them.
        items, item_indexes = np.unique(np.concatenate([bag.items for bag in bags]), return_inverse=True)
        if len(item_indexes) < MIN_MENTIONS:
            return {"mean": np.empty(0, np.float32)}
        commonness = np.concatenate([bag.commonness for bag in bags])
        weights = np.bincount(item_indexes, weights=np.exp(commonness))  # summed for each distinct item
        self._embeddings.cover(items)  # makes the vectors that are missing, where it can
        has_vector = self._embeddings.has(items)
        if not has_vector.any():
            return {"mean": np.empty(0, np.float32)}
        vectors = self._embeddings.read(items[has_vector]).astype(np.float32)
        return {"mean": np.average(vectors, axis=0, weights=weights[has_vector]).astype(np.float32)}

    def shift(self, lang: str) -> Array | None:
        """Return the language's mean vector minus that of the training language, [width].

        Return None if `lang` is the training language, or if either has no wiki or too few mentions for a mean.
        """
        if lang == self._source or not all(map(self._statistics.has, (lang, self._source))):
            return None
        mean = self._statistics.of(lang)["mean"]
        source_mean = self._statistics.of(self._source)["mean"]
        return mean - source_mean if len(mean) and len(source_mean) else None

    def export(self, table: Path, langs: Sequence[str]) -> None:
        """Save the means of `langs` and of the training language in `table`, an export's folder of entity vectors."""
        for lang in filter(self._statistics.has, dict.fromkeys([*langs, self._source])):
            save_statistics(table / FOLDER / lang, self._statistics.of(lang))
