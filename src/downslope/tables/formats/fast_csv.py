"""Parse a regular block of delimited text with Arrow, or decline it."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import csv

from downslope.tables.formats import streams
from downslope.tables.formats.arrow import part_of
from downslope.tables.formats.layout import Row
from downslope.tables.formats.parts import Part, Request, filled_rows
from downslope.tables.labels import Labels
from downslope.tables.meaning.missing import MISSING_ANYWHERE

_NUMBER, _TEXT = pa.float64(), pa.dictionary(pa.int32(), pa.string())
_NO_MARK = "\x01"
# Arrow works through a block in steps that fit the cache, but each costs some time a column.
_STEP_BYTES, _STEP_ROWS = 2**19, 2048
_MOST_RETRIES = 3


class FastParser:
    """Reads as numbers the columns in which a sample has plain numbers, and the rest as text."""

    def __init__(
        self, separator: str, names: list[str], header: Row, sample: list[Row], request: Request
    ) -> None:
        self._separator, self._names, self._request = separator, names, request
        self._header = header
        distinct = ({row[j].strip() for row in sample} for j in range(len(names)))
        columns = ["\n".join([*cells - MISSING_ANYWHERE, ""]) for cells in distinct]
        # Without proof, 1.234 is left as text, for the whole file to settle.
        self._decimal = request.options.decimal or _proved_decimal(columns)
        plain = _plain_numbers(self._decimal or _NO_MARK)
        places = ",".join(request.options.categorical).replace("last", str(len(names))).split(",")
        as_text = [request.wants_text(n) or str(j) in places for j, n in enumerate(names, 1)]
        self._types = [
            _NUMBER if not is_text and plain.fullmatch(cells) else _TEXT
            for cells, is_text in zip(columns, as_text, strict=True)
        ]

    def parse(self, block: bytes, n_lines: int) -> Part | None:
        """The block's rows, or None if it needs the careful parser."""
        if self._separator == " ":
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        if (table := self._table(block, n_lines)) is None or not table.num_rows:
            return None
        is_by_line = table.num_rows == n_lines
        if len(self._names) == 1 and not is_by_line:  # here a blank line is a row
            return None
        if b'"' in block and not _quotes_are_sound(block, self._separator, is_by_line):
            return None
        part = part_of(table, self._names, self._request)
        if self._repeats_header(part) or not filled_rows(part).all():
            return None
        has_numbers = any(isinstance(cells, np.ndarray) for cells in part.columns.values())
        return replace(part, decimal=self._decimal if has_numbers else None)

    def _table(self, block: bytes, n_lines: int) -> pa.Table | None:
        types = {str(j): kind for j, kind in enumerate(self._types)}
        step = max(_STEP_BYTES, _STEP_ROWS * len(block) // max(n_lines, _STEP_ROWS))
        is_huge = len(block) > 3 * streams.BLOCK_BYTES  # smaller blocks are parsed side by side
        reading = csv.ReadOptions(column_names=list(types), block_size=step, use_threads=is_huge)
        parsing = csv.ParseOptions(delimiter=self._separator, newlines_in_values=b'"' in block)
        for attempt in range(_MOST_RETRIES + 2):
            # The null values hold for numbers alone, so "NA" may still be a label.
            converting = csv.ConvertOptions(
                column_types=types,
                null_values=list(MISSING_ANYWHERE),
                decimal_point=self._decimal or _NO_MARK,
                check_utf8=False,
            )
            try:
                return csv.read_csv(pa.py_buffer(block), reading, parsing, converting)
            except pa.ArrowInvalid as error:
                if not (culprit := re.match(r"In CSV column #(\d+)", str(error))):
                    break
                # A cell such as "$5" makes text of its column, or in the end of all.
                types |= dict.fromkeys([culprit[1]] if attempt < _MOST_RETRIES else types, _TEXT)
        return None

    def _repeats_header(self, part: Part) -> bool:
        pairs = zip(self._header, part.columns.values(), strict=False)
        texts = [(name, cells) for name, cells in pairs if name and isinstance(cells, Labels)]
        return bool(texts) and all(
            name.strip() in map(str.strip, cells.values) for name, cells in texts
        )


def _quotes_are_sound(block: bytes, separator: str, is_by_line: bool) -> bool:
    """Arrow lets a quote that is not closed swallow lines, and takes one after a blank for text."""
    last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
    if is_by_line and b'"' not in last_line and b' "' not in block:
        return True
    letters = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(letters == ord('"'))
    # The block ends in a line feed, which also serves as what comes before its start.
    beside = letters[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    return len(quotes) % 2 == 0 and not beside.tobytes().translate(None, f'\n"{separator}'.encode())


def _plain_numbers(mark: str) -> re.Pattern[str]:
    """It matches a column's cells, each of which ends in a line feed."""
    return re.compile(rf"(?:[+-]?(?:\d++[{mark}]?\d*+|[{mark}]\d++)(?:[eE][+-]?\d++)?\n)++")


def _proved_decimal(columns: list[str]) -> str | None:
    """Only a column of numbers is evidence: in another, 1,2 may be a list."""
    for mark in ".,":
        cells = "".join(filter(_plain_numbers(mark).fullmatch, columns))
        grouped = rf"[1-9]\d?\d?[{mark}]\d\d\d$"
        if re.search(rf"(?m)^[+-]?+(?!{grouped})\d*+[{mark}]\d++([eE][+-]?\d+)?$", cells):
            return mark
    return None
