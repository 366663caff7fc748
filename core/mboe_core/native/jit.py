"""The decorators that compile mboe's hot loops with numba, and the cache of compiled code on disk.

A *kernel* is a compiled function that Python calls. A *routine* is one that only compiled code calls, so it is compiled
into each kernel that uses it.

Compiled code allocates nothing: Python passes in every buffer. That lets numba leave out reference counting.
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
from mboe_core.runtime.progress import inform

Function = TypeVar("Function", bound=Callable[..., Any])

# These options, `get_call_template` and the cache classes are private to numba, so pyproject.toml bounds its version.
# The options turn off reference counting, the check for division by zero, and the wrapper that C code would call.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# A locator tells numba which folder holds the cache. This one chooses `__pycache__` beside the source file.
_InTreeLocator = next(kind for kind in FunctionCache._impl_class._locator_classes if "InTree" in kind.__name__)


def _may_hold_kernel_code(module: str) -> bool:
    """Return whether kernels may use code or constants from the named module.

    They may use any of mboe's modules, except a package's `__init__` and the parts of `mboe_core` outside `native`.
    """
    if module.startswith("mboe_core"):
        return module.startswith("mboe_core.native.")
    # Only a package has `__path__`.
    return module.startswith("mboe") and not hasattr(sys.modules[module], "__path__")


@cache
def _checksum_and_origins(module: str) -> tuple[int, list[str]]:
    """Return a checksum of one module's file, and the names of mboe's modules that its globals were imported from.

    A constant does not record the module that it came from, so numbers and arrays go into the checksum by value.
    """
    checksum = zlib.crc32(Path(str(sys.modules[module].__file__)).read_bytes())
    origins = []
    for value in vars(sys.modules[module]).values():
        # The bytes of an array of objects are addresses, which differ in every process.
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            checksum = zlib.crc32(value.tobytes(), checksum)
        elif isinstance(value, int | float | np.number):
            checksum = zlib.crc32(str(value).encode(), checksum)
        elif isinstance(value, ModuleType):
            origins.append(value.__name__)
        else:
            # `__module__` is where a function or class was defined. A value without it counts as this module's own.
            origins.append(getattr(value, "__module__", None) or module)
    return checksum, list(filter(_may_hold_kernel_code, dict.fromkeys(origins)))


@cache
def _kernel_files_checksum(module: str) -> int:
    """Return a checksum of all the files whose code or constants a module's kernels can compile in."""
    modules = [module]
    checksums = []
    # This is a breadth-first search of the imports: `modules` grows during the loop.
    for name in modules:
        checksum, origins = _checksum_and_origins(name)
        checksums.append(checksum)
        modules += [origin for origin in origins if origin not in modules]
    return zlib.crc32(str(checksums).encode())


class _ReadOnlyLocator(_InTreeLocator):  # type: ignore[misc, valid-type]
    """The cache locator of last resort, for when no folder is writable. It still reads a cache beside the source."""

    def ensure_cache_path(self) -> None:
        """Skip numba's test that the cache folder is writable, which would reject this locator."""


class _CacheImpl(FunctionCache._impl_class):  # type: ignore[misc]
    """Numba's cache implementation, with `_ReadOnlyLocator` tried after numba's own locators."""

    _locator_classes = (*FunctionCache._impl_class._locator_classes, _ReadOnlyLocator)


@cache
def _announce_compiling_once(is_kept: bool) -> None:
    """Tell the user why there is a wait. `is_kept` is whether the compiled code can be cached on disk."""
    later = "It is kept for later runs." if is_kept else "To keep it, set NUMBA_CACHE_DIR to a writable folder."
    inform(f"Compiling mboe's code for this machine, which takes from a few seconds to a minute. {later}")


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache for one kernel, changed to load faster, to announce compiling, and to work when read-only."""

    _impl_class = _CacheImpl

    @property
    def _is_writable(self) -> bool:
        return not isinstance(self._impl.locator, _ReadOnlyLocator)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached machine code for these argument types, or None, after which numba compiles it.

        Numba's own method first imports all that compiling needs, SciPy included. That takes a third of the time of a
        short command, so only numba's runtime is initialised here.
        """
        rtsys.initialize(context)
        if (compiled := self._load_overload(signature, context)) is None:
            _announce_compiling_once(self._is_writable)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save newly compiled code, unless the cache is read-only."""
        if self._is_writable:
            super().save_overload(signature, compiled)


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    """Return numba's options for a function, with bounds checks if the function's module sets `CHECKS_BOUNDS`.

    A module sets that when it takes array indexes from a saved file, which may be damaged.
    """
    return _OPTIONS | ({"boundscheck": True} if function.__globals__.get("CHECKS_BOUNDS") else {})


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The result is cached on disk, and runs without the GIL."""
    # Numba notices a change to a kernel's own file, but not to the routines and constants that it compiles in.
    # The cache files are named after `__qualname__`, so a checksum there makes any such change miss the cache.
    checksum = _kernel_files_checksum(function.__module__)
    # Code that is compiled under NUMBA_BOUNDSCHECK gets a name of its own, so it is cached apart.
    function.__qualname__ += f"_{checksum:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    dispatcher = numba.njit(nogil=True, **_options(function))(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def routine(function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code calls. `options` go to `numba.njit`."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **options, **_options(function))(function)
    template = dispatcher.get_call_template
    # Numba gives each constant argument a literal type of its own, and would compile the routine again for each.
    dispatcher.get_call_template = lambda args, kws: template([numba.types.unliteral(arg) for arg in args], kws)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a routine that is always inlined. Use this where passing the arrays would cost more than the work."""
    return routine(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """Compile an inlined routine whose floating-point sums may be reordered, so that they can use SIMD instructions."""
    # LLVM's flags allow reassociation, fused multiply-add, ignoring the sign of zero, and dividing by reciprocals.
    return routine(function, forceinline=True, fastmath={"reassoc", "contract", "nsz", "arcp"})
