"""Setting rows aside to watch the validation loss on. The split is made of weights, not copies."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from downslope.errors import DataError, OptionError
from downslope.objective.loss import Loss
from downslope.rows.block import Block

DEFAULT_SHARE = 0.1


def check_share(share: Any) -> None:
    if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
        raise OptionError(f"validation_fraction must lie between 0 and 1, not {share!r}.")


def hold_out(block: Block, loss: Loss, share: float, seed: int) -> tuple[Block, Block]:
    """The training rows and the validation rows. Each class is split apart, and keeps a row."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    groups = [rows]
    if loss.classifies:
        labels = np.asarray(block.target)[rows]
        groups = [rows[labels == label] for label in np.unique(labels)]
    is_held = np.zeros(block.n_rows, dtype=bool)
    for group in groups:
        is_held[group[: min(len(group) - 1, round(share * len(group)))]] = True
    if not is_held.any():
        raise DataError(
            f"A validation_fraction of {share:g} holds out none of the {len(rows):,} rows. "
            "Raise it, or pass X_val and y_val."
        )
    return replace(block, weights=weights * ~is_held), replace(block, weights=weights * is_held)
