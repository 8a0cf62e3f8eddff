"""Read files and frames, decide what each column is, and turn columns into blocks.

    table = read_table("houses.csv")
    target = table.find("price")
    encoder = learn_encoder(table, exclude=[target], rows=table.chunks.map(is_training_row))
    blocks = table.chunks.map(encoder.encode).keep()

    new = read_table("new.csv", expected=encoder.columns)

Names load on first use, so that importing `downslope.tables.options` does not load NumPy.
"""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names
from downslope.tables.options import FeatureOptions, ReadOptions

if TYPE_CHECKING:
    from downslope.tables.features.encoder import Encoder, Feature
    from downslope.tables.features.learn import learn_encoder
    from downslope.tables.labels import MISSING, UNKNOWN
    from downslope.tables.read import read_table
    from downslope.tables.sources import source_paths
    from downslope.tables.table import Chunk, Column, Kind, Table, remarks_on

__all__ = [
    "MISSING",
    "UNKNOWN",
    "Chunk",
    "Column",
    "Encoder",
    "Feature",
    "FeatureOptions",
    "Kind",
    "ReadOptions",
    "Table",
    "learn_encoder",
    "read_table",
    "remarks_on",
    "source_paths",
]

__getattr__ = lazy_names(
    __name__,
    {
        "features.encoder": ("Encoder", "Feature"),
        "features.learn": ("learn_encoder",),
        "labels": ("MISSING", "UNKNOWN"),
        "read": ("read_table",),
        "sources": ("source_paths",),
        "table": ("Chunk", "Column", "Kind", "Table", "remarks_on"),
    },
)
