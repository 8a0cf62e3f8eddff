"""K-means: where to start, and how much of the descent can be done on a sample.

"auto" tries several starts on a small sample, takes the best through samples 16 times larger, and
needs only a pass or two over all the rows. "batch" and "minibatch" are the textbook descents.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from downslope.arrays import Floats
from downslope.errors import ConvergenceWarning, DataWarning
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.rows.sweeps.nearest import SQUARES, Centres, Labels, nearest
from downslope.rows.threads import in_order
from downslope.solvers.result import History
from downslope.solvers.unlabelled.lloyd import (
    Descended,
    Standing,
    descend,
    descend_in_batches,
    visit,
)
from downslope.solvers.unlabelled.options import Search
from downslope.solvers.unlabelled.points import Points, draws_for_seeds
from downslope.solvers.unlabelled.samples import stand_in, working_on
from downslope.solvers.unlabelled.walk import Walk, furthest

Run = TypeVar("Run", Descended, Walk)

_FEWEST_SAMPLED, _SAMPLED_PER_CLUSTER, _GROWTH = 4096, 40, 16
# Past this `tail`, a few far rows hold much of the loss, and an even sample misjudges them.
_HEAVY_TAIL = 4.0
# A second sample of far rows, and each after it, must leave less than this share of the loss.
_CLEARLY_BETTER, _MOST_SAMPLES = 0.99, 8
# Where passes are cheap, the descent goes on to this share of `tol`.
_ON_FEW_ROWS = 1e-4
# Where the starts are all the work, each is left once a step gains less than this share.
_TO_JUDGE_A_START = 3e-3
# Cells times centres.
_WORTH_A_THREAD = 2**21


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
        self.points = Points(stand_in(rows, self.size), self.scales)

    def automatic(self) -> Descended:
        tol, max_iter = self.search.tol, self.search.max_iter
        if self.rows.n_rows <= self.size:
            tol *= _ON_FEW_ROWS
            rough = max(self.search.tol, _TO_JUDGE_A_START)
            walk = self._best_start(self.points, rough, self.rng).until(tol, max_iter)
            standing, earlier = self.look(self.points.unscaled(walk.places)), walk.entries[:-1]
            last = descend(self.look, standing, max_iter - len(earlier), tol, self._revive)
            return replace(last, entries=earlier + last.entries)
        if self.start is None:
            standing = self._with_far_rows(self.look(self._from_samples()))
        else:
            standing = self.look(self.start)
        return descend(self.look, standing, max_iter, tol, self._revive)

    def _from_samples(self) -> Floats:
        tol, size = self.search.tol, _GROWTH * self.size
        centres = self.points.unscaled(self._best_start(self.points, tol, self.rng).places)
        while 4 * size <= self.rows.n_rows and size <= self.rows.most_sampled:
            look = partial(visit, self.rows.sample(size), metric=self.metric)
            found = descend(look, look(centres), self.search.max_iter, tol, self._revive)
            centres, size = found.standing.centres, _GROWTH * size
        return centres

    def textbook(self) -> Descended:
        if self.start is None and self.rows.n_rows > self.size:
            self._with_far_rows(visit(self.rows, next(self._textbook_starts()), self.metric))
        return _least(map(self._by_the_book, self._textbook_starts()))

    def _by_the_book(self, start: Floats) -> Descended:
        search = self.search
        if search.solver == "batch":
            return descend(self.look, self.look(start), search.max_iter, search.tol, self._revive)
        centres, entries, converged = descend_in_batches(
            self.rows, start, self.metric, search, self.rng
        )
        return Descended(self.look(centres), entries, converged)

    def _with_far_rows(self, standing: Standing) -> Standing:
        """While a pass shows far rows, start again from a sample that holds them.

        The furthest hide the less far ones from a sample, until they have centres of their own.
        """
        for turn in range(_MOST_SAMPLES):
            if standing.tail <= _HEAVY_TAIL:
                break
            points = Points(self._by_importance(standing, by_cluster=turn > 0), self.scales)
            walk = self._best_start(points, self.search.tol, copy.deepcopy(self.rng))
            other = self.look(points.unscaled(walk.places))
            if turn and not other.next_loss < _CLEARLY_BETTER * standing.next_loss:
                break
            self.points, standing = points, min(standing, other, key=lambda each: each.next_loss)
        return standing

    def _textbook_starts(self) -> Iterator[Floats]:
        if self.start is not None:
            return iter([self.start])
        points, draws = self.points, draws_for_seeds(self.search.n_init or 1, self.count, self.rng)
        return (points.unscaled(points.at(points.seeds(own[None])[0])) for own in draws)

    def _best_start(self, points: Points, tol: float, rng: np.random.Generator) -> Walk:
        max_iter = self.search.max_iter
        if self.start is not None:
            return Walk(points, points.scaled(self.start))

        def best_of(draws: Floats) -> Walk:
            walks = (Walk(points, points.at(picked)) for picked in points.seeds(draws))
            return _least(walk.until(tol, max_iter) for walk in walks)

        # Many centres make a start dearer, and its luck evens out among them.
        n_starts = self.search.n_init or max(1, min(64 // self.count, 4))
        draws = draws_for_seeds(n_starts, self.count, rng)
        size = 2 if points.sample.work * self.count > _WORTH_A_THREAD else 4
        shares = [draws[top : top + size] for top in range(0, n_starts, size)]
        return _least(in_order(best_of, shares, self.rows.n_threads))

    def _revive(self, centres: Floats, shares: Floats) -> Floats | None:
        """Put a centre that has no rows on the sampled row that is furthest from its own."""
        alive = Centres.at(centres[shares > 0], self.metric, self.rows.n_numbers)
        squares = np.concatenate([nearest(block, alive)[1] for block in self.points.sample.blocks])
        empty = np.flatnonzero(shares == 0)
        picked = furthest(squares[self.points.rows], len(empty), float(alive.vectors[-1].max()))
        centres = centres.copy()
        centres[empty[: len(picked)]] = self.points.unscaled(self.points.at(picked))
        return centres if len(picked) else None

    def _by_importance(self, standing: Standing, *, by_cluster: bool) -> Rows:
        """A sample in equal parts: by weight, by squared distance, and if asked, by cluster.

        The last keeps the tiny groups that already have a centre. Each row is weighted down by as
        much as it was favoured.
        """
        centres = Centres.at(standing.centres, self.metric, self.rows.n_numbers)
        loss, shares, n_jobs = standing.loss, standing.shares, self.rows.n_threads
        rarities = by_cluster / np.where(shares > 0, np.count_nonzero(shares) * shares, np.inf)

        def favour(block: Block) -> Floats:
            labels, squares = nearest(block, centres, n_jobs)
            return np.asarray(1 + squares / loss + rarities[labels])

        def favoured(block: Block) -> Block:
            weights = 1.0 if block.weights is None else block.weights
            return replace(block, weights=favour(block) * weights)

        drawn = self.rows.derived(favoured).sample(self.size)
        return drawn.derived(lambda block: replace(block, weights=1 / favour(block)))


def _least(runs: Iterable[Run]) -> Run:
    """The first of the best, so that rounding does not choose among equal ones."""
    return reduce(lambda best, run: run if (1 + 1e-9) * run.loss < best.loss else best, runs)
