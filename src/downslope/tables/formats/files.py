"""Tell a file's format from its content, and hand it to the reader for that format.

Readers that need Arrow are imported on first use, so that a small text file waits for none.
"""

import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from downslope.errors import DataError
from downslope.tables.formats import streams
from downslope.tables.formats.delimited import read_delimited
from downslope.tables.formats.json_rows import read_json
from downslope.tables.formats.libsvm import looks_like_libsvm, read_libsvm
from downslope.tables.formats.parts import Part, Parts, Request

STANDARD_INPUT = "-"

_PARQUET = b"PAR1"


def read_file(path: Path, request: Request) -> Parts:
    try:
        with ExitStack() as stack:
            is_input = str(path) == STANDARD_INPUT
            file = sys.stdin.buffer if is_input else stack.enter_context(path.open("rb"))
            if is_input or not path.is_file():
                blocks = iter(partial(file.read, 2**20), b"")
                file = stack.enter_context(_copied(blocks, request.source))
            yield from _read_seekable(file, request, may_be_packed=True)
    except streams.UNPACKING_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{request.source} cannot be read: {cause}.") from None
    if arrow := sys.modules.get("pyarrow"):  # its allocator would keep some 60 MB through the fit
        arrow.default_memory_pool().release_unused()


def _read_seekable(file: IO[bytes], request: Request, may_be_packed: bool) -> Iterator[Part]:
    if streams.start_of(file).startswith(_PARQUET):
        from downslope.tables.formats.parquet import read_parquet

        yield from read_parquet(file, request)
    elif streams.is_workbook(file):
        from downslope.tables.formats.excel import read_excel

        yield from read_excel(file, request)
    else:
        with closing(streams.byte_blocks(file, request)) as blocks:
            first = next(blocks, b"")
            if may_be_packed and first.startswith((_PARQUET, streams.ZIP, streams.OLD_EXCEL)):
                with _copied(chain([first], blocks), request.source) as copy:
                    yield from _read_seekable(copy, request, may_be_packed=False)
            else:
                yield from _read_text(chain([first], blocks), request)


def _read_text(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    blocks = streams.as_utf8(blocks, request)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    lines = streams.line_blocks(blocks, request)
    if request.options.separator is None:
        if streams.JSON_START.match(first):
            return read_json(blocks, request)
        if looks_like_libsvm(first):
            return read_libsvm(lines, request)
    return read_delimited(lines, request)


@contextmanager
def _copied(blocks: Iterable[bytes], source: str) -> Iterator[IO[bytes]]:
    """A nameless file of these bytes. Readers seek, which a pipe or a packed file cannot."""
    with ExitStack() as stack:
        with _naming_the_folder(source):
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        for block in blocks:
            rest = memoryview(block)
            with _naming_the_folder(source):
                while rest:
                    rest = rest[file.write(rest) :]
        yield io.BufferedReader(file)


@contextmanager
def _naming_the_folder(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
        raise DataError(
            f"{source} cannot be copied to the temporary folder{folder}: {error.strerror}. Make "
            "room there, or set TMPDIR to another."
        ) from None
