"""K-means: where to start, and how much of the descent can be done on a sample.

"auto" tries several starts on a small sample, takes the best through samples 16 times larger, and
needs only a pass or two over all the rows. "batch" and "minibatch" are the textbook descents.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Floats
from downslope.errors import ConvergenceWarning, DataWarning
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.rows.sweeps.nearest import SQUARES, Centres, Labels, nearest
from downslope.solvers.result import History
from downslope.solvers.unlabelled.lloyd import (
    Descended,
    Standing,
    descend,
    descend_in_batches,
    visit,
)
from downslope.solvers.unlabelled.options import Search
from downslope.solvers.unlabelled.points import Points
from downslope.solvers.unlabelled.samples import stand_in, working_on

_FEWEST_SAMPLED, _SAMPLED_PER_CLUSTER, _GROWTH = 4096, 40, 16
# Past this `tail`, a few far rows hold much of the loss, and an even sample misjudges them.
_HEAVY_TAIL = 4.0
# Where passes are cheap, the descent goes on to this share of `tol`.
_ON_FEW_ROWS = 1e-4
# Where the starts are all the work, each is left once a step gains less than this share.
_TO_JUDGE_A_START = 3e-3


@dataclass(frozen=True)
class Clusters:
    """Centres in the columns' own units.

    Attributes:
        means: Of each cluster's rows. They differ from the centres by the step not taken.
        shares: Each cluster's share of the rows' weight.
        losses: Each cluster's part of the mean squared distance.
        history: Of the descent that won. "auto" lists only its passes over all the rows.
    """

    centres: Floats
    means: Floats
    shares: Floats
    losses: Floats
    history: History
    converged: bool
    labels: Labels | None

    def concerns(self) -> list[Warning]:
        found: list[Warning] = []
        if not self.converged:
            found.append(ConvergenceWarning("The centres were still moving. Allow more epochs."))
        if (used := np.count_nonzero(self.shares)) < len(self.shares):
            message = f"Only {used} of the {len(self.shares)} clusters have rows. Ask for fewer."
            found.append(DataWarning(message))
        return found


def find_clusters(
    rows: Rows,
    count: int,
    search: Search,
    scales: Floats | None = None,
    *,
    start: Floats | None = None,
    labelled: bool = False,
) -> Clusters:
    """Distances are between rows times `scales`. `start` replaces the search for centres."""
    scales = np.ones(rows.n_columns) if scales is None else scales
    with working_on(rows):
        finder = _Finder(rows, count, search, scales, start, labelled)
        found = finder.automatic() if search.solver == "auto" else finder.textbook()
        standing = found.standing
        if labelled and standing.labels is None:
            standing = visit(rows, standing.centres, standing.metric, labelled=True)
    history = History(*np.array(found.entries).T)
    shares, losses = standing.shares.copy(), standing.sums[:, SQUARES].copy()
    centres, means = standing.centres, standing.centres + standing.moves
    return Clusters(centres, means, shares, losses, history, found.converged, standing.labels)


class _Finder:
    def __init__(
        self,
        rows: Rows,
        count: int,
        search: Search,
        scales: Floats,
        start: Floats | None,
        labelled: bool,
    ) -> None:
        self.rows, self.count, self.search, self.start = rows, count, search, start
        self.scales, self.metric = scales, scales**2
        self.rng = np.random.default_rng(search.seed)
        self.size = max(_FEWEST_SAMPLED, _SAMPLED_PER_CLUSTER * count)
        # Labels come with sums for every span, which are too large to be free if rows are sparse.
        self.look = partial(
            visit, rows, metric=self.metric, labelled=labelled and not rows.is_sparse
        )
        self._start_from(stand_in(rows, self.size))

    def _start_from(self, sample: Rows) -> None:
        self.sample, self.points = sample, Points(sample, self.scales)

    def automatic(self) -> Descended:
        tol = self.search.tol
        if self.rows.n_rows <= self.size:
            return self._best_start(max(tol, _TO_JUDGE_A_START), _ON_FEW_ROWS * tol)
        centres = self.start
        if centres is None:
            centres, size = self._best_start(tol, tol).standing.centres, _GROWTH * self.size
            while 4 * size <= self.rows.n_rows and size <= self.rows.most_sampled:
                larger = self.rows.sample(size)
                centres, size = self._on(larger, centres, tol).standing.centres, _GROWTH * size
        standing = self.look(centres)
        if self._samples_again(standing):
            other = self.look(self._best_start(tol, tol).standing.centres)
            standing = min(standing, other, key=lambda each: each.loss - each.gain)
        return descend(self.look, standing, self.search.max_iter, tol, self._revive)

    def textbook(self) -> Descended:
        search, runs = self.search, []
        if self.start is None and self.rows.n_rows > self.size:
            self._samples_again(visit(self.rows, self._starts(1)[0], self.metric))
        for centres in self._starts(1):
            if search.solver == "batch":
                first = self.look(centres)
                runs.append(descend(self.look, first, search.max_iter, search.tol, self._revive))
                continue
            first = visit(self.sample, centres, self.metric)
            centres, entries, converged = descend_in_batches(
                self.rows, first, search.max_iter, search.tol, search.batch_size, self.rng
            )
            runs.append(Descended(self.look(centres), entries, converged))
        return _least(runs)

    def _samples_again(self, standing: Standing) -> bool:
        """Take a better sample to start from, if a pass has shown that it is needed."""
        is_needed = self.start is None and not standing.tail <= _HEAVY_TAIL
        if is_needed:
            self._start_from(self._by_importance(standing.centres, standing.loss))
        return is_needed

    def _starts(self, usual: int) -> list[Floats]:
        if self.start is not None:
            return [self.start]
        return [self.points.seeds(self.count, self.rng) for _ in range(self.search.n_init or usual)]

    def _best_start(self, rough: float, tol: float) -> Descended:
        """Take each start as far as `rough`, and the best of them on to `tol`."""
        # Many centres make a start dearer, and its luck evens out among them.
        starts = self._starts(int(np.clip(64 // self.count, 1, 4)))
        best = _least([self._on(self.sample, centres, rough) for centres in starts])
        look = partial(visit, self.sample, metric=self.metric)
        epochs = self.search.max_iter + 1 - len(best.entries)
        last = descend(look, best.standing, epochs, tol, self._revive)
        return replace(last, entries=best.entries[:-1] + last.entries)

    def _on(self, sample: Rows, centres: Floats, tol: float) -> Descended:
        look = partial(visit, sample, metric=self.metric)
        return descend(look, look(centres), self.search.max_iter, tol, self._revive)

    def _revive(self, centres: Floats, shares: Floats) -> Floats | None:
        """Put a centre that has no rows on the sampled row that is furthest from its own."""
        alive = Centres.at(centres[shares > 0], self.metric, self.rows.n_numbers)
        squares = np.concatenate([nearest(block, alive)[1] for block in self.sample.blocks])
        squares, empty = squares[self.points.rows], np.flatnonzero(shares == 0)
        furthest = np.argsort(-squares, kind="stable")[: len(empty)]
        rounding = 1e-14 * float(alive.vectors[-1].max())
        if not len(furthest := furthest[squares[furthest] > rounding]):
            return None
        centres = centres.copy()
        centres[empty[: len(furthest)]] = self.points.at(furthest)
        return centres

    def _by_importance(self, points: Floats, loss: float) -> Rows:
        """A sample that favours far rows, each weighted down by as much as it was favoured."""
        centres, n_jobs = Centres.at(points, self.metric, self.rows.n_numbers), self.rows.n_threads

        def favour(block: Block) -> Floats:
            return 1 + nearest(block, centres, n_jobs)[1] / loss

        def favoured(block: Block) -> Block:
            weights = 1.0 if block.weights is None else block.weights
            return replace(block, weights=favour(block) * weights)

        drawn = self.rows.derived(favoured).sample(self.size)
        return drawn.derived(lambda block: replace(block, weights=1 / favour(block)))


def _least(runs: list[Descended]) -> Descended:
    """The first of the best, so that rounding does not choose among equal ones."""
    least = min(run.standing.loss for run in runs)
    return next(run for run in runs if run.standing.loss <= (1 + 1e-9) * least)
