"""Excel workbooks, old and new."""

from __future__ import annotations

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import fastexcel
import numpy as np
import pyarrow as pa

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.phrases import listed
from downslope.tables.formats.arrow import part_of
from downslope.tables.formats.layout import (
    HEAD_ROWS,
    Row,
    find_layout,
    note_empty_rows,
    without_footer,
)
from downslope.tables.formats.parts import Part, Request, filled_rows
from downslope.tables.formats.streams import ZIP, check_unpacked
from downslope.tables.labels import MISSING, Labels
from downslope.tables.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from downslope.tables.names import match_name

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")

# It logs a warning for each empty column, which Python would otherwise print.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_excel(file: IO[bytes], request: Request) -> Iterator[Part]:
    file.seek(0)
    _check_size(content := file.read(), request.source)
    try:
        # Given bytes, the reader goes by the content and not by the file's extension.
        workbook = fastexcel.read_excel(content)
        part = _read_sheet(workbook, *_choose_sheet(workbook, request), request)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{request.source} is not a workbook that can be read: {cause}") from None
    yield without_footer(part, request)


def _check_size(content: bytes, source: str) -> None:
    if not content.startswith(ZIP):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
        check_unpacked(n_bytes, len(content), source)
        if n_bytes > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{source} unpacks to over {MAX_WORKBOOK_BYTES // 2**30} GB, which is the limit "
                "for a workbook. Save the sheet as CSV."
            )
        for name in archive.namelist():
            if name.startswith("xl/worksheets/sheet"):
                _check_extent(archive, name, source)


def _check_extent(archive: zipfile.ZipFile, sheet: str, source: str) -> None:
    """The reader lays out every cell up to the last one used, and aborts if that fails."""
    with archive.open(sheet) as xml:
        declared = re.findall(rb'<dimension ref="[^":]*:([A-Z]+)(\d+)"', xml.read(4096))
    if _extent(declared) <= MAX_SHEET_CELLS:
        return
    # The declared range takes in cells that are only formatted.
    filled = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*><[vif]', archive.read(sheet))
    if _extent(filled) > MAX_SHEET_CELLS:
        raise DataError(
            f"A sheet of {source} spans over {MAX_SHEET_CELLS:,} cells, which is the limit. Delete "
            f"stray cells far from the table, such as {b''.join(filled[-1]).decode()}."
        )


def _extent(cells: list[tuple[bytes, bytes]]) -> int:
    """The area from A1 to the furthest of some cells, each given as letters and digits."""
    columns = (
        sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
        for letters in {letters for letters, _ in cells}
    )
    return int(max(columns, default=0) * max((int(row) for _, row in cells), default=0))


def _choose_sheet(workbook: Any, request: Request) -> tuple[str, list[Row]]:
    """The sheet that was asked for, else the first that holds a table, and its first rows."""
    names: list[str] = workbook.sheet_names
    if request.options.sheet is not None:
        wanted = str(request.options.sheet)
        name = match_name(wanted, names) or {str(i): n for i, n in enumerate(names, 1)}.get(wanted)
        if name is None:
            raise DataError(f"{request.source} has no sheet {wanted!r}, only {listed(names, 12)}.")
        names = [name]
    heads = {}
    for name in names:
        n_rows = HEAD_ROWS + (request.options.skip_lines or 0)
        sheet = workbook.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=n_rows, dtypes="string"
        )
        if sheet.width and (sheet.visible == "visible" or len(names) == 1):
            rows = zip(*(cells.to_pylist() for cells in sheet.to_arrow().columns), strict=True)
            heads[name] = [[cell or "" for cell in row] for row in rows]
    if not heads:
        raise DataError(f"{request.source} is empty.")
    # A cover page or a page of notes has few cells beside the sheet with the data.
    sizes = {name: sum(sum(map(bool, row)) for row in head) for name, head in heads.items()}
    name = next(name for name in heads if 4 * sizes[name] >= max(sizes.values()))
    if len(heads) > 1:
        others = listed([other for other in heads if other != name])
        request.notes.append(f"Read the sheet {name!r}, not {others}. --sheet chooses another.")
    return name, heads[name]


def _read_sheet(workbook: Any, name: str, head: list[Row], request: Request) -> Part:
    layout = find_layout(head, request)
    if layout.first_row >= len(head):
        return Part(0, {})

    def load(dtypes: str | None) -> Part:
        body = workbook.load_sheet(
            name,
            header_row=None,
            skip_rows=layout.first_row,
            schema_sample_rows=None,
            dtypes=dtypes,
        )
        asked = Request(request.source, request.options)  # a number has no spelling to keep
        return part_of(pa.Table.from_batches([body.to_arrow()]), layout.names, asked)

    part = load(None)
    texts = {column: cells for column, cells in part.columns.items() if isinstance(cells, Labels)}
    mixed = [c for c, cells in texts.items() if any(map(_PLAIN_NUMBER.fullmatch, cells.values))]
    if mixed:
        # Asked for floats, the reader parses text too; asked for booleans, it does not.
        floats, booleans = load("float").columns, load("boolean").columns
        for column in mixed:
            numbers = np.where(booleans[column].codes == MISSING, np.nan, floats[column])
            part.columns[column] = _with_exact_numbers(texts[column], numbers)
    if not request.keeps_empty_rows(len(part.columns)):
        filled = filled_rows(part)
        note_empty_rows(int((~filled).sum()), request)
        part = part.only(filled)
    return part


def _with_exact_numbers(labels: Labels, numbers: Floats) -> Labels:
    """Respell the number cells of a column that also holds text, where they could be misread.

    They arrive as text rounded to nine decimals, with a point that may not be the decimal mark of
    the cells typed beside them. A spelling such as 15e-1 means the same with either mark.
    """
    has_commas = any(re.search(r"\d,\d", value) for value in labels.values)
    cells = np.array([*labels.values, None], object)[labels.codes]
    for row in np.flatnonzero(np.floor(numbers) < numbers).tolist():
        exact = repr(float(numbers[row]))
        if has_commas or re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", exact):
            digits, _, power = exact.partition("e")
            shift = int(power or 0) - len(digits.partition(".")[2])
            exact = f"{digits.replace('.', '')}e{shift}"
        cells[row] = exact
    return Labels.of(cells)
