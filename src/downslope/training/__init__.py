"""From a table to a fitted record: split, encode, choose a penalty, fit, score, diagnose, save.

Names load on first use, so that importing `downslope.training.options` does not load NumPy.
"""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names

if TYPE_CHECKING:
    from downslope.training.model import Model, load, train

__all__ = ["Model", "load", "train"]
__getattr__ = lazy_names(__name__, {"model": ("Model", "load", "train")})
