"""Temporary files, for readers that must seek or that take only a path."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from downslope.errors import DataError

# Through this folder a file needs no name, so nothing is left of it however the process ends.
_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def copied(blocks: Iterable[bytes], source: str, is_small: bool = False) -> Iterator[Path]:
    """A file that holds these bytes. A small one is kept in memory, where the system can."""
    with ExitStack() as stack:
        with _naming_the_folder(source):
            path = _empty_file(stack, is_small)
            file = stack.enter_context(path.open("ab", buffering=0))
        for block in blocks:
            rest = memoryview(block)
            with _naming_the_folder(source):
                while rest:
                    rest = rest[file.write(rest) :]
        file.close()
        yield path


def _empty_file(stack: ExitStack, is_small: bool) -> Path:
    if not _OPEN_FILES.is_dir():
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="downslope-")), "rows")
    if is_small and hasattr(os, "memfd_create"):
        stack.callback(os.close, descriptor := os.memfd_create("downslope"))
        return _OPEN_FILES / str(descriptor)
    return _OPEN_FILES / str(stack.enter_context(tempfile.TemporaryFile()).fileno())


@contextmanager
def _naming_the_folder(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
        raise DataError(
            f"{source} cannot be copied to the temporary folder{folder}: {error.strerror}. Make "
            "room there, or set TMPDIR to another."
        ) from None
