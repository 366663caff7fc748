"""Detection, as users call it."""

import os
import zlib
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mboe_core.artifacts import fingerprint
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.machine import refuse_if_forked
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.native.views import string_views, taken_views
from mboe_core.open_files import kept_open
from mboe_core.readers.columns import text_column
from mboe_core.readers.documents import Document
from mboe_core.rows import across_languages
from mboe_dictionaries.matcher.detection import Candidates, Choice, detect
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.store import open_store
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY, Overlap

MAX_DOCUMENT_BYTES = 64 << 20
SCHEMA = pl.Schema(
    {
        "doc": pl.String,
        "start": pl.Int64,
        "stop": pl.Int64,
        "text": pl.String,
        "qid": pl.String,
        "title": pl.String,
        "page_id": pl.Int64,
        "commonness": pl.Float64,
        "link_probability": pl.Float64,
        "is_word_form": pl.Boolean,
        "lang": pl.String,
    }
)


class Dictionary:
    """One language's mentions and their candidates, read from a store such as `data/stores/ja.lmdb`.

    The file is mapped, so only what is used is read, and processes share that. It is safe to share between
    threads, and pickles as its path. It keeps answering from the build that it opened, even after a newer one is
    published.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        if not self.path.is_file():
            raise MboeError(f"There is no store at {self.path}. `mboe build LANG` makes data/stores/LANG.lmdb.")
        self._store = open_store(self.path)
        self.lang: str = self._store.manifest["lang"]
        self.source: dict[str, Any] = {key: self._store.manifest[key] for key in ("wiki", "date", "inputs")}
        arrays = self._arrays = self._store.arrays
        self.has_items = len(arrays["qid"]) > 0
        self._matcher = Matcher.of(arrays)
        # A store of format 1 makes no inexact match.
        with_inexact = {"link_probability_inexact": strings.readonly(np.empty(0, np.float32))} | arrays
        self._candidates = Candidates(*(with_inexact[name] for name in Candidates._fields))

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
        if overlap not in ("longest", "all"):
            raise MboeError(f"Unknown overlap {overlap!r}. Use 'longest' or 'all'.")
        for name, value in (("commonness", min_commonness), ("link probability", min_link_probability)):
            if not 0 <= value <= 1:
                raise MboeError(f"The minimum {name} is {value}. It is a probability, so give one from 0 to 1.")
        column = text_column(texts)
        packed = strings.from_arrow(column)
        check_size(strings.longest(packed))
        choice = Choice(overlap == "longest", float(min_commonness), float(min_link_probability))
        matcher = self._matcher if word_forms else self._matcher.without_word_forms()
        found = detect(matcher, self._candidates, choice, packed)
        positions = strings.from_arrow(pl.Series(np.arange(len(column))).cast(pl.String).to_arrow())

        rows = pl.DataFrame(
            {
                "doc": pl.Series(taken_views(positions, found.doc)),
                "start": found.start,
                "stop": found.stop,
                "text": pl.Series(string_views(packed.data, found.first_byte, found.last_byte)),
                **describe(self, found.entity).to_dict(),
                "commonness": found.commonness,
                "link_probability": found.link_probability,
                "is_word_form": found.is_word_form,
            }
        )
        if own := OwnNames.read(names):
            # The matcher of own names is built on this module.
            from mboe_dictionaries.own_names.matching import name_matcher, with_own_names

            refuse_if_forked()
            rows = with_own_names(rows, pl.Series(column), name_matcher(own, self), overlap == "all")
        # An expression would need polars' threads, which a forked process lacks.
        return rows.hstack([pl.Series("lang", [self.lang]).new_from_index(0, len(rows))])


def check_size(document_bytes: int) -> None:
    if document_bytes > MAX_DOCUMENT_BYTES:
        raise MboeError(f"A document is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB. Split it into parts.")


def describe(dictionary: Dictionary, entities: Array) -> pl.DataFrame:
    """The qid, title and page_id of entities, given their numbers in the store."""
    arrays, entities = dictionary._arrays, entities.astype(np.intp)

    def column(name: str) -> pl.Series:
        return pl.Series(taken_views(strings.Strings(arrays[name], arrays[f"{name}_offsets"]), entities, name == "qid"))

    return pl.DataFrame({"qid": column("qid"), "title": column("title"), "page_id": arrays["page_id"].take(entities)})


def store_identity(dictionary: Dictionary) -> str:
    """Changes with the dump, with the candidates, and with the QIDs that `mboe wikidata` adds later."""
    arrays = dictionary._arrays
    return fingerprint(dictionary._store.manifest, zlib.crc32(arrays["qid"].data), len(arrays["commonness"]))


def open_dictionary(folder: DataFolder, lang: str) -> Dictionary:
    if not folder.store(lang).exists():
        raise folder.not_built(lang, "store")
    dictionary = kept_open(lambda: Dictionary(folder.store(lang)), folder.store(lang))
    if dictionary.lang != lang:
        raise MboeError(f"{dictionary.path} is the store of '{dictionary.lang}'. Name it {dictionary.lang}.lmdb.")
    return dictionary


def detect_batch(
    folder: DataFolder, batch: list[Document], settings: Mapping[str, Any], skipped: Container[str] = ()
) -> pl.DataFrame:
    """The rows of `Dictionary.detect`, with a position in the batch as `doc`."""
    return across_languages(
        batch, lambda lang, texts: open_dictionary(folder, lang).detect(texts, **settings), SCHEMA, skipped
    )
