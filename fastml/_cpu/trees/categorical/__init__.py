"""Trees with categorical features: the numeric kernels with a few helpers replaced, compiled apart from them."""

from fastml._cpu.trees.categorical.grower import Grower as grower
from fastml._cpu.trees.categorical.grower import encode as prepare
from fastml._cpu.trees.categorical.walker import Walker as walker

__all__ = ["grower", "prepare", "walker"]
