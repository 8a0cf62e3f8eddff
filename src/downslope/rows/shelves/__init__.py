"""Where things with an entry a row are kept: in memory, spilled to disk, or on Dask workers.

with open_place(memory, scheduler) as place:
    chunks, _ = place.fill(read_file, paths)
    blocks = chunks.map(encode).keep()
    total = sum(blocks.map(summarise))
"""

from downslope.rows.shelves.arrays import side_by_side
from downslope.rows.shelves.place import Place, open_place
from downslope.rows.shelves.shelf import Shelf
from downslope.rows.shelves.spill import Drawers

__all__ = ["Drawers", "Place", "Shelf", "open_place", "side_by_side"]
