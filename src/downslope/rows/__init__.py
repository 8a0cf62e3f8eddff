"""Blocks of rows, and the few ways to visit them."""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names
from downslope.rows.blocks.block import Block

if TYPE_CHECKING:
    from downslope.rows.rows import Rows
    from downslope.rows.sweeps.predict import predict_scores

__all__ = ["Block", "Rows", "predict_scores"]
__getattr__ = lazy_names(__name__, {"sweeps.predict": ("predict_scores",), "rows": ("Rows",)})
