"""How kernels are compiled.

Compiled code allocates nothing: Python passes every buffer. That lets numba leave out reference counting.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from mboe_core.arrays import Array as Array
from mboe_core.runtime.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba has no public form of these, of `get_call_template` or of its cache, so pyproject.toml bounds its version.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IN_TREE = next(kind for kind in FunctionCache._impl_class._locator_classes if "InTree" in kind.__name__)


def _may_hold_kernel_code(module: str) -> bool:
    """Return whether kernels may use something from this module. Of `mboe_core`, they use only `native`."""
    if module.startswith("mboe_core"):
        return module.startswith("mboe_core.native.")
    return module.startswith("mboe") and not hasattr(sys.modules[module], "__path__")


@cache
def _checksum_and_origins(module: str) -> tuple[int, list[str]]:
    """Return a checksum of one module's file, and the modules that its globals come from.

    A constant does not record the module that it came from, so numbers and arrays are hashed by value.
    """
    checksum = zlib.crc32(Path(str(sys.modules[module].__file__)).read_bytes())
    origins = []
    for value in vars(sys.modules[module]).values():
        if isinstance(value, np.ndarray):
            checksum = zlib.crc32(value.tobytes(), checksum)
        elif isinstance(value, int | float | np.number):
            checksum = zlib.crc32(str(value).encode(), checksum)
        elif isinstance(value, ModuleType):
            origins.append(value.__name__)
        else:
            origins.append(getattr(value, "__module__", None) or module)
    return checksum, list(filter(_may_hold_kernel_code, dict.fromkeys(origins)))


@cache
def _kernel_files_checksum(module: str) -> int:
    """Return a checksum of all the files whose code or constants a module's kernels can compile in."""
    modules = [module]
    checksums = []
    for name in modules:
        checksum, origins = _checksum_and_origins(name)
        checksums.append(checksum)
        modules += [origin for origin in origins if origin not in modules]
    return zlib.crc32(str(checksums).encode())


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
    checksum = _kernel_files_checksum(function.__module__)
    function.__qualname__ += f"_{checksum:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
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
