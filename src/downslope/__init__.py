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
    from downslope import plot
    from downslope.estimators import (
        PCA,
        AnomalyDetector,
        ElasticNet,
        ElasticNetCV,
        GammaRegressor,
        HuberRegressor,
        KMeans,
        Lasso,
        LassoCV,
        LinearRegression,
        LogisticRegression,
        LogisticRegressionCV,
        PoissonRegressor,
        QuantileRegressor,
        Ridge,
        RidgeCV,
        TweedieRegressor,
        regularisation_path,
    )
    from downslope.solvers.textbook.function import minimize
    from downslope.training import Model, load, train
    from downslope.training.unlabelled import (
        Clustering,
        Detection,
        Reduction,
        anomalies,
        cluster,
        reduce,
    )

__version__ = "0.3.0"
__all__ = [
    "PCA",
    "AnomalyDetector",
    "Clustering",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "Detection",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "HuberRegressor",
    "KMeans",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "OptionError",
    "PoissonRegressor",
    "QuantileRegressor",
    "Reduction",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
    "anomalies",
    "cluster",
    "load",
    "minimize",
    "plot",
    "reduce",
    "regularisation_path",
    "train",
]
__getattr__ = lazy_names(
    __name__,
    {
        "estimators": (
            "PCA",
            "AnomalyDetector",
            "ElasticNet",
            "ElasticNetCV",
            "GammaRegressor",
            "HuberRegressor",
            "KMeans",
            "Lasso",
            "LassoCV",
            "LinearRegression",
            "LogisticRegression",
            "LogisticRegressionCV",
            "PoissonRegressor",
            "QuantileRegressor",
            "Ridge",
            "RidgeCV",
            "TweedieRegressor",
            "regularisation_path",
        ),
        "plot": (),
        "solvers.textbook.function": ("minimize",),
        "training": ("Model", "load", "train"),
        "training.unlabelled": (
            "Clustering",
            "Detection",
            "Reduction",
            "anomalies",
            "cluster",
            "reduce",
        ),
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
