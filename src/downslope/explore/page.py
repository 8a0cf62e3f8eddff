"""The explorer's page: every choice that its controls offer, run and embedded."""

from __future__ import annotations

import math
from importlib.resources import files
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.explore.bowl import Bowl
from downslope.explore.points import Points
from downslope.explore.runs import N_EPOCHS, Course, Run, least_squares
from downslope.report.page import render
from downslope.rows.threads import serial_blas
from downslope.solvers import Descent, Result, solve
from downslope.solvers.options import OPTIMIZERS
from downslope.solvers.textbook.rules import POSITION, SQUARES, VELOCITY, Rule
from downslope.training.wording.text import printable

SOLVERS = {"batch": "Batch", "minibatch": "Mini-batch", "sgd": "Stochastic"}
RULES = dict(zip(OPTIMIZERS, map(str.title, OPTIMIZERS), strict=True))
RULES |= {"adagrad": "AdaGrad", "rmsprop": "RMSProp"}

_SCRIPTS = ("numbers.js", "chart.js", "figures.js", "arithmetic.js", "controls.js")
# The page shows four digits. Two more keep them right.
_DIGITS = 6
_NEAR_LIMIT, _WELL_ABOVE = (0.7, 0.9, 1.1), 1.3


def explorer_page(points: Points) -> str:
    folder = files("downslope.explore") / "scripts"
    scripts = [(folder / name).read_text(encoding="utf-8") for name in _SCRIPTS]
    return render(
        "explore.html", scripts=scripts, data=embedded(points), solvers=SOLVERS, rules=RULES
    )


def embedded(points: Points) -> dict[str, Any]:
    """All that the page's scripts know."""
    best = solve(least_squares(points.x, points.y), Descent(solver="normal"))
    slope, intercept = float(best.coef[0, 0]), float(best.intercept[0])
    least = float(np.mean((slope * points.x + intercept - points.y) ** 2))
    # Runs that diverge are what the page is for.
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        scalings = {"on": _scaling(points, best, True), "off": _scaling(points, best, False)}
    return {
        "feature": printable(points.feature),
        "target": printable(points.target),
        "notes": [printable(note) for note in points.notes],
        "x": points.x.tolist(),
        "y": points.y.tolist(),
        "epochs": N_EPOCHS,
        "best": {"slope": slope, "intercept": intercept, "loss": least},
        "rules": {name: Rule.of(Descent(optimizer=name))._asdict() for name in RULES},
        "targetVariance": float(points.y.var()),
        "scalings": scalings,
    }


def _scaling(points: Points, best: Result, scale: bool) -> dict[str, Any]:
    batch_size = min(32, max(2, len(points.x) // 4))
    courses = {
        name: Course.of(points.x, points.y, Descent(solver=name, scale=scale, batch_size=size))
        for name, size in zip(SOLVERS, (None, batch_size, None), strict=True)
    }
    coordinates = courses["batch"].surface.coordinates
    shift, factor = float(coordinates.shift[0]), float(coordinates.factors[0])
    column = courses["batch"].design[:, 0]
    slope, intercept = coordinates.from_user(best.coef, best.intercept).tolist()
    bowl = Bowl(float(column.mean()), float(column.var()), slope, intercept, float(points.y.std()))
    view = bowl.view(square=scale)
    return {
        "shift": shift,
        "factor": factor,
        "best": [slope, intercept],
        "view": view.tolist(),
        "contours": [contour.round(4).tolist() for contour in bowl.contours(view)],
        "solvers": {name: _solver(course, bowl) for name, course in courses.items()},
    }


def _solver(course: Course, bowl: Bowl) -> dict[str, Any]:
    rules, is_stochastic = {}, course.descent.method != "batch"
    for rule in RULES:
        limit = course.stable_rate(rule)
        runs = []
        for rate in rates_to_try(limit, bowl):
            runs.append(run := course.run(rule, rate))
            if limit is not None and run.diverged and rate > _WELL_ABOVE * limit:
                break
        rules[rule] = {"limit": limit, "runs": [_recorded(run, is_stochastic) for run in runs]}
    return {"firstRows": course.first_rows.tolist(), "rules": rules}


def rates_to_try(limit: float | None, bowl: Bowl) -> list[float]:
    """Round rates from far too small to too large, and a few more around the stability limit."""
    if limit is None:
        # An adaptive rule's rate is about the length of its steps.
        length = bowl.depth / math.sqrt(max(bowl.mean_square, 1.0))
        return _round_numbers(length / 1000, 2 * length)
    near = [float(f"{share * limit:.2g}") for share in _NEAR_LIMIT]
    below = _round_numbers(limit / 250, 0.6 * limit)
    # A stochastic solver's limit is only an estimate, so it may take several tries to pass it.
    return [*below, *near, *_round_numbers(1.01 * _WELL_ABOVE * limit, 20 * limit)]


def _round_numbers(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    return [number for number in numbers if low <= number <= high]


def _recorded(run: Run, is_stochastic: bool) -> dict[str, Any]:
    """Pairs are flattened to slope, intercept, slope, ... What a rule does not use is left out."""
    parts = {"velocities": run.after[:, VELOCITY], "squares": run.after[:, SQUARES]}
    if is_stochastic:
        parts |= {"oldVelocities": run.before[:, VELOCITY], "oldSquares": run.before[:, SQUARES]}
        parts["stepped"] = run.after[:, POSITION]
    parts = {name: values for name, values in parts.items() if values.any()}
    parts |= {"positions": run.positions, "losses": run.losses, "gradients": run.gradients}
    numbers = {name: _rounded(values) for name, values in parts.items()}
    return {"rate": run.rate, "diverged": run.diverged, **numbers}


def _rounded(values: Floats) -> str:
    """As text with spaces between, which is shorter than JSON and can say that one overflowed."""
    return " ".join([f"{value:.{_DIGITS}g}" for value in values.ravel().tolist()])
