"""`Dictionary`, the public class for detection: finding mentions in texts, and listing their candidate entities.

It is a thin wrapper. A *store* is the file that holds one language's dictionary, `Lexicon` reads a store, and
`NameFinder` searches texts for the store's phrases, and for any `OwnNames` from the user's files.
"""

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
    """One language's mentions and their candidate entities, read from a store such as `data/stores/ja.lmdb`.

    The file is memory-mapped, so only the parts that are used are read, and processes share them. A dictionary is safe
    to share between threads, and pickles as its path. It keeps answering from the build that it opened, even after a
    newer one is published.

    Args:
        path: The store, which `mboe build LANG` makes. It may be a copy outside any data folder.
            `KnowledgeBase.dictionary(lang)` opens a store by its language.

    Attributes:
        path: The store's path.
        lang: The Wikipedia code of its language, such as "ja".

    Raises:
        MboeError: If the file is missing or damaged.

    Example:
        >>> dictionary = mboe.Dictionary("data/stores/en.lmdb")
        >>> dictionary.lang
        'en'
    """

    def __init__(self, path: str | os.PathLike[str] | Lexicon) -> None:
        """Open the store at a path. Inside mboe, `path` may also be a store that is already open."""
        if not isinstance(path, Lexicon) and not Path(path).is_file():
            raise MboeError(f"There is no store at {path}. `mboe build LANG` makes data/stores/LANG.lmdb.")
        self._lexicon = path if isinstance(path, Lexicon) else Lexicon(Path(path).absolute())
        self.path = self._lexicon.path
        self.lang = self._lexicon.lang

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path, so that unpickling opens the store again."""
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
        """Find every phrase that the wiki knows as a name, and list the entities that each may refer to.

        Before matching, markup and addresses are removed and the texts are truecased. Offsets still refer to the
        strings that you gave. Each call has a fixed cost, so pass many texts at once.

        Args:
            texts: The documents, in the dictionary's language. Each may have up to 64 MiB.
            overlap: "longest" reads from left to right, and takes the longest mention that passes the thresholds.
                "all" keeps overlapping mentions too.
            min_commonness: Leave out a candidate that gets less than this share of its mention's links.
            min_link_probability: Leave out a phrase that is linked in less than this share of the articles that
                contain it.
            word_forms: Whether to find names that have a prefix or an ending which no link gives them.
            names: A file of your own names to add, fix or block, or a list of such files.

        Returns:
            A polars DataFrame with a row for each candidate of each mention. Mentions are in the order of the text, and
            a mention's most common candidate is first. The columns are:

            - `doc`: the text's position in `texts`, as a string.
            - `start`, `stop`, `text`: the mention, which is `texts[int(doc)][start:stop]`.
            - `qid`, `title`, `page_id`: the candidate. `qid` is null if its page has no Wikidata item.
            - `commonness`, `link_probability`: the two shares that the thresholds apply to.
            - `is_word_form`: whether the mention was found through `word_forms`.
            - `lang`: the dictionary's language.

        Example:
            >>> rows = mboe.Dictionary("data/stores/en.lmdb").detect(["C++ in Washington, D.C."])
            >>> rows.select("start", "stop", "qid").rows()
            [(0, 3, 'Q2407'), (7, 23, 'Q61')]
        """
        detection = Detection(
            overlap=overlap,
            min_commonness=min_commonness,
            min_link_probability=min_link_probability,
            word_forms=word_forms,
        )
        return NameFinder.of(self._lexicon, OwnNames.read(names)).candidates(texts, detection)
