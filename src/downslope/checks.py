"""Checks that the values of options share. This module loads no numerics."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from downslope.errors import OptionError


def is_finite(value: Any) -> bool:
    try:
        return isinstance(value, Real) and math.isfinite(value)
    except OverflowError:
        return False


def is_whole(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def is_switch(value: Any) -> bool:
    return not hasattr(value, "__len__") and value in (0, 1)


def is_share(value: Any, most: float = 1.0) -> bool:
    """Whether it is above 0, under 1, and no more than `most`."""
    return is_finite(value) and 0 < float(value) < 1 and float(value) <= most


def require_whole(name: str, value: Any, least: int = 1) -> None:
    if not is_whole(value, least):
        raise OptionError(f"{name} is a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"{name} is one of {', '.join(choices)}, not {value!r}.")
