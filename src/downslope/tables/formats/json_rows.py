"""JSON Lines, and JSON files that hold one list of objects."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from downslope.errors import DataError
from downslope.phrases import listed, quoted
from downslope.tables.formats import duck, streams
from downslope.tables.formats.copies import copied
from downslope.tables.formats.parts import Part, Request
from downslope.tables.limits import MAX_LINE_BYTES
from downslope.tables.names import row_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Look at every row, and keep every key a column however rare it is.
_SURVEY = (
    "sample_size = -1, maximum_depth = 2, map_inference_threshold = -1, "
    "field_appearance_threshold = 0"
)
_SETTINGS = f"hive_partitioning = false, maximum_object_size = {MAX_LINE_BYTES}"
_NESTED = r"STRUCT|MAP|\[\]"
_NOT_BLANK = re.compile(r"\S")
_WHOLE_LINE = re.compile(rb"[^\r\n]*\}[ \t]*[\r\n]")


def read_json(blocks: Iterator[bytes], request: Request) -> Iterator[Part]:
    first = next(blocks)
    start = streams.JSON_START.match(first)
    assert start is not None
    blocks = chain([first], blocks)
    is_by_line = not start["list"] and _WHOLE_LINE.match(first, start.end() - 1)
    if is_by_line or start["comments"]:
        blocks = streams.line_blocks(blocks, request)
    if start["comments"]:
        blocks = (re.sub(b"(?m)^" + streams.JSON_COMMENT, b"", block) for block in blocks)
    nested: dict[str, None] = {}
    n_rows = 0
    with duck.connect(request.source, 1) as connection:
        if not is_by_line:
            blocks = _whole_objects(blocks, bool(start["list"]), connection, request)
        jobs = ((partial(_parse, request), block) for block in blocks if not block.isspace())
        for block, parsed in duck.in_turn(jobs, connection):
            if parsed is None:
                raise _bad_row(block.decode(), n_rows, request.source)
            part, keys = parsed
            nested |= dict.fromkeys(keys)
            n_rows += part.n_rows
            yield part
    if nested:
        request.notes.append(
            f"The lists or objects in {listed(list(nested))} are read as text. To use the values "
            "in them, give each its own key in the row."
        )


def _whole_objects(
    blocks: Iterable[bytes], is_list: bool, connection: Connection, request: Request
) -> Iterator[bytes]:
    """Blocks of one object a line, from text that is laid out in some other way."""
    with copied(blocks, request.source) as path, connection.cursor() as cursor:
        form = "array" if is_list else "unstructured"
        file, size = duck.path_literal(path), path.stat().st_size
        cursor.execute(
            f"SELECT json FROM read_json_objects({file}, format = '{form}', {_SETTINGS})"
        )
        block, n_bytes = bytearray(), 0
        while objects := cursor.fetchmany(64):
            block += "".join(text.replace("\n", " ") + "\n" for (text,) in objects).encode()
            if len(block) >= streams.BLOCK_BYTES:
                n_bytes += len(block)
                request.progress.share = n_bytes / size
                yield bytes(block)
                block.clear()
        yield bytes(block + b"\n")


def _parse(request: Request, connection: Connection, block: bytes) -> tuple[Part, list[str]] | None:
    """A block's rows and the keys whose values are nested, or None if it has a faulty row."""
    import duckdb

    with (
        duck.as_file(block, request.source) as path,
        suppress(duckdb.InvalidInputException, duckdb.BinderException),
    ):
        call = f"read_json({path}, format = 'unstructured', records = true, {_SETTINGS}"
        found = duck.describe(connection, f"{call}, {_SURVEY})")
        _check_keys(found, block, request.source)
        names = request.column_names(list(found))
        request.check_fullness(streams.count_lines(block), len(names), len(block))
        # DuckDB would guess the order of day and month, so all but numbers stay text.
        types = [t if duck.is_number_type(t) else "VARCHAR" for t in found.values()]
        columns = ", ".join(map("{}: '{}'".format, map(duck.literal, found), types))
        relation = f"{call}, columns = {{{columns}}})"
        part = duck.fetch_part(connection, relation, names, types, request).packed()
        return part, [key for key, kind in found.items() if re.search(_NESTED, kind)]
    return None


def _bad_row(text: str, first_row: int, source: str) -> DataError:
    """DuckDB's own message counts from the block's start, and names settings that users lack."""
    decoder, row, end = json.JSONDecoder(object_pairs_hook=tuple), first_row, 0
    while found := _NOT_BLANK.search(text, end):
        try:
            pairs, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            pairs = None
        if not isinstance(pairs, tuple) or len(dict(pairs).keys() - {""}) < len(pairs):
            start = text[found.start() : found.start() + 100].partition("\n")[0]
            return DataError(
                f"Each row must be a JSON object with a different name for each value, but "
                f"{row_of(source, row)} starts {quoted(start)}."
            )
        row += 1
    return DataError(
        f"{source} cannot be read as JSON. From {row_of(source, first_row)} on, the rows have no "
        "keys, or one has text that is not valid Unicode or values nested too deeply."
    )


def _check_keys(keys: Collection[str], block: bytes, source: str) -> None:
    """DuckDB renames "A" to "A_1" beside "a", and would then find no values under it."""
    lowered = {key.lower(): key for key in keys}
    for key in keys:
        stem, _, number = key.rpartition("_")
        if number.isdecimal() and stem.lower() in lowered and f'_{number}"'.encode() not in block:
            raise DataError(
                f"{source} has the keys {lowered[stem.lower()]!r} and {stem!r}, which differ only "
                "in letter case. Spell them alike, or rename one."
            )
