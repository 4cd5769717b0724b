"""The function that logistic regression minimises: the mean log loss, plus L2 and L1 penalties."""

from typing import NamedTuple

import numpy as np

from fastml._backends import Examples

_ENOUGH_DECREASE = 1e-4  # of what the slope promises
_ROUNDING = 1e-12  # of a value
_MOST_TRIALS = 60


class Point(NamedTuple):
    parameters: np.ndarray  # [feature, score], with the intercepts last
    value: float
    gradient: np.ndarray  # of all but the L1 penalty


class Objective(NamedTuple):
    examples: Examples
    n_rows: int
    l2: np.ndarray  # [feature, 1]
    l1: np.ndarray | None

    def at(self, parameters: np.ndarray) -> Point:
        loss, gradient = self.examples.evaluate(parameters)
        pull = self.l2 * parameters
        gradient += pull
        return Point(parameters, loss + np.vdot(pull, parameters) / 2 + self.l1_penalty(parameters), gradient)

    def l1_penalty(self, parameters: np.ndarray) -> float:
        return 0.0 if self.l1 is None else (self.l1.T @ abs(parameters)).sum()

    def promise(self, point: Point, target: np.ndarray) -> float:
        """How much lower the target would be, were the smooth part flat."""
        return np.vdot(point.gradient, point.parameters - target) + self.l1_penalty(point.parameters) - self.l1_penalty(target)

    def search(self, point: Point, step: np.ndarray, signs: np.ndarray | None = None) -> Point | None:
        """The longest part of the step that pays, if any does. A parameter that would go against `signs` stays at 0."""
        length = 1.0
        for _ in range(_MOST_TRIALS):
            target = point.parameters + (step if length == 1 else length * step)
            if signs is not None:
                target[target * signs < 0] = 0.0
            trial, promise = self.at(target), self.promise(point, target)
            excess = trial.value - point.value
            if excess <= _ROUNDING * point.value - _ENOUGH_DECREASE * max(promise, 0):
                return trial
            parabolas_best = promise / (2 * (excess + promise)) if 0 < promise < np.inf > excess else 0.0
            length *= min(max(parabolas_best, 0.1), 0.5)
        return None
