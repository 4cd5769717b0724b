"""One solver for classification and regression. Each row has a coefficient β, and the dual problem is to

    maximise  yᵀβ − ½ βᵀKβ − ε ‖β‖₁    where  lower ≤ β ≤ upper  and  Σβ = 0.

For two classes, y is ±1, ε is 0, and β lies between 0 and yC. For regression it lies within ±C. The *residuals* are
y − Kβ. The *gap* is the most that one coefficient's rise and another's fall would gain, for each unit moved: this is
what libsvm holds below `tol`.

Small problems go to the backend's SMO whole. A large one is solved in rounds: SMO on a working set, then one pass that
carries the net change to the other rows' residuals.
"""

from typing import NamedTuple

import numpy as np

from fastml._backends import Dual, Goal, Gram

WORKING_SET = 512
_FEWEST_IN_A_BATCH = 6  # problems that can keep the threads busy by themselves
_SHARE_OF_GAP = 0.1  # that a working set is solved to: its rows' residuals are about to change again
_SHARE_WORTH_SHRINKING = 0.5
_KEEP=1


class Solutions(NamedTuple):
    intercepts: np.ndarray
    gaps: np.ndarray
    steps: np.ndarray


def solve(gram: Gram, duals: Dual, starts: np.ndarray, goal: Goal, shrinking: bool) -> Solutions:
    """Solve in place each of the problems that `starts` part."""
    sizes, steps = np.diff(starts), np.zeros(len(starts) - 1, np.int64)
    if sizes.max() > min(gram.capacity, gram.capacity if len(sizes) >= _FEWEST_IN_A_BATCH else 2 * WORKING_SET):
        for k in range(len(sizes)):
            dual = _part(duals, slice(starts[k], starts[k + 1]))
            _solve_in_rounds(gram, dual, goal, shrinking, steps[k : k + 1])
        return _solutions(duals, starts, goal, steps)
    while True:
        before = steps.copy()
        gram.descend(duals, starts, goal, steps)
        found = _solutions(duals, starts, goal, steps)
        if not np.any((found.gaps >= goal.gap) & (steps > before)):
            return found


def _solve_in_rounds(gram: Gram, dual: Dual, goal: Goal, shrinking: bool, steps: np.ndarray) -> None:
    while True:
        rises, falls = _slopes(dual, goal.epsilon)
        top, bottom, before = rises.max(), falls.min(), steps.item()
        if not top - bottom >= goal.gap or before >= goal.most_steps:
            return
        could_move = (rises >= bottom) | (falls <= top)
        shrinks = shrinking and WORKING_SET < np.count_nonzero(could_move) < _SHARE_WORTH_SHRINKING * len(could_move)
        chosen = could_move if shrinks else _working_set(rises, falls, gram.capacity)
        part = _part(dual, chosen)
        if shrinks:
            _solve_in_rounds(gram, part, goal, shrinking, steps)
        else:
            gram.descend(part, np.array([0, len(part.rows)]), goal._replace(share=_SHARE_OF_GAP), steps)
        if steps.item() == before:
            return
        changes = part.coefs - dual.coefs[chosen]
        dual.coefs[chosen], dual.residuals[chosen] = part.coefs, part.residuals
        moved, others = changes != 0, ~chosen
        dual.residuals[others] -= gram.times(dual.rows[others], part.rows[moved], changes[moved])


def _working_set(rises: np.ndarray, falls: np.ndarray, capacity: int) -> np.ndarray:
    """A mask of the free variables, and of those with most to gain from moving either way."""
    chosen = rises == falls
    n_free = np.count_nonzero(chosen)
    if n_free > capacity // 2:
        chosen[:], n_free = False, capacity
    n_new = min(max(WORKING_SET, int(n_free*_KEEP)), capacity - np.count_nonzero(chosen))
    if n_new + np.count_nonzero(chosen) >= len(chosen):
        return np.ones(len(chosen), bool)
    for costs in -rises, falls:
        chosen[np.argpartition(np.where(chosen, np.inf, costs), n_new // 2)[: n_new // 2]] = True
    return chosen


def _part(dual: Dual, index: np.ndarray | slice) -> Dual:
    return Dual(*(field[index] for field in dual))


def _slopes(dual: Dual, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """What each coefficient would gain for a unit's rise, and lose for a unit's fall."""
    rises = falls = dual.residuals
    if epsilon:
        rises = rises + np.where(dual.coefs < 0, epsilon, -epsilon)
        falls = falls + np.where(dual.coefs > 0, -epsilon, epsilon)
    return np.where(dual.coefs < dual.upper, rises, -np.inf), np.where(dual.coefs > dual.lower, falls, np.inf)


def _solutions(duals: Dual, starts: np.ndarray, goal: Goal, steps: np.ndarray) -> Solutions:
    """The intercept is the free variables' mean slope. If there are none, it is midway between the others'."""
    rises, falls = _slopes(duals, goal.epsilon)
    tops, bottoms = np.maximum.reduceat(rises, starts[:-1]), np.minimum.reduceat(falls, starts[:-1])
    free = np.flatnonzero(rises == falls)
    owners = starts[1:].searchsorted(free, "right")
    counts, totals = np.bincount(owners, minlength=len(tops)), np.bincount(owners, rises[free], len(tops))
    return Solutions(np.divide(totals, counts, out=(tops + bottoms) / 2, where=counts > 0), tops - bottoms, steps)
