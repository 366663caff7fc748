"""Weights are read with either decimal mark, and never guessed."""

import pytest

from mboe import MboeError
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import read_table


def weights_of(folder, cells):
    path = folder / "train.csv"
    path.write_text("text;label;Weight\n" + "".join(f"Japan won;sport;{cell}\n" for cell in cells))
    return [document.weight for document in read_table(path, Layout("en", weight_column="weight"), labelled=True)]


@pytest.mark.parametrize(
    ("cells", "weights"),
    [
        (["0,5", " 2 ", "1,25", "1,5E-03", ",5"], [0.5, 2, 1.25, 0.0015, 0.5]),
        (["1,250", "0,125"], [1.25, 0.125]),
        (["1,250", "0.5"], [1250, 0.5]),
        (["1.250", "0,5"], [1250, 0.5]),
        (["1.375", "2"], [1.375, 2]),
        (["1.250", "2.000"], [1.25, 2]),
        (["\uff10\uff0e\uff15"], [0.5]),
        (["1.234,5", "1\u202f234,5", "1 234"], [1234.5, 1234.5, 1234]),
        (["1,234.5", "1'234.5", "1,234,567"], [1234.5, 1234.5, 1234567]),
        (["0,5", "0.25"], [0.5, 0.25]),
    ],
)
def test_the_column_decides_what_a_comma_or_a_point_means(tmp_path, cells, weights):
    assert weights_of(tmp_path, cells) == weights


@pytest.mark.parametrize("cells", [["2", "1,250"], ["2", "1.250"], ["0,5", "1,250", "0.5"], ["0,5", "1.250", "0.5"]])
def test_an_ambiguous_weight_is_refused_with_both_readings(tmp_path, cells):
    with pytest.raises(MboeError, match=r"line 3: '1.250' may be 1\.25 or 1250.*decimal points"):
        weights_of(tmp_path, cells)


def test_a_full_width_comma_is_as_ambiguous_as_a_plain_one(tmp_path):
    with pytest.raises(MboeError, match=r"may be 1\.25 or 1250"):
        weights_of(tmp_path, ["２", "１，２５０"])


@pytest.mark.parametrize("cell", ["", "1,2,3", "-0,5", "nan", "heavy"])
def test_what_is_no_weight_is_refused_with_its_line(tmp_path, cell):
    with pytest.raises(MboeError, match=r"line 3: .* is not a weight"):
        weights_of(tmp_path, ["1", cell])
