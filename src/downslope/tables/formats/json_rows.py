"""JSON Lines, and JSON files that hold one list of objects."""

from collections.abc import Iterator

from downslope.errors import DataError
from downslope.tables.formats import duck
from downslope.tables.formats.parts import Part, Request
from downslope.tables.limits import MAX_LINE_BYTES


def read_json(blocks: Iterator[bytes], is_list: bool, request: Request) -> Iterator[Part]:
    layout = "array" if is_list else "unstructured"
    with duck.connect(request.source) as connection:
        for block in [b"".join(blocks)] if is_list else blocks:
            if block.isspace():
                continue
            with duck.as_file(block) as path:
                call = (
                    f"read_json({path}, format = '{layout}', hive_partitioning = false, "
                    f"records = true, maximum_object_size = {MAX_LINE_BYTES}"
                )
                survey = "sample_size = -1, map_inference_threshold = -1, maximum_depth = 2"
                found = duck.describe(
                    connection, f"{call}, {survey}, field_appearance_threshold = 0)"
                )
                if any("\0" in key for key in found):
                    raise DataError(f"{request.source} has a key with a NUL character in it.")
                # DuckDB would guess the order of day and month, so all but numbers stay text.
                types = [
                    kind if duck.is_number_type(kind) else "VARCHAR" for kind in found.values()
                ]
                columns = ", ".join(map("{}: '{}'".format, map(duck.literal, found), types))
                names = request.column_names(list(found))
                relation = f"{call}, columns = {{{columns}}})"
                yield duck.fetch_part(connection, relation, names, types, request)
