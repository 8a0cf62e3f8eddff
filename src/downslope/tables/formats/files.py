"""Tell a file's format from its content, and hand it to the reader for that format.

Readers that need DuckDB are imported on first use, so that a small text file waits for none.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from downslope.errors import DataError
from downslope.tables.formats import streams
from downslope.tables.formats.copies import copied
from downslope.tables.formats.delimited import read_delimited
from downslope.tables.formats.libsvm import looks_like_libsvm, read_libsvm
from downslope.tables.formats.parts import Part, Parts, Request

STANDARD_INPUT = "-"

_BINARY_STARTS = (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_file(path: Path, request: Request, may_be_packed: bool = True) -> Parts:
    try:
        if str(path) == STANDARD_INPUT or not path.is_file():
            yield from _read_pipe(path, request)
            return
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PAR1"):
            from downslope.tables.formats.parquet import read_parquet

            yield from read_parquet(path, request)
        elif streams.is_workbook(path, start):
            from downslope.tables.formats.excel import read_excel

            yield from read_excel(path, request)
        else:
            with closing(streams.byte_blocks(path, start, request)) as blocks:
                first = next(blocks, b"")
                if may_be_packed and first.startswith(_BINARY_STARTS):
                    yield from _read_copy(chain([first], blocks), request, may_be_packed=False)
                else:
                    yield from _read_text(chain([first], blocks), request)
    except streams.UNPACKING_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{request.source} cannot be read: {cause}.") from None


def _read_pipe(path: Path, request: Request) -> Iterator[Part]:
    if str(path) != STANDARD_INPUT:
        with path.open("rb") as pipe:
            yield from _read_copy(iter(lambda: pipe.read(2**20), b""), request)
    else:
        yield from _read_copy(iter(lambda: sys.stdin.buffer.read(2**20), b""), request)


def _read_copy(
    blocks: Iterable[bytes], request: Request, may_be_packed: bool = True
) -> Iterator[Part]:
    """Most formats need to seek, which a pipe or a packed file cannot."""
    with copied(blocks, request.source) as copy:
        yield from read_file(copy, request, may_be_packed)


def _read_text(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    blocks = streams.as_utf8(blocks, request)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    lines = streams.line_blocks(blocks, request)
    if request.options.separator is None:
        if streams.JSON_START.match(first):
            from downslope.tables.formats.json_rows import read_json

            return read_json(blocks, request)
        if looks_like_libsvm(first):
            return read_libsvm(lines, request)
    return read_delimited(lines, request)
