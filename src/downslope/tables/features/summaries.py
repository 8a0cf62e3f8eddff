"""Bounded summaries of the training rows, as questions that are put to each chunk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats, Indices
from downslope.errors import DataError
from downslope.tables.features.matrices import add_up, column_totals
from downslope.tables.labels import LabelTally
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.meaning.drafts import Extent
from downslope.tables.questions import Inquiry, Question, ask, together
from downslope.tables.table import Chunk, Table

if TYPE_CHECKING:
    from downslope.rows.shelves import Shelf

SAMPLE_ROWS = 200_000

Totals = tuple[NDArray[Any], Floats]
"""Whole-number keys in rising order, and the positive total of each."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distinct values in rising order, and the weight of the rows up to and including each."""

    values: Floats
    cumulative: Floats

    def median(self) -> float:
        half = self.cumulative[-1] / 2
        lower = self.values[np.searchsorted(self.cumulative, half)]
        upper = self.values[np.searchsorted(self.cumulative[:-1], half, side="right")]
        return float(lower if lower == upper else lower / 2 + upper / 2)

    def quantiles(self, shares: Floats) -> Floats:
        """The least values with these shares of the weight at or below them."""
        positions = np.searchsorted(self.cumulative[:-1], shares * self.cumulative[-1])
        return np.asarray(self.values[positions])


class Chosen:
    """A chunk with a weight, or True or False, for each row. Rows of weight 0 are not used.

    A row is in the sample if its mark is below `bar`, and every row is if there is no bar.
    """

    def __init__(self, chunk: Chunk, weights: Any = None, bar: int | None = None) -> None:
        self.chunk, self._bar = chunk, bar
        self.weights = np.ones(chunk.n_rows, bool) if weights is None else np.asarray(weights)

    @cached_property
    def counts(self) -> NDArray[Any]:
        """How many rows each row counts for."""
        weights = self.weights
        return weights if weights.dtype == bool else np.where(weights % 1 == 0, weights, 1.0)

    @cached_property
    def marks(self) -> NDArray[np.uint64]:
        """A number for each row that looks random, and depends only on the row's position."""
        start = self.chunk.start + 1
        state = np.arange(start, start + self.chunk.n_rows, dtype=np.uint64)
        for _ in range(2):
            state *= np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        return state

    @cached_property
    def picks(self) -> Indices:
        """The positions of its rows that are in the sample."""
        used = self.weights != 0
        return np.flatnonzero(used if self._bar is None else used & (self.marks < self._bar))


class TrainingRows:
    """The rows to learn from. Counts cover them all, and quantiles a sample once they are many.

    Attributes:
        size: How many there are. A row with the whole weight k counts as k rows.
        shelf: What questions about them are put to.
    """

    def __init__(self, table: Table, weights: Shelf[Any] | None) -> None:
        self.table = table
        given = [] if weights is None else [weights]
        n_rows, size, is_weighted = ask(
            table.chunks.map(Chosen, *given),
            together(
                Question(lambda rows: int(np.count_nonzero(rows.weights))),
                Question(lambda rows: float(rows.counts.sum())),
                Question(lambda rows: rows.weights.dtype != bool, max),
            ),
        )
        if not n_rows:
            raise DataError(f"{table.source} has no rows left to learn from.")
        self.size: float = size
        self.is_sampled = n_rows > SAMPLE_ROWS
        bar = 2**64 * SAMPLE_ROWS // n_rows if self.is_sampled else None
        self.shelf = table.chunks.map(partial(Chosen, bar=bar), *given)
        self._weights = None
        if is_weighted:
            sampled = Question(lambda rows: [rows.weights[rows.picks]])
            self._weights = np.concatenate(ask(self.shelf, sampled))

    @staticmethod
    def soon_varies(name: str) -> Question:
        """Whether a number column differs among the first few rows of some chunk."""
        return Question(
            lambda rows: len(set(rows.chunk.numbers(name).take(rows.picks[:8]).tolist())) > 1,
            max,
            bool,
        )

    def values(self, name: str) -> Inquiry[tuple[list[Floats], Distribution, tuple[int, int]]]:
        """A number column's sample by chunk, its distribution, and its missing cells.

        The missing cells are given as their count, and a checksum of where they are.
        """
        question = Question(lambda rows: [rows.chunk.numbers(name).take(rows.picks)])
        if self.table.columns[name].n_missing:
            sample, found = yield together(question, Question(partial(_missing, name)))
            missing = int(found[0]), int(found[1])
        else:
            sample, missing = (yield question), (0, 0)
        distribution = self._distribution(np.concatenate(sample))
        if len(distribution.values) < 2 and self.is_sampled:
            distribution = yield from _extremes(name, distribution.values)
        return sample, distribution, missing

    def _distribution(self, values: Floats) -> Distribution:
        if self._weights is not None:
            present = ~np.isnan(values)
            distinct, inverse = np.unique(values[present], return_inverse=True)
            weights = np.bincount(inverse, self._weights[present])
            return Distribution(distinct, np.cumsum(weights, dtype=np.float64))
        ordered = np.sort(values)
        ordered = ordered[: ordered.searchsorted(np.nan)]
        is_last = np.ones(len(ordered), bool)
        np.not_equal(ordered[:-1], ordered[1:], out=is_last[:-1])
        return Distribution(ordered[is_last], np.flatnonzero(is_last).astype(np.float64) + 1)

    def levels(self, name: str) -> Inquiry[tuple[dict[str, float], float, int]]:
        """The rows with each label, the rows with none, and how many spellings were merged."""

        def tallied(rows: Chosen) -> LabelTally:
            return LabelTally.of(rows.chunk.labels(name), rows.counts)

        tally = yield Question(tallied, LabelTally.merge, lambda so_far: len(so_far) > MAX_LEVELS)
        if len(tally) > MAX_LEVELS:
            raise DataError(
                f"Column {name!r} has over {MAX_LEVELS:,} levels, which is the limit. "
                "Leave it out with --drop."
            )
        totals = tally.totals()
        n_merged = sum(len(set(map(str.strip, spellings))) > 1 for spellings in tally.spellings)
        return totals, self.size - sum(totals.values()), n_merged


def _missing(name: str, rows: Chosen) -> NDArray[np.uint64]:
    missing = np.isnan(rows.chunk.numbers(name)) & (rows.counts > 0)
    return np.array([np.count_nonzero(missing), rows.marks[missing].sum()], np.uint64)


def _extremes(name: str, usual: Floats) -> Inquiry[Distribution]:
    """A column that is constant in the sample may still vary in a few rows."""
    low, high, n_present = yield Question(
        lambda rows: Extent.of(rows.chunk.numbers(name)[rows.counts > 0]), Extent.merged
    )
    values = np.union1d([low, high], usual) if n_present else usual
    return Distribution(values, np.cumsum(np.where(np.isin(values, usual), SAMPLE_ROWS, 1.0)))


def column_sums(matrix_of: Callable[[Chunk], Any]) -> Question:
    """The columns of a matrix whose sum over the rows is positive, and those sums."""
    return Question(lambda rows: column_totals(matrix_of(rows.chunk), rows.counts), added_totals)


def added_totals(earlier: Totals, later: Totals) -> Totals:
    return add_up(np.append(earlier[0], later[0]), np.append(earlier[1], later[1]))
