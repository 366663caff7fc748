"""A batch of Arrow columns as rows, whose values are made only when they are asked for."""

from collections.abc import Iterator, Mapping
from typing import Any


class _Columns(dict[str, list[Any]]):
    """A batch's columns as Python's values. One that nobody asks for is never converted, whatever it holds."""

    def __init__(self, batch: Any, names: list[str]) -> None:
        self.arrays = dict(zip(names, batch.columns, strict=True))

    def __missing__(self, name: str) -> list[Any]:
        array = self.arrays[name]
        # Python's own times stop at microseconds.
        is_too_fine = getattr(array.type, "unit", None) == "ns"
        return self.setdefault(name, (array.cast("string") if is_too_fine else array).to_pylist())


class _Row(Mapping[str, Any]):
    def __init__(self, columns: _Columns, at: int) -> None:
        self._columns, self._at = columns, at

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.arrays)

    def __len__(self) -> int:
        return len(self._columns.arrays)


def rows_of(batch: Any, names: list[str]) -> Iterator[Mapping[str, Any]]:
    columns = _Columns(batch, names)
    return (_Row(columns, at) for at in range(len(batch)))
