"""The value, slope and curvature of each loss, as functions of one row's score z.

Every loss is shifted so that a perfect fit is 0. Kernels choose one by an integer code, because
a kernel that takes a function as an argument misses the disk cache.
"""

import math
from typing import Any

from downslope.compiled import inner, kernel
from downslope.objective.elementary import exp, log, log1p

SQUARED, LOGISTIC, MULTINOMIAL, POISSON, GAMMA, TWEEDIE, TWEEDIE_IDENTITY, HUBER, QUANTILE = range(
    9
)

Derivatives = tuple[float, float, float]


@inner
def squared(_loss: Any, y: float, z: float) -> Derivatives:
    return (z - y) * (z - y), 2.0 * (z - y), 2.0


@inner
def logistic(_loss: Any, y: float, z: float) -> Derivatives:
    """y is 0 or 1. Working with the margin keeps tiny probabilities exact on either side."""
    sign = 1.0 - 2.0 * y
    error = sign * z
    small = exp(-abs(z))
    large = 1.0 / (1.0 + small)
    wrong = error > 0.0
    value = log1p(small) + (error if wrong else 0.0)
    return value, sign * (large if wrong else small * large), small * large * large


@inner
def poisson(_loss: Any, y: float, z: float) -> Derivatives:
    mean = exp(z)
    log_ratio = log(y if y > 0.0 else 1.0) - z
    return y * log_ratio + mean - y, mean - y, mean


@inner
def gamma(_loss: Any, y: float, z: float) -> Derivatives:
    log_ratio = math.log(y) - z
    ratio = math.exp(log_ratio)
    return ratio - log_ratio - 1.0, 1.0 - ratio, ratio


@inner
def tweedie(loss: Any, y: float, z: float) -> Derivatives:
    """Half the deviance under a log link, for powers other than 1 and 2."""
    power = loss.shape
    one, two = 1.0 - power, 2.0 - power
    from_mean, from_target = math.exp(two * z), y * math.exp(one * z)
    perfect = math.pow(y, two) / (one * two) if y > 0.0 else 0.0
    # Outside powers 1 to 2 the loss is not convex; the expected curvature stays positive.
    curvature = two * from_mean - one * from_target if 1.0 < power < 2.0 else from_mean
    return from_mean / two - from_target / one + perfect, from_mean - from_target, curvature


@inner
def tweedie_identity(loss: Any, y: float, z: float) -> Derivatives:
    """The same deviance where the score is the mean itself, with its expected curvature."""
    power = loss.shape
    if not z > 0.0:
        return math.inf, 0.0, 0.0
    if power == 1.0:
        value, slope, _ = poisson(loss, y, math.log(z))
    elif power == 2.0:
        value, slope, _ = gamma(loss, y, math.log(z))
    else:
        value, slope, _ = tweedie(loss, y, math.log(z))
    return value, slope / z, math.pow(z, -power)


@inner
def huber(loss: Any, y: float, z: float) -> Derivatives:
    """scale + scale·H((z − y)/scale), which is convex in the score and the scale together."""
    epsilon, scale = loss.shape, loss.scale
    residual = (z - y) / scale
    if abs(residual) <= epsilon:
        return scale * (1.0 + residual * residual), 2.0 * residual, 2.0 / scale
    value = scale * (1.0 + epsilon * (2.0 * abs(residual) - epsilon))
    # The true curvature is 0 here. A trace of it keeps steps finite when few rows are inliers.
    trace = 1e-4 * epsilon / abs(z - y)
    return value, math.copysign(2.0 * epsilon, residual), trace


@inner
def quantile(loss: Any, y: float, z: float) -> Derivatives:
    """The pinball loss, with its corner rounded over a width, the loss's scale.

    Pinball loss is the largest u·(y − z) for u between level − 1 and level. Adding a log barrier
    on u gives this closed form, whose minimisers are an interior-point method's central path:
    each has a duality gap below width/2.
    """
    residual, tilt, width = y - z, loss.shape - 0.5, loss.scale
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
        return squared(loss, y, z)
    if loss.kind == LOGISTIC:
        return logistic(loss, y, z)
    if loss.kind == POISSON:
        return poisson(loss, y, z)
    if loss.kind == GAMMA:
        return gamma(loss, y, z)
    if loss.kind == TWEEDIE:
        return tweedie(loss, y, z)
    if loss.kind == TWEEDIE_IDENTITY:
        return tweedie_identity(loss, y, z)
    if loss.kind == HUBER:
        return huber(loss, y, z)
    return quantile(loss, y, z)


@inner
def multinomial(labels: Any, scores: Any, slopes: Any, probabilities: Any, count: int) -> None:
    """Cross-entropy for the first `count` columns of (classes, rows) arrays.

    Each loop runs along the rows, so that it vectorises. The values replace `scores[0]`.
    """
    n_classes, top = len(scores), slopes[0]
    for i in range(count):
        top[i] = scores[0, i]
    for k in range(1, n_classes):
        for i in range(count):
            top[i] = scores[k, i] if scores[k, i] > top[i] else top[i]
    for k in range(n_classes):
        for i in range(count):
            probabilities[k, i] = exp(scores[k, i] - top[i])
    # Keeping the other classes' odds apart keeps a tiny loss, and a tiny slope, exact.
    values, own, others = scores[0], scores[1], scores[2]
    for i in range(count):
        label = int(labels[i])
        values[i], own[i], others[i] = top[i] - scores[label, i], probabilities[label, i], 0.0
        probabilities[label, i] = 0.0
    for k in range(n_classes):
        for i in range(count):
            others[i] += probabilities[k, i]
    for i in range(count):
        values[i] += log1p(others[i] + (own[i] - 1.0) if own[i] < 1.0 else others[i])
    for k in range(n_classes):
        for i in range(count):
            slopes[k, i] = probabilities[k, i] = probabilities[k, i] / (own[i] + others[i])
    for i in range(count):
        label, total = int(labels[i]), own[i] + others[i]
        probabilities[label, i], slopes[label, i] = own[i] / total, -others[i] / total


@kernel
def tabulate(loss: Any, targets: Any, scores: Any, out: Any) -> None:
    """Fill the (3, rows) array `out` with each row's value, slope and curvature."""
    for i in range(len(targets)):
        out[0, i], out[1, i], out[2, i] = derivatives(loss, targets[i], scores[i])
