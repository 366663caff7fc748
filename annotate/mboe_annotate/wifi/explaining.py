"""Make the rows of `--explain`: every mention that the wikifier considered, and why it was or was not linked.

A mention is a phrase that could be a link, and its senses are the entities that it may mean. A sense's `certainty` is
its probability among those, and a mention's `confidence` is the probability that linking it is right. The user's own
names can block a sense or a phrase.
"""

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
    """A mention that the models scored, before it is known whether it ends up linked."""

    link: Link  # with no entity, and with the reason to give if the mention is not linked
    senses: list[tuple[int, float, float, bool]]  # the fields of _SENSE, the most certain first


def _tuples(rows: Columns, *names: str) -> Iterator[tuple[Any, ...]]:
    """Iterate over the rows as tuples of the named columns."""
    return zip(*(rows[name].tolist() for name in names), strict=True)


def weighed(batch: Judged, threshold: float) -> Iterator[tuple[Place, Weighed]]:
    """Yield each of the batch's mentions with its place, its senses, and the reason to give if it is not linked."""
    senses: dict[int, list[Any]] = defaultdict(list)
    for mention, *sense, is_open in _tuples(batch.senses, "mention", "entity", "commonness", "certainty", "is_open"):
        senses[mention].append((*sense, not is_open))
    scores = {mention: rest for mention, *rest in _tuples(batch.scored, "mention", "kind", "confidence")}
    places = places_of(batch.batch, batch.mentions.words, batch.mentions.rows)
    for mention, (doc, start, stop) in enumerate(_tuples(places, "doc", "start", "stop")):
        # A mention has no score if it is a date, or if all its senses are blocked.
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
    """Return a row for each link and each considered mention, with the columns of LINKS and EXPLANATIONS.

    `links` has each text's final links, and `blocked` has the places that the user's names block. `allowed` is a mask
    of the entities that may be linked, if the user has restricted them. Only the linked rows have an entity.
    """
    # Every mention starts as not linked. Blocks, and then the final links, overwrite that.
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
