"""A table that is ready to train on: its outcome read, and its rows counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from downslope.errors import DataError
from downslope.phrases import counted
from downslope.rows.shelves import Shelf
from downslope.tables import Encoder, Table, learn_encoder, remarks_on
from downslope.training.data.design import Design, Piece
from downslope.training.data.outcome import Observed, Outcome
from downslope.training.options.fit import Options
from downslope.training.splits.parts import Fold, Part
from downslope.training.splits.splitters import GroupSplitter, Splitter, TimeSplitter

VALIDATION_SIZE = 0.1


@dataclass(frozen=True)
class Labelled:
    """A table with its outcome read.

    Attributes:
        usable: The rows that are not skipped.
        skipped: How many rows are, by reason.
    """

    table: Table
    outcome: Outcome
    observed: Shelf[Observed]
    usable: Part
    skipped: Counter[str]

    @classmethod
    def of(cls, table: Table, outcome: Outcome) -> Labelled:
        observed = table.chunks.map(outcome.observe).keep()
        skipped = sum(observed.map(lambda seen: seen.skipped), Counter[str]())
        if skipped.total() == table.n_rows:
            reasons = "".join(f" {count:,} with {reason}." for reason, count in skipped.items())
            raise DataError(f"{table.source} has no usable rows.{reasons}")
        masks = observed.map(lambda seen: seen.usable).keep()
        kinds = observed.map(outcome.kinds).keep()
        usable = Part.of(masks, kinds, outcome.n_kinds, [int(top) for top in table.bounds[:-1]])
        return cls(table, outcome, observed, usable, skipped)

    def notes(self, names: Iterable[str]) -> list[str]:
        """What was decided about the file, about these columns of it, and about rows to skip."""
        remarks = remarks_on([self.table.columns[name] for name in names])
        reasons = sorted(self.skipped.items())
        skips = [f"Skipped {counted(n, 'row')} with {why}." for why, n in reasons]
        return [*self.table.notes, *remarks, *skips]


@dataclass(frozen=True)
class Dataset(Labelled):
    """Adds what the options say about training on it. `group` names the column of groups."""

    options: Options
    splitter: Splitter
    group: str | None

    @classmethod
    def for_training(cls, table: Table, outcome: Outcome, options: Options) -> Dataset:
        labelled, asked = Labelled.of(table, outcome), options.validation
        group = None if asked.group is None else table.find(asked.group)
        splitter = Splitter(int(asked.seed), by_class=bool(outcome.classes))
        if group is not None:
            splitter = GroupSplitter(splitter.seed, table, group)
        elif asked.time is not None:
            splitter = TimeSplitter(splitter.seed, table, table.find(asked.time))
        return cls(**vars(labelled), options=options, splitter=splitter, group=group)

    def learn(self, train: Part, *, reported: bool = False) -> Encoder:
        """Learn all the preprocessing from these rows and no others."""
        exclude = [*(column.name for column in self.outcome.columns), *filter(None, [self.group])]
        rows = (
            self.observed.map(Observed.weights_in, train.masks)
            if self.outcome.weights
            else train.masks
        )
        features = self.options.features
        return learn_encoder(self.table, features, exclude, rows, is_for_a_fold=not reported)

    def design(self, encoder: Encoder, train: Part, *, last: bool = False) -> Design:
        """Encode every row. If `last`, the table is emptied on the way, to halve the memory."""
        chunks = self.table.chunks.drain() if last else self.table.chunks
        groups = self.splitter.groups
        others = [self.observed] if groups is None else [self.observed, groups]
        pieces = chunks.map(Piece.encoding(encoder), *others).keep()
        balances = self.options.goal.balance_classes
        return Design(self.outcome, encoder, pieces, self.observed, train, balances)

    def lacks(self, train: Part) -> str | None:
        """What these rows lack, if no model could be learned from them."""
        counts, classes = train.by_kind, self.outcome.classes
        if not train:
            return "rows"
        if not classes:
            return None if counts[-1] else "target above 0"
        return None if counts.all() else f"row of class {classes[counts.argmin()]!r}"

    def set_aside(self, pool: Part) -> Fold:
        """Part a pool into the rows to train on and the validation rows."""
        share = self.options.validation.validation_size
        if share is None:
            share = VALIDATION_SIZE if self.options.descent.early_stopping else 0.0
        return self.splitter.hold_out(pool, share)

    def folds(self, pool: Part, n_folds: int) -> list[Fold]:
        """The folds of a pool that a model can be learned in."""
        return [fold for fold in self.splitter.folds(pool, n_folds) if not self.lacks(fold.train)]
