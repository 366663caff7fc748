"""Why a mention is linked, or is not."""

from enum import StrEnum

import polars as pl

CANDIDATE = {
    "qid": pl.String,
    "title": pl.String,
    "commonness": pl.Float64,
    "certainty": pl.Float64,
    "is_blocked": pl.Boolean,
}
EXPLANATIONS = pl.Schema({"is_linked": pl.Boolean, "reason": pl.String, "threshold": pl.Float64})
EXPLANATIONS["candidates"] = pl.List(pl.Struct(CANDIDATE))


class Reason(StrEnum):
    CONFIDENT = "its confidence reaches the threshold"
    SHORT_FORM = "it stands for a fuller name in the document"
    KNOWN_BY_IT = "it is short for this person's name, and the document has no other bearer"
    INITIALS = "the wiki has it with stops after the initials"
    OWN_NAME = "it is one of your own names"

    NO_PAGE = "it looks like a name, and the wiki has no page that fits"
    NAMESAKE = "it stands for a fuller name in the document, which has no page"
    DOUBTFUL = "its confidence is under the threshold"
    OVERLAPPED = "another link or name takes its place"
    DATE = "numbers and dates are never linked"
    BLOCKED = "your own names block it"
    FILTERED = "its entity is not among those that you keep to"
