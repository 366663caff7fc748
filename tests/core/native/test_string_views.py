import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from mboe_core.native import strings
from mboe_core.native.string_views import taken_views


@given(st.lists(st.text("aé日", max_size=30), min_size=1, max_size=8), st.data())
def test_taken_strings_equal_those_of_a_list(texts, data):
    rows = data.draw(st.lists(st.integers(0, len(texts) - 1), max_size=40))
    views = taken_views(strings.from_arrow(pa.array(texts)), np.array(rows, np.int64), empty_is_null=True)
    views.validate(full=True)
    assert views.to_pylist() == [texts[row] or None for row in rows]


@pytest.mark.parametrize("row", [-2, 2])
def test_a_row_outside_the_column_is_refused(row):
    with pytest.raises(IndexError):
        taken_views(strings.from_arrow(pa.array(["a", "b"])), np.array([row]))


def test_the_row_minus_one_is_empty():
    assert taken_views(strings.from_arrow(pa.array(["a", "b"])), np.array([-1, 1])).to_pylist() == ["", "b"]
