"""Plots as SVG to set in a page. Their text stays text, which the browser's own fonts draw."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text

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
            draw(*given, **options, ax=(ax := figure.add_subplot()))
            figure.tight_layout(pad=0.4)
            _pull_in_heading(ax)
            canvas.print_svg(text, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    svg = text.getvalue()
    # Matplotlib has escaped every label.
    return Picture(Markup(svg[svg.index("<svg") :]), caption)


def _pull_in_heading(ax: Axes) -> None:
    """A heading starts above the axes, so after wide tick labels it could run off the figure."""
    notes = [text for text in ax.texts if isinstance(text, Annotation)]
    texts = (child for child in ax.get_children() if isinstance(child, Text))
    title = next(text for text in texts if text.get_text() == ax.get_title("left"))
    end = max(text.get_window_extent().x1 for text in (title, *notes))
    start = min(0.0, (0.98 * ax.figure.bbox.x1 - end) / ax.bbox.width)
    title.set_x(start)
    for note in notes:
        note.xy = (start, 1)
