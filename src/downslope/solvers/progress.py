"""The progress bar. Solvers `report`, which does nothing unless a caller has opened a bar."""

from __future__ import annotations

import math
import sys
import time
from contextvars import ContextVar, Token
from typing import Any

_QUIET_SECONDS = 1.0
_open_bar: ContextVar[ProgressBar | None] = ContextVar("open_bar", default=None)


def report(epoch: int, loss: float, limit: int | None = None) -> None:
    """Say that `epoch` epochs have run, of at most `limit` if that is a useful thing to know."""
    if (bar := _open_bar.get()) is not None:
        bar.update(epoch, loss, limit)


def report_still_going() -> None:
    """Let the bar appear in the middle of a long epoch."""
    if (bar := _open_bar.get()) is not None:
        bar.update(*bar.latest)


class ProgressBar:
    """Shows the fits inside a `with` block on standard error, once they have lasted a second.

    It is silent unless that is a terminal, and leaves nothing behind. Of nested bars, the
    outermost is the one that shows.
    """

    def __init__(self) -> None:
        self._token: Token[ProgressBar | None] | None = None
        self._display: Any = None
        self.latest: tuple[int, float, int | None] = 0, math.nan, None

    def __enter__(self) -> None:
        if _open_bar.get() is None and _is_terminal():
            self._began = time.monotonic()
            self._token = _open_bar.set(self)

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            _open_bar.reset(self._token)
        if self._display is not None:
            self._display.stop()

    def update(self, epoch: int, loss: float, limit: int | None) -> None:
        self.latest = epoch, loss, limit
        if self._display is None and time.monotonic() - self._began < _QUIET_SECONDS:
            return
        text = f"Training: epoch {epoch:,}" + (f" of {limit:,}" if limit else "")
        text += f", loss {loss:.6g}" if math.isfinite(loss) else ""
        if self._display is None:
            self._display = _new_display()
            self._task = self._display.add_task(text, total=limit, completed=epoch)
            self._display.start()
        self._display.update(self._task, description=text, total=limit, completed=epoch)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # Standard error may be None, or closed.
        return False


def _new_display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
