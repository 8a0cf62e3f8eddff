"""Choose the products that `degree` and `interact` ask for."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import combinations_with_replacement, product
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats, Mask
from downslope.errors import OptionError
from downslope.tables.features.matrices import csr, keep_columns, row_products, side_by_side
from downslope.tables.features.products import Factor, Interaction, Polynomial, Term
from downslope.tables.features.single import least_rows
from downslope.tables.features.summaries import Chosen, TrainingRows, column_sums
from downslope.tables.features.terms import Number, Spline
from downslope.tables.limits import MAX_INTERACTION_FEATURES, MAX_POLYNOMIAL_FEATURES
from downslope.tables.questions import Inquiry, Question, inquire
from downslope.tables.table import Chunk

_MOST_TO_PRUNE = 2_000


def polynomial(
    numbers: dict[Number, int],
    factors: dict[str, list[Factor]],
    degree: int,
    pairs: list[tuple[str, str]],
) -> list[Term]:
    """Products of numbers: all up to `degree`, and those of the pairs that are both numbers.

    `numbers` gives each number column its count of distinct values.
    """
    n_products = comb(len(numbers) + degree, len(numbers)) - len(numbers) - 1
    if degree > 1 and n_products > MAX_POLYNOMIAL_FEATURES:
        raise OptionError(
            f"--degree {degree} on {len(numbers):,} number columns makes over "
            f"{MAX_POLYNOMIAL_FEATURES:,} features, which is the limit. Lower it, choose columns "
            "with --features, or use --splines and --interact."
        )

    def is_new(powers: Counter[Number]) -> bool:
        # A column of k values has k - 1 independent powers, and its splines stand in for them all.
        splined = len(powers) == 1 and isinstance(factors[next(iter(powers)).column][0], Spline)
        return not splined and all(power < numbers[number] for number, power in powers.items())

    highest = min(degree, sum(numbers.values()))
    every = (c for n in range(2, highest + 1) for c in combinations_with_replacement(numbers, n))
    products = [chosen for chosen in every if is_new(Counter(chosen))]
    for left, right in pairs:
        for a, b in product(factors[left], factors[right]):
            if isinstance(a, Number) and isinstance(b, Number) and (b, a) not in products:
                products.append((a, b))
    products = list(dict.fromkeys(products))
    used = {number: i for i, number in enumerate(dict.fromkeys(n for p in products for n in p))}
    positions = tuple(tuple(used[number] for number in chosen) for chosen in products)
    return [Polynomial(tuple(used), positions)] if products else []


def interactions(
    rows: TrainingRows, factors: dict[str, list[Factor]], pairs: list[tuple[str, str]]
) -> list[Term]:
    """The products of every pair of terms that are not both numbers."""
    inquiries = (
        _interaction(rows, a, b)
        for left, right in pairs
        for a, b in product(factors[left], factors[right])
        if not (isinstance(a, Number) and isinstance(b, Number))
    )
    return [term for term in inquire(rows.shelf, inquiries, _MOST_TO_PRUNE**2) if term]


def _interaction(rows: TrainingRows, left: Factor, right: Factor) -> Inquiry[Interaction | None]:
    """The products that enough rows have, and that add something to the two terms."""
    columns, shares = yield column_sums(lambda c: row_products(_shares(left, c), _shares(right, c)))
    columns = columns[shares >= least_rows(rows.size)]
    if len(columns) > MAX_INTERACTION_FEATURES:
        raise OptionError(
            f"--interact makes {len(columns):,} features from one pair of columns, and the limit "
            f"is {MAX_INTERACTION_FEATURES:,}. Choose columns with fewer levels."
        )
    n_left, n_right = len(left.names()), len(right.names())
    if len(columns) and not rows.is_sampled and n_left + n_right + len(columns) <= _MOST_TO_PRUNE:
        gram = yield Question(partial(_gram, left, right, columns))
        columns = columns[_independent(gram)[1 + n_left + n_right :]]
    pairs = tuple(divmod(column, n_right) for column in columns.tolist())
    return Interaction(left, right, pairs) if pairs else None


def _shares(factor: Factor, chunk: Chunk) -> Any:
    """How far each row counts towards each feature.

    A row at the foot of a spline counts for little. Were it counted in full, a few such rows
    would get a huge coefficient, and a new row at the spline's peak a wild prediction.
    """
    matrix = factor.matrix(chunk)
    return matrix if isinstance(factor, Spline) else (matrix != 0).astype(np.float64)


def _gram(left: Factor, right: Factor, columns: NDArray[Any], rows: Chosen) -> Floats:
    """XᵀX for an intercept, both terms and their products."""
    chunk, picks = rows.chunk, rows.picks
    a, b = (factor.matrix(chunk)[picks] for factor in (left, right))
    for factor, matrix in ((left, a), (right, b)):
        if isinstance(factor, Number):  # centred, or a large offset would look like dependence
            matrix.data -= factor.scaled(np.array(factor.fill))
    ones = csr(np.ones(len(picks), int), np.zeros(len(picks), int), np.ones(len(picks)), 1)
    design = side_by_side([ones, a, b, keep_columns(row_products(a, b), columns)])
    return np.asarray((design.T @ design).toarray())


def _independent(gram: Floats) -> Mask:
    """Which columns are no combination of earlier ones: a Cholesky factoring that skips those."""
    factor = np.zeros_like(gram)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > 1e-9 * gram[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return np.diagonal(factor) > 0
