"""Under an L1 penalty most of a wide table's features end at zero, so solve for a few at a time and check the rest."""

import numpy as np

from fastml.linear_model._minimise import Ending, Outcome, Watcher, minimise
from fastml.linear_model._objective import Objective, Point

_FEWEST_FEATURES = 128
_LARGEST_SHARE = 0.25  # of the features, above which it is as quick to solve for all
_ITERATIONS_PER_ROUND = 20


def minimise_screened(objective: Objective, point: Point, tol: float, max_iter: int, watcher: Watcher) -> Outcome:
    """As `minimise`. A round takes the features in use and as many again, and counts as one iteration."""
    assert objective.l1 is not None
    is_solved, n_features = False, len(objective.l1) - 1
    for done in range(max_iter + 1):
        in_use = point.parameters[:-1].any(axis=1)
        pulls = np.where(in_use, 0.0, abs(point.gradient[:-1]).max(axis=1) / (objective.l1[:-1, 0] + 1e-300))
        if is_solved and pulls.max() <= 1 + tol:
            return Outcome(point, done, Ending.CONVERGED)
        size = max(2 * int(in_use.sum()), _FEWEST_FEATURES)
        if size > _LARGEST_SHARE * n_features or done == max_iter:
            break
        watcher.begin(point)
        features = np.sort(np.argpartition(np.where(in_use, -np.inf, -pulls), size)[:size])
        kept = np.append(features, n_features)
        part = Objective(
            objective.examples.with_features(features), objective.n_rows, objective.l2[kept], objective.l1[kept]
        )
        found = minimise(part, part.at(point.parameters[kept]), tol, _ITERATIONS_PER_ROUND, Watcher())
        parameters = np.zeros_like(point.parameters)
        parameters[kept] = found.point.parameters
        point, is_solved = objective.at(parameters), found.ending == Ending.CONVERGED
        if watcher.end(point):
            return Outcome(point, done + 1, Ending.STOPPED)
    rest = minimise(objective, point, tol, max_iter - done, watcher)
    return rest._replace(n_iter=done + rest.n_iter)
