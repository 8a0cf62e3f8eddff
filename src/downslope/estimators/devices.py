"""Where an estimator fits: on the device that it names, or where X already is."""

from __future__ import annotations

from typing import Any

from downslope.errors import OptionError
from downslope.rows.devices import check_device, gpu_of
from downslope.rows.moving import rows_on
from downslope.rows.rows import Rows
from downslope.solvers.options import Descent
from downslope.solvers.pairing import check_for_gpu


def gpu_for(device: str | None, X: Any, descent: Descent) -> int | None:
    """The GPU to fit on, or None for the CPU."""
    held = gpu_of(X)
    if device is None and held is None:
        return None
    is_left_open = held is not None and device in (None, "cuda")
    gpu = check_device(f"cuda:{held}" if is_left_open else device)
    if held is not None and gpu != held:
        raise OptionError(
            f"X is on cuda:{held}, but device is {device!r}. Move X there, or leave device as None."
        )
    if gpu is not None:
        check_for_gpu(descent)
    return gpu


def on_gpu(gpu: int | None, rows: Rows) -> Rows:
    return rows if gpu is None else rows_on(f"cuda:{gpu}", rows)
