"""A table that is ready to train on, and its rows once they are encoded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import DataError
from downslope.objective.loss import Floats
from downslope.rows import Block, Rows
from downslope.tables import Chunk, Encoder, Kind, Table, learn_encoder
from downslope.tables.labels import Codes, Mask
from downslope.training.options import Options
from downslope.training.outcome import Observed, Outcome
from downslope.training.splits import Fold, Splitter

VALIDATION_SIZE = 0.1


@dataclass(frozen=True)
class Piece:
    """One chunk, encoded. `rows` is its place in the table, and so in any mask."""

    rows: slice
    block: Block
    observed: Observed

    @classmethod
    def of(cls, chunk: Chunk, outcome: Outcome, encoder: Encoder) -> Piece:
        observed = outcome.observe(chunk)
        block = replace(encoder.encode(chunk), offsets=observed.offsets)
        return cls(rows_of(chunk), block, observed)


@dataclass(frozen=True)
class Design:
    """Every row of a table, encoded by what was learned from the rows in `train`.

    Attributes:
        class_weights: What each class's rows are multiplied by in the loss, if anything.
    """

    outcome: Outcome
    encoder: Encoder
    pieces: list[Piece]
    train: Mask
    class_weights: Floats | None

    def rows(self, part: Mask) -> Rows:
        return Rows(self.blocks(part))

    def blocks(self, part: Mask) -> list[Block]:
        """What a solver sees of a part: whole blocks, with weight 0 on the other rows."""
        blocks = []
        for piece in self.pieces:
            target, weights = piece.observed.target, piece.observed.weights * part[piece.rows]
            if self.class_weights is not None:
                weights *= self.class_weights[target.astype(np.intp)]
            if weights.any():
                own = None if (weights == 1).all() else weights
                blocks.append(
                    replace(piece.block, target=self.outcome.as_fitted(target), weights=own)
                )
        return blocks

    def chosen(self, part: Mask) -> Iterator[tuple[Piece, Mask]]:
        """Each piece that has rows in the part, with a mask of those rows."""
        for piece in self.pieces:
            if (inside := part[piece.rows]).any():
                yield piece, inside


@dataclass(frozen=True)
class Dataset:
    """A table with its outcome settled and its rows counted.

    Attributes:
        usable: The rows that are not skipped.
        skipped: How many rows are, by reason.
        kinds: For classes, each row's class. For counts, whether it is above 0.
        group: The name of the column of groups.
    """

    table: Table
    outcome: Outcome
    options: Options
    usable: Mask
    skipped: Counter[str]
    kinds: Codes | None
    splitter: Splitter
    group: str | None

    @classmethod
    def of(cls, table: Table, outcome: Outcome, options: Options) -> Dataset:
        usable, skipped = np.empty(table.n_rows, bool), Counter[str]()
        kinds = np.empty(table.n_rows, np.int32) if outcome.loss.can_separate else None
        for chunk in table.chunks:
            observed = outcome.observe(chunk)
            usable[rows_of(chunk)] = observed.weights > 0
            skipped += observed.skipped
            if kinds is not None:
                kinds[rows_of(chunk)] = observed.target if outcome.classes else observed.target > 0
        require_rows(table, skipped)
        validation = options.validation
        group = None if validation.group is None else table.find(validation.group)
        splitter = Splitter(int(validation.seed), classes=kinds if outcome.classes else None)
        if group is not None:
            splitter = Splitter(splitter.seed, groups=_groups(table, group))
        elif validation.time is not None:
            splitter = Splitter(splitter.seed, times=_times(table, table.find(validation.time)))
        return cls(table, outcome, options, usable, skipped, kinds, splitter, group)

    def learn(self, train: Mask) -> Encoder:
        """Learn all the preprocessing from these rows and no others."""
        exclude = [column.name for column in self.outcome.columns] + list(
            filter(None, [self.group])
        )

        def weights(chunk: Chunk) -> Floats | Mask:
            inside = train[rows_of(chunk)]
            return inside * self.outcome.observe(chunk).weights if self.outcome.weights else inside

        return learn_encoder(self.table, self.options.features, exclude=exclude, rows=weights)

    def design(self, encoder: Encoder, train: Mask, *, last: bool = False) -> Design:
        """Encode every row. If `last`, the table is emptied on the way, to halve the memory."""
        chunks = self.table.drain() if last else self.table.chunks
        pieces = [Piece.of(chunk, self.outcome, encoder) for chunk in chunks]
        design = Design(self.outcome, encoder, pieces, train, None)
        if not self.options.goal.balance_classes:
            return design
        shares = class_shares(design)
        return replace(design, class_weights=1 / (len(shares) * shares))

    def lacks(self, train: Mask) -> str | None:
        """What these rows lack, if no model could be learned from them."""
        if not train.any():
            return "rows"
        if self.kinds is None:
            return None
        counts = np.bincount(self.kinds[train], minlength=max(2, len(self.outcome.classes)))
        if not self.outcome.classes:
            return None if counts[1] else "target above 0"
        return None if counts.all() else f"row of class {self.outcome.classes[counts.argmin()]!r}"

    def set_aside(self, pool: Mask) -> Fold:
        """Part a pool into the rows to train on and the validation rows."""
        share = self.options.validation.validation_size
        if share is None:
            share = VALIDATION_SIZE if self.options.descent.early_stopping else 0.0
        return self.splitter.hold_out(pool, share)

    def folds(self, pool: Mask, n_folds: int) -> list[Fold]:
        """The folds of a pool that a model can be learned in."""
        return [fold for fold in self.splitter.folds(pool, n_folds) if not self.lacks(fold.train)]

    def informative_rows(self, part: Mask) -> int:
        """A part's size, but if one class or the count 0 dominates, twice its other rows."""
        n_rows = int(np.count_nonzero(part))
        if self.kinds is None:
            return n_rows
        counts = np.bincount(self.kinds[part])
        return min(n_rows, 2 * (n_rows - int(counts.max() if self.outcome.classes else counts[0])))


def class_shares(design: Design) -> Floats:
    """Each class's share of the training rows' weight."""
    totals = np.zeros(len(design.outcome.classes))
    for piece, inside in design.chosen(design.train):
        classes = piece.observed.target[inside].astype(np.intp)
        totals += np.bincount(classes, piece.observed.weights[inside], len(totals))
    return np.asarray(totals / totals.sum())


def rows_of(chunk: Chunk) -> slice:
    return slice(chunk.start, chunk.start + chunk.n_rows)


def require_rows(table: Table, skipped: Counter[str]) -> None:
    if skipped.total() == table.n_rows:
        reasons = "".join(f" {count:,} with {reason}." for reason, count in skipped.items())
        raise DataError(f"{table.source} has no usable rows.{reasons}")


def _groups(table: Table, name: str) -> Codes:
    """Each row's group, numbered by first appearance. Empty cells make one group."""
    numbers: dict[str | None, int] = {}
    groups = np.empty(table.n_rows, np.int32)
    for chunk in table.chunks:
        labels = chunk.labels(name)
        keys = [*labels.keys, None]  # The last serves the code -1.
        codes, firsts, inverse = np.unique(labels.codes, return_index=True, return_inverse=True)
        for code in codes[firsts.argsort()].tolist():
            numbers.setdefault(keys[code], len(numbers))
        groups[rows_of(chunk)] = np.array([numbers[keys[c]] for c in codes.tolist()])[inverse]
    if len(numbers) < 2:
        raise DataError(f"--group {name!r} has only one value, so no group can be held out.")
    return groups


def _times(table: Table, name: str) -> Floats:
    """Each row's time. One with none counts as the earliest, so it is never scored."""
    column = table.columns[name]
    if column.kind not in (Kind.NUMBER, Kind.DATE, Kind.TIME):
        raise DataError(f"--time needs dates or numbers, but {name!r} is a {column.kind} column.")
    if column.low == column.high:
        raise DataError(f"--time {name!r} never changes, so no later rows can be held out.")
    times = np.concatenate([chunk.numbers(name) for chunk in table.chunks])
    return np.where(np.isnan(times), np.nanmin(times), times)
