"""Losses, paths of descent, and the choice of rates and penalties."""

import numpy as np
import pytest

import downslope as ds
from downslope import plot
from downslope.solvers import History


def drawn(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def diverged(X, y):
    with pytest.raises(ds.DivergenceError) as caught:
        ds.LinearRegression(learning_rate=5.0).fit(X, y)
    return caught.value


def test_loss_draws_both_histories_on_a_log_scale(ax, data):
    model = ds.LinearRegression(solver="batch", validation_fraction=0.2).fit(*data)
    assert plot.loss(model, ax=ax) is ax and ax.get_yscale() == "log"
    assert (drawn(ax, "training")[:, 1] == model.history_.loss).all()
    assert (drawn(ax, "validation")[:, 1] == model.history_.validation_loss).all()


def test_a_million_epochs_keep_their_spikes_in_few_points(ax):
    losses = 1 / np.arange(1.0, 1e6 + 1)
    losses[654_321] = 50
    points = drawn(plot.loss(History(losses, losses, losses), ax=ax), "training")
    assert len(points) < 2_000
    assert [654_322, 50] in points.tolist() and points[-1].tolist() == [1e6, 1e-6]


def test_huge_losses_have_short_ticks(ax):
    losses = np.array([1e11, 1e16])
    labels = plot.loss(History(losses, losses, losses), ax=ax).get_yticklabels()
    assert {"1e12", "1e16"} <= {label.get_text() for label in labels}


def test_a_function_that_goes_below_zero_keeps_a_linear_scale(ax):
    losses = np.array([3.0, 0.5, -1.0])
    assert plot.loss(History(losses, losses, losses), ax=ax).get_yscale() == "linear"


def test_a_diverged_run_does_not_flatten_those_it_is_compared_with(ax, data):
    good = ds.LinearRegression(learning_rate=0.1).fit(*data)
    plot.compare({"_good": good, 5: diverged(*data)}, ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["_good", "5 (diverged)"]
    assert ax.get_ylim()[1] <= 1e3 * good.history_.loss[0]


def test_rate_search_shows_every_trial_by_its_verdict(ax, data):
    model = ds.LinearRegression(learning_rate="search").fit(*data)
    plot.rate_search(model, ax=ax)
    for trial in model.rate_search_.trials:
        assert trial.rate in drawn(ax, str(trial.verdict))[:, 0]


@pytest.mark.parametrize("n_rows", [200, 50_000])
def test_contours_are_level_lines_of_the_mean_squared_error(ax, n_rows):
    rng = np.random.default_rng(1)
    x = rng.normal(3, 1, n_rows)
    y = 2 * x + 5 + rng.normal(size=n_rows)
    model = ds.LinearRegression(learning_rate=0.1, max_iter=8, tol=None).fit(x[:, None], y)
    plot.descent(model, x[:, None], y, ax=ax)
    best = np.polyfit(x, y, 1)
    assert drawn(ax, "optimum")[0] == pytest.approx(best)
    assert drawn(ax, "start").tolist() == [[0, 0]]
    assert drawn(ax, "end")[0] == pytest.approx([model.coef_[0], model.intercept_])
    rings = ax.collections[0].get_paths()
    assert len(rings) > 5
    for ring in rings:
        losses = np.array([np.mean((a * x + b - y) ** 2) for a, b in ring.vertices[::5]])
        excess = losses - np.mean((np.polyval(best, x) - y) ** 2)
        assert excess == pytest.approx(excess.mean(), rel=0.01 if n_rows == 200 else 0.1)


def test_one_parameter_descends_on_its_curve(ax, data):
    x, y = data[0][:, :1], data[1]
    model = ds.train({"x": x[:, 0], "y": y}, "y", intercept=False, learning_rate=0.2, test_size=0)
    slopes, losses = plot.descent(model, ax=ax).lines[0].get_xydata().T
    assert losses == pytest.approx(np.mean((x * slopes - y[:, None]) ** 2, axis=0))


def test_any_two_parameters_can_be_shown(ax, data):
    model = ds.LinearRegression(solver="batch").fit(*data)
    plot.descent(model, *data, parameters=["intercept", "x2"], ax=ax)
    assert drawn(ax, "end")[0] == pytest.approx([model.intercept_, model.coef_[2]])


@pytest.mark.parametrize(
    "model", [ds.LassoCV(alphas=8), ds.ElasticNetCV(alphas=8, l1_ratio=[0.2, 0.9])], ids=repr
)
def test_a_path_passes_through_the_chosen_fit_above_its_held_out_loss(ax, data, model):
    plot.regularisation_path(model.fit(*data), *data, ax=ax)
    assert dict(drawn(ax, "x0"))[model.alpha_] == pytest.approx(model.coef_[0], rel=1e-3)
    curve = drawn(ax.figure.axes[1], "mean ± standard error")
    assert curve[curve[:, 1].argmin(), 0] == model.alpha_


def test_the_penalty_curve_of_a_table_is_lowest_at_its_alpha(ax, data):
    model = ds.train({"a": data[0][:, 0], "y": data[1]}, "y", penalty="ridge")
    curve = drawn(plot.penalty_curve(model, ax=ax), "mean ± standard error")
    assert curve[curve[:, 1].argmin(), 0] == model.training.penalty.alpha


def test_learning_curves_end_at_the_scores_of_the_whole(ax, data):
    from sklearn.model_selection import cross_val_score

    plot.learning_curve(ds.LinearRegression(), *data, ax=ax)
    whole = cross_val_score(ds.LinearRegression(), *data).mean()
    assert drawn(ax, "held out")[-1] == pytest.approx([160, whole])
    model = ds.train({"a": data[0][:, 0], "y": data[1]}, "y", learning_curve=True)
    ax.clear()
    last = drawn(plot.learning_curve(model, ax=ax), "held out")[-1]
    assert last == pytest.approx([160, model.metrics["test"]["r2"]])


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (plot.rate_search, "learning_rate='search'"),
        (plot.penalty_curve, "LassoCV"),
        (plot.predicted, "needs X and y"),
        (plot.fitted_line, "needs X and y"),
        (plot.compare, "by label"),
        (lambda model: plot.loss(ds.Ridge()), "fitted"),
        (lambda model: plot.effect(model, 7, np.eye(3)), "no column 7"),
        (lambda model: plot.roc(model, np.eye(3), np.ones(3)), "predicts numbers"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(data, draw, cause):
    with pytest.raises(ds.OptionError, match=cause):
        draw(ds.LinearRegression().fit(*data))
