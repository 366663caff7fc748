"""A set of labelled documents, held in memory or streamed."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mboe_core.readers.documents import Document
from mboe_core.saving.files import fingerprint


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


def split_identity(split: Split) -> str:
    if isinstance(split, Stream):
        return fingerprint(split.lang, split.inputs)
    digest = hashlib.sha256()
    for document in split:
        digest.update(
            ascii((document.text, document.lang, document.label, document.entities, document.weight)).encode()
        )
    return digest.hexdigest()[:16]


def detected_langs(split: Split) -> set[str]:
    """The languages of the documents that come without entities."""
    if isinstance(split, Stream):
        return set() if split.has_entities else {split.lang}
    return {document.lang for document in split if document.entities is None}
