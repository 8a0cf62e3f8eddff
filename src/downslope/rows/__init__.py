"""Blocks of rows, and the few ways to visit them."""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names
from downslope.rows.block import Block

if TYPE_CHECKING:
    from downslope.rows.predict import predict_scores
    from downslope.rows.rows import Rows

__all__ = ["Block", "Rows", "predict_scores"]
__getattr__ = lazy_names(__name__, {"predict": ("predict_scores",), "rows": ("Rows",)})
