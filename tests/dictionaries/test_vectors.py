import numpy as np

from mboe_dictionaries.vectors import EMBEDDINGS, ITEMS, VECTORS, VectorTable


def new_table(path):
    VectorTable.write(path)
    EMBEDDINGS.write(path, {"settings": {"width": 2}})
    return VectorTable(path)


def test_two_writers_share_a_table_and_the_first_vector_stays(tmp_path):
    one, other = new_table(tmp_path), VectorTable(tmp_path)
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
