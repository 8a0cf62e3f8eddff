"""Terms that multiply other terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, ClassVar

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.tables.features.matrices import keep_columns, row_products
from downslope.tables.features.terms import (
    Calendar,
    Category,
    Dense,
    Indexed,
    Missing,
    Number,
    Spline,
    Words,
)
from downslope.tables.records import require
from downslope.tables.table import Chunk

Factor = Number | Category | Calendar | Spline | Words | Indexed


@dataclass(frozen=True)
class Polynomial(Dense):
    """Products of numbers. Each lists positions in `factors`, so [0, 0, 1] is a² b."""

    tag: ClassVar = "polynomial"
    factors: tuple[Number, ...]
    products: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        used = {position for product in self.products for position in product}
        valid = used <= set(range(len(self.factors)))
        require(self.products and all(self.products) and valid, "a product has no such factor")

    def names(self) -> list[str]:
        names = [factor.names()[0] for factor in self.factors]
        return [
            ":".join(names[i] + f"^{power}" * (power > 1) for i, power in Counter(product).items())
            for product in self.products
        ]

    def values(self, chunk: Chunk) -> Iterator[Floats]:
        bases = [factor.value(chunk) for factor in self.factors]

        @cache
        def raised(position: int, power: int) -> Floats:
            return bases[position] ** power  # rounds once, where repeated products would not

        for position, product in enumerate(self.products):
            with np.errstate(over="ignore", invalid="ignore"):
                value = reduce(np.multiply, (raised(*pair) for pair in Counter(product).items()))
            if not np.isfinite(value).all():
                raise DataError(
                    f"The feature {self.names()[position]!r} overflows in "
                    f"{chunk.where(int(np.isfinite(value).argmin()))}. Lower --degree, or use "
                    "--splines or --log."
                )
            yield value


@dataclass(frozen=True)
class Interaction:
    """Products of two terms' features. Each pair is a position in `left`, then in `right`."""

    tag: ClassVar = "interaction"
    left: Factor
    right: Factor
    pairs: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        left, right = len(self.left.names()), len(self.right.names())
        valid = all(len(p) == 2 and 0 <= p[0] < left and 0 <= p[1] < right for p in self.pairs)
        require(valid and 0 < len(set(self.pairs)) == len(self.pairs), "the pairs are not valid")

    @cached_property
    def _columns(self) -> Any:
        return np.array(self.pairs) @ np.array([len(self.right.names()), 1])

    def names(self) -> list[str]:
        left, right = self.left.names(), self.right.names()
        return [f"{left[i]}:{right[j]}" for i, j in self.pairs]

    def matrix(self, chunk: Chunk) -> Any:
        products = row_products(self.left.matrix(chunk), self.right.matrix(chunk))
        return keep_columns(products, self._columns)


Term = Factor | Missing | Polynomial | Interaction


def factors_of(term: Term) -> tuple[Factor | Missing, ...]:
    if isinstance(term, Polynomial):
        return term.factors
    return (term.left, term.right) if isinstance(term, Interaction) else (term,)


def columns_of(term: Term) -> tuple[str, ...]:
    """The table's columns that a term reads."""
    if isinstance(term, Polynomial | Interaction):
        return tuple(dict.fromkeys(c for factor in factors_of(term) for c in columns_of(factor)))
    if isinstance(term, Missing):
        return term.columns
    return (term.of.column if isinstance(term, Spline) else term.column,)
