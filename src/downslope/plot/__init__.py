"""Matplotlib pictures of a fit. Each function draws on `ax`, or a new figure, and returns it.

`model` is a fitted estimator, which needs its X and y, or a model from `train`, which keeps a
sample of its rows.
"""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names

if TYPE_CHECKING:
    from downslope.plot.classes import calibration, confusion, roc
    from downslope.plot.effects import coefficients, effect, fitted_line
    from downslope.plot.landscape import descent
    from downslope.plot.losses import compare, loss, rate_search
    from downslope.plot.misses import predicted, residuals
    from downslope.plot.selection import learning_curve, penalty_curve, regularisation_path
    from downslope.plot.unlabelled import anomalies, clusters, loadings, scree

__all__ = [
    "anomalies",
    "calibration",
    "clusters",
    "coefficients",
    "compare",
    "confusion",
    "descent",
    "effect",
    "fitted_line",
    "learning_curve",
    "loadings",
    "loss",
    "penalty_curve",
    "predicted",
    "rate_search",
    "regularisation_path",
    "residuals",
    "roc",
    "scree",
]
__getattr__ = lazy_names(
    __name__,
    {
        "classes": ("calibration", "confusion", "roc"),
        "effects": ("coefficients", "effect", "fitted_line"),
        "landscape": ("descent",),
        "losses": ("compare", "loss", "rate_search"),
        "misses": ("predicted", "residuals"),
        "selection": ("learning_curve", "penalty_curve", "regularisation_path"),
        "unlabelled": ("anomalies", "clusters", "loadings", "scree"),
    },
)


def __dir__() -> list[str]:
    return __all__
