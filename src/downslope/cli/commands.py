"""What each command does with its arguments."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from downslope.cli.csv_output import write_csv
from downslope.cli.explore import explore as explore
from downslope.cli.terminal import tell
from downslope.errors import ConvergenceWarning, DataError, DivergenceError, OptionError
from downslope.training.data.placing import local_paths
from downslope.training.files import check_destination, replacing
from downslope.training.model import Model, load
from downslope.training.options.fit import Options
from downslope.training.options.whereabouts import table_options
from downslope.training.pipeline import input_paths, run_training
from downslope.training.predicting.outputs import Columns
from downslope.training.unlabelled import model_type
from downslope.training.wording.summary import describe_evaluation

if TYPE_CHECKING:
    from downslope.training.unlabelled.base import UnlabelledModel

_FEATURES_SHOWN = 40
_WRITTEN_AS = {"output": "csv", "report": "html"}
_NEVER_TEXT = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".pdf", ".docx", ".png")


def fit(
    data: list[str],
    model: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    **keywords: Any,
) -> None:
    source, options = _source(data), Options.of(keywords)
    _check_destinations(input_paths(source, options), model=model, report=report)
    try:
        predictor, training, run = run_training(source, options)
    except DivergenceError as error:
        if report is not None:
            from downslope.report.document import write_divergence

            write_divergence(error, data, options, report)
            tell(f"Wrote a report on what went wrong to {str(report)!r}.")
        raise
    _show(Model(predictor, training, run), run.concerns, model, report, as_json)


def _unlabelled(
    command: str,
    data: list[str],
    model: Path | None = None,
    report: Path | None = None,
    output: Path | None = None,
    as_json: bool = False,
    **keywords: Any,
) -> None:
    kind, source = model_type(command), _source(data)
    options = kind.options_type.of(keywords)
    inputs = local_paths(source, options.placement)
    _check_destinations(inputs, model=model, report=report, output=output)
    found = kind.run(source, options, partial(_write, output) if output else None)
    _show(found, found.concerns, model, report, as_json, output)


reduce, cluster, anomalies = (
    partial(_unlabelled, name) for name in ("reduce", "cluster", "anomalies")
)


def _check_destinations(inputs: Collection[Path], **by_flag: Path | None) -> None:
    given = {name: path for name, path in by_flag.items() if path is not None}
    for name, path in given.items():
        check_destination(path, inputs)
        if name in _WRITTEN_AS and path.suffix.lower() in _NEVER_TEXT:
            form = _WRITTEN_AS[name]
            raise OptionError(
                f"--{name} writes {form.upper()}, which would not open as {path.suffix}. "
                f"Name it {path.name.partition('.')[0]}.{form}."
            )
    for (first, path), (second, other) in combinations(given.items(), 2):
        if path.resolve() == other.resolve():
            raise OptionError(
                f"--{first} and --{second} both name {other}. Give each its own file."
            )


def _write(path: Path, names: Sequence[str], chunks: Iterable[Columns]) -> None:
    with replacing(path) as file:
        write_csv(file, names, chunks)


def _show(
    fitted: Model | UnlabelledModel,
    concerns: Iterable[Warning],
    model: Path | None,
    report: Path | None,
    as_json: bool,
    output: Path | None = None,
) -> None:
    if model is not None:
        fitted.save(model)
    shown = _as_json(fitted.to_dict()) if as_json else fitted.summary(_FEATURES_SHOWN)
    try:
        print(shown, flush=True)
    finally:  # The report is wanted even if a reader, such as `head`, has gone.
        if report is not None:
            fitted.report(report)
    for concern in concerns:
        if isinstance(concern, ConvergenceWarning):
            tell(str(concern), "warning")
    files = {"Wrote the rows": output, "Saved the model": model, "Wrote the report": report}
    if not as_json and any(files.values()):
        print("", *(f"{done} to {str(path)!r}." for done, path in files.items() if path), sep="\n")


def predict(
    model: Path,
    data: list[str],
    output: Path | None = None,
    interval: float | None = None,
    **keywords: Any,
) -> None:
    fitted, source = _load(model, data), _source(data)
    if output is not None:
        inputs = [model, *local_paths(source, table_options(keywords)[1])]
        _check_destinations(inputs, output=output)
    predictions = fitted.predictions(source, interval, **keywords)
    if output is not None:
        _write(output, predictions.names, predictions)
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
    if not isinstance(fitted := _load(model, data), Model):
        raise OptionError(f"{model} is from `{fitted.command}`, and has no scores. Use `predict`.")
    found = fitted.evaluate(_source(data), **reading)
    if as_json:
        rows = {"scored": found.scores.n_rows, "skipped": found.skipped}
        print(_as_json({"rows": rows, **found.scores.to_dict(), "notes": found.notes}))
    else:
        print(describe_evaluation(fitted.predictor, fitted.training, found))


def _load(model: Path, data: list[str]) -> Any:
    try:
        return load(model)
    except DataError as error:
        if model.suffix != ".json" and data[-1].endswith(".json"):
            raise DataError(f"{error} If {data[-1]} is the model, name it first.") from None
        raise


def _source(data: list[str]) -> str | list[str]:
    """A shell hands over a glob as many paths."""
    return data[0] if len(data) == 1 else data


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, allow_nan=False)
