"""CSV, TSV and space-aligned text.

Python's `csv` module reads small files, and says what any text means. DuckDB reads the blocks of
a large file several times faster, or NumPy those of a wide file or of many small ones, and they
hand back any block that is in the least irregular.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from downslope.errors import DataError
from downslope.phrases import counted
from downslope.tables.formats.dialect import Dialect, find_dialect
from downslope.tables.formats.layout import Row, find_layout, note_empty_rows, without_footer
from downslope.tables.formats.parts import Part, Request
from downslope.tables.formats.streams import count_lines
from downslope.tables.labels import Labels

if TYPE_CHECKING:
    from downslope.tables.formats.fast_csv import FastParser

SMALL_BYTES = 2**20
"""Below this, importing DuckDB costs more time than it saves."""

_HEAD_BYTES = 2**17
_HEAD_LINES = 5
_WIDE_COLUMNS, _WIDE_ROWS = 500, 2048
_MOST_BYTES = 2**26


def read_delimited(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    blocks = _whole_records(blocks)
    first = next(_joined(blocks, _HEAD_LINES), b"")
    reader = _Reader(_head(first).decode(), request)
    yield Part(0, dict.fromkeys(reader.names))
    parse = reader.parser_for(len(first))
    parts = parse(chain([first.split(b"\n", reader.line - 1)[-1]], blocks))
    del first
    last = next(parts)
    for part in filter(lambda part: part.n_rows, parts):
        yield last
        last = part
    yield without_footer(last, request)
    reader.note_oddities()


def _head(text: bytes) -> bytes:
    """Whole lines from the start: enough bytes for narrow rows, and enough rows of wide ones."""
    end = 0
    for _ in range(_HEAD_LINES):
        end = text.find(b"\n", end) + 1 or len(text)
    return text[: text.find(b"\n", max(end - 1, _HEAD_BYTES)) + 1 or len(text)]


def _whole_records(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Move a block's last lines to the next block while they are inside a quoted cell."""
    rest = b""
    for block in blocks:
        text = rest + block
        end = len(text)
        quotes = text.count(b'"') if b'"' in text else 0
        while quotes % 2 and end > max(0, len(text) - SMALL_BYTES):
            start = text.rfind(b"\n", 0, end - 1) + 1
            quotes -= text.count(b'"', start, end)
            end = start
        if quotes % 2:
            end = len(text)  # a stray quote, as in 5'11"
        if len(text) < SMALL_BYTES:
            end = 0
        if end:
            yield text[:end]
        rest = text[end:]
    if rest:
        yield rest


def _joined(blocks: Iterator[bytes], least_lines: int) -> Iterator[bytes]:
    """Blocks of at least so many lines, unless those are very long."""
    held: list[bytes] = []
    n_lines = 0
    for block in blocks:
        held.append(block)
        n_lines += count_lines(block)
        if n_lines >= least_lines or sum(map(len, held)) >= _MOST_BYTES:
            block, held, n_lines = b"".join(held), [], 0
            yield block
    if held:
        block, held = b"".join(held), []
        yield block


class _Reader:
    """Parses the blocks of one file, in order."""

    def __init__(self, head: str, request: Request) -> None:
        self.request = request
        self.dialect: Dialect = find_dialect(head, request)
        records = self.dialect.head(head, request.options.skip_lines or 0)
        layout = find_layout([row for _, row in records], request)
        self.header, self.names = layout.header, layout.names
        self.line = 1 + (records[layout.first_row - 1][0] if layout.first_row else 0)
        self.sample = [row for _, row in records[layout.first_row :] if len(row) == len(self.names)]
        self.short_lines: list[int] = []
        self.n_skipped = self.n_empty = 0

    def parser_for(self, n_first_bytes: int) -> Callable[[Iterator[bytes]], Iterator[Part]]:
        """The quickest way to parse a file whose first block is so long."""
        width, is_small = len(self.names), n_first_bytes < SMALL_BYTES
        adds_up = self.request.is_one_of_many and n_first_bytes > SMALL_BYTES // 32
        if self.dialect.starts or width == 1:
            return partial(map, self.parse)
        if width > _WIDE_COLUMNS or (is_small and adds_up):
            return self.parse_with_numpy
        return partial(map, self.parse) if is_small else self.parse_in_parallel

    def parse(self, block: bytes) -> Part:
        records = self.dialect.rows(block.decode(), self.line, self.request.source)
        width = len(self.names)
        self.request.check_fullness(sum(bool(row) for _, row in records), width, len(block))
        rows = []
        for number, row in records:
            if len(row) == width and row[0].strip() and row != self.header:
                rows.append(row)
            elif (mended := self._mend(row, self.line + number - 1)) is not None:
                rows.append(mended)
        self.line += block.count(b"\n")
        columns = map(Labels.of, zip(*rows, strict=True) if rows else [()] * width)
        return self._marked(Part(len(rows), dict(zip(self.names, columns, strict=True))))

    def _marked(self, part: Part) -> Part:
        return replace(part, point_is_usual=self.dialect.separator != ";")

    def _mend(self, row: Row, line: int) -> Row | None:
        """An irregular row as one of the right width, or None if it is no row of the table."""
        width = len(self.names)
        if not any(map(str.strip, row)):
            if width == 1:  # a quoted empty cell is a row even at the end, and a blank line is not
                return ["?" if row else ""]
            if len(row) > 1 and self.request.keeps_empty_rows(width):
                return [""] * width
            self.n_empty += len(row) > 1
            return None
        if row == self.header or (len(row) != width and row[0].startswith(("#", "```"))):
            self.n_skipped += 1
            return None
        shifted = len(row) < width and self.dialect.separator == " "
        if shifted or any(map(str.strip, row[width:])):
            cure = (
                "Fill its empty cells with NA."
                if shifted
                else "Quote cells that hold the separator."
            )
            raise DataError(
                f"Line {line:,} of {self.request.source} has {counted(len(row), 'cell')} where the "
                f"table has {counted(width, 'column')}. {cure} If the table was misjudged, pass "
                "--separator or --skip-lines."
            )
        if len(row) < width:
            self.short_lines = [*self.short_lines[:1], line]
        return (row + [""] * width)[:width]

    def note_oddities(self) -> None:
        source, notes = self.request.source, self.request.notes
        note_empty_rows(self.n_empty, self.request)
        if self.n_skipped:
            lines = counted(self.n_skipped, "line")
            notes.append(f"Skipped {lines} of comments or repeated headers in {source}.")
        if self.short_lines:
            others = " and others end" if len(self.short_lines) > 1 else " ends"
            notes.append(
                f"In {source}, line {self.short_lines[0]:,}{others} early. The cells that are "
                "left out are taken as missing."
            )

    def _fast_parser(self) -> FastParser:
        from downslope.tables.formats.fast_csv import plan_fast_parser

        return plan_fast_parser(self.dialect, self.names, self.header, self.sample, self.request)

    def parse_with_numpy(self, blocks: Iterator[bytes]) -> Iterator[Part]:
        fast = self._fast_parser()
        # Every part costs some time for each column, so it is given many rows.
        for block in _joined(blocks, _WIDE_ROWS):
            yield self._checked(block, fast.parse(None, block))

    def parse_in_parallel(self, blocks: Iterator[bytes]) -> Iterator[Part]:
        from downslope.tables.formats import duck

        fast = self._fast_parser()
        jobs = ((fast.parse, block) for block in blocks)  # each takes the parser as it is by then
        with duck.connect(self.request.source, 1) as connection:
            for block, part in duck.in_turn(jobs, connection):
                fast = fast.taught_by(part, connection) if part else fast
                yield self._checked(block, part)

    def _checked(self, block: bytes, part: Part | None) -> Part:
        """What the fast parser made of a block or, if it declined, what the careful one does."""
        if part is None:
            return self.parse(block)
        self.line += count_lines(block)
        return self._marked(part)
