"""JSON Lines, and JSON files that hold one list of objects.

Python's `json` module says what any text means. Arrow reads the blocks of a large file several
times faster, as long as each key keeps to the one plain type that it had before.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import listed, quoted
from downslope.tables.formats import streams
from downslope.tables.formats.parts import Part, Request
from downslope.tables.labels import Labels
from downslope.tables.limits import MAX_LINE_BYTES
from downslope.tables.names import row_of

_NEXT_ROW = re.compile(r"[\s,]*+")
_JOINT = re.compile(rb"\}\s*+,?\s*+\{")
_NUMBERS = {int, float}
_written = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def read_json(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    first = next(blocks)
    start = streams.JSON_START.match(first)
    assert start is not None
    blocks = chain([first[start.start("row") :]], blocks)
    if start["comments"]:
        lines = streams.line_blocks(blocks, request)
        blocks = (re.sub(b"(?m)^" + streams.JSON_COMMENT, b"", block) for block in lines)
    reader, rest = _Reader(request, is_list=bool(start["list"])), b""
    for block in blocks:
        part, rest = reader.parse(rest + block)
        yield part
        if len(rest) > MAX_LINE_BYTES:
            raise reader.bad_row(reader.parse(rest, is_last=True)[1])
    part, rest = reader.parse(rest, is_last=True)
    yield part
    if rest.strip() != b"]" * reader.is_list:
        raise reader.bad_row(rest)
    if reader.nested:
        request.notes.append(
            f"The lists or objects in {listed(list(reader.nested))} are read as text. To use the "
            "values in them, give each its own key in the row."
        )


class _Reader:
    """Parses the blocks of one file, in order."""

    def __init__(self, request: Request, is_list: bool) -> None:
        self.request, self.is_list = request, is_list
        self.nested: dict[str, None] = {}
        self._types: dict[str, set[type]] = {}
        self._n_rows = 0

    def parse(self, text: bytes, is_last: bool = False) -> tuple[Part, bytes]:
        """The whole objects that the text starts with, and what follows them."""
        text = text.lstrip(b" \t\r\n,")
        is_large = len(text) >= streams.SMALL_BYTES and not is_last
        if is_large and not self._types:
            self._carefully(text[: streams.SMALL_BYTES // 2].decode(errors="ignore"))
        if not (found := is_large and self._quickly(text)):
            part, rest = self._carefully(text.decode())
            found = part, rest.encode()
        self._n_rows += found[0].n_rows
        return found

    def bad_row(self, rest: bytes) -> DataError:
        text, where = rest.decode(), row_of(self.request.source, self._n_rows)
        fault = f"starts {quoted(text[:100].splitlines()[0])}" if text else "is cut off"
        try:
            json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError) as error:
            fault += f" ({str(error).partition(':')[0]})" * bool(text)
        return DataError(
            f"Each row must be a JSON object of up to {MAX_LINE_BYTES // 2**20} MB, with a "
            f"different name for each value, but {where} {fault}."
        )

    def _carefully(self, text: str) -> tuple[Part, str]:
        rows, rest = _objects(text)
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        names = self.request.column_names(keys)
        self.request.check_fullness(len(rows), len(keys), len(text))
        columns, self._types = {}, {}
        for key, name in zip(keys, names, strict=True):
            cells = list(map(dict.get, rows, repeat(key)))
            types = self._types[key] = set(map(type, cells)) - {type(None)}
            if types & {list, dict}:
                self.nested[key] = None
            columns[name] = _column(cells, types <= _NUMBERS and not self.request.wants_text(name))
        return Part(len(rows), columns).packed(), rest

    def _quickly(self, text: bytes) -> tuple[Part, bytes] | None:
        import pyarrow as pa
        from pyarrow import json as arrow_json

        from downslope.tables.formats.arrow import part_of

        names = self.request.column_names(list(self._types))
        kinds = list(map(self._arrow_type, names, self._types.values()))
        # If what looks like a joint is inside a text or a nested value, Arrow finds a fault.
        joints = list(_JOINT.finditer(text, max(0, len(text) - streams.SMALL_BYTES)))
        if not (names and all(kinds) and joints):
            return None
        end = joints[-1].start() + 1
        rows = _JOINT.sub(b"}\n{", text[:end]) if self.is_list else text[:end]
        self.request.check_fullness(rows.count(b"}"), len(names), len(text))
        # Left to infer types, it would take text for dates, and it can crash on nested values.
        schema = pa.schema(dict(zip(self._types, map(pa.type_for_alias, kinds), strict=True)))
        is_indented = b"{\n" in rows or b"{\r" in rows
        parsing = arrow_json.ParseOptions(schema, is_indented, unexpected_field_behavior="error")
        try:
            table = arrow_json.read_json(pa.py_buffer(rows), parse_options=parsing)
        except pa.ArrowException:
            return None
        return part_of(table, names, self.request), text[end:]

    def _arrow_type(self, name: str, types: set[type]) -> str | None:
        if types <= _NUMBERS:
            return "int64" if types == {int} and self.request.wants_text(name) else "float64"
        return "string" if types == {str} else "bool" if types == {bool} else None


def _objects(text: str) -> tuple[list[dict[str, Any]], str]:
    decode, rows, end = json.JSONDecoder(object_pairs_hook=_object).raw_decode, [], 0
    while text.startswith("{", end):
        try:
            row, stop = decode(text, end)
        except (ValueError, RecursionError):
            break
        if "" in row:
            break
        rows.append(row)
        end = _NEXT_ROW.match(text, stop).end()  # type: ignore[union-attr]
    return rows, text[end:]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _column(cells: list[Any], are_numbers: bool) -> Any:
    try:
        if are_numbers:
            return np.array(cells, np.float64)
    except OverflowError:
        pass
    return Labels.of([c if c is None or type(c) is str else _written(c) for c in cells])
