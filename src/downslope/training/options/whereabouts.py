"""The options that say where a table is kept, and where a fit runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from downslope.checks import is_finite
from downslope.errors import OptionError
from downslope.tables.options import ReadOptions
from downslope.training.options.keywords import deal

_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.I | re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a table's rows are kept.

    Attributes:
        memory: Keep rows in memory up to this size, such as 512MB, and the rest in a temporary
            file. If not given, a safe share of what the process may use.
        scheduler: The address of a Dask scheduler, whose workers then read and hold the rows.
    """

    memory: int | str | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.memory is not None:
            _in_bytes(self.memory)
        is_address = isinstance(self.scheduler, str) and self.scheduler.strip()
        if not (self.scheduler is None or is_address or hasattr(self.scheduler, "scheduler_info")):
            raise OptionError(
                f"--scheduler is a Dask scheduler's address or a Client, not {self.scheduler!r}."
            )

    @property
    def limit(self) -> int | None:
        """`memory` in bytes."""
        return None if self.memory is None else _in_bytes(self.memory)

    def by_address(self) -> Placement:
        """The same with no connection in it, to be kept with a model."""
        if self.scheduler is None or isinstance(self.scheduler, str):
            return self
        return replace(self, scheduler=self.scheduler.scheduler.address)


@dataclass(frozen=True, kw_only=True)
class Computing:
    """Where a fit runs, and how it outlives an interruption.

    Attributes:
        device: Where to fit: cpu, or cuda for an NVIDIA GPU.
        checkpoint: Save the fit's progress in this file, and resume from it if it is there.
    """

    device: str = "cpu"
    checkpoint: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.checkpoint, str | PathLike | None) or self.checkpoint == "":
            raise OptionError(f"--checkpoint is the name of a file, not {self.checkpoint!r}.")

    @property
    def checkpoint_path(self) -> Path | None:
        return None if self.checkpoint is None else Path(self.checkpoint)


def table_options(keywords: Mapping[str, Any]) -> tuple[ReadOptions, Placement]:
    """How to read a table and where to keep it, from flat keywords."""
    reading, placement = deal(keywords, [ReadOptions, Placement])
    return reading, placement


def _in_bytes(size: Any) -> int:
    count = 0.0
    if is_finite(size) and not isinstance(size, bool):
        count = float(size)
    elif isinstance(size, str) and (found := _SIZE.fullmatch(size)):
        power = " kmgt".index((found[2] or " ").lower())
        count = float(found[1]) * (1024 if found[3] else 1000) ** power
        if size.strip().isdecimal() and 0 < count < 1e6:  # More likely megabytes than bytes.
            raise OptionError(f"--memory needs a unit, as in {count:.0f}MB.")
    if count < 1:
        raise OptionError(f"--memory is a size such as 512MB or 4GB, or bytes, not {size!r}.")
    return int(count)
