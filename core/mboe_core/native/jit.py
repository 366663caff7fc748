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

from mboe_core.arrays import Array as Array
from mboe_core.runtime.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba has no public form of these, of `get_call_template` or of its cache, so pyproject.toml bounds its version.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IN_TREE = next(kind for kind in FunctionCache._impl_class._locator_classes if "InTree" in kind.__name__)


@cache
def _source(module: str) -> tuple[int, list[str]]:
    """A checksum of one of mboe's modules, and the names that it imports at its top."""
    text = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    # Kernels take nothing from the rest of mboe_core, so a change there need not compile them all again.
    imports = re.findall(r"(?m)^from (mboe(?!_core(?!\.native))[\w.]+) import (\([^)]*\)|.*)", text)
    names = [f"{parent}.{name}" for parent, listed in imports for name in re.findall(r"\w+", listed)]
    return zlib.crc32(text.encode()), [*(parent for parent, _ in imports), *names]


def _digest(module: str) -> int:
    """Changes with the module, and with every module that it imports, directly or through others."""
    reached = [module]
    for name in reached:
        reached += [other for other in dict.fromkeys(_source(name)[1]) if other in sys.modules and other not in reached]
    return zlib.crc32(repr([_source(name)[0] for name in reached]).encode())


class _ReadOnlyLocator(_IN_TREE):  # type: ignore[misc, valid-type]
    """The last resort, where nothing can be written: what was compiled beside the source earlier is still read."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImpl(FunctionCache._impl_class):  # type: ignore[misc]
    _locator_classes = (*FunctionCache._impl_class._locator_classes, _ReadOnlyLocator)


@cache
def _tell_of_compiling(is_kept: bool) -> None:
    later = "It is kept for later runs." if is_kept else "To keep it, set NUMBA_CACHE_DIR to a writable folder."
    say(f"Compiling mboe's code for this machine, which takes from a few seconds to a minute. {later}")


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    @property
    def _is_writable(self) -> bool:
        return not isinstance(self._impl.locator, _ReadOnlyLocator)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that compiling needs, SciPy included, which is a third of a short command."""
        rtsys.initialize(context)
        if (compiled := self._load_overload(signature, context)) is None:
            _tell_of_compiling(self._is_writable)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._is_writable:
            super().save_overload(signature, compiled)


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    """A module that sets CHECKS_BOUNDS takes positions from a saved file, which may be damaged."""
    return _OPTIONS | ({"boundscheck": True} if function.__globals__.get("CHECKS_BOUNDS") else {})


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It is cached on disk, and runs without the GIL."""
    # Numba notices a change to a kernel's own file, but not to the routines and constants that it compiles in.
    digest = _digest(function.__module__)
    function.__qualname__ += f"_{digest:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    dispatcher = numba.njit(nogil=True, **_options(function))(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def routine(function: Function, **options: Any) -> Function:
    """A compiled function that only kernels call."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **options, **_options(function))(function)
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
