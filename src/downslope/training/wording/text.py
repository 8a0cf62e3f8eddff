"""Plain text layout, in which a user's own text cannot act on a terminal."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterable

from downslope.training.options.keywords import worded

WIDTH = 100
_LONGEST_NAME = 48


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal cannot act on them."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def number(value: float, digits: int = 6) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:z,.{digits}g}"


def percent(share: float) -> str:
    """A share that is not quite none or all never shows as that."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%" if share > 1e-6 else "0.0%"
    return "99.9%" if 0.999 < share < 1 - 1e-9 else f"{share:z.1%}"


def bullets(title: str, sentences: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, "  - ", "    ", break_long_words=False, break_on_hyphens=False
    )
    lines = [line for sentence in sentences for line in wrapper.wrap(printable(worded(sentence)))]
    return [title, *lines] if lines else []


def table(rows: list[list[str]]) -> list[str]:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[_shortened(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *rest in cells:
        gaps = [
            " " * (width - _width(cell)) for cell, width in zip([first, *rest], widths, strict=True)
        ]
        padded = [first + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], rest, strict=True))]
        lines.append(("  " + "   ".join(padded)).rstrip())
    return lines


def table_with_prose(rows: list[list[str]]) -> list[str]:
    """A table whose last column is wrapped, and aligned to the left."""
    lines = []
    for start, row in zip(table([[*row[:-1], "|"] for row in rows]), rows, strict=True):
        indent = _width(start) - 1
        first, *rest = textwrap.wrap(printable(row[-1]), max(40, WIDTH - indent)) or [""]
        lines += [(start[:-1] + first).rstrip(), *(" " * indent + line for line in rest)]
    return lines


def _shortened(text: str) -> str:
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 3]}...{text[-half:]}"


def _width(text: str) -> int:
    """Terminal cells: East Asian characters take two."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
