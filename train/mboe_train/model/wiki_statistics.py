"""Arrays that a model learns from a sample of each language's wiki, when it first meets the language.

A sample of a wiki's prose. However large the wiki, no more than this is read.

The mean entity that is detected in a language's prose.

Each dictionary takes some everyday words for names. A long bag has hundreds of those, which shift every document of
the language alike, so the network measures a bag from its own language's mean.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, PARAGRAPHS as PACKED, DataFolder
from mboe_core.readers.documents import Document
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_core.tables.catalog import BUILD
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.thresholds import Detection
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, BagDetector

ROW_GROUPS = 40
PARAGRAPHS = 12_000
# in characters
SHORTEST = 60
LONGEST = 1000


def sampled_paragraphs(folder: DataFolder, lang: str) -> pl.DataFrame:
    """Rows of page_id and text, from all over the wiki."""
    if folder.is_pulled(lang):
        return pl.read_parquet(folder.current(lang) / PACKED, glob=False)
    groups = row_groups(folder.current(lang) / "tables" / "texts")
    chosen = np.random.default_rng(0).permutation(len(groups))[:ROW_GROUPS]
    parts = [pl.DataFrame(schema={"page_id": pl.Int64, "text": pl.String})]
    for at in chosen:
        lines = pl.DataFrame(groups[at].read()).with_columns(pl.col("text").str.split("\n")).explode("text")
        lines = lines.filter(pl.col("text").str.len_chars() >= SHORTEST).with_columns(pl.col("text").str.head(LONGEST))
        drawn = lines.sample(min(len(lines), 2 * PARAGRAPHS // len(chosen)), seed=0)
        # Polars' strings are views, which would keep the whole row group.
        parts.append(pl.DataFrame(drawn.to_dict(as_series=False), parts[0].schema))
    rows = pl.concat(parts).unique("text", keep="first", maintain_order=True)
    return rows.sample(min(len(rows), PARAGRAPHS), seed=0, shuffle=True)


STATISTICS = Kind("wiki statistics", 1)
Arrays = dict[str, Array]


def save_statistics(path: Path, arrays: Arrays) -> None:
    with STATISTICS.writing(path) as draft:
        draft.add(arrays)
        draft.finish()


@dataclass
class WikiStatistics:
    """They are kept in `home`, beside the vectors that they are of. An export has them under each language's code."""

    folder: DataFolder
    home: Path
    count: Callable[[str], Arrays]
    other_inputs: Callable[[str], Any] = lambda lang: None  # what a language's arrays depend on beside its build
    # By language: the version of the build that they were opened for, and the arrays.
    _known: dict[str, tuple[FileVersion, Arrays]] = field(default_factory=dict)

    def has(self, lang: str) -> bool:
        return self.folder.is_built(lang) or (self.home / lang).exists()

    def of(self, lang: str) -> Arrays:
        """Return the arrays for the language as it is built now, so that a model follows a rebuild or a pull."""
        version = file_version(self.folder.current(lang) / MANIFEST)
        if lang not in self._known or self._known[lang][0] != version:
            self._known[lang] = (version, self._opened(lang))
        return self._known[lang][1]

    def _opened(self, lang: str) -> Arrays:
        if not self.folder.is_built(lang):
            return STATISTICS.open(self.home / lang, "Copy the model again.").arrays
        build = BUILD.read(self.folder.current(lang))["identity"]
        path = self.home / f"{lang}-{fingerprint(build, self.other_inputs(lang))}"
        if STATISTICS.is_whole(path):
            return STATISTICS.open(path, "Delete it.").arrays
        arrays = self.count(lang)
        # In a read-only folder, each process counts for itself.
        with suppress(MboeError, OSError):
            save_statistics(path, arrays)
        return arrays


FOLDER = "usual-bags"
BAG_PARAGRAPHS = 1000
# The mean of fewer mentions is mostly noise.
MIN_MENTIONS = 1000


class UsualBags:
    def __init__(self, folder: DataFolder, embeddings: Embeddings, detection: Detection, source: str) -> None:
        self._detector = BagDetector(folder, None, detection)
        self._embeddings = embeddings
        self._source = source
        home = embeddings.table.given_path / FOLDER
        # `mboe wikidata` changes a dictionary's QIDs, and so its bags, without changing the build's identity.
        self._statistics = WikiStatistics(folder, home, self._counted, lambda lang: self._detector.identity({lang}))

    def _counted(self, lang: str) -> Arrays:
        """A mention weighs as it does in the attention before training."""
        texts = sampled_paragraphs(self._detector.folder, lang)["text"][:BAG_PARAGRAPHS]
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
