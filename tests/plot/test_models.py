"""Plots of what a fitted model predicts, against other libraries' answers."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import metrics

import downslope as ds
from downslope import plot


def as_table(X, y):
    return {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}


def test_without_axes_a_figure_is_made(data):
    from matplotlib import pyplot

    ax = plot.loss(ds.LinearRegression(solver="batch").fit(*data))
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_the_fitted_line_lies_over_the_data(ax, data):
    x, y = data[0][:, 0], data[1]
    plot.fitted_line(ds.train({"x": x, "y": y}, "y", degree=2, test_size=0, penalty="none"), ax=ax)
    dots, line = (line.get_xydata().T for line in ax.lines)
    assert (dots == [x, y]).all()
    assert line[1] == pytest.approx(np.polyval(np.polyfit(x, y, 2), line[0]))


def test_many_rows_are_thinned_but_keep_the_worst_miss(ax):
    x = np.linspace(0, 1, 100_000)[:, None]
    y = np.where(np.arange(len(x)) == 4_321, 99.0, x[:, 0])
    model = ds.LinearRegression().fit(x, y)
    dots = plot.residuals(model, x, y, ax=ax).lines[0].get_ydata()
    assert len(dots) == 2_000 and dots.max() == pytest.approx((y - model.predict(x)).max())
    assert ax.texts[0].get_text() == "a sample of 2,000 of 100,000 rows"


def test_a_model_is_judged_on_the_table_it_is_given(ax, data):
    model, other = ds.train(as_table(*data), "y"), as_table(data[0][:30], data[1][:30])
    x, y = plot.predicted(model, other, ax=ax).lines[0].get_xydata().T
    assert (y == other["y"]).all() and x == pytest.approx(model.predict(other))


@pytest.mark.parametrize("is_table", [True, False])
def test_coefficients_are_per_standard_deviation_with_their_intervals(ax, data, is_table):
    X, y = data
    if is_table:
        plot.coefficients(ds.train(as_table(X, y), "y", test_size=0, penalty="none"), ax=ax)
    else:
        plot.coefficients(ds.LinearRegression().fit(X, y), X, y, ax=ax)
    fit = sm.OLS(y, sm.add_constant(X / X.std(axis=0))).fit()
    order = 1 + np.argsort(-np.abs(fit.params[1:]))
    assert ax.lines[1].get_xdata() == pytest.approx(fit.params[order])
    assert np.array(ax.collections[0].get_segments())[..., 0] == pytest.approx(
        fit.conf_int()[order]
    )


def test_an_effect_and_its_band_are_the_prediction_at_the_mean_row(ax, data):
    X, y = data
    shop = np.where(X[:, 2] > 13, "north", "south")
    model = ds.train(as_table(X, y) | {"c": shop}, "y", test_size=0, penalty="none")
    dots, line = (line.get_xydata().T for line in plot.effect(model, "b", ax=ax).lines)
    design = sm.add_constant(np.column_stack([X[:, :2], shop == "north"]))
    rows = np.tile(design.mean(axis=0), (line.shape[1], 1))
    rows[:, 2] = line[0]
    fit = sm.OLS(y, design).fit()
    expected, band = fit.get_prediction(rows), ax.collections[0].get_paths()[0].vertices
    assert line[1] == pytest.approx(expected.predicted_mean)
    assert np.sort(band[band[:, 0] == line[0, 5], 1]) == pytest.approx(expected.conf_int()[5])
    inside = np.isin(X[:, 1], dots[0])
    assert dots[1] - np.interp(dots[0], *line) == pytest.approx(fit.resid[inside])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_an_estimators_effect_is_its_prediction_at_the_mean_row(ax, data, store):
    X, y = data[0], data[1] > 11
    model = ds.LogisticRegression().fit(store(X), y)
    stops, chances = plot.effect(model, 1, store(X), ax=ax).lines[-1].get_xydata().T
    rows = np.tile(X.mean(axis=0), (len(stops), 1))
    rows[:, 1] = stops
    assert chances == pytest.approx(model.predict_proba(rows)[:, 1])


def test_missing_cells_are_a_level_of_an_effect(ax):
    cabin = np.array(["fore", None, "aft", None] * 50, object)
    y = np.array([1.0, 5.0, 2.0, 5.0] * 50)
    plot.effect(ds.train({"cabin": cabin, "y": y}, "y", penalty="none"), "cabin", ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["(missing)", "aft", "fore"]
    assert ax.lines[0].get_xdata() == pytest.approx([5, 2, 1])


def test_the_roc_curve_has_the_area_of_tied_scores(ax, data):
    X, y = data[0][:, :1].round(), np.where(data[1] > 11, "yes", "no")
    model = ds.LogisticRegression().fit(X, y)
    false, true = plot.roc(model, X, y, ax=ax).lines[0].get_xydata().T
    assert metrics.auc(false, true) == pytest.approx(metrics.roc_auc_score(y, X[:, 0]))


def test_calibration_groups_rows_by_tenths(ax, data):
    from sklearn.calibration import calibration_curve

    X, y = data[0], data[1] > 11
    model = ds.LogisticRegression(C=0.01).fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    expected = calibration_curve(y, chances, n_bins=10, strategy="quantile")[::-1]
    found = plot.calibration(model, X, y, ax=ax).lines[0].get_xydata().T
    assert found == pytest.approx(np.array(expected))


@pytest.mark.parametrize("n_classes", [3, 14])
def test_the_confusion_matrix_counts_every_row(ax, data, n_classes):
    X, y = data[0], data[1].argsort().argsort() * n_classes // 200
    model = ds.LogisticRegression().fit(X, y)
    counts = [int(text.get_text()) for text in plot.confusion(model, X, y, ax=ax).texts[:-1]]
    assert sum(counts) == 200 and len(ax.get_xticks()) == min(n_classes, 10)
    if n_classes == 3:
        assert counts == metrics.confusion_matrix(y, model.predict(X)).ravel().tolist()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_drawn_as_they_are_written(ax, data):
    names = ["$\\frac{$", "</script><b>", "面積 \\$1"]
    X = pd.DataFrame(data[0], columns=names)
    plot.coefficients(ds.LinearRegression().fit(X, data[1]), ax=ax)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert set(names) <= set(ElementTree.fromstring(svg.getvalue()).itertext())
