"""Plots as SVG to set in a page. Their text stays text, which the browser's own fonts draw."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from downslope.plot.palette import INK

# In inches. At this width the labels can be read on a phone, and two figures fit a desktop.
_SIZE = (4.3, 3.1)
_SETTINGS = {
    "font.size": 10,
    "font.family": "DejaVu Sans",
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "svg.fonttype": "none",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Picture(NamedTuple):
    svg: Markup
    caption: str


def picture(caption: str, draw: Callable[..., Any], *given: Any, **options: Any) -> Picture:
    """Call a plot function on a figure of its own, whatever the user's Matplotlib settings."""
    # The salt makes a figure's ids the same on every run.
    with style.context(["default", _SETTINGS | {"svg.hashsalt": caption}]):
        figure = Figure(figsize=_SIZE, dpi=72)
        canvas, text = FigureCanvasSVG(figure), io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            draw(*given, **options, ax=figure.add_subplot())
            figure.tight_layout(pad=0.4)
            canvas.print_svg(text, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    svg = text.getvalue()
    # Matplotlib has escaped every label.
    return Picture(Markup(svg[svg.index("<svg") :]), caption)
