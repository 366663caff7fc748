"""The one path from a user's text to names: check it, clean it, match, apply the own names, and restore the offsets.

Detection, the annotators, the classifier, the vectorizer and the explorer all come through `NameFinder.cleaned`.

A `Lexicon` is one language's dictionary, which gives each known phrase its *candidates*: the entities that the phrase
may refer to. *Own names* are those that a user adds, fixes or blocks with `--names`. *Cleaning* removes markup and
addresses and truecases the text, so offsets in a cleaned text must be mapped back to the user's string.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native import strings
from mboe_core.native.frames import constant, frame
from mboe_core.native.string_views import string_views, taken_views
from mboe_core.native.strings import arrow_strings
from mboe_core.qids import items_of
from mboe_core.readers.columns import text_column
from mboe_core.readers.documents import MAX_DOCUMENT_BYTES, Document
from mboe_core.results.rows import across_languages
from mboe_core.runtime.machine import refuse_if_forked
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.cleaning.steps import cleaned
from mboe_dictionaries.lexicon import Lexicon, open_lexicon
from mboe_dictionaries.matcher.detection import Detected, Selection, detect
from mboe_dictionaries.own_names.matching import AnyNames, NameMatcher, name_matcher, with_own_names
from mboe_dictionaries.thresholds import Detection

# The result of detection, with a row for each candidate of each mention. `Dictionary.detect` describes the columns.
CANDIDATES = pl.Schema(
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


class CandidateArrays(NamedTuple):
    """What a classifier needs of the rows of detection."""

    doc: Array  # the text's position
    item: Array  # the number of the QID, or 0 if there is none
    commonness: Array
    link_probability: Array  # 1 for a row that has none, such as that of an own name

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "CandidateArrays":
        """Take the arrays from rows of detection, or from a linker's rows, which lack a link probability."""
        unknown = pl.Series(np.ones(len(rows)))
        link_probability = rows.get_column("link_probability", default=unknown).fill_null(1)
        columns = (rows["doc"].cast(pl.Int64), items_of(rows["qid"]), rows["commonness"], link_probability)
        return cls._make(column.to_numpy() for column in columns)


def check_size(document_bytes: int) -> None:
    """Refuse a document whose size in UTF-8 is over the limit."""
    if document_bytes > MAX_DOCUMENT_BYTES:
        raise MboeError(f"A document is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB. Split it into parts.")


@lru_cache(4)
def _numerals(count: int) -> strings.Strings:
    """Return the strings "0", "1", ... up to `count - 1`, from which the column `doc` is gathered."""
    return strings.from_arrow(arrow_strings(list(map(str, range(count)))))


@dataclass(frozen=True)
class NameFinder:
    """Finds names in texts: those of one language's dictionary, with the user's own names laid over them."""

    lexicon: Lexicon
    own_names: NameMatcher | None = None

    @classmethod
    def of(cls, lexicon: Lexicon, names: AnyNames | None) -> "NameFinder":
        """Make a finder for a lexicon, with a matcher for the user's own names if there are any."""
        if names:
            # Indexing the names uses polars, which may hang in a forked process.
            refuse_if_forked()
        return cls(lexicon, name_matcher(names, lexicon) if names else None)

    def cleaned(self, texts: Iterable[str]) -> Cleaned:
        """Clean the texts for matching. A text that is not a string, or is over the limit on size, is refused."""
        column = text_column(texts)
        check_size(strings.longest(strings.from_arrow(column)))
        return cleaned(self.lexicon, self.own_names, column)

    def candidates(self, texts: Iterable[str], detection: Detection) -> pl.DataFrame:
        """Return rows of CANDIDATES, in the order of the text. A mention's most common candidate is first."""
        clean = self.cleaned(texts)
        if self.own_names:
            return clean.restore(self.match_candidates(detection, clean.texts))
        found = self._detect(detection, strings.from_arrow(clean.texts))
        clean.restore_detected(found)
        return self._with_language(self._as_rows(found, clean.originals))

    def candidate_arrays(self, texts: Iterable[str], detection: Detection) -> CandidateArrays:
        """Return the numbers of `candidates`. Without own names no polars runs, so a forked process can call this."""
        if self.own_names:
            return CandidateArrays.of(self.candidates(texts, detection))
        found = self._detect(detection, strings.from_arrow(self.cleaned(texts).texts))
        items = self.lexicon.items_at(found.entity)
        return CandidateArrays(found.doc, items, found.commonness, found.link_probability)

    def _detect(self, detection: Detection, texts: strings.Strings) -> Detected:
        """Look up the cleaned texts' phrases, and return arrays with an entry for each candidate of each mention."""
        # The thresholds are made floats, since numba would compile the kernel again for an integer.
        selection = Selection(
            longest=detection.overlap != "all",
            min_commonness=float(detection.min_commonness),
            min_link_probability=float(detection.min_link_probability),
        )
        matcher = self.lexicon.matcher if detection.word_forms else self.lexicon.matcher.without_word_forms()
        return detect(matcher, self.lexicon.candidates, selection, texts)

    def _as_rows(self, found: Detected, texts: pa.Array) -> pl.DataFrame:
        """Return what has been found in the texts as rows of CANDIDATES, without `lang`."""
        return frame(
            {
                # Each text's position, as a string.
                "doc": taken_views(_numerals(len(texts)), found.doc),
                "start": found.start,
                "stop": found.stop,
                # The mention, cut out of the texts' UTF-8 bytes. `last_byte` is exclusive.
                "text": string_views(strings.from_arrow(texts).data, found.first_byte, found.last_byte),
                **self.lexicon.columns(found.entity),  # qid, title and page_id
                "commonness": found.commonness,
                "link_probability": found.link_probability,
                "is_word_form": found.is_word_form,
            }
        )

    def _with_language(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.hstack([constant("lang", self.lexicon.lang, len(rows))], in_place=True)

    def match_candidates(self, detection: Detection, texts: pa.Array) -> pl.DataFrame:
        """Return rows of CANDIDATES for texts that are already cleaned. The offsets refer to those cleaned texts."""
        rows = self._as_rows(self._detect(detection, strings.from_arrow(texts)), texts)
        if self.own_names:
            # Drop the rows that the user's names block or replace, and add the rows that they link.
            rows = with_own_names(rows, texts, self.own_names, may_overlap=detection.overlap == "all")
        return self._with_language(rows)


def candidates_in(
    folder: DataFolder,
    documents: Sequence[Document],
    detection: Detection,
    names: AnyNames | None,
    skipped: Container[str] = (),
) -> pl.DataFrame:
    """Return rows of CANDIDATES for documents in any languages, with a document's position as an integer `doc`.

    A document in one of the `skipped` languages gets one row, with only `doc` and `lang`.
    """

    def find(lang: str, in_language: Sequence[Document]) -> pl.DataFrame:
        """Return the rows for those of the batch's texts that are in one language."""
        texts = [document.text for document in in_language]
        return NameFinder.of(open_lexicon(folder, lang), names).candidates(texts, detection)

    # Call `find` once for each language, and merge its rows back into the order of the documents.
    return across_languages(documents, find, CANDIDATES, skipped)
