"""A sample of links for a person to judge, and the verdicts on it."""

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
_VERDICTS = dict.fromkeys(("y", "yes", "1", "true", "correct", "right"), True)
_VERDICTS |= dict.fromkeys(("n", "no", "0", "false", "incorrect", "wrong"), False)


def read_verdicts(path: Path) -> dict[str, bool]:
    """Whether each link is right, by its id. The file is UTF-8, as the sample was, whatever the corpus is."""
    verdicts: dict[str, bool] = {}
    blank = 0
    for where, row in read_records(existing(path), None, "verdict"):
        link, verdict = (as_text(row.get(name)).strip().casefold() for name in ("link", "verdict"))
        verdict = whole_number(verdict) or verdict
        if not verdict:
            blank += 1
        elif verdict not in _VERDICTS:
            raise MboeError(f"{where}: the verdict is {verdict[:40]!r}. Write yes or no, or leave it empty.")
        elif not link:
            raise MboeError(f"{where} has no `link`. Keep that column as --sample wrote it.")
        elif verdicts.setdefault(link, _VERDICTS[verdict]) != _VERDICTS[verdict]:
            raise MboeError(f"{where}: the link {link} has the other verdict on an earlier line. Keep one.")
    if not verdicts:
        raise MboeError(f"{path} has no verdicts yet. Write yes or no in its column `verdict`.")
    if blank:
        warn(f"{path}: left out links that have no verdict: {blank:,}.")
    return verdicts


class Judging:
    """It sees every link of a comparison, and keeps those that have a verdict or are drawn for the sample.

    A link's id is a hash. The sample is the lowest of each method and language: a fair draw, and always the same.
    """

    def __init__(self, sample_size: int, verdicts: Mapping[str, bool]) -> None:
        self._size = sample_size
        self._verdicts = verdicts
        self._drawn = self._judged = pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.String))

    def offer(self, method: str, links: pl.DataFrame) -> None:
        # The letter keeps a spreadsheet from reading an id as a number.
        ids = [f"x{fingerprint(method, *key)}" for key in links.select("lang", "doc", "hub_title").iter_rows()]
        links = links.with_columns(method=pl.lit(method), link=pl.Series(ids, dtype=pl.String)).select(_COLUMNS)
        ranked = pl.concat([self._drawn, links]).sort("method", "lang", "link")
        self._drawn = ranked.filter(pl.int_range(pl.len()).over("method", "lang") < self._size)
        self._judged = pl.concat([self._judged, links.filter(pl.col("link").is_in(list(self._verdicts)))])

    def sample(self) -> pl.DataFrame:
        return self._drawn.with_columns(verdict=pl.lit(None, pl.String))

    def with_verdicts(self, comparison: pl.DataFrame) -> pl.DataFrame:
        """`correct` estimates the correct links in a document, from the precision of the sample."""
        if self._judged.is_empty():
            raise MboeError("No verdict is on a link of this comparison. Give the corpus and flags that --sample had.")
        if unused := len(self._verdicts) - len(self._judged):
            warn(f"Left out verdicts on links that this comparison does not make: {unused:,}.")
        is_right = pl.col("link").replace_strict(self._verdicts)
        shares = self._judged.group_by("method", "lang").agg(judged=pl.len(), precision=100 * is_right.mean())
        rows = comparison.join(shares, ["method", "lang"], "left", maintain_order="left")
        return rows.with_columns(correct=pl.col("links") * pl.col("precision") / 100).select(pl.exclude("note"), "note")
