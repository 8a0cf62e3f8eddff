"""What a user's source comes to: files, or the partitions of a data frame."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from downslope.errors import DataError, OptionError
from downslope.tables.formats.files import STANDARD_INPUT, read_file
from downslope.tables.formats.frames import read_frame
from downslope.tables.formats.parts import Parts, Request, rows_per_part

if TYPE_CHECKING:
    from downslope.rows.shelves import Place

_FRAME = "the data frame"


@dataclass(frozen=True)
class Shard:
    """What one worker reads from start to end.

    Attributes:
        name: What messages call it. The partitions of a frame share a name.
        span: The shares of the whole source that have been read before it and after it.
        is_rereadable: Whether reading it twice gives its rows twice, as a pipe does not.
    """

    name: str
    read: Callable[[Request], Parts]
    span: tuple[float, float] = (0.0, 1.0)
    is_rereadable: bool = True


def shards_of(source: Any, place: Place) -> tuple[str, list[Any]]:
    """What messages call a source, and its shards, which may be delayed Dask objects."""
    if not _are_paths(source):
        return _FRAME, _frame_shards(source, place)
    shards = place.run(_file_shards, source, Path.cwd() if place.is_remote else Path())
    if place.is_remote and not (shards and all(shard.is_rereadable for shard in shards)):
        raise OptionError("A cluster's workers cannot read standard input or a pipe. Name a file.")
    if not shards:
        shards = [Shard("standard input", partial(read_file, Path(STANDARD_INPUT)))]
    others = f" (with {len(shards) - 1} more)" if len(shards) > 1 else ""
    return shards[0].name + others, shards


def _frame_shards(frame: Any, place: Place) -> list[Any]:
    if hasattr(frame, "__dask_graph__") and hasattr(frame, "columns"):
        from dask.delayed import delayed

        partitions = frame.to_delayed()
        shares = [(i / len(partitions), (i + 1) / len(partitions)) for i in range(len(partitions))]
        return list(map(delayed(_frame_shard), partitions, shares))
    if place.is_remote and hasattr(frame, "dtypes") and len(getattr(frame, "shape", ())) == 2:
        (n_rows, n_columns), by_position = frame.shape, getattr(frame, "iloc", frame)
        # Cut where the chunks end anyway, so that every worker gets some.
        step = rows_per_part(n_columns)
        return [_frame_shard(by_position[i : i + step]) for i in range(0, n_rows or 1, step)]
    return [_frame_shard(frame)]


def _frame_shard(frame: Any, span: tuple[float, float] = (0.0, 1.0)) -> Shard:
    return Shard(_FRAME, partial(read_frame, frame), span)


def _file_shards(source: Any, folder: Path) -> list[Shard]:
    paths = source_paths(source, folder)
    sizes = [(folder / path).stat().st_size for path in paths]
    shards, total, before = [], sum(sizes) or 1, 0
    for path, size in zip(paths, sizes, strict=True):
        span = before / total, (before + size) / total
        file = folder / path
        shards.append(Shard(str(path), partial(read_file, file), span, file.is_file()))
        before += size
    return shards


def _are_paths(source: Any) -> bool:
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike) for item in items)


def source_paths(source: Any, folder: Path = Path()) -> list[Path]:
    """The files that a source names, in the order they are read. Other sources name none.

    Relative paths start from `folder`, and come back relative.
    """
    if not _are_paths(source):
        return []
    texts = map(os.fspath, source if isinstance(source, list | tuple) else [source])
    return [path for text in texts if text != STANDARD_INPUT for path in _named(text, folder)]


def _named(text: str, folder: Path) -> list[Path]:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for an unknown user)
    try:
        if (folder / path).is_dir():
            raise DataError(f"{text} is a folder. Name its files, as in '{path / '*.csv'}'.")
        if (folder / path).exists():
            return [path]
    except OSError as error:
        raise DataError(f"{text} cannot be read: {error.strerror}.") from None
    names = sorted(glob.glob(str(path), root_dir=folder, recursive=True), key=_natural)  # noqa: PTH207
    found = [Path(name) for name in names if not (folder / name).is_dir()]
    if not found:
        problem = "No file matches" if set(text) & set("*?[") else "There is no file"
        raise DataError(f"{problem} {text}.")
    for broken in (path for path in found if not (folder / path).exists()):
        raise DataError(f"{broken} cannot be read: it is a link to a file that is not there.")
    return found


def _natural(name: str) -> list[str]:
    """Sorts part-2 before part-10."""
    return [run.zfill(20) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]
