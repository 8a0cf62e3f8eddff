"""What `score` returns. scikit-learn's own metrics spend most of their time on checks."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from downslope.arrays import Floats, Indices
from downslope.errors import DataError
from downslope.estimators.scores import in_slabs
from downslope.estimators.targets import read_labels, read_numbers, read_weights
from downslope.objective.loss import Loss


def r_squared(predicted: Floats, y: Any, sample_weight: Any) -> float:
    """The mean over the targets."""
    predicted = np.reshape(predicted, (len(predicted), -1))
    n_rows, n_targets = predicted.shape
    target = read_numbers(y, "y", n_rows, several=True).reshape(n_rows, -1)
    if target.shape[1] != n_targets:
        raise DataError(f"y has {target.shape[1]} columns, but the model predicts {n_targets}.")
    if n_rows < 2:
        warnings.warn("R² needs two rows or more.", UndefinedMetricWarning, stacklevel=3)
        return np.nan
    weights, total = read_weights(sample_weight, n_rows), 0.0
    for own, its_predicted in zip(target.T, predicted.T, strict=True):
        missed = _sum_of_squares(own - its_predicted, weights)
        spread = _sum_of_squares(own - _mean(own, weights), weights)
        # A constant target scores 1 if it is predicted and otherwise 0.
        total += 1.0 - missed / spread if spread else not missed
    return float(total / n_targets)


def d_squared(loss: Loss, n_jobs: int | None, scores: Floats, y: Any, sample_weight: Any) -> float:
    target = read_numbers(_flat(y), "y", len(scores))
    weights = read_weights(sample_weight, len(scores))
    loss.check_targets(target)
    ours = _mean(in_slabs(loss.values, n_jobs, target, scores), weights)
    if not np.ptp(target if weights is None else target[weights > 0]):
        # As with R², a constant target scores 1 if it is predicted and otherwise 0.
        return float(ours < 1e-12)
    plain = np.broadcast_to(loss.score_of(np.array(_mean(target, weights))), len(target))
    baseline = _mean(in_slabs(loss.values, n_jobs, target, plain), weights)
    return float(1.0 - np.divide(ours, baseline))


def accuracy(classes: NDArray[Any], predicted: Indices, y: Any, sample_weight: Any) -> float:
    """`predicted` holds places in `classes`."""
    labels, codes = read_labels(_flat(y), len(predicted))
    listed, known = labels.tolist(), classes.tolist()
    if isinstance(listed[0], str) != isinstance(known[0], str):
        raise DataError(f"y has labels such as {listed[0]!r}, but the classes are {known[:8]}.")
    if listed != known:
        places = {label: place for place, label in enumerate(listed)}
        predicted = np.array([places.get(label, -1) for label in known])[predicted.astype(np.intp)]
    is_right, weights = predicted == codes, read_weights(sample_weight, len(codes))
    return np.count_nonzero(is_right) / len(codes) if weights is None else _mean(is_right, weights)


def _flat(y: Any) -> Any:
    """A column as a vector, without the warning that fitting gives."""
    return np.ravel(y) if getattr(y, "shape", ())[1:] == (1,) else y


def _mean(values: NDArray[Any], weights: Floats | None) -> float:
    if weights is None:
        return float(values.sum() / len(values))
    return float((values * weights).sum() / weights.sum())


def _sum_of_squares(values: Floats, weights: Floats | None) -> float:
    """Not by BLAS, whose threads `n_jobs` would not govern here."""
    return float(np.einsum("i,i", values, values if weights is None else values * weights))
