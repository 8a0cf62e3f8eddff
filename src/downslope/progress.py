"""The progress bar. Readers and solvers report to it, which does nothing unless one is open."""

from __future__ import annotations

import math
import sys
import time
from contextvars import ContextVar, Token
from datetime import timedelta
from typing import Any

_QUIET_SECONDS = 1.0
_open_bar: ContextVar[ProgressBar | None] = ContextVar("open_bar", default=None)


def report(epoch: int, loss: float, limit: int | None = None) -> None:
    """Say that `epoch` epochs have run, of at most `limit` if that is a useful thing to know."""
    if (bar := _open_bar.get()) is not None:
        text = f"Training: epoch {epoch:,}" + (f" of {limit:,}" if limit else "")
        bar.show(text + (f", loss {loss:.6g}" if math.isfinite(loss) else ""), epoch, limit)


def report_reading(n_rows: int, share: float, seconds: float) -> None:
    """Say that `n_rows` rows have been read in `seconds`, and what share of all that is."""
    if (bar := _open_bar.get()) is not None and seconds > 0:
        text = f"Reading: {n_rows:,} rows, {n_rows / seconds:,.0f} a second"
        if share > 0:
            text += f", {timedelta(seconds=round(seconds * max(0, 1 / share - 1)))} left"
        bar.show(text, share, 1 if share > 0 else None)


def report_still_going() -> None:
    """Let the bar appear in the middle of a long epoch."""
    if (bar := _open_bar.get()) is not None:
        bar.show(*bar.latest)


class ProgressBar:
    """Shows the work inside a `with` block on standard error, once it has lasted a second.

    It is silent unless that is a terminal, and leaves nothing behind. Of nested bars, the
    outermost is the one that shows.
    """

    def __init__(self) -> None:
        self._token: Token[ProgressBar | None] | None = None
        self._display: Any = None
        self.latest: tuple[str, float, float | None] = "Training", 0, None

    def __enter__(self) -> None:
        if _open_bar.get() is None and _is_terminal():
            self._began = time.monotonic()
            self._token = _open_bar.set(self)

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            _open_bar.reset(self._token)
        if self._display is not None:
            self._display.stop()

    def show(self, text: str, done: float, total: float | None) -> None:
        self.latest = text, done, total
        if self._display is None:
            if time.monotonic() - self._began < _QUIET_SECONDS:
                return
            self._display = _new_display()
            self._display.add_task(text, total=total, completed=done)
            self._display.start()
        (task,) = self._display.tasks
        task.total = total  # `update` takes None to mean "as before"
        self._display.update(task.id, description=text, completed=done)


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
