"""Principal components: the directions in which the scaled columns vary most.

| The rows are | Method |
|---|---|
| Tall | The covariance from one pass, then its eigenvectors |
| Wide or square, and few | The same for the rows' products with one another |
| Wide or sparse, with few components wanted | Lanczos's method, a pass a round |

Squaring the rows loses the digits of components that are far smaller than the first. Where such a
one is wanted, it comes from the singular values of a factor instead.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.rows.rows import Rows
from downslope.rows.sweeps.axes import covariance_times
from downslope.rows.sweeps.second_moments import gram, written_out
from downslope.rows.sweeps.survey import ROUNDING
from downslope.rows.sweeps.sweep import added
from downslope.rows.threads import in_order
from downslope.solvers.unlabelled.krylov import Eigenpairs, leading_eigenpairs, orthonormal
from downslope.solvers.unlabelled.samples import require_finite, working_on

# Eigenvalues down to this share of the largest keep ten digits.
_WELL_RESOLVED = 1e-5
_DIRECT_IF_SPARSE, _DIRECT_IF_DENSE = 600, 2000
# Past this size, a matrix's few leading vectors come sooner from its products.
_FACTORED = 700
_MOST_CELLS_COPIED, _MOST_CELLS = 2**25, 2**28
_FIRST_GUESS, _LATER = 16, 10
_PARTS, _FEWEST_COLUMNS, _ROWS_CENTRED = 8, 2048, 16

UNSETTLED = "The components had not quite settled, because some have nearly the same variance."

# The columns' means, their total variance, and at least the pairs that are wanted.
_Found = tuple[Floats, float, Eigenpairs]


@dataclass(frozen=True)
class Components:
    """A row's coordinates are ((x − means)·scales)·directions.

    Attributes:
        directions: (components, columns), orthonormal. The largest entry of each is positive.
        variances: Of the coordinates, as weighted means of squares.
        later_variances: Of the next components, as far as they were found on the way.
        total_variance: Of all the scaled columns.
    """

    means: Floats
    directions: Floats
    variances: Floats
    later_variances: Floats
    total_variance: float
    converged: bool

    @property
    def shares(self) -> Floats:
        return self.variances / (self.total_variance or 1.0)


def principal_components(
    rows: Rows,
    wanted: int | float,
    scales: Floats | None = None,
    *,
    iterative: bool | None = None,
    seed: int = 0,
) -> Components:
    """`wanted` is a count, which the rows' shape must allow, or a share of the variance."""
    scales = np.ones(rows.n_columns) if scales is None else scales
    most = min(rows.n_rows, rows.n_columns)
    first_count = wanted if isinstance(wanted, int) else min(most, _FIRST_GUESS)
    if iterative is None:
        iterative = _suits_iteration(rows, first_count)
    with working_on(rows):
        if iterative:
            means, total, pairs = _by_iteration(rows, scales, wanted, first_count, seed)
        else:
            means, total, pairs = _directly(rows, scales, wanted)
    kept = _count(wanted, pairs.values[:most], total)
    directions = np.ascontiguousarray(pairs.vectors[:kept])
    # Rounding must not choose between entries of equal size, or it would decide the sign.
    sizes = np.abs(directions)
    leading = (sizes > (1 - 1e-7) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    directions = directions * np.sign(directions[np.arange(kept), leading])[:, None]
    variances = pairs.values[:most].clip(0)
    return Components(means, directions, variances[:kept], variances[kept:], total, pairs.converged)


def _suits_iteration(rows: Rows, count: int) -> bool:
    size = min(rows.n_rows, rows.n_columns)
    if rows.n_rows < rows.n_columns and rows.n_rows * rows.n_columns > _MOST_CELLS_COPIED:
        return 10 * count < size
    return size > max(10 * count, _DIRECT_IF_SPARSE if rows.is_sparse else _DIRECT_IF_DENSE)


def _require_room(rows: Rows, n_vectors: int) -> None:
    if n_vectors * rows.n_columns > _MOST_CELLS:
        raise DataError(
            f"So many components of {rows.n_columns:,} columns need over "
            f"{8 * n_vectors * rows.n_columns / 1e9:.0f} GB. Ask for a smaller number of them."
        )


def _directly(rows: Rows, scales: Floats, wanted: int | float) -> _Found:
    _require_room(rows, min(rows.n_rows, rows.n_columns))
    return (_from_covariance if rows.n_rows > rows.n_columns else _from_rows)(rows, scales, wanted)


def _from_covariance(rows: Rows, scales: Floats, wanted: int | float) -> _Found:
    moments = gram(rows, rows.centre)[0]
    require_finite(moments)
    offsets, squares = moments[-1, :-1], moments.diagonal()[:-1]
    covariance = moments[:-1, :-1] - np.outer(offsets, offsets)
    scales = scales * (covariance.diagonal() > ROUNDING * squares)
    covariance *= np.outer(scales, scales)
    means, total = rows.centre + offsets, float(covariance.trace())
    pairs = _leading(covariance, wanted)
    if _is_resolved(pairs.values[: len(pairs.vectors)]):
        return means, total, pairs
    # Small units alone lose nothing: they come out of the matrix before it is factored.
    spreads = np.sqrt(covariance.diagonal())
    units = np.where(spreads > 0, spreads, 1.0)
    alike = _eigenpairs(covariance / np.outer(units, units) + np.diag(spreads == 0))
    root = _root(rows, means, alike.values, alike.vectors * (scales / units))
    return means, total, _singular_pairs(root @ alike.vectors * spreads)


def _root(rows: Rows, means: Floats, values: Floats, directions: Floats) -> Floats:
    """R with RᵀR the covariance along these directions, whose variances are about `values`.

    The smallest of those are mostly rounding, so a second pass measures them on their own.
    """
    large = np.count_nonzero(values > _WELL_RESOLVED * values[0])
    root = np.diag(np.sqrt(values.clip(0)))
    if large < len(values):
        measured = directions @ covariance_times(rows, means, directions[large:]).T
        root[:large, large:] = across = measured[:large] / root.diagonal()[:large, None]
        rest = _eigenpairs(measured[large:] - across.T @ across)
        root[large:, large:] = np.sqrt(rest.values.clip(0))[:, None] * rest.vectors
    return root


def _from_rows(rows: Rows, scales: Floats, wanted: int | float) -> _Found:
    written = written_out(rows, rows.centre)
    cells, roots = written[:, :-1], written[:, -1].copy()
    offsets = np.empty(rows.n_columns)

    def multiply(part: slice) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets[part] = roots @ (own := cells[:, part])
            for top in range(0, len(own), _ROWS_CENTRED):
                few = own[top : top + _ROWS_CENTRED]
                few -= roots[top : top + _ROWS_CENTRED, None] * offsets[part]
                few *= scales[part]
            return own @ own.T

    width = max(_FEWEST_COLUMNS, -(-rows.n_columns // _PARTS))
    parts = [slice(left, left + width) for left in range(0, rows.n_columns, width)]
    require_finite(products := reduce(added, in_order(multiply, parts, rows.n_threads)))
    means, total = rows.centre + offsets, float(products.trace())
    pairs = _leading(products, wanted)
    # Centred rows span one direction fewer than there are rows, so any other serves as the last.
    kept = pairs.values[: min(len(pairs.vectors), max(1, rows.n_rows - 1))]
    if not _is_resolved(kept):
        return means, total, _singular_pairs(cells)
    vectors = pairs.vectors[: len(kept)] / np.sqrt(kept)[:, None] @ cells
    if len(kept) < len(pairs.vectors):
        vectors = np.vstack((vectors, orthonormal(_random(1, rows.n_columns), vectors)))
        pairs.values[-1] = 0.0
    return means, total, Eigenpairs(pairs.values, vectors)


def _by_iteration(
    rows: Rows, scales: Floats, wanted: int | float, n_vectors: int, seed: int
) -> _Found:
    means, variances = rows.moments()
    require_finite(variances)
    total, rng = float(variances @ scales**2), np.random.default_rng(seed)
    found, most = np.empty((0, rows.n_columns)), min(rows.n_rows, rows.n_columns)

    def times(vectors: Floats) -> Floats:
        return covariance_times(rows, means, vectors * scales) * scales

    while True:
        _require_room(rows, min(16 * n_vectors, rows.n_columns))
        fresh = rng.standard_normal((n_vectors - len(found), rows.n_columns))
        pairs = leading_eigenpairs(times, np.vstack((found, fresh)))
        # No later component is larger than the last, so at least this many are needed.
        padded = np.append(pairs.values, np.full(most - n_vectors, max(0.0, pairs.values[-1])))
        if (needed := _count(wanted, padded, total)) <= n_vectors:
            return means, total, pairs
        found, n_vectors = pairs.vectors, min(most, 2 * needed)
        if not _suits_iteration(rows, n_vectors):
            return _directly(rows, scales, wanted)


def _count(wanted: int | float, variances: Floats, total: float) -> int:
    if isinstance(wanted, int):
        return wanted
    below = np.count_nonzero(np.cumsum(variances) < wanted * total * (1 - 1e-12))
    return min(len(variances), 1 + int(below))


def _leading(matrix: Floats, wanted: int | float) -> Eigenpairs:
    """The vectors that are wanted, and at least their values."""
    size = len(matrix)
    if isinstance(wanted, int) and size > max(_FACTORED, 100 * wanted):
        found = leading_eigenpairs(lambda vectors: vectors @ matrix, _random(wanted, size), 1e-13)
        if found.converged:
            return found
    if isinstance(wanted, int) and size > max(100, 10 * wanted):
        from scipy.linalg import eigh

        values, vectors = eigh(matrix, subset_by_index=(size - wanted - _LATER, size - 1))
        if len(values) == wanted + _LATER:  # LAPACK may find fewer where many are equal.
            return Eigenpairs(values[::-1], vectors.T[::-1][:wanted])
    pairs = _eigenpairs(matrix)
    count = _count(wanted, pairs.values, float(matrix.trace()))
    return Eigenpairs(pairs.values, pairs.vectors[:count])


def _random(count: int, size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((count, size))


def _eigenpairs(matrix: Floats) -> Eigenpairs:
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], vectors.T[::-1])


def _singular_pairs(factor: Floats) -> Eigenpairs:
    _, values, vectors = np.linalg.svd(factor, full_matrices=False)
    return Eigenpairs(values**2, vectors)


def _is_resolved(values: Floats) -> bool:
    return bool(values[-1] > _WELL_RESOLVED * values[0] > 0)
