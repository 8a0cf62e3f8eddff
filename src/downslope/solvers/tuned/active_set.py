"""The minimum of a quadratic plus an L1 penalty, with some coordinates held at 0 or above.

Coordinate descent finds which coordinates are not 0. It crawls on correlated columns, so it takes
turns with an exact solve for those, which ends the search as soon as the signs are right.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from downslope.compiled import inner, kernel
from downslope.objective.loss import Floats
from downslope.rows.select import Indices
from downslope.solvers.curvature.dependence import Mask

_MOST_ROUNDS = 60
# Keeps the solve finite among dependent columns. It slows steps; it does not move the optimum.
_DAMPING = 1e-13


def minimise_model(
    hessian: Floats, gradient: Floats, l1: Floats, positive: Mask, start: Floats
) -> Floats:
    """The move m that minimises g·m + m·H·m/2 + Σ l1·|start + m|, for H with a unit diagonal.

    The move is kept apart from the start, so that a tiny one is not lost to rounding.
    """
    move, slope = np.zeros_like(start), gradient.copy()
    bounded = (l1 > 0) | positive
    settled, gained = None, 0.0
    for _ in range(_MOST_ROUNDS):
        _descend_coordinates(hessian, l1, positive, start, move, slope, 5 + len(start) // 100)
        signs = np.sign(start + move) * bounded
        if settled is not None and np.array_equal(signs, settled):
            break
        inside = np.flatnonzero((signs != 0) | ~bounded)
        if not len(inside):
            break
        position, change = (start + move)[inside], np.zeros(len(inside))
        factor = _damped_factor(hessian, inside)
        _solve_with_signs(
            factor,
            (slope + l1 * signs)[inside],
            position,
            signs[inside],
            change,
            np.empty(len(inside)),
        )
        arrives = (position + change == 0) & bounded[inside]
        move[inside] = np.where(arrives, -start[inside], move[inside] + change)
        slope = gradient + hessian @ move
        settled = np.sign(start + move) * bounded
        before, gained = gained, model_decrease(gradient, slope, l1, start, move)
        if gained - before <= 1e-12 * gained:
            break
    return move


def model_decrease(
    gradient: Floats, slope: Floats, l1: Floats, start: Floats, move: Floats
) -> float:
    same_side = np.sign(start + move) == np.sign(start)
    growth = np.where(same_side, np.sign(start) * move, np.abs(start + move) - np.abs(start))
    return -float((0.5 * (gradient + slope) * move + l1 * growth).sum())


def _damped_factor(hessian: Floats, inside: Indices) -> Floats:
    """An upper Cholesky factor in row order. What lies below its diagonal is not cleared."""
    damping, failed = _DAMPING, True
    while failed:
        part = hessian.take(inside, axis=0).take(inside, axis=1)
        np.fill_diagonal(part, 1.0 + damping)
        lower, failed = lapack.dpotrf(part.T, lower=True, clean=False, overwrite_a=True)
        damping *= 100
    return np.asarray(lower.T)


@kernel
def _descend_coordinates(
    hessian: Any, l1: Any, positive: Any, start: Any, move: Any, slope: Any, most_sweeps: int
) -> None:
    """Minimise along each coordinate in turn, until two sweeps running change no sign."""
    calm_sweeps = 0
    for _ in range(most_sweeps):
        calm_sweeps += 1
        for j in range(len(move)):
            position = start[j] + move[j]
            if position > slope[j] + l1[j]:
                change, side = -(slope[j] + l1[j]), 1
            elif position < slope[j] - l1[j] and not positive[j]:
                change, side = -(slope[j] - l1[j]), -1
            else:
                change, side = -position, 0
            if change == 0.0:
                continue
            if side * position <= 0.0:
                calm_sweeps = 0
            move[j] = move[j] + change if side else -start[j]
            row = hessian[j]
            for other in range(len(slope)):
                slope[other] += change * row[other]
        if calm_sweeps == 2:
            return


@kernel
def _solve_with_signs(
    factor: Any, slope: Any, position: Any, signs: Any, change: Any, step: Any
) -> None:
    """Fill `change` with the best move that flips no sign, as in Lawson and Hanson's NNLS.

    Follow the Newton step until a coordinate reaches 0, hold that one there, and aim again.
    """
    while True:
        _newton_step(factor, slope, step)
        share, first = 1.0, -1
        for j in range(len(step)):
            room = max(0.0, signs[j] * (position[j] + change[j]))
            if -signs[j] * step[j] * share > room:
                share, first = room / abs(step[j]), j
        for j in range(len(step)):
            change[j] += share * step[j]
            slope[j] *= 1.0 - share
        if first < 0:
            return
        change[first], slope[first], signs[first] = -position[first], 0.0, 0.0
        _hold(factor, first)


@inner
def _newton_step(factor: Any, slope: Any, step: Any) -> None:
    """Solve RᵀR·step = −slope."""
    for i in range(len(step)):
        step[i] = -slope[i]
    for i in range(len(step)):
        step[i] = solved = step[i] / factor[i, i]
        row, rest = factor[i, i + 1 :], step[i + 1 :]
        for j in range(len(row)):
            rest[j] -= solved * row[j]
    for i in range(len(step) - 1, -1, -1):
        row, rest, total = factor[i, i + 1 :], step[i + 1 :], 0.0
        for j in range(len(row)):
            total += row[j] * rest[j]
        step[i] = (step[i] - total) / factor[i, i]


@inner
def _hold(factor: Any, held: int) -> None:
    """Take a coordinate out of the factor, by rotating its row into the rows below."""
    for i in range(held):
        factor[i, held] = 0.0
    factor[held, held] = 1.0
    for i in range(held + 1, len(factor)):
        length = math.sqrt(factor[i, i] ** 2 + factor[held, i] ** 2)
        cosine, sine = factor[i, i] / length, factor[held, i] / length
        row, leaving = factor[i, i:], factor[held, i:]
        for j in range(len(row)):
            row[j], leaving[j] = (
                cosine * row[j] + sine * leaving[j],
                cosine * leaving[j] - sine * row[j],
            )
        leaving[0] = 0.0
