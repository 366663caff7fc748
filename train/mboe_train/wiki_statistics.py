"""Per-language statistics that a model computes from a sample of that language's Wikipedia, on first use.

- `sampled_paragraphs` draws the sample. Its size is bounded, however large the wiki is.
- `WikiStatistics` computes some arrays for each language, and caches them on disk.

A language is "built" when the data folder has a build of it. That includes a "pulled" one, which came as a downloaded
pack. An export is a model's self-contained folder, which has no wikis.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, PARAGRAPHS as PACKED_PARAGRAPHS, DataFolder
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint
from mboe_core.saving.open_files import FileVersion, file_version
from mboe_core.tables.catalog import BUILD
from mboe_core.tables.row_groups import row_groups

# The sample has at most PARAGRAPHS paragraphs, from at most ROW_GROUPS Parquet row groups of the table `texts`.
ROW_GROUPS = 40
PARAGRAPHS = 12_000
SHORTEST = 60  # a paragraph with fewer characters is skipped
LONGEST = 1000  # a paragraph with more characters is truncated

STATISTICS = Kind("wiki statistics", 1)
Arrays = dict[str, Array]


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
