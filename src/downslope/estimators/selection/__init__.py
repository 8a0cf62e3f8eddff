"""Estimators that choose their own penalty by cross-validation, and regularisation paths."""

from downslope.estimators.selection.elastic_net import ElasticNetCV, LassoCV
from downslope.estimators.selection.logistic import LogisticRegressionCV
from downslope.estimators.selection.path import regularisation_path
from downslope.estimators.selection.ridge import RidgeCV

__all__ = ["ElasticNetCV", "LassoCV", "LogisticRegressionCV", "RidgeCV", "regularisation_path"]
