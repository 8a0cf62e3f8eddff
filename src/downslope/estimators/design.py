"""From what a user passes as X to a block: arrays, sparse matrices and data frames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Floats, Indices
from downslope.errors import CellError, DataError, OptionError
from downslope.estimators.frames import Frame, as_frame
from downslope.estimators.matrices import as_matrix, without_repeats
from downslope.rows.blocks.block import Block
from downslope.rows.devices import gpu_of, on_host, using

Method = TypeVar("Method", bound=Callable[..., Any])

_ROWS_PROBED = 15


class Design:
    """X as a block. Its column j is coefficient `order[j]`; None means the same order."""

    is_partitioned = False

    def __init__(self, block: Block, order: Indices | None = None) -> None:
        self.block, self.order = block, order

    def to_block_order(self, per_coefficient: NDArray[Any]) -> NDArray[Any]:
        return per_coefficient if self.order is None else per_coefficient[..., self.order]

    def to_user_order(self, per_column: Floats) -> Floats:
        return per_column if self.order is None else per_column[..., np.argsort(self.order)]

    def stored_alike(self, other: Design) -> Design:
        """Other rows of the same columns, with the same ones dense and in the same order."""
        return other.stored_as(self)

    def stored_as(self, like: Design) -> Design:
        own, block = like.block, self.block
        if own.levels or (own.sparse is None and block.sparse is None):
            return self
        if like.order is None and own.numbers is None and block.numbers is None:
            return self
        matrix: Any = block.numbers if block.sparse is None else block.sparse
        matrix = sparse.csr_array(matrix if block.gpu is None else matrix.get())
        matrix = matrix if like.order is None else matrix[:, like.order]
        numbers = matrix[:, : own.n_numbers].toarray() if own.n_numbers else None
        rest = None if own.sparse is None else matrix[:, own.n_numbers :]
        return Design(Block(numbers, sparse=rest), like.order)

    def named(self, error: CellError, layout: Layout) -> CellError:
        """The error, with the bad cell's column called what the user calls it."""
        column = int(error.column if self.order is None else self.order[int(error.column)])
        name = column if layout.names is None else layout.coefficient_names()[column]
        return CellError(error.row, name, error.value)

    @contextmanager
    def naming_cells(self, layout: Layout) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.named(error, layout) from None

    def refuse_unusable_cell(self, layout: Layout) -> None:
        if (cell := self.block.first_unusable_cell()) is not None:
            raise self.named(CellError(*cell), layout)

    def column_names(self, layout: Layout) -> list[str] | None:
        """The coefficients' names, in the order of the block. None stands for x0, x1 and so on."""
        if self.order is None:
            return None if layout.names is None else list(layout.names)
        names = layout.coefficient_names()
        return [names[j] for j in self.order]


@dataclass(frozen=True)
class Layout:
    """The columns that an estimator was fitted on.

    Attributes:
        n_features: How many columns X had.
        names: Their names, if X was a data frame with text for names.
        levels: For the position of each category column, its levels, one a coefficient.
        labels: A data frame's column labels, of whatever type.
    """

    n_features: int
    names: tuple[str, ...] | None = None
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    labels: tuple[Any, ...] = ()

    def feature_names(self) -> list[str]:
        return list(self.names or (f"x{j}" for j in range(self.n_features)))

    def widths(self) -> list[int]:
        """How many coefficients each column of X has."""
        return [len(self.levels[j]) if j in self.levels else 1 for j in range(self.n_features)]

    def coefficient_names(self) -> list[str]:
        return [
            name if level is None else f"{name}={level}"
            for j, name in enumerate(self.feature_names())
            for level in self.levels.get(j, (None,))
        ]


def is_dask(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def computed(*values: Any) -> tuple[Any, ...]:
    """The values, with Dask collections brought into memory in one go, and none on a GPU."""
    values = tuple(map(on_host, values))
    if not any(map(is_dask, values)):
        return values
    from downslope.estimators.partitions import in_memory

    return in_memory(values)


def answers_beside(method: Callable[..., Any], X: Any, offset: Any, *per_row: Any) -> Any:
    """What a model's method makes of X, then each of `per_row`, all in memory and in one order."""
    named = {} if offset is None else {"offset": offset}
    if not is_dask(X):
        with using(gpu_of(X)):
            return computed(method(X, **named), *per_row)
    from downslope.estimators.distributed import portable
    from downslope.estimators.partitions import gathered

    check_is_fitted(model := cast(Any, method).__self__)
    return gathered(getattr(portable(model), method.__name__), X, named, per_row)


def by_partition(method: Method) -> Method:
    """Have a method with an answer for each row give it as X was given.

    That is a lazy array for Dask, and for X on a GPU an array of the same library, left there.
    """

    @wraps(method)
    def answer(model: Any, X: Any, *offset: Any, **named: Any) -> Any:
        if (gpu := gpu_of(X)) is not None:
            with using(gpu):
                from downslope.rows.cuda.arrays import as_given

                return as_given(method(model, X, *offset, **named), X)
        if not is_dask(X):
            return method(model, X, *offset, **named)
        from downslope.estimators.distributed import portable
        from downslope.estimators.partitions import lazily

        check_is_fitted(model)
        named |= dict(zip(["offset"], offset, strict=False))
        return lazily(getattr(portable(model), method.__name__), X, model._layout, **named)

    return cast(Method, answer)


def learn_design(X: Any, *, may_use_gpu: bool = False) -> tuple[Layout, Design]:
    """For fitting. An array of float32 or float64 is never copied."""
    if is_dask(X):
        from downslope.estimators.partitions import Partitioned

        return Partitioned.learned(X)
    if (frame := as_frame(X)) is not None:
        block, levels = frame.read()
        names = frame.labels if all(isinstance(label, str) for label in frame.labels) else None
        layout = Layout(len(frame.labels), names, levels, frame.labels)
        return layout, Design(block, _numbers_first(layout))
    block = _as_block(X, may_use_gpu)
    design = Design(block) if block.sparse is None else _lift_offset_columns(block)
    return Layout(block.n_columns), design


def match_design(
    X: Any, layout: Layout, owner: str, *, may_use_gpu: bool = False, may_repeat: bool = False
) -> Design:
    """For prediction. A sparse matrix's entries `may_repeat` if they will only be summed."""
    if is_dask(X):
        from downslope.estimators.partitions import Partitioned

        return Partitioned.matched(X, layout, owner)
    if (frame := as_frame(X)) is not None:
        block, _ = matched_frame(frame, layout, owner).read(layout.levels)
        return Design(block, _numbers_first(layout))
    if layout.levels:
        raise DataError(f"{owner} was fitted on categories, so X must be a data frame too.")
    block = _as_block(X, may_use_gpu, may_repeat)
    _check_width(block.n_columns, layout, owner)
    return Design(block)


def matched_frame(frame: Frame, layout: Layout, owner: str) -> Frame:
    """Columns are found by name, if both sides have names."""
    has_names = layout.names is not None and any(isinstance(name, str) for name in frame.labels)
    if has_names or (layout.labels and set(layout.labels) <= set(frame.labels)):
        frame = frame.select(layout.names or layout.labels)
    _check_width(len(frame.labels), layout, owner)
    return frame


def _as_block(X: Any, may_use_gpu: bool, may_repeat: bool = False) -> Block:
    if gpu_of(X) is None:
        matrix = as_matrix(X)
        if isinstance(matrix, np.ndarray):
            return Block(matrix)
        return Block(sparse=matrix if may_repeat else without_repeats(matrix))
    if not may_use_gpu:
        raise OptionError(
            "X is on a GPU, where only a linear model's fit, predictions and score can run. For "
            "this, move it to the host: X.get() in CuPy, or X.cpu() in PyTorch."
        )
    from downslope.rows.cuda.arrays import block_of

    return block_of(X)


def _check_width(width: int, layout: Layout, owner: str) -> None:
    if width != layout.n_features:
        raise DataError(
            f"X has {width} features, but {owner} is expecting {layout.n_features} features as "
            "input."
        )


def _numbers_first(layout: Layout) -> Indices | None:
    if not layout.levels:
        return None
    is_level = np.repeat([j in layout.levels for j in range(layout.n_features)], layout.widths())
    return np.argsort(is_level, kind="stable")


def _lift_offset_columns(block: Block) -> Design:
    """Store densely the columns that are full and far from 0, such as timestamps.

    Only dense columns are shifted as they are read, and without that these would lose their digits.
    """
    matrix = block.sparse
    rows = np.arange(_ROWS_PROBED) * (matrix.shape[0] - 1) // (_ROWS_PROBED - 1)
    if block.gpu is None:
        bounds = matrix.indptr[rows].tolist(), matrix.indptr[rows + 1].tolist()
        entries = np.concatenate(list(map(np.arange, *bounds)))
        columns, values = matrix.indices[entries], matrix.data[entries]
    else:
        probed = matrix[rows].get()
        columns, values = probed.indices, probed.data
    ordered, half = np.sort(columns), _ROWS_PROBED // 2
    in_most_rows = ordered[half:][ordered[half:] == ordered[:-half]]
    values, lifted = np.where(np.isfinite(values), values, 0.0), []
    for column in sorted(set(in_most_rows.tolist())):
        own = np.sort(values[columns == column])
        middle = own[len(own) // 2]
        if abs(middle) > 100 * np.abs(own - middle).mean() > 0 or abs(middle) > 1e4:
            lifted.append(column)
    if not lifted:
        return Design(block)
    others = np.setdiff1d(np.arange(matrix.shape[1]), lifted)
    block = Block(matrix[:, lifted].toarray(), sparse=matrix[:, others])
    return Design(block, np.concatenate((lifted, others)))
