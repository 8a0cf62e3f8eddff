"""The value, slope and curvature of each loss, as functions of one row's score z.

Every loss is shifted so that a perfect fit is 0. Kernels choose one by an integer code, because
a kernel that takes a function as an argument misses the disk cache.
"""

import math
from typing import Any

from downslope.compiled import inner, kernel

SQUARED, LOGISTIC, MULTINOMIAL, POISSON, GAMMA, TWEEDIE, TWEEDIE_IDENTITY, HUBER, QUANTILE = range(
    9
)

Derivatives = tuple[float, float, float]


@inner
def squared(y: float, z: float) -> Derivatives:
    return (z - y) * (z - y), 2.0 * (z - y), 2.0


@inner
def logistic(y: float, z: float) -> Derivatives:
    """y is 0 or 1. Working with the margin keeps tiny probabilities exact on either side."""
    sign = 1.0 - 2.0 * y
    error = sign * z
    small = math.exp(-abs(z))
    large = 1.0 / (1.0 + small)
    wrong = error > 0.0
    value = math.log1p(small) + (error if wrong else 0.0)
    return value, sign * (large if wrong else small * large), small * large * large


@inner
def poisson(y: float, z: float) -> Derivatives:
    mean = math.exp(z)
    log_ratio = math.log(y) - z if y > 0.0 else 0.0
    return y * log_ratio + mean - y, mean - y, mean


@inner
def gamma(y: float, z: float) -> Derivatives:
    log_ratio = math.log(y) - z
    ratio = math.exp(log_ratio)
    return ratio - log_ratio - 1.0, 1.0 - ratio, ratio


@inner
def tweedie(y: float, z: float, power: float) -> Derivatives:
    """Half the deviance under a log link, for powers other than 1 and 2."""
    one, two = 1.0 - power, 2.0 - power
    from_mean, from_target = math.exp(two * z), y * math.exp(one * z)
    perfect = math.pow(y, two) / (one * two) if y > 0.0 else 0.0
    # Outside powers 1 to 2 the loss is not convex; the expected curvature stays positive.
    curvature = two * from_mean - one * from_target if 1.0 < power < 2.0 else from_mean
    return from_mean / two - from_target / one + perfect, from_mean - from_target, curvature


@inner
def tweedie_identity(y: float, z: float, power: float) -> Derivatives:
    """The same deviance where the score is the mean itself, with its expected curvature."""
    if not z > 0.0:
        return math.inf, 0.0, 0.0
    if power == 1.0:
        value, slope, _ = poisson(y, math.log(z))
    elif power == 2.0:
        value, slope, _ = gamma(y, math.log(z))
    else:
        value, slope, _ = tweedie(y, math.log(z), power)
    return value, slope / z, math.pow(z, -power)


@inner
def huber(y: float, z: float, epsilon: float, scale: float) -> Derivatives:
    """scale + scale·H((z − y)/scale), which is convex in the score and the scale together."""
    residual = (z - y) / scale
    if abs(residual) <= epsilon:
        return scale * (1.0 + residual * residual), 2.0 * residual, 2.0 / scale
    value = scale * (1.0 + epsilon * (2.0 * abs(residual) - epsilon))
    # The true curvature is 0 here. A trace of it keeps steps finite when few rows are inliers.
    trace = 1e-4 * epsilon / abs(z - y)
    return value, math.copysign(2.0 * epsilon, residual), trace


@inner
def quantile(y: float, z: float, level: float, width: float) -> Derivatives:
    """The pinball loss, with its corner rounded over `width`.

    Pinball loss is the largest u·(y − z) for u between level − 1 and level. Adding a log barrier
    on u gives this closed form, whose minimisers are an interior-point method's central path:
    each has a duality gap below width/2.
    """
    residual = y - z
    tilt = level - 0.5
    if width == 0.0:
        side = math.copysign(0.5, residual) if residual != 0.0 else -tilt
        return (tilt + side) * residual, -tilt - side, 0.0
    radius = math.sqrt(residual * residual + width * width)
    side = 0.5 * residual / (radius + width)
    barrier = 0.5 * width * math.log(2.0 * width / (radius + width))
    curvature = 0.5 * width / (radius * (radius + width))
    return (tilt + side) * residual + barrier, -tilt - side, curvature


@inner
def derivatives(loss: Any, y: float, z: float) -> Derivatives:
    """The value, slope and curvature of any loss that takes its scores one at a time."""
    if loss.kind == SQUARED:
        return squared(y, z)
    if loss.kind == LOGISTIC:
        return logistic(y, z)
    if loss.kind == POISSON:
        return poisson(y, z)
    if loss.kind == GAMMA:
        return gamma(y, z)
    if loss.kind == TWEEDIE:
        return tweedie(y, z, loss.shape)
    if loss.kind == TWEEDIE_IDENTITY:
        return tweedie_identity(y, z, loss.shape)
    if loss.kind == HUBER:
        return huber(y, z, loss.shape, loss.scale)
    return quantile(y, z, loss.shape, loss.scale)


@inner
def multinomial(label: int, scores: Any, slopes: Any, probabilities: Any, row: int) -> float:
    """Cross-entropy of column `row` of the (classes, rows) array `scores`; fills the other two."""
    n_classes = scores.shape[0]
    top = -math.inf
    for k in range(n_classes):
        top = scores[k, row] if scores[k, row] > top else top
    own, others = 0.0, 0.0
    for k in range(n_classes):
        odds = math.exp(scores[k, row] - top)
        probabilities[k, row] = odds
        own += odds if k == label else 0.0
        others += 0.0 if k == label else odds
    share = 1.0 / (own + others)
    for k in range(n_classes):
        probabilities[k, row] *= share
        slopes[k, row] = -others * share if k == label else probabilities[k, row]
    if own == 1.0:
        return math.log1p(others)
    return math.log(own + others) + top - float(scores[label, row])


@kernel
def tabulate(loss: Any, targets: Any, scores: Any, out: Any) -> None:
    """Fill the (3, rows) array `out` with each row's value, slope and curvature."""
    for i in range(len(targets)):
        out[0, i], out[1, i], out[2, i] = derivatives(loss, targets[i], scores[i])
