"""A whole training run: read, split, fit, score and diagnose."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from downslope.errors import DataError
from downslope.objective import Loss
from downslope.solvers import check_pairing
from downslope.solvers.progress import ProgressBar
from downslope.solvers.watch import Epoch
from downslope.tables import Kind, read_table, source_paths
from downslope.tables.labels import Mask
from downslope.tables.names import counted
from downslope.training.dataset import Dataset
from downslope.training.diagnosis import diagnose
from downslope.training.estimates_table import describe_errors
from downslope.training.evaluation import (
    LabelledTable,
    cross_validate,
    learning_curve,
    reading_notes,
    sample_predictions,
)
from downslope.training.examples import take_examples
from downslope.training.fitting import Fit, fit
from downslope.training.leaks import find_leak
from downslope.training.options import Options
from downslope.training.outcome import choose_outcome, named_loss
from downslope.training.predictor import Predictor
from downslope.training.record import PredictedRows, RowCounts, Run, Stop, Training
from downslope.training.scores import Scores, across_folds
from downslope.training.splits import Fold

TEST_SIZE = 0.2
FEWEST_ROWS_TO_HOLD_OUT = 20


@dataclass(frozen=True)
class _Tested:
    scores: Scores | None
    sample: PredictedRows
    skipped: int = 0
    notes: tuple[str, ...] = ()


def run_training(
    source: object, options: Options, callback: Callable[[Epoch], object] | None = None
) -> tuple[Predictor, Training, Run]:
    _check_solver(options, named_loss(options.goal.named_loss or "squared", options.goal.shape))
    inputs = input_paths(source, options)
    dataset, notes = _read(source, options)
    train, validation, test = _split(dataset)
    encoder = dataset.learn(train)
    notes += [*_split_notes(dataset, test), *encoder.notes]
    # All that needs the table comes first, so that the last fit can free it.
    leak, asked, pool = find_leak(dataset, encoder, train), options.validation, train | validation
    read = [column.name for column in (*encoder.columns, *dataset.outcome.columns)]
    examples = take_examples(dataset.table, read, train)
    with ProgressBar():
        folds = cross_validate(dataset, pool, asked.cv) if asked.cv else ()
        curve = learning_curve(dataset, Fold(pool, test)) if asked.learning_curve else ()
        fitted = fit(dataset, Fold(train, validation), encoder, reported=True, callback=callback)
    tested = _test(dataset, fitted, test)
    training = _account(dataset, fitted, validation, tested, folds, notes)
    training = replace(training, findings=diagnose(dataset, fitted, training, leak))
    run = Run(
        options,
        inputs,
        named_files(source),
        fitted.result,
        tuple(fitted.concerns),
        tested.sample,
        examples,
        fitted.design.class_weights,
        fitted.penalty.curve,
        folds,
        curve,
    )
    return fitted.predictor, training, run


def _account(
    dataset: Dataset,
    fitted: Fit,
    validation: Mask,
    tested: _Tested,
    folds: tuple[Scores, ...],
    notes: list[str],
) -> Training:
    result, penalty, predictor = fitted.result, fitted.penalty.choice, fitted.predictor
    errors = describe_errors(predictor.covariance, result.loss, "--standard-errors robust")
    return Training(
        rows=RowCounts(
            train=int(np.count_nonzero(fitted.design.train)),
            validation=int(np.count_nonzero(validation)),
            test=tested.scores.n_rows if tested.scores else 0,
            skipped=dataset.skipped.total() + tested.skipped,
        ),
        stop=Stop(str(result.status), result.converged, result.n_iter),
        penalty=penalty,
        train=fitted.score(fitted.design.train),
        test=tested.scores,
        validation=fitted.score(validation, dataset.splitter) if validation.any() else None,
        cv=across_folds(folds) if folds else None,
        n_folds=len(folds),
        notes=(*notes, *tested.notes, penalty.description, *errors),
    )


def input_paths(source: object, options: Options) -> tuple[Path, ...]:
    """The files that a run will read."""
    sources = [source] if options.validation.test is None else [source, options.validation.test]
    return tuple(path.absolute() for each in sources for path in source_paths(each))


def named_files(source: object) -> tuple[str, ...]:
    """A source's paths and globs as they were given."""
    items = source if isinstance(source, list | tuple) else [source]
    return tuple(str(item) for item in items if isinstance(item, str | PathLike))


def _check_solver(options: Options, loss: Loss) -> None:
    """Until the target settles the loss, least squares stands in: it suits every solver."""
    check_pairing(options.descent, loss, options.coefficients.is_smooth)


def _read(source: object, options: Options) -> tuple[Dataset, list[str]]:
    table = read_table(source, options.reading)
    outcome, task = choose_outcome(table, options.goal)
    _check_solver(options, outcome.loss)
    dataset = Dataset.of(table, outcome, options)
    names = [column.name for column in outcome.columns]
    return dataset, [task, *reading_notes(table, names, dataset.skipped)]


def _split(dataset: Dataset) -> tuple[Mask, Mask, Mask]:
    """The rows for training, validation and testing."""
    asked = dataset.options.validation
    share = asked.test_size
    if share is None:
        is_large = np.count_nonzero(dataset.usable) >= FEWEST_ROWS_TO_HOLD_OUT
        share = TEST_SIZE if is_large and asked.test is None else 0.0
    pool, test = dataset.splitter.hold_out(dataset.usable, share)
    train, validation = dataset.set_aside(pool)
    if lack := dataset.lacks(dataset.usable):
        raise DataError(f"The usable rows of {dataset.table.source} have no {lack}.")
    if lack := dataset.lacks(train):
        raise DataError(
            f"This split leaves the training rows with no {lack}. Try another --seed or a "
            "smaller --test-size."
        )
    return train, validation, test


def _split_notes(dataset: Dataset, test: Mask) -> list[str]:
    asked, n_held = dataset.options.validation, int(np.count_nonzero(test))
    if not n_held:
        if asked.test is not None or asked.test_size is not None:
            return []
        return [
            f"With under {FEWEST_ROWS_TO_HOLD_OUT} rows, none are held out: the scores are on the "
            "training rows, and may flatter the model."
        ]
    held = f"Held out {counted(n_held, 'row')} for testing"
    if asked.time is not None:
        return [f"{held}: the latest by {dataset.table.find(asked.time)!r}."]
    if dataset.group is not None:
        return [f"{held}: whole groups by {dataset.group!r} (seed {asked.seed})."]
    evenly = ", the same share of each class" if dataset.outcome.classes else ""
    notes = [f"{held}, at random{evenly} (seed {asked.seed})."]
    if dates := [c.name for c in dataset.table.columns.values() if c.kind is Kind.DATE]:
        notes.append(
            f"The table has dates ({dates[0]!r}), so a random split may flatter the model. "
            "--time tests on the latest rows instead."
        )
    return notes


def _test(dataset: Dataset, fitted: Fit, test: Mask) -> _Tested:
    predictor, options = fitted.predictor, dataset.options
    if options.validation.test is not None:
        table = LabelledTable(predictor, options.validation.test, options.reading)
        found = table.evaluation()
        sample = sample_predictions(predictor, table.chosen(), found.scores.n_rows)
        notes = tuple(f"In the test table: {note}" for note in found.notes)
        return _Tested(found.scores, sample, found.skipped, notes)
    shown = test if test.any() else fitted.design.train
    sample = sample_predictions(predictor, fitted.design.chosen(shown), int(shown.sum()))
    return _Tested(fitted.score(test, dataset.splitter) if test.any() else None, sample)
