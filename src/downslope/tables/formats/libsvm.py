"""LIBSVM text: a label, then `index:value` for each feature that is not zero."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.phrases import quoted
from downslope.tables.formats.parts import Part, Request
from downslope.tables.labels import Labels

LABEL, FEATURES = "label", "features"
WIDTH = 2**31 - 1
"""Every part has this many columns, since no part knows the greatest index in the file."""

_NUMBER = rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_LINE = re.compile(rb"(?:%b)?(?:(?:^|\s++)\d++:%b)*" % (_NUMBER, _NUMBER))
_IGNORED = re.compile(rb"#[^\n]*|qid:\d+")


def looks_like_libsvm(head: bytes) -> bool:
    lines = [line for line in _IGNORED.sub(b"", head[: 2**16]).splitlines() if line.strip()]
    if lines and len(head) > 2**16:
        lines[-1] = lines[-1].rpartition(b" ")[0]  # it was cut short
    fitting = [line for line in lines[:20] if _LINE.fullmatch(line.strip())]
    # One column of times, such as 10:30, is the same as unlabelled rows of one entry.
    spaced = any(re.search(rb"\S\s+\d+:", line) for line in fitting)
    return spaced and lines[0] in fitting and 2 * len(fitting) > len(lines[:20])


def read_libsvm(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    first_line = 1
    for block in blocks:
        if b"#" in block or b"q" in block:
            block = _IGNORED.sub(b"", block)
        lines = block.split(b"\n")[:-1]
        try:
            yield _parse(lines)
        except ValueError:
            raise _bad_line(lines, first_line, request.source) from None
        first_line += len(lines)


def _parse(lines: list[bytes]) -> Part:
    from scipy.sparse import csr_array

    labels, pairs = [], []
    for line in filter(bytes.strip, lines):
        first, *rest = line.split(None, 1)
        labelled = b":" not in first
        labels.append(first.decode() if labelled else None)
        pairs.append(b"".join(rest) if labelled else line)
    starts = np.cumsum([0, *(text.count(b":") for text in pairs)], dtype=np.int32)
    indices, values = _read_pairs(b" ".join(pairs), int(starts[-1]))
    matrix = csr_array((values, indices, starts), shape=(len(pairs), WIDTH))
    matrix.sum_duplicates()
    if matrix.nnz < len(values):
        raise ValueError("an index is repeated")
    return Part(len(pairs), {LABEL: Labels.of(labels), FEATURES: matrix}, decimal=".")


def _read_pairs(text: bytes, n_pairs: int) -> tuple[Any, Floats]:
    # With no pairs, NumPy would take the blanks for one number.
    numbers = np.fromstring(text.replace(b":", b" ").strip(), sep=" ")
    indices, values = numbers.reshape(n_pairs, 2).T
    in_range = (indices >= 0) & (indices < WIDTH) & (indices == np.floor(indices))
    if not (in_range & np.isfinite(values)).all():
        raise ValueError("an index or a value is out of range")
    return indices.astype(np.int32), values.copy()


def _bad_line(lines: list[bytes], first_line: int, source: str) -> DataError:
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(lines[:half])
            lines, first_line = lines[half:], first_line + half
        except ValueError:
            lines = lines[:half]
    return DataError(
        f"Line {first_line:,} of {source} is not LIBSVM data: {quoted(lines[0].decode())}. After "
        f"the label, each entry is a new whole index below {WIDTH:,}, a colon and a finite number."
    )
