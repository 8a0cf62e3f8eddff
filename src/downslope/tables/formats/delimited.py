"""CSV, TSV and space-aligned text.

Python's `csv` module reads small files, and says what any text means. Arrow reads the blocks of a
large file many times faster, and hands back any block that is in the least irregular.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from downslope.errors import DataError
from downslope.phrases import counted
from downslope.rows.threads import count_threads
from downslope.tables.formats import streams
from downslope.tables.formats.dialect import Dialect, find_dialect
from downslope.tables.formats.layout import Row, find_layout, note_empty_rows, without_footer
from downslope.tables.formats.parts import Part, Request
from downslope.tables.formats.streams import count_lines
from downslope.tables.labels import Labels
from downslope.tables.names import name_key

_HEAD_BYTES = 2**17
_HEAD_LINES, _KNOWN_HEAD_LINES = 5, 20
_WIDE_COLUMNS, _WIDE_ROWS = 500, 2048
_MOST_BYTES = 2**26
_MOST_WORKERS = 8

# What Arrow made of a block, if anything, and how many lines it has.
_Attempt = tuple[Part | None, int]


def read_delimited(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    blocks = _whole_records(blocks)
    first = next(_joined(blocks, _HEAD_LINES), b"")
    reader = _Reader(_head(first, request).decode(), request)
    yield Part(0, dict.fromkeys(reader.names))
    # For many files, one import of Arrow serves all.
    is_large = len(first) >= streams.SMALL_BYTES // (32 if request.is_one_of_many else 1)
    blocks = chain([first.split(b"\n", reader.line - 1)[-1]], blocks)
    parts = reader.parse_quickly(blocks) if is_large else map(reader.parse, blocks)
    del first
    last = next(parts)
    for part in filter(lambda part: part.n_rows, parts):
        yield last
        last = part
    yield without_footer(last, request)
    reader.note_oddities()


def _head(text: bytes, request: Request) -> bytes:
    """Whole lines from the start: enough bytes for narrow rows, and enough rows of wide ones."""
    if request.is_one_of_many and not request.options.skip_lines:
        # Under a header that is known there is little to find out, and files may be thousands.
        names = re.split(r"[,;|\t]", text[: _after_lines(text, 1)].decode().replace('"', ""))
        short = text[: _after_lines(text, _KNOWN_HEAD_LINES)]
        is_by_line = not any(line.count(b'"') % 2 for line in short.split(b"\n"))
        if is_by_line and request.known_names.issuperset(map(name_key, names)):
            return short
    end = max(_after_lines(text, _HEAD_LINES) - 1, _HEAD_BYTES)
    return text[: text.find(b"\n", end) + 1 or len(text)]


def _after_lines(text: bytes, count: int) -> int:
    end = 0
    for _ in range(count):
        end = text.find(b"\n", end) + 1 or len(text)
    return end


def _whole_records(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Move a block's last lines to the next block while they are inside a quoted cell."""
    rest, reach = b"", streams.BLOCK_BYTES // 8
    for block in blocks:
        text = rest + block
        end = len(text)
        quotes = text.count(b'"') if b'"' in text else 0
        while quotes % 2 and end > max(0, len(text) - reach):
            start = text.rfind(b"\n", 0, end - 1) + 1
            quotes -= text.count(b'"', start, end)
            end = start
        if quotes % 2:
            end = len(text)  # a stray quote, as in 5'11"
        if len(text) < reach:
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

    def parse_quickly(self, blocks: Iterator[bytes]) -> Iterator[Part]:
        from downslope.tables.formats.fast_csv import FastParser

        separator = self.dialect.separator
        if self.dialect.starts or not separator.isascii():
            yield from map(self.parse, blocks)
            return
        fast = FastParser(separator, self.names, self.header or [], self.sample, self.request)
        if len(self.names) > _WIDE_COLUMNS:  # every part costs some time for each column
            blocks = _joined(blocks, _WIDE_ROWS)

        def attempt(block: bytes) -> _Attempt:
            return fast.parse(block, n_lines := count_lines(block)), n_lines

        for block, (part, n_lines) in _ahead(attempt, blocks):
            if part is None:
                yield self.parse(block)
            else:
                self.line += n_lines
                yield self._marked(part)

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


def _ahead(
    parse: Callable[[bytes], _Attempt], blocks: Iterator[bytes]
) -> Iterator[tuple[bytes, _Attempt]]:
    """Each block with what it is parsed as, in order. A few are parsed at once."""
    n_workers = min(_MOST_WORKERS, count_threads(None))
    most_bytes = (n_workers + 1) * streams.BLOCK_BYTES
    pending: deque[tuple[bytes, Future[_Attempt]]] = deque()
    with ThreadPoolExecutor(n_workers) as pool:
        for block in blocks:
            pending.append((block, pool.submit(parse, block)))
            while len(pending) > n_workers or sum(len(b) for b, _ in pending) > most_bytes:
                block, future = pending.popleft()
                yield block, future.result()
        yield from ((block, future.result()) for block, future in pending)
