"""Detection, as users call it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from mboe_core.errors import MboeError
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY, Detection, Overlap


class Dictionary:
    """One language's mentions and their candidates, read from a store such as `data/stores/ja.lmdb`.

    The file is mapped, so only what is used is read, and processes share that. It is safe to share between
    threads, and pickles as its path. It keeps answering from the build that it opened, even after a newer one is
    published.
    """

    def __init__(self, path: str | os.PathLike[str] | Lexicon) -> None:
        if not isinstance(path, Lexicon) and not Path(path).is_file():
            raise MboeError(f"There is no store at {path}. `mboe build LANG` makes data/stores/LANG.lmdb.")
        self._lexicon = path if isinstance(path, Lexicon) else Lexicon(Path(path).absolute())
        self.path = self._lexicon.path
        self.lang = self._lexicon.lang

    def __reduce__(self) -> tuple[Any, ...]:
        return Dictionary, (self.path,)

    def __repr__(self) -> str:
        return f"Dictionary({str(self.path)!r})"

    def detect(
        self,
        texts: Iterable[str],
        *,
        overlap: Overlap = "longest",
        min_commonness: float = MIN_COMMONNESS,
        min_link_probability: float = MIN_LINK_PROBABILITY,
        word_forms: bool = True,
        names: Files = None,
    ) -> pl.DataFrame:
        """A row for each candidate of each mention, in the order of the text, the most common candidate first.

        `doc` is the text's position, as a string, and `texts[int(doc)][start:stop]` is the row's `text`.
        `overlap="longest"` reads from left to right, taking the longest mention; `"all"` keeps every one.
        `word_forms=False` leaves out the names that have a prefix or other endings than any link gives them.
        `names` is a file of your own names, or a list of such files.
        """
        detection = Detection(
            overlap=overlap,
            min_commonness=min_commonness,
            min_link_probability=min_link_probability,
            word_forms=word_forms,
        )
        return NameFinder.of(self._lexicon, OwnNames.read(names)).candidates(texts, detection)
