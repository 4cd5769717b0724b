"""Exact trees: features become integer keys once, coarse bins discard most cuts, and the rest are settled in full."""

from fastml._cpu.trees.boosting import hold, reweight
from fastml._cpu.trees.encoding import encode as prepare
from fastml._cpu.trees.grower import Grower as grower
from fastml._cpu.trees.paths import parents, paths
from fastml._cpu.trees.pruning import prune, pruning_path
from fastml._cpu.trees.walker import Walker as walker

__all__ = ["grower", "hold", "parents", "paths", "prepare", "prune", "pruning_path", "reweight", "walker"]
