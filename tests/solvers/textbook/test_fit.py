"""At an automatic rate, every solver arrives: any loss, penalty, storage and rule."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import downslope as ds
from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.options import OPTIMIZERS
from tests.reference import LOSSES, Objective, draw_target
from tests.solvers.textbook.helpers import SOLVERS, line, problem, wide_sparse

PENALTIES = {"none": (0, 0, False), "ridge": (0, 0.02, False), "lasso": (0.03, 0, False)}
PENALTIES["positive net"] = (0.01, 0.01, True)
every_solver = pytest.mark.parametrize("solver", SOLVERS)


@cache
def case(loss, penalty, is_wide):
    rng = np.random.default_rng(3)
    X = wide_sparse() if is_wide else line(150)[0] * [1, 20, 0.3, 1] + [0, 100, 0, -4]
    facts = {"weights": rng.integers(0, 4, len(X)) * 1.0}
    if loss != "multinomial":
        facts["offsets"] = rng.normal(0, 0.2, len(X))
    y = draw_target(loss, X, rng)
    objective = Objective(loss, X, y, *PENALTIES[penalty], **facts)
    stored = sparse.csr_array if is_wide else np.asarray
    return problem(X, y, loss, *PENALTIES[penalty], stored, **facts), objective, objective.least()


def check(loss, penalty, is_wide, **options):
    own, objective, least = case(loss, penalty, is_wide)
    tol = 1e-3 if loss == "quantile" else 1e-7
    result = solve(own, Descent(tol=tol, **options))
    gap = objective.value(result.coef, result.intercept, result.loss.scale) / least - 1
    assert result.converged
    assert gap < 1.1 * tol
    assert gap - 0.2 * tol <= result.gap <= tol
    return result


@every_solver
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_penalty(loss, penalty, solver):
    check(loss, penalty, False, solver=solver)


@every_solver
@pytest.mark.parametrize("penalty", ["ridge", "positive net"])
@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "quantile"])
def test_wide_sparse_rows(loss, penalty, solver):
    check(loss, penalty, True, solver=solver)


@every_solver
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("loss", "is_wide"), [("squared", False), ("logistic", True)])
def test_every_rule(loss, is_wide, optimizer, solver):
    check(loss, "positive net", is_wide, solver=solver, optimizer=optimizer)


@every_solver
def test_l1_gives_exact_zeros(solver):
    exact = solve(case("squared", "lasso", True)[0], Descent()).coef
    assert np.array_equal(check("squared", "lasso", True, solver=solver).coef == 0, exact == 0)
    assert 0 < np.count_nonzero(exact) < exact.size - 20


@every_solver
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_several_targets(solver, fit_intercept):
    X, y = line()
    Y = np.column_stack((y, X[:, 0] - y))
    model = ds.Ridge(solver=solver, fit_intercept=fit_intercept, tol=1e-12).fit(X + 1, Y)
    exact = ds.Ridge(fit_intercept=fit_intercept).fit(X + 1, Y)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-4)


@every_solver
@pytest.mark.parametrize("n_levels", [5, 90])
def test_category_codes_in_several_blocks(solver, n_levels):
    rng = np.random.default_rng(0)
    X, y = line(900)
    codes = np.sort(rng.integers(-1, n_levels, (900, 1)), axis=0).astype(np.int32)
    y += np.sin(codes[:, 0])
    parts = np.split(np.arange(900), [100, 101, 600])
    blocks = [Block(X[rows], codes[rows], (n_levels,), target=y[rows]) for rows in parts]
    written_out = np.hstack((X, codes == np.arange(n_levels)))
    ones = np.ones(4 + n_levels)
    own = Problem(Rows(blocks), LOSSES["squared"], Penalty(0 * ones, 0.01 * ones))
    result = solve(own, Descent(solver=solver))
    assert Objective("squared", written_out, y, l2=0.01).gap(result.coef, result.intercept) < 2e-7


@every_solver
@pytest.mark.parametrize("by_target", [False, True])
@pytest.mark.parametrize(
    ("name", "target", "separator"),
    [
        ("california_housing.csv", "median_house_value", ","),
        ("diamonds.csv", "price", ","),
        ("winequality-red.csv", "quality", ";"),
    ],
)
def test_raw_real_columns(real_data, name, target, separator, by_target, solver):
    table = pd.read_csv(real_data / name, sep=separator).select_dtypes("number").dropna()
    table = table.sort_values(target) if by_target else table
    X, y = np.ascontiguousarray(table.drop(columns=target), float), table[target].to_numpy(float)
    design = np.column_stack((X, np.ones(len(X))))
    exact = 1 - np.linalg.lstsq(design, y)[1][0] / (len(y) * y.var())
    model = ds.LinearRegression(solver=solver).fit(X, y)
    assert model.converged_
    assert model.score(X, y) == pytest.approx(exact, abs=1e-6)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(-8, 8), st.integers(-1, 12)), min_size=4, max_size=4),
    st.sampled_from(SOLVERS),
    st.sampled_from(OPTIMIZERS),
    st.sampled_from(list(LOSSES)),
    st.booleans(),
    st.sampled_from([0.0, 0.01]),
)
def test_no_automatic_rate_diverges(units, solver, optimizer, loss, scale, l2):
    X = line(60)[0]
    y = draw_target(loss, X, np.random.default_rng(0))
    scales, offsets = 10.0 ** np.array(units).T
    descent = Descent(solver=solver, optimizer=optimizer, scale=scale, max_iter=30, tol=None)
    result = solve(problem(X * scales + offsets, y, loss, l2=l2), descent)
    assert result.n_iter == 30
    assert np.isfinite(result.coef).all()
    assert result.state.last_loss <= result.history.loss[0] * (
        1.1 if loss == "quantile" else 1 + 1e-9
    )


@every_solver
@settings(max_examples=25)
@given(units=st.lists(st.tuples(st.integers(-8, 8), st.integers(0, 9)), min_size=4, max_size=4))
def test_units_do_not_slow_it(solver, units):
    X, y = line()
    scales, offsets = 10.0 ** np.array(units).T
    model = ds.LinearRegression(solver=solver, max_iter=200).fit((X + offsets) * scales, y)
    np.testing.assert_allclose(
        model.coef_ * scales, ds.LinearRegression().fit(X, y).coef_, atol=3e-3
    )


@every_solver
def test_the_three_point_elastic_net(solver):
    x = np.array([-1.0, 0, 1])
    for seed in range(20):
        model = ds.ElasticNet(0.5, l1_ratio=0.3, solver=solver, random_state=seed).fit(
            x[:, None], x
        )
        assert model.coef_[0] == pytest.approx(0.508197, abs=1e-6 if solver == "batch" else 1e-3)


@every_solver
@pytest.mark.parametrize("estimator", [ds.LinearRegression, ds.HuberRegressor])
def test_timestamps(solver, estimator):
    t = 1.7e12 + np.linspace(0, 20_000, 24).round()
    model = estimator(solver=solver).fit(t[:, None], 0.002 * (t - t[0]))
    assert model.coef_[0] == pytest.approx(0.002, rel=1e-5)


@every_solver
def test_outliers_and_a_level_only_in_the_last_rows(solver):
    X, y = line(40_000, 40)
    X[:, 0] = np.arange(len(X)) >= len(X) - 3
    X[7, 1] = 3000
    model = ds.LinearRegression(solver=solver, max_iter=None if solver == "batch" else 40)
    exact = ds.LinearRegression().fit(X, y)
    assert model.set_params(tol=1e-6).fit(X, y).score(X, y) == pytest.approx(exact.score(X, y))


@every_solver
def test_poisson_with_a_raw_column(solver):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3000, (300, 1))
    y = rng.poisson(np.exp(0.002 * X[:, 0]))
    model = ds.PoissonRegressor(alpha=0, solver=solver).fit(X, y)
    assert Objective("poisson", X, y).gap(model.coef_, model.intercept_) < 2e-7


@every_solver
def test_the_identity_link_stays_positive(solver):
    X = np.linspace(0, 10, 80)[:, None]
    y = np.random.default_rng(0).poisson(0.5 + 3 * X[:, 0])
    model = ds.TweedieRegressor(power=1, link="identity", alpha=0)
    exact = model.fit(X, y).coef_
    np.testing.assert_allclose(model.set_params(solver=solver).fit(X, y).coef_, exact, rtol=1e-3)


@every_solver
def test_columns_that_decide_nothing_are_named(solver):
    X, y = line()
    with pytest.warns(ds.DataWarning) as caught:
        model = ds.LinearRegression(solver=solver).fit(np.c_[X, X[:, 0] + 2, np.ones(len(X))], y)
    constant, dependent = (str(warning.message) for warning in caught)
    assert "x5" in constant and "x0, x4" in dependent
    assert model.converged_ and model.coef_[5] == 0 and abs(model.coef_).max() < 10


@every_solver
def test_separation_is_named(solver):
    X, y = np.array([[0.0], [1e100]]), [0, 1]
    with pytest.warns(ds.DataWarning, match="Separation"):
        model = ds.LogisticRegression(C=np.inf, solver=solver, max_iter=200).fit(X, y)
    assert model.predict(X).tolist() == y and not model.converged_


@every_solver
@pytest.mark.parametrize("options", [{}, {"scale": False, "tol": None, "learning_rate": 0.01}])
def test_a_bad_cell_is_named(solver, options):
    X, y = line()
    X[17, 2] = np.nan
    with pytest.raises(ds.DataError, match="NaN in row 17, column 2"):
        ds.LinearRegression(solver=solver, **options).fit(X, y)


@every_solver
def test_a_constant_target_and_a_single_row(solver):
    X = line()[0]
    assert ds.Ridge(solver=solver).fit(X, np.full(len(X), 0.1)).predict(X) == pytest.approx(0.1)
    with pytest.warns(ds.DataWarning):
        assert ds.LinearRegression(solver=solver).fit(X[:1], [3.0]).intercept_ == 3
