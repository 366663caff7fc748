"""Estimating precision from a person's judgements of a sample of links.

`mboe compare --sample` writes some links to a table. A person puts yes or no in its column `verdict`, and
`mboe compare --verdicts` reads those judgements back. A link here is a document and an article that it links to, which
goes by its title in the *hub*, the language that all the others are compared with.
"""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from mboe_core.errors import MboeError
from mboe_core.readers.documents import as_text, whole_number
from mboe_core.readers.records import read_records
from mboe_core.readers.sources import existing
from mboe_core.runtime.progress import warn
from mboe_core.saving.files import fingerprint

_COLUMNS = ("link", "method", "lang", "doc", "excerpt", "text", "hub_title", "hub_url")
# What a person may write in the column `verdict`, and whether it means that the link is correct.
_ANSWERS = dict.fromkeys(("y", "yes", "1", "true", "correct", "right"), True)
_ANSWERS |= dict.fromkeys(("n", "no", "0", "false", "incorrect", "wrong"), False)


def read_judgements(path: Path) -> dict[str, bool]:
    """Read a filled-in sample, and return whether each judged link is correct, by the link's id.

    The file is read as UTF-8, as the sample was written, whatever the encoding of the corpus.
    """
    judgements: dict[str, bool] = {}
    blank_count = 0
    # `where` is the row's place in the file, for messages. `wanted` is a column that the table must have.
    for where, row in read_records(existing(path), encoding=None, wanted="verdict"):
        link_id, answer = (as_text(row.get(name)).strip().casefold() for name in ("link", "verdict"))
        # A spreadsheet may write 1 as 1.0. `whole_number` turns that into "1", and gives None for a word.
        answer = whole_number(answer) or answer
        if not answer:
            blank_count += 1
        elif answer not in _ANSWERS:
            raise MboeError(f"{where}: the verdict is {answer[:40]!r}. Write yes or no, or leave it empty.")
        elif not link_id:
            raise MboeError(f"{where} has no `link`. Keep that column as --sample wrote it.")
        elif judgements.setdefault(link_id, _ANSWERS[answer]) != _ANSWERS[answer]:
            raise MboeError(f"{where}: the link {link_id} has the other verdict on an earlier line. Keep one.")
    if not judgements:
        raise MboeError(f"{path} has no verdicts yet. Write yes or no in its column `verdict`.")
    if blank_count:
        warn(f"{path}: left out links that have no verdict: {blank_count:,}.")
    return judgements


class Judging:
    """Sees every link of a comparison, and keeps those that have a judgement or are drawn for the sample.

    A link's id is a hash. The sample is the links with the lowest ids in each method and language (bottom-k sampling),
    which is a uniform draw that is the same on every run.
    """

    def __init__(self, sample_size: int, judgements: Mapping[str, bool]) -> None:
        self._size = sample_size
        self._judgements = judgements
        no_links = pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.String))
        self._drawn = no_links  # the sample so far
        self._judged = no_links  # the links seen so far that have a judgement

    def offer(self, method: str, links: pl.DataFrame) -> None:
        """Take in a batch of one method's links, which have all of _COLUMNS except `link` and `method`."""
        # `fingerprint` is a stable hash. The letter x keeps a spreadsheet from reading an id as a number.
        ids = [f"x{fingerprint(method, *key)}" for key in links.select("lang", "doc", "hub_title").iter_rows()]
        links = links.with_columns(method=pl.lit(method), link=pl.Series(ids, dtype=pl.String)).select(_COLUMNS)
        ranked = pl.concat([self._drawn, links]).sort("method", "lang", "link")
        rank = pl.int_range(pl.len()).over("method", "lang")
        self._drawn = ranked.filter(rank < self._size)
        self._judged = pl.concat([self._judged, links.filter(pl.col("link").is_in(list(self._judgements)))])

    def sample(self) -> pl.DataFrame:
        """Return the drawn links, with an empty column `verdict` for a person to fill in."""
        return self._drawn.with_columns(verdict=pl.lit(None, pl.String))

    def with_precision(self, comparison: pl.DataFrame) -> pl.DataFrame:
        """Add three columns to a comparison, which has a row for each method and language.

        `judged` counts the judged links, and `precision` is the percentage of those that are correct. `correct` is
        that percentage of `links`, the mean number of links in a document.
        """
        if self._judged.is_empty():
            raise MboeError("No verdict is on a link of this comparison. Give the corpus and flags that --sample had.")
        if unused := len(self._judgements) - len(self._judged):
            warn(f"Left out verdicts on links that this comparison does not make: {unused:,}.")
        is_right = pl.col("link").replace_strict(self._judgements)
        shares = self._judged.group_by("method", "lang").agg(judged=pl.len(), precision=100 * is_right.mean())
        rows = comparison.join(shares, ["method", "lang"], "left", maintain_order="left")
        rows = rows.with_columns(correct=pl.col("links") * pl.col("precision") / 100)
        # The comparison's `note`, which says why a method could not run, stays the last column.
        return rows.select(pl.exclude("note"), "note")
