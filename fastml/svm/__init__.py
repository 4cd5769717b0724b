"""Support vector machines."""

from fastml.svm._estimators import SVC, SVR

__all__ = ["SVC", "SVR"]
