"""Drop-in replacements for `sklearn.tree`."""

from fastml._runtime.mirror import mirror
from fastml.tree._estimators import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"]


mirror(__name__)
