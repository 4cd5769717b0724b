"""Stand-ins for the inverse Hessian, from its diagonal up to the whole, and what each costs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._backends import REST
from fastml._runtime.threads import map_in_threads
from fastml.linear_model._objective import Objective

Inverse = Callable[[np.ndarray], np.ndarray]

_RIDGE = 1e-12  # relative to the diagonal: it makes collinear features solvable, and is above their rounding
_DIAGONAL_SHARE = 0.01
_FEWEST_ROWS_PER_FEATURE = 4
_MOST_FEATURES, _MOST_VALUES = 3000, 1 << 25  # in one factor, and in all
_LAPACK_COST, _VALUE_COST = 3, 60  # of a multiply-add, and of handling a matrix's entry, relative to a tile's
_FIXED_COST = 1e6


class Plan(NamedTuple):
    build: Callable[[Objective, int, int], Inverse]
    n_rows: int  # to sample for each class
    cost: float


def best_plan(objective: Objective, n_scores: int, budget: float, sample_budget: float) -> Plan:
    """The fullest preconditioner that the budget allows."""
    size, examples = len(objective.l2), objective.examples
    options = [(whole, n_scores, n_scores * size, 1)]
    if n_scores > 1 and objective.l1 is None:
        options += [(by_class, n_scores, size, n_scores), (shared, 1, size, 1)]
    for build, n_samples, side, n_factors in options:
        n_rows = int(max(_FEWEST_ROWS_PER_FEATURE * size, sample_budget / (n_samples * examples.row_cost)))
        scanned = objective.n_rows * n_samples * (n_scores // 2 + 1 if build is whole else 1)
        cost = min(n_rows * n_samples, scanned) * examples.row_cost + scanned * _VALUE_COST
        cost += n_factors * side**2 * (side / 6 * _LAPACK_COST + _VALUE_COST)
        if cost <= budget and side <= _MOST_FEATURES and n_factors * side**2 <= _MOST_VALUES:
            return Plan(build, n_rows, cost)
    return Plan(diagonal, 0, examples.pass_cost)


def hessian(objective: Objective, n_scores: int, n_rows: int) -> np.ndarray:
    """Its rows and columns run through one score's parameters, then the next's."""
    size, (first, second) = len(objective.l2), np.triu_indices(max(n_scores, 2), 1)
    grams = objective.examples.grams(np.stack([first, second], axis=1), n_rows)
    grams = np.where(np.tri(size, dtype=bool), grams.transpose(0, 2, 1), grams)
    if n_scores == 1:
        return _penalised(grams[0], objective.l2[:, 0])
    matrix, scores = np.zeros((n_scores, size, n_scores, size)), np.arange(n_scores)
    matrix[first, :, second] = matrix[second, :, first] = -grams
    matrix[scores, :, scores] = -matrix.sum(axis=2)
    return _penalised(matrix.reshape(n_scores * size, -1), np.tile(objective.l2[:, 0], n_scores))


def whole(objective: Objective, n_scores: int, n_rows: int) -> Inverse:
    factor = _factor(hessian(objective, n_scores, n_rows))
    return lambda gradient: _solve(factor, gradient.ravel("F")).reshape(gradient.shape, order="F")


def by_class(objective: Objective, n_scores: int, n_rows: int) -> Inverse:
    """Each class's own block of the Hessian."""
    grams = objective.examples.grams(np.stack([np.arange(n_scores), np.full(n_scores, REST)], axis=1), n_rows)
    factors = list(map_in_threads(lambda gram, _: _factor(_penalised(gram, objective.l2[:, 0])), grams, n_scores))
    return lambda gradient: np.stack([_solve(*each) for each in zip(factors, gradient.T, strict=True)], axis=1)


def shared(objective: Objective, n_scores: int, n_rows: int) -> Inverse:
    """The mean of the classes' blocks."""
    factor = _factor(_penalised(objective.examples.grams(np.array([[REST, REST]]), n_rows)[0], objective.l2[:, 0]))
    return lambda gradient: dpotrs(factor, gradient, lower=True)[0]


def diagonal(objective: Objective, n_scores: int, n_rows: int) -> Inverse:
    """The diagonal that the Hessian would have were the features centred.

    With fewer rows than features most of the curvature is the penalty's, which the whole diagonal would drown.
    """
    totals, means, squares = objective.examples.moments()
    constant, has_intercept = means[-1], means[-1] != 0 and objective.l2[-1, 0] == 0 and (objective.l1 is None or objective.l1[-1, 0] == 0)
    shifts = np.append(means[:-1] / constant, 0.0) if has_intercept else np.zeros(len(means))
    variances = np.maximum(squares - (shifts * constant) ** 2, _RIDGE * squares)
    curvatures = _DIAGONAL_SHARE * variances[:, None] * totals + objective.l2
    if has_intercept:
        curvatures[-1] = totals * _INTERCEPT
    scales = 1 / np.where(curvatures > 1e-300, curvatures, np.inf)

    def inverse(gradient: np.ndarray) -> np.ndarray:
        step = gradient - shifts[:, None] * gradient[-1]
        step *= scales
        step[-1] -= shifts @ step
        return step

    return inverse


_INTERCEPT = 1.0


def _penalised(matrix: np.ndarray, l2: np.ndarray) -> np.ndarray:
    diagonal = np.einsum("jj->j", matrix)
    diagonal += _RIDGE * diagonal + l2
    diagonal[diagonal < 1e-300] = 1.0  # a feature that nothing depends on
    return matrix


def _factor(matrix: np.ndarray) -> np.ndarray:
    """Cholesky's lower factor, in Fortran order, from the upper triangle."""
    ridge = _RIDGE
    while True:
        factor, failure = dpotrf(matrix.T, lower=True, clean=False)
        if not failure or ridge > 1:
            return factor
        ridge *= 100
        np.einsum("jj->j", matrix)[:] *= 1 + ridge


def _solve(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return dtrsv(factor, dtrsv(factor, vector, lower=True), lower=True, trans=True)
