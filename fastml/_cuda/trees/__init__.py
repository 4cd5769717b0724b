"""Exact trees, a block to each. What reads no row, such as pruning, is the CPU's."""

from fastml._cpu.trees import parents, paths, prune, pruning_path
from fastml._cuda.memory import upload as hold
from fastml._cuda.trees.boosting import reweight
from fastml._cuda.trees.grower import Grower as grower
from fastml._cuda.trees.table import prepare
from fastml._cuda.trees.walker import Walker as walker

__all__ = ["grower", "hold", "parents", "paths", "prepare", "prune", "pruning_path", "reweight", "walker"]
