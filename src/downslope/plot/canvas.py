"""What all plots share: the axes, plain tick labels, a user's text, and bounded detail."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text

from downslope.arrays import Floats, Indices
from downslope.plot.palette import BLUE, MUTED, RULE, SERIES
from downslope.training.wording.text import printable

MOST_DOTS = 2_000
_MOST_STRETCHES = 500
_ROOM_ON_AN_AXIS = 44
_DASHES = ("-", "--", "-.", ":")
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
# Matplotlib's own font has no East Asian characters; these are the usual ones that have.
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic")
_FIRST_WIDE = "\u2e80"


def axes(ax: Axes | None) -> Axes:
    """The given axes or new ones, in the house style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelcolor=MUTED, length=3)
    ax.grid(color=RULE, linewidth=0.6)
    ax.set_axisbelow(True)
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
            axis.set_major_formatter(_Plain())
    return ax


def labelled(ax: Axes, title: str, x: str, y: str, note: str = "") -> Axes:
    """Name the plot and its axes. A user's text must have been through `literal`."""
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", pad=17 if note else 7)
    if note:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate(note, (0, 1), (0, 5), color=MUTED, fontsize="small", in_layout=False, **place)
    ax.set(xlabel=x, ylabel=y)
    for text in ax.findobj(Text):
        if max(text.get_text(), default="") >= _FIRST_WIDE:
            text.set_fontfamily([*rcParams["font.family"], *_wide_fonts()])
    return ax


def literal(text: object, most: int = 28) -> str:
    """A user's text, cut to fit, in which Matplotlib finds no formula."""
    shown = printable(str(text))
    if max(shown, default="") >= _FIRST_WIDE:
        most = most * 2 // 3
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"
    return shown.replace("$", r"\$")


def style(position: int) -> dict[str, Any]:
    """A colour and dashes for one of several lines."""
    return {"color": SERIES[position % len(SERIES)], "linestyle": _DASHES[position % len(_DASHES)]}


def legend(ax: Axes, lines: Sequence[Any] | None = None, **settings: Any) -> None:
    """Given `lines`, even a label that starts with an underscore is shown."""
    lines = ax.get_legend_handles_labels()[0] if lines is None else lines
    labels = [str(line.get_label()) for line in lines]
    ax.legend(lines, labels, fontsize="small", edgecolor="none", framealpha=0.85, **settings)


def log_scale(ax: Axes, which: str) -> None:
    """Call it once the data is drawn."""
    axis: Axis = getattr(ax, f"{which}axis")
    ax.set(**{f"{which}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    if high > 200 * low:
        axis.set_major_locator(ticker.LogLocator(numticks=6))
    elif high > 8 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if high > 20 * low else (1, 2, 5)))
    else:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(_Plain())


def dots(ax: Axes, x: Any, y: Any, most: int = MOST_DOTS) -> int:
    """Draw the points, or a fixed random choice of them with the extremes. Says how many."""
    rows = np.arange(len(x))
    if len(x) > most:
        extremes = np.unique([find(values) for values in (x, y) for find in (np.argmin, np.argmax)])
        others = np.delete(rows, extremes)
        rows = np.append(extremes, others[sampled(len(others), most - len(extremes))])
    size, alpha = (6, 0.9) if len(rows) < 50 else (4, 0.5) if len(rows) < 500 else (2.6, 0.35)
    ax.plot(x[rows], y[rows], "o", color=BLUE, markersize=size, alpha=alpha, markeredgewidth=0)
    return len(rows)


def sampled(n_rows: int, most: int) -> Indices:
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def outline(values: Floats) -> Indices:
    """The positions that keep a long series' shape: its start, and each stretch's peak and dip."""
    if len(values) <= 4 * _MOST_STRETCHES:
        return np.arange(len(values))
    width = -(-len(values) // _MOST_STRETCHES)
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = width * np.arange(len(stretches))
    turns = [starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]
    early = np.geomspace(1, len(values), _MOST_STRETCHES).astype(np.intp) - 1
    return np.unique(np.concatenate([*turns, early, [len(values)]]).clip(max=len(values) - 1))


def rows_note(shown: int, n_rows: int, part: str = "") -> str:
    rows = f"{n_rows:,} {part} rows".replace("  ", " ")
    return rows if shown >= n_rows else f"a sample of {shown:,} of {rows}"


@cache
def _wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_FONTS if name in installed]


class _Plain(ticker.Formatter):
    """Whole values, as in 1990, 0.25 or 350k, with no offset or power to look for elsewhere."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:z.12g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        # A tick that should be 0 may miss it by rounding.
        step = float(np.abs(np.diff(values)).min()) if len(values) > 1 else 0.0
        values = [0.0 if abs(value) < 1e-6 * step else float(value) for value in values]
        has_suffix = 1e4 <= max(map(abs, values), default=0) < 1e16
        labels = [_short(value, step, has_suffix).replace("-", "−") for value in values]
        if getattr(self.axis, "axis_name", "") != "x":
            return labels
        # The first and last ticks usually lie outside the axes.
        every = max(1, math.ceil(sum(len(label) + 2 for label in labels[1:-1]) / _ROOM_ON_AN_AXIS))
        return [label if (i - 1) % every == 0 else "" for i, label in enumerate(labels)]


def _short(value: float, step: float, has_suffix: bool) -> str:
    digits = (
        2 + max(0, math.ceil(math.log10(abs(value)) - math.log10(step))) if value and step else 6
    )
    value = float(f"{value:.{min(digits, 15)}g}")
    for scale, suffix in _SUFFIXES if has_suffix else ():
        if abs(value) >= scale:
            text = f"{value / scale:.14g}"
            return text + suffix if len(text) <= 5 else f"{value:,.15g}"
    if abs(value) >= 1e5:
        return np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
    return f"{value:z.14g}"
