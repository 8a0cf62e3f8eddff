"""The regressors. Each docstring gives the objective; s is a row's weight and S their sum.

The parameters that all share are described on `LinearModel`.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from downslope.arrays import Floats, Mask
from downslope.errors import OptionError
from downslope.estimators.base import LinearModel, Shape
from downslope.estimators.design import answers_beside, by_partition
from downslope.estimators.metrics import d_squared, r_squared
from downslope.estimators.targets import read_numbers
from downslope.objective.loss import Loss
from downslope.objective.penalty import strength_per_mean, strength_per_sum
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.rows.sweeps.predict import predict_scores
from downslope.solvers.result import Result


class Regressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    """One number a row."""

    @by_partition
    def predict(self, X: Any, offset: Any = None) -> Floats:
        scores = self._scores(X, offset)
        means = self._fitted_loss.mean(scores)
        return means[:, 0] if np.ndim(self.coef_) == 1 else means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance that the model explains."""
        return r_squared(*answers_beside(self.predict, X, None, y, sample_weight))

    def _with_target(self, block: Block, y: Any) -> tuple[Block, Loss]:
        loss, target = self._loss(), read_numbers(y, "y", block.n_rows)
        loss.check_targets(target)
        return replace(block, target=target), loss

    def _shaped(self, coef: Floats, intercept: Floats, target_shape: Shape) -> tuple[Floats, Any]:
        return (coef, intercept) if target_shape else (coef[0], intercept[0])


class LeastSquares(Regressor):
    """y may have several columns. Each gets the coefficients that it would get alone."""

    def _loss(self) -> Loss:
        return Loss.squared()

    def _with_target(self, block: Block, y: Any) -> tuple[Block, Loss]:
        target = read_numbers(y, "y", block.n_rows, several=True)
        return replace(block, target=target), Loss.squared(target.size // len(target))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class LinearRegression(LeastSquares):
    """Ordinary least squares: Σ s·(y − x·w − b)²."""

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return 0.0, 0.0


@dataclass(eq=False, repr=False)
class Ridge(LeastSquares):
    """Σ s·(y − x·w − b)² + alpha·‖w‖²."""

    alpha: float = 1.0

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_sum(self.alpha, total_weight), 0.0


@dataclass(eq=False, repr=False)
class Lasso(LeastSquares):
    """Σ s·(y − x·w − b)² / 2S + alpha·‖w‖₁."""

    alpha: float = 1.0

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_mean(self.alpha, loss), 1.0


@dataclass(eq=False, repr=False)
class ElasticNet(LeastSquares):
    """Σ s·(y − x·w − b)² / 2S + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_mean(self.alpha, loss), self.l1_ratio


@dataclass(eq=False, repr=False, kw_only=True)
class GeneralisedLinearModel(Regressor):
    """Σ s·deviance / 2S + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)."""

    alpha: float = 1.0
    l1_ratio: float = 0.0

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_mean(self.alpha, loss), self.l1_ratio

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of the deviance that the model explains."""
        found = answers_beside(self._scores, X, offset, y, sample_weight)
        return d_squared(self._fitted_loss, self.n_jobs, *found)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "power", 1) > 0
        return tags


class PoissonRegressor(GeneralisedLinearModel):
    """For counts: the mean is exp(x·w + b + offset). For exposures, pass their logs as `offset`."""

    def _loss(self) -> Loss:
        return Loss.tweedie(1)


class GammaRegressor(GeneralisedLinearModel):
    """For amounts above 0 whose spread grows with their mean, which is exp(x·w + b + offset)."""

    def _loss(self) -> Loss:
        return Loss.tweedie(2)


@dataclass(eq=False, repr=False, kw_only=True)
class TweedieRegressor(GeneralisedLinearModel):
    """For a variance that grows as mean ** power. Between 1 and 2 it allows amounts and zeros.

    `link` is "log" or "identity"; "auto" takes the log for a power above 0.
    """

    power: float = 0.0
    link: str = "auto"

    def _loss(self) -> Loss:
        if self.link not in ("auto", "identity", "log"):
            raise OptionError(f"link must be 'auto', 'identity' or 'log', not {self.link!r}.")
        log_link = self.link == "log" or (self.link == "auto" and self.power > 0)
        if self.power == 0 and not log_link:
            return Loss.squared()
        return Loss.tweedie(self.power, log_link=log_link)


@dataclass(eq=False, repr=False, kw_only=True)
class HuberRegressor(Regressor):
    """Σ s·(σ + σ·H((y − x·w − b)/σ)) + alpha·(2·l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²).

    H is squared up to `epsilon` and linear beyond. The learned σ is `scale_`. For rows in memory,
    `outliers_` says which lie on the linear part.
    """

    epsilon: float = 1.35
    alpha: float = 1e-4
    l1_ratio: float = 0.0

    @property
    def scale_(self) -> float:
        return self._fitted_loss.scale

    def _loss(self) -> Loss:
        return Loss.huber(self.epsilon)

    def _describe_rows(self, rows: Rows, result: Result) -> None:
        self.__dict__.pop("outliers_", None)
        if rows.is_in_memory and rows.gpu is None:

            def outside(block: Block) -> Mask:
                scores = predict_scores(block, result.coef, result.intercept, self.n_jobs)
                misses: Floats = np.abs(scores[:, 0] - np.asarray(block.target))
                return misses > self.epsilon * self.scale_

            self.outliers_ = np.concatenate(list(rows.by_block(outside)))

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_sum(self.alpha, total_weight), self.l1_ratio


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(Regressor):
    """Σ s·pinball(y − x·w − b) / S + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)."""

    quantile: float = 0.5
    alpha: float = 1.0
    l1_ratio: float = 1.0

    def _loss(self) -> Loss:
        return Loss.quantile(self.quantile)

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_mean(self.alpha, loss), self.l1_ratio
