"""C4.5 and ID3."""

from fastml.tree._c45.estimator import C45Classifier

__all__ = ["C45Classifier"]
