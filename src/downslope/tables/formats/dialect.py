"""Split text into rows of cells: find the separator, and follow the quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from downslope.errors import DataError
from downslope.tables.formats.layout import HEAD_ROWS, Row
from downslope.tables.formats.parts import Request
from downslope.tables.limits import MAX_LINE_BYTES
from downslope.tables.meaning.pieces import kinds_of

_SEPARATORS = ("\t", ";", "|", ",", " ")
_ONE_COLUMN = "\x1f"


@dataclass(frozen=True)
class Dialect:
    """A separator, where " " means any run of blanks; or the places where cells start."""

    separator: str
    starts: tuple[int, ...] = ()

    def records(self, text: str, strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Each row with the number of its last line."""
        if self.starts:
            spans = list(zip(self.starts, [*self.starts[1:], None], strict=True))
            for number, line in enumerate(text.split("\n")[:-1], 1):
                whole = all(" " in line[s - 1 : s + 1] or len(line) <= s for s in self.starts[1:])
                yield number, [line[a:b] for a, b in spans] if whole else [line]
            return
        if self.separator == " ":
            text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n")))
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            io.StringIO(text), delimiter=self.separator, skipinitialspace=True, strict=strict
        )
        for row in reader:
            yield reader.line_num, row

    def head(self, text: str, skip: int = 0) -> list[tuple[int, Row]]:
        return list(islice(self.records(text), skip + HEAD_ROWS))

    def rows(self, text: str, first_line: int, source: str) -> list[tuple[int, Row]]:
        """All records. A stray quote is text, unless it would swallow the lines after it."""
        sound: list[tuple[int, Row]] = []
        try:
            sound.extend(self.records(text, strict=True))
        except csv.Error:
            line = sound[-1][0] if sound else 0
            lenient = list(self.records(text))[len(sound) :]
            for number, row in lenient:
                if number > line + 1 or row[-1:] != [cell.rstrip("\n") for cell in row[-1:]]:
                    raise DataError(
                        f"Line {first_line + line:,} of {source} opens a quote that is not closed "
                        'properly. Close it, and write a quote inside a cell twice ("").'
                    ) from None
                line = number
            sound += lenient
        return sound


def find_dialect(head: str, request: Request) -> Dialect:
    """The dialect that splits the first lines most evenly."""
    if declared := re.match(r'"?sep=(.)"?\n', head):
        return Dialect(request.options.separator or declared[1])
    lines = head.split("\n", HEAD_ROWS + (request.options.skip_lines or 0))[:-1]
    lines = [line for line in lines[request.options.skip_lines or 0 :] if line.strip()]
    sample = "".join(line + "\n" for line in lines)
    given = request.options.separator
    merits = {s: _merit(sample, s) for s in ([given] if given else _SEPARATORS) if s in sample}
    separator = given or max(merits, key=merits.__getitem__, default=_ONE_COLUMN)
    if not given and not merits.get(separator, [0])[0]:
        separator = _ONE_COLUMN
    if separator in (" ", _ONE_COLUMN) and (starts := _aligned_starts(lines)):
        rows = [row for _, row in Dialect(" ").head(sample)]
        return Dialect(" ", () if _split_by_blanks(rows, len(starts)) else starts)
    return Dialect(separator)


def _split_by_blanks(rows: list[Row], n_aligned: int) -> bool:
    """Whether blanks part the cells of aligned text, so that no cell is empty or holds one."""
    width = len(rows[-1])
    top = next(i for i, row in enumerate(rows) if len(row) == width)
    if any(len(row) != width for row in rows[top:]) or top > max(1, len(rows) // 2):
        return False
    # Uneven lines at the top are a title, or else a header with blanks in its names.
    has_header = not any(kinds_of(rows[top]))
    return top == 0 or has_header or n_aligned < width - 1


def _merit(sample: str, separator: str) -> tuple[float, bool, float]:
    """How evenly a separator splits the lines, whether it finds a header, and how many values."""
    rows = [row for _, row in Dialect(separator).head(sample) if row]
    body = rows[len(rows) // 2 :]
    lengths = Counter(map(len, body))
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    if width < 2:
        return 0.0, False, 0.0
    cells = [cell for row in body[:20] for cell in row[:50]]
    share = sum(map(bool, kinds_of(cells))) / len(cells)
    tops = (row for row in rows[: min(10, len(rows) - 1)] if len(row) == width)
    headed = share > 0 and any(not any(kinds_of(row[:50])) for row in tops)
    # Every line in one column of 1,5 or of "New York" splits in two, but its header does not.
    lone = len(rows[0]) == 1 and not rows[0][0].startswith(("#", "```"))
    if separator in ", " and width == 2 and lone and not headed:
        unsplit = kinds_of([separator.join(row) for row in body[:20]])
        if share < 1 or all(unsplit):
            return 0.0, False, 0.0
    even = sum(len(row) == width for row in rows) / len(rows)
    if separator == " ":  # blanks also stand inside cells, so they must set values apart to count
        return min(1.0, even + 0.25) * (share >= 0.2), headed, share * width - 1
    return min(1.0, even + 0.25), headed, share * width + (separator != ",") / 2


def _aligned_starts(lines: list[str]) -> tuple[int, ...]:
    """Where cells start in fixed-width text, whose cells may be empty or hold blanks."""
    width = max(map(len, lines), default=0)
    if len(lines) < 2 or width > 10_000 or not any("  " in line for line in lines):
        return ()
    letters = np.array([line.ljust(width) for line in lines]).view(np.uint32)
    inked = letters.reshape(len(lines), width) != ord(" ")
    edges = np.flatnonzero(np.diff(inked.any(axis=0), prepend=False, append=False))
    spans = list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
    whole = [inked[0, a:b].any() and inked[1:, a:b].any() for a, b in spans]
    # One blank parts two columns only if each has a name and cells. A cell starts right after
    # the one before it, so that a longer value further down still fits.
    starts = [
        end
        for i, ((_, end), (start, _)) in enumerate(pairwise(spans))
        if start - end > 1 or (whole[i] and whole[i + 1])
    ]
    return (0, *starts) if starts else ()
