"""Going on past the documents whose language cannot be read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mboe_core.errors import MboeError
from mboe_core.progress import warn
from mboe_core.readers.documents import Document


class Skipping:
    """`refusals` has the languages that `open_language` has refused so far."""

    def __init__(self, open_language: Callable[[str], object]) -> None:
        self._open, self._opened = open_language, set[str]()
        self.refusals: dict[str, MboeError] = {}

    def _try(self, document: Document) -> None:
        try:
            self._open(document.lang)
            self._opened.add(document.lang)
        except MboeError as error:
            self.refusals[document.lang] = MboeError(f"Document {document.id!r}: {error}")
            warn(f"Documents in '{document.lang}' are skipped, from {document.id!r} on. {error}")

    def watched(self, batches: Iterable[list[Document]]) -> Iterator[list[Document]]:
        """Try each language before its first document goes on. In the end, count what was skipped."""
        skipped: Counter[str] = Counter()
        for batch in batches:
            for document in batch:
                if document.lang not in self._opened:
                    if document.lang not in self.refusals:
                        self._try(document)
                    skipped[document.lang] += document.lang in self.refusals
            yield batch
        if self.refusals and not self._opened:
            raise next(iter(self.refusals.values()))
        if +skipped:
            warn(f"Skipped documents: {', '.join(f'{count:,} in {lang}' for lang, count in (+skipped).most_common())}.")
