import io

import polars as pl
import pyarrow.parquet as pq
import pytest

from mboe.commands import writers

ROWS = pl.DataFrame({"n": range(50), "text": ['=a,"b"\n', None] * 25, "scores": [{"a": 0.5}] * 50, "raw": [b"\0"] * 50})


class Recorder(io.BytesIO):
    largest = 0

    def writelines(self, parts):
        for part in parts:
            self.largest = max(self.largest, self.write(part))


def written(format):
    writers.WRITERS[format](iter([ROWS.clear(), ROWS, ROWS.clear(), ROWS[:3]]), file := Recorder())
    return file


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_text_written_in_slices_is_the_same(monkeypatch, format):
    plain = written(format)
    monkeypatch.setattr(writers, "TEXT_BYTES", 100)
    sliced = written(format)
    assert sliced.getvalue() == plain.getvalue()
    assert 0 < sliced.largest < plain.largest / 5


def test_parquet_written_in_slices_is_the_same(monkeypatch):
    plain = written("parquet")
    monkeypatch.setattr(writers, "ROW_GROUP_BYTES", 100)
    sliced = written("parquet")
    assert pq.read_table(sliced) == pq.read_table(plain)
    assert pq.read_metadata(sliced).num_row_groups > 5 > pq.read_metadata(plain).num_row_groups


def test_a_plain_number_is_no_formula():
    numbers = ["-1", "+1", "-0.5", "-1e-3"]
    formulas = ["-1+2", "=1", "-", "@a", "-1\n=2"]
    writers.WRITERS["csv"](iter([pl.DataFrame({"-1": [*numbers, *formulas]})]), file := io.BytesIO())
    read = pl.read_csv(file.getvalue(), infer_schema=False)["-1"].to_list()
    assert read == [*numbers, *(f"'{formula}" for formula in formulas)]
