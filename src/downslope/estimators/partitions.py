"""Dask arrays and data frames as shelves of blocks, which stay where their partitions are."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from downslope.errors import DataError, OptionError
from downslope.estimators.design import Design, Layout, learn_design, match_design
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import copy_rows
from downslope.rows.shelves import Place, Shelf

# Takes some rows of X as a block, and their part of each per-row argument.
Prepare = Callable[..., tuple[Block, Any]]

# A partition is cut into blocks of about this many cells, for a worker's threads to share.
_CELLS_PER_BLOCK = 2**22


class Partitioned(Design):
    """A Dask collection, whose blocks will be stored as those of `like` are."""

    is_partitioned = True

    def __init__(self, X: Any, layout: Layout, like: Design) -> None:
        self.order, self._X, self._layout = like.order, X, layout
        self._like = Design(copy_rows(like.block, np.empty(0, np.intp)), like.order)

    @property
    def block(self) -> Block:  # type: ignore[override]
        raise OptionError("This needs the rows in memory, not in Dask. Pass X.compute().")

    @classmethod
    def learned(cls, X: Any) -> tuple[Layout, Partitioned]:
        layout, like = learn_design(_example(X))
        return layout, cls(X, layout, like)

    @classmethod
    def matched(cls, X: Any, layout: Layout, owner: str) -> Partitioned:
        return cls(X, layout, match_design(_example(X), layout, owner))

    def stored_alike(self, other: Design) -> Design:
        return self._like.stored_alike(other)

    def stored_as(self, like: Design) -> Partitioned:
        return Partitioned(self._X, self._layout, like)

    def shelve(self, prepare: Prepare, **per_row: Any) -> tuple[Shelf[Block], list[Any]]:
        """The blocks that `prepare` makes, and what else it found in each."""
        layout, like = self._layout, self._like

        def produce(source: tuple[Any, dict[str, Any]]) -> Generator[Block, None, Any]:
            found, top = [], 0
            try:
                for X, others in _pieces(*source):
                    block = like.stored_alike(match_design(X, layout, "the model")).block
                    block, facts = prepare(block, **others)
                    found.append(facts)
                    yield block
                    top += block.n_rows
            except DataError as error:
                # Only the client can tell which row of the whole this is.
                return top, str(error)
            return top, found

        shelf, by_source = current_place().fill(produce, _sources(self._X, per_row))
        tops = accumulate(n_rows for n_rows, _ in by_source)
        for top, (_, found) in zip(tops, by_source, strict=True):
            if isinstance(found, str):
                raise DataError(_renumbered(found, top))
        if not len(shelf):
            raise DataError("X is empty: it has 0 rows.")
        return shelf, [facts for _, found in by_source for facts in found]


def current_place() -> Place:
    """The workers of the current Dask client or, if there is none, this process."""
    try:
        from distributed import get_client

        return Place(client=get_client())
    except (ImportError, ValueError):
        return Place()


def lazily(method: Callable[..., Any], X: Any, layout: Layout, **per_row: Any) -> Any:
    """A Dask array of `method(partition of X, **its part of the others)`."""
    example = np.asarray(method(_one_row(layout)))

    def apply(source: tuple[Any, dict[str, Any]]) -> Any:
        parts = [method(piece, **others) for piece, others in _pieces(*source)]
        return np.concatenate([example[:0], *parts])

    results = map(dask.delayed(apply), sources := _sources(X, per_row))
    heights = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(sources)
    parts = [
        da.from_delayed(result, (height, *example.shape[1:]), example.dtype)
        for result, height in zip(results, heights, strict=True)
    ]
    return da.concatenate(parts)


def gathered(
    method: Callable[..., Any], X: Any, named: dict[str, Any], per_row: tuple[Any, ...]
) -> list[Any]:
    """`method` of every partition, and then each of `per_row`, in this process."""
    beside = {f"y{i or ''}": values for i, values in enumerate(per_row)}

    def apply(source: tuple[Any, dict[str, Any]]) -> list[list[Any]]:
        return [
            [method(piece, **{name: own[name] for name in named}), *map(own.get, labels)]
            for piece, own in _pieces(*source)
        ]

    labels = list(beside)
    found = dask.compute(*map(dask.delayed(apply), _sources(X, named | beside)))
    columns = zip(*(piece for partition in found for piece in partition), strict=True)
    return [np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in columns]


def in_memory(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Values that will be matched to rows of X by position, computed apart from X."""
    # Dask warns if frames and arrays are computed together.
    arrays = [v.to_dask_array() if hasattr(v, "to_dask_array") else v for v in values]
    if any(map(_shuffles, arrays)):
        raise DataError(
            "A target, weight or group comes from a merge or shuffle, whose rows Dask may order "
            "differently for X. Call persist() on the frame, then take them from the result."
        )
    return tuple(dask.compute(*arrays, traverse=False))


def _one_row(layout: Layout) -> Any:
    if not layout.levels:
        return np.zeros((1, layout.n_features))
    import pandas as pd

    cells = {j: pd.Categorical(levels[:1]) for j, levels in layout.levels.items()}
    return pd.DataFrame({label: cells.get(j, [0.0]) for j, label in enumerate(layout.labels)})


def _example(X: Any) -> Any:
    """A few rows in memory with the columns of X and every one of their levels."""
    if isinstance(X, da.Array):
        if X.ndim != 2 or np.isnan(X.shape[1]):
            raise DataError(f"X needs two dimensions and a known width, but has shape {X.shape}.")
        row = np.zeros((1, X.shape[1]), X.dtype)
        return sparse.csr_array(row) if sparse.issparse(X._meta) else row
    if X.ndim != 2:
        raise DataError("X needs two dimensions, but is one column. Pass X.to_frame().")
    import pandas as pd

    others = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"]
    found = dict(zip(others, dask.compute(*(X[name].unique() for name in others)), strict=True))
    rows = np.arange(max(map(len, found.values()), default=1))
    padded = {name: own.array.take(rows % max(1, len(own))) for name, own in found.items()}
    return pd.DataFrame({name: padded.get(name, np.zeros(len(rows))) for name in X.columns})


def _sources(X: Any, per_row: dict[str, Any]) -> list[Any]:
    """For each partition, a delayed pair: its rows of X, and of the other arguments."""
    parts, heights = _partitions(X), _heights(X)
    columns, shuffles = {}, _shuffles(parts[0])
    for name, values in per_row.items():
        if not dask.is_dask_collection(values) and np.ndim(values) == 0:
            columns[name] = [values] * len(parts)
            continue
        own = _partitions(values) if dask.is_dask_collection(values) else []
        if len(own) != len(parts) or (heights and _heights(values) not in (None, heights)):
            heights = heights or _counted(parts)
            own = _cut(values, name, heights)
        if shuffles and shuffles != _shuffles(own[0]):
            raise DataError(
                f"X comes from a merge or shuffle, whose rows Dask may order differently for "
                f"{name}. Call persist() on the frame, then take X and {name} from the result."
            )
        columns[name] = own
    pair = dask.delayed(_pair)
    return [pair(part, **{n: own[i] for n, own in columns.items()}) for i, part in enumerate(parts)]


def _shuffles(part: Any) -> set[str]:
    """The steps behind a partition whose order of rows changes from one run to the next."""
    keys = part.__dask_graph__() if dask.is_dask_collection(part) else ()
    return {key[0] for key in keys if isinstance(key, tuple) and "diskshuffle" in str(key[0])}


def _pair(X: Any, **others: Any) -> tuple[Any, dict[str, Any]]:
    return X, others


def _partitions(collection: Any) -> list[Any]:
    if isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    # Fused with its own copy of the reading, each argument would have the files read again.
    delayed = collection.to_delayed(optimize_graph=False)
    return list(delayed.ravel() if isinstance(delayed, np.ndarray) else delayed)


def _heights(collection: Any) -> tuple[int, ...] | None:
    is_known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _counted(parts: list[Any]) -> tuple[int, ...]:
    return tuple(dask.compute(*(part.shape[0] for part in parts)))


def _cut(values: Any, name: str, heights: tuple[int, ...]) -> list[Any]:
    """The values in parts of these heights."""
    if not dask.is_dask_collection(values):
        values = np.asarray(values)
    elif not isinstance(values, da.Array):
        values = values.to_dask_array(lengths=True)
    elif _heights(values) is None:
        values = values.copy().compute_chunk_sizes()
    if len(values) != sum(heights):
        raise DataError(f"X has {sum(heights):,} rows, but {name} has {len(values):,}.")
    if isinstance(values, da.Array):
        return _partitions(values.rechunk({0: heights}))
    return [values[top:end] for top, end in pairwise(accumulate(heights, initial=0))]


def _pieces(X: Any, others: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    n_rows = X.shape[0]
    arrays = {name: np.asarray(own) for name, own in others.items() if np.ndim(own)}
    for name, own in arrays.items():
        if len(own) != n_rows:
            raise DataError(
                f"A partition of X has {n_rows:,} rows, but that of {name} has {len(own):,}. "
                "Take both from one frame, or partition them alike."
            )
    is_whole = sparse.issparse(X) or (isinstance(X, np.ndarray) and not X.flags.c_contiguous)
    count = 1 if is_whole else -(-n_rows * X.shape[1] // _CELLS_PER_BLOCK)
    for top, end in pairwise(np.linspace(0, n_rows, 1 + min(count, n_rows), dtype=int).tolist()):
        piece = X if count == 1 else getattr(X, "iloc", X)[top:end]
        yield piece, others | {name: own[top:end] for name, own in arrays.items()}


def _renumbered(message: str, top: int) -> str:
    return re.sub(r"(?<=in row )\d+", lambda row: str(top + int(row[0])), message)
