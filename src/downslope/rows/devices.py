"""Which processor visits the rows. Nothing of CUDA's is imported until a GPU is asked for."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from downslope.errors import OptionError

if TYPE_CHECKING:
    from downslope.rows.rows import Rows

# DLPack's codes for CUDA's own memory and for managed memory.
_CUDA_MEMORY = (2, 13)


def gpu_of(array: Any) -> int | None:
    """The number of the GPU that holds a CuPy array, a CuPy sparse matrix or a tensor."""
    if type(array).__module__.startswith("cupyx.scipy.sparse"):
        array = array.data
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind in _CUDA_MEMORY else None


def check_device(device: Any) -> int | None:
    """The number of the GPU that `device` names, which must be usable. None is the CPU."""
    if device is None or device == "cpu":
        return None
    if not (named := re.fullmatch(r"cuda(?::(\d+))?", str(device))):
        raise OptionError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {device!r}.")
    try:
        from downslope.rows.cuda.arrays import usable_gpu
    except ImportError as error:
        raise OptionError(
            f"Device '{device}' needs an NVIDIA GPU and the libraries for it "
            f"({str(error).strip().splitlines()[0]}). Run: pip install 'downslope[cuda]'"
        ) from None
    return usable_gpu(None if named[1] is None else int(named[1]))


def rows_on(device: Any, rows: Rows) -> Rows:
    """The same rows, visited by this device."""
    if (gpu := check_device(device)) is None:
        return rows
    from downslope.rows.cuda.rows import CudaRows

    return CudaRows.moved(rows, gpu)
