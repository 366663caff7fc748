"""A set of labelled documents, held in memory or streamed."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.saving.files import fingerprint
from mboe_dictionaries.cleaning.steps import plain_texts


@dataclass(frozen=True)
class Stream:
    """Documents that are too many to hold, in one language. Each has a list of labels."""

    lang: str
    inputs: Any  # JSON values that change whenever the documents do
    read: Callable[[], Iterator[Document]]
    has_entities: bool = False

    def __iter__(self) -> Iterator[Document]:
        return self.read()


Split = list[Document] | Stream


def texts_to_read(documents: Sequence[Document]) -> list[str]:
    """Return the text that a classifier reads of each document: cleaned of markup, addresses and layout."""
    return [text for batch in in_batches(documents) for text in plain_texts([document.text for document in batch])]


def split_identity(split: Split) -> str:
    if isinstance(split, Stream):
        return fingerprint(split.lang, split.inputs)
    digest = hashlib.sha256()
    for document, text in zip(split, texts_to_read(split), strict=True):
        digest.update(
            ascii((document.text, document.lang, document.label, document.entities, document.weight)).encode()
        )
        # A model is trained again if cleaning now gives it another text.
        if text != document.text:
            digest.update(ascii(text).encode())
    return digest.hexdigest()[:16]


def detected_langs(split: Split) -> set[str]:
    """The languages of the documents that come without entities."""
    if isinstance(split, Stream):
        return set() if split.has_entities else {split.lang}
    return {document.lang for document in split if document.entities is None}
