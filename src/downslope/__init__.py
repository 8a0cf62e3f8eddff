"""Linear models by gradient descent: the true optimum, fast, with nothing to tune."""

from typing import TYPE_CHECKING

from downslope.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    DivergenceError,
    OptionError,
)
from downslope.lazy import lazy_names

if TYPE_CHECKING:
    from downslope.estimators import (
        ElasticNet,
        GammaRegressor,
        HuberRegressor,
        Lasso,
        LinearRegression,
        LogisticRegression,
        PoissonRegressor,
        QuantileRegressor,
        Ridge,
        TweedieRegressor,
    )
    from downslope.training import Model, load, train

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "DivergenceError",
    "ElasticNet",
    "GammaRegressor",
    "HuberRegressor",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Model",
    "OptionError",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "TweedieRegressor",
    "load",
    "train",
]
__getattr__ = lazy_names(
    __name__,
    {
        "estimators": (
            "ElasticNet",
            "GammaRegressor",
            "HuberRegressor",
            "Lasso",
            "LinearRegression",
            "LogisticRegression",
            "PoissonRegressor",
            "QuantileRegressor",
            "Ridge",
            "TweedieRegressor",
        ),
        "training": ("Model", "load", "train"),
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
