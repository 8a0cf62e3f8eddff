"""A table's rows once they are encoded, and what a solver sees of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.arrays import Codes, Floats, Mask
from downslope.rows import Block, Rows
from downslope.rows.blocks.select import copy_rows
from downslope.rows.shelves import Shelf
from downslope.solvers.inference.groups import Groups
from downslope.tables import Chunk, Encoder
from downslope.training.data.outcome import Observed, Outcome
from downslope.training.splits.parts import Part


@dataclass(frozen=True)
class Piece:
    """One chunk, encoded. `start` is its place in the table."""

    start: int
    block: Block
    observed: Observed
    groups: Codes | None = None

    @staticmethod
    def encoding(encoder: Encoder) -> Callable[..., Piece]:
        return partial(_encoded, encoder)

    def as_fitted(self, outcome: Outcome, class_weights: Floats | None, inside: Mask) -> Block:
        """The whole block, with weight 0 on the rows that are not `inside`."""
        target, weights = self.observed.target, self.observed.weights_in(inside)
        if class_weights is not None:
            weights *= class_weights[target.astype(np.intp)]
        own = None if inside.all() and (weights == 1).all() else weights
        return replace(self.block, target=outcome.as_fitted(target), weights=own)


def _encoded(
    encoder: Encoder, chunk: Chunk, observed: Observed, groups: Codes | None = None
) -> Piece:
    block = replace(encoder.encode(chunk), offsets=observed.offsets)
    return Piece(chunk.start, block, observed, groups)


def fitted_block(
    chunk: Chunk, outcome: Outcome, encoder: Encoder, class_weights: Floats | None
) -> Block:
    """What a solver would see of a sample of the training rows."""
    piece = _encoded(encoder, chunk, outcome.observe(chunk))
    return piece.as_fitted(outcome, class_weights, piece.observed.usable)


@dataclass(frozen=True)
class Design:
    """Every row of a table, encoded by what was learned from the rows in `train`.

    Attributes:
        observed: The same as the pieces', for passes that need no features.
    """

    outcome: Outcome
    encoder: Encoder
    pieces: Shelf[Piece]
    observed: Shelf[Observed]
    train: Part
    balances_classes: bool

    @cached_property
    def class_shares(self) -> Floats:
        """Each class's share of the training rows' weight."""
        totals, n_classes = self.train.by_kind, len(self.outcome.classes)

        def by_class(seen: Observed, inside: Mask) -> Any:
            return np.bincount(seen.target.astype(np.intp), seen.weights_in(inside), n_classes)

        if self.outcome.weights:
            totals = np.sum(list(self.observed.map(by_class, self.train.masks)), axis=0)
        return np.asarray(totals / np.sum(totals))

    @property
    def class_weights(self) -> Floats | None:
        """What each class's rows are multiplied by in the loss, if anything."""
        return 1 / (len(self.class_shares) * self.class_shares) if self.balances_classes else None

    def rows(self, part: Part, *, copied: bool = False) -> Rows:
        """What a solver sees of a part: whole blocks with weight 0 on other rows, or a copy."""
        blocks = self._blocks(part)
        return Rows.of(part.having_rows(blocks.map(_weighted_rows) if copied else blocks))

    def grouped(self, part: Part, n_groups: int) -> Groups:
        blocks = self._blocks(part).map(lambda block, piece: (block, piece.groups), self.pieces)
        return Groups(part.having_rows(blocks), n_groups)

    def _blocks(self, part: Part) -> Shelf[Block]:
        outcome, class_weights = self.outcome, self.class_weights
        return self.pieces.map(
            lambda piece, inside: piece.as_fitted(outcome, class_weights, inside), part.masks
        )


def _weighted_rows(block: Block) -> Block:
    """A copy of the rows whose weight is not 0."""
    if block.weights is None:
        return block
    rows = np.flatnonzero(block.weights)
    return copy_rows(block, rows, weighted=bool((block.weights[rows] != 1).any()))
