"""The options of `train` and of `downslope fit`.

Each is declared once, as a field of a frozen record. Its name is the keyword and, with hyphens,
the flag; its line under "Attributes" is the flag's help.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_type_hints

from downslope.checks import is_finite, require_choice
from downslope.errors import OptionError
from downslope.solvers.options import Descent
from downslope.solvers.unlabelled.options import count_or_share
from downslope.tables.options import FeatureOptions, ReadOptions
from downslope.training.options.keywords import (
    deal,
    flag,
    renamed,
    require_number,
    require_switches,
)
from downslope.training.options.whereabouts import Computing, Placement

LOSSES = ("squared", "logistic", "poisson", "gamma", "tweedie", "huber", "quantile")
LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")
PENALTIES = ("auto", "none", "ridge", "lasso", "elastic-net")
STANDARD_ERRORS = ("auto", "classical", "robust", "none")


# The option that sets a loss's own parameter, and its default.
_SHAPES = {"quantile": ("quantile", 0.5), "tweedie": ("power", 1.5), "huber": ("epsilon", 1.35)}
# Nearer to 0 or 1, rounding drowns the lighter side of the quantile loss.
_LEAST_TAIL = 1e-9


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What to predict.

    Attributes:
        target: The column to predict: its name, its position from 1, or "last".
        loss: One of squared, logistic, poisson, gamma, tweedie, huber and quantile. Without it,
            text, booleans or two values are classified, and other numbers get squared loss.
        weights: A column of row weights. A weight of 2 counts a row twice.
        exposure: A column of the time or size that each count grew over. Implies Poisson loss.
        log_target: Fit the target's logarithm, but score and predict on its own scale.
        balance_classes: Weigh rows so that every class counts the same in training.
        quantile: The level for quantile loss, which it implies (0.5 if not given).
        power: The power for Tweedie loss, which it implies (1.5 if not given).
        epsilon: Where Huber loss, which it implies, turns linear (1.35 if not given).
    """

    target: str
    loss: str | None = None
    weights: str | None = None
    exposure: str | None = None
    log_target: bool = False
    balance_classes: bool = False
    quantile: float | None = None
    power: float | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        require_switches(self)
        if self.loss is not None:
            require_choice("--loss", self.loss, LOSSES)
        for loss, (name, _) in _SHAPES.items():
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name))
                if self.named_loss != loss:
                    raise OptionError(f"{flag(name)} belongs to --loss {loss} alone.")
        if self.quantile is not None and 0 < min(self.quantile, 1 - self.quantile) < _LEAST_TAIL:
            raise OptionError(f"--quantile must be at least {_LEAST_TAIL:g} away from 0 and 1.")
        if self.exposure is not None and self.named_loss not in LOG_LINK_LOSSES:
            raise OptionError("--exposure needs --loss poisson, gamma or tweedie.")
        if self.log_target and self.named_loss in ("logistic", *LOG_LINK_LOSSES):
            raise OptionError("--log-target needs --loss squared, huber or quantile.")

    @property
    def named_loss(self) -> str | None:
        """The loss that the options name or imply. None leaves it to the target."""
        implied = [loss for loss, (name, _) in _SHAPES.items() if getattr(self, name) is not None]
        implied += ["poisson"] * (self.exposure is not None) + ["squared"] * bool(self.log_target)
        return self.loss or next(iter(implied), None)

    @property
    def shape(self) -> float | None:
        """The loss's own parameter, if it has one."""
        if self.named_loss not in _SHAPES:
            return None
        name, default = _SHAPES[self.named_loss]
        return default if getattr(self, name) is None else float(getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """Coefficients and their penalty.

    Attributes:
        penalty: One of auto, none, ridge, lasso and elastic-net. Auto adds ridge only where it
            clearly helps, or where there is no finite, unique answer without it.
        alpha: The penalty's strength, on standardised coefficients. Without it, cross-validation
            chooses. On its own it implies ridge.
        l1_ratio: The share of an elastic net that is lasso (0.5 if not given).
        positive: Allow no negative coefficient.
        intercept: Fit an intercept.
        components: Regress on this many principal components of the features, or on those that
            hold this share of their variance.
        standard_errors: One of auto, classical, robust and none. Auto gives them to models of
            up to 300 coefficients: classical, but robust for groups and overdispersed counts.
    """

    penalty: str = "auto"
    alpha: float | None = None
    l1_ratio: float | None = None
    positive: bool = False
    intercept: bool = True
    components: int | float | None = None
    standard_errors: str = "auto"

    def __post_init__(self) -> None:
        require_switches(self)
        require_choice("--penalty", self.penalty, PENALTIES)
        require_choice("--standard-errors", self.standard_errors, STANDARD_ERRORS)
        if self.alpha is not None:
            require_number("alpha", self.alpha, least=0)
            if self.alpha and self.penalty == "none":
                raise OptionError("--alpha is a penalty's strength, but --penalty is none.")
        if self.l1_ratio is not None:
            require_number("l1_ratio", self.l1_ratio, least=0, most=1)
            if self.kind != "elastic-net":
                raise OptionError("--l1-ratio belongs to --penalty elastic-net alone.")
        if self.components is not None:
            count_or_share("--components", self.components)
            if self.kind not in ("auto", "none") or self.positive or not self.intercept:
                raise OptionError(
                    "--components takes the place of a penalty, and cannot go with one, with "
                    "--positive or with --no-intercept."
                )

    @property
    def kind(self) -> str:
        """The penalty that the options name or imply."""
        if self.penalty == "auto" and self.l1_ratio is not None:
            return "elastic-net"
        return "ridge" if self.penalty == "auto" and self.alpha is not None else self.penalty

    @property
    def l1_share(self) -> float:
        if self.kind == "elastic-net":
            return 0.5 if self.l1_ratio is None else float(self.l1_ratio)
        return float(self.kind == "lasso")

    @property
    def is_smooth(self) -> bool:
        return not (self.positive or (self.l1_share and self.alpha != 0))


@dataclass(frozen=True, kw_only=True)
class Validation:
    """Rows to hold out.

    Attributes:
        test_size: The share of rows held out for the test scores; 0 trains on all. If not given,
            0.2, or 0 for a table of under 20 rows.
        test: Another table to take the test scores from.
        validation_size: The share of training rows set aside to watch the loss on. If not given,
            0.1 with early stopping, else 0.
        group: A column whose rows stay together in every split. It is not used as a feature.
        time: A date or number column. Every split trains on earlier rows and scores later ones.
        cv: Also cross-validate on the training rows, with this many folds.
        learning_curve: Also score fits on growing shares of the training rows.
        seed: Decides the splits and anything else that is random.
    """

    test_size: float | None = None
    test: Any = None
    validation_size: float | None = None
    group: str | None = None
    time: str | None = None
    cv: int | None = None
    learning_curve: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_switches(self)
        for name in ("test_size", "validation_size"):
            share = getattr(self, name)
            if share is not None and not (is_finite(share) and 0 <= share < 1):
                raise OptionError(f"{flag(name)} is a share from 0 to under 1, not {share!r}.")
        if isinstance(self.test, str | float) and re.fullmatch(r"0?\.\d+", str(self.test)):
            raise OptionError(f"--test names a table. Did you mean --test-size {self.test}?")
        if self.test is not None and self.test_size:
            raise OptionError("Give --test or --test-size, not both.")
        if self.group is not None and self.time is not None:
            raise OptionError("Give --group or --time, not both.")
        if self.cv is not None and not (isinstance(self.cv, Integral) and self.cv >= 2):
            raise OptionError(f"--cv is a whole number of folds, 2 or more, not {self.cv!r}.")
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise OptionError(f"--seed is a whole number from 0 to 2³² − 1, not {self.seed!r}.")


@dataclass(frozen=True)
class Options:
    """Everything that `train` was told."""

    goal: Goal
    validation: Validation
    coefficients: Coefficients
    features: FeatureOptions
    reading: ReadOptions
    descent: Descent
    placement: Placement
    computing: Computing

    def __post_init__(self) -> None:
        if self.descent.early_stopping and self.validation.validation_size == 0:
            raise OptionError("--early-stopping needs rows to watch, but --validation-size is 0.")

    @classmethod
    def records(cls) -> dict[str, Any]:
        """The class of each part, by name."""
        return get_type_hints(cls)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        return cls(*deal({"seed": 0} | renamed(keywords), cls.records().values()))
