import pytest

from tools.parallel_assignments import main, parallel_assignments


@pytest.mark.parametrize("source", ["a, b = x, y", "a, b = b, a + b", "[a, b] = (1, 2)", "pair = a, b = 1, 2"])
def test_a_parallel_assignment_is_refused(source):
    assert parallel_assignments(f"def f():\n    {source}") == [2]


@pytest.mark.parametrize("source", ["a, b = b, a", "x[i], x[j] = x[j], x[i]", "start, stop = span", "span = 1, 2"])
def test_swaps_and_unpacking_are_allowed(source):
    assert parallel_assignments(source) == []


def test_the_check_names_the_line_and_fails(tmp_path, capsys):
    (tmp_path / "module.py").write_text("a = 1\nb, c = 2, 3\n")
    assert main([str(tmp_path)]) == 1
    assert capsys.readouterr().out.startswith(f"{tmp_path / 'module.py'}:2:")
