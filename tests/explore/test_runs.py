import numpy as np
import pytest

from downslope.explore.bowl import Bowl
from downslope.explore.points import houses
from downslope.explore.runs import Course, visiting_orders
from downslope.solvers import Descent

X, Y = houses().x, houses().y


def numbers(text, width=2):
    return np.array(text.split(), dtype=float).reshape(-1, width)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("solver", "size"), [("batch", None), ("minibatch", 5), ("sgd", None)])
def test_the_step_written_out_is_the_first_that_the_engine_took(solver, size, scale):
    """Momentum by hand, over the rows in the order shown, must retrace the engine's path."""
    course = Course.of(X, Y, Descent(solver=solver, batch_size=size, scale=scale))
    run = course.run("momentum", 0.01)
    design = np.column_stack(((X - X.mean()) / X.std() if scale else X, np.ones(len(X))))
    per_step = len(course.first_rows[0])
    position, velocity = np.zeros(2), np.zeros(2)
    for epoch, order in enumerate(visiting_orders(course.surface, course.descent)):
        assert run.losses[epoch] == pytest.approx(np.mean((design @ position - Y) ** 2))
        assert run.before[epoch, 1] == pytest.approx(velocity)
        for first in range(0, len(X), per_step):
            rows = order[first : first + per_step]
            gradient = 2 * (design[rows] @ position - Y[rows]) @ design[rows] / len(rows)
            velocity = 0.9 * velocity + gradient
            position = position - 0.01 * velocity
            if first == 0:
                assert run.gradients[epoch] == pytest.approx(gradient)
                assert run.after[epoch, :2] == pytest.approx(np.array([position, velocity]))
        assert run.positions[epoch + 1] == pytest.approx(position)


def test_batch_runs_diverge_exactly_above_the_limit(embedded):
    design = np.column_stack((X, np.ones(len(X))))
    steepest = np.linalg.eigvalsh(2 * design.T @ design / len(X))[-1]
    for scaling, curvature in (("on", 2), ("off", steepest)):
        rules = embedded["scalings"][scaling]["solvers"]["batch"]["rules"]
        assert rules["plain"]["limit"] == pytest.approx(2 / curvature)
        for rule in (rules["plain"], rules["momentum"], rules["nesterov"]):
            above = [run["rate"] > rule["limit"] for run in rule["runs"]]
            assert [run["diverged"] for run in rule["runs"]] == above
            assert any(above)


def test_every_choice_offers_rates_from_slow_to_good(embedded):
    least = np.mean((np.polyval(np.polyfit(X, Y, 1), X) - Y) ** 2)
    assert embedded["best"]["loss"] == pytest.approx(least)
    for solver in embedded["scalings"]["on"]["solvers"].values():
        for rule in solver["rules"].values():
            rates = [run["rate"] for run in rule["runs"]]
            assert rates == sorted(set(rates))
            ends = [numbers(run["losses"], 1)[-1, 0] for run in rule["runs"]]
            assert np.nanmin(ends) < 1.5 * least < 2 * ends[0]


@pytest.mark.parametrize("offset", [0.0, 2.0, -2000.0])
def test_contours_join_lines_of_equal_loss(offset):
    x = X - X.mean() + offset
    slope, intercept = np.polyfit(x, Y, 1)
    bowl = Bowl(x.mean(), x.var(), slope, intercept, Y.std())
    view = bowl.view(square=False)
    for point in ((0, 0), (slope, intercept)):
        assert ((view[:, 0] < point) & (point < view[:, 1])).all()
    for shares in bowl.contours(view):
        lines = view[:, 0] + shares * np.ptp(view, axis=1)
        losses = np.mean((lines[:, :1] * x + lines[:, 1:] - Y) ** 2, axis=1)
        assert losses == pytest.approx(losses[0], rel=1e-6)
