"""Find the table on a page: titles above it, its header, and totals or footnotes below it."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import counted, quoted
from downslope.tables.formats.parts import Dates, Part, Request, filled_rows
from downslope.tables.labels import Labels
from downslope.tables.meaning.missing import is_blank
from downslope.tables.meaning.numbers import CURRENCY, UNITS
from downslope.tables.meaning.pieces import kinds_of
from downslope.tables.names import name_key

Row = list[str]
HEAD_ROWS = 200

_UNIT = re.compile(rf"(?i)[-=+: ]*|[(\[].*[)\]]|{CURRENCY}|(?:{UNITS}|years?|days?)(?:/\w+)?")
_TOTAL = re.compile(r"(?i)\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean|合計|合计):?\s*")
_FOOTNOTE = re.compile(
    r"(?i)\s*(```|[#*©] .*|\(?\d+ rows?.*|(sources?|notes?|generated|exported|printed)[: ].*)\s*"
)


@dataclass(frozen=True)
class Layout:
    """Where the data starts among a page's rows, and the header's cells, if any."""

    first_row: int
    header: Row | None
    names: list[str]


def find_layout(rows: list[Row], request: Request) -> Layout:
    """Lay out a page from its first rows."""
    skip = request.options.skip_lines or 0
    numbered = [(i, row) for i, row in enumerate(rows) if i >= skip and any(map(str.strip, row))]
    if not numbered:
        raise DataError(f"{request.source} is empty.")
    places = [place for place, _ in numbered]
    page = _Page([[cell.strip() for cell in row] for _, row in numbered])
    before_gaps = {i for i, step in enumerate(np.diff(places)) if step > 1}
    top, has_header = page.find_top(request, before_gaps)
    if top:
        request.notes.append(
            f"Skipped {counted(top, 'line')} above the table in {request.source}, starting "
            f"{quoted(next(filter(None, page.rows[0])))}. --skip-lines overrides this."
        )
    if not has_header:
        if request.options.header is None:
            request.notes.append(
                f"{request.source} has no header row, so its columns are named column1 to "
                f"column{page.width}. If its first row does hold names, pass --header."
            )
        return Layout(places[top], None, request.column_names([""] * page.width))
    last = top
    if request.options.header is None and page.is_mostly_values(top):
        request.notes.append(
            f"The header of {request.source} is mostly numbers. If it is a row of data, pass "
            "--no-header."
        )
    if page.holds_units(top + 1):
        last += 1
        request.notes.append(
            f"Skipped a row of units or dashes under the header of {request.source}."
        )
    return Layout(places[last] + 1, rows[places[top]], request.column_names(page.names(top)))


class _Page:
    """The first rows that are not blank, and which of their columns hold numbers or dates."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        texts = list({cell for row in rows for cell in row})
        self.kinds = dict(zip(texts, kinds_of(texts), strict=True))
        body = rows[len(rows) // 2 :]
        body = [row for row in body if not _FOOTNOTE.fullmatch(row[0])] or body
        lengths = Counter(map(len, body))
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self.n_filled = sorted(sum(map(bool, row)) for row in body)[len(body) // 2]
        self.typed = {}
        filled = {text: kind for text, kind in self.kinds.items() if not is_blank(text)}
        for column, cells in zip(range(self.width), zip_longest(*body), strict=False):
            kinds = Counter(map(filled.get, filter(filled.__contains__, cells)))
            if kinds and (kind := kinds.most_common(1)[0][0]):
                self.typed[column] = kind

    def find_top(self, request: Request, before_gaps: set[int]) -> tuple[int, bool]:
        """The table's first row, and whether that is a header."""
        told, skipped = request.options.header, request.options.skip_lines is not None
        top = self.rows[:1] if skipped else self.rows[:50]
        first_data = next((i for i, row in enumerate(top) if self._is_data(row)), len(top))
        above = range(min(first_data + 1, len(top)))
        first = next((i for i in above if not self._is_title(top[i])), 0)
        if told is False:
            return first, False

        def known(i: int) -> int:
            cells = filter(None, set(top[i])) if request.known_names else ()
            return sum(name_key(cell) in request.known_names for cell in cells)

        def merit(i: int) -> tuple[int, bool, int, bool, bool]:
            row = top[i]
            fits = len(row) >= self.width - 1 and not any(row[self.width + (row[0] == "#") :])
            n_words = sum(map(self._is_word, set(row)))
            return known(i), fits, n_words, not row[0].startswith("#"), i not in before_gaps

        # In a table of text, data is as wordy as a header, so only the first row can be one.
        hopeful = [i for i in (above if self.typed else [first]) if self._may_be_header(i)]
        hopeful += [i for i in above if known(i) and not (self.typed and i == first_data)]
        return (max(hopeful, key=merit), True) if hopeful else (first, bool(told))

    def is_mostly_values(self, i: int) -> bool:
        return 2 * sum(bool(self.kinds[cell]) for cell in self.rows[i]) > len(self.rows[i])

    def _is_word(self, cell: str) -> bool:
        return not self.kinds[cell] and not is_blank(cell)

    def _is_title(self, row: Row) -> bool:
        filled = [cell for cell in row if cell]
        short = len(filled) < self.n_filled and (len(filled) == 1 or 2 * len(row) <= self.width)
        return (short and self._is_word(filled[0])) or bool(re.match("# |sep=|```", row[0]))

    def _is_data(self, row: Row) -> bool:
        typed = [(row[j], kind) for j, kind in self.typed.items() if j < len(row)]
        fits = [self.kinds[cell] is kind for cell, kind in typed if not is_blank(cell)]
        full = sum(map(bool, row)) > 0.6 * self.n_filled and not row[0].endswith(":")
        return full and bool(fits) and all(fits)

    def _may_be_header(self, i: int) -> bool:
        row = self.rows[i]
        if self._is_data(row):
            return self._numbers_columns(i)
        filled = sum(map(bool, row))
        if 2 * filled < self.n_filled or (filled == 1 < self.n_filled and row[0]):
            return False
        if self.typed and not any(self._is_word(row[j]) for j in self.typed if j < len(row)):
            return False
        if self.typed and not any(self.kinds[cell] for cell in row):
            return True
        # A name is not among its column's values.
        below = [other for other in self.rows[i + 1 :] if other != row]
        texts = [j for j in range(len(row)) if j not in self.typed][:50]
        recurring = sum(any(other[j : j + 1] == [row[j]] for other in below) for j in texts)
        return 2 * recurring < max(1, len(texts))

    def _numbers_columns(self, i: int) -> bool:
        """Whether row i is 0, 1, 2... as pandas writes, or a run of years, over other values."""
        run = [(j, float(cell)) for j, cell in enumerate(self.rows[i]) if cell.isdecimal()]
        if (
            len(run) < 2
            or len(run) < len(self.typed) - 1
            or any(b != a + 1 for (_, a), (_, b) in pairwise(run))
        ):
            return False
        column, start = run[0]
        below = [cell for row in self.rows[i + 1 :] for cell in row[column:]]
        if start == 0:
            return len(run) > 2 and any(self.kinds[c] and not c.isdecimal() for c in below)
        years = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in below)
        return 1900 <= start < 2100 and 10 * years < len(below)

    def holds_units(self, i: int) -> bool:
        if i + 1 >= len(self.rows) or not self.typed:
            return False
        row = self.rows[i]
        if any(self.kinds[cell] for cell in row):
            return False
        unexplained = {j for j, cell in enumerate(row) if not _UNIT.fullmatch(cell)}
        words = [j for j in self.typed if j < len(row) and self._is_word(row[j])]
        return not unexplained or (len(words) > 1 and unexplained <= set(words))

    def names(self, top: int) -> Row:
        header = self.rows[top]
        if header[0] == "#" and len(header) == self.width + 1:  # as NumPy writes it
            return header[1:]
        header = [header[0].removeprefix("# "), *header[1:]]
        body = self.rows[top + 1 :]
        one_longer = {len(row) for row in body} == {len(header) + 1}
        if one_longer and any(row[-1] for row in body):
            # R and pandas leave out the name of a first column of row labels.
            labels = [row[0] for row in body]
            counts = labels[0] in ("0", "1") and all(map(str.isdecimal, labels))
            if len(set(labels)) == len(labels) and (counts or 0 not in self.typed):
                return ["", *header]
        return header


def note_empty_rows(count: int, request: Request) -> None:
    if count:
        request.notes.append(f"Skipped {counted(count, 'empty row')} in {request.source}.")


def without_footer(part: Part, request: Request) -> Part:
    """A page's last part, less any totals, footnotes and empty rows at its end."""
    end = n_empty = 0
    filled = np.flatnonzero(filled_rows(part))
    for n_footers, row in enumerate(filled[::-1]):
        if not row or not (label := _footer_label(part, row)):
            end = int(row) + 1
            n_empty = part.n_rows - end - n_footers
            break
        request.notes.append(f"Skipped the line {quoted(label)} at the end of {request.source}.")
    note_empty_rows(n_empty if len(part.columns) > 1 else 0, request)
    return part if end == part.n_rows else part.only(np.arange(part.n_rows) < end)


def _footer_label(part: Part, row: int) -> str | None:
    texts = [(cells, text) for cells in part.columns.values() if (text := _text(cells, row))]
    if not texts:
        return None
    cells, label = texts[0]
    if len(texts) == 1 < len(part.columns) and _FOOTNOTE.fullmatch(label):
        return label
    kinds = kinds_of([text for _, text in texts])
    words = [pair for pair, kind in zip(texts, kinds, strict=True) if not kind]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0][1]):
        return None
    cells, label = words[0]
    # "Average" may well be a grade, so it must stand alone in a column that has no such words.
    code = cells.codes[row]
    is_total = not re.search("(?i)average|mean", label) or all(
        kinds_of([value for value in cells.values[:20] if value != label and value.strip()])
    )
    return label if is_total and np.count_nonzero(cells.codes == code) == 1 else None


def _text(cells: Any, row: int) -> str:
    if isinstance(cells, Labels):
        return cells.values[cells.codes[row]].strip() if cells.codes[row] >= 0 else ""
    value = (cells.seconds if isinstance(cells, Dates) else cells)[row]
    return str(value) if np.isfinite(value) else ""
