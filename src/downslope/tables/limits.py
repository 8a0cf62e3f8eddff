"""The sizes past which a table is refused. docs/reading.md and docs/features.md state them."""

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 16 * 2**20
MAX_LEVELS = 1_000_000
MAX_KNOTS = 1_000
MAX_POLYNOMIAL_FEATURES = 10_000
MAX_INTERACTION_FEATURES = 1_000_000

# A packed file may always unpack to this many bytes, and beyond that to this many times its size.
FREE_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 200
# Rows that leave cells out may always be filled up to this many, or this many a byte of their text.
FREE_CELLS, MAX_CELLS_PER_BYTE = 2**24, 8
# A workbook is held in memory whole.
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 100_000_000
