"""Arrays on their way to and from a GPU.

Everything is queued on CuPy's current stream. Other libraries' arrays come through DLPack, which
copies nothing and makes that stream wait for the work that they still have queued.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, cast

import cupy
import numpy as np

from downslope.errors import DataError, OptionError
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import PER_ROW
from downslope.rows.cuda.compiler import compiler_version
from downslope.rows.cuda.sparse import Csr
from downslope.rows.devices import gpu_of


def usable_gpu(number: int | None) -> int:
    """This GPU, or the current one. Raises ImportError if numba-cuda is missing."""
    compiler_version()
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise OptionError(
            f"Device 'cuda' was asked for, but no NVIDIA GPU can be used ({error}). Check the "
            "driver with nvidia-smi, or use device 'cpu'."
        ) from None
    if number is not None and number >= count:
        raise OptionError(f"There is no device 'cuda:{number}'. The last is 'cuda:{count - 1}'.")
    return int(cupy.cuda.Device(number).id)


def current(gpu: int) -> AbstractContextManager[Any]:
    return cast(AbstractContextManager[Any], cupy.cuda.Device(gpu))


def to_gpu(values: Any) -> Any:
    """A CuPy array on the current GPU. One that is there already is not copied."""
    if (gpu := gpu_of(values)) is None:
        return cupy.asarray(values)
    if gpu != (own := cupy.cuda.Device().id):
        raise DataError(f"The data is on both cuda:{own} and cuda:{gpu}. Move it to one GPU.")
    if isinstance(values, cupy.ndarray):
        return values
    if _is_tensor(values):
        values = values.detach()
        # CuPy lacks most of PyTorch's short floats.
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    return cupy.from_dlpack(values)


def to_host(found: Any) -> Any:
    return cupy.asnumpy(found) if isinstance(found, cupy.ndarray) else found


def as_given(result: Any, given: Any) -> Any:
    """The result as a tensor if that is what was given, else as the CuPy array that it is."""
    if not (_is_tensor(given) and isinstance(result, cupy.ndarray)):
        return result
    import torch

    # The copy is PyTorch's own, so CuPy cannot reuse memory that a stream of PyTorch's still needs.
    own = torch.from_dlpack(result).clone()
    torch.cuda.current_stream(own.device).synchronize()
    return own


def block_of(X: Any) -> Block:
    """A dense or sparse matrix that is on the current GPU. Floats are not copied."""
    if len(X.shape) != 2 or 0 in X.shape:
        raise DataError(
            f"X must be a matrix with at least one row and column, but has shape {tuple(X.shape)}."
        )
    if hasattr(X, "tocsr"):
        X = X.tocsr()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        parts = X.data, X.indices, X.indptr
    elif _is_tensor(X) and "sparse" in str(X.layout):
        X = X.detach().to_sparse_csr()
        parts = X.values(), X.col_indices(), X.crow_indices()
    else:
        return Block(_floats(to_gpu(X)))
    values, columns, starts = (cupy.ascontiguousarray(to_gpu(part)) for part in parts)
    return Block(sparse=Csr(_floats(values), columns, starts, X.shape[1]).checked())


def block_on_gpu(block: Block) -> Block:
    """The block with whatever parts of it are on the host moved to the current GPU."""
    parts = {name: getattr(block, name) for name in PER_ROW}
    moved: dict[str, Any] = {
        name: Csr.of(part) if name == "sparse" else to_gpu(part)
        for name, part in parts.items()
        if part is not None and not isinstance(part, Csr)
    }
    return replace(block, **moved)


def _floats(array: Any) -> Any:
    if array.dtype.kind not in "biuf":
        raise DataError(f"X must hold real numbers, not {array.dtype}.")
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")
