"""A bounded stand-in for all the rows, held in this process."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import CellError, DataError
from downslope.rows.rows import Rows
from downslope.rows.sweeps.second_moments import written_out
from downslope.rows.threads import serial_blas


def stand_in(rows: Rows, count: int) -> Rows:
    """A sample of `count` rows, or if there are no more than that, the rows with their weights."""
    if rows.n_rows > count:
        return rows.sample(count)
    if rows.is_in_memory:
        return rows
    return Rows(list(rows.by_block(lambda block: block)), rows.n_threads)


def weights_of(rows: Rows) -> Floats:
    return np.concatenate(list(rows.each(lambda span: span.row_weights())))


def dense(rows: Rows, shift: Floats) -> Floats:
    """The rows less `shift`, written out whatever their weights."""
    total = rows.total_weight
    return written_out(rows, shift, lambda s: np.full((1, s.stop - s.start), total))[:, :-1]


def require_finite(sums: Any) -> None:
    """Call it inside `working_on`. Waiting for a sum that is not finite spares X a pass."""
    if not np.isfinite(sums).all():
        raise FloatingPointError


@contextmanager
def working_on(rows: Rows) -> Iterator[None]:
    """Hold BLAS to one thread, and name the cell of these rows that spoils any sum."""
    rows.refuse_tiny_column()
    try:
        with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
            yield
    except (FloatingPointError, CellError):  # The second may be about a sample of the rows.
        if (cell := rows.first_unusable_cell()) is not None:
            raise CellError(*cell) from None
        raise DataError("The sums over the rows overflow. Use larger units.") from None
