"""Which spans overlap, and choosing spans that do not.

Spans are half-open, and come as two arrays of shape [n], `start` and `stop`. They may count tokens or characters.
A kernel's inputs are passed through `readonly`, so that numba compiles the kernel for that case alone.
"""

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

Spans = tuple[Array, Array]


def _furthest_stops(spans: Spans, limits: Array) -> Array:
    """For each limit, return the greatest stop of the spans that start before that limit, or -1 if none does."""
    starts, stops = spans
    order = np.argsort(starts)
    # `furthest[k]` is the greatest stop of the `k` spans that start first.
    furthest = np.append(-1, np.maximum.accumulate(stops[order]))
    return np.asarray(furthest[np.searchsorted(starts[order], limits)])


def overlaps_any(spans: Spans, others: Spans) -> Array:
    """Return whether each span shares a position with any of the others."""
    start, stop = spans
    return np.asarray(_furthest_stops(others, stop) > start)


def lies_inside_any(spans: Spans, others: Spans) -> Array:
    """Return whether each span is contained in a strictly longer span among `others`."""
    start, stop = spans
    # A longer container either starts earlier and stops no sooner, or starts no later and stops later.
    other_starts_earlier = _furthest_stops(others, start) >= stop
    other_stops_later = _furthest_stops(others, start + 1) > stop
    return np.asarray(other_starts_earlier | other_stops_later)


@kernel
def _select_greedily(start: Array, stop: Array, is_taken: Array, is_kept: Array) -> None:
    """Take the spans in order. Drop one if any of its positions is taken, and otherwise mark them all as taken.

    `is_taken` has an entry for each position, and starts as False. `is_kept` has one for each span, and starts as True.
    """
    for span in range(len(start)):
        for position in range(start[span], stop[span]):
            is_kept[span] &= not is_taken[position]
        if is_kept[span]:
            for position in range(start[span], stop[span]):
                is_taken[position] = True


def select_greedily(start: Array, stop: Array) -> Array:
    """Take the spans in order, and keep each that overlaps no span kept so far. Return the mask of those kept.

    The memory needed is proportional to the greatest stop.
    """
    is_kept = np.ones(len(start), np.bool_)
    _select_greedily(readonly(start), readonly(stop), np.zeros(stop.max(initial=0), np.bool_), is_kept)
    return is_kept
