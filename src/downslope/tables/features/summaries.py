"""Bounded summaries of the training rows, each added up chunk by chunk."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataError
from downslope.tables.features.matrices import add_up, column_totals
from downslope.tables.labels import Floats, LabelTally
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.table import Chunk, Table

RowChoice = Callable[[Chunk], NDArray[Any]]
"""Gives each row of a chunk a weight, or True or False. Rows of weight 0 are not used."""

SAMPLE_ROWS = 200_000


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


class TrainingRows:
    """The rows to learn from. Counts cover them all, and quantiles a sample once they are many.

    Attributes:
        size: How many there are. A row with the whole weight k counts as k rows.
    """

    def __init__(self, table: Table, choice: RowChoice | None) -> None:
        self.table = table
        self._choice = choice or (lambda chunk: np.ones(chunk.n_rows, bool))
        self._chosen = [np.asarray(self._choice(chunk)) for chunk in table.chunks]
        n_rows = sum(np.count_nonzero(chosen) for chosen in self._chosen)
        if not n_rows:
            raise DataError(f"{table.source} has no rows left to learn from.")
        self.size = float(sum(counts.sum() for _, counts in self.counted()))
        self.is_sampled = n_rows > SAMPLE_ROWS
        self._picks = [np.flatnonzero(chosen) for chosen in self._chosen]
        if self.is_sampled:
            bar = np.uint64(2**64 * SAMPLE_ROWS // int(n_rows))
            pairs = zip(table.chunks, self._picks, strict=True)
            self._picks = [picks[scrambled(chunk)[picks] < bar] for chunk, picks in pairs]

    def counted(self) -> Iterator[tuple[Chunk, NDArray[Any]]]:
        """Each chunk, with how many rows each of its rows counts for."""
        for chunk, chosen in zip(self.table.chunks, self._chosen, strict=True):
            if chosen.dtype != bool:
                chosen = np.where(chosen == np.floor(chosen), chosen, 1.0)
            yield chunk, chosen

    def sampled(self) -> Iterator[tuple[Chunk, NDArray[np.intp]]]:
        """Each chunk, with the positions of its rows that are in the sample."""
        return zip(self.table.chunks, self._picks, strict=True)

    def sample(self, name: str) -> Floats:
        return np.concatenate([chunk.numbers(name)[picks] for chunk, picks in self.sampled()])

    def distribution(self, name: str) -> Distribution:
        values = self.sample(name)
        present = ~np.isnan(values)
        if self._chosen[0].dtype == bool:
            distinct, weights = np.unique(values[present], return_counts=True)
        else:
            pairs = zip(self._chosen, self._picks, strict=True)
            row_weights = np.concatenate([chosen[picks] for chosen, picks in pairs])
            distinct, inverse = np.unique(values[present], return_inverse=True)
            weights = np.bincount(inverse, row_weights[present])
        if len(distinct) < 2 and self.is_sampled:
            return self._extremes(name, distinct)
        return Distribution(distinct, np.cumsum(weights, dtype=np.float64))

    def _extremes(self, name: str, usual: Floats) -> Distribution:
        """A column that is constant in the sample may still vary in a few rows."""
        ends = []
        for chunk, counts in self.counted():
            if len(values := chunk.numbers(name)[counts > 0]):
                ends += [np.fmin.reduce(values), np.fmax.reduce(values)]
        values = np.unique([end for end in ends if not np.isnan(end)])
        values = np.union1d(values[[0, -1]], usual) if len(values) else values
        return Distribution(values, np.cumsum(np.where(np.isin(values, usual), SAMPLE_ROWS, 1.0)))

    def missing(self, name: str) -> tuple[int, int]:
        """How many cells of a number column are missing, and a checksum of where."""
        count = checksum = 0
        for chunk, counts in self.counted() if self.table.columns[name].n_missing else ():
            missing = np.isnan(chunk.numbers(name)) & (counts > 0)
            count += int(np.count_nonzero(missing))
            checksum = zlib.crc32(np.packbits(missing).tobytes(), checksum)
        return count, checksum

    def levels(self, name: str) -> tuple[dict[str, float], float, int]:
        """The rows with each label, the rows with none, and how many spellings were merged."""
        tally, n_missing = LabelTally(), 0.0
        for chunk, counts in self.counted():
            labels = chunk.labels(name)
            by_label = labels.counts(counts)
            tally.add(labels, by_label)
            n_missing += float(counts.sum() - by_label.sum())
            if len(tally.spellings) > MAX_LEVELS:
                raise DataError(
                    f"Column {name!r} has over {MAX_LEVELS:,} levels, which is the limit. "
                    "Leave it out with --drop."
                )
        n_merged = sum(len(set(map(str.strip, s))) > 1 for s in tally.spellings.values())
        return tally.totals(), n_missing, n_merged

    def column_sums(self, matrix_of: Callable[[Chunk], Any]) -> tuple[NDArray[Any], Floats]:
        """The columns of a matrix whose sum over the rows is positive, and those sums."""
        return merged(column_totals(matrix_of(chunk), counts) for chunk, counts in self.counted())


def merged(totals: Iterable[tuple[NDArray[Any], Floats]]) -> tuple[NDArray[Any], Floats]:
    """Totals by whole-number key, from the totals of each chunk."""
    keys, amounts = np.zeros(0, np.int64), np.zeros(0)
    for more_keys, more_amounts in totals:
        keys, amounts = add_up(np.append(keys, more_keys), np.append(amounts, more_amounts))
    return keys, amounts


def scrambled(chunk: Chunk) -> NDArray[np.uint64]:
    """A number for each row that looks random, and depends only on the row's position."""
    state = np.arange(chunk.start + 1, chunk.start + chunk.n_rows + 1, dtype=np.uint64)
    for _ in range(2):
        state *= np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return state
