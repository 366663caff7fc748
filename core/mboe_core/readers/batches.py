"""Documents a few at a time."""

import queue
import threading
from collections.abc import Iterable, Iterator

from mboe_core.readers.documents import Document

BATCH_DOCUMENTS = 4096


def in_batches(
    documents: Iterable[Document], count: int = BATCH_DOCUMENTS, characters: int = 2 << 20
) -> Iterator[list[Document]]:
    batch: list[Document] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += len(document.text)
        if len(batch) == count or size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def as_they_come(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Batches of whatever has arrived, so that a slow feed gets each answer at once and a fast one loses no speed."""
    arrived: queue.Queue[Document | Exception | None] = queue.Queue(BATCH_DOCUMENTS // 4)

    def read() -> None:
        try:
            for document in documents:
                arrived.put(document)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get(), *(arrived.get() for _ in range(arrived.qsize()))]
        yield from in_batches(item for item in items if isinstance(item, Document))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return
