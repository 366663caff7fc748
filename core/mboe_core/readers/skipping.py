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
            self.refusals[document.lang] = (
                MboeError(f"The text looks like '{document.lang}'. {error}") if document.is_identified else error
            )
            warn(f"Documents in '{document.lang}' are skipped, from {document.id!r} on. {error}")

    def watched(self, batches: Iterable[list[Document]]) -> Iterator[list[Document]]:
        """Try each language before its first document goes on. In the end, count what was skipped."""
        skipped, is_all_given = Counter[str](), True
        for batch in batches:
            for document in batch:
                if document.lang not in self._opened:
                    if document.lang not in self.refusals:
                        self._try(document)
                    is_all_given &= not document.is_identified
                    skipped[document.lang] += document.lang in self.refusals
            yield batch
        # A wrong language for all the text is a mistake. One that was identified is not the caller's.
        if self.refusals and not self._opened and is_all_given:
            raise next(iter(self.refusals.values()))
        if +skipped:
            warn(f"Skipped documents: {', '.join(f'{count:,} in {lang}' for lang, count in (+skipped).most_common())}.")
