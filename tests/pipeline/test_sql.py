import gzip
from collections import Counter

import pytest
from hypothesis import given, strategies as st

from mboe import MboeError
from mboe_pipeline.dumps import files, sql_dump
from tests.fuzz import SQL_PIECES, check_sql


def rows(tmp_path, data, table="page_props", dropped=None):
    (tmp_path / "dump").write_bytes(data)
    batches = sql_dump.read_table(
        tmp_path / "dump", table, sql_dump.COLUMNS[table], Counter() if dropped is None else dropped
    )
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def create(*columns):
    return f"CREATE TABLE `page_props` (\n{''.join(f'  `{c}` int(10) NOT NULL,{chr(10)}' for c in columns)}  PRIMARY KEY (`pp_page`,`pp_propname`)\n) ENGINE=InnoDB;\n".encode()


@pytest.mark.parametrize(
    "data",
    [
        create("pp_page", "pp_propname", "pp_value") + b"INSERT INTO `page_props` VALUES (1,'p','Q1'),(2,'p','Q2');\n",
        create("pp_page", "pp_propname", "pp_value", "pp_sortkey") + b"INSERT INTO `page_props` VALUES\n(1,'p','Q1',NULL),\n(2,'p','Q2',1e20);\n",
        create("pp_value", "pp_page", "pp_propname") + b"INSERT INTO `page_props` VALUES ('Q1',1,'p'),('Q2',2,'p');",
        b"INSERT INTO page_props VALUES (1,'p','Q1',NULL);\r\nINSERT INTO page_props VALUES (2, 'p', 'Q2', NULL);\r\n",
        b"INSERT INTO page_props VALUES (1,'p','Q1',NULL); INSERT INTO page_props VALUES (2,'p','Q2',NULL);",
    ],
)  # fmt: skip
def test_every_layout_gives_the_same_rows(tmp_path, data):
    assert rows(tmp_path, data) == rows(tmp_path, gzip.compress(data)) == [("1", "p", "Q1"), ("2", "p", "Q2")]


def test_a_table_with_no_insert_has_no_rows(tmp_path):
    assert rows(tmp_path, create("pp_page", "pp_propname", "pp_value") + b"-- Dump completed\n") == []


def test_a_row_that_is_not_utf8_is_counted_and_the_rest_kept(tmp_path):
    dropped = Counter()
    data = b"INSERT INTO langlinks VALUES (1,'ru','\xd0'),(2,'de','Ulm');"
    assert rows(tmp_path, data, "langlinks", dropped) == [("2", "de", "Ulm")]
    assert dropped.total() == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"INSERT INTO page_props VALUES (1,'p','Q", "cut off"),
        (b"INSERT INTO page_props VALUES\n(1,'p','Q1'),\n", "cut off"),
        (b"INSERT INTO page_props VALUES (1,'p');\n", "not a row"),
        (create("pp_page", "pp_other"), "no column pp_propname"),
    ],
)
def test_a_broken_table_is_refused(tmp_path, data, message):
    with pytest.raises(MboeError, match=message):
        rows(tmp_path, data)


ESCAPES = str.maketrans({"\0": r"\0", "\n": r"\n", "\r": r"\r", "\x1a": r"\Z", "'": r"\'", '"': r"\"", "\\": r"\\"})
values = st.none() | st.lists(st.sampled_from([*"\0\n\r\x1a'\"\\\té;", "),(", "NULL"]), max_size=6).map("".join)


@given(st.lists(st.tuples(values, values), min_size=1, max_size=8), st.sampled_from([",", ",\n"]))
def test_any_values_come_back_as_written(tmp_path, monkeypatch, pairs, separator):
    monkeypatch.setattr(sql_dump, "BATCH_BYTES", 10)
    monkeypatch.setattr(files, "CHUNK_BYTES", 7)
    written = [",".join("NULL" if text is None else f"'{text.translate(ESCAPES)}'" for text in pair) for pair in pairs]
    data = f"INSERT INTO `page_props` VALUES {separator.join(f'(7,{row})' for row in written)};\n"
    assert rows(tmp_path, data.encode()) == [("7", *pair) for pair in pairs]


@given(st.lists(st.sampled_from(SQL_PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_rows_or_an_error(tmp_path, data):
    assert check_sql(tmp_path / "dump", SQL_PIECES[0] + data)
