"""Cross-validation, paths and standard errors. Peers run at scikit-learn's tolerance."""

import signal
import sys
from contextlib import suppress
from importlib import import_module

import numpy as np

import downslope as ds
from benchmarks import data
from benchmarks.race import Outcome, Unavailable, best_again, best_time, in_child, race, timed

# What a first call may spend on importing, compiling or starting its workers.
WARMING_SECONDS = 4


def against(ours, peers, compare, outsiders=None):
    """`peers` maps names to calls, and `compare` writes the note.

    `outsiders` may take minutes, so they join the race only if a trial run shows they could win.
    """
    our_time, mine = best_time(ours)
    finishers, outsiders = [], outsiders or {}
    for name, call in (peers | outsiders).items():
        limit = WARMING_SECONDS + (min(finishers)[0] if finishers else 60)
        if name in outsiders and not list(in_child(_trial, call, limit)):
            print(f"  {name}: no answer within {limit:.2g} s", file=sys.stderr)
            continue
        try:
            seconds, theirs = timed(call)
        except ImportError as error:
            print(f"  {name}: not installed ({error.name})", file=sys.stderr)
            continue
        seconds = best_again(call, seconds) if seconds < limit else seconds
        print(f"  {name}: {seconds:.3g} s; {compare(mine, theirs)}", file=sys.stderr)
        finishers.append((seconds, name, compare(mine, theirs)))
    if not finishers:
        raise Unavailable("no peer is installed")
    return Outcome(our_time, *min(finishers))


def _trial(call, limit):
    signal.setitimer(signal.ITIMER_REAL, limit)
    with suppress(ImportError):
        call()
    yield True


def fitting(module, name, X, y, **options):
    return lambda: getattr(import_module(module), name)(**options).fit(X, y)


def same(attribute):
    def compare(ours, theirs):
        mine, other = getattr(ours, attribute), getattr(theirs, attribute)
        name = attribute.rstrip("_")
        return (
            f"same {name}"
            if np.isclose(mine, other, 1e-9, 0)
            else f"{name} {mine:.3g}, {other:.3g}"
        )

    return compare


def searching(name, X, y, variants, outsiders=None, **shared):
    peers = {
        label: fitting("sklearn.linear_model", name, X, y, **shared, **options)
        for label, options in variants.items()
    }
    return against(fitting("downslope", name, X, y, **shared), peers, same("alpha_"), outsiders)


BY_JOBS = {"scikit-learn, folds in parallel": {"n_jobs": -1}, "scikit-learn": {}}


@race("LassoCV, 50k × 500, 100 alphas, 5 folds")
def lasso_cv():
    X, y = data.problem("numbers", 50_000, 500, n_active=50)
    # celer's LassoCV does not run with this scikit-learn.
    grid = {"n_alphas": 100, "cv": 5}
    outsiders = {
        "glum": fitting(
            "glum", "GeneralizedLinearRegressorCV", X, y, **grid, l1_ratio=1, min_alpha_ratio=1e-3
        ),
    }
    return searching("LassoCV", X, y, BY_JOBS, outsiders)


@race("ElasticNetCV, 50k × 500, 100 alphas, 5 folds")
def elastic_net_cv():
    return searching("ElasticNetCV", *data.problem("numbers", 50_000, 500, n_active=50), BY_JOBS)


def ridge_cv(n_rows, n_columns, **options):
    X, y = data.problem("numbers", n_rows, n_columns)
    return searching("RidgeCV", X, y, {"scikit-learn": {}}, **options)


@race("RidgeCV, leave-one-out, 200k × 100, 3 alphas")
def ridge_cv_default():
    return ridge_cv(200_000, 100)


@race("RidgeCV, leave-one-out, 50k × 500, 25 alphas")
def ridge_cv_many():
    return ridge_cv(50_000, 500, alphas=np.geomspace(1e-2, 1e4, 25))


@race("RidgeCV, leave-one-out, 1k × 20k, 25 alphas")
def ridge_cv_wide():
    return ridge_cv(1_000, 20_000, alphas=np.geomspace(1e-2, 1e6, 25))


@race("RidgeCV, leave-one-out, 1k × 400, 3 alphas")
def ridge_cv_small():
    return ridge_cv(1_000, 400)


def logistic_cv(X, y, newton="newton-cholesky"):
    shared = {"scoring": "neg_log_loss", "l1_ratios": (0,)}
    peers = {
        f"scikit-learn `{solver}`{', folds in parallel' * (n_jobs < 0)}": fitting(
            "sklearn.linear_model",
            "LogisticRegressionCV",
            X,
            y,
            **shared,
            solver=solver,
            n_jobs=n_jobs,
            use_legacy_attributes=False,
        )
        for solver in (newton, "lbfgs")
        for n_jobs in (-1, 1)
    }
    return against(fitting("downslope", "LogisticRegressionCV", X, y, **shared), peers, same("C_"))


@race("LogisticRegressionCV, 100k × 100, 10 Cs, 5 folds")
def logistic_cv_tall():
    return logistic_cv(*data.problem("binary", 100_000, 100))


@race("LogisticRegressionCV, 500 × 10, ten classes")
def logistic_cv_small():
    return logistic_cv(*data.problem("classes", 500, 10))


@race("LogisticRegressionCV, sparse 20k × 50k")
def logistic_cv_sparse():
    return logistic_cv(*data.documents(20_000, 50_000, 50), "newton-cg")


@race("Lasso path, 1k × 20k, 100 alphas down to 1/100")
def wide_lasso_path():
    X, y = data.problem("numbers", 1_000, 20_000, n_active=50)
    X, y = np.asfortranarray(X - X.mean(axis=0)), y - y.mean()
    model = ds.Lasso(fit_intercept=False)
    alphas = ds.regularisation_path(model, X, y, eps=0.01).alphas

    def objectives(coef):
        return np.mean((coef @ X.T - y) ** 2, axis=1) / 2 + alphas * np.abs(coef).sum(axis=1)

    def compare(ours, theirs):
        gaps = objectives(theirs[1].T) / objectives(ours.coef) - 1
        assert gaps.min() > -1e-7, "a peer found a lower objective than Downslope"
        return f"the peer ends up to {gaps.max():.0e} above"

    def celer():
        return import_module("celer").celer_path(X, y, "lasso", alphas=alphas, tol=1e-4)

    def scikit_learn():
        return import_module("sklearn.linear_model").lasso_path(X, y, alphas=alphas)

    def ours():
        return ds.regularisation_path(model, X, y, alphas=alphas)

    return against(ours, {"celer": celer}, compare, {"scikit-learn": scikit_learn})


def with_summary(kind, model, peer):
    X, y = data.problem(kind, 1_000_000, 50)
    with_ones = np.column_stack((np.ones(len(X)), X))

    def theirs():
        options = {} if peer == "OLS" else {"disp": 0}
        fitted = getattr(import_module("statsmodels.api"), peer)(y, with_ones).fit(**options)
        return fitted.bse, fitted.pvalues, fitted.conf_int()

    def compare(summary, found):
        return f"errors differ by {np.abs(summary.standard_errors / found[0] - 1).max():.0e}"

    def ours():
        summary = model.fit(X, y).summary(X, y)
        str(summary)
        return summary

    return against(ours, {f"statsmodels `{peer}`": theirs}, compare)


@race("Least squares with summary, 1M × 50")
def least_squares_summary():
    return with_summary("numbers", ds.LinearRegression(), "OLS")


@race("Logistic with summary, 1M × 50")
def logistic_summary():
    return with_summary("binary", ds.LogisticRegression(C=np.inf), "Logit")
