"""The settings of detection, from which the command line also makes its flags.

A candidate's *commonness* is the share of a phrase's links that lead to it. A phrase's *link probability* is the share
of the articles containing it that link it. A build prunes by neither, so any threshold works without a rebuild.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from mboe_core.errors import MboeError
from mboe_core.flags import Flag

MIN_COMMONNESS = 0.03
MIN_LINK_PROBABILITY = 0.01
Overlap = Literal["longest", "all"]


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Which mentions and candidates detection keeps. Each `Flag` holds the help text of a command-line flag."""

    overlap: Annotated[Overlap, Flag("Keep the longest of overlapping mentions, or all.")] = "longest"
    min_commonness: Annotated[float, Flag("Leave out rarer candidates.")] = MIN_COMMONNESS
    min_link_probability: Annotated[float, Flag("Leave out phrases that are linked less often.")] = MIN_LINK_PROBABILITY
    word_forms: Annotated[bool, Flag("Find names with prefixes and endings that no link gives them.")] = True

    def __post_init__(self) -> None:
        """Refuse an unknown `overlap`, and a threshold that is not a probability."""
        if self.overlap not in get_args(Overlap):
            raise MboeError(f"Unknown overlap {self.overlap!r}. Use 'longest' or 'all'.")
        for name, value in (("commonness", self.min_commonness), ("link probability", self.min_link_probability)):
            if not 0 <= value <= 1:
                raise MboeError(f"The minimum {name} is {value}. It is a probability, so give one from 0 to 1.")
