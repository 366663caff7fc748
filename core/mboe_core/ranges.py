"""Many ranges of numbers at once."""

import numpy as np

from mboe_core.mapped import Array


def spread(first: Array, last: Array) -> tuple[Array, Array]:
    """For every place in some ranges: the number of its range, and the place itself."""
    sizes = last - first
    ranges = np.arange(len(sizes)).repeat(sizes)
    return ranges, np.arange(len(ranges)) + (first - (sizes.cumsum() - sizes))[ranges]
