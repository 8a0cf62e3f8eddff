"""How kernels are compiled and cached.

Kernels release the GIL and run on a plain thread pool. They cannot allocate: callers hand them
scratch arrays. That spares every call its reference counting and shortens compilation.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. The other fast-math flags would erase checks for NaN.
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
_EXACT = OPTIONS | {"fastmath": False}
# In a tight loop, a call from one compiled function to another would cost the most.
_LINKING = {"forceinline": True, "no_cfunc_wrapper": True}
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


def exact_inner(function: Function) -> Function:
    """An inner function whose arithmetic is done as written."""
    return _inner(function, _EXACT)


def _inner(function: Function, options: dict[str, Any]) -> Function:
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_LINKING, **options)(function))


def _cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(nogil=True, **_LINKING, **options)(function)
    # Sent to a Dask worker by name, or the worker would compile a copy that misses the cache.
    dispatcher.__reduce_ex__ = lambda protocol: function.__qualname__
    # Numba raises RuntimeError where no folder is writable; then each process compiles.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A file for each signature, named after all that its machine code depends on.

    Numba's own cache watches only the kernel's file. It also numbers its entries in an index that
    has no lock, so processes that compile at once, or are interrupted, can mix the entries up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__
        self._kernel = f"{module.split('.')[-1]}.{function.__name__}.{sys.implementation.cache_tag}"
        # The package's own file holds its version.
        sources = _source("downslope"), numba.__version__, source_digest(module)
        self._edition = f"{self._kernel}.{_hash(*sources)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            saved = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except Exception:  # The file is absent or damaged, or names a class that has moved.
            return None
        # Numba would set up its whole compiler here, which takes a tenth of a second.
        rtsys.initialize(context)
        return self._impl.rebuild(context, saved)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        path = self._path(signature, result.codegen)
        draft = path.with_suffix(f".{uuid4().hex[:8]}")
        # A full disk costs only the next process its time.
        with suppress(OSError):
            for other in path.parent.glob(f"{self._kernel}.*"):
                if not other.name.startswith(self._edition):
                    other.unlink(missing_ok=True)
            try:
                draft.write_bytes(dumps(self._impl.reduce(result)))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        entry = _hash(*signature, codegen.magic_tuple())
        return Path(self.cache_path, f"{self._edition}.{entry}.nbc")


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source and that of every Downslope module it imports, at any remove."""
    modules = [module]
    for name in modules:
        modules += sorted(set(_IMPORT.findall(_source(name))).difference(modules))
    return _hash(*map(_source, modules))


def _hash(*parts: Any) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:16]


@cache
def _source(module: str) -> str:
    path = Path(__file__).parent.joinpath(*module.split(".")[1:])
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8")
