import io
import re

import polars as pl
import pytest
from rich.cells import cell_len

from mboe.commands.terminal_table import write_table

CANDIDATES = [{"title": f"Paris, number {n}", "qid": f"Q{n}", "certainty": 0.5 / n} for n in range(1, 6)]
ROWS = pl.DataFrame(
    {
        "doc": ["0", "0"],
        "start": [0, 1000],
        "text": ["アップル インコーポレイテッド", "a mention of many words " * 4],
        "page_id": [1234567, 2],
        "link_probability": [0.73912, 1.0],
        "is_word_form": [False, True],
        "note": pl.Series([None, None], dtype=pl.String),
        "candidates": [CANDIDATES, []],
    }
)


class Terminal(io.BytesIO):
    def isatty(self):
        return True


def drawn(file, rows=ROWS):
    write_table(iter([rows]), file)
    return re.sub(r"\x1b\[[0-9;]*m", "", file.getvalue().decode()).splitlines()


@pytest.mark.parametrize("width", [40, 60, 80, 100, 160])
def test_a_table_fits_the_terminal_and_names_each_column_that_it_leaves_out(monkeypatch, capsys, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = drawn(Terminal())
    assert max(map(cell_len, lines)) <= width
    assert set(lines[1]) == {"─"}
    message = capsys.readouterr().err
    left_out = re.findall(r"\w+", message.partition(".")[0].removeprefix("No room for"))
    shown = [name for name in ROWS.columns if name in re.findall(r"\w+", lines[0])]
    assert "text" in shown
    assert sorted({*shown, *left_out, "note"}) == sorted(ROWS.columns)
    assert ("--format jsonl" in message) == bool(left_out)


def test_an_empty_column_is_left_out_first_and_needs_no_message(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "20")
    lines = drawn(Terminal(), ROWS.select("note", "link_probability"))
    assert lines[0].split() == ["link_probability"]
    assert capsys.readouterr().err == ""


def test_a_url_is_left_out_and_not_folded(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "36")
    lines = drawn(Terminal(), pl.DataFrame({"title": ["Japan"], "hub_url": ["https://en.wikipedia.org/wiki/Japan"]}))
    assert [line.strip() for line in lines[::2]] == ["title", "Japan"]
    assert "No room for hub_url." in capsys.readouterr().err


def test_a_table_in_a_pipe_has_every_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert re.findall(r"\w+", drawn(io.BytesIO())[0]) == [*ROWS.columns, "by", "certainty"]


def test_the_best_candidates_have_a_line_each():
    lines = [line.strip() for line in drawn(io.BytesIO(), ROWS.select("candidates").head(1))]
    assert lines[2:] == [
        "0.50 Paris, number 1 (Q1)",
        "0.25 Paris, number 2 (Q2)",
        "0.17 Paris, number 3 (Q3)",
        "and 2 more",
    ]
