"""What each command does with its arguments."""

from __future__ import annotations

import io
import json
import sys
from pathlib import Path
from typing import Any

from downslope.cli.csv_output import write_csv
from downslope.cli.explore import explore as explore
from downslope.cli.terminal import tell
from downslope.errors import ConvergenceWarning, DivergenceError, OptionError
from downslope.training.files import check_destination, replacing
from downslope.training.model import Model, load
from downslope.training.options import Options, table_options
from downslope.training.pipeline import input_paths, run_training
from downslope.training.placing import local_paths
from downslope.training.summary import describe_evaluation

_FEATURES_SHOWN = 40


def fit(
    data: list[str],
    model: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    **keywords: Any,
) -> None:
    source, options = _source(data), Options.of(keywords)
    for path in filter(None, (model, report)):
        check_destination(path, input_paths(source, options))
    if model and report and model.resolve() == report.resolve():
        raise OptionError(f"--model and --report both name {report}. Give each its own file.")
    try:
        predictor, training, run = run_training(source, options)
    except DivergenceError as error:
        if report is not None:
            from downslope.report.document import write_divergence

            write_divergence(error, data, options, report)
            tell(f"Wrote a report on what went wrong to {str(report)!r}.")
        raise
    fitted = Model(predictor, training, run)
    if model is not None:
        fitted.save(model)
    print(_as_json(fitted.to_dict()) if as_json else fitted.summary(_FEATURES_SHOWN), flush=True)
    for concern in run.concerns:
        if isinstance(concern, ConvergenceWarning):
            tell(str(concern), "warning")
    if model is not None and not as_json:
        print(f"\nSaved the model to {str(model)!r}.")
    if report is not None:
        fitted.report(report)
        if not as_json:
            print("\n" * (model is None) + f"Wrote the report to {str(report)!r}.")


def predict(
    model: Path,
    data: list[str],
    output: Path | None = None,
    interval: float | None = None,
    **keywords: Any,
) -> None:
    fitted, source = load(model), _source(data)
    if output is not None:
        check_destination(output, [model, *local_paths(source, table_options(keywords)[1])])
    predictions = fitted.predictions(source, interval, **keywords)
    if output is not None:
        with replacing(output) as file:
            write_csv(file, predictions.names, predictions)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(sys.stdout, predictions.names, predictions)
    if interval is not None and (outcome := fitted.predictor.outcome).loss_name != "squared":
        mean = f"probability of {outcome.classes[1]!r}" if outcome.classes else "expected value"
        tell(f"The interval is for a row's {mean}, not for its own outcome.")
    for note in predictions.notes():
        tell(note)


def evaluate(model: Path, data: list[str], as_json: bool = False, **reading: Any) -> None:
    fitted = load(model)
    found = fitted.evaluate(_source(data), **reading)
    if as_json:
        rows = {"scored": found.scores.n_rows, "skipped": found.skipped}
        print(_as_json({"rows": rows, **found.scores.to_dict(), "notes": found.notes}))
    else:
        print(describe_evaluation(fitted.predictor, fitted.training, found))


def _source(data: list[str]) -> str | list[str]:
    """A shell hands over a glob as many paths."""
    return data[0] if len(data) == 1 else data


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, allow_nan=False)
