"""Writing a file whole or not at all, and never over an input."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from downslope.errors import OptionError


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a file that is one of the inputs or could not be written, before any work is done."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise OptionError(f"{path} is also an input. Name another file to write.")
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "It is a folder, not a file", str(path))
    folder = path.resolve().parent
    if not _is_stream(path) and not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", str(path))
    needed = [path] * path.exists() + [folder] * (not _is_stream(path))
    if not all(os.access(each, os.W_OK) for each in needed):
        raise PermissionError(errno.EACCES, "It may not be written", str(path))


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Open a text file that takes the place of `path` only once it is complete."""
    if _is_stream(path):
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    final = path.resolve()
    draft = final.with_name(f".downslope-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return path.exists() and not path.is_file()
