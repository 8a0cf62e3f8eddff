"""Estimators that follow scikit-learn's conventions and share its namesakes' optima."""

from downslope.estimators.logistic import LogisticRegression
from downslope.estimators.regressors import (
    ElasticNet,
    GammaRegressor,
    HuberRegressor,
    Lasso,
    LinearRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    TweedieRegressor,
)
from downslope.estimators.selection import (
    ElasticNetCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeCV,
    regularisation_path,
)
from downslope.estimators.unlabelled import PCA, AnomalyDetector, KMeans

__all__ = [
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
]
