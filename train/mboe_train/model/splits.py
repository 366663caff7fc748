"""A split of a data set (training, development or test): labelled documents, held in a list or streamed."""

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
    """A split in one language that is too large for memory. Each of its documents has a list of labels."""

    lang: str
    inputs: Any  # JSON values that change whenever the documents do
    read: Callable[[], Iterator[Document]]  # starts a new pass over the documents
    has_entities: bool = False  # whether the documents come with their entities, so that none are detected

    def __iter__(self) -> Iterator[Document]:
        return self.read()


Split = list[Document] | Stream


def texts_to_read(documents: Sequence[Document]) -> list[str]:
    """Return the text that a classifier reads of each document: cleaned of markup, addresses and layout."""
    return [text for batch in in_batches(documents) for text in plain_texts([document.text for document in batch])]


def split_identity(split: Split) -> str:
    """Return a short hash that changes whenever the split's documents do, for use in cache keys."""
    if isinstance(split, Stream):
        return fingerprint(split.lang, split.inputs)
    digest = hashlib.sha256()
    for document, cleaned_text in zip(split, texts_to_read(split), strict=True):
        contents = (document.text, document.lang, document.label, document.entities, document.weight)
        digest.update(ascii(contents).encode())
        # The cleaned text counts too, so that a model is trained again when a change to cleaning alters its input.
        if cleaned_text != document.text:
            digest.update(ascii(cleaned_text).encode())
    return digest.hexdigest()[:16]


def detected_langs(split: Split) -> set[str]:
    """Return the languages in which entities must be detected: those of the documents that come without any."""
    if isinstance(split, Stream):
        return set() if split.has_entities else {split.lang}
    return {document.lang for document in split if document.entities is None}
