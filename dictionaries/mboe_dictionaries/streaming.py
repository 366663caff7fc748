"""Detection over a stream of documents of any length, for `mboe detect`.

Detection gives a row for each candidate entity of each mention. To bound the memory that those rows take, a long
document is cut into *pieces*, which are detected and written one by one. A cut is made only where it is *harmless*:
where the text around it has the same mentions with the cut as without it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import polars as pl

from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import LanguageSkipper, in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime.parallel import map_batches
from mboe_core.runtime.progress import progress
from mboe_dictionaries.finding import CANDIDATES, NameFinder, candidates_in, check_size
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import OwnNames
from mboe_dictionaries.thresholds import Detection

PIECE_CHARACTERS = 1 << 20
# A cut is tested on this much text on each side. White space can stretch a mention to any length, so each side must
# also have more letters than the longest mention can. Up to three Hangul letters fold to one character of a key.
CONTEXT_CHARACTERS = 2000
CONTEXT_LETTERS = 4 * MAX_KEY_CHARACTERS
PLACES_TRIED = 100  # how many consecutive positions are tested for each cut


def _is_harmless(finder: NameFinder, text: str, cut: int, detection: Detection) -> bool:
    """Return whether the text around `cut` gives the same rows when its two sides are detected separately.

    If a side has too few letters to tell, return False.
    """
    left = text[max(cut - CONTEXT_CHARACTERS, 0) : cut]
    right = text[cut : cut + CONTEXT_CHARACTERS]
    if any(sum(map(str.isalnum, side)) < CONTEXT_LETTERS for side in (left, right)):
        return False
    # Overlapping mentions are all kept, so that one that crosses the cut shows even if a longer one would hide it.
    rows = finder.candidates([left + right, left, right], replace(detection, overlap="all"))
    # `doc` is a position in that list of three texts, as a string.
    is_uncut = pl.col("doc") == "0"
    is_right = pl.col("doc") == "2"
    # Move the right side's offsets to where that side lies in the uncut text.
    rows = rows.with_columns(pl.col("start", "stop") + pl.when(is_right).then(len(left)).otherwise(0))
    return rows.filter(is_uncut).drop("doc").equals(rows.filter(~is_uncut).drop("doc"))


def cuts(finder: NameFinder, text: str, detection: Detection) -> Iterator[int]:
    """Yield the positions at which to cut a text, about PIECE_CHARACTERS apart.

    Where none of the positions tried is harmless, that cut is skipped, and the piece is longer.
    """
    from mboe_core.readers.markup import markup_of

    # An HTML script or comment may be far longer than the context, so `_is_harmless` would not see it as markup.
    _, markup = markup_of(text)  # the start and stop of each piece
    long_markup = markup[markup[:, 1] - markup[:, 0] > CONTEXT_CHARACTERS // 2].tolist()
    for earliest_cut in range(PIECE_CHARACTERS, len(text), PIECE_CHARACTERS):
        for cut in range(earliest_cut, earliest_cut + min(PLACES_TRIED, PIECE_CHARACTERS)):
            if any(start < cut < stop for start, stop in long_markup):
                break
            if _is_harmless(finder, text, cut, detection):
                yield cut
                break


@dataclass(frozen=True)
class _Piece(Document):
    """A part of a long document, with that document's id."""

    offset: int = 0  # where its text starts in the whole document's


def _in_pieces(
    folder: DataFolder, documents: Iterable[Document], detection: Detection, names: OwnNames | None
) -> Iterator[Document]:
    """Yield the documents, with each long one replaced by its pieces.

    The rows of a document take some forty times its size in memory. A document whose language is not built stays whole,
    and is skipped later. Each piece carries `kept`: its document's values in the input columns that go to the output.
    """
    for document in documents:
        if len(document.text) <= PIECE_CHARACTERS or not folder.store(document.lang).exists():
            yield document
            continue
        # The limit on a document's size applies to the whole, so it is checked before the cuts.
        check_size(len(document.text.encode(errors="replace")))
        cut_positions = cuts(NameFinder.of(open_lexicon(folder, document.lang), names), document.text, detection)
        for start, stop in pairwise(chain([0], cut_positions, [len(document.text)])):
            yield _Piece(document.id, document.text[start:stop], document.lang, kept=document.kept, offset=start)


def check_language(folder: DataFolder, lang: str | None, names: OwnNames | None) -> None:
    """Open the dictionary that the user's `--lang` names, if it names one, so that a missing one is reported now."""
    if code := named_language(lang):  # None if `lang` is missing or "auto"
        NameFinder.of(open_lexicon(folder, code), names)


def detect_documents(
    folder: DataFolder,
    documents: Iterable[Document],
    detection: Detection,
    names: OwnNames | None,
    is_shard: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield the rows of `Dictionary.detect` in batches, in the documents' order, with their ids as `doc`.

    The first frame is empty, and only gives the schema. Each document has its own language. Those in a language that is
    not built are skipped, with a warning. `is_shard` is as for `LanguageSkipper`.
    """
    yield CANDIDATES.to_frame()
    # `skipper.watched` passes the batches on, and records in `skipper.refusals` each language that fails to open.
    skipper = LanguageSkipper(partial(open_lexicon, folder), is_shard)

    def detect(batch: list[Document]) -> tuple[pl.DataFrame, int]:
        """Return a batch's rows, and the number of documents that begin in it. Later pieces do not count."""
        # In these rows, `doc` is an integer position in the batch, until `with_ids` replaces it by the document's id.
        rows = candidates_in(folder, batch, detection, names, skipped=skipper.refusals)
        offsets = [document.offset if isinstance(document, _Piece) else 0 for document in batch]
        if any(offsets):
            # Make the offsets within a piece into offsets within its whole document.
            rows = rows.with_columns(pl.col("start", "stop") + pl.Series(offsets).gather(rows["doc"]))
        return with_ids(rows, batch), offsets.count(0)

    with progress("detecting", total=None, unit="documents") as advance:
        batches = in_batches(_in_pieces(folder, documents, detection, names))
        # `map_batches` runs `detect` in threads, and yields each batch with its result, in order.
        for _, (rows, documents_begun) in map_batches(detect, skipper.watched(batches)):
            yield rows
            advance(documents_begun)
