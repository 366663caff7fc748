"""A row for every mention that the wikifier weighed, with its senses and the reason for what became of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from mboe_annotate.batches.columns import Columns
from mboe_annotate.entity_types.kinds import CALENDAR, NAMES
from mboe_annotate.linking.linker import CANDIDATE, NO_ENTITY, Link, Linker, Reason
from mboe_annotate.wifi.judging import Judged, places_of
from mboe_core.arrays import Array

Place = tuple[int, int, int]  # doc, start, stop
_SENSE = {"entity": pl.Int32, "commonness": pl.Float64, "certainty": pl.Float64, "is_blocked": pl.Boolean}


class Weighed(NamedTuple):
    link: Link  # with no entity, and the reason why it is not linked if it is not
    senses: list[tuple[int, float, float, bool]]


def _tuples(rows: Columns, *names: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(rows[name].tolist() for name in names), strict=True)


def weighed(batch: Judged, threshold: float) -> Iterator[tuple[Place, Weighed]]:
    senses: dict[int, list[Any]] = defaultdict(list)
    for mention, *sense, is_open in _tuples(batch.senses, "mention", "entity", "commonness", "certainty", "is_open"):
        senses[mention].append((*sense, not is_open))
    scores = {mention: rest for mention, *rest in _tuples(batch.scored, "mention", "kind", "confidence")}
    places = places_of(batch.batch, batch.mentions.words, batch.mentions.rows)
    for mention, (doc, start, stop) in enumerate(_tuples(places, "doc", "start", "stop")):
        kind, confidence = scores.get(mention, (CALENDAR, 0.0))
        reason = Reason.DOUBTFUL if confidence < threshold else Reason.OVERLAPPED
        if kind == CALENDAR:
            reason = Reason.BLOCKED if senses[mention] and mention not in scores else Reason.DATE
        link = Link(start, stop, NO_ENTITY, (*NAMES, None)[kind], confidence, reason)
        yield (doc, start, stop), Weighed(link, sorted(senses[mention], key=lambda sense: -sense[2]))


def explained(
    linker: Linker,
    texts: list[str],
    links: list[list[Link]],
    mentions: dict[Place, Weighed],
    blocked: Iterable[Place],
    threshold: float,
    allowed: Array | None,
) -> pl.DataFrame:
    """Rows of LINKS and EXPLANATIONS. Only those that are linked have an entity."""
    outcomes = {place: mention.link for place, mention in mentions.items()}
    outcomes |= {place: outcomes[place]._replace(reason=Reason.BLOCKED) for place in blocked if place in outcomes}
    for doc, found in enumerate(links):
        for link in found:
            earlier = outcomes.get(place := (doc, link.start, link.stop))
            if allowed is not None and link.entity != NO_ENTITY and not allowed[link.entity]:
                outcomes[place] = link._replace(entity=NO_ENTITY, reason=Reason.FILTERED)
            elif link.is_unlinked and link.reason == Reason.SHORT_FORM:
                outcomes[place] = link._replace(reason=Reason.NAMESAKE)
            elif not link.is_unlinked or not earlier or earlier.reason == Reason.OVERLAPPED:
                outcomes[place] = link
    places = sorted(outcomes)
    in_order = [list[Link]() for _ in texts]
    for place in places:
        in_order[place[0]].append(outcomes[place])

    listed = [
        (row, *sense) for row, place in enumerate(places) if place in mentions for sense in mentions[place].senses
    ]
    senses = pl.DataFrame(listed, {"row": pl.UInt32} | _SENSE, orient="row")
    candidate = pl.struct(*CANDIDATE).alias("candidates")
    candidates = linker.described(senses).group_by("row").agg(candidate)
    rows = linker.as_rows(texts, in_order).with_row_index("row").join(candidates, "row", "left", maintain_order="left")
    return rows.select(
        pl.exclude("row", "candidates"),
        is_linked=pl.Series([not outcomes[place].is_unlinked for place in places], dtype=pl.Boolean),
        reason=pl.Series([outcomes[place].reason.value for place in places], dtype=pl.String),
        threshold=pl.lit(threshold, pl.Float64),
        candidates=pl.col("candidates").fill_null([]),
    )
