"""Drop-in replacements for `sklearn.ensemble`."""

from fastml._runtime.mirror import mirror
from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._bagging import BaggingClassifier, BaggingRegressor
from fastml.ensemble._combining import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from fastml.ensemble._forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
]


mirror(__name__)
