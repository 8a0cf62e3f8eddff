"""Which place a table is read into."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from downslope.errors import DataError, DivergenceError, OptionError
from downslope.rows.shelves import Place, open_place
from downslope.tables import source_paths
from downslope.training.options.whereabouts import Placement

# Not faults in the code, so nobody will want to debug them.
_EXPECTED = (DataError, OptionError, DivergenceError, OSError, MemoryError, KeyboardInterrupt)


@contextmanager
def opened(placement: Placement, source: Any) -> Iterator[Place]:
    unrelated = sys.exception()
    with open_place(placement.limit, scheduler_for(placement, source)) as place:
        try:
            yield place
        except _EXPECTED as error:
            # A notebook keeps the last error, whose frames would keep the rows and spill files.
            cause: BaseException | None = error
            while cause is not None and cause is not unrelated:
                traceback.clear_frames(cause.__traceback__)
                cause = cause.__context__
            raise


def scheduler_for(placement: Placement, source: Any) -> Any:
    """The scheduler that was given or, for a Dask frame, the current client if there is one."""
    is_dask = hasattr(type(source), "__dask_graph__")
    if placement.scheduler is not None or not is_dask or "distributed" not in sys.modules:
        return placement.scheduler
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def local_paths(source: Any, placement: Placement) -> list[Path]:
    """The files that a source names here. A cluster's workers may see files that are not."""
    try:
        return [path.absolute() for path in source_paths(source)]
    except DataError:
        if placement.scheduler is None:
            raise
        return []
