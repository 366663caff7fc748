"""Detection over a stream of documents of any length, which are cut where that changes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import polars as pl

from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.readers.documents import Document
from mboe_core.readers.markup import without_markup
from mboe_core.readers.streams import Skipping, in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime.parallel import map_batches
from mboe_core.runtime.progress import progress
from mboe_dictionaries.finding import CANDIDATES, NameFinder, candidates_in, check_size
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import OwnNames
from mboe_dictionaries.thresholds import Detection

PIECE_CHARACTERS = 1 << 20
# A place is judged by this much text on each side. Spaces may stretch a mention to any length, so the text must have
# more letters than a key can be made from: three Hangul letters fold to one character.
CONTEXT_CHARACTERS = 2000
CONTEXT_LETTERS = 4 * MAX_KEY_CHARACTERS
PLACES_TRIED = 100


def _is_harmless(finder: NameFinder, text: str, cut: int, detection: Detection) -> bool:
    """Whether the two sides have, between them, the very mentions that they have together."""
    left = text[max(cut - CONTEXT_CHARACTERS, 0) : cut]
    right = text[cut : cut + CONTEXT_CHARACTERS]
    if any(sum(map(str.isalnum, side)) < CONTEXT_LETTERS for side in (left, right)):
        return False
    rows = finder.candidates([left + right, left, right], replace(detection, overlap="all"))
    rows = rows.with_columns(pl.col("start", "stop") + (pl.col("doc") == "2").cast(pl.Int64) * len(left))
    is_together = pl.col("doc") == "0"
    return rows.filter(is_together).drop("doc").equals(rows.filter(~is_together).drop("doc"))


def cuts(finder: NameFinder, text: str, detection: Detection) -> Iterator[int]:
    """Places about PIECE_CHARACTERS apart, or further where none is harmless."""
    # A script or a comment may be far longer than the context.
    long_markup = [(start, stop) for start, stop, _ in without_markup(text) if stop - start > CONTEXT_CHARACTERS // 2]
    for first in range(PIECE_CHARACTERS, len(text), PIECE_CHARACTERS):
        for cut in range(first, first + min(PLACES_TRIED, PIECE_CHARACTERS)):
            if any(start < cut < stop for start, stop in long_markup):
                break
            if _is_harmless(finder, text, cut, detection):
                yield cut
                break


@dataclass(frozen=True)
class _Piece(Document):
    offset: int = 0  # where its text starts in the whole document's


def _in_pieces(
    folder: DataFolder, documents: Iterable[Document], detection: Detection, names: OwnNames | None
) -> Iterator[Document]:
    """A long document's rows take some forty times its size, so they are found and written a piece at a time."""
    for document in documents:
        if len(document.text) <= PIECE_CHARACTERS or not folder.store(document.lang).exists():
            yield document
            continue
        check_size(len(document.text.encode(errors="replace")))
        places = cuts(NameFinder.of(open_lexicon(folder, document.lang), names), document.text, detection)
        for start, stop in pairwise(chain([0], places, [len(document.text)])):
            yield _Piece(document.id, document.text[start:stop], document.lang, kept=document.kept, offset=start)


def detect_documents(
    folder: DataFolder, documents: Iterable[Document], lang: str | None, detection: Detection, names: OwnNames | None
) -> Iterator[pl.DataFrame]:
    """The rows of `Dictionary.detect` in the documents' order, with their ids as `doc`."""
    if code := named_language(lang):
        # A missing store is reported before any input is waited for.
        NameFinder.of(open_lexicon(folder, code), names)
    yield CANDIDATES.to_frame()
    skipping = Skipping(partial(open_lexicon, folder))

    def detect(batch: list[Document]) -> tuple[pl.DataFrame, int]:
        """The rows, and the number of documents that begin in the batch."""
        rows = candidates_in(folder, batch, detection, names, skipping.refusals)
        offsets = [document.offset if isinstance(document, _Piece) else 0 for document in batch]
        if any(offsets):
            rows = rows.with_columns(pl.col("start", "stop") + pl.Series(offsets).gather(rows["doc"]))
        return with_ids(rows, batch), offsets.count(0)

    with progress("detecting", None, "documents") as advance:
        for _, (rows, begun) in map_batches(
            detect, skipping.watched(in_batches(_in_pieces(folder, documents, detection, names)))
        ):
            yield rows
            advance(begun)
