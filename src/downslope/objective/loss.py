"""A loss as a record: which formula, its parameters, and what targets it accepts."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError, OptionError
from downslope.objective.formulas import (
    GAMMA,
    HUBER,
    LOGISTIC,
    MULTINOMIAL,
    POISSON,
    QUANTILE,
    SQUARED,
    TWEEDIE,
    TWEEDIE_IDENTITY,
    tabulate,
)

_NAMES = {
    SQUARED: "squared",
    LOGISTIC: "logistic",
    MULTINOMIAL: "multinomial",
    POISSON: "Poisson",
    GAMMA: "gamma",
    TWEEDIE: "Tweedie",
    TWEEDIE_IDENTITY: "Tweedie",
    HUBER: "Huber",
    QUANTILE: "quantile",
}


class Loss(NamedTuple):
    """Make one with the constructors below. Kernels take it as it is.

    Attributes:
        kind: A code from `formulas`.
        n_scores: Scores a row: targets for squared loss, classes for multinomial, else 1.
        shape: Tweedie's power, Huber's epsilon or the quantile's level.
        scale: Huber's scale or the width of the quantile's rounding. Solvers set it.
    """

    kind: int
    n_scores: int = 1
    shape: float = 0.0
    scale: float = 0.0

    @classmethod
    def squared(cls, n_targets: int = 1) -> Loss:
        """(z − y)², summed over targets, so that each gets the gradient it would get alone."""
        return cls(SQUARED, n_targets)

    @classmethod
    def logistic(cls, n_classes: int = 2) -> Loss:
        """Cross-entropy: one score a row for two classes, else one for each class."""
        return cls(LOGISTIC) if n_classes == 2 else cls(MULTINOMIAL, n_classes)

    @classmethod
    def tweedie(cls, power: float, *, log_link: bool = True) -> Loss:
        """Half the Tweedie deviance: Poisson's at power 1 and gamma's at power 2."""
        if not np.isfinite(power) or 0 < power < 1:
            raise OptionError(f"The Tweedie power must be 0 or less, or 1 or more, not {power}.")
        kind = {1.0: POISSON, 2.0: GAMMA}.get(power, TWEEDIE) if log_link else TWEEDIE_IDENTITY
        return cls(kind, shape=float(power))

    @classmethod
    def huber(cls, epsilon: float = 1.35) -> Loss:
        """Squared within `epsilon` scales of the fit and linear beyond; the scale is learned."""
        if not 1 <= epsilon < np.inf:
            raise OptionError(f"Huber's epsilon must be 1 or more, not {epsilon}.")
        return cls(HUBER, shape=float(epsilon), scale=1.0)

    @classmethod
    def quantile(cls, level: float = 0.5) -> Loss:
        """The pinball loss, least at the quantile `level`."""
        if not 0 < level < 1:
            raise OptionError(f"The quantile must lie between 0 and 1, not {level}.")
        return cls(QUANTILE, shape=float(level))

    @property
    def name(self) -> str:
        return _NAMES[self.kind]

    @property
    def classifies(self) -> bool:
        return self.kind in (LOGISTIC, MULTINOMIAL)

    @property
    def has_log_link(self) -> bool:
        return self.kind in (POISSON, GAMMA, TWEEDIE)

    @property
    def can_separate(self) -> bool:
        """Whether the loss can keep falling as a score runs off to infinity."""
        return self.classifies or (self.has_log_link and self.shape < 2)

    @property
    def gives_true_curvature(self) -> bool:
        """Where a Tweedie loss may not be convex, its expected curvature stands in."""
        return self.kind != TWEEDIE_IDENTITY and (self.kind != TWEEDIE or 1 < self.shape < 2)

    @property
    def suits_newton(self) -> bool:
        """Whether its curvature is the true one, and changes smoothly."""
        return self.gives_true_curvature and self.kind not in (HUBER, QUANTILE)

    def derivatives(self, target: Floats, scores: Floats) -> Floats:
        """Each row's value, slope and curvature, as (3, rows). Not for multinomial loss."""
        out = np.empty((3, np.size(target)))
        target, scores = (np.array(own, dtype=np.float64).ravel() for own in (target, scores))
        tabulate(self, target, scores, out)
        return out

    def values(self, target: Floats, scores: Floats) -> Floats:
        """Each row's loss, for a loss with one score a row."""
        return np.asarray(self.derivatives(target, scores)[0])

    def mean(self, scores: Floats) -> Floats:
        """What (rows, scores) predict. For two classes, the probability of the second."""
        if self.kind == LOGISTIC:
            from scipy.special import expit

            return cast(Floats, expit(scores))
        if self.kind == MULTINOMIAL:
            # Class by class, since loops along short rows are slow.
            odds: Floats = scores.T.copy()
            odds -= odds.max(axis=0)
            np.exp(odds, out=odds)
            odds /= odds.sum(axis=0)
            return odds.T.copy()
        return np.exp(scores) if self.has_log_link else scores

    def score_of(self, mean: Floats) -> Floats:
        """The scores that predict `mean`: class shares for multinomial, else mean targets."""
        if self.kind == LOGISTIC:
            return np.log(mean) - np.log1p(-mean)
        if self.kind == MULTINOMIAL:
            return np.asarray(np.log(mean) - np.log(mean).mean())
        return np.log(mean) if self.has_log_link else mean

    def check_targets(self, target: Floats, name: str = "y") -> None:
        """Refuse the first target that lies outside the loss's range."""
        if not (self.has_log_link or self.kind == TWEEDIE_IDENTITY) or self.shape < 1:
            return
        outside = target <= 0 if self.shape >= 2 else target < 0
        if outside.any():
            row = int(outside.argmax())
            need = "be above 0" if self.shape >= 2 else "not be negative"
            raise DataError(
                f"{name} is {float(target.flat[row]):g} in row {row} (counting from 0), but for "
                f"{self.name} loss it must {need}."
            )
