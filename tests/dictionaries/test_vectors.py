import os

import numpy as np
import pytest

from mboe import MboeError
from mboe_core.saving.drafts import Draft
from mboe_dictionaries import vectors
from mboe_dictionaries.vectors import EMBEDDINGS, ITEMS, ORDER, PROMINENT, VECTORS, RowOrder, VectorTable

RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.permutation(1000)[:200] + 1
ROWS = RANDOM.normal(1, 1, (200, 8)).astype(np.float16)


def written(path, count=200):
    VectorTable.write(EMBEDDINGS.draft(path), {"settings": {"width": 8}}, [(NUMBERS[:count], ROWS[:count])])
    return path


def new_table(path):
    VectorTable.write(EMBEDDINGS.draft(path), {"settings": {"width": 2}})
    return VectorTable(path)


def test_two_writers_share_a_table_and_the_first_vector_stays(tmp_path):
    one = new_table(tmp_path)
    other = VectorTable(tmp_path)
    one.add(np.array([17, 5]), np.array([[1, 2], [3, 4]]))
    other.add(np.array([9, 17]), np.array([[5, 6], [7, 8]]))
    assert other.read(np.array([5, 9, 17])).tolist() == [[3, 4], [5, 6], [1, 2]]
    assert other.rows(np.array([1, 99])).tolist() == [-1, -1]


def test_what_a_killed_writer_left_is_ignored_and_overwritten(tmp_path):
    new_table(tmp_path).add(np.array([17]), np.array([[1, 2]]))
    for name in (ITEMS, VECTORS):
        with (tmp_path / name).open("ab") as file:
            file.write(b"\xff" * 7)
    table = VectorTable(tmp_path)
    table.add(np.array([3]), np.array([[5, 6]]))
    assert VectorTable(tmp_path).read(np.array([17, 3])).tolist() == [[1, 2], [5, 6]]


def assert_has_first(table, count):
    plain = {item: row for row, item in enumerate(NUMBERS[:count].tolist())}
    assert table.rows(np.arange(1002)).tolist() == [plain.get(item, -1) for item in range(1002)]
    np.testing.assert_array_equal(table.read(NUMBERS[:count]), ROWS[:count])


@pytest.fixture
def short_tail(monkeypatch):
    monkeypatch.setattr(vectors, "MAX_UNSORTED_ROWS", 10)


def test_a_table_that_grows_saves_its_order_only_now_and_then(tmp_path, short_tail):
    writers = [VectorTable(written(tmp_path, 50)) for _ in range(2)]
    covered = set()
    for turn, count in enumerate(range(54, 100, 4)):
        writers[turn % 2].add(NUMBERS[:count], ROWS[:count])
        for table in (writers[turn % 2], VectorTable(tmp_path)):
            assert_has_first(table, count)
        covered.add(len(RowOrder.load(tmp_path / ORDER)))
    assert covered == {50, 62, 74, 86, 98}


def test_opening_a_table_sorts_only_what_its_order_lacks(tmp_path, short_tail, monkeypatch):
    VectorTable(written(tmp_path, 190)).add(NUMBERS[:195], ROWS[:195])
    sizes = []
    argsort = np.argsort
    monkeypatch.setattr(np, "argsort", lambda items: sizes.append(len(items)) or argsort(items))
    assert_has_first(VectorTable(tmp_path), 195)
    assert sizes == [5]


def test_a_table_works_where_its_order_cannot_or_must_not_be_saved(tmp_path, short_tail, monkeypatch):
    def refuse(*_):
        raise PermissionError

    assert_has_first(VectorTable(written(tmp_path), read_only=True), 200)
    monkeypatch.setattr(Draft, "append", refuse)
    assert_has_first(VectorTable(tmp_path), 200)
    assert {path.name for path in tmp_path.iterdir()} == {"manifest.json", "checksums.json", ITEMS, VECTORS}


@pytest.mark.parametrize("size", [0, 50, 1000])
def test_an_order_that_is_cut_off_is_made_again(tmp_path, short_tail, size):
    VectorTable(written(tmp_path))
    os.truncate(tmp_path / ORDER / "items_and_rows", size)
    assert_has_first(VectorTable(tmp_path), 200)
    assert len(RowOrder.load(tmp_path / ORDER)) == 200


def test_an_order_of_more_rows_than_there_are_is_not_believed(tmp_path, short_tail):
    VectorTable(written(tmp_path))
    assert_has_first(VectorTable(written(tmp_path, 100)), 100)


def assert_nearest_among(table, rows):
    centred = ROWS.astype(float) - ROWS[rows].astype(float).mean(0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    for query, (others, found) in enumerate(zip(*table.nearest(NUMBERS, 5), strict=True)):
        plain = sorted(
            ((directions[query] @ directions[row], NUMBERS[row]) for row in rows if row != query), reverse=True
        )
        assert others.tolist() == [item for _, item in plain[:5]]
        np.testing.assert_allclose(found, [cosine for cosine, _ in plain[:5]], atol=1e-5)


@pytest.mark.parametrize(("rows", "queries"), [(3, 7), (vectors.SCANNED_ROWS, vectors.QUERIES_AT_ONCE)])
def test_neighbours_match_a_naive_search(tmp_path, monkeypatch, rows, queries):
    monkeypatch.setattr(vectors, "SCANNED_ROWS", rows)
    monkeypatch.setattr(vectors, "QUERIES_AT_ONCE", queries)
    assert_nearest_among(VectorTable(written(tmp_path)), np.arange(200))


@pytest.mark.parametrize("count", [1, 3])
def test_an_entity_is_not_its_own_neighbour_in_a_tiny_table(tmp_path, count):
    others, _ = VectorTable(written(tmp_path, count)).nearest(NUMBERS[:1], 5)
    assert sorted(others[0]) == sorted(NUMBERS[1:count])


def test_neighbours_in_a_large_table_are_its_prominent_entities_or_else_its_first(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(vectors, "PROMINENT_ROWS", 30)
    table = VectorTable(written(tmp_path))
    assert_nearest_among(table, np.arange(30))
    assert "first 30 entities" in capsys.readouterr().err
    table.choose_prominent(np.array([5000, *NUMBERS[::-1]]))
    assert_nearest_among(VectorTable(tmp_path), np.arange(170, 200))
    table.choose_prominent(NUMBERS[[3, 150]])
    assert_nearest_among(table, np.array([*range(29), 150]))
    os.truncate(tmp_path / PROMINENT / "vectors", 30 * 8 * 2 - 9)
    with pytest.raises(MboeError, match="damaged"):
        table.nearest(NUMBERS[:1], 5)
