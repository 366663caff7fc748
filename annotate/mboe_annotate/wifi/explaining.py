"""Make the rows of `--explain`: every span that had candidates, with their scores, and why it is linked or not.

These rows only show a `Decision`, and score nothing themselves.
"""

from enum import StrEnum

import numpy as np
import polars as pl

from mboe_annotate.engine import Linking
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.entity_types.saved import has_chosen_type
from mboe_annotate.linking.linker import CANDIDATE_COLUMNS, EXPLANATIONS, NO_ENTITY, Links, SpanLinker, is_own
from mboe_annotate.wifi.candidates import GENERATORS, Decision, Evidence, as_links
from mboe_core.arrays import Array
from mboe_core.native.frames import frame
from mboe_core.native.spans import lies_inside_any
from mboe_core.results.rows import spans_of
from mboe_dictionaries.cleaning.cleaned import Cleaned


class Reason(StrEnum):
    """Why a span is linked (the first two) or is not, in the words that `--explain` prints."""

    CONFIDENT = "its confidence reaches the threshold"
    OWN_NAME = "it is one of your own names"

    NO_PAGE = "it looks like a name, and the wiki has no page that fits"
    NAMESAKE = "it stands for a fuller name in the document, which has no page"
    FILTERED = "your filter by type or by shared languages removes it"
    BLOCKED = "your own names block it"
    DATE = "the wiki uses it for a number, a sign or a date, and those are never linked"
    OVERLAPPED = "another link or name takes its place"
    DOUBTFUL = "its confidence is under the threshold"


_OWN_SOURCE = "own name"
_SOURCES = np.array([generator.name.lower().replace("_", " ") for generator in GENERATORS])
_SPAN = ["doc", "start", "stop"]


def _candidate_rows(decision: Decision) -> pl.DataFrame:
    """Return a row for each candidate, and for each link of the user's own names."""
    candidates = decision.candidates
    scored = as_links(decision.tokens, candidates, decision.confidence)
    # The source is the generator with the highest prior. Ties go to the later, since some copy the dictionary's.
    priors = candidates["evidence"][:, : len(GENERATORS)].copy()
    priors[candidates["antecedent"] > 0, Evidence.NEW_NAME] = 0  # a short form of a new name is not itself new
    rows = scored.spans().with_columns(
        source=_SOURCES[len(GENERATORS) - 1 - priors[:, ::-1].argmax(1)],
        commonness=candidates["evidence"][:, Evidence.COMMONNESS].astype(np.float64),
        confidence=decision.confidence,
        is_blocked=decision.is_blocked,
        is_date=candidates["kind"] == CALENDAR,
        type=pl.Series(scored.type.tolist(), dtype=pl.String),
        prior=candidates["prior"],
    )
    # A short form of an own name has that entity too, but the model's confidence.
    own = decision.links.take(is_own(decision.links.entity) & (decision.links.confidence == 1))
    own_rows = own.spans().with_columns(
        source=pl.lit(_OWN_SOURCE),
        commonness=0.0,
        confidence=1.0,
        is_blocked=False,
        is_date=False,
        type=pl.Series(own.type.tolist(), dtype=pl.String),
    )
    # An own name may also be proposed for its own span, as a repeat of itself.
    return pl.concat([own_rows, rows], how="diagonal").unique([*_SPAN, "entity"], keep="first", maintain_order=True)


def explained(
    linker: SpanLinker, clean: Cleaned, decision: Decision, allowed: Array | None, linking: Linking
) -> pl.DataFrame:
    """Return a row for each span, with the columns of LINKS and EXPLANATIONS. Only a linked row has an entity.

    `allowed` is a mask of the entities that the user keeps to, if any.
    """
    links = decision.links
    is_kept = has_chosen_type(links.type, linking.types) & (True if allowed is None else links.is_allowed(allowed))
    rows = _candidate_rows(decision).join(links.spans().with_columns(is_kept=is_kept), [*_SPAN, "entity"], "left")
    rows = rows.hstack(frame(linker.pages(rows["entity"].to_numpy())))
    is_chosen = pl.col("is_kept").is_not_null()
    confidence = pl.col("confidence")
    rows = rows.with_columns(certainty=(confidence / confidence.sum()).fill_nan(1 / pl.len()).over(_SPAN))
    rows = rows.sort(*_SPAN, ~is_chosen, -confidence, "entity")

    # A span takes its outcome from its winner, or else from its likeliest candidate.
    is_confident = confidence >= decision.threshold
    spans = rows.group_by(_SPAN, maintain_order=True).agg(
        pl.col("entity", "type", "source", "confidence", "is_kept", "is_date").first(),
        is_blocked=(pl.col("is_blocked") & is_confident).any() | pl.col("is_blocked").all(),
        is_usually_date=pl.col("is_date").get(pl.col("prior").arg_max().fill_null(0)),
        candidates=pl.struct(*CANDIDATE_COLUMNS),
    )
    chosen = spans.filter(is_chosen)
    is_nested = pl.Series(lies_inside_any(spans_of(spans), spans_of(chosen)))
    is_new_name = is_chosen & (pl.col("entity") == NO_ENTITY)
    reasons = {
        Reason.FILTERED: ~pl.col("is_kept") & (~is_new_name | linking.unlinked),
        Reason.NAMESAKE: is_new_name & (pl.col("source") != _SOURCES[Evidence.NEW_NAME]),
        Reason.NO_PAGE: is_new_name,
        Reason.OWN_NAME: pl.col("source") == _OWN_SOURCE,
        Reason.CONFIDENT: is_chosen,
        Reason.BLOCKED: pl.col("is_blocked"),
        Reason.OVERLAPPED: pl.lit(is_nested) | (is_confident & ~pl.col("is_date")),
        Reason.DATE: pl.col("is_date") | pl.col("is_usually_date"),
        Reason.DOUBTFUL: pl.lit(True),
    }
    spans = spans.with_columns(
        is_linked=(pl.col("is_kept") & ~is_new_name).fill_null(False),
        reason=pl.coalesce(pl.when(holds).then(pl.lit(reason.value)) for reason, holds in reasons.items()),
        threshold=pl.lit(decision.threshold, pl.Float64),
    )
    shown = spans.with_columns(entity=pl.when("is_linked").then("entity").otherwise(NO_ENTITY))
    outcomes = Links._make(shown[name].to_numpy() for name in Links._fields)
    return linker.as_rows(clean, outcomes).hstack(spans.select(*EXPLANATIONS).cast(EXPLANATIONS))
