"""Logistic regression, for two classes or many."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from downslope.arrays import Floats
from downslope.checks import is_finite
from downslope.errors import DataError, OptionError
from downslope.estimators.base import LinearModel, Shape
from downslope.estimators.design import answers_beside, by_partition
from downslope.estimators.metrics import accuracy
from downslope.estimators.scores import highest, in_slabs
from downslope.estimators.targets import read_labels
from downslope.objective.loss import Loss
from downslope.objective.penalty import strength_from_inverse
from downslope.rows.blocks.block import Block
from downslope.rows.devices import beside, class_totals


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """One class a row."""

    class_weight: Any = None

    @by_partition
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds of the second class, or with more classes a score for each."""
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        places, classes = self._places(X, offset), np.asarray(self.classes_)
        # A GPU holds no text.
        classes = beside(places, classes) if classes.dtype.kind in "biuf" else classes
        return cast(NDArray[Any], classes.take(beside(classes, places.astype(np.intp, copy=False))))

    @by_partition
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        scores = self._scores(X, offset)
        mean = _both_probabilities if scores.shape[1] == 1 else self._fitted_loss.mean
        return cast(Floats, in_slabs(mean, self.n_jobs, scores))

    @by_partition
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        return cast(Floats, in_slabs(_log_probabilities, self.n_jobs, self._scores(X, offset)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        if type(self).predict is not Classifier.predict:  # A user's subclass has its own rule.
            return float(super().score(X, y, sample_weight))
        found = answers_beside(self._places, X, None, y, sample_weight)
        return accuracy(np.asarray(self.classes_), *found)

    def _places(self, X: Any, offset: Any = None) -> Any:
        """Where in `classes_` each row's likeliest is; for two classes, as a mask."""
        scores = self._scores(X, offset)
        if scores.shape[1] == 1:
            return scores[:, 0] > 0
        return in_slabs(highest, self.n_jobs, scores)

    @available_if(lambda self: self._is_one_fit)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from one more batch of a stream. The first call must list all the `classes`."""
        known = getattr(self, "classes_", None)
        if classes is not None and not (known is not None and np.array_equal(classes, known)):
            given = read_labels(classes, len(classes))[0]
            if len(given) < 2:
                raise DataError(f"classes must list two or more, not {given.tolist()}.")
            if known is not None and not np.array_equal(given, known):
                raise DataError(f"classes is {given.tolist()}, but it was {known.tolist()}.")
            known = given
        if known is None:
            raise OptionError("The first call to partial_fit must list all the classes.")
        self._new_classes = known
        super().partial_fit(X, y, sample_weight, offset)
        self.classes_: NDArray[Any] = known
        return self

    def _loss(self) -> Loss:
        return Loss.logistic()

    def _with_target(self, block: Block, y: Any) -> tuple[Block, Loss]:
        classes, codes = read_labels(y, block.n_rows)
        target, weights, present = codes.astype(np.float64), block.weights, classes
        if self.class_weight is not None:
            weights = self._weighted_by_class(classes, codes.astype(np.intp), weights)
        if weights is not None:
            present = classes[class_totals(target, weights, len(classes)) > 0]
        if len(present) < 2:
            raise DataError(
                f"y has only one class, {present.tolist()}, among the rows that carry weight. "
                "A classifier needs two or more."
            )
        self._new_classes = classes
        return replace(block, target=target, weights=weights), Loss.logistic(len(classes))

    def _with_more_targets(self, block: Block, y: Any, *, trains: bool) -> tuple[Block, Loss]:
        classes, weights = self._new_classes, block.weights
        labels, codes = read_labels(y, block.n_rows)
        places = {label: place for place, label in enumerate(classes.tolist())}
        try:
            known = np.array([places[label] for label in labels.tolist()])
        except KeyError as error:
            raise DataError(f"The label {error} is not among the classes {list(places)}.") from None
        codes = beside(codes, known)[codes.astype(np.intp)]
        if trains and self.class_weight is not None:
            if isinstance(self.class_weight, str):
                raise OptionError(
                    "A batch cannot be 'balanced': give class_weight as a dictionary."
                )
            weights = self._weighted_by_class(classes, codes, weights)
        block = replace(block, target=codes.astype(np.float64), weights=weights)
        return block, Loss.logistic(len(classes))

    def _shaped(self, coef: Floats, intercept: Floats, target_shape: Shape) -> tuple[Floats, Any]:
        # Set only now, so that a fit that fails leaves the earlier model whole.
        self.classes_ = self._new_classes
        return coef, intercept

    def _weighted_by_class(self, classes: Any, codes: Any, weights: Floats | None) -> Floats:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = class_totals(codes, weights, len(classes))
            per_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        elif isinstance(self.class_weight, dict):
            per_class = _named_weights(self.class_weight, classes.tolist())
        else:
            raise OptionError(
                f"class_weight must be None, 'balanced' or a dictionary, not {self.class_weight!r}."
            )
        found: Floats = beside(codes, per_class)[codes]
        return found if weights is None else found * beside(codes, weights)


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(Classifier):
    """C·Σ s·cross-entropy + l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2, multinomial past two classes.

    `C=np.inf` means no penalty. `class_weight`, "balanced" or a dictionary from label to weight,
    multiplies the rows' weights s. The other parameters are described on `LinearModel`.
    """

    C: float = 1.0
    l1_ratio: float = 0.0

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_from_inverse(self.C, total_weight), self.l1_ratio


def _named_weights(given: dict[Any, Any], labels: list[Any]) -> Floats:
    """As in scikit-learn, a class may be left out or a label absent, but not both at once."""
    left_out = [label for label in labels if label not in given]
    if left_out and len(labels) - len(left_out) < len(given):
        raise OptionError(
            f"class_weight does not match y: it names {list(given)}, but not {left_out}."
        )
    weights = [given.get(label, 1.0) for label in labels]
    if not all(is_finite(weight) and weight >= 0 for weight in weights):
        raise OptionError("Each class_weight must be a finite number, 0 or more.")
    return np.array(weights, dtype=np.float64)


def _both_probabilities(log_odds: Floats) -> Floats:
    """Each from its own odds, so that a tiny probability is not left to 1 − p."""
    with np.errstate(over="ignore", divide="ignore"):
        odds = np.exp(log_odds)
        return np.concatenate((1 / (1 + odds), 1 / (1 + 1 / odds)), axis=1)


def _log_probabilities(scores: Floats) -> Floats:
    if scores.shape[1] == 1:
        return cast(Floats, log_expit(np.hstack((-scores, scores))))
    behind: Floats = scores - scores.max(axis=1, keepdims=True)
    behind -= np.log(np.exp(behind).sum(axis=1, keepdims=True))
    return behind
