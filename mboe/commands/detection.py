"""Detection over a stream of documents that have their own ids and languages."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import polars as pl

from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.parallel import answered
from mboe_core.progress import progress
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import Document
from mboe_core.readers.skipping import Skipping
from mboe_core.rows import with_ids
from mboe_dictionaries import cuts
from mboe_dictionaries.dictionary import SCHEMA, check_size, detect_batch, open_dictionary


@dataclass(frozen=True)
class _Piece(Document):
    offset: int = 0  # where its text starts in the whole document's


def _in_pieces(folder: DataFolder, documents: Iterable[Document], settings: Mapping[str, Any]) -> Iterator[Document]:
    """A long document's rows take some forty times its size, so they are found and written a piece at a time."""
    for document in documents:
        if len(document.text) <= cuts.PIECE_CHARACTERS or not folder.store(document.lang).exists():
            yield document
            continue
        check_size(len(document.text.encode(errors="replace")))
        places = cuts.cuts(open_dictionary(folder, document.lang), document.text, settings)
        for start, stop in pairwise(chain([0], places, [len(document.text)])):
            yield _Piece(document.id, document.text[start:stop], document.lang, kept=document.kept, offset=start)


def detect_documents(
    folder: DataFolder, documents: Iterable[Document], lang: str | None, settings: Mapping[str, Any]
) -> Iterator[pl.DataFrame]:
    """The rows of `Dictionary.detect` in the documents' order, with their ids as `doc`."""
    # A missing store or a bad threshold is reported before any input is waited for.
    yield open_dictionary(folder, code).detect([], **settings) if (code := named_language(lang)) else SCHEMA.to_frame()
    skipping = Skipping(partial(open_dictionary, folder))

    def detect(batch: list[Document]) -> tuple[pl.DataFrame, int]:
        """The rows, and the number of documents that begin in the batch."""
        rows = detect_batch(folder, batch, settings, skipping.refusals)
        offsets = [document.offset if isinstance(document, _Piece) else 0 for document in batch]
        if any(offsets):
            rows = rows.with_columns(pl.col("start", "stop") + pl.Series(offsets).gather(rows["doc"]))
        return with_ids(rows, batch), offsets.count(0)

    with progress("detecting", None, "documents") as advance:
        for _, (rows, begun) in answered(detect, skipping.watched(in_batches(_in_pieces(folder, documents, settings)))):
            yield rows
            advance(begun)
