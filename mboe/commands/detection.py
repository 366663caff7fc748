"""Detection over a stream of documents that have their own ids and languages."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.progress import progress
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import Document
from mboe_core.rows import with_ids
from mboe_dictionaries.dictionary import SCHEMA, detect_batch, open_dictionary


def detect_documents(
    folder: DataFolder, documents: Iterable[Document], lang: str | None, settings: Mapping[str, Any]
) -> Iterator[pl.DataFrame]:
    """The rows of `Dictionary.detect` in the documents' order, with their ids as `doc`."""
    # A missing store or a bad threshold is reported before any input is waited for.
    yield open_dictionary(folder, wiki_code(lang)).detect([], **settings) if lang else pl.DataFrame(schema=SCHEMA)
    with progress("detecting", None, "documents") as advance:
        for batch in in_batches(documents):
            yield with_ids(detect_batch(folder, batch, settings), batch)
            advance(len(batch))
