"""The defaults of detection. The tables and the store are complete, so any other threshold works too."""

from typing import Literal

MIN_COMMONNESS = 0.03
MIN_LINK_PROBABILITY = 0.01
Overlap = Literal["longest", "all"]
