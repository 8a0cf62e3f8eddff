"""Columns as CSV in which numbers read back exactly and text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TextIO

from numpy.typing import NDArray

from downslope.training.wording.text import printable

# A spreadsheet runs a cell that starts so, unless it is a plain number or a lone sign.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"[+-](\d*\.?\d+([eE][+-]?\d+)?)?")
# Semicolons too: a spreadsheet may split on them, and find a formula in what follows.
_NEEDS_QUOTES = re.compile(r'[",;]')


def write_csv(
    file: TextIO, names: Sequence[str], chunks: Iterable[Mapping[str, NDArray[Any]]]
) -> None:
    file.write(",".join(map(text_cell, names)) + "\n")
    for chunk in chunks:
        columns = [
            map(text_cell if chunk[name].dtype == object else repr, chunk[name].tolist())
            for name in names
        ]
        lines = columns[0] if len(columns) == 1 else map(",".join, zip(*columns, strict=True))
        if text := "\n".join(lines):
            file.write(text + "\n")


@lru_cache(maxsize=4096)
def text_cell(text: str) -> str:
    text = printable(text)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
