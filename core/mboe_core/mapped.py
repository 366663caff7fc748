"""Arrays that are files, so that the system pages them in and out and memory does not grow with them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]


def mapped(path: Path, dtype: npt.DTypeLike, writable: bool = True) -> Array:
    if writable:
        return np.asarray(np.memmap(path, dtype, "r+")) if path.stat().st_size else np.empty(0, dtype)
    # Python's own mmap keeps a file descriptor for each array, and a process may have hundreds of arrays.
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), dtype)


def zeros(path: Path, count: int, dtype: npt.DTypeLike) -> Array:
    size = count * np.dtype(dtype).itemsize
    # Writing the zeros claims the space now. In a sparse file, a full disk would kill the process later.
    with path.open("wb") as file:
        for done in range(0, size, 1 << 24):
            file.write(bytes(min(1 << 24, size - done)))
    return mapped(path, dtype)


def spill(folder: Path, batches: Iterable[Any], dtypes: Mapping[str, npt.DTypeLike]) -> dict[str, Array]:
    """Join each of the batches' columns into a file of its name."""
    for name in dtypes:
        (folder / name).write_bytes(b"")
    for batch in batches:
        for name, dtype in dtypes.items():
            with (folder / name).open("ab") as file:
                file.write(np.ascontiguousarray(batch[name], dtype).data)
    return {name: mapped(folder / name, dtype) for name, dtype in dtypes.items()}


def running_total(path: Path, sizes: Array, dtype: npt.DTypeLike) -> Array:
    """Where each of a row of things starts, given their sizes, and where the last one ends."""
    starts = zeros(path, len(sizes) + 1, dtype)
    starts[1:] = sizes
    return np.cumsum(starts, out=starts, dtype=dtype)
