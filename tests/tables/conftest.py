import pytest

from downslope.tables import ReadOptions, read_table
from downslope.tables.formats import parts, streams


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def read(content, expected=(), name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), expected)

    return read


@pytest.fixture
def small_chunks(monkeypatch):
    """Send small inputs the way of large ones: many chunks, and text through Arrow."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(streams, "SMALL_BYTES", 1024)
    monkeypatch.setattr(parts, "_CELLS_PER_PART", 1)
