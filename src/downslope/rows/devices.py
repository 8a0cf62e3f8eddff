"""Which processor holds an array. Nothing of CUDA's is imported until a GPU is asked for."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.errors import OptionError

if TYPE_CHECKING:
    from downslope.arrays import Floats

# DLPack's codes for CUDA's own memory and for managed memory.
_CUDA_MEMORY = (2, 13)


def gpu_of(array: Any) -> int | None:
    """The number of the GPU that holds a CuPy array, a CuPy sparse matrix or a tensor."""
    if array is None or type(array) is np.ndarray:
        return None
    if type(array).__module__.startswith("cupyx.scipy.sparse"):
        array = array.data
    # Arrow's arrays have the method too, and raise from it for types that DLPack lacks.
    if not (hasattr(type(array), "__dlpack_device__") and hasattr(type(array), "shape")):
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind in _CUDA_MEMORY else None


def beside(array: Any, values: Any) -> Any:
    """The values where `array` is: as they are or in NumPy on the host, and in CuPy on a GPU."""
    if gpu_of(array) is None:
        return on_host(values)
    from downslope.rows.cuda.arrays import to_gpu

    return to_gpu(values)


def on_host(values: Any) -> Any:
    """A NumPy copy of an array that is on a GPU. Anything else is returned as it is."""
    if (gpu := gpu_of(values)) is None:
        return values
    with using(gpu):
        return beside(values, values).get()


def using(gpu: int | None) -> AbstractContextManager[Any]:
    """A context in which this GPU, if one is named, is the current one."""
    if gpu is None:
        return nullcontext()
    check_device(f"cuda:{gpu}")
    from downslope.rows.cuda.arrays import current

    return current(gpu)


def class_totals(classes: Any, weights: Any, n_classes: int) -> Floats:
    """The weight of each class, for classes that are numbered from 0."""
    if gpu_of(classes) is None:
        return np.bincount(classes.astype(np.intp), on_host(weights), n_classes).astype(float)
    from downslope.rows.cuda.products import class_totals

    return np.asarray(class_totals(classes, weights, n_classes).get())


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
            f"({str(error).strip().splitlines()[0]}). Install Downslope with its 'cuda' extra."
        ) from None
    return usable_gpu(None if named[1] is None else int(named[1]))
