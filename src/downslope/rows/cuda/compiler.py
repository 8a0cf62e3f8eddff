"""How GPU kernels are compiled, cached and launched.

A kernel is a plain function. Whatever it calls is compiled for the GPU along with it, the CPU's
inner functions included, so each formula is written once. Sizes that must be known at compile time
are global names, which a launch gives values to.

Numba only compiles, and CuPy launches. That keeps all work on CuPy's current device and stream,
and spares each launch Numba's typing of its arguments.
"""

from __future__ import annotations

import hashlib
import math
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import cupy
import numpy as np
from numba import cuda, from_dtype, types
from numba.core.caching import FunctionCache

from downslope.compiled import source_digest

Kernel = Callable[..., None]
Constants = tuple[tuple[str, Any], ...]

_ENTRY = "run"
# The CPU spells these out in ways that suit its vector units. A GPU has its own.
_NATIVE = {"exp": math.exp, "log": math.log, "log1p": math.log1p}


def launch(
    kernel: Kernel,
    constants: dict[str, Any],
    n_blocks: int,
    *arguments: Any,
    together: bool = False,
) -> None:
    """Queue blocks of `THREADS` threads. With `together`, all of them are running at once."""
    flat: list[Any] = []
    kinds = flatten(arguments, flat)
    function = _loaded(kernel, tuple(constants.items()), kinds, cupy.cuda.Device().id, together)
    function((n_blocks,), (constants["THREADS"],), tuple(flat))


def bound(function: Any, names: dict[str, Any], wrap: Callable[[Any], Any]) -> Any:
    """A copy of the function that sees `names`, and calls wrapped copies of our other functions."""
    copies: dict[Any, Any] = {}

    def copy_of(original: Any) -> Any:
        scope = dict(original.__globals__)
        for name in set(original.__code__.co_names) & scope.keys():
            called = getattr(scope[name], "py_func", scope[name])
            if name in names:
                scope[name] = names[name]
            elif isinstance(called, FunctionType) and called.__module__.startswith("downslope."):
                if called not in copies:
                    copies[called] = wrap(copy_of(called))
                scope[name] = copies[called]
        return FunctionType(original.__code__, scope)

    return copy_of(function)


def machine_code(kernel: Kernel, constants: Constants, kinds: Any, architecture: str) -> bytes:
    """Compile for an architecture such as "90". It needs no GPU."""
    from cuda.core import Program, ProgramOptions

    on_gpu = cuda.jit(device=True, forceinline=True)
    names = _NATIVE | {"fused_multiply_add": on_gpu(lambda a, b, c: cuda.fma(a, b, c))}
    names |= constants
    function = bound(kernel, names, on_gpu)
    signature = types.void(*_numba_type(kinds))
    with ExitStack() as undo:
        # numba-cuda 0.30 asks for this alias, which NumPy 2.5 no longer has.
        if not hasattr(np, "row_stack"):
            vars(np)["row_stack"] = np.vstack
            undo.callback(delattr, np, "row_stack")
        ptx, _ = cuda.compile_ptx(function, signature, cc=divmod(int(architecture), 10))
    ptx = ptx.replace(re.findall(r"\.entry (\w+)", ptx)[0], _ENTRY)
    # The assembler would unroll the loops that `opaque` kept the compiler from unrolling.
    ptx = ptx.replace(".address_size 64", '.address_size 64\n.pragma "nounroll";')
    options = ProgramOptions(arch=f"sm_{architecture}", max_register_count=names["REGISTERS"])
    return bytes(Program(ptx, "ptx", options).compile("cubin").code)


@cache
def compiler_version() -> str:
    return version("numba-cuda")


@cache
def _loaded(kernel: Kernel, constants: Constants, kinds: Any, gpu: int, together: bool) -> Any:
    recipe = constants, kinds, cupy.cuda.Device(gpu).compute_capability
    sources = source_digest(kernel.__module__), source_digest(__name__), compiler_version()
    key = hashlib.sha256(repr((recipe, sources)).encode()).hexdigest()[:32]
    path = _cache_folder() / f"{kernel.__name__}-{key}.cubin"
    if not path.exists():
        code = machine_code(kernel, *recipe)
        # Another process must never load half a file.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(code)
        Path(draft.name).chmod(0o644)
        Path(draft.name).replace(path)
    return cupy.RawModule(path=str(path), enable_cooperative_groups=together).get_function(_ENTRY)


@cache
def _cache_folder() -> Path:
    """Where the CPU's kernels are kept. Numba raises RuntimeError if no folder is writable."""
    try:
        return Path(FunctionCache(launch).cache_path)
    except RuntimeError:
        return Path(tempfile.mkdtemp())


def flatten(value: Any, flat: list[Any]) -> Any:
    """Add a value to a kernel's parameters as Numba lays them out, and return its kind."""
    if isinstance(value, cupy.ndarray):
        flat += 0, 0, value.size, value.itemsize, value, *value.shape, *value.strides
        flags = value.flags
        order = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return "array", value.dtype, value.ndim, order
    if isinstance(value, tuple):
        return type(value), *[flatten(member, flat) for member in value]
    if value is None:
        flat.append(0)
        return None
    kind = float if isinstance(value, float) else int
    flat.append(kind(value))
    return kind


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return {None: types.none, int: types.int64, float: types.float64}[kind]
    if kind[0] == "array":
        return types.Array(from_dtype(kind[1]), *kind[2:])
    return types.BaseTuple.from_types(list(map(_numba_type, kind[1:])), kind[0])
