"""A whole training run: read, split, fit, score and diagnose."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from downslope.errors import DataError, OptionError
from downslope.objective import Loss
from downslope.phrases import counted
from downslope.progress import ProgressBar
from downslope.rows.devices import check_device
from downslope.rows.shelves import Place
from downslope.rows.threads import serial_blas
from downslope.solvers import check_pairing
from downslope.solvers.inference import Withheld
from downslope.solvers.pairing import check_distributable, check_for_gpu
from downslope.solvers.watch import Epoch
from downslope.tables import Kind, read_table
from downslope.training.data.dataset import Dataset
from downslope.training.data.outcome import choose_outcome, named_loss
from downslope.training.data.placing import local_paths, opened, scheduler_for
from downslope.training.files import check_destination
from downslope.training.findings.diagnose import diagnose, sample_to_diagnose
from downslope.training.fitting.evaluation import cross_validate, evaluate_in, learning_curve
from downslope.training.fitting.fit import FEWEST_GROUPS, Fit, fit
from downslope.training.options.fit import Options
from downslope.training.predicting.predictor import Predictor
from downslope.training.record import RowCounts, Run, Stop, Training
from downslope.training.scoring.judging import Asked
from downslope.training.scoring.scores import PredictedRows, Scores, across_folds
from downslope.training.splits.parts import Fold, Part
from downslope.training.wording.estimates_table import describe_errors

TEST_SIZE = 0.2
FEWEST_ROWS_TO_HOLD_OUT = 20
_PARTS = "train", "validation", "test"


@dataclass(frozen=True)
class _Scored:
    """The scores by the name of their rows. `skipped` and `notes` are those of a test table."""

    scores: dict[str, Scores]
    sample: PredictedRows
    skipped: int = 0
    notes: tuple[str, ...] = ()


def run_training(
    source: object, options: Options, callback: Callable[[Epoch], object] | None = None
) -> tuple[Predictor, Training, Run]:
    _check_solver(options, named_loss(options.goal.named_loss or "squared", options.goal.shape))
    _check_place(source, options)
    inputs = input_paths(source, options)
    if checkpoint := options.computing.checkpoint_path:
        from downslope.training.fitting.checkpoint import check_checkpoint

        check_destination(checkpoint, inputs)
        check_checkpoint(checkpoint)
    # On matrices as small as ours, BLAS's own threads only get in each other's way.
    with opened(options.placement, source) as place, serial_blas:
        found = _run(place, source, inputs, options, callback)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return found


def _run(
    place: Place,
    source: object,
    inputs: tuple[Path, ...],
    options: Options,
    callback: Callable[[Epoch], object] | None,
) -> tuple[Predictor, Training, Run]:
    dataset, notes = _read(place, source, options)
    pool, test = _hold_out(dataset)
    part, asked = _set_aside(dataset, pool), options.validation
    encoder = dataset.learn(part.train, reported=True)
    notes += [*_split_notes(dataset, test), *encoder.notes]
    # All that needs the table comes first, so that the last fit can free it.
    sample = sample_to_diagnose(dataset, encoder, part.train)
    with ProgressBar():
        folds = cross_validate(dataset, pool, asked.cv) if asked.cv else ()
        curve = learning_curve(dataset, Fold(pool, test)) if asked.learning_curve else ()
        fitted = fit(dataset, part, encoder, reported=True, callback=callback)
    scored = _score(place, fitted, options, part.test, test)
    training = _account(dataset, fitted, scored, folds, notes)
    training = replace(training, findings=diagnose(fitted, training, sample))
    run = Run(
        replace(options, placement=options.placement.by_address()),
        inputs,
        named_files(source),
        fitted.result,
        tuple(fitted.concerns),
        scored.sample,
        sample.examples(),
        fitted.design.class_weights,
        fitted.penalty.curve,
        folds,
        curve,
    )
    return fitted.predictor, training, run


def _account(
    dataset: Dataset, fitted: Fit, scored: _Scored, folds: tuple[Scores, ...], notes: list[str]
) -> Training:
    result, penalty, scores = fitted.result, fitted.penalty.choice, scored.scores
    sizes = {part: scores[part].n_rows if part in scores else 0 for part in _PARTS}
    return Training(
        rows=RowCounts(**sizes, skipped=dataset.skipped.total() + scored.skipped),
        stop=Stop(str(result.status), result.converged, result.n_iter),
        penalty=penalty,
        train=scores["train"],
        test=scores.get("test"),
        validation=scores.get("validation"),
        cv=across_folds(folds) if folds else None,
        n_folds=len(folds),
        notes=(*notes, *scored.notes, penalty.description, *_error_notes(dataset, fitted)),
    )


def _error_notes(dataset: Dataset, fitted: Fit) -> list[str]:
    covariance = fitted.predictor.covariance
    notes = describe_errors(covariance, fitted.result.loss, "--standard-errors robust")
    if dataset.group is None or isinstance(covariance, Withheld):
        return notes
    if fitted.has_errors_by_group:
        return [*notes, f"Standard errors allow for rows of one {dataset.group!r} being alike."]
    return [
        *notes,
        f"Standard errors take rows as independent. To allow for those of one {dataset.group!r} "
        f"being alike takes {FEWEST_GROUPS} groups, and --standard-errors auto or robust.",
    ]


def input_paths(source: object, options: Options) -> tuple[Path, ...]:
    """The files here that a run will read."""
    sources = [source] if options.validation.test is None else [source, options.validation.test]
    return tuple(path for each in sources for path in local_paths(each, options.placement))


def named_files(source: object) -> tuple[str, ...]:
    """A source's paths and globs as they were given."""
    items = source if isinstance(source, list | tuple) else [source]
    return tuple(str(item) for item in items if isinstance(item, str | PathLike))


def _check_solver(options: Options, loss: Loss) -> None:
    """Until the target settles the loss, least squares stands in: it suits every solver."""
    check_pairing(options.descent, loss, options.coefficients.is_smooth)


def _check_place(source: object, options: Options) -> None:
    is_remote, device = (
        scheduler_for(options.placement, source) is not None,
        options.computing.device,
    )
    if is_remote:
        check_distributable(options.descent)
    if is_remote and device not in ("cpu", None):
        raise OptionError(f"A cluster fits on its workers' CPUs, so --device cannot be {device!r}.")
    if check_device(device) is not None:
        check_for_gpu(options.descent)


def _read(place: Place, source: object, options: Options) -> tuple[Dataset, list[str]]:
    goal, validation = options.goal, options.validation
    roles = goal.target, goal.weights, goal.exposure, validation.group, validation.time
    named = [name for name in roles if name is not None]
    table = read_table(source, options.reading, place=place, named=named)
    outcome, task = choose_outcome(table, options.goal)
    _check_solver(options, outcome.loss)
    dataset = Dataset.for_training(table, outcome, options)
    return dataset, [task, *dataset.notes(column.name for column in outcome.columns)]


def _hold_out(dataset: Dataset) -> Fold:
    """Part the usable rows into a pool to learn from, and the test rows."""
    asked = dataset.options.validation
    if lack := dataset.lacks(dataset.usable):
        raise DataError(f"The usable rows of {dataset.table.source} have no {lack}.")
    share = asked.test_size
    if share is None:
        is_large = dataset.usable.size >= FEWEST_ROWS_TO_HOLD_OUT
        share = TEST_SIZE if is_large and asked.test is None else 0.0
    return dataset.splitter.hold_out(dataset.usable, share)


def _set_aside(dataset: Dataset, pool: Part) -> Fold:
    part = dataset.set_aside(pool)
    if lack := dataset.lacks(part.train):
        raise DataError(
            f"This split leaves the training rows with no {lack}. Try another --seed or a "
            "smaller --test-size."
        )
    return part


def _split_notes(dataset: Dataset, test: Part) -> list[str]:
    asked, n_held = dataset.options.validation, test.size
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


def _score(place: Place, fitted: Fit, options: Options, validation: Part, test: Part) -> _Scored:
    other_table = options.validation.test
    judged = fitted.judge(
        train=Asked(fitted.design.train, sample=not test and other_table is None),
        validation=Asked(validation, spreads=True),
        test=Asked(test, spreads=True, sample=True),
    )
    scores = {name: each.scores for name, each in judged.items()}
    if other_table is None:
        return _Scored(scores, judged["test" if test else "train"].sample)
    found, sample = evaluate_in(place, fitted.predictor, other_table, options.reading)
    notes = tuple(f"In the test table: {note}" for note in found.notes)
    return _Scored(scores | {"test": found.scores}, sample, found.skipped, notes)
