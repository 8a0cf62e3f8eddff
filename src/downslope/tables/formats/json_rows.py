"""JSON Lines, and JSON files that hold one list of objects."""

import re
from collections.abc import Collection, Iterable, Iterator

from downslope.errors import DataError
from downslope.tables.formats import duck
from downslope.tables.formats.parts import Part, Request
from downslope.tables.limits import MAX_LINE_BYTES
from downslope.tables.names import listed

# Look at every row, and keep every key a column however rare it is.
_SURVEY = (
    "sample_size = -1, maximum_depth = 2, map_inference_threshold = -1, "
    "field_appearance_threshold = 0"
)
_NESTED = r"STRUCT|MAP|\[\]"


def read_json(blocks: Iterable[bytes], is_list: bool, request: Request) -> Iterator[Part]:
    nested: dict[str, None] = {}
    with duck.connect(request.source) as connection:
        for block in blocks:
            if block.isspace():
                continue
            with duck.as_file(block) as path:
                call = (
                    f"read_json({path}, format = '{'array' if is_list else 'unstructured'}', "
                    f"records = true, hive_partitioning = false, "
                    f"maximum_object_size = {MAX_LINE_BYTES}"
                )
                found = duck.describe(connection, f"{call}, {_SURVEY})")
                _check_keys(found, block, request.source)
                nested |= {key: None for key, kind in found.items() if re.search(_NESTED, kind)}
                # DuckDB would guess the order of day and month, so all but numbers stay text.
                types = [t if duck.is_number_type(t) else "VARCHAR" for t in found.values()]
                columns = ", ".join(map("{}: '{}'".format, map(duck.literal, found), types))
                relation = f"{call}, columns = {{{columns}}})"
                names = request.column_names(list(found))
                yield duck.fetch_part(connection, relation, names, types, request)
    if nested:
        request.notes.append(
            f"The lists or objects in {listed(list(nested))} are read as text. To use the values "
            "in them, give each its own key in the row."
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
