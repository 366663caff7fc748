"""How kernels are compiled.

Compiled code allocates nothing: Python passes every buffer. That lets numba leave out reference counting.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _digest(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It is cached on disk, and runs without the GIL."""
    # Numba notices a change to a kernel's own file, but not to the routines that it calls. Those live beside it or
    # here, so the cache entry is named after the contents of both folders. Checked builds get entries of their own.
    digest = zlib.crc32(b"%d" % _digest(Path(function.__code__.co_filename).parent), _digest(Path(__file__).parent))
    function.__qualname__ += f"_{digest:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def routine(function: Function, **options: Any) -> Function:
    """A compiled function that only kernels call."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    template = dispatcher.get_call_template
    # Left alone, numba compiles a routine again for each constant that it is called with.
    dispatcher.get_call_template = lambda args, kws: template([numba.types.unliteral(arg) for arg in args], kws)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A routine so hot that passing its arrays would cost more than its work."""
    return routine(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """An inlined routine whose floating-point sums may be reordered, so that they use vector instructions."""
    return routine(function, forceinline=True, fastmath={"reassoc", "contract", "nsz", "arcp"})
