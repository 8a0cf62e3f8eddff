"""Estimators that need no target."""

from downslope.estimators.unlabelled.anomalies import AnomalyDetector
from downslope.estimators.unlabelled.kmeans import KMeans
from downslope.estimators.unlabelled.pca import PCA

__all__ = ["PCA", "AnomalyDetector", "KMeans"]
