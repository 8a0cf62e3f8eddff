"""Objectives and their optima, written apart from the library so that tests can judge it."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from downslope.objective import Loss

LOSSES = {
    "squared": Loss.squared(),
    "logistic": Loss.logistic(),
    "multinomial": Loss.logistic(3),
    "poisson": Loss.tweedie(1),
    "gamma": Loss.tweedie(2),
    "tweedie": Loss.tweedie(1.5),
    "huber": Loss.huber(1.35),
    "quantile": Loss.quantile(0.3),
}


def draw_target(loss, X, rng):
    """Targets that depend on half of the standardised columns."""
    spread = X.std(axis=0)
    standard = (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
    truth = rng.normal(size=(X.shape[1], 3)) * (np.arange(X.shape[1]) % 2 == 0)[:, None]
    scores = standard @ truth / np.sqrt(X.shape[1])
    z = scores[:, 0].clip(-4, 4)
    if loss == "logistic":
        return (rng.random(len(z)) < special.expit(z)).astype(float)
    if loss == "multinomial":
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(float)
    if loss in ("poisson", "tweedie"):
        return rng.poisson(np.exp(z)).astype(float)
    if loss == "gamma":
        return rng.gamma(3, np.exp(z) / 3)
    return 2 + z + rng.standard_t(4, len(z))


def row_losses(loss, y, scores, scale=1.0):
    """Each row's loss, and its slope in each score."""
    if loss == "multinomial":
        chosen = np.eye(scores.shape[1])[y.astype(int)]
        logs = special.log_softmax(scores, axis=1)
        return -(chosen * logs).sum(axis=1), np.exp(logs) - chosen
    z = scores[:, 0]
    r, mean = z - y, np.exp(z.clip(max=300))
    if loss == "squared":
        value, slope = r**2, 2 * r
    elif loss == "logistic":
        value, slope = np.logaddexp(0, z) - y * z, special.expit(z) - y
    elif loss == "poisson":
        value, slope = special.xlogy(y, y) - y * z - y + mean, mean - y
    elif loss == "gamma":
        value, slope = y / mean + z - np.log(y) - 1, 1 - y / mean
    elif loss == "tweedie":
        value = 2 * mean**0.5 + 2 * y / mean**0.5 - 4 * y**0.5
        slope = mean**0.5 - y / mean**0.5
    elif loss == "huber":
        value = scale + 2 * scale * special.huber(1.35, r / scale)
        slope = 2 * (r / scale).clip(-1.35, 1.35)
    else:
        value, slope = np.maximum(-0.3 * r, 0.7 * r), np.where(r < 0, -0.3, 0.7)
    return value, slope[:, None]


@dataclass
class Objective:
    loss: str
    X: np.ndarray
    y: np.ndarray
    l1: np.ndarray | float = 0.0
    l2: np.ndarray | float = 0.0
    positive: bool = False
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None
    fit_intercept: bool = True

    def __post_init__(self):
        n, d = self.X.shape
        weights = np.ones(n) if self.weights is None else self.weights
        self.shares = weights / weights.sum()
        self.base = np.zeros(n) if self.offsets is None else self.offsets
        self.l1, self.l2 = np.broadcast_to(self.l1, d), np.broadcast_to(self.l2, d)

    def value(self, coef, intercept, scale=1.0):
        coef = np.atleast_2d(coef)
        scores = self.X @ coef.T + intercept + self.base[:, None]
        penalty = (self.l1 * np.abs(coef) + self.l2 * coef**2 / 2).sum()
        return self.shares @ row_losses(self.loss, self.y, scores, scale)[0] + penalty

    def gap(self, coef, intercept, scale=1.0):
        least = self.least()
        return (self.value(coef, intercept, scale) - least) / least

    def least(self):
        if self.loss == "quantile":
            return self._least_quantile()
        # L-BFGS-B on standardised columns, with each coefficient split into two positive parts.
        centre = self.shares @ self.X * self.fit_intercept
        spread = np.sqrt(self.shares @ (self.X - centre) ** 2)
        spread[spread < 1e-14] = 1
        standard = (self.X - centre) / spread
        l1, l2 = self.l1 / spread, self.l2 / spread**2
        k = int(self.y.max()) + 1 if self.loss == "multinomial" else 1
        size = k * len(spread)

        def value_and_gradient(x):
            up, down = x[:size].reshape(k, -1), x[size : 2 * size].reshape(k, -1)
            coef, scale = up - down, np.exp(x[-1])
            scores = standard @ coef.T + x[2 * size : -1] + self.base[:, None]
            values, slopes = row_losses(self.loss, self.y, scores, scale)
            gradient = (slopes.T * self.shares) @ standard + l2 * coef
            by_scale = scale * (1 - self.shares @ slopes[:, 0] ** 2 / 4) * (self.loss == "huber")
            parts = (l1 + gradient).ravel(), (l1 - gradient).ravel(), self.shares @ slopes, by_scale
            penalty = (l1 * (up + down) + l2 * coef**2 / 2).sum()
            return self.shares @ values + penalty, np.hstack(parts)

        bounds = [(0, None)] * size + [(0, 0 if self.positive else None)] * size
        bounds += [(None, None) if self.fit_intercept else (0, 0)] * k + [(-30, 30)]
        options = {"ftol": 0, "gtol": 1e-13, "maxiter": 20_000, "maxfun": 40_000, "maxcor": 30}
        start = np.zeros(len(bounds))
        return optimize.minimize(
            value_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options
        ).fun

    def _least_quantile(self):
        """The dual programme: the most of u·y − conjugate penalty, for u between the two slopes."""
        y, shares = self.y - self.base, self.shares
        n = len(y)
        if not self.l2.any():
            ones, rows = np.ones((n, 1)) * self.fit_intercept, sparse.eye(n)
            equalities = sparse.hstack(
                [self.X, -self.X * (not self.positive), ones, -ones, rows, -rows]
            )
            costs = np.hstack([self.l1, self.l1, 0, 0, 0.3 * shares, 0.7 * shares])
            return optimize.linprog(costs, A_eq=equalities, b_eq=y).fun

        def negated(u):
            pull = self.X.T @ (shares * u)
            coef = np.maximum(pull - self.l1, 0) - np.maximum(-pull - self.l1, 0) * (
                not self.positive
            )
            coef /= self.l2
            return n * (self.l2 @ coef**2 / 2 - shares * u @ y), n * shares * (self.X @ coef - y)

        balance = optimize.LinearConstraint(n * shares[None] * self.fit_intercept, 0, 0)
        found = optimize.minimize(
            negated,
            np.zeros(n),
            jac=True,
            bounds=[(-0.7, 0.3)] * n,
            constraints=[balance] if self.fit_intercept else [],
            method="SLSQP",
            options={"ftol": 1e-14, "maxiter": 1000},
        )
        return -found.fun / n
