"""Descent on the mean squared distance from each row to its nearest centre.

With the rows' labels held, that loss is a bowl in each centre, whose curvature is twice the
centre's share of the rows. Lloyd's step, to the mean of those rows, is Newton's step in that bowl.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.arrays import Floats
from downslope.progress import report
from downslope.rows.blocks.select import copy_rows
from downslope.rows.blocks.span import Span, whole_span
from downslope.rows.rows import Rows
from downslope.rows.sweeps.nearest import FOURTHS, SQUARES, WEIGHT, Centres, Labels, add_nearest
from downslope.solvers.unlabelled.options import Search
from downslope.solvers.unlabelled.samples import require_finite

# Loss, gradient norm and step, as a `History` lists them.
Entry = tuple[float, float, float]

_BATCHES_A_DRAW = 32


@dataclass(frozen=True)
class Standing:
    """Centres, and what a visit to the rows found of them. `sums` are means over those rows."""

    centres: Floats
    metric: Floats
    n_numbers: int
    sums: Floats
    labels: Labels | None = None

    @property
    def shares(self) -> Floats:
        return self.sums[:, WEIGHT]

    @property
    def loss(self) -> float:
        return float(self.sums[:, SQUARES].sum())

    @property
    def tail(self) -> float:
        """The mean of d⁴ over the square of the mean of d²: 3 at most for normal clusters."""
        return float(self.sums[:, FOURTHS].sum()) / self.loss / self.loss if self.loss else 1.0

    @cached_property
    def moves(self) -> Floats:
        """From each centre to the mean of its rows."""
        shares = self.shares[:, None]
        moves = self.sums[:, :WEIGHT] / np.where(shares > 0, shares, 1.0)
        moves[:, self.n_numbers :] -= self.centres[:, self.n_numbers :] * (shares > 0)
        return moves

    @cached_property
    def _squared_moves(self) -> Floats:
        return self.moves**2 @ self.metric

    @property
    def gain(self) -> float:
        """The least that Lloyd's step will take off the loss."""
        return float(self.shares @ self._squared_moves)

    @property
    def next_loss(self) -> float:
        return self.loss - self.gain

    def entry(self, step: float = 1.0) -> Entry:
        return self.loss, 2 * float(np.sqrt(self.shares**2 @ self._squared_moves)), step

    def is_settled(self, tol: float) -> bool:
        # The second test is for a loss that is only rounding.
        is_rounding = (np.abs(self.moves) <= 1e-14 * np.abs(self.centres)).all()
        return self.gain <= max(tol, 1e-24) * self.loss or bool(is_rounding)


@dataclass(frozen=True)
class Descended:
    standing: Standing
    entries: list[Entry]
    converged: bool

    @property
    def loss(self) -> float:
        return self.standing.loss


def visit(rows: Rows, points: Floats, metric: Floats, *, labelled: bool = False) -> Standing:
    """One pass. Labels, which take memory here for every row, come only if asked for."""
    centres, labels = Centres.at(points, metric, rows.n_numbers), None

    def add(span: Span, total: Floats) -> None:
        add_nearest(span, centres, total)

    def label(span: Span) -> tuple[Labels, Floats]:
        total = np.zeros(centres.shape_of_sums)
        return add_nearest(span, centres, total), total

    if labelled:
        parts, sums = [], np.zeros(centres.shape_of_sums)
        for own, total in rows.each(label):
            parts.append(own)
            sums += total / rows.total_weight
        labels = np.concatenate(parts)
    else:
        sums = rows.mean(add, centres.shape_of_sums, 2 + len(points) // 8)
    require_finite(sums[:, :FOURTHS])
    return Standing(points, metric, rows.n_numbers, sums, labels)


def descend(
    look: Callable[[Floats], Standing],
    standing: Standing,
    max_iter: int,
    tol: float,
    revive: Callable[[Floats, Floats], Floats | None],
) -> Descended:
    """Lloyd's steps, until the next would take less than `tol` of the loss off.

    `revive(centres, shares)` moves the centres that have no rows, or gives None if it cannot.
    """
    entries = [standing.entry()]
    while True:
        centres = standing.centres + standing.moves
        revived = None if standing.shares.all() else revive(centres, standing.shares)
        is_settled = revived is None and standing.is_settled(tol)
        if is_settled or len(entries) > max_iter:
            return Descended(standing, entries, is_settled)
        standing = look(centres if revived is None else revived)
        entries.append(standing.entry())
        report(len(entries), standing.loss)


def descend_in_batches(
    rows: Rows,
    points: Floats,
    metric: Floats,
    search: Search,
    rng: np.random.Generator,
) -> tuple[Floats, list[Entry], bool]:
    """Sculley's mini-batch steps: each centre's rate is its new rows over all it has had.

    An epoch is one fresh draw of rows. It stops when a whole epoch has hardly moved the centres.
    """
    seen, batch_size = np.zeros(len(points)), search.batch_size
    entries: list[Entry] = []
    count = min(rows.n_rows, _BATCHES_A_DRAW * batch_size)
    while len(entries) < search.max_iter:
        drawn = rows.sample(count, int(rng.integers(2**31))).blocks[0]
        span = whole_span(copy_rows(drawn, rng.permutation(drawn.n_rows)))
        before, steps = points, []
        for top in range(0, span.stop, batch_size):
            batch = span._replace(start=top, stop=min(top + batch_size, span.stop))
            centres, size = Centres.at(points, metric, rows.n_numbers), batch.stop - top
            add_nearest(batch, centres, sums := np.zeros(centres.shape_of_sums))
            require_finite(sums[:, :FOURTHS])
            standing = Standing(points, metric, rows.n_numbers, sums / size)
            seen += sums[:, WEIGHT]
            rates = sums[:, WEIGHT] / np.maximum(seen, 1.0)
            points = points + rates[:, None] * standing.moves
            steps.append((size, *standing.entry(float(standing.shares @ rates))))
        table = np.array(steps)
        loss, gradient_norm, step = np.average(table[:, 1:], 0, table[:, 0]).tolist()
        entries.append((loss, gradient_norm, step))
        report(len(entries), loss)
        if seen @ ((points - before) ** 2 @ metric) <= search.tol * loss * seen.sum():
            return points, entries, True
    return points, entries, False
