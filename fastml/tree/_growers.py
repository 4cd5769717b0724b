"""Lend growers to threads, so that their arrays are reused from tree to tree and gone before memory peaks."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._backends import Grower, GrownTree


class Growers:
    """A tree exists twice while it is copied out of its grower, so an ensemble is largest at its last copies.

    If `n_to_start` is known, those are made one at a time, after every grower and the table have been let go.
    """

    def __init__(self, make: Callable[[], Grower]) -> None:
        self._make: Any = make
        self._idle: list[Grower] = []
        self._turn, self._n_growing = threading.Condition(), 0
        self.n_to_start = math.inf

    def lend(self, grow_with: Callable[[Grower], GrownTree], copy_out: Callable[[GrownTree], None]) -> None:
        with self._turn:
            grower: Any = self._idle.pop() if self._idle else self._make()
            self.n_to_start, self._n_growing = self.n_to_start - 1, self._n_growing + 1
            if not self.n_to_start:
                self._make, self._idle = None, []
        try:
            grown = grow_with(grower)
        finally:
            with self._turn:
                grower = grower if self.n_to_start else None
                self._n_growing -= 1
                self._turn.notify_all()
        with self._turn:
            self._turn.wait_for(lambda: grower or not self._n_growing)
            copy_out(grown)
            del grown
            if self.n_to_start:
                self._idle.append(grower)

    def leaves(self) -> np.ndarray:
        """Where the latest tree, before any pruning, put each row of some weight."""
        return self._idle[-1].leaves()
