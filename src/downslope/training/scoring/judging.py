"""Scores of several parts of a table, and a sample of their predictions, in one pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices, Mask
from downslope.rows import Block
from downslope.rows.blocks.select import copy_rows
from downslope.rows.shelves import Shelf
from downslope.training.data.design import Piece
from downslope.training.predicting.predictor import Predictor
from downslope.training.scoring.scorer import N_BATCHES, Scorer
from downslope.training.scoring.scores import PredictedRows, Scores
from downslope.training.splits.dealing import BATCHES, uniform
from downslope.training.splits.parts import Part

# Enough to draw a ROC curve or calibration by where events are rare.
SAMPLED_PREDICTIONS = 20_000
# Each run sets up sums of its own, which for AUC take megabytes.
_MOST_RUNS = 8
_MOST_SCORES = 2**20


class Asked(NamedTuple):
    """A part to score, and whether to give the scores' spreads and a sample of predictions."""

    part: Part
    spreads: bool = False
    sample: bool = False


@dataclass(frozen=True)
class Judged:
    """`sample` is empty unless it was asked for."""

    scores: Scores
    sample: PredictedRows


def judge(predictor: Predictor, pieces: Shelf[Piece], **asked: Asked) -> Mapping[str, Judged]:
    """What was asked of each part that has rows, under the same name."""
    asked = {name: each for name, each in asked.items() if each.part}
    plans = [(each.part.size, each.spreads, each.sample) for each in asked.values()]

    def tally(run: Iterator[tuple[Piece, tuple[Mask, ...]]]) -> list[_Tally]:
        tallies = [_Tally(predictor, *plan) for plan in plans]
        for piece, masks in run:
            chosen = [np.flatnonzero(mask) for mask in masks]
            for part, rows, scores in _scored(predictor, piece.block, chosen):
                tallies[part].add(predictor, piece, rows, scores)
        return tallies

    masks = (each.part.masks for each in asked.values())
    masked = pieces.map(lambda piece, *masks: (piece, masks), *masks)
    totals = masked.reduced(tally, lambda *runs: list(map(_Tally.merged, *runs)), _MOST_RUNS)
    return {name: total.judged() for name, total in zip(asked, totals, strict=True)}


def _scored(
    predictor: Predictor, block: Block, chosen: list[Indices]
) -> Iterator[tuple[int, Indices, Floats]]:
    """Which part, some of its rows, and their scores: all at once, unless classes are many."""
    step = max(1, _MOST_SCORES // len(predictor.coef))
    scores = predictor.scores(block) if block.n_rows <= step and any(map(len, chosen)) else None
    for part, own in enumerate(chosen):
        for rows in (own[top : top + step] for top in range(0, len(own), step)):
            if scores is None:
                yield part, rows, predictor.scores(copy_rows(block, rows))
            else:
                yield part, rows, scores.take(rows, axis=0)


class _Tally:
    """The sums of some of a part's `n_rows` rows, and those that are sampled."""

    def __init__(self, predictor: Predictor, n_rows: int, spreads: bool, sample: bool) -> None:
        # The sample is smaller where classes are many.
        most = SAMPLED_PREDICTIONS // min(10, 1 + len(predictor.coef) // 20)
        self._spreads, self._share = spreads, sample * most / n_rows
        n_batches = N_BATCHES if spreads else 1
        self._scorer = Scorer(predictor.outcome.loss, predictor.baseline, n_rows, n_batches)
        none = np.empty(0)
        self._sampled = [(np.empty(0, np.intp), none, np.empty((0, len(predictor.coef))), none)]

    def add(self, predictor: Predictor, piece: Piece, rows: Indices, scores: Floats) -> None:
        seen, values = piece.observed.of_rows(rows), predictor.values(scores)
        batches = None
        if self._spreads:
            units = piece.start + rows if piece.groups is None else piece.groups[rows]
            batches = (uniform(units, BATCHES) * N_BATCHES).astype(np.intp)
        self._scorer.add(seen.target, values, seen.weights, seen.offsets, batches)
        if self._share:
            picked = np.flatnonzero(uniform(piece.start + rows) < self._share)
            seen, shown = seen.of_rows(picked), values[picked]
            if predictor.outcome.classes:
                shown = predictor.outcome.loss.mean(shown)
            weights = seen.weights_in(seen.usable)
            self._sampled.append((piece.start + rows[picked], seen.target, shown, weights))

    def merged(self, later: _Tally) -> _Tally:
        self._scorer.merge(later._scorer)
        self._sampled += later._sampled
        return self

    def judged(self) -> Judged:
        columns = map(np.concatenate, zip(*self._sampled, strict=True))
        return Judged(self._scorer.scores(), PredictedRows(*columns))
