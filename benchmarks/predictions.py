"""Predictions and scores beside scikit-learn's, for each kind of X."""

from functools import partial

import numpy as np
from scipy import sparse

import downslope as ds
from benchmarks import data
from benchmarks.race import RACES, Outcome, best_time


def mixed_frame(X):
    import pandas as pd

    frame = pd.DataFrame(X).add_prefix("x")
    return frame.astype(dict.fromkeys(frame.columns[::3], int))


def polars_frame(X):
    import polars as pl

    return pl.DataFrame(X, orient="row")


FORMS = {
    "an array": np.asarray,
    "CSR": lambda X: sparse.csr_array(X * (X > 0.5)),
    "pandas, a third integers": mixed_frame,
    "Polars": polars_frame,
}


def call(method, form, n_rows):
    from sklearn.linear_model import LogisticRegression as Theirs

    X, y = data.problem("binary", n_rows, 10)
    X = FORMS[form](X)
    models = [own.fit(X[:1000], y[:1000]) for own in (ds.LogisticRegression(), Theirs())]
    arguments = (X, y) if method == "score" else (X,)
    ours, peer = (best_time(partial(getattr(m, method), *arguments), 5, 0.2)[0] for m in models)
    return Outcome(ours, peer, "scikit-learn")


for method in ("predict_proba", "score"):
    for form in FORMS:
        for size, n_rows in (("100", 100), ("1M", 10**6)):
            RACES[f"Logistic `{method}`, {size} × 10, {form}"] = partial(call, method, form, n_rows)
