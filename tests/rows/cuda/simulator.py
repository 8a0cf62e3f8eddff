"""A stand-in for a GPU: NumPy in CuPy's place, and Numba's simulator for the kernels.

With DOWNSLOPE_COMPILE_KERNELS set, numba-cuda also compiles every kernel that is launched.
"""

import os
import sys
import threading
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, wraps
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernel import BlockThread, FakeCUDAKernel

OURS = ("downslope.rows.cuda", "downslope.solvers.textbook.cuda_steps")


class Array(np.ndarray):
    """Like CuPy's, it refuses to be mixed with NumPy's, and gives no scalars."""

    def __dlpack_device__(self):
        return 2, 0

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(type(own) is np.ndarray and own.ndim for own in inputs):
            raise TypeError(f"{ufunc.__name__} mixes host and device arrays")
        options = {name: bare(own) for name, own in options.items()}
        with np.errstate(all="ignore"):
            return on_device(getattr(ufunc, method)(*bare(inputs), **options))

    def __array_function__(self, function, _kinds, arguments, options):
        assert options.get("shape") != 0, "CuPy reads this as no shape at all"
        return lifted(function)(*arguments, **options)

    def get(self):
        return np.array(bare(self))


def bare(value):
    if isinstance(value, tuple | list):
        members = map(bare, value)
        return value._make(members) if hasattr(value, "_make") else type(value)(members)
    return value.view(np.ndarray) if isinstance(value, Array) else value


def on_device(value):
    return np.asarray(value).view(Array) if isinstance(value, np.ndarray | np.generic) else value


def lifted(function):
    @wraps(function)
    def call(*arguments, **options):
        return on_device(function(*bare(arguments), **options))

    return call


class Device:
    id, compute_capability, attributes = 0, "90", {"MultiProcessorCount": 1}

    def __init__(self, _number=None): ...
    def __enter__(self): ...
    def __exit__(self, *_): ...


def fake_cupy():
    cupy = ModuleType("cupy")
    cupy.__getattr__ = lambda name: lifted(getattr(np, name))
    cupy.ndarray, cupy.asnumpy = Array, lambda array: np.array(bare(array))
    cupy.asarray = lambda a, **k: on_device(np.array(a, copy=type(a) is not Array or None, **k))
    cupy.random = SimpleNamespace(
        default_rng=lambda seed: SimpleNamespace(random=lifted(np.random.default_rng(seed).random))
    )
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (2**30, 2**30))
    stream = SimpleNamespace(synchronize=lambda: None)
    cupy.cuda = SimpleNamespace(Device=Device, runtime=runtime, get_current_stream=lambda: stream)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=int, get_limit=int)
    return cupy


class Threads:
    """What kernels see as `cuda`: the simulator's, with warp shuffles made of barriers."""

    def __init__(self):
        self.simulated, self.barrier, self._passed = None, None, {}

    def __getattr__(self, name):
        return getattr(self.simulated, name)

    def syncthreads(self):
        """The simulator's own barrier polls, which takes ten times as long."""
        self.barrier.wait()

    def shfl_xor_sync(self, _mask, value, distance):
        thread = threading.current_thread()
        thread.turn = turn = getattr(thread, "turn", 0) ^ 1
        self._passed[turn, self.threadIdx.x] = value
        self.syncthreads()
        return self._passed[turn, self.threadIdx.x ^ distance]


def launcher(compiler):
    threads = Threads()
    native = {"exp": np.exp, "log": np.log, "log1p": np.log1p, "fused_multiply_add": exact_fma}
    native |= {"cuda": threads, "opaque": int, "prefetch": lambda *_: None}

    @cache
    def compile_for_real(*recipe):
        card = SimpleNamespace(compute_capability=(9, 0))
        with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: card):
            assert compiler.machine_code(*recipe, "90")

    def launch(kernel, constants, n_blocks, *arguments, together=False):
        assert all(type(own) is not np.ndarray for own in leaves(arguments))
        if os.environ.get("DOWNSLOPE_COMPILE_KERNELS"):
            compile_for_real(kernel, tuple(constants.items()), compiler.flatten(arguments, []))
        function = compiler.bound(kernel, native | constants, lambda own: own)

        def run():
            threads.simulated = cuda  # The simulator has put its own in this name's place.
            try:
                with np.errstate(all="ignore"):
                    function(*bare(arguments))
            except threading.BrokenBarrierError:
                assert failures, "Some threads never reached a barrier"
            except Exception as error:
                failures.append(error)
                threads.barrier.abort()

        threads.barrier, failures = threading.Barrier(constants["THREADS"], timeout=60), []
        FakeCUDAKernel(run, device=False)[n_blocks, constants["THREADS"]]()
        if failures:
            raise failures[0]

    return launch


def leaves(value):
    return [leaf for own in value for leaf in leaves(own)] if isinstance(value, tuple) else [value]


def exact_fma(a, b, c):
    return float(Fraction(a) * Fraction(b) + Fraction(c))


@contextmanager
def simulated_gpu():
    """Yields the stand-in for CuPy. Afterwards the process has no GPU again."""
    real = sys.modules.get("cupy")
    forget_ours()
    sys.modules["cupy"] = cupy = fake_cupy()
    try:
        from downslope.rows.cuda import compiler

        compiler.launch, compiler.compiler_version = launcher(compiler), str
        from downslope.rows.cuda import plan

        plan.THREADS = plan.WARP = 4
        plan._REGISTERS_PER_PROCESSOR = 512
        # The simulator asks this in a busy loop, which would starve the threads of the GIL.
        with mock.patch.object(BlockThread, "is_alive", lambda thread: bool(thread.join())):
            yield cupy
    finally:
        forget_ours()
        del sys.modules["cupy"]
        sys.modules.update({"cupy": real} if real else {})


def forget_ours():
    for name in [name for name in sys.modules if name.startswith(OURS)]:
        del sys.modules[name]
