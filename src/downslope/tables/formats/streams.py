"""From a file to blocks of UTF-8 text with plain line ends."""

import bz2
import codecs
import gzip
import lzma
import math
import os
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import listed
from downslope.tables.formats.parts import Request
from downslope.tables.limits import FREE_UNPACKED_BYTES, MAX_LINE_BYTES, MAX_UNPACKED_RATIO

BLOCK_BYTES = 8 * 2**20
SMALL_BYTES = 2**17
"""Below this, importing Arrow costs more time than it saves."""

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

JSON_COMMENT = rb"(?:#|//|```)[^\r\n]*+"
JSON_START = re.compile(
    rb'(?P<comments>\s*%b)*+\s*(?P<list>\[\s*)?(?P<row>\{)\s*["}]' % JSON_COMMENT
)
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be"]


def start_of(file: IO[bytes]) -> bytes:
    """The first few bytes. The file is left at its start."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def is_workbook(file: IO[bytes]) -> bool:
    if not (start := start_of(file)).startswith(ZIP):
        return start.startswith(OLD_EXCEL)
    with zipfile.ZipFile(file) as archive:
        return bool({"[Content_Types].xml", "mimetype"} & set(archive.namelist()))


def byte_blocks(file: IO[bytes], request: Request) -> Generator[bytes]:
    """The bytes of a file that may be packed."""
    n_bytes, size = 0, os.fstat(file.fileno()).st_size
    with _unpacked(file, size, request.source) as stream:
        while block := stream.read(_to_line_end(file) if stream is file else BLOCK_BYTES):
            n_bytes += len(block)
            check_unpacked(n_bytes, size, request.source)
            request.progress.share = file.tell() / max(size, 1)
            yield block


def _to_line_end(file: IO[bytes]) -> int:
    """The length of a next block that ends with a line, and so need not be cut and copied."""
    start = file.tell()
    file.seek(start + BLOCK_BYTES)
    rest_of_line = file.readline(BLOCK_BYTES // 8)
    file.seek(start)
    return BLOCK_BYTES + len(rest_of_line)


def _unpacked(file: IO[bytes], size: int, source: str) -> IO[bytes]:
    if not (start := start_of(file)).startswith(ZIP):
        packer = next((p for magic, p in _PACKERS.items() if start.startswith(magic)), None)
        return packer.open(file) if packer else file
    archive = zipfile.ZipFile(file)
    member = _only_table(archive, source)
    check_unpacked(member.file_size, size, source)
    try:
        return archive.open(member)
    except RuntimeError as error:  # a password, or a method such as Deflate64
        raise DataError(f"{source} cannot be unpacked ({error}). Unpack it first.") from None


def _only_table(archive: zipfile.ZipFile, source: str) -> zipfile.ZipInfo:
    members = {PurePosixPath(m.filename): m for m in archive.infolist() if m.file_size}
    paths = [path for path in members if not path.name.startswith(".")]
    tables = [p for p in paths if p.suffix.lower() not in (".md", ".pdf", ".names")] or paths
    tables = [p for p in tables if not p.name.lower().startswith(("readme", "licen"))] or tables
    if len(tables) != 1:
        held = listed([str(path) for path in tables]) or "no file"
        raise DataError(f"{source} holds {held}. Unpack it and name the one table to read.")
    return members[tables[0]]


def check_unpacked(n_bytes: int, n_packed: int, source: str) -> None:
    if n_bytes > max(FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO * n_packed):
        raise DataError(
            f"{source} unpacks to over {MAX_UNPACKED_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it yourself and read the result."
        )


def line_blocks(blocks: Iterator[bytes], request: Request) -> Iterator[bytes]:
    """Blocks of whole lines, each line ending in a line feed."""
    rest = b""
    for block in blocks:
        if len(rest) + len(block) < BLOCK_BYTES // 8:  # so that a small file is one block
            rest += block
            continue
        # A final carriage return may be half of a Windows line end.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, len(block) - 1) + 1
        text = b"".join(filter(None, [rest, block[:end]])) if end else b""
        rest = block[end:] if end else rest + block
        if len(rest) > MAX_LINE_BYTES:
            raise DataError(
                f"{request.source} has a line of over {MAX_LINE_BYTES // 2**20} MB, which is the "
                "limit. Is it a table with one row on each line?"
            )
        if text:
            yield _with_line_feeds(text)
    if rest:
        yield _with_line_feeds(rest.removesuffix(b"\n") + b"\n")


def count_lines(block: bytes) -> int:
    """Ten times faster than `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def as_utf8(blocks: Iterator[bytes], request: Request) -> Iterator[bytes]:
    encoding = request.options.encoding
    decoder = None
    try:
        for block in blocks:
            # ASCII is the same in every likely encoding, so the choice can wait for other text.
            if not encoding and block.isascii() and b"\0" not in block:
                yield block
                continue
            encoding = encoding or _likely_encoding(block, request)
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block).removeprefix("\ufeff").encode()
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise DataError(
            f"{request.source} is not {encoding} text throughout ({error}). Name its encoding with "
            "--encoding, or save it as UTF-8."
        ) from None


def _likely_encoding(block: bytes, request: Request) -> str:
    from charset_normalizer import from_bytes

    # In UTF-16 every digit, separator and line end has a zero byte.
    is_wide = block.count(b"\0") > len(block) / 50
    if len(block) >= BLOCK_BYTES:  # end on a whole character
        end = max(block.rfind(b"\n", 0, -1), block.rfind(b"\r", 0, -1)) + 1
        block = block[: end + end % 2 * is_wide]
    likely = _WIDE_ENCODINGS * is_wide + _NARROW_ENCODINGS
    # A table is no prose, so no amount of "mess" rules an encoding out, and valid UTF-8 is UTF-8.
    matches = from_bytes(block, cp_isolation=likely, threshold=math.inf)
    match = min(matches, key=lambda found: not is_wide and found.encoding != "utf_8", default=None)
    if match is None:
        raise DataError(
            f"{request.source} is not text in UTF-8, UTF-16 or Windows-1252, nor a Parquet or "
            "Excel file. If it is text, name its encoding with --encoding."
        )
    if match.encoding == "cp1252":
        request.notes.append(
            f"{request.source} is read as Windows-1252. If letters look wrong, pass --encoding."
        )
    return match.encoding
