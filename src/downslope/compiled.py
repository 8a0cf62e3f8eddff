"""How kernels are compiled and cached.

Kernels release the GIL and run on a plain thread pool. They cannot allocate: callers hand them
scratch arrays. That spares every call its reference counting and shortens compilation.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. The other fast-math flags would erase checks for NaN.
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
_EXACT = OPTIONS | {"fastmath": False}
_IMPORT = re.compile(r"^from (downslope[\w.]*) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return _cached(function, OPTIONS)


def exact_kernel(function: Function) -> Function:
    """A kernel whose arithmetic is done as written, which compensated sums depend on."""
    return _cached(function, _EXACT)


def inner(function: Function) -> Function:
    """Compile a function that only other kernels call. Calling it from Python crashes."""
    return _inner(function, OPTIONS)


def spliced(function: Function) -> Function:
    """An inner function that is pasted into its caller, so that a big one is compiled only once."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def inner_in_order(function: Function) -> Function:
    """An inner function whose sums are not reordered, though products may be fused into them."""
    return _inner(function, OPTIONS | {"fastmath": {"contract"}})


def inlined(compiled: Function) -> Function:
    """A kernel as an inner function, for a loop so tight that the calls would cost the most."""
    return inner(cast(Function, cast(Any, compiled).py_func))


def exact_inner(function: Function) -> Function:
    """An inner function whose arithmetic is done as written."""
    return _inner(function, _EXACT)


def _inner(function: Function, options: dict[str, Any]) -> Function:
    compile_function = numba.njit(
        no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **options
    )
    return cast(Function, compile_function(function))


def _cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    # Sent to a Dask worker by name, or the worker would compile a copy that misses the cache.
    dispatcher.__reduce_ex__ = lambda protocol: function.__qualname__
    # Numba raises RuntimeError where no folder is writable; then each process compiles.
    with suppress(RuntimeError):
        dispatcher._cache = FunctionCache(function)
        index = dispatcher._cache._cache_file
        # Numba watches only the kernel's own file, and would serve a formula edited elsewhere.
        index._source_stamp = source_digest(function.__module__)
        # It unpickles an index of its own version before it looks at the stamp, and fails on a
        # stale one that names a class which has since moved.
        index._version = (numba.__version__, index._source_stamp)
    return cast(Function, dispatcher)


@cache
def source_digest(module: str) -> bytes:
    """A hash of a module's source and that of every Downslope module it imports, at any remove."""
    modules = [module]
    for name in modules:
        modules += sorted(set(_IMPORT.findall(_source(name))).difference(modules))
    return hashlib.sha256("".join(map(_source, modules)).encode()).digest()


@cache
def _source(module: str) -> str:
    path = Path(__file__).parent.joinpath(*module.split(".")[1:])
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8")
