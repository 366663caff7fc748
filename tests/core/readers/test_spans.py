from types import SimpleNamespace

import numpy as np
import pytest

from mboe import MboeError
from mboe_core.readers.spans import checked_spans

TEXT = "Paris met Jordan."


@pytest.mark.parametrize(
    "value",
    [
        [[0, 5], [10, 16, "PER"]],
        ((0, 5, None), (10.0, 16.0, " PER ")),
        [np.array([0, 5]), ["10", "16", "PER"]],
        [{"start": 0, "stop": 5, "type": None}, {"Start": 10, "Stop": 16, "Type": "PER"}],
        [{"start": 0, "end": 5}, {"start": 10, "end": 16, "entity_group": "PER", "score": 0.9}],
        [
            {"start": 0, "end": 1, "start_char": 0, "end_char": 5},
            {"start": 2, "end": 3, "start_char": 10, "end_char": 16, "label": "PER"},
        ],
        '[[0, 5, ""], [10, 16, "PER"]]',
        " [(0, 5), (10, 16, 'PER')] ",
        "[(np.int64(0), 5), {'entity_group': 'PER', 'score': np.float32(0.99), 'start': 10, 'end': 16}]",
        [(0, 5, np.nan), SimpleNamespace(start=2, end=3, start_char=10, end_char=16, label_="PER")],
    ],
)
def test_spans_are_read_as_taggers_and_tables_write_them(value):
    assert checked_spans(value, TEXT, "Row 1") == ((0, 5, None), (10, 16, "PER"))


@pytest.mark.parametrize("value", [None, "", "  ", "[]", "null", float("nan"), []])
def test_a_missing_value_has_no_spans(value):
    assert checked_spans(value, TEXT, "Row 1") == ()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[10, 18]], r"\[10, 18\] is outside its text of 17 characters"),
        ([[-1, 5]], "outside its text"),
        ([[5, 5]], "is empty"),
        ([[0.5, 5]], "no whole numbers"),
        ([[True, 5]], "no whole numbers"),
        ([{"begin": 0, "stop": 5}], "no whole numbers"),
        ([[0, 5, 3]], "type that is not text"),
        ([0, 5], "is not a span"),
        ("Paris", "not a list of spans"),
        ("[" * 100_000, "not a list of spans"),
        ({"start": 0, "stop": 5}, "not a list of spans"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_span_is_refused_with_its_row(value, message):
    with pytest.raises(MboeError, match=f"^Row 1: .*{message}"):
        checked_spans(value, TEXT, "Row 1")
