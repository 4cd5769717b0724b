"""Linear models."""

from fastml.linear_model._logistic import LogisticRegression

__all__ = ["LogisticRegression"]
