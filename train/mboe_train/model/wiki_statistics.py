"""Per-language statistics that a model computes from a sample of that language's Wikipedia, on first use.

- `sampled_paragraphs` draws the sample. Its size is bounded, however large the wiki is.
- `WikiStatistics` computes some arrays for each language, and caches them on disk.
- `MeanBags` uses both, to find the mean vector of the entities that are detected in a language's ordinary prose.

A language is "built" when the data folder has a build of it. That includes a "pulled" one, which came as a downloaded
pack. An export is a model's self-contained folder, which has no wikis. A text's *bag* has an entry for each candidate
entity of each mention, with its commonness: the share of the phrase's links that lead to that entity.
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
from mboe_core.folder import MANIFEST, PARAGRAPHS as PACKED_PARAGRAPHS, DataFolder
from mboe_core.readers.documents import Document
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_core.tables.catalog import BUILD
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.thresholds import Detection
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.model.bags import EMPTY, BagDetector

# The sample has at most PARAGRAPHS paragraphs, from at most ROW_GROUPS Parquet row groups of the table `texts`.
ROW_GROUPS = 40
PARAGRAPHS = 12_000
SHORTEST = 60  # a paragraph with fewer characters is skipped
LONGEST = 1000  # a paragraph with more characters is truncated

STATISTICS = Kind("wiki statistics", 1)
Arrays = dict[str, Array]

# The subfolder of a table of entity vectors that has the languages' mean bags.
FOLDER = "usual-bags"
# A language's mean bag is estimated from this many paragraphs.
BAG_PARAGRAPHS = 1000
# The mean of fewer mentions than this is mostly noise, and is not used. A mention counts once for each candidate.
MIN_MENTIONS = 1000


def sampled_paragraphs(folder: DataFolder, lang: str) -> pl.DataFrame:
    """Return a repeatable random sample of the wiki's distinct paragraphs, as rows of `page_id` and `text`."""
    if folder.is_pulled(lang):
        # A pack comes with its sample.
        return pl.read_parquet(folder.current(lang) / PACKED_PARAGRAPHS, glob=False)
    # The Parquet row groups of the articles' plain texts. `current` is the folder of the language's latest build.
    groups = row_groups(folder.current(lang) / "tables" / "texts")
    chosen_groups = np.random.default_rng(0).permutation(len(groups))[:ROW_GROUPS]
    empty = pl.DataFrame(schema={"page_id": pl.Int64, "text": pl.String})
    parts = [empty]
    for index in chosen_groups:
        # Each line of an article is a paragraph.
        lines = pl.DataFrame(groups[index].read()).with_columns(pl.col("text").str.split("\n")).explode("text")
        lines = lines.filter(pl.col("text").str.len_chars() >= SHORTEST).with_columns(pl.col("text").str.head(LONGEST))
        # Draw twice the group's share, since duplicates are dropped below.
        drawn = lines.sample(min(len(lines), 2 * PARAGRAPHS // len(chosen_groups)), seed=0)
        # Copy the strings. Polars' strings are views, which would keep the whole row group in memory.
        parts.append(pl.DataFrame(drawn.to_dict(as_series=False), empty.schema))
    rows = pl.concat(parts).unique("text", keep="first", maintain_order=True)
    return rows.sample(min(len(rows), PARAGRAPHS), seed=0, shuffle=True)


def save_statistics(path: Path, arrays: Arrays) -> None:
    """Save the arrays in the folder `path`, which appears only when it is complete."""
    with STATISTICS.writing(path) as draft:
        draft.add(arrays)
        draft.finish()


@dataclass
class WikiStatistics:
    """A cache, in memory and on disk, of the arrays that `compute` returns for each language.

    A built language's arrays are saved as `home/LANG-FINGERPRINT`, so a rebuild gets new ones. An export has no
    builds, and comes with them as `home/LANG`.
    """

    folder: DataFolder
    home: Path  # a folder beside the vectors that the statistics describe
    compute: Callable[[str], Arrays]  # takes a language's code
    other_inputs: Callable[[str], Any] = lambda lang: None  # what a language's arrays depend on beside its build
    # By language: the version of the build that they were opened for, and the arrays.
    _loaded: dict[str, tuple[FileVersion, Arrays]] = field(default_factory=dict)

    def has(self, lang: str) -> bool:
        """Return whether the language's arrays are saved or can be computed."""
        return self.folder.is_built(lang) or (self.home / lang).exists()

    def of(self, lang: str) -> Arrays:
        """Return the language's arrays. They are loaded again if it has been rebuilt or pulled since the last call."""
        # The manifest of the current build is replaced by a rebuild or a pull, which changes its version.
        version = file_version(self.folder.current(lang) / MANIFEST)
        if lang not in self._loaded or self._loaded[lang][0] != version:
            self._loaded[lang] = (version, self._load_or_compute(lang))
        return self._loaded[lang][1]

    def _load_or_compute(self, lang: str) -> Arrays:
        """Read the language's arrays from disk, or else compute and save them."""
        if not self.folder.is_built(lang):
            # This is an export, which comes with the arrays.
            return STATISTICS.open(self.home / lang, fix="Copy the model again.").arrays
        build_identity = BUILD.read(self.folder.current(lang))["identity"]
        path = self.home / f"{lang}-{fingerprint(build_identity, self.other_inputs(lang))}"
        if STATISTICS.is_whole(path):
            return STATISTICS.open(path, fix="Delete it.").arrays
        arrays = self.compute(lang)
        # If the folder is read-only, each process computes the arrays again.
        with suppress(MboeError, OSError):
            save_statistics(path, arrays)
        return arrays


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
