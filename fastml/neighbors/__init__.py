"""Drop-in replacements for `sklearn.neighbors`."""

from fastml.neighbors._estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
