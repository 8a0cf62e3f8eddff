"""The model file: versioned JSON that a person can read. docs/model-file.md describes it.

Field names of the records saved here are part of the format. A later release may add a field
that has a default; anything else needs a new VERSION, and a way to read every older one.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from downslope import __version__
from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.solvers.inference import Covariance, Withheld
from downslope.tables import Encoder
from downslope.tables.records import from_plain, require, to_plain
from downslope.training.data.outcome import Outcome
from downslope.training.files import replacing
from downslope.training.predicting.log_target import Unlog
from downslope.training.predicting.predictor import Predictor
from downslope.training.record import Training

Loaded = TypeVar("Loaded")

FORMAT = "downslope-model"
# A file takes the lowest version that can hold it, so that older releases open all that they can.
VERSION, _VERSION_WITH_TARGET = 2, 1
_LINE = 100


@dataclass(frozen=True)
class _Head:
    """The parts of a predictor that are small."""

    outcome: Outcome
    intercept: tuple[float, ...]
    baseline: tuple[float, ...]
    unlog: Unlog | None


def write_model(path: Path, predictor: Predictor, training: Training) -> None:
    intercept, baseline = (tuple(a.tolist()) for a in (predictor.intercept, predictor.baseline))
    terms = zip(
        predictor.encoder.names, predictor.coef.T.tolist(), predictor.spreads.tolist(), strict=True
    )
    body = {
        **to_plain(_Head(predictor.outcome, intercept, baseline, predictor.unlog)),
        "features": [
            {"name": name, "coef": coef, "spread": spread} for name, coef, spread in terms
        ],
        "encoder": predictor.encoder.to_record(),
        "training": to_plain(training),
        "covariance": _covariance_record(predictor.covariance),
    }
    write_document(path, body)


def write_document(path: Path, body: dict[str, Any], task: str | None = None) -> None:
    """`task` names the command of a model that is not from `fit`."""
    head = {"version": _VERSION_WITH_TARGET} if task is None else {"version": VERSION, "task": task}
    document = {"format": FORMAT, **head, "written_by": f"downslope {__version__}", **body}
    with replacing(path) as file:
        # A file's name that is not UTF-8 brings lone surrogates, which JSON can hold only escaped.
        file.write(_laid_out(document).encode(errors="backslashreplace").decode() + "\n")


def task_of(document: dict[str, Any]) -> str | None:
    if document["version"] == _VERSION_WITH_TARGET:
        return None
    return from_plain(str, document["task"], "task")


def fitted_parts(document: dict[str, Any]) -> tuple[Predictor, Training]:
    predictor = _predictor(document)
    training = from_plain(Training, document["training"], "training")
    for scores in training.scores.values():
        sizes = {len(scores.confusion), *map(len, scores.confusion)}
        require(sizes == {len(predictor.outcome.classes)}, "the scores do not match the classes")
    return predictor, training


def read_document(path: Path, build: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """What `build` makes of a model file. Whatever it trips over is reported as damage."""
    document = _parsed(path)
    try:
        return build(document)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{path}: The model is damaged: {fault}. Train it again.") from None


def _parsed(path: Path) -> dict[str, Any]:
    foreign = DataError(
        f"{path} is not a Downslope model. `downslope fit --model FILE` writes one."
    )
    try:
        with path.open("rb") as file:
            # A large table given by mistake is refused without being read.
            head = file.read(4096)
            if b"{" not in head[:64]:
                raise foreign
            document = json.loads(head + file.read(), parse_int=_whole)
    except FileNotFoundError:
        raise DataError(f"There is no model file {path}.") from None
    except (ValueError, RecursionError):
        if FORMAT.encode() in head:
            raise DataError(f"{path} is cut short or damaged. Copy or train it again.") from None
        raise foreign from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise DataError(f"{path} is damaged: it has no valid version. Train it again.")
    if version > VERSION:
        raise DataError(
            f"{path} is in version {version} of the model format, which is newer than this "
            f"Downslope reads ({VERSION}). Upgrade Downslope."
        )
    return document


def _whole(digits: str) -> int | float:
    """No count is this long, so where one belongs it will be refused."""
    return int(digits) if len(digits) < 19 else float(digits)


def _predictor(document: dict[str, Any]) -> Predictor:
    head, encoder = from_plain(_Head, document, "model"), Encoder.from_record(document["encoder"])
    n_scores, n_features = head.outcome.loss.n_scores, len(encoder.features)
    if (head.unlog is None) != (head.outcome.log_shift is None):
        raise ValueError("'unlog' does not match the outcome")
    features = document["features"]
    return Predictor(
        head.outcome,
        encoder,
        numbers([f["coef"] for f in features], (n_features, n_scores), "coefficients").T.copy(),
        numbers(head.intercept, (n_scores,), "intercept"),
        numbers([f["spread"] for f in features], (n_features,), "spreads"),
        numbers(head.baseline, (n_scores,), "baseline"),
        head.unlog,
        _covariance(document["covariance"], (n_scores, n_features + 1, n_features + 1)),
    )


def _covariance_record(covariance: Covariance | Withheld) -> dict[str, Any]:
    if isinstance(covariance, Withheld):
        return {"withheld": covariance.reason}
    return covariance.to_record()


def _covariance(record: Any, shape: tuple[int, ...]) -> Covariance | Withheld:
    if "withheld" in record:
        return Withheld(str(record["withheld"]))
    covariance = Covariance.from_record(record)
    if covariance.root.shape != shape:
        raise ValueError("the covariance does not match the coefficients")
    require(isinstance(covariance.weights, str | None), "the covariance's weights are not named")
    if covariance.degrees_of_freedom is not None:
        numbers(covariance.degrees_of_freedom, (), "degrees of freedom")
    return covariance


def numbers(plain: Any, shape: tuple[int, ...], what: str) -> Floats:
    """Finite numbers in this shape, from nested lists."""
    values = np.array(plain)
    fits = values.shape == shape or (values.size == 0 and shape[:1] == (0,))
    if values.dtype.kind not in "if" or not fits or not np.isfinite(values).all():
        raise ValueError(f"the {what} should be {' by '.join(map(str, shape))} finite numbers")
    return values.astype(np.float64).reshape(shape)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with one line for whatever is short, and for each list of numbers or labels."""
    is_list = isinstance(value, list)
    if not isinstance(value, dict) and not (
        is_list and value and isinstance(value[0], dict | list)
    ):
        return _encode(value)
    if not is_list and indent and len(line := _encode(value)) <= _LINE:
        return line
    inner = indent + "  "
    if is_list:
        lines = [inner + _laid_out(item, inner) for item in value]
    else:
        lines = [f"{inner}{_encode(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
    return "{["[is_list] + "\n" + ",\n".join(lines) + "\n" + indent + "}]"[is_list]
