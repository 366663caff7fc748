import numpy as np
from hypothesis import given, settings, strategies as st

from mboe_core.native.spans import lies_inside_any, overlaps_any, select_greedily

SPANS = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 4)).map(lambda span: (span[0], sum(span))), max_size=8)


def as_arrays(spans):
    return np.array([start for start, _ in spans], np.int64), np.array([stop for _, stop in spans], np.int64)


def overlap(one, other):
    return one[0] < other[1] and other[0] < one[1]


@settings(derandomize=True, deadline=None)
@given(SPANS, SPANS)
def test_spans_are_compared_as_a_loop_over_every_pair_would(spans, others):
    overlapping = [any(overlap(span, other) for other in others) for span in spans]
    inside = [any(other != span and other[0] <= span[0] and span[1] <= other[1] for other in others) for span in spans]
    assert overlaps_any(as_arrays(spans), as_arrays(others)).tolist() == overlapping
    assert lies_inside_any(as_arrays(spans), as_arrays(others)).tolist() == inside


@settings(derandomize=True, deadline=None)
@given(SPANS)
def test_a_span_is_kept_unless_an_earlier_kept_one_overlaps_it(spans):
    kept = []
    for position, span in enumerate(spans):
        if not any(overlap(span, spans[earlier]) for earlier in kept):
            kept.append(position)
    assert np.flatnonzero(select_greedily(*as_arrays(spans))).tolist() == kept
