"""`--checkpoint`: a file with where a long fit stands, so that the same command can resume it."""

from __future__ import annotations

import json
import time
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.solvers import Descent, Problem, Result, solve
from downslope.solvers.result import History, Status
from downslope.solvers.textbook.state import Best, State
from downslope.solvers.watch import Watch
from downslope.training.files import replacing

_OPENING = '{"format": "downslope checkpoint"'
# Saving waits this long, and longer if it would otherwise take over a twentieth of the time.
_SECONDS_BETWEEN, _WORK_PER_SAVE = 1.0, 20


def check_checkpoint(path: Path) -> None:
    """Refuse any other file, since a checkpoint is overwritten and in the end deleted."""
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_OPENING)) != _OPENING.encode():
                raise DataError(f"{path} is not a checkpoint. Name a new file in --checkpoint.")


def solve_resumably(
    problem: Problem, descent: Descent, path: Path, alpha: float, *, polish: bool, watch: Watch
) -> Result:
    saver = _Saver(path, problem, descent, repr(float(alpha)))
    try:
        start = saver.read(problem, descent)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = error if isinstance(error, DataError) else f"{path} is damaged."
        raise DataError(f"{cause} Delete it to start afresh.") from None
    return solve(problem, descent, start, polish=polish, watch=watch._replace(saver=saver))


class _Saver:
    """A run may fit under two penalties in turn, so the file has an entry for each `name`."""

    def __init__(self, path: Path, problem: Problem, descent: Descent, name: str) -> None:
        self._path, self._name, self._due = path, name, 0.0
        rows, loss = problem.rows, problem.loss
        options = {field.name: getattr(descent, field.name) for field in fields(descent)}
        penalty = problem.penalty
        kinds = problem.fit_intercept, penalty.positive
        self._options = repr(
            [(k, callable(v) or v) for k, v in options.items()] + [loss[:2], *kinds]
        )
        means, variances = rows.moments()
        self._data = np.concatenate(([rows.total_weight], rows.mean_target(loss), variances))
        self._means, self._spreads = means, np.sqrt(variances)
        # The gradient ties the targets to their rows, and the sums tell one penalty from another.
        slopes = problem.intercept_only.gradient[:, :-1] / np.where(variances, self._spreads, 1.0)
        sizes = [np.linalg.norm(slopes), penalty.l1.sum(), penalty.l2.sum()]
        self._marks = np.array(sizes)
        self._fits: dict[str, Any] = {}

    def read(self, problem: Problem, descent: Descent) -> Result | None:
        if not self._path.exists():
            return None
        saved = json.loads(self._path.read_bytes())
        other = DataError(f"{self._path} is the checkpoint of a fit with other data or options.")
        if saved["options"] != self._options or not self._is_same_data(saved):
            raise other
        self._fits = dict(saved["fits"])
        own = self._fits.get(self._name)
        if own is not None and not np.allclose(own["marks"], self._marks, 1e-6, 1e-12):
            raise other
        return None if own is None else _result(own, problem, descent)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, result: Result) -> None:
        began = time.monotonic()
        self._fits[self._name] = _record(result) | {"marks": self._marks}
        saved = {"options": self._options, "data": self._data, "means": self._means}
        content = {"format": "downslope checkpoint", **saved, "fits": self._fits}
        with replacing(self._path) as file:
            file.write(json.dumps(content, default=lambda array: array.tolist()))
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN, _WORK_PER_SAVE * (now - began))

    def _is_same_data(self, saved: Any) -> bool:
        """To rounding, since the sums may have been taken in another order."""
        data, means = np.array(saved["data"], float), np.array(saved["means"], float)
        if (data.shape, means.shape) != (self._data.shape, self._means.shape):
            return False
        alike = np.isclose(means, self._means, 1e-9, 1e-9 * self._spreads).all()
        return bool(alike and np.allclose(data, self._data, 1e-7, 1e-12))


def _record(result: Result) -> dict[str, Any]:
    record = {"coef": result.coef, "intercept": result.intercept, "scale": result.loss.scale}
    if (state := result.state) is None:
        return record
    rate = None if callable(rate := state.descent.learning_rate) else rate
    return record | {"state": vars(state) | {"descent": rate}, "history": asdict(result.history)}


def _result(record: dict[str, Any], problem: Problem, descent: Descent) -> Result:
    coef = np.array(record["coef"], float).reshape(problem.loss.n_scores, problem.rows.n_columns)
    intercept = np.array(record["intercept"], float).reshape(len(coef))
    loss, history = problem.loss._replace(scale=float(record["scale"])), History.empty()
    result = Result(coef, intercept, loss, Status.STOPPED, np.nan, history)
    if "state" not in record:
        return result
    columns = {k: None if v is None else np.array(v, float) for k, v in record["history"].items()}
    state = _state(record["state"], problem, descent)
    return replace(result, state=state, history=History(**columns))  # type: ignore[arg-type]


def _state(saved: dict[str, Any], problem: Problem, descent: Descent) -> State:
    """Kernels check no bounds, so every array is held to its shape here."""
    from downslope.solvers.textbook.rules import new_walker

    if descent.learning_rate == "search":
        descent = replace(descent, learning_rate=saved["descent"])
    shape = new_walker(np.zeros(np.prod(problem.shape))).shape
    best = saved["best"] and Best(*saved["best"])
    visits = np.array(saved["extra_visits"], np.intp).reshape(-1)
    if len(visits) and not 0 <= visits.min() <= visits.max() < problem.rows.n_rows:
        raise ValueError(visits)
    arrays: dict[str, Any] = {
        "walker": np.array(saved["walker"], float).reshape(shape),
        "previous": np.array(saved["previous"], float).reshape(shape[1]),
        "best": best and best._replace(position=np.array(best.position, float).reshape(shape[1])),
        "extra_visits": visits,
    }
    kinds = {"int": int, "float": float}
    numbers = {f.name: kinds[str(f.type)](saved[f.name]) for f in fields(State) if f.type in kinds}
    return State(descent, **arrays, **numbers)
