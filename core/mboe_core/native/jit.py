"""How kernels are compiled.

Compiled code allocates nothing: Python passes every buffer. That lets numba leave out reference counting.
"""

import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from mboe_core.mapped import Array as Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba has no public form of these, of `get_call_template` or of its cache, so pyproject.toml bounds its version.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source(module: str) -> tuple[int, list[str]]:
    """A checksum of one of mboe's modules, and the names that it imports at its top."""
    text = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    imports = re.findall(r"(?m)^from (mboe[\w.]+) import (\([^)]*\)|.*)", text)
    names = [f"{parent}.{name}" for parent, listed in imports for name in re.findall(r"\w+", listed)]
    return zlib.crc32(text.encode()), [*(parent for parent, _ in imports), *names]


def _digest(module: str) -> int:
    """Changes with the module, and with every module that it imports, directly or through others."""
    reached = [module]
    for name in reached:
        reached += [other for other in dict.fromkeys(_source(name)[1]) if other in sys.modules and other not in reached]
    return zlib.crc32(repr([_source(name)[0] for name in reached]).encode())


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that compiling needs, SciPy included, which is a third of a short command."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It is cached on disk, and runs without the GIL."""
    # Numba notices a change to a kernel's own file, but not to the routines and constants that it compiles in.
    digest = _digest(function.__module__)
    function.__qualname__ += f"_{digest:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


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
